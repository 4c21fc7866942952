use polyop::prelude::*;

#[rowwise]
fn not_a_module<T: Float>(x: T) -> T { x }

#[rowwise]
mod no_apply {
    fn map<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
}

#[rowwise]
mod operands_first {
    fn map<T: Float>(x: T) -> (T, T) { (x, x * x) }
    fn combine<T: Float>(a: (T, T), b: (T, T)) -> (T, T) { (a.0 + b.0, a.1 + b.1) }
    fn apply<T: Float>(x: T, row: (T, T)) -> T { x / row.0 }
}

#[rowwise]
mod other_row {
    fn map<T: Float>(x: T) -> (T, T) { (x, x * x) }
    fn combine<T: Float>(a: (T, T), b: (T, T)) -> (T, T) { (a.0 + b.0, a.1 + b.1) }
    fn apply<T: Float>(row: T, x: T) -> T { x / row }
}

#[rowwise]
mod array_state {
    fn map<T: Float>(x: T) -> [T; 2] { [x, x * x] }
    fn combine<T: Float>(a: [T; 2], b: [T; 2]) -> [T; 2] { [a[0] + b[0], a[1] + b[1]] }
    fn apply<T: Float>(row: [T; 2], x: T) -> T { x / row[0] }
}

#[rowwise]
mod optional_in_map {
    fn map<T: Float>(x: T, weight: Option<T>) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn apply<T: Float>(row: T, x: T) -> T { x / row }
}

#[rowwise]
mod overwrites {
    fn map<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn apply<T: Float>(row: T, x: &mut T) -> T { *x / row }
}

#[reduction]
mod reduction_with_apply {
    fn map<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn apply<T: Float>(row: T, x: T) -> T { x / row }
}

#[scan]
mod folds {
    fn fold<T: Float>(x: impl Run<T>) -> T { x.reduce(|a, b| a + b) }
}

#[scan]
mod no_finish {
    fn map<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
}

#[scan]
mod running_mean {
    fn map<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T, #[count] count: T) -> T { total / count }
}

#[scan]
mod steps_by_element {
    fn map<T: Float>(x: T) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T, x: T) -> T { total - x }
}

#[scan]
mod own_reverse {
    fn map<T: Float>(x: T, #[option(default = false)] reverse: T::Mask) -> T { x }
    fn combine<T: Float>(a: T, b: T) -> T { a + b }
    fn finish<T: Float>(total: T) -> T { total }
}

fn main() {}
