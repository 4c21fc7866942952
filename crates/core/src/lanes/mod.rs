//! The types that formulas are written in.
//!
//! A value in a formula stands for many elements at once: a SIMD vector on the CPU, a register of
//! every thread on the GPU. Each lane's result depends on that lane alone.
//!
//! | Bound | Dtypes |
//! |---|---|
//! | [`Number`] | integers, floats, complex |
//! | [`Ordered`] | integers, floats |
//! | [`Inexact`] | floats, complex |
//! | [`Int`], [`Float`], [`Complex`], [`Mask`] | one kind each |

mod complex;
mod float;
mod int;
pub(crate) mod literal;
pub(crate) mod lookup;
pub(crate) mod machine;
mod mask;
mod number;
pub(crate) mod run;
pub(crate) mod types;

pub use complex::Complex;
pub use float::{Float, Inexact};
pub use int::Int;
pub use lookup::Lookup;
pub(crate) use mask::out_of_line;
pub use mask::{Fault, Lanes, Mask, repeat};
pub use number::{Number, Ordered};
pub use run::Run;
