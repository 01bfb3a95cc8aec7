//! What `--device` names.

use super::SIMULATION_VARIABLE;
use crate::Error;
use crate::path::DeviceKind;
use crate::path::gpu::{self, Gpu};

/// The one device that every GPU path of a race binds. The default is the software drivers.
#[derive(Clone, Debug, Default)]
pub struct Device {
    /// The host that workers simulate.
    pub simulation: Option<String>,
    /// With none, the software drivers.
    pub gpu: Option<Gpu>,
    /// Whether the software drivers only stand in because the host has no GPU.
    pub is_fallback: bool,
}

impl From<Gpu> for Device {
    fn from(gpu: Gpu) -> Self {
        Self {
            gpu: Some(gpu),
            ..Self::default()
        }
    }
}

impl Device {
    /// The devices that a name means: at least one, and more only for `all`. `list` gives the GPUs of
    /// this host, or of a simulated one.
    pub fn find(
        name: &str,
        list: impl FnOnce(Option<&str>) -> Result<Vec<Gpu>, Error>,
    ) -> Result<Vec<Self>, Error> {
        let name = name.trim().to_lowercase();
        if name == "software" {
            return Ok(vec![Self::default()]);
        }
        let simulation = name.strip_prefix("sim:");
        let mut gpus = list(simulation)?;
        // The simulator hides render nodes, but not a GPU that Vulkan reaches without one.
        gpus.retain(|gpu| simulation.is_none() || gpu.kind == DeviceKind::Simulated);
        let chosen = match name.as_str() {
            "all" => gpus.iter().collect(),
            _ if name == "auto" || simulation.is_some() => Vec::from_iter(gpu::best(&gpus)),
            _ => vec![gpu::named(&gpus, &name).map_err(Error::Invalid)?],
        };
        let device = |gpu: &Gpu| Self {
            simulation: simulation.map(str::to_owned),
            ..gpu.clone().into()
        };
        match (chosen.is_empty(), simulation) {
            (false, _) => Ok(chosen.into_iter().map(device).collect()),
            (true, Some(_)) => Err(Error::Unavailable(
                "the simulated GPU did not appear".into(),
            )),
            (true, None) => Ok(vec![Self {
                is_fallback: true,
                ..Self::default()
            }]),
        }
    }

    /// Whether it is a GPU, a simulated one, or the software drivers.
    pub fn kind(&self) -> DeviceKind {
        (self.gpu.as_ref()).map_or(DeviceKind::Software, |gpu| gpu.kind)
    }

    /// Tells it from any other device in the store.
    pub fn key(&self) -> String {
        let gpu = self.gpu.as_ref().map(Gpu::key);
        Vec::from_iter(gpu.into_iter().chain(self.simulation.clone())).join(" ")
    }

    /// Whether this is a simulator that completes submissions without running them.
    pub fn computes_nothing(&self) -> bool {
        let from_environment = || std::env::var(SIMULATION_VARIABLE).ok();
        let spec = self.simulation.clone().or_else(from_environment);
        let is_null = |option: &str| option.trim().eq_ignore_ascii_case("null");
        self.kind() == DeviceKind::Simulated
            && spec.is_some_and(|it| it.split([',', '+']).any(is_null))
    }
}
