//! Elements as unsigned integers that have their order.

use polyop_core::__private::infinity_bits;
use polyop_core::DType;

use crate::ir::{Builder, Space, Ty, Value};
use crate::parts::{BadIndex, Faults};

/// How the elements of a tensor become keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Keys {
    /// In the order of `sort`. The kernel's argument has the bits to flip at the end.
    Ordered(DType),
    /// Indices, converted to this type. The kernel's argument is the indexed length. An index beyond that is a fault, and gets
    /// the key 0.
    Places(DType, Ty),
}

impl Keys {
    pub fn dtype(self) -> DType {
        let (Self::Ordered(dtype) | Self::Places(dtype, _)) = self;
        dtype
    }

    /// The type of a key.
    pub fn ty(self) -> Ty {
        match self {
            Self::Ordered(dtype) if dtype.size() == 8 => Ty::U64,
            Self::Ordered(_) => Ty::U32,
            Self::Places(_, ty) => ty,
        }
    }

    /// The bits of an element, extended with zeros.
    pub fn load(self, b: &mut Builder, address: Value) -> Value {
        load_unsigned(b, address, self.dtype().size())
    }

    /// Both zeros have one key, and so do all NaNs. Only an element that `exists` can fail.
    pub fn encode(self, b: &mut Builder, bits: Value, argument: Value, (faults, exists): (Faults, Value)) -> Value {
        let (dtype, (ones, top)) = (self.dtype(), ones_and_top(self.dtype()));
        if let Self::Places(_, ty) = self {
            let signed = bits.read_as(Ty::of(dtype));
            let index = if dtype.size() < 4 { b.field(signed, 0, 8 * dtype.size()) } else { signed };
            let index = b.convert(if dtype.is_signed() { Ty::S64 } else { Ty::U64 }, index);
            let is_outside = b.le(argument, index.read_as(Ty::U64));
            let (fails, key, zero) =
                (b.and(exists, is_outside), b.convert(ty, index.read_as(Ty::U64)), b.constant(ty, 0));
            faults.fail_at(b, fails, BadIndex { index, len: argument });
            return b.select(is_outside, zero, key);
        }
        let flipped = b.convert(bits.ty, argument);
        let Some(infinity) = infinity_bits(dtype) else { return b.xor(bits, flipped) };
        let (magnitude, top) = (b.and(bits, ones ^ top), b.constant(bits.ty, top as u64));
        let (is_positive, is_number) = (b.eq(bits, magnitude), b.le(magnitude, infinity as usize));
        let (above, below) = (b.add(top, magnitude), b.sub(top, magnitude));
        let number = b.select(is_positive, above, below);
        let key = b.select(is_number, number, ones);
        b.xor(key, flipped)
    }

    /// The bits of an ordered key's element. Where several have that key, it reads the element at `address`.
    pub fn decode(self, b: &mut Builder, key: Value, argument: Value, address: Value) -> Value {
        let ((ones, top), flipped) = (ones_and_top(self.dtype()), b.convert(key.ty, argument));
        let key = b.xor(key, flipped);
        if infinity_bits(self.dtype()).is_none() {
            return key;
        }
        // A negative number's bits are `top + (top - key)`.
        let (is_negative, twice_top) =
            (b.lt(key, top), b.constant(key.ty, (2 * top as u128) as u64 & u64::MAX >> (64 - key.ty.bits())));
        let (negative, positive) = (b.sub(twice_top, key), b.sub(key, top));
        let (bits, is_zero, is_nan) = (b.select(is_negative, negative, positive), b.eq(key, top), b.eq(key, ones));
        let is_shared = b.or(is_zero, is_nan);
        let own = b.guarded(is_shared, |b| self.load(b, address));
        b.select(is_shared, own, bits)
    }
}

pub(super) fn load_unsigned(b: &mut Builder, address: Value, bytes: usize) -> Value {
    b.load(Space::ReadOnly, if bytes == 8 { Ty::U64 } else { Ty::U32 }, address, 0, bytes)[0]
}

/// All the bits of an element, and its top bit.
fn ones_and_top(dtype: DType) -> (usize, usize) {
    (usize::MAX >> (64 - 8 * dtype.size()), 1 << (8 * dtype.size() - 1))
}
