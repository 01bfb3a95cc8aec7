//! The files of a capture's folder.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::JOB_FILE;
use crate::tensor::{DType, npy};

const FOLDERS: [&str; 3] = ["shaders", "data", "expect"];

pub struct Files<'a> {
    folder: &'a Path,
    /// Each file's name and CRC-32.
    pub checksums: Vec<(String, u32)>,
    array_bytes: u64,
}

/// Writes the job that `make` gives, after the files that it adds. Gives the bytes of their arrays.
pub fn write(
    folder: &Path,
    make: impl FnOnce(&mut Files) -> io::Result<String>,
) -> io::Result<u64> {
    let mut files = Files {
        folder,
        checksums: Vec::new(),
        array_bytes: 0,
    };
    let mut made = Vec::new();
    let attempt = || {
        for inner in FOLDERS.map(|name| folder.join(name)) {
            fs::create_dir(&inner)?;
            made.push(inner);
        }
        let text = make(&mut files)?;
        files.add(JOB_FILE.into(), |out| out.write_all(text.as_bytes()))
    };
    attempt().map(|_| files.array_bytes).map_err(|error| {
        made.iter().for_each(|inner| _ = fs::remove_dir_all(inner));
        io::Error::other(format!("cannot write into {}: {error}", folder.display()))
    })
}

impl Files<'_> {
    /// Gives its path from the job, as the next one does.
    pub fn shader(&mut self, name: &str, spirv: &[u8]) -> io::Result<String> {
        self.add(format!("shaders/{name}.spv"), |out| out.write_all(spirv))
    }

    /// A vector whose `bytes` come from `fill`, as one may be larger than the host's memory.
    pub fn array(
        &mut self,
        stem: &str,
        (dtype, bytes): (DType, u64),
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<String> {
        self.array_bytes += bytes;
        self.add(format!("{stem}.npy"), |out| {
            npy::write_header(dtype, &[bytes / dtype.size() as u64], &mut *out)?;
            fill(out)
        })
    }

    fn add(
        &mut self,
        name: String,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<String> {
        let path = self.folder.join(&name);
        let mut out = flate2::CrcWriter::new(BufWriter::new(File::create_new(&path)?));
        (fill(&mut out).and_then(|()| out.flush())).inspect_err(|_| _ = fs::remove_file(&path))?;
        self.checksums.push((name.clone(), out.crc().sum()));
        Ok(name)
    }
}
