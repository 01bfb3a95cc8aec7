//! What each path brings to a race, and who sits it out.

use std::sync::Arc;

use super::Field;
use crate::kernel::builtin::Builtin;
use crate::ops::Chain;
use crate::path::PathKind;
use crate::race::{CustomVariant, blame};
use crate::select::{Fingerprint, reprobe};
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
            self.shaders,
            chain.kind()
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
        if let Some(custom) = self.custom(choice)
            && !chain
                .steps
                .iter()
                .any(|step| custom.supports(&step.operation))
        {
            return Some("it does not support this work".into());
        }
        if let (Some(kernel), Some(limits)) = (choice.variant.kernel(), self.limits(choice.path))
            && !chain.admits(kernel, limits)
        {
            return Some(format!("the device cannot run {kernel} for this work"));
        }
        if let Some(kernel) = choice.variant.kernel()
            && !kernel.is_prebuilt()
            && choice.path.runs_only_prebuilt()
        {
            return Some(format!("{kernel} is not prebuilt, and there is no clang"));
        }
        self.vetoes
            .get(&choice.path)
            .cloned()
            .or_else(|| self.excuse_for(&self.suspect(choice, chain)))
    }

    /// What tuning found best on a path at about this size.
    pub fn tuned(&mut self, path: PathKind, chain: &Chain) -> Option<Builtin> {
        let (sizes, subject) = (chain.sizes(), self.subject(path, chain));
        let near = self
            .store
            .tuned_kernels(&subject)
            .into_iter()
            .filter(|(tuned, _)| reprobe::within_reach(tuned, &sizes));
        near.min_by(|a, b| {
            reprobe::distance(&a.0, &sizes).total_cmp(&reprobe::distance(&b.0, &sizes))
        })
        .map(|nearest| nearest.1)
    }

    /// Makes a kernel the one that a path runs at about this size.
    pub fn save_tuned(&mut self, path: PathKind, chain: &Chain, kernel: Builtin) {
        let subject = self.subject(path, chain);
        self.store
            .save_tuned_kernel(&subject, &chain.sizes(), kernel);
    }

    /// The kernel that a GPU path should bring to a race, if not its default.
    fn kernel_for(&mut self, path: PathKind, chain: &Chain) -> Option<Builtin> {
        let kind = self.limits(path)?.kind;
        if self.options.matched {
            let first = self
                .options
                .paths
                .iter()
                .filter_map(|&path| self.limits(path))
                .find(|limits| limits.kind == kind)?;
            return Some(chain.last().default_kernel(first));
        }
        let kernel = self.tuned(path, chain)?;
        self.excuse(
            &Choice {
                path,
                variant: Variant::Kernel(kernel),
            },
            chain,
        )
        .is_none()
        .then_some(kernel)
    }

    /// What a path would bring to a race on this work.
    pub fn choice(&mut self, path: PathKind, chain: &Chain) -> Choice {
        self.open_lanes();
        Choice {
            path,
            variant: self
                .kernel_for(path, chain)
                .map_or(Variant::Default, Variant::Kernel),
        }
    }

    /// Gives each entry its code and its excuse, and returns what a decision would depend on.
    pub(super) fn line_up(&mut self, chain: &Chain) -> Fingerprint {
        self.open_lanes();
        let (mut drivers, mut kernels) = (Vec::new(), vec![self.shaders.clone()]);
        for index in 0..self.entries.len() {
            let mut choice = self.entries[index].choice.clone();
            match self.custom(&choice) {
                Some(custom) => kernels.push(format!("{choice} {}", custom.version())),
                None => {
                    choice.variant = self
                        .kernel_for(choice.path, chain)
                        .map_or(Variant::Default, Variant::Kernel)
                }
            }
            let excuse = self.excuse(&choice, chain);
            let entry = &mut self.entries[index];
            entry.timed = self.options.untimed != Some(choice.path);
            if let (Ok(lane), true) = (
                &entry.lane,
                entry.timed && !matches!(choice.variant, Variant::Custom(_)),
            ) {
                drivers.push(format!(
                    "{}: {}, {}",
                    choice.path,
                    lane.identity().driver,
                    lane.identity().device
                ));
                kernels.extend(choice.variant.kernel().map(|_| choice.to_string()));
            }
            (entry.choice, entry.excuse) = (choice, excuse);
        }
        Fingerprint {
            devices: self.devices.clone(),
            drivers: drivers.join("; "),
            kernels: kernels.join("; "),
        }
    }
}
