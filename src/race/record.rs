//! A race as the store keeps it.

use std::time::SystemTime;

use super::outcome::{Outcome, Results};
use crate::select::ProbeReason;
use crate::store::{CandidateRecord, RaceRecord, SampleRecord};

/// What all the races of one field share.
pub(super) struct Origin {
    pub run_id: String,
    pub label: Option<String>,
    pub host: String,
}

pub(super) fn host_name() -> String {
    nix::unistd::gethostname()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

impl Origin {
    pub fn new(label: Option<String>, run_id: Option<String>) -> Self {
        // Sorts by time, and is unique across hosts.
        let new_id = || {
            let now = SystemTime::now()
                .duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default();
            format!("{:012x}-{:012x}", now.as_millis(), fastrand::u64(..1 << 48))
        };

        Self {
            run_id: run_id.unwrap_or_else(new_id),
            label,
            host: host_name(),
        }
    }

    pub fn record(
        &self,
        results: &Results,
        conditions: &str,
        reason: ProbeReason,
        time: SystemTime,
    ) -> RaceRecord {
        let (chain, winner) = (&results.chain, results.winner().map(Outcome::choice));
        let candidate = |outcome: &Outcome| CandidateRecord {
            path: outcome.path,
            variant: outcome.variant_name(),
            form: outcome.form,
            identity: outcome.identity.clone(),
            status: outcome.status.to_string(),
            reason: outcome.reason.clone(),
            selected: winner == Some(outcome.choice()),
            max_error: outcome.max_error,
            warmups: outcome.warmups,
            transfer_ns: outcome.transfer_ns().map(|times| times.median),
            samples: (outcome.samples.iter().zip(&outcome.flagged))
                .map(|(sample, &flagged)| SampleRecord {
                    host_ns: sample.host.as_nanos() as u64,
                    gpu_ns: sample.gpu.map(|time| time.as_nanos() as u64),
                    joules: sample.joules(),
                    flagged,
                    reading: sample.reading.unwrap_or_default(),
                })
                .collect(),
        };
        RaceRecord {
            run_id: self.run_id.clone(),
            label: self.label.clone(),
            host: self.host.clone(),
            time,
            op: chain.name().to_owned(),
            shape: chain.shape(),
            settings: chain.settings(),
            dtype: chain.last().element_type(),
            inputs: chain.input_names(),
            conditions: conditions.into(),
            flops: chain.flops(),
            bytes: chain.bytes(),
            reason,
            candidates: results.outcomes.iter().map(candidate).collect(),
        }
    }
}
