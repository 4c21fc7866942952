//! Cutting a tensor into views that share no element.

use std::marker::PhantomData;

use super::{BorrowedMut, Raw, Tensor, TensorBase, TensorView, TensorViewMut};
use crate::error::{Result, ensure, error, named};
use crate::layout::Layout;

impl Layout {
    fn len_of(&self, dim: isize) -> Result<usize> {
        Ok(self.shape[self.axis(dim)?])
    }

    fn parts(&self, count: usize, part: impl Fn(Self, usize) -> Result<Self>) -> Result<Vec<Self>> {
        let mut parts = Vec::new();
        parts.try_reserve_exact(count).map_err(|_| error!(OutOfMemory, "no room to list {count} views"))?;
        (0..count).try_for_each(|index| part(self.clone(), index).map(|part| parts.push(part))).map(|()| parts)
    }

    fn split_at(&self, dim: isize, index: usize) -> Result<Vec<Self>> {
        let len = self.len_of(dim)?;
        self.parts(
            2,
            |whole, part| if part == 0 { whole.narrow(dim, 0, index) } else { whole.narrow(dim, index, len - index) },
        )
    }

    fn split(&self, dim: isize, size: usize) -> Result<Vec<Self>> {
        let len = self.len_of(dim)?;
        ensure!(size > 0 || len == 0, Argument, "dim {dim} has length {len}, so its parts cannot have length 0");
        self.parts(len.div_ceil(size.max(1)).max(1), |whole, part| {
            whole.narrow(dim, part * size, size.min(len - part * size))
        })
    }

    fn chunk(&self, dim: isize, count: usize) -> Result<Vec<Self>> {
        ensure!(count > 0, Argument, "there must be at least one chunk");
        match self.len_of(dim)? {
            0 => self.parts(count, |whole, _| Ok(whole)),
            len => self.split(dim, len.div_ceil(count)),
        }
    }

    fn unbind(&self, dim: isize) -> Result<Vec<Self>> {
        self.parts(self.len_of(dim)?, |whole, index| whole.select(dim, index as isize))
    }
}

type Cut<'c> = &'c dyn Fn(&Layout) -> Result<Vec<Layout>>;

impl TensorView<'_> {
    fn cut(&self, op: &'static str, cut: Cut<'_>) -> Result<Vec<Self>> {
        let part = |layout| TensorBase { raw: self.raw.with_layout(layout), holder: self.holder };
        Ok(named(op, || cut(&self.raw.layout))?.into_iter().map(part).collect())
    }
}

impl TensorViewMut<'_> {
    /// Without an extent, `as_strided` cannot lead from one part to another.
    fn cut(self, op: &'static str, cut: Cut<'_>) -> Result<Vec<Self>> {
        let part = |layout| TensorBase {
            raw: Raw { extent: super::Extent::of(None), ..self.raw.with_layout(layout) },
            holder: BorrowedMut(PhantomData),
        };
        Ok(named(op, || self.raw.layout.check_writable().and_then(|()| cut(&self.raw.layout)))?
            .into_iter()
            .map(part)
            .collect())
    }
}

fn pair<T>(parts: Vec<T>) -> (T, T) {
    <[T; 2]>::try_from(parts).unwrap_or_else(|_| unreachable!("one cut gives two parts")).into()
}

/// Gives each way of cutting to the three tensor types. The parts of a mutable view can be written at the same time.
macro_rules! cuts {
    ($([$($receiver:tt)*] $this:ident: $ty:ty => $view:ty, $whole:expr;)*) => {$(
        impl $ty {
            /// The elements of `dim` before `index`, and those from there on.
            #[doc(alias = "split_at_mut")]
            pub fn split_at($($receiver)* $this, dim: isize, index: usize) -> Result<($view, $view)> {
                $whole.cut("split_at", &|layout| layout.split_at(dim, index)).map(pair)
            }

            /// Parts that have length `size` in `dim`. The last may be shorter.
            #[doc(alias = "chunks")]
            pub fn split($($receiver)* $this, dim: isize, size: usize) -> Result<Vec<$view>> {
                $whole.cut("split", &|layout| layout.split(dim, size))
            }

            /// At most `count` parts of one length in `dim`. The last may be shorter.
            pub fn chunk($($receiver)* $this, dim: isize, count: usize) -> Result<Vec<$view>> {
                $whole.cut("chunk", &|layout| layout.chunk(dim, count))
            }

            /// A view for each index of `dim`, without that dimension.
            #[doc(alias("unstack", "axis_iter"))]
            pub fn unbind($($receiver)* $this, dim: isize) -> Result<Vec<$view>> {
                $whole.cut("unbind", &|layout| layout.unbind(dim))
            }
        }
    )*};
}

cuts! {
    [&] self: Tensor => TensorView<'_>, self.view();
    [&] self: TensorView<'_> => Self, self;
    [] self: TensorViewMut<'_> => Self, self;
}
