//! Elements as unsigned integers that have their order.

use std::ops::{BitAnd, BitXor};

use bytemuck::Pod;
use polyop_core::__private::{flipped_bits, infinity_bits};
use polyop_core::DType;

/// The bits of an element, or its key.
pub(super) trait Word: Pod + Ord + BitAnd<Output = Self> + BitXor<Output = Self> + Into<u64> {
    /// A key above an index. No two of a row are equal, so any sort of them is stable.
    type Item: Pod + Ord;
    const ONES: Self;
    const TOP: Self;

    fn of(bits: u64) -> Self;
    /// `TOP` plus or minus it.
    fn beside_top(self, is_negative: bool) -> Self;
    fn distance_from_top(self) -> Self;
    fn item(self, index: usize) -> Self::Item;
    fn key(item: Self::Item) -> Self;
    fn index(item: Self::Item) -> usize;
}

macro_rules! words {
    ($($word:ty: $item:ty),*) => {$(
        impl Word for $word {
            type Item = $item;
            const ONES: Self = Self::MAX;
            const TOP: Self = 1 << (Self::BITS - 1);

            #[inline(always)]
            fn of(bits: u64) -> Self { bits as Self }
            #[inline(always)]
            fn beside_top(self, is_negative: bool) -> Self { if is_negative { Self::TOP - self } else { Self::TOP + self } }
            #[inline(always)]
            fn distance_from_top(self) -> Self { self.abs_diff(Self::TOP) }
            #[inline(always)]
            fn item(self, index: usize) -> $item { <$item>::from(self) << (<$item>::BITS / 2) | index as $item }
            #[inline(always)]
            fn key(item: $item) -> Self { (item >> (<$item>::BITS / 2)) as Self }
            #[inline(always)]
            fn index(item: $item) -> usize { item as u32 as usize }
        }
    )*};
}

words!(u8: u64, u16: u64, u32: u64, u64: u128);

/// How the elements of a dtype become keys, in one direction.
#[derive(Clone, Copy)]
pub(super) struct Keys<W> {
    /// The bits to flip at the end.
    flipped: W,
    infinity: Option<W>,
}

impl<W: Word> Keys<W> {
    pub fn new(dtype: DType, is_descending: bool) -> Self {
        Self { flipped: W::of(flipped_bits(dtype, is_descending)), infinity: infinity_bits(dtype).map(W::of) }
    }

    /// Both zeros have one key, and so do all NaNs.
    #[inline(always)]
    pub fn encode(self, bits: W) -> W {
        let magnitude = bits & (W::ONES ^ W::TOP);
        let float = |infinity| if magnitude > infinity { W::ONES } else { magnitude.beside_top(bits != magnitude) };
        self.infinity.map_or(bits, float) ^ self.flipped
    }

    /// The bits of a key's element, unless several have that key.
    #[inline(always)]
    pub fn decode(self, key: W) -> Option<W> {
        match key ^ self.flipped {
            bits if self.infinity.is_none() => Some(bits),
            key if key == W::TOP || key == W::ONES => None,
            key => Some(key.distance_from_top() ^ ((key & W::TOP) ^ W::TOP)),
        }
    }
}
