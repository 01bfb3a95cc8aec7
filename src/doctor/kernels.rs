//! Runs `shaders/doctor.comp`, and checks it against the same arithmetic on the CPU.

use bytemuck::{cast_slice, cast_slice_mut};
use gpuderby_pm4::{Access, BatchOptions, CodeObject, Device, Dispatch, Kernel, Memory};

use super::hazards;
use super::step::Fault;
use crate::kernel::amdgpu::{self, BufferArgument, pack_arguments};
use crate::kernel::{Shader, prebuilt};

/// One configuration of the shader.
#[derive(Clone, Copy)]
pub(super) struct Trial {
    threads: u32,
    /// Whether the invocations exchange their values through shared memory.
    shared: bool,
}

impl Trial {
    /// The least that can be launched: a work-group of one wave, on any chip.
    pub const ONE_WAVE: Self = Self {
        threads: 32,
        shared: false,
    };
    /// Tests shared memory, and the barrier between waves.
    pub const EXCHANGE: Self = Self {
        threads: 256,
        shared: true,
    };

    fn shader(self) -> Shader {
        Shader::new("doctor", include_str!("../../shaders/doctor.comp"))
            .specialized([self.threads, self.shared.into()])
    }
}

/// The kernels that the ladder runs.
pub fn shaders() -> Vec<Shader> {
    let first = [Trial::ONE_WAVE, Trial::EXCHANGE].map(Trial::shader);
    first.into_iter().chain(hazards::shaders()).collect()
}

/// Loads one of [`shaders`].
pub(super) fn load(device: &Device, shader: &Shader) -> Result<Kernel, Fault> {
    let target = device.info().chip.generation().generic_target();
    let object = prebuilt::find(shader.digests().1, target).expect("a prebuilt kernel");
    Ok(device.load(&CodeObject::parse(object)?, amdgpu::ENTRY)?)
}

/// Runs one dispatch, and returns the words checked.
pub(super) fn run(device: &Device, trial: Trial, groups: u32) -> Result<usize, Fault> {
    let Trial { threads, shared } = trial;
    let kernel = load(device, &trial.shader())?;
    let mut words = pattern((groups * threads) as usize);
    let expected = on_cpu(&words, shared.then_some(threads as usize));
    let length = size_of_val(&words[..]) as u64;
    let source = device.create_buffer(length, Memory::Device)?;
    let result = device.create_buffer(length, Memory::Device)?;
    source.write(0, cast_slice(&words))?;

    let bindings = [&source, &result].map(|buffer| BufferArgument {
        address: buffer.address(),
        length,
    });
    let arguments = pack_arguments(&bindings, [groups, 1, 1], &[]).expect("small buffers");
    let dispatch = Dispatch::new(&kernel, [groups, 1, 1], [threads, 1, 1]).arguments(&arguments);
    let mut batch = device.create_batch(BatchOptions::default());
    batch.dispatch(&dispatch.buffers(&[(&source, Access::Read), (&result, Access::Write)]))?;
    batch.submit()?;

    result.read(0, cast_slice_mut(&mut words))?;
    compare(&words, &expected).map(|()| words.len())
}

fn on_cpu(source: &[u32], exchange_within: Option<usize>) -> Vec<u32> {
    let mut values: Vec<u32> = source.iter().rev().copied().collect();
    if let Some(group) = exchange_within {
        values.chunks_mut(group).for_each(<[u32]>::reverse);
    }
    let result = |(value, i): (u32, u32)| {
        value
            .wrapping_mul(3)
            .wrapping_add(source[0])
            .wrapping_add(i)
    };
    values.into_iter().zip(0..).map(result).collect()
}

/// Words that no mistake produces by chance.
pub(super) fn pattern(length: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(length as u64);
    (0..length).map(|_| random.u32(1..)).collect()
}

pub(super) fn compare(found: &[u32], expected: &[u32]) -> Result<(), Fault> {
    let mut wrong = (0..expected.len()).filter(|&at| found[at] != expected[at]);
    let Some(first) = wrong.next() else {
        return Ok(());
    };
    Err(Fault::Wrong(format!(
        "{} of {} words are wrong: word {first} is {:#x}, not {:#x}",
        1 + wrong.count(),
        expected.len(),
        found[first],
        expected[first]
    )))
}
