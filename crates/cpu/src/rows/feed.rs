//! Brings some elements of a batch's rows to a loop, and takes its results back: in place where an operand lies as the
//! loop needs it, and else through a buffer.

use std::cell::Cell;
use std::ops::Range;

use polyop_core::kernel::{Slot, Source, TensorIterator};
use smallvec::{SmallVec, smallvec};

use super::plan::{Batch, Facing, STAGED};
use super::runner::Pass;
use crate::buffer::{Axis, Rect, RowOperands, Size, Spot};
use crate::dense::Vector;
use crate::lanes::MAX_LANES;
use crate::transfer::Movers;

/// The same elements of each row of a batch, as a rectangle.
#[derive(Clone, Copy, Debug)]
pub(super) struct Region {
    pub batch: Batch,
    pub start: usize,
    pub len: usize,
    pub facing: Facing,
}

impl Region {
    pub fn new(batch: Batch, elements: Range<usize>, facing: Facing) -> Self {
        Self { batch, start: elements.start, len: elements.len(), facing }
    }

    /// Its columns and rows. A packed region's rows follow each other as one.
    pub fn size(&self) -> Size {
        if self.facing == Facing::Along { (self.len, self.batch.len) } else { (self.batch.len, self.len) }
    }

    /// Cuts it into pieces that fit the buffers, unless a loop takes it `at_once`. A piece has a multiple of `unit`
    /// elements, or the rest.
    pub fn pieces(self, unit: usize, at_once: bool) -> impl Iterator<Item = Self> {
        let Self { batch, start, len, facing } = self;
        let (elements, rows) = match facing {
            _ if at_once => (len, batch.len),
            Facing::Along => (len.min(STAGED), STAGED / len.min(STAGED)),
            Facing::Across => ((STAGED / batch.len.next_multiple_of(MAX_LANES) / unit).max(1) * unit, batch.len),
            Facing::Packed => ((STAGED / batch.len / unit).max(1) * unit, batch.len),
        };
        let (mut row, mut at) = (0, 0);
        std::iter::from_fn(move || {
            let batch = batch.part(row, rows)?;
            let piece = Self { batch, start: start + at, len: elements.min(len - at), facing };
            (row, at) = if at + elements < len { (row, at + elements) } else { (row + rows, 0) };
            Some(piece)
        })
    }

    /// Its size with room for whole vectors.
    fn padded(&self, vector: Vector) -> Size {
        let (width, height) = self.size();
        (if self.facing == Facing::Packed { width } else { (width + vector.lanes - 1) & !(vector.lanes - 1) }, height)
    }
}

/// An input's values in a region.
#[derive(Clone, Copy)]
struct Values<'a> {
    rect: Rect<'a>,
    /// Whether one vector stands for each row of the rectangle.
    is_splat: bool,
}

pub(super) struct Feeder<'a> {
    iter: &'a TensorIterator<'a>,
    operands: RowOperands<'a>,
    batch_dim: usize,
    inputs: &'a [Slot],
    outputs: &'a [Slot],
    movers: &'a Movers,
    /// A row for each input and then each output.
    buffers: Rect<'a>,
    scratch: Rect<'a>,
    held: SmallVec<[Held<'a>; 4]>,
}

/// What an input's buffer holds: the operand's rectangle, and the buffer's.
type Held<'a> = Cell<Option<(Rect<'a>, Rect<'a>)>>;

/// The slots that are operands or positions, among those with a bit in `reads`.
fn varying(slots: &[Slot], reads: u32) -> impl Iterator<Item = (usize, &Slot)> {
    let varies = |slot: &Slot| matches!(slot.source, Source::Operand(_) | Source::Position(_));
    slots.iter().enumerate().filter(move |&(index, slot)| reads >> index & 1 == 1 && varies(slot))
}

