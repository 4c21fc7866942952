//! One thread's work on a block of a product. An operand whose dtype or layout the loop cannot take is copied to a buffer.

use polyop_core::DType;
use polyop_core::kernel::MatmulCall;

use super::loops::{Loops, STRIP, Terms};
use super::plan::Plan;
use crate::buffer::{Layers, Rect, Scratch};
use crate::prefetch::LINE;
use crate::transfer::{Movers, scratch_bytes};

const CHAIN: usize = MatmulCall::CHAIN;
/// Rows at most this many bytes apart are read in place, since packing them would gain nothing.
const NEAR: usize = 512;
/// The most elements that are converted at a time.
const CONVERTED: usize = 4096;

/// The loops and the buffers.
pub(super) struct Worker<'a> {
    loops: Loops,
    movers: &'static Movers,
    plan: Plan,
    dtype: DType,
    left: Rect<'a>,
    right: Rect<'a>,
    out: Rect<'a>,
    /// A chain's sums between its steps.
    running: Rect<'a>,
    spare: Rect<'a>,
}

impl Worker<'_> {
    pub fn with(loops: Loops, movers: &'static Movers, plan: Plan, dtype: DType, work: impl FnOnce(&Worker<'_>)) {
        let (Plan { block: (width, height), panel, .. }, bytes) = (plan, dtype.size());
        let (sums, running) = (width * height * bytes, usize::from(panel.1 < CHAIN));
        let sizes =
            [(CHAIN * bytes + LINE) * height, width * panel.1 * bytes, sums, running * sums, scratch_bytes(CONVERTED)];
        let scratch = Scratch::new(sizes.iter().map(|size| size + LINE).sum());
        let [left, right, out, running, spare] = scratch.split(sizes);
        work(&Worker { loops, movers, plan, dtype, left, right, out, running, spare });
    }

    /// Copies into a buffer whose rows may be longer.
    fn fill<'b>(&self, buffer: Rect<'b>, from: Rect<'_>) -> Rect<'b> {
        let (width, height) = from.size();
        let rows = if from.grid().dtype == self.dtype { height } else { CONVERTED / width.min(CONVERTED) };
        for row in (0..height).step_by(rows) {
            let size = (width, rows.min(height - row));
            self.movers.transfer(from.part((0, row), size), None, buffer.part((0, row), size), self.spare);
        }
        buffer
    }

    fn is_near(&self, stride: isize) -> bool {
        stride.unsigned_abs() * self.dtype.size() <= NEAR
    }

    /// Whether the loop can take its rows as they are.
    fn has_rows(&self, rect: Rect<'_>) -> bool {
        let (grid, width) = (rect.grid(), rect.size().0);
        grid.dtype == self.dtype && (grid.column == 1 || width == 1) && width & (self.loops.lanes - 1) == 0
    }

    /// Writes the product of `left` and `right` to `out`, or adds it chain by chain if `adds`. It does so for each layer.
    pub fn multiply(&self, batch @ [out, left, right]: &[Layers<'_>; 3], adds: bool) {
        let step = Terms { batch: Some(batch), ..Terms::whole([out.first(), left.first(), right.first()], adds) };
        let has_rows = self.has_rows(step.out) && self.has_rows(step.right) && self.is_near(step.right.grid().row);
        if has_rows && self.is_ready(step.left) && step.left.size().0 <= CHAIN {
            return (self.loops.run)(&step);
        }
        for matrices in (0..).map_while(|index| Some([out.layer(index)?, left.layer(index)?, right.layer(index)?])) {
            self.multiply_in_steps(matrices, adds);
        }
    }

    /// Whether the loop can take it as its left factor.
    fn is_ready(&self, left: Rect<'_>) -> bool {
        left.grid().dtype == self.dtype && self.is_near(left.grid().column)
    }

    fn multiply_in_steps(&self, [out, left, right]: [Rect<'_>; 3], adds: bool) {
        let ((width, height), terms) = (out.size(), left.size().0);
        let padded = (width + self.loops.lanes - 1) & !(self.loops.lanes - 1);
        let sums = if self.has_rows(out) { out } else { self.out.holding(self.dtype, (padded, height)) };
        if adds && !self.has_rows(out) {
            self.movers.pad(self.fill(sums, out), width);
        }
        for first in (0..terms).step_by(CHAIN) {
            let depth = CHAIN.min(terms - first);
            let mut left = left.part((first, 0), (depth, height));
            if !self.is_ready(left) {
                let buffer = self.left.holding(self.dtype, (CHAIN + LINE / self.dtype.size(), height));
                left = self.fill(buffer.part((0, 0), left.size()), left);
            }
            self.chain([sums, left, right.part((0, first), (width, depth))], adds || first > 0);
        }
        if !self.has_rows(out) {
            self.movers.copy(sums.part((0, 0), out.size()), out);
        }
    }

    fn chain<'r>(&'r self, [out, left, right]: [Rect<'r>; 3], adds: bool) {
        let ((padded, height), (width, terms), (span, depth)) = (out.size(), right.size(), self.plan.panel);
        let is_direct = self.has_rows(right) && (depth < CHAIN || self.is_near(right.grid().row));
        if height == 1 && (self.loops.run_turned)(&Terms::whole([out, left, right], adds)) {
            return;
        }
        let running = (terms > depth).then(|| self.running.holding(self.dtype, out.size()));
        for first in (0..terms).step_by(depth) {
            let (count, is_last) = (depth.min(terms - first), first + depth >= terms);
            let panel = |column: usize| match (is_direct, (span.min(padded - column), count)) {
                (true, size) => right.part((column, first), size),
                (false, size) => {
                    let bytes = self.dtype.size() * depth;
                    self.right.part((column * bytes, 0), (span * bytes, 1)).holding(self.dtype, size)
                }
            };
            // A strip of the left factor stays in L1 while it meets each panel.
            let strip = if width <= span { height } else { STRIP };
            for row in (0..height).step_by(strip) {
                let rows = strip.min(height - row);
                for column in (0..width).step_by(span) {
                    let (panel, filled) = (panel(column), span.min(width - column));
                    if row == 0 && !is_direct {
                        self.movers.pad(self.fill(panel, right.part((column, first), (filled, count))), filled);
                    }
                    let own = |sums: Rect<'r>| sums.part((column, row), (panel.size().0, rows));
                    (self.loops.run)(&Terms {
                        left: left.part((first, row), (count, rows)),
                        right: panel,
                        start: running.filter(|_| first > 0).map(own),
                        out: own(running.filter(|_| !is_last).unwrap_or(out)),
                        adds: adds && is_last,
                        batch: None,
                    });
                }
            }
        }
    }
}
