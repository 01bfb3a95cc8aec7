//! Dispatches the kernel of `gpuderby overhead` through wgpu, on the Vulkan device of a given name.
//!
//! Each line of its input is a number of times to record, submit and wait. It answers with the
//! nanoseconds that they took, and at the end of its input checks that every dispatch ran.

use std::time::Instant;

use pollster::block_on;
use wgpu::{BufferUsages, PollType};

const KERNEL: &str = "
@group(0) @binding(0) var<storage, read_write> state: u32;
var<immediate> addend: u32;
@compute @workgroup_size(1) fn main() { state = 3 * state + addend; }";

fn open(name: &str) -> (wgpu::Device, wgpu::Queue) {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        // No debugging, and no checks for calls that are not made.
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapters = block_on(instance.enumerate_adapters(wgpu::Backends::VULKAN));
    let adapter = adapters.iter().find(|it| it.get_info().name == name);
    let adapter = adapter.unwrap_or_else(|| panic!("wgpu does not offer {name}"));
    let wishes = wgpu::DeviceDescriptor {
        required_features: wgpu::Features::IMMEDIATES,
        required_limits: adapter.limits(),
        ..Default::default()
    };
    block_on(adapter.request_device(&wishes)).unwrap()
}

fn main() {
    let (device, queue) = open(&std::env::args().nth(1).expect("a device's name"));
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(KERNEL.into()),
        }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let word = |usage| {
        device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4,
            usage,
            mapped_at_creation: false,
        })
    };
    let state = word(BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry {
            binding: 0,
            resource: state.as_entire_binding(),
        }],
    });
    let wait = || device.poll(PollType::wait_indefinitely()).unwrap();

    let mut argument = 0_u32;
    for line in std::io::stdin().lines() {
        let (times, start): (u32, _) = (line.unwrap().parse().unwrap(), Instant::now());
        for _ in 0..times {
            argument += 1;
            let mut commands = device.create_command_encoder(&Default::default());
            let mut pass = commands.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &bindings, &[]);
            pass.set_immediates(0, &argument.to_le_bytes());
            pass.dispatch_workgroups(1, 1, 1);
            drop(pass);
            queue.submit([commands.finish()]);
            wait();
        }
        println!("{}", start.elapsed().as_nanos());
    }

    let answer = word(BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let mut commands = device.create_command_encoder(&Default::default());
    commands.copy_buffer_to_buffer(&state, 0, &answer, 0, 4);
    queue.submit([commands.finish()]);
    answer.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    wait();
    let step = |state: u32, addend| state.wrapping_mul(3).wrapping_add(addend);
    let expected = (1..=argument).fold(0, step).to_le_bytes();
    assert_eq!(answer.get_mapped_range(..).unwrap()[..], expected);
}
