//! From work to a checked answer: on the forced path, the remembered one, or the winner of a new race.

use std::time::{Duration, SystemTime};

use super::{Engine, Stale};
use crate::Error;
use crate::exec::Candidate;
use crate::path::{PathError, PathKind};
use crate::race::{Outcome, Results};
use crate::select::{ProbeReason, Watch};
use crate::store::{Decision, Status};
use crate::work::{Chain, Choice, Variant, Work};

/// The candidate that is in use for some work.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The candidate.
    pub choice: Choice,
    /// What chose it, unless it was forced or only the last resort.
    pub decision: Option<Decision>,
    /// How often its path had been closed when it was prepared.
    pub generation: Option<u64>,
}

/// A right answer.
pub struct Answer {
    /// The run that gave it, with any witness or rival.
    pub results: Results,
    /// Whose it is.
    pub selection: Selection,
    /// Why the paths were raced first, if they were.
    pub probed: Option<ProbeReason>,
    /// That candidate, ready for more, unless the answer comes from a race.
    pub candidate: Option<Box<dyn Candidate>>,
}

impl Answer {
    /// The result of the candidate that gave it.
    pub fn outcome(&self) -> &Outcome {
        let mut outcomes = self.results.outcomes.iter();
        outcomes
            .find(|it| it.choice == self.selection.choice)
            .expect("it took part")
    }
}

impl Engine {
    /// Computes work and checks the answer. If a race is needed, or `reprobe` asks for one, it runs on
    /// made-up data for `example`, or with none, on the work itself.
    pub fn run(
        &mut self,
        work: &Work,
        example: Option<&Chain>,
        reprobe: bool,
    ) -> Result<Answer, Error> {
        let chain = &work.chain;
        self.open_paths(Some(chain));
        let reason = match reprobe {
            true => ProbeReason::Manual,
            false => match self.run_as_remembered(work) {
                Ok(answer) => return answer,
                Err(reason) => reason,
            },
        };
        let made_up = example.map(|chain| Work::random(chain.clone(), 0));
        let copy = work.in_memory();
        work.check_files()?;
        let work = copy.as_ref().unwrap_or(work);
        let (results, decision) = self.race(made_up.as_ref().unwrap_or(work), reason);
        let Some(choice) = decision.ranking.first().cloned() else {
            return Err(unanswered(&results));
        };
        self.heed_disagreement(chain)?;
        let mut answer = match made_up {
            Some(_) => self.follow(decision, work)?,
            None => Answer {
                results,
                selection: self.select(choice, Some(decision)),
                probed: None,
                candidate: None,
            },
        };
        answer.probed = Some(reason);
        Ok(answer)
    }

    /// Answers without a race, or says why one is needed.
    fn run_as_remembered(&mut self, work: &Work) -> Result<Result<Answer, Error>, ProbeReason> {
        let chain = &work.chain;
        if let Err(refusal) = self.heed_disagreement(chain) {
            return Ok(Err(refusal));
        }
        if let Some(decision) = self.decision_to_follow(chain)? {
            match self.follow(decision, work) {
                // Only a whole race can show who else is on which side of a disagreement.
                Err(Error::Invalid(why)) => return Ok(Err(Error::Invalid(why))),
                Err(_) if self.options.calls_race => return Err(ProbeReason::Drift),
                Err(Error::Unavailable(_)) => {}
                answer => return Ok(answer),
            }
        }
        let choice = self.last_resort(chain);
        let verdict = self.verify(choice, None, work);
        Ok((work.check_files()).and_then(|()| verdict.map_err(|results| unanswered(&results))))
    }

    /// The decision that a call goes by, or none if it takes the last resort, or why it must race.
    fn decision_to_follow(&mut self, chain: &Chain) -> Result<Option<Decision>, ProbeReason> {
        use ProbeReason::{Drift, Expired, SizeChanged};
        if self.options.forced().is_some() {
            return Ok(None);
        }
        match self.recall(chain).map_err(|stale| *stale) {
            Ok(decision) => Ok(Some(decision)),
            Err(Stale { reason, .. }) if self.options.calls_race => Err(reason),
            Err(Stale {
                reason: SizeChanged | Expired | Drift,
                decision,
            }) => Ok(decision.filter(|it| !it.ranking.is_empty())),
            Err(_) => Ok(None),
        }
    }

    /// The last of the paths, which is the CPU if that is allowed, or else the first custom variant.
    fn last_resort(&mut self, chain: &Chain) -> Choice {
        match self.options.paths().last() {
            Some(path) => self.preferred(path, chain),
            None => Choice::of(
                PathKind::Cpu,
                Variant::Custom(self.options.custom[0].name().into()),
            ),
        }
    }

