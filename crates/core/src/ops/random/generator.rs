//! The state of a random stream.

use crate::error::{Result, ensure, error};

pub(super) const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
pub(super) const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
pub(super) const ROUNDS: usize = 10;
/// Counters are taken in groups of this many. See `docs/random.md` for how they map to elements.
pub(super) const GROUP: usize = 128;
/// The top bit of a position is kept for the second block that `f64` values need.
const POSITIONS: u64 = 1 << 63;
const MAGIC: &[u8; 8] = b"polyop\x00\x01";

/// A stream of random numbers (Philox4x32-10) and a position in it.
///
/// What it gives depends on its state alone: not on the device, SIMD level, layout or threads. A clone
/// repeats the same numbers; [`split`](Self::split) gives other ones. It is not for cryptography.
///
/// ```
/// # use polyop::prelude::*;
/// let mut generator = Generator::new(7);
/// let saved = generator.to_bytes();
/// let first = ops::randn([4], DType::F32, &Device::cpu(), &mut generator)?;
/// let again = ops::randn([4], DType::F32, &Device::best(), &mut Generator::from_bytes(&saved)?)?;
/// assert_eq!(first.to_vec::<f32>()?, again.to_vec::<f32>()?);
/// # Ok::<(), polyop::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generator {
    pub(super) key: u64,
    pub(super) stream: u64,
    pub(super) position: u64,
}

pub(super) fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..ROUNDS {
        let [a, b] = [0, 1].map(|i| halves(u64::from(MULTIPLIERS[i]) * u64::from(counter[2 * i])));
        counter = [b[1] ^ counter[1] ^ key[0], b[0], a[1] ^ counter[3] ^ key[1], a[0]];
        key = [0, 1].map(|i| key[i].wrapping_add(KEY_STEPS[i]));
    }
    counter
}

impl Generator {
    /// The stream of `seed`, at its start. It stays the same in every release.
    pub fn new(seed: u64) -> Self {
        Self { key: seed, stream: 0, position: 0 }
    }

    /// A stream that the operating system picks.
    pub fn from_os() -> Result<Self> {
        let random = || getrandom::u64().map_err(|cause| error!(Backend, "the system gave no random seed: {cause}"));
        Ok(Self { key: random()?, stream: random()?, position: 0 })
    }

    /// An independent stream, drawn from this one, which moves on.
    pub fn split(&mut self) -> Self {
        let ([a, b], [c, d]) = (halves(self.position), halves(self.stream));
        let words = philox([a, b, c, d], halves(self.key)).map(u64::from);
        self.position = self.after(1);
        Self { key: words[0] | words[1] << 32, stream: words[2] | words[3] << 32, position: 0 }
    }

    /// The position after `groups` more groups of counters.
    pub(super) fn after(&self, groups: usize) -> u64 {
        self.position.wrapping_add((groups as u64).wrapping_mul(GROUP as u64)) % POSITIONS
    }

    /// The state, for [`from_bytes`](Self::from_bytes) in this or any later release.
    pub fn to_bytes(&self) -> Vec<u8> {
        [*MAGIC, self.key.to_le_bytes(), self.stream.to_le_bytes(), self.position.to_le_bytes()].concat()
    }

    /// The generator that [`to_bytes`](Self::to_bytes) saved.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        ensure!(bytes.starts_with(&MAGIC[..7]), Argument, "these bytes are not a saved polyop generator");
        let version = bytes.get(7).copied().unwrap_or(1);
        ensure!(version == 1, Argument, "the generator was saved in format {version}, which needs a newer polyop");
        let (&[_, key, stream, position], []) = bytes.as_chunks() else {
            return Err(error!(Argument, "a saved generator has 32 bytes, but these are {}", bytes.len()));
        };
        let [key, stream, position] = [key, stream, position].map(u64::from_le_bytes);
        let valid = position < POSITIONS && position.is_multiple_of(GROUP as u64);
        ensure!(valid, Argument, "the saved generator is damaged: it cannot be at position {position}");
        Ok(Self { key, stream, position })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The vectors that Salmon, Moraes, Dror and Shaw publish with Random123.
    #[test]
    fn philox_gives_its_known_answers() {
        assert_eq!(philox([0; 4], [0; 2]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(philox([!0; 4], [!0; 2]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
        assert_eq!(
            philox([0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344], [0xa409_3822, 0x299f_31d0]),
            [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]
        );
    }
}
