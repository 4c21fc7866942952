//! Elementary functions, written once on the lane primitives so that every backend gives the same bits.
//!
//! Most have a short path for ordinary arguments, which may compute garbage in other lanes, and one
//! `rarely` branch that repairs those. `docs/accuracy.md` has the measured errors.

mod activation;
mod coefficients;
pub(crate) mod complex;
mod erf;
mod exp;
mod format;
mod gamma;
mod hyperbolic;
mod hypot;
mod inverse_trig;
mod log;
mod polynomial;
mod pow;
mod quadrant;
mod reciprocal;
mod remainder;
mod trig;
mod wide;

pub(crate) use activation::{gelu, gelu_tanh, logaddexp, silu, softplus};
pub(crate) use erf::{erf, erfc, erfinv};
pub(crate) use exp::{exp, exp2, expm1, sigmoid, split_exp};
pub(crate) use format::{Format, stored_exponent, times_two_to, two_to};
pub(crate) use gamma::{digamma, lgamma};
pub(crate) use hyperbolic::{acosh, asinh, atanh, cosh, sinh, tanh};
pub(crate) use hypot::hypot;
pub(crate) use inverse_trig::{acos, angle, asin, atan, atan2};
pub(crate) use log::{log, log_of_normal, log1p, log2, log10};
pub(crate) use pow::{pow, root};
pub(crate) use remainder::{div_floor, fmod, rem_floor};
pub(crate) use trig::{cos, sin, sin_cos, sin_cos_turns, tan};
