//! The kernel for row-wise ops whose rows fit in registers. A thread *holds* its elements from their fold until it has
//! written their results, so it reads them once and seldom waits for its block.

use polyop_core::__private::RowwiseCall;
use polyop_core::kernel::order::{self, LEAF_RUNS};
use polyop_core::kernel::{MAX_RUN, RowwiseOp, Stage};

use super::pass::{FEW_THREADS, Survey};
use super::swap::{Disorder, Swap};
use super::team::Team;
use crate::Limits;
use crate::ir::{Builder, Ty, Value};
use crate::kernels::bound::{Loaded, Place};
use crate::kernels::operands::{Operands, Pattern};
use crate::kernels::{Entry, Template};
use crate::parts::{Element, Param, Record, Shape};

/// The most runs that a thread holds. With more, too few threads fit on the chip. It is also a team member's access,
/// which takes an element of each run.
const RUNS: usize = 2;

/// What a thread holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Share {
    /// A whole row of this length.
    Row(u8),
    /// Neighbouring runs of 16, from leaves of so many runs. An access takes an element of each.
    Runs(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Held {
    share: Share,
    swap: Option<Disorder>,
    /// The neighbouring elements that one access takes.
    access: u8,
    threads: u16,
    /// A bit for each input of the fold.
    folded: u32,
    reduced: Shape,
    kept: Shape,
    /// The rows, those of the first kept dimension, the members of a team, and the logarithm of its size.
    sizes: Param,
}

/// How threads would hold a call's rows.
struct Choice {
    share: Share,
    swap: Option<Disorder>,
    access: usize,
    members: usize,
    threads: usize,
}

/// A thread takes a short row, if neighbours then store together.
fn by_rows(limits: &Limits, call: &RowwiseCall<'_>, survey: &Survey) -> Option<Choice> {
    let (iter, count, access) = (call.iter(), call.counts().0, survey.access);
    let (is_across, threads) = (survey.side > 1, if survey.side > 1 { limits.threads } else { FEW_THREADS.into() });
    let fits =
        Swap::bytes(iter, count / access, access).is_some_and(|bytes| bytes * threads <= limits.modest_shared_bytes);
    let swap = Disorder::of(iter, is_across, threads).filter(|_| fits && count > access);
    let choice = Choice { share: Share::Row(count as u8), swap, access, members: 1, threads };
    // Each run adds a copy of `combine`. These many compile in under 300 ms.
    let most_runs = MAX_RUN >> (usize::from(survey.is_heavy) + usize::from(call.compute().lane_bits() == 64));
    (order::run_count(count) <= most_runs && (is_across || count == access || swap.is_some())).then_some(choice)
}

/// A team takes a row whose leaves are alike. The limits were chosen on `softmax` and `layer_norm`.
fn by_runs(limits: &Limits, call: &RowwiseCall<'_>, survey: &Survey) -> Option<Choice> {
    let count = call.counts().0;
    let (in_leaf, members) = ((count / MAX_RUN).min(LEAF_RUNS), count / (RUNS * MAX_RUN));
    let is_even = count.is_multiple_of(in_leaf * MAX_RUN) && in_leaf.is_multiple_of(RUNS);
    let is_dense = call.iter().reduced_dims() == 1 && survey.access >= RUNS && in_leaf >= LEAF_RUNS / 2;
    // Idle threads and a slow tree cost nothing only while memory is the limit, as it is with four bytes.
    let is_busy = match survey.element {
        4 => 4 * members >= 3 * members.next_power_of_two(),
        _ => members.is_power_of_two() && !survey.is_heavy,
    };
    let threads = members.next_power_of_two().max(FEW_THREADS.into());
    let fits = threads <= limits.threads && survey.slot_bytes * threads <= limits.modest_shared_bytes;
    let choice = Choice { share: Share::Runs(in_leaf as u8), swap: None, access: RUNS, members, threads };
    (is_even && is_dense && is_busy && fits).then_some(choice)
}

impl Held {
    /// Writes what the kernel reads and gives its number of blocks, unless a tile would be faster.
    pub(super) fn plan(
        limits: &Limits,
        (op, call): (&RowwiseOp, &RowwiseCall<'_>),
        survey: &Survey,
        operands: &mut Operands,
        record: &mut Record,
    ) -> Option<(Self, usize)> {
        let (iter, (reduced, kept), (count, rows)) = (call.iter(), call.shapes(), call.counts());
        // Each element is a copy of the formulas. Where most instructions need replacements, that compiles for minutes.
        let is_replaced =
            limits.growth(call.compute()) > 4 || limits.emulates[call.compute().lane_bits() as usize / 64];
        if survey.copies == 1 || is_replaced || count == 0 {
            return None;
        }
        let choose = if count <= RUNS * MAX_RUN { by_rows } else { by_runs };
        let Choice { share, swap, access, members, threads } = choose(limits, call, survey)?;
        let team_size = members.next_power_of_two();
        operands.choose_patterns(|index| Pattern::of(iter, index, access));
        operands.write_strides(record, Ty::U32, iter, 0..reduced.len());
        let held = Self {
            share,
            swap,
            access: access as u8,
            threads: threads as u16,
            folded: op.reduced_inputs(),
            reduced: Shape::write(record, Ty::U32, reduced),
            kept: operands.write_kept(record, Ty::U32, iter),
            sizes: record.list(Ty::U32, [rows, kept[0], members, team_size.ilog2() as usize]),
        };
        Some((held, rows.div_ceil(threads / team_size)))
    }
}

/// A group of elements that a thread holds.
struct Group {
    place: Place,
    loaded: Vec<Option<Loaded>>,
}

impl Template for Held {
    fn name(&self) -> &'static str {
        "held"
    }

    fn threads(&self, _: &Limits) -> usize {
        self.threads.into()
    }

    fn generate(&self, b: &mut Builder, mut entry: Entry<'_>) {
        let (access, [rows, in_line, members, bits]) = (usize::from(self.access), entry.reader.array(b, self.sizes));
        let [kept, axes] = [self.kept, self.reduced].map(|shape| shape.read(b, entry.reader));
        let (groups, step, bits) = match self.share {
            Share::Row(len) => (usize::from(len) / access, access, b.word(0)),
            Share::Runs(in_leaf) => (MAX_RUN, in_leaf.into(), bits),
        };
        let (thread, one, whole) = (b.thread(), b.word(1), entry.bound.clone());
        let (global, size) = (b.mul_add(entry.block, b.limits.threads, thread), b.shl(one, bits));
        let (row, last) = (b.shr(global, bits), b.sub(size, 1_usize));
        let team = Team { size, members, number: b.and(thread, last), has_row: b.lt(row, rows) };
        let (has_share, run) = (b.lt(team.number, members), b.mul(team.number, access));
        let (is_member, lane) = (b.and(team.has_row, has_share), b.and(run, LEAF_RUNS - 1));

        // With the addresses at its first element, the offsets of the others are constants.
        let earlier = b.sub(run, lane);
        let start = b.mul_add(earlier, MAX_RUN, lane);
        let first = Place::new(b, &axes, start, 1);
        entry.bound = entry.bound.at_result(b, &kept, row).at(b, &first);
        // The driver drops the loads that the fold does not use, and those that `apply` repeats.
        let load = |group: usize| {
            let index = b.word(group * step);
            let place = Place::new(b, &axes, index, access);
            Group { loaded: b.guarded(is_member, |b| entry.bound.load(b, &place)), place }
        };
        let held: Vec<_> = (0..groups).map(load).collect();

        let swap = self.swap.map(|disorder| (disorder, Swap::new(b, &entry.bound, groups, access)));
        let fold = |b: &mut Builder| self.fold(b, &entry, &held);
        let apply = |b: &mut Builder, values: &[Element]| {
            self.apply(b, &entry, &held, values, |b, group, results| match &swap {
                Some((_, swap)) => swap.put(b, &entry.bound, group, results),
                None => entry.bound.store(b, &held[group].place, results),
            });
        };
        match self.share {
            Share::Runs(_) => team.reduce(b, &entry, is_member, fold, apply),
            Share::Row(_) => b.when(is_member, |b| {
                let state = fold(b);
                let values = entry.run(b, &(entry.trace)(Some(Stage::Finish)), &[state]);
                apply(b, &values);
            }),
        }
        match swap {
            Some((Disorder::Flat, swap)) => swap.store_flat(b, &whole, [row, rows]),
            Some((Disorder::Skewed, swap)) => {
                let first_row = b.sub(row, thread);
                let coordinate = kept.split(b, first_row)[0];
                let end = b.add(coordinate, b.limits.threads);
                let masks = [b.le(end, in_line), team.has_row];
                swap.store_skewed(b, &entry.bound, held.iter().map(|group| &group.place), masks);
            }
            None => {}
        }
    }
}

impl Held {
    /// The state of all that a thread holds. Its runs are dealt out as those of a row of so many elements are.
    fn fold(&self, b: &mut Builder, entry: &Entry<'_>, held: &[Group]) -> Vec<Value> {
        let Entry { ref bound, faults, trace, .. } = *entry;
        let elements: Vec<_> =
            held.iter().flat_map(|group| bound.inputs(b, &group.loaded, self.access.into())).collect();
        let run = |run: usize| Vec::from_iter(order::run(elements.len(), run).map(|index| &elements[index]));
        let (runs, mut states) = (Vec::from_iter((0..order::run_count(elements.len())).map(run)), Vec::new());
        for alike in runs.chunk_by(|a, b| a.len() == b.len()) {
            let inputs = |run: &Vec<&Vec<Element>>| {
                (0..bound.scalars.len()).map(|input| run.iter().flat_map(|all| all[input].clone()).collect()).collect()
            };
            let (fold, inputs) = (trace(Some(Stage::Fold(alike[0].len()))), Vec::from_iter(alike.iter().map(inputs)));
            states.extend(b.run_together(&fold, &inputs, faults).into_iter().flatten());
        }
        let combine = trace(Some(Stage::Combine));
        while states.len() > 1 {
            let pairs: Vec<_> = states.chunks_exact(2).map(|pair| [&bound.scalars[..], pair].concat()).collect();
            let odd = states.split_off(2 * pairs.len());
            states = b.run_together(&combine, &pairs, faults).into_iter().flatten().chain(odd).collect();
        }
        states.remove(0)
    }

    /// Gives `store` the number and the results of each group, from the row's values.
    fn apply(
        &self,
        b: &mut Builder,
        entry: &Entry<'_>,
        held: &[Group],
        values: &[Element],
        store: impl Fn(&mut Builder, usize, &[Vec<Element>]),
    ) {
        let (bound, program, access) = (&entry.bound, (entry.trace)(None), usize::from(self.access));
        let at_once = MAX_RUN / access;
        for (first, groups) in (0..).step_by(at_once).zip(held.chunks(at_once)) {
            let loaded: Vec<_> =
                groups.iter().map(|own| bound.reload(b, &own.place, &own.loaded, self.folded)).collect();
            let mut elements: Vec<_> = loaded.iter().flat_map(|loaded| bound.inputs(b, loaded, access)).collect();
            elements.iter_mut().for_each(|inputs| inputs.extend_from_slice(values));
            let results = b.run_together(&program, &elements, entry.faults);
            (first..).zip(results.chunks(access)).for_each(|(group, results)| store(b, group, results));
        }
    }
}
