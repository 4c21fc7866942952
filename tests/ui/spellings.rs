use polyop::prelude::*;

fn optional_operand(x: &Tensor, bound: &Tensor) {
    let _ = x.clamp(Some(bound), None);
}

fn unsigned_dims(x: &Tensor, dim: usize) {
    let _ = x.sum(dim);
    let _ = x.transpose(dim, 0);
}

#[pointwise]
fn unknown_limit<T: Float>(x: T, #[dtype(largest)] limit: T) -> T { x + limit }

fn main() {}
