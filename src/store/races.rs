//! Races and their raw samples.

use rusqlite::{Transaction, params};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Decision, Origin, Status, Store, Workload, decisions, rows};
use crate::exec::{Sample, Transfer};
use crate::ops::Form;
use crate::path::{DeviceKind, Identity, PathKind};
use crate::select::{Objective, ProbeReason, Reading, Summary};

/// One race, as the documented views show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RaceRecord {
    /// Its run and host, and when it ended.
    #[serde(flatten)]
    pub origin: Origin,
    /// What was computed.
    #[serde(flatten)]
    pub workload: Workload,
    /// All that is unusual about the rules, such as `matched`.
    pub conditions: String,
    /// Why it was run.
    pub probed: ProbeReason,
    /// Everything that took part.
    pub candidates: Vec<CandidateRecord>,
}

/// One candidate of a race.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CandidateRecord {
    /// Its path.
    pub path: PathKind,
    /// Its kernel's configuration, or a registered variant's name.
    pub variant: Option<String>,
    /// Its form, if the work has more than one.
    #[serde(rename = "fusion")]
    pub form: Option<Form>,
    /// The device and driver, if the path opened.
    #[serde(flatten)]
    pub identity: Option<Identity>,
    /// How it ended.
    pub status: Status,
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SampleRecord {
    /// By the host's clock.
    pub host_ns: u64,
    /// By the device's clock.
    pub gpu_ns: Option<u64>,
    /// The energy that it took.
    pub joules: Option<f64>,
    /// Whether the GPU was throttled, or busy with others' work.
    pub flagged: bool,
    /// The shader clock just after it.
    pub shader_mhz: Option<f64>,
    /// The temperature then.
    pub celsius: Option<f64>,
    /// The power then.
    pub watts: Option<f64>,
    /// All that the sensors said. The store does not keep it.
    #[serde(skip)]
    pub reading: Option<Reading>,
    /// The copies that were timed just after it. The store keeps only their median.
    #[serde(skip)]
    pub transfer: Option<Transfer>,
}

impl From<Sample> for SampleRecord {
    fn from(Sample { host, gpu, reading }: Sample) -> Self {
        let sensors = reading.unwrap_or_default();
        Self {
            host_ns: host.as_nanos() as u64,
            gpu_ns: gpu.map(|time| time.as_nanos() as u64),
            joules: sensors.watts.map(|watts| watts * host.as_secs_f64()),
            shader_mhz: sensors.shader_mhz,
            celsius: sensors.celsius,
            watts: sensors.watts,
            reading,
            ..Self::default()
        }
    }
}

impl RaceRecord {
    /// What it was ranked by, and whether transfers counted.
    pub fn rules(&self) -> (Objective, bool) {
        let holds = |condition| self.conditions.split(' ').any(|word| word == condition);
        let objective = match holds("objective=energy") {
            true => Objective::Energy,
            false => Objective::Time,
        };
        (objective, !holds("resident"))
    }
}

impl CandidateRecord {
    /// What kind of device it ran on, if its path opened.
    pub fn kind(&self) -> Option<DeviceKind> {
        self.identity.as_ref().map(|identity| identity.kind)
    }

    /// Whether it ran on the simulator.
    pub fn is_simulated(&self) -> bool {
        self.kind() == Some(DeviceKind::Simulated)
    }

    /// What the call that a sample stands for costs, in nanoseconds or joules. None without the sensor.
    pub fn cost_of(
        &self,
        sample: &SampleRecord,
        (objective, counts_transfers): (Objective, bool),
    ) -> Option<f64> {
        let own = sample.transfer.map(|it| it.total().as_nanos() as f64);
        let transfer_ns = own
            .or(self.transfer_ns)
            .filter(|_| counts_transfers)
            .unwrap_or(0.0);
        Some(match objective {
            Objective::Time => sample.host_ns as f64 + transfer_ns,
            Objective::Energy => sample.joules? + sample.watts.unwrap_or(0.0) * transfer_ns * 1e-9,
        })
    }

    /// The cost of each sample that counts in a choice.
    pub fn costs(&self, rules: (Objective, bool)) -> Vec<f64> {
        Vec::from_iter(self.fit_samples().filter_map(|it| self.cost_of(it, rules)))
    }

    /// The samples that are not flagged, or all of them if there are no others.
    pub fn fit_samples(&self) -> impl Iterator<Item = &SampleRecord> {
        let has_clean = self.samples.iter().any(|sample| !sample.flagged);
        (self.samples.iter()).filter(move |sample| !(has_clean && sample.flagged))
    }

    /// Their host times in nanoseconds.
    pub fn host_times(&self) -> Vec<f64> {
        (self.fit_samples().map(|sample| sample.host_ns as f64)).collect()
    }

    /// The statistics of those.
    pub fn time_ns(&self) -> Option<Summary> {
        Summary::of(self.host_times())
    }
}

