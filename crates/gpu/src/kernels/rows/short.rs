//! The kernel for results of a few elements each, such as the lengths of 3-vectors. A thread takes a few whole
//! results. It is specialised on their number: loops over so few elements cost more than they do.

use polyop_core::kernel::{MAX_RUN, ReductionCall, Stage};

use crate::Limits;
use crate::ir::{Builder, Ty};
use crate::kernels::bound::Place;
use crate::kernels::operands::{Operands, Pattern};
use crate::kernels::{Entry, Template, Walk};
use crate::parts::{Param, Record, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Short {
    reduced: Shape,
    kept: Shape,
    results: Param,
    /// Elements in each result, and how many of them one load takes.
    count: u8,
    group: u8,
    /// Results for each thread.
    unroll: u8,
}

pub(super) fn suits(call: &ReductionCall<'_>) -> bool {
    (1..=MAX_RUN).contains(&call.counts().0) && call.iter().fits_32_bits()
}

pub(super) fn plan(
    limits: &Limits,
    call: &ReductionCall<'_>,
    operands: &mut Operands,
    record: &mut Record,
) -> (Walk, usize) {
    let (iter, (reduced, _), (count, results)) = (call.iter(), call.shapes(), call.counts());
    let widest = operands.widest_input();
    let (group, unroll) = ((16 / widest).min(1 << count.trailing_zeros()), (64 / (count * widest)).clamp(1, 4));
    let unroll = if limits.growth(call.compute()) > 1 && call.summary().steps > 300 { 1 } else { unroll };
    operands.choose_patterns(|index| {
        if index < iter.output_count() { Pattern::Uniform } else { Pattern::of(iter, index, group) }
    });
    operands.write_strides(record, Ty::U32, iter, 0..reduced.len());
    let (reduced, kept) = (Shape::write(record, Ty::U32, reduced), operands.write_kept(record, Ty::U32, iter));
    let (blocks, results) = (results.div_ceil(limits.threads * unroll), record.one(Ty::U32, results));
    let [count, group, unroll] = [count, group, unroll].map(|number| number as u8);
    (Walk::Short(Short { reduced, kept, results, count, group, unroll }), blocks)
}

impl Template for Short {
    fn name(&self) -> &'static str {
        "short"
    }

    fn generate(&self, b: &mut Builder, Entry { block, reader, faults, bound, trace }: Entry<'_>) {
        let ([count, group, unroll], threads) =
            ([self.count, self.group, self.unroll].map(usize::from), b.limits.threads);
        let (results, kept, axes) =
            (reader.one(b, self.results), self.kept.read(b, reader), self.reduced.read(b, reader));
        let place = |index: usize| {
            let index = b.constant(Ty::U32, index as u64);
            Place::new(b, &axes, index, group)
        };
        let (places, thread): (Vec<_>, _) = ((0..count).step_by(group).map(place).collect(), b.thread());
        let first = b.mul_add(block, threads * unroll, thread);

        let start_loads = |step: usize| {
            let result = b.add(first, step * threads);
            let (exists, bound) = (b.lt(result, results), bound.at_result(b, &kept, result));
            let loaded: Vec<_> = b.guarded(exists, |b| places.iter().map(|place| bound.load(b, place)).collect());
            (exists, bound, loaded)
        };
        let (fold, finish) = (trace(Some(Stage::Fold(count))), trace(Some(Stage::Finish)));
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
