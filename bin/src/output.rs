//! Output files, which appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::failure::Failure;

/// A place where a file can be written.
pub struct Destination(PathBuf);

impl Destination {
    /// Tries the place now, so that a bad one does not cost the work.
    pub fn new(path: &Path) -> Result<Self, Failure> {
        // Through a link, replace what it points at rather than the link.
        let destination = Self(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()));
        let trial = if destination.0.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/")
        {
            Err(io::ErrorKind::IsADirectory.into())
        } else if destination.is_stream() {
            Ok(())
        } else {
            destination.temporary().map(drop)
        };
        trial.map_err(|error| Failure::usage(cannot_write(path, &error)))?;
        Ok(destination)
    }

    pub fn write(&self, contents: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Failure> {
        let write = || {
            if self.is_stream() {
                return contents(&mut File::options().write(true).open(&self.0)?);
            }
            let mut file = self.temporary()?;
            contents(file.as_file_mut())?;
            if let Ok(replaced) = self.0.metadata() {
                file.as_file().set_permissions(replaced.permissions())?;
            }
            file.as_file().sync_all()?;
            file.persist(&self.0).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| Failure::work(cannot_write(&self.0, &error)))
    }

    /// The same for an array, which is written as `.npy` and so must not replace an archive of several.
    pub fn for_array(path: &Path) -> Result<Self, Failure> {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let is_archive = |part: &str| part.ends_with(".npz") || part.ends_with(".safetensors");
        if name.split(':').any(is_archive) {
            return Err(Failure::usage(format!(
                "cannot write {}: outputs are .npy files",
                path.display()
            )));
        }
        Self::new(path)
    }

    /// The file, if writing both would leave only one of them.
    pub fn clash(&self, other: &Self) -> Option<&Path> {
        let place = |it: &Self| {
            (
                fs::canonicalize(it.folder()).ok(),
                it.0.file_name().map(ToOwned::to_owned),
            )
        };
        (!self.is_stream() && place(self) == place(other)).then_some(&self.0)
    }

    fn folder(&self) -> &Path {
        let parent = self.0.parent().filter(|parent| *parent != Path::new(""));
        parent.unwrap_or(Path::new("."))
    }

    /// A pipe or a device, such as `/dev/null`, which must not be replaced.
    fn is_stream(&self) -> bool {
        self.0.metadata().is_ok_and(|metadata| !metadata.is_file())
    }

    fn temporary(&self) -> io::Result<NamedTempFile> {
        // As any new file: the umask narrows it.
        tempfile::Builder::new()
            .prefix(".gpuderby-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(self.folder())
    }
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

fn cannot_write(path: &Path, error: &io::Error) -> String {
    let cause = error.to_string();
    // tempfile appends the name of its temporary file, which means nothing to the user.
    format!(
        "cannot write {}: {}",
        path.display(),
        cause.split(" at path ").next().unwrap_or(&cause)
    )
}
