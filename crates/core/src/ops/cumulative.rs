//! The scans: running sums, products and extremes.

use super::product::{Scaled, factor};
use super::{logsumexp, prod};
use crate::lanes::{Float, Mask, Number, Ordered};
use crate::scan;

/// The running sum along `dim`, in the dtype that `sum` gives. Each element is as accurate as a `sum`.
#[scan(bools, wide_integers)]
pub mod cumsum {
    fn empty<T: Number>() -> T {
        T::from(0)
    }
    fn map<T: Number>(x: T) -> T {
        x
    }
    fn combine<T: Number>(a: T, b: T) -> T {
        a + b
    }
    fn finish<T: Number>(total: T) -> T {
        total
    }
}

/// The running product along `dim`, in the dtype that `sum` gives. It is finite and nonzero wherever the exact product
/// is.
#[scan(bools, wide_integers)]
pub mod cumprod {
    fn empty<T: Ordered>() -> Scaled<T> {
        prod::empty::<T>()
    }
    fn map<T: Ordered>(x: T) -> Scaled<T> {
        factor(x)
    }
    fn combine<T: Ordered>(a: Scaled<T>, b: Scaled<T>) -> Scaled<T> {
        prod::combine::<T>(a, b)
    }
    fn finish<T: Ordered>(total: Scaled<T>) -> T {
        prod::finish::<T>(total)
    }
}

/// The running `logsumexp` along `dim`. Integers and `bool` give `f32`.
#[scan]
pub mod logcumsumexp {
    fn empty<T: Float>() -> (T, T) {
        logsumexp::empty()
    }
    fn map<T: Float>(x: T) -> (T, T) {
        (x, T::from(0))
    }
    fn combine<T: Float>(a: (T, T), b: (T, T)) -> (T, T) {
        logsumexp::combine(a, b)
    }
    fn finish<T: Float>(state: (T, T)) -> T {
        logsumexp::finish(state)
    }
}

macro_rules! running {
    ($name:ident, $is_as_good:ident, $word:literal) => {
        #[doc = $word]
        /// element so far along `dim`, and its index. The last of equals wins, and NaN beats all.
        #[scan(bools)]
        pub mod $name {
            fn map<T: Ordered>(x: T, #[position] position: T::Int) -> (T, T::Int) {
                (x, position)
            }
            fn combine<T: Ordered>(a: (T, T::Int), b: (T, T::Int)) -> (T, T::Int) {
                (b.0.$is_as_good(a.0) | b.0.is_nan()).select(b, a)
            }
            fn finish<T: Ordered>(best: (T, T::Int)) -> (T, T::Int) {
                best
            }
        }
    };
}

running!(cummax, ge, "The greatest");
running!(cummin, le, "The least");
