//! Reading the results of a store, which is left as it is.

use std::path::{Path, PathBuf};

use rusqlite::{Row, Transaction, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Origin, OverheadRecord, PeakRecord, RaceRecord, TrialRecord, file, races, rows};

/// Results of every kind, each list with the oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Records {
    /// Races, with their candidates and samples.
    pub races: Vec<RaceRecord>,
    /// The configurations that tuning tried. One that was tried again is there again.
    pub tuning: Vec<TrialRecord>,
    /// Costs of submission.
    pub overheads: Vec<OverheadRecord>,
    /// Measured peaks.
    pub peaks: Vec<PeakRecord>,
}

/// Which results to read. Each field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// A run's id or its beginning, or `last` for the newest run that the other fields match.
    pub run: Option<String>,
    /// A run's label.
    pub label: Option<String>,
    /// A host's name or id.
    pub host: Option<String>,
    /// An operation. Overheads and peaks belong to none, and are read whatever this says.
    pub op: Option<String>,
}

/// Why a store cannot be read or imported into.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// No path was given, and there is no default.
    #[error("there is no home folder, and so no store: give --store or set GPUDERBY_STORE")]
    Homeless,
    /// There is no such file.
    #[error("there is no store at {}: `gpuderby probe` begins one", .0.display())]
    Absent(PathBuf),
    /// The file cannot serve.
    #[error("the store {} {}", .0.display(), .1)]
    Unusable(PathBuf, file::Unusable),
}

const MATCHES: &str = "(?1 IS NULL OR instr(run_id, ?1) = 1) AND (?2 IS NULL OR label = ?2)
    AND (?3 IS NULL OR ?3 IN (host, host_id))";
const IS_OF_OP: &str = "(?4 IS NULL OR op = ?4)";
/// Always true. A statement must have a place for each value that it is given.
const IS_OF_ANY_OP: &str = "?4 IS ?4";

const VIEWS: [&str; 5] = ["samples", "summaries", "tuning", "overheads", "peaks"];

fn reading<T>(
    path: Option<&Path>,
    read: impl Fn(&Transaction) -> rusqlite::Result<T>,
) -> Result<T, StoreError> {
    let path = super::location(path).ok_or(StoreError::Homeless)?;
    if path.try_exists().is_ok_and(|exists| !exists) {
        return Err(StoreError::Absent(path));
    }
    let read = || Ok(read(&file::open_to_read(&path)?.transaction()?)?);
    read().map_err(|trouble| StoreError::Unusable(path, trouble))
}

/// The columns of one of the documented views, each with its name, and with the oldest row first.
///
/// # Panics
/// If there is no such view.
pub fn read_view(path: Option<&Path>, view: &str) -> Result<Vec<(String, Vec<Value>)>, StoreError> {
    assert!(VIEWS.contains(&view), "there is no view {view}");
    reading(path, |store| {
        let mut query = store.prepare(&format!("SELECT * FROM {view} ORDER BY unix_time"))?;
        let mut columns = Vec::from_iter(
            query
                .column_names()
                .into_iter()
                .map(|name| (name.to_owned(), Vec::new())),
        );
        let mut found = query.query([])?;
        while let Some(row) = found.next()? {
            for (index, (name, cells)) in columns.iter_mut().enumerate() {
                cells.push(rows::field(row, index, name)?);
            }
        }
        Ok(columns)
    })
}

impl Records {
    /// Reads a store, or with no path the default one. It is never created, upgraded or set aside.
    pub fn read(path: Option<&Path>, filter: &Filter) -> Result<Self, StoreError> {
        reading(path, |store| Self::select(store, filter))
    }

    fn select(store: &Transaction, filter: &Filter) -> rusqlite::Result<Self> {
        let mut filter = filter.clone();
        if filter.run.take_if(|run| run == "last").is_some() {
            let mut origins = Vec::new();
            for table in ["races", "tuning_trials"] {
                origins
                    .extend(select(store, table, IS_OF_OP, &filter, rows::record::<Origin>)?.pop());
            }
            for table in ["overhead_rows", "peak_rows"] {
                origins.extend(select(store, table, "?4 IS NULL", &filter, rows::record)?.pop());
            }
            let times = |a: &Origin, b: &Origin| a.unix_time.total_cmp(&b.unix_time);
            let Some(last) = origins.into_iter().max_by(times) else {
                return Ok(Self::default());
            };
            filter.run = Some(last.run_id);
        }
        let race = |row: &Row| {
            let candidates = races::candidates(store, row.get("id")?)?;
            Ok(RaceRecord {
                candidates: candidates.into_iter().collect::<Result<_, _>>()?,
                ..rows::record(row)?
            })
        };
        Ok(Self {
            races: select(store, "races", IS_OF_OP, &filter, race)?,
            tuning: select(store, "tuning_trials", IS_OF_OP, &filter, rows::record)?,
            overheads: select(store, "overhead_rows", IS_OF_ANY_OP, &filter, rows::record)?,
            peaks: select(store, "peak_rows", IS_OF_ANY_OP, &filter, rows::record)?,
        })
    }

    /// The origin of each result.
    pub fn origins(&self) -> impl Iterator<Item = &Origin> {
        (self.races.iter().map(|it| &it.origin))
            .chain(self.tuning.iter().map(|it| &it.origin))
            .chain(self.overheads.iter().map(|it| &it.origin))
            .chain(self.peaks.iter().map(|it| &it.origin))
    }

    /// Whether there is no result of any kind.
    pub fn is_empty(&self) -> bool {
        self.origins().next().is_none()
    }
}

fn select<T>(
    store: &Transaction,
    table: &str,
    on_op: &str,
    Filter {
        run,
        label,
        host,
        op,
    }: &Filter,
    record: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    let mut query = store.prepare(&format!(
        "SELECT * FROM {table} JOIN hosts USING (host_id) WHERE {MATCHES} AND {on_op} ORDER BY unix_time, id"
    ))?;
    query
        .query_map(params![run, label, host, op], record)?
        .collect()
}
