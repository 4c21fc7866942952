//! A reduction for each kind of `p`. Most measure `a - b`, and a norm is then the distance from the scalar 0.

use crate::lanes::run::{from_items, stored};
use crate::lanes::{Float, Inexact, Int, Mask, Ordered, Run, out_of_line, repeat};
use crate::ops::squares::{self, Squares, down, is_huge, is_tiny, up};
use crate::{formula, reduction, rowwise};

macro_rules! plain {
    ($(#[$doc:meta])* $name:ident: |$difference:ident| $map:expr, |$a:ident, $b:ident| $combine:expr $(, $empty:literal)?) => {
        $(#[$doc])*
        #[reduction(unlisted, no_promotion, name = "norm")]
        pub mod $name {
            $(fn empty<T: Inexact>() -> T::Real {
                T::Real::from($empty)
            })?
            fn map<T: Inexact>(a: T, b: T) -> T::Real {
                let $difference = a - b;
                $map
            }
            fn combine<T: Inexact>($a: T::Real, $b: T::Real) -> T::Real {
                $combine
            }
            fn finish<T: Inexact>(total: T::Real) -> T::Real {
                total
            }
        }
    };
}

plain!(#[doc = "`p = 0`."] dist_0: |x| x.ne(0).select(T::Real::from(1), 0), |a, b| a + b, 0);
plain!(#[doc = "`p = 1`."] dist_1: |x| x.magnitude(), |a, b| a + b, 0);
plain!(#[doc = "`p = inf`."] dist_max: |x| x.magnitude(), |a, b| greater_magnitude(a, b));
plain!(#[doc = "`p = -inf`."] dist_min: |x| x.magnitude(), |a, b| a.min(b));

/// `max` of two magnitudes, in one instruction on x86 and not four. As unsigned integers they keep their order, and a NaN
/// of either sign is the greatest.
#[formula]
fn greater_magnitude<T: Float>(a: T, b: T) -> T {
    T::from_bits(T::Int::from_unsigned(a.to_bits().to_unsigned().max(b.to_bits().to_unsigned())))
}

#[formula]
fn sum_of_squares<T: Inexact>(x: impl Run<T>) -> Squares<T::Real> {
    let sum = x.map(|x| x.norm_sqr()).reduce(|a, b| a + b);
    let huge = is_huge(sum);
    // Runs of zeros come here too, and are common enough to stay inline.
    (huge | is_tiny(sum)).when(squares::ordinary(sum), move || {
        let factor = huge.select(down(), up());
        squares::scaled(x.map(move |x| x.scale(factor).norm_sqr()).reduce(|a, b| a + b), huge)
    })
}

/// The 2-norm as a product of two factors.
#[formula]
fn root_of_squares<T: Float>(squares: Squares<T>) -> (T, T) {
    let (sum, unit) = squares::total(squares);
    (sum.sqrt(), unit)
}

/// `p = 2`.
#[reduction(unlisted, no_promotion, name = "norm")]
pub mod dist_2 {
    fn empty<T: Inexact>() -> Squares<T::Real> {
        squares::ordinary(T::Real::from(0))
    }
    fn fold<T: Inexact>(a: impl Run<T>, b: impl Run<T>) -> Squares<T::Real> {
        sum_of_squares(a.zip(b).map(|(a, b)| a - b))
    }
    fn combine<T: Inexact>(a: Squares<T::Real>, b: Squares<T::Real>) -> Squares<T::Real> {
        squares::add(a, b)
    }
    fn finish<T: Inexact>(squares: Squares<T::Real>) -> T::Real {
        let (root, unit) = root_of_squares(squares);
        root * unit
    }
}

/// The most common norm, without the subtraction.
#[reduction(unlisted, no_promotion, name = "norm")]
pub mod norm_2 {
    fn empty<T: Inexact>() -> Squares<T::Real> {
        dist_2::empty::<T>()
    }
    fn fold<T: Inexact>(x: impl Run<T>) -> Squares<T::Real> {
        sum_of_squares(x)
    }
    fn combine<T: Inexact>(a: Squares<T::Real>, b: Squares<T::Real>) -> Squares<T::Real> {
        squares::add(a, b)
    }
    fn finish<T: Inexact>(squares: Squares<T::Real>) -> T::Real {
        dist_2::finish::<T>(squares)
    }
}

/// The magnitude with the greatest `p`th power, and the sum of all powers relative to that one.
type Powers<T> = (T, T);

/// One copy of `pow` for all its uses here, which would else be a third of the CPU's code.
#[formula]
fn power<T: Float>(base: T, exponent: T) -> T {
    out_of_line(move || base.pow(exponent))
}

/// `(x / unit)^p`, for an `x` whose power is at most the unit's.
#[formula]
fn relative_power<T: Float>(x: T, unit: T, p: T) -> T {
    let ratio = x.eq(unit).select(1.0, x / unit);
    // With a small `p`, a ratio beyond the float range still counts.
    let extreme = (ratio.lt(1e-30) & x.ne(0)) | ratio.gt(1e30);
    let (base, exponent) = extreme.rarely((ratio, p), move || (x.sqrt() / unit.sqrt(), 2.0 * p));
    power(base, exponent)
}

/// Whether powers relative to `unit` are plain products. That takes a small whole `p`, and an ordinary reciprocal.
#[formula]
fn is_product<T: Float>(unit: T, p: T) -> T::Mask {
    (p.eq(3) | p.eq(4)) & unit.gt(1e-30) & unit.lt(1e30)
}

#[formula]
fn whole_power<T: Float>(ratio: T, p: T) -> T {
    ratio * ratio * p.eq(3).select(ratio, ratio * ratio)
}

#[formula]
fn sum_of_powers<T: Float>(magnitudes: impl Run<T>, p: T) -> Powers<T> {
    let (sign, elements) = (T::from(1).copysign(p), &stored(magnitudes));
    let magnitudes = from_items(magnitudes.count(), move |index| elements[index]);
    let unit = magnitudes.map(move |x| x * sign).reduce(|a, b| a.max(b)).abs();
    let products = move || {
        let inverse = unit.recip();
        magnitudes.map(move |x| whole_power(x * inverse, p)).reduce(|a, b| a + b)
    };
    (unit, is_product(unit, p).branch(products, move || looped_sum(magnitudes, move |x| relative_power(x, unit, p))))
}

/// The sum of each element's term. With `reduce`, a GPU would compile a copy of `term` for each, which takes seconds.
#[formula]
fn looped_sum<T: Float>(x: impl Run<T>, term: impl Fn(T) -> T + Copy) -> T {
    let step = move |(index, sum): (T, T)| {
        let mut element = x.get(0);
        for own in 1..x.count() {
            element = index.eq(own as f64).select(x.get(own), element);
        }
        (index + 1, sum + term(element))
    };
    repeat((T::from(0), T::from(0)), move |(index, _)| index.lt(x.count() as f64), step).1
}

#[formula]
fn join_powers<T: Float>(a: Powers<T>, b: Powers<T>, p: T) -> Powers<T> {
    let (major, minor) = (a.0.lt(b.0) ^ p.lt(0)).select((b, a), (a, b));
    let share = is_product(major.0, p)
        .branch(move || whole_power(minor.0 / major.0, p), move || relative_power(minor.0, major.0, p));
    (major.0, minor.1.mul_add(share, major.1))
}

/// The `p`-norm as a product of two factors.
#[formula]
fn root_of_powers<T: Float>((unit, sum): Powers<T>, p: T) -> (T, T) {
    let root = power(sum, 1.0 / p);
    let (root, unit) = (root.is_infinite() | root.lt(1e-30)).rarely((root, unit), move || {
        let half = power(sum, 0.5 / p);
        (half, half * unit)
    });
    (root, unit)
}

/// Any other `p`.
#[reduction(unlisted, no_promotion, name = "norm")]
pub mod dist_p {
    fn empty<T: Inexact>() -> Powers<T::Real> {
        (T::Real::from(1), T::Real::from(0))
    }
    fn fold<T: Inexact>(a: impl Run<T>, b: impl Run<T>, #[option(default = 2)] p: T::Real) -> Powers<T::Real> {
        sum_of_powers(a.zip(b).map(|(a, b)| (a - b).magnitude()), p)
    }
    fn combine<T: Inexact>(a: Powers<T::Real>, b: Powers<T::Real>, #[option] p: T::Real) -> Powers<T::Real> {
        join_powers(a, b, p)
    }
    fn finish<T: Inexact>(powers: Powers<T::Real>, #[option] p: T::Real) -> T::Real {
        let (root, unit) = root_of_powers(powers, p);
        root * unit
    }
}

/// Two factors that bring the norm `root * unit` down to `maxnorm`. One alone might underflow.
#[formula]
fn shrinking<T: Float>((root, unit): (T, T), maxnorm: T) -> (T, T) {
    let (norm, one) = (root * unit, T::from(1));
    let first = norm.gt(1e18).select(down(), one);
    norm.gt(maxnorm).select((first, maxnorm / root.mul_add(unit * first, first * 1e-7)), (one, one))
}

/// `renorm` with `p = 2`.
#[rowwise(unlisted, no_promotion, name = "renorm")]
pub mod renorm_2 {
    fn fold<T: Inexact>(x: impl Run<T>) -> Squares<T::Real> {
        sum_of_squares(x)
    }
    fn combine<T: Inexact>(a: Squares<T::Real>, b: Squares<T::Real>) -> Squares<T::Real> {
        squares::add(a, b)
    }
    fn finish<T: Inexact>(squares: Squares<T::Real>, #[option(default = 1)] maxnorm: T::Real) -> (T::Real, T::Real) {
        shrinking(root_of_squares(squares), maxnorm)
    }
    fn apply<T: Inexact>(factors: (T::Real, T::Real), x: T) -> T {
        x.scale(factors.0).scale(factors.1)
    }
}

/// `renorm` with any other `p`.
#[rowwise(unlisted, no_promotion, name = "renorm")]
pub mod renorm_p {
    fn fold<T: Inexact>(x: impl Run<T>, #[option(default = 2)] p: T::Real) -> Powers<T::Real> {
        sum_of_powers(x.map(|x| x.magnitude()), p)
    }
    fn combine<T: Inexact>(a: Powers<T::Real>, b: Powers<T::Real>, #[option] p: T::Real) -> Powers<T::Real> {
        join_powers(a, b, p)
    }
    fn finish<T: Inexact>(
        powers: Powers<T::Real>,
        #[option] p: T::Real,
        #[option(default = 1)] maxnorm: T::Real,
    ) -> (T::Real, T::Real) {
        shrinking(root_of_powers(powers, p), maxnorm)
    }
    fn apply<T: Inexact>(factors: (T::Real, T::Real), x: T) -> T {
        renorm_2::apply(factors, x)
    }
}
