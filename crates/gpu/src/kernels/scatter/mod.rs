//! The kernel of the scatters. The index is sorted, which makes the updates of each place a *segment* and keeps their
//! order. One thread then combines a segment. So that a long one takes no longer, earlier launches combine its whole
//! runs, and the whole runs of those, level by level.
//!
//! At each level, the sorted updates are cut into *windows* as long as a whole run. At most one such run starts in a
//! window, so its state is kept under that window's number.
//!
//! Where the order cannot matter, [`words`] needs no sort.

mod line;
mod words;

use line::{Line, Stages};
use polyop_core::kernel::{ScatterCall, Stage, TensorIterator};
use polyop_core::{DType, Result};
pub(super) use words::Words;

use super::bound::Place;
use super::operands::{Operands, Pattern};
use super::sort::{Keys, Sorter};
use super::{Entry, Spec, Template, Walk};
use crate::ir::{Builder, Space, Ty};
use crate::launch::{Batch, Queue, with_scratch};
use crate::parts::{Param, Record, Shape};

const TO: usize = 0;
const INDEX: usize = 1;
const SOURCE: usize = 2;
const RUN: usize = ScatterCall::RUN;
const RUN_BITS: usize = RUN.ilog2() as usize;
/// The carried values in one access.
const CARRIED_TOGETHER: usize = 4;

/// What a thread takes, in one element of the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Unit {
    /// A window of some level.
    Window,
    /// A place, where those are fewer than the updates.
    Place,
    /// A sorted update, if it starts a segment.
    Update,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Segments {
    unit: Unit,
    /// Whether neighbouring blocks take the units of the same elements, and not the other way round.
    is_apart: bool,
    reduce: Option<polyop_core::ops::Reduce>,
    includes_self: bool,
    compute: DType,
    key: Ty,
    /// Whether the tags are the updates' values, and not their numbers. That saves reading the source out of order.
    carries: bool,
    /// The addresses of the index, the keys, the tags and the states, and the squashed strides of the destination and
    /// the source.
    longs: Param,
    /// The elements, the updates, the units, the level's bits, the bits of the elements side by side in a block, and the
    /// number of such neighbouring blocks.
    numbers: Param,
    shape: Shape,
}

/// Runs a call of the stub `SCATTER`.
pub fn scatter(queue: &dyn Queue, call: &ScatterCall<'_>) -> Result<()> {
    let (index, places) = (call.index(), call.iter().operands()[TO].squashed_len());
    super::check_dtypes(queue.limits(), call.iter())?;
    if let Some(kind) = words::Kind::of(call) {
        return words::scatter(queue, call, kind);
    }
    let (updates, bits) = (index.shape()[1], (usize::BITS - places.saturating_sub(1).leading_zeros()) as usize);
    let (keys, tensor) =
        (Keys::Places(index.dtype(), if bits <= 32 { Ty::U32 } else { Ty::U64 }), index.as_ptr().addr());
    let (device, name, rows) = (index.device(), call.name(), index.shape()[0]);
    let sorter =
        Sorter { queue, device, name, keys, argument: places, bits, tensor, rows, pitch: updates, carried: None };
    let source = &call.iter().operands()[SOURCE];
    let is_one_row = call.iter().numel() == 1 && source.squashed_stride() == 1;
    let carries = is_one_row && source.dtype().size() <= 4 && updates > sorter.tile();
    let sorter = Sorter { carried: carries.then(|| (source.data().addr(), source.dtype().size())), ..sorter };
    // The last access may reach past the updates, and drops what it finds there.
    let sorted = sorter.pairs(if carries { updates.next_multiple_of(CARRIED_TOGETHER) } else { updates })?;
    sorter.sort(None, updates, &sorted.output(0..updates))?;
    if places == 0 {
        return Ok(());
    }

    let trace = |_, stage: Option<Stage>| stage.and_then(|stage| call.trace(stage)).expect("the call reduces");
    let levels = (RUN_BITS..).step_by(RUN_BITS).take_while(|&bits| call.reduce().is_some() && updates >> bits > 0);
    let windows = levels.map(|bits| (Unit::Window, updates >> bits, bits));
    let last = if places <= updates { (Unit::Place, places, 0) } else { (Unit::Update, updates, 0) };
    let states: usize = windows.clone().map(|(_, count, _)| count).sum();
    let state_bytes = if states > 0 {
        trace(0, Some(Stage::Combine)).outputs[0].len() * call.compute().lane_bits() as usize / 8
    } else {
        0
    };
    call.iter().split_32_bits(&mut |iter| {
        with_scratch(queue, states * iter.numel() * state_bytes, |states| {
            windows.clone().chain([last]).try_for_each(|units| {
                let (mut record, [sorted_keys, tags]) = (Record::default(), sorted.arrays());
                let (spec, blocks) = plan(
                    queue,
                    (call, iter),
                    units,
                    (keys.ty(), carries, [tensor, sorted_keys, tags, states]),
                    &mut record,
                );
                Batch::launch_one(queue, &trace, spec, &mut record, blocks)
            })
        })
    })
}

