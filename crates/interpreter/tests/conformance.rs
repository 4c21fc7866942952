//! The interpreter against the conformance suite.

use polyop::{DType, Device, Tensor};
use polyop_conformance::Suite;

#[test]
fn every_builtin_passes_a_sample_of_the_suite() {
    let report = Suite::new().cases(4).seed(2).run(&polyop_interpreter::device().unwrap());
    assert!(report.passed(), "{report}");
}

#[test]
#[ignore = "takes a minute"]
fn the_whole_suite_passes() {
    polyop_conformance::check_backend(&polyop_interpreter::device().unwrap());
}

#[test]
fn its_tensors_do_not_mix_with_the_cpus() {
    let on = |device: &Device| Tensor::ones([2], DType::F32, device).unwrap();
    let error = on(&polyop_interpreter::device().unwrap()).add(on(&Device::cpu())).unwrap_err();
    assert_eq!(error.kind(), polyop::ErrorKind::DeviceMismatch);
}

#[test]
fn a_sum_of_nothing_over_dimensions_that_do_not_join_writes_every_result() {
    let x = Tensor::ones([3, 2, 4], DType::I64, &polyop_interpreter::device().unwrap()).unwrap();
    assert_eq!(x.narrow(0, 0, 0).unwrap().sum([0, 2]).unwrap().to_vec::<i64>().unwrap(), [0, 0]);
}
