//! Machines with several GPUs, or with a driver that is not whole. `fake_cuda.c` and `fake_vulkan.c` stand
//! in for drivers.

use std::path::PathBuf;
use std::process::Command;

use crate::{Ran, polyop, run};

/// Runs the command beside a driver with a GPU for each letter of `gpus`, as `fake_cuda.c` lists them.
fn with_gpus(gpus: &str, command: &mut Command) -> Ran {
    beside("libcuda.so.1", include_str!("fake_cuda.c"), gpus, command)
}

fn beside(library: &str, source: &str, gpus: &str, command: &mut Command) -> Ran {
    let directory = directory(gpus);
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", &format!("-DGPUS=\"{gpus}\""), "-xc", "-", "-o"]);
    let built = run(compiler.arg(directory.join(library)), source);
    assert_eq!(built.code, Some(0), "{built:?}");
    run(command.env("LD_LIBRARY_PATH", directory), "")
}

/// Tests run side by side, so each has names of its own.
fn directory(name: &str) -> PathBuf {
    let directory = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("gpus-{name}"));
    std::fs::create_dir_all(&directory).unwrap();
    directory
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "expected {phrases:?} in:\n{text}");
}

#[test]
fn the_best_gpu_is_the_first_that_works() {
    let ran = with_gpus("obcgg", &mut polyop(&["info"]));
    assert_says(&ran.out, &["best: cuda:3", "is sm_60", "cuda:1 did not open", "cannot compile PTX for cuda:2"]);
}

#[test]
fn a_driver_without_its_compiler_is_passed_over() {
    let ran = with_gpus("j", &mut polyop(&["info"]));
    assert_says(&ran.out, &["best: cpu", "cannot compile PTX for cuda:0", "CUDA error 221"]);
    assert_says(&ran.err, &["current context: none"]);
}

#[test]
fn a_compiler_that_is_switched_off_is_noticed_even_if_the_drivers_cache_answers() {
    let ran = with_gpus("g", polyop(&["info"]).env("CUDA_DISABLE_PTX_JIT", "1"));
    assert_says(&ran.out, &["best: cpu", "CUDA_DISABLE_PTX_JIT is 1"]);
}

#[test]
fn only_the_first_gpus_context_stays_on_a_thread_that_had_none() {
    for (device, left) in [("cuda:0", "current context: 0"), ("cuda:1", "current context: none")] {
        let ran = with_gpus("gg", &mut polyop(&["eval", "--device", device]));
        assert_eq!(ran.code, Some(0), "{ran:?}");
        assert_says(&ran.err, &[left]);
    }
}

#[test]
fn a_driver_that_does_not_load_is_reported_in_the_systems_words() {
    let libraries = ["libcuda.so.1", "libvulkan.so.1"].map(|name| directory("damaged").join(name));
    libraries.iter().for_each(|library| std::fs::write(library, "").unwrap());
    let ran = run(polyop(&["info"]).env("LD_LIBRARY_PATH", directory("damaged")), "");
    assert_says(
        &ran.out,
        &["best: cpu", "driver library did not load", "vulkan is unavailable: its loader did not load"],
    );
    assert_says(&ran.out, &libraries.each_ref().map(|library| library.to_str().unwrap()));
}

fn with_vulkan(types: &str) -> Ran {
    beside("libvulkan.so.1", include_str!("fake_vulkan.c"), types, polyop(&["info"]).env("CUDA_VISIBLE_DEVICES", ""))
}

#[test]
fn vulkan_is_tried_after_cuda_from_discrete_to_integrated_and_never_in_software() {
    let ran = with_vulkan("4132");
    let reasons: Vec<_> = ran.out.lines().filter_map(|line| line.strip_prefix("  passed over: ")).collect();
    let starts = ["cuda", "vulkan:0 (type 2)", "vulkan:1 (type 1)", "vulkan:2 (type 3)", "vulkan:3 is no GPU"];
    assert!(
        reasons.len() == 5 && reasons.iter().zip(starts).all(|(reason, start)| reason.starts_with(start)),
        "{ran:?}"
    );
    assert_says(&ran.out, &["vulkan:3      unusable"]);
    assert_says(reasons[1], &["has Vulkan 1.1, but polyop needs 1.2"]);
}

#[test]
fn a_vulkan_loader_without_devices_says_so() {
    assert_says(&with_vulkan("").out, &["best: cpu", "found no driver with a device"]);
}

#[test]
fn a_missing_vulkan_feature_or_a_wrong_setting_is_named() {
    if !crate::devices().contains(&"vulkan") {
        return eprintln!("skipped: POLYOP_REQUIRE_VULKAN is not set");
    }
    for (words, phrase) in [
        ("no-shaderInt64, NO-STORAGEBUFFER8BITACCESS", "lacks shaderInt64 and storageBuffer8BitAccess"),
        ("exact", "POLYOP_VULKAN has \"exact\", but takes only: replace"),
    ] {
        let ran = run(polyop(&["eval", "--device", "vulkan"]).env("POLYOP_VULKAN", words), "");
        assert!(ran.code == Some(2) && ran.err.contains(phrase), "{ran:?}");
    }
    let ran = run(polyop(&["info"]).env("POLYOP_VULKAN", "replace"), "");
    assert_says(&ran.out, &["replaced always: f32 add, f32 sub", "replaced for subnormals: nothing"]);
}
