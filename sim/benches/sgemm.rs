//! Wave instructions a second on a register-tiled sgemm, through the whole simulator with every check on.
//!
//! `cargo bench -p gpuderby-sim`. The figures are the simulator's speed on this host, not a GPU's.

use std::error::Error;
use std::process::Command;
use std::time::Duration;

use gpuderby_pm4::{Access, BatchOptions, CodeObject, Device, DeviceOptions, Dispatch, Memory};
use gpuderby_sim::Inspector;
use nix::time::ClockId;

const CHIPS: [&str; 5] = ["gfx900", "gfx1010", "gfx1030", "gfx1100", "gfx1201"];
const N: usize = 512;
const TILE: usize = 128;
const SAMPLES: usize = 9;

/// Millions of wave instructions a second, below which the tests that run on the simulator crawl.
const FLOOR: f64 = 10.0;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn compile(chip: &str) -> Result<CodeObject> {
    let object = tempfile::NamedTempFile::new()?;
    let status = Command::new("clang-22")
        .args([
            "-target",
            "amdgcn-amd-amdhsa",
            "-nogpulib",
            "-O3",
            "-w",
            &format!("-mcpu={chip}"),
        ])
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/sim/cores/sgemm.cl"
        ))
        .arg("-o")
        .arg(object.path())
        .status()?;
    if !status.success() {
        return Err("clang-22 failed".into());
    }
    Ok(CodeObject::parse(&std::fs::read(object.path())?)?)
}

/// Unlike the wall clock, this stands still while other programs have the cores.
fn cpu_time() -> Result<Duration> {
    Ok(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into())
}

/// The wave instructions in one product, and the median seconds that it takes.
fn measure(device: &Device, inspector: &Inspector) -> Result<(u64, f64)> {
    let kernel = device.load(&compile(inspector.chip())?, "sgemm")?;
    let mut random = fastrand::Rng::with_seed(0);
    let values: Vec<f32> = (0..N * N).map(|_| random.i8(-9..9).into()).collect();
    let input = device.create_buffer(4 * values.len() as u64, Memory::Device)?;
    let output = device.create_buffer(4 * values.len() as u64, Memory::Device)?;
    input.write(0, bytemuck::cast_slice(&values))?;

    let arguments = [input.address(), input.address(), output.address(), N as u64];
    let tiles = (N / TILE) as u32;
    let mut batch = device.create_batch(BatchOptions::default());
    batch.dispatch(
        &Dispatch::new(&kernel, [tiles, tiles, 1], [16, 16, 1])
            .arguments(&bytemuck::bytes_of(&arguments)[..28])
            .buffers(&[(&input, Access::Read), (&output, Access::Write)]),
    )?;
    let mut seconds = Vec::new();
    for _ in 0..SAMPLES {
        let start = cpu_time()?;
        batch.submit()?;
        batch.wait()?;
        seconds.push((cpu_time()? - start).as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);

    let mut square = vec![0.0_f32; N * N];
    output.read(0, bytemuck::cast_slice_mut(&mut square))?;
    let exact = |at: usize| {
        (0..N)
            .map(|k| values[at / N * N + k] * values[k * N + at % N])
            .sum::<f32>()
    };
    if (0..N * N).step_by(97).any(|at| square[at] != exact(at)) {
        return Err(format!("the product on {} is wrong", inspector.chip()).into());
    }
    let instructions = inspector.counters().shader.wave_instructions / SAMPLES as u64;
    Ok((instructions, seconds[SAMPLES / 2]))
}

fn main() -> Result<()> {
    gpuderby_sim::activate(&CHIPS.join("+"))?;
    println!("sgemm {N}, median CPU time of {SAMPLES}");
    for node in gpuderby_pm4::render_nodes() {
        let device = Device::open(&node, DeviceOptions::default())?;
        let inspector = Inspector::of(&device).ok_or("the device is not simulated")?;
        let (instructions, seconds) = measure(&device, &inspector)?;
        let (chip, rate) = (inspector.chip(), instructions as f64 / seconds / 1e6);
        println!(
            "{chip:8} {instructions:9} wave instructions {:7.1} ms {rate:6.1} million a second",
            seconds * 1e3
        );
        if rate < FLOOR {
            return Err(format!("{chip} is below {FLOOR} million a second").into());
        }
    }
    Ok(())
}
