//! What a formula can do with integers.

use std::ops::{Neg, Not};

use super::machine::{Machine, Zip};
use super::types::{Bitwise, IntLanes, MaskLanes, Quotient, Remainder, Shift, operator};
use super::{Fault, Lanes, Mask, Number, Ordered};
use crate::__private::inlined;

/// An integer of 32 or 64 bits in each lane. Narrower dtypes compute in 32 bits and wrap at the end.
///
/// Arithmetic wraps. `/` and `%` truncate as Rust's do, and a zero divisor makes the call an error.
/// A shift takes its amount modulo the width.
#[inlined]
pub trait Int:
    Ordered
    + Not<Output = Self>
    + Quotient<Self>
    + Quotient<i64>
    + Remainder<Self>
    + Remainder<i64>
    + Bitwise<Self>
    + Bitwise<i64>
    + Shift<Self>
    + Shift<i64>
{
    /// Whether the lanes have a sign.
    const SIGNED: bool;
    /// Unsigned integers of the same width.
    type Unsigned: Int<Mask = Self::Mask>;

    /// The same bits, without a sign.
    fn to_unsigned(self) -> Self::Unsigned;

    /// The lanes with these bits.
    fn from_unsigned(bits: Self::Unsigned) -> Self;

    /// The absolute value, which always fits.
    fn unsigned_abs(self) -> Self::Unsigned {
        self.abs().to_unsigned()
    }

    /// The high half of the full product.
    fn mul_high(self, other: impl Into<Self>) -> Self;

    /// The number of set bits.
    fn count_ones(self) -> Self;

    /// The number of zeros below the lowest set bit; the width for 0.
    fn trailing_zeros(self) -> Self {
        (!self & (self - 1)).count_ones()
    }
}

#[inlined]
impl<M: Machine, const SIGNED: bool> Int for IntLanes<M, SIGNED> {
    const SIGNED: bool = SIGNED;
    type Unsigned = IntLanes<M, false>;

    fn to_unsigned(self) -> Self::Unsigned {
        IntLanes(self.0)
    }
    fn from_unsigned(bits: Self::Unsigned) -> Self {
        Self(bits.0)
    }
    fn mul_high(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        let high = Self(M::unsigned_mul_high(self.0, other.0));
        if SIGNED { high - (self.sign_bits() & other) - (other.sign_bits() & self) } else { high }
    }
    fn count_ones(self) -> Self {
        Self(M::int_count_ones(self.0))
    }
}

#[inlined]
impl<M: Machine, const SIGNED: bool> IntLanes<M, SIGNED> {
    /// All ones if the top bit is set, else zero.
    fn sign_bits(self) -> Self {
        Self(M::signed_shr(self.0, M::int(i64::from(M::BITS) - 1)))
    }

    fn shift_amount(self) -> M::Int {
        (self & (i64::from(M::BITS) - 1)).0
    }

    fn quotient(self, divisor: Self) -> Self {
        divisor.eq(0).fail_if(Fault::DivisionByZero);
        let magnitude = Self(M::unsigned_div(self.abs().0, divisor.unsigned_abs().max(1).0));
        if SIGNED { (self ^ divisor).lt(0).select(-magnitude, magnitude) } else { magnitude }
    }
}

#[inlined]
impl<M: Machine, const SIGNED: bool> Ordered for IntLanes<M, SIGNED> {
    fn lt(self, other: impl Into<Self>) -> MaskLanes<M> {
        let other = other.into().0;
        MaskLanes(if SIGNED { M::signed_lt(self.0, other) } else { M::unsigned_lt(self.0, other) })
    }
    fn le(self, other: impl Into<Self>) -> MaskLanes<M> {
        !self.gt(other)
    }
    fn min(self, other: impl Into<Self>) -> Self {
        let other = other.into().0;
        Self(if SIGNED { M::signed_min(self.0, other) } else { M::unsigned_min(self.0, other) })
    }
    fn max(self, other: impl Into<Self>) -> Self {
        let other = other.into().0;
        Self(if SIGNED { M::signed_max(self.0, other) } else { M::unsigned_max(self.0, other) })
    }
    fn abs(self) -> Self {
        if SIGNED { self.max(-self) } else { self }
    }
}

#[inlined]
impl<M: Machine, const SIGNED: bool> Number for IntLanes<M, SIGNED> {
    const BITS: u32 = M::BITS;
    type Int = IntLanes<M, true>;

    fn eq(self, other: impl Into<Self>) -> MaskLanes<M> {
        MaskLanes(M::int_eq(self.0, other.into().0))
    }
    fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        self * factor + addend
    }
    fn is_infinite(self) -> MaskLanes<M> {
        false.into()
    }
    fn is_finite(self) -> MaskLanes<M> {
        true.into()
    }
}

#[inlined]
impl<M: Machine, const SIGNED: bool> Lanes for IntLanes<M, SIGNED> {
    type Mask = MaskLanes<M>;

    fn zero() -> Self {
        Self::from(0)
    }
    fn zip(self, other: Self, with: &mut impl Zip<M>) -> Self {
        Self(with.int(self.0, other.0))
    }
}

#[inlined]
impl<M: Machine, const SIGNED: bool> From<i64> for IntLanes<M, SIGNED> {
    fn from(value: i64) -> Self {
        Self(M::int(value))
    }
}

#[inlined]
impl<M: Machine, const SIGNED: bool> Neg for IntLanes<M, SIGNED> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::from(0) - self
    }
}

#[inlined]
impl<M: Machine, const SIGNED: bool> Not for IntLanes<M, SIGNED> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ -1
    }
}

macro_rules! operators {
    ($($op:ident |$a:ident, $b:ident| $body:expr;)*) => {
        $(operator!([M: Machine, const SIGNED: bool] IntLanes<M, SIGNED>, $op, |$a, $b| $body);)*
    };
}

operators! {
    Add |a, b| Self(M::int_add(a.0, b.0));
    Sub |a, b| Self(M::int_sub(a.0, b.0));
    Mul |a, b| Self(M::int_mul(a.0, b.0));
    Div |a, b| a.quotient(b);
    Rem |a, b| a - a.quotient(b) * b;
    BitAnd |a, b| Self(M::int_and(a.0, b.0));
    BitOr |a, b| Self(M::int_or(a.0, b.0));
    BitXor |a, b| Self(M::int_xor(a.0, b.0));
    Shl |a, b| Self(M::int_shl(a.0, b.shift_amount()));
    Shr |a, b| Self(if SIGNED { M::signed_shr(a.0, b.shift_amount()) } else { M::unsigned_shr(a.0, b.shift_amount()) });
}
