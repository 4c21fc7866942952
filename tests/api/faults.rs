//! What a kernel's fault says, and that none is lost.

use polyop::prelude::*;
use polyop::{ErrorKind, Result};

use crate::common::{private_devices, tensor};

/// The error of a call, which a GPU gives when it is next waited for.
fn fault<T>(device: &Device, result: Result<T>) -> polyop::Error {
    result.and_then(|_| device.synchronize()).unwrap_err()
}

#[test]
fn an_index_error_names_the_least_bad_index_and_its_bound() -> Result<()> {
    for device in private_devices() {
        let says = |result: Result<Tensor>, words: &str| {
            let error = fault(&device, result);
            assert_eq!(error.kind(), ErrorKind::Fault(Fault::IndexOutOfRange));
            assert!(error.to_string().ends_with(words), "{error}");
        };
        let (x, mut many) = (Tensor::ones([3, 64], DType::F32, &device)?, vec![1_i64; 300_000]);
        (many[7], many[150_000], many[299_990]) = (1 << 40, 3000, 47);
        says(x.index_select(0, &tensor(&many, &device)), "index 47 is out of range for a dim of length 3");
        says(
            x.index_select(1, &tensor(&[64_i8, -1, -5, 2], &device)),
            "index -5 is out of range for a dim of length 64",
        );
        let index = tensor(&[u64::MAX, 0], &device);
        says(x.gather(0, &index.unsqueeze(0)?), "index 18446744073709551615 is out of range for a dim of length 3");
        device.synchronize()?;
    }
    Ok(())
}

#[test]
fn a_fault_in_a_list_names_the_first_member_that_has_one() -> Result<()> {
    for device in private_devices() {
        // Members of two dtypes, and some that are strided, go to different kernels.
        for bad in [[0, 2999], [1500, 1501], [1501, 1502], [2996, 2997], [2999, 2999]] {
            let divisors = |index: usize| {
                let dtype = if index.is_multiple_of(2) { DType::I32 } else { DType::I64 };
                Tensor::full([100], u8::from(!bad.contains(&index)), dtype, &device)
            };
            let owners = (0..3000).map(divisors).collect::<Result<Vec<_>>>()?;
            let list = (0..).zip(&owners).map(|(index, x)| x.slice(0, .., if index % 7 == 0 { 2 } else { 1 }));
            let error = fault(&device, ops::foreach_remainder(7, list.collect::<Result<Vec<_>>>()?));
            assert_eq!((error.kind(), error.index()), (ErrorKind::Fault(Fault::DivisionByZero), Some(bad[0])));
        }
        assert_eq!(fault(&device, tensor(&[1], &device).remainder(0)).index(), None);
    }
    Ok(())
}

#[pointwise]
fn calls_an_op<T: Int>(x: T) -> T {
    x.lt(0).fail_if(Fault::InvalidValue);
    let inner = Tensor::full([], 6, DType::I64, &Device::cpu()).and_then(|six| six.div_floor(2)?.item::<i64>());
    x + inner.unwrap()
}

#[test]
fn an_op_inside_a_formula_leaves_the_formulas_fault() -> Result<()> {
    for device in private_devices() {
        assert_eq!(calls_an_op(tensor(&[1, 2], &device))?.to_vec::<i32>()?, [4, 5]);
        let error = fault(&device, calls_an_op(tensor(&[-1, 2], &device)));
        assert_eq!(error.kind(), ErrorKind::Fault(Fault::InvalidValue));
    }
    Ok(())
}

#[pointwise]
fn fails_two_ways<T: Int>(x: T) -> T {
    x.lt(0).fail_if(Fault::InvalidValue);
    12 / x
}

#[test]
fn which_of_several_faults_is_reported_does_not_depend_on_their_places() -> Result<()> {
    for device in private_devices() {
        for zero in [0, 100_000, 199_999] {
            let values: Vec<i32> = (0..200_000).map(|index| if index == zero { 0 } else { -1 }).collect();
            let error = fault(&device, fails_two_ways(tensor(&values, &device)));
            assert_eq!(error.kind(), ErrorKind::Fault(Fault::DivisionByZero));
        }
    }
    Ok(())
}
