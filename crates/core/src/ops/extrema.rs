//! The greatest and least elements, and where they are. None has a result for zero elements.

use crate::lanes::{Int, Mask, Ordered, Run};
use crate::{formula, reduction};

/// The first position at which `is_wanted` holds for `x`.
#[formula]
fn first_where<T: Ordered>(
    x: impl Run<T>,
    positions: impl Run<T::Int>,
    is_wanted: impl Fn(T) -> T::Mask + Copy,
) -> T::Int {
    let candidates = x.zip(positions).map(move |(x, position)| is_wanted(x).select(position, -1).to_unsigned());
    T::Int::from_unsigned(candidates.reduce(|a, b| a.min(b)))
}

/// The first position at which `x` is `best`.
#[formula]
fn first_position<T: Ordered>(x: impl Run<T>, positions: impl Run<T::Int>, best: T) -> T::Int {
    let equal = first_where(x, positions, move |x| x.eq(best));
    best.is_nan().rarely(equal, move || first_where(x, positions, |x| x.is_nan()))
}

/// The better of two values with their positions, where `best` is the better value.
#[formula]
fn winner<T: Ordered>(a: (T, T::Int), b: (T, T::Int), best: T) -> (T, T::Int) {
    let (a_is_best, b_is_best) = (a.0.eq(best) | a.0.is_nan(), b.0.eq(best) | b.0.is_nan());
    (best, (a_is_best & (!b_is_best | a.1.lt(b.1))).select(a.1, b.1))
}

macro_rules! extremum {
    ($value:ident, $position:ident, $better:ident, $word:literal) => {
        #[doc = $word]
        /// element. NaN if there is one.
        #[reduction(bools)]
        pub mod $value {
            fn map<T: Ordered>(x: T) -> T {
                x
            }
            fn combine<T: Ordered>(a: T, b: T) -> T {
                a.$better(b)
            }
            fn finish<T: Ordered>(best: T) -> T {
                best
            }
        }

        #[doc = $word]
        /// element's row-major index among the reduced dimensions. The first of equals wins, and NaN beats all.
        #[reduction(bools)]
        pub mod $position {
            fn fold<T: Ordered>(x: impl Run<T>, #[position] positions: impl Run<T::Int>) -> (T, T::Int) {
                let best = x.reduce(|a, b| a.$better(b));
                (best, first_position(x, positions, best))
            }
            fn combine<T: Ordered>(a: (T, T::Int), b: (T, T::Int)) -> (T, T::Int) {
                winner(a, b, a.0.$better(b.0))
            }
            fn finish<T: Ordered>(best: (T, T::Int)) -> T::Int {
                best.1
            }
        }

        #[doc = $word]
        #[doc = concat!("element and its index, as `", stringify!($value), "` and `", stringify!($position), "` give them, in one pass.")]
        #[reduction(bools)]
        pub mod $better {
            fn fold<T: Ordered>(x: impl Run<T>, #[position] positions: impl Run<T::Int>) -> (T, T::Int) {
                $position::fold(x, positions)
            }
            fn combine<T: Ordered>(a: (T, T::Int), b: (T, T::Int)) -> (T, T::Int) {
                $position::combine(a, b)
            }
            fn finish<T: Ordered>(best: (T, T::Int)) -> (T, T::Int) {
                best
            }
        }
    };
}

extremum!(amax, argmax, max, "The greatest");
extremum!(amin, argmin, min, "The least");
