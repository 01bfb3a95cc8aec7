//! The forms in which results leave a store. The JSON is a stored format: every later release must read it.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Records, file, races, rows};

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
    pub fn sample_rows(
        &self,
        mut take: impl FnMut(Vec<Value>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut connection = file::in_memory(None);
        let mut walk = || -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
            let store = connection.transaction()?;
            for race in &self.races {
                // As they are named here, whichever of two namesakes comes first.
                let host = [&race.origin.host_id, &race.origin.host];
                store.execute("INSERT OR IGNORE INTO hosts VALUES (?, ?)", host)?;
                races::insert(&store, race)?;
            }
            let mut query = store.prepare("SELECT * FROM samples")?;
            take(query.column_names().into_iter().map(Value::from).collect())?;
            let mut found = query.query([])?;
            while let Some(row) = found.next()? {
                take(rows::fields(row)?.into_values().collect())?;
            }
            Ok(())
        };
        walk().map_err(|error| {
            error
                .downcast()
                .map_or_else(io::Error::other, |error| *error)
        })
    }
}
