//! Finding what `--device` names, and the simulator that only this program has.

use gpuderby::doctor::GATE_SIMULATED_VARIABLE;
use gpuderby::exec::{self, Device, SIMULATION_VARIABLE, Workers};
use gpuderby::{Error, suggest};
use gpuderby_sim::SpecError;

use crate::console;
use crate::failure::Failure;
use crate::spy::Simulator;

/// This program again, as the worker of every path.
pub fn workers() -> Result<Workers, Failure> {
    let program = std::env::current_exe().map_err(Failure::work)?;
    Ok(Workers {
        take_cpu: true,
        ..Workers::new(program, |line| console::relay(line))
    })
}

/// The usual way to open a path.
pub fn in_workers() -> Result<exec::Options, Failure> {
    let workers = Some(workers()?);
    Ok(exec::Options {
        workers,
        ..Default::default()
    })
}

pub fn serve() -> Result<(), Failure> {
    exec::serve(Some(&Simulator)).map_err(Failure::usage)
}

/// Resolves a `--device` that must name one device.
pub fn one(name: &str) -> Result<Device, Failure> {
    if name.trim().eq_ignore_ascii_case("all") {
        return Err(Failure::usage(
            "--device all is for probe and devices: name one device here",
        ));
    }
    Ok(all(name)?.remove(0))
}

/// Resolves a `--device` to at least one device.
pub fn all(name: &str) -> Result<Vec<Device>, Failure> {
    let workers = workers()?;
    let devices = Device::find(name, |simulation| {
        check_simulation(simulation).map_err(Error::Invalid)?;
        workers.list_gpus(simulation)
    })?;
    // The gate looks at a GPU from this process.
    if std::env::var_os(GATE_SIMULATED_VARIABLE).is_some() {
        enter(&devices[0])?;
    }
    Ok(devices)
}

/// Makes this process see the host that a device's workers see.
pub fn enter(device: &Device) -> Result<(), Failure> {
    (device
        .simulation
        .as_deref()
        .map_or(Ok(()), gpuderby_sim::activate))
    .map_err(Failure::work)
}

/// Checks the host that workers will simulate: the one given, or else the environment's.
pub fn check_simulation(given: Option<&str>) -> Result<(), String> {
    let inherited = std::env::var(SIMULATION_VARIABLE).unwrap_or_default();
    match given.map(gpuderby_sim::check_spec) {
        Some(Err(error)) => Err(match &error {
            SpecError::UnknownChip(name) => {
                format!("{error}{}", suggest::hint(name, gpuderby_sim::chips()))
            }
            _ => error.to_string(),
        }),
        None if !inherited.is_empty() => gpuderby_sim::check_spec(&inherited)
            .map_err(|error| format!("{SIMULATION_VARIABLE}: {error}")),
        _ => Ok(()),
    }
}
