//! What each path has been found to do best: a configuration, and fused or not.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Field;
use crate::ops::{Chain, Config, Form};
use crate::path::PathKind;
use crate::race::{Outcome, Results};
use crate::select::reprobe;
use crate::store::{Choice, Variant};

/// What a preference is about, and how it was found.
#[derive(Clone, Copy, Debug)]
enum Aspect {
    Tuned,
    Raced,
    Fusion,
}

impl Field {
    fn preference<T: DeserializeOwned>(
        &mut self,
        aspect: Aspect,
        path: PathKind,
        chain: &Chain,
    ) -> Option<T> {
        let subject = format!("{}; {aspect:?}", self.subject(path, chain));
        self.nearest(&subject, chain)
    }

    /// What is kept on a subject at the nearest size, if that is near enough.
    pub(super) fn nearest<T: DeserializeOwned>(
        &mut self,
        subject: &str,
        chain: &Chain,
    ) -> Option<T> {
        let (sizes, all) = (chain.sizes(), self.store.preferences(subject));
        let distance = |(at, _): &(Vec<u64>, T)| reprobe::distance(at, &sizes);
        let near = all
            .into_iter()
            .filter(|(at, _)| reprobe::within_reach(at, &sizes));
        Some(near.min_by(|a, b| distance(a).total_cmp(&distance(b)))?.1)
    }

    fn prefer(&mut self, aspect: Aspect, path: PathKind, chain: &Chain, value: &impl Serialize) {
        let subject = format!("{}; {aspect:?}", self.subject(path, chain));
        self.store.save_preference(&subject, &chain.sizes(), value);
    }

    /// What tuning found best on a path at about this size, if it can still run.
    pub fn tuned(&mut self, path: PathKind, chain: &Chain) -> Option<Config> {
        self.limits(path)?;
        let config: Config = self.preference(Aspect::Tuned, path, chain)?;
        let choice = Choice::new(path, Variant::Kernel(config.clone()));
        self.excuse(&choice, chain).is_none().then_some(config)
    }

    /// Makes a configuration the one that a path runs at about this size.
    pub fn save_tuned(&mut self, path: PathKind, chain: &Chain, config: &Config) {
        self.prefer(Aspect::Tuned, path, chain, config);
    }

    /// What a path runs when it is forced, and so is not raced first.
    pub fn choice(&mut self, path: PathKind, chain: &Chain) -> Choice {
        self.open_lanes();
        let mut choices = self.choices(path, chain);
        let variant: Option<Variant> = self.preference(Aspect::Raced, path, chain);
        let form: Option<Form> = self.preference(Aspect::Fusion, path, chain);
        // Of equals, the presumed one stays first.
        choices.sort_by_cached_key(|choice| {
            (
                self.excuse(choice, chain).is_some(),
                choice.form != form,
                Some(&choice.variant) != variant.as_ref(),
            )
        });
        choices.swap_remove(0)
    }

    /// Keeps the winner of whatever each path's own variants contested in a race.
    pub(super) fn learn_preferences(&mut self, results: &Results) {
        for path in self.options.paths.clone() {
            let is_own = |outcome: &&Outcome| {
                outcome.path == path
                    && outcome.cost.is_some()
                    && outcome.form != Some(Form::Naive)
                    && !matches!(outcome.variant, Variant::Custom(_))
            };
            let own: Vec<_> = results.preferences().filter(is_own).collect();
            // A wrong rival has no cost, and must not stay the favourite.
            let entered = || results.outcomes.iter().filter(|it| it.path == path);
            let Some(best) = own.first() else { continue };
            if entered().any(|other| other.variant != best.variant) {
                self.prefer(Aspect::Raced, path, &results.chain, &best.variant);
            }
            if entered().any(|other| other.form.is_some() && other.form != best.form) {
                self.prefer(Aspect::Fusion, path, &results.chain, &best.form);
            }
        }
    }
}
