//! The running states of a scatter's places. Updates arrive in their order, so nothing is sorted.

use std::cell::Cell;
use std::marker::PhantomData;

use polyop_core::kernel::ScatterCall;
use polyop_core::ops::__internal::Fold;
use polyop_core::{Error, ErrorKind, Result};

use super::plain::Plain;
use crate::buffer::Rect;

const RUN: u32 = ScatterCall::RUN as u32;

/// The states of some places, each for `width` columns, whatever their type.
pub(super) trait Totals {
    /// Takes the rows of `values` whose places are among its own. Those count from 0.
    fn add(&mut self, places: &[u32], values: Rect<'_>);
    /// The places that have had an update.
    fn touched(&self) -> &[u32];
    /// Writes the results of the touched places from number `first` on to the rows of `results`, which hold the places'
    /// own values if those are to be included.
    fn finish(&mut self, first: usize, results: Rect<'_>, includes_self: bool);
    /// Forgets all updates, and goes on with this many columns.
    fn restart(&mut self, width: usize);
}

/// An unfinished run of a place's updates, or of the states of its runs.
#[derive(Clone, Copy)]
struct Run {
    len: u32,
    /// The number of the run that takes this one's state when it is full, or 0 while there is none.
    above: u32,
}

struct Runs<T: Plain, F: Fold<T::Lanes>> {
    /// The number of each place's lowest run, or 0 if it has had no update.
    lowest: Vec<u32>,
    touched: Vec<u32>,
    runs: Vec<Run>,
    /// A row for each run.
    states: Vec<F::State>,
    width: usize,
    values: PhantomData<T>,
}

/// Room for so many places, updates and columns.
pub(super) fn new<T: Plain, F: Fold<T::Lanes> + 'static>(
    [places, updates, width]: [usize; 3],
) -> Result<Box<dyn Totals>> {
    let no_room =
        || Error::new(ErrorKind::OutOfMemory, format!("the cpu has no room for the states of {places} places"));
    // Memory that starts as zeros costs nothing until it is touched, so few updates to many places are quick.
    let lowest = bytemuck::allocation::try_zeroed_vec(places).map_err(|()| no_room())?;
    let (mut touched, mut runs, mut states) = (Vec::new(), Vec::new(), Vec::new());
    let most = 1 + places.min(updates) + updates / RUN as usize;
    let reserved = [touched.try_reserve(most), runs.try_reserve(most), states.try_reserve(most * width)];
    reserved.into_iter().try_for_each(|outcome| outcome.map_err(|_| no_room()))?;
    Ok(Box::new(Runs::<T, F> { lowest, touched, runs, states, width, values: PhantomData }))
}

impl<T: Plain, F: Fold<T::Lanes>> Runs<T, F> {
    /// Gives the states of a run to the one above it, and gives that one's number.
    #[inline(never)]
    fn carry(&mut self, run: usize) -> usize {
        let (own, mut above) = (run * self.width..(run + 1) * self.width, self.runs[run].above as usize);
        if above == 0 {
            above = self.runs.len();
            self.runs[run].above = above as u32;
            self.runs.push(Run { len: 0, above: 0 });
            self.states.extend_from_within(own.clone());
        } else if self.runs[above].len == RUN {
            self.carry(above);
            self.states.copy_within(own.clone(), above * self.width);
        } else {
            let (lower, upper) = self.states.split_at_mut(above * self.width);
            upper.iter_mut().zip(&lower[own]).for_each(|(upper, &lower)| *upper = F::join(*upper, lower));
        }
        self.runs[above].len += 1;
        self.runs[run].len = 0;
        above
    }

    /// Starts a place's first run, or its next one.
    #[inline(never)]
    fn start(&mut self, place: usize, values: &[Cell<T>]) {
        let (run, states) = (self.lowest[place] as usize, values.iter().map(|value| F::of(value.get().lanes())));
        if run == 0 {
            self.lowest[place] = self.runs.len() as u32;
            self.touched.push(place as u32);
            self.runs.push(Run { len: 1, above: 0 });
            return self.states.extend(states);
        }
        self.carry(run);
        self.runs[run].len = 1;
        self.states[run * self.width..].iter_mut().zip(states).for_each(|(own, state)| *own = state);
    }

    #[inline(always)]
    fn add_rows(&mut self, places: &[u32], values: &[Cell<T>], width: usize) {
        for (&place, values) in places.iter().zip(values.chunks_exact(width)) {
            let Some(run) = self.lowest.get(place as usize).map(|&run| run as usize) else { continue };
            if self.runs[run].len == RUN {
                self.start(place as usize, values);
                continue;
            }
            self.runs[run].len += 1;
            let states = &mut self.states[run * width..][..width];
            states
                .iter_mut()
                .zip(values)
                .for_each(|(state, value)| *state = F::join(*state, F::of(value.get().lanes())));
        }
    }
}

impl<T: Plain, F: Fold<T::Lanes>> Totals for Runs<T, F> {
    fn add(&mut self, places: &[u32], values: Rect<'_>) {
        match self.width {
            1 => self.add_rows(places, values.as_cells(), 1),
            width => self.add_rows(places, values.as_cells(), width),
        }
    }

    fn touched(&self) -> &[u32] {
        &self.touched
    }

    fn finish(&mut self, first: usize, results: Rect<'_>, includes_self: bool) {
        for (number, results) in (first..).zip(results.as_cells::<T>().chunks_exact(self.width)) {
            let mut run = self.lowest[self.touched[number] as usize] as usize;
            while self.runs[run].above != 0 {
                run = self.carry(run);
            }
            for (result, &state) in results.iter().zip(&self.states[run * self.width..]) {
                result.set(T::of(F::result(if includes_self {
                    F::join(F::of(result.get().lanes()), state)
                } else {
                    state
                })));
            }
        }
    }

    fn restart(&mut self, width: usize) {
        self.touched.drain(..).for_each(|place| self.lowest[place as usize] = 0);
        // Run 0 stands for none. It counts as full, so that one test finds both reasons to start a run.
        self.runs.clear();
        self.runs.push(Run { len: RUN, above: 0 });
        self.states.clear();
        self.width = width;
        self.states.resize(width, F::of(T::zeroed().lanes()));
    }
}
