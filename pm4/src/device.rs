//! An open GPU, from which all else is made.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::batch::{Batch, BatchOptions};
use crate::buffer::{Buffer, Memory};
use crate::code_object::CodeObject;
use crate::error::Result;
use crate::gpu::Gpu;
use crate::info::DeviceInfo;
use crate::kernel::Kernel;
use crate::lock;
use crate::node::RenderNode;
use crate::pm4::Ring;
use crate::queue::{Job, Patience};
use crate::transfer::Transfers;

/// How to open a [`Device`].
#[derive(Debug, Clone)]
#[must_use]
pub struct DeviceOptions {
    ring: Ring,
    patience: Patience,
    dump: Option<Arc<File>>,
}

impl Default for DeviceOptions {
    fn default() -> Self {
        let patience = Patience {
            spin: Self::DEFAULT_SPIN,
            timeout: Duration::from_secs(70),
        };
        Self {
            ring: Ring::Compute,
            patience,
            dump: None,
        }
    }
}

impl DeviceOptions {
    /// How long a wait [spins](Self::spin) unless told otherwise.
    pub const DEFAULT_SPIN: Duration = Duration::from_micros(200);

    /// The ring that work goes to. By default, the compute ring.
    pub fn ring(mut self, ring: Ring) -> Self {
        self.ring = ring;
        self
    }

    /// How long a wait watches the fence before it sleeps in the kernel. By default 200 µs, beyond
    /// which the cost of waking is a small part of the whole.
    pub fn spin(mut self, spin: Duration) -> Self {
        self.patience.spin = spin;
        self
    }

    /// The deadline of every wait that is not given its own. By default 70 s, so that the kernel's
    /// watchdog (60 s at most) speaks first and names the cause. [`Ring::Kfd`] has no watchdog, so
    /// there a job that misses it has its queue destroyed.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.patience.timeout = timeout;
        self
    }

    /// Lists every submission's packets in `file` before it is made, as [`decode`](crate::decode) would.
    /// This makes submitting slow.
    pub fn dump(mut self, file: File) -> Self {
        self.dump = Some(Arc::new(file));
        self
    }
}

/// One GPU address space and one queue, whose submissions run in order.
///
/// Clones share both, and may be used from any thread. The render node is closed when the last clone
/// and everything made from it are dropped.
#[derive(Debug, Clone)]
pub struct Device {
    gpu: Arc<Gpu>,
    transfers: Arc<Mutex<Transfers>>,
}

impl Device {
    /// Opens a render node and identifies its chip. Nothing is submitted.
    pub fn open(node: &RenderNode, options: DeviceOptions) -> Result<Self> {
        let gpu = Gpu::open(node, options.ring, options.patience, options.dump)?;
        Ok(Self {
            gpu: Arc::new(gpu),
            transfers: Arc::default(),
        })
    }

    /// What the GPU is.
    pub fn info(&self) -> &DeviceInfo {
        &self.gpu.info
    }

    /// Allocates `size` bytes of zeros.
    pub fn create_buffer(&self, size: u64, memory: Memory) -> Result<Buffer> {
        Buffer::new(&self.gpu, &self.transfers, size, memory)
    }

    /// Puts the kernel called `name` on the GPU, with its own copy of the object's global variables.
    pub fn load(&self, object: &CodeObject, name: &str) -> Result<Kernel> {
        Kernel::load(&self.gpu, object, name)
    }

    /// An empty batch.
    pub fn create_batch(&self, options: BatchOptions) -> Batch {
        Batch::new(Arc::clone(&self.gpu), options)
    }

    /// Waits, up to the timeout, until `job` has ended. As with [`Batch::wait`], it may have ended badly.
    #[inline]
    pub fn wait(&self, job: Job) -> Result<()> {
        self.gpu.queue().wait(job.0)
    }

    /// Like [`Self::wait`], with a [spin](DeviceOptions::spin) of its own.
    #[inline]
    pub fn wait_spinning(&self, job: Job, spin: Duration) -> Result<()> {
        let queue = self.gpu.queue();
        queue.wait_with(
            job.0,
            Patience {
                spin,
                ..queue.patience()
            },
        )
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn has_ended(&self, job: Job) -> Result<bool> {
        self.gpu.queue().poll(job.0)
    }

    /// Waits for all submitted work, and asks the kernel whether any of it failed or faulted.
    pub fn check(&self) -> Result<()> {
        self.gpu.queue().check(self.gpu.queue().last_job())?;
        self.gpu.connection.reclaim();
        Ok(())
    }

    /// Runs a job of one NOP packet, the least that a GPU can be asked. Returns whether the GPU
    /// itself wrote the job's number to the fence.
    pub fn ping(&self) -> Result<bool> {
        let job = lock(&self.transfers).nop(&self.gpu)?;
        self.gpu.queue().check(job)?;
        Ok(self.gpu.queue().fence() >= job)
    }
}

/// The open render node, for queries that this crate does not make.
impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.gpu.connection.vm.drm.as_fd()
    }
}
