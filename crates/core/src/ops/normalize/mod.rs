//! `layer_norm` and `rms_norm`, which name their dims by the trailing lengths of a shape.

pub(crate) mod formulas;

use formulas::{layer_norm_rows, rms_norm_rows};
use smallvec::SmallVec;

use crate::call::collect;
use crate::error::{Result, ensure, named};
use crate::kernel::RowwiseOp;
use crate::operand::{Input, Target};
use crate::table::{Argument, Call, Custom, Form, required};
use crate::{AsOperand, Category, Data, DataMut, Destination, Operand, Tensor, TensorBase, register_op};

/// The op and all of its arguments but the tensor.
struct Normalization<'a> {
    op: &'static RowwiseOp,
    /// The weight, and the bias if the op has one.
    affine: &'a [Operand<'a>],
    trailing: &'a [usize],
    eps: Option<f64>,
}

impl<'a> Normalization<'a> {
    fn layer(affine: &'a [Operand<'a>; 2], trailing: &'a [usize], eps: f64) -> Self {
        Self { op: layer_norm_rows::op(), affine, trailing, eps: Some(eps) }
    }

    fn rms(weight: &'a [Operand<'a>; 1], trailing: &'a [usize], eps: Option<f64>) -> Self {
        Self { op: rms_norm_rows::op(), affine: weight, trailing, eps }
    }

    fn call(&self, x: &'a TensorBase<impl Data>) -> Result<Tensor> {
        named(self.op.name(), || Ok(self.run(x.operand(), x.shape(), &[])?.remove(0)))
    }

    fn call_out(&self, x: &'a TensorBase<impl Data>, out: &'a mut impl Destination) -> Result<()> {
        named(self.op.name(), || self.run(x.operand(), x.shape(), &[out.target()?]).map(drop))
    }

    fn call_in_place(&self, x: &'a mut impl Destination) -> Result<()> {
        named(self.op.name(), || {
            let target = x.target()?;
            self.run(Operand(Input::Dest), target.raw().shape(), &[target]).map(drop)
        })
    }

    fn run(&self, x: Operand<'a>, shape: &[usize], out: &[Target<'a>]) -> Result<Vec<Tensor>> {
        let Self { op, affine, trailing, eps } = *self;
        ensure!(
            !trailing.is_empty() && shape.ends_with(trailing),
            Shape,
            "`normalized_shape` is {trailing:?}, but must be one or more of the last lengths of shape {shape:?}"
        );
        for (name, operand) in ["weight", "bias"].into_iter().zip(affine) {
            let own = operand.tensor().map_or(trailing, |raw| raw.shape());
            ensure!(own == trailing, Shape, "`{name}` has shape {own:?}, but `normalized_shape` is {trailing:?}");
        }
        if let Some(eps) = eps {
            ensure!(!eps.is_nan(), Argument, "`eps` is NaN");
        }
        // The formulas' parameters are `x`, `eps`, the count, and then the weight and the bias.
        let first = [x, Operand(Input::Scalar(eps.unwrap_or(f64::NAN).into())), Operand::NONE];
        let operands: SmallVec<[_; 5]> = first.iter().chain(affine).copied().collect();
        let dims: SmallVec<[isize; 4]> = (-(trailing.len() as isize)..0).collect();
        collect(&op.signature, out.len(), |results| op.apply(&operands, &dims[..].into(), out, results))
    }

    fn call_by_name(&self, form: Form, x: &mut Argument<'_>, out: Option<&mut Argument<'_>>) -> Result<Vec<Tensor>> {
        match out {
            Some(out) => self.call_out(&x.tensor()?, out.tensor_mut()?)?,
            None if form == Form::InPlace => self.call_in_place(x.tensor_mut()?)?,
            None => return Ok(vec![self.call(&x.tensor()?)?]),
        }
        Ok(Vec::new())
    }
}

