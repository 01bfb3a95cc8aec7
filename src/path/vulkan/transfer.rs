//! Copies between buffers, and between the host and memory that it cannot reach.

use std::collections::VecDeque;
use std::sync::Arc;

use ash::vk;

use super::buffer::Buffer;
use super::commands::{Commands, Stage};
use super::device::Device;
use crate::path::{HostAccess, Memory, PathError, check_range};

/// Large enough that a copy dwarfs its submission.
const STAGING_BYTES: usize = 8 << 20;
/// With this many copies unfinished, the next waits for the first.
const STARTED_COPIES: usize = 16;

pub struct Transfers {
    device: Arc<Device>,
    /// The one used longest ago first.
    commands: VecDeque<Commands>,
    staging: Option<Arc<Buffer>>,
}

impl Transfers {
    pub fn new(device: &Arc<Device>) -> Self {
        Self {
            device: device.clone(),
            commands: VecDeque::new(),
            staging: None,
        }
    }

    pub fn upload(&mut self, to: &Buffer, offset: usize, bytes: &[u8]) -> Result<(), PathError> {
        check_range(offset, bytes.len(), to.bytes)?;
        if to.reach >= HostAccess::Write {
            return to.with_bytes(|all| all[offset..][..bytes.len()].copy_from_slice(bytes));
        }
        let staging = self.staging()?;
        for (at, piece) in (offset..)
            .step_by(STAGING_BYTES)
            .zip(bytes.chunks(STAGING_BYTES))
        {
            self.upload(&staging, 0, piece)?;
            let copy = self.copy((&staging, 0), (to, at), piece.len())?;
            self.device.wait(copy)?;
        }
        Ok(())
    }

    pub fn download(
        &mut self,
        from: &Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), PathError> {
        check_range(offset, bytes.len(), from.bytes)?;
        if from.reach == HostAccess::ReadWrite {
            return from.with_bytes(|all| bytes.copy_from_slice(&all[offset..][..bytes.len()]));
        }
        let staging = self.staging()?;
        for (at, piece) in (offset..)
            .step_by(STAGING_BYTES)
            .zip(bytes.chunks_mut(STAGING_BYTES))
        {
            self.copy((from, at), (&staging, 0), piece.len())?;
            self.download(&staging, 0, piece)?;
        }
        Ok(())
    }

    fn staging(&mut self) -> Result<Arc<Buffer>, PathError> {
        let staging = match self.staging.take() {
            Some(staging) => staging,
            None => Arc::new(Buffer::new(&self.device, STAGING_BYTES, Memory::Host)?),
        };
        Ok(self.staging.insert(staging).clone())
    }

    /// Submits a copy between two buffers, and returns its number.
    pub fn copy(
        &mut self,
        (from, from_offset): (&Buffer, usize),
        (to, to_offset): (&Buffer, usize),
        bytes: usize,
    ) -> Result<u64, PathError> {
        check_range(from_offset, bytes, from.bytes)?;
        check_range(to_offset, bytes, to.bytes)?;
        let last_use = from.last_use().max(to.last_use());
        if bytes == 0 {
            return Ok(last_use);
        }
        let commands = self.next_commands()?;
        let region = vk::BufferCopy {
            src_offset: from_offset as u64,
            dst_offset: to_offset as u64,
            size: bytes as u64,
        };
        commands.record(|commands| {
            // SAFETY: the region is not empty, and lies within both buffers, which are not the same.
            unsafe { (commands.device).cmd_copy_buffer(commands.raw, from.raw, to.raw, &[region]) };
            if to.reach > HostAccess::None {
                commands.barrier(Stage::TRANSFER, Stage::HOST);
            }
        })?;
        // SAFETY: a buffer is not destroyed before its last use has ended.
        let number = unsafe { commands.submit(last_use) }?;
        from.mark_used_by(number);
        to.mark_used_by(number);
        Ok(number)
    }

    /// The oldest command buffer if it has run, or if no more may be made.
    fn next_commands(&mut self) -> Result<&mut Commands, PathError> {
        let is_full = self.commands.len() == STARTED_COPIES;
        let commands = match self
            .commands
            .pop_front_if(|oldest| is_full || oldest.is_idle())
        {
            Some(oldest) => oldest,
            None => Commands::new(&self.device)?,
        };
        Ok(self.commands.push_back_mut(commands))
    }
}
