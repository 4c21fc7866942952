//! Random chains of views and ops against a naive model, with arguments up to the integer limits.

use std::rc::Rc;

use polyop::{Device, MAX_RANK, Result, Tensor, TensorView};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::common::tensor;
use crate::on_each_device;

/// The storage that every chain starts from holds 0, 1, 2 and so on.
const STORAGE: i128 = 120;
/// Larger tensors are only viewed and sampled.
const SMALL: i128 = 4096;

#[derive(Clone, Debug)]
enum Step {
    Transpose(isize, isize),
    Narrow(isize, usize, usize),
    Select(isize, isize),
    Slice(isize, isize, isize, isize),
    Flip(isize),
    /// Adds a first dimension of this length.
    Expand(usize),
    Squeeze(isize),
    Unsqueeze(isize),
    /// To two dimensions, the first of this length.
    Reshape(usize),
    /// `x * factor - x.flip(dim)`.
    Mix(i64, isize),
    /// `x.slice(dim, .., step) += addend`, on a contiguous copy.
    AddInPlace(isize, isize, i64),
    Sum(isize),
}

type Element = Rc<dyn Fn(&[i128]) -> i64>;

/// A tensor as a function from indices to values. Its arithmetic is in `i128`, where nothing overflows.
#[derive(Clone)]
struct Model {
    shape: Vec<i128>,
    at: Element,
}

/// The product of the nonzero lengths.
fn volume(shape: &[i128]) -> i128 {
    shape.iter().fold(1, |product, &len| product.saturating_mul(len.max(1)))
}

fn unravel(mut position: i128, shape: &[i128]) -> Vec<i128> {
    let mut index = vec![0; shape.len()];
    for dim in (0..shape.len()).rev() {
        (index[dim], position) = (position % shape[dim], position / shape[dim]);
    }
    index
}

fn ravel(index: &[i128], shape: &[i128]) -> i128 {
    index.iter().zip(shape).fold(0, |position, (i, len)| position * len + i)
}

fn wrap(dim: isize, count: usize) -> Option<usize> {
    let (dim, count) = (dim as i128, count as i128);
    (-count..count).contains(&dim).then(|| ((dim + count) % count) as usize)
}

fn edited(list: &[i128], edit: impl FnOnce(&mut Vec<i128>)) -> Vec<i128> {
    let mut list = list.to_vec();
    edit(&mut list);
    list
}

impl Model {
    fn new(shape: Vec<i128>, at: impl Fn(&[i128]) -> i64 + 'static) -> Option<Self> {
        (shape.len() <= MAX_RANK && volume(&shape) <= isize::MAX as i128).then(|| Self { shape, at: Rc::new(at) })
    }

    fn strided(dims: &[(usize, isize)], offset: usize) -> Option<Self> {
        let (shape, strides): (Vec<_>, Vec<_>) =
            dims.iter().map(|&(len, stride)| (len as i128, stride as i128)).unzip();
        let place = move |index: &[i128]| offset as i128 + index.iter().zip(&strides).map(|(i, s)| i * s).sum::<i128>();
        let corner = |bits: usize| -> Vec<_> {
            (0..shape.len()).map(|dim| (bits >> dim & 1) as i128 * (shape[dim] - 1)).collect()
        };
        let inside = volume(&shape) <= isize::MAX as i128
            && (shape.contains(&0) || (0..1 << shape.len()).all(|bits| (0..STORAGE).contains(&place(&corner(bits)))));
        Self::new(shape, move |index| place(index) as i64).filter(|_| inside)
    }

    fn numel(&self) -> i128 {
        if self.shape.contains(&0) { 0 } else { volume(&self.shape) }
    }

    fn values(&self) -> Vec<i64> {
        (0..self.numel()).map(|position| (self.at)(&unravel(position, &self.shape))).collect()
    }

    /// A view whose index becomes one of this model by `edit`.
    fn view(&self, shape: Vec<i128>, edit: impl Fn(&mut Vec<i128>) + 'static) -> Option<Self> {
        let at = self.at.clone();
        Self::new(shape, move |index| at(&edited(index, &edit)))
    }

    fn computed(shape: Vec<i128>, at: impl Fn(&[i128]) -> i64 + 'static) -> Option<Self> {
        let values = Self::new(shape.clone(), at)?.values();
        Self::new(shape.clone(), move |index| values[ravel(index, &shape) as usize])
    }

    fn take(&self, dim: usize, first: i128, len: i128, step: i128) -> Option<Self> {
        self.view(edited(&self.shape, |shape| shape[dim] = len), move |index| index[dim] = first + index[dim] * step)
    }

    fn without(&self, dim: usize, position: i128) -> Option<Self> {
        self.view(edited(&self.shape, |shape| _ = shape.remove(dim)), move |index| index.insert(dim, position))
    }

