//! Sums of a number from each thread of a block.

use crate::ir::{Builder, Shared, Ty, Value};

/// The threads whose numbers are summed together first.
const GROUP: usize = 16;

/// The block's memory for such sums: a word for each thread, and then one for each group.
#[derive(Clone, Copy)]
pub(crate) struct Prefix(Shared);

impl Prefix {
    pub fn new(b: &mut Builder) -> Self {
        Self(b.shared(Ty::U32, 1, b.limits.threads + b.limits.threads / GROUP))
    }

    /// The sum of the earlier threads' words, and that of all. Every thread must come here, and pass a barrier before
    /// it comes again.
    pub fn sums(self, b: &mut Builder, own: Value) -> [Value; 2] {
        let (threads, thread) = (b.limits.threads, b.thread());
        let (member, group) = (b.and(thread, GROUP - 1), b.shr(thread, GROUP.ilog2() as usize));
        b.store_cell(self.0, thread, 0, &[own]);
        b.barrier();
        let first = b.sub(thread, member);
        let [within, total] = self.add_up(b, first, GROUP, member);
        let is_first = b.eq(member, 0_usize);
        b.guarded(is_first, |b| b.store_cell(self.0, group, threads, &[total]));
        b.barrier();
        let first = b.word(threads);
        let [before, total] = self.add_up(b, first, threads / GROUP, group);
        [b.add(before, within), total]
    }

    /// Of `count` words from `first` on, the sum of those before number `own`, and that of all.
    fn add_up(self, b: &mut Builder, first: Value, count: usize, own: Value) -> [Value; 2] {
        (0..count).fold([b.word(0); 2], |[before, total], number| {
            let (word, is_own) = (b.load_cell(self.0, first, number)[0], b.eq(own, number));
            [b.select(is_own, total, before), b.add(total, word)]
        })
    }
}