impl<'a> Feeder<'a> {
    pub fn new(
        (iter, batch_dim): (&'a TensorIterator<'a>, usize),
        [inputs, outputs]: [&'a [Slot]; 2],
        [buffers, scratch]: [Rect<'a>; 2],
        movers: &'a Movers,
    ) -> Self {
        let (operands, held) = (RowOperands::new(iter, batch_dim), smallvec![Cell::new(None); inputs.len()]);
        Self { iter, operands, batch_dim, inputs, outputs, movers, buffers, scratch, held }
    }

    /// Whether a loop can take a whole region at once. Each input that has a bit in `reads` must lie as it needs, or else
    /// repeat one row that fits a buffer.
    pub fn reads_at_once(&self, region: Region, reads: u32, vector: Vector) -> bool {
        let repeats = |own: Rect<'_>| region.facing != Facing::Packed && own.grid().row == 0 && own.size().0 <= STAGED;
        varying(self.inputs, reads).all(|(_, slot)| {
            self.whole(slot, region).is_some_and(|own| repeats(own) || is_direct(slot, own, region, vector))
        })
    }

    /// Whether it can write a whole region where that lies.
    pub fn writes_at_once(&self, region: Region, vector: Vector) -> bool {
        self.outputs.iter().all(|slot| self.direct(slot, region, vector).is_some())
    }

    /// Gives a pass the inputs that have a bit in `reads`. `axes` say how it walks the region's rectangle.
    #[inline(always)]
    pub fn read<'r>(&'r self, pass: &mut Pass<'r, '_>, region: Region, reads: u32, axes: [Axis; 3]) {
        for (index, slot) in varying(self.inputs, reads) {
            let Values { rect, is_splat } = self.input(index, slot, region, pass.code().vector);
            let lattice = match region.facing {
                _ if is_splat => rect.lattice(rect.size().0, axes.map(Axis::without_columns)),
                Facing::Packed => {
                    rect.holding(rect.grid().dtype, (rect.size().0 * rect.size().1, 1)).lattice(pass.padded(), axes)
                }
                _ => rect.lattice(pass.padded(), axes),
            };
            pass.input(index, slot, lattice);
        }
    }

    /// Gives a pass over a region its outputs, runs it, and stores them.
    pub fn write<'r>(&'r self, mut pass: Pass<'r, '_>, region: Region) {
        let (vector, mut buffered) = (pass.code().vector, SmallVec::<[_; 2]>::new());
        for (index, slot) in self.outputs.iter().enumerate() {
            let rect = self.direct(slot, region, vector).unwrap_or_else(|| {
                let dtype = vector.takes(slot, self.iter.operands()[index].dtype());
                let buffer = self.buffer(self.inputs.len() + index).holding(dtype, region.padded(vector));
                buffered.push((slot, buffer));
                buffer
            });
            pass.values(
                slot,
                rect.lattice(pass.padded(), [Axis::NONE, Axis::down(region.size().1, 1), Axis::NONE]),
                true,
            );
        }
        pass.run();
        for (slot, buffer) in buffered {
            self.each_part(slot, region, buffer, |own, part| self.movers.transfer(part, slot.via, own, self.scratch));
        }
    }

