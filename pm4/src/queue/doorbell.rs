//! Jobs that go into a ring of our own, which the GPU reads once its doorbell is rung.
//!
//! No code of the kernel's runs in between. So flushing what the CPU wrote, writing the GPU's caches
//! back and ending a hang are all ours to do.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::REMEMBERED_JOBS;
use crate::chip::Generation;
use crate::error::{Error, Loss, Result};
use crate::kfd::{KfdGpu, Signal};
use crate::lock;
use crate::pm4::{Frame, Stream};
use crate::sys::kfd::{CreateQueue, QUEUE_TYPE_COMPUTE};
use crate::sys::{IndirectBuffer, Mapping};
use crate::vm::{Block, Placement, Usage, Vm};

const PAGE: u64 = 4096;
/// It never fills, so the GPU's read pointer need not be looked at.
const RING_DWORDS: usize = 4096;
const _: () = assert!((REMEMBERED_JOBS as usize + 1) * Frame::MAX_DWORDS < RING_DWORDS);
/// Within the page of pointers, each on a cache line of its own.
const WRITE_POINTER: usize = 0;
const READ_POINTER: usize = 128;
/// A process's doorbells on one GPU.
const DOORBELL_BYTES: u64 = 2 * PAGE;
/// What ROCr gives a queue by default.
const NORMAL_PRIORITY: u32 = 7;
/// Another thread may take the signal that one was about to sleep on, so none sleeps longer than this.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(super) struct Doorbell {
    vm: Vm,
    gpu: Arc<KfdGpu>,
    signal: Signal,
    frame: Frame,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// Made at the first submission, since its mere existence changes the GPU's power profile.
    queue: Option<UserQueue>,
    is_closed: bool,
    /// The memory of the queue and of the fence.
    blocks: Vec<Block>,
}

#[derive(Debug)]
struct UserQueue {
    id: u32,
    ring: Mapping,
    pointers: Mapping,
    doorbells: Mapping,
    doorbell: usize,
    /// In dwords. It never wraps around.
    written: u64,
    packets: Stream,
}

impl Doorbell {
    /// Gives its fence too.
    pub fn new(vm: &Vm, gpu: &Arc<KfdGpu>, generation: Generation) -> Result<(Self, Mapping)> {
        let (block, fence) = vm.allocate(PAGE, Placement::Host, Usage::Control)?;
        let signal = gpu.create_signal().inspect_err(|_| vm.free(&block));
        let signal = signal.map_err(|errno| Error::from_errno("creating an event", errno))?;
        let doorbell = Self {
            vm: vm.clone(),
            gpu: Arc::clone(gpu),
            signal,
            frame: Frame {
                generation,
                fence: block.range.start,
                mailbox: (signal.mailbox, signal.id),
            },
            state: Mutex::new(State {
                queue: None,
                is_closed: false,
                blocks: vec![block],
            }),
        };
        Ok((doorbell, fence.expect("host memory")))
    }

    #[inline]
    pub fn submit(&self, buffers: &[IndirectBuffer], job: u64) -> Result<()> {
        let state = &mut *lock(&self.state);
        let queue = match &mut state.queue {
            Some(queue) => queue,
            None if state.is_closed => return Err(Error::DeviceLost(Loss::Killed)),
            none => none.insert(self.create(&mut state.blocks)?),
        };
        queue.packets.clear();
        self.frame.write(&mut queue.packets, buffers, job);
        let (words, start) = (queue.packets.words(), queue.written as usize % RING_DWORDS);
        let (first, wrapped) = words.split_at(words.len().min(RING_DWORDS - start));
        queue.ring.write(4 * start, bytemuck::cast_slice(first));
        queue.ring.write(0, bytemuck::cast_slice(wrapped));
        queue.written += words.len() as u64;

        // Before the pointer, which the GPU's scheduler may read at any time and act on with no doorbell.
        self.gpu.hdp_flush.as_ref().inspect(|it| it.trigger());
        queue.pointers.publish(WRITE_POINTER, queue.written);
        queue.doorbells.publish(queue.doorbell, queue.written);
        Ok(())
    }

