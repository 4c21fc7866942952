//! Interpreters with a fault planted in each, which the conformance suite must catch.

use polyop::kernel::{Backend, Claim, POINTWISE, PointwiseCall, PointwiseOp, REDUCTION, ReductionCall, SCAN, order};
use polyop::kernel::{register_backend, register_kernel};
use polyop::{DType, Device, Result};
use polyop_conformance::{Report, Suite};

use crate::kernels::map;
use crate::memory::Memory;
use crate::rows::{accumulate, reduce};
use crate::walk::Walk;

/// The device's ordinal says which fault it has.
const SOUND: usize = 0;
const WRONG_TAIL: usize = 1;
const IGNORED_STRIDE: usize = 2;
const STRAY_WRITE: usize = 3;
const FOUR_ULP: usize = 4;
const ONE_ULP: usize = 5;
const SWALLOWED_FAULT: usize = 6;
const RARE_VALUE: usize = 7;

register_backend!(Backend::new("planted", || Ok(8), |_| Ok(Box::new(Memory::default()))));
// SAFETY: an element that a faulty kernel skips is initialised all the same, as all of this memory is.
register_kernel!(unsafe POINTWISE, "planted", |op, calls| calls.iter().try_for_each(|call| faulty(op, call)));

fn faulty(op: &PointwiseOp, call: &PointwiseCall<'_>) -> Result<()> {
    let (mut walk, device) = (Walk::of(call.iter()), call.iter().device());
    match device.ordinal() {
        WRONG_TAIL if walk.shape[0] > 16 && walk.shape[0] % 16 == 1 => walk.shape[0] -= 1,
        IGNORED_STRIDE => walk.operands[1..].iter_mut().for_each(|input| input.strides[0] = input.strides[0].min(1)),
        SWALLOWED_FAULT => return map(op, call, &walk).or(Ok(())),
        _ => {}
    }
    map(op, call, &walk)?;
    let (heap, dtype) = (&mut Memory::of(device)?.lock(), walk.operands[0].dtype);
    let last = walk.address(0, walk.numel() - 1);
    match device.ordinal() {
        // Where the allocation ends, the interpreter's own check would give the fault away.
        STRAY_WRITE => heap.bytes(last + dtype.size(), 1).into_iter().for_each(|bytes| bytes[0] = 0),
        RARE_VALUE if dtype == DType::I16 => {
            for element in 0..walk.numel() {
                let value: i16 = walk.read(heap, 0, element)?.cast();
                walk.write(heap, 0, element, if (9000..9100).contains(&value) { 0 } else { value }.into())?;
            }
        }
        fault @ (FOUR_ULP | ONE_ULP) if matches!(dtype, DType::F32 | DType::F64) && call.compute() == dtype => {
            let value: f64 = walk.read(heap, 0, walk.numel() - 1)?.cast();
            let up = |x: f64| if dtype == DType::F32 { (x as f32).next_up().into() } else { x.next_up() };
            let nudged = (0..if fault == FOUR_ULP { 4 } else { 1 }).fold(value, |x, _| up(x));
            walk.write(heap, 0, walk.numel() - 1, if (0.1..0.9).contains(&value) { nudged } else { value }.into())?;
        }
        _ => {}
    }
    Ok(())
}

/// These faults change only the order of a sum, in a backend that claims the common one.
const BY_BATCH: usize = 1;
const BY_LAYOUT: usize = 2;
const BY_LENGTH: usize = 3;
const OWN_ORDER: usize = 4;

register_backend!(
    Backend::new("disordered", || Ok(5), |_| Ok(Box::new(Memory::default())))
        .with_claims(&[Claim::CommonOrder, Claim::Scans])
);
// SAFETY: these are the sound kernels, but for their order.
register_kernel!(unsafe POINTWISE, "disordered", crate::kernels::pointwise);
register_kernel!(unsafe REDUCTION, "disordered", |op, calls| calls.iter().try_for_each(|call| reduce(op, call, tree(call))));
register_kernel!(unsafe SCAN, "disordered", |op, call| {
    let is_one_by_one = call.iter().device().ordinal() == BY_LENGTH && call.counts().0 % 2 == 1;
    accumulate(op, call, if is_one_by_one { |index| index.min(1) as u32 } else { usize::trailing_ones })
});

