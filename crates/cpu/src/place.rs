//! Reads a formula's input from memory.

use polyop_core::__private::{Items, inlined};
use polyop_core::DType;

use crate::dense::MAX_LANES;
use crate::lanes::Memory;
use crate::prefetch::Stream;

/// One vector of each item of an input. A loop makes one only over memory that its own contract lets it read.
///
/// The items of one that `STREAMS` lie [`MAX_LANES`] elements apart, and memory further on is read next.
#[derive(Clone, Copy)]
pub(crate) struct Place<const STREAMS: bool> {
    pub first: *const u8,
    /// The bytes from one item to the next.
    pub item: isize,
    /// As a [`Cursor`](crate::dense::Cursor)'s.
    pub half: Option<DType>,
    /// Read only if it `STREAMS`.
    pub stream: Stream,
}

#[inlined]
impl<const STREAMS: bool> Place<STREAMS> {
    fn at(self, item: usize) -> *const u8 {
        self.first.wrapping_offset(item as isize * self.item)
    }
}

#[inlined]
#[allow(clippy::undocumented_unsafe_blocks, reason = "one reason, stated for the type")]
impl<M: Memory, const STREAMS: bool> Items<M> for Place<STREAMS> {
    fn float(self, item: usize) -> M::Float {
        match self.half {
            Some(dtype) if const { M::HALVES && !STREAMS } => unsafe { M::load_half(self.at(item), dtype) },
            _ => M::float_from_bits(Items::<M>::int(self, item)),
        }
    }
    fn int(self, item: usize) -> M::Int {
        if !STREAMS {
            return unsafe { M::load(self.at(item)) };
        }
        let offset = item * MAX_LANES * size_of::<M::Int>() / M::LANES;
        if M::LANES > 1 {
            self.stream.ask(self.first, offset);
        }
        unsafe { M::load(self.first.wrapping_add(offset)) }
    }
    fn mask(self, item: usize) -> M::Mask {
        unsafe { M::load_mask(self.at(item)) }
    }
    fn complex(self, item: usize) -> [M::Float; 2] {
        unsafe { M::load_pairs(self.at(item)) }
    }
}
