//! Elementary functions. Integers become `f32`. `docs/accuracy.md` has their error bounds.

use crate::lanes::{Float, Inexact};
use crate::pointwise;

/// Ops that are a method of their lanes.
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident<$bound:ident>($x:ident $(, $more:ident)?) = $method:ident;)*) => {$(
        $(#[$doc])*
        #[pointwise]
        pub fn $name<T: $bound>($x: T $(, $more: T)?) -> T {
            $x.$method($($more)?)
        }
    )*};
}

functions! {
    /// The square root.
    sqrt<Inexact>(x) = sqrt;
    /// `1 / x`.
    reciprocal<Inexact>(x) = recip;
    /// `e` to the power `x`.
    exp<Inexact>(x) = exp;
    /// The natural logarithm.
    log<Inexact>(x) = log;
    /// The sine.
    sin<Inexact>(x) = sin;
    /// The cosine.
    cos<Inexact>(x) = cos;
    /// The hyperbolic tangent.
    tanh<Inexact>(x) = tanh;
    /// `1 / (1 + exp(-x))`.
    sigmoid<Inexact>(x) = sigmoid;
    /// `1 / sqrt(x)`.
    rsqrt<Float>(x) = rsqrt;
    /// 2 to the power `x`.
    exp2<Float>(x) = exp2;
    /// `exp(x) - 1`, accurate near 0.
    expm1<Float>(x) = expm1;
    /// The logarithm to base 2.
    log2<Float>(x) = log2;
    /// The logarithm to base 10.
    log10<Float>(x) = log10;
    /// `log(1 + x)`, accurate near 0.
    log1p<Float>(x) = log1p;
    /// The tangent.
    tan<Float>(x) = tan;
    /// The inverse sine.
    asin<Float>(x) = asin;
    /// The inverse cosine.
    acos<Float>(x) = acos;
    /// The inverse tangent.
    atan<Float>(x) = atan;
    /// The hyperbolic sine.
    sinh<Float>(x) = sinh;
    /// The hyperbolic cosine.
    cosh<Float>(x) = cosh;
    /// The error function.
    erf<Float>(x) = erf;
    /// The angle of the point `(x, y)`, from `-pi` to `pi`.
    atan2<Float>(y, x) = atan2;
    /// `sqrt(a * a + b * b)`, without overflow or underflow on the way.
    hypot<Float>(a, b) = hypot;
    /// The magnitude of `x` with the sign of `sign`.
    copysign<Float>(x, sign) = copysign;
}

/// The angle of a complex number, from `-pi` to `pi`. That of a negative real number is `pi`.
#[pointwise]
pub fn angle<T: Inexact>(x: T) -> T::Real {
    x.angle()
}
