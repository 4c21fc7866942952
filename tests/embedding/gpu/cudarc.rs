//! Streams and slices of `cudarc`.

use std::sync::Arc;

use cudarc::driver::{CudaStream, DevicePtr};
use polyop::ErrorKind;
use polyop::interop::cudarc::{adopt, scope};
use polyop::prelude::*;

use super::{LEN, assert_all, on_gpu, twice};

fn read(slice: &impl DevicePtr<i32>, stream: &Arc<CudaStream>) -> anyhow::Result<Vec<i32>> {
    let values = stream.clone_dtoh(slice)?;
    stream.synchronize()?;
    Ok(values)
}

#[test]
fn a_device_keeps_the_stream_that_it_adopted() {
    on_gpu(|application| {
        let stream = application.context.new_stream()?;
        let (x, watch) = (Tensor::ones([LEN], DType::I32, &adopt(&stream)?)?, Arc::downgrade(&stream));
        drop(stream);
        assert_all(&x.add(1)?.to_vec()?, 2);
        assert_eq!(watch.strong_count(), 1);
        drop(x);
        assert_eq!(watch.strong_count(), 0);
        assert_eq!(adopt(&application.context.per_thread_stream()).unwrap_err().kind(), ErrorKind::Argument);
        Ok(())
    });
}

#[test]
fn ops_read_and_write_slices_in_place() {
    on_gpu(|application| {
        let stream = application.context.new_stream()?;
        let device = adopt(&stream)?;
        let (input, mut output) = (stream.clone_htod(&[1, 2, 3, 4, 5, 6])?, stream.clone_htod(&[-1; 8])?);
        let mut middle = output.slice_mut(1..7);
        scope(|scope| {
            let x = scope.view(&input, [2, 3], &device)?;
            assert_eq!(x.as_ptr().addr() as u64, input.device_ptr(&stream).0);
            ops::mul_out(x.transpose(0, 1)?, 10, &mut scope.view_mut(&mut middle, [3, 2], &device)?)
        })?;
        assert_eq!(read(&output, &stream)?, [-1, 10, 40, 20, 50, 30, 60, -1]);
        Ok(())
    });
}

#[test]
fn a_slice_is_used_after_its_writes_and_before_its_later_reads_on_any_stream() {
    on_gpu(|application| {
        let (context, device) = (&application.context, &application.device);
        let (home, other) = (context.new_stream()?, context.new_stream()?);
        for stream in [&home, &other] {
            twice(|round| {
                let (source, mut slice) = (home.clone_htod(&vec![round; LEN])?, home.alloc_zeros::<i32>(LEN)?);
                application.stall(stream)?;
                stream.memcpy_dtod(&source, &mut slice)?;
                scope(|scope| {
                    let mut x = scope.view_mut(&mut slice, [LEN], device)?;
                    x.mul_(10)?;
                    application.stall_device(device).unwrap();
                    x.add_(1)
                })?;
                assert_all(&read(&slice, stream)?, 10 * round + 1);
                Ok(())
            })?;
        }
        Ok(())
    });
}

#[test]
fn a_slice_is_read_before_it_is_overwritten_or_freed() {
    on_gpu(|application| {
        let device = &application.device;
        for stream in [application.context.default_stream(), application.context.new_stream()?] {
            twice(|round| {
                let mut slice = stream.clone_htod(&vec![round; LEN])?;
                application.stall_device(device)?;
                let result = scope(|scope| scope.view(&slice, [LEN], device)?.mul(10))?;
                stream.memset_zeros(&mut slice)?;
                drop(slice);
                assert_all(&result.to_vec()?, 10 * round);
                Ok(())
            })?;
        }
        Ok(())
    });
}

#[test]
fn cudarc_reads_and_writes_tensors_in_turn_with_their_ops() {
    on_gpu(|application| {
        let (device, stream) = (&application.device, application.context.new_stream()?);
        twice(|round| {
            application.stall_device(device)?;
            let x = Tensor::full([LEN], round, DType::I32, device)?;
            let mut y = Tensor::zeros([LEN], DType::I32, device)?;
            scope(|scope| {
                let (from, mut to) = (scope.slice::<i32>(&x, &stream)?, scope.slice_mut::<i32>(&mut y, &stream)?);
                assert_eq!(from.device_ptr(&stream).0, x.as_ptr().addr() as u64);
                stream.memcpy_dtod(&from, &mut to).unwrap();
                application.stall(&stream).unwrap();
                stream.memset_zeros(&mut to.slice_mut(..1)).unwrap();
                Ok(())
            })?;
            assert_eq!(y.sum(..)?.item::<i64>()?, i64::from(round) * (LEN as i64 - 1));
            Ok(())
        })
    });
}

#[test]
fn a_loan_that_does_not_fit_is_an_error() {
    on_gpu(|application| {
        let (device, stream) = (&application.device, application.context.new_stream()?);
        let slice = stream.alloc_zeros::<i32>(6)?;
        let (x, host) = (Tensor::ones([2, 3], DType::I32, device)?, Tensor::ones([2], DType::I32, &Device::cpu())?);
        let turned = x.transpose(0, 1)?;
        Ok(scope(|scope| {
            assert_eq!(scope.view(&slice, [4, 2], device).unwrap_err().kind(), ErrorKind::Shape);
            assert_eq!(scope.view(&slice, [6], &Device::cpu()).unwrap_err().kind(), ErrorKind::DeviceMismatch);
            assert_eq!(scope.slice::<f32>(&x, &stream).unwrap_err().kind(), ErrorKind::DType);
            assert_eq!(scope.slice::<i32>(&turned, &stream).unwrap_err().kind(), ErrorKind::Shape);
            assert_eq!(scope.slice::<i32>(&host, &stream).unwrap_err().kind(), ErrorKind::DeviceMismatch);
            Ok(())
        })?)
    });
}
