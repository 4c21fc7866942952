//! A stable sort by the bytes of the keys, from the lowest up. Each part of a row is counted and moved by one thread.

use std::cell::Cell;

use super::keys::Word;
use crate::schedule::share;
use crate::team;

/// About how long an item takes to count, and to move, in nanoseconds.
const PACE: [usize; 2] = [1, 2];

type Work<'a, T> = dyn Fn(&[Cell<T>], &mut [u32; 256]) + 'a;

/// Runs `work` for each part of some items, with the part's own counts.
fn each_part<T>(items: &[Cell<T>], counts: &[Cell<[u32; 256]>], pace: usize, work: &Work<'_, T>) {
    let run = |parts: std::ops::Range<usize>| {
        for part in parts {
            let mut own = counts[part].get();
            work(&items[share(items.len(), part, counts.len())], &mut own);
            counts[part].set(own);
        }
    };
    if counts.len() == 1 { run(0..1) } else { team::run_tasks(counts.len(), pace * items.len(), &run) }
}

/// Sorts items whose indices rise, in so many parts. It gives whichever of the two buffers they end in.
pub(super) fn sort<'a, W: Word>(
    mut items: &'a [Cell<W::Item>],
    mut spare: &'a [Cell<W::Item>],
    parts: usize,
) -> &'a [Cell<W::Item>] {
    let mut counts = vec![[0_u32; 256]; parts];
    for shift in (0..8 * size_of::<W>()).step_by(8) {
        let digit = move |item: W::Item| usize::from((W::key(item).into() >> shift) as u8);
        each_part(items, Cell::from_mut(&mut counts[..]).as_slice_of_cells(), PACE[0], &|items, counts| {
            // Neighbours count in different tables, so that equal ones do not wait for each other.
            let (mut tables, (fours, rest)) = ([[0_u32; 256]; 4], items.as_chunks::<4>());
            for four in fours {
                tables.iter_mut().zip(four).for_each(|(table, item)| table[digit(item.get())] += 1);
            }
            rest.iter().for_each(|item| tables[0][digit(item.get())] += 1);
            *counts = std::array::from_fn(|digit| tables.iter().map(|table| table[digit]).sum());
        });
        let first = digit(items[0].get());
        if counts.iter().map(|counts| counts[first] as usize).sum::<usize>() == items.len() {
            continue;
        }
        let mut start = 0;
        match &mut counts[..] {
            [counts] => counts.iter_mut().for_each(|count| start += std::mem::replace(count, start)),
            parts => (0..256).for_each(|digit| {
                parts.iter_mut().for_each(|counts| start += std::mem::replace(&mut counts[digit], start))
            }),
        }
        each_part(items, Cell::from_mut(&mut counts[..]).as_slice_of_cells(), PACE[1], &move |items, next| {
            // The places come first. Mixed with the moves, each count would wait for the address of the move before it.
            let (mut places, digit, spare) = ([0; 256], digit, spare);
            for items in items.chunks(places.len()) {
                for (place, item) in places.iter_mut().zip(items) {
                    let next = &mut next[digit(item.get())];
                    (*place, *next) = (*next, *next + 1);
                }
                places.iter().zip(items).for_each(|(&place, item)| spare[place as usize].set(item.get()));
            }
        });
        std::mem::swap(&mut items, &mut spare);
    }
    items
}
