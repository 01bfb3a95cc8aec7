//! Runs the batches of all queues one at a time, in an order that their semaphores allow.
//!
//! A batch may wait for a timeline value that the program signals only later. Waiting for it inside
//! `vkQueueSubmit` would never end, so it is held, with all behind it, and a thread submits it in time.

use std::collections::{HashMap, HashSet};
use std::ffi::c_void;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ash::prelude::VkResult;
use ash::vk::{self, Handle, StructureType};

use super::{Allocator, Device, State, Untyped, array, chain, chained};

/// Another process may be the one to signal, so there is no call to listen for.
const POLL: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Queues {
    pub families: HashMap<vk::Queue, u32>,
    timelines: HashSet<vk::Semaphore>,
    held: Vec<Batch>,
    poller: Option<JoinHandle<()>>,
    is_polling: bool,
    /// Since the last submission.
    pub host_has_waited: bool,
    pub device_has_waited: bool,
}

/// A `VkSubmitInfo` of either version. Stages are of no account, as each part runs to its end.
#[derive(Default)]
struct Batch {
    queue: vk::Queue,
    waits: Vec<(vk::Semaphore, u64)>,
    commands: Vec<vk::CommandBuffer>,
    signals: Vec<(vk::Semaphore, u64)>,
    fence: vk::Fence,
}

/// None if it has more than a [`Batch`] can hold.
///
/// # Safety
/// `info` is valid.
unsafe fn batch(queue: vk::Queue, info: &vk::SubmitInfo) -> Option<Batch> {
    // SAFETY: as the caller promises.
    unsafe {
        let is_plain =
            chain(info.p_next).all(|it| it.s_type == StructureType::TIMELINE_SEMAPHORE_SUBMIT_INFO);
        let values: vk::TimelineSemaphoreSubmitInfo =
            chained(info.p_next).copied().unwrap_or_default();
        let pairs = |semaphores: &[vk::Semaphore], values: &[u64]| {
            let values = values.iter().copied().chain(std::iter::repeat(0));
            semaphores.iter().copied().zip(values).collect()
        };
        is_plain.then(|| Batch {
            queue,
            waits: pairs(
                array(info.p_wait_semaphores, info.wait_semaphore_count),
                array(
                    values.p_wait_semaphore_values,
                    values.wait_semaphore_value_count,
                ),
            ),
            commands: array(info.p_command_buffers, info.command_buffer_count).into(),
            signals: pairs(
                array(info.p_signal_semaphores, info.signal_semaphore_count),
                array(
                    values.p_signal_semaphore_values,
                    values.signal_semaphore_value_count,
                ),
            ),
            fence: vk::Fence::null(),
        })
    }
}

/// # Safety
/// `info` is valid.
unsafe fn batch2(queue: vk::Queue, info: &vk::SubmitInfo2) -> Option<Batch> {
    // SAFETY: as the caller promises.
    let (waits, commands, signals) = unsafe {
        (
            array(info.p_wait_semaphore_infos, info.wait_semaphore_info_count),
            array(info.p_command_buffer_infos, info.command_buffer_info_count),
            array(
                info.p_signal_semaphore_infos,
                info.signal_semaphore_info_count,
            ),
        )
    };
    let is_plain = info.p_next.is_null()
        && info.flags.is_empty()
        && commands.iter().all(|it| it.device_mask <= 1);
    is_plain.then(|| Batch {
        queue,
        waits: waits.iter().map(|it| (it.semaphore, it.value)).collect(),
        commands: commands.iter().map(|it| it.command_buffer).collect(),
        signals: signals.iter().map(|it| (it.semaphore, it.value)).collect(),
        fence: vk::Fence::null(),
    })
}

/// `unchanged` makes the program's own call.
fn submit(
    device: &Arc<Device>,
    (queue, fence): (vk::Queue, vk::Fence),
    batches: Option<Vec<Batch>>,
    unchanged: impl FnOnce() -> vk::Result,
) -> vk::Result {
    let Some(mut batches) = batches else {
        device
            .lock()
            .stop("a submission is for a device group, protected memory or another extension");
        drain(device, None);
        return unchanged();
    };
    let mut state = device.lock();
    if state.recorder.is_none() && state.queues.held.is_empty() {
        drop(state);
        return unchanged();
    }
    let last = batches.pop().unwrap_or_default();
    batches.push(Batch {
        queue,
        fence,
        ..last
    });
    state.queues.held.extend(batches);
    let result = state.run_ready(device);
    if !state.queues.held.is_empty() && !std::mem::replace(&mut state.queues.is_polling, true) {
        let device = device.clone();
        let earlier = state
            .queues
            .poller
            .replace(thread::spawn(move || poll(&device)));
        _ = earlier.map(JoinHandle::join);
    }
    result.err().unwrap_or(vk::Result::SUCCESS)
}

