//! Runs a job on the simulated GPUs: by the direct path, and by Mesa's drivers.
//!
//! Each runner has a process of its own. A process simulates one host for good and loads one Mesa,
//! and an older RADV that meets a chip it does not know makes the loader drop every driver.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::{env, fs};

use gpuderby::kernel::amdgpu::{self, BufferArgument, Options};
use gpuderby::path::gpu;
use gpuderby::path::opengl::{OpenGl, ShaderForm};
use gpuderby::path::vulkan::Vulkan;
use gpuderby_pm4::{Access, BatchOptions, CodeObject, Device, DeviceOptions, Dispatch, Memory};

use super::job::{GROUPS, Job, Outcome};
use crate::support::{child, role, spirv_tool};

/// One GPU for each target, and those of them that Debian 12's Mesa knows.
const ALL_GPUS: &str = "gfx1100+gfx900+gfx1010+gfx1030+gfx1201";
const OLDER_GPUS: &str = "gfx1100+gfx900+gfx1010+gfx1030";

/// Follows each buffer on the GPU, to show a store that went past its end.
const GUARD: [u32; 16] = [0x600d_f00d; 16];

/// The seeds that `GPUDERBY_TEST_SEEDS` asks for, as in `0..100`.
pub fn long_run() -> Option<Range<u64>> {
    let text = env::var("GPUDERBY_TEST_SEEDS").ok()?;
    let (first, end) = text.split_once("..").expect("seeds such as 0..100");
    Some(first.parse().unwrap()..end.parse().unwrap())
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub enum Runner {
    /// On every generation. On the first also as `spirv-opt -O` leaves it, without bounds checks, and
    /// on one of RDNA also in waves of 64.
    Direct,
    /// The same with clang 19, which needs a repair of its own. An ordinary run tries one target.
    OldestClang,
    /// RADV and radeonsi as installed.
    SystemMesa,
    /// Those of the folder that `GPUDERBY_MESA25` names.
    Mesa25,
}

impl Runner {
    pub const ALL: [Self; 4] = [
        Self::Direct,
        Self::OldestClang,
        Self::SystemMesa,
        Self::Mesa25,
    ];

    /// The outcome of each run by its name, or what the runner said if any failed.
    pub fn run(self, job: &Job) -> Result<Vec<(String, Outcome)>, String> {
        let folder = tempfile::tempdir().unwrap();
        let order = serde_json::to_vec(&(self, job)).unwrap();
        fs::write(folder.path().join("order"), order).unwrap();
        let mut command = child("lowering::runners::serve", folder.path().to_str().unwrap());
        // A cached shader would make the result depend on earlier runs.
        command
            .arg("--ignored")
            .env("MESA_SHADER_CACHE_DISABLE", "true");
        if let Self::OldestClang = self {
            command.env("GPUDERBY_CLANG", "clang-19");
        }
        if let Self::Mesa25 = self {
            let Some(mesa) = env::var_os("GPUDERBY_MESA25").map(PathBuf::from) else {
                println!("skipped Mesa 25: GPUDERBY_MESA25 is not set");
                return Ok(Vec::new());
            };
            let libraries = format!("usr/lib/{}-linux-gnu", env::consts::ARCH);
            let driver = "usr/share/vulkan/icd.d/radeon_icd.json";
            command.env("LD_LIBRARY_PATH", mesa.join(libraries));
            command.env("VK_ICD_FILENAMES", mesa.join(driver));
        }
        let output = command.output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() || stderr.contains("gpuderby-sim:") {
            return Err(format!("{}: {stderr}", output.status));
        }
        let read = |file: std::io::Result<fs::DirEntry>| {
            let file = file.unwrap();
            let words: Vec<u32> = bytemuck::pod_collect_to_vec(&fs::read(file.path()).unwrap());
            let mut words = words.into_iter();
            let take = |like: &Vec<u32>| words.by_ref().take(like.len()).collect();
            let buffers = job.buffers.iter().map(take).collect();
            (file.file_name().into_string().unwrap(), Outcome { buffers })
        };
        let outcomes: Vec<_> = folder.path().read_dir().unwrap().map(read).collect();
        assert!(!outcomes.is_empty() || !job.left_out.is_empty());
        Ok(outcomes)
    }
}

#[test]
#[ignore = "the process of a runner"]
fn serve() {
    let Some(folder) = role() else { return };
    let order = Path::new(&folder).join("order");
    let (runner, job): (Runner, Job) = serde_json::from_slice(&fs::read(&order).unwrap()).unwrap();
    fs::remove_file(order).unwrap();
    let mut failed = Vec::new();
    let mut attempt = |name: String, run: &dyn Fn() -> Outcome| {
        if job.left_out.iter().any(|part| name.contains(part)) {
            return;
        }
        match catch_unwind(AssertUnwindSafe(run)) {
            Ok(outcome) => {
                let words = outcome.buffers.concat();
                fs::write(Path::new(&folder).join(name), bytemuck::cast_slice(&words)).unwrap();
            }
            Err(_) => failed.push(name),
        }
    };
    match runner {
        Runner::Direct => direct(&job, &mut attempt),
        Runner::OldestClang => direct(&job, &mut |name, run| {
            let is_shared_out = long_run().is_none() && job.chips.is_none();
            if !is_shared_out || name.ends_with(share(&job, &amdgpu::TARGETS)) {
                attempt(format!("{name}, by clang 19"), run);
            }
        }),
        Runner::SystemMesa => mesa(&job, "system", OLDER_GPUS, &mut attempt),
        Runner::Mesa25 => mesa(&job, "25", ALL_GPUS, &mut attempt),
    }
    assert!(failed.is_empty(), "{failed:?} failed");
}

type Attempt<'a> = dyn FnMut(String, &dyn Fn() -> Outcome) + 'a;

/// An ordinary run shares the shaders out among the chips or the targets.
fn share<'a>(job: &Job, choices: &[&'a str]) -> &'a str {
    choices[job.spirv.len() % choices.len()]
}

