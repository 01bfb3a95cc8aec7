//! `gpuderby decode`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use gpuderby_pm4::Chip;

use crate::console;
use crate::failure::Failure;

/// Ten times the listing of 100,000 dispatches. It keeps `/dev/zero` from filling memory.
const MAX_BYTES: u64 = 512 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// What --dump-pm4 wrote, dwords in hexadecimal, or raw dwords; - for standard input
    file: PathBuf,
    /// The chip that the packets are for, such as gfx1100 [default: the one that the file names]
    #[arg(long, value_parser = chip)]
    chip: Option<Chip>,
}

fn chip(name: &str) -> Result<Chip, &'static str> {
    Chip::named(&name.trim().to_lowercase()).ok_or("the chips are gfx900 to gfx1201, without CDNA")
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let refuse = |reason: String| Failure::usage(format!("{}: {reason}", arguments.file.display()));
    let input = read(&arguments.file).map_err(|error| refuse(error.to_string()))?;
    console::print(
        gpuderby_pm4::decode(&input, arguments.chip).map_err(|error| refuse(error.to_string()))?,
    )
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    if source.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than {} MiB",
            MAX_BYTES >> 20
        )));
    }
    Ok(bytes)
}
