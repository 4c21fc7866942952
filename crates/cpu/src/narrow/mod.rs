//! Runs cheap integer and mask formulas in 8-bit or 16-bit lanes, as one pass over a row for each primitive.
//!
//! A formula's own loop has 32-bit lanes, so it takes bytes at a quarter of the pace and must convert them. A loop
//! for each narrow dtype would multiply the build time, so these passes follow the formula's trace instead.
//! They also serve `neg` and `abs` of long rows of `f16` and `bf16`, which change only a bit.

mod loops;
mod plan;

use std::cell::Cell;

pub(crate) use loops::Table;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use loops::vector::pass_loop;
use loops::{PassLoop, VECTOR};
use plan::{MAX_PASSES, Origin, Plan};
use polyop_core::DType;
use polyop_core::kernel::{PointwiseCall, PointwiseOp, Slot};
use smallvec::SmallVec;

use crate::buffer::Rect;
use crate::frame::Frame;

/// A row is a multiple of this many elements.
pub(crate) const LANES: usize = VECTOR;
/// Starting a shorter row twice takes longer than copying it. Chosen on the sweep's broadcasts of `u8` and `i16`.
pub(crate) const SHORT_ROW: usize = 12 * LANES;
/// Tracing takes 1 to 2 µs, which so many elements repay. Chosen by timing `add`, `abs` and `sign` by length.
const ELEMENTS_PER_PRIMITIVE: usize = 4096;
/// Halves need no buffers in a formula's own loop, so that is faster for shorter rows, and for lists of small tensors.
const SIGNS: usize = 8192;
/// The vectors of a row that go through all passes together, so that their values stay in L1.
const STRETCH: usize = 32;
/// The bytes that those values take.
pub(crate) const SCRATCH: usize = MAX_PASSES * STRETCH * VECTOR;

/// A formula as passes, for one call.
pub(crate) struct Passes {
    /// The call's inputs and its output, with the dtypes that the passes take them in.
    pub slots: Vec<Slot>,
    loops: Vec<(PassLoop, [Origin; 3])>,
    constants: Vec<[u8; VECTOR]>,
}

impl Passes {
    /// The passes of a call, if narrow lanes give its result exactly and sooner.
    #[inline]
    pub fn of(op: &PointwiseOp, call: &PointwiseCall<'_>, table: Table) -> Option<Self> {
        if call.compute() == DType::F32 {
            if call.iter().shape()[0] < SIGNS || !call.followers().lens().is_empty() {
                return None;
            }
            return Some(Self::new(Plan::of_signs(op, call)?, DType::U16, table));
        }
        let lanes = plan::lanes(call)?;
        let elements = call.iter().numel() + call.followers().lens().iter().sum::<usize>();
        let cost = op.cost(call);
        // A rare branch costs nothing, but may be too long to record.
        if cost > MAX_PASSES || call.summary().steps > 8 * MAX_PASSES || elements < ELEMENTS_PER_PRIMITIVE * cost.max(2)
        {
            return None;
        }
        Some(Self::new(Plan::of(&op.trace(call), call, lanes)?, lanes, table))
    }

    fn new(Plan { slots, passes, constants }: Plan, lanes: DType, table: Table) -> Self {
        let vector = |value: i64| std::array::from_fn(|byte| (value >> (8 * (byte % lanes.size()))) as u8);
        Self {
            slots,
            loops: passes.into_iter().map(|(kind, arguments)| (table(kind, lanes), arguments)).collect(),
            constants: constants.into_iter().map(vector).collect(),
        }
    }

    /// Runs the passes on a rectangle for each of `slots`. `scratch` has [`SCRATCH`] bytes.
    pub fn run(&self, frame: &Frame<'_>, scratch: Rect<'_>) {
        let constants: SmallVec<[_; MAX_PASSES]> = self.constants.iter().copied().map(Cell::new).collect();
        let (values, output) = (scratch.cells(), self.slots.len() - 1);
        for row in 0..frame.rows() {
            let results = frame.row(output, row);
            let stretch = if self.loops.len() == 1 { results.len() } else { STRETCH };
            for (start, results) in (0..).step_by(stretch).zip(results.chunks(stretch)) {
                let vectors = |origin| match origin {
                    Origin::Slot(slot) => match frame.row(slot, row) {
                        repeated @ [_] => repeated,
                        vectors => &vectors[start..],
                    },
                    Origin::Pass(pass) => &values[pass * STRETCH..][..results.len()],
                    Origin::Constant(index) => &constants[index..=index],
                };
                // Only the last pass writes the output, which may be an input.
                for (index, &(pass, [a, b, c])) in self.loops.iter().enumerate() {
                    let to = if index + 1 == self.loops.len() { results } else { vectors(Origin::Pass(index)) };
                    pass(&[vectors(a), vectors(b), vectors(c)], to);
                }
            }
        }
    }
}
