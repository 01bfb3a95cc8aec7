//! Races and their raw samples.

use std::time::SystemTime;

use rusqlite::{Transaction, params};

use super::{Decision, Store, decisions, unix_time};
use crate::ops::Form;
use crate::path::{Identity, PathKind};
use crate::select::{ProbeReason, Reading, Summary};
use crate::tensor::DType;

/// One race, as the documented views show it.
#[derive(Clone, Debug)]
pub struct RaceRecord {
    /// Shared by the races of one probe or one runtime.
    pub run_id: String,
    /// The user's name for it.
    pub label: Option<String>,
    /// Where it ran.
    pub host: String,
    /// When it ended.
    pub time: SystemTime,
    /// The operation's name.
    pub op: String,
    /// Its sizes, as `--shape` takes them.
    pub shape: String,
    /// Its parameters, as `--set` takes them, with spaces between.
    pub settings: String,
    /// The type that it computes in.
    pub dtype: DType,
    /// The names of the arrays that it reads.
    pub inputs: String,
    /// All that is unusual about the rules, such as `matched`.
    pub conditions: String,
    /// Floating-point operations in one run.
    pub flops: u64,
    /// The least memory traffic of one run.
    pub bytes: u64,
    /// Why it was run.
    pub reason: ProbeReason,
    /// Everything that took part.
    pub candidates: Vec<CandidateRecord>,
}

/// One candidate of a race.
#[derive(Clone, Debug)]
pub struct CandidateRecord {
    /// Its path.
    pub path: PathKind,
    /// Its kernel's configuration, or a registered variant's name.
    pub variant: Option<String>,
    /// Its form, if the work has more than one.
    pub form: Option<Form>,
    /// The device and driver, if the path opened.
    pub identity: Option<Identity>,
    /// `ok`, `wrong` and so on.
    pub status: String,
    /// Why it is not `ok`.
    pub reason: Option<String>,
    /// Whether it won.
    pub selected: bool,
    /// The largest absolute difference from the reference.
    pub max_error: Option<f64>,
    /// Untimed runs before the first sample.
    pub warmups: usize,
    /// The median time to move the inputs in and the output back.
    pub transfer_ns: Option<f64>,
    /// The timed runs in order.
    pub samples: Vec<SampleRecord>,
}

/// One timed run.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleRecord {
    /// By the host's clock.
    pub host_ns: u64,
    /// By the device's clock.
    pub gpu_ns: Option<u64>,
    /// The energy that it took.
    pub joules: Option<f64>,
    /// Whether the GPU was throttled, or busy with others' work.
    pub flagged: bool,
    /// The sensors just after it.
    pub reading: Reading,
}

impl CandidateRecord {
    /// Statistics of the host times in nanoseconds, without flagged samples if there are others.
    pub fn time_ns(&self) -> Option<Summary> {
        let times = |flagged| {
            self.samples
                .iter()
                .filter(move |sample| sample.flagged == flagged)
                .map(|sample| sample.host_ns as f64)
        };
        Summary::of(times(false)).or_else(|| Summary::of(times(true)))
    }
}

impl Store {
    /// Keeps a race together with the decision that it led to, and returns its id.
    pub fn save(&mut self, race: &RaceRecord, decision: Option<&Decision>) -> i64 {
        self.write(|store| {
            store.execute(
                "INSERT INTO races (run_id, label, host, unix_time, op, shape, settings, dtype, flops, bytes, reason,
                     inputs, conditions)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![race.run_id, race.label, race.host, unix_time(race.time), race.op, race.shape, race.settings,
                    race.dtype.to_string(), race.flops, race.bytes, race.reason.to_string(), race.inputs, race.conditions],
            )?;
            let id = store.last_insert_rowid();
            race.candidates.iter().try_for_each(|candidate| insert_candidate(store, id, candidate))?;
            decision.map_or(Ok(()), |decision| decisions::insert(store, id, decision))?;
            Ok(id)
        })
    }

    /// A race's candidates with their host times. Devices and sensor readings are left out.
    pub fn candidates(&mut self, race: i64) -> Vec<CandidateRecord> {
        self.read(|store| {
            let mut timings = store.prepare(
                "SELECT host_ns, flagged FROM timings WHERE candidate = ? ORDER BY sample",
            )?;
            let mut candidates =
                store.prepare("SELECT * FROM candidates WHERE race = ? ORDER BY id")?;
            let rows = candidates.query_map([race], |row| {
                let Ok(path) = row.get::<_, String>("path")?.parse() else {
                    return Ok(None);
                };
                let samples = timings.query_map([row.get::<_, i64>("id")?], |timing| {
                    Ok(SampleRecord {
                        host_ns: timing.get(0)?,
                        flagged: timing.get(1)?,
                        ..SampleRecord::default()
                    })
                })?;
                Ok(Some(CandidateRecord {
                    path,
                    variant: row.get("variant")?,
                    form: row
                        .get::<_, Option<String>>("fusion")?
                        .and_then(|name| serde_json::from_value(name.into()).ok()),
                    identity: None,
                    status: row.get("status")?,
                    reason: row.get("reason")?,
                    selected: row.get("selected")?,
                    max_error: row.get("max_error")?,
                    warmups: row.get("warmups")?,
                    transfer_ns: row.get("transfer_ns")?,
                    samples: samples.collect::<Result<_, _>>()?,
                }))
            })?;
            rows.filter_map(Result::transpose).collect()
        })
    }
}

fn insert_candidate(
    store: &Transaction,
    race: i64,
    candidate: &CandidateRecord,
) -> rusqlite::Result<()> {
    let (identity, times) = (candidate.identity.as_ref(), candidate.time_ns());
    store.execute(
        "INSERT INTO candidates (race, path, variant, device, device_kind, driver, status, reason, selected,
             max_error, warmups, samples, min_ns, median_ns, mean_ns, stddev_ns, p95_ns, transfer_ns, fusion)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![race, candidate.path.name(), candidate.variant, identity.map(|it| &it.device),
            identity.map(|it| it.kind.to_string()), identity.map(|it| &it.driver), candidate.status, candidate.reason,
            candidate.selected, candidate.max_error, candidate.warmups, candidate.samples.len(), times.map(|it| it.min),
            times.map(|it| it.median), times.map(|it| it.mean), times.and_then(|it| it.stddev), times.map(|it| it.p95),
            candidate.transfer_ns, candidate.form.map(|form| form.to_string())],
    )?;
    let id = store.last_insert_rowid();
    let mut insert = store.prepare("INSERT INTO timings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for (number, sample) in candidate.samples.iter().enumerate() {
        let Reading {
            shader_mhz,
            celsius,
            watts,
            ..
        } = sample.reading;
        insert.execute(params![
            id,
            number,
            sample.host_ns,
            sample.gpu_ns,
            sample.joules,
            sample.flagged,
            shader_mhz,
            celsius,
            watts
        ])?;
    }
    Ok(())
}
