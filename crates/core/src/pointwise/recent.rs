//! Each thread's last flat call of a few ops, for the next call to follow.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::flat::{Flat, Pattern};
use super::{PointwiseCall, PointwiseOp};
use crate::error::Result;
use crate::operand::{Input, Operand, Target};
use crate::{Scalar, Tensor};

const PLACES: usize = 16;

/// What a plan depends on in an operand, beside what a [`Pattern`] has.
enum Kind {
    Tensor,
    Scalar(Scalar),
    Absent,
    Dest,
}

struct Recent {
    op: &'static PointwiseOp,
    targets: usize,
    kinds: SmallVec<[Kind; 6]>,
    pattern: Pattern,
    /// Its addresses are stale between calls.
    call: PointwiseCall<'static>,
}

thread_local! {
    static RECENT: [RefCell<Option<Recent>>; PLACES] = const { [const { RefCell::new(None) }; _] };
}

impl Kind {
    fn of(operand: &Operand<'_>) -> Self {
        match operand.0 {
            Input::Tensor(_) => Self::Tensor,
            Input::Scalar(scalar) => Self::Scalar(scalar),
            Input::Absent => Self::Absent,
            Input::Dest => Self::Dest,
        }
    }

    #[inline(always)]
    fn suits(&self, operand: &Operand<'_>) -> bool {
        match (self, &operand.0) {
            (Self::Tensor, Input::Tensor(_)) | (Self::Absent, Input::Absent) | (Self::Dest, Input::Dest) => true,
            (Self::Scalar(known), Input::Scalar(scalar)) => known.is_identical(scalar),
            _ => false,
        }
    }
}

impl Recent {
    #[inline(always)]
    fn suits(&self, op: &PointwiseOp, flat: &Flat<'_>, operands: &[Operand<'_>], targets: usize) -> bool {
        std::ptr::eq(self.op, op)
            && self.targets == targets
            && self.kinds.iter().zip(operands).all(|(kind, operand)| kind.suits(operand))
            && self.pattern.suits(flat, &self.call.iter)
    }

    /// # Safety
    /// It [`suits`](Self::suits) the call that has these tensors.
    #[inline(always)]
    unsafe fn run_again(&mut self, flat: &Flat<'_>, created: &mut SmallVec<[Tensor; 1]>) -> Result<()> {
        let outputs = self.call.iter.output_count();
        // SAFETY: every operand is given the address of a contiguous tensor of this length and of its dtype. The kernel
        // writes the new ones, and they are dropped if it fails.
        unsafe {
            let operands = self.call.iter.resized(flat.len);
            self.pattern.places(flat).for_each(|(operand, data)| operands[operand].move_to(data));
            for operand in &mut operands[self.targets..outputs] {
                let tensor = flat.new_result(operand.dtype())?;
                operand.move_to(tensor.raw.data());
                created.push(tensor);
            }
        }
        self.op.run(&self.call)
    }
}

impl PointwiseOp {
    /// Runs a call whose tensors are flat, and else gives `None`.
    #[inline(always)]
    pub(super) fn apply_flat<'a>(
        &'static self,
        operands: &mut [Operand<'a>],
        targets: &[Target<'a>],
        created: &mut SmallVec<[Tensor; 1]>,
    ) -> Option<Result<()>> {
        let (mut flat, mut inputs) = (Flat::new(), operands.iter().filter_map(|operand| operand.tensor()));
        let is_flat = targets.iter().all(|target| flat.push(target.raw())) && inputs.all(|raw| flat.push(raw));
        // A remembered call would keep an adopted device alive.
        if !is_flat || flat.device()?.is_adopted() {
            return None;
        }
        let mixed = (std::ptr::from_ref(self).addr() + targets.len()) as u32;
        let place = mixed.wrapping_mul(0x9e37_79b9) >> (32 - PLACES.ilog2());
        // The place is taken if a kernel has called an op.
        let run = |all: &[RefCell<Option<Recent>>; PLACES]| {
            let recent = &mut *all[place as usize].try_borrow_mut().ok()?;
            Some(match recent {
                // SAFETY: it suits the call.
                Some(last) if last.suits(self, &flat, operands, targets.len()) => unsafe {
                    last.run_again(&flat, created)
                },
                _ => self.run_and_remember(recent, &flat, operands, targets, created),
            })
        };
        RECENT.try_with(run).ok()?
    }

    #[inline(never)]
    fn run_and_remember<'a>(
        &'static self,
        recent: &mut Option<Recent>,
        flat: &Flat<'a>,
        operands: &mut [Operand<'a>],
        targets: &[Target<'a>],
        created: &mut SmallVec<[Tensor; 1]>,
    ) -> Result<()> {
        let (kinds, mut call): (SmallVec<_>, _) =
            (operands.iter().map(Kind::of).collect(), PointwiseCall::unprepared());
        self.plan_and_run(&mut call, operands, targets, created)?;
        let tensors = kinds.iter().enumerate().filter(|(_, kind)| matches!(kind, Kind::Tensor)).map(|(param, _)| param);
        if let Some(pattern) = Pattern::of(&self.signature, &call, flat, targets.len(), tensors) {
            *recent = Some(Recent { op: self, targets: targets.len(), kinds, pattern, call });
        }
        Ok(())
    }
}
