//! Converts contiguous elements, for every pair of dtypes.

use half::slice::HalfFloatSliceExt;
use polyop_core::__private::{ToOdd, inlined};
use polyop_core::{Category, DType, Element, dispatch_dtype, f16};

use crate::buffer::Rect;
use crate::lanes::{Memory, Scalar32};

/// Reads and writes a number of contiguous elements.
type Loop = unsafe fn(*const u8, *mut u8, usize);

/// The pair of dtypes whose loop serves a pair. An integer's sign matters only where it is widened.
const fn serving(from: DType, to: DType) -> (DType, DType) {
    const fn signed(dtype: DType) -> DType {
        [DType::I8, DType::I16, DType::I32, DType::I64][dtype.size().ilog2() as usize]
    }
    match (from.category(), to.category()) {
        (Category::Int, Category::Int) if from.size() >= to.size() => (signed(from), signed(to)),
        (Category::Int | Category::Bool, Category::Int) => (from, signed(to)),
        (Category::Int, Category::Bool) => (signed(from), to),
        _ => (from, to),
    }
}

/// The loop of a pair that serves itself. Only pairs that gain from the widest vectors are compiled for `M`, and
/// the others for the machine of its [`Rare`](crate::level::Level::Rare) level or a scalar one.
const fn loop_of<M: Memory, R: Memory, A: Element, B: Element>() -> Option<Loop> {
    let ((from, to), (a, b)) = (serving(A::DTYPE, B::DTYPE), (A::DTYPE.category(), B::DTYPE.category()));
    let (has_complex, have_parts) =
        (matches!(a, Category::Complex) || matches!(b, Category::Complex), has_parts(from) && has_parts(to));
    match is(from, A::DTYPE) && is(to, B::DTYPE) {
        true if has_complex && !have_parts => Some(convert::<Scalar32, A, B>),
        true if !has_complex && (has_parts(from) || has_parts(to)) => Some(convert::<M, A, B>),
        true => Some(convert::<R, A, B>),
        false => None,
    }
}

const fn has_parts(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64 | DType::C64 | DType::C128)
}

/// Converts between contiguous rows.
pub(super) fn rows<M: Memory, R: Memory>(from: &Rect<'_>, to: &Rect<'_>) {
    let (a, b) = serving(from.grid().dtype, to.grid().dtype);
    let convert = dispatch_dtype!(a, A => dispatch_dtype!(b, B => const { loop_of::<M, R, A, B>() }));
    let convert = convert.expect("a pair that serves another serves itself");
    let (source, destination, size) = (from.source(), to.destination(), to.size());
    let is_one_row = from.is_packed() && to.is_packed();
    let has_rows = is_one_row || size.0 == 1 || (source.column == 1 && destination.column == 1);
    assert!(has_rows && from.size() == size);
    let (width, height) = if is_one_row { (size.0 * size.1, 1) } else { size };
    for row in 0..height {
        // SAFETY: both rectangles have contiguous rows of that width, with the loop's dtypes but for their signs.
        unsafe { convert(source.at(0, row).start, destination.at(0, row).start, width) }
    }
}

/// Elements that pass through `f32` on the stack at a time.
const CHUNK: usize = 256;

#[inlined]
#[inline(never)]
unsafe fn convert<M: Memory, A: Element, B: Element>(from: *const u8, to: *mut u8, count: usize) {
    let (from, to) = (from.cast::<A>(), to.cast::<B>());
    // SAFETY: the caller's pointers are valid for `count` elements. A branch casts a
    // pointer only to the type that it has.
    M::enter(move || unsafe {
        let mut buffer = [std::mem::MaybeUninit::<f32>::uninit(); CHUNK];
        let buffer = buffer.as_mut_ptr().cast::<f32>();
        if const { is(A::DTYPE, DType::F16) && is(B::DTYPE, DType::F32) } {
            let (from, to) = (from.cast::<f16>(), to.cast::<f32>());
            if !M::HALVES || count < M::LANES {
                return through_slices(from, to, count, |from, to| from.convert_to_f32_slice(to));
            }
            for at in vectors::<M>(count) {
                let halves = from.add(at).cast::<M::Halves>().read_unaligned();
                to.add(at).cast::<M::Float>().write_unaligned(M::widen(halves, DType::F16));
            }
        } else if const { is(A::DTYPE, DType::F32) && is(B::DTYPE, DType::F16) } {
            let (from, to) = (from.cast::<f32>(), to.cast::<f16>());
            if !M::HALVES || count < M::LANES {
                return through_slices(from, to, count, |from, to| to.convert_from_f32_slice(from));
            }
            for at in vectors::<M>(count) {
                let value = from.add(at).cast::<M::Float>().read_unaligned();
                to.add(at).cast::<M::Halves>().write_unaligned(M::narrow(value, DType::F16));
            }
        } else if const {
            is(A::DTYPE, DType::F16)
                || (is(B::DTYPE, DType::F16) && A::DTYPE.category() as u8 != Category::Complex as u8)
        } {
            // The hardware converts `f16` only from and to `f32`. An integer that `f32` rounds is beyond `f16` either way.
            for start in (0..count).step_by(CHUNK) {
                let count = CHUNK.min(count - start);
                if const { is(A::DTYPE, DType::F64) } {
                    let from = from.cast::<f64>().add(start);
                    (0..count).for_each(|index| buffer.add(index).write(from.add(index).read_unaligned().to_odd()));
                } else {
                    convert::<M, A, f32>(from.add(start).cast(), buffer.cast(), count);
                }
                convert::<M, f32, B>(buffer.cast(), to.add(start).cast(), count);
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

/// The starts of the vectors that cover at least one vector of elements. The last may overlap its neighbour.
#[inlined]
fn vectors<M: Memory>(count: usize) -> impl Iterator<Item = usize> {
    (0..count.div_ceil(M::LANES)).map(move |vector| (vector * M::LANES).min(count - M::LANES))
}

/// Converts by way of arrays on the stack, since a scalar is not aligned and a new result is not initialised.
///
/// # Safety
/// Both pointers are valid for `count` elements.
unsafe fn through_slices<A: Element, B: Element>(
    from: *const A,
    to: *mut B,
    count: usize,
    convert: fn(&[A], &mut [B]),
) {
    for start in (0..count).step_by(32) {
        let (mut source, mut converted, len) = ([A::default(); 32], [B::default(); 32], 32.min(count - start));
        // SAFETY: the caller's pointers and the arrays hold `len` more elements.
        unsafe {
            from.add(start).cast::<u8>().copy_to_nonoverlapping(source.as_mut_ptr().cast(), len * size_of::<A>());
            convert(&source[..len], &mut converted[..len]);
            converted.as_ptr().copy_to_nonoverlapping(to.add(start), len);
        }
    }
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
