use polyop::prelude::*;

#[pointwise(fast)]
fn unknown_flag<T: Float>(x: T) -> T { x }

#[pointwise(bools)]
fn bools_without_integers<T: Float>(x: T) -> T { x }

#[pointwise(needs_an_optional)]
fn nothing_optional<T: Float>(x: T) -> T { x }

#[reduction(comparison)]
mod pointwise_flag {}

#[formula(inline)]
fn helper<T: Float>(x: T) -> T { x }

#[pointwise]
struct NoFunction;

#[reduction]
fn no_module<T: Float>(x: T) -> T { x }

#[formula]
struct NoHelper;

fn main() {}
