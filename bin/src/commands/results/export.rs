//! `gpuderby results export`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use gpuderby::report::t4;
use gpuderby::store::Records;
use serde_json::Value;

use crate::failure::Failure;
use crate::options::Sharing;

#[derive(Args)]
pub struct Arguments {
    /// [default: the one that FILE ends in, or else json]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    sharing: Sharing,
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
    let output = arguments.output.as_deref();
    let named = output.and_then(|path| Format::from_str(path.extension()?.to_str()?, true).ok());
    let format = arguments.format.or(named).unwrap_or(Format::Json);
    arguments.sharing.write(output, |records, to| match format {
        Format::Csv => write_csv(records, to),
        Format::Json => records.write_json(to),
        Format::T4 => writeln!(to, "{:#}", t4::document(records)),
    })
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
    records.sample_rows(cell, |row| {
        (writer.write_record(row)).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    })?;
    writer.flush()
}
