//! Command buffers, as they are recorded. Handles are looked up only when they run, since a descriptor
//! may be updated after it is bound.

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::sync::Arc;

use ash::vk::{self, CommandBuffer as Raw, PipelineBindPoint, ShaderStageFlags};

use super::descriptors::Set;
use super::staging::{COUNTS_BYTES, Slot};
use super::{Allocator, Device, State, array};

#[derive(Default)]
pub struct CommandBuffers(pub HashMap<Raw, CommandBuffer>);

#[derive(Default)]
pub struct CommandBuffer {
    pool: vk::CommandPool,
    pub calls: Vec<Call>,
    pub bound: Bound,
    /// Where it saves the counts of its indirect dispatches.
    pub slots: Vec<Slot>,
}

/// What a dispatch takes from earlier commands.
#[derive(Clone, Default)]
pub struct Bound {
    pub pipeline: vk::Pipeline,
    pub sets: BTreeMap<u32, BoundSet>,
    pub push_constants: Vec<u8>,
    pub is_conditional: bool,
}

#[derive(Clone)]
pub enum BoundSet {
    /// With its dynamic offsets.
    Allocated(vk::DescriptorSet, Vec<u32>),
    Pushed(Arc<Set>),
}

#[derive(Clone)]
pub enum Call {
    Dispatch(Bound, Groups),
    Copy(vk::Buffer, vk::Buffer, vk::BufferCopy),
    Fill(vk::Buffer, u64, u64, u32),
    Update(vk::Buffer, u64, Vec<u8>),
    Barrier,
    SetEvent(vk::Event),
    WaitEvents(Vec<vk::Event>),
    Other(&'static str),
}

#[derive(Clone, Copy)]
pub enum Groups {
    /// The first work-group, and the counts.
    Direct([u32; 3], [u32; 3]),
    Indirect(vk::Buffer, u64, Option<Slot>),
}

impl State {
    pub(super) fn recorded(&mut self, raw: Raw) -> &mut CommandBuffer {
        self.commands.0.entry(raw).or_default()
    }

    pub(super) fn call(&mut self, raw: Raw, call: Call) {
        if self.recorder.is_some() {
            self.recorded(raw).calls.push(call);
        }
    }

    fn dispatch(&mut self, raw: Raw, groups: Groups) {
        let bound = self.recorded(raw).bound.clone();
        self.call(raw, Call::Dispatch(bound, groups));
    }

    /// Gives its pool.
    fn forget(&mut self, raw: Raw) -> vk::CommandPool {
        let old = self.commands.0.remove(&raw).unwrap_or_default();
        self.staging.free_slots.extend(old.slots);
        old.pool
    }

    fn bind_sets(&mut self, raw: Raw, first: u32, sets: &[vk::DescriptorSet], mut offsets: &[u32]) {
        for (number, set) in (first..).zip(sets) {
            let count = (self.descriptors.sets.get(set)).map_or(0, |it| it.layout.dynamic_count);
            let offsets = offsets.split_off(..count).unwrap_or_default().into();
            (self.recorded(raw).bound.sets).insert(number, BoundSet::Allocated(*set, offsets));
        }
    }

    /// Descriptors that are not pushed again keep their values.
    fn push_set(
        &mut self,
        raw: Raw,
        layout: vk::PipelineLayout,
        number: u32,
        write: impl FnOnce(&mut Set, &Self),
    ) {
        let layout = self.descriptors.layout(layout, number);
        let mut set = match self.recorded(raw).bound.sets.remove(&number) {
            Some(BoundSet::Pushed(set)) if set.layout == layout => Arc::unwrap_or_clone(set),
            _ => Set::default(),
        };
        set.layout = layout;
        write(&mut set, self);
        (self.recorded(raw).bound.sets).insert(number, BoundSet::Pushed(set.into()));
    }

    /// # Safety
    /// `data` is laid out as the template says.
    unsafe fn push_template(
        &mut self,
        raw: Raw,
        template: vk::DescriptorUpdateTemplate,
        (layout, number): (vk::PipelineLayout, u32),
        data: *const u8,
    ) {
        if (self.descriptors.templates.get(&template)).is_some_and(|it| it.is_for_compute) {
            // SAFETY: as the caller promises.
            let fill = |set: &mut Set, state: &Self| unsafe {
                set.fill(&state.descriptors.templates[&template], data)
            };
            self.push_set(raw, layout, number, fill);
        }
    }

    fn push_constants(&mut self, raw: Raw, stages: ShaderStageFlags, offset: u32, values: &[u8]) {
        if stages.contains(ShaderStageFlags::COMPUTE) {
            let (bytes, end) = (
                &mut self.recorded(raw).bound.push_constants,
                offset as usize + values.len(),
            );
            bytes.resize(bytes.len().max(end), 0);
            bytes[offset as usize..end].copy_from_slice(values);
        }
    }

