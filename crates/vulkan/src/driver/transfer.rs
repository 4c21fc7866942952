//! Copies between the host and the device, through a ring of host memory that the device can reach.

use std::sync::Arc;

use ash::vk;
use polyop_core::Result;

use super::commands::Commands;
use super::context::{Buffer, Context, Residence};

/// The host fills or empties one part of the ring while the device works on another.
const PARTS: usize = 4;
const PART_BYTES: usize = 2 << 20;

/// A buffer and an offset in it.
pub(super) type Spot = (vk::Buffer, u64);

pub(super) struct Staging {
    buffer: Buffer,
    /// The last batch that uses each part.
    batches: [u64; PARTS],
    part: usize,
    /// The bytes of that part that have been handed out.
    used: usize,
}

impl Staging {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        Ok(Self {
            buffer: Buffer::new(context, PARTS * PART_BYTES, Residence::Host)?,
            batches: [0; PARTS],
            part: 0,
            used: 0,
        })
    }

    /// The offset of at most a part's bytes that nothing uses, for the next command.
    fn reserve(&mut self, commands: &mut Commands, bytes: usize) -> Result<usize> {
        if self.used + bytes > PART_BYTES {
            (self.part, self.used) = ((self.part + 1) % PARTS, 0);
            commands.submit()?;
            commands.wait(self.batches[self.part])?;
        }
        let offset = self.part * PART_BYTES + self.used;
        (self.batches[self.part], self.used) = (commands.batch(), self.used + bytes.next_multiple_of(64));
        Ok(offset)
    }

    /// # Safety
    /// `to` has room for the bytes.
    pub unsafe fn upload(&mut self, commands: &mut Commands, from: &[u8], to: Spot) -> Result<()> {
        for (start, piece) in (to.1..).step_by(PART_BYTES).zip(from.chunks(PART_BYTES)) {
            let offset = self.reserve(commands, piece.len())?;
            // SAFETY: the reserved bytes lie in the mapping, and the caller vouches for the destination.
            unsafe {
                self.buffer.mapped.add(offset).copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                copy(commands, (self.buffer.handle, offset as u64), (to.0, start), piece.len())?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// `from` and `to` each have that many bytes.
    pub unsafe fn download(&mut self, commands: &mut Commands, from: Spot, to: *mut u8, bytes: usize) -> Result<()> {
        let mut running = None;
        // Each piece is read while the next is on its way.
        for start in (0..bytes).step_by(PART_BYTES).map(Some).chain([None]) {
            let ask = |start: usize| {
                let len = PART_BYTES.min(bytes - start);
                let offset = self.reserve(commands, len)?;
                // SAFETY: the reserved bytes lie in the buffer, and the caller vouches for the source.
                unsafe { copy(commands, (from.0, from.1 + start as u64), (self.buffer.handle, offset as u64), len)? };
                commands.submit().map(|batch| (batch, offset, start, len))
            };
            if let Some((batch, offset, start, len)) = std::mem::replace(&mut running, start.map(ask).transpose()?) {
                commands.wait(batch)?;
                // SAFETY: the device has written those bytes, and the caller vouches for the destination.
                unsafe { to.add(start).copy_from_nonoverlapping(self.buffer.mapped.add(offset), len) };
            }
        }
        Ok(())
    }
}

/// # Safety
/// Both spots have that many bytes, until the copy has run.
unsafe fn copy(commands: &mut Commands, from: Spot, to: Spot, bytes: usize) -> Result<()> {
    let region = [vk::BufferCopy { src_offset: from.1, dst_offset: to.1, size: bytes as u64 }];
    // SAFETY: passed on to the caller.
    commands.record(vk::PipelineStageFlags::TRANSFER, 0, |device, buffer| unsafe {
        device.cmd_copy_buffer(buffer, from.0, to.0, &region)
    })
}
