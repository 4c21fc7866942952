//! Converts contiguous elements, for every pair of dtypes.

use std::any::Any;

use polyop_core::__private::{ToOdd, inlined};
use polyop_core::{Category, DType, Element, dispatch_dtype, f16};

use crate::buffer::{Bytes, Loose, Rect};
use crate::lanes::isa::{f32_to_int, f64_to_int};
use crate::lanes::{MAX_LANES, Memory, Scalar32};

/// Converts a row.
type Loop = fn(Bytes<'_, false>, Bytes<'_, true>);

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
        true if matches!((a, b), (Category::Float, _) | (_, Category::Float)) && !has_complex => {
            Some(convert::<M, A, B>)
        }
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
    let (width, height) = to.size();
    let (width, height) = if from.is_packed() && to.is_packed() { (width * height, 1) } else { (width, height) };
    assert!(from.size() == to.size());
    for row in 0..height {
        convert(from.bytes(row, width), to.bytes(row, width));
    }
}

#[inlined]
#[inline(never)]
fn convert<M: Memory, A: Element, B: Element>(from: Bytes<'_, false>, to: Bytes<'_, true>) {
    M::enter(move || {
        let from = from.elements::<A>();
        let to = &to.elements::<B>()[..from.len()];
        if const {
            is(A::DTYPE, DType::F16)
                || (is(B::DTYPE, DType::F16) && A::DTYPE.category() as u8 != Category::Complex as u8)
        } {
            return through_f32::<M, A, B>(from, to);
        }
        for index in 0..from.len() {
            to[index].set(cast(from[index].get()));
        }
    });
}

/// [`Element::cast`], in a form that the compiler vectorises.
#[inlined]
fn cast<A: Element, B: Element>(x: A) -> B {
    if const { !matches!((A::DTYPE.category(), B::DTYPE.category()), (Category::Float, Category::Int)) } {
        x.cast()
    } else if const { is(A::DTYPE, DType::F64) } {
        f64_to_int(x.cast())
    } else {
        f32_to_int(x.cast())
    }
}

/// The hardware converts `f16` only from and to `f32`, in whole vectors. So the last may overlap its neighbour, and a
/// short row is padded. An integer that `f32` rounds is beyond `f16` either way.
#[inlined]
fn through_f32<M: Memory, A: Element, B: Element>(from: &[Loose<A, false>], to: &[Loose<B, true>]) {
    let padded = (from.len() < MAX_LANES).then(|| {
        let element = |lane| Loose::of(from.get(lane).map_or(A::default(), Loose::get));
        (std::array::from_fn::<_, MAX_LANES, _>(element), [B::default(); MAX_LANES].map(Loose::of))
    });
    let (source, results) = padded.as_ref().map_or((from, to), |(from, to)| (from, to));
    for vector in 0..source.len().div_ceil(MAX_LANES) {
        let at = (vector * MAX_LANES).min(source.len() - MAX_LANES);
        let (from, to) = (&source[at..][..MAX_LANES], &results[at..][..MAX_LANES]);
        let (mut halves, mut floats) = ([f16::ZERO; MAX_LANES], [0.0; MAX_LANES]);
        for lane in 0..MAX_LANES {
            let x = from[lane].get();
            match const { A::DTYPE } {
                DType::F16 => halves[lane] = same(x),
                DType::F64 => floats[lane] = x.cast::<f64>().to_odd(),
                _ => floats[lane] = x.cast(),
            }
        }
        if const { is(A::DTYPE, DType::F16) } {
            floats = M::from_f16(halves);
        }
        if const { is(B::DTYPE, DType::F16) } {
            halves = M::to_f16(floats);
        }
        for lane in 0..MAX_LANES {
            to[lane].set(if const { is(B::DTYPE, DType::F16) } { same(halves[lane]) } else { cast(floats[lane]) });
        }
    }
    if padded.is_some() {
        to.iter().zip(results).for_each(|(to, result)| to.set(result.get()));
    }
}

/// A value under the other name of its type.
#[inlined]
fn same<A: Element, B: Element>(x: A) -> B {
    *(&x as &dyn Any).downcast_ref().expect("the two are one type")
}

const fn is(a: DType, b: DType) -> bool {
    a as u8 == b as u8
}
