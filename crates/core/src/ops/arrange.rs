//! New arrangements of a tensor's elements, made of views and copies.

use super::{cat, entry, forwarded};
use crate::error::{Result, ensure, error, named};
use crate::layout::{Shape, wrap_dim};
use crate::table::{Argument, Call, required};
use crate::{DType, Data, Scalar, Tensor, TensorBase, TensorView, register_op};

/// `x` with zeros where `is_outside` holds for the column and for the row plus `diagonal`.
fn triangle(
    x: &TensorBase<impl Data>,
    diagonal: isize,
    is_outside: fn(&Tensor, Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let &[.., rows, columns] = x.shape() else {
        return Err(error!(Shape, "shape {:?} has no rows and columns; it needs two dims or more", x.shape()));
    };
    if x.numel() == 0 {
        return x.zeros_like();
    }
    let diagonal = diagonal.clamp(-(rows as isize), columns as isize);
    let count = |start: isize, len: usize| Tensor::arange(start, start + len as isize, 1, DType::I64, x.device());
    x.masked_fill(is_outside(&count(0, columns)?, count(diagonal, rows)?.into_unsqueeze(1)?)?, false)
}

/// The lower triangle of the matrices in the last two dimensions, and zeros above it. A positive `diagonal` keeps so many
/// more diagonals, and a negative one fewer.
///
/// ```
/// # use polyop::prelude::*;
/// let causal = Tensor::ones([2, 3], DType::U8, &Device::cpu())?.tril(0)?;
/// assert_eq!(causal.to_vec::<u8>()?, [1, 0, 0, 1, 1, 0]);
/// # Ok::<(), polyop::Error>(())
/// ```
pub fn tril(x: &TensorBase<impl Data>, diagonal: isize) -> Result<Tensor> {
    named("tril", || triangle(x, diagonal, |column, edge| column.gt(edge)))
}

/// The upper triangle of the matrices in the last two dimensions, and zeros below it. A positive `diagonal` keeps so many
/// fewer diagonals, and a negative one more.
pub fn triu(x: &TensorBase<impl Data>, diagonal: isize) -> Result<Tensor> {
    named("triu", || triangle(x, diagonal, |column, edge| column.lt(edge)))
}

/// `x` shifted by each of `shifts` along each of `dims`. What leaves at the end comes back at the start. With no dims,
/// one shift moves all elements in row-major order.
#[doc(alias = "rotate_right")]
pub fn roll(x: &TensorBase<impl Data>, shifts: impl AsRef<[isize]>, dims: impl AsRef<[isize]>) -> Result<Tensor> {
    named("roll", || {
        let (shifts, dims) = (shifts.as_ref(), dims.as_ref());
        if let ([shift], []) = (shifts, dims) {
            return rolled(&x.flatten(..)?.view(), *shift, 0)?.reshape(x.shape());
        }
        ensure!(shifts.len() == dims.len(), Argument, "the shifts {shifts:?} do not match the dims {dims:?}");
        let mut moves = shifts.iter().zip(dims);
        let first = moves.next().map_or_else(|| x.to_tensor(), |(&shift, &dim)| rolled(&x.view(), shift, dim))?;
        moves.try_fold(first, |x, (&shift, &dim)| rolled(&x.view(), shift, dim))
    })
}

fn rolled(x: &TensorView<'_>, shift: isize, dim: isize) -> Result<Tensor> {
    let len = x.shape().get(wrap_dim(dim, x.rank())?).copied().unwrap_or(0);
    if len == 0 {
        return x.to_tensor();
    }
    let (front, back) = x.split_at(dim, len - shift.rem_euclid(len as isize) as usize)?;
    cat(&[back, front], dim)
}

/// `x` repeated so often along each dimension. More `repeats` than dimensions add dimensions in front, and fewer leave
/// the first dimensions as they are. Its name in the op table is `repeat`.
#[doc(alias = "repeat")]
pub fn tile(x: &TensorBase<impl Data>, repeats: impl AsRef<[usize]>) -> Result<Tensor> {
    named("tile", || {
        let (repeats, rank) = (repeats.as_ref(), repeats.as_ref().len().max(x.rank()));
        let padded = |lens: &[usize]| [&vec![1; rank - lens.len()], lens].concat();
        let pairs: Vec<_> = padded(repeats).into_iter().zip(padded(x.shape())).collect();
        let shape: Shape = pairs.iter().map(|&(times, len)| len.saturating_mul(times)).collect();
        if crate::layout::checked_numel(&shape)? == 0 {
            return Tensor::zeros(shape, x.dtype(), x.device());
        }
        // Each dimension gets one of stride 0 in front of it. Those of length 1 are left out.
        let both = pairs.iter().flat_map(|&(times, len)| [(1, times), (len, len)]).filter(|&(_, wanted)| wanted > 1);
        let (own, wanted): (Shape, Shape) = both.unzip();
        x.view().reshape_view(own)?.expand(wanted)?.contiguous()?.reshape(shape)
    })
}

/// `x` with `value` around it. `pad` has the number before and the number after for the last dimension, then those for
/// the one before it, and so on. A negative number cuts elements off.
///
/// ```
/// # use polyop::prelude::*;
/// assert_eq!(Tensor::from_vec(vec![1, 2, 3], [3])?.pad([2, -1], 9)?.to_vec::<i32>()?, [9, 9, 1, 2]);
/// # Ok::<(), polyop::Error>(())
/// ```
#[doc(alias("pad_with_zeros", "constant_pad_nd"))]
pub fn pad(x: &TensorBase<impl Data>, pad: impl AsRef<[isize]>, value: impl Into<Scalar>) -> Result<Tensor> {
    named("pad", || {
        let (pad, (pairs, odd), mut shape) = (pad.as_ref(), pad.as_ref().as_chunks(), Shape::from_slice(x.shape()));
        ensure!(
            odd.is_empty() && pairs.len() <= x.rank(),
            Argument,
            "`pad` is {pad:?}, but must be at most {} pairs",
            x.rank()
        );
        let (mut kept, sides) = (x.view(), || (0..x.rank()).rev().zip(pairs));
        for (axis, &[before, after]) in sides() {
            let [cut_before, cut_after] = [before, after].map(|side| side.min(0).unsigned_abs());
            let len = shape[axis].checked_sub(cut_before.saturating_add(cut_after));
            let len = len
                .ok_or_else(|| error!(Shape, "`pad` is {pad:?}, which cuts off more than shape {:?} has", x.shape()))?;
            kept = kept.narrow(axis as isize, cut_before, len)?;
            shape[axis] = len.saturating_add(before.max(0) as usize + after.max(0) as usize);
        }
        let mut result = Tensor::full(shape, value, x.dtype(), x.device())?;
        let inner = |view: crate::TensorViewMut<'_>| {
            sides()
                .try_fold(view, |view, (axis, &[before, _])| {
                    view.narrow(axis as isize, before.max(0) as usize, kept.shape()[axis])
                })?
                .copy_(&kept)
        };
        inner(result.view_mut()?).map(|()| result)
    })
}

