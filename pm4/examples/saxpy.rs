//! Allocates, dispatches and reads back on the first AMD GPU, with this crate alone.
//!
//! ```text
//! clang -target amdgcn-amd-amdhsa -mcpu=gfx11-generic -mcode-object-version=6 -nogpulib -O3 \
//!     pm4/examples/saxpy.cl -o saxpy.hsaco
//! cargo run -p gpuderby-pm4 --example saxpy -- saxpy.hsaco
//! ```
//!
//! If the GPU needs another `-mcpu`, the error says which.

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use bytemuck::{Pod, Zeroable};
use gpuderby_pm4::{Access, BatchOptions, CodeObject, Device, DeviceOptions, Dispatch, Memory};

const N: u32 = 1000;
const WORKGROUP: u32 = 64;

/// The parameters of `saxpy.cl`, in their order.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Arguments {
    x: u64,
    y: u64,
    a: f32,
    n: u32,
}

fn saxpy(path: &Path) -> Result<(), Box<dyn Error>> {
    let object = CodeObject::parse(&std::fs::read(path)?)?;

    let node = gpuderby_pm4::render_nodes()
        .into_iter()
        .find(|node| node.is_amdgpu());
    let device = Device::open(
        &node.ok_or("there is no AMD GPU")?,
        DeviceOptions::default(),
    )?;
    let kernel = device.load(&object, "saxpy")?;

    let mut values: Vec<f32> = (0..N).map(|i| i as f32).collect();
    let x = device.create_buffer(4 * u64::from(N), Memory::Device)?;
    let y = device.create_buffer(4 * u64::from(N), Memory::Device)?;
    x.write(0, bytemuck::cast_slice(&values))?;
    y.write(0, bytemuck::cast_slice(&values))?;

    let arguments = Arguments {
        x: x.address(),
        y: y.address(),
        a: 2.0,
        n: N,
    };
    let mut batch = device.create_batch(BatchOptions::default());
    batch.dispatch(
        &Dispatch::new(&kernel, [N.div_ceil(WORKGROUP), 1, 1], [WORKGROUP, 1, 1])
            .arguments(bytemuck::bytes_of(&arguments))
            .buffers(&[(&x, Access::Read), (&y, Access::Write)]),
    )?;
    batch.submit()?;
    y.read(0, bytemuck::cast_slice_mut(&mut values))?;

    if let Some((i, wrong)) = (0..N)
        .zip(values)
        .find(|&(i, value)| value != 3.0 * i as f32)
    {
        return Err(format!("y[{i}] is {wrong}").into());
    }
    println!("{}: all {N} values are right", device.info().chip);
    Ok(())
}

fn main() -> ExitCode {
    let Some(path) = std::env::args_os().nth(1) else {
        eprintln!("usage: saxpy FILE.hsaco");
        return ExitCode::from(2);
    };
    match saxpy(path.as_ref()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("saxpy: {error}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
#[path = "../tests/direct/clang.rs"]
mod clang;

#[test]
fn it_is_right_on_a_simulated_gpu() {
    gpuderby_sim::activate("gfx1100").unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        clang::compile(include_str!("saxpy.cl"), "gfx11-generic", &[]),
    )
    .unwrap();
    saxpy(file.path()).unwrap();
}
