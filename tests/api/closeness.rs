//! `allclose`, and the assertion for users' tests.

use polyop::Result;
use polyop::prelude::*;
use polyop::testing::assert_close;

use crate::common::{devices, tensor};

#[test]
fn allclose_has_both_tolerances_and_takes_no_nan() -> Result<()> {
    for device in devices() {
        let x = tensor(&[0.0_f32, 100.0, f32::INFINITY], &device);
        let near = tensor(&[0.01_f32, 101.0, f32::INFINITY], &device);
        assert!(x.allclose(&near, 0.02, 0.02)?);
        assert!(!x.allclose(&near, 0.02, 0.0)? && !x.allclose(&near, 0.0, 0.02)?);
        assert!(!x.allclose(f32::MAX, 10.0, 0.0)?);
        assert!(!tensor(&[3e38_f32], &device).allclose(-3e38, 1.5, 0.0)?);
        assert!(tensor(&[1_000_000_001], &device).allclose(1_000_000_030, 0.0, 0.0).is_err());
        let nan = tensor(&[f32::NAN], &device);
        assert!(!nan.allclose(&nan, 1.0, 1.0)?);
        assert!(ops::isclose::with().equal_nan(true).call(&nan, &nan)?.item::<bool>()?);
    }
    Ok(())
}

fn complaint(got: Tensor, want: Tensor, max_ulps: f64) -> Option<String> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| assert_close(&got, &want, max_ulps)));
    outcome.err().map(|panic| *panic.downcast().unwrap())
}

#[test]
fn the_assertion_names_the_worst_element() -> Result<()> {
    let (cpu, step) = (&Device::cpu(), f32::EPSILON);
    let got = tensor(&[1.0, 1.0 + 2.0 * step, 1.0 + 5.0 * step, f32::NAN], cpu).reshape([2, 2])?;
    let want = tensor(&[1.0, 1.0, 1.0, f64::NAN], cpu).reshape([2, 2])?;
    assert_eq!(complaint(got.clone(), want.clone(), 5.0), None);
    let message = complaint(got.clone(), want, 1.0).unwrap();
    assert!(["2 of 4", "at [1, 0]", "5.00 ULP of f32"].iter().all(|words| message.contains(words)), "{message}");

    assert!(complaint(got.clone(), got.flatten(..)?, 1.0).unwrap().contains("[2, 2]"));
    assert!(complaint(tensor(&[f32::NAN], cpu), tensor(&[0.0_f32], cpu), 1e30).is_some());
    assert!(complaint(tensor(&[1], cpu), tensor(&[polyop::c64::new(1.0, 5.0)], cpu), 0.0).is_some());
    assert!(complaint(tensor(&[i64::MAX], cpu), tensor(&[i64::MAX - 1], cpu), 0.0).is_some());
    assert!(complaint(tensor(&[f32::from_bits(3)], cpu), tensor(&[0.0_f32], cpu), 2.0).unwrap().contains("3.00 ULP"));
    Ok(())
}
