//! Machines that are not set up well.

use std::path::PathBuf;
use std::process::Command;

use crate::{DOUBLE, DOUBLED, POLYOP, Ran, devices, polyop, run};

/// A directory with a stand-in for NVIDIA's driver, whose `cuInit` gives `status`.
fn fake_driver(version: u32, status: u32) -> PathBuf {
    let directory = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("driver-{version}-{status}"));
    std::fs::create_dir_all(&directory).unwrap();
    let source = format!(
        r#"int cuDriverGetVersion(int *version) {{ *version = {version}; return 0; }}
           int cuInit(unsigned flags) {{ return {status}; }}
           int cuDeviceGetCount(int *count) {{ *count = 1; return 0; }}
           int cuGetErrorString(int error, const char **text) {{ *text = "no device is detected"; return 0; }}"#
    );
    let built =
        run(Command::new("cc").args(["-shared", "-fPIC", "-xc", "-", "-o"]).arg(directory.join("libcuda.so")), source);
    assert_eq!(built.code, Some(0), "{built:?}");
    std::fs::copy(directory.join("libcuda.so"), directory.join("libcuda.so.1")).unwrap();
    directory
}

fn assert_refused(ran: &Ran, words: &str) {
    assert!(ran.code == Some(2) && ran.err.contains(words) && !ran.err.contains("panicked"), "{ran:?}");
}

fn assert_answers(command: &mut Command) {
    let ran = run(command, DOUBLE);
    assert!(ran.code == Some(0) && ran.out.contains(DOUBLED) && ran.err.is_empty(), "{ran:?}");
}

/// Asking for the GPU is an error with `words`, and not asking gives the CPU.
fn assert_no_gpu(prepare: impl Fn(&mut Command) -> &mut Command, words: &str) {
    assert_refused(&run(prepare(&mut polyop(&["eval", "--device", "cuda"])), DOUBLE), words);
    let info = run(prepare(&mut polyop(&["info"])), "").out;
    assert!(info.contains("best: cpu") && info.contains(words), "{info}");
    assert_answers(prepare(&mut polyop(&["eval"])));
}

#[test]
fn a_hidden_gpu_is_passed_over() {
    assert_no_gpu(|command| command.env("CUDA_VISIBLE_DEVICES", ""), "cuda is unavailable");
    let driver = fake_driver(12_020, 100);
    assert_no_gpu(
        |command| command.env("CUDA_VISIBLE_DEVICES", "").env("LD_LIBRARY_PATH", &driver),
        r#"CUDA_VISIBLE_DEVICES is """#,
    );
}

#[test]
fn an_old_driver_is_passed_over() {
    let driver = fake_driver(10_020, 0);
    assert_no_gpu(|command| command.env("LD_LIBRARY_PATH", &driver), "the driver supports CUDA 10.2; update it");
}

#[test]
fn an_ordinal_out_of_range_is_named() {
    for device in devices() {
        let name = format!("{device}:4096");
        assert_refused(&run(&mut polyop(&["eval", "--device", &name]), ""), &format!("there is no {name}"));
    }
    let ran = run(polyop(&["eval", "--device", "cuda:1"]).env("LD_LIBRARY_PATH", fake_driver(12_020, 0)), "");
    assert_refused(&ran, "there is no cuda:1: this machine has 1");
}

#[test]
fn no_device_needs_a_writable_home() {
    for device in devices() {
        let mut command = polyop(&["eval", "--device", device]);
        // Not even root can make a directory under a device file.
        assert_answers(
            command.env("HOME", "/dev/null/home").env_remove("CUDA_CACHE_PATH").env_remove("XDG_CACHE_HOME"),
        );
        assert_answers(command.env_remove("HOME"));
    }
}

#[test]
fn a_process_that_runs_out_of_memory_answers_the_next_request() {
    let four_gigabytes = r#"{"op": "rand", "options": {"shape": [1073741824], "seed": 1}}"#;
    for device in ["cpu", "interpreter"] {
        let mut limited = Command::new("sh");
        limited.args(["-c", r#"ulimit -v 2000000 && exec "$0" eval --device "$1""#, POLYOP, device]);
        let replies = run(&mut limited, [four_gigabytes, DOUBLE].join("\n")).replies();
        assert!(replies[0]["error"].as_str().unwrap().contains("has no room"), "{replies:?}");
        assert_eq!(replies[1]["results"][0]["data"], DOUBLED);
    }
}

#[test]
fn the_simd_setting_takes_any_spelling_and_only_lowers_the_level() {
    let info = |setting| run(polyop(&["info"]).env("POLYOP_CPU", setting), "");
    let level =
        |setting| info(setting).out.lines().find_map(|line| line.strip_prefix("SIMD level: ").map(String::from));
    assert_eq!(level(" Scalar ").unwrap(), "scalar");
    let best = level("").unwrap();
    assert_eq!(level(" AVX2 ").unwrap(), if best == "avx512" { "avx2" } else { &best });
    // No processor has more than the first, and one that lacks the second keeps its own best.
    assert_eq!([level("AVX-512").unwrap(), level("neon").unwrap()], [best.as_str(); 2]);
    let unknown = info("sse");
    assert!(unknown.code == Some(1) && unknown.err.contains("\"sse\""), "{unknown:?}");
}
