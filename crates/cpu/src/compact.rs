//! The kernel of `nonzero` and `masked_select`. Core has counted the mask, so each tile knows where its entries go.

use std::cell::Cell;

use bytemuck::Pod;
use polyop_core::__private::inlined;
use polyop_core::Result;
use polyop_core::kernel::CompactCall;

use crate::buffer::{Operands, Rect, check_device};
use crate::team;

const TILE: usize = CompactCall::TILE;

pub(crate) fn kernel(call: &CompactCall<'_>) -> Result<()> {
    check_device(call.iter())?;
    let line = |operand| Operands::of(call.iter(), None).line(operand, 0);
    let (out, mask, ends) = (line(0), line(1).as_slice::<u8>(), line(2).as_slice::<i64>());
    let values = (call.iter().operands().len() > 3).then(|| line(3));
    team::run_tasks(mask.len().div_ceil(TILE), mask.len() / 2 + out.size().0, &|tiles| {
        let mut room = [0; TILE + 8];
        for tile in tiles {
            let (start, first) = (tile * TILE, tile.checked_sub(1).map_or(0, |before| ends[before] as usize));
            if first == ends[tile] as usize {
                continue;
            }
            let set = places(&mask[start..mask.len().min(start + TILE)], &mut room);
            let Some(values) = values else {
                let rank = call.shape().len();
                coordinates(call.shape(), start, set, &out.as_cells()[first * rank..][..set.len() * rank]);
                continue;
            };
            let pick =
                [pick::<1>, pick::<2>, pick::<4>, pick::<8>, pick::<16>][values.grid().dtype.size().ilog2() as usize];
            pick(values, start, set, out.part((first, 0), (set.len(), 1)));
        }
    });
    Ok(())
}

/// For each byte, the numbers of its set bits, and then zeros.
static SET_BITS: [[u16; 8]; 256] = {
    let (mut table, mut entry) = ([[0; 8]; 256], 0_usize);
    while entry < 256 * 8 {
        let (byte, bit) = (entry / 8, entry % 8);
        if byte >> bit & 1 == 1 {
            table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u16;
        }
        entry += 1;
    }
    table
};

/// The places at which a tile's mask is set. It has no branch on the mask, which could not be predicted.
fn places<'a>(mask: &[u8], room: &'a mut [u16; TILE + 8]) -> &'a [u16] {
    const ONES: u64 = u64::MAX / 255;
    let ((whole, rest), mut last, mut count) = (mask.as_chunks::<8>(), [0; 8], 0);
    last[..rest.len()].copy_from_slice(rest);
    for (start, &bytes) in (0..).step_by(8).zip(whole.iter().chain([&last])) {
        // The low bit of each byte says whether it is not zero. Two products then gather those bits, and add them up.
        let word = u64::from_le_bytes(bytes);
        let ones = ((((word & (0x7f * ONES)) + 0x7f * ONES) | word) >> 7) & ONES;
        let bits = ones.wrapping_mul(0x0102_0408_1020_4080) >> 56;
        room[count..count + 8].copy_from_slice(&SET_BITS[bits as usize].map(|bit| start + bit));
        count += (ones.wrapping_mul(ONES) >> 56) as usize;
    }
    &room[..count]
}

fn pick<const SIZE: usize>(values: Rect<'_>, start: usize, set: &[u16], out: Rect<'_>)
where
    [u8; SIZE]: Pod,
{
    let values = &values.as_slice::<[u8; SIZE]>()[start..];
    out.as_cells().iter().zip(set).for_each(|(out, &place)| out.set(values[usize::from(place)]));
}

/// Writes the coordinates of some places after `start`, a row of the mask at a time.
#[inlined]
fn coordinates(shape: &[usize], start: usize, mut set: &[u16], mut out: &[Cell<i64>]) {
    let (rank, last, mut outer) = (shape.len(), shape.len() - 1, [0; polyop_core::MAX_RANK]);
    while let Some(&first) = set.first() {
        let mut rest = (start + usize::from(first)) / shape[last];
        let offset = start as i64 - (rest * shape[last]) as i64;
        for dim in (0..last).rev() {
            (outer[dim], rest) = ((rest % shape[dim]) as i64, rest / shape[dim]);
        }
        let write = |rank: usize| {
            let mut count = 0;
            while let Some(column) = set.get(count).map(|&place| i64::from(place) + offset)
                && column < shape[last] as i64
            {
                let entry = &out[count * rank..][..rank];
                (0..rank).for_each(|dim| entry[dim].set(if dim + 1 == rank { column } else { outer[dim] }));
                count += 1;
            }
            count
        };
        // With a constant rank, the inner loop is a few stores.
        let count = match rank {
            1 => write(1),
            2 => write(2),
            3 => write(3),
            _ => write(rank),
        };
        (set, out) = (&set[count..], &out[count * rank..]);
    }
}
