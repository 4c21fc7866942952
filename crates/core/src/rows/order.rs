//! The order in which a row's elements are combined. It depends on their number alone, so a backend that follows it
//! gives the bits of every other. `docs/reproducibility.md` explains it, with the reasons.
//!
//! 1. The row is cut into *runs*, and each is folded into a state: see [`run`].
//! 2. Neighbouring states are combined in pairs, then the pairs in pairs, and so on: see [`first_part`].
//!
//! ```
//! use polyop::kernel::order;
//! use polyop::prelude::*;
//!
//! fn sum(x: &[f32], runs: std::ops::Range<usize>) -> f32 {
//!     if runs.len() == 1 {
//!         return order::run(x.len(), runs.start).map(|index| x[index]).reduce(|a, b| a + b).unwrap();
//!     }
//!     let middle = runs.start + order::first_part(runs.len());
//!     sum(x, runs.start..middle) + sum(x, middle..runs.end)
//! }
//!
//! let x: Vec<f32> = (1..=1000).map(|n| 1.0 / n as f32).collect();
//! let total = Tensor::from_vec(x.clone(), [1000])?.to(&Device::best())?.sum(..)?;
//! assert_eq!(total.item::<f32>()?, sum(&x, 0..order::run_count(1000)));
//! # Ok::<(), polyop::Error>(())
//! ```

use std::iter::StepBy;
use std::ops::Range;

/// The longest run, which is also the most that [`Stage::Fold`](super::steps::Stage::Fold) takes.
pub const MAX_RUN: usize = 16;
/// The runs in a *leaf*: a stretch of a row whose elements are dealt out to them in turn.
pub const LEAF_RUNS: usize = 16;

/// The number of runs in a row of `count` elements.
#[inline]
pub fn run_count(count: usize) -> usize {
    if count <= MAX_RUN { count.min(1) } else { count / MAX_RUN + count % MAX_RUN }
}

/// The elements of run number `index` in a row of `count` elements.
///
/// A row of up to 16 is one run. A longer row has as many runs of 16 as it can fill, in leaves of which only the last
/// may have fewer than [`LEAF_RUNS`]. Each element that is left over is then a run of its own.
pub fn run(count: usize, index: usize) -> StepBy<Range<usize>> {
    let (full, first_in_leaf) = (count / MAX_RUN, index - index % LEAF_RUNS);
    if count <= MAX_RUN {
        (0..count).step_by(1)
    } else if index < full {
        let (start, runs) = (first_in_leaf * MAX_RUN, LEAF_RUNS.min(full - first_in_leaf));
        (start + index % LEAF_RUNS..start + runs * MAX_RUN).step_by(runs)
    } else {
        let element = full * MAX_RUN + (index - full);
        (element..element + 1).step_by(1)
    }
}

/// How many of two or more neighbouring states go into the first argument of their last `combine`: the greatest power
/// of two below their number. The others go into the second.
#[inline]
pub fn first_part(states: usize) -> usize {
    states.next_power_of_two() / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(count: usize) -> Vec<Vec<usize>> {
        (0..run_count(count)).map(|index| run(count, index).collect()).collect()
    }

    #[test]
    fn every_element_is_in_one_run() {
        for count in 0..1100 {
            let mut elements = runs(count).concat();
            elements.sort_unstable();
            assert!(elements.into_iter().eq(0..count), "{count}");
        }
    }

    #[test]
    fn a_row_of_306_is_a_whole_leaf_then_a_leaf_of_three_runs_then_two_elements() {
        let starts: Vec<_> = runs(306).iter().map(|run| run[..run.len().min(2)].to_vec()).collect();
        assert_eq!(starts[..2], [[0, 16], [1, 17]]);
        assert_eq!(starts[15..], [&[15, 31][..], &[256, 259], &[257, 260], &[258, 261], &[304], &[305]]);
    }
}
