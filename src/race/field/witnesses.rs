//! Second opinions on a job that has no expected answer.

use serde::{Deserialize, Serialize};

use super::Field;
use crate::ops::{Chain, Work};
use crate::path::PathKind;
use crate::race::independence::are_independent;
use crate::race::{Lane, Progress, Protocol, Results, Status};
use crate::store::{Choice, Variant};

/// Answers to a job that differed.
#[derive(Serialize, Deserialize)]
struct Disagreement {
    /// The path of each candidate that had a part in it.
    paths: Vec<PathKind>,
    /// The first difference.
    example: String,
}

impl Field {
    /// As [`Field::solo`] with no timing. A job also runs on the path that is only checked, which
    /// reports stray accesses. If it needs a second opinion and has none yet, the most independent of
    /// `others` and of its rival sources gives one. The first outcome is that of `choice`.
    pub fn seconded(
        &mut self,
        choice: &Choice,
        others: &[Choice],
        work: &Work,
        progress: impl FnMut(Progress),
    ) -> Option<Results> {
        self.open_lanes();
        self.position(choice)?;
        let chain = &work.chain;
        let stand_in = self.options.untimed.filter(|_| chain.job().is_some());
        let stand_in = stand_in.map(|path| Choice::new(path, choice.variant.clone()));
        let mut witness = stand_in.filter(|it| self.excuse(it, chain).is_none());
        if witness.is_none() && chain.needs_witness() {
            let mut all = [others, &self.choices(choice.path, chain)].concat();
            all.retain(|it| it != choice && self.excuse(it, chain).is_none());
            let side = |it: &Choice| Some((it.path, self.lane_of(it.path)?.identity()));
            witness = all.into_iter().min_by_key(|it| {
                let sides = side(choice).zip(side(it));
                (
                    !sides.is_some_and(|(a, b)| are_independent(a, b)),
                    it.path == choice.path,
                )
            });
        }
        let entry = |choice| self.entry(choice, chain, false);
        let entries = [choice.clone()]
            .into_iter()
            .chain(witness)
            .map(entry)
            .collect();
        Some(self.run(entries, work, &Protocol::default(), progress))
    }

    fn disagreements(&self, chain: &Chain) -> String {
        let (host, code) = (&self.origin.host, self.code(chain));
        format!(
            "{host}; {}; {code}; {}; Disagreement",
            self.devices,
            chain.kind()
        )
    }

    /// Why no answer to this work can be trusted, if candidates have disagreed on it at about this size.
    pub fn disagreement(&mut self, chain: &Chain) -> Option<String> {
        let subject = chain.needs_witness().then(|| self.disagreements(chain))?;
        let Disagreement { example, .. } = self.nearest::<Option<_>>(&subject, chain)??;
        Some(format!(
            "when this job was last probed, {example}. Mend it, give it an `expect`, or probe it again"
        ))
    }

    /// Keeps a disagreement until a race in which all of its parties agree.
    pub(super) fn note_agreement(&mut self, results: &Results) {
        let chain = &results.chain;
        let Some(subject) = chain.job().map(|_| self.disagreements(chain)) else {
            return;
        };
        let with = |status| {
            results
                .outcomes
                .iter()
                .filter(move |it| it.status == status)
        };
        let verdict = if results.camps.is_empty() {
            let agreeing = Vec::from_iter(with(Status::Ok).map(|it| it.path));
            let is_settled = |old: &Disagreement| {
                agreeing.len() >= old.paths.len()
                    && old.paths.iter().all(|it| agreeing.contains(it))
            };
            if !self
                .nearest(&subject, chain)
                .flatten()
                .is_some_and(|old| is_settled(&old))
            {
                return;
            }
            None
        } else {
            with(Status::Wrong).next().map(|first| Disagreement {
                paths: with(Status::Wrong).map(|it| it.path).collect(),
                example: first.complaint(),
            })
        };
        self.store
            .save_preference(&subject, &chain.sizes(), &verdict);
    }

    /// Checks every source on every path against the others, untuned and untimed.
    pub fn witness(&mut self, work: &Work, progress: impl FnMut(Progress)) -> Results {
        self.open_lanes();
        let mut entries = Vec::new();
        for path in self.options.paths.clone() {
            let rivals = self.limits(path).map(|limits| work.chain.rivals(limits));
            let rivals = rivals.into_iter().flatten().map(Variant::Kernel);
            for variant in [Variant::Default].into_iter().chain(rivals) {
                entries.push(self.entry(Choice::new(path, variant), &work.chain, false));
            }
        }
        self.run(entries, work, &Protocol::default(), progress)
    }
}
