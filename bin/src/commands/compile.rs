//! `gpuderby compile`.

use std::convert::Infallible;
use std::path::PathBuf;

use gpuderby::job;
use gpuderby::kernel::amdgpu::{self, ClangError, LowerError};
use gpuderby::kernel::source::{self, Source};
use gpuderby::select::{Footprint, Machine, Occupancy, Vendor};
use gpuderby_pm4::{CodeObject, Kernel, KernelInfo};
use serde_json::json;

use crate::console;
use crate::failure::Failure;
use crate::output::{Destination, protect_inputs};

#[derive(clap::Args)]
pub struct Arguments {
    /// A compute shader, as GLSL or SPIR-V
    source: PathBuf,
    /// A chip such as gfx1100, or a generation such as gfx11-generic
    #[arg(long, value_parser = target)]
    target: String,
    /// Where the code object goes [default: nowhere]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A macro, for GLSL
    #[arg(short = 'D', long = "define", value_name = "NAME[=VALUE]", value_parser = define)]
    defines: Vec<(String, String)>,
    /// A specialization constant, by name or id [default: the shader's own]
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = define)]
    constants: Vec<(String, String)>,
    /// The entry point, for SPIR-V that has several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// The size of its subgroups, 32 or 64 [default: 64 on GFX9, and else 32]
    #[arg(long, value_name = "N")]
    subgroup_size: Option<u32>,
    /// Leave out the bounds checks
    #[arg(long)]
    unchecked: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn target(name: &str) -> Result<String, ClangError> {
    let name = name.trim().to_lowercase();
    amdgpu::generation_of(&name).map(|_| name)
}

/// `NAME=VALUE`, or `NAME` for 1.
pub(super) fn define(text: &str) -> Result<(String, String), Infallible> {
    let (name, value) = text.split_once('=').unwrap_or((text, "1"));
    Ok((name.into(), value.into()))
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let Arguments {
        source,
        target,
        output,
        ..
    } = arguments;
    let choices = source::Options {
        defines: arguments.defines.clone(),
        entry: arguments.entry.clone(),
    };
    let shader = Source::load(source, &choices).map_err(Failure::usage)?;
    protect_inputs(shader.files())?;
    let destination = output.as_deref().map(Destination::new).transpose()?;
    let mut options = amdgpu::Options::default();
    let spirv = job::specialize(&shader, &arguments.constants)
        .map_err(|why| Failure::usage(format!("{}: {why}", source.display())))?;
    options.generation = amdgpu::generation_of(target).map_err(Failure::usage)?;
    options.subgroup_size = arguments.subgroup_size;
    options.bounds_checks = !arguments.unchecked;
    let ir = amdgpu::lower(&spirv, &options).map_err(|error| match &error {
        LowerError::Unsupported { line: Some(_), .. } => Failure::work(error),
        LowerError::Unsupported { .. } => Failure::work(format!("{}: {error}", source.display())),
        _ => Failure::usage(format!("{}: {error}", source.display())),
    })?;
    let bytes = amdgpu::compile(&ir, target).map_err(Failure::work)?;
    let object = CodeObject::parse(&bytes).map_err(Failure::work)?;
    let info = object.kernel(amdgpu::ENTRY).map_err(Failure::work)?;
    if let Some(destination) = destination {
        destination.write(|file| file.write_all(&bytes))?;
    }
    let occupancy = occupancy(target, info);
    if !arguments.json {
        return console::print(summary(target, info, occupancy));
    }
    console::print_json(&json!({
        "schema": 1,
        "target": target,
        "kernel": info.name,
        "workgroup_size": info.required_workgroup_size,
        "wave_size": info.wave_size,
        "vgprs": info.vgprs,
        "sgprs": info.sgprs,
        "shared_bytes": info.static_lds_bytes,
        "scratch_bytes": info.scratch_bytes,
        "occupancy": occupancy,
        "bounds_checks": options.bounds_checks,
    }))
}

fn occupancy(target: &str, info: &KernelInfo) -> Option<Occupancy> {
    // A generation stands for its chips with the fewest registers.
    let chip = match target {
        "gfx10-1-generic" => "gfx1010",
        "gfx12-generic" => "gfx1200",
        other => other,
    };
    let machine = Machine::new(Vendor::Amd, Some(chip), 1)
        .with_wave_size(info.wave_size)
        .limited_to(info.max_workgroup_size, Kernel::MAX_LDS_BYTES);
    machine.occupancy(Footprint {
        invocations: info.max_workgroup_size,
        registers: info.vgprs,
        shared_bytes: info.static_lds_bytes,
    })
}

fn summary(target: &str, info: &KernelInfo, occupancy: Option<Occupancy>) -> String {
    let [x, y, z] = info.required_workgroup_size.unwrap_or_default();
    let occupancy = occupancy.map_or(
        "unknown: a work-group needs more than one compute unit".into(),
        |it| {
            format!(
                "{:.0}%: {} work-groups on a compute unit, limited by {}",
                100.0 * it.share,
                it.groups,
                it.limited_by
            )
        },
    );
    let rows = [
        ("target", format!("{target}, waves of {}", info.wave_size)),
        ("work-group", format!("{x} x {y} x {z}")),
        (
            "registers",
            format!(
                "{} vector (VGPRs), {} scalar (SGPRs)",
                info.vgprs, info.sgprs
            ),
        ),
        ("shared memory", format!("{} bytes", info.static_lds_bytes)),
        (
            "scratch",
            format!("{} bytes an invocation", info.scratch_bytes),
        ),
        ("occupancy", occupancy),
    ];
    rows.map(|(name, value)| format!("{name:15}{value}\n"))
        .concat()
}
