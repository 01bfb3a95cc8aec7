//! Descriptor sets, however they are written. Only descriptors of buffers are kept.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ash::vk::{self, DescriptorType};

use super::{Allocator, array};

const DYNAMIC: [DescriptorType; 2] = [
    DescriptorType::STORAGE_BUFFER_DYNAMIC,
    DescriptorType::UNIFORM_BUFFER_DYNAMIC,
];
const STORAGE: [DescriptorType; 2] = [
    DescriptorType::STORAGE_BUFFER,
    DescriptorType::STORAGE_BUFFER_DYNAMIC,
];

#[derive(Default)]
pub struct Descriptors {
    set_layouts: HashMap<vk::DescriptorSetLayout, Arc<Layout>>,
    pipeline_layouts: HashMap<vk::PipelineLayout, Vec<Arc<Layout>>>,
    pub templates: HashMap<vk::DescriptorUpdateTemplate, Template>,
    pub sets: HashMap<vk::DescriptorSet, Set>,
}

/// Numbers a set's descriptors in order, since a write that overruns one binding goes on in the next.
#[derive(Default, PartialEq)]
pub struct Layout {
    /// The number of each binding's first descriptor.
    firsts: HashMap<u32, u64>,
    /// The place of each binding's first dynamic offset among the set's.
    dynamic: HashMap<u32, usize>,
    pub dynamic_count: usize,
}

pub struct Template {
    pub is_for_compute: bool,
    entries: Vec<vk::DescriptorUpdateTemplateEntry>,
}

#[derive(Clone, Default)]
pub struct Set {
    pool: vk::DescriptorPool,
    pub layout: Arc<Layout>,
    descriptors: BTreeMap<u64, Descriptor>,
}

#[derive(Clone, Copy)]
pub struct Descriptor {
    pub buffer: vk::Buffer,
    pub offset: u64,
    pub size: u64,
    pub is_storage: bool,
}

impl Layout {
    fn new(bindings: &[vk::DescriptorSetLayoutBinding]) -> Self {
        let (mut layout, mut number, mut bindings) = (Self::default(), 0, bindings.to_vec());
        bindings.sort_by_key(|it| it.binding);
        for binding in bindings {
            layout.firsts.insert(binding.binding, number);
            number += u64::from(binding.descriptor_count);
            if DYNAMIC.contains(&binding.descriptor_type) {
                layout.dynamic.insert(binding.binding, layout.dynamic_count);
                layout.dynamic_count += binding.descriptor_count as usize;
            }
        }
        layout
    }

    fn number(&self, binding: u32, element: u32) -> Option<u64> {
        Some(self.firsts.get(&binding)? + u64::from(element))
    }
}

fn is_buffer(kind: DescriptorType) -> bool {
    STORAGE.contains(&kind) || DYNAMIC.contains(&kind) || kind == DescriptorType::UNIFORM_BUFFER
}

impl Set {
    /// The first descriptor of a binding, given the set's dynamic offsets.
    pub fn get(&self, binding: u32, dynamic_offsets: &[u32]) -> Option<Descriptor> {
        let mut descriptor = *self.descriptors.get(&self.layout.number(binding, 0)?)?;
        if let Some(&place) = self.layout.dynamic.get(&binding) {
            descriptor.offset += u64::from(*dynamic_offsets.get(place)?);
        }
        Some(descriptor)
    }

    fn put(
        &mut self,
        first: Option<u64>,
        kind: DescriptorType,
        infos: impl Iterator<Item = vk::DescriptorBufferInfo>,
    ) {
        // With any other kind the pointers mean nothing, so `infos` is not begun.
        let Some(first) = first.filter(|_| is_buffer(kind)) else {
            return;
        };
        let descriptors = infos.map(|info| Descriptor {
            buffer: info.buffer,
            offset: info.offset,
            size: info.range,
            is_storage: STORAGE.contains(&kind),
        });
        self.descriptors.extend((first..).zip(descriptors));
    }

    /// # Safety
    /// `write` is valid.
    pub unsafe fn write(&mut self, write: &vk::WriteDescriptorSet) {
        // SAFETY: a write of buffers has this many.
        let info = |index| unsafe { *write.p_buffer_info.add(index) };
        let first = self
            .layout
            .number(write.dst_binding, write.dst_array_element);
        self.put(
            first,
            write.descriptor_type,
            (0..write.descriptor_count as usize).map(info),
        );
    }

    /// # Safety
    /// `data` is laid out as the template says.
    pub unsafe fn fill(&mut self, template: &Template, data: *const u8) {
        for entry in &template.entries {
            // SAFETY: as the caller promises.
            let info = |index| unsafe {
                let info = data.add(entry.offset + index * entry.stride);
                info.cast::<vk::DescriptorBufferInfo>().read_unaligned()
            };
            let first = self
                .layout
                .number(entry.dst_binding, entry.dst_array_element);
            self.put(
                first,
                entry.descriptor_type,
                (0..entry.descriptor_count as usize).map(info),
            );
        }
    }
}

impl Descriptors {
    /// The layout of one set of a pipeline layout.
    pub fn layout(&self, pipeline: vk::PipelineLayout, set: u32) -> Arc<Layout> {
        let layout = (self.pipeline_layouts.get(&pipeline)).and_then(|sets| sets.get(set as usize));
        layout.cloned().unwrap_or_default()
    }

