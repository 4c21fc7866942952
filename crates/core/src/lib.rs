//! The part of polyop that all backends share: tensors, the checking and planning of calls, and each op's formula.
//!
//! It knows no backend, so it can run nothing by itself. Depend on `polyop` instead.

// The macros name `::polyop`, in here as in a user's crate.
extern crate self as polyop;

mod call;
mod device;
mod dispatch;
mod dtype;
mod error;
mod formula;
mod host;
mod iter;
pub mod lanes;
mod layout;
mod math;
mod operand;
pub mod ops;
mod pointwise;
mod rows;
pub mod table;
mod tensor;
pub mod testing;
pub mod trace;

pub use device::{Device, DeviceChoice, MemoryStats};
pub use dtype::{Category, DType, Element, Scalar, c64, c128};
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use layout::{INFER, MAX_RANK};
pub use operand::{AsOperand, AsOperandList, Dest, Destination, Operand};
pub use ops::random::Generator;
#[cfg(optimised)]
pub use polyop_ops_macros::formula;
#[cfg(not(optimised))]
pub use polyop_ops_macros::formula_unoptimised as formula;
pub use polyop_ops_macros::{pointwise, reduction, rowwise, scan};
pub use rows::dims::{Dims, IntoDims, keepdim};
pub use tensor::{Borrowed, BorrowedMut, Data, DataMut, Expr, Owned, Tensor, TensorBase, TensorView, TensorViewMut};

/// For hand-written kernels and new backends.
pub mod kernel {
    pub use crate::call::{Followers, OpCall};
    pub use crate::device::{Backend, Claim, Driver};
    pub use crate::dispatch::DispatchStub;
    pub use crate::formula::slots::{Elements, Slot, Source};
    pub use crate::iter::{Access, IterBuilder, IterOperand, Row, TensorIterator};
    pub use crate::ops::cross::{CROSS, cross_by_components};
    pub use crate::ops::gather::GATHER;
    pub use crate::ops::matmul::{MATMUL, MatmulCall};
    pub use crate::ops::scatter::{SCATTER, ScatterCall};
    pub use crate::ops::select::{COMPACT, CompactCall};
    pub use crate::ops::sort::{SORT, SortCall};
    pub use crate::pointwise::{POINTWISE, PointwiseCall, PointwiseKernel, PointwiseOp};
    pub use crate::rows::order::{self, MAX_RUN};
    pub use crate::rows::reduction::{REDUCTION, ReductionCall, ReductionKernel, ReductionOp};
    pub use crate::rows::rowwise::RowwiseOp;
    pub use crate::rows::scan::{SCAN, ScanCall, ScanKernel, ScanOp};
    pub use crate::rows::steps::Stage;
    pub use crate::{dispatch_dtype, register_backend, register_kernel, register_op};
}

/// What macro expansions and polyop's own backends name. Not part of the API.
#[doc(hidden)]
pub mod __private {
    #[cfg(optimised)]
    pub use polyop_ops_macros::inlined;
    #[cfg(not(optimised))]
    pub use polyop_ops_macros::inlined_unoptimised as inlined;
    pub use {inventory, linkme};

    pub use crate::__schema as schema;
    pub use crate::call::unpack;
    pub use crate::device::cached::Cached;
    pub use crate::device::pool::Pool;
    pub use crate::dispatch::Registration;
    pub use crate::dtype::element::ToOdd;
    pub use crate::dtype::keys::{flipped_bits, infinity_bits};
    pub use crate::dtype::limits::{Limit, Setting};
    pub use crate::dtype::unsupported_dtype;
    pub use crate::formula::io::{
        Formula, Io, Items, Value, load_optional, load_run, load_state, state_of, store_state,
    };
    pub use crate::formula::signature::{Flags, Mode, Param, Role, Signature};
    pub use crate::formula::tracing::{trace, trace_bits};
    pub use crate::host::{UsualFloats, pool_threads};
    pub use crate::lanes::literal::Literal;
    pub use crate::lanes::lookup::{Entries, of as lookup_of};
    pub use crate::lanes::machine::{Machine, Zip};
    pub use crate::lanes::run::from_fn as run_of;
    pub use crate::lanes::types::{ComplexLanes, FloatLanes, IntLanes, MaskLanes};
    pub use crate::operand::targets;
    pub use crate::ops::exact_order::exactly_ordered;
    pub(crate) use crate::ops::{methods, registered_by_backends as register};
    pub use crate::rows::rowwise::{ROWWISE, RowwiseCall, RowwiseKernel};
    pub use crate::rows::steps::Stages;
    pub use crate::trace::Summary;
    pub use crate::trace::recorder::Tracer;
}
