//! The `polyop` command, run as a user runs it.

#[cfg(target_os = "linux")]
mod capped;
mod conform;
#[cfg(target_os = "linux")]
mod drivers;
#[cfg(target_os = "linux")]
mod environment;
mod eval;
mod files;
mod fuzz;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value as Json;

const POLYOP: &str = env!("CARGO_BIN_EXE_polyop");

#[derive(Debug)]
struct Ran {
    /// `None` if a signal ended it.
    code: Option<i32>,
    out: String,
    err: String,
}

fn polyop(arguments: &[&str]) -> Command {
    let mut command = Command::new(POLYOP);
    command.args(arguments).env_remove("POLYOP_DEVICE");
    command
}

fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    let output = std::thread::scope(|scope| {
        // The command may end without reading.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

impl Ran {
    fn replies(&self) -> Vec<Json> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// `[1, 2, 3] * 2` in `u8`, whose reply has [`DOUBLED`] as its data.
const DOUBLE: &str = r#"{"op": "mul", "args": [{"dtype": "u8", "shape": [3], "data": "AQID"}, 2]}"#;
const DOUBLED: &str = "AgQG";

/// The names of the devices to test. The GPU is among them if it opens, or under `POLYOP_REQUIRE_CUDA=1`.
/// Vulkan is among them under `POLYOP_REQUIRE_VULKAN=1`.
fn devices() -> Vec<&'static str> {
    let required = std::env::var_os("POLYOP_REQUIRE_CUDA").is_some_and(|value| value == "1");
    let gpu = required || run(&mut polyop(&["eval", "--device", "cuda"]), "").code == Some(0);
    let vulkan = std::env::var_os("POLYOP_REQUIRE_VULKAN").is_some_and(|value| value == "1");
    ["cpu", "interpreter"].into_iter().chain(gpu.then_some("cuda")).chain(vulkan.then_some("vulkan")).collect()
}
