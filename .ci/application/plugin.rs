//! The application as a shared library.

mod checks;

/// Runs the checks, and gives an exit status.
#[unsafe(no_mangle)]
pub extern "C" fn run() -> i32 {
    i32::from(checks::run().inspect_err(|error| eprintln!("{error}")).is_err())
}
