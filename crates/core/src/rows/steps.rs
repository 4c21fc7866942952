//! The steps that turn a row's elements into a state, and a state into results.

use super::order::MAX_RUN;
use crate::DType;
use crate::formula::io::Formula;
use crate::formula::tracing::{Trace, trace};
use crate::trace::{Program, Summary};

/// A step of a reduction or of a scan.
///
/// Its program's inputs are those of the call, then two states. A state is a list of integers of the
/// program's width. Only `Fold` reads inputs that are not scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Gives the state of a run of this many elements, from 1 to [`MAX_RUN`]. A scan's runs have one.
    Fold(usize),
    /// Gives the state of two states' elements together.
    Combine,
    /// Gives the state of no elements. It is needed only by a call that reduces none, and by an exclusive scan.
    Empty,
    /// Gives the results from the first state.
    Finish,
}

/// The formula of each stage.
#[allow(missing_docs)]
pub trait Stages: 'static {
    /// A bit for each input of the fold that can differ between elements: an operand or a position, but no option.
    const STREAMED: u32;

    type Fold: Formula;
    type Combine: Formula;
    type Empty: Formula;
    type Finish: Formula;
}

/// What an op keeps of its [`Stages`].
#[derive(Debug)]
pub(crate) struct Steps {
    traces: [Trace; 4],
    pub has_empty: bool,
}

impl Steps {
    pub const fn new<S: Stages>(has_empty: bool) -> Self {
        Self { traces: [trace::<S::Fold>, trace::<S::Combine>, trace::<S::Empty>, trace::<S::Finish>], has_empty }
    }

    pub fn trace(&self, compute: DType, stage: Stage) -> Program {
        let (index, run_len) = match stage {
            Stage::Fold(len) => (0, len.clamp(1, MAX_RUN)),
            Stage::Combine => (1, 1),
            Stage::Empty => (2, 1),
            Stage::Finish => (3, 1),
        };
        self.traces[index](compute, 0, run_len, true).program
    }

    /// The facts of all stages together. The cost is that of running each as often as `times` says, in the order of
    /// [`Stage`].
    pub fn summarise(&self, compute: DType, times: [usize; 4]) -> Summary {
        let stages = self.traces.map(|trace| trace(compute, 0, MAX_RUN, false));
        let none = Summary { state_len: stages[1].program.outputs[0].len(), ..Summary::default() };
        stages.iter().zip(times).fold(none, |total, (stage, times)| total.and(stage.summary, times))
    }
}