    /// `None` if the step must be refused.
    fn after(&self, step: &Step) -> Option<Self> {
        let (shape, rank, at) = (&self.shape, self.shape.len(), self.at.clone());
        match *step {
            // A 0-dim tensor accepts dim 0 wherever that needs no length.
            Step::Transpose(a, b) if rank == 0 => wrap(a, 1).and(wrap(b, 1)).map(|_| self.clone()),
            Step::Flip(dim) | Step::Squeeze(dim) | Step::Sum(dim) if rank == 0 => wrap(dim, 1).map(|_| self.clone()),
            Step::Transpose(a, b) => {
                let (a, b) = (wrap(a, rank)?, wrap(b, rank)?);
                self.view(edited(shape, |shape| shape.swap(a, b)), move |index| index.swap(a, b))
            }
            Step::Narrow(dim, start, len) => {
                let dim = wrap(dim, rank).filter(|&dim| start as i128 + len as i128 <= shape[dim])?;
                self.take(dim, start as i128, len as i128, 1)
            }
            Step::Select(dim, position) => {
                let dim = wrap(dim, rank)?;
                self.without(dim, wrap(position, shape[dim] as usize)? as i128)
            }
            Step::Slice(dim, start, end, step) => {
                let (dim, step) = (wrap(dim, rank).filter(|_| step != 0)?, step as i128);
                let [start, end] =
                    [start, end].map(|i| (i as i128 + if i < 0 { shape[dim] } else { 0 }).clamp(0, shape[dim]));
                let len = ((end - start).max(0) + step.abs() - 1) / step.abs();
                self.take(dim, if step > 0 { start } else { end - 1 }, len, step)
            }
            Step::Flip(dim) => self.after(&Step::Slice(dim, 0, isize::MAX, -1)),
            Step::Expand(len) => self.view([&[len as i128], &shape[..]].concat(), |index| _ = index.remove(0)),
            Step::Squeeze(dim) => {
                wrap(dim, rank).and_then(|dim| if shape[dim] == 1 { self.without(dim, 0) } else { Some(self.clone()) })
            }
            Step::Unsqueeze(dim) => {
                let dim = wrap(dim, rank + 1)?;
                self.view(edited(shape, |shape| shape.insert(dim, 1)), move |index| _ = index.remove(dim))
            }
            Step::Reshape(rows) => {
                let (old, new) = (shape.clone(), vec![rows as i128, self.numel() / rows.max(1) as i128]);
                let fits = new[0] * new[1] == self.numel();
                self.view(new.clone(), move |index| *index = unravel(ravel(index, &new), &old)).filter(|_| fits)
            }
            Step::Mix(factor, dim) => {
                let flipped = self.after(&Step::Flip(dim))?.at;
                Self::computed(shape.clone(), move |index| at(index).wrapping_mul(factor).wrapping_sub(flipped(index)))
            }
            Step::AddInPlace(dim, step, addend) => {
                let dim = wrap(dim, rank).filter(|_| step != 0)?;
                let first = if step > 0 { 0 } else { shape[dim] - 1 };
                let chosen = move |index: &[i128]| (index[dim] - first) % step as i128 == 0;
                Self::computed(shape.clone(), move |index| {
                    at(index).wrapping_add(if chosen(index) { addend } else { 0 })
                })
            }
            Step::Sum(dim) => {
                let dim = wrap(dim, rank)?;
                let len = shape[dim];
                Self::computed(edited(shape, |shape| _ = shape.remove(dim)), move |index| {
                    (0..len).map(|i| at(&edited(index, |index| index.insert(dim, i)))).fold(0, i64::wrapping_add)
                })
            }
        }
    }
}

/// Takes a step, and keeps a tensor that it creates in `created`.
fn apply<'a>(x: &TensorView<'a>, step: &Step, created: &'a mut Option<Tensor>) -> Result<TensorView<'a>> {
    let tensor = match *step {
        Step::Transpose(a, b) => return x.transpose(a, b),
        Step::Narrow(dim, start, len) => return x.narrow(dim, start, len),
        Step::Select(dim, index) => return x.select(dim, index),
        Step::Slice(dim, start, end, step) => return x.slice(dim, start..end, step),
        Step::Flip(dim) => return x.flip([dim]),
        Step::Expand(len) => return x.expand([&[len], x.shape()].concat()),
        Step::Squeeze(dim) => return x.squeeze(dim),
        Step::Unsqueeze(dim) => return x.unsqueeze(dim),
        Step::Reshape(rows) => x.reshape([rows, x.numel() / rows.max(1)])?,
        Step::Mix(factor, dim) => x.mul(factor)?.sub(x.flip([dim])?)?,
        Step::Sum(dim) => x.sum(dim)?,
        Step::AddInPlace(dim, step, addend) => {
            let mut copy = x.contiguous()?;
            copy.view_mut()?.slice(dim, .., step)?.add_(addend)?;
            copy
        }
    };
    Ok(created.insert(tensor).view())
}