    /// The memory of the inputs that have a bit in `reads`, in a region.
    pub fn inputs_in(&self, region: Region, reads: u32) -> impl Iterator<Item = Rect<'a>> {
        self.own_inputs(region, reads).map(|(.., own)| own)
    }

    /// The same, with each one's number and slot.
    pub fn own_inputs(&self, region: Region, reads: u32) -> impl Iterator<Item = (usize, &'a Slot, Rect<'a>)> {
        varying(self.inputs, reads).filter_map(move |(index, slot)| Some((index, slot, self.whole(slot, region)?)))
    }

    pub fn outputs_in(&self, region: Region) -> impl Iterator<Item = Rect<'a>> {
        self.outputs.iter().filter_map(move |slot| self.whole(slot, region))
    }

    fn buffer(&self, index: usize) -> Rect<'a> {
        self.buffers.part((0, index), (self.buffers.size().0, 1))
    }

    /// Whether a region's elements differ only in dimension 0.
    fn is_in_one_line(&self, Region { start, len, .. }: Region) -> bool {
        let line = self.iter.shape()[0].max(1);
        start + len <= line || start % line + len <= line
    }

    /// An element of one of a batch's rows, and how many of those from there on differ only in the batch dimension.
    #[inline(always)]
    fn spot(&self, Batch { first, outer, len }: Batch, element: usize, row: usize) -> (Spot, usize) {
        let (side, at) = (self.iter.shape()[self.batch_dim], first + row);
        let (at, outer) = if at < side { (at, outer) } else { (at % side, at / side) };
        (Spot { element, row: at, outer }, (len - row).min(side - at))
    }

    /// A slot's own memory in a region, if that is a rectangle.
    fn whole(&self, slot: &Slot, region: Region) -> Option<Rect<'a>> {
        let dims = if region.facing == Facing::Along { [0, self.batch_dim] } else { [self.batch_dim, 0] };
        let (spot, rows) = self.spot(region.batch, region.start, 0);
        (rows == region.batch.len && self.is_in_one_line(region))
            .then(|| self.operands.rect(slot, spot, dims, region.size()))
    }

    /// The same, if a loop can use it where it lies.
    #[inline(always)]
    fn direct(&self, slot: &Slot, region: Region, vector: Vector) -> Option<Rect<'a>> {
        self.whole(slot, region).filter(|&own| is_direct(slot, own, region, vector))
    }

    fn input(&self, index: usize, slot: &Slot, region: Region, vector: Vector) -> Values<'a> {
        let (whole, (width, height), padded) = (self.whole(slot, region), region.size(), region.padded(vector).0);
        let Some(own) = whole else {
            let buffer = self.buffer(index).holding(slot.dtype, (padded, height));
            self.each_part(slot, region, buffer, |own, part| self.movers.transfer(own, slot.via, part, self.scratch));
            self.movers.pad(buffer, width);
            self.held[index].set(None);
            return Values { rect: buffer, is_splat: false };
        };
        if is_direct(slot, own, region, vector) {
            return Values { rect: own, is_splat: false };
        }
        // What repeats is staged once: a vector for a constant row, and one row for all that are alike.
        let may_repeat = region.facing != Facing::Packed;
        let is_splat = may_repeat && (own.grid().column == 0 || width == 1);
        let rows = if may_repeat && own.grid().row == 0 { 1 } else { height };
        let (filled, padded) = if is_splat { (vector.lanes, vector.lanes) } else { (width, padded) };
        let own = own.part((0, 0), (if is_splat { 1 } else { width }, rows));
        let buffer = self.buffer(index).holding(vector.takes(slot, own.grid().dtype), (padded, rows));
        if self.held[index].replace(Some((own, buffer))) != Some((own, buffer)) {
            self.movers.transfer(
                own.stretched((filled, rows)),
                slot.via,
                buffer.part((0, 0), (filled, rows)),
                self.scratch,
            );
            self.movers.pad(buffer, filled);
        }
        Values { rect: buffer.stretched((padded, height)), is_splat }
    }

    /// Visits a slot's own memory in a region, in as few rectangles as it takes, each with its part of a buffer.
    fn each_part(&self, slot: &Slot, region: Region, buffer: Rect<'a>, visit: impl Fn(Rect<'a>, Rect<'a>)) {
        if let Some(own) = self.whole(slot, region) {
            return visit(own, buffer.part((0, 0), region.size()));
        }
        let (Region { batch, start, len, facing }, [line, lines]) = (region, [0, 1].map(|dim| self.iter.shape()[dim]));
        let mut row = 0;
        while row < batch.len {
            let ((first, rows), mut done) = (self.spot(batch, start, row), 0);
            while done < len {
                let spot = Spot { element: start + done, ..first };
                let width = (line - spot.element % line).min(len - done);
                if facing == Facing::Along {
                    let height =
                        if width == line { (lines - spot.element / line % lines).min((len - done) / line) } else { 1 };
                    let part =
                        buffer.part((done, row), (width * height, 1)).holding(buffer.grid().dtype, (width, height));
                    visit(self.operands.rect(slot, spot, [0, 1], part.size()), part);
                    done += width * height;
                } else {
                    let part = buffer.part((row, done), (rows, width));
                    visit(self.operands.rect(slot, spot, [self.batch_dim, 0], part.size()), part);
                    done += width;
                }
            }
            row += if facing == Facing::Along { 1 } else { rows };
        }
    }
}

/// Whether a loop can use an operand's rectangle where it lies.
fn is_direct(slot: &Slot, own: Rect<'_>, region: Region, vector: Vector) -> bool {
    let has_rows = match region.facing {
        Facing::Packed => own.is_packed(),
        _ => (own.grid().column == 1 || own.size().0 == 1) && region.padded(vector) == own.size(),
    };
    has_rows && vector.takes_as_is(slot, own.grid().dtype)
}
