//! The simulated parts of `/dev` and `/sys`: a temporary folder to which their paths are redirected.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use super::{Identity, Node, topology};
use crate::board::Board;
use crate::spec::Gpu;

const FOLDER_PREFIX: &str = "gpuderby-sim-";
/// The bus of the first GPU, in a PCI domain of its own so that no real device is hidden.
const FIRST_BUS: usize = 3;
const DOMAIN: u64 = 0xf0;
pub(super) const KFD: &str = "/dev/kfd";
const FOLDERS: [&str; 6] = [
    "/dev/dri",
    KFD,
    topology::FOLDER,
    "/sys/class/kfd",
    "/sys/class/drm",
    "/sys/devices/pci00f0:00",
];
const PREFIXES: [&str; 2] = ["/sys/dev/char/226:", "/sys/bus/pci/devices/00f0:"];

pub(super) struct Tree {
    root: PathBuf,
    owner: u32,
    nodes: Vec<(Identity, Node)>,
}

/// Whether `path` lies in the simulated part of the file system.
pub(super) fn covers(path: &[u8]) -> bool {
    let inside =
        |folder: &&str| matches!(path.strip_prefix(folder.as_bytes()), Some([] | [b'/', ..]));
    FOLDERS.iter().any(inside)
        || PREFIXES
            .iter()
            .any(|prefix| path.starts_with(prefix.as_bytes()))
}

impl Tree {
    pub fn build(gpus: &[Gpu], boards: &[Arc<Board>]) -> io::Result<Self> {
        let parent = std::env::temp_dir().canonicalize()?;
        remove_orphans(&parent);
        let owner = std::process::id();
        let unique = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .subsec_nanos();
        let root = parent.join(format!("{FOLDER_PREFIX}{owner}-{unique:x}"));
        fs::DirBuilder::new().mode(0o700).create(&root)?;
        let mut tree = Self {
            root,
            owner,
            nodes: Vec::new(),
        };
        for folder in [
            "dev/dri",
            "sys/class/drm",
            "sys/dev/char",
            "sys/bus/pci/devices",
            "sys/bus/pci/drivers/amdgpu",
        ] {
            fs::create_dir_all(tree.root.join(folder))?;
        }
        for (index, (gpu, board)) in gpus.iter().zip(boards).enumerate() {
            tree.add_gpu(index, gpu)?;
            tree.write_sensors(index, gpu, board)?;
        }
        if gpus
            .first()
            .is_some_and(|gpu| gpu.kfd_error != Some(libc::ENOENT))
        {
            fs::File::create(tree.root.join(&KFD[1..]))?;
            topology::build(&tree.root, gpus, |index| {
                [DOMAIN, (FIRST_BUS + index) as u64]
            })?;
            symlink("../devices/virtual/kfd", tree.root.join("sys/class/kfd"))?;
        }
        Ok(tree)
    }

    pub fn root(&self) -> &[u8] {
        self.root.as_os_str().as_bytes()
    }

    pub fn node(&self, identity: Identity) -> Option<Node> {
        self.nodes
            .iter()
            .find(|(known, _)| *known == identity)
            .map(|&(_, node)| node)
    }

    /// Removes the folder, unless this is a forked child of the process that still uses it.
    pub fn remove(&self) {
        if self.owner == std::process::id() {
            // What stays behind is an orphan, which the next simulator removes.
            let _ = fs::remove_dir_all(&self.root);
        }
    }

    /// Each file is replaced whole, as another thread may be reading it.
    pub fn write_sensors(&self, index: usize, gpu: &Gpu, board: &Board) -> io::Result<()> {
        static DRAFT: Mutex<()> = Mutex::new(());
        let (_alone, draft) = (DRAFT.lock(), self.root.join("draft"));
        let folder = self.root.join("sys").join(device_folder(index));
        let hwmon = hwmon_folder(index);
        for (name, reading) in gpu.sensors.files(&gpu.chip, gpu.drm_minor, board, &hwmon) {
            fs::write(&draft, format!("{reading}\n"))?;
            fs::rename(&draft, folder.join(name))?;
        }
        Ok(())
    }

