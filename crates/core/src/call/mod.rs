//! A call as a kernel gets it, and the way there from an op's operands. Every kind of op shares this.

mod followers;
pub(crate) mod list;
pub(crate) mod reuse;

use std::thread::LocalKey;

pub use followers::Followers;

use crate::dispatch::DispatchStub;
use crate::error::ensure;
use crate::formula::signature::{Signature, Types};
use crate::formula::slots::{Slot, Slots};
use crate::iter::TensorIterator;
use crate::operand::{Operand, Target};
use crate::trace::Summary;
use crate::{DType, Result, Tensor};

/// One validated use of an op of the kind `O`, such as a [`PointwiseCall`](crate::kernel::PointwiseCall) or a
/// [`ReductionCall`](crate::kernel::ReductionCall).
#[derive(Debug)]
pub struct OpCall<'a, O: 'static> {
    op: &'static O,
    iter: TensorIterator<'a>,
    types: Types,
    slots: Slots,
    summary: &'static Summary,
    list_index: Option<usize>,
    followers: Followers,
}

impl<'a, O> OpCall<'a, O> {
    #[inline]
    pub(crate) fn new(
        op: &'static O,
        iter: TensorIterator<'a>,
        types: Types,
        slots: Slots,
        summary: &'static Summary,
    ) -> Self {
        Self { op, iter, types, slots, summary, list_index: None, followers: Followers::default() }
    }

    /// The plan of its tensors.
    #[inline]
    pub fn iter(&self) -> &TensorIterator<'a> {
        &self.iter
    }

    /// The dtype of the formula's `T`.
    #[inline]
    pub fn compute(&self) -> DType {
        self.types.compute
    }

    /// The formula's inputs. In an elementwise op, one may be an operand that is also an output.
    #[inline]
    pub fn inputs(&self) -> &[Slot] {
        &self.slots[..self.slots.len() - self.iter.output_count()]
    }

    /// The formula's outputs, which are the iterator's in order.
    #[inline]
    pub fn outputs(&self) -> &[Slot] {
        &self.slots[self.slots.len() - self.iter.output_count()..]
    }

    /// Its position in a foreach list, which a fault should [name](crate::Error::at_index).
    #[inline]
    pub fn list_index(&self) -> Option<usize> {
        self.list_index
    }

    /// Checks that these are calls of `op`, all on one device. Safe code can hand a kernel the calls that another was
    /// given, so one that trusts its calls in `unsafe` code starts with this.
    #[inline]
    pub fn check_all(calls: &[Self], op: &O) -> Result<()> {
        let belongs = |call: &Self| std::ptr::eq(call.op, op) && call.iter.device() == calls[0].iter.device();
        ensure!(calls.iter().all(belongs), Argument, "the kernel got the calls of another op, or of several devices");
        Ok(())
    }

    #[doc(hidden)]
    #[inline]
    pub fn summary(&self) -> &'static Summary {
        self.summary
    }

    pub(crate) fn types(&self) -> Types {
        self.types
    }

    /// Keeps a tensor that it reads alive.
    pub(crate) fn keep(&mut self, tensor: Tensor) {
        self.iter.created.push(tensor);
    }

    /// The same call without its followers, and without its claim on the memory.
    #[inline]
    fn duplicate<'m>(&self) -> OpCall<'m, O> {
        let call =
            OpCall::new(self.op, self.iter.duplicate(), self.types, Slots::from_slice(&self.slots), self.summary);
        OpCall { list_index: self.list_index, ..call }
    }

    /// Whether it has a result to write. Kernels get no other calls.
    #[inline(always)]
    fn has_work(&self) -> bool {
        self.iter.shape()[self.iter.reduced_dims()..].iter().all(|&len| len > 0)
    }
}

/// The kernel of a kind of op.
type Kernel<O> = fn(&'static O, &[OpCall<'_, O>]) -> Result<()>;

/// A kind of op, as far as calls and lists need to know it.
pub(crate) trait Op: Sized + 'static {
    fn signature(&self) -> &Signature;
    fn kernels(&self) -> &DispatchStub<Kernel<Self>>;
    /// Where each thread keeps its plans for this kind of op.
    fn recipes() -> &'static LocalKey<reuse::Recipes<Self>>;

    /// Validates and plans a call with an operand for each parameter. `targets` are its first outputs, and the others
    /// go to `created`. It also says whether the plan holds for any values of the scalars that fit their dtypes.
    ///
    /// # Safety
    /// As for [`Request::plan`](crate::iter::build::Request::plan).
    unsafe fn plan<'m>(
        &'static self,
        operands: &[Operand<'_>],
        targets: &[Target<'_>],
        created: &mut dyn FnMut(Tensor),
    ) -> Result<(OpCall<'m, Self>, bool)>;
}

/// Gives one call to its device's kernel.
#[inline(always)]
pub(crate) fn run<O: Op>(call: &OpCall<'_, O>) -> Result<()> {
    let kernel = call.op.kernels().kernel(call.iter.device())?;
    if call.has_work() { kernel(call.op, std::slice::from_ref(call)) } else { Ok(()) }
}

/// The places for a call's new results. The caller holds them, which saves a small call two copies of each.
pub type Results<'r> = &'r mut [Option<Tensor>];

/// Puts tensors in their places, in order.
#[inline(always)]
pub(crate) fn fill(results: Results<'_>) -> impl FnMut(Tensor) {
    let mut places = results.iter_mut();
    move |tensor| *places.next().expect("there is a place for each new result") = Some(tensor)
}

/// The results of a call that has `targets` destinations, for a caller that does not know their number.
pub(crate) fn collect(
    signature: &Signature,
    targets: usize,
    call: impl FnOnce(Results<'_>) -> Result<()>,
) -> Result<Vec<Tensor>> {
    let mut results = vec![None; signature.output_count() - targets];
    call(&mut results).map(|()| results.into_iter().flatten().collect())
}

/// The tensors that a call created, as many as its signature says.
#[inline]
pub fn unpack<T, const N: usize>(results: impl IntoIterator<Item = T>) -> [T; N] {
    let mut results = results.into_iter();
    std::array::from_fn(|_| results.next().expect("an op gives the results of its signature"))
}
