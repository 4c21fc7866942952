//! The running states of a scatter's places. Updates arrive in their order, so nothing is sorted.

use std::any::Any;
use std::marker::PhantomData;

use bytemuck::bytes_of;
use polyop_core::__private::inlined;
use polyop_core::kernel::ScatterCall;
use polyop_core::ops::__internal::Fold;
use polyop_core::ops::Reduce;
use polyop_core::{Category, Result};

use super::plain::{Plain, Stored};
use crate::buffer::{Grid, List, Rect, Value, reserve};
use crate::lanes::{Memory, isa, seldom};
use crate::prefetch::{self, LINE};

const RUN: u8 = ScatterCall::RUN as u8;
/// The length of a run that has no state yet. The lengths between [`RUN`] and this count down the updates that belong to
/// a run of an earlier stretch. So one test finds every reason not to simply add an update.
const UNSET: u8 = u8::MAX;

/// How many picked rows ahead one is asked for.
const PICKED_AHEAD: usize = 8;

/// The states of some *slots*, whatever their type. A slot stands for a place, and has a state for each column.
pub(super) trait Totals: Any + Send {
    /// Forgets all updates, and goes on with so many slots and columns.
    fn restart(&mut self, slots: usize, width: usize);
    /// Takes a contiguous row of `values` for each of `slots`, unless it has no such slot: the rows that `picks` names,
    /// or else one after the other.
    fn add_rows(&mut self, slots: &[u32], values: Rect<'_>, picks: Option<&[u32]>);
    /// The same for a single column without gaps. It asks for as many elements of the `upcoming` rows meanwhile.
    fn add_column(&mut self, slots: &[u32], values: Rect<'_>, upcoming: [Grid; 2]);
    /// Makes it the totals of a later stretch of one column whose order counts, before which each slot has had so many updates, less any
    /// multiple of [`RUN`].
    fn resume(&mut self, counts: &[Value<u8>]) -> Result<()>;
    /// Takes over the totals of the next stretch.
    fn merge(&mut self, next: &dyn Totals);
    /// Lists the slots that an update may have changed, among as many from `first` on as `room` holds.
    fn touched<'r>(&self, first: usize, room: &'r mut [u32]) -> &'r [u32];
    /// Writes a row of `results` for each of `slots`: those that `rows` names, or else one after the other. They are
    /// contiguous, and hold the places' own values.
    fn finish(&mut self, slots: &[u32], rows: Option<&[u32]>, results: Rect<'_>);
}

/// It takes and gives values of `S`, and computes in `T`, with the instructions of `M`. If no order could change the
/// result, it `IS_EXACT`, needs a neutral value and keeps no runs apart.
struct Runs<M, S, T: Plain, F: Fold<T::Lanes>, const IS_EXACT: bool> {
    /// A value whose state changes nothing, if there is one. Starting from it saves a branch that is hard to predict.
    neutral: Option<T>,
    includes_self: bool,
    width: usize,
    /// For each slot, the length of its last run and a row of that run's states.
    lens: List<u8>,
    states: List<F::State>,
    /// The earlier runs in their order: each one's slot, and a row of states.
    earlier: (List<u32>, List<F::State>),
    /// The updates that belong to runs of earlier stretches.
    heads: List<(u32, F::State)>,
    source: PhantomData<fn(M, S)>,
}

/// The parts of [`Runs`] that an update changes, which can then stay in registers.
struct Open<'a, State> {
    lens: &'a mut [u8],
    states: &'a mut [State],
    earlier: &'a mut (List<u32>, List<State>),
    heads: &'a mut List<(u32, State)>,
}

/// Whether no order of a call's updates could change its result.
pub(super) fn is_exact(call: &ScatterCall<'_>) -> bool {
    match call.reduce() {
        Some(Reduce::Sum | Reduce::Prod) => call.compute().category() == Category::Int,
        reduce => matches!(reduce, Some(Reduce::Amax | Reduce::Amin)),
    }
}

/// Room for so many slots, updates and columns.
pub(super) fn new<M, S, T, F, const IS_EXACT: bool>(
    neutral: Option<T>,
    call: &ScatterCall<'_>,
    [slots, updates, width]: [usize; 3],
) -> Result<Box<dyn Totals>>
where
    M: Memory + 'static,
    S: Stored<T>,
    T: Plain,
    F: Fold<T::Lanes, State: Send> + 'static,
{
    assert!(IS_EXACT == is_exact(call));
    // A slot's last run joins its earlier ones in the end.
    let runs = if IS_EXACT { 0 } else { 2 * (updates / usize::from(RUN)) };
    // The spare room keeps the few slots of two threads out of one cache line.
    let (lens, states) = (reserve(slots + 2 * LINE)?, reserve(slots * width + LINE / 2)?);
    let earlier = (reserve(runs)?, reserve(runs * width)?);
    Ok(Box::new(Runs::<M, S, T, F, IS_EXACT> {
        neutral,
        includes_self: call.includes_self(),
        width,
        lens,
        states,
        earlier,
        heads: reserve(0)?,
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

    fn open(&mut self) -> Open<'_, F::State> {
        let Self { lens, states, earlier, heads, width, .. } = self;
        Open { states: &mut states[..lens.len() * *width], lens, earlier, heads }
    }

    /// Adds one update, with a value for each column.
    fn add<const IS_SINGLE: bool>(open: &mut Open<'_, F::State>, slot: u32, values: &[Value<S>]) {
        let (width, of) = (values.len(), |value: &Value<S>| F::of(value.get().into().lanes()));
        let Some(states) = open.states.get_mut(slot as usize * width..(slot as usize + 1) * width) else { return };
        if !(IS_EXACT && IS_SINGLE) {
            let len = &mut open.lens[slot as usize];
            if !IS_EXACT && *len >= RUN {
                seldom();
                if *len == RUN {
                    open.earlier.0.push(slot);
                    if IS_SINGLE { open.earlier.1.push(states[0]) } else { open.earlier.1.extend_from_slice(states) }
                } else if *len != UNSET {
                    *len = if *len == RUN + 1 { UNSET } else { *len - 1 };
                    return open.heads.push((slot, of(&values[0])));
                }
                *len = 1;
                return states.iter_mut().zip(values).for_each(|(state, value)| *state = of(value));
            }
            *len = if IS_EXACT { 1 } else { *len + 1 };
        }
        for column in 0..width {
            states[column] = F::join(states[column], of(&values[column]));
        }
    }

    fn finish_rows<const IS_SINGLE: bool>(&self, slots: &[u32], rows: Option<&[u32]>, results: Rect<'_>) {
        let includes_self = self.includes_self;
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
}

/// Combines each slot's earlier runs into its last. The runs' states are taken as updates, again and again.
#[inline(never)]
fn settle<T: Copy>(
    (lens, states, width): (&mut [u8], &mut [T], usize),
    (slots, rows): &mut (List<u32>, List<T>),
    join: impl Fn(T, T) -> T,
) {
    while !slots.is_empty() {
        for run in 0..slots.len() {
            let slot = slots[run] as usize;
            if std::mem::replace(&mut lens[slot], UNSET) != UNSET {
                slots.push(slot as u32);
                rows.extend_from_slice(&states[slot * width..][..width]);
            }
        }
        // A full run takes the room of one that has been read.
        let mut full = 0;
        for run in 0..slots.len() {
            let (slot, row) = (slots[run] as usize, run * width);
            let (len, states) = (&mut lens[slot], &mut states[slot * width..][..width]);
            if *len < RUN {
                *len += 1;
                states.iter_mut().zip(&rows[row..]).for_each(|(state, &run)| *state = join(*state, run));
                continue;
            }
            states.swap_with_slice(&mut rows[row..][..width]);
            if std::mem::replace(len, 1) == RUN {
                rows.copy_within(row..row + width, full * width);
                (slots[full], full) = (slot as u32, full + 1);
            }
        }
        slots.truncate(full);
        rows.truncate(full * width);
    }
}

#[inlined]
impl<M: Memory + 'static, S: Stored<T>, T: Plain, F: Fold<T::Lanes, State: Send> + 'static, const IS_EXACT: bool> Totals
    for Runs<M, S, T, F, IS_EXACT>
{
    fn restart(&mut self, slots: usize, width: usize) {
        fn refill<T: Copy>(items: &mut List<T>, len: usize, item: T) {
            items.clear();
            items.resize(len, item);
        }
        let (len, state) = (self.no_len(), F::of(self.neutral.unwrap_or(T::zeroed()).lanes()));
        refill(&mut self.lens, slots, len);
        refill(&mut self.states, slots * width, state);
        self.earlier.0.clear();
        self.earlier.1.clear();
        self.width = width;
    }

    #[inline(never)]
    fn add_rows(&mut self, slots: &[u32], values: Rect<'_>, picks: Option<&[u32]>) {
        M::enter(|| {
            let (width, open) = (self.width, &mut self.open());
            for (update, &slot) in slots.iter().enumerate() {
                if let Some(&later) = picks.and_then(|picks| picks.get(update + PICKED_AHEAD)) {
                    prefetch::all(values.grid().at(0, later as usize).start, width * size_of::<S>());
                }
                let row = picks.map_or(update, |picks| picks[update] as usize);
                Self::add::<false>(open, slot, values.part((0, row), (width, 1)).as_values());
            }
        });
    }

    fn add_column(&mut self, slots: &[u32], values: Rect<'_>, upcoming: [Grid; 2]) {
        if !Self::IS_COMMON {
            return self.add_rows(slots, values, None);
        }
        // Marking the slots takes as long as combining. But a place that keeps its own value needs no mark: if its state
        // is still neutral, then it does not change.
        if IS_EXACT && !self.includes_self {
            slots.iter().for_each(|&slot| self.lens.get_mut(slot as usize).into_iter().for_each(|len| *len = 1));
        }
        let (values, open) = (values.as_values(), &mut self.open());
        // With one column, this leaves one check of a slot.
        assert!(open.states.len() == open.lens.len());
        let mut add = |slot, values: &[Value<S>]| Self::add::<true>(open, slot, values);
        let (mut next, steps) =
            (upcoming.map(|row| row.start), upcoming.map(|row| 4 * row.column * row.dtype.size() as isize));
        // Some slots are read together. A processor may else hold each read back until it knows where the last update went.
        let fours = slots.as_chunks::<4>().0;
        for (&[a, b, c, d], values) in fours.iter().zip(values.as_chunks::<4>().0) {
            next = [0, 1].map(|row| next[row].wrapping_offset(steps[row]));
            next.into_iter().for_each(|address| isa::prefetch(address));
            add(a, &values[..1]);
            add(b, &values[1..2]);
            add(c, &values[2..3]);
            add(d, &values[3..]);
        }
        (4 * fours.len()..slots.len()).for_each(|update| add(slots[update], &values[update..][..1]));
    }

    fn resume(&mut self, counts: &[Value<u8>]) -> Result<()> {
        let mut heads = 0;
        for (len, count) in self.lens.iter_mut().zip(counts) {
            let missing = count.get().wrapping_neg() % RUN;
            *len = if missing > 0 { RUN + missing } else { *len };
            heads += usize::from(missing);
        }
        reserve(heads).map(|room| self.heads = room)
    }

    fn merge(&mut self, next: &dyn Totals) {
        let next: &Self = (next as &dyn Any).downcast_ref().expect("a call has one kind of totals");
        for &(slot, state) in &next.heads {
            self.states[slot as usize] = F::join(self.states[slot as usize], state);
            self.lens[slot as usize] += 1;
        }
        let (own, theirs) = (self.lens.iter_mut().zip(&mut self.states), next.lens.iter().zip(&next.states));
        for (slot, ((len, state), (&next_len, &next_state))) in own.zip(theirs).enumerate() {
            if IS_EXACT {
                (*len, *state) = (*len | next_len, F::join(*state, next_state));
            } else if (1..=RUN).contains(&next_len) {
                if *len == RUN {
                    self.earlier.0.push(slot as u32);
                    self.earlier.1.push(*state);
                }
                (*len, *state) = (next_len, next_state);
            }
        }
        if !IS_EXACT {
            self.earlier.0.extend_from_slice(&next.earlier.0);
            self.earlier.1.extend_from_slice(&next.earlier.1);
        }
    }

    fn touched<'r>(&self, first: usize, room: &'r mut [u32]) -> &'r [u32] {
        let (none, mut count) = (self.no_len(), 0);
        for (slot, &len) in (first..).zip(&self.lens[first..][..room.len()]) {
            room[count] = slot as u32;
            let result = || Some(T::of(F::result(self.states[slot * self.width])));
            let has_changed = IS_EXACT && result().as_ref().map(bytes_of) != self.neutral.as_ref().map(bytes_of);
            count += usize::from((len != none) | has_changed);
        }
        &room[..count]
    }

    fn finish(&mut self, slots: &[u32], rows: Option<&[u32]>, results: Rect<'_>) {
        let last = (&mut self.lens[..], &mut self.states[..], self.width);
        if !IS_EXACT {
            settle(last, &mut self.earlier, F::join);
        }
        match self.width {
            1 if Self::IS_COMMON => self.finish_rows::<true>(slots, rows, results),
            _ => M::enter(|| self.finish_rows::<false>(slots, rows, results)),
        }
    }
}
