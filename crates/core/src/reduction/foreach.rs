//! A reduction of each tensor in a list.

use smallvec::SmallVec;

use super::dims::Dims;
use super::{ReductionCall, ReductionOp};
use crate::Tensor;
use crate::dispatch::for_each_device;
use crate::error::{Result, error};
use crate::formula::followers::Followers;
use crate::formula::signature::Mode;
use crate::formula::slots::Slots;
use crate::layout::Layout;
use crate::operand::{AsOperandList, Input, Operand};
use crate::tensor::Raw;

impl ReductionOp {
    /// Reduces all of each tensor in a list, which is the first parameter, to one new result each. The other
    /// operands are scalars.
    pub(crate) fn apply_each<'a>(
        &'static self,
        list: &'a dyn AsOperandList,
        operands: &mut [Operand<'a>],
    ) -> Result<Vec<Tensor>> {
        let len = list.list_len().ok_or_else(|| error!(Argument, "the operand must be a list"))?;
        let (mut results, mut calls) = (Vec::with_capacity(len), Vec::<ReductionCall<'a>>::new());
        let mut leaders = SmallVec::<[(&Raw, usize); 2]>::new();
        let needs_length = self.signature.params.iter().any(|param| matches!(param.mode, Mode::Count | Mode::Position));
        let is_flat = |raw: &Raw| (2..=i32::MAX as usize).contains(&raw.layout.numel()) && raw.layout.is_contiguous();
        let mut add = |index: usize| {
            operands[0] = list.list_item(index);
            if let Input::Tensor(raw) = operands[0].0
                && !needs_length
                && is_flat(raw)
            {
                match leaders.iter().find(|(leader, _)| leader.dtype == raw.dtype && leader.device == raw.device) {
                    // SAFETY: the kernels write the new tensors, and they are dropped if one fails. The leader's member
                    // is flat and like this one.
                    Some(&(_, leader)) => return unsafe { calls[leader].lead(raw, &mut results, len - index) },
                    None if self.stub.is_generated(&raw.device)? => leaders.push((raw, calls.len())),
                    None => {}
                }
            }
            // SAFETY: as above.
            calls.push(unsafe { self.prepare(operands, &Dims::from(..), &[], |tensor| results.push(tensor))? });
            Ok(())
        };
        (0..len).try_for_each(|index| add(index).map_err(|error| error.at_index(index)))?;
        for_each_device(&mut calls, |call| call.iter.device(), |device, calls| self.stub.kernel(device)?(self, calls))?;
        Ok(results)
    }
}

#[doc(hidden)]
impl<'a> ReductionCall<'a> {
    #[inline]
    pub fn followers(&self) -> &Followers {
        &self.followers
    }

    /// A follower as a call of its own.
    #[inline]
    pub fn follower(&self, index: usize) -> Self {
        // SAFETY: `lead` recorded a result and a contiguous member of that length, as this call's operands are.
        let iter = unsafe { self.iter.moved(self.followers.lens()[index], self.followers.addresses(index)) };
        Self { iter, compute: self.compute, slots: Slots::from_slice(&self.slots), followers: Followers::default() }
    }

    /// Makes `member` a follower, with a new result. At most `left` are still to come.
    ///
    /// # Safety
    /// The call reduces all of one contiguous tensor, and `member` is one of the same dtype and device. The result
    /// must be written before it is read.
    #[inline(always)]
    unsafe fn lead(&mut self, member: &'a Raw, results: &mut Vec<Tensor>, left: usize) -> Result<()> {
        let [result, _] = self.iter.operands() else { unreachable!("the call has one result and one tensor") };
        // SAFETY: passed on to the caller.
        let result = unsafe { Tensor::uninit(Layout::dense(&[], 0..0), 1, result.dtype(), &member.device)? };
        let addresses = self.followers.push(member.layout.numel(), self.iter.operands(), left);
        addresses.copy_from_slice(&[result.raw.data(), member.data()]);
        results.push(result);
        Ok(())
    }
}