    #[cold]
    fn create(&self, blocks: &mut Vec<Block>) -> Result<UserQueue> {
        let failed = |errno| Error::from_errno("creating a queue", errno);
        let mut allocate = |size, placement, usage| {
            let (block, mapping) = self.vm.allocate(size, self.vm.place(placement), usage)?;
            blocks.push(block.clone());
            Ok::<_, Error>((block.range.start, mapping))
        };
        let (kfd, area) = (&self.gpu.kfd, self.gpu.topology.save_area);
        let (ring_base_address, ring) =
            allocate(4 * RING_DWORDS as u64, Placement::Host, Usage::Control)?;
        let (pointers_address, pointers) = allocate(PAGE, Placement::Host, Usage::Control)?;
        let request = CreateQueue {
            ring_base_address,
            ring_size: 4 * RING_DWORDS as u32,
            write_pointer_address: pointers_address + WRITE_POINTER as u64,
            read_pointer_address: pointers_address + READ_POINTER as u64,
            gpu_id: self.gpu.id(),
            queue_type: QUEUE_TYPE_COMPUTE,
            queue_percentage: 100,
            queue_priority: NORMAL_PRIORITY,
            eop_buffer_address: allocate(PAGE, Placement::Vram, Usage::Code { writable: true })?.0,
            eop_buffer_size: PAGE,
            ctx_save_restore_address: allocate(
                area.whole,
                Placement::Vram,
                Usage::Code { writable: true },
            )?
            .0,
            ctx_save_restore_size: area.context as u32,
            ctl_stack_size: area.control_stack as u32,
            ..Default::default()
        };
        let created = kfd.create_queue(request).map_err(failed)?;
        let doorbell = created.doorbell_offset % DOORBELL_BYTES;
        let doorbells =
            kfd.map_for_cpu(created.doorbell_offset - doorbell, DOORBELL_BYTES as usize);
        Ok(UserQueue {
            id: created.queue_id,
            ring: ring.expect("host memory"),
            pointers: pointers.expect("host memory"),
            doorbells: doorbells
                .inspect_err(|_| _ = kfd.destroy_queue(created.queue_id))
                .map_err(failed)?,
            doorbell: doorbell as usize,
            written: 0,
            packets: Stream::with_capacity(Frame::MAX_DWORDS),
        })
    }

    /// Sleeps until a job has ended, and says whether it did in time.
    pub fn wait(&self, has_ended: impl Fn() -> bool, timeout: Duration) -> Result<bool> {
        let start = Instant::now();
        while !has_ended() {
            let left = timeout.saturating_sub(start.elapsed());
            if left.is_zero() || lock(&self.state).is_closed {
                return Ok(false);
            }
            self.gpu.sleep(Some(self.signal), left.min(LONGEST_SLEEP))?;
        }
        Ok(true)
    }

    pub fn ensure_no_fault(&self) -> Result<()> {
        self.gpu.sleep(None, Duration::ZERO)
    }

    /// Has the kernel take the queue off the GPU for good, by force if need be. Says whether it is gone.
    pub fn destroy(&self) -> bool {
        let state = &mut *lock(&self.state);
        state.is_closed = true;
        state
            .queue
            .take_if(|queue| self.gpu.kfd.destroy_queue(queue.id).is_ok());
        state.queue.is_none()
    }
}

impl Drop for Doorbell {
    fn drop(&mut self) {
        // Or else the kernel frees it all when the process ends.
        if self.destroy() {
            lock(&self.state)
                .blocks
                .iter()
                .for_each(|block| self.vm.free(block));
            let _ = self.gpu.kfd.destroy_event(self.signal.id);
        }
    }
}
