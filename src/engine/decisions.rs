//! Recalling a decision, making a new one, and revising it.

use std::time::{Duration, Instant, SystemTime};

use super::Engine;
use super::preliminaries::Eliminated;
use crate::ops::{Form, Fusion};
use crate::path::PathKind;
use crate::race::{EarlyStop, Outcome, Protocol, Results};
use crate::select::{Fingerprint, Objective, Precedent, ProbeReason, reprobe};
use crate::store::{Conditions, Decision, DecisionKey, RaceRecord, Status};
use crate::work::{Chain, Choice, Work};

const SAMPLES_TO_TRUST: usize = 3;
/// For a choice made on fewer samples, or while a device was throttled or busy, or while a candidate
/// failed in passing.
const PROVISIONAL_LIFETIME: Duration = Duration::from_mins(10);

/// Why work must be raced.
#[derive(Clone, Debug)]
pub struct Stale {
    /// The reason.
    pub reason: ProbeReason,
    /// The most telling decision there is, although it no longer holds.
    pub decision: Option<Decision>,
}

impl Engine {
    fn question(&self, chain: &Chain) -> DecisionKey {
        let options = &self.options;
        DecisionKey {
            host: self.origin.host.clone(),
            work: chain.kind(),
            paths: options.paths().collect(),
            conditions: Conditions {
                fusion: if chain.can_fuse() {
                    options.fusion
                } else {
                    Fusion::Auto
                },
                objective: options.protocol.objective,
                resident: !options.protocol.count_transfers,
                matched: options.matched,
                settings: self.settings,
            },
        }
    }

    /// The decision that holds for this work, or why there is none.
    pub fn recall(&mut self, chain: &Chain) -> Result<Decision, Box<Stale>> {
        let (_, fingerprint) = self.line_up(chain);
        let mut decisions = self.store.decisions(&self.question(chain));
        let precedents = decisions.iter().map(|decision| &decision.precedent);
        let (now, max_age) = (SystemTime::now(), self.options.max_age);
        let (best, objection) =
            reprobe::consult(precedents, &chain.sizes(), &fingerprint, now, max_age);
        match (best.map(|index| decisions.swap_remove(index)), objection) {
            (Some(decision), None) => Ok(decision),
            (decision, reason) => Err(Box::new(Stale {
                reason: reason.unwrap_or(ProbeReason::FirstRun),
                decision,
            })),
        }
    }

    /// Races the candidates, and keeps the samples and the decision. A race that is only the means to an
    /// answer leaves out the paths that lose by far on smaller work.
    pub fn race(&mut self, work: &Work, reason: ProbeReason) -> (Results, Decision) {
        self.open_paths(Some(&work.chain));
        if reason == ProbeReason::Manual
            || self.options.protocol.early_stop != EarlyStop::WhenDecided
        {
            self.warn_if_long(&work.chain);
        } else if let out = self.eliminate(&work.chain)
            && !out.is_empty()
            && let raced = self.race_without(work, reason, &out, self.options.protocol)
            && !raced.1.ranking.is_empty()
        {
            return raced;
        }
        self.race_without(work, reason, &Eliminated::new(), self.options.protocol)
    }

