//! Searching sorted things in a kernel.

use crate::ir::{Builder, Ty, Value};

impl Builder {
    /// The first position from `low` on, and at most `high`, that is not `is_before`. Each step cuts the range into
    /// so many `parts`, and keeps one.
    pub(crate) fn search(
        &mut self,
        bounds: [Value; 2],
        parts: usize,
        is_before: impl Fn(&mut Self, Value) -> Value,
    ) -> Value {
        assert!(bounds[0].ty == Ty::U32);
        let variables = bounds.map(|bound| self.variable(bound));
        let is_open = |b: &mut Self| {
            let [low, high] = variables.map(|variable| b.get(variable));
            (b.lt(low, high), [low, high])
        };
        self.repeat(is_open, |b, [low, high]| {
            let (len, mut narrowed) = (b.sub(high, low), [low, high]);
            let probe = |part: usize| {
                let offset = b.mul_high(len, (part << 32) / parts);
                let position = b.add(low, offset);
                (position, is_before(b, position))
            };
            for (position, is_before) in (1..parts).map(probe).collect::<Vec<_>>() {
                let (next, lesser) = (b.add(position, 1_usize), b.min(position, narrowed[1]));
                narrowed = [b.select(is_before, next, narrowed[0]), b.select(is_before, narrowed[1], lesser)];
            }
            b.set_all(&variables, &narrowed);
        });
        self.get(variables[0])
    }
}