    /// Goes down a ranking until a candidate gives a right answer, and demotes those that fail.
    fn follow(&mut self, mut decision: Decision, work: &Work) -> Result<Answer, Error> {
        let mut error = Error::Failed("every remembered path has failed".into());
        for choice in decision.ranking.clone() {
            let verdict = self.verify(choice.clone(), Some(&decision), work);
            work.check_files()?;
            let results = match verdict {
                Ok(answer) => {
                    self.note_time(&mut decision, &answer);
                    return Ok(answer);
                }
                Err(results) => results,
            };
            error = unanswered(&results);
            if !results.disagreement.is_empty() {
                break;
            }
            // One that is only unavailable may still serve the sizes that it was raced on.
            let outcome = &results.outcomes[0];
            if outcome.status.is_fault() {
                self.demote(&mut decision, &choice);
            }
            self.store.warn(&format!(
                "the remembered choice gave no answer: {}",
                outcome.complaint()
            ));
        }
        Err(error)
    }

    /// Has one candidate compute the work, with every check and no timing.
    fn verify(
        &mut self,
        choice: Choice,
        decision: Option<&Decision>,
        work: &Work,
    ) -> Result<Answer, Box<Results>> {
        self.open_paths(Some(&work.chain));
        let others = decision.map_or(&[][..], |decision| &decision.ranking);
        let witness = self.witness_for(&choice, others, &work.chain);
        let choices = [choice.clone()].into_iter().chain(witness);
        let mut entrants = Vec::from_iter(choices.map(|it| self.entrant(it, &work.chain)));
        entrants[0].is_tested = work.chain.jobs().next().is_none()
            && decision.is_some_and(|it| self.store.was_on(it.race, &(&work.chain).into()));
        if self.options.answers_once && entrants.iter().all(|it| it.choice.path == PathKind::Cpu) {
            self.close_all_but_the_cpu();
        }
        let selection = self.select(choice, decision.cloned());
        let results = self.hold(&mut entrants, work, &Default::default());
        if results.outcomes[0].status != Status::Ok {
            return Err(results.into());
        }
        Ok(Answer {
            results,
            selection,
            probed: None,
            candidate: entrants[0].candidate.take(),
        })
    }

    fn select(&self, choice: Choice, decision: Option<Decision>) -> Selection {
        let generation = self.generation(&choice);
        Selection {
            choice,
            decision,
            generation,
        }
    }

    /// Keeps the time of a checked call, and notices if such calls have become slower for good.
    fn note_time(&mut self, decision: &mut Decision, answer: &Answer) {
        let Some(time) = answer.outcome().time_ns() else {
            return;
        };
        // Drift need not first pay for a race here: a checked call costs nearly as much.
        let mut watch = Watch::new(0.0);
        let times = (self.store).add_live_run(decision, &answer.results.chain.sizes(), time.median);
        if times.into_iter().any(|time| watch.observe(time)) {
            self.note_drift(decision);
        }
    }

    /// Keeps it that calls have become slower for good, so that the next one races.
    pub fn note_drift(&mut self, decision: &mut Decision) {
        decision.precedent.drifted = true;
        self.store.revise(decision);
    }

    /// Whether a call would still begin with this candidate. If so, it learns of any newer decision.
    pub fn confirm(&mut self, selection: &mut Selection, chain: &Chain) -> bool {
        let Ok(decision) = self.decision_to_follow(chain) else {
            return false;
        };
        let first = decision.as_ref().and_then(|it| it.ranking.first().cloned());
        let first = first.unwrap_or_else(|| self.last_resort(chain));
        selection.decision = decision;
        (self.generation(&first), first) == (selection.generation, selection.choice.clone())
            && self.heed_disagreement(chain).is_ok()
    }

    /// How much longer a decision holds.
    pub fn time_left(&self, decision: &Decision) -> Duration {
        let left = decision
            .precedent
            .time_left(SystemTime::now(), self.options.max_age);
        left.unwrap_or_default()
    }

    /// Takes note that a candidate failed in an unchecked call. Fails unless another may answer.
    pub fn note_failure(
        &mut self,
        selection: Selection,
        chain: &Chain,
        error: PathError,
    ) -> Result<(), Error> {
        let Selection {
            choice,
            decision,
            generation,
        } = selection;
        // If its path has since been closed, it only shared the fate of another's work.
        if self.generation(&choice) != generation {
            return Ok(());
        }
        if error.is_blameworthy() {
            self.store
                .blame(&self.suspect(&choice, chain), &error.to_string());
        }
        self.close(&choice);
        let Some(mut decision) = decision else {
            return Err(error.into());
        };
        self.demote(&mut decision, &choice);
        self.store.warn(&format!(
            "{choice} failed at {}, and is demoted: {error}",
            chain.name()
        ));
        if decision.ranking.is_empty() {
            Err(error.into())
        } else {
            Ok(())
        }
    }
}

pub(super) fn unanswered(results: &Results) -> Error {
    results.error(false).expect("no answer is an error")
}
