//! Calls a reduction, a row-wise op or a scan by name.

use super::call::dims;
use super::pointwise::{operand, out_targets};
use super::{Argument, Call, Form, required};
use crate::call::{Results, collect, unpack};
use crate::formula::signature::{Mode, Signature};
use crate::operand::{Input, Operand, Target};
use crate::rows::reduction::ReductionOp;
use crate::rows::rowwise::RowwiseOp;
use crate::rows::scan::ScanOp;
use crate::{Result, Tensor};

/// The forms of an op that gives each element a result.
pub(super) fn forms(signature: &Signature) -> &'static [Form] {
    let first = signature.params.iter().find(|param| param.is_operand());
    if signature.result_count() == 1 && first.is_some_and(|param| param.mode == Mode::Input) {
        &[Form::New, Form::Out, Form::InPlace]
    } else {
        &[Form::New, Form::Out]
    }
}

pub(super) fn reduction(op: &'static ReductionOp, call: &mut Call<'_>) -> Result<Vec<Tensor>> {
    run(&op.signature, call, ["dim", "keepdim"], |operands, [dim, keep], targets, results| {
        op.apply(operands, &dims(dim, keep)?, targets, results)
    })
}

pub(super) fn rowwise(op: &'static RowwiseOp, call: &mut Call<'_>) -> Result<Vec<Tensor>> {
    run(&op.signature, call, ["dim"], |operands, [dim], targets, results| {
        op.apply(operands, &required(dim, "dim")?.dims()?, targets, results)
    })
}

pub(super) fn scan(op: &'static ScanOp, call: &mut Call<'_>) -> Result<Vec<Tensor>> {
    run(
        &op.signature,
        call,
        ["dim", "reverse", "exclusive"],
        |operands, [dim, reverse, exclusive], targets, results| {
            let is_set = |switch: Option<&mut Argument<'_>>| switch.map_or(Ok(false), |switch| switch.bool());
            op.apply(operands, (required(dim, "dim")?.int()?, is_set(reverse)?, is_set(exclusive)?), targets, results)
        },
    )
}

/// Gives `apply` the operands, the options in `names`, the destinations and the places for new results.
fn run<const N: usize>(
    signature: &Signature,
    call: &mut Call<'_>,
    names: [&str; N],
    apply: impl for<'a> FnOnce(&[Operand<'a>], [Option<&mut Argument<'_>>; N], &[Target<'a>], Results<'_>) -> Result<()>,
) -> Result<Vec<Tensor>> {
    let overwritten =
        signature.params.iter().position(|param| param.is_operand()).filter(|_| call.form() == Form::InPlace);
    let mut arguments = call.bind_params(signature, &[&["out"], &names[..]].concat())?;
    let options = unpack(arguments.drain(signature.params.len() + 1..));
    let mut out = arguments.pop().flatten();
    if let Some(index) = overwritten {
        out.insert(required(arguments[index].take(), signature.params[index].name)?).tensor_mut()?;
    }
    let targets = out.map_or(Ok(Vec::new()), |out| out_targets(signature, out))?;
    let operands = signature.params.iter().zip(&arguments).map(|(param, given)| operand(param, given.as_deref()));
    let mut operands = operands.collect::<Result<Vec<_>>>()?;
    if let Some(index) = overwritten {
        operands[index] = Operand(Input::Dest);
    }
    collect(signature, targets.len(), |results| apply(&operands, options, &targets, results))
}