forwarded! {
    tril(&self, diagonal: isize) -> Tensor;
    triu(&self, diagonal: isize) -> Tensor;
    roll(&self, shifts: impl AsRef<[isize]>, dims: impl AsRef<[isize]>) -> Tensor;
    tile(&self, repeats: impl AsRef<[usize]>) -> Tensor;
    pad(&self, widths: impl AsRef<[isize]>, value: impl Into<Scalar>) -> Tensor;
}

/// A list of integers, or a single one.
fn integers<T: TryFrom<i128>>(argument: &Argument<'_>) -> Result<Vec<T>> {
    argument.list().unwrap_or(std::slice::from_ref(argument)).iter().map(Argument::int).collect()
}

fn triangle_by_name(call: &mut Call<'_>, op: fn(&TensorView<'_>, isize) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    let [x, diagonal] = call.arguments(["x", "diagonal"])?;
    Ok(vec![op(&required(x, "x")?.tensor()?, diagonal.map_or(Ok(0), |diagonal| diagonal.int())?)?])
}

register_op!(
    "The lower triangle of each matrix.",
    entry("tril", "x; diagonal=0", &[], |call| triangle_by_name(call, |x, diagonal| x.tril(diagonal)))
);
register_op!(
    "The upper triangle of each matrix.",
    entry("triu", "x; diagonal=0", &[], |call| triangle_by_name(call, |x, diagonal| x.triu(diagonal)))
);
register_op!(
    "Shifts the elements along `dims`. Those that pass the end return to the start.",
    entry("roll", "x; shifts, dims", &[], |call| {
        let [x, shifts, dims] = call.arguments(["x", "shifts", "dims"])?;
        let (shifts, dims) =
            (integers(required(shifts, "shifts")?)?, dims.map_or(Ok(Vec::new()), |dims| integers(dims))?);
        Ok(vec![required(x, "x")?.tensor()?.roll(shifts, dims)?])
    })
);
register_op!(
    "`x` repeated along each dimension. In Rust it is `tile`.",
    entry("repeat", "x; repeats", &[], |call| {
        let [x, repeats] = call.arguments(["x", "repeats"])?;
        Ok(vec![required(x, "x")?.tensor()?.tile(integers(required(repeats, "repeats")?)?)?])
    })
);
register_op!(
    "`x` with `value` around it. `pad` lists pairs, from the last dim back.",
    entry("pad", "x; pad, value=0", &[], |call| {
        let [x, widths, value] = call.arguments(["x", "pad", "value"])?;
        let (widths, value) =
            (integers(required(widths, "pad")?)?, value.map_or(Ok(0.into()), |value| value.scalar())?);
        Ok(vec![required(x, "x")?.tensor()?.pad(widths, value)?])
    })
);
