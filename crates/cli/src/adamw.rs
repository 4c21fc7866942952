//! AdamW, defined as any user of polyop would define it, and offered by name as `foreach_adamw_`.

use polyop::kernel::register_op;
use polyop::prelude::*;
use polyop::table::{Argument, Call, Custom, Form, required};
use polyop::{Category, Result};

/// One step. The scalars are worked out on the host, in `f64`.
#[pointwise(unlisted, no_promotion)]
fn adamw<T: Float>(
    param: &mut T,
    mean: &mut T,
    square: &mut T,
    grad: T,
    decay: T,
    mean_rate: T,
    square_rate: T,
    step_size: T,
    eps: T,
) {
    *mean = mean_rate.mul_add(grad - *mean, *mean);
    *square = square_rate.mul_add(grad * grad - *square, *square);
    *param = *param * decay - step_size * *mean / (square.sqrt() + eps);
}

fn written<'b, 'a>(list: Option<&'b mut Argument<'a>>, name: &str) -> Result<Vec<&'b mut TensorViewMut<'a>>> {
    required(list, name)?.list_mut()?.iter_mut().map(Argument::tensor_mut).collect()
}

fn by_name(call: &mut Call<'_>) -> Result<Vec<Tensor>> {
    let names = ["params", "means", "squares", "grads", "lr", "beta1", "beta2", "eps", "weight_decay", "step"];
    let [params, means, squares, grads, options @ ..] = call.arguments(names)?;
    let mut values = [1e-3, 0.9, 0.999, 1e-8, 0.01, 1.0];
    for (value, option) in values.iter_mut().zip(options) {
        *value = option.map_or(Ok(*value), |option| option.float())?;
    }
    let [lr, beta1, beta2, eps, weight_decay, step] = values;
    let grads = required(grads, "grads")?.operands()?;
    let correction = (1.0 - beta2.powf(step)).sqrt();
    foreach_adamw_(
        &mut written(params, "params")?,
        &mut written(means, "means")?,
        &mut written(squares, "squares")?,
        grads,
        1.0 - lr * weight_decay,
        1.0 - beta1,
        1.0 - beta2,
        lr * correction / (1.0 - beta1.powf(step)),
        eps * correction,
    )?;
    Ok(Vec::new())
}

register_op!(
    "One step of AdamW. The `polyop` command defines it with the public macros.",
    Custom::new(
        "adamw",
        "&mut params, &mut means, &mut squares, grads; lr=0.001, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.01, step=1",
        by_name
    )
    .forms(&[Form::ForeachInPlace])
    .dtypes(|dtype| dtype.category() == Category::Float)
);
