//! The kernels of ops along dimensions: reductions, row-wise ops and scans.
//!
//! One template serves them all. A block takes a *tile*: some rows, and a power of two of *items* of each. An item is a few
//! neighbouring leaves of the common order's tree, which one thread combines. The block puts the items' states in shared
//! memory and combines them in pairs, level by level. What follows depends on the job. Two lighter templates take
//! the rows that need no tile: [`short`] for reductions, and [`held`] for row-wise ops.

mod held;
mod items;
mod node;
mod pass;
mod reduction;
mod rowwise;
mod scan;
pub(super) mod short;
mod swap;
mod team;
mod tile;
mod tower;

pub(super) use held::Held;
use polyop_core::kernel::Stage;
use polyop_core::trace::Program;
pub use reduction::reduction;
pub use rowwise::rowwise;
pub use scan::scan;

use self::tile::Tile;
use super::bound::Bound;
use super::{Entry, Template};
use crate::Limits;
use crate::ir::{Builder, Space, Ty, Value, Variable};
use crate::parts::{Axes, Faults, Param, Shape};

/// What a block does with its tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Job {
    /// Writes each row's results, or its state if the row has other tiles.
    Reduce,
    /// Writes each row's state.
    Total,
    /// Gives each element a result from its row's state. The shape is that of the `teams` which do so.
    Rowwise {
        teams: Shape,
        /// A bit for each input that the fold has read before.
        folded: u32,
    },
    /// Gives each leaf the result of its prefix.
    Scan { is_exclusive: bool },
}

/// What the tree starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Leaves {
    /// The runs of a row of more than 16 elements.
    Runs,
    /// The one run of a shorter row, which has this length.
    Run(u8),
    Elements,
    /// The states that an earlier pass wrote.
    States,
}

/// How a thread takes an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Grip {
    leaves: Leaves,
    /// The leaves in an item: a power of two.
    group: u8,
    /// Whether a row's last item may lack some.
    is_ragged: bool,
    /// The neighbouring elements that one access may take.
    access: u8,
    /// How many items, or groups of elements, a thread loads before it uses the first.
    unroll: u8,
    /// The states that a thread combines at each level of the tile's tree, the rows that lie side by side in the tile,
    /// and the most items in it. Each is a power of two.
    radix: u8,
    side: u8,
    cells: u16,
    /// The threads in a block.
    threads: u16,
    /// Whether a scan's block takes all tiles of its rows in turn, with a [`tower`].
    has_tower: bool,
    /// Whether the elements of a leaf differ only in dimension 0.
    has_straight_leaves: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rows {
    job: Job,
    grip: Grip,
    reduced: Shape,
    kept: Shape,
    /// The number of rows. Its type is that of all indices.
    rows: Param,
    /// The blocks, by their rows and then by their split.
    blocks: Shape,
    /// The items of a row in a tile.
    per_row: Shape,
    mixed: Option<Mixed<Param, Shape>>,
    /// The addresses of the pass's own states and of the next pass's; the length of a row, and of the next pass's; and
    /// the tile's [`Sizes`](tile::Sizes).
    pass: Param,
}

/// The items of a row that has both whole runs and single elements, in a tile of several rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Mixed<Number, Divisor> {
    /// How many have only whole runs.
    whole: Number,
    /// These divide by that number, and by that of the other items.
    divisors: [Divisor; 2],
}

/// A kernel being written.
struct Kernel<'a> {
    grip: Grip,
    trace: &'a dyn Fn(Option<Stage>) -> Program,
    combine: Program,
    faults: Faults,
    bound: Bound<'a>,
    axes: Axes,
    kept: Axes,
    per_row: Axes,
    mixed: Option<Mixed<Value, Axes>>,
    /// The type of a state's words.
    word: Ty,
    rows: Value,
    /// The states of this pass and of the next.
    own: Scratch,
    next: Scratch,
}

/// States in the device's memory: for each word, those of one row after another.
#[derive(Clone, Copy)]
struct Scratch {
    address: Value,
    /// How many a row has. In a first pass, this is its number of elements.
    len: Value,
}

