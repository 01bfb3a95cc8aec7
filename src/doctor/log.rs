//! What doctor keeps on disk: for each GPU and ring a log, the packets of the last climb, any bug
//! report, and the record that the gate reads.
//!
//! A step may take the machine down, so the log and the record are synced before it starts.

use std::fmt::Arguments;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gpuderby_pm4::{DeviceInfo, RenderNode, Ring};
use tempfile::NamedTempFile;

use super::{DoctorError, Step};
use crate::exec::gate::{self, Standing};

/// The files of one ring of one GPU. While it lives, no other process examines that ring.
pub(super) struct Log {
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

impl Log {
    const LOG: &str = "log.txt";
    const PACKETS: &str = "packets.txt";
    const REPORT: &str = "bug-report.txt";

    /// Waits for any climb that another process is making.
    pub fn open(node: &RenderNode, ring: Ring) -> Result<Log, DoctorError> {
        let name = gate::name_of(node, ring);
        let folder = gate::folder(node, ring).ok_or(DoctorError::NoFolder)?;
        let open = || {
            fs::create_dir_all(&folder)?;
            let log = File::options()
                .create(true)
                .append(true)
                .open(folder.join(Log::LOG))?;
            log.lock()?;
            // The new folders' own entries must outlive a crash too.
            for made in folder.ancestors().take(4) {
                File::open(made)?.sync_all()?;
            }
            Ok(log)
        };
        let log = open().map_err(unwritable(&folder))?;
        Ok(Log {
            node: node.clone(),
            name,
            folder,
            log,
            step_start: 0,
        })
    }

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
        let (name, contents) = gate::record(device, standing);
        self.replace(&name, &contents)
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
