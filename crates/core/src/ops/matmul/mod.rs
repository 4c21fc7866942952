//! Matrix products: their shapes and dtypes, and what is built around the stub.

mod call;

pub use call::{MATMUL, MatmulCall};

use super::{add_, add_out, entry, forwarded, sub_out};
use crate::dtype::promotion::Promotion;
use crate::error::{Result, ensure, error, named};
use crate::kernel::Claim;
use crate::layout::{Layout, Shape, broadcast};
use crate::operand::{Input, Target};
use crate::table::{Call, Custom, Form, required};
use crate::{
    AsOperand, Category, DType, Data, Destination, Operand, Tensor, TensorBase, TensorView, TensorViewMut, register_op,
};

/// A product whose arguments have been checked.
struct Product<'a> {
    /// Each has two or more dims.
    factors: [TensorView<'a>; 2],
    /// Whether each was given as a vector.
    are_vectors: [bool; 2],
    bias: Option<Operand<'a>>,
    shape: Shape,
    dtype: DType,
}

impl<'a> Product<'a> {
    fn matmul(a: TensorView<'a>, b: TensorView<'a>) -> Result<Self> {
        let (left, right) = (a.shape(), b.shape());
        ensure!(a.rank() > 0 && b.rank() > 0, Shape, "shapes {left:?} and {right:?} must each have a dim; use `mul`");
        let (columns, rows) = (left[left.len() - 1], right[right.len().saturating_sub(2)]);
        ensure!(
            columns == rows,
            Shape,
            "shapes {left:?} and {right:?} cannot be multiplied: the first has {columns} columns, and the second {rows} rows"
        );
        Self::new(a, b, Operand::NONE)
    }

    fn linear(x: TensorView<'a>, weight: TensorView<'a>, bias: Operand<'a>) -> Result<Self> {
        ensure!(
            matches!(weight.rank(), 1 | 2) && x.shape().last() == weight.shape().last(),
            Shape,
            "the input has shape {:?} and the weight {:?}, but they must be [.., in] and [out, in]",
            x.shape(),
            weight.shape()
        );
        Self::new(x, weight.t()?, bias)
    }

    fn new(a: TensorView<'a>, b: TensorView<'a>, bias: Operand<'a>) -> Result<Self> {
        let (left, right, mut promotion) = (a.shape(), b.shape(), Promotion::default());
        let mut shape = Shape::from_slice(&left[..left.len().saturating_sub(2)]);
        ensure!(
            broadcast(&mut shape, &right[..right.len().saturating_sub(2)]).is_ok(),
            Shape,
            "the batches of shapes {left:?} and {right:?} do not broadcast"
        );
        shape.extend(left.iter().rev().nth(1).into_iter().chain(right[1..].last()).copied());
        for tensor in [&a.raw, &b.raw].into_iter().chain(bias.tensor()) {
            a.device().check_same(&tensor.device)?;
            promotion.tensor(tensor.dtype, tensor.shape().len())?;
        }
        match bias.0 {
            Input::Tensor(bias) => {
                let (fits, own) = (bias.layout.clone().expand(&shape).is_ok(), bias.shape());
                ensure!(fits, Shape, "the bias has shape {own:?}, but the product has shape {shape:?}");
            }
            Input::Scalar(bias) => promotion.scalar(bias),
            Input::Dest => return Err(error!(Argument, "the bias cannot be `Dest`")),
            Input::Absent => {}
        }
        let dtype = promotion.result().expect("there are tensors");
        ensure!(dtype != DType::Bool, DType, "both factors are bool; `cast` one to count, and compare that with 0");
        if let Input::Scalar(bias) = bias.0 {
            bias.check_fits(dtype)?;
        }
        let are_vectors = [&a, &b].map(|factor| factor.rank() == 1);
        let factors =
            [if are_vectors[0] { a.unsqueeze(0)? } else { a }, if are_vectors[1] { b.unsqueeze(1)? } else { b }];
        Ok(Self {
            factors,
            are_vectors,
            bias: Some(bias).filter(|bias| !matches!(bias.0, Input::Absent)),
            shape,
            dtype,
        })
    }

    /// The dtype of the sums. An unsigned integer wraps as a signed one does.
    fn compute(&self) -> DType {
        match self.dtype.compute() {
            DType::U32 => DType::I32,
            DType::U64 => DType::I64,
            other => other,
        }
    }

