//! The reductions of scatters. Their chains are longer than those of `sum`, so they compute in 64 bits, and a sum of
//! `f64` carries its rounding errors along.

use crate::__private::{inlined, run_of};
use crate::lanes::{Float, Inexact, Int, Mask, Number, Ordered};
use crate::ops::{amax, amin, prod, sum};
use crate::{formula, reduction};

/// A rounded sum, and about what rounding has taken from it. That is always 0 for integers.
type Carried<T> = (T, T);

#[formula]
fn add<T: Number>(a: Carried<T>, b: Carried<T>) -> Carried<T> {
    let sum = a.0 + b.0;
    let share = sum - a.0;
    (sum, (a.1 + b.1) + ((a.0 - (sum - share)) + (b.0 - share)))
}

/// An error of zero is left out, so that a sum of negative zeros keeps its sign.
#[formula]
fn rounded<T: Number>((sum, error): Carried<T>) -> T {
    (error.is_finite() & error.ne(0)).select(sum + error, sum)
}

/// The sum of `f64` or `c128`.
#[reduction(unlisted)]
pub mod scatter_sum {
    fn map<T: Number>(x: T) -> Carried<T> {
        // Compilers know that adding a negative zero changes nothing.
        (x, -T::from(0))
    }
    fn combine<T: Number>(a: Carried<T>, b: Carried<T>) -> Carried<T> {
        add(a, b)
    }
    fn finish<T: Number>(total: Carried<T>) -> T {
        rounded(total)
    }
}

/// A sum, and the number of its terms.
type Counted<T> = (Carried<T>, <T as Number>::Int);

/// The mean of floats or complex numbers.
#[reduction(unlisted)]
pub mod scatter_mean {
    fn map<T: Inexact>(x: T) -> Counted<T> {
        (scatter_sum::map(x), T::Int::from(1))
    }
    fn combine<T: Inexact>(a: Counted<T>, b: Counted<T>) -> Counted<T> {
        (add(a.0, b.0), a.1 + b.1)
    }
    fn finish<T: Inexact>(total: Counted<T>) -> T {
        rounded(total.0).unscale(T::Real::from_int(total.1))
    }
}

/// The mean of integers, rounded down.
#[reduction(unlisted)]
pub mod scatter_floor_mean {
    fn map<T: Int>(x: T) -> (T, T) {
        (x, T::from(1))
    }
    fn combine<T: Int>(a: (T, T), b: (T, T)) -> (T, T) {
        (a.0 + b.0, a.1 + b.1)
    }
    fn finish<T: Int>(total: (T, T)) -> T {
        let (sum, count) = total;
        let quotient = sum / count;
        (sum - quotient * count).lt(0).select(quotient - 1, quotient)
    }
}

/// The stages of a scatter's reduction, for a kernel that keeps the states itself.
#[allow(missing_docs, reason = "they are `map`, `combine` and `finish`")]
pub trait Fold<T> {
    type State: Copy;

    fn of(x: T) -> Self::State;
    fn join(a: Self::State, b: Self::State) -> Self::State;
    fn result(state: Self::State) -> T;
}

macro_rules! folds {
    ($($op:ident: $bound:ident, $state:ty, |$x:ident| $map:expr;)*) => {$(
        #[inlined]
        impl<T: $bound> Fold<T> for $op {
            type State = $state;

            fn of($x: T) -> $state {
                $map
            }
            fn join(a: $state, b: $state) -> $state {
                Self::combine::<T>(a, b)
            }
            fn result(state: $state) -> T {
                Self::finish::<T>(state)
            }
        }
    )*};
}

folds! {
    sum: Number, T, |x| Self::map(x);
    scatter_sum: Number, Carried<T>, |x| Self::map(x);
    scatter_mean: Inexact, Counted<T>, |x| Self::map(x);
    scatter_floor_mean: Int, (T, T), |x| Self::map(x);
    prod: Number, (T, T::Int, T::Int), |x| Self::fold(run_of(1, move |_| x));
    amax: Ordered, T, |x| Self::map(x);
    amin: Ordered, T, |x| Self::map(x);
}
