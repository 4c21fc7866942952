use polyop::prelude::*;

#[pointwise]
fn plain_number<T: Float>(x: T, beta: f32) -> T { x }

#[pointwise]
fn receiver<T: Float>(self, x: T) -> T { x }

#[pointwise]
fn pattern<T: Float>((a, b): (T, T)) -> T { a }

#[pointwise]
fn reserved<T: Float>(x: T, out: &mut T) {}

#[pointwise]
fn no_default<T: Float>(x: T, #[option] gain: T) -> T { x }

#[pointwise]
fn misspelt_default<T: Float>(x: T, #[option(value = 1)] gain: T) -> T { x }

#[pointwise]
fn computed_default<T: Float>(x: T, #[option(default = 1.0 / 3.0)] gain: T) -> T { x }

#[pointwise]
fn clashing_option<T: Float>(x: T, #[option(default = 1)] with: T) -> T { x }

#[pointwise]
fn optional_option<T: Float>(x: T, #[option(default = 1)] gain: Option<T>) -> T { x }

#[pointwise]
fn mask_position<T: Float>(x: T, #[position] index: T::Mask) -> T { x }

#[pointwise]
fn counted<T: Float>(x: T, #[count] count: T) -> T { x }

#[pointwise]
fn seventeen_operands<T: Float>(
    a: T, b: T, c: T, d: T, e: T, f: T, g: T, h: T, i: T, j: T, k: T, l: T, m: T, n: T, o: T, p: T,
    extra: T,
) -> T { a }

#[pointwise]
fn thirty_one_parameters<T: Float>(
    a: T, b: T, c: T, d: T, e: T, f: T, g: T, h: T, i: T, j: T, k: T, l: T, m: T, n: T, o: T, p: T,
    #[option] a1: T, #[option] a2: T,
    #[option] b1: T, #[option] b2: T,
    #[option] c1: T, #[option] c2: T,
    #[option] d1: T, #[option] d2: T,
    #[option] e1: T, #[option] e2: T,
    #[option] f1: T, #[option] f2: T,
    #[option] g1: T, #[option] g2: T,
    #[option] extra: T,
) -> T { a }

#[pointwise]
fn lookup_of_masks<T: Float>(x: T, table: impl Lookup<T::Mask>) -> T { x }

#[reduction]
mod lookup_in_a_reduction {
    fn map<T: Float>(x: T, table: impl Lookup<T>) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(a: T) -> T { a }
}

fn main() {}
