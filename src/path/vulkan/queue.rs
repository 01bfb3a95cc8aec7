//! The queue. Its submissions are numbered from 1, and each has a fence until it has ended.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use ash::vk;

use super::commands::{Recorder, Stage, allocate};
use super::failed;
use crate::path::{PathError, SUBMISSION_DEADLINE, lock};

pub struct Queue {
    device: ash::Device,
    state: Mutex<State>,
    /// Holds `barrier`, which goes ahead of commands that must follow unfinished ones.
    pool: vk::CommandPool,
    barrier: vk::CommandBuffer,
    /// Every submission up to this one has ended.
    ended: AtomicU64,
    /// Set when a submission outlives its wait. From then on nothing is submitted or destroyed.
    stuck: AtomicBool,
}

struct State {
    raw: vk::Queue,
    /// The fences of the submissions after `ended`, in order.
    pending: VecDeque<vk::Fence>,
    spare: Vec<vk::Fence>,
}

impl Queue {
    pub fn new(device: &ash::Device, raw: vk::Queue, family: u32) -> Result<Self, PathError> {
        let (pool, barrier) = allocate(device, family)?;
        let info = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
        // SAFETY: the buffer is new.
        unsafe { device.begin_command_buffer(barrier, &info) }
            .map_err(failed("vkBeginCommandBuffer"))?;
        let everything = Stage::SHADER_OR_TRANSFER;
        Recorder {
            device,
            raw: barrier,
        }
        .barrier(everything, everything);
        // SAFETY: recording began above.
        unsafe { device.end_command_buffer(barrier) }.map_err(failed("vkEndCommandBuffer"))?;
        Ok(Self {
            pool,
            barrier,
            device: device.clone(),
            state: Mutex::new(State {
                raw,
                pending: VecDeque::new(),
                spare: Vec::new(),
            }),
            ended: AtomicU64::new(0),
            stuck: AtomicBool::new(false),
        })
    }

    /// Returns the submission's number. It follows the one numbered `after`, and may overlap any
    /// later. One that has been waited for needs no barrier: its fence and this call make one.
    ///
    /// # Safety
    /// The commands are recorded and not pending, and all that they name lives until they end.
    pub unsafe fn submit(&self, commands: vk::CommandBuffer, after: u64) -> Result<u64, PathError> {
        self.ensure_not_stuck()?;
        let mut state = lock(&self.state);
        let fence = match state.spare.pop() {
            Some(fence) => fence,
            // SAFETY: the device is alive.
            None => unsafe { self.device.create_fence(&Default::default(), None) }
                .map_err(failed("vkCreateFence"))?,
        };
        let buffers = [self.barrier, commands];
        let first = usize::from(self.is_known_to_have_ended(after));
        let submit = vk::SubmitInfo::default().command_buffers(&buffers[first..]);
        // SAFETY: the queue is locked, the fence is unsignalled, and the caller vouches for the rest.
        unsafe { self.device.queue_submit(state.raw, &[submit], fence) }
            .inspect_err(|_| state.spare.push(fence))
            .map_err(failed("vkQueueSubmit"))?;
        state.pending.push_back(fence);
        Ok(self.ended.load(Ordering::Acquire) + state.pending.len() as u64)
    }

    /// Whether a wait or a poll has found that the submission ended. 0 stands for none.
    pub fn is_known_to_have_ended(&self, number: u64) -> bool {
        number <= self.ended.load(Ordering::Acquire)
    }

    pub fn poll(&self, number: u64) -> Result<bool, PathError> {
        self.retire(number, Duration::ZERO)
    }

    pub fn wait(&self, number: u64) -> Result<(), PathError> {
        if self.retire(number, SUBMISSION_DEADLINE)? {
            return Ok(());
        }
        self.stuck.store(true, Ordering::Relaxed);
        Err(PathError::missed_deadline())
    }

    /// Waits for each submission up to `number` in turn, and says whether all have ended.
    fn retire(&self, number: u64, patience: Duration) -> Result<bool, PathError> {
        if self.is_known_to_have_ended(number) {
            return Ok(true);
        }
        self.ensure_not_stuck()?;
        let (mut state, nanoseconds) = (lock(&self.state), patience.as_nanos() as u64);
        while !self.is_known_to_have_ended(number)
            && let Some(&fence) = state.pending.front()
        {
            // SAFETY: the fence was submitted, and no queue uses it once it has signalled.
            let waited = unsafe {
                (self.device.wait_for_fences(&[fence], true, nanoseconds))
                    .and_then(|()| self.device.reset_fences(&[fence]))
            };
            match waited {
                Ok(()) => {}
                Err(vk::Result::TIMEOUT) => return Ok(false),
                Err(result) => {
                    self.stuck.store(true, Ordering::Relaxed);
                    return Err(failed("vkWaitForFences")(result));
                }
            }
            state.pending.pop_front();
            state.spare.push(fence);
            self.ended.fetch_add(1, Ordering::AcqRel);
        }
        Ok(true)
    }

    pub fn is_stuck(&self) -> bool {
        self.stuck.load(Ordering::Relaxed)
    }

    fn ensure_not_stuck(&self) -> Result<(), PathError> {
        let lost = || PathError::Interrupted("an earlier submission never finished".into());
        (!self.is_stuck()).then_some(()).ok_or_else(lost)
    }

    /// # Safety
    /// The device is still alive, and nothing is submitted after this.
    pub unsafe fn destroy(&mut self) {
        // SAFETY: each submission of the barrier has been waited for with its commands.
        unsafe { self.device.destroy_command_pool(self.pool, None) };
        for fence in lock(&self.state).spare.drain(..) {
            // SAFETY: a spare fence is in no submission.
            unsafe { self.device.destroy_fence(fence, None) };
        }
    }
}
