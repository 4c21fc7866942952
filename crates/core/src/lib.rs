//! Tensors, dispatch and formulas of polyop. It knows no backend; depend on `polyop` instead.

// The macros name `::polyop`, in here as in a user's crate.
extern crate self as polyop;

pub mod lanes;
mod math;
pub mod trace;

#[cfg(optimised)]
pub use polyop_ops_macros::formula;
#[cfg(not(optimised))]
pub use polyop_ops_macros::formula_unoptimised as formula;

/// What macro expansions and polyop's own backends name. Not part of the API.
#[doc(hidden)]
pub mod __private {
    #[cfg(optimised)]
    pub use polyop_ops_macros::inlined;
    #[cfg(not(optimised))]
    pub use polyop_ops_macros::inlined_unoptimised as inlined;

    pub use crate::lanes::literal::Literal;
    pub use crate::lanes::machine::{Machine, Zip};
    pub use crate::lanes::types::{ComplexLanes, FloatLanes, IntLanes, MaskLanes};
}
