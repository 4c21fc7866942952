//! What a running formula knows beside its values: which lanes count, and whether one has failed.
//!
//! Reaching thread-local data may be a call, which would spill a hot loop's registers, so only
//! branches whose lanes disagree, loops and faults come here.

use std::cell::Cell;

use polyop_core::Error;
use polyop_core::lanes::Fault;

use super::MAX_LANES;

/// The least index that a lookup has found out of range, and that lookup's length.
type BadIndex = (i64, usize);
const NO_INDEX: BadIndex = (i64::MAX, usize::MAX);

/// What formulas have met. The least of several is the one to report.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Failure(Fault, BadIndex);

impl From<Failure> for Error {
    fn from(Failure(fault, bad_index): Failure) -> Self {
        let names_index = fault == Fault::IndexOutOfRange && bad_index != NO_INDEX;
        if names_index { Self::index_out_of_range(bad_index.0.into(), bad_index.1) } else { fault.into() }
    }
}

thread_local! {
    static ACTIVE: Cell<u64> = const { Cell::new(u64::MAX) };
    static FAULT: Cell<Option<Fault>> = const { Cell::new(None) };
    static BAD_INDEX: Cell<BadIndex> = const { Cell::new(NO_INDEX) };
}

/// A bit for each lane that the innermost branch or loop runs for.
#[inline(always)]
pub(crate) fn active() -> u64 {
    ACTIVE.get()
}

#[inline(always)]
pub(crate) fn activate(lanes: u64) {
    ACTIVE.set(lanes);
}

/// Narrows the active lanes to `lanes`, and gives those that were active before.
#[cold]
#[inline(never)]
pub(crate) fn narrow(lanes: u64) -> u64 {
    ACTIVE.replace(active() & lanes)
}

#[cold]
#[inline(never)]
pub(crate) fn restore(lanes: u64) {
    activate(lanes);
}

#[cold]
#[inline(never)]
pub(crate) fn fail(lanes: u64, fault: Fault) {
    if lanes & active() != 0 {
        FAULT.set(Some(FAULT.get().map_or(fault, |earlier| earlier.min(fault))));
    }
}

#[cold]
#[inline(never)]
pub(crate) fn fail_to_look_up(lanes: u64, indices: [i64; MAX_LANES], len: usize) {
    let failed = (0..MAX_LANES).filter(|lane| (lanes & active()) >> lane & 1 == 1);
    BAD_INDEX.set(failed.map(|lane| (indices[lane], len)).fold(BAD_INDEX.get(), Ord::min));
    fail(lanes, Fault::IndexOutOfRange);
}

/// Lets formulas run from a clean state. It holds the state of a formula that has called an op, to give it back.
#[must_use]
pub(crate) struct Watch(u64, Option<Fault>);

impl Watch {
    #[inline]
    pub fn start() -> Self {
        Self(ACTIVE.replace(u64::MAX), FAULT.take())
    }

    /// The fault of the formulas that have run since the start.
    #[inline]
    pub fn finish(self) -> Option<Failure> {
        activate(self.0);
        FAULT.replace(self.1).map(|fault| Failure(fault, BAD_INDEX.replace(NO_INDEX)))
    }
}
