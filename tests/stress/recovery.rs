//! After an error the device works as before.

use polyop::prelude::*;
use polyop::{ErrorKind, Result};

use crate::common::{cuda, tensor};
use crate::on_each_device;

fn assert_usable(device: &Device) {
    let x = Tensor::arange(0, 100_000, 1, DType::I64, device).unwrap();
    assert_eq!(x.mul(2).unwrap().sum(..).unwrap().item::<i64>().unwrap(), 99_999 * 100_000);
}

/// The error of a call, which a GPU may report only when it is waited for.
fn failure<T>(device: &Device, result: Result<T>) -> ErrorKind {
    result.and_then(|_| device.synchronize()).unwrap_err().kind()
}

#[test]
fn out_of_memory_is_an_error_that_leaks_nothing() {
    on_each_device(|device| {
        let (small, petabyte) = (Tensor::ones([1000], DType::F32, device).unwrap(), [1 << 38, 1000]);
        let (huge, in_use) = (small.expand(petabyte).unwrap(), device.memory_stats().in_use);
        let kinds = [
            failure(device, Tensor::zeros(petabyte, DType::F32, device)),
            failure(device, huge.exp()),
            failure(device, huge.contiguous()),
            failure(device, huge.to_vec::<f32>()),
            failure(device, huge.unsqueeze(0).unwrap().sum(0)),
            failure(device, ops::foreach_neg(&[small.view(), huge.view()])),
            failure(device, ops::randn(petabyte, DType::F32, device, &mut Generator::new(0))),
        ];
        assert_eq!(kinds, [ErrorKind::OutOfMemory; 7]);
        assert_eq!(device.memory_stats().in_use, in_use);
        assert_usable(device);
    });
}

#[test]
#[ignore = "takes all of the GPU's memory"]
fn a_gpu_that_is_filled_up_recovers() {
    let Some(gpu) = cuda() else { return };
    on_each_device(|device| {
        if *device == gpu {
            let mut held = Vec::new();
            let error = loop {
                match Tensor::ones([1 << 28], DType::F32, device) {
                    Ok(tensor) => held.push(tensor),
                    Err(error) => break error,
                }
            };
            assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
            assert_eq!(held[0].select(0, -1).unwrap().item::<f32>().unwrap(), 1.0);
            let half = held.len() << 27;
            drop(held);
            // The freed blocks are cached, and must be given up for one of another size.
            Tensor::zeros([half], DType::F32, device).unwrap();
            assert_usable(device);
            device.release_cached_memory().unwrap();
        }
    });
}

#[test]
fn a_fault_is_reported_once_and_leaves_the_device_usable() {
    on_each_device(|device| {
        for len in [1, 1000, 300_000] {
            let x = Tensor::ones([len], DType::I32, device).unwrap();
            let mut divisors = x.clone();
            divisors.view_mut().unwrap().select(0, -1).unwrap().fill_(0).unwrap();
            let by_zero = ErrorKind::Fault(Fault::DivisionByZero);
            assert_eq!(failure(device, x.remainder(&divisors)), by_zero);
            assert_usable(device);
            assert_eq!(failure(device, ops::foreach_div_floor([&x, &x], [&x, &divisors])), by_zero);
            assert_usable(device);
            for index in [len as i64, -1, 1 << 32, i64::MIN, i64::MAX] {
                let picked = x.index_select(0, &tensor(&[0, index], device));
                assert_eq!(failure(device, picked), ErrorKind::Fault(Fault::IndexOutOfRange));
                assert_usable(device);
            }
        }
    });
}
