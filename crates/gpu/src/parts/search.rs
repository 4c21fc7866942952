//! Binary search in a kernel.

use crate::ir::{Builder, Value};

impl Builder {
    /// The first position from `low` on, and at most `high`, that is not `is_before`.
    pub(crate) fn bisect(&mut self, bounds: [Value; 2], is_before: impl Fn(&mut Self, Value) -> Value) -> Value {
        let variables = bounds.map(|bound| self.variable(bound));
        let is_open = |b: &mut Self| {
            let [low, high] = variables.map(|variable| b.get(variable));
            (b.lt(low, high), [low, high])
        };
        self.repeat(is_open, |b, [low, high]| {
            let sum = b.add(low, high);
            let middle = b.shr(sum, 1_usize);
            let (is_before, next) = (is_before(b, middle), b.add(middle, 1_usize));
            let narrowed = [b.select(is_before, next, low), b.select(is_before, high, middle)];
            b.set_all(&variables, &narrowed);
        });
        self.get(variables[0])
    }
}
