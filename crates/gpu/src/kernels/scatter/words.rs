//! Scatters that need no sort, because the order of the updates does not matter and a place's state fits in a word of 32 bits.
//! One kernel gathers the updates of each place in its word, with integer atomics. A second turns the words into results.
//!
//! A block first gathers in *slots* of its own memory, each of which belongs to the first place that claims it. So few
//! places, or one that most updates go to, do not make the whole device wait for the same words.

use polyop_core::kernel::ScatterCall;
use polyop_core::ops::Reduce;
use polyop_core::{Category, DType, Result, Tensor};

use super::{INDEX, SOURCE, TO};
use crate::ir::{Builder, Change, Location, Space, Ty, Value};
use crate::kernels::bound::Place;
use crate::kernels::operands::{Operands, Pattern};
use crate::kernels::sort::Keys;
use crate::kernels::{Entry, Spec, Template, Walk};
use crate::launch::Queue;
use crate::parts::{Faults, Param, Record, Shape};

const SLOTS: usize = 1024;
/// The updates or places of a block, and those that a thread loads at once. Chosen on the race's `index` group.
const SPAN: usize = 8192;
const UNROLL: usize = 8;
const TOP: usize = 1 << 31;

/// What a place's word holds. It is 0 without an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// The number of its last update, counted from 1.
    Last,
    /// How many updates it has, which all add the same integer.
    Count,
    Sum,
    /// A key that grows toward the extreme.
    Extreme {
        is_least: bool,
    },
}

