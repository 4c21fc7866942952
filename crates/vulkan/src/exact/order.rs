//! Comparing floats, and rounding them to integers, from integer primitives alone.

use polyop_core::lanes::{Float, Int, Mask, Number, Ordered};
use polyop_gpu::ir::Op;

use super::format::Format;

fn are_ordered<I: Int>(a: I, b: I) -> I::Mask {
    let format = Format::new(I::BITS);
    format.magnitude(a).max(format.magnitude(b)).le(format.infinity())
}

/// [`Op::Eq`], [`Op::Ne`], [`Op::Lt`] or [`Op::Le`].
pub(super) fn compare<T: Float>(op: Op, a: T, b: T) -> T::Mask {
    let (format, a, b) = (Format::new(T::BITS), a.to_bits(), b.to_bits());
    let (ordered, [a, b]) = (are_ordered(a, b), [a, b].map(|x| x.lt(0).select(-format.magnitude(x), x)));
    match op {
        Op::Eq => ordered & a.eq(b),
        Op::Ne => !(ordered & a.eq(b)),
        Op::Lt => ordered & a.lt(b),
        _ => ordered & a.le(b),
    }
}

/// [`Op::Min`] or [`Op::Max`].
pub(super) fn extremum<T: Float>(op: Op, a: T, b: T) -> T {
    let (a, b) = (a.to_bits(), b.to_bits());
    // The bits are in the floats' order, but for that among negative ones, which is reversed.
    let (least, greatest) = (a.min(b), a.max(b));
    let (usual, reversed) = if op == Op::Min { (least, greatest) } else { (greatest, least) };
    let nan = T::Int::from(Format::new(T::BITS).nan());
    T::from_bits(are_ordered(a, b).select(greatest.lt(0).select(reversed, usual), nan))
}

/// [`Op::Floor`], [`Op::Ceil`], [`Op::Trunc`] or [`Op::Round`].
pub(super) fn to_integral<T: Float>(op: Op, x: T) -> T {
    let (format, bits, zero) = (Format::new(T::BITS), x.to_bits(), T::Int::from(0));
    let (size, one) = (format.magnitude(bits), format.bias() << format.fraction);
    let places = (-(size >> format.fraction) + format.integral()).max(0);
    let fraction = (T::Int::from(1) << places) - 1;
    let (push, reaches_one) = if op == Op::Round {
        ((fraction >> 1) + (size >> places & fraction & 1), size.gt(one - format.unit()))
    } else {
        let is_away = if op == Op::Trunc { false.into() } else { bits.lt(0) ^ T::Mask::from(op == Op::Ceil) };
        (is_away.select(fraction, zero), is_away & size.ne(0))
    };
    let size = size.lt(one).select(reaches_one.select(T::Int::from(one), zero), (size + push) & !fraction);
    T::from_bits(size | bits & format.sign())
}
