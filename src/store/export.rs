//! The forms in which results leave a store. The JSON is a stored format: every later release must read it.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{CandidateRecord, Records, SampleRecord, file};

const KIND: &str = "gpuderby results";
/// Raised only when an older release would misread the file. It ignores fields that it does not know.
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Export<'a> {
    schema: u32,
    kind: &'a str,
    #[serde(flatten)]
    records: &'a Records,
}

#[derive(Deserialize)]
struct Heading {
    schema: Option<Value>,
    kind: Option<Value>,
}

impl Records {
    /// Writes the JSON form.
    pub fn write_json(&self, mut to: impl Write) -> io::Result<()> {
        let export = Export {
            schema: VERSION,
            kind: KIND,
            records: self,
        };
        serde_json::to_writer(&mut to, &export)?;
        writeln!(to)
    }

    /// Reads the JSON form. An error goes on from the file's name.
    pub(super) fn from_json(text: &str) -> Result<Self, String> {
        let Heading { schema, kind } = serde_json::from_str(text)
            .map_err(|error| format!("is cut short or is not JSON ({error})"))?;
        if kind.is_none_or(|kind| kind != KIND) {
            return Err("is JSON, but not from `results export --format json`".into());
        }
        match schema.as_ref().and_then(Value::as_u64) {
            Some(1) => serde_json::from_str(text).map_err(|error| format!("is damaged ({error})")),
            Some(newer @ 2..) => Err(format!("has format {newer}, from a newer gpuderby")),
            _ => Err("is damaged (its `schema` is no format's number)".into()),
        }
    }

    /// Passes on the column names of the `samples` view, and then each row that these results have there.
    /// `text` words a cell, once for all the samples that share it.
    pub fn sample_rows(
        &self,
        text: impl Fn(Value) -> String,
        mut take: impl FnMut(&[String]) -> io::Result<()>,
    ) -> io::Result<()> {
        let connection = file::in_memory(None);
        let view = connection
            .prepare("SELECT * FROM samples")
            .map_err(io::Error::other)?;
        let names = Vec::from_iter(view.column_names().into_iter().map(String::from));
        take(&names)?;
        let place = |(name, _)| {
            names
                .iter()
                .position(|it| it == name)
                .expect("a column of the view")
        };
        let places = own_cells(0, &SampleRecord::default()).map(place);
        for race in &self.races {
            let more = json!({"conditions": race.conditions, "workload": race.workload.id()});
            for candidate in &race.candidates {
                let rest = CandidateRecord {
                    samples: Vec::new(),
                    ..candidate.clone()
                };
                let parts = [
                    json!(race.origin),
                    json!(race.workload),
                    more.clone(),
                    json!(rest),
                ];
                let shared = |name| {
                    parts
                        .iter()
                        .find_map(|it| it.get(name))
                        .cloned()
                        .unwrap_or_default()
                };
                let mut row = Vec::from_iter(names.iter().map(shared).map(&text));
                for (number, sample) in candidate.samples.iter().enumerate() {
                    for (place, (_, value)) in places.into_iter().zip(own_cells(number, sample)) {
                        row[place] = text(value);
                    }
                    take(&row)?;
                }
            }
        }
        Ok(())
    }
}

/// What differs between a candidate's rows.
fn own_cells(number: usize, sample: &SampleRecord) -> [(&'static str, Value); 8] {
    [
        ("sample", number.into()),
        ("host_ns", sample.host_ns.into()),
        ("gpu_ns", sample.gpu_ns.into()),
        ("joules", sample.joules.into()),
        ("flagged", u8::from(sample.flagged).into()),
        ("shader_mhz", sample.shader_mhz.into()),
        ("celsius", sample.celsius.into()),
        ("watts", sample.watts.into()),
    ]
}
