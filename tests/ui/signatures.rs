use polyop::prelude::*;

#[pointwise]
fn not_generic(x: f32) -> f32 { x }

#[pointwise]
fn two_types<T: Float, U: Float>(x: T, y: U) -> T { x }

#[pointwise]
fn no_bound<T>(x: T) -> T { x }

#[pointwise]
fn unknown_bound<T: Copy>(x: T) -> T { x }

#[pointwise]
fn two_bounds<T: Float>(x: T) -> T where T: Int { x }

#[pointwise]
const fn constant<T: Float>(x: T) -> T { x }

#[pointwise]
fn plain_result<T: Float>(x: T) -> bool { x.gt(0.0) }

#[pointwise]
fn no_effect<T: Float>(x: T) {}

#[pointwise]
fn seventeen_results<T: Float>(x: T) -> (T, T, T, T, T, T, T, T, T, T, T, T, T, T, T, T, T) { todo!() }

fn main() {}
