//! What ops take: tensors and scalars to read, destinations to write, and lists of each.

use std::marker::PhantomData;

use crate::dtype::limits::Setting;
use crate::dtype::scalar::scalar_types;
use crate::tensor::{Data, DataMut, Raw, TensorBase};
use crate::{Result, Scalar, Tensor};

/// One input of an op, of whatever kind. It serves where the kind is chosen at run time.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a>(pub(crate) Input<'a>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Input<'a> {
    Tensor(&'a Raw),
    Scalar(Scalar),
    Absent,
    Dest,
}

impl<'a> Operand<'a> {
    /// No value, for an optional operand.
    pub const NONE: Self = Self(Input::Absent);

    /// The operand in `value`, or [`NONE`](Self::NONE).
    pub fn optional(value: Option<&'a impl AsOperand>) -> Self {
        value.map_or(Self::NONE, AsOperand::operand)
    }

    #[inline(always)]
    pub(crate) fn tensor(&self) -> Option<&'a Raw> {
        if let Input::Tensor(raw) = self.0 { Some(raw) } else { None }
    }
}

/// An operand that an op has made to stand for the caller's.
#[derive(Debug)]
pub enum Substitute {
    Scalar(Scalar),
    Tensor(Tensor),
}

impl Substitute {
    pub(crate) fn operand(&self) -> Operand<'_> {
        match self {
            Self::Scalar(scalar) => scalar.operand(),
            Self::Tensor(tensor) => tensor.operand(),
        }
    }
}

/// Stands for the destination's own value in an `_out` call: `pow_out(2.5, Dest, &mut x)` sets `x` to `2.5^x`.
#[derive(Clone, Copy, Debug)]
pub struct Dest;

mod sealed {
    pub trait Sealed {}
}

/// An input of an op: a tensor or view (owned or borrowed), a number, `None`, or [`Dest`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an operand",
    note = "pass a tensor, a view or a number; unwrap a `Result` with `?`, and an operator's result with `.result()?`",
    note = "an optional operand is `&tensor` or `None`, without `Some`; `Operand::optional` takes an `Option<&Tensor>`"
)]
pub trait AsOperand: sealed::Sealed {
    /// The operand, without its type.
    fn operand(&self) -> Operand<'_>;
}

/// An input of a foreach op: a slice, array or `Vec` of operands, or one number or 0-dim tensor for all.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a foreach operand",
    note = "pass a slice, array or `Vec` of tensors or numbers, or one number or 0-dim tensor"
)]
pub trait AsOperandList: sealed::Sealed {
    #[doc(hidden)]
    fn list_len(&self) -> Option<usize>;
    #[doc(hidden)]
    fn list_item(&self, index: usize) -> Operand<'_>;
    /// Those of the first `len` items that are tensors, for the price of one dynamic call.
    #[doc(hidden)]
    fn list_tensors(&self, len: usize) -> Vec<Option<&Raw>> {
        (0..len).map(|index| self.list_item(index).tensor()).collect()
    }
}

macro_rules! single {
    ([$($generics:tt)*] $ty:ty, |$this:ident| $input:expr) => {
        impl<$($generics)*> sealed::Sealed for $ty {}
        impl<$($generics)*> AsOperand for $ty {
            #[inline]
            fn operand(&self) -> Operand<'_> {
                let $this = self;
                Operand($input)
            }
        }
        impl<$($generics)*> AsOperandList for $ty {
            fn list_len(&self) -> Option<usize> {
                None
            }
            fn list_item(&self, _: usize) -> Operand<'_> {
                self.operand()
            }
        }
    };
}

macro_rules! scalars {
    ($($ty:ty),*) => { $(single!([] $ty, |value| Input::Scalar(Scalar::from(*value)));)* };
}

scalar_types!(scalars);
single!([S: Data] TensorBase<S>, |tensor| Input::Tensor(&tensor.raw));
single!([] Operand<'_>, |operand| operand.0);
single!([] Setting, |setting| if let Setting::Value(value) = *setting { Input::Scalar(value) } else { Input::Absent });
single!([] Dest, |_dest| Input::Dest);
// The only `Option`, so that a bare `None` has a type.
single!([] Option<f64>, |value| value.map_or(Input::Absent, |value| Input::Scalar(value.into())));

macro_rules! references {
    ($($ty:ty),*) => {$(
        impl<T: sealed::Sealed + ?Sized> sealed::Sealed for $ty {}
        impl<T: AsOperand + ?Sized> AsOperand for $ty {
            #[inline]
            fn operand(&self) -> Operand<'_> {
                (**self).operand()
            }
        }
        impl<T: AsOperandList + ?Sized> AsOperandList for $ty {
            fn list_len(&self) -> Option<usize> {
                (**self).list_len()
            }
            fn list_item(&self, index: usize) -> Operand<'_> {
                (**self).list_item(index)
            }
        }
    )*};
}

references!(&T, &mut T);

macro_rules! lists {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<T, $($generics)*> sealed::Sealed for $ty {}
        impl<T: AsOperand, $($generics)*> AsOperandList for $ty {
            fn list_len(&self) -> Option<usize> {
                Some(self.len())
            }
            fn list_item(&self, index: usize) -> Operand<'_> {
                self[index].operand()
            }
        }
    )*};
}

lists!([] [T], [] Vec<T>, [const N: usize] [T; N]);

/// Memory that an op may write: nothing else reads or writes it for `'a`, and it does not overlap itself.
/// It is like a `&mut`, and so is not `Clone`.
#[derive(Debug)]
pub struct Target<'a>(&'a Raw, PhantomData<*mut ()>);

impl<'a> Target<'a> {
    /// # Safety
    /// `raw` must be a part of another target, which is not used meanwhile.
    pub(crate) unsafe fn new(raw: &'a Raw) -> Self {
        Self(raw, PhantomData)
    }

    #[inline]
    pub(crate) fn raw(&self) -> &'a Raw {
        self.0
    }

    /// The target again, for a call that ends before this one is used on.
    #[inline]
    pub(crate) fn reborrow(&self) -> Target<'_> {
        Target(self.0, PhantomData)
    }
}

/// What an op can write to: a [`Tensor`] or a [`TensorViewMut`](crate::TensorViewMut).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be written to",
    note = "pass a `Tensor` or a `TensorViewMut`; a mutable view starts with `tensor.view_mut()?`"
)]
pub trait Destination: sealed::Sealed {
    #[doc(hidden)]
    fn target(&mut self) -> Result<Target<'_>>;
}

impl<S: DataMut> Destination for TensorBase<S> {
    #[inline]
    fn target(&mut self) -> Result<Target<'_>> {
        self.unshare()?;
        self.raw.layout.check_writable()?;
        Ok(Target(&self.raw, PhantomData))
    }
}

impl<T: Destination + ?Sized> Destination for &mut T {
    #[inline]
    fn target(&mut self) -> Result<Target<'_>> {
        (**self).target()
    }
}

/// The targets of a foreach call.
pub fn targets<T: Destination>(list: &mut [T]) -> Result<Vec<Target<'_>>> {
    let mut targets = Vec::with_capacity(list.len());
    for (index, item) in list.iter_mut().enumerate() {
        targets.push(item.target().map_err(|error| error.at_index(index))?);
    }
    Ok(targets)
}
