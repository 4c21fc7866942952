//! The application as a program.

mod checks;

fn main() -> polyop::Result<()> {
    checks::run()
}
