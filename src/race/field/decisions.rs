//! Recalling a decision, making a new one, and revising it.

use std::time::{Duration, Instant, SystemTime};

use super::Field;
use crate::ops::{Chain, Work};
use crate::race::{Outcome, Progress, Protocol, Results, Status, blame};
use crate::select::{Precedent, ProbeReason, reprobe};
use crate::store::{Choice, Decision};

/// For a choice made while the GPU was throttled or busy, or while a candidate failed in passing.
const PROVISIONAL_LIFETIME: Duration = Duration::from_mins(10);

/// Why work must be raced.
#[derive(Clone, Debug)]
pub struct Doubt {
    /// The reason.
    pub reason: ProbeReason,
    /// The most telling decision there is, although it no longer holds.
    pub precedent: Option<Decision>,
}

impl Field {
    fn question(&self, chain: &Chain, protocol: &Protocol) -> String {
        let paths: Vec<_> = self.options.paths.iter().map(|path| path.name()).collect();
        let rules = serde_json::json!([
            protocol.objective,
            protocol.count_transfers,
            self.options.matched
        ]);
        format!(
            "{}; {}; {}; {rules}; {}",
            self.origin.host,
            chain.kind(),
            paths.join(","),
            self.options.conditions
        )
    }

    /// The decision that holds for this work, or why there is none.
    pub fn recall(&mut self, chain: &Chain, protocol: &Protocol) -> Result<Decision, Box<Doubt>> {
        let fingerprint = self.line_up(chain);
        let question = self.question(chain, protocol);
        let mut decisions = self.store.decisions(&question);
        let precedents = decisions.iter().map(|decision| &decision.precedent);
        let (best, objection) = reprobe::consult(
            precedents,
            &chain.sizes(),
            &fingerprint,
            SystemTime::now(),
            self.options.max_age,
        );
        match (best.map(|index| decisions.swap_remove(index)), objection) {
            (Some(decision), None) => Ok(decision),
            (precedent, reason) => Err(Box::new(Doubt {
                reason: reason.unwrap_or(ProbeReason::FirstRun),
                precedent,
            })),
        }
    }

    /// How much longer a decision holds.
    pub fn time_left(&self, decision: &Decision) -> Option<Duration> {
        decision
            .precedent
            .time_left(SystemTime::now(), self.options.max_age)
    }

    /// Races every candidate, and keeps the samples and the decision.
    pub fn race(
        &mut self,
        work: &Work,
        protocol: &Protocol,
        reason: ProbeReason,
        progress: impl FnMut(Progress),
    ) -> (Results, Decision) {
        let (chain, start) = (&work.chain, Instant::now());
        let last = self
            .recall(chain, protocol)
            .map_or_else(|doubt| doubt.precedent, Some);
        let incumbent = last.and_then(|decision| self.position(decision.ranking.first()?));
        self.entries
            .iter_mut()
            .enumerate()
            .for_each(|(index, entry)| entry.incumbent = incumbent == Some(index));
        let fingerprint = self.line_up(chain);
        let results = self.run(0..self.entries.len(), work, protocol, progress);

        let is_passing = |outcome: &Outcome| {
            outcome.status.is_fault() && !outcome.blamed && outcome.status != Status::Wrong
        };
        let is_blamed = |outcome: &Outcome| {
            self.excuse_for(&self.suspect(&outcome.choice(), chain))
                .is_some()
        };
        let lifetime = if results.is_provisional() || results.outcomes.iter().any(is_passing) {
            Some(PROVISIONAL_LIFETIME)
        } else {
            results
                .outcomes
                .iter()
                .any(is_blamed)
                .then_some(blame::LIFETIME)
        };
        let ranked = results
            .preferences()
            .filter(|outcome| self.options.untimed != Some(outcome.path));
        let mut decision = Decision {
            race: 0,
            question: self.question(chain, protocol),
            precedent: Precedent {
                sizes: chain.sizes(),
                fingerprint,
                decided_at: SystemTime::now(),
                lifetime,
                drifted: false,
            },
            race_time: start.elapsed(),
            ranking: ranked.map(Outcome::choice).collect(),
        };
        let record = self
            .origin
            .record(&results, reason, decision.precedent.decided_at);
        decision.race = self.store.save(
            &record,
            Some(&decision).filter(|decision| !decision.ranking.is_empty()),
        );
        (results, decision)
    }

    /// Takes a candidate that failed out of a decision, here and in the store.
    pub fn demote(&mut self, decision: &mut Decision, choice: &Choice) {
        decision.ranking.retain(|other| other != choice);
        decision.precedent.drifted |= decision.ranking.is_empty();
        self.store.revise(decision);
    }
}
