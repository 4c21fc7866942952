//! Sorts the dimensions of a call by their strides, so that the innermost loop follows memory.

use std::cmp::Ordering;

use crate::layout::Shape;

/// The dimensions from fastest to slowest. The first operand that moves in two dimensions orders them;
/// those that nothing orders stay row-major.
pub(crate) fn memory_order(shape: &[usize], operands: &[&[isize]]) -> Shape {
    let compare = |a: usize, b: usize| {
        let steps = operands.iter().map(|strides| (strides[a].unsigned_abs(), strides[b].unsigned_abs()));
        let mut verdicts =
            steps.filter(|&(x, y)| x != 0 && y != 0 && shape[a] > 1 && shape[b] > 1).map(|(x, y)| x.cmp(&y));
        verdicts.find(|verdict| verdict.is_ne()).unwrap_or(Ordering::Equal)
    };
    // An insertion sort that steps over ties, because with broadcasting the comparison is no total order.
    let mut order: Shape = (0..shape.len()).rev().collect();
    for next in 1..order.len() {
        let mut at = next;
        for before in (0..next).rev() {
            match compare(order[before], order[at]) {
                Ordering::Greater => {
                    order.swap(before, at);
                    at = before;
                }
                Ordering::Less => break,
                Ordering::Equal => {}
            }
        }
    }
    order
}
