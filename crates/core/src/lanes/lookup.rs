//! A tensor that a formula reads at indices of its own choice.

use std::marker::PhantomData;

use super::Number;
use super::machine::Machine;
use super::types::{ComplexLanes, FloatLanes, IntLanes};
use crate::__private::inlined;

/// An operand of a `#[pointwise]` op that is indexed, and not broadcast. Its elements are numbered in row-major order.
///
/// ```
/// use polyop::prelude::*;
///
/// #[pointwise]
/// fn dequantize<T: Float>(code: T::Int, codebook: impl Lookup<T>, scale: T) -> T {
///     codebook.at(code) * scale
/// }
///
/// let codes = Tensor::from_vec(vec![2_u8, 0, 1], [3])?;
/// let codebook = Tensor::from_vec(vec![-1.0_f32, 0.25, 0.5], [3])?;
/// assert_eq!(dequantize(&codes, &codebook, 4.0)?.to_vec::<f32>()?, [2.0, -4.0, 1.0]);
/// # Ok::<(), polyop::Error>(())
/// ```
#[allow(clippy::len_without_is_empty, reason = "the length is lanes")]
pub trait Lookup<T: Number>: Copy + Sealed {
    /// The number of its elements.
    fn len(self) -> T::Int;

    /// The element at `index`. An index that is negative, or not below the length, makes the call an error. To read only
    /// where an index is valid, clamp it or use [`when`](super::Mask::when): `select` computes both of its sides.
    fn at(self, index: impl Into<T::Int>) -> T;
}

pub trait Sealed {}

/// An input that is a [`Lookup`].
pub trait Entries<M: Machine>: Copy {
    /// Its length.
    fn count(self) -> M::Int;
    /// The bits of each part of the element at `index`. An index out of range is a fault.
    fn parts<const PARTS: usize>(self, index: M::Int) -> [M::Int; PARTS];
}

/// Lanes that a lookup can hold.
pub trait Entry<M: Machine>: Number<Int = IntLanes<M, true>> {
    /// Reads the element at `index`.
    fn pick(entries: impl Entries<M>, index: M::Int) -> Self;
}

#[inlined]
impl<M: Machine> Entry<M> for FloatLanes<M> {
    fn pick(entries: impl Entries<M>, index: M::Int) -> Self {
        Self(M::float_from_bits(entries.parts::<1>(index)[0]))
    }
}

#[inlined]
impl<M: Machine, const SIGNED: bool> Entry<M> for IntLanes<M, SIGNED> {
    fn pick(entries: impl Entries<M>, index: M::Int) -> Self {
        Self(entries.parts::<1>(index)[0])
    }
}

#[inlined]
impl<M: Machine> Entry<M> for ComplexLanes<M> {
    fn pick(entries: impl Entries<M>, index: M::Int) -> Self {
        let [re, im] = entries.parts(index);
        Self(FloatLanes(M::float_from_bits(re)), FloatLanes(M::float_from_bits(im)))
    }
}

#[derive(Clone, Copy)]
struct Of<E, M>(E, PhantomData<M>);

/// An input's entries as lanes.
#[inlined]
pub fn of<M: Machine, T: Entry<M>>(entries: impl Entries<M>) -> impl Lookup<T> {
    Of(entries, PhantomData)
}

impl<E, M> Sealed for Of<E, M> {}

#[inlined]
impl<M: Machine, T: Entry<M>, E: Entries<M>> Lookup<T> for Of<E, M> {
    fn len(self) -> T::Int {
        IntLanes(self.0.count())
    }

    fn at(self, index: impl Into<T::Int>) -> T {
        T::pick(self.0, index.into().0)
    }
}
