//! The stub of matrix products, and the plan that its kernels get.

use crate::error::Result;
use crate::kernel::{DispatchStub, TensorIterator};
use crate::layout::{Layout, Shape};
use crate::operand::Target;
use crate::tensor::Raw;

/// The stub of [`matmul`](super::matmul) and [`linear`](super::linear). Its kernels are `unsafe` to call, because they
/// trust that the call is on their own device.
pub static MATMUL: DispatchStub<unsafe fn(&MatmulCall<'_>) -> Result<()>> = DispatchStub::new("matmul");

/// A batch of matrix products, none of which is empty.
///
/// An element's terms are cut into chains of [`CHAIN`](Self::CHAIN). A chain starts from zero, and takes in each term with
/// one fused multiply-add. The element is the first chain's sum, to which the others are added in order.
#[derive(Debug)]
pub struct MatmulCall<'a> {
    iter: TensorIterator<'a>,
    lens: [usize; 3],
    strides: [[isize; 2]; 3],
}

/// A result with fewer columns than this is computed as its transpose, if that has more.
const FEW_COLUMNS: usize = 16;

impl<'a> MatmulCall<'a> {
    /// The terms in a chain.
    pub const CHAIN: usize = 256;

    /// A plan with an element for each product. Its operands are the first elements of the result and of the left and
    /// the right factor. The result is `f32`, `f64`, `i32` or `i64`, and the factors are converted to that as they are read.
    pub fn iter(&self) -> &TensorIterator<'a> {
        &self.iter
    }

    /// The result's rows and columns, and the terms of an element.
    pub fn lens(&self) -> [usize; 3] {
        self.lens
    }

    /// The steps from row to row and from column to column in each operand's matrix, in elements.
    pub fn strides(&self) -> [[isize; 2]; 3] {
        self.strides
    }
}

/// An operand as the place of each of its matrices, and the strides within one.
struct Matrices {
    batch: Layout,
    strides: [isize; 2],
}

impl Matrices {
    fn of(layout: &Layout, shape: &[usize]) -> Self {
        let rank = layout.shape.len() - 2;
        let own = Layout { shape: layout.shape[..rank].into(), strides: layout.strides[..rank].into(), ..*layout };
        let batch = Layout { shape: shape.into(), strides: own.broadcast_strides(shape), offset: layout.offset };
        // The stride of a dim of length 1 may be anything, which a kernel's arithmetic should not meet.
        let stride = |dim: usize, unused| if layout.shape[dim] > 1 { layout.strides[dim] } else { unused };
        Self { batch, strides: [stride(rank, layout.shape[rank + 1] as isize), stride(rank + 1, 1)] }
    }
}

/// Multiplies factors of two or more dims, whose batches broadcast to that of `out`. None of the three is empty.
pub(super) fn run(out: Target<'_>, [a, b]: [&Raw; 2]) -> Result<()> {
    let (mut raws, rank) = ([out.raw(), a, b], out.raw().shape().len() - 2);
    let shape = Shape::from_slice(&raws[0].shape()[..rank]);
    let mut lens = [raws[0].shape()[rank], raws[0].shape()[rank + 1], a.shape()[a.shape().len() - 1]];
    let mut all = raws.map(|raw| Matrices::of(&raw.layout, &shape));

    // Products that share their right factor are one, if their rows follow each other.
    for dim in (0..rank).rev().filter(|&dim| shape[dim] > 1) {
        let follows = |own: &Matrices| own.strides[0].checked_mul(lens[0] as isize) == Some(own.batch.strides[dim]);
        if all[2].batch.strides[dim] == 0 && (lens[0] == 1 || all[..2].iter().all(follows)) {
            if lens[0] == 1 {
                all[..2].iter_mut().for_each(|own| own.strides[0] = own.batch.strides[dim]);
            }
            all.iter_mut().for_each(|own| own.batch.shape[dim] = 1);
            lens[0] *= shape[dim];
        }
    }
    // Kernels have their lanes along a row of the result.
    if lens[1] < FEW_COLUMNS && lens[0] > lens[1] {
        lens.swap(0, 1);
        raws.swap(1, 2);
        all.swap(1, 2);
        all.iter_mut().for_each(|own| own.strides.reverse());
    }

    let [first, a, b] = [0, 1, 2].map(|operand| raws[operand].with_layout(all[operand].batch.clone()));
    // SAFETY: these are elements of `out`, which is not used otherwise.
    let builder = TensorIterator::builder("matmul").target(unsafe { Target::new(&first) });
    let call =
        MatmulCall { iter: builder.raw_input(&a).raw_input(&b).build()?, lens, strides: all.map(|own| own.strides) };
    // SAFETY: it is the kernel of the call's device.
    unsafe { MATMUL.kernel(call.iter.device())?(&call) }
}