fn plan(
    queue: &dyn Queue,
    (call, iter): (&ScatterCall<'_>, &TensorIterator<'_>),
    (unit, units, level): (Unit, usize, usize),
    (key, carries, addresses): (Ty, bool, [usize; 4]),
    record: &mut Record,
) -> (Spec, usize) {
    let (mut operands, threads, planned) =
        (Operands::write(record, iter, &[], &[]), queue.limits().threads, iter.operands());
    operands.choose_patterns(|_| Pattern::Scattered);
    operands.write_strides(record, Ty::U32, iter, 0..iter.shape().len());
    // Neighbouring threads take the elements that share an index, unless those lie farther apart than the places. They
    // take more of them where the units are too few.
    let is_apart = planned[TO].strides()[0].abs() > planned[TO].squashed_stride().abs();
    let sharing = if planned[INDEX].strides()[0] == 0 && !is_apart { iter.shape()[0] } else { 1 };
    let across = sharing.next_power_of_two().max(threads / units.next_power_of_two()).min(threads);
    let (strides, side) =
        ([TO, SOURCE].map(|operand| planned[operand].squashed_stride() as usize), iter.numel().div_ceil(across));
    let down = units.div_ceil(threads / across);
    let segments = Segments {
        unit,
        is_apart,
        reduce: call.reduce(),
        includes_self: call.includes_self(),
        compute: call.compute(),
        key,
        carries,
        longs: record.list(Ty::U64, addresses.into_iter().chain(strides)),
        numbers: record.list(
            Ty::U32,
            [
                iter.numel(),
                planned[INDEX].squashed_len(),
                units,
                level,
                across.ilog2() as usize,
                if is_apart { down } else { side },
            ],
        ),
        shape: Shape::write(record, Ty::U32, iter.shape()),
    };
    (Spec::named(call.name(), planned[TO].dtype(), Walk::Scatter(segments), operands), side * down)
}

impl Template for Segments {
    fn name(&self) -> &'static str {
        if self.unit == Unit::Window { "runs" } else { "segments" }
    }

    fn generate(&self, b: &mut Builder, Entry { block, reader, faults, bound, trace }: Entry<'_>) {
        let [index, keys, tags, states, to_stride, source_stride] = reader.array(b, self.longs);
        let [elements, updates, units, level, across, neighbours] = reader.array(b, self.numbers);
        let (thread, slow) = (b.thread(), b.div(block, neighbours));
        let (whole, own_down) = (b.mul(slow, neighbours), b.shr(thread, across));
        let (fast, earlier, threads) = (b.sub(block, whole), b.shl(own_down, across), b.word(b.limits.threads));
        let (beside, down) = if self.is_apart { (slow, fast) } else { (fast, slow) };
        let (first, own_beside, height) = (b.shl(beside, across), b.sub(thread, earlier), b.shr(threads, across));
        let (element, unit) = (b.add(first, own_beside), b.mul_add(down, height, own_down));
        let (has_element, has_unit) = (b.lt(element, elements), b.lt(unit, units));
        let (exists, axes) = (b.and(has_element, has_unit), self.shape.read(b, reader));
        b.when(exists, |b| {
            let place = Place::new(b, &axes, element, 1);
            let [to, row, source] = [TO, INDEX, SOURCE].map(|operand| bound.accesses(b, operand, &place)[0].0);
            let offset = b.sub(row, index);
            let start = b.shr(offset, bound.operands.tensors[INDEX].dtype.size().ilog2() as usize);
            let (keys, tags) = (b.address(keys, start, self.key.bits() / 8), b.address(tags, start, 4));
            let states = b.address(states, element, self.word().bits() / 8);
            let (to, source) = ([to, to_stride], [source, source_stride]);
            let line =
                Line { template: self, bound: &bound, faults, keys, tags, states, to, source, elements, updates };
            let stages =
                self.reduce.map(|_| Stages { fold: trace(Some(Stage::Fold(1))), combine: trace(Some(Stage::Combine)) });
            match stages {
                Some(stages) if self.unit == Unit::Window => {
                    // Going backwards leaves in the cache what the segments read first.
                    let last = b.sub(units, 1_usize);
                    let window = b.sub(last, unit);
                    line.window(b, &stages, window, level);
                }
                Some(stages) => line
                    .segment(b, unit, |b, to, ends| line.reduce(b, (&stages, &trace(Some(Stage::Finish))), to, ends)),
                None => line.segment(b, unit, |b, to, [_, end]| {
                    let last = b.sub(end, 1_usize);
                    let from = line.update(b, last);
                    let value = b.load_bits(Space::ReadOnly, from, 0, line.dtype(SOURCE), 1);
                    b.store_bits(Space::Global, to, 0, &value);
                }),
            }
        });
    }
}

impl Segments {
    /// The type of a state's words.
    fn word(&self) -> Ty {
        if self.compute.lane_bits() == 32 { Ty::U32 } else { Ty::U64 }
    }
}
