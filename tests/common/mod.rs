//! What the test programs share.

#![allow(dead_code, reason = "each test program uses a part")]

use std::io::Write;

use polyop::{DType, Device, Element, Result, Tensor};

/// A backend's first GPU. Without one it says that the test was skipped, or fails it if the variable `required` is 1.
fn gpu(backend: &str, required: &str) -> Option<Device> {
    let is_required = std::env::var_os(required).is_some_and(|value| value == "1");
    let skip = |error: String| {
        assert!(!is_required, "{required} is set: {error}");
        // Straight to the stream, because the harness hides what a passing test prints.
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        let _ = std::io::stderr().write_all(format!("skipped on the GPU: {test} ({error})\n").as_bytes());
    };
    // A device in software compiles slowly, so it takes part only when it is asked to.
    let check = |device: Device| match !is_required && device.is_emulated() {
        true => Err(format!("{device} runs in software, and {required} is not set")),
        false => Ok(device),
    };
    backend.parse::<Device>().map_err(|error| error.to_string()).and_then(check).map_err(skip).ok()
}

pub fn cuda() -> Option<Device> {
    gpu("cuda", "POLYOP_REQUIRE_CUDA")
}

pub fn vulkan() -> Option<Device> {
    gpu("vulkan", "POLYOP_REQUIRE_VULKAN")
}

/// The GPU of each backend that has one.
pub fn gpus() -> Vec<Device> {
    cuda().into_iter().chain(vulkan()).collect()
}

/// The CPU, then the GPUs.
pub fn devices() -> Vec<Device> {
    std::iter::once(Device::cpu()).chain(gpus()).collect()
}

/// A one-dimensional tensor on `device`.
pub fn tensor<T: Element>(values: &[T], device: &Device) -> Tensor {
    Tensor::from_vec(values.to_vec(), [values.len()]).unwrap().to(device).unwrap()
}

/// The bits of floats, with all NaNs alike.
pub fn float_bits(x: &Tensor) -> Result<Vec<Option<u64>>> {
    Ok(x.cast(DType::F64)?.to_vec::<f64>()?.into_iter().map(|x| (!x.is_nan()).then(|| x.to_bits())).collect())
}

/// The devices again, with a stream of this test's own on each GPU. A GPU reports a fault to whichever thread
/// waits for the stream next, and counts launches by stream, so tests of those must not share one.
pub fn private_devices() -> Vec<Device> {
    #[cfg(feature = "cuda")]
    let gpu = cuda().map(|_| {
        // SAFETY: the default stream always exists, and belongs to the primary context.
        unsafe { polyop::cuda::adopt_stream(0, std::ptr::null_mut()) }.unwrap()
    });
    #[cfg(not(feature = "cuda"))]
    let gpu = cuda();
    let queue = vulkan().map(|_| polyop::vulkan::__private::another_device().unwrap());
    std::iter::once(Device::cpu()).chain(gpu).chain(queue).collect()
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