fn tree(call: &ReductionCall<'_>) -> fn(usize) -> usize {
    let is_wrong = match call.iter().device().ordinal() {
        BY_BATCH => call.counts().1 > 1,
        BY_LAYOUT => call.iter().operands().last().is_some_and(|input| input.strides()[0] != 1),
        fault => fault == OWN_ORDER,
    };
    if is_wrong { |states| states / 3 + 1 } else { order::first_part }
}

fn run(fault: usize, op: &str) -> Report {
    Suite::new().only([op]).cases(48).patterns(48).run(&Device::open("planted", fault).unwrap())
}

/// The dtypes in which the suite's complaint has these words.
fn caught(fault: usize, op: &str, words: &str) -> Vec<DType> {
    let report = run(fault, op);
    assert!(!report.passed());
    report
        .failures
        .iter()
        .filter(|failure| failure.message.contains(words))
        .filter_map(|failure| failure.dtype)
        .collect()
}

#[test]
fn without_a_fault_the_same_cases_pass() {
    for op in ["neg", "exp", "tanh", "fmod"] {
        let report = run(SOUND, op);
        assert!(report.passed(), "{report}");
    }
}

#[test]
fn a_wrong_tail_is_caught_in_every_dtype() {
    assert_eq!(caught(WRONG_TAIL, "neg", "the reference gives").len(), 14);
}

#[test]
fn an_ignored_stride_is_caught_in_every_dtype() {
    assert_eq!(caught(IGNORED_STRIDE, "neg", "the reference gives").len(), 14);
}

#[test]
fn a_stray_write_is_caught_in_every_dtype() {
    assert_eq!(caught(STRAY_WRITE, "neg", "a stray write").len(), 14);
}

#[test]
fn four_ulp_in_one_element_are_caught_by_the_reference() {
    let dtypes = caught(FOUR_ULP, "exp", "the reference gives");
    assert!(dtypes.contains(&DType::F32) && dtypes.contains(&DType::F64), "{dtypes:?}");
}

#[test]
fn one_ulp_within_the_bound_is_caught_by_the_cpus_bits() {
    let dtypes = caught(ONE_ULP, "tanh", "the cpu gives");
    assert!(dtypes.contains(&DType::F32) && dtypes.contains(&DType::F64), "{dtypes:?}");
}

#[test]
fn a_swallowed_division_by_zero_is_caught() {
    assert!(!caught(SWALLOWED_FAULT, "fmod", "must fail").is_empty());
}

#[test]
fn a_fault_of_one_value_in_a_long_tensor_is_shrunk_to_that_value() {
    let failures = Suite::new().only(["neg"]).cases(300).run(&Device::open("planted", RARE_VALUE).unwrap()).failures;
    let request = failures.iter().find(|failure| failure.dtype == Some(DType::I16)).unwrap().request.as_ref().unwrap();
    assert!(request.len() < 1500, "{request}");
}

#[test]
fn a_missing_kernel_is_unsupported_and_fails_the_run() {
    let report = Suite::new().only(["neg", "sum"]).cases(2).run(&Device::open("planted", SOUND).unwrap());
    assert_eq!((report.total.passed, report.total.failed, report.total.unsupported), (14 * 2, 0, 15 * 2));
    assert!(!report.passed());
}

#[test]
fn each_property_of_the_common_order_catches_its_fault() {
    let run = |fault, op| {
        Suite::new().only([op]).dtypes([DType::F32, DType::F64]).run(&Device::open("disordered", fault).unwrap())
    };
    for (fault, op, words) in [
        (BY_BATCH, "sum", "the last row alone"),
        (BY_BATCH, "softmax", "the cpu gives"),
        (BY_LAYOUT, "sum", "a transposed copy"),
        (BY_LENGTH, "cumsum", "the scan of a prefix"),
        (OWN_ORDER, "sum", "the cpu gives"),
    ] {
        let report = run(fault, op);
        assert!(report.failures.iter().any(|failure| failure.message.contains(words)), "{words}: {report}");
        assert!(run(SOUND, op).passed());
    }
}

#[test]
fn a_scan_that_a_backend_does_not_claim_is_listed_and_fails_nothing() {
    let report = Suite::new().only(["neg", "cumsum"]).cases(2).run(&Device::open("planted", SOUND).unwrap());
    assert!(report.passed() && report.total.lacking == 15 * 2, "{report}");
}
