//! `gpuderby results export`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use gpuderby::report::t4;
use gpuderby::store::{self, Records};
use serde_json::Value;

use crate::console;
use crate::failure::Failure;
use crate::options::Selection;
use crate::output::{Destination, is_same_file};

#[derive(Args)]
pub struct Arguments {
    /// [default: csv if FILE ends in .csv, and otherwise json]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep the names of hosts and users, and paths
    #[arg(long)]
    with_names: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A row for each sample
    Csv,
    /// Everything, for `results import`
    Json,
    /// The auto-tuning community's results format
    T4,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let output = (arguments.output.as_deref()).filter(|path| path.as_os_str() != "-");
    let store = store::location(arguments.selection.store());
    if let Some((path, _)) = output.zip(store).filter(|(a, b)| is_same_file(a, b)) {
        return Err(Failure::usage(format!(
            "{} is the store itself",
            path.display()
        )));
    }
    let destination = output.map(Destination::new).transpose()?;
    let mut records = arguments.selection.read()?;
    if !arguments.with_names {
        records.anonymize();
    }
    let is_csv =
        (output.and_then(|path| path.extension())).is_some_and(|it| it.eq_ignore_ascii_case("csv"));
    let format = arguments
        .format
        .unwrap_or(if is_csv { Format::Csv } else { Format::Json });
    let write = |to: &mut dyn Write| {
        let mut to = BufWriter::new(to);
        match format {
            Format::Csv => write_csv(&records, &mut to)?,
            Format::Json => records.write_json(&mut to)?,
            Format::T4 => writeln!(to, "{:#}", t4::document(&records))?,
        }
        to.flush()
    };
    match destination {
        Some(destination) => destination.write(|file| write(file)),
        None => console::stream(write),
    }
}

fn write_csv(records: &Records, to: impl Write) -> io::Result<()> {
    let cell = |value| match value {
        Value::Null => String::new(),
        // A spreadsheet would run it as a formula, quoted or not.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{text}")
        }
        Value::String(text) => text,
        number => number.to_string(),
    };
    let mut writer = csv::Writer::from_writer(to);
    records.sample_rows(|row| {
        (writer.write_record(row.into_iter().map(cell))).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    })?;
    writer.flush()
}
