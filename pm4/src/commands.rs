//! A packet stream on its way to the GPU: the memory that holds it, and its submission.

use std::io::Write;

use crate::allocation::Allocation;
use crate::error::{Error, Result};
use crate::gpu::Gpu;
use crate::pm4::{Stream, list_submission};
use crate::sys::{IndirectBuffer, MAX_INDIRECT_BUFFERS};
use crate::vm::{Placement, Usage};

/// Reusable memory for one stream at a time.
#[derive(Debug, Default)]
pub(crate) struct CommandBuffer {
    memory: Option<Allocation>,
    buffers: [IndirectBuffer; MAX_INDIRECT_BUFFERS],
    count: usize,
    /// The stream as text, if the device dumps its submissions.
    listing: String,
}

impl CommandBuffer {
    /// Makes room for a stream of `size` bytes.
    pub fn reserve(&mut self, gpu: &Gpu, size: u64) -> Result<&mut Allocation> {
        if self.memory.as_ref().is_none_or(|held| held.size() < size) {
            let size = size.next_power_of_two();
            self.memory = Some(gpu.allocate(size, Placement::Host, Usage::Commands)?);
        }
        Ok(self.memory.as_mut().expect("just reserved"))
    }

    /// Copies in a finished stream, once the GPU is done with the one before.
    pub fn upload(&mut self, gpu: &Gpu, stream: &Stream) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(stream.words());
        let memory = self.reserve(gpu, bytes.len() as u64)?;
        gpu.queue().wait(memory.last_job())?;
        memory.cpu_mut().write(0, bytes);
        let start = memory.address();

        self.count = 0;
        for segment in stream.segments() {
            let address = start + 4 * segment.start as u64;
            self.buffers[self.count] = IndirectBuffer {
                address,
                dwords: segment.len() as u32,
            };
            self.count += 1;
        }
        if gpu.dump.is_some() {
            self.listing = list_submission(stream, start, gpu.info.chip, gpu.info.ring);
        }
        Ok(())
    }

    /// Submits what was last uploaded, which may touch `used` and the device's work page.
    pub fn submit<'a>(
        &'a self,
        gpu: &'a Gpu,
        used: impl IntoIterator<Item = &'a Allocation>,
    ) -> Result<u64> {
        let memory = self.memory.as_ref().expect("an uploaded stream");
        // The turn lasts until all is marked, or another thread could think the memory idle.
        let mut turn = gpu.queue().turn();
        if let Some(mut file) = gpu.dump.as_deref() {
            file.write_all(self.listing.as_bytes())
                .map_err(|error| Error::system("writing the PM4 dump", error))?;
        }
        let job = turn.submit(&self.buffers[..self.count])?;
        for allocation in used.into_iter().chain([memory, &gpu.work_page]) {
            allocation.mark_used_by(job);
        }
        Ok(job)
    }
}
