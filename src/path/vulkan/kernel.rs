//! Compute pipelines.

use std::sync::Arc;

use ash::vk;

use super::device::Device;
use super::failed;
use super::subgroups::Request;
use crate::kernel::cache::Cache;
use crate::kernel::needs::Needs;
use crate::kernel::{Binding, Kernel};
use crate::path::PathError;

pub struct Pipeline {
    device: Arc<Device>,
    pub(super) raw: vk::Pipeline,
    pub(super) layout: vk::PipelineLayout,
    pub(super) set_layout: vk::DescriptorSetLayout,
}

pub fn descriptor_type(binding: &Binding) -> vk::DescriptorType {
    if binding.uniform {
        vk::DescriptorType::UNIFORM_BUFFER
    } else {
        vk::DescriptorType::STORAGE_BUFFER
    }
}

impl Pipeline {
    pub(super) fn new(
        device: &Arc<Device>,
        kernel: &Kernel,
        needs: &Needs,
    ) -> Result<Self, PathError> {
        let subgroups = (device.subgroup_sizes).request(kernel, needs.has_matrices())?;
        let mut pipeline = Self {
            device: device.clone(),
            raw: vk::Pipeline::null(),
            layout: vk::PipelineLayout::null(),
            set_layout: vk::DescriptorSetLayout::null(),
        };
        let (device, interface) = (&device.raw, kernel.interface());

        let describe = |binding: &Binding| {
            vk::DescriptorSetLayoutBinding::default()
                .binding(binding.number)
                .descriptor_type(descriptor_type(binding))
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::COMPUTE)
        };
        let bindings: Vec<_> = interface.bindings.iter().map(describe).collect();
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: reflection gives each binding number once.
        pipeline.set_layout = unsafe { device.create_descriptor_set_layout(&info, None) }
            .map_err(failed("vkCreateDescriptorSetLayout"))?;

        let sets = [pipeline.set_layout];
        let push_constants = [vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
            .size(interface.push_constant_bytes as u32)];
        let mut info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets);
        if interface.push_constant_bytes > 0 {
            info = info.push_constant_ranges(&push_constants);
        }
        // SAFETY: `Program::load` checked the push constants against the device's limit.
        pipeline.layout = unsafe { device.create_pipeline_layout(&info, None) }
            .map_err(failed("vkCreatePipelineLayout"))?;

        let info = vk::ShaderModuleCreateInfo::default().code(kernel.spirv());
        // SAFETY: a `Kernel` holds a module that has been parsed.
        let module = unsafe { device.create_shader_module(&info, None) }
            .map_err(failed("vkCreateShaderModule"))?;
        let values: Vec<u32> = kernel.constants().values().copied().collect();
        let entry = |(&constant_id, offset)| vk::SpecializationMapEntry {
            constant_id,
            offset,
            size: 4,
        };
        let entries: Vec<_> = kernel
            .constants()
            .keys()
            .zip((0..).step_by(4))
            .map(entry)
            .collect();
        let constants = vk::SpecializationInfo::default()
            .map_entries(&entries)
            .data(bytemuck::cast_slice(&values));
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module)
            .name(c"main")
            .specialization_info(&constants);
        let mut waves = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default()
            .required_subgroup_size(subgroups.size.unwrap_or_default());
        if subgroups.size.is_some() {
            stage = stage.push_next(&mut waves);
        }
        if subgroups.full {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
        }
        let mut info = vk::ComputePipelineCreateInfo::default()
            .stage(stage)
            .layout(pipeline.layout);
        let checked = vk::PipelineRobustnessBufferBehaviorEXT::ROBUST_BUFFER_ACCESS;
        let mut checks = vk::PipelineRobustnessCreateInfoEXT::default()
            .storage_buffers(checked)
            .uniform_buffers(checked);
        if kernel.is_checked() && pipeline.device.features.checks_bounds_by_pipeline() {
            info = info.push_next(&mut checks);
        }
        let created = create(&pipeline.device, kernel, subgroups, info);
        // SAFETY: a finished pipeline does not need its module.
        unsafe { device.destroy_shader_module(module, None) };
        pipeline.raw = created?;
        pipeline.device.check_validation()?;
        Ok(pipeline)
    }
}

/// Compiles a pipeline, or has the driver take it from what it gave to be kept the last time.
fn create(
    device: &Device,
    kernel: &Kernel,
    subgroups: Request,
    info: vk::ComputePipelineCreateInfo,
) -> Result<vk::Pipeline, PathError> {
    let raw = &device.raw;
    let create_from = |kept: &[u8]| {
        let cache = vk::PipelineCacheCreateInfo::default().initial_data(kept);
        // SAFETY: the layout was reflected from the module, and `kept` is empty or is what this
        // driver gave, by its checksum.
        unsafe {
            let cache = (raw.create_pipeline_cache(&cache, None))
                .map_err(failed("vkCreatePipelineCache"))?;
            let created = raw.create_compute_pipelines(cache, &[info], None);
            let data = kept
                .is_empty()
                .then(|| raw.get_pipeline_cache_data(cache).ok());
            raw.destroy_pipeline_cache(cache, None);
            let created =
                created.map_err(|(_, result)| failed("vkCreateComputePipelines")(result))?;
            Ok::<_, PathError>((created[0], data.flatten().unwrap_or_default()))
        }
    };
    let Some(id) = &device.pipeline_cache_id else {
        return Ok(create_from(&[])?.0);
    };
    let mut compiled = None;
    let choices = [
        kernel.is_checked().into(),
        subgroups.full.into(),
        subgroups.size.unwrap_or(0) as u8,
    ];
    let key = kernel.cache_key("Vulkan", &[id, &choices]);
    let kept = Cache::shared().get_or_make(key, || {
        create_from(&[]).map(|(pipeline, data)| {
            compiled = Some(pipeline);
            data
        })
    })?;
    compiled.map_or_else(|| Ok(create_from(&kept)?.0), Ok)
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if !self.device.queue.is_stuck() {
            // SAFETY: no batch owns the pipeline any more, and a handle that was never made is null.
            unsafe {
                self.device.raw.destroy_pipeline(self.raw, None);
                self.device.raw.destroy_pipeline_layout(self.layout, None);
                self.device
                    .raw
                    .destroy_descriptor_set_layout(self.set_layout, None);
            }
        }
    }
}
