//! Checks the error bounds and special values of the elementary functions, and that scalar and SIMD
//! lanes give the same bits.
//!
//! `--nocapture` prints the worst errors, `POLYOP_SAMPLES` sets the number of samples, and
//! `--release -- --ignored` tries every `f32`.

mod binary;
mod complex;
mod error;
mod machines;
mod samples;
mod unary;