    fn layouts(&self, handles: &[vk::DescriptorSetLayout]) -> Vec<Arc<Layout>> {
        let layout = |handle| self.set_layouts.get(handle).cloned().unwrap_or_default();
        handles.iter().map(layout).collect()
    }

    fn copy(&mut self, copy: &vk::CopyDescriptorSet) -> Option<()> {
        let source = self.sets.get(&copy.src_set)?;
        let from = source
            .layout
            .number(copy.src_binding, copy.src_array_element)?;
        let copied = source
            .descriptors
            .range(from..from + u64::from(copy.descriptor_count));
        let copied = Vec::from_iter(copied.map(|(number, it)| (number - from, *it)));
        let target = self.sets.get_mut(&copy.dst_set)?;
        let to = target
            .layout
            .number(copy.dst_binding, copy.dst_array_element)?;
        (target.descriptors).extend(copied.into_iter().map(|(index, it)| (to + index, it)));
        Some(())
    }
}

hooks! {
    after c"vkCreateDescriptorSetLayout" (device: vk::Device, info: &vk::DescriptorSetLayoutCreateInfo,
        allocator: Allocator, made: *mut vk::DescriptorSetLayout) -> vk::Result => |state|
        state.descriptors.set_layouts.insert(*made, Layout::new(array(info.p_bindings, info.binding_count)).into());
    before c"vkDestroyDescriptorSetLayout" (device: vk::Device, layout: vk::DescriptorSetLayout, allocator: Allocator)
        => |state| state.descriptors.set_layouts.remove(&layout);
    after c"vkCreatePipelineLayout" (device: vk::Device, info: &vk::PipelineLayoutCreateInfo, allocator: Allocator,
        made: *mut vk::PipelineLayout) -> vk::Result => |state| {
        let layouts = state.descriptors.layouts(array(info.p_set_layouts, info.set_layout_count));
        state.descriptors.pipeline_layouts.insert(*made, layouts)
    };
    before c"vkDestroyPipelineLayout" (device: vk::Device, layout: vk::PipelineLayout, allocator: Allocator) => |state|
        state.descriptors.pipeline_layouts.remove(&layout);

    after c"vkAllocateDescriptorSets" (device: vk::Device, info: &vk::DescriptorSetAllocateInfo,
        made: *mut vk::DescriptorSet) -> vk::Result => |state| {
        let layouts = state.descriptors.layouts(array(info.p_set_layouts, info.descriptor_set_count));
        for (&raw, layout) in array(made, info.descriptor_set_count).iter().zip(layouts) {
            state.descriptors.sets.insert(raw, Set { pool: info.descriptor_pool, layout, ..Set::default() });
        }
    };
    before c"vkFreeDescriptorSets" (device: vk::Device, pool: vk::DescriptorPool, count: u32,
        sets: *const vk::DescriptorSet) -> vk::Result => |state|
        array(sets, count).iter().for_each(|set| _ = state.descriptors.sets.remove(set));
    before c"vkResetDescriptorPool" (device: vk::Device, pool: vk::DescriptorPool, flags: u32) -> vk::Result => |state|
        state.descriptors.sets.retain(|_, set| set.pool != pool);
    before c"vkDestroyDescriptorPool" (device: vk::Device, pool: vk::DescriptorPool, allocator: Allocator) => |state|
        state.descriptors.sets.retain(|_, set| set.pool != pool);

    before c"vkUpdateDescriptorSets" (device: vk::Device, write_count: u32, writes: *const vk::WriteDescriptorSet,
        copy_count: u32, copies: *const vk::CopyDescriptorSet) => |state| {
        for write in array(writes, write_count) {
            if let Some(set) = state.descriptors.sets.get_mut(&write.dst_set) {
                set.write(write);
            }
        }
        array(copies, copy_count).iter().for_each(|copy| _ = state.descriptors.copy(copy))
    };
    after c"vkCreateDescriptorUpdateTemplateKHR" | c"vkCreateDescriptorUpdateTemplate" (device: vk::Device,
        info: &vk::DescriptorUpdateTemplateCreateInfo, allocator: Allocator, made: *mut vk::DescriptorUpdateTemplate)
        -> vk::Result => |state| state.descriptors.templates.insert(*made, Template {
            is_for_compute: info.pipeline_bind_point == vk::PipelineBindPoint::COMPUTE,
            entries: array(info.p_descriptor_update_entries, info.descriptor_update_entry_count).into(),
        });
    before c"vkDestroyDescriptorUpdateTemplateKHR" | c"vkDestroyDescriptorUpdateTemplate" (device: vk::Device,
        template: vk::DescriptorUpdateTemplate, allocator: Allocator) => |state| state.descriptors.templates.remove(&template);
    before c"vkUpdateDescriptorSetWithTemplateKHR" | c"vkUpdateDescriptorSetWithTemplate" (device: vk::Device,
        set: vk::DescriptorSet, template: vk::DescriptorUpdateTemplate, data: *const u8) => |state|
        if let Some((set, template)) = state.descriptors.sets.get_mut(&set).zip(state.descriptors.templates.get(&template)) {
            set.fill(template, data);
        };
}
