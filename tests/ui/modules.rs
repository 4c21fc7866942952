use polyop::prelude::*;

#[pointwise]
mod no_formula {}

#[pointwise]
mod other_item {
    const GAIN: f64 = 2.0;
}

#[pointwise]
mod unlike {
    fn int<T: Int>(x: T) -> T { x }
    fn float<T: Float>(x: T, y: T) -> T { x }
}

#[pointwise]
mod overlapping {
    fn real<T: Ordered>(x: T) -> T { x }
    fn inexact<T: Inexact>(x: T) -> T { x }
}

#[pointwise]
mod two_defaults {
    fn int<T: Int>(x: T, #[option(default = 1)] gain: T) -> T { x }
    fn float<T: Float>(x: T, #[option(default = 2)] gain: T) -> T { x }
}

fn main() {}
