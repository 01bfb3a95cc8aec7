//! Recalling a decision, making a new one, and revising it.

use std::time::{Duration, Instant, SystemTime};

use super::Field;
use crate::ops::{Chain, Form, Fusion, Work};
use crate::path::PathKind;
use crate::race::{Entry, Objective, Outcome, Progress, Protocol, Results, Status, blame};
use crate::select::{Fingerprint, Precedent, ProbeReason, reprobe};
use crate::store::{Choice, Decision};

const SAMPLES_TO_TRUST: usize = 3;
/// For a choice made on fewer samples, or while the GPU was throttled or busy, or while a candidate
/// failed in passing.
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
        format!(
            "{}; {}; {}; {}",
            self.origin.host,
            chain.kind(),
            paths.join(","),
            self.conditions(chain, protocol)
        )
    }

    /// All that is unusual about a race's rules, as words.
    fn conditions(&self, chain: &Chain, protocol: &Protocol) -> String {
        let fusion = format!("fusion={:?}", self.options.fusion).to_lowercase();
        let words = [
            (
                chain.can_fuse() && self.options.fusion != Fusion::Auto,
                fusion.as_str(),
            ),
            (protocol.objective == Objective::Energy, "objective=energy"),
            (!protocol.count_transfers, "resident"),
            (self.options.matched, "matched"),
            (
                !self.options.conditions.is_empty(),
                &self.options.conditions,
            ),
        ];
        Vec::from_iter(
            words
                .into_iter()
                .filter_map(|(holds, word)| holds.then_some(word)),
        )
        .join(" ")
    }

    /// The decision that holds for this work, or why there is none.
    pub fn recall(&mut self, chain: &Chain, protocol: &Protocol) -> Result<Decision, Box<Doubt>> {
        let (_, fingerprint) = self.line_up(chain);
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

    /// Races the candidates of some paths, or of all, and keeps nothing but blame.
    pub fn rehearse(
        &mut self,
        work: &Work,
        paths: Option<&[PathKind]>,
        protocol: &Protocol,
        progress: impl FnMut(Progress),
    ) -> Results {
        let (mut entries, _) = self.line_up(&work.chain);
        entries.retain(|entry| paths.is_none_or(|paths| paths.contains(&entry.choice.path)));
        self.run(entries, work, protocol, progress)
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
        let incumbent = last.and_then(|decision| decision.ranking.into_iter().next());
        let (mut entries, fingerprint) = self.line_up(chain);
        if incumbent.is_none() {
            self.order_as_elsewhere(&mut entries, chain);
        }
        let is_incumbent = |entry: &Entry| Some(&entry.choice) == incumbent.as_ref();
        let is_on_its_path = |entry: &Entry| {
            incumbent
                .as_ref()
                .is_some_and(|it| self.position(it) == self.position(&entry.choice))
        };
        let holder = (entries.iter().position(is_incumbent))
            .or_else(|| entries.iter().position(is_on_its_path));
        holder
            .into_iter()
            .for_each(|index| entries[index].incumbent = true);
        let mut protocol = *protocol;
        // A program waits for this race, and with no rival it is only a check.
        if self.options.in_process && entries.len() == 1 {
            (protocol.warmups, protocol.samples) = (Some(0), 1);
        }
        let protocol = &protocol;
        let results = self.run(entries, work, protocol, progress);

        for wrong in results
            .outcomes
            .iter()
            .filter(|outcome| outcome.status == Status::Wrong)
        {
            self.retract(&wrong.choice(), chain, protocol, &fingerprint);
        }
        if protocol.objective == Objective::Energy
            && reason != ProbeReason::Manual
            && results
                .outcomes
                .iter()
                .all(|outcome| outcome.cost.is_none())
        {
            self.store
                .warn("no path here has a power sensor, so time decides instead of energy");
        }
        let is_passing = |outcome: &Outcome| {
            outcome.status.is_fault() && !outcome.blamed && outcome.status != Status::Wrong
        };
        let is_blamed = |outcome: &Outcome| {
            outcome.blamed
                || self
                    .excuse_for(&self.suspect(&outcome.choice(), chain))
                    .is_some()
        };
        let is_hasty = protocol.samples < SAMPLES_TO_TRUST && results.ranking().len() > 1;
        let lifetime =
            if results.is_provisional() || is_hasty || results.outcomes.iter().any(is_passing) {
                Some(PROVISIONAL_LIFETIME)
            } else {
                results
                    .outcomes
                    .iter()
                    .any(is_blamed)
                    .then_some(blame::LIFETIME)
            };
        let ranked = results.preferences().filter(|outcome| {
            self.options.untimed != Some(outcome.path) && outcome.form != Some(Form::Naive)
        });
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
        if !results.is_provisional() && !is_hasty && protocol.objective == Objective::Time {
            self.learn_preferences(&results);
        }
        let record = results.record(self.origin(), self.conditions(chain, protocol), reason);
        decision.race = self.store.save(
            &record,
            Some(&decision).filter(|decision| !decision.ranking.is_empty()),
        );
        (results, decision)
    }

    /// Takes a candidate that was wrong out of every earlier decision that could serve this work.
    fn retract(
        &mut self,
        choice: &Choice,
        chain: &Chain,
        protocol: &Protocol,
        fingerprint: &Fingerprint,
    ) {
        let question = self.question(chain, protocol);
        for mut decision in self.store.decisions(&question) {
            let Precedent {
                sizes,
                fingerprint: then,
                ..
            } = &decision.precedent;
            if then == fingerprint
                && reprobe::within_reach(sizes, &chain.sizes())
                && decision.ranking.contains(choice)
            {
                self.demote(&mut decision, choice);
            }
        }
    }

    /// Takes a candidate that failed out of a decision, here and in the store.
    pub fn demote(&mut self, decision: &mut Decision, choice: &Choice) {
        decision.ranking.retain(|other| other != choice);
        decision.precedent.drifted |= decision.ranking.is_empty();
        self.store.revise(decision);
    }
}
