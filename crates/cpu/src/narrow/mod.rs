//! Runs cheap integer and mask formulas in 8-bit or 16-bit lanes, as one pass over a row for each primitive.
//!
//! A formula's own loop has 32-bit lanes, so it takes bytes at a quarter of the pace and must convert them. A loop
//! for each narrow dtype would multiply the build time, so these passes follow the formula's trace instead.

mod loops;
mod plan;

use std::mem::MaybeUninit;

pub(crate) use loops::Table;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use loops::vector::pass_loop;
use loops::{PassLoop, Stream, VECTOR};
use plan::{MAX_PASSES, Origin, Plan};
use polyop_core::DType;
use polyop_core::kernel::{PointwiseCall, PointwiseOp, Slot};

use crate::dense::{Cursor, Extent};

/// A row is a multiple of this many elements.
pub(crate) const LANES: usize = VECTOR;
/// Tracing takes 1 to 2 µs, which so many elements repay. Chosen by timing `add`, `abs` and `sign` by length.
const ELEMENTS_PER_PRIMITIVE: usize = 4096;
/// The bytes of a row that go through all passes together, so that their values stay in L1.
const STRETCH: usize = 2048;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned<T>(T);

/// A formula as passes, for one call.
pub(crate) struct Passes {
    /// The call's inputs and its output, with the dtypes that the passes take them in.
    pub slots: Vec<Slot>,
    lanes: DType,
    loops: Vec<(PassLoop, [Origin; 3])>,
    constants: Vec<Aligned<[u16; VECTOR / 2]>>,
}

impl Passes {
    /// The passes of a call, if narrow lanes give its result exactly and sooner.
    #[inline]
    pub fn of(op: &PointwiseOp, call: &PointwiseCall<'_>, table: Table) -> Option<Self> {
        let lanes = plan::lanes(call)?;
        let elements = call.iter().numel() + call.followers().lens().iter().sum::<usize>();
        let cost = op.cost(call);
        if cost > MAX_PASSES || elements < ELEMENTS_PER_PRIMITIVE * cost.max(2) {
            return None;
        }
        let Plan { slots, passes, constants } = Plan::of(&op.trace(call), call, lanes)?;
        let word = |value: i64| if lanes.size() == 1 { u16::from(value as u8) * 0x0101 } else { value as u16 };
        Some(Self {
            slots,
            lanes,
            loops: passes.into_iter().map(|(kind, arguments)| (table(kind, lanes), arguments)).collect(),
            constants: constants.into_iter().map(|value| Aligned([word(value); _])).collect(),
        })
    }

    /// # Safety
    /// As for [`Loop::run`](crate::dense::Loop::run), with a cursor for each of `slots`.
    pub unsafe fn run(&self, cursors: *const Cursor, extent: &Extent) {
        let mut values = [MaybeUninit::<Aligned<[u8; STRETCH]>>::uninit(); MAX_PASSES];
        let (values, bytes) = (values.as_mut_ptr(), extent.width * self.lanes.size());
        let stretch = if self.loops.len() == 1 { bytes } else { STRETCH };
        for (row, done) in (0..extent.rows).flat_map(|row| (0..bytes).step_by(stretch).map(move |done| (row, done))) {
            let stream = |origin| match origin {
                Origin::Slot(index) => {
                    // SAFETY: the plan names only its own slots.
                    let cursor = unsafe { *cursors.add(index) };
                    let (start, moves) = (cursor.start.wrapping_offset(row as isize * cursor.row), cursor.column != 0);
                    Stream { start: start.wrapping_add(if moves { done } else { 0 }), moves }
                }
                Origin::Pass(index) => Stream { start: values.wrapping_add(index).cast(), moves: true },
                Origin::Constant(index) => {
                    Stream { start: self.constants[index].0.as_ptr().cast_mut().cast(), moves: false }
                }
            };
            for (index, &(pass, arguments)) in self.loops.iter().enumerate() {
                let is_last = index + 1 == self.loops.len();
                let to = stream(if is_last { Origin::Slot(self.slots.len() - 1) } else { Origin::Pass(index) });
                // SAFETY: a stream covers the stretch, or is one vector. A pass reads only earlier passes' values,
                // and only the last writes the output, which may be an input.
                unsafe { pass(&arguments.map(stream), to.start, stretch.min(bytes - done)) }
            }
        }
    }
}