    /// Has `raw` copy an indirect dispatch's counts at this point, as later commands may overwrite them.
    ///
    /// # Safety
    /// `raw` is being recorded by this thread, outside a render pass, and the buffer has the counts.
    unsafe fn save_counts(
        &mut self,
        device: &Device,
        raw: Raw,
        buffer: vk::Buffer,
        offset: u64,
    ) -> Option<Slot> {
        self.recorder.as_ref()?;
        let slot = self
            .staging
            .slot(device)
            .inspect_err(|error| self.stop(error))
            .ok()?;
        let region = vk::BufferCopy {
            src_offset: offset,
            dst_offset: slot.offset,
            size: COUNTS_BYTES,
        };
        // SAFETY: as the caller promises. The slot is this command buffer's until it is recorded again.
        unsafe { device.record_copies(raw, slot.buffer, &[(buffer, region)]) };
        self.recorded(raw).slots.push(slot);
        Some(slot)
    }
}

/// # Safety
/// These are valid arguments of `vkCmdExecuteCommands`, whose place `next` takes.
unsafe fn execute(device: &Device, raw: Raw, secondaries: &[Raw], next: impl Fn(&[Raw])) {
    let state = &mut *device.lock();
    let has_slots = secondaries
        .iter()
        .any(|it| !state.recorded(*it).slots.is_empty());
    // One may run twice, so its counts move to slots of the primary after each run.
    for group in secondaries.chunks(if has_slots { 1 } else { usize::MAX }) {
        next(group);
        for secondary in group {
            for mut call in state.recorded(*secondary).calls.clone() {
                if let Call::Dispatch(bound, groups) = &mut call {
                    bound.is_conditional |= state.recorded(raw).bound.is_conditional;
                    if let Groups::Indirect(_, _, saved @ Some(_)) = groups {
                        // SAFETY: a command buffer that dispatches runs outside any render pass.
                        *saved = saved.and_then(|it| unsafe {
                            state.save_counts(device, raw, it.buffer, it.offset)
                        });
                    }
                }
                state.call(raw, call);
            }
        }
    }
}

hooks! {
    after c"vkAllocateCommandBuffers" (device: vk::Device, info: &vk::CommandBufferAllocateInfo, made: *mut Raw)
        -> vk::Result => |state|
        array(made, info.command_buffer_count).iter().for_each(|&raw| state.recorded(raw).pool = info.command_pool);
    before c"vkBeginCommandBuffer" (raw: Raw, info: *const c_void) -> vk::Result => |state| {
        let pool = state.forget(raw);
        state.recorded(raw).pool = pool
    };
    before c"vkFreeCommandBuffers" (device: vk::Device, pool: vk::CommandPool, count: u32, all: *const Raw) => |state|
        array(all, count).iter().for_each(|&raw| _ = state.forget(raw));
    before c"vkDestroyCommandPool" (device: vk::Device, pool: vk::CommandPool, allocator: Allocator) => |state|
        for (_, old) in state.commands.0.extract_if(|_, it| it.pool == pool) {
            state.staging.free_slots.extend(old.slots);
        };
    instead c"vkCmdExecuteCommands" (raw: Raw, count: u32, secondaries: *const Raw) => |device, next|
        execute(device, raw, array(secondaries, count), |some| next(raw, some.len() as u32, some.as_ptr()));

    before c"vkCmdBindPipeline" (raw: Raw, point: PipelineBindPoint, pipeline: vk::Pipeline) => |state|
        if point == PipelineBindPoint::COMPUTE {
            state.recorded(raw).bound.pipeline = pipeline;
        };
    before c"vkCmdBindDescriptorSets" (raw: Raw, point: PipelineBindPoint, layout: vk::PipelineLayout, first: u32,
        count: u32, sets: *const vk::DescriptorSet, offset_count: u32, offsets: *const u32) => |state|
        if point == PipelineBindPoint::COMPUTE {
            state.bind_sets(raw, first, array(sets, count), array(offsets, offset_count));
        };
    before c"vkCmdBindDescriptorSets2KHR" | c"vkCmdBindDescriptorSets2" (raw: Raw,
        info: &vk::BindDescriptorSetsInfoKHR) => |state|
        if info.stage_flags.contains(ShaderStageFlags::COMPUTE) {
            let offsets = array(info.p_dynamic_offsets, info.dynamic_offset_count);
            state.bind_sets(raw, info.first_set, array(info.p_descriptor_sets, info.descriptor_set_count), offsets);
        };
    before c"vkCmdPushDescriptorSetKHR" | c"vkCmdPushDescriptorSet" (raw: Raw, point: PipelineBindPoint,
        layout: vk::PipelineLayout, number: u32, count: u32, writes: *const vk::WriteDescriptorSet) => |state|
        if point == PipelineBindPoint::COMPUTE {
            state.push_set(raw, layout, number, |set, _| array(writes, count).iter().for_each(|it| set.write(it)));
        };
    before c"vkCmdPushDescriptorSet2KHR" | c"vkCmdPushDescriptorSet2" (raw: Raw,
        info: &vk::PushDescriptorSetInfoKHR) => |state|
        if info.stage_flags.contains(ShaderStageFlags::COMPUTE) {
            let writes = array(info.p_descriptor_writes, info.descriptor_write_count);
            state.push_set(raw, info.layout, info.set, |set, _| writes.iter().for_each(|it| set.write(it)));
        };
    before c"vkCmdPushDescriptorSetWithTemplateKHR" | c"vkCmdPushDescriptorSetWithTemplate" (raw: Raw,
        template: vk::DescriptorUpdateTemplate, layout: vk::PipelineLayout, number: u32, data: *const u8) => |state|
        state.push_template(raw, template, (layout, number), data);
    before c"vkCmdPushDescriptorSetWithTemplate2KHR" | c"vkCmdPushDescriptorSetWithTemplate2" (raw: Raw,
        info: &vk::PushDescriptorSetWithTemplateInfoKHR) => |state|
        state.push_template(raw, info.descriptor_update_template, (info.layout, info.set), info.p_data.cast());
    before c"vkCmdPushConstants" (raw: Raw, layout: vk::PipelineLayout, stages: ShaderStageFlags, offset: u32,
        size: u32, values: *const u8) => |state| state.push_constants(raw, stages, offset, array(values, size));
    before c"vkCmdPushConstants2KHR" | c"vkCmdPushConstants2" (raw: Raw, info: &vk::PushConstantsInfoKHR) => |state|
        state.push_constants(raw, info.stage_flags, info.offset, array(info.p_values.cast(), info.size));

    before c"vkCmdDispatch" (raw: Raw, x: u32, y: u32, z: u32) => |state|
        state.dispatch(raw, Groups::Direct([0; 3], [x, y, z]));
    before c"vkCmdDispatchBaseKHR" | c"vkCmdDispatchBase" (raw: Raw, first_x: u32, first_y: u32, first_z: u32, x: u32,
        y: u32, z: u32) => |state| state.dispatch(raw, Groups::Direct([first_x, first_y, first_z], [x, y, z]));
    instead c"vkCmdDispatchIndirect" (raw: Raw, buffer: vk::Buffer, offset: u64) => |device, next| {
        let state = &mut *device.lock();
        let slot = state.save_counts(device, raw, buffer, offset);
        state.dispatch(raw, Groups::Indirect(buffer, offset, slot));
        next(raw, buffer, offset)
    };

    before c"vkCmdCopyBuffer" (raw: Raw, from: vk::Buffer, to: vk::Buffer, count: u32, regions: *const vk::BufferCopy)
        => |state| array(regions, count).iter().for_each(|&region| state.call(raw, Call::Copy(from, to, region)));
    before c"vkCmdCopyBuffer2KHR" | c"vkCmdCopyBuffer2" (raw: Raw, info: &vk::CopyBufferInfo2) => |state|
        for &vk::BufferCopy2 { src_offset, dst_offset, size, .. } in array(info.p_regions, info.region_count) {
            state.call(raw, Call::Copy(info.src_buffer, info.dst_buffer, vk::BufferCopy { src_offset, dst_offset, size }));
        };
    before c"vkCmdFillBuffer" (raw: Raw, buffer: vk::Buffer, offset: u64, size: u64, word: u32) => |state|
        state.call(raw, Call::Fill(buffer, offset, size, word));
    before c"vkCmdUpdateBuffer" (raw: Raw, buffer: vk::Buffer, offset: u64, size: u64, bytes: *const u8) => |state|
        state.call(raw, Call::Update(buffer, offset, array(bytes, size as u32).into()));

    before c"vkCmdPipelineBarrier" (raw: Raw, from: u32, to: u32, flags: u32, memory_count: u32, memory: *const c_void,
        buffer_count: u32, buffers: *const c_void, image_count: u32, images: *const c_void) => |state|
        state.call(raw, Call::Barrier);
    before c"vkCmdPipelineBarrier2KHR" | c"vkCmdPipelineBarrier2" (raw: Raw, info: *const c_void) => |state|
        state.call(raw, Call::Barrier);
    before c"vkCmdSetEvent" (raw: Raw, event: vk::Event, stages: u32) => |state| state.call(raw, Call::SetEvent(event));
    before c"vkCmdSetEvent2KHR" | c"vkCmdSetEvent2" (raw: Raw, event: vk::Event, info: *const c_void) => |state|
        state.call(raw, Call::SetEvent(event));
    before c"vkCmdWaitEvents" (raw: Raw, count: u32, events: *const vk::Event, from: u32, to: u32, memory_count: u32,
        memory: *const c_void, buffer_count: u32, buffers: *const c_void, image_count: u32, images: *const c_void)
        => |state| state.call(raw, Call::WaitEvents(array(events, count).into()));
    before c"vkCmdWaitEvents2KHR" | c"vkCmdWaitEvents2" (raw: Raw, count: u32, events: *const vk::Event,
        infos: *const c_void) => |state| state.call(raw, Call::WaitEvents(array(events, count).into()));
}