fn poll(device: &Device) {
    loop {
        thread::sleep(POLL);
        let state = &mut *device.lock();
        // The program learns of a lost device from its next wait.
        _ = state.run_ready(device);
        if state.queues.held.is_empty() {
            state.queues.is_polling = false;
            return;
        }
    }
}

/// Waits until nothing is held for a queue, or for any. Only the program's threads use it then.
fn drain(device: &Device, queue: Option<vk::Queue>) {
    let is_for_it = |batch: &Batch| queue.is_none_or(|queue| queue == batch.queue);
    while device.lock().queues.held.iter().any(is_for_it) {
        thread::sleep(POLL);
    }
}

/// Ends our thread, whose code the loader may unload next.
pub fn finish(device: &Device) {
    let poller = {
        let queues = &mut device.lock().queues;
        queues.held.clear();
        queues.poller.take()
    };
    _ = poller.map(JoinHandle::join);
}

impl State {
    fn run_ready(&mut self, device: &Device) -> VkResult<()> {
        let mut result = Ok(());
        while let Some(index) =
            (0..self.queues.held.len()).find(|&it| self.queues.is_ready(device, it))
        {
            let batch = self.queues.held.remove(index);
            result = result.and(self.run(device, &batch).inspect_err(|error| {
                self.stop(format_args!("a submission failed with {error:?}"));
            }));
        }
        result
    }

    /// The signals come last and apart, so that nobody reuses the memory before we have read it.
    fn run(&mut self, device: &Device, batch: &Batch) -> VkResult<()> {
        let &Batch { queue, fence, .. } = batch;
        self.queues.device_has_waited |= !batch.waits.is_empty();
        self.queues
            .synchronize(device, queue, &batch.waits, &[], vk::Fence::null())?;
        // SAFETY: the program has submitted them to this queue, which is ours while we hold the lock.
        unsafe { self.run_commands(device, queue, &batch.commands)? };
        self.queues
            .synchronize(device, queue, &[], &batch.signals, fence)?;
        match self.recorder {
            // SAFETY: as above. The next batch can then see that the signals have come.
            Some(_) => unsafe { device.raw.queue_wait_idle(queue) },
            None => Ok(()),
        }
    }
}

impl Queues {
    fn is_ready(&self, device: &Device, index: usize) -> bool {
        let (earlier, batch) = (&self.held[..index], &self.held[index]);
        let has_come = |&(semaphore, value): &(vk::Semaphore, u64)| match self
            .timelines
            .contains(&semaphore)
        {
            true => counter(device, semaphore).is_none_or(|reached| reached >= value),
            // Vulkan requires that the signal of a binary one is submitted before its wait.
            false => !earlier
                .iter()
                .flat_map(|it| &it.signals)
                .any(|it| it.0 == semaphore),
        };
        earlier.iter().all(|it| it.queue != batch.queue) && batch.waits.iter().all(has_come)
    }

    /// Submits a batch that has no commands.
    fn synchronize(
        &self,
        device: &Device,
        queue: vk::Queue,
        waits: &[(vk::Semaphore, u64)],
        signals: &[(vk::Semaphore, u64)],
        fence: vk::Fence,
    ) -> VkResult<()> {
        if waits.is_empty() && signals.is_empty() && fence.is_null() {
            return Ok(());
        }
        let has_timeline = waits
            .iter()
            .chain(signals)
            .any(|it| self.timelines.contains(&it.0));
        let [(waits, wait_values), (signals, signal_values)]: [(Vec<_>, Vec<_>); 2] =
            [waits, signals].map(|pairs| pairs.iter().copied().unzip());
        let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()];
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&wait_values)
            .signal_semaphore_values(&signal_values);
        let info = (vk::SubmitInfo::default().wait_semaphores(&waits))
            .wait_dst_stage_mask(&stages)
            .signal_semaphores(&signals);
        let info = if has_timeline {
            info.push_next(&mut values)
        } else {
            info
        };
        // SAFETY: they are from a batch that the program submitted, and the queue is ours under the lock.
        unsafe { device.raw.queue_submit(queue, &[info], fence) }
    }
}

