//! Shader modules, compute pipelines, and the names that a program gives its objects.

use std::collections::HashMap;
use std::ffi::CStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use ash::vk::{self, Handle};

use super::{Allocator, State, array, chained};
use crate::recording::Kernel;
use crate::shader::Shader;

#[derive(Default)]
pub struct Pipelines {
    modules: HashMap<vk::ShaderModule, (Arc<Shader>, Option<String>)>,
    pub all: HashMap<vk::Pipeline, Pipeline>,
    /// The device's, for a pipeline that does not say.
    subgroup_size: Option<u32>,
    is_robust: bool,
}

pub struct Pipeline {
    /// Without its SPIR-V, which pipelines share.
    pub kernel: Kernel,
    pub shader: Arc<Shader>,
    pub obstacle: Option<&'static str>,
}

impl Pipelines {
    pub fn new(subgroup_size: Option<u32>, is_robust: bool) -> Self {
        Self {
            subgroup_size,
            is_robust,
            ..Self::default()
        }
    }

    /// # Safety
    /// `info` is valid.
    unsafe fn describe(&self, info: &vk::ComputePipelineCreateInfo) -> Pipeline {
        use vk::PipelineRobustnessBufferBehaviorEXT as Behaviour;
        let stage = &info.stage;
        // SAFETY: so are its chains, its name and its specialization.
        let (inline, required, robustness, flags, entry, constants) = unsafe {
            (
                chained(stage.p_next).map(|it| (shader(it), None)),
                chained::<vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo>(stage.p_next),
                chained::<vk::PipelineRobustnessCreateInfoEXT>(stage.p_next)
                    .or(chained(info.p_next)),
                chained::<vk::PipelineCreateFlags2CreateInfoKHR>(info.p_next),
                CStr::from_ptr(stage.p_name).to_string_lossy().into_owned(),
                (stage.p_specialization_info.as_ref()).map_or(Vec::new(), |it| constants(it)),
            )
        };
        let (shader, name) =
            (self.modules.get(&stage.module).cloned().or(inline)).unwrap_or_default();
        let may_vary =
            (stage.flags).contains(vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE);
        let subgroup_size = (required.map(|it| it.required_subgroup_size)).or(self
            .subgroup_size
            .filter(|_| shader.uses_subgroups && !may_vary));
        let is_robust = match robustness.map(|it| it.storage_buffers) {
            None | Some(Behaviour::DEVICE_DEFAULT) => self.is_robust,
            Some(behaviour) => behaviour != Behaviour::DISABLED,
        };
        // The wider flags keep the bits of the older ones.
        let flags = flags.map_or(info.flags, |it| {
            vk::PipelineCreateFlags::from_raw(it.flags.as_raw() as u32)
        });
        let obstacle = if shader.spirv.is_empty() {
            Some("a shader that is given by its identifier alone")
        } else if flags.contains(vk::PipelineCreateFlags::DESCRIPTOR_BUFFER_EXT) {
            Some("descriptor buffers")
        } else {
            shader.obstacle
        };
        let mut hasher = DefaultHasher::new();
        (&shader.spirv, &entry, &constants, subgroup_size, is_robust).hash(&mut hasher);
        let (id, spirv) = (hasher.finish(), Vec::new());
        let kernel = Kernel {
            id,
            name,
            spirv,
            entry,
            constants,
            subgroup_size,
            is_robust,
        };
        Pipeline {
            kernel,
            shader,
            obstacle,
        }
    }
}

/// # Safety
/// `info` is valid.
unsafe fn shader(info: &vk::ShaderModuleCreateInfo) -> Arc<Shader> {
    // SAFETY: as the caller promises.
    Arc::new(Shader::new(unsafe {
        array(info.p_code, (info.code_size / 4) as u32)
    }))
}

/// # Safety
/// `info` is valid.
unsafe fn constants(info: &vk::SpecializationInfo) -> Vec<(u32, u64)> {
    // SAFETY: as the caller promises.
    let (entries, data) = unsafe {
        (
            array(info.p_map_entries, info.map_entry_count),
            array(info.p_data.cast::<u8>(), info.data_size as u32),
        )
    };
    let constant = |entry: &vk::SpecializationMapEntry| {
        let bytes = data.get(entry.offset as usize..)?.get(..entry.size)?;
        let bits = (bytes.iter().rev()).fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Some((entry.constant_id, bits))
    };
    entries.iter().filter_map(constant).collect()
}

fn give_name(
    state: &mut State,
    kind: vk::ObjectType,
    handle: u64,
    name: Option<&CStr>,
) -> Option<()> {
    let Pipelines { modules, all, .. } = &mut state.pipelines;
    let place = match kind {
        vk::ObjectType::SHADER_MODULE => &mut modules.get_mut(&Handle::from_raw(handle))?.1,
        vk::ObjectType::PIPELINE => &mut all.get_mut(&Handle::from_raw(handle))?.kernel.name,
        vk::ObjectType::BUFFER => &mut state.memory.buffer(Handle::from_raw(handle))?.name,
        _ => return None,
    };
    *place = name.map(|name| name.to_string_lossy().into());
    Some(())
}

hooks! {
    after c"vkCreateShaderModule" (device: vk::Device, info: &vk::ShaderModuleCreateInfo, allocator: Allocator,
        made: *mut vk::ShaderModule) -> vk::Result => |state| state.pipelines.modules.insert(*made, (shader(info), None));
    before c"vkDestroyShaderModule" (device: vk::Device, module: vk::ShaderModule, allocator: Allocator) => |state|
        state.pipelines.modules.remove(&module);

    // Some may be made though the call fails.
    instead c"vkCreateComputePipelines" (handle: vk::Device, cache: vk::PipelineCache, count: u32,
        infos: *const vk::ComputePipelineCreateInfo, allocator: Allocator, made: *mut vk::Pipeline) -> vk::Result
        => |device, next| {
        let result = next(handle, cache, count, infos, allocator, made);
        let pipelines = &mut device.lock().pipelines;
        for (raw, info) in array(made, count).iter().zip(array(infos, count)).filter(|it| !it.0.is_null()) {
            let pipeline = pipelines.describe(info);
            pipelines.all.insert(*raw, pipeline);
        }
        result
    };
    before c"vkDestroyPipeline" (device: vk::Device, pipeline: vk::Pipeline, allocator: Allocator) => |state|
        state.pipelines.all.remove(&pipeline);

    before c"vkSetDebugUtilsObjectNameEXT" (device: vk::Device, info: &vk::DebugUtilsObjectNameInfoEXT) -> vk::Result
        => |state| give_name(state, info.object_type, info.object_handle, info.object_name_as_c_str());
}