fn compare(x: &TensorView<'_>, model: &Model) {
    assert_eq!(x.shape().iter().map(|&len| len as i128).collect::<Vec<_>>(), model.shape);
    let numel = model.numel();
    if numel <= SMALL {
        return assert_eq!(x.to_vec::<i64>().unwrap(), model.values());
    }
    for index in [0, 1, numel / 3, numel / 2, numel - 2, numel - 1].map(|position| unravel(position, &model.shape)) {
        let element = index.iter().fold(x.view(), |view, &i| view.select(0, i as isize).unwrap());
        assert_eq!(element.item::<i64>().unwrap(), (model.at)(&index));
    }
}

fn follow(x: &TensorView<'_>, model: &Model, steps: &[Step]) {
    if let [step, rest @ ..] = steps {
        let too_large = match step {
            Step::Sum(_) => volume(&model.shape) > SMALL,
            Step::Reshape(_) | Step::Mix(..) | Step::AddInPlace(..) => model.numel() > SMALL,
            _ => false,
        };
        let mut created = None;
        match (!too_large).then(|| (apply(x, step, &mut created), model.after(step))) {
            Some((Ok(next), Some(expected))) => follow(&next, &expected, rest),
            Some((Err(_), None)) | None => follow(x, model, rest),
            Some((got, _)) => panic!("{step:?} differs from the model, with the error {:?}", got.err()),
        }
    }
    // Last, so that it shows if a later write reached this tensor.
    compare(x, model);
}

fn check_chain(device: &Device, dims: &[(usize, isize)], offset: usize, steps: &[Step]) {
    let storage = tensor(&(0..STORAGE as i64).collect::<Vec<_>>(), device);
    let (shape, strides): (Vec<_>, Vec<_>) = dims.iter().copied().unzip();
    let (start, model) = (storage.as_strided(shape, strides, offset), Model::strided(dims, offset));
    assert_eq!(start.is_ok(), model.is_some(), "as_strided");
    let whole = || (storage.reshape_view([4, 5, 6]).unwrap(), Model::strided(&[(4, 30), (5, 6), (6, 1)], 0).unwrap());
    let (x, model) = start.ok().zip(model).unwrap_or_else(whole);
    follow(&x, &model, steps);
}

fn signed(usual: std::ops::RangeInclusive<isize>) -> impl Strategy<Value = isize> {
    let limits = vec![isize::MIN, isize::MIN + 1, -(1 << 32), -(1 << 31), 1 << 31, 1 << 32, 1 << 62, isize::MAX];
    prop_oneof![7 => usual, 1 => prop::sample::select(limits)]
}

fn unsigned(usual: std::ops::RangeInclusive<usize>) -> impl Strategy<Value = usize> {
    let limits = vec![1 << 31, (1 << 32) + 1, 1 << 56, 1 << 62, isize::MAX as usize, 1 << 63, usize::MAX];
    prop_oneof![7 => usual, 1 => prop::sample::select(limits)]
}

fn step() -> impl Strategy<Value = Step> {
    let (dim, index, len) = (|| signed(-3..=2), || signed(-5..=5), || unsigned(0..=4));
    prop_oneof![
        (dim(), dim()).prop_map(|(a, b)| Step::Transpose(a, b)),
        (dim(), len(), len()).prop_map(|(dim, start, len)| Step::Narrow(dim, start, len)),
        (dim(), index()).prop_map(|(dim, index)| Step::Select(dim, index)),
        (dim(), signed(-6..=1), signed(-1..=9), index())
            .prop_map(|(dim, start, end, step)| Step::Slice(dim, start, end, step)),
        dim().prop_map(Step::Flip),
        unsigned(1..=3).prop_map(Step::Expand),
        dim().prop_map(Step::Squeeze),
        dim().prop_map(Step::Unsqueeze),
        len().prop_map(Step::Reshape),
        (any::<i64>(), dim()).prop_map(|(factor, dim)| Step::Mix(factor, dim)),
        (dim(), index(), any::<i64>()).prop_map(|(dim, step, addend)| Step::AddInPlace(dim, step, addend)),
        dim().prop_map(Step::Sum),
    ]
}

#[test]
fn chains_of_views_and_ops_match_a_naive_model() {
    let dims = prop::collection::vec((unsigned(0..=6), prop_oneof![1 => Just(0), 4 => signed(-12..=12)]), 0..5);
    let chain = (dims, unsigned(0..=STORAGE as usize), prop::collection::vec(step(), 0..12));
    on_each_device(|device| {
        let cases = if device.is_cpu() { 20_000 } else { 1000 };
        let config = Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&chain, |(dims, offset, steps)| {
            check_chain(device, &dims, offset, &steps);
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("on {device}: {failure}"));
    });
}
