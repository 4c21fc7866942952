use polyop::prelude::*;

#[pointwise]
fn branches<T: Float>(x: T) -> T {
    if x > 0.0 { x } else { -x }
}

#[pointwise]
fn branches_on_a_mask<T: Float>(x: T) -> T {
    let positive = x.gt(0.0);
    if positive { x } else { -x }
}

#[pointwise]
fn compares<T: Float>(x: T, y: T) -> T::Mask {
    x < y
}

#[formula]
fn short_circuits<T: Float>(x: T) -> T::Mask {
    x.gt(0.0) && x.lt(1.0)
}

#[formula]
fn loops<T: Int>(mut x: T) -> T {
    while x.gt(1) {
        x /= 2;
    }
    x
}

fn main() {}
