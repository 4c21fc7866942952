//! Help for the tests of programs that use polyop.

use crate::dtype::limits::Limit;
use crate::error::{Result, ensure};
use crate::{Category, DType, Data, Device, Scalar, Tensor, TensorBase, c128};

/// The error in units in the last place of `want`. NaN equals only NaN, and an infinity only itself.
fn ulps(got: c128, want: c128, dtype: DType) -> f64 {
    let is_same = |a: f64, b: f64| a == b || (a.is_nan() && b.is_nan());
    if is_same(got.re, want.re) && is_same(got.im, want.im) {
        return 0.0;
    }
    // The least normal number is about 4 over the greatest. Below it, the spacing stays.
    let power_of_two = |x: f64| f64::from_bits(x.to_bits() & 0x7ff << 52);
    let [max, epsilon] = [Limit::Max, Limit::Epsilon].map(|limit| limit.of(dtype).cast::<f64>());
    let unit = power_of_two(want.re.abs().max(want.im.abs())).max(2.0 / power_of_two(max)) * epsilon;
    Some((got.re - want.re).hypot(got.im - want.im) / unit).filter(|error| !error.is_nan()).unwrap_or(f64::INFINITY)
}

/// The error and the value of each element of `got`, and the value wanted.
fn errors(got: &TensorBase<impl Data>, want: &TensorBase<impl Data>) -> Result<Vec<(f64, Scalar, Scalar)>> {
    ensure!(got.shape() == want.shape(), Shape, "the shape is {:?}, but {:?} is wanted", got.shape(), want.shape());
    let values = |x: Tensor| crate::dispatch_dtype!(x.dtype(), T => x.to_vec::<T>().map(|all| Vec::from_iter(all.into_iter().map(Scalar::from))));
    let (dtype, cpu) = (got.dtype(), &Device::cpu());
    let error = |(got, want): (Scalar, Scalar)| match (got, want) {
        (Scalar::Int(a), Scalar::Int(b)) => (a.abs_diff(b) as f64, got, want),
        _ if dtype.category() < Category::Float => {
            ((got.cast::<c128>() - want.cast::<c128>()).l1_norm().min(f64::INFINITY), got, want)
        }
        _ => (ulps(got.cast(), want.cast(), dtype), got, want),
    };
    Ok(values(got.to(cpu)?)?.into_iter().zip(values(want.to(cpu)?)?).map(error).collect())
}

/// Panics unless `got` has the shape of `want`, and each element is within `max_ulps` of it. The message names the worst
/// element, its place and its error.
///
/// An error is counted in units in the last place (ULP): the spacing of `got`'s dtype at the wanted value, which is 1 for
/// integers. So `want` may have a wider dtype, and may be on another device. NaN equals NaN.
///
/// ```should_panic
/// # use polyop::prelude::*;
/// let got = Tensor::from_vec(vec![1.0_f32, 2.000001], [2]).unwrap();
/// let want = Tensor::from_vec(vec![1.0_f64, 2.0], [2]).unwrap();
/// // 1 of 2 elements are more than 1 ULP off. The worst is at [1]: ... which is 4.00 ULP of f32
/// polyop::testing::assert_close(&got, &want, 1.0);
/// ```
#[doc(alias("assert_allclose", "assert_ulps_eq"))]
#[track_caller]
pub fn assert_close(got: &TensorBase<impl Data>, want: &TensorBase<impl Data>, max_ulps: f64) {
    assert!(max_ulps >= 0.0, "`max_ulps` is {max_ulps}, but must be 0 or more");
    let errors = match errors(got, want) {
        Ok(errors) => errors,
        Err(error) => panic!("{error}"),
    };
    let wrong = || errors.iter().enumerate().filter(|(_, (error, ..))| *error > max_ulps);
    if let Some((index, (error, value, wanted))) = wrong().rev().max_by(|a, b| a.1.0.total_cmp(&b.1.0)) {
        let (shape, dtype, count, all) = (got.shape(), got.dtype(), wrong().count(), errors.len());
        let place =
            Vec::from_iter((0..shape.len()).map(|dim| index / shape[dim + 1..].iter().product::<usize>() % shape[dim]));
        panic!(
            "{count} of {all} elements are more than {max_ulps} ULP off. The worst is at {place:?}: {value} for {wanted}, which is {error:.2} ULP of {dtype}"
        );
    }
}
