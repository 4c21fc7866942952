//! Adopted streams, raw pointers and hand-written kernels.

use polyop::prelude::*;
use polyop::{ErrorKind, cuda};

use super::{LEN, assert_all, fill, handle, on_gpu, twice};

#[test]
fn an_adopted_stream_runs_ops_in_turn_with_the_applications_work() {
    on_gpu(|application| {
        for stream in [application.context.new_stream()?, application.context.default_stream()] {
            // SAFETY: the stream is of the primary context, and is dropped after the device and its tensors.
            let device = unsafe { cuda::adopt_stream(0, handle(&stream))? };
            assert_eq!(cuda::stream(&device)?, handle(&stream));
            let mut x = Tensor::zeros([LEN], DType::I32, &device)?;
            twice(|round| {
                application.stall(&stream)?;
                // SAFETY: the tensor has that many elements, and its memory is reused in this stream's order.
                unsafe { fill(x.view_mut()?.as_mut_ptr(), round, &stream)? };
                assert_all(&x.mul(10)?.to_vec()?, 10 * round);
                Ok(())
            })?;
        }
        Ok(())
    });
}

#[test]
fn tensors_of_two_streams_do_not_mix_unasked() {
    on_gpu(|application| {
        let adopted = application.adopted()?;
        let ones = |device| Tensor::ones([2], DType::F32, device);
        assert_eq!(
            ones(&adopted.device)?.add(ones(&application.device)?).unwrap_err().kind(),
            ErrorKind::DeviceMismatch
        );
        assert_eq!(cuda::stream(&Device::cpu()).unwrap_err().kind(), ErrorKind::DeviceMismatch);
        Ok(())
    });
}

#[test]
fn a_tensor_crosses_streams_after_it_is_written() {
    on_gpu(|application| {
        let (from, to) = (application.adopted()?, application.adopted()?);
        twice(|round| {
            application.stall(&from.stream)?;
            let x = Tensor::full([LEN], round, DType::I32, &from.device)?;
            assert_all(&x.to(&to.device)?.to_vec()?, round);
            Ok(())
        })
    });
}

#[test]
fn a_tensor_crosses_streams_before_its_memory_is_reused() {
    on_gpu(|application| {
        let (from, to) = (application.adopted()?, application.adopted()?);
        twice(|round| {
            let x = Tensor::full([LEN], round, DType::I32, &from.device)?;
            application.stall(&to.stream)?;
            let (address, moved) = (x.as_ptr(), x.to(&to.device)?);
            drop(x);
            let next = Tensor::full([LEN], -1, DType::I32, &from.device)?;
            assert_eq!(next.as_ptr(), address);
            assert_all(&moved.to_vec()?, round);
            Ok(())
        })
    });
}

#[test]
fn threads_with_streams_of_their_own_share_a_tensor() {
    on_gpu(|application| {
        let workers = (0..4).map(|_| application.adopted()).collect::<Result<Vec<_>, _>>()?;
        let home = &application.device;
        twice(|round| {
            application.stall_device(home)?;
            let shared = &Tensor::full([LEN], round, DType::I32, home)?;
            let results: Vec<_> = std::thread::scope(|scope| {
                let work = |device, factor| scope.spawn(move || shared.to(device)?.mul(factor)?.to(home));
                let threads: Vec<_> =
                    workers.iter().zip(1..=4_i32).map(|(own, factor)| work(&own.device, factor)).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).collect()
            });
            for (result, factor) in results.into_iter().zip(1..) {
                assert_all(&result?.to_vec()?, factor * round);
            }
            Ok(())
        })
    });
}

#[test]
fn a_raw_pointer_is_used_between_the_waits_for_its_stream() {
    on_gpu(|application| {
        let (device, stream) = (&application.device, application.context.new_stream()?);
        let memory = stream.alloc_zeros::<i32>(LEN)?;
        let first =
            std::ptr::without_provenance_mut(::cudarc::driver::DevicePtr::device_ptr(&memory, &stream).0 as usize);
        twice(|round| {
            application.stall(&stream)?;
            // SAFETY: the memory has that many elements, and the waits put the two streams' uses of it in turn.
            unsafe {
                fill(first, round, &stream)?;
                cuda::wait_for_stream(device, handle(&stream))?;
                let mut view = TensorViewMut::from_raw_parts(first, DType::I32, &[LEN], &[1], device)?;
                view.mul_(10)?;
                application.stall_device(device)?;
                view.add_(1)?;
                cuda::make_stream_wait(device, handle(&stream))?;
            }
            let values = stream.clone_dtoh(&memory)?;
            stream.synchronize()?;
            assert_all(&values, 10 * round + 1);
            Ok(())
        })
    });
}

#[test]
fn a_hand_written_kernel_runs_between_ops_on_the_devices_stream() {
    on_gpu(|application| {
        let device = &application.device;
        twice(|round| {
            application.stall_device(device)?;
            let mut x = Tensor::full([LEN], round, DType::I32, device)?;
            let elements = x.view_mut()?.as_mut_ptr().addr() as u64;
            // SAFETY: the tensor has a 32-bit element for each block, and is freed in this stream's order.
            unsafe { application.launch(c"add_index", cuda::stream(device)?, LEN, elements)? };
            assert!(x.mul(2)?.to_vec::<i32>()?.into_iter().eq((0..LEN as i32).map(|index| 2 * (round + index))));
            Ok(())
        })
    });
}
