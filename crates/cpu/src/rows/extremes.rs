//! The greatest or least of elements of up to 32 bits, by comparing integers of their own width.
//!
//! No order changes such a result, and an element may even count twice. So this needs no runs, no transposes and no
//! wider lanes. That makes bytes several times as fast as the formula does, and short rows of `f32` about twice.
//! `f16` takes the formula, since it would be slow to convert each row's winner alone.

use std::cell::Cell;

use bytemuck::Pod;
use polyop_core::__private::{flipped_bits, infinity_bits, inlined};
use polyop_core::kernel::{ReductionCall, ReductionOp, Source};
use polyop_core::ops::{all, amax, amin, any};
use polyop_core::{Category, DType, Result};

use super::plan::WIDEST_BATCH;
use crate::buffer::Rect;
use crate::lanes::Memory;
use crate::level::{Level, Rare32, at_level};

/// The fewest contiguous elements that it is worth it for.
pub(super) const FEW: usize = 16;
/// What the compiler's loop takes at a time from a long row.
const MANY_BYTES: usize = 128;

/// Finds the states of a call's rows. Each element's *key* is an unsigned integer, and the greatest key wins.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extremes {
    keying: Keying,
    greatest: Greatest,
}

/// An integer's key is its bits with some flipped. A float's is then also put in order, with every NaN at the top.
#[derive(Clone, Copy, Debug)]
struct Keying {
    flip: u32,
    /// How many NaNs have each sign.
    nans: u32,
}

impl Extremes {
    /// That of a call, if it is such a reduction.
    pub fn of(op: &ReductionOp, call: &ReductionCall<'_>) -> Result<Option<Self>> {
        let Some(Source::Operand(index)) = call.inputs().first().map(|slot| slot.source) else { return Ok(None) };
        let dtype = call.iter().operands()[usize::from(index)].dtype();
        let is =
            |of_numbers, of_bools| std::ptr::eq(op, of_numbers) || (dtype == DType::Bool && std::ptr::eq(op, of_bools));
        let is_least = is(amin::op(), all::op());
        if !(is_least || is(amax::op(), any::op())) || dtype.size() > 4 || dtype == DType::F16 {
            return Ok(None);
        }
        let sign = 1 << (8 * dtype.size() - 1);
        let keying = match infinity_bits(dtype) {
            Some(infinity) => Keying { flip: if is_least { sign } else { 0 }, nans: sign - 1 - infinity as u32 },
            None => Keying { flip: flipped_bits(dtype, is_least) as u32, nans: 0 },
        };
        Ok(Some(Self { keying, greatest: at_level!(L => loop_for::<L>(dtype)) }))
    }

    /// Writes the state of each row of a rectangle whose rows or columns are contiguous.
    pub fn find(self, rect: Rect<'_>, states: &[Cell<u32>]) {
        (self.greatest)(rect, self.keying, states);
        let (dtype, unused) = (rect.grid().dtype, 32 - 8 * rect.grid().dtype.size());
        for state in states {
            let high = (state.get() ^ self.keying.flip) << unused;
            state.set(match dtype {
                DType::Bool => u32::from(high != 0),
                DType::BF16 | DType::F32 => high,
                _ if dtype.is_signed() => (high.cast_signed() >> unused).cast_unsigned(),
                _ => high >> unused,
            });
        }
    }
}

type Greatest = fn(Rect<'_>, Keying, &[Cell<u32>]);

fn loop_for<L: Level>(dtype: DType) -> Greatest {
    match (dtype.size(), dtype.category()) {
        (1, _) => greatest::<Rare32<L>, u8, false>,
        (2, Category::Float) => greatest::<Rare32<L>, u16, true>,
        (2, _) => greatest::<Rare32<L>, u16, false>,
        (_, Category::Float) => greatest::<L::Lanes32, u32, true>,
        _ => greatest::<L::Lanes32, u32, false>,
    }
}

trait Key: Pod + Ord + Into<u32> {
    fn of<const FLOAT: bool>(bits: Self, keying: Keying) -> Self;
    /// The bits, which are still flipped.
    fn bits<const FLOAT: bool>(self, keying: Keying) -> u32;
}

macro_rules! keys {
    ($($key:ty)*) => {$(
        #[inlined]
        impl Key for $key {
            // Negative floats have their order reversed. Their NaNs are then the least, and wrap around to the top.
            fn of<const FLOAT: bool>(bits: Self, Keying { flip, nans }: Keying) -> Self {
                let (bits, sign) = (bits ^ flip as Self, 1 << (Self::BITS - 1));
                if FLOAT { (if bits < sign { bits ^ sign } else { !bits }).wrapping_sub(nans as Self) } else { bits }
            }
            fn bits<const FLOAT: bool>(self, keying: Keying) -> u32 {
                let (key, sign) = (self.wrapping_add(keying.nans as Self), 1 << (Self::BITS - 1));
                (if !FLOAT { key } else if key < sign { !key } else { key ^ sign }).into()
            }
        }
    )*};
}

keys!(u8 u16 u32);

/// Writes the flipped bits of the winner of each row.
#[inlined]
#[inline(never)]
fn greatest<M: Memory, T: Key, const FLOAT: bool>(rect: Rect<'_>, keying: Keying, winners: &[Cell<u32>]) {
    let (key, len) = (move |x| T::of::<FLOAT>(x, keying), rect.size().0);
    M::enter(move || {
        if rect.grid().column == 1 && len >= FEW {
            for (index, winner) in winners.iter().enumerate() {
                let row = rect.part((0, index), (len, 1)).as_slice();
                winner.set(along(row, key).bits::<FLOAT>(keying));
            }
            return;
        }
        // This also takes the short end of a row that is alone.
        let best = &mut [T::zeroed(); WIDEST_BATCH][..winners.len()];
        for index in 0..len {
            let column = rect.part((index, 0), (1, best.len())).turned().as_slice::<T>();
            best.iter_mut().zip(column).for_each(|(best, &x)| *best = (*best).max(key(x)));
        }
        winners.iter().zip(best).for_each(|(winner, best)| winner.set(best.bits::<FLOAT>(keying)));
    });
}

/// It takes a row in whole pieces, of which the last overlaps its neighbour. That leaves nothing for a scalar loop.
#[inlined]
fn along<T: Key>(row: &[T], key: impl Fn(T) -> T + Copy) -> T {
    let greatest = |part: &[T]| {
        let mut best = T::zeroed();
        for &x in part {
            best = best.max(key(x));
        }
        best
    };
    let many = MANY_BYTES / size_of::<T>();
    if row.len() >= 2 * many {
        return greatest(&row[..row.len() / many * many]).max(greatest(&row[row.len() - many..]));
    }
    let mut best = *row.last_chunk::<FEW>().expect("the row is that long");
    for best in &mut best {
        *best = key(*best);
    }
    for chunk in row.as_chunks::<FEW>().0 {
        for lane in 0..FEW {
            best[lane] = best[lane].max(key(chunk[lane]));
        }
    }
    best.into_iter().fold(T::zeroed(), T::max)
}
