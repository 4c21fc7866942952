//! Calls an elementwise op by name.

use smallvec::SmallVec;

use super::{Argument, Call, Form, Modes, required};
use crate::Tensor;
use crate::dtype::limits::Setting;
use crate::error::{Result, ensure, error};
use crate::formula::signature::{Mode, Param, Signature};
use crate::operand::{AsOperandList, Destination, Input, Operand, Target};
use crate::pointwise::PointwiseOp;

pub(super) fn forms(signature: &Signature) -> &'static [Form] {
    let first = signature.params.iter().find(|param| param.is_operand());
    if signature.params.iter().any(|param| param.mode == Mode::Mutable) {
        &[Form::InPlace, Form::ForeachInPlace]
    } else if signature.result_count() == 1 && first.is_some_and(|param| param.mode == Mode::Input) {
        &[Form::New, Form::Out, Form::InPlace, Form::Foreach, Form::ForeachInPlace]
    } else {
        &[Form::New, Form::Out, Form::Foreach]
    }
}

/// The operand for a parameter that is only read.
pub(super) fn operand<'b>(param: &Param, argument: Option<&'b Argument<'_>>) -> Result<Operand<'b>> {
    match (param.mode, argument) {
        (Mode::Option(_), Some(argument)) => Ok(Operand(Input::Scalar(argument.scalar()?))),
        (Mode::Option(Setting::Value(default)), None) => Ok(Operand(Input::Scalar(default))),
        (_, Some(argument)) => argument.operand(),
        (_, None) => Ok(Operand::NONE),
    }
}

pub(super) fn run(op: &'static PointwiseOp, modes: Modes, call: &mut Call<'_>) -> Result<Vec<Tensor>> {
    let form = call.form();
    let mut arguments = call.bind_params(&op.signature, &["out", modes.map_or("", |(option, _)| option)])?;
    let (mode, out) = (arguments.pop().flatten(), arguments.pop().flatten());
    let op = mode.map_or(Ok(op), |mode| choose(op, modes, mode.text()?))?;
    let params = op.signature.params;
    let is_foreach = matches!(form, Form::Foreach | Form::ForeachInPlace);
    let has_mutable = params.iter().any(|param| param.mode == Mode::Mutable);
    let overwritten =
        params.iter().position(Param::is_operand).filter(|_| matches!(form, Form::InPlace | Form::ForeachInPlace));

    let (mut operands, mut targets) = (SmallVec::<[_; 6]>::new(), Vec::new());
    let (mut lists, mut target_lists) = (Vec::new(), Vec::new());
    for (index, (param, argument)) in params.iter().zip(&mut arguments).enumerate() {
        if if has_mutable { param.mode == Mode::Mutable } else { overwritten == Some(index) } {
            let argument = required(argument.take(), param.name)?;
            if is_foreach {
                argument.list()?;
                target_lists.push(Ok(argument.targets()?));
            } else {
                targets.push(argument.tensor_mut()?.target()?);
            }
            operands.push(Operand(Input::Dest));
            continue;
        }
        operands.push(match argument.take().map(|argument| &*argument) {
            Some(list @ Argument::List(_)) if is_foreach => (lists.push((index, list.operands()?)), Operand::NONE).1,
            argument => operand(param, argument)?,
        });
    }
    if is_foreach {
        let mut all: Vec<_> = operands.iter().map(|operand| operand as &dyn AsOperandList).collect();
        lists.iter().for_each(|(index, list)| all[*index] = list);
        let mut results = op.apply_each(&all, &target_lists)?;
        return Ok(if results.len() == 1 { results.remove(0) } else { results.into_iter().flatten().collect() });
    }
    let targets = out.map_or(Ok(targets), |out| out_targets(&op.signature, out))?;
    crate::call::collect(&op.signature, targets.len(), |results| op.apply(&operands, &targets, results))
}

pub(super) fn out_targets<'b>(signature: &Signature, out: &'b mut Argument<'_>) -> Result<Vec<Target<'b>>> {
    let (targets, results) = (out.targets()?, signature.result_count());
    ensure!(targets.len() == results, Argument, "`out` has {} tensors, but there are {results} results", targets.len());
    Ok(targets)
}

fn choose(op: &'static PointwiseOp, modes: Modes, value: &str) -> Result<&'static PointwiseOp> {
    let (option, modes) = modes.unwrap_or_default();
    let known = || std::iter::once(("none", op)).chain(modes.iter().copied());
    known().find(|(name, _)| *name == value).map(|(_, op)| op).ok_or_else(|| {
        error!(
            Argument,
            "`{option}` is {value:?}, but must be one of: {}",
            known().map(|(name, _)| name).collect::<Vec<_>>().join(", ")
        )
    })
}
