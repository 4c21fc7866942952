//! A kernel's parameters: the host writes a record, and the kernel reads it in the same order.

use polyop_core::DType;
use smallvec::SmallVec;

use super::Element;
use crate::ir::{Builder, Space, Ty, Value};

/// The parameters of one call. A 64-bit value is aligned to its size.
#[derive(Debug, Default)]
pub(crate) struct Record(pub SmallVec<[u32; 32]>);

impl Record {
    #[inline]
    pub fn word(&mut self, value: u32) {
        self.0.push(value);
    }

    /// Pads to a multiple of 8 bytes.
    #[inline]
    pub fn align(&mut self) {
        if self.0.len() % 2 == 1 {
            self.word(0);
        }
    }

    #[inline]
    pub fn long(&mut self, value: u64) {
        self.align();
        self.word(value as u32);
        self.word((value >> 32) as u32);
    }

    /// Replaces the first 64-bit values of a record, or of an aligned part of one.
    #[inline]
    pub fn rewrite(words: &mut [u32], values: impl IntoIterator<Item = usize>) {
        for (words, value) in words.as_chunks_mut().0.iter_mut().zip(values) {
            *words = [value as u32, (value as u64 >> 32) as u32];
        }
    }

    /// A count or stride, in 64 bits if `wide`.
    #[inline]
    pub fn index(&mut self, value: isize, wide: bool) {
        if wide { self.long(value as u64) } else { self.word(value as u32) }
    }

    #[inline]
    pub fn scalar(&mut self, bytes: &[u8; 16], dtype: DType) {
        for word in &bytes.as_chunks().0[..dtype.size().div_ceil(4)] {
            self.word(u32::from_le_bytes(*word));
        }
    }
}

/// Reads a [`Record`].
pub(crate) struct Reader {
    start: Value,
    offset: usize,
}

impl Reader {
    pub fn new(start: Value) -> Self {
        Self { start, offset: 0 }
    }

    pub fn start(&self) -> Value {
        self.start
    }

    pub fn read(&mut self, b: &mut Builder, ty: Ty) -> Value {
        let bytes = ty.bits() / 8;
        self.offset = self.offset.next_multiple_of(bytes) + bytes;
        b.load(Space::Param, ty, self.start, self.offset - bytes, bytes)[0]
    }

    pub fn scalar(&mut self, b: &mut Builder, dtype: DType) -> Element {
        let words = (0..dtype.size().div_ceil(4)).map(|_| self.read(b, Ty::U32)).collect();
        b.unpack(&super::Bits { words, dtype, count: 1 }).remove(0)
    }
}
