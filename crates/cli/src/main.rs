//! The `polyop` command.

mod adamw;
mod conform;
mod eval;
mod files;
mod jobs;
mod report;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use polyop::Device;
// A crate that is never named is not linked, and its backend would be missing.
use polyop_interpreter as _;

/// Lists polyop's devices and ops, runs ops, shows and converts tensor files, and checks backends.
#[derive(Parser)]
#[command(name = "polyop", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the devices, the SIMD level and how this program was built
    Info,
    /// List the ops with their signatures, dtypes and backends
    Ops {
        /// Show only the ops whose names contain this
        filter: Option<String>,
    },
    /// Answer JSON requests, one a line, from standard input (see docs/cli.md)
    Eval {
        /// cpu, cuda, cuda:1, vulkan, vulkan:1 or interpreter [default: the best one]
        #[arg(long)]
        device: Option<Device>,
    },
    /// List the tensors of a .safetensors, .npy or .npz file, with their dtypes, shapes and ranges
    Show { file: PathBuf },
    /// Convert between .safetensors, .npy and .npz, by the files' extensions
    Convert {
        input: PathBuf,
        output: PathBuf,
        /// Cast every float tensor to this dtype, such as f32 for NumPy, which has no bf16
        #[arg(long, value_name = "DTYPE")]
        floats: Option<polyop::DType>,
    },
    /// Check a device against scalar references (see docs/conformance.md)
    Conform(conform::Options),
}

fn run(command: Command) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match command {
        Command::Info => report::info(&mut out),
        Command::Ops { filter } => report::ops(&mut out, filter.as_deref().unwrap_or_default()),
        Command::Eval { device } => eval::serve(io::stdin().lock(), &mut out, &device.unwrap_or_else(Device::best)),
        Command::Show { file } => files::show(&file, &mut out),
        Command::Convert { input, output, floats } => files::convert(&input, &output, floats),
        Command::Conform(options) => conform::run(options, &mut out),
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if the reader has left.
fn note(line: std::fmt::Arguments<'_>) {
    let _ = writeln!(io::stderr(), "{line}");
}

fn main() -> ExitCode {
    match run(Arguments::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all it wants.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
