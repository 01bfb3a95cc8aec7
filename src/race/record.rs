//! A race as the store keeps it.

use super::outcome::{Outcome, Results};
use crate::select::ProbeReason;
use crate::store::{CandidateRecord, Origin, RaceRecord, SampleRecord};

impl Results {
    pub(super) fn record(
        &self,
        origin: Origin,
        conditions: String,
        probed: ProbeReason,
    ) -> RaceRecord {
        let winner = self.winner().map(Outcome::choice);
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
                    shader_mhz: sample.reading.and_then(|it| it.shader_mhz),
                    celsius: sample.reading.and_then(|it| it.celsius),
                    watts: sample.reading.and_then(|it| it.watts),
                })
                .collect(),
        };
        RaceRecord {
            origin,
            workload: (&self.chain).into(),
            conditions,
            probed,
            candidates: self.outcomes.iter().map(candidate).collect(),
        }
    }
}
