//! A tensor library in which a whole program gives the same bits on any CPU and any GPU. Start with the
//! [tutorial](guide::tutorial).
//!
//! You write an op once, as a few lines of Rust. It runs with SIMD and threads on the CPU and as a
//! generated kernel on the GPU, for every dtype and layout.
//!
//! ```
//! use polyop::prelude::*;
//!
//! /// `x * sigmoid(beta * x)`.
//! #[pointwise]
//! fn swish<T: Float>(x: T, beta: T) -> T {
//!     x * (beta * x).sigmoid()
//! }
//!
//! let x = Tensor::from_vec(vec![0.0_f32, 100.0], [2])?.to(&Device::best())?;
//! assert_eq!(swish(&x, 1.7)?.to_vec::<f32>()?, [0.0, 100.0]);
//! # Ok::<(), polyop::Error>(())
//! ```
//!
//! - [`TensorBase`] lists the methods of [`Tensor`] and its views; [`ops`] has the ops as functions.
//! - [`pointwise`], [`reduction`], [`rowwise`] and [`scan`] define ops from formulas, which are written on [`lanes`].
//! - [`kernel`] is for hand-written kernels and new backends, and [`table`] for calls by name.

/// Turns a formula into an elementwise op for every device, dtype and layout.
///
/// A function `f` becomes `f`, `f_` (in place), `f_out`, `foreach_f` and `foreach_f_`,
/// an entry in the op [`table`], and a type `f` that holds the options and the formula.
///
/// ```
/// use polyop::prelude::*;
///
/// /// `x` where it is positive, else `slope * x`.
/// #[pointwise]
/// fn leaky_relu<T: Float>(x: T, #[option(default = 0.01)] slope: T) -> T {
///     x.gt(0.0).select(x, slope * x)
/// }
///
/// let mut x = Tensor::from_vec(vec![-2.0_f32, 3.0], [2])?;
/// assert_eq!(leaky_relu(&x)?.to_vec::<f32>()?, [-0.02, 3.0]);
/// leaky_relu::with().slope(0.5).call_(&mut x)?;
/// assert_eq!(x.to_vec::<f32>()?, [-1.0, 3.0]);
/// # Ok::<(), polyop::Error>(())
/// ```
///
/// [`guide::writing_ops`] has the rest: several results, `&mut` operands, a formula for each kind of dtype.
pub use polyop_core::pointwise;

/// Turns a module with `map`, `combine` and `finish` into a reduction for every device, dtype and layout.
///
/// ```
/// use polyop::prelude::*;
///
/// /// The dot product.
/// #[reduction]
/// mod dot {
///     fn map<T: Number>(a: T, b: T) -> T {
///         a * b
///     }
///     fn combine<T: Number>(a: T, b: T) -> T {
///         a + b
///     }
///     fn finish<T: Number>(total: T) -> T {
///         total
///     }
/// }
///
/// let matrix = Tensor::from_vec(vec![1, 2, 3, 4], [2, 2])?;
/// let vector = Tensor::from_vec(vec![10, 1], [2])?;
/// assert_eq!(dot(&matrix, &vector, -1)?.to_vec::<i32>()?, [12, 34]);
/// # Ok::<(), polyop::Error>(())
/// ```
///
/// [`guide::writing_ops`] has the rest.
pub use polyop_core::reduction;

/// Turns a module with `map`, `combine` and `apply` into an op that reduces each row, and then gives each of its elements
/// a result.
///
/// ```
/// use polyop::prelude::*;
///
/// /// Each element's share of its row's total.
/// #[rowwise]
/// mod share {
///     fn map<T: Float>(x: T) -> T {
///         x
///     }
///     fn combine<T: Float>(a: T, b: T) -> T {
///         a + b
///     }
///     fn apply<T: Float>(total: T, x: T) -> T {
///         x / total
///     }
/// }
///
/// let x = Tensor::from_vec(vec![1.0_f32, 3.0, 2.0, 2.0], [2, 2])?;
/// assert_eq!(share(&x, -1)?.to_vec::<f32>()?, [0.25, 0.75, 0.5, 0.5]);
/// # Ok::<(), polyop::Error>(())
/// ```
///
/// [`guide::writing_ops`] has the rest.
pub use polyop_core::rowwise;

