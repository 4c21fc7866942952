//! Elements as memory holds them, and unpacking them into registers.

use polyop_core::DType;

use super::Element;
use crate::ir::{Builder, Op, Operand, Space, Ty, Value};

/// Neighbouring elements as 32-bit words. Loading is apart from unpacking, so that many loads can be in flight.
#[derive(Clone, Debug)]
pub(crate) struct Bits {
    pub words: Vec<Value>,
    pub dtype: DType,
    pub count: usize,
}

impl Builder {
    /// Reads `count` elements in one access, to whose size the address must be aligned.
    pub(crate) fn load_bits(
        &mut self,
        space: Space,
        address: Value,
        offset: usize,
        dtype: DType,
        count: usize,
    ) -> Bits {
        Bits { words: self.load(space, Ty::U32, address, offset, count * dtype.size()), dtype, count }
    }

    pub(crate) fn store_bits(&mut self, space: Space, address: Value, offset: usize, bits: &Bits) {
        self.store_in(space, address, offset, bits.count * bits.dtype.size(), &bits.words);
    }

    pub(crate) fn unpack(&mut self, bits: &Bits) -> Vec<Element> {
        (0..bits.count)
            .map(|index| {
                self.unpack_one(&bits.words[index * bits.dtype.size() / 4..], index * bits.dtype.size() % 4, bits.dtype)
            })
            .collect()
    }

    fn unpack_one(&mut self, words: &[Value], byte: usize, dtype: DType) -> Element {
        let (ty, parts) = (Ty::of(dtype), dtype.size() / dtype.real().size());
        match dtype {
            DType::Bool => {
                let own = self.and(words[0], 0xff_usize << (8 * byte));
                vec![self.ne(own, 0_usize)]
            }
            DType::F16 => {
                let wide = self.apply(Op::WidenF16, ty, &[words[0].into(), (byte / 2).into()]);
                let sign = self.shl(words[0], 16 - 8 * byte);
                vec![self.keep_sign(wide, sign)]
            }
            DType::BF16 if byte == 0 => vec![self.shl(words[0], 16_usize).read_as(ty)],
            DType::BF16 => vec![self.and(words[0], 0xffff_0000_usize).read_as(ty)],
            _ if dtype.size() < 4 => vec![self.field(words[0].read_as(ty), 8 * byte, 8 * dtype.size())],
            _ if ty.bits() == 32 => words[..parts].iter().map(|word| word.read_as(ty)).collect(),
            _ => (0..parts).map(|part| self.join(ty, [words[2 * part], words[2 * part + 1]])).collect(),
        }
    }

    /// Packs elements that [`cast`](Self::cast) gave for `dtype`.
    pub(crate) fn pack(&mut self, elements: &[Element], dtype: DType) -> Bits {
        let (parts, size): (Vec<_>, _) = (elements.concat(), dtype.real().size());
        let words = match size {
            8 => parts.into_iter().flat_map(|part| self.halves(part)).collect(),
            4 => parts,
            _ => parts.chunks(4 / size).map(|parts| self.pack_word(parts, dtype)).collect(),
        };
        Bits { words, dtype, count: elements.len() }
    }

    fn pack_word(&mut self, parts: &[Value], dtype: DType) -> Value {
        if dtype == DType::F16 || dtype == DType::BF16 && self.limits.packs_bf16 {
            let floats: Vec<_> = parts.iter().copied().map(Operand::from).collect();
            return self.apply(if dtype == DType::F16 { Op::PackF16 } else { Op::PackBf16 }, Ty::U32, &floats);
        }
        let (fields, bits): (Vec<_>, _) =
            (parts.iter().map(|&part| self.narrow(part, dtype)).collect(), 8 * dtype.size());
        (1..fields.len()).fold(fields[0], |word, index| self.with_field(word, fields[index], index * bits, bits))
    }

    /// The element in the low bits of a word.
    fn narrow(&mut self, part: Value, dtype: DType) -> Value {
        match dtype {
            DType::Bool => self.cast(&[part], DType::U32)[0],
            DType::BF16 => {
                let bits = part.read_as(Ty::U32);
                let (odd, biased) = (self.field(bits, 16, 1), self.add(bits, 0x7fff_usize));
                let (rounded, is_number) = (self.add(biased, odd), self.is_number(part));
                let rounded = self.select(is_number, rounded, 0x7fff_0000_usize);
                self.shr(rounded, 16_usize)
            }
            _ => part,
        }
    }
}
