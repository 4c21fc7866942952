//! Defines an op, picks a device at run time, and runs the op on it.

use polyop::prelude::*;

/// `x * sigmoid(beta * x)`.
#[pointwise]
fn swish<T: Float>(x: T, beta: T) -> T {
    x * (beta * x).sigmoid()
}

fn main() -> polyop::Result<()> {
    let device = Device::best(); // or "cuda:0".parse()?
    let mut x = Tensor::linspace(-2.0, 3.0, 6, DType::F32, &device)?.reshape([2, 3])?;
    println!("{:.4}", swish(x.transpose(0, 1)?, 1.7)?); // any layout, any float dtype

    let betas = Tensor::from_vec(vec![0.5_f32, 1.0, 2.0], [3])?.to(&device)?;
    swish_(&mut x, &betas)?; // in place, with `betas` broadcast

    let mut layers = vec![x, betas];
    foreach_swish_(&mut layers, 1.7)?; // the whole list in one launch
    println!("{:.4}", (&layers[0] * &layers[1] + 1.0).result()?);
    Ok(())
}
