//! DLPack between two streams. An adopted stream plays the other library.

use polyop::interop::dlpack;
use polyop::prelude::*;

use super::{LEN, assert_all, handle, on_gpu, twice};

#[test]
fn an_export_is_read_after_it_is_written_and_before_its_memory_is_reused() {
    on_gpu(|application| {
        let (device, other) = (&application.device, application.adopted()?);
        let stream = handle(&other.stream);
        for knows_the_stream in [true, false] {
            twice(|round| {
                application.stall_device(device)?;
                let x = Tensor::full([LEN], round, DType::I32, device)?;
                let address = x.as_ptr();
                let exported = match knows_the_stream {
                    // SAFETY: the stream outlives the tensor, which is used on it alone.
                    true => unsafe { dlpack::export_on(x, stream)? },
                    false => dlpack::export(x)?,
                };
                // SAFETY: as above. The import orders nothing, because its two streams are one.
                let imported = unsafe { dlpack::import_on(exported, &other.device, stream)? };
                let early = imported.view().mul(10)?;
                application.stall(&other.stream)?;
                let late = imported.view().mul(10)?;
                drop(imported);

                let next = Tensor::full([LEN], -1, DType::I32, device)?;
                assert_eq!(next.as_ptr(), address);
                assert_all(&early.to_vec()?, 10 * round);
                assert_all(&late.to_vec()?, 10 * round);
                Ok(())
            })?;
        }
        Ok(())
    });
}

#[test]
fn an_import_is_read_after_it_is_written_and_before_its_memory_is_reused() {
    on_gpu(|application| {
        let (device, other) = (&application.device, application.adopted()?);
        let stream = handle(&other.stream);
        for knows_the_stream in [true, false] {
            twice(|round| {
                application.stall(&other.stream)?;
                let x = Tensor::full([LEN], round, DType::I32, &other.device)?;
                let address = x.as_ptr();
                // SAFETY: the stream outlives the tensor, and the import orders the device's uses with it. The
                // export orders nothing, because its two streams are one.
                let imported = unsafe {
                    let exported = dlpack::export_on(x, stream)?;
                    if knows_the_stream {
                        dlpack::import_on(exported, device, stream)?
                    } else {
                        dlpack::import(exported, device)?
                    }
                };
                let early = imported.view().mul(10)?;
                application.stall_device(device)?;
                let late = imported.view().mul(10)?;
                drop(imported);

                let next = Tensor::full([LEN], -1, DType::I32, &other.device)?;
                assert_eq!(next.as_ptr(), address);
                assert_all(&early.to_vec()?, 10 * round);
                assert_all(&late.to_vec()?, 10 * round);
                Ok(())
            })?;
        }
        Ok(())
    });
}

#[test]
fn managed_memory_is_used_in_place() {
    use dlpack::dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType};
    use dlpack::dlpark::metadata::Dynamic;

    on_gpu(|application| {
        // SAFETY: every element is written before it is read.
        let mut memory = unsafe { application.context.alloc_unified::<i32>(LEN, true)? };
        // The number of the GPU means nothing for managed memory.
        for device_id in [0, 5] {
            memory.as_mut_slice()?.fill(7);
            let mut tensor = Dynamic::new([LEN], [1]).prepare()?.initialize(Box::new(()));
            tensor.set_data(memory.as_mut_slice()?.as_mut_ptr().cast());
            tensor.set_dtype(DLDataType::scalar(DLDataTypeCode::INT, 32));
            tensor.set_device(DLDevice { device_type: DLDeviceType(13), device_id });
            // SAFETY: it describes the memory, which outlives the import and is not used meanwhile.
            unsafe { dlpack::import(tensor.finish(), &application.device)? }.view_mut()?.mul_(10)?;
            assert_all(memory.as_slice()?, 70);
        }
        Ok(())
    });
}
