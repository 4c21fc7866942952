//! The operands and options of a request.

use anyhow::{Context, Result, bail};
use polyop::table::Argument;
use polyop::{Scalar, c128};
use serde_json::Value as Json;

use super::tensor::{Source, Stored, Wire};

pub enum Value {
    None,
    Scalar(Scalar),
    Text(String),
    Tensor(Box<Stored>),
    List(Vec<Value>),
}

/// A float, as a string such as `"-inf"` or as a JSON number.
fn float(json: &Json) -> Result<f64> {
    match json {
        Json::String(text) => text.trim().parse().ok().with_context(|| format!("{json} is no float")),
        _ => json.as_f64().context("a float is a number or a string"),
    }
}

impl Value {
    pub fn decode(json: Json, source: &mut Source<'_>) -> Result<Self> {
        Ok(match json {
            Json::Null => Self::None,
            Json::Bool(value) => Self::Scalar(value.into()),
            Json::Number(ref number) => Self::Scalar(number.as_i128().map_or(float(&json)?.into(), Scalar::Int)),
            Json::String(text) => Self::Text(text),
            Json::Array(items) => {
                Self::List(items.into_iter().map(|item| Self::decode(item, source)).collect::<Result<_>>()?)
            }
            Json::Object(ref fields) => match (fields.get("float"), fields.get("complex").map(Json::as_array)) {
                (Some(value), _) => Self::Scalar(float(value)?.into()),
                (_, Some(Some(parts))) if parts.len() == 2 => {
                    Self::Scalar(c128::new(float(&parts[0])?, float(&parts[1])?).into())
                }
                (_, Some(_)) => bail!("`complex` must be a list of two floats"),
                _ => Self::Tensor(Box::new(
                    serde_json::from_value::<Wire>(json).context("this is no tensor")?.decode(source)?,
                )),
            },
        })
    }

    pub fn argument(&mut self) -> polyop::Result<Argument<'_>> {
        Ok(match self {
            Self::None => Argument::None,
            Self::Scalar(scalar) => (*scalar).into(),
            Self::Text(text) => text.as_str().into(),
            Self::Tensor(tensor) => tensor.view_mut()?.into(),
            Self::List(items) => Argument::List(items.iter_mut().map(Self::argument).collect::<polyop::Result<_>>()?),
        })
    }

    pub fn tensors(&self) -> Vec<&Stored> {
        match self {
            Self::Tensor(tensor) => vec![tensor],
            Self::List(items) => items.iter().flat_map(Self::tensors).collect(),
            _ => Vec::new(),
        }
    }
}
