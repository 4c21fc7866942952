//! A formula's cost, its size and whether it can fail, which are found without storing its trace.

use std::sync::OnceLock;

use crate::DType;
use crate::error::{Result, ensure};

/// Facts about a formula in one compute dtype, with some inputs absent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// As [`Program::cost`](super::Program::cost).
    pub cost: usize,
    /// The steps in its program, those inside blocks included.
    pub steps: usize,
    /// Whether it can meet a fault.
    pub can_fail: bool,
    /// Whether it has a loop, whose turns depend on the values.
    pub can_loop: bool,
    /// The number of integers in a reduction's state.
    pub state_len: usize,
    /// Whether it uses a value outside the branch or the turn of a loop that made it.
    pub(crate) leaks: bool,
}

impl Summary {
    /// Of this formula, and of another that runs so many `times` for each run of this.
    pub(crate) fn and(self, other: Self, times: usize) -> Self {
        Self {
            cost: self.cost.saturating_add(other.cost.saturating_mul(times)),
            steps: self.steps + other.steps,
            can_fail: self.can_fail || other.can_fail,
            can_loop: self.can_loop || other.can_loop,
            leaks: self.leaks || other.leaks,
            ..self
        }
    }
}

/// An op's summaries so far. It is a list that only grows, so that a lookup takes no lock.
#[derive(Debug)]
pub(crate) struct Summaries(OnceLock<Box<Entry>>);

#[derive(Debug)]
struct Entry {
    key: (DType, u32),
    summary: Summary,
    rest: Summaries,
}

impl Summaries {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The summary for a compute dtype and a bit for each absent input. It is an error if the formula is not valid.
    pub fn get(&self, key: (DType, u32), summarise: impl Fn() -> Summary) -> Result<&Summary> {
        let entry = self.0.get_or_init(|| Box::new(Entry { key, summary: summarise(), rest: Self::new() }));
        if entry.key != key {
            return entry.rest.get(key, summarise);
        }
        ensure!(
            !entry.summary.leaks,
            Argument,
            "the formula uses a value outside the `when`, `rarely`, `branch` or `repeat` that made it, as through a \
             `Cell`; return the value from the closure instead"
        );
        Ok(&entry.summary)
    }
}
