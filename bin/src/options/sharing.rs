//! Stored results on their way to other people.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use clap::Args;
use gpuderby::store::Records;

use super::Selection;
use crate::console;
use crate::failure::Failure;
use crate::output::{Destination, is_standard_output};

#[derive(Args)]
pub struct Sharing {
    /// Keep the names of hosts and users, and paths
    #[arg(long)]
    with_names: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Sharing {
    /// Writes the chosen results to `output`, or with none or `-` to standard output.
    pub fn write(
        &self,
        output: Option<&Path>,
        contents: impl Fn(&Records, &mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Failure> {
        let output = output.filter(|&path| path != "-" && !is_standard_output(path));
        let destination = output.map(Destination::new).transpose()?;
        let mut records = self.selection.read()?;
        if !self.with_names {
            records.anonymize();
        }
        let Some(destination) = destination else {
            let mut bytes = Vec::new();
            contents(&records, &mut bytes).map_err(Failure::work)?;
            return console::print(String::from_utf8_lossy(&bytes));
        };
        destination.write(|file| {
            let mut file = BufWriter::new(file);
            contents(&records, &mut file)?;
            file.flush()
        })
    }
}
