//! The kernels of `sort`, `topk` and `median`, which scatters use too. They sort by radix, so they are stable.
//!
//! Rows that fit a block's tile are sorted there. A longer row takes a round for each digit of its keys: its tiles count
//! their digits, `cumsum` adds the counts up, and the tiles move their items. To select from a long row, such counts
//! find the key at the last wanted rank byte by byte, and one move keeps what is up to it.
//!
//! For a small `k`, one pass finds the least key of each group of neighbours. The first `k` elements lie in the `k` groups
//! with the least keys, so only those are sorted.

mod digit;
mod frame;
mod keys;
mod narrow;
mod pass;
mod tile;

use std::ops::Range;

use digit::Digit;
pub(super) use keys::Keys;
pub(super) use narrow::Narrow;
use pass::Job;
pub(super) use pass::Pass;
use polyop_core::__private::flipped_bits;
use polyop_core::kernel::SortCall;
use polyop_core::{DType, Device, Result, Tensor};
use tile::{FEWEST_BITS, ITEMS, digit_bits};

use super::operands::Operands;
use super::{Spec, Walk};
use crate::ir::Ty;
use crate::launch::Queue;
use crate::parts::Record;

/// Runs a call of the stub `SORT`.
pub fn sort(queue: &dyn Queue, call: &SortCall<'_>) -> Result<()> {
    let (iter, ranks) = (call.iter(), call.ranks());
    super::check_dtypes(queue.limits(), iter)?;
    let ([values, indices, tensor], x) =
        ([0, 1, 2].map(|operand| iter.operands()[operand].data().addr()), &iter.operands()[2]);
    let (keys, argument) = (Keys::Ordered(x.dtype()), flipped_bits(x.dtype(), call.is_descending()) as usize);
    let (rows, len, bits) = (iter.numel(), x.squashed_len(), 8 * x.dtype().size());
    let sorter = Sorter {
        queue,
        device: iter.device(),
        name: "sort",
        keys,
        argument,
        bits,
        tensor,
        rows,
        pitch: len,
        carried: None,
    };
    sorter.rank(&Output { arrays: [values, indices], ranks, is_result: true })
}

/// The rows of a contiguous tensor, and how to order them.
#[derive(Clone, Copy)]
pub(super) struct Sorter<'a> {
    pub queue: &'a dyn Queue,
    pub device: &'a Device,
    pub name: &'static str,
    pub keys: Keys,
    pub argument: usize,
    /// The bits of a key that may be set.
    pub bits: usize,
    pub tensor: usize,
    pub rows: usize,
    /// The length of a row.
    pub pitch: usize,
    /// The address and the size of elements that lie as the tensor's do, and that serve as their tags. Only rows that are
    /// longer than a tile can have them.
    pub carried: Option<(usize, usize)>,
}

/// Keys, and the tags that say where in its row each came from.
pub(super) struct Pairs([Tensor; 2]);

impl Pairs {
    pub fn arrays(&self) -> [usize; 2] {
        self.0.each_ref().map(|array| array.as_ptr().addr())
    }

    pub fn output(&self, ranks: Range<usize>) -> Output {
        Output { arrays: self.arrays(), ranks, is_result: false }
    }
}

/// Where the items at some ranks of each row go: as values and indices if it `is_result`, and else as keys and tags.
#[derive(Clone)]
pub(super) struct Output {
    arrays: [usize; 2],
    ranks: Range<usize>,
    is_result: bool,
}

/// What a pass works on. Without keys and tags `from` an earlier pass, it reads the tensor.
#[derive(Clone, Copy)]
struct Round {
    from: Option<[usize; 2]>,
    len: usize,
    /// Where the digit starts. For rows that fit a tile, `shift` is instead where the key ends.
    shift: usize,
    pivots: usize,
}

impl Round {
    fn over(from: Option<[usize; 2]>, len: usize) -> Self {
        Self { from, len, shift: 0, pivots: 0 }
    }
}

