//! Lists render nodes from `/dev/dri` and sysfs, without opening them: opening wakes a sleeping GPU.

use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use nix::sys::stat::{major, minor, stat};
use nix::unistd::{Gid, Group};

use crate::error::{Error, Result};

/// Where a device sits on the PCI bus. Written as `0000:03:00.0`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    /// The PCI segment.
    pub domain: u32,
    /// The bus.
    pub bus: u8,
    /// The slot on the bus, below 32.
    pub device: u8,
    /// The function of the slot, below 8.
    pub function: u8,
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            domain,
            bus,
            device,
            function,
        } = self;
        write!(f, "{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
    }
}

impl FromStr for PciAddress {
    type Err = Error;

    /// The domain may be left out, as `lspci` does.
    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (rest, function) = text.split_once('.')?;
            let (rest, device) = rest.rsplit_once(':')?;
            let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
            Some(Self {
                domain: u32::from_str_radix(domain, 16).ok()?,
                bus: u8::from_str_radix(bus, 16).ok()?,
                device: u8::from_str_radix(device, 16)
                    .ok()
                    .filter(|&slot| slot < 32)?,
                function: function.parse().ok().filter(|&function| function < 8)?,
            })
        };
        parse().ok_or_else(|| {
            Error::InvalidArgument(format!(
                "`{text}` is not a PCI address such as 0000:03:00.0"
            ))
        })
    }
}

/// A GPU of any vendor, as sysfs describes it. What sysfs does not say is `None`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RenderNode {
    /// Such as `/dev/dri/renderD128`.
    pub path: PathBuf,
    /// Its place on the PCI bus.
    pub pci_address: Option<PciAddress>,
    /// The PCI vendor; AMD is `0x1002`.
    pub vendor_id: Option<u16>,
    /// The PCI device.
    pub device_id: Option<u16>,
    /// The kernel driver, such as `amdgpu` or `i915`.
    pub driver: Option<String>,
    /// Whether a display is connected to it.
    pub drives_display: Option<bool>,
}

/// Every render node of every vendor, in order of PCI address; nodes without one come last.
pub fn render_nodes() -> Vec<RenderNode> {
    let mut nodes: Vec<_> = entries(Path::new("/dev/dri"), "renderD")
        .into_iter()
        .flatten()
        .filter_map(|path| {
            let sysfs = sysfs_folder(&path)?;
            Some(RenderNode::describe(path, &sysfs))
        })
        .collect();
    nodes.sort_by_cached_key(|node| {
        (
            node.pci_address.is_none(),
            node.pci_address,
            node.path.clone(),
        )
    });
    nodes
}

impl RenderNode {
    /// Whether amdgpu drives it. Its chip may still be one that this crate refuses.
    pub fn is_amdgpu(&self) -> bool {
        self.driver.as_deref() == Some("amdgpu")
    }

    /// Opens it and closes it again, to see whether this user may.
    pub fn check_access(&self) -> Result<()> {
        self.open().map(drop)
    }

    fn describe(path: PathBuf, sysfs: &Path) -> Self {
        let uevent = fs::read_to_string(sysfs.join("uevent")).unwrap_or_default();
        let property = |key| uevent.lines().find_map(|line| line.strip_prefix(key));
        let id = |file| {
            let text = fs::read_to_string(sysfs.join(file)).ok()?;
            u16::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
        };
        Self {
            path,
            pci_address: property("PCI_SLOT_NAME=").and_then(|slot| slot.parse().ok()),
            vendor_id: id("vendor"),
            device_id: id("device"),
            driver: property("DRIVER=").map(str::to_owned),
            drives_display: any_connector_connected(sysfs),
        }
    }

    /// Whether this user may reach it through `/dev/kfd`, as ROCm and [`Ring::Kfd`](crate::Ring::Kfd) do.
    pub fn check_kfd_access(&self) -> Result<()> {
        crate::kfd::check_access(self)
    }

    pub(crate) fn open(&self) -> Result<File> {
        open_device(&self.path)
    }

    pub(crate) fn hwmon(&self) -> Option<PathBuf> {
        entries(&sysfs_folder(&self.path)?.join("hwmon"), "hwmon")?.pop()
    }
}

/// Opens a device's file, or names the group that may.
pub(crate) fn open_device(path: &Path) -> Result<File> {
    let group = || {
        let gid = Gid::from_raw(stat(path).ok()?.st_gid);
        let group = Group::from_gid(gid).ok().flatten();
        Some(group.map_or_else(|| gid.to_string(), |group| group.name))
    };
    let opened = File::options().read(true).write(true).open(path);
    opened.map_err(|error| match (error.kind(), group()) {
        (io::ErrorKind::PermissionDenied, Some(group)) => Error::PermissionDenied {
            node: path.into(),
            group,
        },
        _ => Error::system(format!("opening {}", path.display()), error),
    })
}

/// The folder of the device behind a node.
fn sysfs_folder(node: &Path) -> Option<PathBuf> {
    let number = stat(node).ok()?.st_rdev;
    Some(format!("/sys/dev/char/{}:{}/device", major(number), minor(number)).into())
}

/// Connectors are `drm/cardN/cardN-NAME`.
fn any_connector_connected(sysfs: &Path) -> Option<bool> {
    let mut connected = false;
    for card in entries(&sysfs.join("drm"), "card")? {
        for connector in entries(&card, "card")? {
            connected |= fs::read_to_string(connector.join("status")).ok()?.trim() == "connected";
        }
    }
    Some(connected)
}

pub(crate) fn entries(folder: &Path, prefix: &str) -> Option<Vec<PathBuf>> {
    let names = fs::read_dir(folder)
        .ok()?
        .flatten()
        .map(|entry| entry.file_name());
    let wanted = names.filter(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
    Some(wanted.map(|name| folder.join(name)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(files: &[(&str, &str)]) -> RenderNode {
        let sysfs = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = sysfs.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        RenderNode::describe("/dev/dri/renderD128".into(), sysfs.path())
    }

    #[test]
    fn another_vendors_node_is_described() {
        let node = describe(&[
            ("uevent", "DRIVER=i915\nPCI_SLOT_NAME=0000:00:02.0\n"),
            ("vendor", "0x8086\n"),
            ("device", "0x46a6\n"),
            ("drm/card1/card1-DP-1/status", "disconnected\n"),
            ("drm/card1/card1-eDP-1/status", "connected\n"),
        ]);
        assert!(!node.is_amdgpu());
        assert_eq!(node.pci_address.unwrap().to_string(), "0000:00:02.0");
        assert_eq!(
            (node.vendor_id, node.device_id),
            (Some(0x8086), Some(0x46a6))
        );
        assert_eq!(node.drives_display, Some(true));
    }

    #[test]
    fn a_silent_sysfs_does_not_pass_for_a_gpu_without_a_display() {
        assert_eq!(describe(&[]).drives_display, None);
        let unplugged = describe(&[("drm/card0/card0-DP-1/status", "disconnected\n")]);
        assert_eq!(unplugged.drives_display, Some(false));
    }

    #[test]
    fn pci_addresses_parse_with_or_without_a_domain() {
        let parse = |text: &str| {
            text.parse::<PciAddress>()
                .map(|address| address.to_string())
        };
        assert_eq!(parse("C3:00.1").unwrap(), "0000:c3:00.1");
        assert_eq!(parse("10000:01:1f.7").unwrap(), "10000:01:1f.7");
        for bad in [
            "",
            "3",
            "03:00",
            "03:20.0",
            "03:00.8",
            "0:0:0:0.0",
            "100:00.0",
        ] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }
}
