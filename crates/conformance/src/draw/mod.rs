//! Seeded choices of forms, shapes, layouts and values.

mod layout;
mod values;

use fastrand::Rng;
pub(crate) use layout::{GUARD, Layout};
use polyop::DType;
use polyop::table::{Form, Schema};
pub(crate) use values::Values;

use crate::array::Array;
use crate::case::{Arg, Case, Expected, Outcome};
use crate::value::Value;

/// Lengths on both sides of the vector widths, and of the lengths at which backends change their method.
const SHORT: &[usize] = &[1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65];
/// Buffers, leaves of a reduction, and a GPU's blocks.
const MEDIUM: &[usize] = &[127, 128, 129, 255, 256, 257, 511, 512, 513, 1023, 1024, 1025];
/// Tiles and chunks.
const LONG: &[usize] = &[2047, 2048, 2049, 4095, 4096, 4097];
/// The grain of threads, and reductions of several passes.
const HUGE: &[usize] = &[8193, 16_383, 16_384, 16_385, 32_769, 65_537];
/// Enough for the CPU to compute `bool` and small integers in lanes of their own width.
const NARROW: &[usize] = &[32_769];

/// The source of one case.
pub(crate) struct Draw {
    pub schema: &'static Schema,
    pub dtype: DType,
    /// For the choices that select a kernel: form, rank, layouts and dtypes. Many cases share its seed, because a
    /// GPU compiles each kernel. How often it is asked must not depend on `data`.
    pub pattern: Rng,
    /// For lengths and values.
    pub data: Rng,
    /// About the most elements that a tensor may have.
    pub limit: usize,
    /// Whether its shapes are [`NARROW`].
    pub is_long: bool,
}

pub(crate) fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

pub(crate) fn one_in(rng: &mut Rng, chances: u32) -> bool {
    rng.u32(..chances) == 0
}

impl Draw {
    pub fn form(&mut self) -> Form {
        pick(&mut self.pattern, self.schema.forms())
    }

    pub fn rank(&mut self) -> usize {
        pick(&mut self.pattern, &[0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 5])
    }

    pub fn shape(&mut self, rank: usize) -> Vec<usize> {
        let class = match self.data.u32(..500) {
            _ if self.is_long => NARROW,
            0 => HUGE,
            1..12 => LONG,
            12..100 => MEDIUM,
            _ => SHORT,
        };
        let mut room = (pick(&mut self.data, class) * rank.clamp(1, 3)).min(self.limit);
        let mut length = |left: usize| {
            let all = [SHORT, MEDIUM, LONG, HUGE].concat();
            let fitting = &all[..all.partition_point(|&len| len <= (room >> left).max(2).min(room))];
            let len = if left == 0 { fitting[fitting.len() - 1] } else { pick(&mut self.data, fitting) };
            room /= len;
            len
        };
        let mut shape: Vec<_> = (0..rank).rev().map(&mut length).collect();
        self.data.shuffle(&mut shape);
        if rank > 0 && one_in(&mut self.data, 24) {
            shape[self.data.usize(..rank)] = 0;
        }
        shape
    }

    /// A shape that now and then has a few rows along `dim` which are longer than a GPU's tile, or than a thread's part.
    pub fn shape_along(&mut self, rank: usize, dim: usize) -> Vec<usize> {
        let mut shape = self.shape(rank);
        if one_in(&mut self.data, 16) {
            shape.fill(1);
            shape[self.data.usize(..rank)] = self.data.usize(1..4).min(self.limit);
            shape[dim] = pick(&mut self.data, &[LONG, LONG, &HUGE[..5]].concat()).min(self.limit);
        }
        shape
    }

    /// `dim` as an option, which half of the time counts from the end.
    pub fn dim(&mut self, dim: usize, rank: usize) -> Arg {
        Arg::scalar(dim as isize - if self.data.bool() { rank.max(1) as isize } else { 0 })
    }

    /// A tensor among guard values, with elements from `value`.
    pub fn tensor(
        &mut self,
        dtype: DType,
        shape: &[usize],
        layout: &Layout,
        mut value: impl FnMut(&mut Rng) -> Value,
    ) -> Array {
        let mut array = layout.guarded(dtype, shape, &mut self.data);
        for place in array.places() {
            array.set(place, value(&mut self.data));
        }
        array
    }

    /// A tensor of `values` in any layout that can be read, or also written.
    pub fn input(&mut self, dtype: DType, shape: &[usize], values: Values, written: bool) -> Array {
        let layout = Layout::choose(&mut self.pattern, shape.len(), written);
        self.tensor(dtype, shape, &layout, |rng| values.one(dtype, rng))
    }

    /// A destination for results of `dtype`, which now and then has another dtype that may take them.
    pub fn destination(&mut self, dtype: DType, shape: &[usize]) -> Array {
        let others: Vec<_> = DType::ALL.iter().copied().filter(|other| other.category() >= dtype.category()).collect();
        let dtype = if one_in(&mut self.pattern, 4) { pick(&mut self.pattern, &others) } else { dtype };
        Layout::choose(&mut self.pattern, shape.len(), true).guarded(dtype, shape, &mut self.data)
    }

    /// A call in `form`. For [`Form::Out`] it gets a destination for each of `results`.
    pub fn case(
        &mut self,
        form: Form,
        operands: Vec<Arg>,
        mut options: Vec<(&'static str, Arg)>,
        results: Vec<Expected>,
    ) -> Case {
        if form == Form::Out {
            let mut out: Vec<_> =
                results.iter().map(|result| Arg::Tensor(self.destination(result.dtype, &result.shape))).collect();
            options.push(("out", if out.len() == 1 { out.remove(0) } else { Arg::List(out) }));
        }
        let name = self.schema.spelling(form);
        let hidden = !polyop::table::find(&name).is_ok_and(|(found, _)| std::ptr::eq(found, self.schema));
        let name = if hidden { format!("{}::{name}", self.schema.module()) } else { name };
        Case::new(name, operands, options, Outcome::Results(results))
    }
}