impl Sorter<'_> {
    pub fn tile(&self) -> usize {
        self.queue.limits().threads * ITEMS
    }

    fn unwritten(&self, len: usize, dtype: DType) -> Result<Tensor> {
        // SAFETY: each kernel here writes what the next one uses, and no user sees it.
        unsafe { Tensor::unwritten(&[self.rows, len], dtype, self.device) }
    }

    /// Room for `len` items of each row.
    pub fn pairs(&self, len: usize) -> Result<Pairs> {
        Ok(Pairs([self.unwritten(len, self.key_dtype())?, self.unwritten(len, DType::U32)?]))
    }

    fn key_dtype(&self) -> DType {
        if self.keys.ty() == Ty::U64 { DType::U64 } else { DType::U32 }
    }

    /// Finds the wanted ranks of the tensor's rows.
    fn rank(&self, to: &Output) -> Result<()> {
        let (ranks, len) = (&to.ranks, self.pitch);
        if len <= self.tile() || ranks.len() > len / 4 || (ranks.start > 0 && ranks.len() > 1) {
            return self.sort(None, len, to);
        }
        if ranks.start == 0 && 4 * ITEMS * ranks.len() <= len {
            return self.sort(Some(self.candidates(ranks.len())?.arrays()), ITEMS * ranks.len(), to);
        }
        let kept = self.pairs(ranks.len())?;
        self.select(&kept.output(ranks.clone()))?;
        self.sort(Some(kept.arrays()), ranks.len(), &Output { ranks: 0..ranks.len(), ..to.clone() })
    }

    /// The items of the `count` groups with the least keys, in their order. A group is a thread's share of a tile.
    fn candidates(&self, count: usize) -> Result<Pairs> {
        let (groups, round) = (self.pitch.div_ceil(ITEMS), Round::over(None, self.pitch));
        let (least, [best, numbers]) = (self.pairs(groups)?, [self.pairs(count)?, self.pairs(count)?]);
        self.launch(Job::Least, round, 0, Some(&least.output(0..groups)))?;
        let of_keys = |tensor, dtype, bits, pitch| Sorter {
            keys: Keys::Ordered(dtype),
            argument: 0,
            bits,
            tensor,
            pitch,
            ..*self
        };
        of_keys(least.arrays()[0], self.key_dtype(), self.bits, groups).rank(&best.output(0..count))?;
        of_keys(best.arrays()[1], DType::U32, groups.ilog2() as usize + 1, count).sort(
            None,
            count,
            &numbers.output(0..count),
        )?;
        let (items, round) = (self.pairs(ITEMS * count)?, Round { len: ITEMS * count, ..round });
        self.launch(Job::Collect, round, numbers.arrays()[0], Some(&items.output(0..round.len))).map(|()| items)
    }

    /// Sorts rows of `len` items, which come from an earlier pass or else from the tensor.
    pub fn sort(&self, mut from: Option<[usize; 2]>, len: usize, to: &Output) -> Result<()> {
        let most = digit_bits(self.queue.limits());
        if len <= self.tile() {
            assert!(self.carried.is_none());
            return self.launch(
                Job::Rows,
                Round { shift: self.bits.next_multiple_of(most), ..Round::over(from, len) },
                0,
                Some(to),
            );
        }
        let rounds = self.bits.div_ceil(most).max(1);
        let mut shift = 0;
        let buffers = (1..rounds.min(3)).map(|_| self.pairs(len)).collect::<Result<Vec<_>>>()?;
        for number in 0..rounds {
            // With fewer digits a tile writes longer pieces, so the rounds share the bits evenly. The first has the fewest, since
            // it may read more than the others.
            let digit = Digit::Bits(((self.bits + number) / rounds).max(FEWEST_BITS) as u8);
            let round = Round { from, len, shift, pivots: 0 };
            let output = if number + 1 < rounds { buffers[number % 2].output(0..len) } else { to.clone() };
            let sums = self.count(digit, round)?;
            self.launch(Job::Move(digit), round, sums.as_ptr().addr(), Some(&output))?;
            (from, shift) = (Some(output.arrays), shift + digit.bits());
        }
        Ok(())
    }

    /// Keeps the first `k` items of each row, or the one at a given rank. They are not sorted, but equal ones keep their order.
    fn select(&self, to: &Output) -> Result<()> {
        let (mut pivots, tiles) =
            (Tensor::zeros([self.rows, 2], DType::U64, self.device)?, self.pitch.div_ceil(self.tile()));
        let whole = Round::over(None, self.pitch);
        let round = |shift, pivots: &Tensor| Round { shift, pivots: pivots.as_ptr().addr(), ..whole };
        for shift in (0..self.bits).step_by(8).rev() {
            let (sums, narrowed) =
                (self.count(Digit::ByteUnderPivot, round(shift, &pivots))?, self.unwritten(2, DType::U64)?);
            let mut record = Record::default();
            let addresses = record.list(Ty::U64, [&sums, &pivots, &narrowed].map(|array| array.as_ptr().addr()));
            let walk =
                Walk::Narrow(Narrow { addresses, numbers: record.list(Ty::U32, [tiles, shift, to.ranks.end - 1]) });
            Spec::named(self.name, DType::U64, walk, Operands::none()).launch(self.queue, &mut record, self.rows)?;
            pivots = narrowed;
        }
        let sums = self.count(Digit::Side, round(0, &pivots))?;
        self.launch(Job::Move(Digit::Side), round(0, &pivots), sums.as_ptr().addr(), Some(to))
    }

    /// For each digit, the running sums of its counts in the tiles.
    fn count(&self, digit: Digit, round: Round) -> Result<Tensor> {
        let (tiles, values) = (round.len.div_ceil(self.tile()), 1 << digit.bits());
        let room = || self.unwritten(tiles * values, DType::I32)?.reshape([self.rows, tiles, values]);
        let (counts, mut sums) = (room()?, room()?);
        self.launch(Job::Count(digit), round, counts.as_ptr().addr(), None)?;
        polyop_core::ops::cumsum_out(&counts, 1, &mut sums).map(|()| sums)
    }

    fn launch(
        &self,
        job: Job,
        Round { from, len, shift, pivots }: Round,
        counts: usize,
        to: Option<&Output>,
    ) -> Result<()> {
        let (split, blocks) = match job {
            Job::Rows => (self.tile() / len, self.rows.div_ceil(self.tile() / len)),
            _ => (len.div_ceil(self.tile()), self.rows * len.div_ceil(self.tile())),
        };
        let (Output { arrays, ranks, is_result }, mut record) =
            (to.cloned().unwrap_or(Output { arrays: [0; 2], ranks: 0..0, is_result: false }), Record::default());
        let (carried, tag_bytes) = self.carried.unwrap_or_default();
        let ([keys, tags], tag_bytes) = from.map_or(([0, carried], tag_bytes), |arrays| (arrays, 4));
        let pass = Pass {
            job,
            keys: self.keys,
            is_first: from.is_none(),
            is_last: is_result,
            tag_bytes: if matches!(job, Job::Move(_)) { tag_bytes as u8 } else { 0 },
            addresses: record.list(Ty::U64, [self.tensor, keys, tags, arrays[0], arrays[1], counts, pivots]),
            longs: record.list(Ty::U64, [self.argument, self.rows]),
            numbers: record.list(Ty::U32, [self.pitch, len, split, shift, ranks.start, ranks.len()]),
        };
        Spec::named(self.name, self.keys.dtype(), Walk::Sort(pass), Operands::none()).launch(
            self.queue,
            &mut record,
            blocks,
        )
    }
}
