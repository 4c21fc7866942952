//! What one thread of a scatter does: it finds the updates of a place, combines them, and writes the result.

use polyop_core::DType;
use polyop_core::ops::Reduce;
use polyop_core::trace::Program;

use super::{CARRIED_TOGETHER, RUN, RUN_BITS, SOURCE, Segments, TO, Unit};
use crate::ir::{Builder, Space, Ty, Value, Variable};
use crate::kernels::bound::Bound;
use crate::parts::{Bits, Element, Faults};

/// The updates of a sum whose loads a thread starts at once, and twice as many if they are carried.
const LOADED_TOGETHER: usize = 8;
/// The parts that a search of the keys tells apart at each step, since each step waits for memory. Chosen on the
/// race's `index_add rows of 64`.
const SEARCHED_PARTS: usize = 4;
/// How far a thread first looks for the end of a segment, where places have several updates each.
const FIRST_STEP: usize = 32;

/// A thread's view of one element of the plan.
pub(super) struct Line<'a> {
    pub template: &'a Segments,
    pub bound: &'a Bound<'a>,
    pub faults: Faults,
    /// The addresses of its sorted keys and tags, and of its first state.
    pub keys: Value,
    pub tags: Value,
    pub states: Value,
    /// The address and the squashed stride of the destination, and of the source.
    pub to: [Value; 2],
    pub source: [Value; 2],
    pub elements: Value,
    pub updates: Value,
}

/// The stages of the reduction.
pub(super) struct Stages {
    pub fold: Program,
    pub combine: Program,
}

