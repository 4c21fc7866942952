//! Complex functions. Errors are relative to the result's magnitude, not to each part.

mod algebraic;
mod exponential;
mod logarithmic;

pub(crate) use algebraic::{div, sqrt};
pub(crate) use exponential::{cos, exp, sigmoid, sin, tanh};
pub(crate) use logarithmic::{log, pow};
