//! Compiling kernels before the first request.

use polyop::prelude::*;
use polyop::{ErrorKind, warm_up};

use crate::turns::on_each_device;
use crate::{common, log};

/// No other test compiles it.
#[pointwise]
fn shifted<T: Float>(x: T, shift: T) -> T {
    x - shift
}

fn request(x: &Tensor) -> polyop::Result<[Tensor; 4]> {
    Ok([shifted(x, 0.5)?, shifted(x, x.amax(keepdim(-1))?)?, x.transpose(0, 1)?.contiguous()?, x.sum(..)?])
}

#[test]
fn after_a_warm_up_no_batch_size_compiles_a_kernel() {
    let _turn = crate::turns::take();
    common::gpus().iter().for_each(check_warm_up);
}

fn check_warm_up(gpu: &Device) {
    let dtypes = [DType::F32, DType::BF16];
    let log = log::of(|| warm_up(gpu, &dtypes, [300, 768], |x| request(&x))).unwrap();
    assert!(log.contains("polyop_shifted_f32"), "{log}");

    for (dtype, batch) in dtypes.into_iter().flat_map(|dtype| (1..=300).map(move |batch| (dtype, batch))) {
        let x = Tensor::ones([batch, 768], dtype, gpu).unwrap();
        let log = log::of(|| request(&x)).unwrap();
        assert!(!log.contains("compiled"), "{batch} rows of {dtype}: {log}");
    }
    gpu.synchronize().unwrap();
}

#[test]
fn a_warm_up_offers_ones_of_each_dtype_in_batches_up_to_the_largest() {
    on_each_device(|device| {
        let mut seen = Vec::new();
        warm_up(device, &[DType::F32, DType::I64], [11, 2], |x| {
            assert_eq!((x.device(), x.shape()[1]), (device, 2));
            assert_eq!(x.cast(DType::F32)?.to_vec::<f32>()?, vec![1.0; x.numel()]);
            seen.push((x.dtype(), x.shape()[0]));
            Ok(())
        })?;
        let batches = [11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1];
        assert_eq!(seen, [DType::F32, DType::I64].map(|dtype| batches.map(|batch| (dtype, batch))).concat());

        let mut ranks = Vec::new();
        warm_up(device, &[DType::F32], [], |x| {
            ranks.push(x.rank());
            Ok(())
        })?;
        assert_eq!(ranks, [0]);
        Ok(())
    });
}

#[test]
fn a_warm_up_gives_the_error_of_a_call_or_of_its_shape() {
    on_each_device(|device| {
        let error = warm_up(device, &[DType::F32], [4], |x| x.bitwise_not()).unwrap_err();
        assert_eq!((error.kind(), error.op()), (ErrorKind::DType, Some("bitwise_not")));
        let error = warm_up(device, &[DType::F32], [usize::MAX, 2], |x| x.exp()).unwrap_err();
        assert_eq!((error.kind(), error.op()), (ErrorKind::Shape, Some("warm_up")));
        Ok(())
    });
}