    pub(super) fn race_without(
        &mut self,
        work: &Work,
        reason: ProbeReason,
        out: &Eliminated,
        mut protocol: Protocol,
    ) -> (Results, Decision) {
        let (chain, start) = (&work.chain, Instant::now());
        self.quieten(PathKind::ALL, chain);
        let last = self.recall(chain).map_or_else(|stale| stale.decision, Some);
        let incumbent = last.and_then(|decision| decision.ranking.into_iter().next());
        let (mut choices, fingerprint) = self.line_up(chain);
        if incumbent.is_none() {
            self.order_as_elsewhere(&mut choices, chain);
        }
        let holder = incumbent.and_then(|incumbent| {
            let on_its_path = || {
                choices
                    .iter()
                    .position(|it| self.slot(it) == self.slot(&incumbent))
            };
            choices
                .iter()
                .position(|it| *it == incumbent)
                .or_else(on_its_path)
        });
        let mut entrants = self.entrants(choices, chain);
        holder.inspect(|&index| entrants[index].is_incumbent = true);
        for entrant in entrants.iter_mut().filter(|it| it.skip_reason.is_none()) {
            entrant.skip_reason = out.get(&entrant.choice.path).cloned();
        }
        if !out.is_empty() && entrants.iter().filter(|it| it.may_enter()).count() == 1 {
            (protocol.warmups, protocol.samples) = (Some(0), 1);
        }
        let results = self.hold(&mut entrants, work, &protocol);

        for wrong in results
            .outcomes
            .iter()
            .filter(|it| it.status == Status::Wrong)
        {
            self.retract(&wrong.choice, chain, &fingerprint);
        }
        let is_blind = results
            .outcomes
            .iter()
            .all(|outcome| outcome.cost.is_none());
        if protocol.objective == Objective::Energy && reason != ProbeReason::Manual && is_blind {
            (self.store).warn("no path here has a power sensor, so time decides instead of energy");
        }
        let is_hasty = protocol.samples < SAMPLES_TO_TRUST && results.ranking().len() > 1;
        let is_doubtful = is_hasty || results.is_provisional();
        if !is_doubtful && protocol.objective == Objective::Time {
            self.learn_preferences(&results);
        }
        let lifetime = self.lifetime(&results, is_doubtful);
        let may_answer = |it: &&Outcome| !self.stands_in(it.path) && it.form != Some(Form::Naive);
        let mut decision = Decision {
            race: 0,
            question: self.question(chain),
            precedent: Precedent {
                sizes: chain.sizes(),
                fingerprint,
                decided_at: SystemTime::now(),
                lifetime,
                drifted: false,
            },
            race_time: start.elapsed(),
            ranking: Vec::from_iter(
                results
                    .preferences()
                    .filter(may_answer)
                    .map(|it| it.choice.clone()),
            ),
        };
        let record = RaceRecord {
            origin: self.origin.now(),
            workload: chain.into(),
            conditions: decision.question.conditions.to_string(),
            probed: reason,
            candidates: Vec::from_iter(results.outcomes.iter().map(|it| it.record.clone())),
        };
        decision.race =
            (self.store).save(&record, Some(&decision).filter(|it| !it.ranking.is_empty()));
        (results, decision)
    }

    /// How long a race's decision may hold, if a candidate that it lacks deserves another chance before long.
    fn lifetime(&mut self, results: &Results, is_doubtful: bool) -> Option<Duration> {
        let is_passing =
            |it: &Outcome| it.status.is_fault() && !it.blamed && it.status != Status::Wrong;
        if is_doubtful || results.outcomes.iter().any(is_passing) {
            return Some(PROVISIONAL_LIFETIME);
        }
        let blame_left = |outcome: &Outcome| {
            let suspect = match outcome.identity {
                Some(_) => self.suspect(&outcome.choice, &results.chain),
                None => self.opening(outcome.path),
            };
            self.store.blame_of(&suspect)?.time_left()
        };
        results.outcomes.iter().filter_map(blame_left).min()
    }

    /// Takes a candidate that was wrong out of every earlier decision that could serve this work.
    fn retract(&mut self, choice: &Choice, chain: &Chain, fingerprint: &Fingerprint) {
        for mut decision in self.store.decisions(&self.question(chain)) {
            if decision.precedent.fingerprint == *fingerprint
                && reprobe::within_reach(&decision.precedent.sizes, &chain.sizes())
                && decision.ranking.contains(choice)
            {
                self.demote(&mut decision, choice);
            }
        }
    }

    /// Takes a candidate that failed out of a decision, here and in the store.
    pub(super) fn demote(&mut self, decision: &mut Decision, choice: &Choice) {
        decision.ranking.retain(|other| other != choice);
        decision.precedent.drifted |= decision.ranking.is_empty();
        self.store.revise(decision);
    }
}
