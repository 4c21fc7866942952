//! The kernel for results of a few elements each, such as the lengths of 3-vectors. A thread takes a few whole
//! results. It is the one kernel that is specialised on a size: loops over so few elements cost more than they do.

use polyop_core::kernel::{MAX_RUN, ReductionCall, ReductionOp, Stage};

use super::Walk;
use super::operands::{Operands, Pattern, Place};
use crate::ir::{Builder, Ty};
use crate::launch::{Entry, THREADS};
use crate::parts::{Axes, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Short {
    /// The ranks of the reduced and the kept dimensions.
    reduced: u8,
    kept: u8,
    /// Elements in each result, and how many of them one load takes.
    count: u8,
    group: u8,
    /// Results for each thread.
    unroll: u8,
}

pub(super) fn suits(call: &ReductionCall<'_>) -> bool {
    (1..=MAX_RUN).contains(&call.counts().0) && call.iter().fits_32_bits()
}

pub(super) fn plan(call: &ReductionCall<'_>, operands: &mut Operands, record: &mut Record) -> (Walk, usize) {
    let (iter, (reduced, kept), (count, results)) = (call.iter(), call.shapes(), call.counts());
    let widest = operands.widest_input();
    let (group, unroll) = ((16 / widest).min(1 << count.trailing_zeros()), (64 / (count * widest)).clamp(1, 4));
    operands.choose_patterns(|index| {
        if index < iter.output_count() { Pattern::Uniform } else { Pattern::of(iter, index, group) }
    });
    Operands::write(record, iter, call.inputs());
    record.word(results as u32);
    Operands::write_kept(record, iter, false);
    Axes::write(record, reduced, false);
    operands.write_strides(record, iter, reduced.len(), false);
    let [reduced, kept, count, group] = [reduced.len(), kept.len(), count, group].map(|number| number as u8);
    (Walk::Short(Short { reduced, kept, count, group, unroll: unroll as u8 }), results.div_ceil(THREADS * unroll))
}

impl Short {
    pub(super) fn generate(
        self,
        b: &mut Builder,
        entry: Entry,
        operands: &Operands,
        op: &ReductionOp,
        call: &ReductionCall<'_>,
    ) {
        let Entry { block, mut reader, faults } = entry;
        let [count, group, unroll] = [self.count, self.group, self.unroll].map(usize::from);
        let (mut bound, results) = (operands.read(b, &mut reader), reader.read(b, Ty::U32));
        let kept = bound.read_kept(b, &mut reader, self.kept.into(), Ty::U32);
        let axes = Axes::read(b, &mut reader, self.reduced.into(), Ty::U32);
        bound.read_strides(b, &mut reader, self.reduced.into(), Ty::U32);
        let place = |index: usize| {
            let index = b.constant(Ty::U32, index as u64);
            Place::new(b, &axes, index, group)
        };
        let (places, thread): (Vec<_>, _) = ((0..count).step_by(group).map(place).collect(), b.thread());
        let first = b.mul_add(block, THREADS * unroll, thread);

        let start_loads = |step: usize| {
            let result = b.add(first, step * THREADS);
            let (exists, bound) = (b.lt(result, results), bound.at_result(b, &kept, result));
            let loaded: Vec<_> = b.guarded(exists, |b| places.iter().map(|place| bound.load(b, place)).collect());
            (exists, bound, loaded)
        };
        let (fold, finish) = (op.trace(call, Stage::Fold(count)), op.trace(call, Stage::Finish));
        for (exists, bound, loaded) in (0..unroll).map(start_loads).collect::<Vec<_>>() {
            b.when(exists, |b| {
                let runs = bound.runs(b, &loaded, group);
                let state = b.run(&fold, &runs, faults);
                let results = b.run(&finish, &[&bound.scalars[..], &state].concat(), faults);
                bound.store_result(b, results);
            });
        }
    }
}