    fn add_gpu(&mut self, index: usize, gpu: &Gpu) -> io::Result<()> {
        let (slot, device) = (slot(index), device_folder(index));
        let sys = self.root.join("sys");
        let folder = sys.join(&device);
        let chip = &gpu.chip;
        let uevent = format!(
            "DRIVER=amdgpu\nPCI_CLASS=30000\nPCI_ID=1002:{:04X}\nPCI_SUBSYS_ID=1002:0000\nPCI_SLOT_NAME={slot}",
            chip.device_id
        );
        write_all(
            &folder,
            &[
                ("uevent", &uevent),
                ("vendor", "0x1002"),
                ("device", &format!("{:#06x}", chip.device_id)),
                ("revision", &format!("{:#04x}", chip.pci_revision)),
                ("subsystem_vendor", "0x1002"),
                ("subsystem_device", "0x0000"),
                ("class", "0x030000"),
                ("power_dpm_force_performance_level", "auto"),
            ],
        )?;
        write_all(&folder.join(hwmon_folder(index)), &[("name", "amdgpu")])?;
        symlink("../../../bus/pci", folder.join("subsystem"))?;
        symlink("../../../bus/pci/drivers/amdgpu", folder.join("driver"))?;
        symlink(
            format!("../../../{device}"),
            sys.join("bus/pci/devices").join(&slot),
        )?;

        for render in [false, true] {
            let node = Node { gpu: index, render };
            let (name, major, minor) = (node.name(), Node::MAJOR, node.minor());
            let entry = format!("{device}/drm/{name}");
            write_all(
                &sys.join(&entry),
                &[
                    ("dev", &format!("{major}:{minor}")),
                    (
                        "uevent",
                        &format!(
                            "MAJOR={major}\nMINOR={minor}\nDEVNAME=dri/{name}\nDEVTYPE=drm_minor"
                        ),
                    ),
                ],
            )?;
            symlink(format!("../../../{slot}"), sys.join(&entry).join("device"))?;
            symlink(format!("../../{entry}"), sys.join("class/drm").join(&name))?;
            symlink(
                format!("../../{entry}"),
                sys.join(format!("dev/char/{major}:{minor}")),
            )?;

            let placeholder = fs::File::create(self.root.join("dev/dri").join(&name))?;
            placeholder.set_permissions(fs::Permissions::from_mode(0o660))?;
            let status = placeholder.metadata()?;
            self.nodes.push(((status.dev(), status.ino()), node));
        }

        let name = format!("card{index}-DP-1");
        let connector = format!("{device}/drm/card{index}/{name}");
        let (status, enabled) = if gpu.display {
            ("connected", "enabled")
        } else {
            ("disconnected", "disabled")
        };
        write_all(
            &sys.join(&connector),
            &[("status", status), ("enabled", enabled)],
        )?;
        symlink(
            format!("../../{connector}"),
            sys.join("class/drm").join(name),
        )
    }
}

fn slot(index: usize) -> String {
    format!("{DOMAIN:04x}:{:02x}:00.0", FIRST_BUS + index)
}

fn device_folder(index: usize) -> String {
    format!("devices/pci{DOMAIN:04x}:00/{}", slot(index))
}

fn hwmon_folder(index: usize) -> String {
    format!("hwmon/hwmon{index}")
}

fn write_all(folder: &Path, files: &[(&str, &str)]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    files
        .iter()
        .try_for_each(|(name, text)| fs::write(folder.join(name), format!("{text}\n")))
}

/// Removes the folders of processes that were killed before they could.
fn remove_orphans(parent: &Path) {
    let is_orphan = |name: &str| {
        let (process, _) = name.strip_prefix(FOLDER_PREFIX)?.split_once('-')?;
        Some(!Path::new(&format!("/proc/{}", process.parse::<u32>().ok()?)).exists())
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_str().and_then(is_orphan) == Some(true) {
            // It may be another user's, or another simulator may be removing it too.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
