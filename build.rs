//! Refuses targets that polyop does not support, and records how it was built, for `polyop info` and bug reports.

use std::env;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let is_wasm = env::var("CARGO_CFG_TARGET_FAMILY").is_ok_and(|families| families.contains("wasm"));
    if is_wasm || env::var("CARGO_CFG_TARGET_POINTER_WIDTH")? != "64" {
        let target = env::var("TARGET")?;
        println!("cargo::error=polyop needs a 64-bit target other than wasm, such as x86_64 or aarch64, not {target}");
    }
    let compiler = Command::new(env::var("RUSTC")?).arg("--version").output()?.stdout;
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=POLYOP_COMPILER={}", String::from_utf8(compiler)?.trim());
    println!("cargo::rustc-env=POLYOP_TARGET={}", env::var("TARGET")?);
    println!("cargo::rustc-env=POLYOP_OPT_LEVEL={}", env::var("OPT_LEVEL")?);
    Ok(())
}
