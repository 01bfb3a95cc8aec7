//! The GPUs of this host, described so that every path can find the same one.

use std::path::PathBuf;

use gpuderby_pm4::{Outline, PciAddress, RenderNode};
use serde::{Deserialize, Serialize};

use super::{DeviceKind, PathError, vulkan};
use crate::select::Vendor;

/// Kernel drivers whose render node may have no GPU behind it.
const VIRTUAL_DRIVERS: [&str; 6] = ["virtio_gpu", "virtio-pci", "vmwgfx", "vgem", "vkms", "qxl"];

/// One GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gpu {
    /// Its name, from the best source that answered.
    pub name: String,
    /// `hardware` or `simulated`.
    pub kind: DeviceKind,
    /// Its PCI address, such as `0000:03:00.0`.
    pub pci: Option<String>,
    /// Its DRM render node.
    pub node: Option<PathBuf>,
    /// Vulkan's device UUID, which finds it in EGL where it has no render node.
    pub uuid: Option<[u8; 16]>,
    /// Who made it.
    pub vendor: Vendor,
    /// The kernel driver, such as `amdgpu`.
    pub kernel_driver: Option<String>,
    /// The AMD instruction set, such as `gfx1100`.
    pub chip: Option<String>,
    /// Whether it is known to have memory of its own.
    pub discrete: bool,
    /// Whether amdgpu says that the host can reach all of that memory.
    pub has_full_bar: bool,
    /// Its compute units, which only AMD GPUs report.
    pub compute_units: Option<u32>,
    /// Whether a display is connected to it.
    pub drives_display: Option<bool>,
    /// Why its render node cannot be opened.
    pub closed: Option<String>,
}

impl Gpu {
    /// A real GPU of which only the name is known.
    pub fn named(name: String) -> Self {
        Self {
            name,
            kind: DeviceKind::Hardware,
            pci: None,
            node: None,
            uuid: None,
            vendor: Vendor::Other,
            kernel_driver: None,
            chip: None,
            discrete: false,
            has_full_bar: false,
            compute_units: None,
            drives_display: None,
            closed: None,
        }
    }

    /// Tells it from any other GPU of this host, whatever the drivers call it.
    pub fn key(&self) -> String {
        let (model, pci) = (
            self.chip.as_ref().unwrap_or(&self.name),
            self.pci.as_deref().unwrap_or_default(),
        );
        format!("{} {model} {pci}", self.kind)
    }

    /// Whether the direct path could apply to it.
    pub fn is_amdgpu(&self) -> bool {
        self.kernel_driver.as_deref() == Some("amdgpu")
    }

    /// Compares by the surest key that both descriptions have.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        fn same<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> Option<bool> {
            Some(a.as_ref()? == b.as_ref()?)
        }
        (same(&self.node, &other.node)
            .or(same(&self.pci, &other.pci))
            .or(same(&self.uuid, &other.uuid)))
        .unwrap_or(false)
    }

    /// The error of an API that does not list this GPU.
    pub(super) fn unreachable(&self, api: &str, remedy: &str) -> PathError {
        let no_driver = || format!("no {api} driver for {}: {remedy}", self.name);
        PathError::Unavailable(self.closed.clone().unwrap_or_else(no_driver))
    }

    fn from_node(node: &RenderNode) -> Self {
        let ids = node
            .vendor_id
            .zip(node.device_id)
            .map(|(vendor, id)| format!(" [{vendor:04x}:{id:04x}]"));
        let name = format!(
            "{} GPU{}",
            node.driver.as_deref().unwrap_or("unknown"),
            ids.unwrap_or_default()
        );
        let mut gpu = Self {
            pci: node.pci_address.map(|address| address.to_string()),
            node: Some(node.path.clone()),
            vendor: node
                .vendor_id
                .map_or(Vendor::Other, |id| Vendor::with_id(id.into())),
            kernel_driver: node.driver.clone(),
            drives_display: node.drives_display,
            ..Self::named(name)
        };
        match Outline::of(node) {
            Ok(outline) => {
                gpu.chip = outline.chip.map(|chip| chip.to_string());
                gpu.name = (outline.chip).map_or(gpu.name, |chip| format!("AMD {chip}"));
                gpu.kind = kind_described_as(&outline.description);
                gpu.discrete = !outline.is_apu;
                gpu.has_full_bar = outline.vram_is_visible;
                gpu.compute_units = Some(outline.compute_units);
            }
            Err(error) => {
                if let gpuderby_pm4::Error::PermissionDenied { .. } = error {
                    gpu.closed = Some(error.to_string());
                }
                // The node cannot speak for itself, and simulated timings must never pass for real.
                if node.is_amdgpu()
                    && std::env::var_os("GPUDERBY_SIM").is_some_and(|spec| !spec.is_empty())
                {
                    gpu.kind = DeviceKind::Simulated;
                }
            }
        }
        gpu
    }
}