    /// A new tensor of the result's shape, which `write` must overwrite whole.
    fn written(&self, dtype: DType, write: impl FnOnce(Target<'_>) -> Result<()>) -> Result<Tensor> {
        // SAFETY: each caller writes every element, and the tensor is dropped if that fails.
        let mut result = unsafe { Tensor::unwritten(&self.shape, dtype, self.factors[0].device())? };
        write(result.target()?)?;
        Ok(result)
    }

    fn call(&self) -> Result<Tensor> {
        self.written(self.dtype, |out| self.write(out))
    }

    fn call_out(&self, out: Target<'_>) -> Result<()> {
        let (have, want, stored, dtype) = (out.raw().shape(), &self.shape[..], out.raw().dtype, self.dtype);
        self.factors[0].device().check_same(&out.raw().device)?;
        ensure!(have == want, Shape, "the destination has shape {have:?}, but the result has shape {want:?}");
        stored.check_holds(dtype)?;
        self.write(out)
    }

    fn write(&self, out: Target<'_>) -> Result<()> {
        let (compute, is_integer) = (self.compute(), self.dtype.category() == Category::Int);
        // Integers wrap to the result's dtype before they are converted again.
        let summed = if is_integer { self.dtype } else { compute };
        if out.raw().dtype == compute && summed == compute {
            self.sum(out.reborrow())?;
            return self.bias.map_or(Ok(()), |bias| add_(&mut TensorViewMut::of(out), bias));
        }
        let (sums, out) = (self.written(compute, |sums| self.sum(sums))?.cast(summed)?, &mut TensorViewMut::of(out));
        match self.bias {
            Some(bias) => add_out(&sums, bias, out),
            None => out.copy_(&sums),
        }
    }

    /// Writes the product without the bias, in its compute dtype.
    fn sum(&self, out: Target<'_>) -> Result<()> {
        let ([a, b], dtype) = (&self.factors, out.raw().dtype);
        if dtype.category() != Category::Complex {
            return self.sum_real(out, [a, b]);
        }
        let (a, b, mut out) = (a.cast(dtype)?, b.cast(dtype)?, TensorViewMut::of(out));
        let [a, b] = [[a.real()?, a.imag()?], [b.real()?, b.imag()?]];
        let part = |i: usize, j: usize| self.written(dtype.real(), |sums| self.sum_real(sums, [&a[i], &b[j]]));
        let [real, minus, first, second] = [part(0, 0)?, part(1, 1)?, part(0, 1)?, part(1, 0)?];
        sub_out(real, minus, &mut out.view_mut()?.real()?)?;
        add_out(first, second, &mut out.view_mut()?.imag()?)
    }

    fn sum_real(&self, out: Target<'_>, [a, b]: [&TensorView<'_>; 2]) -> Result<()> {
        if a.numel() == 0 || b.numel() == 0 {
            return TensorViewMut::of(out).fill_(0);
        }
        let with_dim = |layout: Layout, is_missing, dim| if is_missing { layout.unsqueeze(dim) } else { Ok(layout) };
        let layout = with_dim(with_dim(out.raw().layout.clone(), self.are_vectors[1], -1)?, self.are_vectors[0], -2)?;
        let matrices = out.raw().with_layout(layout);
        // SAFETY: these are the elements of `out`, which is not used otherwise.
        call::run(unsafe { Target::new(&matrices) }, [&a.raw, &b.raw])
    }
}

/// The matrix product of `a` and `b`. Their last two dims are matrices, and the others are a batch that broadcasts. A
/// vector counts as one row on the left and as one column on the right, and the result lacks that dim.
///
/// A row of the result has the same bits on every device, in any batch and for any layout of the factors.
///
/// ```
/// # use polyop::prelude::*;
/// let a = Tensor::from_vec(vec![1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
/// assert_eq!(a.matmul(&a.t()?)?.to_vec::<f32>()?, [5.0, 11.0, 11.0, 25.0]);
/// # Ok::<(), polyop::Error>(())
/// ```
#[doc(alias("mm", "bmm", "mv", "dot", "gemm", "broadcast_matmul"))]
pub fn matmul(a: &TensorBase<impl Data>, b: &TensorBase<impl Data>) -> Result<Tensor> {
    named("matmul", || Product::matmul(a.view(), b.view())?.call())
}

/// [`matmul`], written to `out`.
pub fn matmul_out(a: &TensorBase<impl Data>, b: &TensorBase<impl Data>, out: &mut impl Destination) -> Result<()> {
    named("matmul", || Product::matmul(a.view(), b.view())?.call_out(out.target()?))
}

/// The product of `x` and the transpose of `weight`, plus `bias`. The weight has shape `[out, in]`. The bias may be `None`,
/// and is added before the result is rounded to its dtype.
#[doc(alias("addmm", "dense"))]
pub fn linear(x: &TensorBase<impl Data>, weight: &TensorBase<impl Data>, bias: impl AsOperand) -> Result<Tensor> {
    named("linear", || Product::linear(x.view(), weight.view(), bias.operand())?.call())
}

/// [`linear`], written to `out`.
pub fn linear_out(
    x: &TensorBase<impl Data>,
    weight: &TensorBase<impl Data>,
    bias: impl AsOperand,
    out: &mut impl Destination,
) -> Result<()> {
    named("linear", || Product::linear(x.view(), weight.view(), bias.operand())?.call_out(out.target()?))
}

forwarded! {
    matmul(&self, b: &TensorBase<impl Data>) -> Tensor;
    linear(&self, weight: &TensorBase<impl Data>, bias: impl AsOperand) -> Tensor;
}

const fn product_entry(
    name: &'static str,
    parameters: &'static str,
    call: fn(&mut Call<'_>) -> Result<Vec<Tensor>>,
) -> Custom {
    entry(name, parameters, &[Claim::Products], call)
        .forms(&[Form::New, Form::Out])
        .dtypes(|dtype| dtype != DType::Bool)
}

register_op!(
    "The matrix product of `a` and `b`.",
    product_entry("matmul", "a, b", |call| {
        let [a, b, out] = call.arguments(["a", "b", "out"])?;
        let (a, b) = (required(a, "a")?.tensor()?, required(b, "b")?.tensor()?);
        match out {
            Some(out) => matmul_out(&a, &b, out.tensor_mut()?).map(|()| Vec::new()),
            None => Ok(vec![matmul(&a, &b)?]),
        }
    })
);
register_op!(
    "The product of `x` and the transpose of `weight`, plus `bias`.",
    product_entry("linear", "x, weight, bias?", |call| {
        let [x, weight, bias, out] = call.arguments(["x", "weight", "bias", "out"])?;
        let (x, weight) = (required(x, "x")?.tensor()?, required(weight, "weight")?.tensor()?);
        let bias = bias.map_or(Ok(Operand::NONE), |bias| bias.operand())?;
        match out {
            Some(out) => linear_out(&x, &weight, bias, out.tensor_mut()?).map(|()| Vec::new()),
            None => Ok(vec![linear(&x, &weight, bias)?]),
        }
    })
);
