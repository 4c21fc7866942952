//! Work that meets a graph capture from outside. None of it may spoil the capture.

use anyhow::Result;
use polyop::prelude::*;
use polyop::{ErrorKind, cuda};

use super::{Adopted, Application, LEN, assert_all, capture, handle, on_gpu};

/// Runs `body` in the middle of a capture, and checks that the graph then works.
fn during_a_capture<T>(adopted: &Adopted, body: impl FnOnce() -> T) -> Result<T> {
    let (mut x, mut result) = (Tensor::zeros([LEN], DType::I32, &adopted.device)?, None);
    x.add_(1)?;
    let graph = capture(adopted, || {
        x.add_(1)?;
        result = Some(body());
        x.add_(1)
    })?;
    graph.launch()?;
    assert_all(&x.to_vec()?, 3);
    Ok(result.expect("the capture ran"))
}

/// Runs `body` during a capture of another stream: on the thread that captures, and then on a new one.
fn beside_a_capture(application: &Application, body: impl Fn() -> polyop::Result<()> + Sync) -> Result<()> {
    let adopted = application.adopted()?;
    during_a_capture(&adopted, &body)??;
    Ok(during_a_capture(&adopted, || std::thread::scope(|scope| scope.spawn(&body).join().unwrap()))??)
}

#[test]
fn another_device_synchronises() {
    on_gpu(|application| {
        let device = &application.device;
        beside_a_capture(application, || device.synchronize())
    });
}

/// The driver copies the first length itself, and the second passes through pinned memory.
const TRANSFERS: [usize; 2] = [LEN, 8 << 20];

#[test]
fn another_device_uploads() {
    on_gpu(|application| {
        for len in TRANSFERS {
            let (device, host) = (&application.device, Tensor::ones([len], DType::I32, &Device::cpu())?);
            beside_a_capture(application, || host.to(device).map(drop))?;
        }
        Ok(())
    });
}

#[test]
fn another_device_downloads() {
    on_gpu(|application| {
        for len in TRANSFERS.into_iter().rev() {
            let x = Tensor::full([len], 7, DType::I32, &application.device)?;
            beside_a_capture(application, || x.to_vec::<i32>().map(|values| assert!(values == vec![7; len])))?;
        }
        Ok(())
    });
}

#[test]
fn a_capture_refuses_to_wait_for_a_stream_outside_it() {
    on_gpu(|application| {
        let (captured, other) = (application.adopted()?, application.adopted()?);
        // SAFETY: the streams are alive, and of the primary context.
        let results = during_a_capture(&captured, || unsafe {
            [
                cuda::wait_for_stream(&captured.device, handle(&other.stream)),
                cuda::make_stream_wait(&other.device, handle(&captured.stream)),
            ]
        })?;
        assert_eq!(results.map(|result| result.unwrap_err().kind()), [ErrorKind::Argument; 2]);
        Ok(())
    });
}

#[test]
fn the_default_stream_does_not_join_a_capture() {
    on_gpu(|application| {
        let captured = application.adopted()?;
        // SAFETY: the default stream always exists.
        let wait = || unsafe { cuda::make_stream_wait(&captured.device, std::ptr::null_mut()) };
        assert_eq!(during_a_capture(&captured, wait)?.unwrap_err().kind(), ErrorKind::Argument);
        Ok(())
    });
}

#[test]
fn two_captures_do_not_wait_for_each_other() {
    use ::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};

    on_gpu(|application| {
        let (captured, other) = (application.adopted()?, application.context.new_stream()?);
        other.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        // SAFETY: the stream is alive, and of the primary context.
        let result =
            during_a_capture(&captured, || unsafe { cuda::make_stream_wait(&captured.device, handle(&other)) });
        other.end_capture(CUgraphInstantiate_flags(0))?;
        assert_eq!(result?.unwrap_err().kind(), ErrorKind::Argument);
        Ok(())
    });
}

#[test]
fn a_stream_that_waits_for_a_capture_joins_it() {
    on_gpu(|application| {
        let (captured, side) = (application.adopted()?, application.adopted()?);
        let mut y = Tensor::zeros([LEN], DType::I32, &side.device)?;
        y.add_(1)?;
        side.device.synchronize()?;
        // SAFETY: the streams are alive, and of the primary context.
        during_a_capture(&captured, || unsafe {
            cuda::make_stream_wait(&captured.device, handle(&side.stream))?;
            y.add_(1)?;
            cuda::wait_for_stream(&captured.device, handle(&side.stream))
        })??;
        assert_all(&y.to_vec()?, 2);
        Ok(())
    });
}

