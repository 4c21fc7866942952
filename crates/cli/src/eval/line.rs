//! Reading a line that may be too long to keep.

use std::io::{self, BufRead, Read};

use anyhow::{Result, anyhow};

use super::room;

/// The longest line, in bytes, with its end.
const MAX_BYTES: usize = 1 << 30;
/// How much is read after each request for memory. It divides [`MAX_BYTES`].
const PIECE: usize = 1 << 16;

/// The next line, or why it was skipped. `None` at the end of the input.
pub fn read(input: &mut impl BufRead) -> io::Result<Option<Result<Vec<u8>>>> {
    let mut line = Vec::new();
    loop {
        let has_room = match line.len() {
            MAX_BYTES => Err(anyhow!("the request is longer than the limit of {MAX_BYTES} bytes")),
            _ => room::reserve(&mut line, PIECE),
        };
        if let Err(error) = has_room {
            let skipped = input.skip_until(b'\n')?;
            return Ok((line.len() + skipped > 0).then_some(Err(error)));
        }
        if input.by_ref().take(PIECE as u64).read_until(b'\n', &mut line)? < PIECE || line.ends_with(b"\n") {
            line.shrink_to_fit();
            return Ok((!line.is_empty()).then_some(Ok(line)));
        }
    }
}
