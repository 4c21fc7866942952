//! What backends need to turn an element into its *key*: an unsigned integer that sorts as the element does.

use super::DType;

/// The bits of infinity, if the dtype is a float. Those of a NaN without its sign are greater.
pub const fn infinity_bits(dtype: DType) -> Option<u64> {
    match dtype {
        DType::F16 => Some(0x7c00),
        DType::BF16 => Some(0x7f80),
        DType::F32 => Some(0x7f80_0000),
        DType::F64 => Some(0x7ff0 << 48),
        _ => None,
    }
}

/// The bits to flip last when an element becomes its key: all for a descending order, and a signed integer's top one.
pub fn flipped_bits(dtype: DType, is_descending: bool) -> u64 {
    let ones = u64::MAX >> (64 - 8 * dtype.size());
    let sign = if dtype.is_signed() && infinity_bits(dtype).is_none() { ones ^ ones >> 1 } else { 0 };
    if is_descending { ones ^ sign } else { sign }
}
