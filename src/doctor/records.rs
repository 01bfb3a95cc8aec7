//! What doctor keeps on disk: for each GPU and ring a log, the packets of the last climb, any bug
//! report, and for each kernel release a record of how the climb ended.
//!
//! A step may take the machine down, so the log and the record are synced before it starts.

use std::fmt::Arguments;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gpuderby_pm4::{DeviceInfo, RenderNode, Ring};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{DoctorError, Step};
use crate::path::gpu::kind_described_as;

/// Raise it when the ladder changes so much that an old pass no longer vouches for the direct path.
const FORMAT: u32 = 2;

/// The folder that holds doctor's files.
#[derive(Clone, Debug)]
pub struct Records(PathBuf);

/// How the last climb ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "standing")]
pub(super) enum Standing {
    Passed {
        full_barriers: bool,
    },
    Failed {
        step: Step,
    },
    /// The process, or the machine, died during this step.
    Unfinished {
        step: Step,
    },
    /// It passed the shorter ladder of format 1.
    #[serde(skip)]
    Outdated {
        full_barriers: bool,
    },
}

/// What a record vouches for. It holds for nothing else, even if its file is copied.
#[derive(PartialEq, Serialize, Deserialize)]
struct Subject {
    format: u32,
    device: String,
    gc_version: [u8; 3],
    /// It decides which packets a barrier is made of.
    firmware: (u32, u32),
    /// It runs them. Format 1 lacks it.
    ring_firmware: Option<(u32, u32)>,
    kernel_release: String,
    drm_version: (u32, u32, u32),
    driver_description: String,
}

#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    subject: Subject,
    #[serde(flatten)]
    standing: Standing,
}

/// The files of one ring of one GPU. While it lives, no other process examines that ring.
pub(super) struct Chart {
    pub node: RenderNode,
    name: String,
    folder: PathBuf,
    log: File,
    /// Where the packets of the latest step begin in their file.
    step_start: usize,
}

fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> DoctorError {
    let path = path.to_owned();
    |error| DoctorError::Unwritable { path, error }
}

impl Records {
    /// `gpuderby/doctor` under the XDG state folder.
    pub fn in_state_folder() -> Result<Self, DoctorError> {
        let absolute = |variable| {
            std::env::var_os(variable)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let state =
            absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
        Ok(Self(
            state.ok_or(DoctorError::NoFolder)?.join("gpuderby/doctor"),
        ))
    }

    /// A record that is missing, damaged, of a later format or about something else counts as none.
    /// A failure in format 1 still stands, or the next probe would repeat it unasked.
    pub(super) fn standing(&self, device: &DeviceInfo) -> Option<Standing> {
        let folder = self.0.join(name_of(&device.node, device.ring));
        let record: Record =
            serde_json::from_slice(&fs::read(folder.join(record_name(device))).ok()?).ok()?;
        let in_format_1 = Subject {
            format: 1,
            ring_firmware: None,
            ..Subject::of(device)
        };
        match (record.subject == in_format_1, record.standing) {
            (true, Standing::Passed { full_barriers }) => {
                Some(Standing::Outdated { full_barriers })
            }
            (true, failure) => Some(failure),
            (false, standing) => (record.subject == Subject::of(device)).then_some(standing),
        }
    }

    /// Waits for any climb that another process is making.
    pub(super) fn chart(&self, node: &RenderNode, ring: Ring) -> Result<Chart, DoctorError> {
        let name = name_of(node, ring);
        let folder = self.0.join(&name);
        let open = || {
            fs::create_dir_all(&folder)?;
            let log = File::options()
                .create(true)
                .append(true)
                .open(folder.join(Chart::LOG))?;
            log.lock()?;
            // The new folders' own entries must outlive a crash too.
            for made in folder.ancestors().take(4) {
                File::open(made)?.sync_all()?;
            }
            Ok(log)
        };
        let log = open().map_err(unwritable(&folder))?;
        Ok(Chart {
            node: node.clone(),
            name,
            folder,
            log,
            step_start: 0,
        })
    }
}

fn name_of(node: &RenderNode, ring: Ring) -> String {
    let node_name = || {
        node.path
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string()
    };
    let place = node
        .pci_address
        .map_or_else(node_name, |address| address.to_string());
    format!("{place}-{:04x}-{ring}", node.device_id.unwrap_or_default())
}

fn record_name(device: &DeviceInfo) -> String {
    format!(
        "{}-{}.json",
        kind_described_as(&device.description),
        device.kernel_release.replace('/', "_")
    )
}

impl Subject {
    fn of(device: &DeviceInfo) -> Self {
        Self {
            format: FORMAT,
            device: name_of(&device.node, device.ring),
            gc_version: device.gc_version,
            firmware: device.firmware,
            ring_firmware: Some(device.ring_firmware),
            kernel_release: device.kernel_release.clone(),
            drm_version: device.drm_version,
            driver_description: device.description.clone(),
        }
    }
}

impl Chart {
    const LOG: &str = "log.txt";
    const PACKETS: &str = "packets.txt";
    const REPORT: &str = "bug-report.txt";

    pub fn log_path(&self) -> PathBuf {
        self.folder.join(Self::LOG)
    }

    pub fn report_path(&self) -> PathBuf {
        self.folder.join(Self::REPORT)
    }

    /// Opens a climb, and returns the file that its packets go to.
    pub fn start(&mut self) -> Result<PathBuf, DoctorError> {
        self.log(format_args!(
            "gpuderby {} examines {}",
            env!("CARGO_PKG_VERSION"),
            self.name
        ))?;
        self.replace(Self::PACKETS, b"")?;
        Ok(self.folder.join(Self::PACKETS))
    }

    pub fn begin(&mut self, step: Step) -> Result<(), DoctorError> {
        self.step_start = self.packets().len();
        self.log(format_args!("{step}: starting"))
    }

    pub fn log(&self, line: Arguments<'_>) -> Result<(), DoctorError> {
        let written = (&self.log).write_all(format!("{line}\n").as_bytes());
        written
            .and_then(|()| self.log.sync_data())
            .map_err(unwritable(&self.log_path()))
    }

    pub fn record(&self, device: &DeviceInfo, standing: Standing) -> Result<(), DoctorError> {
        let record = serde_json::to_vec_pretty(&Record {
            subject: Subject::of(device),
            standing,
        });
        self.replace(&record_name(device), &record.expect("plain data"))
    }

    pub fn write_report(&self, text: &str) -> Result<(), DoctorError> {
        self.replace(Self::REPORT, text.as_bytes())
    }

    pub fn packets_of_last_step(&self) -> String {
        self.packets()
            .get(self.step_start..)
            .unwrap_or_default()
            .to_owned()
    }

    pub fn append_packets_to(&self, path: &Path) -> Result<(), DoctorError> {
        let file = File::options().create(true).append(true).open(path);
        file.and_then(|mut file| file.write_all(self.packets().as_bytes()))
            .map_err(unwritable(path))
    }

    fn packets(&self) -> String {
        fs::read_to_string(self.folder.join(Self::PACKETS)).unwrap_or_default()
    }

    /// Afterwards, even after a crash, the file is either whole or as it was.
    fn replace(&self, name: &str, contents: &[u8]) -> Result<(), DoctorError> {
        let path = self.folder.join(name);
        let write = || {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            file.write_all(contents)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(&self.folder)?.sync_all()
        };
        write().map_err(unwritable(&path))
    }
}
