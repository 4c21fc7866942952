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
    #[doc(alias("recip"))]
    reciprocal<Inexact>(x) = recip;
    /// `e` to the power `x`.
    exp<Inexact>(x) = exp;
    /// The natural logarithm.
    #[doc(alias("ln"))]
    log<Inexact>(x) = log;
    /// The sine.
    sin<Inexact>(x) = sin;
    /// The cosine.
    cos<Inexact>(x) = cos;
    /// The hyperbolic tangent.
    tanh<Inexact>(x) = tanh;
    /// `1 / (1 + exp(-x))`.
    #[doc(alias("expit", "logistic"))]
    sigmoid<Inexact>(x) = sigmoid;
    /// `1 / sqrt(x)`.
    rsqrt<Float>(x) = rsqrt;
    /// 2 to the power `x`.
    exp2<Float>(x) = exp2;
    /// `exp(x) - 1`, accurate near 0.
    #[doc(alias("exp_m1"))]
    expm1<Float>(x) = expm1;
    /// The logarithm to base 2.
    log2<Float>(x) = log2;
    /// The logarithm to base 10.
    log10<Float>(x) = log10;
    /// `log(1 + x)`, accurate near 0.
    #[doc(alias("ln_1p"))]
    log1p<Float>(x) = log1p;
    /// The tangent.
    tan<Float>(x) = tan;
    /// The inverse sine.
    #[doc(alias("arcsin"))]
    asin<Float>(x) = asin;
    /// The inverse cosine.
    #[doc(alias("arccos"))]
    acos<Float>(x) = acos;
    /// The inverse tangent.
    #[doc(alias("arctan"))]
    atan<Float>(x) = atan;
    /// The hyperbolic sine.
    sinh<Float>(x) = sinh;
    /// The hyperbolic cosine.
    cosh<Float>(x) = cosh;
    /// The error function.
    erf<Float>(x) = erf;
    /// `1 - erf(x)`, accurate for large `x`.
    erfc<Float>(x) = erfc;
    /// The inverse of `erf`.
    erfinv<Float>(x) = erfinv;
    /// The logarithm of the gamma function's magnitude.
    #[doc(alias("gammaln", "ln_gamma"))]
    lgamma<Float>(x) = lgamma;
    /// The derivative of `lgamma`.
    #[doc(alias = "psi")]
    digamma<Float>(x) = digamma;
    /// The inverse hyperbolic sine.
    #[doc(alias = "arcsinh")]
    asinh<Float>(x) = asinh;
    /// The inverse hyperbolic cosine.
    #[doc(alias = "arccosh")]
    acosh<Float>(x) = acosh;
    /// The inverse hyperbolic tangent.
    #[doc(alias = "arctanh")]
    atanh<Float>(x) = atanh;
    /// `log(exp(a) + exp(b))`, without overflow.
    logaddexp<Float>(a, b) = logaddexp;
    /// `x * log(y)`, and 0 where `x` is 0 and `y` is not NaN.
    xlogy<Float>(x, y) = xlogy;
    /// The angle of the point `(x, y)`, from `-pi` to `pi`.
    #[doc(alias("arctan2"))]
    atan2<Float>(y, x) = atan2;
    /// `sqrt(a * a + b * b)`, without overflow or underflow on the way.
    hypot<Float>(a, b) = hypot;
    /// The magnitude of `x` with the sign of `sign`.
    copysign<Float>(x, sign) = copysign;
}

/// The angle of a complex number, from `-pi` to `pi`. That of a negative real number is `pi`.
#[doc(alias("arg"))]
#[pointwise]
pub fn angle<T: Inexact>(x: T) -> T::Real {
    x.angle()
}
