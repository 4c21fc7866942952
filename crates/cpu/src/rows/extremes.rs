//! The greatest or least of integers of 8 or 16 bits, and of `bool`s, in their own width.
//!
//! No order changes such a result, and an element may even count twice. So this needs no runs, no transposes and no wider
//! lanes, which makes bytes several times as fast as the formula does.

use std::cell::Cell;
use std::ops::BitXor;

use bytemuck::Pod;
use polyop_core::__private::inlined;
use polyop_core::kernel::{ReductionCall, ReductionOp, Source};
use polyop_core::ops::{all, amax, amin, any};
use polyop_core::{Category, DType, Result};

use super::plan::WIDEST_BATCH;
use crate::buffer::Rect;
use crate::lanes::Memory;
use crate::level::{Rare32, at_level};

/// The fewest contiguous elements that it is worth it for.
pub(super) const FEW: usize = 16;
/// What the compiler's loop takes at a time from a long row.
const MANY_BYTES: usize = 128;

/// Finds the states of a call's rows. Each element's *key* is its bits with some flipped, and the greatest key wins.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extremes {
    flip: u32,
    greatest: Greatest,
}

impl Extremes {
    /// That of a call, if it is such a reduction.
    pub fn of(op: &ReductionOp, call: &ReductionCall<'_>) -> Result<Option<Self>> {
        let Some(Source::Operand(index)) = call.inputs().first().map(|slot| slot.source) else { return Ok(None) };
        let dtype = call.iter().operands()[usize::from(index)].dtype();
        let is =
            |of_numbers, of_bools| std::ptr::eq(op, of_numbers) || (dtype == DType::Bool && std::ptr::eq(op, of_bools));
        let is_least = is(amin::op(), all::op());
        if !(is_least || is(amax::op(), any::op())) || dtype.category() > Category::Int || dtype.size() > 2 {
            return Ok(None);
        }
        let flip = u32::from(dtype.is_signed()) << (8 * dtype.size() - 1) ^ if is_least { u32::MAX } else { 0 };
        let loops = at_level!(L => loops::<Rare32<L>>());
        Ok(Some(Self { flip, greatest: loops[dtype.size().ilog2() as usize] }))
    }

    /// Writes the state of each row of a rectangle whose rows or columns are contiguous.
    pub fn find(self, rect: Rect<'_>, states: &[Cell<u32>]) {
        (self.greatest)(rect, self.flip, states);
        let (dtype, unused) = (rect.grid().dtype, 32 - 8 * rect.grid().dtype.size());
        for state in states {
            let high = (state.get() ^ self.flip) << unused;
            state.set(match dtype {
                DType::Bool => u32::from(high != 0),
                _ if dtype.is_signed() => (high.cast_signed() >> unused).cast_unsigned(),
                _ => high >> unused,
            });
        }
    }
}

type Greatest = fn(Rect<'_>, u32, &[Cell<u32>]);

/// One for each size of element.
fn loops<M: Memory>() -> [Greatest; 2] {
    [greatest::<M, u8>, greatest::<M, u16>]
}

trait Key: Pod + Ord + BitXor<Output = Self> + Into<u32> {}

impl<T: Pod + Ord + BitXor<Output = T> + Into<u32>> Key for T {}

/// Writes the greatest key of each row.
#[inlined]
#[inline(never)]
fn greatest<M: Memory, T: Key>(rect: Rect<'_>, flip: u32, keys: &[Cell<u32>]) {
    let (flip, len) = (bytemuck::pod_read_unaligned::<T>(&flip.to_le_bytes()[..size_of::<T>()]), rect.size().0);
    M::enter(|| {
        if rect.grid().column == 1 && len >= FEW {
            for (index, key) in keys.iter().enumerate() {
                let row = rect.part((0, index), (len, 1)).as_slice();
                key.set(along(row, flip).into());
            }
            return;
        }
        // This also takes the short end of a row that is alone.
        let best = &mut [T::zeroed(); WIDEST_BATCH][..keys.len()];
        for index in 0..len {
            let column = rect.part((index, 0), (1, best.len())).turned().as_slice::<T>();
            best.iter_mut().zip(column).for_each(|(best, &x)| *best = (*best).max(x ^ flip));
        }
        keys.iter().zip(best).for_each(|(key, &mut best)| key.set(best.into()));
    });
}

/// It takes a row in whole pieces, of which the last overlaps its neighbour. That leaves nothing for a scalar loop.
#[inlined]
fn along<T: Key>(row: &[T], flip: T) -> T {
    let greatest = |part: &[T]| {
        let mut best = T::zeroed();
        for &x in part {
            best = best.max(x ^ flip);
        }
        best
    };
    let many = MANY_BYTES / size_of::<T>();
    if row.len() >= 2 * many {
        return greatest(&row[..row.len() / many * many]).max(greatest(&row[row.len() - many..]));
    }
    let mut best = row.last_chunk::<FEW>().expect("the row is that long").map(|x| x ^ flip);
    for chunk in row.as_chunks::<FEW>().0 {
        for lane in 0..FEW {
            best[lane] = best[lane].max(chunk[lane] ^ flip);
        }
    }
    best.into_iter().fold(T::zeroed(), T::max)
}
