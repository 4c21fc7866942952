//! Matrix products. A task is a block of the result and some of its chains. Threads share no buffers.

mod block;
mod loops;
mod plan;

use block::Worker;
use bytemuck::Pod;
use loops::Loops;
use plan::{Job, Plan};
use polyop_core::__private::{UsualFloats, pool_threads};
use polyop_core::kernel::MatmulCall;
use polyop_core::{DType, Result};

use crate::buffer::{Layers, Matrices, Rect, Temporary, check_device};
use crate::level::{at_level, movers};
use crate::team::run_tasks;
use crate::transfer::Movers;

/// Rows of up to so many elements would leave most lanes empty.
const NARROW: usize = 8;
/// The sums of each chain that a task adds up: a few cache lines, so that even a small result keeps many threads busy.
const ADDED: usize = 64;

pub(crate) fn kernel(call: &MatmulCall<'_>) -> Result<()> {
    check_device(call.iter())?;
    let (_mode, matrices, movers) = (UsualFloats::enter(), Matrices::of(call), movers()?);
    let (lens @ [rows, columns, terms], batch, dtype) =
        (call.lens(), call.iter().numel(), call.iter().operands()[0].dtype());
    let job = Job { lens, batch, bytes: dtype.size(), has_rows: call.strides()[2][1] == 1 };
    let (plan, loops) = (Plan::new(job, pool_threads), at_level!(L => Loops::of::<L>(dtype, columns <= NARROW)));
    let blocks = Blocks { job, plan, loops, movers, dtype };
    let with_terms = |product: usize, first: usize| {
        let ([out, left, right], count) = (matrices.starting_at(product), plan.terms.min(terms - first));
        [out, left.part((first, 0), (count, rows)), right.part((0, first), (columns, count))]
    };
    if !plan.is_split {
        for first in (0..terms).step_by(plan.terms) {
            blocks.run(batch, plan.terms.min(terms - first), first > 0, &|product| with_terms(product, first));
        }
        return Ok(());
    }

    let (chains, len) = (terms.div_ceil(plan.terms), rows * columns);
    let sums = Temporary::of(batch * chains * len, dtype)?;
    let of_chain = |index: usize| sums.rect().part((index * len, 0), (len, 1)).holding(dtype, (columns, rows));
    blocks.run(batch * chains, plan.terms, false, &|index| {
        let [_, left, right] = with_terms(index / chains, index % chains * plan.terms);
        [of_chain(index).into(), left, right]
    });
    let parts = len.div_ceil(ADDED);
    run_tasks(batch * parts, batch * chains * len / 2, &|tasks| {
        for (product, first) in tasks.map(|task| (task / parts, task % parts * ADDED)) {
            let all = sums.rect().holding(dtype, (len, batch * chains));
            let part = all.part((first, product * chains), (ADDED.min(len - first), chains));
            match dtype {
                DType::F32 => add_in_order(part, |a: f32, b| a + b),
                DType::F64 => add_in_order(part, |a: f64, b| a + b),
                DType::I32 => add_in_order(part, i32::wrapping_add),
                _ => add_in_order(part, i64::wrapping_add),
            }
        }
    });
    (0..batch).for_each(|product| movers.copy(of_chain(product * chains), matrices.starting_at(product)[0].first()));
    Ok(())
}

/// How a call's products are computed.
#[derive(Clone, Copy)]
struct Blocks {
    job: Job,
    plan: Plan,
    loops: Loops,
    movers: &'static Movers,
    dtype: DType,
}

impl Blocks {
    /// Runs each block of `count` products, which have about so many terms. `product` gives one, and any that follow it at
    /// even steps.
    fn run<'a>(self, count: usize, terms: usize, adds: bool, product: &impl Fn(usize) -> [Layers<'a>; 3]) {
        let ([rows, columns, _], (width, height)) = (self.job.lens, self.plan.block);
        let (across, down) = (columns.div_ceil(width), rows.div_ceil(height));
        let block = |task: usize, most: usize| {
            let [out, left, right] = product(task / (across * down));
            let (column, row, terms) = (task % across * width, task / across % down * height, left.first().size().0);
            let size = (width.min(columns - column), height.min(rows - row));
            [
                out.part((column, row), size).take(if across * down == 1 { most } else { 1 }),
                left.part((0, row), (terms, size.1)),
                right.part((column, 0), (size.0, terms)),
            ]
        };
        let tasks = count * down * across;
        let nanoseconds = self.job.nanoseconds(width.min(columns), height, terms).saturating_mul(tasks);
        run_tasks(tasks, nanoseconds, &|tasks| {
            Worker::with(self.loops, self.movers, self.plan, self.dtype, |worker| {
                let mut task = tasks.start;
                while task < tasks.end {
                    let batch = block(task, tasks.end - task);
                    worker.multiply(&batch, adds);
                    task += batch[0].len();
                }
            });
        });
    }
}

/// Adds each later row of sums to the first.
fn add_in_order<T: Pod>(sums: Rect<'_>, add: impl Fn(T, T) -> T) {
    let row = |row: usize| sums.part((0, row), (sums.size().0, 1)).as_cells();
    for chain in 1..sums.size().1 {
        row(0).iter().zip(row(chain)).for_each(|(total, sum)| total.set(add(total.get(), sum.get())));
    }
}
