//! Sums of a number from each thread of a block.

use crate::ir::{Builder, Shared, Ty, Value};

/// The block's memory for such sums: a word for each subgroup.
#[derive(Clone, Copy)]
pub(crate) struct Prefix(Shared);

impl Prefix {
    pub fn new(b: &mut Builder) -> Self {
        Self(b.shared(Ty::U32, 1, b.limits.threads / b.limits.subgroup))
    }

    /// The sum of the earlier threads' words, and that of all. Every thread must come here, and pass a barrier before
    /// it comes again.
    pub fn sums(self, b: &mut Builder, own: Value) -> [Value; 2] {
        let (size, thread, zero) = (b.limits.subgroup, b.thread(), b.word(0));
        let (member, group) = (b.and(thread, size - 1), b.shr(thread, size.ilog2() as usize));
        let from_here_on = (0..size.ilog2()).map(|step| 1 << step).fold(own, |sum, distance| {
            let (is_inside, distance) = (b.lt(member, size - distance), b.word(distance));
            let later = b.shuffle_down(sum, distance);
            let later = b.select(is_inside, later, 0_usize);
            b.add(sum, later)
        });
        let is_first = b.eq(member, 0_usize);
        b.guarded(is_first, |b| b.store_cell(self.0, group, 0, &[from_here_on]));
        b.barrier();
        let [to_the_groups_end, total] = (0..self.0.len).fold([zero; 2], |[own, total], number| {
            let (word, is_own) = (b.load_cell(self.0, zero, number)[0], b.eq(group, number));
            let total = b.add(total, word);
            [b.select(is_own, total, own), total]
        });
        [b.sub(to_the_groups_end, from_here_on), total]
    }

    /// As [`sums`](Self::sums), for several words a thread: the sum of those before each, and that of all.
    pub fn each(self, b: &mut Builder, words: &[Value]) -> (Vec<Value>, Value) {
        let mut sum = b.word(0);
        let add = |&word: &Value| {
            let more = b.add(sum, word);
            std::mem::replace(&mut sum, more)
        };
        let within: Vec<_> = words.iter().map(add).collect();
        let [before, total] = self.sums(b, sum);
        (within.into_iter().map(|within| b.add(before, within)).collect(), total)
    }
}
