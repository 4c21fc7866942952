//! Norms and distances. None overflows or underflows where its result fits.

pub(crate) mod formulas;

use formulas::{dist_0, dist_1, dist_2, dist_max, dist_min, dist_p, norm_2, renorm_2, renorm_p};
use smallvec::{SmallVec, smallvec};

use crate::call::collect;
use crate::error::{Result, ensure, named};
use crate::kernel::ReductionOp;
use crate::layout::wrap_dim;
use crate::operand::{Input, Target};
use crate::table::call::dims;
use crate::table::{Argument, Call, Custom, Form, required};
use crate::{AsOperand, AsOperandList, Category, DType, Data, DataMut, Dest, Destination, Dims, Operand, Scalar};
use crate::{Tensor, TensorBase, register_op};

/// The reduction for `p`, and its operands.
fn distance<'a>(
    a: Operand<'a>,
    b: Operand<'a>,
    p: Scalar,
) -> Result<(&'static ReductionOp, SmallVec<[Operand<'a>; 3]>)> {
    let op = match p.real("p")? {
        0.0 => dist_0::op(),
        1.0 => dist_1::op(),
        2.0 if matches!(b.0, Input::Scalar(Scalar::Bool(false))) => return Ok((norm_2::op(), smallvec![a])),
        2.0 => dist_2::op(),
        f64::INFINITY => dist_max::op(),
        f64::NEG_INFINITY => dist_min::op(),
        other => {
            ensure!(!other.is_nan(), Argument, "`p` is NaN");
            return Ok((dist_p::op(), smallvec![a, b, Operand(Input::Scalar(p))]));
        }
    };
    Ok((op, smallvec![a, b]))
}

const ORIGIN: Operand<'static> = Operand(Input::Scalar(Scalar::Bool(false)));

fn measure<'a>(a: Operand<'a>, b: Operand<'a>, p: Scalar, dims: &Dims, out: &[Target<'a>]) -> Result<Vec<Tensor>> {
    let (op, operands) = distance(a, b, p)?;
    collect(&op.signature, out.len(), |results| op.apply(&operands, dims, out, results))
}

/// The vector `p`-norm over `dims`. `p` is any real number: 0 counts the nonzero elements, and the
/// infinities give the greatest and least magnitude.
pub fn norm(x: impl AsOperand, p: impl Into<Scalar>, dims: impl crate::IntoDims) -> Result<Tensor> {
    named("norm", || Ok(measure(x.operand(), ORIGIN, p.into(), &dims.into(), &[])?.remove(0)))
}

/// [`norm`], written to `out`.
pub fn norm_out(
    x: impl AsOperand,
    p: impl Into<Scalar>,
    dims: impl crate::IntoDims,
    out: &mut impl Destination,
) -> Result<()> {
    named("norm", || measure(x.operand(), ORIGIN, p.into(), &dims.into(), &[out.target()?]).map(drop))
}

/// The `p`-norm of all of `a - b`, which is never stored.
pub fn dist(a: impl AsOperand, b: impl AsOperand, p: impl Into<Scalar>) -> Result<Tensor> {
    named("dist", || Ok(measure(a.operand(), b.operand(), p.into(), &Dims::from(..), &[])?.remove(0)))
}

/// [`dist`], written to `out`.
pub fn dist_out(a: impl AsOperand, b: impl AsOperand, p: impl Into<Scalar>, out: &mut impl Destination) -> Result<()> {
    named("dist", || measure(a.operand(), b.operand(), p.into(), &Dims::from(..), &[out.target()?]).map(drop))
}

/// The `p`-norm of each tensor in a list, as 0-dim tensors.
pub fn foreach_norm(list: impl AsOperandList, p: impl Into<Scalar>) -> Result<Vec<Tensor>> {
    named("foreach_norm", || {
        ensure!(list.list_len().is_some(), Argument, "the operand must be a list");
        let (op, operands) = distance(ORIGIN, ORIGIN, p.into())?;
        let mut lists: Vec<&dyn AsOperandList> = operands.iter().map(|operand| operand as _).collect();
        lists[0] = &list;
        Ok(crate::call::list::apply(op, &lists, &[])?.remove(0))
    })
}

