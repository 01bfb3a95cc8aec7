//! Launches recorded into a command buffer.

use std::sync::Arc;
use std::time::Duration;

use ash::vk;

use super::buffer::Buffer;
use super::commands::{Commands, Recorder, Stage};
use super::device::Device;
use super::kernel::descriptor_type;
use super::{Vulkan, failed};
use crate::path::launch::{Bound, runs};
use crate::path::{HostAccess, Launch, PathError, Timing};

/// The queries of the start and the end come before those of the launches.
const FIRST_LAUNCH: u32 = 2;

pub struct Batch {
    commands: Commands,
    descriptors: vk::DescriptorPool,
    /// One for each launch of `bound`. They outlast a recording that binds the same.
    sets: Vec<vk::DescriptorSet>,
    /// Null unless it is timed, on a queue with a clock.
    timestamps: vk::QueryPool,
    /// How many queries it has, and how many of them the recording writes.
    queries: u32,
    queries_in_use: u32,
    /// Each buffer of `bound`, once.
    buffers: Vec<Arc<Buffer>>,
    bound: Bound<Vulkan>,
}

impl Batch {
    pub(super) fn new(device: &Arc<Device>, timing: Timing) -> Result<Self, PathError> {
        let mut batch = Self {
            commands: Commands::new(device)?,
            descriptors: vk::DescriptorPool::null(),
            sets: Vec::new(),
            timestamps: vk::QueryPool::null(),
            queries: 0,
            queries_in_use: 0,
            buffers: Vec::new(),
            bound: Bound(Vec::new()),
        };
        if timing != Timing::Off && device.clock.bits > 0 {
            batch.queries = FIRST_LAUNCH + timing.launches() as u32;
            let info = vk::QueryPoolCreateInfo::default()
                .query_type(vk::QueryType::TIMESTAMP)
                .query_count(batch.queries);
            // SAFETY: the device is alive, and the description is complete.
            batch.timestamps = unsafe { device.raw.create_query_pool(&info, None) }
                .map_err(failed("vkCreateQueryPool"))?;
        }
        Ok(batch)
    }

    pub(super) fn record(&mut self, launches: &[Launch<Vulkan>]) -> Result<(), PathError> {
        self.commands.discard()?;
        if self.bound.update(launches) {
            self.describe_buffers()
                .inspect_err(|_| self.bound.0.clear())?;
        }
        self.queries_in_use = self.queries.min(FIRST_LAUNCH + launches.len() as u32);
        let (pool, queries, timed) = (self.timestamps, self.queries_in_use, self.queries > 0);
        let is_for_the_host = (self.bound.0.iter().flat_map(Launch::bindings))
            .any(|(binding, buffer)| binding.written && buffer.reach == HostAccess::ReadWrite);
        let needs_reset = self.commands.device.query_reset.is_none();
        self.commands.record(|commands| {
            let Recorder { device, raw } = *commands;
            if timed {
                // SAFETY: the pool has that many queries, and the queue has a clock.
                unsafe {
                    if needs_reset {
                        device.cmd_reset_query_pool(raw, pool, 0, queries);
                    }
                    device.cmd_write_timestamp(raw, vk::PipelineStageFlags::TOP_OF_PIPE, pool, 0);
                }
            }
            // SAFETY: as above. Each query is written once, and only if it has been reset.
            let note_end = |query| unsafe {
                device.cmd_write_timestamp(
                    raw,
                    vk::PipelineStageFlags::BOTTOM_OF_PIPE,
                    pool,
                    query,
                );
            };
            let mut of_launches = FIRST_LAUNCH..queries;
            let after_each = || of_launches.next().into_iter().for_each(note_end);
            record_dispatches(commands, launches, &self.sets, after_each);
            if timed {
                note_end(1);
            }
            if is_for_the_host {
                commands.barrier(Stage::SHADER, Stage::HOST);
            }
        })
    }

