//! One call by name, with what it must give.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use polyop::lanes::Fault;
use polyop::table::{Argument, Call};
use polyop::{DType, Device, Result, Scalar, Tensor};
use serde_json::{Value as Json, json};

use crate::array::Array;
use crate::want::Want;

/// How a case's op works along the shape that its operands broadcast to.
#[derive(Clone, Debug)]
pub(crate) struct Along {
    pub shape: Vec<usize>,
    /// Whether each dimension is one of a row's.
    pub dims: Vec<bool>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Reduction,
    Rowwise,
    Scan { is_reverse: bool },
}

/// An operand or an option.
#[derive(Clone, Debug)]
pub(crate) enum Arg {
    None,
    Scalar(Scalar),
    Text(&'static str),
    Tensor(Array),
    List(Vec<Arg>),
}

/// One result.
#[derive(Clone, Debug)]
pub(crate) struct Expected {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub elements: Vec<Want>,
}

#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    Results(Vec<Expected>),
    /// An error, before anything is written.
    Refusal,
    Fault(Fault),
}

#[derive(Clone, Debug)]
pub(crate) struct Case {
    /// The op's name in the form that is called.
    pub name: String,
    pub operands: Vec<Arg>,
    pub options: Vec<(&'static str, Arg)>,
    pub outcome: Outcome,
    /// Whether every device must give the same bits, and not only those that claim the common order.
    pub portable: bool,
    /// Whether the results must lie in row-major order.
    pub contiguous: bool,
    /// Whether any part of its tensors makes a case too.
    pub elementwise: bool,
    pub along: Option<Along>,
}

/// What a call did.
pub(crate) struct Observed {
    /// Each of [`Case::tensors`] after the call.
    pub tensors: Vec<Array>,
    pub created: Result<Vec<Array>>,
}

impl Arg {
    pub fn scalar(value: impl Into<Scalar>) -> Self {
        Self::Scalar(value.into())
    }

    fn tensors(&self) -> Vec<&Array> {
        match self {
            Self::Tensor(array) => vec![array],
            Self::List(items) => items.iter().flat_map(Self::tensors).collect(),
            _ => Vec::new(),
        }
    }

    fn argument<'a>(&self, storages: &mut std::slice::IterMut<'a, Tensor>) -> Result<Argument<'a>> {
        Ok(match self {
            Self::None => Argument::None,
            Self::Scalar(scalar) => Argument::Scalar(*scalar),
            Self::Text(text) => Argument::Text(text),
            Self::Tensor(array) => {
                let storage = storages.next().expect("each tensor was uploaded");
                storage.view_mut()?.as_strided(&array.shape, &array.strides, array.offset)?.into()
            }
            Self::List(items) => {
                Argument::List(items.iter().map(|item| item.argument(storages)).collect::<Result<_>>()?)
            }
        })
    }

    fn json(&self) -> Json {
        match self {
            Self::None => Json::Null,
            Self::Scalar(Scalar::Bool(truth)) => json!(truth),
            Self::Scalar(Scalar::Int(n)) => json!(n),
            Self::Scalar(Scalar::Complex(z)) => json!({ "complex": [format!("{:?}", z.re), format!("{:?}", z.im)] }),
            Self::Scalar(float) => json!({ "float": float.to_string() }),
            Self::Text(text) => json!(text),
            Self::Tensor(Array { dtype, shape, strides, offset, storage }) => {
                let data = BASE64_STANDARD.encode(storage);
                json!({ "dtype": dtype.name(), "shape": shape, "strides": strides, "offset": offset, "data": data })
            }
            Self::List(items) => items.iter().map(Self::json).collect(),
        }
    }
}

impl Case {
    pub fn new(name: String, operands: Vec<Arg>, options: Vec<(&'static str, Arg)>, outcome: Outcome) -> Self {
        Self { name, operands, options, outcome, portable: true, contiguous: false, elementwise: false, along: None }
    }

    /// Makes it a case of an op along dimensions.
    pub fn along(self, along: Along) -> Self {
        Self { portable: false, along: Some(along), ..self }
    }

    /// Every tensor among the arguments, and whether it is a destination.
    pub fn tensors(&self) -> Vec<(&Array, bool)> {
        let operands =
            self.operands.iter().enumerate().map(|(index, arg)| (arg, index == 0 && self.name.ends_with('_')));
        let args = operands.chain(self.options.iter().map(|(name, arg)| (arg, *name == "out")));
        args.flat_map(|(arg, written)| arg.tensors().into_iter().map(move |array| (array, written))).collect()
    }

    /// The dtypes of its tensors and results.
    pub fn dtypes(&self) -> impl Iterator<Item = DType> {
        let results = if let Outcome::Results(results) = &self.outcome { &results[..] } else { &[] };
        self.tensors().into_iter().map(|(array, _)| array.dtype).chain(results.iter().map(|result| result.dtype))
    }

    /// Makes the call. The outer error is one of moving data.
    pub fn run(&self, device: &Device) -> Result<Observed> {
        let before = self.tensors();
        let mut storages = before.iter().map(|(array, _)| array.upload(device)).collect::<Result<Vec<_>>>()?;
        let unbound = &mut storages.iter_mut();
        let operands = self.operands.iter().map(|arg| arg.argument(unbound)).collect::<Result<_>>()?;
        let options = self.options.iter().map(|(name, arg)| Ok((*name, arg.argument(unbound)?)));
        let created = Call::new(&self.name, operands, options.collect::<Result<_>>()?)?.on(device).run();
        let created = device.synchronize().and(created).and_then(|created| created.iter().map(Array::of).collect());
        let after = |((array, _), storage): (&(&Array, bool), &Tensor)| {
            let (shape, strides) = (array.shape.clone(), array.strides.clone());
            Ok(Array { shape, strides, storage: storage.to_bytes()?, ..**array })
        };
        Ok(Observed { tensors: before.iter().zip(&storages).map(after).collect::<Result<_>>()?, created })
    }

    /// The line that makes `polyop eval` repeat the call.
    pub fn request(&self) -> String {
        let args: Json = self.operands.iter().map(Arg::json).collect();
        let options: Json = self.options.iter().map(|(name, arg)| (*name, arg.json())).collect();
        json!({ "op": self.name, "args": args, "options": options }).to_string()
    }
}

/// The first few items, in brackets.
fn abridged(items: &[impl fmt::Display]) -> String {
    const SHOWN: usize = 6;
    let shown: Vec<_> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    format!("[{}{}]", shown.join(", "), if items.len() > SHOWN { ", .." } else { "" })
}

impl fmt::Display for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Tensor(array) => write!(f, "{}{:?} {}", array.dtype, array.shape, abridged(&array.values())),
            Self::List(items) => f.write_str(&abridged(items)),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = self.options.iter().map(|(name, arg)| format!("{name}={arg}"));
        let args: Vec<_> = self.operands.iter().map(Arg::to_string).chain(options).collect();
        write!(f, "{}({})", self.name, args.join(", "))
    }
}
