//! Polynomial evaluation.

use crate::formula;
use crate::lanes::Float;

/// The longest polynomial that runs as one chain of dependent multiply-adds.
const LONGEST_CHAIN: usize = 10;

/// The polynomial with these coefficients, the constant term first.
#[formula]
pub(super) fn polynomial<T: Float>(x: T, coefficients: &[f64]) -> T {
    let mut left = coefficients.len() - 1;
    let mut sum = T::from(coefficients[left]);
    if coefficients.len() > LONGEST_CHAIN {
        // Two chains halve the latency. The lowest terms, which decide the error, stay with Horner's rule.
        let square = x * x;
        left -= 1;
        let mut lower = T::from(coefficients[left]);
        while left >= 4 {
            left -= 2;
            sum = sum.mul_add(square, coefficients[left + 1]);
            lower = lower.mul_add(square, coefficients[left]);
        }
        sum = sum.mul_add(x, lower);
    }
    while left > 0 {
        left -= 1;
        sum = sum.mul_add(x, coefficients[left]);
    }
    sum
}
