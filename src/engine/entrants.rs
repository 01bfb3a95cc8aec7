//! What each path brings to a race, and who sits it out.

use std::sync::Arc;

use super::{Engine, STAND_IN, STAND_IN_OPERATIONS, blame};
use crate::exec::CustomVariant;
use crate::ops::{Config, Form, Fusion};
use crate::path::{PathKind, code};
use crate::race::Entrant;
use crate::select::Fingerprint;
use crate::work::{Chain, Choice, Variant};

impl Engine {
    /// A candidate that is to be checked, once the paths are open.
    pub(super) fn entrant(&mut self, choice: Choice, chain: &Chain) -> Entrant {
        let skip_reason = self.skip_reason(&choice, chain);
        let mut entrant = Entrant::new(choice.clone(), self.context(&choice));
        entrant.skip_reason = skip_reason;
        entrant
    }

    pub(super) fn custom(&self, choice: &Choice) -> Option<&Arc<dyn CustomVariant>> {
        let is_named = |it: &&Arc<dyn CustomVariant>| matches!(&choice.variant, Variant::Custom(name) if name == it.name());
        self.options.custom.iter().find(is_named)
    }

    /// Why a candidate can never run this work.
    fn refusal(&self, choice: &Choice, chain: &Chain) -> Option<String> {
        if let Some(custom) = self.custom(choice) {
            let supports = chain
                .steps
                .iter()
                .any(|step| custom.supports(&step.operation));
            return (!supports).then(|| "it does not support this work".into());
        }
        let context = self.context(choice).ok()?;
        let checked = (chain.steps.iter()).try_for_each(|it| {
            (it.operation).check_path(choice.variant.config(), context.limits())
        });
        checked.err().map(|why| why.0)
    }

    /// Why a candidate may not run this work now.
    pub(super) fn skip_reason(&mut self, choice: &Choice, chain: &Chain) -> Option<String> {
        if let Some(refusal) = self.refusal(choice, chain) {
            return Some(refusal);
        }
        let limits = self.limits(choice.path);
        if let Some((config, limits)) = choice.variant.config().zip(limits.as_ref()) {
            if !chain.admits(config, limits) {
                return Some(format!("the device cannot run {config} for this work"));
            } else if self.lacks_compiler(choice, chain) {
                return Some(format!("{config} is not prebuilt, and there is no clang"));
            }
        }
        if let Some(limits) = limits.filter(|_| self.stands_in(choice.path)) {
            let plan = chain
                .plan(&Choice::new(choice.path), &limits)
                .unwrap_or_default();
            if plan.dispatches.iter().map(|it| it.work).sum::<u64>() > STAND_IN_OPERATIONS {
                return Some(format!(
                    "no GPU, and the work is over the simulator's budget of 2^{} operations: --device {} runs it anyway",
                    STAND_IN_OPERATIONS.ilog2(),
                    STAND_IN.1
                ));
            }
        }
        self.blame(&self.suspect(choice, chain))
            .map(|it| blame::skip_reason(&it))
    }

    fn lacks_compiler(&self, choice: &Choice, chain: &Chain) -> bool {
        self.limits(choice.path).is_some_and(|limits| {
            let chip = limits.chip.as_deref().unwrap_or_default();
            choice.path.runs_only_prebuilt()
                && !(chain.shaders(choice, &limits).iter()).all(|it| code::has_code(it, chip))
        })
    }

    /// The one configuration that a GPU path must bring to a race, if there is one.
    fn set_config(&mut self, path: PathKind, chain: &Chain) -> Option<Config> {
        if !self.options.matched {
            return self.tuned(path, chain);
        }
        let kind = self.limits(path)?.kind;
        let all = self.options.paths().filter_map(|path| self.limits(path));
        let shared = all
            .filter(|limits| limits.kind == kind)
            .reduce(|mut first, other| {
                (first.matrix_shapes).retain(|shape| other.matrix_shapes.contains(shape));
                first
            });
        Some(chain.last().default_config(&shared?))
    }

