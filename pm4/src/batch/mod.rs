//! Dispatches that are recorded once and submitted any number of times.

mod arena;
mod clocks;
mod dispatch;
mod hazards;
#[cfg(test)]
mod mistake_tests;
mod series;

use std::sync::Arc;
use std::time::Duration;

pub use dispatch::Dispatch;
pub use hazards::Access;

use self::arena::{Arena, Reservation};
use self::hazards::{Hazards, Needs};
use crate::allocation::Allocation;
use crate::commands::CommandBuffer;
use crate::error::{Error, Result};
use crate::gpu::Gpu;
use crate::pm4::{Barrier, ComputeState, Stream};
use crate::queue::{Job, Patience};
use crate::sys::MAX_INDIRECT_BUFFERS;

/// How a [`Batch`] is recorded.
#[derive(Debug, Clone, Copy, Default)]
#[must_use]
pub struct BatchOptions {
    barrier: Barrier,
    timestamps: bool,
    timed_dispatches: usize,
}

impl BatchOptions {
    /// What stands between dependent dispatches. By default, the light barrier.
    pub fn barrier(self, barrier: Barrier) -> Self {
        Self { barrier, ..self }
    }

    /// Whether to read the GPU's clock before and after, for [`Batch::gpu_time`]. By default, no.
    pub fn timestamps(self, timestamps: bool) -> Self {
        Self { timestamps, ..self }
    }

    /// With timestamps, how many dispatches also have the clock read at their end, for
    /// [`Batch::dispatch_ends`]. By default, none.
    pub fn timed_dispatches(self, timed_dispatches: usize) -> Self {
        Self {
            timed_dispatches,
            ..self
        }
    }
}

/// A dispatch's place in its batch, counted from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DispatchId(usize);

/// A reusable list of dispatches, with barriers wherever their buffers call for one.
///
/// Changing a batch waits until it is no longer in flight; submitting it again does not. Once it has
/// grown to its size, clearing, recording, submitting and waiting allocate nothing.
///
/// The kernel's watchdog may allow a submission only 2 s, so split long work into several.
#[derive(Debug)]
pub struct Batch {
    gpu: Arc<Gpu>,
    options: BatchOptions,
    /// What is sent where each kind of [`Barrier`] is the least that will do.
    barriers: [Stream; 2],
    stream: Stream,
    /// Where in it the last barrier begins.
    last_barrier: usize,
    /// The packets of each further dispatch of a series. It is kept for its capacity.
    repeat: Stream,
    state: ComputeState,
    hazards: Hazards,
    arena: Arena,
    /// The place and length of each dispatch's explicit arguments.
    arguments: Vec<(Reservation, usize)>,
    commands: CommandBuffer,
    /// The clock at the start, at the end, and after each timed dispatch.
    clocks: Option<Allocation>,
    /// The stream's length before it was closed, if `commands` holds it as it is.
    uploaded: Option<usize>,
    /// Whether a dispatch may fault on a chip that records faults late.
    may_fault_unseen: bool,
    last_job: u64,
}

impl Batch {
    pub(crate) fn new(gpu: Arc<Gpu>, options: BatchOptions) -> Self {
        let barriers = [options.barrier, Barrier::Full].map(|barrier| {
            let mut stream = Stream::default();
            gpu.target.barrier(&mut stream, barrier);
            stream
        });
        // With full barriers throughout, the ordinary ones are enough.
        let keeps_loaded_lines =
            gpu.target.quirks.keeps_loaded_lines && options.barrier == Barrier::Light;
        Self {
            gpu,
            options,
            barriers,
            stream: Stream::default(),
            last_barrier: 0,
            repeat: Stream::default(),
            state: ComputeState::default(),
            hazards: Hazards::new(keeps_loaded_lines),
            arena: Arena::default(),
            arguments: Vec::new(),
            commands: CommandBuffer::default(),
            clocks: None,
            uploaded: None,
            may_fault_unseen: false,
            last_job: 0,
        }
    }

    /// Appends a dispatch. After an error the batch is as it was.
    pub fn dispatch(&mut self, dispatch: &Dispatch<'_>) -> Result<DispatchId> {
        let kernel = dispatch.kernel;
        dispatch.validate()?;
        let mut is_foreign = false;
        dispatch
            .for_each_access(|memory, _| is_foreign |= !memory.belongs_to(&self.gpu.connection));
        if is_foreign {
            return Err(Error::InvalidArgument(
                "a kernel or a buffer belongs to another device".into(),
            ));
        }

        self.wait()?;
        self.open()?;
        let (size, alignment) = dispatch.block_layout();
        let place = self.reserve(size, alignment)?;

        let address = self.arena.address(place);
        let user_data = dispatch.write_block(self.arena.mapping(place), place.offset, address);
        match self.hazards.add(dispatch) {
            Needs::Nothing => {}
            Needs::Barrier(barrier) => {
                self.last_barrier = self.stream.words().len();
                self.stream.append(&self.barriers[barrier as usize]);
            }
            // The two kinds are the same packets, with other bits.
            Needs::LastBarrierInFull => {
                (self.stream).overwrite(self.last_barrier, &self.barriers[Barrier::Full as usize]);
            }
        }
        self.may_fault_unseen |= self.gpu.target.quirks.records_faults_late && !dispatch.is_bounded;
        self.state.dispatch(
            &mut self.stream,
            &self.gpu.target,
            &dispatch.pipeline(),
            &user_data,
            dispatch.groups,
        );
        if self.len() < self.options.timed_dispatches {
            self.read_clock_at_end(clocks::FIRST_DISPATCH + self.len());
        }
        self.arguments
            .push((place, kernel.info().argument_bytes as usize));
        Ok(DispatchId(self.len() - 1))
    }

