//! The suite on the CPU, with built-ins and with a user's ops.

use polyop::prelude::*;
use polyop::table;
use polyop_conformance::{Suite, check_op, check_row_op};

/// `x * sigmoid(beta * x)`.
#[pointwise]
fn swish<T: Float>(x: T, beta: T) -> T {
    x * (beta * x).sigmoid()
}

/// Whether `x` is from `low` to `high`.
#[pointwise]
fn between<T: Ordered>(x: T, low: T, high: T) -> T::Mask {
    x.ge(low) & x.le(high)
}

#[test]
fn every_builtin_has_a_reference_and_passes() {
    let report = Suite::new().cases(8).seed(1).run(&Device::cpu());
    assert!(report.passed(), "{report}");
    for op in table::ops().into_iter().filter(|op| op.is_builtin()) {
        let passed: usize =
            report.entries.iter().filter(|entry| entry.op == op.name()).map(|entry| entry.counts.passed).sum();
        assert_eq!(passed, 8 * op.dtypes().len(), "{}", op.name());
    }
    assert!(report.total.passed / 8 * Suite::CASES > 100_000);
    assert!(report.open_elements < report.judged_elements / 20);
}

#[test]
fn one_line_checks_a_users_op() {
    check_op("between", 0.0, |[x, low, high]| f64::from(low <= x && x <= high));
}

#[test]
#[should_panic(expected = "FAILED swish f32")]
fn a_users_op_that_differs_from_its_closure_fails() {
    check_op("swish", 16.0, |[x, beta]| x / (1.0001 + (-beta * x).exp()));
}

#[test]
#[should_panic(expected = "swihs: there is no such op")]
fn a_misspelt_op_fails() {
    check_op("swihs", 16.0, |[x]| x);
}

#[test]
#[should_panic(expected = "did not judge")]
fn a_closure_with_no_opinion_proves_nothing() {
    check_op("swish", 16.0, |[_, _]| None);
}

#[test]
fn a_users_failure_shows_its_operands_and_no_command_that_lacks_the_op() {
    let suite = Suite::new().only(["between"]).cases(4).reference("between", 0.0, |[_, _, _]| 2.0);
    let report = suite.run(&Device::cpu());
    assert!(!report.failures.is_empty());
    for failure in &report.failures {
        assert!(failure.request.is_none() && failure.message.contains(&failure.dtype.unwrap().to_string()), "{report}");
    }
}

#[test]
fn a_closure_replaces_the_reference_of_a_builtin() {
    let run = |closure: fn([f64; 1]) -> f64| Suite::new().only(["exp"]).cases(8).reference("exp", 2.0, closure);
    assert!(run(|[x]| x.exp()).run(&Device::cpu()).passed());
    assert!(!run(|[_]| 42.0).run(&Device::cpu()).passed());
}

#[test]
fn a_closure_for_no_op_or_of_another_arity_is_one_failure_before_any_case() {
    for (op, words) in [("swihs", "no such op"), ("swish", "1 operands and one result does not suit swish(x, beta)")] {
        let report = Suite::new().only(["add"]).reference(op, 1.0, |[x]| x).run(&Device::cpu());
        assert!(report.failures.len() == 1 && report.failures[0].message.contains(words), "{report}");
        assert!(!report.passed() && report.total.passed == 0);
    }
}

/// `h = a * h + b`, from `h = 0`.
#[scan]
mod recurrence {
    fn map<T: Float>(a: T, b: T) -> (T, T) {
        (a, b)
    }
    fn combine<T: Float>(first: (T, T), then: (T, T)) -> (T, T) {
        (first.0 * then.0, then.0.mul_add(first.1, then.1))
    }
    fn finish<T: Float>(step: (T, T)) -> T {
        step.1
    }
}

/// The elements that are kept, less their row's greatest.
#[rowwise]
mod below_top {
    fn map<T: Float>(x: T) -> T {
        x
    }
    fn combine<T: Float>(a: T, b: T) -> T {
        a.max(b)
    }
    fn apply<T: Float>(top: T, x: T, keep: T::Mask) -> T {
        keep.select(x - top, 0.0)
    }
}

#[test]
fn a_closure_over_rows_checks_a_users_scan_and_row_wise_op() {
    check_row_op("recurrence", 16.0, |[a, b]| {
        a.iter().zip(b).scan(0.0, |h, (a, b)| Some((*h = a * *h + b, *h).1)).collect()
    });
    check_row_op("below_top", 1.0, |[x, keep]| {
        let top = x.iter().copied().fold(f64::MIN, f64::max);
        x.iter().zip(keep).map(|(x, &keep)| if keep == 0.0 { 0.0 } else { x - top }).collect()
    });
}

#[test]
#[should_panic(expected = "FAILED recurrence f32")]
fn a_users_scan_that_differs_from_its_closure_fails() {
    check_row_op("recurrence", 16.0, |[a, b]| {
        a.iter().zip(b).scan(0.0, |h, (a, b)| Some((*h = a * (*h + b), *h).1)).collect()
    });
}

#[test]
#[should_panic(expected = "use `check_row_op`")]
fn a_closure_over_elements_for_a_scan_leads_to_the_one_over_rows() {
    check_op("recurrence", 16.0, |[_, b]| b);
}
