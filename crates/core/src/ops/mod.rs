//! The built-in ops. `docs/ops.md` says what each means.
//!
//! An elementwise op `f` has the forms `f`, `f_` (in place), `f_out`, `foreach_f` and `foreach_f_`. A
//! reduction has `f` and `f_out`. A row-wise op or a scan has those, and `f_` if it has one result. Options are set through the type of the op's name, as in
//! `add::with().alpha(2).call(&a, &b)`.

mod activation;
mod arithmetic;
mod arrange;
mod bitwise;
mod closeness;
mod compare;
pub(crate) mod cross;
mod cumulative;
mod elementary;
pub(crate) mod exact_order;
mod extrema;
pub(crate) mod gather;
mod join;
pub(crate) mod matmul;
mod norm;
mod normalize;
mod powers;
mod probabilities;
mod product;
pub(crate) mod random;
mod rounding;
pub(crate) mod scatter;
mod search;
pub(crate) mod select;
pub(crate) mod sequence;
pub(crate) mod sort;
mod squares;
mod sums;
mod ternary;
mod unique;
mod variance;

pub use activation::*;
pub use arithmetic::*;
pub use arrange::{pad, roll, tile, tril, triu};
pub use bitwise::*;
pub use closeness::*;
pub use compare::*;
pub use cross::{cross, cross_out};
pub use cumulative::*;
pub use elementary::*;
pub use extrema::*;
pub use gather::{gather, index_select};
pub use join::{cat, stack};
pub use matmul::{linear, linear_out, matmul, matmul_out};
pub use norm::{dist, dist_out, foreach_norm, norm, norm_out, renorm, renorm_, renorm_out};
pub use normalize::{layer_norm, layer_norm_, layer_norm_out, rms_norm, rms_norm_, rms_norm_out};
pub use probabilities::*;
pub use product::*;
pub use random::{bernoulli, multinomial, multinomial_seeded, rand, randint, randn, randperm};
pub use rounding::*;
pub use scatter::{
    Reduce, bincount, index_add, index_add_, index_copy, index_copy_, scatter, scatter_, scatter_add, scatter_add_,
    scatter_reduce, scatter_reduce_,
};
pub use search::searchsorted;
pub use select::{masked_select, nonzero};
pub(crate) use sequence::copy;
pub use sort::{argsort, median, sort, topk};
pub use sums::*;
pub use ternary::*;
pub use unique::{unique, unique_counts, unique_inverse};
pub use variance::*;

use crate::kernel::Claim;
use crate::table::{Call, Custom};
use crate::{Result, Tensor};

/// The ops that others are built from.
#[doc(hidden)]
pub mod __internal {
    pub use super::cross::cross_components;
    pub use super::exact_order::exact_order;
    pub use super::norm::formulas::*;
    pub use super::normalize::formulas::*;
    pub use super::powers::*;
    pub use super::random::draws::*;
    pub use super::random::formulas::*;
    pub use super::scatter::formulas::*;
    pub use super::search::search;
    pub use super::sequence::{arange, copy, linspace};
}

/// Passes each built-in op, after its kind, to a macro.
#[doc(hidden)]
#[macro_export]
macro_rules! __builtin_ops {
    ($callback:ident) => {
        $crate::__each_op!($callback, pointwise:
            add sub mul div div_trunc div_floor pow remainder fmod minimum maximum neg square conj abs sign
            gcd lcm bitwise_and bitwise_or bitwise_xor bitwise_not
            eq ne lt le gt ge isnan isinf isfinite logical_and logical_or logical_xor logical_not
            sqrt reciprocal exp log sin cos tanh sigmoid angle rsqrt exp2 expm1 log2 log10 log1p
            tan asin acos atan sinh cosh erf atan2 hypot copysign
            ceil floor round trunc clamp lerp where_cond addcmul addcdiv masked_fill nan_to_num isclose complex
            erfc erfinv lgamma digamma asinh acosh atanh logaddexp xlogy relu silu gelu gelu_tanh softplus
            signbit bitwise_left_shift bitwise_right_shift;
            cross_components exact_order arange linspace uniform_blocks normal_blocks
            search random_integers coin_flips integer_weights race_keys race_winners
            pow_same pow_square pow_cube pow_root pow_inverse pow_inverse_square pow_inverse_root
        );
        $crate::__each_op!($callback, reduction:
            sum prod mean logsumexp any all amax amin argmax argmin max min var std_dev var_mean;
            dist_0 dist_1 dist_2 dist_max dist_min dist_p norm_2
        );
        $crate::__each_op!($callback, rowwise: softmax log_softmax; layer_norm_rows rms_norm_rows renorm_2 renorm_p);
        $crate::__each_op!($callback, scan: cumsum cumprod cummax cummin logcumsumexp;);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __each_op {
    ($callback:ident, $kind:ident: $($public:ident)*; $($internal:ident)*) => {
        $($callback!($kind $crate::ops::$public);)*
        $($callback!($kind $crate::ops::__internal::$internal);)*
    };
}

/// Core knows no backend, so the CPU backend registers the built-ins from their list.
macro_rules! registered_by_backends {
    ($kind:ident $op:ty) => {};
}

/// A built-in's methods need no trait.
macro_rules! methods {
    ({ $($of_tensors:tt)* } { $($of_expressions:tt)* }) => {
        impl<S: $crate::Data> $crate::TensorBase<S> {
            $($of_tensors)*
        }
        impl $crate::Expr {
            $($of_expressions)*
        }
    };
}

/// Makes functions whose first argument is a tensor methods too.
macro_rules! forwarded {
    ($($name:ident(&self $(, $argument:ident: $ty:ty)*) -> $result:ty;)*) => {
        $crate::ops::forwarded!(@ Data: $($name(&; $($argument: $ty),*) -> $result;)*);
        impl $crate::Expr {$(
            #[doc = concat!("[`ops::", stringify!($name), "`](fn@crate::ops::", stringify!($name), ") of the result.")]
            pub fn $name(self, $($argument: $ty),*) -> $crate::Result<$result> {
                $name(&self.result()?, $($argument),*)
            }
        )*}
    };
    ($($name:ident(&mut self $(, $argument:ident: $ty:ty)*) -> $result:ty;)*) => {
        $crate::ops::forwarded!(@ DataMut: $($name(&mut; $($argument: $ty),*) -> $result;)*);
    };
    (@ $bound:ident: $($name:ident(&$($mutable:ident)?; $($argument:ident: $ty:ty),*) -> $result:ty;)*) => {
        impl<S: $crate::$bound> $crate::TensorBase<S> {$(
            #[doc = concat!("[`ops::", stringify!($name), "`](fn@crate::ops::", stringify!($name), ") of this tensor.")]
            pub fn $name(&$($mutable)? self, $($argument: $ty),*) -> $crate::Result<$result> {
                $name(self, $($argument),*)
            }
        )*}
    };
}

pub(crate) use {forwarded, methods, registered_by_backends};

/// The table's entry for an op that runs on the backends which make some claims.
const fn entry(
    name: &'static str,
    parameters: &'static str,
    claims: &'static [Claim],
    call: fn(&mut Call<'_>) -> Result<Vec<Tensor>>,
) -> Custom {
    Custom::new(name, parameters, call).claims(claims)
}