/// Declares an op's three functions and two methods.
macro_rules! forms {
    ($(#[$doc:meta])* $kind:ident: $new:ident $in_place:ident $out:ident ($($affine:ident),*; $eps:ty)) => {
        $(#[$doc])*
        pub fn $new(
            x: &TensorBase<impl Data>, $($affine: impl AsOperand,)* normalized_shape: impl AsRef<[usize]>, eps: $eps,
        ) -> Result<Tensor> {
            Normalization::$kind(&[$($affine.operand()),*], normalized_shape.as_ref(), eps.into()).call(x)
        }

        #[doc = concat!("[`", stringify!($new), "`] in place.")]
        pub fn $in_place(
            x: &mut TensorBase<impl DataMut>, $($affine: impl AsOperand,)* normalized_shape: impl AsRef<[usize]>, eps: $eps,
        ) -> Result<()> {
            Normalization::$kind(&[$($affine.operand()),*], normalized_shape.as_ref(), eps.into()).call_in_place(x)
        }

        #[doc = concat!("[`", stringify!($new), "`], written to `out`.")]
        pub fn $out(
            x: &TensorBase<impl Data>, $($affine: impl AsOperand,)* normalized_shape: impl AsRef<[usize]>, eps: $eps,
            out: &mut impl Destination,
        ) -> Result<()> {
            Normalization::$kind(&[$($affine.operand()),*], normalized_shape.as_ref(), eps.into()).call_out(x, out)
        }

        impl<S: Data> TensorBase<S> {
            $(#[$doc])*
            pub fn $new(
                &self, $($affine: impl AsOperand,)* normalized_shape: impl AsRef<[usize]>, eps: $eps,
            ) -> Result<Tensor> {
                $new(self, $($affine,)* normalized_shape, eps)
            }
        }

        impl<S: DataMut> TensorBase<S> {
            #[doc = concat!("[`", stringify!($new), "`] in place.")]
            pub fn $in_place(
                &mut self, $($affine: impl AsOperand,)* normalized_shape: impl AsRef<[usize]>, eps: $eps,
            ) -> Result<()> {
                $in_place(self, $($affine,)* normalized_shape, eps)
            }
        }
    };
}

forms! {
    /// `(x - mean) / sqrt(variance + eps) * weight + bias`, over the last dims, whose lengths are `normalized_shape`.
    /// `weight` and `bias` have that shape, or are `None`. The usual `eps` is `1e-5`.
    layer: layer_norm layer_norm_ layer_norm_out (weight, bias; f64)
}

forms! {
    /// `x / sqrt(mean(x * x) + eps) * weight`, over the last dims, whose lengths are `normalized_shape`. `weight` has
    /// that shape, or is `None`. An `eps` of `None` is the epsilon of the compute type.
    rms: rms_norm rms_norm_ rms_norm_out (weight; impl Into<Option<f64>>)
}

const fn entry(name: &'static str, parameters: &'static str, call: fn(&mut Call<'_>) -> Result<Vec<Tensor>>) -> Custom {
    Custom::new(name, parameters, call)
        .forms(&[Form::New, Form::Out, Form::InPlace])
        .dtypes(|dtype| dtype.category() == Category::Float)
        .backends(|backend| layer_norm_rows::op().runs_on(backend))
}

fn optional<'a>(argument: Option<&'a mut Argument<'_>>) -> Result<Operand<'a>> {
    argument.map_or(Ok(Operand::NONE), |argument| argument.operand())
}

/// A list of lengths, or a single one.
fn lengths(argument: Option<&mut Argument<'_>>) -> Result<Vec<usize>> {
    let argument = required(argument, "normalized_shape")?;
    argument.list().unwrap_or(std::slice::from_ref(argument)).iter().map(Argument::int).collect()
}

register_op!(
    "Centres and scales the last dims to a mean of 0 and a variance of 1, and then applies a weight and a bias.",
    entry("layer_norm", "x, weight?, bias?; normalized_shape, eps=1e-5", |call| {
        let form = call.form();
        let [x, weight, bias, out, shape, eps] =
            call.arguments(["x", "weight", "bias", "out", "normalized_shape", "eps"])?;
        let (affine, eps) = ([optional(weight)?, optional(bias)?], eps.map_or(Ok(1e-5), |eps| eps.float())?);
        Normalization::layer(&affine, &lengths(shape)?, eps).call_by_name(form, required(x, "x")?, out)
    })
);

register_op!(
    "Scales the last dims to a mean square of 1, and then applies a weight.",
    entry("rms_norm", "x, weight?; normalized_shape, eps", |call| {
        let form = call.form();
        let [x, weight, out, shape, eps] = call.arguments(["x", "weight", "out", "normalized_shape", "eps"])?;
        let (weight, eps) = ([optional(weight)?], eps.map(|eps| eps.float()).transpose()?);
        Normalization::rms(&weight, &lengths(shape)?, eps).call_by_name(form, required(x, "x")?, out)
    })
);
