//! The one writer of output files. Each appears whole or not at all, and never in place of a store
//! or of a file that the command reads.

mod claims;

use std::fs::File;
use std::io::{self, IsTerminal, Seek, Write};
use std::path::{Path, PathBuf};

use gpuderby::file::RemoveOnExit;
use gpuderby::{store, terminal};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::unistd::{AccessFlags, access};
use tempfile::NamedTempFile;

use crate::failure::Failure;
pub use claims::is_same_file;
use claims::{Use, claim};

/// Keeps outputs off files that the command reads.
pub fn protect_inputs(files: impl IntoIterator<Item: AsRef<Path>>) -> Result<(), Failure> {
    (files.into_iter()).try_for_each(|file| claim(file.as_ref(), Use::Read))
}

/// Keeps outputs off the given store and the default one, which may be still to be made.
pub fn protect_stores(given: Option<&Path>) -> Result<(), Failure> {
    for store in [given, None].into_iter().filter_map(store::location) {
        // SQLite deletes whatever has the name of its journal.
        let mut journal = claims::resolve(&store).into_os_string();
        journal.push("-journal");
        claim(&store, Use::Store)?;
        claim(journal.as_ref(), Use::Store)?;
    }
    Ok(())
}

/// Whether this names where the results are printed.
pub fn is_standard_output(path: &Path) -> bool {
    let is = |other: &str| is_same_file(path, other.as_ref());
    is("/dev/stdout") && !is("/dev/null")
}

/// A place where a file can be written.
pub struct Destination {
    /// As the user gave it.
    name: PathBuf,
    /// Through a link, what it points at is replaced rather than the link.
    file: PathBuf,
    /// A pipe, a device, or the file behind stdout or stderr, which is added to and never replaced.
    is_stream: bool,
    may_replace: bool,
}

impl Destination {
    /// Tries the place now, so that a bad one does not cost the work.
    pub fn new(path: &Path) -> Result<Self, Failure> {
        Self::claimed(path, Use::Write)
    }

    /// The same for a file that must not exist yet.
    pub fn fresh(path: &Path) -> Result<Self, Failure> {
        if path.symlink_metadata().is_ok() {
            return Err(Failure::usage(format!(
                "{} exists, and is left alone: -o names another file",
                path.display()
            )));
        }
        Ok(Self {
            may_replace: false,
            ..Self::new(path)?
        })
    }

    /// The same for an array, which is written as `.npy` and so must not replace an archive of several.
    pub fn for_array(path: &Path, may_replace_input: bool) -> Result<Self, Failure> {
        let name = path.file_name().unwrap_or_default();
        let name = name.to_string_lossy().to_lowercase();
        let is_archive = |part: &str| part.ends_with(".npz") || part.ends_with(".safetensors");
        if name.split(':').any(is_archive) {
            return Err(Failure::usage(format!(
                "cannot write {}: outputs are .npy files",
                path.display()
            )));
        } else if is_standard_output(path) {
            return Err(Failure::usage(
                "an array cannot go to standard output, where the results are printed",
            ));
        }
        Self::claimed(
            path,
            if may_replace_input {
                Use::Update
            } else {
                Use::Write
            },
        )
    }

    fn claimed(path: &Path, purpose: Use) -> Result<Self, Failure> {
        let is_special = path.metadata().is_ok_and(|it| !it.is_file());
        let is_printed_to = |stream: &str| is_same_file(path, stream.as_ref());
        let destination = Self {
            name: path.into(),
            file: claims::resolve(path),
            is_stream: is_special || is_printed_to("/dev/stdout") || is_printed_to("/dev/stderr"),
            may_replace: true,
        };
        if !is_special {
            claim(path, purpose)?;
        }
        let trial = destination
            .check()
            .and_then(|()| match destination.is_stream {
                true => Ok(()),
                false => destination.temporary().map(drop),
            });
        trial.map_err(|error| Failure::usage(destination.cannot_write(&error)))?;
        Ok(destination)
    }

    pub fn write(
        &self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Failure> {
        let written = match self.is_stream {
            true => self.append(contents),
            false => self.replace(contents),
        };
        written.map_err(|error| Failure::work(self.cannot_write(&error)))
    }

    fn append(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let mut stream = File::options().append(true).open(&self.name)?;
        if !stream.is_terminal() {
            return contents(&mut stream);
        }
        let mut bytes = Vec::new();
        contents(&mut bytes)?;
        stream.write_all(terminal::inert(&String::from_utf8_lossy(&bytes)).as_bytes())
    }

    fn replace(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let (_removal, mut file) = self.temporary()?;
        contents(&mut Eager(file.as_file_mut()))?;
        if let Ok(replaced) = self.file.metadata() {
            file.as_file().set_permissions(replaced.permissions())?;
        }
        file.as_file().sync_all()?;
        // The work may have taken hours.
        self.check()?;
        match self.may_replace {
            true => file.persist(&self.file)?,
            false => file.persist_noclobber(&self.file)?,
        };
        Ok(())
    }

    /// Whether what is there now may be replaced.
    fn check(&self) -> io::Result<()> {
        if self.file.is_dir() || self.name.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        } else if store::is_store(&self.file) {
            return Err(io::Error::other("it is a gpuderby store"));
        }
        // A rename would get past a file's own write protection.
        match access(&self.name, AccessFlags::W_OK) {
            Ok(()) | Err(nix::Error::ENOENT) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// A new file beside the destination, which Ctrl-C removes.
    fn temporary(&self) -> io::Result<(Option<RemoveOnExit>, NamedTempFile)> {
        let mut removal = None;
        let folder = self.file.parent().unwrap_or(&self.file);
        let file = (tempfile::Builder::new().prefix(".gpuderby-")).make_in(folder, |path| {
            removal = RemoveOnExit::new(path);
            File::create_new(path)
        })?;
        Ok((removal, file))
    }

    fn cannot_write(&self, error: &io::Error) -> String {
        format!("cannot write {}: {error}", self.name.display())
    }
}

/// A file whose large writes set off for the disk at once, so that its sync has less to wait for.
struct Eager<'a>(&'a mut File);

impl Write for Eager<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const PIECE_BYTES: usize = 8 << 20;
        let written = self.0.write(&bytes[..bytes.len().min(PIECE_BYTES)])?;
        if written == PIECE_BYTES {
            let start = self.0.stream_position()? as i64 - written as i64;
            // Pages that are still to be written are not dropped by this, but sent on their way.
            _ = posix_fadvise(
                &*self.0,
                start,
                written as i64,
                PosixFadviseAdvice::POSIX_FADV_DONTNEED,
            );
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
