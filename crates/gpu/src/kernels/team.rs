//! Combines the states of neighbouring threads in a tree: by shuffles within a subgroup, and through shared memory
//! between subgroups.

use crate::ir::{Builder, Value, Variable};

/// Combines another thread's state into the thread's own.
type Combine<'a> = dyn Fn(&mut Builder, &[Value]) + 'a;

/// Neighbouring threads of one block. All of the block's teams have one size, which is a power of two.
#[derive(Clone, Copy)]
pub(super) struct Team {
    pub size: Value,
    /// The thread's place in it.
    pub member: Value,
    /// How many members, from the first on, hold a state.
    pub holders: Value,
}

impl Team {
    /// Leaves the first member with the combination of all states. Every thread of the block must come here.
    pub fn combine(mut self, b: &mut Builder, state: &[Variable], combine: &Combine<'_>) {
        let (lanes, thread) = (b.limits.subgroup, b.thread());
        let (bits, first) = (lanes.ilog2() as usize, b.sub(thread, self.member));
        self.halve(b, state, combine);
        // At each further level, the team's first members take over the states that its subgroups are left with.
        for _ in 1..b.limits.threads.ilog2().div_ceil(bits as u32) {
            let rounded_up = b.add(self.holders, lanes - 1);
            (self.size, self.holders) = (b.shr(self.size, bits), b.shr(rounded_up, bits));
            let one = b.constant(self.size.ty, 1);
            let has_several = b.lt(one, self.size);
            b.when(has_several, |b| {
                let cells = b.shared(state[0].ty, 1, b.limits.threads / lanes * state.len());
                let (lane, subgroup, own) = (b.and(thread, lanes - 1), b.shr(thread, bits), b.get_all(state));
                let (leads, cell) = (b.eq(lane, 0_usize), b.mul(subgroup, state.len()));
                b.guarded(leads, |b| {
                    own.chunks(1).enumerate().for_each(|(word, part)| b.store_cell(cells, cell, word, part))
                });
                b.barrier();
                let whole_subgroups = b.max(self.size, lanes);
                let gathers = b.lt(self.member, whole_subgroups);
                b.when(gathers, |b| {
                    let (holds, first) = (b.lt(self.member, self.holders), b.shr(first, bits));
                    let subgroup = b.add(first, self.member);
                    let cell = b.mul(subgroup, state.len());
                    let theirs: Vec<_> =
                        b.guarded(holds, |b| (0..state.len()).map(|word| b.load_cell(cells, cell, word)[0]).collect());
                    b.set_all(state, &theirs);
                    self.halve(b, state, combine);
                });
            });
        }
    }

    /// Halves the team's stretch of each subgroup down to its first lane.
    fn halve(self, b: &mut Builder, state: &[Variable], combine: &Combine<'_>) {
        let width = b.min(self.size, b.limits.subgroup);
        let (half, last) = (b.shr(width, 1_usize), b.sub(width, 1_usize));
        let (distances, place) = (b.variable(half), b.and(self.member, last));
        let has_distance = |b: &mut Builder| {
            let distance = b.get(distances);
            (b.ne(distance, 0_usize), distance)
        };
        b.repeat(has_distance, |b, distance| {
            let more: Vec<_> = b.get_all(state).into_iter().map(|part| b.shuffle_down(part, distance)).collect();
            let partner = b.add(self.member, distance);
            let (partner_holds, is_lower) = (b.lt(partner, self.holders), b.lt(place, distance));
            let combines = b.and(partner_holds, is_lower);
            b.when(combines, |b| combine(b, &more));
            b.update(distances, |b, distance| b.shr(distance, 1_usize));
        });
    }
}
