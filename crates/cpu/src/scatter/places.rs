//! From an update's index to its place among a task's, and to the slot that holds that place's states.

use bytemuck::Pod;
use polyop_core::__private::inlined;
use polyop_core::kernel::dispatch_dtype;
use polyop_core::{Error, ErrorKind, Result};

use crate::buffer::{List, Rect, Value, reserve};
use crate::lanes::Memory;

/// A place that is beyond those of any task.
const ELSEWHERE: u32 = u32::MAX;

/// The indices of a task's updates.
pub(super) struct Index<'a> {
    pub row: Rect<'a>,
    /// The number of all places, and the first that is the task's.
    pub places: usize,
    pub first: usize,
    pub locate: Locate,
}

/// [`Index::locate_with`] at some SIMD level.
pub(super) type Locate = fn(&Index<'_>, usize, &mut [u32]) -> Option<i128>;

#[inlined]
impl Index<'_> {
    /// Writes the places of some updates, counted from the task's first. It gives the least index that is out of range.
    pub fn locate_with<M: Memory>(index: &Index<'_>, start: usize, into: &mut [u32]) -> Option<i128> {
        M::enter(|| dispatch_dtype!(index.row.grid().dtype, I in ints => index.locate_as::<I>(start, into)))
            .expect("core has checked the dtype")
    }

    fn locate_as<I: Pod + Ord + Into<i128>>(&self, start: usize, into: &mut [u32]) -> Option<i128> {
        let (indices, places, first) =
            (&self.row.as_values::<I>()[start..][..into.len()], self.places as u64, self.first as u64);
        let bits = |index: I| index.into() as u64;
        // No level but AVX-512 has the greatest of 64 bits. There the top bit of an index, or of its distance to the last
        // place, shows that it is out of range.
        let (last, mut wide, mut greatest) = (places.wrapping_sub(1), 0, 0);
        for at in 0..indices.len() {
            let bits = bits(indices[at].get());
            if size_of::<I>() == 8 {
                wide |= bits | last.wrapping_sub(bits);
            } else {
                greatest = greatest.max(bits as u32);
            }
            into[at] = (bits as u32).wrapping_sub(first as u32);
        }
        if wide >> 63 == 0 && u64::from(greatest) < places && places >> 31 == 0 {
            return None;
        }
        for (into, index) in into.iter_mut().zip(indices) {
            *into = bits(index.get()).wrapping_sub(first).min(ELSEWHERE.into()) as u32;
        }
        indices.iter().map(Value::get).filter(|&index| bits(index) >= places).min().map(Into::into)
    }
}

/// Each place is its own slot, unless they far outnumber the updates. Then slots are handed out as places come up.
pub(super) struct Slots {
    /// For each place, its slot plus 1, or 0. Zeroed memory costs nothing until it is touched.
    of_place: Vec<u32>,
    places: List<u32>,
    updates: usize,
}

impl Slots {
    pub fn new(places: usize, updates: usize) -> Result<Self> {
        let (places, updates) = if places > 2 * updates { (places, updates) } else { (0, 0) };
        let no_room = |()| Error::new(ErrorKind::OutOfMemory, format!("the cpu has no room to list {places} places"));
        Ok(Self {
            of_place: bytemuck::allocation::try_zeroed_vec(places).map_err(no_room)?,
            places: reserve(updates)?,
            updates,
        })
    }

    pub fn are_places(&self) -> bool {
        self.of_place.is_empty()
    }

    /// How many there are for a task with so many places.
    pub fn count(&self, places: usize) -> usize {
        if self.are_places() { places } else { self.updates }
    }

    pub fn restart(&mut self) {
        self.places.drain(..).for_each(|place| self.of_place[place as usize] = 0);
    }

    /// Replaces places by their slots. One that is not below `own` gets none.
    pub fn assign(&mut self, places: &mut [u32], own: usize) {
        let Some(of_place) = self.of_place.get_mut(..own) else { return };
        for place in places {
            let Some(slot) = of_place.get_mut(*place as usize) else {
                *place = ELSEWHERE;
                continue;
            };
            if *slot == 0 {
                self.places.push(*place);
                *slot = self.places.len() as u32;
            }
            *place = *slot - 1;
        }
    }

    /// The places of some slots.
    pub fn places<'a>(&self, slots: &'a [u32], room: &'a mut [u32]) -> &'a [u32] {
        if self.are_places() {
            return slots;
        }
        room.iter_mut().zip(slots).for_each(|(place, &slot)| *place = self.places[slot as usize]);
        &room[..slots.len()]
    }
}
