//! What a running formula knows beside its values: which lanes count, and whether one has failed.
//!
//! Reaching thread-local data may be a call, which would spill a hot loop's registers, so only
//! branches whose lanes disagree, loops and faults come here.

use std::cell::Cell;

use polyop_core::Error;
use polyop_core::lanes::Fault;

use super::MAX_LANES;

pub(crate) struct Context {
    /// A bit for each lane that the innermost branch or loop runs for.
    pub active: Cell<u64>,
    fault: Cell<Option<Fault>>,
    bad_index: Cell<BadIndex>,
}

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
    static CONTEXT: Context = const { Context { active: Cell::new(u64::MAX), fault: Cell::new(None), bad_index: Cell::new(NO_INDEX) } };
}

#[inline(never)]
pub(crate) fn current() -> &'static Context {
    // SAFETY: the context has no destructor, so it lives as long as its thread, and a reference to it
    // cannot leave the thread because it is not `Sync`.
    CONTEXT.with(|context| unsafe { &*std::ptr::from_ref(context) })
}

/// Narrows the active lanes to `lanes`, and gives those that were active before.
#[cold]
#[inline(never)]
pub(crate) fn narrow(lanes: u64) -> u64 {
    let active = &current().active;
    active.replace(active.get() & lanes)
}

#[cold]
#[inline(never)]
pub(crate) fn restore(lanes: u64) {
    current().active.set(lanes);
}

#[cold]
#[inline(never)]
pub(crate) fn fail(lanes: u64, fault: Fault) {
    let context = current();
    if lanes & context.active.get() != 0 {
        context.fault.set(Some(context.fault.get().map_or(fault, |earlier| earlier.min(fault))));
    }
}

#[cold]
#[inline(never)]
pub(crate) fn fail_to_look_up(lanes: u64, indices: [i64; MAX_LANES], len: usize) {
    let context = current();
    let failed = (0..MAX_LANES).filter(|lane| (lanes & context.active.get()) >> lane & 1 == 1);
    context.bad_index.set(failed.map(|lane| (indices[lane], len)).fold(context.bad_index.get(), Ord::min));
    fail(lanes, Fault::IndexOutOfRange);
}

/// Lets formulas run from a clean state. It holds the state of a formula that has called an op, to give it back.
#[must_use]
pub(crate) struct Watch(&'static Context, u64, Option<Fault>);

impl Watch {
    #[inline]
    pub fn start() -> Self {
        let context = current();
        Self(context, context.active.replace(u64::MAX), context.fault.take())
    }

    /// The fault of the formulas that have run since the start.
    #[inline]
    pub fn finish(self) -> Option<Failure> {
        self.0.active.set(self.1);
        self.0.fault.replace(self.2).map(|fault| Failure(fault, self.0.bad_index.replace(NO_INDEX)))
    }
}
