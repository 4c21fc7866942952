//! A few levels of the tree, which one thread combines in its registers.

use super::Kernel;
use crate::ir::{Builder, Value, Variable};

/// A power of two of neighbouring states.
pub(super) struct Node {
    pub states: Vec<Vec<Variable>>,
    /// Whether each exists, where the last ones may not. The first always does.
    pub masks: Option<Vec<Value>>,
}

impl Node {
    /// Runs `body` if it has state number `index`.
    pub fn with(&self, b: &mut Builder, index: usize, body: impl FnOnce(&mut Builder)) {
        match &self.masks {
            Some(masks) if index > 0 => b.when(masks[index], body),
            _ => body(b),
        }
    }

    fn gaps(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        (0..self.states.len().ilog2()).map(|level| 1 << level)
    }

    /// Its states together, in the order of a reduction.
    pub fn total(self, b: &mut Builder, kernel: &Kernel<'_>) -> Vec<Value> {
        for gap in self.gaps() {
            for (left, right) in (0..self.states.len()).step_by(2 * gap).map(|left| (left, left + gap)) {
                self.with(b, right, |b| combine(b, kernel, [left, right, left].map(|index| &self.states[index][..])));
            }
        }
        b.get_all(&self.states[0])
    }

    /// Makes each state but the last that of its row up to its end. The last one's belongs to the level above. `before`
    /// is the state of the row up to the node, unless that starts the row.
    pub fn scan(&self, b: &mut Builder, kernel: &Kernel<'_>, before: &[Variable], has_before: Value) {
        let len = self.states.len();
        let up = self.gaps().flat_map(|gap| (2 * gap..len).step_by(2 * gap).map(move |end| (end - gap, end)));
        let down = self.gaps().rev().flat_map(|gap| (gap..len).step_by(2 * gap).map(move |end| (end - gap, end)));
        for (start, end) in up.chain(down) {
            let own = &self.states[end - 1][..];
            self.with(b, end - 1, |b| match start {
                0 => b.when(has_before, |b| combine(b, kernel, [before, own, own])),
                _ => combine(b, kernel, [&self.states[start - 1], own, own]),
            });
        }
    }
}

fn combine(b: &mut Builder, kernel: &Kernel<'_>, [first, second, into]: [&[Variable]; 3]) {
    let [first, second] = [first, second].map(|state| b.get_all(state));
    let state = kernel.combined(b, [&first, &second]);
    b.set_all(into, &state);
}
