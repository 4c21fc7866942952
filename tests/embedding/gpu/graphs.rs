//! Capturing calls in a CUDA graph, and replaying them.

use polyop::prelude::*;
use polyop::{ErrorKind, cuda, warm_up};

use super::{LEN, assert_all, capture, handle, on_gpu};

#[pointwise]
fn affine<T: Number>(x: T, slope: T, shift: T) -> T {
    x * slope + shift
}

#[test]
fn a_replay_computes_on_the_inputs_of_its_time() {
    const SHAPE: [usize; 2] = [64, 1 << 14];
    on_gpu(|application| {
        let adopted = application.adopted()?;
        let device = &adopted.device;
        // A temporary, and a reduction that needs scratch memory.
        let step = |x: &Tensor| affine(x, 2, 1)?.sum(..);
        warm_up(device, &[DType::I32], SHAPE, |x| step(&x))?;

        let (mut x, mut total) = (Tensor::zeros(SHAPE, DType::I32, device)?, None);
        let compiled = cuda::kernel_stats(device)?.compiled;
        let graph = capture(&adopted, || step(&x).map(|result| total = Some(result)))?;
        let (total, stats) = (total.unwrap(), cuda::kernel_stats(device)?);
        assert_eq!(stats.compiled, compiled);

        for value in [3, -7, 100] {
            x.copy_(&Tensor::full(SHAPE, value, DType::I32, &Device::cpu())?)?;
            // This would get the temporary's memory, were that not set aside for the graph.
            let bystander = Tensor::zeros(SHAPE, DType::I32, device)?;
            graph.launch()?;
            assert_eq!(total.item::<i64>()?, (2 * value + 1) * x.numel() as i64);
            assert!(!bystander.any(..)?.item::<bool>()?);
            device.release_cached_memory()?;
        }
        Ok(())
    });
}

#[test]
fn a_captured_foreach_runs_at_each_replay_and_not_before() {
    on_gpu(|application| {
        let adopted = application.adopted()?;
        let mut list =
            (0..50).map(|_| Tensor::zeros([LEN], DType::I32, &adopted.device)).collect::<Result<Vec<_>, _>>()?;
        foreach_affine_(&mut list, 2, 1)?;
        let graph = capture(&adopted, || foreach_affine_(&mut list, 2, 1))?;
        for expected in [1, 3, 7] {
            for x in &list {
                assert_all(&x.to_vec()?, expected);
            }
            graph.launch()?;
        }
        Ok(adopted.device.synchronize()?)
    });
}

#[test]
fn what_a_graph_cannot_hold_is_an_error_that_leaves_the_capture_good() {
    on_gpu(|application| {
        let adopted = application.adopted()?;
        let (device, host) = (&adopted.device, Tensor::ones([LEN], DType::I32, &Device::cpu())?);
        let (mut x, mut shared) = (host.to(device)?, host.to(device)?);
        let clone = shared.clone();
        x.add_(1)?;

        let mut errors = Vec::new();
        let graph = capture(&adopted, || {
            errors.extend(shared.add_(1).err());
            errors.extend(x.to_vec::<i32>().err());
            errors.extend(host.to(device).err());
            errors.extend(x.to(&application.device).err());
            errors.extend(device.synchronize().err());
            x.add_(1)
        })?;
        assert_eq!(errors.iter().map(|error| error.kind()).collect::<Vec<_>>(), [ErrorKind::Argument; 5]);
        assert!(errors[0].to_string().contains("copy on write"), "{}", errors[0]);

        graph.launch()?;
        assert_all(&x.to_vec()?, 3);
        assert_all(&clone.to_vec()?, 1);
        Ok(())
    });
}

#[test]
fn a_capture_neither_draws_in_the_own_stream_nor_minds_another_device_being_dropped() {
    on_gpu(|application| {
        let (adopted, bystander) = (application.adopted()?, application.adopted()?);
        let mut x = Tensor::ones([LEN], DType::I32, &adopted.device)?;
        x.add_(1)?;
        drop(Tensor::ones([LEN], DType::I32, &bystander.device)?);
        let graph = capture(&adopted, || {
            for order in [cuda::wait_for_stream, cuda::make_stream_wait] {
                // SAFETY: the stream is alive, and of the primary context.
                let error = unsafe { order(&application.device, handle(&adopted.stream)) }.unwrap_err();
                assert!(error.to_string().contains("adopt it"), "{error}");
            }
            drop(bystander.device);
            x.add_(1)
        })?;
        graph.launch()?;
        assert_all(&x.to_vec()?, 3);
        Ok(())
    });
}

#[test]
fn an_op_whose_size_depends_on_the_values_refuses_a_capture_and_leaves_it_good() {
    on_gpu(|application| {
        let adopted = application.adopted()?;
        let mut x = Tensor::ones([LEN], DType::I32, &adopted.device)?;
        let mask = x.gt(0)?;
        x.add_(1)?;
        let graph = capture(&adopted, || {
            for refused in [x.nonzero(), x.masked_select(&mask), x.unique(), x.bincount(None, 0)] {
                assert!(refused.unwrap_err().to_string().contains("cannot be captured"));
            }
            x.add_(1)
        })?;
        graph.launch()?;
        assert_all(&x.to_vec()?, 3);
        Ok(())
    });
}
