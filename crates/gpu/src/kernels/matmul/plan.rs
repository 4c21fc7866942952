//! Chooses the tile of a product, and whether to split it, by an estimate of their time.

use super::CHAIN;
use crate::Limits;

/// The part of the result that a block computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tile {
    /// Its columns and rows.
    pub size: [usize; 2],
    /// Those of one thread. A small tile leaves some threads with nothing to do but to load.
    pub own: [usize; 2],
    /// The terms that pass through the block's memory at a time.
    pub depth: usize,
}

/// Each tile, with the cycles that one term takes it on a busy H200. They were chosen on the race's `matmul` group.
const TILES: [(Tile, usize); 6] = [
    (Tile { size: [128, 128], own: [8, 8], depth: 16 }, 183),
    (Tile { size: [64, 64], own: [4, 4], depth: 32 }, 56),
    (Tile { size: [32, 32], own: [4, 2], depth: 32 }, 20),
    (Tile { size: [64, 8], own: [4, 2], depth: 64 }, 18),
    (Tile { size: [64, 1], own: [4, 1], depth: 64 }, 16),
    (Tile { size: [32, 1], own: [4, 1], depth: 128 }, 8),
];
/// The processors of that GPU, and the cycles of a load and of a launch.
const PROCESSORS: usize = 132;
const LATENCY: usize = 1200;
const LAUNCH: usize = 8000;
/// The bytes of sums that a split writes and reads again in a cycle, and the most that it may have.
const BANDWIDTH: usize = 1000;
const SCRATCH: usize = 64 << 20;

impl Tile {
    /// The threads that compute.
    pub fn workers(self) -> usize {
        self.size[0] / self.own[0] * self.size[1] / self.own[1]
    }

    /// For the columns or the rows, how many elements of so many bytes share a cell of the block's memory.
    pub fn width(self, axis: usize, bytes: usize) -> usize {
        self.own[axis].min(16 / bytes)
    }

    /// The cells from one term to the next. It is odd, so that threads with different terms write different banks.
    pub fn pitch(self, axis: usize, bytes: usize) -> usize {
        (self.size[axis] / self.width(axis, bytes)) | 1
    }

    /// This tile, with its depth cut until two stages fit in shared memory. `None` if it needs too many threads or registers.
    fn fitted(mut self, limits: &Limits, bytes: usize) -> Option<Self> {
        let term: usize = (0..2).map(|axis| self.pitch(axis, bytes) * self.width(axis, bytes) * bytes).sum();
        self.depth = self.depth.min(1 << ((limits.shared_bytes - 4) / (2 * term)).ilog2());
        (self.workers() <= limits.threads && self.own[0] * self.own[1] * bytes <= 256).then_some(self)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    /// Without one, a thread takes an element.
    pub tile: Option<Tile>,
    pub is_split: bool,
}

impl Plan {
    pub fn new(limits: &Limits, [rows, columns, terms]: [usize; 3], batch: usize, bytes: usize) -> Self {
        let (chains, elements) = (terms.div_ceil(CHAIN), rows * columns * batch);
        let scratch = (elements * bytes).saturating_mul(chains);
        let cycles = |&(tile, busy, is_split): &(Option<Tile>, usize, bool)| {
            let (blocks, depth) = tile.map_or((elements.div_ceil(limits.threads), 4), |tile| {
                (columns.div_ceil(tile.size[0]) * rows.div_ceil(tile.size[1]) * batch, tile.depth)
            });
            let (blocks, terms, more) =
                if is_split { (blocks * chains, CHAIN, LAUNCH + scratch / BANDWIDTH) } else { (blocks, terms, 0) };
            // Blocks hide the time of each other's loads, if there are enough.
            let rounds = blocks.div_ceil(PROCESSORS);
            let term = (rounds * busy).max(LATENCY / depth);
            term.saturating_mul(terms.next_multiple_of(depth)).saturating_add(more + rounds * LATENCY / 4)
        };
        let tiles = TILES.iter().filter_map(|&(tile, busy)| Some((Some(tile.fitted(limits, bytes)?), busy)));
        let mut all: Vec<_> = tiles
            .chain([(None, 64)])
            .flat_map(|(tile, busy)| [false, true].map(|is_split| (tile, busy, is_split)))
            .collect();
        all.retain(|&(.., is_split)| !is_split || chains > 1 && scratch <= SCRATCH);
        let (tile, _, is_split) = all.into_iter().min_by_key(cycles).expect("a thread can take an element");
        Self { tile, is_split }
    }
}
