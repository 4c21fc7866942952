//! Machines with several GPUs, or with a driver that is not whole. `fake_cuda.c` stands in for the driver.

use std::path::PathBuf;
use std::process::Command;

use crate::{Ran, polyop, run};

/// Runs the command beside a driver with a GPU for each letter of `gpus`, as `fake_cuda.c` lists them.
fn with_gpus(gpus: &str, command: &mut Command) -> Ran {
    let directory = directory(gpus);
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", &format!("-DGPUS=\"{gpus}\""), "-xc", "-", "-o"]);
    let built = run(compiler.arg(directory.join("libcuda.so.1")), include_str!("fake_cuda.c"));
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
    let library = directory("damaged").join("libcuda.so.1");
    std::fs::write(&library, "").unwrap();
    let ran = run(polyop(&["info"]).env("LD_LIBRARY_PATH", library.parent().unwrap()), "");
    assert_says(&ran.out, &["best: cpu", "did not load", library.to_str().unwrap()]);
}
