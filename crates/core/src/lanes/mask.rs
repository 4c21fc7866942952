//! Masks, which hold a truth value for each lane, and the branches and loops that a formula writes with them.

use std::fmt;
use std::ops::Not;

use super::machine::{Machine, Zip};
use super::types::{Bitwise, MaskLanes, Sealed, operator};
use crate::__private::inlined;

/// Why a formula could not give a result. Of several that one call meets, the CPU and GPUs report the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Fault {
    /// An integer was divided by zero.
    DivisionByZero,
    /// An index lies outside its dimension.
    IndexOutOfRange,
    /// A value lies outside the op's domain.
    InvalidValue,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DivisionByZero => "integer division by zero",
            Self::IndexOutOfRange => "an index is out of range",
            Self::InvalidValue => "a value is outside the op's domain",
        })
    }
}

/// Anything that a mask can choose between or a loop can carry: lanes, and tuples and arrays of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not made of lanes",
    note = "turn a number into lanes with `T::from(1.0)`"
)]
pub trait Lanes: Copy + Sealed {
    /// What comparing these lanes gives.
    type Mask: Mask;

    #[doc(hidden)]
    fn zero() -> Self;
    #[doc(hidden)]
    fn zip(self, other: Self, with: &mut impl Zip<<Self::Mask as Mask>::Machine>) -> Self;
}

/// A `bool` in each lane. Combine masks with `&`, `|`, `^` and `!`.
#[inlined]
pub trait Mask: Lanes<Mask = Self> + From<bool> + Bitwise<Self> + Not<Output = Self> {
    #[doc(hidden)]
    type Machine: Machine;

    /// `a` where the mask is set, else `b`. Both are computed in every lane.
    fn select<S: Lanes<Mask = Self>>(self, a: S, b: S) -> S;

    /// `then()` where the mask is set, else `otherwise`. `then` is skipped when no lane needs it, and
    /// only the lanes that need it can fail or loop in it.
    fn when<S: Lanes<Mask = Self>>(self, otherwise: S, then: impl Fn() -> S) -> S;

    /// [`when`](Self::when) for a case that seldom occurs: `then` is kept out of the hot loop.
    fn rarely<S: Lanes<Mask = Self>>(self, otherwise: S, then: impl Fn() -> S) -> S;

    /// `then()` where the mask is set, else `otherwise()`. Each is skipped when no lane needs it.
    fn branch<S: Lanes<Mask = Self>>(self, then: impl Fn() -> S, otherwise: impl Fn() -> S) -> S {
        (!self).when(self.when(S::zero(), then), otherwise)
    }

    /// Makes the call an error if the mask is set in any lane. The formula still runs to its end.
    fn fail_if(self, fault: Fault);

    #[doc(hidden)]
    fn repeat<S: Lanes<Mask = Self>>(start: S, unfinished: impl Fn(S) -> Self, step: impl Fn(S) -> S) -> S;
    #[doc(hidden)]
    fn reduce_run<S: Lanes<Mask = Self>>(count: usize, get: impl Fn(usize) -> S, combine: impl Fn(S, S) -> S) -> S;
    #[doc(hidden)]
    fn run_item<S: Lanes<Mask = Self>>(index: usize, count: usize, read: impl Fn(usize) -> S) -> S;
}

/// A `while` loop in each lane: applies `step` to the state for as long as `unfinished` holds for it.
#[inlined]
pub fn repeat<S: Lanes>(start: S, unfinished: impl Fn(S) -> S::Mask, step: impl Fn(S) -> S) -> S {
    S::Mask::repeat(start, unfinished, step)
}

/// Runs `body` as a function of its own, so that a large function is compiled once and not in each caller.
#[inlined]
pub(crate) fn out_of_line<S: Lanes>(body: impl FnOnce() -> S) -> S {
    <S::Mask as Mask>::Machine::out_of_line(body)
}

struct Choose<M: Machine>(M::Mask);

