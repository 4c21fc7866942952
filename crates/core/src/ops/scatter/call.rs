//! The stub of the scatters, and the call that its kernels get.

use super::formulas::{scatter_floor_mean, scatter_mean, scatter_sum};
use crate::error::{Result, ensure, error};
use crate::kernel::{DispatchStub, Stage, TensorIterator};
use crate::layout::{Layout, Shape};
use crate::operand::Target;
use crate::ops::gather::check_index;
use crate::ops::{amax, amin, prod, sum};
use crate::tensor::Raw;
use crate::trace::Program;
use crate::{Category, DType, Error, TensorView};

/// The stub of the scatters, `index_add`, `index_copy` and `bincount`. Its kernels are `unsafe` to call, because they
/// trust that the call is on their own device.
pub static SCATTER: DispatchStub<unsafe fn(&ScatterCall<'_>) -> Result<()>> = DispatchStub::new("scatter");

/// How [`scatter_reduce`](super::scatter_reduce) combines the values that go to one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduce {
    /// Their sum.
    Sum,
    /// Their product.
    Prod,
    /// Their mean, which for integers is rounded down.
    Mean,
    /// The greatest, or NaN if there is one.
    Amax,
    /// The least, or NaN if there is one.
    Amin,
}

impl std::str::FromStr for Reduce {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [
            ("sum", Self::Sum),
            ("prod", Self::Prod),
            ("mean", Self::Mean),
            ("amax", Self::Amax),
            ("amin", Self::Amin),
        ];
        let unknown =
            || error!(Argument, "`reduce` is {name:?}, but must be one of: {}", known.map(|one| one.0).join(", "));
        known.iter().find(|one| one.0 == name).map(|one| one.1).ok_or_else(unknown)
    }
}

impl Reduce {
    /// The steps that combine values in a compute dtype.
    fn trace(self, compute: DType, has_spare_bits: bool, stage: Stage) -> Program {
        let op = match self {
            Self::Sum if has_spare_bits => sum::op(),
            Self::Sum => scatter_sum::op(),
            Self::Prod => prod::op(),
            Self::Mean if compute.category() == Category::Int => scatter_floor_mean::op(),
            Self::Mean => scatter_mean::op(),
            Self::Amax => amax::op(),
            Self::Amin => amin::op(),
        };
        op.steps.trace(compute, stage)
    }
}

/// Updates, each of which is a value and the index of the *place* that it goes to.
///
/// The updates of a place are taken in their order. They are cut into runs of [`RUN`](Self::RUN), of which the last may
/// be shorter, and each run is combined from left to right. The same is done with the runs' states until one is left. A
/// place that has no update is not written.
#[derive(Debug)]
pub struct ScatterCall<'a> {
    name: &'static str,
    iter: TensorIterator<'a>,
    index: &'a TensorView<'a>,
    reduce: Option<Reduce>,
    includes_self: bool,
}

impl<'a> ScatterCall<'a> {
    /// The most states that are combined from left to right.
    pub const RUN: usize = 64;

    /// The name of the op.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// A plan whose operands are the destination, the index and the source, and whose elements are independent. The
    /// destination's squashed dimension has the places, and that of the others from 1 to `i32::MAX` updates. An index out
    /// of range is a fault, and the kernel should name the least.
    pub fn iter(&self) -> &TensorIterator<'a> {
        &self.iter
    }

    /// The whole index, as a contiguous matrix. Each element of the plan has one of its rows.
    pub fn index(&self) -> &TensorView<'a> {
        self.index
    }

    /// How the updates of a place are combined. With `None` the last is copied, and the source has the destination's dtype.
    pub fn reduce(&self) -> Option<Reduce> {
        self.reduce
    }

    /// Whether a place's own value is combined with the state of all its updates, as the first argument.
    pub fn includes_self(&self) -> bool {
        self.includes_self
    }

    /// The dtype in which values are combined. They convert to and from it as by [`Element::cast`](crate::Element::cast).
    pub fn compute(&self) -> DType {
        match self.iter.operands()[0].dtype() {
            DType::U64 => DType::U64,
            dtype if dtype.category() <= Category::Int => DType::I64,
            dtype if matches!(self.reduce, Some(Reduce::Sum | Reduce::Mean)) => dtype.widest(),
            dtype => dtype.compute(),
        }
    }

    /// Whether a plain sum in the compute dtype is accurate enough. If not, a sum carries its rounding errors along.
    #[doc(hidden)]
    pub fn has_spare_bits(&self) -> bool {
        self.iter.operands()[0].dtype().real() != DType::F64
    }

    /// Records `Fold(1)`, `Combine` or `Finish`, unless the call copies. The inputs are a value and two states.
    pub fn trace(&self, stage: Stage) -> Option<Program> {
        self.reduce.map(|reduce| reduce.trace(self.compute(), self.has_spare_bits(), stage))
    }
}

