//! Checks a polyop backend, or an op of your own, against naive scalar references.
//!
//! Backends share each formula, and so its faults. The references here share nothing with them.
//! `docs/conformance.md` says what the cases cover and how each element is judged.
//!
//! ```
//! use polyop::prelude::*;
//!
//! /// `x * sigmoid(beta * x)`.
//! #[pointwise]
//! fn swish<T: Float>(x: T, beta: T) -> T {
//!     x * (beta * x).sigmoid()
//! }
//!
//! polyop_conformance::check_op("swish", 16.0, |[x, beta]| x / (1.0 + (-beta * x).exp()));
//! ```

mod array;
mod case;
mod draw;
mod format;
mod judge;
mod properties;
mod reference;
mod report;
mod shrink;
mod suite;
mod value;
mod want;

use polyop::Device;
pub use report::{Counts, Entry, Failure, Report};
pub use suite::Suite;

/// Runs the default [`Suite`] on `device`.
///
/// # Panics
/// With the report, unless it [passed](Report::passed). A backend with only some ops names them in [`Suite::only`].
#[track_caller]
pub fn check_backend(device: &Device) {
    let report = Suite::new().run(device);
    assert!(report.passed(), "{report}");
}

/// Checks an elementwise op as [`Suite::reference`] describes, on every device that is not
/// [emulated](Device::is_emulated). [`check_row_op`] does the same for a row-wise op or a scan.
///
/// # Panics
/// With the report of the first device on which it fails.
#[track_caller]
pub fn check_op<const N: usize, R: Into<Option<f64>>>(
    op: &str,
    ulps: f64,
    reference: impl Fn([f64; N]) -> R + Send + Sync + 'static,
) {
    check_everywhere(&Suite::new().only([op]).reference(op, ulps, reference));
}

/// Checks a row-wise op or a scan as [`Suite::row_reference`] describes, on every device that is not
/// [emulated](Device::is_emulated).
///
/// ```
/// polyop_conformance::check_row_op("softmax", 256.0, |[x]| {
///     let total: f64 = x.iter().map(|x| x.exp()).sum();
///     x.iter().map(|x| x.exp() / total).collect()
/// });
/// ```
///
/// # Panics
/// With the report of the first device on which it fails.
#[track_caller]
pub fn check_row_op<const N: usize>(
    op: &str,
    ulps: f64,
    reference: impl Fn([&[f64]; N]) -> Vec<f64> + Send + Sync + 'static,
) {
    check_everywhere(&Suite::new().only([op]).row_reference(op, ulps, reference));
}

#[track_caller]
fn check_everywhere(suite: &Suite) {
    for device in Device::all().into_iter().filter(|device| !device.is_emulated()) {
        let report = suite.run(&device);
        assert!(report.passed(), "{report}");
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/conformance.md")]
mod manual {}
