//! A planned scatter, and what its tasks are made of.

use polyop_core::__private::pool_threads;
use polyop_core::kernel::ScatterCall;
use polyop_core::ops::__internal::{scatter_floor_mean, scatter_mean, scatter_sum};
use polyop_core::ops::{Reduce, amax, amin, prod, sum};
use polyop_core::{DType, Result};

use super::deal::Dealt;
use super::places::{Index, Locate, Slots};
use super::plan::{Plan, STAGED, Survey};
use super::task::{Reducer, Room, Task};
use super::totals::{self, Totals, is_exact};
use crate::buffer::{Operands, Scratch};
use crate::lanes::Scalar32;
use crate::level::{Rare32, at_level};
use crate::schedule::threads_for;
use crate::transfer::{Movers, scratch_bytes};

/// A planned call.
pub(super) struct Job<'a> {
    pub call: &'a ScatterCall<'a>,
    pub plan: Plan,
    pub survey: Survey,
    operands: Operands<'a>,
    locate: Locate,
    movers: &'a Movers,
    pub dealt: Option<Dealt>,
}

impl<'a> Job<'a> {
    pub fn new(call: &'a ScatterCall<'a>) -> Result<Self> {
        let (iter, movers) = (call.iter(), crate::level::movers()?);
        let (to, index) = (&iter.operands()[0], &iter.operands()[1]);
        let (places, updates) = (to.squashed_len(), index.squashed_len());
        let columns = if index.strides()[0] == 0 { iter.shape()[0] } else { 1 };
        let is_apart = columns > 1 && to.strides()[0].abs() > to.squashed_stride().abs();
        // On average, half of a run belongs to the stretch before.
        let merging = call.reduce().map(|_| if is_exact(call) { 1 } else { ScatterCall::RUN / 2 });
        let survey = Survey { elements: iter.numel(), columns, is_apart, places, updates, merging };
        let plan = Plan::of(survey, threads_for(survey.nanoseconds(), pool_threads));
        let locate = at_level!(L => Index::locate_with::<Rare32<L>> as Locate);
        Ok(Self { call, plan, survey, operands: Operands::of(iter, None), locate, movers, dealt: None })
    }

    /// Deals the updates out to the ranges, and gives the least index that is out of range.
    pub fn deal(&mut self) -> Result<Option<i128>> {
        let (dealt, least) = Dealt::new(self.plan, &self.whole_index(), self.operands.line(2, 0))?;
        self.dealt = Some(dealt);
        Ok(least)
    }

    /// The indices of a call that has one line.
    pub fn whole_index(&self) -> Index<'_> {
        Index { row: self.operands.line(1, 0), places: self.survey.places, first: 0, locate: self.locate }
    }

    /// What a thread needs to combine updates, unless the call copies them.
    pub fn reducer(&self) -> Result<Option<Reducer>> {
        let (most, updates) = (self.plan.span.min(self.survey.places), self.survey.updates);
        let of = |reduce| {
            let slots = Slots::new(most, updates)?;
            let (totals, source) = totals_of(self.call, reduce, [slots.count(most), updates, self.plan.width])?;
            Ok(Reducer { slots, totals, source })
        };
        self.call.reduce().map(of).transpose()
    }

    /// Gives `work` each of some tasks, with its number.
    pub fn with_tasks(&self, tasks: std::ops::Range<usize>, mut work: impl FnMut(usize, &Task<'_>, &mut Room)) {
        let Self { plan, survey: Survey { places, updates, .. }, operands, locate, movers, ref dealt, .. } = *self;
        let sizes = [16 * STAGED, 16 * STAGED, 16 * STAGED, scratch_bytes(STAGED)];
        let (memory, mut room) = (Scratch::new(sizes.iter().sum()), [[0; STAGED]; 2]);
        let [buffers @ .., scratch] = memory.split(sizes);
        for number in tasks {
            let (element, width, range) = plan.task(number);
            let (window, first) = (operands.at(operands.tile_from(element, width)), range * plan.span);
            let [to, index, source] = [0, 1, 2].map(|operand| window.unsquashed(operand, 0));
            let (row, source) = match dealt {
                Some(dealt) => (dealt.places.rect(), dealt.values.rect().turned()),
                None => (index.part((0, 0), (1, updates)).turned(), source),
            };
            let (to, index) =
                (to.part((0, first), (width, plan.span.min(places - first))), Index { row, places, first, locate });
            let has_all = plan.is_dealt || plan.ranges == 1;
            work(number, &Task { to, source, index, has_all, movers, buffers, scratch, held: None.into() }, &mut room);
        }
    }
}

/// Makes the totals of a call for so many slots, updates and columns, and says in which dtype they take values.
fn totals_of(call: &ScatterCall<'_>, reduce: Reduce, sizes: [usize; 3]) -> Result<(Box<dyn Totals>, DType)> {
    use DType::{C64, C128, F32, F64, I64, U64};
    use Reduce::{Amax, Amin, Mean, Prod, Sum};
    macro_rules! totals {
        ($op:ident, $ty:ty, exact from $neutral:expr) => {
            totals::new::<Scalar32, $ty, $ty, $op, true>(Some($neutral), call, sizes)
        };
        ($op:ident, $ty:ty, $neutral:expr) => {
            totals::new::<Scalar32, $ty, $ty, $op, false>($neutral, call, sizes)
        };
    }
    let totals = match (reduce, call.compute()) {
        // Only sums of floats are common enough to be compiled for vectors.
        (Sum, F64) if call.iter().operands()[0].dtype() == F32 => {
            return Ok((at_level!(L => totals::new::<Rare32<L>, f32, f64, sum, false>(Some(-0.0), call, sizes))?, F32));
        }
        (Sum, F64) if call.has_spare_bits() => {
            at_level!(L => totals::new::<Rare32<L>, f64, f64, sum, false>(Some(-0.0), call, sizes))
        }
        (Sum, F64) => {
            at_level!(L => totals::new::<Rare32<L>, f64, f64, scatter_sum, false>(Some(-0.0), call, sizes))
        }
        (Sum, C128) if call.has_spare_bits() => totals!(sum, [f64; 2], Some([-0.0; 2])),
        (Sum, C128) => totals!(scatter_sum, [f64; 2], None),
        (Sum, _) => totals!(sum, i64, exact from 0),
        (Prod, F32) => totals!(prod, f32, None),
        (Prod, F64) => totals!(prod, f64, None),
        (Prod, C64) => totals!(prod, [f32; 2], None),
        (Prod, C128) => totals!(prod, [f64; 2], None),
        (Prod, _) => totals!(prod, i64, exact from 1),
        (Mean, F64) => totals!(scatter_mean, f64, None),
        (Mean, C128) => totals!(scatter_mean, [f64; 2], None),
        (Mean, I64) => totals!(scatter_floor_mean, i64, None),
        (Mean, U64) => totals!(scatter_floor_mean, u64, None),
        (Amax, F32) => totals!(amax, f32, exact from f32::NEG_INFINITY),
        (Amax, F64) => totals!(amax, f64, exact from f64::NEG_INFINITY),
        (Amax, I64) => totals!(amax, i64, exact from i64::MIN),
        (Amax, U64) => totals!(amax, u64, exact from 0),
        (Amin, F32) => totals!(amin, f32, exact from f32::INFINITY),
        (Amin, F64) => totals!(amin, f64, exact from f64::INFINITY),
        (Amin, I64) => totals!(amin, i64, exact from i64::MAX),
        (Amin, U64) => totals!(amin, u64, exact from u64::MAX),
        _ => unreachable!("core has checked the dtype"),
    };
    Ok((totals?, call.compute()))
}