    /// Gives each run of launches a descriptor set.
    fn describe_buffers(&mut self) -> Result<(), PathError> {
        let (device, runs) = (&self.commands.device.raw, &self.bound.0);
        // SAFETY: the commands that used it have been discarded, and it may be null.
        unsafe { device.destroy_descriptor_pool(std::mem::take(&mut self.descriptors), None) };
        self.sets.clear();
        self.buffers.clear();
        (self.buffers).extend(
            runs.iter()
                .flat_map(Launch::bindings)
                .map(|it| it.1.clone()),
        );
        self.buffers.sort_unstable_by_key(Arc::as_ptr);
        self.buffers.dedup_by_key(|buffer| Arc::as_ptr(buffer));
        let descriptors: usize = runs.iter().map(|run| run.bindings().len()).sum();
        let sizes = [
            vk::DescriptorType::STORAGE_BUFFER,
            vk::DescriptorType::UNIFORM_BUFFER,
        ]
        .map(|ty| vk::DescriptorPoolSize {
            ty,
            descriptor_count: descriptors.max(1) as u32,
        });
        let info = vk::DescriptorPoolCreateInfo::default()
            .max_sets(runs.len().max(1) as u32)
            .pool_sizes(&sizes);
        // SAFETY: the device is alive, and no count is zero.
        self.descriptors = unsafe { device.create_descriptor_pool(&info, None) }
            .map_err(failed("vkCreateDescriptorPool"))?;

        for run in runs {
            let layouts = [run.program.kernel.set_layout];
            let info = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(self.descriptors)
                .set_layouts(&layouts);
            // SAFETY: the pool was sized for every run.
            let set = unsafe { device.allocate_descriptor_sets(&info) }
                .map_err(failed("vkAllocateDescriptorSets"))?[0];
            for (binding, buffer, offset, bytes) in run.ranges(|buffer| buffer.bytes) {
                let range = [vk::DescriptorBufferInfo {
                    buffer: buffer.raw,
                    offset: offset as u64,
                    range: bytes as u64,
                }];
                let write = vk::WriteDescriptorSet::default()
                    .dst_set(set)
                    .dst_binding(binding.number)
                    .descriptor_type(descriptor_type(binding))
                    .buffer_info(&range);
                // SAFETY: the set's layout was made from this binding.
                unsafe { device.update_descriptor_sets(&[write], &[]) };
            }
            self.sets.push(set);
        }
        Ok(())
    }

    pub(super) fn submit(&mut self) -> Result<u64, PathError> {
        // As a command, the reset would cost the GPU a fill and a wait that only timing brings.
        if let (1.., Some(host)) = (self.queries_in_use, &self.commands.device.query_reset) {
            self.commands.wait()?;
            // SAFETY: the feature is on, the pool has that many queries, and their last run has ended.
            unsafe {
                (host.fp().reset_query_pool_ext)(
                    host.device(),
                    self.timestamps,
                    0,
                    self.queries_in_use,
                );
            }
        }
        let buffers = self.buffers.iter();
        let after = buffers.clone().map(|buffer| buffer.last_use()).max();
        // SAFETY: `bound` owns what the commands name, and lets go only once they have run.
        let number = unsafe { self.commands.submit(after.unwrap_or(0)) }?;
        buffers.for_each(|buffer| buffer.mark_used_by(number));
        Ok(number)
    }

    /// From the start of the last run to its end, and then to the end of each timed launch.
    pub(super) fn times(&self) -> Result<Vec<Duration>, PathError> {
        let device = &self.commands.device;
        if self.queries == 0 || !self.commands.wait()? {
            return Ok(Vec::new());
        }
        let mut ticks = vec![0u64; self.queries_in_use as usize];
        // SAFETY: a finished run wrote these queries, and `ticks` has 64 bits for each.
        unsafe {
            device.raw.get_query_pool_results(
                self.timestamps,
                0,
                &mut ticks,
                vk::QueryResultFlags::TYPE_64,
            )
        }
        .map_err(failed("vkGetQueryPoolResults"))?;
        Ok(device.clock.since_first(&ticks))
    }
}

fn record_dispatches(
    commands: &Recorder,
    launches: &[Launch<Vulkan>],
    sets: &[vk::DescriptorSet],
    mut after_each: impl FnMut(),
) {
    const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
    let Recorder { device, raw } = *commands;
    let (mut bound, mut is_first) = (vk::Pipeline::null(), true);
    for (run, &set) in runs(launches).zip(sets) {
        let pipeline = &run[0].program.kernel;
        // SAFETY: the set has the pipeline's layout.
        unsafe {
            if std::mem::replace(&mut bound, pipeline.raw) != pipeline.raw {
                device.cmd_bind_pipeline(raw, COMPUTE, pipeline.raw);
            }
            device.cmd_bind_descriptor_sets(raw, COMPUTE, pipeline.layout, 0, &[set], &[]);
        }
        for launch in run {
            if !std::mem::take(&mut is_first) && launch.after_barrier {
                commands.barrier(Stage::SHADER, Stage::SHADER);
            }
            let ([x, y, z], pushed) = (launch.groups, &launch.push_constants);
            // SAFETY: `Launch::new` checked the push constants and the group counts.
            unsafe {
                if !pushed.is_empty() {
                    let stage = vk::ShaderStageFlags::COMPUTE;
                    device.cmd_push_constants(raw, pipeline.layout, stage, 0, pushed);
                }
                device.cmd_dispatch(raw, x, y, z);
            }
            after_each();
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if self.commands.discard().is_ok() {
            let device = &self.commands.device.raw;
            // SAFETY: the commands have run, and a handle that was never made is null.
            unsafe {
                device.destroy_query_pool(self.timestamps, None);
                device.destroy_descriptor_pool(self.descriptors, None);
            }
        }
    }
}