    /// Overwrites part of a recorded dispatch's arguments, starting `offset` bytes into them.
    ///
    /// The dispatch keeps its declared buffers, so a new pointer must lie within one of them.
    #[inline]
    pub fn set_arguments(&mut self, id: DispatchId, offset: usize, bytes: &[u8]) -> Result<()> {
        let Some(&(place, length)) = self.arguments.get(id.0) else {
            return Err(Error::InvalidArgument(format!(
                "the batch has no dispatch {}",
                id.0
            )));
        };
        check_patch(offset, bytes, length)?;
        self.wait()?;
        self.arena
            .mapping(place)
            .write(place.offset + offset, bytes);
        Ok(())
    }

    /// The dispatches in the order of their recording.
    pub fn dispatches(&self) -> impl Iterator<Item = DispatchId> + use<> {
        (0..self.len()).map(DispatchId)
    }

    /// Forgets the dispatches, lets go of their buffers, and keeps its own memory for the next ones.
    pub fn clear(&mut self) {
        self.stream.clear();
        self.state.reset();
        self.hazards.clear();
        self.arena.clear();
        self.arguments.clear();
        (self.uploaded, self.may_fault_unseen) = (None, false);
    }

    /// Hands the batch to the GPU to run after all earlier work. That takes one ioctl, or none on
    /// [`Ring::Kfd`](crate::Ring::Kfd).
    pub fn submit(&mut self) -> Result<Job> {
        if self.uploaded.is_none() {
            self.upload()?;
        }
        let used = self
            .hazards
            .memory()
            .chain(self.arena.memory())
            .chain(&self.clocks);
        self.last_job = self.commands.submit(&self.gpu, used)?;
        if self.may_fault_unseen {
            self.gpu.queue().expect_late_fault(self.last_job);
        }
        Ok(Job(self.last_job))
    }

    /// Waits, up to the device's timeout, until the last submission has ended.
    ///
    /// Success does not mean that it ended well: [`Buffer::read`](crate::Buffer::read) and
    /// [`Device::check`](crate::Device::check) find that out.
    #[inline]
    pub fn wait(&self) -> Result<()> {
        self.gpu.queue().wait(self.last_job)
    }

    /// Like [`Self::wait`], with a timeout of its own.
    pub fn wait_for(&self, timeout: Duration) -> Result<()> {
        let queue = self.gpu.queue();
        queue.wait_with(
            self.last_job,
            Patience {
                timeout,
                ..queue.patience()
            },
        )
    }

    /// The number of dispatches.
    pub fn len(&self) -> usize {
        self.arguments.len()
    }

    /// Whether there are no dispatches.
    pub fn is_empty(&self) -> bool {
        self.arguments.is_empty()
    }

    /// The number of barriers between them.
    pub fn barriers(&self) -> usize {
        self.hazards.barriers()
    }

    /// The dwords of PM4 recorded so far, without the packets that close a submission.
    pub fn dwords(&self) -> usize {
        self.uploaded.unwrap_or(self.stream.words().len())
    }

    /// Makes room for one more dispatch and its arguments.
    #[inline]
    fn reserve(&mut self, size: usize, alignment: usize) -> Result<Reservation> {
        let place = self.arena.reserve(&self.gpu, size, alignment)?;
        if !self.stream.make_room(MAX_INDIRECT_BUFFERS) {
            return Err(Error::InvalidArgument(format!(
                "the batch is full at {} dispatches",
                self.len()
            )));
        }
        Ok(place)
    }

    /// Makes the stream ready for another dispatch.
    #[inline]
    fn open(&mut self) -> Result<()> {
        if let Some(length) = self.uploaded.take() {
            self.stream.truncate(length);
        }
        if self.stream.words().is_empty() {
            self.begin()?;
        }
        Ok(())
    }

    fn begin(&mut self) -> Result<()> {
        self.provide_clocks()?;
        self.stream.append(&self.gpu.preamble);
        if let Some(clocks) = &self.clocks {
            self.stream.copy_clock(clocks.address());
        }
        Ok(())
    }

    /// Closes the stream and copies it to the GPU. The job's fence waits for the shaders and
    /// writes L2 back, so no flush is needed here.
    fn upload(&mut self) -> Result<()> {
        self.open()?;
        let length = self.stream.words().len();
        self.read_clock_at_end(clocks::END);
        self.stream.pad();
        self.commands
            .upload(&self.gpu, &self.stream)
            .inspect_err(|_| self.stream.truncate(length))?;
        self.uploaded = Some(length);
        Ok(())
    }
}

#[inline]
fn check_patch(offset: usize, bytes: &[u8], length: usize) -> Result<()> {
    if offset
        .checked_add(bytes.len())
        .is_none_or(|end| end > length)
    {
        return Err(Error::InvalidArgument(format!(
            "{} bytes at offset {offset} do not fit {length} bytes of arguments",
            bytes.len()
        )));
    }
    Ok(())
}