fn mesa(job: &Job, release: &str, host: &str, attempt: &mut Attempt<'_>) {
    let one = share(job, &Vec::from_iter(host.split('+')));
    let usual = long_run().map_or(one, |_| host);
    gpuderby_sim::activate(job.chips.as_deref().unwrap_or(usual)).unwrap();
    for gpu in gpu::list_render_nodes() {
        let chip = gpu.chip.as_ref().unwrap();
        attempt(format!("RADV {release} on {chip}"), &|| {
            job.on(Vulkan::open(Some(&gpu), Default::default()).unwrap())
        });
        attempt(format!("radeonsi {release} on {chip}"), &|| {
            job.on(OpenGl::open(Some(&gpu), ShaderForm::Glsl).unwrap())
        });
    }
}

fn direct(job: &Job, attempt: &mut Attempt<'_>) {
    gpuderby_sim::activate(job.chips.as_deref().unwrap_or(ALL_GPUS)).unwrap();
    let open = |node| Device::open(node, DeviceOptions::default()).unwrap();
    let devices: Vec<_> = gpuderby_pm4::render_nodes().iter().map(open).collect();
    let run = |device: &Device, spirv: &[u32], subgroup_size, bounds_checks| {
        let mut options = Options::default();
        options.generation = device.info().chip.generation();
        options.subgroup_size = subgroup_size;
        options.constants = job.constants.clone();
        options.aliased_bindings = job.results_bound_twice;
        options.bounds_checks = bounds_checks;
        on_gpu(job, device, &amdgpu::lower(spirv, &options).unwrap())
    };
    for device in &devices {
        let (chip, target) = (device.info().chip, target_of(device));
        attempt(format!("direct on {chip} as {target}"), &|| {
            run(device, &job.spirv, job.subgroup_size, true)
        });
        let is_chosen = long_run().is_some() || target == share(job, &amdgpu::TARGETS[1..]);
        if is_chosen && job.subgroup_size.is_none() && target != amdgpu::TARGETS[0] {
            attempt(format!("direct on {chip} in waves of 64"), &|| {
                run(device, &job.spirv, Some(64), true)
            });
        }
    }
    attempt("direct, optimized".into(), &|| {
        let flags = ["-O", "--scalar-block-layout", "--preserve-bindings"];
        let optimized = spirv_tool("spirv-opt", &flags, bytemuck::cast_slice(&job.spirv));
        run(
            &devices[0],
            &optimized,
            job.subgroup_size,
            job.always_checked,
        )
    });
}

fn target_of(device: &Device) -> &'static str {
    device.info().chip.generation().generic_target()
}

fn on_gpu(job: &Job, device: &Device, ir: &str) -> Outcome {
    let object = amdgpu::compile(ir, target_of(device)).unwrap();
    let kernel = device
        .load(&CodeObject::parse(&object).unwrap(), amdgpu::ENTRY)
        .unwrap();
    let (mut buffers, mut bindings) = (Vec::new(), Vec::new());
    for words in &job.buffers {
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
    if job.results_bound_twice {
        bindings.push(bindings[1]);
    }
    let arguments =
        amdgpu::pack_arguments(&bindings, GROUPS, bytemuck::cast_slice(&job.push_constants))
            .unwrap();
    let accesses: Vec<_> = buffers
        .iter()
        .map(|buffer| (buffer, Access::Write))
        .collect();
    let mut batch = device.create_batch(BatchOptions::default());
    batch
        .dispatch(
            &Dispatch::new(
                &kernel,
                GROUPS,
                kernel.info().required_workgroup_size.unwrap(),
            )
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