/// None on a lost device.
fn counter(device: &Device, semaphore: vk::Semaphore) -> Option<u64> {
    let (function, mut value) = (*device.next.get(c"vkGetSemaphoreCounterValueKHR")?, 0);
    // SAFETY: the function has the type of its name, and a semaphore lives while a batch waits for it.
    let result = unsafe {
        let function = std::mem::transmute::<Untyped, vk::PFN_vkGetSemaphoreCounterValue>(function);
        function(device.raw.handle(), semaphore, &raw mut value)
    };
    result.result_with_success(value).ok()
}

fn wait_idle(
    device: &Device,
    queue: Option<vk::Queue>,
    wait: impl FnOnce() -> vk::Result,
) -> vk::Result {
    drain(device, queue);
    device.lock().queues.host_has_waited = true;
    wait()
}

hooks! {
    after c"vkGetDeviceQueue" (device: vk::Device, family: u32, index: u32, queue: *mut vk::Queue) => |state|
        state.queues.families.insert(*queue, family);
    after c"vkGetDeviceQueue2" (device: vk::Device, info: &vk::DeviceQueueInfo2, queue: *mut vk::Queue) => |state|
        state.queues.families.insert(*queue, info.queue_family_index);
    after c"vkCreateSemaphore" (device: vk::Device, info: &vk::SemaphoreCreateInfo, allocator: Allocator,
        made: *mut vk::Semaphore) -> vk::Result => |state|
        match chained::<vk::SemaphoreTypeCreateInfo>(info.p_next).map(|it| it.semaphore_type) {
            Some(vk::SemaphoreType::TIMELINE) => state.queues.timelines.insert(*made),
            _ => state.queues.timelines.remove(&*made),
        };

    instead c"vkQueueSubmit" (queue: vk::Queue, count: u32, infos: *const vk::SubmitInfo, fence: vk::Fence)
        -> vk::Result => |device, next| {
        let batches = array(infos, count).iter().map(|info| batch(queue, info)).collect();
        submit(device, (queue, fence), batches, || next(queue, count, infos, fence))
    };
    instead c"vkQueueSubmit2KHR" | c"vkQueueSubmit2" (queue: vk::Queue, count: u32, infos: *const vk::SubmitInfo2,
        fence: vk::Fence) -> vk::Result => |device, next| {
        let batches = array(infos, count).iter().map(|info| batch2(queue, info)).collect();
        submit(device, (queue, fence), batches, || next(queue, count, infos, fence))
    };
    instead c"vkQueueBindSparse" (queue: vk::Queue, count: u32, infos: *const c_void, fence: vk::Fence) -> vk::Result
        => |device, next| {
        device.lock().stop("the program binds sparse memory");
        drain(device, None);
        next(queue, count, infos, fence)
    };
    instead c"vkQueuePresentKHR" (queue: vk::Queue, info: &vk::PresentInfoKHR) -> vk::Result => |device, next| {
        let waits = array(info.p_wait_semaphores, info.wait_semaphore_count);
        let signals = |batch: &&Batch| batch.signals.iter().any(|it| waits.contains(&it.0));
        let others = Vec::from_iter(device.lock().queues.held.iter().filter(signals).map(|it| it.queue));
        others.into_iter().chain([queue]).for_each(|queue| drain(device, Some(queue)));
        next(queue, info)
    };

    instead c"vkQueueWaitIdle" (queue: vk::Queue) -> vk::Result => |device, next|
        wait_idle(device, Some(queue), || next(queue));
    instead c"vkDeviceWaitIdle" (handle: vk::Device) -> vk::Result => |device, next| wait_idle(device, None, || next(handle));
    after c"vkWaitForFences" (device: vk::Device, count: u32, fences: *const vk::Fence, all: u32, timeout: u64)
        -> vk::Result => |state| state.queues.host_has_waited = true;
    after c"vkGetFenceStatus" (device: vk::Device, fence: vk::Fence) -> vk::Result => |state|
        state.queues.host_has_waited = true;
    after c"vkWaitSemaphoresKHR" | c"vkWaitSemaphores" (device: vk::Device, info: *const c_void, timeout: u64)
        -> vk::Result => |state| state.queues.host_has_waited = true;
    after c"vkGetSemaphoreCounterValueKHR" | c"vkGetSemaphoreCounterValue" (device: vk::Device,
        semaphore: vk::Semaphore, value: *mut u64) -> vk::Result => |state| state.queues.host_has_waited = true;
    before c"vkGetEventStatus" (device: vk::Device, event: vk::Event) -> vk::Result => |state|
        state.queues.host_has_waited = true;
}
