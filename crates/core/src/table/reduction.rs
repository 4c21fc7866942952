//! Calls a reduction by name.

use super::Call;
use super::call::dims;
use super::pointwise::{operand, out_targets};
use crate::reduction::ReductionOp;
use crate::{Result, Tensor};

pub(super) fn run(op: &'static ReductionOp, call: &mut Call<'_>) -> Result<Vec<Tensor>> {
    let mut arguments = call.bind_params(&op.signature, &["out", "dim", "keepdim"])?;
    let [out, dim, keep] = crate::call::unpack(arguments.split_off(op.signature.params.len()));
    let targets = out.map_or(Ok(Vec::new()), |out| out_targets(&op.signature, out))?;
    let operands =
        op.signature.params.iter().zip(&arguments).map(|(param, argument)| operand(param, argument.as_deref()));
    let (operands, dims) = (operands.collect::<Result<Vec<_>>>()?, dims(dim, keep)?);
    crate::call::collect(op, targets.len(), |results| op.apply(&operands, &dims, &targets, results))
}
