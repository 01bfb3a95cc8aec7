//! What `--device` names.

use gpuderby::doctor::Gate;
use gpuderby::path::gpu::{self, Gpu};
use gpuderby::path::{DeviceKind, PathError, PathKind, direct};
use gpuderby::race::LaneOptions;
use gpuderby::suggest;
use gpuderby_sim::SpecError;

use crate::failure::Failure;
use crate::worker;

/// When set, a simulated GPU needs `doctor` as a real one does, so that the gate can be tested.
const GATE_SIMULATED_VARIABLE: &str = "GPUDERBY_GATE_SIMULATED";

/// The one device that every GPU path of a race binds.
#[derive(Clone, Debug)]
pub struct Site {
    /// The host that workers simulate.
    pub simulation: Option<String>,
    /// With none, the software drivers.
    pub gpu: Option<Gpu>,
    /// Whether the software drivers only stand in because the host has no GPU.
    pub for_want_of_a_gpu: bool,
}

impl Site {
    /// Resolves a `--device` that must name one device.
    pub fn one(device: &str) -> Result<Self, Failure> {
        if device.trim().eq_ignore_ascii_case("all") {
            return Err(Failure::usage(
                "--device all is for probe and devices: name one device here",
            ));
        }
        Ok(Self::all(device)?.remove(0))
    }

    /// Resolves a `--device` to at least one device.
    pub fn all(device: &str) -> Result<Vec<Self>, Failure> {
        let device = device.trim().to_lowercase();
        if let Some(spec) = device.strip_prefix("sim:") {
            return Ok(vec![Self::simulated(spec)?]);
        }
        let software = |for_want_of_a_gpu| Self {
            simulation: None,
            gpu: None,
            for_want_of_a_gpu,
        };
        if device == "software" {
            return Ok(vec![software(false)]);
        }
        if let Some(spec) = std::env::var(worker::SIMULATION_VARIABLE)
            .ok()
            .filter(|spec| !spec.is_empty())
        {
            let refusal =
                |error| Failure::usage(format!("{}: {error}", worker::SIMULATION_VARIABLE));
            gpuderby_sim::check_spec(&spec).map_err(refusal)?;
        }
        let gpus = worker::list_gpus(None)?;
        let chosen = match device.as_str() {
            "auto" => Vec::from_iter(gpu::best(&gpus)),
            "all" => gpus.iter().collect(),
            _ => vec![
                gpu::named(&gpus, &device)
                    .map_err(|why| Failure::usage(format!("--device: {why}")))?,
            ],
        };
        let site = |gpu: &Gpu| Self {
            gpu: Some(gpu.clone()),
            ..software(false)
        };
        Ok(if chosen.is_empty() {
            vec![software(true)]
        } else {
            chosen.into_iter().map(site).collect()
        })
    }

    /// The best GPU of a simulated host.
    pub fn simulated(spec: &str) -> Result<Self, Failure> {
        gpuderby_sim::check_spec(spec).map_err(|error| match &error {
            SpecError::UnknownChip(name) => Failure::usage(format!(
                "{error}{}",
                suggest::hint(name, gpuderby_sim::chips())
            )),
            _ => Failure::usage(error),
        })?;
        let mut gpus = worker::list_gpus(Some(spec))?;
        // The simulator hides render nodes, but not a GPU that Vulkan reaches without one.
        gpus.retain(|gpu| gpu.kind == DeviceKind::Simulated);
        let gpu =
            gpu::best(&gpus).ok_or_else(|| Failure::work("the simulated GPU did not appear"))?;
        Ok(Self {
            simulation: Some(spec.to_owned()),
            gpu: Some(gpu.clone()),
            for_want_of_a_gpu: false,
        })
    }

    pub fn kind(&self) -> DeviceKind {
        self.gpu
            .as_ref()
            .map_or(DeviceKind::Software, |gpu| gpu.kind)
    }

    /// Tells it from any other device in the store.
    pub fn key(&self) -> String {
        let gpu = self.gpu.as_ref().map(Gpu::key);
        Vec::from_iter(gpu.into_iter().chain(self.simulation.clone())).join(" ")
    }

    /// Makes this process see the host that its workers see.
    pub fn enter(&self) -> Result<(), PathError> {
        let entered = self
            .simulation
            .as_deref()
            .map_or(Ok(()), gpuderby_sim::activate);
        entered.map_err(|error| PathError::Failed(error.to_string()))
    }

    /// What the direct path must pass before it sends this device anything, unless it is simulated.
    pub fn gate(&self, options: &direct::Options) -> Result<Option<Gate<'_>>, PathError> {
        let is_guarded = self.kind() != DeviceKind::Simulated
            || std::env::var_os(GATE_SIMULATED_VARIABLE).is_some();
        let Some(gpu) = self.gpu.as_ref().filter(|_| is_guarded) else {
            return Ok(None);
        };
        self.enter()?;
        Gate::new(gpu, options.clone()).map(Some)
    }

    /// Refuses the direct path where `doctor` has not passed, and otherwise applies what it found.
    pub fn admit(&self, path: PathKind, options: &mut LaneOptions) -> Result<(), PathError> {
        if path == PathKind::Direct
            && let Some(gate) = self.gate(&options.direct)?
        {
            options.direct = gate.admission()?;
        }
        Ok(())
    }

    /// Whether this is a simulator that completes submissions without running them.
    pub fn computes_nothing(&self) -> bool {
        let from_environment = || std::env::var(worker::SIMULATION_VARIABLE).ok();
        let spec = self
            .simulation
            .clone()
            .or_else(from_environment)
            .filter(|_| self.gpu.is_some());
        spec.is_some_and(|spec| {
            spec.split([',', '+'])
                .any(|option| option.trim().eq_ignore_ascii_case("null"))
        })
    }
}
