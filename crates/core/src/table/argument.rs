//! An argument whose kind is known only at run time.

use crate::dtype::scalar::scalar_types;
use crate::error::{Error, Result, error};
use crate::operand::{AsOperand, Destination, Operand, Target};
use crate::{DType, Dims, Scalar, TensorView, TensorViewMut};

/// An operand or option of a call by name.
#[derive(Debug, Default)]
#[non_exhaustive]
pub enum Argument<'a> {
    /// No value.
    #[default]
    None,
    /// A number or `bool`.
    Scalar(Scalar),
    /// A tensor to read.
    Tensor(TensorView<'a>),
    /// A tensor that may also be written.
    Mut(TensorViewMut<'a>),
    /// A word, such as a dtype or a rounding mode.
    Text(&'a str),
    /// Dims, a shape, or a foreach list.
    List(Vec<Argument<'a>>),
}

macro_rules! from_scalars {
    ($($ty:ty),*) => {$(
        impl From<$ty> for Argument<'_> {
            fn from(value: $ty) -> Self {
                Self::Scalar(Scalar::from(value))
            }
        }
    )*};
}

scalar_types!(from_scalars);

impl<'a> From<TensorView<'a>> for Argument<'a> {
    fn from(view: TensorView<'a>) -> Self {
        Self::Tensor(view)
    }
}

impl<'a> From<TensorViewMut<'a>> for Argument<'a> {
    fn from(view: TensorViewMut<'a>) -> Self {
        Self::Mut(view)
    }
}

impl<'a> From<&'a str> for Argument<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a, T: Into<Argument<'a>>> From<Vec<T>> for Argument<'a> {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<'a> Argument<'a> {
    fn mismatch(&self, wanted: &str) -> Error {
        let found = match self {
            Self::None => "nothing".into(),
            Self::Scalar(scalar) => scalar.to_string(),
            Self::Tensor(_) => "a read-only tensor".into(),
            Self::Mut(_) => "a tensor".into(),
            Self::Text(text) => format!("{text:?}"),
            Self::List(items) => format!("a list of {}", items.len()),
        };
        error!(Argument, "expected {wanted}, but found {found}")
    }

    /// `None` if it has no value.
    pub fn given(&self) -> Option<&Self> {
        (!matches!(self, Self::None)).then_some(self)
    }

    /// It as a tensor, a number or nothing.
    #[inline]
    pub fn operand(&self) -> Result<Operand<'_>> {
        match self {
            Self::None => Ok(Operand::NONE),
            Self::Scalar(scalar) => Ok(scalar.operand()),
            Self::Tensor(view) => Ok(view.operand()),
            Self::Mut(view) => Ok(view.operand()),
            _ => Err(self.mismatch("a tensor or a number")),
        }
    }

    /// It as a tensor to read.
    pub fn tensor(&self) -> Result<TensorView<'_>> {
        match self {
            Self::Tensor(view) => Ok(view.view()),
            Self::Mut(view) => Ok(view.view()),
            _ => Err(self.mismatch("a tensor")),
        }
    }

    /// It as a tensor to write.
    #[inline]
    pub fn tensor_mut(&mut self) -> Result<&mut TensorViewMut<'a>> {
        match self {
            Self::Mut(view) => Ok(view),
            _ => Err(self.mismatch("a tensor to write to")),
        }
    }

    /// It as a list.
    pub fn list(&self) -> Result<&[Self]> {
        if let Self::List(items) = self { Ok(items) } else { Err(self.mismatch("a list")) }
    }

    /// It as a list of tensors and numbers.
    pub fn operands(&self) -> Result<Vec<Operand<'_>>> {
        let mut operands = Vec::with_capacity(self.list()?.len());
        self.list()?.iter().try_for_each(|item| item.operand().map(|operand| operands.push(operand)))?;
        Ok(operands)
    }

    /// It as a list whose tensors may be written.
    pub fn list_mut(&mut self) -> Result<&mut [Self]> {
        if let Self::List(items) = self { Ok(items) } else { Err(self.mismatch("a list")) }
    }

    /// It as a number.
    pub fn scalar(&self) -> Result<Scalar> {
        if let Self::Scalar(scalar) = self { Ok(*scalar) } else { Err(self.mismatch("a number")) }
    }

    /// It as a real number.
    pub fn float(&self) -> Result<f64> {
        self.scalar()?.real("the value")
    }

    /// It as an integer that `T` holds.
    pub fn int<T: TryFrom<i128>>(&self) -> Result<T> {
        let value = if let Self::Scalar(Scalar::Int(value)) = self { T::try_from(*value).ok() } else { None };
        value.ok_or_else(|| self.mismatch(&format!("an integer that fits {}", std::any::type_name::<T>())))
    }

    /// It as `true` or `false`.
    pub fn bool(&self) -> Result<bool> {
        if let Self::Scalar(Scalar::Bool(value)) = self { Ok(*value) } else { Err(self.mismatch("true or false")) }
    }

    /// It as a word.
    pub fn text(&self) -> Result<&'a str> {
        if let Self::Text(text) = self { Ok(text) } else { Err(self.mismatch("a string")) }
    }

    /// It as a dtype.
    pub fn dtype(&self) -> Result<DType> {
        self.text()?.parse()
    }

    /// It as one dim or a list of them; all dims if it has no value.
    pub fn dims(&self) -> Result<Dims> {
        match self {
            Self::None => Ok(Dims::from(..)),
            Self::List(dims) => Ok(dims.iter().map(Self::int).collect::<Result<Vec<isize>>>()?.into()),
            dim => Ok(dim.int::<isize>()?.into()),
        }
    }

    /// The destinations of a call: one tensor, or a list of them.
    pub(super) fn targets(&mut self) -> Result<Vec<Target<'_>>> {
        let items = if let Self::List(items) = self { items } else { std::slice::from_mut(self) };
        let listed = items.len() > 1;
        let target = |(index, item)| {
            Self::tensor_mut(item)
                .and_then(Destination::target)
                .map_err(|error| if listed { error.at_index(index) } else { error })
        };
        let mut targets = Vec::with_capacity(items.len());
        items.iter_mut().enumerate().try_for_each(|item| target(item).map(|target| targets.push(target)))?;
        Ok(targets)
    }
}