    /// What a path brings to a race, starting with what it would run unmeasured. Configurations
    /// race in the first form that is allowed, and the other forms in the first configuration.
    pub(super) fn choices(&mut self, path: PathKind, chain: &Chain) -> Vec<Choice> {
        let (set, fusion) = (self.set_config(path, chain), self.options.fusion);
        let rivals = match self.limits(path) {
            _ if set.is_some() || fusion == Fusion::Compare => Vec::new(),
            Some(limits) => chain.rivals(&limits),
            None if path == PathKind::Cpu && chain.is_one_operation() && !self.options.matched => {
                chain.last().cpu_rivals()
            }
            _ => Vec::new(),
        };
        let first = Choice::of(path, set.map_or(Variant::Default, Variant::Kernel));
        let in_form = |form| Choice {
            form: Some(form),
            ..first.clone()
        };
        let mut choices = vec![first.clone()];
        if chain.can_fuse() {
            choices = Vec::from_iter(
                fusion
                    .forms(path == PathKind::Cpu)
                    .iter()
                    .copied()
                    .map(in_form),
            );
            if fusion != Fusion::Compare && self.lacks_compiler(&in_form(Form::Fused), chain) {
                choices = vec![in_form(Form::Separate)];
            }
        }
        let form = choices[0].form;
        choices.extend(rivals.into_iter().map(|config| Choice {
            form,
            ..Choice::of(path, Variant::Kernel(config))
        }));
        // A graph of one launch has no chance.
        let limits = self
            .limits(path)
            .filter(|_| path.properties().has_graphs && fusion != Fusion::Compare);
        if limits.is_some_and(|it| {
            chain
                .plan(&choices[0], &it)
                .is_ok_and(|plan| plan.dispatches.len() > 1)
        }) {
            choices.push(Choice {
                graph: true,
                ..choices[0].clone()
            });
        }
        // One row is enough to say that a path takes no code object.
        if !path.properties().runs_code_objects && self.refusal(&choices[0], chain).is_none() {
            choices.retain(|choice| self.refusal(choice, chain).is_none());
        }
        choices
    }

    /// Every candidate, and what a decision among them would depend on.
    pub(super) fn line_up(&mut self, chain: &Chain) -> (Vec<Choice>, Fingerprint) {
        self.open_paths(Some(chain));
        let (mut drivers, mut kernels) = (Vec::new(), vec![self.subject(None, chain).code]);
        let mut all = Vec::new();
        for index in 0..self.slots.len() {
            let choice = self.slots[index].choice.clone();
            if let Some(custom) = self.custom(&choice) {
                kernels.push(format!("{choice} {}", custom.version()));
                all.push(choice);
                continue;
            }
            let (path, mut choices) = (choice.path, self.choices(choice.path, chain));
            match self.context(&choice) {
                Ok(context) if !self.stands_in(path) => {
                    let identity = context.identity();
                    drivers.push(format!("{path}: {}, {}", identity.driver, identity.device));
                    kernels.extend(choices[0].variant.config().map(|_| choices[0].to_string()));
                }
                Ok(_) if self.options.fusion == Fusion::Compare || chain.has_users_kernels() => {}
                // One row says that it is closed, and one check that it works.
                _ => choices.truncate(1),
            }
            all.extend(choices);
        }
        let fingerprint = Fingerprint {
            devices: self.devices.clone(),
            drivers: drivers.join("; "),
            kernels: kernels.join("; "),
        };
        (all, fingerprint)
    }

    /// The entrants of a race. All are timed but a stand-in.
    pub(super) fn entrants(&mut self, choices: Vec<Choice>, chain: &Chain) -> Vec<Entrant> {
        let entrant = |choice: Choice| match self.stands_in(choice.path) {
            true => self.entrant(choice, chain),
            false => self.entrant(choice, chain).timed(),
        };
        choices.into_iter().map(entrant).collect()
    }

    /// Puts first the paths that were fastest at this work on another host with the same devices.
    /// The likely winner is then checked before any rival can lose the device.
    pub(super) fn order_as_elsewhere(&mut self, choices: &mut [Choice], chain: &Chain) {
        let mut rankings = (self.store).rankings_elsewhere(&self.origin.host_id, &chain.into());
        let is_here = |(path, device): &(_, String)| {
            (self.context(&Choice::new(*path))).is_ok_and(|it| it.identity().device == *device)
        };
        if let Some(ranking) = rankings
            .iter_mut()
            .find(|it| it.first().is_some_and(is_here))
        {
            ranking.retain(is_here);
            let place = |choice: &Choice| ranking.iter().position(|it| it.0 == choice.path);
            choices.sort_by_key(|choice| place(choice).unwrap_or(usize::MAX));
        }
    }
}