/// Runs `renorm` on an operand of this shape.
fn limit<'a>(
    (x, shape): (Operand<'a>, &[usize]),
    (p, dim, maxnorm): (Scalar, isize, Scalar),
    out: &[Target<'a>],
) -> Result<Vec<Tensor>> {
    let (p, maxnorm) = (p.real("p")?, maxnorm.real("maxnorm")?);
    ensure!(p > 0.0, Argument, "`p` is {p}, but must be above 0");
    ensure!(maxnorm >= 0.0, Argument, "`maxnorm` is {maxnorm}, but must be at least 0");
    ensure!(shape.len() >= 2, Shape, "shape {shape:?} has no slices to measure: it needs at least 2 dimensions");
    let axis = wrap_dim(dim, shape.len())?;
    let others: Vec<_> = (0..shape.len() as isize).filter(|&other| other != axis as isize).collect();
    let [order, maxnorm] = [p, maxnorm].map(|number| Operand(Input::Scalar(number.into())));
    let (op, operands) =
        if p == 2.0 { (renorm_2::op(), &[x, maxnorm][..]) } else { (renorm_p::op(), &[x, order, maxnorm][..]) };
    collect(&op.signature, out.len(), |results| op.apply(operands, &others.into(), out, results))
}

/// Scales each slice along `dim` whose `p`-norm exceeds `maxnorm` by `maxnorm / (norm + 1e-7)`.
pub fn renorm(
    x: &TensorBase<impl Data>,
    p: impl Into<Scalar>,
    dim: isize,
    maxnorm: impl Into<Scalar>,
) -> Result<Tensor> {
    named("renorm", || Ok(limit((x.operand(), x.shape()), (p.into(), dim, maxnorm.into()), &[])?.remove(0)))
}

/// [`renorm`] in place.
pub fn renorm_(
    x: &mut TensorBase<impl DataMut>,
    p: impl Into<Scalar>,
    dim: isize,
    maxnorm: impl Into<Scalar>,
) -> Result<()> {
    named("renorm", || {
        let target = x.target()?;
        limit((Dest.operand(), target.raw().shape()), (p.into(), dim, maxnorm.into()), &[target]).map(drop)
    })
}

/// [`renorm`], written to `out`.
pub fn renorm_out(
    x: &TensorBase<impl Data>,
    p: impl Into<Scalar>,
    dim: isize,
    maxnorm: impl Into<Scalar>,
    out: &mut impl Destination,
) -> Result<()> {
    named("renorm", || limit((x.operand(), x.shape()), (p.into(), dim, maxnorm.into()), &[out.target()?]).map(drop))
}

impl<S: Data> TensorBase<S> {
    /// The vector `p`-[`norm`] over `dims`.
    pub fn norm(&self, p: impl Into<Scalar>, dims: impl crate::IntoDims) -> Result<Tensor> {
        norm(self, p, dims)
    }

    /// The `p`-norm of all of `self - other`.
    pub fn dist(&self, other: impl AsOperand, p: impl Into<Scalar>) -> Result<Tensor> {
        dist(self, other, p)
    }

    /// Limits the `p`-norm of each slice along `dim`; see [`renorm`].
    pub fn renorm(&self, p: impl Into<Scalar>, dim: isize, maxnorm: impl Into<Scalar>) -> Result<Tensor> {
        renorm(self, p, dim, maxnorm)
    }
}

impl<S: DataMut> TensorBase<S> {
    /// [`renorm`] in place.
    pub fn renorm_(&mut self, p: impl Into<Scalar>, dim: isize, maxnorm: impl Into<Scalar>) -> Result<()> {
        renorm_(self, p, dim, maxnorm)
    }
}

const fn entry(
    name: &'static str,
    parameters: &'static str,
    forms: &'static [Form],
    call: fn(&mut Call<'_>) -> Result<Vec<Tensor>>,
) -> Custom {
    let inexact = |dtype: DType| dtype.category() >= Category::Float;
    Custom::new(name, parameters, call)
        .forms(forms)
        .dtypes(inexact)
        .backends(|backend| dist_2::op().stub().supports(backend))
}

fn measure_by_name(
    a: Operand<'_>,
    b: Operand<'_>,
    p: Option<&mut Argument<'_>>,
    dims: &Dims,
    out: Option<&mut Argument<'_>>,
) -> Result<Vec<Tensor>> {
    let out = out.map(|out| out.tensor_mut()?.target()).transpose()?;
    measure(a, b, p.map_or(Ok(2.into()), |p| p.scalar())?, dims, out.as_slice())
}

register_op!(
    "The vector `p`-norm.",
    entry("norm", "x; p=2, dim, keepdim=false", &[Form::New, Form::Out, Form::Foreach], |call| {
        if call.form() == Form::Foreach {
            let [list, p] = call.arguments(["x", "p"])?;
            let list = required(list, "x")?.operands()?;
            return foreach_norm(list, p.map_or(Ok(2.into()), |p| p.scalar())?);
        }
        let [x, p, out, dim, keep] = call.arguments(["x", "p", "out", "dim", "keepdim"])?;
        measure_by_name(required(x, "x")?.operand()?, ORIGIN, p, &dims(dim, keep)?, out)
    })
);

register_op!(
    "The `p`-norm of `a - b`.",
    entry("dist", "a, b; p=2", &[Form::New, Form::Out], |call| {
        let [a, b, p, out] = call.arguments(["a", "b", "p", "out"])?;
        measure_by_name(required(a, "a")?.operand()?, required(b, "b")?.operand()?, p, &Dims::from(..), out)
    })
);

register_op!(
    "Limits the `p`-norm of each slice along `dim`.",
    entry("renorm", "x; p, dim, maxnorm", &[Form::New, Form::Out, Form::InPlace], |call| {
        let in_place = call.form() == Form::InPlace;
        let [x, p, dim, maxnorm, out] = call.arguments(["x", "p", "dim", "maxnorm", "out"])?;
        let (x, p, maxnorm) = (required(x, "x")?, required(p, "p")?.scalar()?, required(maxnorm, "maxnorm")?.scalar()?);
        let dim = required(dim, "dim")?.int()?;
        match out {
            Some(out) => renorm_out(&x.tensor()?, p, dim, maxnorm, out.tensor_mut()?)?,
            None if in_place => renorm_(x.tensor_mut()?, p, dim, maxnorm)?,
            None => return Ok(vec![renorm(&x.tensor()?, p, dim, maxnorm)?]),
        }
        Ok(Vec::new())
    })
);
