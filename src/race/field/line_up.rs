//! What each path brings to a race, and who sits it out.

use std::sync::Arc;

use super::Field;
use crate::ops::{Chain, Config, Form, Fusion};
use crate::path::{PathKind, direct};
use crate::race::{CustomVariant, Entry, Lane, blame};
use crate::select::Fingerprint;
use crate::store::{Choice, Variant};

impl Field {
    /// Names a path on this device, with its driver and shaders, doing this kind of work. What is
    /// learnt about it holds for as long as this stays the same.
    pub fn subject(&self, path: PathKind, chain: &Chain) -> String {
        let driver = self
            .lane_of(path)
            .map_or("", |lane| &lane.identity().driver);
        format!(
            "{}; {}; {path}; {driver}; {}; {}",
            self.origin.host,
            self.devices,
            self.code(chain),
            chain.kind()
        )
    }

    /// Changes when the kernels that the work runs do.
    pub(super) fn code(&self, chain: &Chain) -> String {
        let edition = chain.job().map(|job| format!(" {}", job.edition()));
        self.shaders.clone() + &edition.unwrap_or_default()
    }

    /// Why a candidate can never run a job.
    fn refusal(&self, choice: &Choice, chain: &Chain) -> Option<String> {
        let (path, config) = (choice.path, choice.variant.config());
        (chain.job().filter(|_| self.custom(choice).is_none()))?.refusal(
            path,
            config,
            self.limits(path),
        )
    }

    pub(super) fn suspect(&self, choice: &Choice, chain: &Chain) -> String {
        let version = self.custom(choice).map_or("", |custom| custom.version());
        // One line of a journal.
        format!(
            "{}; {choice} {version}; {}",
            self.subject(choice.path, chain),
            self.options.conditions
        )
        .replace('\n', " ")
    }

    fn custom(&self, choice: &Choice) -> Option<&dyn CustomVariant> {
        let Variant::Custom(name) = &choice.variant else {
            return None;
        };
        self.options
            .custom
            .iter()
            .map(Arc::as_ref)
            .find(|custom| custom.name() == name)
    }

    pub(super) fn excuse_for(&mut self, suspect: &str) -> Option<String> {
        blame::excuse(&mut self.store, suspect).filter(|_| !self.options.retry)
    }

    /// Why a candidate may not run this work.
    pub(super) fn excuse(&mut self, choice: &Choice, chain: &Chain) -> Option<String> {
        if let Some(refusal) = self.refusal(choice, chain) {
            return Some(refusal);
        }
        if let Some(custom) = self.custom(choice)
            && !chain
                .steps
                .iter()
                .any(|step| custom.supports(&step.operation))
        {
            return Some("it does not support this work".into());
        }
        if let (Some(config), Some(limits)) = (choice.variant.config(), self.limits(choice.path)) {
            if !chain.admits(config, limits) {
                return Some(format!("the device cannot run {config} for this work"));
            } else if self.lacks_compiler(choice, chain) {
                return Some(format!("{config} is not prebuilt, and there is no clang"));
            }
        }
        self.vetoes
            .get(&choice.path)
            .cloned()
            .or_else(|| self.excuse_for(&self.suspect(choice, chain)))
    }

    fn lacks_compiler(&self, choice: &Choice, chain: &Chain) -> bool {
        self.limits(choice.path).is_some_and(|limits| {
            let chip = limits.chip.as_deref().unwrap_or_default();
            choice.path.runs_only_prebuilt()
                && !chain
                    .shaders(&choice.recipe(), limits)
                    .iter()
                    .all(|shader| direct::has_code(shader, chip))
        })
    }

    /// The one configuration that a GPU path must bring to a race, if there is one.
    fn set_config(&mut self, path: PathKind, chain: &Chain) -> Option<Config> {
        if !self.options.matched {
            return self.tuned(path, chain);
        }
        let kind = self.limits(path)?.kind;
        let mut all = self
            .options
            .paths
            .iter()
            .filter_map(|&path| self.limits(path));
        Some(
            chain
                .last()
                .default_config(all.find(|limits| limits.kind == kind)?),
        )
    }

    /// What a path brings to a race, starting with what it would run unmeasured. Configurations
    /// race in the first form that is allowed, and the other forms in the first configuration.
    pub(super) fn choices(&mut self, path: PathKind, chain: &Chain) -> Vec<Choice> {
        let (set, fusion) = (self.set_config(path, chain), self.options.fusion);
        let rivals = match self.limits(path) {
            Some(limits) if set.is_none() && fusion != Fusion::Compare => chain.rivals(limits),
            _ => Vec::new(),
        };
        let first = Choice::new(path, set.map_or(Variant::Default, Variant::Kernel));
        let in_form = |form| Choice {
            form: Some(form),
            ..first.clone()
        };
        let mut choices = vec![first.clone()];
        if chain.can_fuse() {
            choices = (fusion.forms(path == PathKind::Cpu).iter().copied())
                .map(in_form)
                .collect();
            if fusion != Fusion::Compare && self.lacks_compiler(&in_form(Form::Fused), chain) {
                choices = vec![in_form(Form::Separate)];
            }
        }
        let form = choices[0].form;
        choices.extend(rivals.into_iter().map(|config| Choice {
            form,
            ..Choice::new(path, Variant::Kernel(config))
        }));
        // One row is enough to say that a path takes no code object.
        if path != PathKind::Direct && self.refusal(&choices[0], chain).is_none() {
            choices.retain(|choice| self.refusal(choice, chain).is_none());
        }
        choices
    }

    /// Every candidate, and what a decision among them would depend on.
    pub(super) fn line_up(&mut self, chain: &Chain) -> (Vec<Entry>, Fingerprint) {
        self.open_lanes();
        let (mut drivers, mut kernels) = (Vec::new(), vec![self.code(chain)]);
        let mut entries = Vec::new();
        for index in 0..self.stalls.len() {
            let choice = self.stalls[index].choice.clone();
            let (path, timed) = (choice.path, self.options.untimed != Some(choice.path));
            if let Some(custom) = self.custom(&choice) {
                kernels.push(format!("{choice} {}", custom.version()));
                entries.push(self.entry(choice, chain, timed));
                continue;
            }
            let mut choices = self.choices(path, chain);
            match self.lane_of(path).map(Lane::identity) {
                Some(identity) if timed => {
                    drivers.push(format!("{path}: {}, {}", identity.driver, identity.device));
                    let first = &choices[0];
                    kernels.extend(first.variant.config().map(|_| first.to_string()));
                }
                Some(_) if self.options.fusion == Fusion::Compare || chain.job().is_some() => {}
                // One row says that it is closed, and one check that it works.
                _ => choices.truncate(1),
            }
            entries.extend(
                choices
                    .into_iter()
                    .map(|choice| self.entry(choice, chain, timed)),
            );
        }
        let fingerprint = Fingerprint {
            devices: self.devices.clone(),
            drivers: drivers.join("; "),
            kernels: kernels.join("; "),
        };
        (entries, fingerprint)
    }
}
