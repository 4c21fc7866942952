//! The SIMD and Rayon backend of polyop. Depend on `polyop` instead.

pub mod lanes;
