//! DLPack, against descriptors that are written out here from its specification. `examples/pytorch` meets PyTorch.

use std::sync::Arc;

use polyop::ErrorKind;
use polyop::interop::dlpack::dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensor, DLTensor,
};
use polyop::interop::dlpack::dlpark::metadata::Dynamic;
use polyop::interop::dlpack::dlpark::{DlpackFlags, Managed, ManagedTensorBase, versioned};
use polyop::interop::dlpack::{self, Imported};
use polyop::prelude::*;

use crate::turns::{on_cpu, on_each_device};

/// DLPack has no name for a Vulkan device's addresses, which is an error.
fn on_each_known_device(test: impl Fn(&Device) -> anyhow::Result<()>) {
    on_each_device(|device| {
        if device.backend().name() != "vulkan" {
            return test(device);
        }
        let error = dlpack::export(Tensor::ones([1], DType::F32, device)?).err().expect("a refusal");
        anyhow::ensure!(error.to_string().contains("DLPack has no name for vulkan:0"), "{error}");
        Ok(())
    });
}

/// Another library's read-only 2 by 3 tensor of `i32` over `data`, after `change`.
fn foreign<M: ManagedTensorBase>(data: &Arc<[i32; 8]>, change: impl FnOnce(&mut DLTensor)) -> Managed<M> {
    let mut tensor = Dynamic::new([2, 3], [3, 1]).prepare_as::<M>().unwrap().initialize(Arc::clone(data));
    tensor.set_data(data.as_ptr().cast_mut().cast()).set_device(DLDevice::CPU);
    tensor.set_dtype(DLDataType::scalar(DLDataTypeCode(0), 32)).set_flags(DlpackFlags::READ_ONLY).unwrap();
    change(tensor.tensor_mut());
    // SAFETY: it holds the data. A change either stays inside that, or is refused before anything is read.
    unsafe { tensor.finish() }
}

fn import(tensor: Managed<impl ManagedTensorBase>) -> polyop::Result<Imported> {
    // SAFETY: each test's tensor is truthful or is refused, and nothing else uses its memory.
    unsafe { dlpack::device(&tensor).and_then(|device| dlpack::import(tensor, &device)) }
}

#[test]
fn an_export_describes_the_tensors_own_memory() {
    on_each_known_device(|device| {
        use DType::*;
        let codes: [(u8, &[DType]); 6] = [
            (0, &[I8, I16, I32, I64]),
            (1, &[U8, U16, U32, U64]),
            (2, &[F16, F32, F64]),
            (4, &[BF16]),
            (5, &[C64, C128]),
            (6, &[Bool]),
        ];
        for (code, dtype) in codes.into_iter().flat_map(|(code, dtypes)| dtypes.iter().map(move |&dtype| (code, dtype)))
        {
            let x = Tensor::ones([3, 4], dtype, device)?.narrow(0, 1, 2)?.transpose(0, 1)?.to_tensor()?;
            let address = x.as_ptr();
            let exported = dlpack::export(x)?;
            let described = exported.validate()?;
            assert_eq!((described.data_ptr().cast(), described.byte_offset()), (address, 0));
            assert_eq!((described.shape(), described.strides()), (&[4, 2][..], Some(&[1, 4][..])));
            assert_eq!(described.dtype(), DLDataType::new(DLDataTypeCode(code), 8 * dtype.size() as u8, 1));
            assert_eq!(<(u32, i32)>::from(described.device()), (if device.is_cpu() { 1 } else { 2 }, 0));

            let imported = import(exported)?;
            let view = imported.view();
            assert_eq!((view.as_ptr(), view.dtype(), view.device()), (address, dtype, device));
        }
        Ok(())
    });
}

#[test]
fn an_export_is_freed_by_its_deleter_and_not_before() {
    on_each_known_device(|device| {
        let before = device.memory_stats().in_use;
        let exported = dlpack::export(Tensor::ones([4096], DType::U8, device)?)?.into_raw();
        assert_eq!(device.memory_stats().in_use, before + 4096);
        // SAFETY: the tensor is ours, and this is how a consumer frees it.
        unsafe { (*exported).deleter.unwrap()(exported) };
        assert_eq!(device.memory_stats().in_use, before);
        Ok(())
    });
}

#[test]
fn writing_to_an_export_leaves_the_tensors_clones_alone() {
    on_each_known_device(|device| {
        let x = crate::common::tensor(&[1, 2, 3], device);
        for (shared, expected) in [(x.narrow(0, 1, 2)?, vec![20, 30]), (x.expand([2, 3])?, [10, 20, 30].repeat(2))] {
            let mut imported = import(dlpack::export(shared.to_tensor()?)?)?;
            imported.view_mut()?.mul_(10)?;
            assert_eq!((imported.view().to_vec::<i32>()?, x.to_vec::<i32>()?), (expected, vec![1, 2, 3]));
        }
        Ok(())
    });
}

#[test]
fn empty_scalar_and_flipped_tensors_pass_both_ways() {
    on_each_known_device(|device| {
        let flipped = crate::common::tensor(&[1, 2, 3], device).flip([0])?.to_tensor()?;
        let (empty, scalar) = (Tensor::ones([2, 0], DType::I32, device)?, Tensor::full([], 7, DType::I32, device)?);
        for (x, shape, values) in [(flipped, &[3][..], &[3, 2, 1][..]), (empty, &[2, 0], &[]), (scalar, &[], &[7])] {
            let imported = import(dlpack::export(x)?)?;
            assert_eq!((imported.view().shape(), &imported.view().to_vec::<i32>()?[..]), (shape, values));
        }
        Ok(())
    });
}

