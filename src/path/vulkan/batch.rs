//! Launches recorded once into a command buffer, between two timestamps.

use std::sync::Arc;
use std::time::Duration;

use ash::vk;

use super::device::{Commands, Device, Recorder, Stage};
use super::kernel::descriptor_type;
use super::{Vulkan, failed};
use crate::path::launch::Hazards;
use crate::path::{Launch, PathError};

pub struct Batch {
    commands: Commands,
    descriptors: vk::DescriptorPool,
    /// Null on a queue with no clock.
    timestamps: vk::QueryPool,
    has_run: bool,
    /// Keeps alive all that `commands` names.
    launches: Vec<Launch<Vulkan>>,
}

impl Batch {
    pub(super) fn record(
        device: &Arc<Device>,
        launches: Vec<Launch<Vulkan>>,
    ) -> Result<Self, PathError> {
        let mut batch = Self {
            commands: Commands::new(device)?,
            descriptors: vk::DescriptorPool::null(),
            timestamps: vk::QueryPool::null(),
            has_run: false,
            launches,
        };
        let sets = batch.describe_buffers(&device.raw)?;
        let timed = device.clock.bits > 0;
        if timed {
            let info = vk::QueryPoolCreateInfo::default()
                .query_type(vk::QueryType::TIMESTAMP)
                .query_count(2);
            // SAFETY: the device is alive, and the description is complete.
            batch.timestamps = unsafe { device.raw.create_query_pool(&info, None) }
                .map_err(failed("vkCreateQueryPool"))?;
        }
        let (pool, launches) = (batch.timestamps, &batch.launches);
        batch.commands.record(|commands| {
            let Recorder { device, raw } = *commands;
            if timed {
                // SAFETY: the pool has two queries, and the queue has a clock.
                unsafe {
                    device.cmd_reset_query_pool(raw, pool, 0, 2);
                    device.cmd_write_timestamp(raw, vk::PipelineStageFlags::TOP_OF_PIPE, pool, 0);
                }
            }
            record_dispatches(commands, launches, &sets);
            if timed {
                // SAFETY: as above.
                unsafe {
                    device.cmd_write_timestamp(raw, vk::PipelineStageFlags::BOTTOM_OF_PIPE, pool, 1)
                };
            }
        })?;
        Ok(batch)
    }

    /// Gives each launch a descriptor set. A run of launches over the same buffers shares one.
    fn describe_buffers(
        &mut self,
        device: &ash::Device,
    ) -> Result<Vec<vk::DescriptorSet>, PathError> {
        let runs: Vec<_> = self.launches.chunk_by(Launch::binds_the_same_as).collect();
        let descriptors: usize = runs.iter().map(|run| run[0].bindings().count()).sum();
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

        let mut sets = Vec::with_capacity(self.launches.len());
        for run in runs {
            let layouts = [run[0].program.kernel.set_layout];
            let info = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(self.descriptors)
                .set_layouts(&layouts);
            // SAFETY: the pool was sized for every run.
            let set = unsafe { device.allocate_descriptor_sets(&info) }
                .map_err(failed("vkAllocateDescriptorSets"))?[0];
            for (binding, buffer) in run[0].bindings() {
                let whole = [vk::DescriptorBufferInfo {
                    buffer: buffer.raw,
                    offset: 0,
                    range: vk::WHOLE_SIZE,
                }];
                let write = vk::WriteDescriptorSet::default()
                    .dst_set(set)
                    .dst_binding(binding.number)
                    .descriptor_type(descriptor_type(binding))
                    .buffer_info(&whole);
                // SAFETY: the set's layout was made from this binding.
                unsafe { device.update_descriptor_sets(&[write], &[]) };
            }
            sets.extend(std::iter::repeat_n(set, run.len()));
        }
        Ok(sets)
    }

    pub(super) fn run(&mut self) -> Result<(), PathError> {
        // SAFETY: `record` filled the commands, and `launches` owns what they name.
        unsafe { self.commands.run() }?;
        self.has_run = true;
        Ok(())
    }

    pub(super) fn gpu_time(&self) -> Result<Option<Duration>, PathError> {
        let device = &self.commands.device;
        if !self.has_run || device.clock.bits == 0 {
            return Ok(None);
        }
        let mut ticks = [0u64; 2];
        // SAFETY: a finished run wrote both queries, and `ticks` has 64 bits for each.
        unsafe {
            device.raw.get_query_pool_results(
                self.timestamps,
                0,
                &mut ticks,
                vk::QueryResultFlags::TYPE_64,
            )
        }
        .map_err(failed("vkGetQueryPoolResults"))?;
        Ok(device.clock.between(ticks[0], ticks[1]))
    }
}

fn record_dispatches(commands: &Recorder, launches: &[Launch<Vulkan>], sets: &[vk::DescriptorSet]) {
    const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
    let Recorder { device, raw } = *commands;
    let mut hazards = Hazards::default();
    let (mut bound_pipeline, mut bound_set) = Default::default();
    for (launch, &set) in launches.iter().zip(sets) {
        if hazards.need_barrier(launch) {
            commands.barrier(Stage::SHADER, Stage::SHADER);
        }
        let (pipeline, [x, y, z]) = (&launch.program.kernel, launch.groups);
        // SAFETY: `Launch::new` checked the push constants and the group counts, and the set has
        // the pipeline's layout.
        unsafe {
            if std::mem::replace(&mut bound_pipeline, pipeline.raw) != pipeline.raw {
                device.cmd_bind_pipeline(raw, COMPUTE, pipeline.raw);
            }
            if std::mem::replace(&mut bound_set, set) != set {
                device.cmd_bind_descriptor_sets(raw, COMPUTE, pipeline.layout, 0, &[set], &[]);
            }
            if !launch.push_constants.is_empty() {
                let stage = vk::ShaderStageFlags::COMPUTE;
                device.cmd_push_constants(raw, pipeline.layout, stage, 0, &launch.push_constants);
            }
            device.cmd_dispatch(raw, x, y, z);
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let device = &self.commands.device;
        if device.is_idle() {
            // SAFETY: nothing is pending, and a handle that was never made is null.
            unsafe {
                device.raw.destroy_query_pool(self.timestamps, None);
                device.raw.destroy_descriptor_pool(self.descriptors, None);
            }
        }
    }
}