impl Kind {
    /// That of a call with long rows of updates, if it has one and the words would not outnumber the updates by far.
    pub fn of(call: &ScatterCall<'_>) -> Option<Self> {
        let ([to, index, source], iter) = (call.iter().operands().first_chunk()?, call.iter());
        let (places, updates, category) = (to.squashed_len(), index.squashed_len(), to.dtype().category());
        let has_own_rows = iter.numel() == call.index().shape()[0] && iter.fits_32_bits();
        if !has_own_rows || updates < SPAN || !(1..=(2 * updates).min(TOP - 1)).contains(&places) {
            return None;
        }
        let (is_narrow, is_integer) = (to.dtype().size() <= 4, category == Category::Int && call.includes_self());
        match call.reduce() {
            None => Some(Self::Last),
            Some(Reduce::Sum) if is_integer && source.squashed_stride() == 0 => Some(Self::Count),
            Some(Reduce::Sum) if is_integer && is_narrow => Some(Self::Sum),
            Some(reduce @ (Reduce::Amax | Reduce::Amin))
                if is_narrow && (is_integer || category == Category::Float) =>
            {
                Some(Self::Extreme { is_least: reduce == Reduce::Amin })
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Words {
    kind: Kind,
    is_second: bool,
    includes_self: bool,
    /// The address of the words, the places, and the squashed strides of the destination and the source.
    longs: Param,
    /// The updates or places of an element, and its blocks.
    numbers: Param,
    shape: Shape,
}

pub(super) fn scatter(queue: &dyn Queue, call: &ScatterCall<'_>, kind: Kind) -> Result<()> {
    let (iter, planned) = (call.iter(), call.iter().operands());
    let [places, updates] = [TO, INDEX].map(|operand| planned[operand].squashed_len());
    let words = Tensor::zeros([iter.numel(), places], DType::U32, iter.device())?;
    for (is_second, len) in [(false, updates), (true, places)] {
        let mut record = Record::default();
        let mut operands = Operands::write(&mut record, iter, &[], &[]);
        operands.choose_patterns(|_| Pattern::Scattered);
        operands.write_strides(&mut record, Ty::U32, iter, 0..iter.shape().len());
        let (strides, blocks) =
            ([TO, SOURCE].map(|operand| planned[operand].squashed_stride() as usize), len.div_ceil(SPAN));
        let walk = Walk::Words(Words {
            kind,
            is_second,
            includes_self: call.includes_self(),
            longs: record.list(Ty::U64, [words.as_ptr().addr(), places].into_iter().chain(strides)),
            numbers: record.list(Ty::U32, [len, blocks]),
            shape: Shape::write(&mut record, Ty::U32, iter.shape()),
        });
        Spec::named(call.name(), planned[TO].dtype(), walk, operands).launch(
            queue,
            &mut record,
            blocks * iter.numel(),
        )?;
    }
    Ok(())
}

/// A row of one operand.
#[derive(Clone, Copy)]
struct Row {
    start: Value,
    stride: Value,
    dtype: DType,
}

impl Row {
    fn at(self, b: &mut Builder, index: Value) -> Value {
        let index = b.convert(Ty::U64, index);
        let offset = b.mul(index, self.stride);
        b.address(self.start, offset, self.dtype.size())
    }

    fn load(self, b: &mut Builder, space: Space, index: Value) -> Value {
        let address = self.at(b, index);
        let bits = b.load_bits(space, address, 0, self.dtype, 1);
        b.unpack(&bits)[0][0]
    }
}

/// A block's share of an element of the plan.
struct Share {
    rows: [Row; 3],
    words: Row,
    places: Value,
    /// The numbers of its updates or places.
    range: [Value; 2],
}

impl Template for Words {
    fn name(&self) -> &'static str {
        if self.is_second { "results" } else { "words" }
    }

    fn generate(&self, b: &mut Builder, Entry { block, reader, faults, bound, .. }: Entry<'_>) {
        let ([words, places, to_stride, source_stride], [len, blocks]) =
            (reader.array(b, self.longs), reader.array(b, self.numbers));
        let (element, axes, one) = (b.div(block, blocks), self.shape.read(b, reader), b.constant(Ty::U64, 1));
        let (place, before, wide) =
            (Place::new(b, &axes, element, 1), b.mul(element, blocks), b.convert(Ty::U64, element));
        let rows = [(TO, to_stride), (INDEX, one), (SOURCE, source_stride)].map(|(operand, stride)| Row {
            start: bound.accesses(b, operand, &place)[0].0,
            stride,
            dtype: bound.operands.tensors[operand].dtype,
        });
        let (offset, part) = (b.mul(wide, places), b.sub(block, before));
        let (words, start) =
            (Row { start: b.address(words, offset, 4), stride: one, dtype: DType::U32 }, b.mul(part, SPAN));
        let end = b.add(start, SPAN);
        let share = Share { rows, words, places, range: [start, b.min(end, len)] };
        if self.is_second { self.write_results(b, &share) } else { self.gather(b, &share, faults) }
    }
}

impl Share {
    /// Loads and then visits each number of the range. Several loads start together, and any past the end read the last number
    /// again and are not visited.
    fn each<T>(
        &self,
        b: &mut Builder,
        load: impl Fn(&mut Builder, Value) -> T,
        visit: impl Fn(&mut Builder, Value, T),
    ) {
        let ([start, end], thread, threads) = (self.range, b.thread(), b.limits.threads);
        let (first, last) = (b.add(start, thread), b.sub(end, 1_usize));
        b.count([first, end], UNROLL * threads, |b, first| {
            let start = |step: usize| {
                let number = b.add(first, step * threads);
                let (exists, number) = (b.lt(number, end), b.min(number, last));
                (exists, number, load(b, number))
            };
            for (exists, number, loaded) in (0..UNROLL).map(start).collect::<Vec<_>>() {
                b.when(exists, |b| visit(b, number, loaded));
            }
        });
    }
}

impl Words {
    fn gather(&self, b: &mut Builder, share: &Share, faults: Faults) {
        let ([_, index, source], [owners, slots]) = (share.rows, [(); 2].map(|()| b.shared(Ty::U32, 1, SLOTS)));
        let (keys, thread, zero, yes) =
            (Keys::Places(index.dtype, Ty::U32), b.thread(), b.word(0), b.constant(Ty::Mask, 1));
        let faults = faults.naming_index(b, if index.dtype.is_signed() { Ty::S64 } else { Ty::U64 });
        let (change, rounds) = (
            if matches!(self.kind, Kind::Count | Kind::Sum) { Change::Add } else { Change::Raise },
            (0..SLOTS).step_by(b.limits.threads),
        );
        let to_device = |b: &mut Builder, place: Value, word: Value| {
            let address = share.words.at(b, place);
            b.atomic(change, Location::global(address, 0, Ty::U32), word);
        };
        rounds.clone().for_each(|first| {
            [owners, slots].into_iter().for_each(|array| b.store_cell(array, thread, first, &[zero]))
        });
        b.barrier();
        let load = |b: &mut Builder, update: Value| {
            let address = index.at(b, update);
            let word = match self.kind {
                Kind::Last => b.add(update, 1_usize),
                Kind::Count => b.word(1),
                Kind::Sum => source.load(b, Space::ReadOnly, update).read_as(Ty::U32),
                Kind::Extreme { is_least } => {
                    let value = source.load(b, Space::ReadOnly, update);
                    encode(b, value, is_least)
                }
            };
            (keys.load(b, address), word)
        };
        share.each(b, load, |b, _, (bits, word)| {
            let place = keys.encode(b, bits, share.places, (faults, yes));
            let (slot, name) = (b.and(place, SLOTS - 1), b.add(place, 1_usize));
            let owner = b.claim(Location::Cell { array: owners, index: slot, offset: 0 }, name);
            let (is_taken, is_another) = (b.ne(owner, 0_usize), b.ne(owner, name));
            let misses = b.and(is_taken, is_another);
            b.when(misses, |b| to_device(b, place, word));
            let hits = b.not(misses);
            b.when(hits, |b| _ = b.atomic(change, Location::Cell { array: slots, index: slot, offset: 0 }, word));
        });
        b.barrier();
        for first in rounds {
            let [owner, word] = [owners, slots].map(|array| b.load_cell(array, thread, first)[0]);
            let (is_taken, place) = (b.ne(owner, 0_usize), b.sub(owner, 1_usize));
            b.when(is_taken, |b| to_device(b, place, word));
        }
        faults.report(b, zero);
    }

    fn write_results(&self, b: &mut Builder, share: &Share) {
        let [to, _, source] = share.rows;
        let load = |b: &mut Builder, place: Value| {
            let word = share.words.load(b, Space::ReadOnly, place);
            if self.kind == Kind::Last {
                let update = b.max(word, 1_usize);
                let update = b.sub(update, 1_usize);
                let address = source.at(b, update);
                return (word, b.load_bits(Space::ReadOnly, address, 0, to.dtype, 1));
            }
            let own = to.load(b, Space::Global, place);
            let result = match self.kind {
                Kind::Count => {
                    let (count, each) = (b.convert(own.ty, word), source.load(b, Space::ReadOnly, word));
                    b.mul_add(count, each, own)
                }
                Kind::Extreme { is_least } => match (decode(b, word, own.ty, is_least), self.includes_self) {
                    (found, false) => found,
                    (found, true) if is_least => b.min(own, found),
                    (found, true) => b.max(own, found),
                },
                _ => b.add(own, word.read_as(own.ty)),
            };
            let result = b.cast(&[result], to.dtype);
            (word, b.pack(&[result], to.dtype))
        };
        share.each(b, load, |b, place, (word, bits)| {
            let (has_updates, address) = (b.ne(word, 0_usize), to.at(b, place));
            b.guarded(has_updates, |b| b.store_bits(Space::Global, address, 0, &bits));
        });
    }
}

/// A key that is greatest for the wanted extreme, and for NaN. That of a float is never 0.
fn encode(b: &mut Builder, value: Value, is_least: bool) -> Value {
    let (bits, flip) = (value.read_as(Ty::U32), if is_least { u32::MAX as usize } else { 0 });
    if !value.ty.is_float() {
        return b.xor(bits, flip ^ if value.ty.is_signed() { TOP } else { 0 });
    }
    let (signs, magnitude) = (b.shr(value.read_as(Ty::S32), 31_usize), b.and(bits, TOP - 1));
    let (mask, is_number) = (b.or(signs.read_as(Ty::U32), TOP), b.le(magnitude, f32::INFINITY.to_bits() as usize));
    let key = b.xor(bits, mask);
    let key = b.xor(key, flip);
    b.select(is_number, key, u32::MAX as usize)
}

fn decode(b: &mut Builder, key: Value, ty: Ty, is_least: bool) -> Value {
    let key = b.xor(key, if is_least { u32::MAX as usize } else { 0 });
    if !ty.is_float() {
        return b.xor(key, if ty.is_signed() { TOP } else { 0 }).read_as(ty);
    }
    let (is_negative, [negative, positive]) = (b.lt(key, TOP), [u32::MAX as usize, TOP].map(|mask| b.xor(key, mask)));
    b.select(is_negative, negative, positive).read_as(ty)
}
