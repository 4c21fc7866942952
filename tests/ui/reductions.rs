use polyop::prelude::*;

#[reduction]
mod no_map {
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T) -> T { total }
}

#[reduction]
mod no_combine {
    fn map<T: Float>(x: T) -> T { x }
    fn finish<T: Float>(total: T) -> T { total }
}

#[reduction]
mod no_finish {
    fn map<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
}

#[reduction]
mod helper_inside {
    fn square<T: Float>(x: T) -> T { x * x }
}

#[reduction]
mod map_and_fold {
    fn map<T: Float>(x: T) -> T { x }
    fn fold<T: Float>(x: impl Run<T>) -> T { x.get(0) }
}

#[reduction]
mod one_state {
    fn combine<T: Float>(a: T) -> T { a }
}

#[reduction]
mod no_result {
    fn map<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T) {}
}

#[reduction]
mod narrower_step {
    fn map<T: Number>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T) -> T { total }
}

#[reduction]
mod mutable_operand {
    fn map<T: Float>(x: &mut T) -> T { *x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T) -> T { total }
}

#[reduction]
mod late_operand {
    fn map<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T, count: T) -> T { total / count }
}

#[reduction]
mod run_in_map {
    fn map<T: Float>(x: impl Run<T>) -> T { x.get(0) }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T) -> T { total }
}

#[reduction]
mod element_in_fold {
    fn fold<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T) -> T { total }
}

#[reduction]
mod one_name_two_meanings {
    fn map<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T, #[count] x: T) -> T { total / x }
}

#[reduction]
mod two_defaults {
    fn map<T: Float>(x: T, #[option(default = 2)] p: T) -> T { x.pow(p) }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T, #[option(default = 1)] p: T) -> T { total.pow(1.0 / p) }
}

#[reduction]
mod own_dim {
    fn map<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T, #[option(default = 1)] dim: T) -> T { total / dim }
}

#[reduction]
mod shorter_state {
    fn map<T: Float>(x: T) -> (T, T) { (x, x * x) }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T) -> T { total }
}

#[reduction]
mod retyped_state {
    fn map<T: Float>(x: T) -> (T, T::Int) { (x, T::Int::from(1)) }
    fn combine<U: Float>(a: (U, U::Int), b: (U, U::Int,)) -> (U, U::Int) { (a.0 + b.0, a.1 + b.1) }
    fn finish<T: Float>(state: (T, T)) -> T { state.0 / state.1 }
}

#[reduction]
mod other_empty_state {
    fn empty<T: Float>() -> T::Int { T::Int::from(0) }
    fn map<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T) -> T { total }
}

#[reduction]
mod no_state {
    fn map<T: Float>(x: T) {}
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T) -> T { total }
}

fn main() {}
