//! The shared libraries that this program carries inside, and hands to its children.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::failure::Failure;

/// A library in a file that has no name on any disk, so it needs no folder that allows code, and
/// cannot be left behind. This user's processes can load it from its path until it is dropped.
pub struct Library {
    _file: File,
    path: PathBuf,
}

impl Library {
    pub fn simulator() -> Result<Self, Failure> {
        let bytes = gpuderby_carry::shared_library!(gpuderby_sim);
        Self::new("libgpuderby_sim.so", bytes)
    }

    pub fn capture_layer() -> Result<Self, Failure> {
        let bytes = gpuderby_carry::shared_library!(gpuderby_capture);
        Self::new("libgpuderby_capture.so", bytes)
    }

    fn new(name: &str, bytes: &[u8]) -> Result<Self, Failure> {
        let unpack = || {
            if bytes.is_empty() {
                return Err(io::Error::other("this build does not carry it"));
            }
            let mut file = File::from(memfd_create(name, MFdFlags::MFD_CLOEXEC)?);
            file.write_all(bytes)?;
            // Our own descriptor, as programs close those that they inherit before they start others.
            let descriptors = std::fs::canonicalize("/proc/self/fd")?;
            let path = descriptors.join(file.as_raw_fd().to_string());
            Ok(Self { _file: file, path })
        };
        unpack().map_err(|error| Failure::incomplete(format!("cannot unpack {name}: {error}")))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}
