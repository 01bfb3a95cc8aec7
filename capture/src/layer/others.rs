//! Work that a job cannot express. It is noted by name, so that none goes missing unseen.

use std::ffi::c_void;

use ash::vk::{self, CommandBuffer as Raw};

use super::array;
use super::commands::Call::Other;

type Info = *const c_void;

/// Every draw is inside one.
const RENDER_PASS: &str = "a render pass with its draws";
const INTO_IMAGE: &str = "a copy into an image";
const FROM_IMAGE: &str = "a copy from an image";
const RAYS: &str = "ray tracing";
const STRUCTURE: &str = "building an acceleration structure";
const GENERATED: &str = "device-generated commands";

hooks! {
    before c"vkCmdBeginRenderPass" (raw: Raw, info: Info, contents: i32) => |state| state.call(raw, Other(RENDER_PASS));
    before c"vkCmdBeginRenderPass2KHR" | c"vkCmdBeginRenderPass2" (raw: Raw, info: Info, subpass: Info) => |state|
        state.call(raw, Other(RENDER_PASS));
    before c"vkCmdBeginRenderingKHR" | c"vkCmdBeginRendering" (raw: Raw, info: Info) => |state|
        state.call(raw, Other(RENDER_PASS));

    before c"vkCmdCopyBufferToImage" (raw: Raw, from: vk::Buffer, to: vk::Image, layout: i32, count: u32, regions: Info)
        => |state| state.call(raw, Other(INTO_IMAGE));
    before c"vkCmdCopyImageToBuffer" (raw: Raw, from: vk::Image, layout: i32, to: vk::Buffer, count: u32, regions: Info)
        => |state| state.call(raw, Other(FROM_IMAGE));
    before c"vkCmdCopyImage" (raw: Raw, from: vk::Image, from_layout: i32, to: vk::Image, to_layout: i32, count: u32,
        regions: Info) => |state| state.call(raw, Other(INTO_IMAGE));
    before c"vkCmdResolveImage" (raw: Raw, from: vk::Image, from_layout: i32, to: vk::Image, to_layout: i32, count: u32,
        regions: Info) => |state| state.call(raw, Other(INTO_IMAGE));
    before c"vkCmdBlitImage" (raw: Raw, from: vk::Image, from_layout: i32, to: vk::Image, to_layout: i32, count: u32,
        regions: Info, filter: i32) => |state| state.call(raw, Other(INTO_IMAGE));
    before c"vkCmdCopyBufferToImage2KHR" | c"vkCmdCopyBufferToImage2" (raw: Raw, info: Info) => |state|
        state.call(raw, Other(INTO_IMAGE));
    before c"vkCmdCopyImageToBuffer2KHR" | c"vkCmdCopyImageToBuffer2" (raw: Raw, info: Info) => |state|
        state.call(raw, Other(FROM_IMAGE));
    before c"vkCmdCopyImage2KHR" | c"vkCmdCopyImage2" (raw: Raw, info: Info) => |state| state.call(raw, Other(INTO_IMAGE));
    before c"vkCmdResolveImage2KHR" | c"vkCmdResolveImage2" (raw: Raw, info: Info) => |state|
        state.call(raw, Other(INTO_IMAGE));
    before c"vkCmdBlitImage2KHR" | c"vkCmdBlitImage2" (raw: Raw, info: Info) => |state| state.call(raw, Other(INTO_IMAGE));
    before c"vkCmdClearColorImage" (raw: Raw, image: vk::Image, layout: i32, value: Info, count: u32, ranges: Info)
        => |state| state.call(raw, Other("clearing an image"));
    before c"vkCmdClearDepthStencilImage" (raw: Raw, image: vk::Image, layout: i32, value: Info, count: u32,
        ranges: Info) => |state| state.call(raw, Other("clearing an image"));
    before c"vkCmdCopyQueryPoolResults" (raw: Raw, pool: vk::QueryPool, first: u32, count: u32, to: vk::Buffer,
        offset: u64, stride: u64, flags: u32) => |state| state.call(raw, Other("a copy of the results of queries"));

    before c"vkCmdTraceRaysKHR" (raw: Raw, generation: Info, miss: Info, hit: Info, callable: Info, x: u32, y: u32,
        z: u32) => |state| state.call(raw, Other(RAYS));
    before c"vkCmdTraceRaysIndirectKHR" (raw: Raw, generation: Info, miss: Info, hit: Info, callable: Info,
        address: u64) => |state| state.call(raw, Other(RAYS));
    before c"vkCmdTraceRaysIndirect2KHR" (raw: Raw, address: u64) => |state| state.call(raw, Other(RAYS));
    before c"vkCmdBuildAccelerationStructuresKHR" (raw: Raw, count: u32, infos: Info, ranges: Info) => |state|
        state.call(raw, Other(STRUCTURE));
    before c"vkCmdBuildAccelerationStructuresIndirectKHR" (raw: Raw, count: u32, infos: Info, addresses: Info,
        strides: Info, limits: Info) => |state| state.call(raw, Other(STRUCTURE));
    before c"vkCmdExecuteGeneratedCommandsEXT" (raw: Raw, is_prepared: u32, info: Info) => |state|
        state.call(raw, Other(GENERATED));
    before c"vkCmdExecuteGeneratedCommandsNV" (raw: Raw, is_prepared: u32, info: Info) => |state|
        state.call(raw, Other(GENERATED));
    before c"vkCmdCudaLaunchKernelNV" (raw: Raw, info: Info) => |state| state.call(raw, Other("a CUDA kernel"));
    before c"vkCmdCuLaunchKernelNVX" (raw: Raw, info: Info) => |state| state.call(raw, Other("a CUDA kernel"));
    before c"vkCmdDecodeVideoKHR" (raw: Raw, info: Info) => |state| state.call(raw, Other("decoding video"));
    before c"vkCmdEncodeVideoKHR" (raw: Raw, info: Info) => |state| state.call(raw, Other("encoding video"));

    before c"vkCmdBeginConditionalRenderingEXT" (raw: Raw, info: Info) => |state|
        state.recorded(raw).bound.is_conditional = true;
    before c"vkCmdEndConditionalRenderingEXT" (raw: Raw) => |state| state.recorded(raw).bound.is_conditional = false;
    before c"vkCmdBindShadersEXT" (raw: Raw, count: u32, stages: *const vk::ShaderStageFlags, shaders: Info) => |state|
        if array(stages, count).contains(&vk::ShaderStageFlags::COMPUTE) {
            state.recorded(raw).bound.pipeline = vk::Pipeline::null();
        };
}
