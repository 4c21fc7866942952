//! What an application's `tracing` subscriber hears.

use polyop::ErrorKind;
use polyop::prelude::*;

use crate::turns::{on_cpu, on_each_device};
use crate::{common, log};

#[track_caller]
fn assert_has(log: &str, text: &str) {
    assert!(log.contains(text), "{text:?} is not in {log:?}");
}

#[test]
fn the_choice_of_a_device_is_an_event() {
    on_cpu(|| {
        let log = log::of(|| Ok(Device::best()))?;
        assert_has(&log, "INFO");
        assert_has(&log, &format!("chose a device device={}", Device::best()));
        Ok(())
    });
}

#[test]
fn a_hidden_copy_is_an_event_and_a_plain_call_is_none() {
    on_each_device(|device| {
        let mut x = Tensor::ones([4, 6], DType::F32, device)?;
        let clone = x.clone();
        assert_has(&log::of(|| x.add_(1))?, "copying a shared tensor");
        assert_eq!(log::of(|| x.add_(1))?, "");
        assert_eq!(log::of(|| x.reshape([24]))?, "");
        assert_has(&log::of(|| clone.transpose(0, 1)?.reshape([24]))?, "copying a tensor to reshape it");

        let rows = TensorView::from_slice(&[0.0_f32; 8], [2, 4])?;
        let expected = if device.is_cpu() { "copying borrowed memory" } else { "packing a tensor with gaps" };
        assert_has(&log::of(|| rows.narrow(1, 0, 3)?.to(device))?, expected);
        Ok(())
    });
}

#[test]
fn emptying_the_cache_for_lack_of_memory_is_an_event() {
    on_each_device(|device| {
        let log = log::of(|| {
            let bytes = if device.is_cpu() { 1 << 60 } else { 1 << 42 };
            assert_eq!(Tensor::zeros([bytes], DType::U8, device).unwrap_err().kind(), ErrorKind::OutOfMemory);
            Ok(())
        })?;
        // Vulkan refuses what is past its cap for one allocation, and keeps its cache.
        assert_eq!(log.contains("emptying the cache"), device.backend().name() != "vulkan", "{log}");
        assert_eq!(Tensor::ones([1000], DType::F32, device)?.sum(..)?.item::<f32>()?, 1000.0);
        Ok(())
    });
}

/// No other test compiles it.
#[pointwise]
fn thrice<T: Float>(x: T) -> T {
    x * 3.0
}

#[test]
fn a_compile_and_a_split_list_are_events_on_the_gpu() {
    let _turn = crate::turns::take();
    let Some(gpu) = common::cuda() else { return };
    let (narrow, wide) = (common::tensor(&[1.0_f32; 8], &gpu), common::tensor(&[1.0_f64; 8], &gpu));
    assert_has(&log::of(|| thrice(&narrow)).unwrap(), "compiled a kernel kernel=\"polyop_thrice_f32");
    assert_eq!(log::of(|| thrice(&narrow)).unwrap(), "");
    assert_has(&log::of(|| foreach_thrice([&narrow, &wide])).unwrap(), "splitting a list");
}
