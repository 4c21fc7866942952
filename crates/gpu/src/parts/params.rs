//! A kernel's parameters. A planner writes each one once, and keeps the [`Param`] by which the kernel reads it.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use crate::ir::{Builder, Space, Ty, Value};

/// Where some numbers of one type lie in a [`Record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Param {
    pub ty: Ty,
    len: u8,
    /// In words.
    start: u16,
}

impl Hash for Param {
    /// Where it starts follows from the lengths before it, and each launch pays for this.
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.len.hash(state);
    }
}

impl Param {
    /// No numbers.
    pub const NONE: Self = Self { ty: Ty::U32, len: 0, start: 0 };

    /// Replaces its values, which have 64 bits, in a copy of its record.
    #[inline(always)]
    pub fn rewrite(self, record: &mut [u32], values: impl ExactSizeIterator<Item = usize>) {
        debug_assert!(self.ty.bits() == 64 && values.len() == usize::from(self.len));
        // Indexing keeps the compiler from vectorising the loop, which would be slower for so few.
        for (at, value) in (usize::from(self.start)..).step_by(2).zip(values) {
            record[at..at + 2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
        }
    }

    /// The same for one value of 32 bits.
    #[inline(always)]
    pub fn rewrite_word(self, record: &mut [u32], value: usize) {
        debug_assert!(self.ty.bits() == 32 && self.len == 1);
        record[usize::from(self.start)] = value as u32;
    }
}

/// The parameters of one call. A 64-bit value is aligned to its size.
#[derive(Debug, Default)]
pub(crate) struct Record(pub SmallVec<[u32; 32]>);

impl Record {
    /// Pads to a multiple of 8 bytes.
    #[inline]
    pub fn align(&mut self) {
        if self.0.len() % 2 == 1 {
            self.0.push(0);
        }
    }

    /// Adds the low bits of each value. A stride is given as the `usize` with its bits.
    #[inline]
    pub fn list(&mut self, ty: Ty, values: impl IntoIterator<Item = usize>) -> Param {
        if ty.bits() == 64 {
            self.align();
        }
        let mut param = Param { ty, len: 0, start: self.0.len() as u16 };
        values.into_iter().for_each(|value| {
            self.0.push(value as u32);
            if ty.bits() == 64 {
                self.0.push((value >> 32) as u32);
            }
            param.len += 1;
        });
        param
    }

    #[inline]
    pub fn one(&mut self, ty: Ty, value: usize) -> Param {
        self.list(ty, [value])
    }
}

/// The address of a [`Record`] in a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Reader(pub Value);

impl Reader {
    pub fn list(self, b: &mut Builder, Param { ty, len, start }: Param) -> Vec<Value> {
        let bytes = ty.bits() / 8;
        let load = |index| b.load(Space::Param, ty, self.0, 4 * usize::from(start) + index * bytes, bytes)[0];
        (0..len.into()).map(load).collect()
    }

    pub fn array<const N: usize>(self, b: &mut Builder, param: Param) -> [Value; N] {
        self.list(b, param).try_into().expect("the planner wrote as many")
    }

    pub fn one(self, b: &mut Builder, param: Param) -> Value {
        self.array::<1>(b, param)[0]
    }
}
