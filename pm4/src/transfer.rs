//! Small jobs that the command processor does alone: above all, copies to and from video memory
//! through a staging buffer.

use std::collections::VecDeque;

use crate::allocation::Allocation;
use crate::commands::CommandBuffer;
use crate::error::Result;
use crate::gpu::Gpu;
use crate::pm4::Stream;
use crate::vm::{Placement, Usage};

/// The most that one job copies: tens of milliseconds even over one PCIe lane, far from the watchdog.
const MAX_PIECE: usize = 8 << 20;
const LEAST_STAGING: usize = 4 << 10;
/// The same for copies that nobody waits for, so that few jobs make a large one: a quarter of a second.
const MAX_STARTED_PIECE: usize = 64 << 20;
/// Holds the packets of such a piece on any chip.
const STARTED_COMMAND_BYTES: u64 = 64 << 10;
/// With this many of them unfinished, the next waits for the first.
const STARTED_COPIES: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct Transfers {
    errand: Errand,
    staging: Option<Allocation>,
    /// For copies that nobody waits for, the one used longest ago first.
    started: VecDeque<Errand>,
}

/// Memory for a stream that is recorded, submitted once and forgotten.
#[derive(Debug, Default)]
struct Errand {
    stream: Stream,
    commands: CommandBuffer,
}

impl Errand {
    fn run(
        &mut self,
        gpu: &Gpu,
        used: &[&Allocation],
        record: impl FnOnce(&mut Stream),
    ) -> Result<u64> {
        self.stream.clear();
        record(&mut self.stream);
        self.stream.pad();
        self.commands.upload(gpu, &self.stream)?;
        self.commands.submit(gpu, used.iter().copied())
    }

    fn copy(
        &mut self,
        gpu: &Gpu,
        from: (&Allocation, u64),
        to: (&Allocation, u64),
        bytes: usize,
    ) -> Result<u64> {
        let last_use = from.0.last_job().max(to.0.last_job());
        self.run(gpu, &[from.0, to.0], |stream| {
            if gpu.queue().has_ended(last_use) {
                gpu.target.begin_beside_shaders(stream);
            } else {
                gpu.target.begin(stream);
            }
            gpu.target.copy(
                stream,
                from.0.address() + from.1,
                to.0.address() + to.1,
                bytes,
            );
        })
    }
}

impl Transfers {
    /// Returns once the bytes are in place, so that the copy is never charged to the next job's time.
    pub fn upload(
        &mut self,
        gpu: &Gpu,
        target: &Allocation,
        offset: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let staging = idle_staging(&mut self.staging, gpu, bytes.len())?;
        for (piece, offset) in bytes.chunks(MAX_PIECE).zip((offset..).step_by(MAX_PIECE)) {
            staging.cpu_mut().write(0, piece);
            let job = self
                .errand
                .copy(gpu, (staging, 0), (target, offset), piece.len())?;
            gpu.queue().wait(job)?;
        }
        Ok(())
    }

    pub fn download(
        &mut self,
        gpu: &Gpu,
        source: &Allocation,
        offset: u64,
        bytes: &mut [u8],
    ) -> Result<()> {
        let staging = idle_staging(&mut self.staging, gpu, bytes.len())?;
        for (piece, offset) in bytes
            .chunks_mut(MAX_PIECE)
            .zip((offset..).step_by(MAX_PIECE))
        {
            let job = self
                .errand
                .copy(gpu, (source, offset), (staging, 0), piece.len())?;
            gpu.queue().check(job)?;
            staging.cpu_mut().read(0, piece);
        }
        Ok(())
    }

    /// Submits a copy between offsets of two allocations, and returns its last job.
    pub fn start_copy(
        &mut self,
        gpu: &Gpu,
        [from, to]: [(&Allocation, u64); 2],
        length: usize,
    ) -> Result<u64> {
        // All at once, so that no later copy allocates.
        while self.started.len() < STARTED_COPIES {
            let mut errand = Errand::default();
            errand.commands.reserve(gpu, STARTED_COMMAND_BYTES)?;
            self.started.push_back(errand);
        }
        let mut job = from.0.last_job().max(to.0.last_job());
        for done in (0..length).step_by(MAX_STARTED_PIECE) {
            let [from, to] = [from, to].map(|(memory, offset)| (memory, offset + done as u64));
            job = self.started[0].copy(gpu, from, to, MAX_STARTED_PIECE.min(length - done))?;
            self.started.rotate_left(1);
        }
        Ok(job)
    }

    /// Submits a job of one NOP.
    pub fn nop(&mut self, gpu: &Gpu) -> Result<u64> {
        self.errand.run(gpu, &[], Stream::nop)
    }

    pub fn write_word(
        &mut self,
        gpu: &Gpu,
        target: &Allocation,
        offset: u64,
        value: u32,
    ) -> Result<u64> {
        self.errand.run(gpu, &[target], |stream| {
            gpu.target.begin(stream);
            stream.write_data(target.address() + offset, value);
        })
    }
}

/// A staging buffer that the GPU is not using, big enough for one piece of a copy of `length` bytes.
fn idle_staging<'a>(
    slot: &'a mut Option<Allocation>,
    gpu: &Gpu,
    length: usize,
) -> Result<&'a mut Allocation> {
    let size = length.clamp(LEAST_STAGING, MAX_PIECE).next_power_of_two() as u64;
    let staging = match slot.take_if(|staging| staging.size() >= size) {
        Some(staging) => slot.insert(staging),
        None => slot.insert(gpu.allocate(size, Placement::Host, Usage::Data)?),
    };
    gpu.queue().wait(staging.last_job())?;
    Ok(staging)
}
