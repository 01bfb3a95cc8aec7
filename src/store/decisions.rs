//! Which candidate won which work, and how that choice has fared since.

use std::time::Duration;

use rusqlite::{OptionalExtension, Row, Transaction, params};

use super::{DecisionKey, Store, duration, json_at, time_at, to_json};
use crate::select::{Fingerprint, Precedent, ProbeReason};
use crate::work::Choice;

/// Live runs kept for one size: the first few, which set the expectation, and the latest.
const FIRST_LIVE_RUNS: usize = 5;
const LATEST_LIVE_RUNS: usize = 60;

/// The outcome of a race, kept so that it need not be run again.
#[derive(Clone, Debug)]
pub struct Decision {
    /// The id of its race, which [`Store::save`] gives.
    pub race: i64,
    /// The host, the kind of work, the paths and the objective.
    pub question: DecisionKey,
    /// When and on what it was made.
    pub precedent: Precedent,
    /// How long the race took.
    pub race_time: Duration,
    /// The right candidates, best first.
    pub ranking: Vec<Choice>,
}

pub(super) fn insert(store: &Transaction, race: i64, decision: &Decision) -> rusqlite::Result<()> {
    let Precedent {
        sizes,
        fingerprint,
        lifetime,
        ..
    } = &decision.precedent;
    let fingerprint = [
        &fingerprint.devices,
        &fingerprint.drivers,
        &fingerprint.kernels,
    ];
    store.execute(
        "INSERT OR IGNORE INTO fingerprints (devices, drivers, kernels) VALUES (?, ?, ?)",
        fingerprint,
    )?;
    let find = "SELECT id FROM fingerprints WHERE devices = ? AND drivers = ? AND kernels = ?";
    let fingerprint: i64 = store.query_row(find, fingerprint, |row| row.get(0))?;
    store.execute(
        "INSERT OR REPLACE INTO decisions (race, question, sizes, fingerprint, lifetime_s, race_s, ranking)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
        params![race, decision.question.to_string(), to_json(sizes), fingerprint, lifetime.map(|time| time.as_secs_f64()),
            decision.race_time.as_secs_f64(), to_json(&decision.ranking)],
    )?;
    Ok(())
}

fn decision_in(row: &Row, question: &DecisionKey) -> rusqlite::Result<Option<Decision>> {
    let (Some(sizes), Some(ranking)) = (json_at(row, "sizes")?, json_at(row, "ranking")?) else {
        return Ok(None);
    };
    let precedent = Precedent {
        sizes,
        fingerprint: Fingerprint {
            devices: row.get("devices")?,
            drivers: row.get("drivers")?,
            kernels: row.get("kernels")?,
        },
        decided_at: time_at(row, "unix_time")?,
        lifetime: row.get::<_, Option<f64>>("lifetime_s")?.map(duration),
        drifted: row.get("drifted")?,
    };
    let race_time = duration(row.get("race_s")?);
    Ok(Some(Decision {
        race: row.get("race")?,
        question: question.clone(),
        precedent,
        race_time,
        ranking,
    }))
}

impl Store {
    /// Every decision on a question, the newest first.
    pub fn decisions(&mut self, question: &DecisionKey) -> Vec<Decision> {
        self.read(|store| {
            let mut query = store.prepare_cached(
                "SELECT decisions.*, unix_time, devices, drivers, kernels FROM decisions
                 JOIN races ON races.id = race JOIN fingerprints ON fingerprints.id = fingerprint
                 WHERE question = ? ORDER BY race DESC",
            )?;
            query
                .query_map([question.to_string()], |row| decision_in(row, question))?
                .filter_map(Result::transpose)
                .collect()
        })
    }

    /// Why a decision's race was run, and on what sizes.
    pub fn occasion(&mut self, race: i64) -> Option<(Option<ProbeReason>, String)> {
        let occasion = |row: &Row| {
            let reason = serde_json::from_value(row.get::<_, String>("probed")?.into());
            Ok((reason.ok(), row.get("shape")?))
        };
        self.read(|store| {
            store
                .query_row("SELECT * FROM races WHERE id = ?", [race], occasion)
                .optional()
        })
    }

    /// Keeps a decision's changed ranking, and whether it has drifted.
    pub fn revise(&mut self, decision: &Decision) {
        self.write(|store| {
            let values = params![
                to_json(&decision.ranking),
                decision.precedent.drifted,
                decision.race,
                decision.question.to_string()
            ];
            store.execute(
                "UPDATE decisions SET ranking = ?, drifted = ? WHERE race = ? AND question = ?",
                values,
            )?;
            // They were another candidate's.
            store.execute("DELETE FROM live_runs WHERE decision = ?", [decision.race])
        });
    }

    /// Adds the time of a run on a remembered choice, and returns those kept for its size, in order.
    pub fn add_live_run(&mut self, decision: &Decision, sizes: &[u64], host_ns: f64) -> Vec<f64> {
        let (race, sizes) = (decision.race, to_json(sizes));
        self.write(|store| {
            // Another process may have replaced the decision.
            store.execute("INSERT INTO live_runs SELECT race, ?2, ?3 FROM decisions WHERE race = ?1", params![race, sizes, host_ns])?;
            let mut query = store.prepare("SELECT rowid, host_ns FROM live_runs WHERE decision = ? AND sizes = ? ORDER BY rowid")?;
            let rows = query.query_map(params![race, sizes], |row| Ok((row.get::<_, i64>(0)?, row.get(1)?)))?;
            let mut runs = rows.collect::<Result<Vec<_>, _>>()?;
            if runs.len() > FIRST_LIVE_RUNS + LATEST_LIVE_RUNS {
                store.execute("DELETE FROM live_runs WHERE rowid = ?", [runs.remove(FIRST_LIVE_RUNS).0])?;
            }
            Ok(runs.into_iter().map(|run| run.1).collect())
        })
    }
}