#[inlined]
impl<M: Machine> Zip<M> for Choose<M> {
    fn float(&mut self, a: M::Float, b: M::Float) -> M::Float {
        M::float_select(self.0, a, b)
    }
    fn int(&mut self, a: M::Int, b: M::Int) -> M::Int {
        M::int_select(self.0, a, b)
    }
    fn mask(&mut self, a: M::Mask, b: M::Mask) -> M::Mask {
        M::mask_xor(b, M::mask_and(self.0, M::mask_xor(a, b)))
    }
}

#[inlined]
impl<M: Machine> Mask for MaskLanes<M> {
    type Machine = M;

    fn select<S: Lanes<Mask = Self>>(self, a: S, b: S) -> S {
        a.zip(b, &mut Choose::<M>(self.0))
    }
    fn when<S: Lanes<Mask = Self>>(self, otherwise: S, then: impl Fn() -> S) -> S {
        M::when(self.0, otherwise, then)
    }
    fn rarely<S: Lanes<Mask = Self>>(self, otherwise: S, then: impl Fn() -> S) -> S {
        M::rarely(self.0, otherwise, then)
    }
    fn fail_if(self, fault: Fault) {
        M::fail_if(self.0, fault);
    }
    fn repeat<S: Lanes<Mask = Self>>(start: S, unfinished: impl Fn(S) -> Self, step: impl Fn(S) -> S) -> S {
        M::repeat(start, unfinished, step)
    }
    fn reduce_run<S: Lanes<Mask = Self>>(count: usize, get: impl Fn(usize) -> S, combine: impl Fn(S, S) -> S) -> S {
        M::reduce(count, get, combine)
    }
    fn run_item<S: Lanes<Mask = Self>>(index: usize, count: usize, read: impl Fn(usize) -> S) -> S {
        M::item(index, count, read)
    }
}

#[inlined]
impl<M: Machine> Lanes for MaskLanes<M> {
    type Mask = Self;

    fn zero() -> Self {
        Self::from(false)
    }
    fn zip(self, other: Self, with: &mut impl Zip<M>) -> Self {
        Self(with.mask(self.0, other.0))
    }
}

#[inlined]
impl<M: Machine> From<bool> for MaskLanes<M> {
    fn from(value: bool) -> Self {
        Self(M::mask(value))
    }
}

#[inlined]
impl<M: Machine> Not for MaskLanes<M> {
    type Output = Self;

    fn not(self) -> Self {
        Self(M::mask_not(self.0))
    }
}

operator!([M: Machine] MaskLanes<M>, BitAnd, |a, b| Self(M::mask_and(a.0, b.0)));
operator!([M: Machine] MaskLanes<M>, BitOr, |a, b| Self(M::mask_or(a.0, b.0)));
operator!([M: Machine] MaskLanes<M>, BitXor, |a, b| Self(M::mask_xor(a.0, b.0)));

macro_rules! tuples {
    ($(($($name:ident $index:tt),*))*) => {$(
        impl<A: Lanes, $($name),*> Sealed for (A, $($name),*) {}
        #[inlined]
        impl<A: Lanes, $($name: Lanes<Mask = A::Mask>),*> Lanes for (A, $($name),*) {
            type Mask = A::Mask;

            fn zero() -> Self {
                (A::zero(), $($name::zero()),*)
            }
            fn zip(self, other: Self, with: &mut impl Zip<<A::Mask as Mask>::Machine>) -> Self {
                (self.0.zip(other.0, with), $(self.$index.zip(other.$index, with)),*)
            }
        }
    )*};
}

tuples!((B 1) (B 1, C 2) (B 1, C 2, D 3) (B 1, C 2, D 3, E 4) (B 1, C 2, D 3, E 4, F 5));

impl<A: Lanes, const N: usize> Sealed for [A; N] {}

#[inlined]
impl<A: Lanes, const N: usize> Lanes for [A; N] {
    type Mask = A::Mask;

    fn zero() -> Self {
        [A::zero(); N]
    }
    fn zip(mut self, other: Self, with: &mut impl Zip<<A::Mask as Mask>::Machine>) -> Self {
        for index in 0..N {
            self[index] = self[index].zip(other[index], with);
        }
        self
    }
}
