//! The logical device.

use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, MutexGuard};

use ash::vk;
use gpu_allocator::AllocationSizes;
use gpu_allocator::vulkan::{Allocator, AllocatorCreateDesc};

use super::adapter::{Adapter, Instance};
use super::failed;
use super::features::Features;
use super::queue::Queue;
use super::subgroups::Sizes;
use crate::path::clock::Clock;
use crate::path::{PathError, lock};

/// Small arrays share blocks of this size. The allocator's default would take 256 MiB at once.
const MEMORY_BLOCK_BYTES: u64 = 8 << 20;

pub struct Device {
    pub raw: ash::Device,
    pub clock: Clock,
    pub features: Features,
    pub queue: Queue,
    pub queue_family: u32,
    /// Whether it is an integrated GPU or a software driver.
    pub shares_memory: bool,
    /// Whether the host can write all the memory that is fastest for kernels.
    pub has_full_bar: bool,
    pub subgroup_sizes: Sizes,
    /// Resets queries with no command, where the device can.
    pub query_reset: Option<ash::ext::host_query_reset::Device>,
    /// Names the driver's build and the GPU, unless its pipelines are not worth keeping.
    pub pipeline_cache_id: Option<Vec<u8>>,
    allocator: ManuallyDrop<Mutex<Allocator>>,
    instance: ManuallyDrop<Instance>,
}

impl Device {
    pub fn new(instance: Instance, adapter: &Adapter) -> Result<Arc<Self>, PathError> {
        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(adapter.queue_family)
            .queue_priorities(&[1.0])];
        let (mut features, extensions) =
            (adapter.features.clone(), adapter.features.extension_names());
        let mut enabled = features.chain();
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .push_next(&mut enabled);
        // SAFETY: the adapter is this instance's, and has that queue family and those features.
        let raw = unsafe { instance.raw.create_device(adapter.raw, &info, None) }
            .map_err(failed("vkCreateDevice"))?;
        // SAFETY: this queue was just asked for.
        let queue = unsafe { raw.get_device_queue(adapter.queue_family, 0) };
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: instance.raw.clone(),
            device: raw.clone(),
            physical_device: adapter.raw,
            debug_settings: Default::default(),
            buffer_device_address: false,
            allocation_sizes: AllocationSizes::new(MEMORY_BLOCK_BYTES, MEMORY_BLOCK_BYTES),
        })
        .map_err(|error| PathError::Failed(error.to_string()))?;
        // SAFETY: the adapter is this instance's.
        let (own, memory) = unsafe {
            (
                instance.raw.get_physical_device_properties(adapter.raw),
                instance
                    .raw
                    .get_physical_device_memory_properties(adapter.raw),
            )
        };
        let is_software = own.device_type == vk::PhysicalDeviceType::CPU;
        let numbers = [own.vendor_id, own.device_id, own.driver_version];
        let id = [&own.pipeline_cache_uuid, bytemuck::cast_slice(&numbers)];
        Ok(Arc::new(Self {
            queue: Queue::new(&raw, queue, adapter.queue_family)?,
            query_reset: (adapter.features.resets_queries_on_the_host())
                .then(|| ash::ext::host_query_reset::Device::new(&instance.raw, &raw)),
            has_full_bar: has_full_bar(&memory),
            subgroup_sizes: adapter.subgroup_sizes.clone(),
            raw,
            shares_memory: is_software || own.device_type == vk::PhysicalDeviceType::INTEGRATED_GPU,
            // lavapipe's cache holds nothing.
            pipeline_cache_id: (!is_software).then(|| id.concat()),
            clock: adapter.clock,
            features: adapter.features.clone(),
            queue_family: adapter.queue_family,
            allocator: ManuallyDrop::new(Mutex::new(allocator)),
            instance: ManuallyDrop::new(instance),
        }))
    }

    pub fn allocator(&self) -> MutexGuard<'_, Allocator> {
        lock(&self.allocator)
    }

    /// Fails if the validation layer is on and has reported anything.
    pub fn check_validation(&self) -> Result<(), PathError> {
        self.instance.check_validation()
    }

    /// Waits for a submission, and fails on whatever the validation layer has reported.
    pub fn wait(&self, submission: u64) -> Result<(), PathError> {
        self.queue.wait(submission)?;
        self.check_validation()
    }

    /// Waits for the last submission that uses an object, or for none if that is 0, and says whether
    /// the object may be destroyed. Only a hang says no.
    pub fn may_destroy_after(&self, submission: u64) -> bool {
        self.queue.wait(submission).is_ok() && !self.queue.is_stuck()
    }
}

/// Whether the type that the allocator takes for uploads has all but a tenth of the device's memory.
fn has_full_bar(memory: &vk::PhysicalDeviceMemoryProperties) -> bool {
    use vk::MemoryPropertyFlags as Flags;
    let heaps = memory.memory_heaps_as_slice();
    let local = (heaps.iter()).filter(|it| it.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    let all: u64 = local.map(|heap| heap.size).sum();
    let wanted = Flags::DEVICE_LOCAL | Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
    (memory.memory_types_as_slice().iter())
        .find(|it| it.property_flags.contains(wanted))
        .is_some_and(|it| heaps[it.heap_index as usize].size >= all / 10 * 9)
}

impl Drop for Device {
    fn drop(&mut self) {
        if !self.queue.is_stuck() {
            // SAFETY: every child object owns the device, so none is left, and each waited for its
            // submissions. Each field is dropped once, children before parents.
            unsafe {
                self.queue.destroy();
                ManuallyDrop::drop(&mut self.allocator);
                self.raw.destroy_device(None);
                ManuallyDrop::drop(&mut self.instance);
            }
        }
    }
}
