//! Runs a shader of the corpus on lavapipe and on the simulated GPUs.

use std::process::Command;
use std::sync::Arc;
use std::{env, thread};

use gpuderby::kernel::amdgpu::{self, BufferArgument, Options};
use gpuderby::kernel::{Constants, Kernel, glsl};
use gpuderby::path::vulkan::Vulkan;
use gpuderby::path::{Launch, Path, Program};
use gpuderby_pm4::{Access, BatchOptions, CodeObject, Device, DeviceOptions, Dispatch, Memory};

use crate::support::spirv_tool;

// These agree with `prelude.glsl`.
const PRELUDE: &str = include_str!("prelude.glsl");
const GROUP_SIZE: [u32; 3] = [8, 4, 2];
pub const GROUP: usize = 64;
const ROW: usize = 256;
const INPUTS: usize = 8;

const GROUPS: [u32; 3] = [2, 1, 1];
const INVOCATIONS: usize = GROUPS[0] as usize * GROUP;

/// What a result holds until the shader writes it.
pub const UNWRITTEN: u32 = 0xdead_beef;

/// Follows each buffer on the GPU, to show a store that went past its end.
const GUARD: [u32; 16] = [0x600d_f00d; 16];

pub struct Job {
    pub spirv: Vec<u32>,
    /// By binding: the inputs, the results, and any that the shader adds.
    pub buffers: Vec<Vec<u32>>,
    pub push_constants: Vec<u32>,
    pub options: Options,
    always_checked: bool,
}

/// The buffers after a run.
pub struct Outcome {
    pub buffers: Vec<Vec<u32>>,
}

impl Outcome {
    /// The results of each invocation.
    pub fn rows(&self) -> impl Iterator<Item = &[u32]> {
        self.buffers[1].chunks(ROW)
    }
}

impl Job {
    pub fn glsl(source: &str) -> Self {
        Self::new(glsl::compile("corpus", &[PRELUDE, source].concat()).unwrap())
    }

    pub fn assembly(text: &str) -> Self {
        Self::new(spirv_tool(
            "spirv-as",
            &["--target-env", "vulkan1.3"],
            text.as_bytes(),
        ))
    }

    fn new(spirv: Vec<u32>) -> Self {
        const EDGES: [u32; 5] = [0, 1, u32::MAX, 1 << 31, (1 << 31) - 1];
        let mut inputs = random_words(0, INVOCATIONS * INPUTS);
        // The first invocations get each pair of edge cases.
        for (pair, words) in inputs
            .chunks_mut(INPUTS)
            .take(EDGES.len().pow(2))
            .enumerate()
        {
            words[..2].copy_from_slice(&[EDGES[pair / EDGES.len()], EDGES[pair % EDGES.len()]]);
        }
        let buffers = vec![inputs, vec![UNWRITTEN; INVOCATIONS * ROW]];
        Self {
            spirv,
            buffers,
            push_constants: Vec::new(),
            options: Options::default(),
            always_checked: false,
        }
    }

    /// Adds bindings of these many random words.
    pub fn buffers(mut self, lengths: &[usize]) -> Self {
        self.buffers.extend(
            (1..)
                .zip(lengths)
                .map(|(seed, &length)| random_words(seed, length)),
        );
        self
    }

    pub fn push_constants(self, words: usize) -> Self {
        Self {
            push_constants: random_words(u64::MAX, words),
            ..self
        }
    }

    pub fn constants(mut self, constants: impl Into<Constants>) -> Self {
        self.options.constants = constants.into();
        self
    }

    /// For a shader that strays out of range.
    pub fn always_checked(self) -> Self {
        Self {
            always_checked: true,
            ..self
        }
    }

    /// Binds the results at binding 2 as well.
    pub fn results_bound_twice(mut self) -> Self {
        self.options.aliased_bindings = true;
        self
    }

    /// What `word(n)` gives an invocation.
    pub fn word(&self, invocation: usize, n: usize) -> u32 {
        self.buffers[0][invocation * INPUTS + n]
    }

    pub fn assert_matches_lavapipe(&self) {
        in_own_process(|| self.compare_with(&self.on_lavapipe()));
    }

    fn compare_with(&self, expected: &Outcome) {
        assert!(
            expected
                .rows()
                .all(|row| row[0] != UNWRITTEN && row[ROW - 1] == UNWRITTEN)
        );
        self.run_everywhere(|_, outcome| {
            for (binding, (got, want)) in outcome.buffers.iter().zip(&expected.buffers).enumerate() {
                if let Some(at) = (0..got.len()).find(|&at| got[at] != want[at]) {
                    let (row, column) = (at / ROW, at % ROW);
                    panic!("binding {binding}, row {row}, column {column}: {:#x}, but lavapipe has {:#x}", got[at], want[at]);
                }
            }
        });
    }

    /// Runs the shader on every generation. On the first it also runs as `spirv-opt -O` leaves it,
    /// without bounds checks.
    pub fn on_each_gpu(&self, check: impl Fn(&Self, &Outcome)) {
        in_own_process(|| self.run_everywhere(check));
    }

