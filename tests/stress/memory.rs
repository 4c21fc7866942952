//! Calls that could take far more host memory than their tensors do.

use polyop::ErrorKind;
use polyop::prelude::*;

use crate::common::tensor;
use crate::counting::{peak_bytes, with_room};
use crate::on_each_device;

#[test]
fn joining_a_million_tensors_takes_a_few_bytes_for_each() {
    on_each_device(|device| {
        let parts = [tensor(&[1.0_f32], device), tensor(&[2.0_f32], device)];
        let list: Vec<_> = parts.iter().cycle().take(1_000_000).collect();
        for join in [|list: &[&Tensor]| ops::cat(list, 0), |list: &[&Tensor]| ops::stack(list, 0)] {
            let peak =
                peak_bytes(|| assert!(join(&list).unwrap().to_vec::<f32>().unwrap() == [1.0, 2.0].repeat(500_000)));
            assert!(peak < 20 << 20, "{peak}");
        }
    });
}

#[test]
fn reading_a_tensor_back_empties_the_cache_before_it_gives_up() {
    on_each_device(|device| {
        let x = Tensor::ones([32 << 20], DType::U8, device).unwrap();
        drop(Tensor::ones([64 << 20], DType::U8, &Device::cpu()));
        assert_eq!(with_room(4 << 20, || x.to_vec::<u8>()).unwrap().len(), 32 << 20);
        assert_eq!(with_room(4 << 20, || x.to_vec::<u8>()).unwrap_err().kind(), ErrorKind::OutOfMemory);
    });
}

#[reduction]
mod long_formula {
    fn map<T: Float>(mut x: T) -> T {
        for _ in 0..std::hint::black_box(1000) {
            x = x.sin();
        }
        x
    }
    fn combine<T: Float>(a: T, b: T) -> T {
        a + b
    }
    fn finish<T: Float>(total: T) -> T {
        total
    }
}

#[test]
fn a_long_formula_is_counted_without_being_stored_and_is_refused_on_a_gpu() {
    on_each_device(|device| {
        let (x, mut result) = (tensor(&[1.0_f32], device), None);
        let peak = peak_bytes(|| result = Some(long_formula(&x, ..).and_then(|total| total.item::<f32>())));
        assert!(peak < 4 << 20, "{peak}");
        match result.unwrap() {
            Ok(total) => assert!(device.is_cpu() && (total - (0..1000).fold(1.0_f32, |x, _| x.sin())).abs() < 1e-4),
            Err(error) => assert!(!device.is_cpu() && error.to_string().contains("the limit is 262144"), "{error}"),
        }
    });
}
