//! The running states of a scatter's places. Updates arrive in their order, so nothing is sorted.

use std::marker::PhantomData;

use polyop_core::__private::inlined;
use polyop_core::Result;
use polyop_core::kernel::ScatterCall;
use polyop_core::ops::__internal::Fold;

use super::plain::{Plain, Stored};
use crate::buffer::{Grid, Rect, Value, reserve};
use crate::lanes::Memory;
use crate::lanes::isa::prefetch;

const RUN: u8 = ScatterCall::RUN as u8;
/// The length of a run that has no state yet. It is above [`RUN`], so that one test finds both reasons to start a run.
const UNSET: u8 = u8::MAX;

/// The states of some *slots*, whatever their type. A slot stands for a place, and has a state for each column.
pub(super) trait Totals {
    /// Forgets all updates, and goes on with so many slots and columns.
    fn restart(&mut self, slots: usize, width: usize);
    /// Takes a row of `values` for each of `slots`, unless it has no such slot. With a single column, it asks for as
    /// many elements of the `upcoming` rows meanwhile.
    fn add(&mut self, slots: &[u32], values: Rect<'_>, upcoming: [Grid; 2]);
    /// Lists the slots that have had an update, among as many from `first` on as `room` holds.
    fn touched<'r>(&self, first: usize, room: &'r mut [u32]) -> &'r [u32];
    /// Writes a row of `results` for each of `slots`: those that `rows` names, or else one after the other. They are
    /// contiguous, and hold the places' own values.
    fn finish(&mut self, slots: &[u32], rows: Option<&[u32]>, results: Rect<'_>, includes_self: bool);
}

/// It takes and gives values of `S`, and computes in `T`, with the instructions of `M`. If no order could change the
/// result, it `IS_EXACT`, needs a neutral value and keeps no runs apart.
struct Runs<M, S, T: Plain, F: Fold<T::Lanes>, const IS_EXACT: bool> {
    /// A value whose state changes nothing, if there is one. Starting from it saves a branch that is hard to predict.
    neutral: Option<T>,
    width: usize,
    /// For each slot, the length of its last run and a row of that run's states.
    lens: Vec<u8>,
    states: Vec<F::State>,
    /// The earlier runs, each with the number of its slot's run before it. Those count from 1.
    earlier: Vec<u32>,
    earlier_states: Vec<F::State>,
    /// For each slot, the number of its last earlier run. It ends with the last slot that has one.
    latest: Vec<u32>,
    source: PhantomData<(M, S)>,
}

/// Room for so many slots, updates and columns.
pub(super) fn new<M, S, T, F, const IS_EXACT: bool>(
    neutral: Option<T>,
    [slots, updates, width]: [usize; 3],
) -> Result<Box<dyn Totals>>
where
    M: Memory + 'static,
    S: Stored<T>,
    T: Plain,
    F: Fold<T::Lanes> + 'static,
{
    let runs = updates / usize::from(RUN);
    let (lens, states, latest) = (reserve(slots)?, reserve(slots * width)?, reserve(slots)?);
    let (earlier, earlier_states) = (reserve(runs)?, reserve(runs * width)?);
    Ok(Box::new(Runs::<M, S, T, F, IS_EXACT> {
        neutral,
        width,
        lens,
        states,
        earlier,
        earlier_states,
        latest,
        source: PhantomData,
    }))
}

#[inlined]
impl<M: Memory, S: Stored<T>, T: Plain, F: Fold<T::Lanes>, const IS_EXACT: bool> Runs<M, S, T, F, IS_EXACT> {
    /// Whether a single column is worth loops of its own.
    const IS_COMMON: bool = IS_EXACT || M::LANES > 1;

    fn no_len(&self) -> u8 {
        if self.neutral.is_some() { 0 } else { UNSET }
    }

    fn add_rows<const IS_SINGLE: bool>(&mut self, slots: &[u32], values: &[Value<S>], upcoming: [Grid; 2]) {
        let width = if IS_SINGLE { 1 } else { self.width };
        let (lens, of) = (&mut self.lens[..], |value: &Value<S>| F::of(value.get().into().lanes()));
        let states = &mut self.states[..lens.len() * width];
        let mut add = |slot: u32, values: &[Value<S>]| {
            let Some(len) = lens.get_mut(slot as usize) else { return };
            let states = &mut states[slot as usize * width..][..width];
            if IS_EXACT || *len < RUN {
                *len = if IS_EXACT { 1 } else { *len + 1 };
                for column in 0..width {
                    states[column] = F::join(states[column], of(&values[column]));
                }
                return;
            }
            if std::mem::replace(len, 1) == RUN {
                keep(states, (slot, &mut self.latest), &mut self.earlier, &mut self.earlier_states);
            }
            states.iter_mut().zip(values).for_each(|(state, value)| *state = of(value));
        };
        // Some slots are read together. A processor may else hold each read back until it knows where the last update went.
        let fours = if IS_SINGLE { slots.as_chunks::<4>().0 } else { &[] };
        if IS_SINGLE {
            let (mut next, steps) =
                (upcoming.map(|row| row.start), upcoming.map(|row| 4 * row.column * row.dtype.size() as isize));
            for (&[a, b, c, d], values) in fours.iter().zip(values.as_chunks::<4>().0) {
                next = [0, 1].map(|row| next[row].wrapping_offset(steps[row]));
                next.into_iter().for_each(|address| prefetch(address));
                add(a, &values[..1]);
                add(b, &values[1..2]);
                add(c, &values[2..3]);
                add(d, &values[3..]);
            }
        }
        for update in 4 * fours.len()..slots.len() {
            add(slots[update], &values[update * width..][..width]);
        }
    }

