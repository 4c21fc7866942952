//! The running states of a scatter's places. Updates arrive in their order, so nothing is sorted.

use std::marker::PhantomData;

use bytemuck::Pod;
use polyop_core::Result;
use polyop_core::kernel::ScatterCall;
use polyop_core::ops::__internal::Fold;

use super::plain::Plain;
use crate::buffer::{Rect, Value, reserve};

const RUN: u8 = ScatterCall::RUN as u8;
/// The length of a run that has no state yet. It is above [`RUN`], so that one test finds both reasons to start a run.
const UNSET: u8 = u8::MAX;

/// The states of some *slots*, whatever their type. A slot stands for a place, and has a state for each column.
pub(super) trait Totals {
    /// Forgets all updates, and goes on with so many slots and columns.
    fn restart(&mut self, slots: usize, width: usize);
    /// Takes a row of `values` for each of `slots`, unless it has no such slot.
    fn add(&mut self, slots: &[u32], values: Rect<'_>);
    /// Lists the slots from `first` on that have had an update, as many as fit. It gives where to go on, and how many.
    fn touched(&self, first: usize, into: &mut [u32]) -> (usize, usize);
    /// Writes a row of `results` for each of `slots`. It holds the places' own values, if those are to be included.
    fn finish(&mut self, slots: &[u32], results: Rect<'_>, includes_self: bool);
}

/// It takes values of `S` and computes in `T`. If no order could change the result, it `IS_EXACT`, needs a neutral value
/// and keeps no runs apart.
struct Runs<S, T: Plain, F: Fold<T::Lanes>, const IS_EXACT: bool> {
    /// A value whose state changes nothing, if there is one. Starting from it saves a branch that is hard to predict.
    neutral: Option<T>,
    width: usize,
    /// For each slot, the length of its last run and a row of that run's states.
    lens: Vec<u8>,
    states: Vec<F::State>,
    /// The earlier runs, each with the number of its slot's run before it. Those count from 1.
    earlier: Vec<u32>,
    earlier_states: Vec<F::State>,
    /// For each slot, the number of its last earlier run.
    latest: Vec<u32>,
    source: PhantomData<S>,
}

/// Room for so many slots, updates and columns.
pub(super) fn new<S, T, F, const IS_EXACT: bool>(
    neutral: Option<T>,
    [slots, updates, width]: [usize; 3],
) -> Result<Box<dyn Totals>>
where
    S: Pod + Into<T>,
    T: Plain,
    F: Fold<T::Lanes> + 'static,
{
    let runs = updates / usize::from(RUN);
    let (lens, states, latest) = (reserve(slots)?, reserve(slots * width)?, reserve(slots)?);
    let (earlier, earlier_states) = (reserve(runs)?, reserve(runs * width)?);
    Ok(Box::new(Runs::<S, T, F, IS_EXACT> {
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

impl<S: Pod + Into<T>, T: Plain, F: Fold<T::Lanes>, const IS_EXACT: bool> Runs<S, T, F, IS_EXACT> {
    fn no_len(&self) -> u8 {
        if self.neutral.is_some() { 0 } else { UNSET }
    }

    #[inline(always)]
    fn add_rows(&mut self, slots: &[u32], values: &[Value<S>], width: usize) {
        let (lens, of) = (&mut self.lens[..], |value: &Value<S>| F::of(value.get().into().lanes()));
        let states = &mut self.states[..lens.len() * width];
        for (&slot, values) in slots.iter().zip(values.chunks_exact(width)) {
            let Some(len) = lens.get_mut(slot as usize) else { continue };
            let states = &mut states[slot as usize * width..][..width];
            if IS_EXACT || *len < RUN {
                *len = if IS_EXACT { 1 } else { *len + 1 };
                states.iter_mut().zip(values).for_each(|(state, value)| *state = F::join(*state, of(value)));
                continue;
            }
            if std::mem::replace(len, 1) == RUN {
                keep(states, &mut self.latest[slot as usize], &mut self.earlier, &mut self.earlier_states);
            }
            states.iter_mut().zip(values).for_each(|(state, value)| *state = of(value));
        }
    }

    /// Combines a slot's earlier runs into its last.
    fn join_runs(&mut self, slot: usize) {
        let (mut runs, width) = (Vec::new(), self.width);
        runs.extend(std::iter::successors(Some(self.latest[slot]), |&run| {
            Some(self.earlier[run as usize - 1]).filter(|&run| run > 0)
        }));
        let mut states = Vec::with_capacity(runs.len() + 1);
        for (column, last) in self.states[slot * width..][..width].iter_mut().enumerate() {
            states.extend(
                runs.iter().rev().map(|&run| self.earlier_states[(run as usize - 1) * width + column]).chain([*last]),
            );
            while states.len() > 1 {
                states = states.chunks(RUN.into()).flat_map(|run| run.iter().copied().reduce(F::join)).collect();
            }
            *last = states.remove(0);
        }
    }
}

/// Adds a full run to the earlier ones.
#[cold]
fn keep<T: Copy>(states: &[T], latest: &mut u32, earlier: &mut Vec<u32>, earlier_states: &mut Vec<T>) {
    earlier.push(*latest);
    *latest = earlier.len() as u32;
    earlier_states.extend_from_slice(states);
}

impl<S: Pod + Into<T>, T: Plain, F: Fold<T::Lanes>, const IS_EXACT: bool> Totals for Runs<S, T, F, IS_EXACT> {
    fn restart(&mut self, slots: usize, width: usize) {
        fn refill<T: Copy>(items: &mut Vec<T>, len: usize, item: T) {
            items.clear();
            items.resize(len, item);
        }
        let (len, state) = (self.no_len(), F::of(self.neutral.unwrap_or(T::zeroed()).lanes()));
        refill(&mut self.lens, slots, len);
        refill(&mut self.latest, slots, 0);
        refill(&mut self.states, slots * width, state);
        self.earlier.clear();
        self.earlier_states.clear();
        self.width = width;
    }

    fn add(&mut self, slots: &[u32], values: Rect<'_>) {
        match self.width {
            1 => self.add_rows(slots, values.as_values(), 1),
            width => self.add_rows(slots, values.as_values(), width),
        }
    }

    fn touched(&self, first: usize, into: &mut [u32]) -> (usize, usize) {
        let (end, none, mut count) = (self.lens.len().min(first + into.len()), self.no_len(), 0);
        for (slot, &len) in (first..).zip(&self.lens[first..end]) {
            into[count] = slot as u32;
            count += usize::from(len != none);
        }
        (end, count)
    }

    fn finish(&mut self, slots: &[u32], results: Rect<'_>, includes_self: bool) {
        for (&slot, results) in slots.iter().zip(results.as_cells::<T>().chunks_exact(self.width)) {
            if self.latest[slot as usize] > 0 {
                self.join_runs(slot as usize);
            }
            for (result, &state) in results.iter().zip(&self.states[slot as usize * self.width..]) {
                result.set(T::of(F::result(if includes_self {
                    F::join(F::of(result.get().lanes()), state)
                } else {
                    state
                })));
            }
        }
    }
}
