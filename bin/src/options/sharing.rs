//! Stored results on their way to other people.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use clap::Args;
use gpuderby::store::{self, Records};

use super::Selection;
use crate::console;
use crate::failure::Failure;
use crate::output::{Destination, is_same_file};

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
        let output = output.filter(|path| path.as_os_str() != "-");
        let store = store::location(self.selection.store());
        if let Some((path, _)) = output.zip(store).filter(|(a, b)| is_same_file(a, b)) {
            return Err(Failure::usage(format!(
                "{} is the store itself",
                path.display()
            )));
        }
        let destination = output.map(Destination::new).transpose()?;
        let mut records = self.selection.read()?;
        if !self.with_names {
            records.anonymize();
        }
        let write = |to: &mut dyn Write| {
            let mut to = BufWriter::new(to);
            contents(&records, &mut to)?;
            to.flush()
        };
        match destination {
            Some(destination) => destination.write(|file| write(file)),
            None => console::stream(write),
        }
    }
}
