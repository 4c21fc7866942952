//! The kernel of the scatters. A task takes some columns that share an index, and a range of their places. It goes
//! through all updates in their order, and keeps those of its own places, unless [`deal`] has picked them already.

mod deal;
mod places;
mod plain;
mod plan;
mod task;
mod totals;

use std::sync::OnceLock;

use deal::Dealt;
use places::{Index, Locate, Slots};
use plan::{Plan, STAGED, Survey};
use polyop_core::__private::pool_threads;
use polyop_core::kernel::ScatterCall;
use polyop_core::ops::__internal::{scatter_floor_mean, scatter_mean, scatter_sum};
use polyop_core::ops::{Reduce, amax, amin, prod, sum};
use polyop_core::{DType, Error, Result};
use task::{Reducer, Task};
use totals::Totals;

use crate::buffer::{Operands, Scratch, check_device};
use crate::lanes::Scalar32;
use crate::level::{Level, at_level};
use crate::team::{self, Lent};
use crate::transfer::scratch_bytes;

/// The machine whose instructions the loops use. The widest vectors gain them nothing.
type Lanes<L> = <<L as Level>::Rare as Level>::Lanes32;

/// Makes the totals of a call for so many slots, updates and columns, and says in which dtype they take values.
fn totals_of(call: &ScatterCall<'_>, reduce: Reduce, sizes: [usize; 3]) -> Result<(Box<dyn Totals>, DType)> {
    use DType::{C64, C128, F32, F64, I64, U64};
    use Reduce::{Amax, Amin, Mean, Prod, Sum};
    macro_rules! totals {
        ($op:ident, $ty:ty, exact from $neutral:expr) => {
            totals::new::<Scalar32, $ty, $ty, $op, true>(Some($neutral), sizes)
        };
        ($op:ident, $ty:ty, $neutral:expr) => {
            totals::new::<Scalar32, $ty, $ty, $op, false>($neutral, sizes)
        };
    }
    let totals = match (reduce, call.compute()) {
        // Only sums of floats are common enough to be compiled for vectors.
        (Sum, F64) if call.iter().operands()[0].dtype() == F32 => {
            return Ok((at_level!(L => totals::new::<Lanes<L>, f32, f64, sum, false>(Some(-0.0), sizes))?, F32));
        }
        (Sum, F64) if call.has_spare_bits() => {
            at_level!(L => totals::new::<Lanes<L>, f64, f64, sum, false>(Some(-0.0), sizes))
        }
        (Sum, F64) => {
            at_level!(L => totals::new::<Lanes<L>, f64, f64, scatter_sum, false>(Some(-0.0), sizes))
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

pub(crate) fn kernel(call: &ScatterCall<'_>) -> Result<()> {
    check_device(call.iter())?;
    let (iter, movers) = (call.iter(), crate::level::movers()?);
    let (index, places) = (&iter.operands()[1], iter.operands()[0].squashed_len());
    let (columns, updates) = (if index.strides()[0] == 0 { iter.shape()[0] } else { 1 }, index.squashed_len());
    let nanoseconds = iter.numel().saturating_mul(updates);
    let to = &iter.operands()[0];
    let is_apart = columns > 1 && to.strides()[0].abs() > to.squashed_stride().abs();
    let survey = Survey { elements: iter.numel(), columns, is_apart, places, updates };
    let plan = Plan::of(survey, if nanoseconds < 10_000 { 1 } else { pool_threads() });
    let locate = at_level!(L => Index::locate_with::<Lanes<L>> as Locate);
    let (operands, failure) = (Operands::of(iter, None), OnceLock::new());
    let whole = || Index { row: operands.line(1, 0), places, first: 0, locate };
    let (dealt, bad) = plan.is_dealt.then(|| Dealt::new(plan, &whole(), operands.line(2, 0))).transpose()?.unzip();
    let lent = Lent((call, operands, &dealt));
    let least = team::run_list(std::iter::once((plan.tasks, nanoseconds)), &|_, tasks| {
        let (&(call, operands, dealt), most) = (lent.get(), plan.span.min(places));
        let state = |reduce| {
            let slots = Slots::new(most, updates)?;
            let (totals, source) = totals_of(call, reduce, [slots.count(most), updates, plan.width])?;
            Ok(Reducer { slots, totals, source })
        };
        let mut reducer = call.reduce().map(state).transpose().map_err(|error: Error| failure.set(error)).ok()?;
        let sizes = [16 * STAGED, 16 * STAGED, 16 * STAGED, scratch_bytes(STAGED)];
        let (memory, mut room) = (Scratch::new(sizes.iter().sum()), [[0; STAGED]; 2]);
        let [buffers @ .., scratch] = memory.split(sizes);
        let run = |(element, width, range): (usize, usize, usize)| {
            let (window, first) = (operands.at(operands.tile_from(element, width)), range * plan.span);
            let [to, index, source] = [0, 1, 2].map(|operand| window.unsquashed(operand, 0));
            let (row, source) = match dealt {
                Some(dealt) => (dealt.places.rect(), dealt.values.rect().turned()),
                None => (index.part((0, 0), (1, updates)).turned(), source),
            };
            let (to, index) =
                (to.part((0, first), (width, most.min(places - first))), Index { row, places, first, locate });
            let has_all = plan.is_dealt || plan.ranges == 1;
            let task = Task { call, to, source, index, has_all, movers, buffers, scratch };
            match dealt {
                Some(dealt) => task.run(&mut dealt.pieces(range), reducer.as_mut(), &mut room),
                None => task.run(&mut std::iter::once(0..updates), reducer.as_mut(), &mut room),
            }
        };
        tasks.map(|task| plan.task(task)).filter_map(run).min()
    });
    let least = least.into_iter().chain(bad.flatten()).min();
    failure.into_inner().or(least.map(|index| Error::index_out_of_range(index, places))).map_or(Ok(()), Err)
}
