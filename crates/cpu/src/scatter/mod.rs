//! The kernel of the scatters. A task takes some columns that share an index, and a range of their places. It goes
//! through all updates in their order, and keeps those of its own places, unless [`deal`] has picked them already.
//! A long line with few places is cut into a [`stretch`] of updates for each thread instead.

mod deal;
mod places;
mod plain;
mod plan;
mod stretch;
mod task;
mod totals;

use std::sync::{Mutex, OnceLock, PoisonError};

use deal::Dealt;
use places::{Index, Locate, Slots};
use plan::{Plan, STAGED, Survey};
use polyop_core::__private::pool_threads;
use polyop_core::kernel::ScatterCall;
use polyop_core::ops::__internal::{scatter_floor_mean, scatter_mean, scatter_sum};
use polyop_core::ops::{Reduce, amax, amin, prod, sum};
use polyop_core::{Category, DType, Error, Result};
use stretch::Counts;
use task::{Reducer, Room, Task};
use totals::Totals;

use crate::buffer::{Operands, Scratch, check_device};
use crate::lanes::Scalar32;
use crate::level::{Level, at_level};
use crate::schedule::share;
use crate::team::{self, Lent};
use crate::transfer::{Movers, scratch_bytes};

/// The machine whose instructions the loops use. The widest vectors gain them nothing.
type Lanes<L> = <<L as Level>::Rare as Level>::Lanes32;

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
            return Ok((at_level!(L => totals::new::<Lanes<L>, f32, f64, sum, false>(Some(-0.0), call, sizes))?, F32));
        }
        (Sum, F64) if call.has_spare_bits() => {
            at_level!(L => totals::new::<Lanes<L>, f64, f64, sum, false>(Some(-0.0), call, sizes))
        }
        (Sum, F64) => {
            at_level!(L => totals::new::<Lanes<L>, f64, f64, scatter_sum, false>(Some(-0.0), call, sizes))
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

/// Whether no order of a call's updates could change its result.
fn is_exact(call: &ScatterCall<'_>) -> bool {
    match call.reduce() {
        Some(Reduce::Sum | Reduce::Prod) => call.compute().category() == Category::Int,
        reduce => matches!(reduce, Some(Reduce::Amax | Reduce::Amin)),
    }
}

/// A planned call.
struct Job<'a> {
    call: &'a ScatterCall<'a>,
    plan: Plan,
    survey: Survey,
    operands: Operands<'a>,
    locate: Locate,
    movers: &'a Movers,
    dealt: Option<Dealt>,
}

impl Job<'_> {
    /// The indices of a call that has one line.
    fn whole_index(&self) -> Index<'_> {
        Index { row: self.operands.line(1, 0), places: self.survey.places, first: 0, locate: self.locate }
    }

    fn reducer(&self) -> Result<Option<Reducer>> {
        let (most, updates) = (self.plan.span.min(self.survey.places), self.survey.updates);
        let of = |reduce| {
            let slots = Slots::new(most, updates)?;
            let (totals, source) = totals_of(self.call, reduce, [slots.count(most), updates, self.plan.width])?;
            Ok(Reducer { slots, totals, source })
        };
        self.call.reduce().map(of).transpose()
    }

    /// Gives `work` each of some tasks, with its number.
    fn with_tasks(&self, tasks: std::ops::Range<usize>, mut work: impl FnMut(usize, &Task<'_>, &mut Room)) {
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

pub(crate) fn kernel(call: &ScatterCall<'_>) -> Result<()> {
    check_device(call.iter())?;
    let (iter, movers) = (call.iter(), crate::level::movers()?);
    let (to, index) = (&iter.operands()[0], &iter.operands()[1]);
    let (places, updates) = (to.squashed_len(), index.squashed_len());
    let (columns, nanoseconds) =
        (if index.strides()[0] == 0 { iter.shape()[0] } else { 1 }, iter.numel().saturating_mul(updates));
    let is_apart = columns > 1 && to.strides()[0].abs() > to.squashed_stride().abs();
    // On average, half of a run belongs to the stretch before.
    let merging = call.reduce().map(|_| if is_exact(call) { 1 } else { ScatterCall::RUN / 2 });
    let survey = Survey { elements: iter.numel(), columns, is_apart, places, updates, merging };
    let plan = Plan::of(survey, if nanoseconds < 10_000 { 1 } else { pool_threads() });
    let locate = at_level!(L => Index::locate_with::<Lanes<L>> as Locate);
    let mut job = Job { call, plan, survey, operands: Operands::of(iter, None), locate, movers, dealt: None };
    let dealt = plan.is_dealt.then(|| Dealt::new(plan, &job.whole_index(), job.operands.line(2, 0)));
    let (dealt, bad) = dealt.transpose()?.unzip();
    job.dealt = dealt;
    let counts = (plan.stretches > 1 && !is_exact(call)).then(|| Counts::new(&job.whole_index(), plan.stretches));
    let (lent, failure, unmerged) = (Lent((&job, counts.transpose()?)), OnceLock::new(), Mutex::new(Vec::new()));

    let least = team::run_list(std::iter::once((plan.tasks, nanoseconds)), &|_, tasks| {
        let ((job, counts), mut kept, mut least) = (lent.get(), None, None::<i128>);
        job.with_tasks(tasks, |number, task, room| {
            let reducer = kept.take().map_or_else(|| job.reducer(), |reducer| Ok(Some(reducer)));
            let Ok(mut reducer) = reducer.map_err(|error| failure.set(error)) else { return };
            let stretch = number % plan.stretches;
            if let Some(reducer) = &mut reducer {
                task.start(reducer);
                counts.iter().filter(|_| stretch > 0).for_each(|counts| reducer.totals.resume(&counts.before(stretch)));
            }
            let bad = match &job.dealt {
                Some(dealt) => task.take(&mut dealt.pieces(number), reducer.as_mut(), room),
                None => {
                    task.take(&mut std::iter::once(share(updates, stretch, plan.stretches)), reducer.as_mut(), room)
                }
            };
            least = least.into_iter().chain(bad).min();
            let Some(mut reducer) = reducer else { return };
            if plan.stretches > 1 {
                unmerged.lock().unwrap_or_else(PoisonError::into_inner).push((stretch, reducer));
            } else {
                task.finish(&mut reducer, room);
                kept = Some(reducer);
            }
        });
        least
    });
    failure.into_inner().map_or(Ok(()), Err)?;
    let mut unmerged = unmerged.into_inner().unwrap_or_else(PoisonError::into_inner);
    unmerged.sort_unstable_by_key(|&(stretch, _)| stretch);
    if let [(_, first), later @ ..] = &mut unmerged[..] {
        later.iter().for_each(|(_, next)| first.totals.merge(&*next.totals));
        job.with_tasks(0..1, |_, task, room| task.finish(first, room));
    }
    let least = least.into_iter().chain(bad.flatten()).min();
    least.map_or(Ok(()), |index| Err(Error::index_out_of_range(index, places)))
}
