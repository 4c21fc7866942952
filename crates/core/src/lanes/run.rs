//! The few elements that a reduction folds at a time.

use super::{Lanes, Mask};
use crate::__private::inlined;
use crate::kernel::MAX_RUN;

/// From 1 to 16 elements in each lane, all of which go into the same result.
///
/// A reduction's `fold` may pass over a run several times, which costs no further trip to memory. That is
/// how a variance centres its terms, or a norm scales them, without dividing at every element.
#[inlined]
pub trait Run<T>: Copy + Sealed {
    /// The number of elements.
    fn count(self) -> usize;

    /// Element `index`, which must be below the count.
    fn get(self, index: usize) -> T;

    /// The run of `f` of each element.
    fn map<U>(self, f: impl Fn(T) -> U + Copy) -> impl Run<U> {
        from_fn(self.count(), move |index| f(self.get(index)))
    }

    /// The run of pairs.
    fn zip<U>(self, other: impl Run<U>) -> impl Run<(T, U)> {
        from_fn(self.count(), move |index| (self.get(index), other.get(index)))
    }

    /// Combines the elements from first to last.
    fn reduce(self, combine: impl Fn(T, T) -> T) -> T
    where
        T: Lanes,
    {
        T::Mask::reduce_run(self.count(), move |index| self.get(index), combine)
    }
}

pub trait Sealed {}

#[derive(Clone, Copy)]
struct FromFn<F>(usize, F);

/// The run of `get(0)` to `get(count - 1)`, where `get` only passes its index on to other runs.
#[inlined]
pub fn from_fn<T>(count: usize, get: impl Fn(usize) -> T + Copy) -> impl Run<T> {
    FromFn(count, get)
}

/// The run of `read(0)` to `read(count - 1)`. It gives `read` no other index.
#[inlined]
pub(crate) fn from_items<T: Lanes>(count: usize, read: impl Fn(usize) -> T + Copy) -> impl Run<T> {
    FromFn(count, move |index| T::Mask::run_item(index, count, read))
}

/// The elements, computed once for several passes. The first is repeated after them.
#[inlined]
pub(crate) fn stored<T: Copy>(run: impl Run<T>) -> [T; MAX_RUN] {
    let mut elements = [run.get(0); MAX_RUN];
    for (index, element) in elements.iter_mut().enumerate().take(run.count()).skip(1) {
        *element = run.get(index);
    }
    elements
}

impl<F> Sealed for FromFn<F> {}

#[inlined]
impl<T, F: Fn(usize) -> T + Copy> Run<T> for FromFn<F> {
    fn count(self) -> usize {
        self.0
    }

    fn get(self, index: usize) -> T {
        self.1(index)
    }
}
