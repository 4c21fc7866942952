//! Elements as bytes, and as the parts that a program computes with.

use polyop::kernel::{Slot, dispatch_dtype};
use polyop::{DType, Result, Scalar};

/// The bits of a value: one part, or two if it is complex.
pub(crate) type Parts = [u64; 2];

/// The element of `dtype` at the start of `bytes`.
pub(crate) fn decode(bytes: &[u8], dtype: DType) -> Result<Scalar> {
    match dtype {
        DType::Bool => Ok((bytes[0] != 0).into()),
        _ => dispatch_dtype!(dtype, T in numbers => bytemuck::pod_read_unaligned::<T>(&bytes[..size_of::<T>()]).into()),
    }
}

/// `value` as an element of `dtype`, then zeros.
pub(crate) fn encode(value: Scalar, dtype: DType) -> Result<[u8; 16]> {
    let mut bytes = [0; 16];
    match dtype {
        DType::Bool => bytes[0] = value.cast::<bool>().into(),
        _ => {
            dispatch_dtype!(dtype, T in numbers => bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value.cast::<T>())))?
        }
    }
    Ok(bytes)
}

fn narrowed(value: Scalar, slot: &Slot) -> Result<Scalar> {
    slot.via.map_or(Ok(value), |via| decode(&encode(value, via)?, via))
}

/// The parts of a value in a compute dtype.
pub(crate) fn split(value: Scalar, dtype: DType) -> Result<Parts> {
    let (bits, width) = (u128::from_le_bytes(encode(value, dtype)?), 8 * dtype.real().size());
    Ok([(bits & ((1 << width) - 1)) as u64, (bits >> width) as u64])
}

/// The value with these parts.
pub(crate) fn join([first, second]: Parts, dtype: DType) -> Result<Scalar> {
    decode(&(u128::from(first) | u128::from(second) << (8 * dtype.real().size())).to_le_bytes(), dtype)
}

/// What a program reads for an input.
pub(crate) fn to_parts(value: Scalar, slot: &Slot) -> Result<Parts> {
    split(narrowed(value, slot)?, slot.dtype)
}

/// What is stored for a program's output.
pub(crate) fn from_parts(parts: Parts, slot: &Slot) -> Result<Scalar> {
    narrowed(join(parts, slot.dtype)?, slot)
}
