//! The kernel of `nonzero` and `masked_select`. A block lists the places at which its tile of the mask is set, and then
//! writes their entries side by side.

use polyop_core::Result;
use polyop_core::kernel::CompactCall;

use super::operands::Operands;
use super::{Entry, Spec, Template, Walk};
use crate::ir::{Builder, Space, Ty};
use crate::launch::Queue;
use crate::parts::{Param, Prefix, Record, Shape};

const TILE: usize = CompactCall::TILE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Compact {
    len: Param,
    /// The mask's dimensions, the last first, if the entries are coordinates.
    shape: Option<Shape>,
    index: Ty,
}

/// Runs a call of the stub `COMPACT`.
pub fn compact(queue: &dyn Queue, call: &CompactCall<'_>) -> Result<()> {
    let (iter, mut record) = (call.iter(), Record::default());
    super::check_dtypes(queue.limits(), iter)?;
    let (operands, len) = (Operands::write(&mut record, iter, &[], &[]), iter.operands()[1].squashed_len());
    let (index, lens): (_, Vec<_>) =
        (if len <= i32::MAX as usize { Ty::U32 } else { Ty::U64 }, call.shape().iter().rev().copied().collect());
    let shape = (iter.operands().len() == 3).then(|| Shape::write(&mut record, index, &lens));
    let (name, walk) = (
        if shape.is_some() { "nonzero" } else { "masked_select" },
        Compact { len: record.one(Ty::U64, len), shape, index },
    );
    Spec::named(name, iter.operands()[0].dtype(), Walk::Compact(walk), operands).launch(
        queue,
        &mut record,
        len.div_ceil(TILE),
    )
}

impl Template for Compact {
    fn name(&self) -> &'static str {
        "compact"
    }

    fn generate(&self, b: &mut Builder, Entry { block, reader, bound, .. }: Entry<'_>) {
        let (threads, [out, mask, ends]) = (b.limits.threads, [0, 1, 2].map(|operand| bound.addresses[operand]));
        let (places, prefix, len) = (b.shared(Ty::U32, 1, TILE), Prefix::new(b), reader.one(b, self.len));
        let (thread, tile) = (b.thread(), b.convert(Ty::U64, block));
        let (first, start) = (b.mul(thread, TILE / threads), b.mul(tile, TILE));
        let rest = b.sub(len, start);
        let rest = b.min(rest, TILE);
        let (rest, mask) = (b.convert(Ty::U32, rest), b.add(mask, start));

        let (mask, mut count) = (b.address(mask, first, 1), b.word(0));
        let test = |item: usize| {
            let place = b.add(first, item);
            let exists = b.lt(place, rest);
            let byte = b.guarded(exists, |b| b.load(Space::ReadOnly, Ty::U32, mask, item, 1)[0]);
            let (is_nonzero, before, more) = (b.ne(byte, 0_usize), count, b.add(count, 1_usize));
            let is_set = b.and(exists, is_nonzero);
            count = b.select(is_set, more, count);
            (is_set, before, place)
        };
        let items: Vec<_> = (0..TILE / threads).map(test).collect();
        let [earlier, total] = prefix.sums(b, count);
        for (is_set, before, place) in items {
            let number = b.add(earlier, before);
            b.guarded(is_set, |b| b.store_cell(places, number, 0, &[place]));
        }
        b.barrier();

        let (end, wide_total) = (b.address(ends, tile, 8), b.convert(Ty::U64, total));
        let end = b.load(Space::ReadOnly, Ty::U64, end, 0, 8)[0];
        let (first_entry, axes) = (b.sub(end, wide_total), self.shape.map(|shape| shape.read(b, reader)));
        b.count([thread, total], threads, |b, number| {
            let place = b.load_cell(places, number, 0)[0];
            let (element, entry) = (b.address(start, place, 1), b.address(first_entry, number, 1));
            let Some(axes) = &axes else {
                let dtype = bound.operands.tensors[0].dtype;
                let (from, to) =
                    (b.address(bound.addresses[3], element, dtype.size()), b.address(out, entry, dtype.size()));
                let value = b.load_bits(Space::ReadOnly, from, 0, dtype, 1);
                return b.store_bits(Space::Global, to, 0, &value);
            };
            let element = b.convert(self.index, element);
            let coordinates = axes.split(b, element);
            let to = b.address(out, entry, 8 * coordinates.len());
            for (dim, &coordinate) in coordinates.iter().rev().enumerate() {
                let coordinate = b.convert(Ty::U64, coordinate);
                b.store(to, 8 * dim, 8, &[coordinate]);
            }
        });
    }
}
