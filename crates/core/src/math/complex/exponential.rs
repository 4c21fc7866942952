//! Functions made of an exponential of one part and a rotation by the other.

use crate::formula;
use crate::lanes::{Complex, Float, Mask, Number, Ordered, out_of_line};
use crate::math::exp::{ExpLimits, huge_exp_times, moderate_expm1};
use crate::math::hyperbolic::moderate_sinh_cosh;

/// One copy of the sine and cosine serves every complex function.
#[formula]
pub(super) fn sin_cos<T: Float>(x: T) -> (T, T) {
    out_of_line(move || x.sin_cos())
}

/// `e^x * (cos, sin)`, with C's special values.
#[formula]
pub(super) fn polar_exp<T: Float>(x: T, (sin, cos): (T, T)) -> (T, T) {
    let size = x.exp();
    (!x.le(T::EXP_NORMAL) | sin.is_nan()).rarely((size * cos, size * sin), move || {
        let (re, im) = (huge_exp_times(x, cos), huge_exp_times(x, sin));
        let aimless = x.is_infinite().select((size, size * 0.0), (sin, sin));
        sin.is_nan().select(aimless, (re, sin.eq(0.0).select(sin, im)))
    })
}

#[formula]
pub(crate) fn exp<T: Complex>(z: T) -> T {
    let (re, im) = polar_exp(z.re(), sin_cos(z.im()));
    T::new(re, im)
}

/// `(a cosh(y), b sinh(y))`, where a zero factor wins over an infinite or NaN one.
#[formula]
fn hyperbolic_products<T: Float>(a: T, b: T, y: T) -> (T, T) {
    let (sinh, cosh) = moderate_sinh_cosh(y);
    (!y.abs().le(T::EXP_NORMAL) | a.is_nan()).rarely((a * cosh, b * sinh), move || {
        // Halving a subnormal factor would round it, so for those the result is halved.
        let half_exp_times = |factor: T| {
            let (before, after) = factor.abs().lt(1e-30).select((factor, T::from(0.5)), (0.5 * factor, T::from(1.0)));
            huge_exp_times(y.abs(), before) * after
        };
        let (re, im) = (half_exp_times(a), half_exp_times(y.lt(0.0).select(-b, b)));
        (a.eq(0.0).select(a, re), (im.is_nan() & (b.eq(0.0) | y.eq(0.0))).select(0.0, im))
    })
}

#[formula]
pub(crate) fn sin<T: Complex>(z: T) -> T {
    let (sin, cos) = sin_cos(z.re());
    let (re, im) = hyperbolic_products(sin, cos, z.im());
    T::new(re, (z.im().is_infinite() & im.is_nan()).select(f64::INFINITY, im))
}

#[formula]
pub(crate) fn cos<T: Complex>(z: T) -> T {
    let (sin, cos) = sin_cos(z.re());
    let (re, im) = hyperbolic_products(cos, -sin, z.im());
    T::new((z.im().is_infinite() & re.is_nan()).select(f64::INFINITY, re), im)
}

/// What `tanh(x / 2 + iy)` and `sigmoid(x + 2iy)` are made of. Nothing in it overflows, or cancels at a pole.
struct Logistic<T> {
    /// `e^-|x|`.
    decay: T,
    /// `1 - decay`.
    rise: T,
    /// `2 cos(y)^2`.
    swing: T,
    /// `rise^2 + 2 decay swing`.
    denominator: T,
    /// The sigmoid's imaginary part.
    im: T,
}

#[formula]
impl<T: Float> Logistic<T> {
    fn new(x: T, y: T) -> Self {
        // At an infinite `x` the limit is the same in every direction.
        let (sin, cos) = sin_cos((x.is_infinite() & !y.is_finite()).select(0.0, y));
        let decay = (-x.abs()).exp();
        let rise = moderate_expm1(x.abs().gt(T::EXP_LOPSIDED).select(-T::EXP_LOPSIDED, -x.abs())).abs();
        let swing = (cos + cos) * cos;
        let denominator = rise.mul_add(rise, (decay + decay) * swing);
        let im = y.eq(0.0).select(y, (cos + cos) * sin / denominator * decay);
        Self { decay, rise, swing, denominator, im }
    }
}

#[formula]
pub(crate) fn tanh<T: Complex>(z: T) -> T {
    let x = z.re();
    let Logistic { decay, rise, denominator, im, .. } = Logistic::new(x + x, z.im());
    T::new(x.eq(0.0).select(x, (rise.mul_add(decay, rise) / denominator).copysign(x)), im + im)
}

#[formula]
pub(crate) fn sigmoid<T: Complex>(z: T) -> T {
    let Logistic { decay, rise, swing, denominator, im } = Logistic::new(z.re(), z.im() * 0.5);
    T::new(z.re().lt(0.0).select(decay * (swing - rise), decay.mul_add(swing, rise)) / denominator, im)
}