/// A scatter before it is planned.
#[derive(Clone, Copy)]
pub(super) struct Scatter {
    pub name: &'static str,
    pub reduce: Option<Reduce>,
    pub includes_self: bool,
}

impl Scatter {
    /// Checks the dtypes, and gives the one in which the kernel takes a source of dtype `source`.
    pub fn source_dtype(self, x: DType, index: DType, source: DType) -> Result<DType> {
        check_index(index)?;
        let refuses = match self.reduce {
            Some(Reduce::Amax | Reduce::Amin) => x.category() == Category::Complex,
            reduce => reduce == Some(Reduce::Mean) && x == DType::Bool,
        };
        ensure!(
            !refuses,
            DType,
            "dtype {x} has no {}",
            format!("{:?}", self.reduce.unwrap_or(Reduce::Sum)).to_lowercase()
        );
        ensure!(
            source.category() <= x.category(),
            DType,
            "the source is {source}, which a destination of {x} cannot hold"
        );
        let is_rounded_later = self.reduce.is_some() && x.category() >= Category::Float && source != x;
        Ok(if is_rounded_later { x.compute() } else { x })
    }

    /// Runs it along an axis. `index` and `source` have one shape, which the destination's covers in the other axes.
    pub fn run(self, to: &Target<'_>, axis: usize, index: &Raw, source: &Raw) -> Result<()> {
        let (to, steps, kernel) = (to.raw(), index.shape(), SCATTER.kernel(&to.raw().device)?);
        let updates = steps[axis];
        ensure!(
            updates <= i32::MAX as usize,
            Shape,
            "the index has length {updates}, but may have at most {}",
            i32::MAX
        );
        if index.layout.numel() == 0 {
            return Ok(());
        }
        // Where the index repeats, its rows are not copied.
        let len = |dim: usize| if dim != axis && index.layout.strides[dim] == 0 { 1 } else { steps[dim] };
        let own: Shape = (0..steps.len()).map(len).collect();
        let order = || std::iter::once(axis).chain((0..steps.len()).rev().filter(|&dim| dim != axis));
        let (given, wanted) = (Layout { shape: own.clone(), ..index.layout.clone() }, Layout::dense(&own, order()));
        let copy = (!given.has_strides_of(&wanted))
            .then(|| index.with_layout(given.clone()).duplicate_as(wanted.clone(), index.dtype));
        let copy = copy.transpose()?;
        let rows = copy
            .as_ref()
            .map_or_else(|| index.with_layout(Layout { offset: given.offset, ..wanted }), |copy| copy.raw.clone());
        let matrix =
            Layout { offset: rows.layout.offset, ..Layout::contiguous(&[rows.layout.numel() / updates, updates])? };
        let matrix = rows.with_layout(matrix);

        let mut shape = Shape::from_slice(steps);
        shape[axis] = to.shape()[axis];
        let to = to.with_layout(Layout { shape: shape.clone(), ..to.layout.clone() });
        let (to, source) = if self.reduce.is_some() { (to, source.clone()) } else { (to.as_bits(), source.as_bits()) };
        // SAFETY: it is a part of the target.
        let builder = TensorIterator::builder(self.name).target(unsafe { Target::new(&to) });
        let iter = builder.raw_input(&rows).raw_input(&source).static_shape(&shape).squash(axis as isize).build()?;
        let (Self { name, reduce, includes_self }, index) = (self, &TensorView::of(&matrix));
        // SAFETY: it is the kernel of the call's device.
        unsafe { kernel(&ScatterCall { name, iter, index, reduce, includes_self }) }
    }
}
