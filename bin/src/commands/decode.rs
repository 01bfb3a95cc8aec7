//! `gpuderby decode`.

use std::io;
use std::path::{Path, PathBuf};

use gpuderby::file;
use gpuderby_pm4::Chip;

use crate::console;
use crate::failure::Failure;

/// Ten times the listing of 100,000 dispatches.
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
    let mut input = read(&arguments.file).map_err(|error| refuse(error.to_string()))?;
    // Raw packets have zero bytes from their first few dwords on, and text has no such character.
    if !file::text(&input[..input.len().min(256)]).contains('\0') {
        input = file::text(&input).into();
    }
    console::print(
        gpuderby_pm4::decode(&input, arguments.chip).map_err(|error| refuse(error.to_string()))?,
    )
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    if path == "-" {
        file::read_from(io::stdin(), MAX_BYTES)
    } else {
        file::read(path, MAX_BYTES)
    }
}
