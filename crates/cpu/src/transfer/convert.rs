//! Converts contiguous elements, for every pair of dtypes.

use polyop_core::__private::inlined;
use polyop_core::{DType, Element, dispatch_dtype};

use super::Converter;
use super::isa::Isa;

pub(super) fn converter<I: Isa>(from: DType, to: DType) -> Converter {
    dispatch_dtype!(from, A => dispatch_dtype!(to, B => convert::<I, A, B> as Converter))
}

/// Elements that pass through `f32` on the stack at a time.
const CHUNK: usize = 256;

#[inlined]
#[inline(never)]
unsafe fn convert<I: Isa, A: Element, B: Element>(from: *const u8, to: *mut u8, count: usize) {
    let (from, to) = (from.cast::<A>(), to.cast::<B>());
    // SAFETY: the caller's pointers are valid for `count` elements and do not overlap. A branch casts a
    // pointer only to the type that it has.
    I::enter(move || unsafe {
        let mut buffer = [std::mem::MaybeUninit::<f32>::uninit(); CHUNK];
        let buffer = buffer.as_mut_ptr().cast::<f32>();
        if const { is(A::DTYPE, DType::F16) && is(B::DTYPE, DType::F32) } {
            I::widen_f16(from.cast(), to.cast(), count);
        } else if const { is(A::DTYPE, DType::F32) && is(B::DTYPE, DType::F16) } && from.is_aligned() {
            // A scalar is bytes at any address, of which no slice may be made.
            I::narrow_f16(from.cast(), to.cast(), count);
        } else if const { is(A::DTYPE, DType::F16) || (is(B::DTYPE, DType::F16) && A::DTYPE.size() <= 2) } {
            // `f32` holds these values exactly, and the hardware converts `f16` only from and to it.
            for start in (0..count).step_by(CHUNK) {
                let count = CHUNK.min(count - start);
                convert::<I, A, f32>(from.add(start).cast(), buffer.cast(), count);
                convert::<I, f32, B>(buffer.cast(), to.add(start).cast(), count);
            }
        } else {
            for index in 0..count {
                to.add(index).write(from.add(index).read_unaligned().cast());
            }
        }
    });
}

const fn is(a: DType, b: DType) -> bool {
    a as u8 == b as u8
}
