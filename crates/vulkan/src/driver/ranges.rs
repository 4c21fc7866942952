//! The free parts of one large buffer.

use std::collections::BTreeMap;

/// The length of each free range, by its start. No two of them touch.
#[derive(Debug)]
pub(super) struct Ranges {
    free: BTreeMap<usize, usize>,
    len: usize,
}

impl Ranges {
    pub fn new(len: usize) -> Self {
        Self { free: [(0, len)].into(), len }
    }

    /// The start of the first range that is long enough.
    pub fn take(&mut self, len: usize) -> Option<usize> {
        let (&start, &room) = self.free.iter().find(|&(_, &room)| room >= len)?;
        self.free.remove(&start);
        self.free.extend((room > len).then_some((start + len, room - len)));
        Some(start)
    }

    /// Frees a range, and says whether everything is free then.
    pub fn give(&mut self, start: usize, len: usize) -> bool {
        let end = start + len + self.free.remove(&(start + len)).unwrap_or(0);
        let before = self.free.range(..start).next_back().filter(|&(before, room)| before + room == start);
        let start = before.map_or(start, |(&before, _)| before);
        self.free.insert(start, end - start);
        end - start == self.len
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranges_never_overlap_and_join_again() {
        let (mut ranges, mut rng) = (super::Ranges::new(1000), fastrand::Rng::with_seed(0));
        let (mut is_used, mut held) = ([false; 1000], Vec::new());
        for _ in 0..20_000 {
            let len = rng.usize(1..200);
            if rng.bool() && !held.is_empty() {
                let (start, len) = held.swap_remove(rng.usize(..held.len()));
                is_used[start..][..len].fill(false);
                assert_eq!(ranges.give(start, len), held.is_empty());
            } else {
                let start = ranges.take(len);
                assert_eq!(start, is_used.windows(len).position(|window| !window.contains(&true)));
                held.extend(
                    start.map(|start| (start, len)).inspect(|&(start, len)| is_used[start..][..len].fill(true)),
                );
            }
        }
    }
}
