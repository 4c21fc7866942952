//! The copy from ordinary memory into a pinned buffer.

/// Copies past the processor's caches where it can, since only the GPU reads the buffer.
///
/// # Safety
/// `to` is aligned to 16 bytes, valid for as many bytes as `from` has, and apart from it.
pub(super) unsafe fn fill(from: &[u8], to: *mut u8) {
    #[cfg(target_arch = "x86_64")]
    let (from, to) = {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128};

        let (lines, rest) = from.as_chunks::<64>();
        // SAFETY: every x86-64 processor has these instructions, and a prefetch takes any address. The stores lie in
        // the caller's buffer, and the fence orders them before whatever follows.
        unsafe {
            for (index, line) in lines.iter().enumerate() {
                _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().wrapping_add(4096).cast());
                for at in [0, 16, 32, 48] {
                    _mm_stream_si128(to.add(64 * index + at).cast(), _mm_loadu_si128(line[at..].as_ptr().cast()));
                }
            }
            _mm_sfence();
        }
        (rest, to.wrapping_add(64 * lines.len()))
    };
    // SAFETY: the caller's contract.
    unsafe { to.copy_from_nonoverlapping(from.as_ptr(), from.len()) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn exactly_the_bytes_arrive_from_any_address() {
        let source: Vec<u8> = (1..=255).collect();
        for (start, len) in (0..17).flat_map(|start| (0..200).map(move |len| (start, len))) {
            let mut buffer = [0_u128; 16];
            // SAFETY: the buffer is aligned, and longer than the slice.
            unsafe { super::fill(&source[start..][..len], buffer.as_mut_ptr().cast()) };
            let bytes = buffer.map(u128::to_ne_bytes).concat();
            assert_eq!(bytes[..len], source[start..][..len]);
            assert!(bytes[len..].iter().all(|&byte| byte == 0));
        }
    }
}