impl Store {
    /// Whether a race was on exactly this work.
    pub fn was_on(&mut self, race: i64, workload: &Workload) -> bool {
        let query = "SELECT 1 FROM races WHERE id = ? AND workload = ?";
        self.read(|store| {
            store
                .prepare_cached(query)?
                .exists(params![race, workload.id()])
        })
    }

    /// Keeps a race together with the decision that it led to, and returns its id.
    pub fn save(&mut self, race: &RaceRecord, decision: Option<&Decision>) -> i64 {
        self.write(|store| {
            let id = insert(store, race)?;
            decision.map_or(Ok(()), |decision| decisions::insert(store, id, decision))?;
            Ok(id)
        })
    }

    /// How other hosts lately ranked the paths at some work, with their devices. The newest race is first.
    pub fn rankings_elsewhere(
        &mut self,
        host_id: &str,
        workload: &Workload,
    ) -> Vec<Vec<(PathKind, String)>> {
        self.read(|store| {
            let mut query = store.prepare_cached(
                "SELECT race, path, device FROM candidates JOIN races ON races.id = race
                 WHERE workload = ? AND host_id != ? AND median_ns NOT NULL AND device_kind != 'simulated'
                 ORDER BY unix_time DESC, race, selected DESC, median_ns LIMIT 1000",
            )?;
            let rows = query.query_map([&workload.id(), host_id], |row| row.try_into())?;
            let rows: Vec<(i64, String, String)> = rows.collect::<Result<_, _>>()?;
            let place = |(_, path, device): &(_, String, String)| Some((path.parse().ok()?, device.clone()));
            let races = rows.chunk_by(|a, b| a.0 == b.0);
            Ok(races.map(|race| race.iter().filter_map(place).collect()).collect())
        })
    }

    /// A race's candidates.
    pub fn candidates(&mut self, race: i64) -> Vec<CandidateRecord> {
        // A later release may have written a path that this one lacks.
        self.read(|store| Ok(candidates(store, race)?.into_iter().flatten().collect()))
    }
}

/// Each of a race's candidates, or why it cannot be read.
pub(super) fn candidates(
    store: &Transaction,
    race: i64,
) -> rusqlite::Result<Vec<rusqlite::Result<CandidateRecord>>> {
    let mut timings =
        store.prepare_cached("SELECT * FROM timings WHERE candidate = ? ORDER BY sample")?;
    let mut query = store.prepare_cached("SELECT * FROM candidates WHERE race = ? ORDER BY id")?;
    let found = query.query_map([race], |row| {
        let samples = timings.query_map([row.get::<_, i64>("id")?], |timing| {
            Ok(SampleRecord {
                host_ns: timing.get(2)?,
                gpu_ns: timing.get(3)?,
                joules: timing.get(4)?,
                flagged: timing.get(5)?,
                shader_mhz: timing.get(6)?,
                celsius: timing.get(7)?,
                watts: timing.get(8)?,
                ..SampleRecord::default()
            })
        })?;
        let samples = samples.collect::<Result<_, _>>()?;
        Ok(rows::record(row).map(|rest| CandidateRecord { samples, ..rest }))
    })?;
    found.collect()
}

pub(super) fn insert(store: &Transaction, race: &RaceRecord) -> rusqlite::Result<i64> {
    race.origin.register(store)?;
    let without_candidates = RaceRecord {
        origin: race.origin.clone(),
        workload: race.workload.clone(),
        conditions: race.conditions.clone(),
        probed: race.probed,
        candidates: Vec::new(),
    };
    let workload = json!({"workload": race.workload.id()});
    let id = rows::insert(store, "races", &without_candidates, workload)?;
    for candidate in &race.candidates {
        insert_candidate(store, id, candidate.clone())?;
    }
    Ok(id)
}

fn insert_candidate(
    store: &Transaction,
    race: i64,
    mut candidate: CandidateRecord,
) -> rusqlite::Result<()> {
    let (times, samples) = (candidate.time_ns(), std::mem::take(&mut candidate.samples));
    let statistics = json!({
        "race": race,
        "samples": samples.len(),
        "min_ns": times.map(|it| it.min),
        "median_ns": times.map(|it| it.median),
        "mean_ns": times.map(|it| it.mean),
        "stddev_ns": times.and_then(|it| it.stddev),
        "p95_ns": times.map(|it| it.p95),
    });
    let id = rows::insert(store, "candidates", &candidate, statistics)?;
    let mut insert =
        store.prepare_cached("INSERT INTO timings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for (number, it) in samples.iter().enumerate() {
        insert.execute(params![
            id,
            number,
            it.host_ns,
            it.gpu_ns,
            it.joules,
            it.flagged,
            it.shader_mhz,
            it.celsius,
            it.watts
        ])?;
    }
    Ok(())
}
