//! What the test programs share.

#![allow(dead_code, reason = "each test program uses a part")]

use std::io::Write;

use polyop::{Device, Element, Tensor};

/// The GPU. Without one it says that the test was skipped, or fails it under `POLYOP_REQUIRE_CUDA=1`.
pub fn cuda() -> Option<Device> {
    let skip = |error| {
        assert!(std::env::var_os("POLYOP_REQUIRE_CUDA").is_none_or(|value| value != "1"), "a GPU is required: {error}");
        // Straight to the stream, because the harness hides what a passing test prints.
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        let _ = std::io::stderr().write_all(format!("skipped on the GPU: {test} ({error})\n").as_bytes());
    };
    "cuda".parse().map_err(skip).ok()
}

/// The CPU, then the GPU as [`cuda`] finds it.
pub fn devices() -> Vec<Device> {
    std::iter::once(Device::cpu()).chain(cuda()).collect()
}

/// A one-dimensional tensor on `device`.
pub fn tensor<T: Element>(values: &[T], device: &Device) -> Tensor {
    Tensor::from_vec(values.to_vec(), [values.len()]).unwrap().to(device).unwrap()
}

/// The devices again, with a stream of this test's own on the GPU. A GPU reports a fault to whichever thread
/// waits for the stream next, and counts launches by stream, so tests of those must not share one.
pub fn private_devices() -> Vec<Device> {
    #[cfg(feature = "cuda")]
    let gpu = cuda().map(|_| {
        // SAFETY: the default stream always exists, and belongs to the primary context.
        unsafe { polyop::cuda::adopt_stream(0, std::ptr::null_mut()) }.unwrap()
    });
    #[cfg(not(feature = "cuda"))]
    let gpu = cuda();
    std::iter::once(Device::cpu()).chain(gpu).collect()
}

/// Runs `body` in a new process that has these variables and runs nothing else, for what a process does only once.
pub fn in_own_process(variables: &[(&str, &str)], body: impl FnOnce()) {
    const MARK: &str = "POLYOP_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let test = std::thread::current().name().expect("the harness names a test's thread").to_owned();
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &test, "--test-threads=1"]).env(MARK, "1").envs(variables.iter().copied());
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}
