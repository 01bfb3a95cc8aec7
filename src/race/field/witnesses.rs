//! Second opinions on a job that has no expected answer.

use super::Field;
use crate::ops::Work;
use crate::path::PathKind;
use crate::race::{Progress, Protocol, Results};
use crate::store::{Choice, Variant};

impl Field {
    /// As [`Field::solo`] with no timing. If the work has nothing to be checked against, one of
    /// `others`, or a rival source on its path, computes it too. The results are those of `choice` alone.
    pub fn seconded(
        &mut self,
        choice: &Choice,
        others: &[Choice],
        work: &Work,
        progress: impl FnMut(Progress),
    ) -> Option<Results> {
        self.open_lanes();
        self.position(choice)?;
        // The direct path shares no compiler with the others.
        let likeness = |it: &&Choice| (it.path == choice.path, it.path != PathKind::Direct);
        let mut witnesses = Vec::new();
        if work.chain.needs_witness() {
            witnesses = [others, &self.choices(choice.path, &work.chain)].concat();
            witnesses.retain(|it| it != choice && self.excuse(it, &work.chain).is_none());
        }
        let witness = witnesses.iter().min_by_key(likeness);
        let entry = |choice: &Choice| self.entry(choice.clone(), &work.chain, false);
        let entries = [choice].into_iter().chain(witness).map(entry).collect();
        let mut results = self.run(entries, work, &Protocol::default(), progress);
        results.outcomes.truncate(1);
        Some(results)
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