#[test]
fn an_export_has_no_negative_stride() {
    on_each_known_device(|device| {
        for dim in [0, 1] {
            let x = Tensor::ones([1, 3], DType::F32, device)?.flip([dim])?.to_tensor()?;
            assert!(dlpack::export(x)?.validate()?.strides().unwrap().iter().all(|&stride| stride >= 0));
        }
        Ok(())
    });
}

#[test]
fn an_import_may_have_negative_strides() {
    on_cpu(|| {
        let (data, mut strides) = (Arc::new([0, 1, 2, 3, 4, 5, 6, 7]), [-4, 1]);
        let tensor: versioned::Dlpack =
            foreign(&data, |tensor| (tensor.strides, tensor.byte_offset) = (strides.as_mut_ptr(), 16));
        assert_eq!(import(tensor)?.view().to_vec::<i32>()?, [4, 5, 6, 0, 1, 2]);
        Ok(())
    });
}

#[test]
fn an_import_follows_the_offset_and_the_flag_and_gives_the_memory_back() {
    on_cpu(|| {
        let data = Arc::new([0, 1, 2, 3, 4, 5, 6, 7]);
        let tensor: versioned::Dlpack = foreign(&data, |tensor| tensor.byte_offset = 8);
        let mut imported = import(tensor)?;
        assert_eq!(imported.view().sum(1)?.to_vec::<i64>()?, [9, 18]);
        assert!(imported.view_mut().unwrap_err().to_string().contains("read-only"));
        assert_eq!(Arc::strong_count(&data), 2);
        drop(imported);
        assert_eq!(Arc::strong_count(&data), 1);
        Ok(())
    });
}

#[test]
fn a_legacy_tensor_without_strides_is_row_major() {
    on_cpu(|| {
        let data = Arc::new([0, 1, 2, 3, 4, 5, 6, 7]);
        let imported = import(foreign::<DLManagedTensor>(&data, |tensor| tensor.strides = std::ptr::null_mut()))?;
        assert_eq!(imported.view().sum(0)?.to_vec::<i64>()?, [3, 5, 7]);
        Ok(())
    });
}

#[test]
fn a_legacy_tensor_is_writable_until_it_is_marked_read_only() {
    on_each_known_device(|device| {
        let mut imported = import(dlpack::export_legacy(crate::common::tensor(&[1, 2, 3], device))?)?;
        imported.view_mut()?.mul_(10)?;
        let mut imported = imported.into_read_only();
        assert!(imported.view_mut().unwrap_err().to_string().contains("read-only"));
        assert_eq!(imported.view().to_vec::<i32>()?, [10, 20, 30]);
        Ok(())
    });
}

#[test]
fn a_legacy_export_starts_with_its_descriptor_and_is_freed_by_its_deleter() {
    on_each_known_device(|device| {
        // SAFETY: the default stream always exists, and nothing uses the tensor.
        let on_the_default_stream = |x| unsafe { dlpack::export_legacy_on(x, std::ptr::null_mut()) };
        for export in [dlpack::export_legacy, on_the_default_stream] {
            let (before, x) = (device.memory_stats().in_use, Tensor::ones([64, 64], DType::U8, device)?);
            let (address, exported) = (x.as_ptr(), export(x)?.into_raw());
            // SAFETY: the tensor is ours, and this is how a consumer reads and frees it.
            unsafe {
                let described = &*exported.cast::<DLTensor>();
                assert_eq!((described.data.cast_const().cast(), described.ndim), (address, 2));
                assert_eq!(device.memory_stats().in_use, before + 4096);
                (*exported).deleter.unwrap()(exported);
            }
            assert_eq!(device.memory_stats().in_use, before);
        }
        Ok(())
    });
}

#[test]
fn a_tensor_that_polyop_cannot_use_is_an_error_and_is_freed() {
    let _turn = crate::turns::take();
    let data = Arc::new([0; 8]);
    let refusal = |change: fn(&mut DLTensor)| {
        let tensor: versioned::Dlpack = foreign(&data, change);
        // SAFETY: it is refused before its memory is read.
        unsafe { dlpack::import(tensor, &Device::cpu()) }.unwrap_err().kind()
    };
    assert_eq!(refusal(|tensor| tensor.dtype.lanes = 2), ErrorKind::DType);
    assert_eq!(refusal(|tensor| tensor.dtype = DLDataType::scalar(DLDataTypeCode::FLOAT8_E5M2, 8)), ErrorKind::DType);
    assert_eq!(refusal(|tensor| tensor.device = DLDevice::metal(0)), ErrorKind::Unsupported);
    assert_eq!(refusal(|tensor| tensor.device = DLDevice::cuda(0)), ErrorKind::DeviceMismatch);
    assert_eq!(refusal(|tensor| tensor.device.device_type = DLDeviceType(13)), ErrorKind::DeviceMismatch);
    assert_eq!(refusal(|tensor| tensor.byte_offset = 2), ErrorKind::Argument);
    assert_eq!(refusal(|tensor| tensor.data = std::ptr::null_mut()), ErrorKind::Argument);
    assert_eq!(refusal(|tensor| tensor.ndim = -1), ErrorKind::Argument);
    assert_eq!(Arc::strong_count(&data), 1);
}