/// Turns a module with `map`, `combine` and `finish` into a scan, which gives each element the result of its row up to
/// there. `combine` need not commute: its first state comes before its second.
///
/// ```
/// use polyop::prelude::*;
///
/// /// The latest element that is not NaN.
/// #[scan]
/// mod fill_forward {
///     fn map<T: Float>(x: T) -> T {
///         x
///     }
///     fn combine<T: Float>(earlier: T, later: T) -> T {
///         later.is_nan().select(earlier, later)
///     }
///     fn finish<T: Float>(latest: T) -> T {
///         latest
///     }
/// }
///
/// let x = Tensor::from_vec(vec![1.0, f32::NAN, 3.0], [3])?;
/// assert_eq!(fill_forward(&x, 0)?.to_vec::<f32>()?, [1.0, 1.0, 3.0]);
/// assert_eq!(fill_forward::with().reverse(true).call(&x, 0)?.to_vec::<f32>()?, [1.0, 3.0, 3.0]);
/// # Ok::<(), polyop::Error>(())
/// ```
///
/// [`guide::writing_ops`] has the rest.
pub use polyop_core::scan;

/// Marks a helper function that formulas call.
///
/// It lets constants stand on the left of lanes, as in `1.0 - x`, and forces the function and its closures
/// inline. An unmarked helper is correct, but may lose the SIMD instructions and run many times slower.
pub use polyop_core::formula;
pub use polyop_core::{
    AsOperand, AsOperandList, Borrowed, BorrowedMut, Category, DType, Data, DataMut, Dest, Destination, Device,
    DeviceChoice, Dims, Element, Error, ErrorKind, Expr, Generator, INFER, IntoDims, MAX_RANK, MemoryStats, Operand,
    Owned, Result, Scalar, Tensor, TensorBase, TensorView, TensorViewMut, bf16, c64, c128, f16, keepdim, kernel, lanes,
    ops, table, testing, trace,
};

#[cfg(any(feature = "npy", feature = "safetensors"))]
#[doc(inline)]
pub use polyop_files as files;
pub mod interop;
mod warm_up;

pub use warm_up::warm_up;
pub mod guide;

/// The CPU backend.
pub mod cpu {
    pub use polyop_cpu::{for_each_row, simd_level};
}

/// The CUDA backend.
#[cfg(feature = "cuda")]
pub mod cuda {
    pub use polyop_cuda::{KernelStats, adopt_stream, kernel_stats, make_stream_wait, stream, wait_for_stream};
}

/// The Vulkan backend.
#[cfg(feature = "vulkan")]
pub mod vulkan {
    #[doc(hidden)]
    pub use polyop_vulkan::__private;
    pub use polyop_vulkan::{Replacements, replacements};
}

/// What most programs need: `use polyop::prelude::*`.
pub mod prelude {
    pub use crate::lanes::{Complex, Fault, Float, Inexact, Int, Lookup, Mask, Number, Ordered, Run, repeat};
    pub use crate::{
        DType, Data, DataMut, Dest, Device, Generator, INFER, Tensor, TensorBase, TensorView, TensorViewMut,
    };
    pub use crate::{formula, keepdim, ops, pointwise, reduction, rowwise, scan};
}

/// How this copy of polyop was built.
pub mod build {
    /// Its version.
    pub const VERSION: &str = env!("CARGO_PKG_VERSION");
    /// The target triple.
    pub const TARGET: &str = env!("POLYOP_TARGET");
    /// The compiler's version.
    pub const COMPILER: &str = env!("POLYOP_COMPILER");
    /// Cargo's `opt-level`.
    pub const OPT_LEVEL: &str = env!("POLYOP_OPT_LEVEL");
}

/// What macro expansions name. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use polyop_core::__private::*;
    pub use polyop_cpu::__register as register;

    pub use crate::__methods as methods;
}

/// A user's op gets no methods of tensors: a later built-in of the same name would silently take their place.
#[doc(hidden)]
#[macro_export]
macro_rules! __methods {
    ($($methods:tt)*) => {};
}
