//! An elementwise op over lists. The whole list is validated before anything is written.

use smallvec::SmallVec;

use super::flat::Flat;
use super::followers::Leaders;
use super::{PointwiseCall, PointwiseOp};
use crate::Tensor;
use crate::error::{Result, ensure, error};
use crate::formula::signature::Mode;
use crate::operand::{AsOperandList, Input, Operand, Target};

impl PointwiseOp {
    /// [`apply`](Self::apply) at each index of the lists. Gives a list for each new output.
    #[doc(hidden)]
    pub fn apply_each<'a>(
        &'static self,
        lists: &[&'a dyn AsOperandList],
        targets: &[Result<Vec<Target<'a>>>],
    ) -> Result<Vec<Vec<Tensor>>> {
        self.each(lists, targets).map_err(|error| error.in_op(format!("foreach_{}", self.name())))
    }

    fn each<'a>(
        &'static self,
        lists: &[&'a dyn AsOperandList],
        targets: &[Result<Vec<Target<'a>>>],
    ) -> Result<Vec<Vec<Tensor>>> {
        let targets = targets.iter().map(|list| list.as_deref().map_err(Clone::clone)).collect::<Result<Vec<_>>>()?;
        let len = self.common_len(lists, &targets)?;
        let mutable = self.signature.params.iter().filter(|param| param.mode == Mode::Mutable).count();
        let new = mutable + self.signature.result_count() - targets.len();
        let mut results: Vec<_> = (0..new).map(|_| Vec::with_capacity(len)).collect();
        let (mut calls, mut leaders, mut flat) = (Vec::new(), Leaders::new(lists), Flat::new());
        let (mut operands, mut outputs) = (SmallVec::<[Operand<'a>; 16]>::new(), SmallVec::<[Target<'a>; 4]>::new());
        for index in 0..len {
            let is_flat = leaders.look_at(index, &targets, &mut flat);
            if is_flat
                && leaders
                    .try_follow(&flat, &mut calls, &mut results, len - index)
                    .map_err(|error| error.at_index(index))?
            {
                continue;
            }
            operands.clear();
            operands.extend(lists.iter().map(|&list| AsOperandList::list_item(list, index)));
            outputs.clear();
            outputs.extend(targets.iter().map(|list| list[index]));
            let mut fresh = results.iter_mut();
            let created = |tensor| fresh.next().expect("there is a list for each new output").push(tensor);
            let mut call = PointwiseCall::unprepared();
            // SAFETY: the kernels write the new tensors, and they are dropped if one fails.
            unsafe { self.prepare(&mut call, &mut operands, &outputs, created) }
                .map_err(|error| error.at_index(index))?;
            if self.stub.is_generated(call.iter.device()).map_err(|error| error.at_index(index))? && is_flat {
                leaders.add(&self.signature, calls.len(), &call, &flat, targets.len());
            }
            if call.iter.numel() > 0 {
                calls.push(call);
            }
        }
        crate::dispatch::for_each_device(
            &mut calls,
            |call: &PointwiseCall<'_>| call.iter.device(),
            |device, calls| self.stub.kernel(device)?(self, calls),
        )?;
        Ok(results)
    }

    fn common_len(&self, lists: &[&dyn AsOperandList], targets: &[&[Target<'_>]]) -> Result<usize> {
        let named = self.signature.params.iter().map(|param| param.name).zip(lists);
        for (name, list) in named.filter(|(_, list)| list.list_len().is_none()) {
            if let Input::Tensor(raw) = list.list_item(0).0 {
                let shape = raw.shape();
                ensure!(
                    shape.is_empty(),
                    Shape,
                    "`{name}` is one tensor of shape {shape:?}; give a list, or a 0-dim tensor"
                );
            }
        }
        let mut lens = targets.iter().map(|list| list.len()).chain(lists.iter().filter_map(|list| list.list_len()));
        let len = lens.next().ok_or_else(|| error!(Argument, "at least one operand must be a list"))?;
        lens.find(|&other| other != len)
            .map_or(Ok(len), |other| Err(error!(Shape, "the lists have lengths {len} and {other}")))
    }
}
