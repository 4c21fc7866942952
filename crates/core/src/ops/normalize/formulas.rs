//! The formulas of `layer_norm` and `rms_norm`. Neither overflows or underflows where its result fits.

use crate::lanes::{Float, Mask, Run};
use crate::ops::__internal::norm_2;
use crate::ops::squares::{self, Squares, is_huge};
use crate::ops::var;
use crate::ops::variance::Moments;
use crate::{formula, rowwise};

/// `1 / sqrt(squares / count + eps)` as two factors. The first is a power of two that brings the elements near 1.
#[formula]
fn inverse_root<T: Float>(squares: Squares<T>, count: T, eps: T) -> (T, T) {
    let (sum, unit) = squares::total(squares);
    let (mean, zoom) = (sum / count, unit.recip());
    let zoomed_eps = eps * zoom * zoom;
    // Beside an `eps` that is too large to zoom, tiny squares are lost anyway.
    let (zoom, total) = is_huge(zoomed_eps).select((T::from(1), mean * unit * unit + eps), (zoom, mean + zoomed_eps));
    (zoom, total.sqrt().recip())
}

/// `layer_norm` along any dims.
#[rowwise(unlisted, no_promotion, name = "layer_norm")]
pub mod layer_norm_rows {
    fn fold<T: Float>(x: impl Run<T>) -> Moments<T> {
        var::fold(x)
    }
    fn combine<T: Float>(a: Moments<T>, b: Moments<T>) -> Moments<T> {
        var::combine::<T>(a, b)
    }
    /// The zoom, the two terms of the zoomed mean, and the factor.
    fn finish<T: Float>(moments: Moments<T>, #[option(default = 1e-5)] eps: T, #[count] count: T) -> (T, T, T, T) {
        let (zoom, factor) = inverse_root(moments.3, count, eps);
        (zoom, -moments.1 * zoom, moments.2 * zoom, factor)
    }
    fn apply<T: Float>(row: (T, T, T, T), x: T, weight: Option<T>, bias: Option<T>) -> T {
        let normal = (x.mul_add(row.0, row.1) - row.2) * row.3;
        match (weight, bias) {
            (Some(weight), Some(bias)) => normal.mul_add(weight, bias),
            (Some(weight), None) => normal * weight,
            (None, Some(bias)) => normal + bias,
            (None, None) => normal,
        }
    }
}

/// `rms_norm` along any dims. An `eps` that is NaN stands for the epsilon of the compute type.
#[rowwise(unlisted, no_promotion, name = "rms_norm")]
pub mod rms_norm_rows {
    fn fold<T: Float>(x: impl Run<T>) -> Squares<T> {
        norm_2::fold(x)
    }
    fn combine<T: Float>(a: Squares<T>, b: Squares<T>) -> Squares<T> {
        squares::add(a, b)
    }
    fn finish<T: Float>(squares: Squares<T>, #[option(default = 0)] eps: T, #[count] count: T) -> (T, T) {
        let epsilon = T::from(if T::BITS == 32 { f32::EPSILON as f64 } else { f64::EPSILON });
        let (zoom, factor) = inverse_root(squares, count, eps.is_nan().select(epsilon, eps));
        // Shrinking comes last, so that a small element does not underflow on the way.
        zoom.lt(1).select((factor, zoom), (zoom, factor))
    }
    fn apply<T: Float>(factors: (T, T), x: T, weight: Option<T>) -> T {
        let normal = x * factors.0 * factors.1;
        if let Some(weight) = weight { normal * weight } else { normal }
    }
}
