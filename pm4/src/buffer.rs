//! Memory that kernels read and write.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::allocation::Allocation;
use crate::error::{Error, Result};
use crate::gpu::Gpu;
use crate::lock;
use crate::queue::Job;
use crate::transfer::Transfers;
use crate::vm::{Placement, Usage};

const CLEARED_AT_ONCE: u64 = 8 << 20;

/// Where a buffer lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Memory {
    /// Video memory, the fastest for kernels. When it is full, the kernel uses system memory
    /// instead, except on [`Ring::Kfd`](crate::Ring::Kfd).
    Device,
    /// Cached system memory, the fastest for the CPU.
    Host,
}

/// Bytes at a fixed GPU address, followed by a gap of unmapped addresses.
///
/// It may be dropped at any time: batches that use it keep it alive.
#[derive(Debug)]
pub struct Buffer {
    pub(crate) allocation: Arc<Allocation>,
    size: u64,
    gpu: Arc<Gpu>,
    transfers: Arc<Mutex<Transfers>>,
}

impl Buffer {
    pub(crate) fn new(
        gpu: &Arc<Gpu>,
        transfers: &Arc<Mutex<Transfers>>,
        size: u64,
        memory: Memory,
    ) -> Result<Self> {
        let placement = match memory {
            Memory::Host => Placement::Host,
            Memory::Device if gpu.can_write_all_vram() => Placement::VisibleVram,
            Memory::Device => Placement::Vram,
        };
        // An empty buffer still has an address of its own.
        let allocation = Arc::new(gpu.allocate(size.max(1), placement, Usage::Data)?);
        let buffer = Self {
            allocation,
            size,
            gpu: Arc::clone(gpu),
            transfers: Arc::clone(transfers),
        };
        if !gpu.connection.vm.clears(buffer.allocation.placement()) {
            let zeros = vec![0; size.min(CLEARED_AT_ONCE) as usize];
            for offset in (0..size).step_by(CLEARED_AT_ONCE as usize) {
                buffer.write(
                    offset,
                    &zeros[..CLEARED_AT_ONCE.min(size - offset) as usize],
                )?;
            }
        }
        Ok(buffer)
    }

    /// The pointer that a kernel is given. It is aligned to a page.
    #[inline]
    pub fn address(&self) -> u64 {
        self.allocation.address()
    }

    /// Its size in bytes, as asked for.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether [`Self::write`] is a copy by the CPU, with no job.
    pub fn is_written_in_place(&self) -> bool {
        self.allocation.placement() != Placement::Vram
    }

    /// Whether [`Self::read`] is a copy by the CPU, with no job.
    pub fn is_read_in_place(&self) -> bool {
        self.allocation.placement() == Placement::Host
    }

    /// Stores `bytes` at `offset`, after all submitted work that uses the buffer.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.check_range(offset, bytes.len())?;
        if !self.is_written_in_place() {
            return lock(&self.transfers).upload(&self.gpu, &self.allocation, offset, bytes);
        }
        let _no_new_work = self.gpu.queue().turn();
        self.gpu.queue().wait(self.allocation.last_job())?;
        self.allocation.cpu().write(offset as usize, bytes);
        Ok(())
    }

    /// Fills `bytes` from `offset`, after all submitted work that uses the buffer.
    ///
    /// Fails with [`Error::DeviceLost`] if that work, or any before it, failed or faulted.
    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.check_range(offset, bytes.len())?;
        if !self.is_read_in_place() {
            return lock(&self.transfers).download(&self.gpu, &self.allocation, offset, bytes);
        }
        let _no_new_work = self.gpu.queue().turn();
        self.gpu.queue().check(self.allocation.last_job())?;
        self.allocation.cpu().read(offset as usize, bytes);
        Ok(())
    }

    /// Starts a copy of a range of bytes to the same range of another buffer, after all submitted
    /// work that uses either. If there is none, it runs beside the kernels that were submitted before.
    pub fn start_copy(&self, to: &Self, range: Range<u64>) -> Result<Job> {
        self.start_copy_to(range.clone(), to, range.start)
    }

    /// As [`Self::start_copy`], to any offset of the other buffer.
    pub fn start_copy_to(&self, range: Range<u64>, to: &Self, offset: u64) -> Result<Job> {
        let length = range.end.saturating_sub(range.start) as usize;
        self.check_range(range.start, length)?;
        to.check_range(offset, length)?;
        if Arc::ptr_eq(&self.allocation, &to.allocation) || !Arc::ptr_eq(&self.gpu, &to.gpu) {
            return Err(Error::InvalidArgument(
                "a copy needs two buffers of one device".into(),
            ));
        }
        let ends = [(&*self.allocation, range.start), (&*to.allocation, offset)];
        let job = lock(&self.transfers).start_copy(&self.gpu, ends, length)?;
        Ok(Job(job))
    }

    /// Has the command processor store `value` at `offset`, a multiple of 4. It runs no shader, so
    /// it shows whether packets are being executed at all.
    pub fn write_by_packet(&self, offset: u64, value: u32) -> Result<()> {
        self.check_range(offset, size_of::<u32>())?;
        if !offset.is_multiple_of(4) {
            return Err(Error::InvalidArgument(format!(
                "a packet cannot write at offset {offset}, which is not a multiple of 4"
            )));
        }
        let job = lock(&self.transfers).write_word(&self.gpu, &self.allocation, offset, value)?;
        self.gpu.queue().wait(job)
    }

    fn check_range(&self, offset: u64, length: usize) -> Result<()> {
        match offset.checked_add(length as u64) {
            Some(end) if end <= self.size => Ok(()),
            _ => Err(Error::InvalidArgument(format!(
                "{length} bytes at offset {offset} do not fit a buffer of {}",
                self.size
            ))),
        }
    }
}
