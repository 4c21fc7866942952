//! How the threads that [hold](super::held) a row find its state together. They are a *team*: a power of two of
//! neighbours, of which the first are *members* with a share of the row.

use polyop_core::kernel::Stage;

use crate::ir::{Builder, Shared, Ty, Value, Variable};
use crate::kernels::Entry;
use crate::parts::Element;

/// A thread's view of its team.
pub(super) struct Team {
    pub size: Value,
    pub members: Value,
    /// The thread's number in it.
    pub number: Value,
    pub has_row: Value,
}

impl Team {
    /// Gives `apply` the row's values, in each thread where `is_member` is set. There `fold` gives the state of its share.
    pub fn reduce(
        &self,
        b: &mut Builder,
        entry: &Entry<'_>,
        is_member: Value,
        fold: impl FnOnce(&mut Builder) -> Vec<Value>,
        apply: impl FnOnce(&mut Builder, &[Element]),
    ) {
        let [combine, finish] = [Stage::Combine, Stage::Finish].map(|stage| (entry.trace)(Some(stage)));
        let word = if finish.bits == 32 { Ty::U32 } else { Ty::U64 };
        let (words, parts, zero) = (combine.outputs[0].len(), finish.outputs.concat().len(), b.constant(word, 0));
        let (state, cells) = (b.variables(&vec![zero; words]), b.shared(word, 1, words.max(parts) * b.limits.threads));
        b.when(is_member, |b| {
            let own = fold(b);
            b.set_all(&state, &own);
        });
        self.gather(b, &state, cells, |b, states| entry.run(b, &combine, states).remove(0));

        let (thread, is_first, mut values) = (b.thread(), b.eq(self.number, 0_usize), Vec::new());
        let leads = b.and(self.has_row, is_first);
        b.when(leads, |b| {
            let state = b.get_all(&state);
            values = entry.run(b, &finish, &[state]);
            let words = to_words(b, &values, word);
            write(b, cells, thread, &words);
        });
        let (subgroup, leader) = (b.word(b.limits.subgroup), b.sub(thread, self.number));
        let is_wide = b.lt(subgroup, self.size);
        b.subgroup_barrier();
        b.when(is_wide, Builder::barrier);
        b.when(is_member, |b| {
            let words = read(b, cells, leader, parts);
            let values = from_words(b, words, &values);
            apply(b, &values);
        });
    }

    /// Combines the members' states in pairs, until the first has the row's. Each other member hands its state on once: by
    /// a shuffle within a subgroup, and else through its cells.
    fn gather(
        &self,
        b: &mut Builder,
        state: &[Variable],
        cells: Shared,
        combine: impl FnOnce(&mut Builder, &[Element]) -> Vec<Value>,
    ) {
        let (one, thread, subgroup) = (b.word(1), b.thread(), b.word(b.limits.subgroup));
        let next_gap = b.variable(one);
        let goes_on = |b: &mut Builder| {
            let gap = b.get(next_gap);
            (b.lt(gap, self.members), gap)
        };
        b.repeat(goes_on, |b, gap| {
            let (own, span, other) = (b.get_all(state), b.add(gap, gap), b.add(self.number, gap));
            let below = b.sub(span, 1_usize);
            let offset = b.and(self.number, below);
            let (is_first, has_other) = (b.eq(offset, 0_usize), b.lt(other, self.members));
            let is_pair = b.and(is_first, has_other);
            let takes = b.and(is_pair, self.has_row);
            let shuffled: Vec<_> = own.iter().map(|&word| b.shuffle_down(word, gap)).collect();
            let (others, is_far) = (b.variables(&shuffled), b.le(subgroup, gap));
            b.when(is_far, |b| {
                let (gives, giver) = (b.eq(offset, gap), b.add(thread, gap));
                b.guarded(gives, |b| write(b, cells, thread, &own));
                b.barrier();
                let words = b.guarded(takes, |b| read(b, cells, giver, own.len()));
                b.set_all(&others, &words);
            });
            b.when(takes, |b| {
                let states = [own, b.get_all(&others)];
                let both = combine(b, &states);
                b.set_all(state, &both);
            });
            b.set(next_gap, span);
        });
    }
}

/// Each thread has a cell for each word.
fn write(b: &mut Builder, cells: Shared, thread: Value, words: &[Value]) {
    (0..).zip(words).for_each(|(index, &word)| b.store_cell(cells, thread, index * b.limits.threads, &[word]));
}

fn read(b: &mut Builder, cells: Shared, thread: Value, words: usize) -> Vec<Value> {
    (0..words).map(|index| b.load_cell(cells, thread, index * b.limits.threads)[0]).collect()
}

/// A row's values, as shared memory holds them.
pub(super) fn to_words(b: &mut Builder, values: &[Element], word: Ty) -> Vec<Value> {
    let one = b.constant(word, 1);
    let to_word = |&part: &Value| if part.ty == Ty::Mask { b.select(part, one, 0_usize) } else { part.read_as(word) };
    values.iter().flatten().map(to_word).collect()
}

/// The other way, for values with the types of `like`.
pub(super) fn from_words(b: &mut Builder, words: Vec<Value>, like: &[Element]) -> Vec<Element> {
    let mut words = words.into_iter();
    let mut part = |like: &Value| match words.next().expect("each part was stored") {
        word if like.ty == Ty::Mask => b.ne(word, 0_usize),
        word => word,
    };
    like.iter().map(|parts| parts.iter().map(&mut part).collect()).collect()
}