    fn run_everywhere(&self, check: impl Fn(&Self, &Outcome)) {
        let devices = simulated_gpus();
        let run = |device: &Device, form, spirv: &[u32], options| {
            println!("{form} on {}", device.info().chip);
            check(
                self,
                &self.on_gpu(device, &amdgpu::lower(spirv, options).unwrap()),
            );
        };
        devices
            .iter()
            .for_each(|device| run(device, "as compiled", &self.spirv, &self.options));

        let optimized = spirv_tool(
            "spirv-opt",
            &["-O", "--scalar-block-layout", "--preserve-bindings"],
            bytemuck::cast_slice(&self.spirv),
        );
        let mut options = self.options.clone();
        options.bounds_checks = self.always_checked;
        run(&devices[0], "optimized", &optimized, &options);
    }

    fn on_gpu(&self, device: &Device, ir: &str) -> Outcome {
        let object = amdgpu::compile(ir, device.info().chip.generation().generic_target()).unwrap();
        let kernel = device
            .load(&CodeObject::parse(&object).unwrap(), amdgpu::ENTRY)
            .unwrap();
        let (mut buffers, mut bindings) = (Vec::new(), Vec::new());
        for words in &self.buffers {
            let guarded = [words.as_slice(), &GUARD].concat();
            let buffer = device
                .create_buffer(size_of_val(&*guarded) as u64, Memory::Device)
                .unwrap();
            buffer.write(0, bytemuck::cast_slice(&guarded)).unwrap();
            bindings.push(BufferArgument {
                address: buffer.address(),
                length: size_of_val(&**words) as u64,
            });
            buffers.push(buffer);
        }
        if self.options.aliased_bindings {
            bindings.push(bindings[1]);
        }
        let arguments = amdgpu::pack_arguments(
            &bindings,
            GROUPS,
            bytemuck::cast_slice(&self.push_constants),
        )
        .unwrap();
        let accesses: Vec<_> = buffers
            .iter()
            .map(|buffer| (buffer, Access::Write))
            .collect();
        let mut batch = device.create_batch(BatchOptions::default());
        batch
            .dispatch(
                &Dispatch::new(&kernel, GROUPS, GROUP_SIZE)
                    .arguments(&arguments)
                    .buffers(&accesses),
            )
            .unwrap();
        batch.submit().unwrap();

        let read = |buffer: &gpuderby_pm4::Buffer| {
            let mut words = vec![0u32; buffer.size() as usize / 4];
            buffer
                .read(0, bytemuck::cast_slice_mut(&mut words))
                .unwrap();
            assert_eq!(words.split_off(words.len() - GUARD.len()), GUARD);
            words
        };
        Outcome {
            buffers: buffers.iter().map(read).collect(),
        }
    }

    fn on_lavapipe(&self) -> Outcome {
        let mut path = Vulkan::open(None, Default::default()).unwrap();
        let kernel =
            Kernel::from_spirv(self.spirv.clone(), self.options.constants.clone()).unwrap();
        let program = Program::load(&mut path, &kernel).unwrap();
        let upload = |words: &Vec<u32>| {
            let buffer = path.allocate(size_of_val(&**words)).unwrap();
            path.upload(&buffer, 0, bytemuck::cast_slice(words))
                .unwrap();
            Arc::new(buffer)
        };
        let bound: Vec<_> = self.buffers.iter().map(upload).collect();
        let push_constants = bytemuck::cast_slice(&self.push_constants).to_vec();
        let launch = Launch::new(
            path.limits(),
            program,
            bound.clone(),
            GROUPS,
            push_constants,
        )
        .unwrap();
        let mut batch = path.record(vec![launch]).unwrap();
        path.run(&mut batch).unwrap();
        let mut buffers = self.buffers.clone();
        for (words, buffer) in buffers.iter_mut().zip(&bound) {
            path.download(buffer, 0, bytemuck::cast_slice_mut(words))
                .unwrap();
        }
        Outcome { buffers }
    }
}

/// Runs the current test again in a new process, and `body` there.
///
/// A process simulates one host for good, and this one would spoil Vulkan for other tests: an older
/// RADV that meets a chip it does not know makes the loader drop every driver.
fn in_own_process(body: impl FnOnce()) {
    const MARK: &str = "GPUDERBY_TEST_IN_OWN_PROCESS";
    if env::var_os(MARK).is_some() {
        return body();
    }
    let thread = thread::current();
    let test = thread.name().expect("a test's thread has its name");
    let output = Command::new(env::current_exe().unwrap())
        .args([test, "--exact"])
        .env(MARK, "1")
        .output()
        .unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(
        output.status.success() && stdout.contains(" 1 passed"),
        "{stdout}{stderr}"
    );
}

/// One GPU for each target.
fn simulated_gpus() -> Vec<Device> {
    gpuderby_sim::activate("gfx1100+gfx900+gfx1010+gfx1030+gfx1201").unwrap();
    let open = |node| Device::open(node, DeviceOptions::default()).unwrap();
    let nodes = gpuderby_pm4::render_nodes();
    let devices: Vec<_> = nodes.iter().map(open).collect();
    for target in amdgpu::TARGETS {
        assert!(
            devices
                .iter()
                .any(|device| device.info().chip.generation().generic_target() == target),
            "no GPU runs {target}"
        );
    }
    devices
}

fn random_words(seed: u64, count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.u32(..)).collect()
}
