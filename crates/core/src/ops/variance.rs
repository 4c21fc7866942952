//! Variance: each run is centred on its own mean, and runs are joined by Chan's formula.

use super::squares::{self, Squares, down, is_huge, is_tiny, up};
use crate::lanes::{Float, Inexact, Mask, Ordered, Run};
use crate::{formula, reduction};

/// The count, the mean as a sum of two terms, and the squared distances from the mean. The second term is
/// what rounding took from the first, which matters when the mean dwarfs the spread.
pub(super) type Moments<T> = (<T as Inexact>::Real, T, T, Squares<<T as Inexact>::Real>);

/// The mean's two terms, and the sum of squared distances. Distances are taken times `zoom`.
#[formula]
fn centre<T: Inexact>(x: impl Run<T>, zoom: impl Fn(T) -> T + Copy) -> (T, T, T::Real, T::Real) {
    let (count, share) = (T::Real::from(x.count() as f64), T::Real::from(1.0 / x.count() as f64));
    let rough = x.reduce(|a, b| a + b).scale(share);
    let distances = x.map(move |x| zoom(x - rough)).map(|distance| (distance, distance.norm_sqr()));
    let (drift, squares) = distances.reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    // Only a power of two has an exact `share`. A rounded one would give equal elements a spread.
    let rest = if x.count().is_power_of_two() { drift.scale(share) } else { drift.unscale(count) };
    (rough, rest, squares, (-(drift.conj() * rest).re() + squares).max(0))
}

#[formula]
fn fold<T: Inexact>(x: impl Run<T>) -> Moments<T> {
    let (count, one) = (T::Real::from(x.count() as f64), T::Real::from(1));
    let (mean, rest, range, sum) = centre(x, |distance| distance);
    let huge = is_huge(range);
    (huge | is_tiny(range)).rarely((count, mean, rest, squares::ordinary(sum)), move || {
        // Huge values shrink before they are summed; tiny distances grow after they are taken.
        let (before, after) = huge.select((down(), one), (one, up()));
        let (mean, rest, _, sum) = centre(x.map(move |x| x.scale(before)), move |distance: T| distance.scale(after));
        (count, mean.unscale(before), rest.unscale(before * after), squares::scaled(sum, huge))
    })
}

#[formula]
fn combine<T: Inexact>(a: Moments<T>, b: Moments<T>) -> Moments<T> {
    let count = a.0 + b.0;
    let share = b.0 / count;
    let gap = (b.1 - a.1) + (b.2 - a.2);
    let step = a.2 + gap.scale(share);
    let (mean, between) = (a.1 + step, gap.norm_sqr() * (a.0 * share));
    let (rest, huge) = (step - (mean - a.1), is_huge(between));
    let (mean, rest, between) =
        (huge | is_tiny(gap.norm_sqr()) & gap.ne(0)).rarely((mean, rest, squares::ordinary(between)), move || {
            let shrunk = (b.1.scale(down()) - a.1.scale(down())) + (b.2 - a.2).scale(down());
            let between = huge.select(shrunk, gap.scale(up())).norm_sqr() * (a.0 * share);
            let weighted = (a.1.scale(1.0 - share) + b.1.scale(share), T::from(0));
            let (mean, rest) = gap.is_finite().select((mean, rest), weighted);
            (mean, rest, squares::scaled(between, huge))
        });
    (count, mean, rest, squares::add(squares::add(a.3, b.3), between))
}

/// `(variance, unit)`, where the true variance is `variance * unit * unit`.
#[formula]
fn in_units<T: Float>(squares: Squares<T>, count: T, correction: T) -> (T, T) {
    let (sum, unit) = squares::total(squares);
    (sum / (count - correction).max(0), unit)
}

macro_rules! moments {
    ($(#[$doc:meta])* $name:ident $label:literal -> [$($result:tt)*] |$variance:ident, $unit:ident, $mean:ident| $finish:expr) => {
        $(#[$doc])*
        #[reduction(no_promotion, name = $label)]
        pub mod $name {
            fn empty<T: Inexact>() -> Moments<T> {
                (T::Real::from(0), T::from(f64::NAN), T::from(0), squares::ordinary(T::Real::from(0)))
            }
            fn fold<T: Inexact>(x: impl Run<T>) -> Moments<T> {
                fold(x)
            }
            fn combine<T: Inexact>(a: Moments<T>, b: Moments<T>) -> Moments<T> {
                combine(a, b)
            }
            fn finish<T: Inexact>(moments: Moments<T>, #[option(default = 1)] correction: T::Real, #[count] count: T::Real) -> $($result)* {
                let ($variance, $unit) = in_units(moments.3, count, correction);
                let $mean = moments.1.is_finite().select(moments.1 + moments.2, moments.1);
                $finish
            }
        }
    };
}

moments! {
    /// The variance, with `max(0, n - correction)` as its divisor. It is real for complex numbers.
    var "var" -> [T::Real] |variance, unit, _mean| variance * unit * unit
}

moments! {
    /// The standard deviation: the square root of `var`, and finite even where that is not.
    ///
    /// Its name in the op table is `std`, which in Rust would hide the standard library.
    #[doc(alias = "std")]
    std_dev "std" -> [T::Real] |variance, unit, _mean| variance.sqrt() * unit
}

moments! {
    /// The variance and the mean, in one pass.
    var_mean "var_mean" -> [(T::Real, T)] |variance, unit, mean| (variance * unit * unit, mean)
}
