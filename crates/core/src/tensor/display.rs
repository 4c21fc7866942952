//! Printing tensors. A large one shows only its edges, and only those are read from the device.

use std::fmt::{self, Write};

use super::{Data, TensorBase, TensorView};
use crate::dtype::scalar::complex_text;
use crate::host::UsualFloats;
use crate::{Category, Result, dispatch_dtype};

/// Larger tensors are elided.
const SHOWN_WHOLE: usize = 1000;
/// Elements kept at each end of an elided dimension.
const EDGE: usize = 3;
/// Stands for elided elements among the cells.
const GAP: &str = "...";

enum Cells {
    One(String),
    Many(Vec<Cells>),
}

fn row(view: &TensorView<'_>, precision: Option<usize>) -> Result<Vec<Cells>> {
    let texts = match view.dtype().category() {
        Category::Complex => dispatch_dtype!(view.dtype(), T in complex => {
            view.to_vec::<T>()?.into_iter().map(|z| complex_text(z.re, z.im, precision)).collect()
        })?,
        category => dispatch_dtype!(view.dtype(), T => {
            let text = |value: T| match (category, precision) {
                (Category::Float, Some(precision)) => format!("{value:.precision$}"),
                (Category::Float, None) => format!("{value:?}"),
                _ => format!("{value}"),
            };
            view.to_vec::<T>()?.into_iter().map(text).collect::<Vec<_>>()
        }),
    };
    Ok(texts.into_iter().map(Cells::One).collect())
}

/// `budget` counts down the rows left to show, which bounds the text at any rank.
fn cells(view: &TensorView<'_>, elide: bool, precision: Option<usize>, budget: &mut usize) -> Result<Cells> {
    let len = view.shape()[0];
    let parts = if elide && len > 2 * EDGE { &[(0, EDGE), (len - EDGE, EDGE)][..] } else { &[(0, len)] };
    let mut items = Vec::new();
    for &(start, count) in parts {
        if start > 0 {
            items.push(Cells::One(GAP.into()));
        }
        if view.rank() == 1 {
            *budget = budget.saturating_sub(count);
            items.extend(row(&view.narrow(0, start, count)?, precision)?);
            continue;
        }
        for index in start..start + count {
            if *budget == 0 {
                items.push(Cells::One(GAP.into()));
                return Ok(Cells::Many(items));
            }
            items.push(cells(&view.select(0, index as isize)?, elide, precision, budget)?);
        }
    }
    Ok(Cells::Many(items))
}

impl Cells {
    fn width(&self) -> usize {
        match self {
            Self::One(text) if text == GAP => 0,
            Self::One(text) => text.len(),
            Self::Many(items) => items.iter().map(Self::width).max().unwrap_or(0),
        }
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, width: usize, depth: usize, rank: usize) -> fmt::Result {
        let items = match self {
            Self::One(text) if text == GAP => return f.write_str(GAP),
            // The formatter's own padding panics beyond a width of 65,535.
            Self::One(text) => return write!(f, "{}{text}", " ".repeat(width.saturating_sub(text.len()))),
            Self::Many(items) => items,
        };
        let separator = match rank - depth {
            1 => ", ".to_owned(),
            below => format!(",{}{}", "\n".repeat(below.min(3) - 1), " ".repeat(depth + 1)),
        };
        f.write_char('[')?;
        for (index, item) in items.iter().enumerate() {
            f.write_str(if index > 0 { &separator } else { "" })?;
            item.write(f, width, depth + 1, rank)?;
        }
        f.write_char(']')
    }
}

/// The values, then the dtype, shape and device. `{:.3}` sets the digits. This waits for the device.
impl<S: Data> fmt::Display for TensorBase<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let _mode = UsualFloats::enter();
        let cells = match (self.rank(), self.numel()) {
            (_, 0) => Ok(Cells::Many(Vec::new())),
            (0, _) => row(&self.view(), f.precision()).map(|mut row| row.remove(0)),
            (_, numel) => cells(&self.view(), numel > SHOWN_WHOLE, f.precision(), &mut { SHOWN_WHOLE }),
        };
        match cells {
            Ok(cells) => cells.write(f, if self.rank() > 1 { cells.width() } else { 0 }, 0, self.rank())?,
            Err(error) => write!(f, "<{error}>")?,
        }
        write!(f, " {}{:?} on {}", self.dtype(), self.shape(), self.device())
    }
}

/// The layout alone, without touching the device.
impl<S: Data> fmt::Debug for TensorBase<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (dtype, shape, strides, device) = (self.dtype(), self.shape(), self.strides(), self.device());
        write!(f, "Tensor({dtype}{shape:?}, strides {strides:?}, offset {}, on {device})", self.offset())
    }
}
