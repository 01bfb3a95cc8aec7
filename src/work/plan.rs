//! The plans of a chain's steps as one.

use super::{Chain, Choice, Step};
use crate::ops::{Config, Form, Move, Plan, Start, Unsupported};
use crate::path::Limits;

/// A chain's plan with kernels that report what an answer does not show.
pub struct Audit {
    /// It has the same arrays as the usual one, and then the reports.
    pub plan: Plan,
    /// The step that reads each report, and its configuration.
    pub readers: Vec<(usize, Config)>,
}

impl Chain {
    /// Every step's dispatches, binding [`Chain::arrays`] and then the scratch.
    pub fn plan(&self, choice: &Choice, limits: &Limits) -> Result<Plan, Unsupported> {
        let steps = self.steps.iter().zip(self.configs(choice, limits));
        let plans = steps.map(|(step, config)| step.plan(&config, choice, limits));
        Ok(self.join(plans.collect::<Result<_, _>>()?, limits))
    }

    /// None unless the device calls for an audit of some step.
    pub fn audit(&self, choice: &Choice, limits: &Limits) -> Option<Audit> {
        let configs = self
            .has_users_kernels()
            .then(|| self.configs(choice, limits))?;
        let (mut plans, mut readers) = (Vec::new(), Vec::new());
        for (index, (step, config)) in self.steps.iter().zip(configs).enumerate() {
            match step.operation.audit(&config, limits) {
                Some(plan) => {
                    plans.push(plan);
                    readers.push((index, config));
                }
                None => plans.push(step.plan(&config, choice, limits).ok()?),
            }
        }
        let plan = (!readers.is_empty()).then(|| self.join(plans, limits))?;
        Some(Audit { plan, readers })
    }

    fn join(&self, plans: Vec<Plan>, limits: &Limits) -> Plan {
        let (mut whole, mut next_output) = (Plan::default(), self.inputs);
        let first_scratch = self.inputs + self.outputs().len();
        let scratch_of = |plan: &Plan| plan.scratch.len() - plan.reports.len();
        let first_report = first_scratch + plans.iter().map(scratch_of).sum::<usize>();
        let (mut reports, mut guarded) = (Vec::new(), Vec::new());
        for (step, mut plan) in self.steps.iter().zip(plans) {
            let outputs = next_output..next_output + step.operation.outputs().len();
            next_output = outputs.end;
            let scratch = (first_scratch + whole.scratch.len()..).take(scratch_of(&plan));
            let own_reports = (first_report + reports.len()..).take(plan.reports.len());
            let places = step.reads.iter().copied().chain(outputs);
            let places = Vec::from_iter(places.chain(scratch).chain(own_reports));
            plan.renumber(&places);
            if plan.exact.is_empty() {
                guarded.extend(places);
            }
            for (place, mut exact) in std::mem::take(&mut plan.exact) {
                // Another job may write what this one takes from a file.
                if let Some(known) = whole.exact.get(&place).filter(|known| **known != exact) {
                    (exact.bytes, exact.start) = (exact.bytes.max(known.bytes), Start::Given);
                }
                whole.exact.insert(place, exact);
            }
            reports.extend(plan.scratch.drain(scratch_of(&plan)..));
            whole.scratch.extend(plan.scratch);
            if self.is_one_operation() {
                (whole.before, whole.dispatches, whole.after) =
                    (plan.before, plan.dispatches, plan.after);
            } else {
                let dispatches = |moves: Vec<Move>| {
                    Vec::from_iter(
                        moves
                            .iter()
                            .flat_map(|it| it.dispatches(None, true, limits)),
                    )
                };
                let all = [
                    dispatches(plan.before),
                    plan.dispatches,
                    dispatches(plan.after),
                ];
                whole.dispatches.extend(all.into_iter().flatten());
            }
        }
        // Built-in kernels count on the room after their arrays.
        guarded
            .iter()
            .for_each(|place| _ = whole.exact.remove(place));
        whole.reports = first_report..first_report + reports.len();
        whole.scratch.extend(reports);
        whole
    }
}

impl Step {
    fn plan(&self, config: &Config, choice: &Choice, limits: &Limits) -> Result<Plan, Unsupported> {
        let form = choice.form.unwrap_or(Form::presumed(false));
        (self.operation).plan(config, self.operation.form(form), limits)
    }
}