impl Template for Rows {
    fn name(&self) -> &'static str {
        match (self.job, self.grip.leaves) {
            (Job::Reduce | Job::Total, Leaves::States) => "merge",
            (Job::Reduce | Job::Total, _) => "fold",
            (Job::Rowwise { .. }, _) => "rows",
            (Job::Scan { .. }, Leaves::States) => "carry",
            (Job::Scan { .. }, _) => "scan",
        }
    }

    fn threads(&self, _: &Limits) -> usize {
        self.grip.threads.into()
    }

    fn generate(&self, b: &mut Builder, Entry { block, reader, faults, bound, trace }: Entry<'_>) {
        let (ty, rows, combine) = (self.rows.ty, reader.one(b, self.rows), trace(Some(Stage::Combine)));
        let [kept, axes, blocks, per_row] =
            [self.kept, self.reduced, self.blocks, self.per_row].map(|shape| shape.read(b, reader));
        let [own, next, own_len, next_len, bits] = reader.array(b, self.pass);
        let [own, next] =
            [(own, own_len), (next, next_len)].map(|(address, len)| Scratch { address, len: b.convert(ty, len) });
        let mixed = self.mixed.map(|Mixed { whole, divisors }| Mixed {
            whole: reader.one(b, whole),
            divisors: divisors.map(|shape| shape.read(b, reader)),
        });
        let word = if combine.bits == 32 { Ty::U32 } else { Ty::U64 };
        let kernel = Kernel {
            grip: self.grip,
            trace,
            combine,
            faults,
            bound,
            axes,
            kept,
            per_row,
            mixed,
            word,
            rows,
            own,
            next,
        };

        let block = b.convert(ty, block);
        let place: [Value; 2] = blocks.split(b, block).try_into().expect("the planner wrote two lengths");
        let (leaves, is_scan) = (kernel.leaf_count(b), matches!(self.job, Job::Scan { .. }));
        let parts = match self.job {
            Job::Rowwise { .. } => trace(Some(Stage::Finish)).outputs.concat().len().max(kernel.words()),
            _ => kernel.words(),
        };
        let rounded = b.add(leaves, usize::from(self.grip.group) - 1);
        let items = [rounded, if is_scan { leaves } else { rounded }]
            .map(|leaves| b.shr(leaves, self.grip.group.ilog2() as usize));
        let work = |b: &mut Builder, split: Value| {
            let tile = Tile::new(b, &kernel, (bits, [place[0], split]), parts, items);
            kernel.fill(b, &tile, leaves);
            tile.sweep_up(b, &kernel, is_scan);
            match self.job {
                Job::Reduce | Job::Total => kernel.write_totals(b, &tile, self.job == Job::Reduce),
                Job::Rowwise { teams, folded } => {
                    let teams = teams.read(b, reader);
                    kernel.spending(folded).apply(b, &tile, &teams);
                }
                Job::Scan { is_exclusive } => kernel.spending(u32::MAX).scan(b, &tile, is_exclusive),
            }
        };
        if self.grip.has_tower {
            let (first, end) = (b.constant(ty, 0), Tile::count(b, bits, items[0]));
            b.count([first, end], 1_usize, |b, split| {
                work(b, split);
                b.barrier();
            });
        } else if self.job == Job::Total {
            // Blocks take the tiles from the row's end, so that the scan starts with those that are still in the cache.
            let last = b.sub(next.len, 1_usize);
            let split = b.sub(last, place[1]);
            work(b, split);
        } else {
            work(b, place[1]);
        }
    }
}

impl Kernel<'_> {
    fn words(&self) -> usize {
        self.combine.outputs[0].len()
    }

    /// For the second reading of the inputs that have a bit in `folded`, which in a scan are all. The tiles of the running
    /// blocks stay in the cache only if what is finished goes first. Rows that interleave are faster without that,
    /// unless the block has a tower.
    fn spending(self, folded: u32) -> Self {
        if self.grip.side > 1 && !self.grip.has_tower {
            self
        } else {
            Self { bound: self.bound.spending(folded), ..self }
        }
    }

    /// Runs a stage that reads only scalars and states.
    fn run(&self, b: &mut Builder, program: &Program, states: [&[Value]; 2]) -> Vec<Vec<Value>> {
        b.run(program, &self.with_scalars(states), self.faults)
    }

    /// The state of two that follow each other.
    fn combined(&self, b: &mut Builder, states: [&[Value]; 2]) -> Vec<Value> {
        self.run(b, &self.combine, states).remove(0)
    }

    fn with_scalars(&self, states: [&[Value]; 2]) -> Vec<Vec<Value>> {
        self.bound.scalars.iter().cloned().chain(states.map(Vec::from)).collect()
    }

    /// Variables for a state.
    fn blank(&self, b: &mut Builder) -> Vec<Variable> {
        let zero = b.constant(self.word, 0);
        b.variables(&vec![zero; self.words()])
    }

    /// The address of each word of one of a row's states.
    fn addresses(&self, b: &mut Builder, scratch: Scratch, row: Value, index: Value) -> Vec<Value> {
        let (at, all, bytes) =
            (b.mul_add(row, scratch.len, index), b.mul(self.rows, scratch.len), self.word.bits() / 8);
        let first = b.address(scratch.address, at, bytes);
        (0..self.words()).map(|word| if word == 0 { first } else { b.address(first, all, word * bytes) }).collect()
    }

    fn load_state(&self, b: &mut Builder, scratch: Scratch, row: Value, index: Value) -> Vec<Value> {
        let addresses = self.addresses(b, scratch, row, index).into_iter();
        addresses.map(|address| b.load(Space::Global, self.word, address, 0, self.word.bits() / 8)[0]).collect()
    }

    fn store_state(&self, b: &mut Builder, scratch: Scratch, [row, index]: [Value; 2], state: &[Value]) {
        for (address, &word) in self.addresses(b, scratch, row, index).into_iter().zip(state) {
            b.store(address, 0, self.word.bits() / 8, &[word]);
        }
    }

    /// The end of a reduction's pass. If it `may_finish`, it does so where no pass follows.
    fn write_totals(&self, b: &mut Builder, tile: &Tile, may_finish: bool) {
        tile.each_row(b, |b, row, slot| {
            let state = match self.grip.leaves {
                Leaves::Run(0) => self.run(b, &(self.trace)(Some(Stage::Empty)), [&[], &[]]).remove(0),
                _ => tile.load(b, slot, self.words()),
            };
            let is_last = b.eq(self.next.len, 0_usize);
            let goes_on = b.not(is_last);
            b.when(goes_on, |b| self.store_state(b, self.next, [row, tile.split], &state));
            if may_finish {
                b.when(is_last, |b| {
                    let results = self.run(b, &(self.trace)(Some(Stage::Finish)), [&state, &[]]);
                    self.bound.at_result(b, &self.kept, row).store_result(b, results);
                });
            }
        });
    }
}
