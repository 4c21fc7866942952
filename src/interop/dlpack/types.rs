//! DLPack's names for dtypes and devices.

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice};

use crate::{Category, DType, Device, Error, ErrorKind, Result};

pub(super) fn describe_dtype(dtype: DType) -> DLDataType {
    let code = match dtype.category() {
        Category::Bool => DLDataTypeCode::BOOL,
        Category::Int if dtype.is_signed() => DLDataTypeCode::INT,
        Category::Int => DLDataTypeCode::UINT,
        Category::Float if dtype == DType::BF16 => DLDataTypeCode::BFLOAT,
        Category::Float => DLDataTypeCode::FLOAT,
        Category::Complex => DLDataTypeCode::COMPLEX,
    };
    DLDataType::scalar(code, 8 * dtype.size() as u8)
}

pub(super) fn find_dtype(described: DLDataType) -> Result<DType> {
    DType::ALL.iter().copied().find(|&dtype| describe_dtype(dtype) == described).ok_or_else(|| {
        let DLDataType { code: DLDataTypeCode(code), bits, lanes } = described;
        Error::new(ErrorKind::DType, format!("no dtype has DLPack's code {code}, {bits} bits and {lanes} lanes"))
    })
}

pub(super) fn describe_device(device: &Device) -> Result<DLDevice> {
    match device.backend().name() {
        "cpu" => Ok(DLDevice::CPU),
        "cuda" => Ok(DLDevice::cuda(device.ordinal() as i32)),
        _ => Err(Error::new(ErrorKind::Unsupported, format!("DLPack has no name for {device}; use cpu or cuda"))),
    }
}

/// The backend and ordinal. Page-locked host memory counts as the CPU's, and managed memory as a GPU's.
pub(super) fn find_device(described: DLDevice) -> Result<(&'static str, usize)> {
    use dlpark::ffi::DLDeviceType as Kind;
    match (described.device_type, usize::try_from(described.device_id)) {
        (Kind::CPU | Kind::CUDAHOST, _) => Ok(("cpu", 0)),
        (Kind::CUDA | Kind::CUDAMANAGED, Ok(ordinal)) => Ok(("cuda", ordinal)),
        (Kind(kind), _) => {
            let message = format!("DLPack's device {} of type {kind} is no cpu or cuda device", described.device_id);
            Err(Error::new(ErrorKind::Unsupported, message))
        }
    }
}