impl Line<'_> {
    pub fn dtype(&self, operand: usize) -> DType {
        self.bound.operands.tensors[operand].dtype
    }

    fn key(&self, b: &mut Builder, position: Value) -> Value {
        let (ty, bytes) = (self.template.key, self.template.key.bits() / 8);
        let address = b.address(self.keys, position, bytes);
        b.load(Space::ReadOnly, ty, address, 0, bytes)[0]
    }

    /// The address of element number `index` in the squashed dimension of an operand.
    fn address(&self, b: &mut Builder, operand: usize, index: Value) -> Value {
        let ([start, stride], index) = (if operand == TO { self.to } else { self.source }, b.convert(Ty::U64, index));
        let offset = b.mul(index, stride);
        b.address(start, offset, self.dtype(operand).size())
    }

    /// The address of the value of a sorted update.
    pub fn update(&self, b: &mut Builder, position: Value) -> Value {
        let tag = b.address(self.tags, position, 4);
        if self.template.carries {
            return tag;
        }
        let tag = b.load(Space::ReadOnly, Ty::U32, tag, 0, 4)[0];
        self.address(b, SOURCE, tag)
    }

    /// The first position from `low` on, and at most `high`, whose key is not `is_before`.
    fn search(&self, b: &mut Builder, bounds: [Value; 2], is_before: impl Fn(&mut Builder, Value) -> Value) -> Value {
        b.search(bounds, SEARCHED_PARTS, |b, position| {
            let key = self.key(b, position);
            is_before(b, key)
        })
    }

    /// The end of the segment of `key`, from its start. Most segments are short, so the steps start small and double.
    fn end(&self, b: &mut Builder, start: Value, key: Value) -> Value {
        let first = [0, if self.template.unit == Unit::Place { FIRST_STEP } else { 1 }].map(|step| b.word(step));
        let ([known, step], left) = (first.map(|step| b.variable(step)), b.sub(self.updates, start));
        let is_within = |b: &mut Builder| {
            let step = b.get(step);
            let (exists, position) = (b.lt(step, left), b.add(start, step));
            let own = b.guarded(exists, |b| self.key(b, position));
            let is_same = b.eq(own, key);
            (b.and(exists, is_same), step)
        };
        b.repeat(is_within, |b, short| {
            let long = b.add(short, short);
            b.set_all(&[known, step], &[short, long]);
        });
        let step = b.get(step);
        let bounds = [b.get(known), b.min(step, left)].map(|step| b.add(start, step));
        self.search(b, bounds, |b, own| b.eq(own, key))
    }

    /// Gives `write` the address of the thread's place, and where its segment starts and ends, if it has one.
    pub fn segment(&self, b: &mut Builder, unit: Value, write: impl FnOnce(&mut Builder, Value, [Value; 2])) {
        let (key, start, has_one) = if self.template.unit == Unit::Place {
            let (key, zero, last) = (b.convert(self.template.key, unit), b.word(0), b.sub(self.updates, 1_usize));
            let start = self.search(b, [zero, last], |b, own| b.lt(own, key));
            let own = self.key(b, start);
            (key, start, b.eq(own, key))
        } else {
            let (key, is_first, before) = (self.key(b, unit), b.eq(unit, 0_usize), b.max(unit, 1_usize));
            let before = b.sub(before, 1_usize);
            let earlier = self.key(b, before);
            let differs = b.ne(earlier, key);
            (key, unit, b.or(is_first, differs))
        };
        b.when(has_one, |b| {
            let (to, end) = (self.address(b, TO, key), self.end(b, start, key));
            write(b, to, [start, end]);
        });
    }

    /// The addresses of the words of the state of a whole run at a level, from the position at which it starts.
    fn state(&self, b: &mut Builder, stages: &Stages, level: Value, start: Value) -> Vec<Value> {
        let (window, lowest) = (b.shr(start, level), b.word(RUN_BITS));
        let number = b.variable(window);
        b.count([lowest, level], RUN_BITS, |b, lower| {
            let windows = b.shr(self.updates, lower);
            b.update(number, |b, number| b.add(number, windows));
        });
        let (words, number) = (stages.combine.outputs[0].len(), b.get(number));
        let [number, elements] = [number, self.elements].map(|value| b.convert(Ty::U64, value));
        let address = |word: usize| {
            let row = b.mul_add(number, words, word);
            let offset = b.mul(row, elements);
            b.address(self.states, offset, self.template.word().bits() / 8)
        };
        (0..words).map(address).collect()
    }

    fn load(&self, b: &mut Builder, operand: usize, address: Value) -> Bits {
        b.load_bits(if operand == TO { Space::Global } else { Space::ReadOnly }, address, 0, self.dtype(operand), 1)
    }

    fn fold(&self, b: &mut Builder, stages: &Stages, bits: &Bits) -> Vec<Value> {
        let value = b.unpack(bits).remove(0);
        let value: Element = b.cast(&value, self.template.compute);
        b.run(&stages.fold, &[value, Vec::new(), Vec::new()], self.faults).remove(0)
    }

    fn combine(&self, b: &mut Builder, stages: &Stages, first: Vec<Value>, second: Vec<Value>) -> Vec<Value> {
        b.run(&stages.combine, &[Vec::new(), first, second], self.faults).remove(0)
    }

    /// Loads so many neighbouring updates in one access, from a multiple of that number on. Those past `end` may be any.
    fn load_updates(&self, b: &mut Builder, position: Value, end: Value, count: usize) -> Vec<Bits> {
        if count == 1 {
            let last = b.sub(end, 1_usize);
            let position = b.min(position, last);
            let address = self.update(b, position);
            return vec![self.load(b, SOURCE, address)];
        }
        let (exists, address) = (b.lt(position, end), self.update(b, position));
        let words = b.guarded(exists, |b| b.load(Space::ReadOnly, Ty::U32, address, 0, 4 * count));
        words.into_iter().map(|word| Bits { words: vec![word], dtype: self.dtype(SOURCE), count: 1 }).collect()
    }

    /// Combines the items from `start` to `end` from left to right into `state`.
    /// At level 0 they are updates, and above it whole runs.
    fn chain(&self, b: &mut Builder, stages: &Stages, level: Value, [start, end]: [Value; 2], state: &[Variable]) {
        let (one, is_lowest, word) = (b.word(1), b.eq(level, 0_usize), self.template.word());
        let (step, is_upper) = (b.shl(one, level), b.not(is_lowest));
        let take = |b: &mut Builder, own: Vec<Value>, is_later: Option<Value>| {
            let earlier = b.get_all(state);
            let both = self.combine(b, stages, earlier, own.clone());
            let pick = |(both, own)| is_later.map_or(both, |is_later| b.select(is_later, both, own));
            let next: Vec<_> = both.into_iter().zip(own).map(pick).collect();
            b.set_all(state, &next);
        };
        let (together, access) = match self.template.reduce {
            Some(Reduce::Sum) if self.template.carries => (2 * LOADED_TOGETHER, CARRIED_TOGETHER),
            Some(Reduce::Sum) => (LOADED_TOGETHER, 1),
            _ => (1, 1),
        };
        b.when(is_lowest, |b| {
            let aligned = b.and(start, u32::MAX as usize - (access - 1));
            b.count([aligned, end], together, |b, first| {
                let positions: Vec<_> = (0..together).map(|turn| b.add(first, turn)).collect();
                let load = |&position: &Value| self.load_updates(b, position, end, access);
                let loaded: Vec<_> = positions.iter().step_by(access).flat_map(load).collect();
                for (turn, (position, bits)) in positions.into_iter().zip(loaded).enumerate() {
                    let (own, has_begun, has_not_ended) =
                        (self.fold(b, stages, &bits), b.le(start, position), b.lt(position, end));
                    // Only the first access can hold the start.
                    let exists = if turn + 1 < access { b.and(has_begun, has_not_ended) } else { has_not_ended };
                    let is_later = (turn < access).then(|| b.ne(position, start));
                    b.when(exists, |b| take(b, own, is_later));
                }
            });
        });
        b.when(is_upper, |b| {
            b.count([start, end], step, |b, position| {
                let (addresses, is_later) = (self.state(b, stages, level, position), b.ne(position, start));
                let load = |address| b.load(Space::Global, word, address, 0, word.bits() / 8)[0];
                let own = addresses.into_iter().map(load).collect();
                take(b, own, Some(is_later));
            });
        });
    }

    fn new_state(&self, b: &mut Builder, stages: &Stages) -> Vec<Variable> {
        let zero = b.constant(self.template.word(), 0);
        b.variables(&vec![zero; stages.combine.outputs[0].len()])
    }

    /// Keeps the state of the whole run that starts in a window, if one does. It covers the window's last position.
    pub fn window(&self, b: &mut Builder, stages: &Stages, window: Value, level: Value) {
        let (one, zero, first) = (b.word(1), b.word(0), b.shl(window, level));
        let size = b.shl(one, level);
        let mask = b.sub(size, 1_usize);
        let last = b.add(first, mask);
        // Such a run reaches half its length to one side, which spares short segments the search for their start. Only
        // one that began before the window needs a long search.
        let (key, half, greatest) = (self.key(b, last), b.shr(size, 1_usize), b.sub(self.updates, 1_usize));
        let (before, after) = (b.sub(last, half), b.add(last, half));
        let earlier = b.max(first, 1_usize);
        let [has_begun, before, after] = [b.sub(earlier, 1_usize), before, b.min(after, greatest)].map(|position| {
            let own = self.key(b, position);
            b.eq(own, key)
        });
        let (is_long, bound) = (b.or(before, after), b.select(has_begun, zero, first));
        let lowest = b.select(is_long, bound, last);
        let segment = self.search(b, [lowest, last], |b, own| b.lt(own, key));
        let within = b.and(segment, mask);
        let start = b.add(first, within);
        let (final_one, end) = (b.add(start, mask), b.add(start, size));
        let exists = b.lt(final_one, self.updates);
        let own = b.guarded(exists, |b| self.key(b, final_one));
        let is_same = b.eq(own, key);
        let is_whole = b.and(exists, is_same);
        b.when(is_whole, |b| {
            let (state, lower) = (self.new_state(b, stages), b.sub(level, RUN_BITS));
            self.chain(b, stages, lower, [start, end], &state);
            for (address, word) in self.state(b, stages, level, start).into_iter().zip(b.get_all(&state)) {
                b.store(address, 0, word.ty.bits() / 8, &[word]);
            }
        });
    }

    /// Combines a segment, from what is left over at its end up through the levels, and writes its place.
    pub fn reduce(&self, b: &mut Builder, (stages, finish): (&Stages, &Program), to: Value, [start, end]: [Value; 2]) {
        let ([total, part], zero, len) = ([(); 2].map(|()| self.new_state(b, stages)), b.word(0), b.sub(end, start));
        let (level, rest) = (b.variable(zero), b.variable(end));
        let has_more = |b: &mut Builder| {
            let rest = b.get(rest);
            (b.lt(start, rest), rest)
        };
        b.repeat(has_more, |b, own_end| {
            let own_level = b.get(level);
            let items = b.shr(len, own_level);
            let left_over = b.and(items, RUN - 1);
            let span = b.shl(left_over, own_level);
            let (own_start, has_some, has_later) = (b.sub(own_end, span), b.ne(span, 0_usize), b.ne(own_end, end));
            b.when(has_some, |b| {
                self.chain(b, stages, own_level, [own_start, own_end], &part);
                let (own, later) = (b.get_all(&part), b.get_all(&total));
                let both = self.combine(b, stages, own.clone(), later);
                let next: Vec<_> =
                    both.into_iter().zip(own).map(|(both, own)| b.select(has_later, both, own)).collect();
                b.set_all(&total, &next);
            });
            let next_level = b.add(own_level, RUN_BITS);
            b.set_all(&[level, rest], &[next_level, own_start]);
        });
        let mut state = b.get_all(&total);
        if self.template.includes_self {
            let own = self.load(b, TO, to);
            let own = self.fold(b, stages, &own);
            state = self.combine(b, stages, own, state);
        }
        let result = b.run(finish, &[Vec::new(), state, Vec::new()], self.faults).remove(0);
        let typed: Vec<_> = result.iter().map(|part| part.read_as(Ty::of(self.template.compute))).collect();
        let value = b.cast(&typed, self.dtype(TO));
        let bits = b.pack(&[value], self.dtype(TO));
        b.store_bits(Space::Global, to, 0, &bits);
    }
}
