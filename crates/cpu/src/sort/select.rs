//! Finds the items at some ranks without sorting the others.
//!
//! A sample of a long row gives two keys between which those items almost surely lie. One pass keeps what is between
//! them, and counts what is below. If that misses a rank, the whole row is kept.

use std::ops::{Range, RangeInclusive};
use std::sync::{Mutex, PoisonError};

use polyop_core::__private::inlined;
use polyop_core::Result;

use super::keys::{Keys, Word};
use crate::buffer::grow;
use crate::lanes::Memory;
use crate::level::{Rare32, at_level};
use crate::schedule::share;
use crate::team;

/// A shorter row is not sampled.
const SAMPLED: usize = 1024;
/// Keys are tested in groups of this many, which compile to vectors.
const GROUP: usize = 32;
const BITS: [u32; GROUP] = {
    let (mut bits, mut bit) = ([0; GROUP], 0);
    while bit < GROUP {
        (bits[bit], bit) = (1 << bit, bit + 1);
    }
    bits
};

/// Leaves the items at `ranks` of a row in `items`, in any order, and gives where they are.
pub(super) fn select<W: Word>(
    row: &[W],
    keys: Keys<W>,
    ranks: Range<usize>,
    parts: usize,
    items: &mut Vec<W::Item>,
) -> Result<Range<usize>> {
    let mut below =
        if row.len() < SAMPLED { usize::MAX } else { sift(row, keys, bounds(row, keys, &ranks), parts, items)? };
    if below > ranks.start || below + items.len() < ranks.end {
        below = 0;
        items.clear();
        grow(items, row.len())?;
        items.extend(row.iter().enumerate().map(|(index, &bits)| keys.encode(bits).item(index)));
    }
    let (start, end) = (ranks.start - below, ranks.end - below);
    items.select_nth_unstable(end - 1);
    if start > 0 && start + 1 < end {
        items[..end].select_nth_unstable(start);
    }
    Ok(start..end)
}

fn bounds<W: Word>(row: &[W], keys: Keys<W>, ranks: &Range<usize>) -> RangeInclusive<W> {
    // The places follow the golden ratio, so that they do not fall in step with a period of the data.
    let count = 2 * row.len().isqrt();
    let place = |number: usize| ((number as u32).wrapping_mul(0x9e37_79b9) as usize * row.len()) >> 32;
    let mut sample: Vec<u64> = (0..count).map(|number| keys.encode(row[place(number)]).into()).collect();
    let mut bound = |rank: usize, side: isize| {
        let expected = rank * count / row.len();
        let margin = 3 * (expected * (count - expected) / count).isqrt() + 4;
        let at = expected.checked_add_signed(side * margin as isize).filter(|&at| at < count)?;
        Some(W::of(*sample.select_nth_unstable(at).1))
    };
    bound(ranks.start, -1).unwrap_or(W::zeroed())..=bound(ranks.end, 1).unwrap_or(W::ONES)
}

/// Keeps the items whose keys are within bounds, and counts those below.
fn sift<W: Word>(
    row: &[W],
    keys: Keys<W>,
    bounds: RangeInclusive<W>,
    parts: usize,
    items: &mut Vec<W::Item>,
) -> Result<usize> {
    let sift_part: SiftPart<W> = at_level!(L => sift_part::<Rare32<L>, W>);
    items.clear();
    if parts == 1 {
        return sift_part(row, 0..row.len(), keys, &bounds, items);
    }
    let found = Mutex::new((Ok(0), items));
    team::run_tasks(parts, row.len() / 2, &|numbers| {
        let (mut own, [start, end]) =
            (Vec::new(), [numbers.start, numbers.end].map(|part| share(row.len(), part, parts).start));
        let below = sift_part(row, start..end, keys, &bounds, &mut own);
        let (total, items) = &mut *found.lock().unwrap_or_else(PoisonError::into_inner);
        *total =
            total.clone().and_then(|total| Ok(total + below?)).and_then(|total| grow(items, own.len()).map(|()| total));
        if total.is_ok() {
            items.append(&mut own);
        }
    });
    found.into_inner().unwrap_or_else(PoisonError::into_inner).0
}

/// [`sift_part`] at some SIMD level.
type SiftPart<W> = fn(&[W], Range<usize>, Keys<W>, &RangeInclusive<W>, &mut Vec<<W as Word>::Item>) -> Result<usize>;

#[inlined]
fn sift_part<M: Memory, W: Word>(
    row: &[W],
    part: Range<usize>,
    keys: Keys<W>,
    bounds: &RangeInclusive<W>,
    items: &mut Vec<W::Item>,
) -> Result<usize> {
    let (low, high, mut below) = (*bounds.start(), *bounds.end(), 0);
    let (groups, rest) = row[part.clone()].as_chunks::<GROUP>();
    M::enter(|| {
        for (start, group) in (part.start..).step_by(GROUP).zip(groups) {
            let (lesser, mut inside) = test(group, keys, low, high);
            below += lesser;
            if inside != 0 {
                grow(items, GROUP)?;
            }
            while inside != 0 {
                let at = inside.trailing_zeros() as usize;
                items.push(keys.encode(group[at]).item(start + at));
                inside &= inside - 1;
            }
        }
        grow(items, GROUP)
    })?;
    for (index, key) in (part.end - rest.len()..).zip(rest.iter().map(|&bits| keys.encode(bits))) {
        below += usize::from(key < low);
        items.extend(bounds.contains(&key).then(|| key.item(index)));
    }
    Ok(below)
}

/// How many keys of a group are below `low`, and a bit for each that is from there to `high`.
#[inline(always)]
fn test<W: Word>(group: &[W; GROUP], keys: Keys<W>, low: W, high: W) -> (usize, u32) {
    let (mut lesser, mut inside) = (0_u32, 0);
    for (bit, &bits) in BITS.iter().zip(group) {
        let key = keys.encode(bits);
        lesser += u32::from(key < low);
        inside |= if (key >= low) & (key <= high) { *bit } else { 0 };
    }
    (lesser as usize, inside)
}
