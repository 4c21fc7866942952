//! Records how polyop was built, for `polyop info` and bug reports.

use std::env;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let compiler = Command::new(env::var("RUSTC")?).arg("--version").output()?.stdout;
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=POLYOP_COMPILER={}", String::from_utf8(compiler)?.trim());
    println!("cargo::rustc-env=POLYOP_TARGET={}", env::var("TARGET")?);
    println!("cargo::rustc-env=POLYOP_OPT_LEVEL={}", env::var("OPT_LEVEL")?);
    Ok(())
}
