//! The copy between ordinary memory and a pinned ring.

/// Copies past the processor's caches where it can. The GPU reaches a line that a core holds at less than half the
/// speed, and a store that first reads its line costs a download a third of its speed.
///
/// # Safety
/// Both are valid for `bytes`, and do not overlap.
pub(super) unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    let (from, to, bytes) = {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128};

        const PAGE: usize = 4096;
        /// The processor prefetches within each page by itself, so four pages at a time keep more reads under way.
        const BLOCK: usize = 4 * PAGE;
        let head = (to.addr().wrapping_neg() % 64).min(bytes);
        let end = bytes - (bytes - head) % BLOCK;
        // SAFETY: every x86-64 processor has these instructions, and a prefetch takes any address. The stores are
        // aligned and lie in the caller's memory, and the fence orders them before whatever follows.
        unsafe {
            to.copy_from_nonoverlapping(from, head);
            for block in (head..end).step_by(BLOCK) {
                for first in (block..block + PAGE).step_by(64) {
                    for line in [0, 1, 2, 3].map(|page| first + page * PAGE) {
                        _mm_prefetch::<_MM_HINT_T1>(from.wrapping_add(line + BLOCK).cast());
                        for at in [line, line + 16, line + 32, line + 48] {
                            _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
                        }
                    }
                }
            }
            _mm_sfence();
        }
        (from.wrapping_add(end), to.wrapping_add(end), bytes - end)
    };
    // SAFETY: the caller's contract.
    unsafe { to.copy_from_nonoverlapping(from, bytes) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn exactly_the_bytes_arrive_between_any_addresses() {
        let source: Vec<u8> = (1..=251).cycle().take(40_000).collect();
        for start in 0..65 {
            for len in [0, 1, 63, 64, 16_383, 16_384, 16_447, 16_448, 39_000] {
                let (mut buffer, from) = (vec![0; 40_000], &source[start % 7..][..len]);
                // SAFETY: the buffer has that many bytes after `start`.
                unsafe { super::copy(from.as_ptr(), buffer[start..].as_mut_ptr(), len) };
                assert_eq!(buffer, [&vec![0; start], from, &vec![0; 40_000 - start - len]].concat());
            }
        }
    }
}
