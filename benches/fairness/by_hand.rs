//! The exercises in plain Vulkan, with nothing checked, tracked or freed.

use std::time::{Duration, Instant};

use ash::vk;
use gpuderby::exec::overhead::{self, Exercise};

const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

pub struct ByHand {
    device: ash::Device,
    queue: vk::Queue,
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    fence: vk::Fence,
    pipeline: vk::Pipeline,
    layout: vk::PipelineLayout,
    set: vk::DescriptorSet,
    state: *mut u32,
    /// Whether the host would read the device's own memory, which takes a barrier in each batch.
    is_read_in_place: bool,
    argument: u32,
}

impl ByHand {
    pub fn new(device_name: &str) -> Self {
        // SAFETY: every description is complete, and nothing is ever destroyed.
        unsafe { Self::open(device_name) }.unwrap()
    }

    unsafe fn open(device_name: &str) -> Result<Self, Box<dyn std::error::Error>> {
        // SAFETY: as in `new`.
        unsafe {
            let entry = Box::leak(Box::new(ash::Entry::load()?));
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1);
            let info = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = entry.create_instance(&info, None)?;
            let describe = |adapter| (adapter, instance.get_physical_device_properties(adapter));
            let (adapter, properties) = (instance
                .enumerate_physical_devices()?
                .into_iter()
                .map(describe))
            .find(|(_, own)| {
                own.device_name_as_c_str()
                    .is_ok_and(|name| name.to_str() == Ok(device_name))
            })
            .ok_or("no such device")?;
            let (family, _) = (0..)
                .zip(instance.get_physical_device_queue_family_properties(adapter))
                .filter(|(_, family)| family.queue_flags.contains(vk::QueueFlags::COMPUTE))
                .min_by_key(|(_, family)| family.queue_flags.contains(vk::QueueFlags::GRAPHICS))
                .ok_or("no compute queue")?;
            let queues = [vk::DeviceQueueCreateInfo::default()
                .queue_family_index(family)
                .queue_priorities(&[1.0])];
            let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
            let device = instance.create_device(adapter, &info, None)?;

            let info = vk::BufferCreateInfo::default()
                .size(4)
                .usage(vk::BufferUsageFlags::STORAGE_BUFFER);
            let buffer = device.create_buffer(&info, None)?;
            let needs = device.get_buffer_memory_requirements(buffer);
            let mappable =
                vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
            let (kind, _) = (0..)
                .zip(
                    instance
                        .get_physical_device_memory_properties(adapter)
                        .memory_types,
                )
                .find(|(index, kind)| {
                    needs.memory_type_bits >> index & 1 == 1
                        && kind.property_flags.contains(mappable)
                })
                .ok_or("no memory to map")?;
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(kind);
            let memory = device.allocate_memory(&info, None)?;
            device.bind_buffer_memory(buffer, memory, 0)?;

            let ty = vk::DescriptorType::STORAGE_BUFFER;
            let bindings = [vk::DescriptorSetLayoutBinding::default()
                .descriptor_type(ty)
                .descriptor_count(1)
                .stage_flags(COMPUTE)];
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let set_layouts = [device.create_descriptor_set_layout(&info, None)?];
            let sizes = [vk::DescriptorPoolSize {
                ty,
                descriptor_count: 1,
            }];
            let info = vk::DescriptorPoolCreateInfo::default()
                .max_sets(1)
                .pool_sizes(&sizes);
            let info = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(device.create_descriptor_pool(&info, None)?)
                .set_layouts(&set_layouts);
            let set = device.allocate_descriptor_sets(&info)?[0];
            let whole = [vk::DescriptorBufferInfo::default().buffer(buffer).range(4)];
            let write = vk::WriteDescriptorSet::default()
                .dst_set(set)
                .descriptor_type(ty);
            device.update_descriptor_sets(&[write.buffer_info(&whole)], &[]);

            let pushed = [vk::PushConstantRange::default()
                .stage_flags(COMPUTE)
                .size(4)];
            let info = vk::PipelineLayoutCreateInfo::default()
                .set_layouts(&set_layouts)
                .push_constant_ranges(&pushed);
            let layout = device.create_pipeline_layout(&info, None)?;
            let kernel = overhead::shader().kernel()?;
            let info = vk::ShaderModuleCreateInfo::default().code(kernel.spirv());
            let module = device.create_shader_module(&info, None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(COMPUTE)
                .module(module)
                .name(c"main");
            let info = vk::ComputePipelineCreateInfo::default()
                .stage(stage)
                .layout(layout);
            let pipelines =
                device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);

            let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
            let pool = device.create_command_pool(&info, None)?;
            let info = vk::CommandBufferAllocateInfo::default()
                .command_pool(pool)
                .command_buffer_count(1);
            Ok(Self {
                queue: device.get_device_queue(family, 0),
                pool,
                commands: device.allocate_command_buffers(&info)?[0],
                fence: device.create_fence(&Default::default(), None)?,
                pipeline: pipelines.map_err(|(_, error)| error)?[0],
                layout,
                set,
                state: device.map_memory(memory, 0, 4, Default::default())?.cast(),
                is_read_in_place: properties.device_type == vk::PhysicalDeviceType::CPU,
                argument: 0,
                device,
            })
        }
    }

    pub fn repeat(&mut self, exercise: Exercise, times: u32) -> Duration {
        if exercise == Exercise::Resubmit {
            self.record(1, self.is_read_in_place);
        }
        let start = Instant::now();
        for _ in 0..times {
            if exercise != Exercise::Resubmit {
                self.record(exercise.dispatches(), self.is_read_in_place);
            }
            self.submit_and_wait();
        }
        start.elapsed()
    }

    pub fn is_right(&mut self) -> bool {
        // SAFETY: the memory is mapped and coherent, and the device is idle.
        unsafe { self.state.write(0) };
        self.argument = 0;
        self.record(3, true);
        self.submit_and_wait();
        // SAFETY: as above.
        unsafe { self.state.read() == (3 + 2) * 3 + 3 }
    }

    fn record(&mut self, dispatches: u32, for_the_host: bool) {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let (device, commands, point) =
            (&self.device, self.commands, vk::PipelineBindPoint::COMPUTE);
        // SAFETY: the last submission has ended, and the set and the argument fit the pipeline.
        unsafe {
            let barrier = |stage, access| {
                let memory = [vk::MemoryBarrier::default()
                    .src_access_mask(Access::SHADER_WRITE)
                    .dst_access_mask(access)];
                device.cmd_pipeline_barrier(
                    commands,
                    Stage::COMPUTE_SHADER,
                    stage,
                    Default::default(),
                    &memory,
                    &[],
                    &[],
                );
            };
            device
                .reset_command_pool(self.pool, Default::default())
                .unwrap();
            device
                .begin_command_buffer(commands, &Default::default())
                .unwrap();
            device.cmd_bind_pipeline(commands, point, self.pipeline);
            device.cmd_bind_descriptor_sets(commands, point, self.layout, 0, &[self.set], &[]);
            for index in 0..dispatches {
                if index > 0 {
                    barrier(
                        Stage::COMPUTE_SHADER,
                        Access::SHADER_READ | Access::SHADER_WRITE,
                    );
                }
                self.argument = self.argument.wrapping_add(1);
                device.cmd_push_constants(
                    commands,
                    self.layout,
                    COMPUTE,
                    0,
                    &self.argument.to_le_bytes(),
                );
                device.cmd_dispatch(commands, 1, 1, 1);
            }
            if for_the_host {
                barrier(Stage::HOST, Access::HOST_READ);
            }
            device.end_command_buffer(commands).unwrap();
        }
    }

    fn submit_and_wait(&self) {
        let (commands, fences) = ([self.commands], [self.fence]);
        let submit = vk::SubmitInfo::default().command_buffers(&commands);
        // SAFETY: the commands are recorded, and the fence is unsignalled.
        unsafe {
            self.device
                .queue_submit(self.queue, &[submit], self.fence)
                .unwrap();
            self.device
                .wait_for_fences(&fences, true, u64::MAX)
                .unwrap();
            self.device.reset_fences(&fences).unwrap();
        }
    }
}
