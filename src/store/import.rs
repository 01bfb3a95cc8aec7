//! Adding results from elsewhere. They come without decisions, so none of them chooses a path here.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rusqlite::{Transaction, TransactionBehavior};

use super::{
    CandidateRecord, Filter, Origin, Records, Status, StoreError, Warn, Workload, file, measures,
    races, tuning,
};
use crate::file::text;

/// The end of the year 9999.
pub const LAST_UNIX_TIME: u64 = 253_402_300_799;

/// What an import did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Imported {
    /// Results that were added.
    pub new: usize,
    /// Results that the store had already.
    pub known: usize,
}

impl Records {
    /// Reads a JSON export or a store, and refuses what no run could have produced.
    pub fn from_file(path: &Path) -> Result<Self, String> {
        let refusal = |why| format!("{} {why}", path.display());
        let unreadable = |error| refusal(format!("cannot be read: {error}"));
        let (mut file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
        (file.by_ref().take(4096).read_to_end(&mut bytes)).map_err(unreadable)?;
        let records = if bytes.starts_with(file::SQLITE_MAGIC) {
            Self::read(Some(path), &Filter::default()).map_err(|error| error.to_string())?
        } else if text(&bytes).trim_start().starts_with('{') {
            file.read_to_end(&mut bytes).map_err(unreadable)?;
            Self::from_json(&text(&bytes)).map_err(refusal)?
        } else if bytes.is_empty() {
            return Err(refusal("is empty".into()));
        } else {
            return Err(refusal(
                "is neither a store nor from `results export --format json`".into(),
            ));
        };
        (records.check()).map_err(|why| refusal(format!("is damaged ({why})")))?;
        Ok(records)
    }

    fn check(&self) -> Result<(), String> {
        let within = |origin: &Origin, why| format!("in run {:?}, {why}", origin.run_id);
        for origin in self.origins() {
            check_origin(origin).map_err(|why| within(origin, why))?;
        }
        for race in &self.races {
            check_workload(&race.workload)
                .and_then(|()| race.candidates.iter().try_for_each(check_candidate))
                .map_err(|why| within(&race.origin, why))?;
        }
        for trial in &self.tuning {
            let has_objective = ["time", "energy"].contains(&trial.objective.as_str());
            check_workload(&trial.workload)
                .and(check_status(trial.status, trial.costs.len()))
                .and(check_amounts(trial.costs.iter().copied().map(Some)))
                .and(require(
                    has_objective,
                    "an objective is neither time nor energy",
                ))
                .map_err(|why| within(&trial.origin, why))?;
        }
        for it in &self.overheads {
            check_amounts([
                it.cold_start_ns,
                it.submit_ns,
                it.resubmit_ns,
                it.dispatch_ns,
                it.ioctls_per_submit,
            ])
            .and(check_counts(it.rss_bytes))
            .map_err(|why| within(&it.origin, why))?;
        }
        for it in &self.peaks {
            check_amounts([it.launch_ns, it.gb_per_s, it.gflops])
                .map_err(|why| within(&it.origin, why))?;
        }
        Ok(())
    }

    /// Adds to a store, or with no path to the default one, whatever it lacks: all of it, or nothing.
    pub fn import(
        batches: &[Self],
        path: Option<&Path>,
        warn: &Warn,
    ) -> Result<Imported, StoreError> {
        let path = super::location(path).ok_or(StoreError::Homeless)?;
        let import = || {
            let (mut connection, _) = file::connect(&path, None, warn)?;
            let store = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let mut counts = Imported::default();
            for batch in batches {
                batch.add_to(&store, &mut counts)?;
            }
            store.commit()?;
            Ok(counts)
        };
        import().map_err(|trouble| StoreError::Unusable(path, trouble))
    }

    fn add_to(&self, store: &Transaction, counts: &mut Imported) -> rusqlite::Result<()> {
        for it in &self.races {
            let dtype = it.workload.dtype.to_string();
            let marks = [("shape", &*it.workload.shape), ("dtype", &dtype)];
            if counts.admits(store, "races", &it.origin, marks)? {
                races::insert(store, it)?;
            }
        }
        for it in &self.tuning {
            let marks = [
                ("path", it.path.name()),
                ("kernel ->> 'name'", &it.kernel.name),
            ];
            if counts.admits(store, "tuning_trials", &it.origin, marks)? {
                tuning::insert(store, None, it)?;
            }
        }
        for it in &self.overheads {
            let marks = [("path", it.path.name()), ("device", &it.identity.device)];
            if counts.admits(store, "overhead_rows", &it.origin, marks)? {
                measures::insert(store, "overhead_rows", &it.origin, it)?;
            }
        }
        for it in &self.peaks {
            let marks = [("path", it.path.name()), ("device", &it.identity.device)];
            if counts.admits(store, "peak_rows", &it.origin, marks)? {
                measures::insert(store, "peak_rows", &it.origin, it)?;
            }
        }
        Ok(())
    }
}

impl Imported {
    /// Counts a result, and says whether it is new. It is known by its host, run and time, and by two
    /// more columns that no export rewords.
    fn admits(
        &mut self,
        store: &Transaction,
        table: &str,
        origin: &Origin,
        [(first, a), (second, b)]: [(&str, &str); 2],
    ) -> rusqlite::Result<bool> {
        origin.register(store)?;
        // An import by release 0.1.0 may have cost the time its last bit.
        let mut find = store.prepare_cached(&format!(
            "SELECT 1 FROM {table} WHERE run_id = ?1 AND unix_time BETWEEN ?2 - 1e-6 AND ?2 + 1e-6
             AND host_id = ?3 AND {first} = ?4 AND {second} = ?5"
        ))?;
        let is_known = find.exists((&origin.run_id, origin.unix_time, &origin.host_id, a, b))?;
        self.known += usize::from(is_known);
        self.new += usize::from(!is_known);
        Ok(!is_known)
    }
}

type Checked = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Checked {
    holds.then_some(()).ok_or(otherwise)
}

fn check_origin(origin: &Origin) -> Checked {
    let id = &origin.host_id;
    let is_id = id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    require(is_id, "a host_id is not 16 hexadecimal digits")?;
    require(!origin.run_id.is_empty(), "the run_id is empty")?;
    require(
        (0.0..=LAST_UNIX_TIME as f64).contains(&origin.unix_time),
        "a unix_time is no date",
    )
}

fn check_workload(workload: &Workload) -> Checked {
    check_counts([workload.flops, workload.bytes])
}

fn check_candidate(it: &CandidateRecord) -> Checked {
    check_status(it.status, it.samples.len())?;
    require(
        it.identity.is_some() || it.status != Status::Ok,
        "a candidate lacks its device, its driver or a known device_kind",
    )?;
    require(
        it.status == Status::Ok || !it.selected,
        "a winner is not ok",
    )?;
    check_amounts([it.transfer_ns, it.max_error])?;
    check_counts([it.warmups as u64])?;
    it.samples.iter().try_for_each(|sample| {
        check_counts([sample.host_ns].into_iter().chain(sample.gpu_ns))?;
        check_amounts([sample.joules])
    })
}

fn check_status(status: Status, samples: usize) -> Checked {
    require(
        status == Status::Ok || samples == 0,
        "a result that is not ok has samples",
    )
}

fn check_amounts(amounts: impl IntoIterator<Item = Option<f64>>) -> Checked {
    let is_possible = amounts.into_iter().flatten().all(|amount| amount >= 0.0);
    require(is_possible, "a measurement is negative")
}

fn check_counts(counts: impl IntoIterator<Item = u64>) -> Checked {
    let fit = counts.into_iter().all(|count| i64::try_from(count).is_ok());
    require(fit, "a number is too large")
}