    fn finish_rows<const IS_SINGLE: bool>(
        &self,
        slots: &[u32],
        rows: Option<&[u32]>,
        results: Rect<'_>,
        includes_self: bool,
    ) {
        let result = |own: S, state: F::State| {
            let own = F::of(own.into().lanes());
            S::rounded(T::of(F::result(if includes_self { F::join(own, state) } else { state })))
        };
        let (width, column) = (self.width, results.turned().line::<S, true>());
        for (row, &slot) in slots.iter().enumerate() {
            let row = rows.map_or(row, |rows| rows[row] as usize);
            if IS_SINGLE {
                column.set(row, result(column.get(row).unwrap_or(S::zeroed()), self.states[slot as usize]));
                continue;
            }
            let results = results.part((0, row), (width, 1)).as_cells::<S>();
            let states = &self.states[slot as usize * width..][..results.len()];
            for column in 0..results.len() {
                results[column].set(result(results[column].get(), states[column]));
            }
        }
    }

    /// Combines a slot's earlier runs into its last.
    fn join_runs(&mut self, slot: usize) {
        let (mut runs, mut run, width) = (Vec::new(), self.latest[slot] as usize, self.width);
        while run > 0 {
            runs.push(run - 1);
            run = self.earlier[run - 1] as usize;
        }
        let mut states = vec![self.states[0]; runs.len() + 1];
        for column in 0..width {
            for (state, run) in states.iter_mut().zip(runs.iter().rev()) {
                *state = self.earlier_states[run * width + column];
            }
            states[runs.len()] = self.states[slot * width + column];
            self.states[slot * width + column] = total(&mut states, F::join);
        }
    }
}

/// Combines states in runs, and the runs' states in the same way, until one is left.
fn total<T: Copy>(mut states: &mut [T], join: fn(T, T) -> T) -> T {
    while states.len() > 1 {
        for index in 0..states.len() {
            let (run, state) = (index / usize::from(RUN), states[index]);
            states[run] = if index.is_multiple_of(RUN.into()) { state } else { join(states[run], state) };
        }
        let runs = states.len().div_ceil(RUN.into());
        states = &mut states[..runs];
    }
    states[0]
}

/// Adds a full run to the earlier ones.
#[cold]
fn keep<T: Copy>(
    states: &[T],
    (slot, latest): (u32, &mut Vec<u32>),
    earlier: &mut Vec<u32>,
    earlier_states: &mut Vec<T>,
) {
    latest.resize(latest.len().max(slot as usize + 1), 0);
    earlier.push(latest[slot as usize]);
    latest[slot as usize] = earlier.len() as u32;
    earlier_states.extend_from_slice(states);
}

#[inlined]
impl<M: Memory, S: Stored<T>, T: Plain, F: Fold<T::Lanes>, const IS_EXACT: bool> Totals for Runs<M, S, T, F, IS_EXACT> {
    fn restart(&mut self, slots: usize, width: usize) {
        fn refill<T: Copy>(items: &mut Vec<T>, len: usize, item: T) {
            items.clear();
            items.resize(len, item);
        }
        let (len, state) = (self.no_len(), F::of(self.neutral.unwrap_or(T::zeroed()).lanes()));
        refill(&mut self.lens, slots, len);
        refill(&mut self.states, slots * width, state);
        self.latest.clear();
        self.earlier.clear();
        self.earlier_states.clear();
        self.width = width;
    }

    fn add(&mut self, slots: &[u32], values: Rect<'_>, upcoming: [Grid; 2]) {
        if Self::IS_COMMON && self.width == 1 {
            return self.add_rows::<true>(slots, values.as_values(), upcoming);
        }
        M::enter(|| self.add_rows::<false>(slots, values.as_values(), upcoming));
    }

    fn touched<'r>(&self, first: usize, room: &'r mut [u32]) -> &'r [u32] {
        let (none, mut count) = (self.no_len(), 0);
        for (slot, &len) in (first..).zip(&self.lens[first..][..room.len()]) {
            room[count] = slot as u32;
            count += usize::from(len != none);
        }
        &room[..count]
    }

    fn finish(&mut self, slots: &[u32], rows: Option<&[u32]>, results: Rect<'_>, includes_self: bool) {
        for &slot in if IS_EXACT || self.latest.is_empty() { &[] } else { slots } {
            if self.latest.get(slot as usize).is_some_and(|&run| run > 0) {
                self.join_runs(slot as usize);
            }
        }
        match self.width {
            1 if Self::IS_COMMON => self.finish_rows::<true>(slots, rows, results, includes_self),
            _ => M::enter(|| self.finish_rows::<false>(slots, rows, results, includes_self)),
        }
    }
}
