//! The reduction `prod`. Its state has an exponent of its own, so that no partial product overflows or underflows.

use crate::lanes::{Mask, Number, Ordered, Run};
use crate::{formula, reduction};

/// `(m, low, high)` stands for `m * 2^(low + high * 2^16)`. Two integers hold the exponent of any number of factors.
pub(super) type Scaled<T> = (T, <T as Number>::Int, <T as Number>::Int);

/// `x * 2^exponent` as a value near 1 and the exponent that goes with it. A subnormal needs this twice.
#[formula]
fn normalised<T: Number>((x, exponent): (T, T::Int)) -> (T, T::Int) {
    let own = x.binary_exponent();
    (x.times_power_of_two(-own), exponent + own)
}

#[formula]
fn scaled<T: Number>(product: (T, T::Int), high: T::Int) -> Scaled<T> {
    let (m, low) = normalised(product);
    (m, low & 0xffff, high + (low >> 16))
}

/// One factor as a state.
#[formula]
pub(super) fn factor<T: Number>(x: T) -> Scaled<T> {
    scaled(normalised((x, T::Int::from(0))), T::Int::from(0))
}

/// The product, in the dtype that `sum` gives. It is finite and nonzero wherever the exact product is.
#[doc(alias("product"))]
#[reduction(bools, wide_integers)]
pub mod prod {
    fn empty<T: Number>() -> Scaled<T> {
        (T::from(1), T::Int::from(0), T::Int::from(0))
    }
    fn fold<T: Number>(x: impl Run<T>) -> Scaled<T> {
        // Up to this sum, the partial products of 16 complex factors stay normal.
        let (zero, limit) = (T::Int::from(0), if T::BITS == 32 { 96 } else { 992 });
        let is_extreme = x.map(|x| x.binary_exponent().abs()).reduce(|a, b| a + b).gt(limit);
        let carefully = move || x.map(move |x| normalised(normalised((x, zero)))).reduce(|a, b| (a.0 * b.0, a.1 + b.1));
        scaled(is_extreme.rarely((x.reduce(|a, b| a * b), zero), carefully), zero)
    }
    fn combine<T: Number>(a: Scaled<T>, b: Scaled<T>) -> Scaled<T> {
        scaled((a.0 * b.0, a.1 + b.1), a.2 + b.2)
    }
    fn finish<T: Number>(total: Scaled<T>) -> T {
        let most = if T::BITS == 32 { 252 } else { 2044 };
        total.0.times_power_of_two((total.1 + (total.2.clamp(-2, 1) << 16)).clamp(-most, most))
    }
}
