//! What each path has been found to do best: a configuration, and fused or not.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Engine;
use crate::ops::{Config, Form};
use crate::path::PathKind;
use crate::race::{Outcome, Results};
use crate::select::reprobe;
use crate::store::Topic;
use crate::work::{Chain, Choice, Variant};

impl Engine {
    /// What is kept about one path, or about all, at the nearest size that is near enough.
    pub(super) fn remembered<T: DeserializeOwned>(
        &mut self,
        topic: Topic,
        path: Option<PathKind>,
        chain: &Chain,
    ) -> Option<T> {
        let (sizes, mut all) = (
            chain.sizes(),
            self.store.preferences((&self.subject(path, chain), topic)),
        );
        all.retain(|(at, _)| reprobe::within_reach(at, &sizes));
        let distance = |(at, _): &(Vec<u64>, T)| reprobe::distance(at, &sizes);
        Some(
            all.into_iter()
                .min_by(|a, b| distance(a).total_cmp(&distance(b)))?
                .1,
        )
    }

    pub(super) fn remember(
        &mut self,
        topic: Topic,
        path: Option<PathKind>,
        chain: &Chain,
        value: &impl Serialize,
    ) {
        (self.store).save_preference((&self.subject(path, chain), topic), &chain.sizes(), value);
    }

    /// What tuning found best on a path at about this size, if it can still run.
    pub(super) fn tuned(&mut self, path: PathKind, chain: &Chain) -> Option<Config> {
        self.limits(path)?;
        let config: Config = self.remembered(Topic::Tuned, Some(path), chain)?;
        let choice = Choice::of(path, Variant::Kernel(config.clone()));
        self.skip_reason(&choice, chain).is_none().then_some(config)
    }

    /// Makes a configuration the one that a path runs at about this size.
    pub fn save_tuned(&mut self, path: PathKind, chain: &Chain, config: &Config) {
        self.open_paths(Some(chain));
        self.remember(Topic::Tuned, Some(path), chain, config);
    }

    /// What a path runs when it is not raced first.
    pub fn preferred(&mut self, path: PathKind, chain: &Chain) -> Choice {
        self.open_paths(Some(chain));
        let mut choices = self.choices(path, chain);
        let variant: Option<Variant> = self.remembered(Topic::Raced, Some(path), chain);
        let form: Option<Form> = self.remembered(Topic::Fusion, Some(path), chain);
        let graph = path.properties().has_graphs
            && self.remembered(Topic::Graph, Some(path), chain) == Some(true);
        // Of equals, the presumed one stays first.
        choices.sort_by_cached_key(|choice| {
            let is_skipped = self.skip_reason(choice, chain).is_some();
            (
                is_skipped,
                choice.form != form,
                Some(&choice.variant) != variant.as_ref(),
                choice.graph != graph,
            )
        });
        choices.swap_remove(0)
    }

    /// Keeps the winner of whatever each path's own variants contested in a race.
    pub(super) fn learn_preferences(&mut self, results: &Results) {
        for path in Vec::from_iter(self.options.paths()) {
            let is_own =
                |it: &&Outcome| it.path == path && !matches!(it.choice.variant, Variant::Custom(_));
            let mut own = results.preferences().filter(is_own);
            let Some(best) = own.find(|it| it.cost.is_some() && it.form != Some(Form::Naive))
            else {
                continue;
            };
            // A wrong rival has no cost, and must not stay the favourite.
            let entered = || results.outcomes.iter().filter(is_own);
            if entered().any(|other| other.choice.variant != best.choice.variant) {
                self.remember(
                    Topic::Raced,
                    Some(path),
                    &results.chain,
                    &best.choice.variant,
                );
            }
            if entered().any(|other| other.choice.graph) {
                self.remember(Topic::Graph, Some(path), &results.chain, &best.choice.graph);
            }
            if entered().any(|other| other.form.is_some() && other.form != best.form) {
                self.remember(Topic::Fusion, Some(path), &results.chain, &best.form);
            }
        }
    }
}
