//! A call by name, with its op looked up.

use smallvec::SmallVec;

use super::{Argument, Body, Schema, find, pointwise, rows};
use crate::error::{Result, ensure, error};
use crate::formula::signature::{Mode, Signature};
use crate::host::UsualFloats;
use crate::{Device, Dims, Tensor, keepdim};

/// A way to call an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// `op`, which creates its results.
    New,
    /// `op` with the option `out`.
    Out,
    /// `op_`.
    InPlace,
    /// `foreach_op`.
    Foreach,
    /// `foreach_op_`.
    ForeachInPlace,
}

impl Form {
    pub(super) fn affixes(self) -> (&'static str, &'static str) {
        match self {
            Self::New | Self::Out => ("", ""),
            Self::InPlace => ("", "_"),
            Self::Foreach => ("foreach_", ""),
            Self::ForeachInPlace => ("foreach_", "_"),
        }
    }
}

/// The argument for each of some names, where one was given.
type Bound<'b, 'a> = SmallVec<[Option<&'b mut Argument<'a>>; 8]>;

/// A call by name that can be run again and again. A hand-written op reads its arguments from it.
#[derive(Debug)]
pub struct Call<'a> {
    schema: &'static Schema,
    form: Form,
    device: Device,
    operands: Vec<Argument<'a>>,
    options: Vec<(&'a str, Argument<'a>)>,
}

impl<'a> Call<'a> {
    /// Looks the op up. See [`call`](super::call) for the arguments.
    pub fn new(name: &str, operands: Vec<Argument<'a>>, options: Vec<(&'a str, Argument<'a>)>) -> Result<Self> {
        let (schema, mut form) = find(name)?;
        let has_out = options.iter().any(|(name, value)| *name == "out" && value.given().is_some());
        if has_out {
            ensure!(form == Form::New && schema.forms().contains(&Form::Out), Argument, "{name} takes no `out`");
            form = Form::Out;
        }
        Ok(Self { schema, form, device: Device::cpu(), operands, options })
    }

    /// Sets the device of an op such as `rand`, which has no operand to take one from. It is the CPU at first.
    pub fn on(self, device: &Device) -> Self {
        Self { device: device.clone(), ..self }
    }

    /// The device for an op that has no operand to take one from.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Runs the op, and gives the tensors that it created.
    pub fn run(&mut self) -> Result<Vec<Tensor>> {
        let _mode = UsualFloats::enter();
        let results = match self.schema.body {
            Body::Pointwise(op, modes) => pointwise::run(op, modes, self),
            Body::Reduction(op) => rows::reduction(op, self),
            Body::Rowwise(op) => rows::rowwise(op, self),
            Body::Scan(op) => rows::scan(op, self),
            Body::Custom(custom) => (custom.call)(self),
        };
        results.map_err(|error| error.in_op(self.schema.spelling(self.form)))
    }

    /// The form that was asked for.
    pub fn form(&self) -> Form {
        self.form
    }

    /// The arguments that go with `names`: the operands in order, and the rest from the options. One that
    /// was not given is `None`. An argument that `names` lacks is an error.
    pub fn arguments<const N: usize>(&mut self, names: [&str; N]) -> Result<[Option<&mut Argument<'a>>; N]> {
        Ok(crate::call::unpack(self.bind(&names)?))
    }

    pub(super) fn bind(&mut self, names: &[&str]) -> Result<Bound<'_, 'a>> {
        let schema = self.schema;
        let positional = names.iter().position(|name| *name == "out").unwrap_or(names.len());
        let given = self.operands.len();
        ensure!(given <= positional, Argument, "{given} operands are too many for {}", schema.signature());
        let mut operands = self.operands.iter_mut();
        let mut bound: Bound<'_, 'a> = names.iter().map(|_| operands.next()).collect();
        for (name, value) in self.options.iter_mut().filter(|(_, value)| value.given().is_some()) {
            let index = names.iter().position(|known| known == name);
            let index =
                index.ok_or_else(|| error!(Argument, "there is no option {name:?} in {}", schema.signature()))?;
            ensure!(bound[index].replace(value).is_none(), Argument, "`{name}` is given twice");
        }
        for argument in &mut bound {
            argument.take_if(|argument| argument.given().is_none());
        }
        Ok(bound)
    }

    /// The argument of each parameter of a formula, then those named in `more`.
    pub(super) fn bind_params(&mut self, signature: &Signature, more: &[&str]) -> Result<Bound<'_, 'a>> {
        // Operands come first in a call, wherever the formula has them.
        let (params, given) = (signature.params, self.operands.len());
        let mut order: SmallVec<[_; 8]> = (0..params.len()).filter(|&index| params[index].is_operand()).collect();
        ensure!(given <= order.len(), Argument, "{given} operands are too many for {}", self.schema.signature());
        order.extend((0..params.len()).filter(|&index| matches!(params[index].mode, Mode::Option(_))));
        let mut names: SmallVec<[_; 8]> = order.iter().map(|&index| params[index].name).collect();
        names.extend_from_slice(more);
        let mut bound = self.bind(&names)?;
        let mut arguments: Bound<'_, 'a> = (0..params.len() + more.len()).map(|_| None).collect();
        for (index, argument) in order.iter().copied().chain(params.len()..).zip(&mut bound) {
            arguments[index] = argument.take();
        }
        Ok(arguments)
    }
}

/// The argument `name`, which must have been given.
pub fn required<'b, 'a>(argument: Option<&'b mut Argument<'a>>, name: &str) -> Result<&'b mut Argument<'a>> {
    argument.ok_or_else(|| error!(Argument, "`{name}` needs a value"))
}

/// The options `dim` and `keepdim`.
pub(crate) fn dims(dim: Option<&mut Argument<'_>>, keep: Option<&mut Argument<'_>>) -> Result<Dims> {
    let dims = dim.map_or(Ok(Dims::from(..)), |dim| dim.dims())?;
    Ok(if keep.map_or(Ok(false), |keep| keep.bool())? { keepdim(dims) } else { dims })
}