/// The simulator names itself in the DRM driver's description.
pub(crate) fn kind_described_as(description: &str) -> DeviceKind {
    if description.contains("gpuderby-sim") {
        DeviceKind::Simulated
    } else {
        DeviceKind::Hardware
    }
}

/// The GPUs that have a render node, by PCI address. Loads no driver.
pub fn list_render_nodes() -> Vec<Gpu> {
    merge(
        gpuderby_pm4::render_nodes()
            .iter()
            .map(Gpu::from_node)
            .collect(),
        Vec::new(),
    )
}

/// Every GPU by PCI address, with what Vulkan's drivers add. Loads them into this process.
pub fn list() -> Vec<Gpu> {
    merge(
        gpuderby_pm4::render_nodes()
            .iter()
            .map(Gpu::from_node)
            .collect(),
        vulkan::gpus(),
    )
}

fn merge(mut gpus: Vec<Gpu>, from_vulkan: Vec<Gpu>) -> Vec<Gpu> {
    for seen in from_vulkan {
        match gpus.iter_mut().find(|gpu| gpu.is_same_as(&seen)) {
            Some(gpu) => (gpu.name, gpu.uuid, gpu.discrete) = (seen.name, seen.uuid, seen.discrete),
            None => gpus.push(seen),
        }
    }
    let is_virtual = |gpu: &Gpu| {
        gpu.kernel_driver
            .as_deref()
            .is_some_and(|name| VIRTUAL_DRIVERS.contains(&name))
    };
    gpus.retain(|gpu| gpu.uuid.is_some() || !is_virtual(gpu));
    gpus.sort_by_cached_key(|gpu| (gpu.pci.is_none(), gpu.pci.clone()));
    gpus
}

/// The GPU that an index or a PCI address names.
pub fn named<'a>(gpus: &'a [Gpu], name: &str) -> Result<&'a Gpu, String> {
    let found = if let Ok(index) = name.parse::<usize>() {
        gpus.get(index)
    } else if let Ok(address) = name.parse::<PciAddress>() {
        gpus.iter().find(|gpu| gpu.pci == Some(address.to_string()))
    } else {
        let chip = name.trim_start_matches(|it| it != 'g');
        let hint = match chip.starts_with("gfx") {
            true => format!("; did you mean `sim:{chip}`?"),
            false => crate::suggest::hint(name, ["auto", "software", "all"]),
        };
        return Err(format!(
            "a device is auto, software, an index or a PCI address, not `{name}`{hint}"
        ));
    };
    found.ok_or_else(|| {
        format!(
            "no GPU is `{name}`: this host has {}, which `gpuderby devices` lists",
            gpus.len()
        )
    })
}

/// The GPU that `auto` means: an open one, then a discrete one, then the most compute units.
pub fn best(gpus: &[Gpu]) -> Option<&Gpu> {
    // Reversed, as the last of equals would win.
    gpus.iter()
        .rev()
        .max_by_key(|gpu| (gpu.closed.is_none(), gpu.discrete, gpu.compute_units))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpu(name: &str, pci: &str, discrete: bool, compute_units: Option<u32>) -> Gpu {
        Gpu {
            pci: Some(pci.into()),
            discrete,
            compute_units,
            ..Gpu::named(name.into())
        }
    }

    #[test]
    fn the_largest_discrete_gpu_is_chosen_in_any_order() {
        let mut gpus = [
            gpu("integrated", "0000:01:00.0", false, Some(40)),
            gpu("small", "0000:02:00.0", true, Some(16)),
            gpu("large", "0000:03:00.0", true, Some(32)),
        ];
        for turn in 0..6 {
            gpus.swap(turn % 2, turn % 2 + 1);
            assert_eq!(best(&gpus).unwrap().name, "large");
        }
    }

    #[test]
    fn vulkan_names_known_gpus_and_adds_those_without_a_render_node() {
        let nodes = vec![
            gpu("AMD gfx1100", "0000:f3:00.0", true, Some(96)),
            Gpu {
                kernel_driver: Some("virtio_gpu".into()),
                ..gpu("virtual", "0000:00:02.0", false, None)
            },
        ];
        let seen = vec![
            gpu("Radeon", "0000:f3:00.0", true, None),
            gpu("NVIDIA", "0000:41:00.0", true, None),
        ];
        let merged: Vec<_> = merge(nodes, seen)
            .into_iter()
            .map(|gpu| (gpu.name, gpu.compute_units))
            .collect();
        assert_eq!(
            merged,
            [("NVIDIA".into(), None), ("Radeon".into(), Some(96))]
        );
    }
}