#[cfg(feature = "cudarc")]
#[test]
fn a_scope_refuses_to_lend_a_capture_the_slice_of_another_stream() {
    on_gpu(|application| {
        let (captured, slice) = (application.adopted()?, application.context.new_stream()?.alloc_zeros::<i32>(LEN)?);
        let lend = || polyop::interop::cudarc::scope(|scope| scope.view(&slice, [LEN], &captured.device).map(drop));
        assert_eq!(during_a_capture(&captured, lend)?.unwrap_err().kind(), ErrorKind::Argument);
        Ok(())
    });
}

#[cfg(feature = "dlpack")]
mod dlpack {
    use polyop::interop::dlpack::{self, Imported};

    use super::*;

    /// Passes a tensor of sevens from `lender` to `borrower`, and gives it with its address.
    fn lend(lender: &Device, borrower: &Device, by_export: bool) -> Result<(Imported, *const u8)> {
        let x = Tensor::full([LEN], 7, DType::I32, lender)?;
        // The side that is told its own stream orders nothing, and so plays the other library.
        let (address, stream) = (x.as_ptr(), cuda::stream(if by_export { borrower } else { lender })?);
        // SAFETY: the stream outlives the tensor, and one of the calls orders the two devices.
        Ok((unsafe { dlpack::import_on(dlpack::export_on(x, stream)?, borrower, stream)? }, address))
    }

    #[test]
    fn a_capture_refuses_a_tensor_of_another_stream() {
        on_gpu(|application| {
            let (captured, other) = (application.adopted()?, application.adopted()?);
            for by_export in [true, false] {
                let lent = during_a_capture(&captured, || lend(&other.device, &captured.device, by_export))?;
                assert_eq!(lent.unwrap_err().downcast::<polyop::Error>()?.kind(), ErrorKind::Argument);
                assert_eq!(other.device.memory_stats().in_use, 0);
            }
            Ok(())
        });
    }

    #[test]
    fn a_free_while_the_lender_is_captured_waits_for_the_borrower() {
        on_gpu(|application| {
            for by_export in [true, false] {
                let (lender, borrower) = (application.adopted()?, application.adopted()?);
                let (imported, _) = lend(&lender.device, &borrower.device, by_export)?;
                drop(imported.view().mul(10)?);
                let mut x = Tensor::zeros([LEN], DType::I32, &lender.device)?;
                x.add_(1)?;
                application.stall(&borrower.stream)?;
                let late = imported.view().mul(10)?;
                let graph = capture(&lender, || {
                    drop(imported);
                    x.add_(1)
                })?;
                // SAFETY: the stream is alive.
                unsafe { ::cudarc::driver::sys::cuStreamQuery(borrower.stream.cu_stream()) }.result()?;
                graph.launch()?;
                assert_all(&x.to_vec()?, 2);
                assert_all(&late.to_vec()?, 70);
            }
            Ok(())
        });
    }

    #[test]
    fn a_free_while_the_borrower_is_captured_happens_after_the_capture() {
        on_gpu(|application| {
            let (adopted, borrower) = (application.adopted()?, application.adopted()?);
            for (lender, by_export) in [(&application.device, true), (&adopted.device, true), (&adopted.device, false)]
            {
                let before = lender.memory_stats().in_use;
                let (imported, address) = lend(lender, &borrower.device, by_export)?;
                drop(imported.view().mul(10)?);
                application.stall(&borrower.stream)?;
                let late = imported.view().mul(10)?;
                let next = during_a_capture(&borrower, || {
                    drop(imported);
                    Tensor::full([LEN], -1, DType::I32, lender)
                })??;
                assert_ne!(next.as_ptr(), address);
                assert_all(&late.to_vec()?, 70);

                drop((next, lend(lender, &borrower.device, by_export)?));
                assert_eq!(lender.memory_stats().in_use, before);
            }
            Ok(())
        });
    }

    #[test]
    fn an_import_that_names_no_stream_is_dropped() {
        on_gpu(|application| {
            let (lender, captured) = (application.adopted()?, application.adopted()?);
            for borrower in [&application.device, &captured.device] {
                let x = Tensor::ones([LEN], DType::I32, &lender.device)?;
                // SAFETY: the stream outlives the tensor, which nothing else uses.
                let imported = unsafe { dlpack::import(dlpack::export_on(x, handle(&lender.stream))?, borrower)? };
                during_a_capture(&captured, || drop(imported))?;
                assert_eq!(lender.device.memory_stats().in_use, 0);
            }
            Ok(())
        });
    }
}
