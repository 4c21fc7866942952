//! Converts contiguous elements, for every pair of dtypes.

use polyop_core::__private::inlined;
use polyop_core::{Category, DType, Element, dispatch_dtype};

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
        } else if const { is(A::DTYPE, DType::F32) && B::DTYPE.category() as u8 == Category::Int as u8 } {
            (0..count)
                .for_each(|index| to.add(index).write(f32_to_int(from.cast::<f32>().add(index).read_unaligned())));
        } else if const { is(A::DTYPE, DType::F64) && B::DTYPE.category() as u8 == Category::Int as u8 } {
            (0..count)
                .for_each(|index| to.add(index).write(f64_to_int(from.cast::<f64>().add(index).read_unaligned())));
        } else {
            for index in 0..count {
                to.add(index).write(from.add(index).read_unaligned().cast());
            }
        }
    });
}

/// Declares [`Element::cast`] from a float to an integer type. The compiler does not vectorise `as`, which saturates.
macro_rules! truncation {
    ($name:ident, $float:ty) => {
        #[inlined]
        fn $name<B: Element>(x: $float) -> B {
            let (signed, bits) = (B::DTYPE.is_signed(), 8 * size_of::<B>() as u32);
            let greatest = u64::MAX >> (64 - bits + u32::from(signed));
            // Both are exact, being 0 or a power of two.
            let end = 2.0 * (greatest / 2 + 1) as $float;
            let least = if signed { -end } else { 0.0 };
            let below = if x < end { x } else { 0.0 };
            let inside = if below > least { below } else { least };
            // SAFETY: it is no NaN, and truncates to a value of `B`, all of which each type here holds.
            let truncated: B = unsafe {
                match (bits, signed) {
                    (64, true) => inside.to_int_unchecked::<i64>().cast(),
                    (64, false) => inside.to_int_unchecked::<u64>().cast(),
                    (32, false) => inside.to_int_unchecked::<u32>().cast(),
                    _ => inside.to_int_unchecked::<i32>().cast(),
                }
            };
            if x >= end { greatest.cast() } else { truncated }
        }
    };
}

truncation!(f32_to_int, f32);
truncation!(f64_to_int, f64);

const fn is(a: DType, b: DType) -> bool {
    a as u8 == b as u8
}
