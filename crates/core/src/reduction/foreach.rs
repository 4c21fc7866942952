//! A reduction of each tensor in a list.

use smallvec::SmallVec;

use super::dims::Dims;
use super::{ReductionCall, ReductionOp};
use crate::Tensor;
use crate::dispatch::for_each_device;
use crate::error::{Result, error};
use crate::formula::signature::Mode;
use crate::formula::slots::Slots;
use crate::layout::Layout;
use crate::operand::{AsOperandList, Input, Operand};
use crate::tensor::Raw;

impl ReductionOp {
    /// Reduces all of each tensor in a list, which is the first parameter, to one new result each. The other
    /// operands are scalars.
    ///
    /// As in elementwise lists, a member that differs from an earlier one only in length takes that one's plan.
    pub(crate) fn apply_each<'a>(
        &'static self,
        list: &'a dyn AsOperandList,
        operands: &mut [Operand<'a>],
    ) -> Result<Vec<Tensor>> {
        let len = list.list_len().ok_or_else(|| error!(Argument, "the operand must be a list"))?;
        let (mut results, mut calls) = (Vec::with_capacity(len), Vec::<ReductionCall<'a>>::with_capacity(len));
        let mut leaders = SmallVec::<[(&Raw, usize); 2]>::new();
        let needs_length = self.signature.params.iter().any(|param| matches!(param.mode, Mode::Count | Mode::Position));
        for index in 0..len {
            operands[0] = list.list_item(index);
            let flat = match operands[0].0 {
                Input::Tensor(raw) if !needs_length && raw.layout.numel() > 1 && raw.layout.is_contiguous() => {
                    Some(raw)
                }
                _ => None,
            };
            let alike = flat.and_then(|raw| {
                let leader =
                    leaders.iter().find(|(leader, _)| leader.dtype == raw.dtype && leader.device == raw.device);
                leader.map(|&(_, leader)| (raw, &calls[leader]))
            });
            // SAFETY: the kernels write the new tensors, and they are dropped if one fails. A leader's member is flat
            // and like this one.
            let call = unsafe {
                match alike {
                    Some((raw, leader)) => leader.follower(raw, &mut results),
                    None => {
                        leaders.extend(flat.map(|raw| (raw, index)));
                        self.prepare(operands, &Dims::from(..), &[], |tensor| results.push(tensor))
                    }
                }
            };
            calls.push(call.map_err(|error| error.at_index(index))?);
        }
        for_each_device(&mut calls, |call| call.iter.device(), |device, calls| self.stub.kernel(device)?(self, calls))?;
        Ok(results)
    }
}

impl<'a> ReductionCall<'a> {
    /// This call on another member, with a new result.
    ///
    /// # Safety
    /// The call reduces all of one contiguous tensor, and `member` is one of the same dtype and device. The result
    /// must be written before it is read.
    #[inline(always)]
    unsafe fn follower(&self, member: &'a Raw, results: &mut Vec<Tensor>) -> Result<Self> {
        let [result, _] = self.iter.operands() else { unreachable!("the call has one result and one tensor") };
        // SAFETY: passed on to the caller.
        let result = unsafe { Tensor::uninit(Layout::dense(&[], 0..0), 1, result.dtype(), &member.device)? };
        // SAFETY: the operands are a result and a contiguous member, as this call's are.
        let iter = unsafe { self.iter.moved(member.layout.numel(), &[result.raw.data(), member.data()]) };
        results.push(result);
        Ok(Self { iter, compute: self.compute, slots: Slots::from_slice(&self.slots) })
    }
}
