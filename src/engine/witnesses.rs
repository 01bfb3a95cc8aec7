//! Second opinions on work that has no expected answer.

use serde::{Deserialize, Serialize};

use super::run::unanswered;
use super::{Engine, Retry, STAND_IN};
use crate::Error;
use crate::path::PathKind;
use crate::race::{Results, are_independent};
use crate::store::{Status, Topic};
use crate::work::{Chain, Choice, Variant, Work};

/// Answers that differed.
#[derive(Serialize, Deserialize)]
struct Disagreement {
    /// The path of each candidate that had a part in it.
    paths: Vec<PathKind>,
    /// The first difference.
    example: String,
}

impl Engine {
    /// Who else computes a candidate's work. A user's kernels run on the stand-in, if there is one, since
    /// that reports stray accesses. Otherwise, if a second opinion is needed, the most independent of
    /// `others` and of the rival sources gives it.
    pub(super) fn witness_for(
        &mut self,
        choice: &Choice,
        others: &[Choice],
        chain: &Chain,
    ) -> Option<Choice> {
        let stand_in = Choice::of(STAND_IN.0, choice.variant.clone());
        if chain.has_users_kernels()
            && self.stands_in(stand_in.path)
            && self.context(&stand_in).is_ok()
            && self.skip_reason(&stand_in, chain).is_none()
        {
            return Some(stand_in);
        } else if !chain.needs_witness() {
            return None;
        }
        let mut all = [others, &self.choices(choice.path, chain)].concat();
        all.retain(|it| it != choice && self.skip_reason(it, chain).is_none());
        let own = self.context(choice).ok()?;
        all.into_iter().min_by_key(|other| {
            let is_independent = (self.context(other)).is_ok_and(|theirs| {
                are_independent(
                    (choice.path, own.identity()),
                    (other.path, theirs.identity()),
                )
            });
            (!is_independent, other.path == choice.path)
        })
    }

    /// Refuses work on which candidates have disagreed at about this size, as no answer can be trusted.
    pub(super) fn heed_disagreement(&mut self, chain: &Chain) -> Result<(), Error> {
        let matters = chain.needs_witness() && self.options.retry < Retry::Everything;
        match matters.then(|| self.disagreement(chain)).flatten() {
            Some(Disagreement { example, .. }) => Err(Error::Failed(format!(
                "when this job was last probed, {example}. Mend it, give it an `expect`, or probe it again; \
                 --retry runs it anyway"
            ))),
            None => Ok(()),
        }
    }

    fn disagreement(&mut self, chain: &Chain) -> Option<Disagreement> {
        self.remembered(Topic::Disagreement, None, chain)?
    }

    /// Keeps a disagreement until a run in which all of its parties agree.
    pub(super) fn note_agreement(&mut self, results: &Results) {
        let chain = &results.chain;
        let with = |status| {
            results
                .outcomes
                .iter()
                .filter(move |it| it.status == status)
        };
        let paths_with = |status| Vec::from_iter(with(status).map(|it| it.path));
        if let Some(first) = with(Status::Wrong)
            .next()
            .filter(|_| !results.disagreement.is_empty())
        {
            let (paths, example) = (paths_with(Status::Wrong), first.complaint());
            self.remember(
                Topic::Disagreement,
                None,
                chain,
                &Disagreement { paths, example },
            );
        } else if let Some(old) = chain
            .has_users_kernels()
            .then(|| self.disagreement(chain))
            .flatten()
        {
            let agreeing = paths_with(Status::Ok);
            if agreeing.len() >= old.paths.len() && old.paths.iter().all(|it| agreeing.contains(it))
            {
                self.remember(Topic::Disagreement, None, chain, &());
            }
        }
    }

    /// The work, expecting the answer that every source gives on every path when it is not tuned.
    /// Otherwise the fastest configuration could be one that leaves work out.
    pub(super) fn with_agreed_answer(&mut self, work: &Work) -> Result<Work, Error> {
        let mut entrants = Vec::new();
        for path in Vec::from_iter(self.options.paths()) {
            let rivals = self.limits(path).map(|limits| work.chain.rivals(&limits));
            let rivals = rivals.into_iter().flatten().map(Variant::Kernel);
            for variant in [Variant::Default].into_iter().chain(rivals) {
                entrants.push(self.entrant(Choice::of(path, variant), &work.chain));
            }
        }
        let results = self.hold(&mut entrants, work, &Default::default());
        let answer = results
            .preferences()
            .next()
            .ok_or_else(|| unanswered(&results))?;
        results
            .notes()
            .iter()
            .for_each(|note| self.store.warn(note));
        Ok(Work {
            chain: work.chain.last().expecting(answer.outputs.clone()).into(),
            inputs: work.inputs.clone(),
        })
    }
}
