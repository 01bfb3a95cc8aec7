//! Operations that run one after another, each on inputs or on earlier outputs.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::{Choice, Operation};
use crate::kernel::Shader;
use crate::ops::{Array, Config, Form, Plan, Unsupported};
use crate::path::Limits;

/// What a candidate runs: one operation, or several with no copies between them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    /// How many arrays come from outside. Some step reads each.
    pub inputs: usize,
    /// How many of those, counted from the end, stay on the device between calls.
    pub resident: usize,
    /// At least one. The last gives the outputs.
    pub steps: Vec<Step>,
}

/// One operation of a chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// What it computes.
    pub operation: Operation,
    /// What it reads, as indices into [`Chain::arrays`].
    pub reads: Vec<usize>,
}

impl From<Operation> for Chain {
    fn from(operation: Operation) -> Self {
        let inputs = operation.inputs().len();
        Self {
            inputs,
            resident: 0,
            steps: vec![Step {
                operation,
                reads: (0..inputs).collect(),
            }],
        }
    }
}

impl Chain {
    /// The operation that gives the outputs.
    pub fn last(&self) -> &Operation {
        &self.steps[self.steps.len() - 1].operation
    }

    /// Whether its kernels are a user's, of which nothing is known beforehand.
    pub fn has_users_kernels(&self) -> bool {
        self.last().provenance().is_some()
    }

    /// The rules whose findings its author has judged harmless.
    pub fn allowed(&self) -> &[String] {
        self.last().provenance().map_or(&[], |it| it.allowed)
    }

    /// Whether an answer to it can be checked only against another.
    pub fn needs_witness(&self) -> bool {
        !self.last().outputs_without_expect().is_empty()
    }

    /// The first operation that reads an input, and the input's place among those that it reads.
    pub(super) fn first_reader(&self, input: usize) -> (&Operation, usize) {
        let reader = self.steps.iter().find_map(|step| {
            let position = step.reads.iter().position(|&read| read == input)?;
            Some((&step.operation, position))
        });
        reader.expect("every input is read")
    }

    /// The inputs, and then each step's outputs.
    pub fn arrays(&self) -> Vec<Array> {
        let input = |index| {
            let (operation, position) = self.first_reader(index);
            operation.inputs().swap_remove(position)
        };
        (0..self.inputs).map(input).chain(self.outputs()).collect()
    }

    /// Each step's outputs.
    pub fn outputs(&self) -> Vec<Array> {
        let steps = self.steps.iter();
        steps.flat_map(|step| step.operation.outputs()).collect()
    }

    /// Whether some step has more than one form.
    pub fn can_fuse(&self) -> bool {
        self.steps.iter().any(|step| step.operation.can_fuse())
    }

    /// Whether a configuration, which may have come from a file, suits some step and fits the device.
    pub fn admits(&self, config: &Config, limits: &Limits) -> bool {
        let mut steps = self.steps.iter();
        steps.any(|step| step.operation.admits(config, limits))
    }

    /// Configurations that some step wants raced beside its default.
    pub fn rivals(&self, limits: &Limits) -> Vec<Config> {
        let mut rivals = Vec::new();
        for rival in self
            .steps
            .iter()
            .flat_map(|step| step.operation.rivals(limits))
        {
            if !rivals.contains(&rival) {
                rivals.push(rival);
            }
        }
        rivals
    }

    /// Each step's configuration.
    pub fn configs(&self, choice: &Choice, limits: &Limits) -> Vec<Config> {
        let config = |Step { operation, .. }: &Step| {
            let wanted = choice.variant.config();
            (wanted.filter(|config| operation.geometry(config, limits).is_some()))
                .map_or_else(|| operation.default_config(limits), Config::clone)
        };
        self.steps.iter().map(config).collect()
    }

    /// Every step's dispatches, binding [`Chain::arrays`] and then the scratch.
    pub fn plan(&self, choice: &Choice, limits: &Limits) -> Result<Plan, Unsupported> {
        let (mut whole, mut next_output) = (Plan::default(), self.inputs);
        let first_scratch = self.inputs + self.outputs().len();
        for (step, config) in self.steps.iter().zip(self.configs(choice, limits)) {
            let form = step
                .operation
                .form(choice.form.unwrap_or(Form::presumed(false)));
            let plan = step.operation.plan(&config, form, limits)?;
            let outputs = next_output..next_output + step.operation.outputs().len();
            let scratch = (first_scratch + whole.scratch.len()..).take(plan.scratch.len());
            next_output = outputs.end;
            let places: Vec<_> = step
                .reads
                .iter()
                .copied()
                .chain(outputs)
                .chain(scratch)
                .collect();
            for mut dispatch in plan.dispatches {
                dispatch
                    .arrays
                    .iter_mut()
                    .for_each(|array| *array = places[*array]);
                whole.dispatches.push(dispatch);
            }
            whole.scratch.extend(plan.scratch);
            // Such a step is never one of several.
            whole.setup = plan.setup;
        }
        Ok(whole)
    }

    /// The shaders that it runs, leaving out a repeat of the one before.
    pub fn shaders(&self, choice: &Choice, limits: &Limits) -> Vec<Shader> {
        let dispatches = self.plan(choice, limits).unwrap_or_default().dispatches;
        let mut shaders = Vec::from_iter(dispatches.into_iter().map(|dispatch| dispatch.shader));
        shaders.dedup();
        shaders
    }

    /// Whether the direct path can run it on a host that has never had a compiler.
    pub fn is_prebuilt(&self, choice: &Choice, limits: &Limits) -> bool {
        self.shaders(choice, limits).iter().all(Shader::is_prebuilt)
    }

    /// The operation's name, or `sequence`.
    pub fn name(&self) -> &str {
        if self.steps.len() == 1 {
            self.last().name()
        } else {
            "sequence"
        }
    }

    /// The sizes as `--shape` takes them, with `;` between steps.
    pub fn shape(&self) -> String {
        self.each_step(|operation| words(operation.dimensions(), ","))
    }

    /// The parameters as `--set` takes them, with `;` between steps. A job adds its task and its
    /// edition, but not its folder: a copy on another host is the same work.
    pub fn settings(&self) -> String {
        let own = self.each_step(|operation| words(operation.settings(), " "));
        match self.last().provenance() {
            Some(job) => format!("{own} task={} edition={}", job.task, job.edition)
                .trim()
                .into(),
            None => own,
        }
    }

    /// The names of the inputs, with `;` between steps.
    pub fn input_names(&self) -> String {
        self.each_step(|operation| {
            Vec::from_iter(operation.inputs().into_iter().map(|array| array.name)).join(",")
        })
    }

    /// All but the sizes and the values of scale factors. Work of one kind differs only in those.
    pub fn kind(&self) -> String {
        if let Some(job) = self.last().provenance() {
            return format!("job {}", job.file);
        }
        let step = |step: &Step| {
            let operation = step.operation.archetype();
            let reads = operation
                .inputs()
                .into_iter()
                .map(|array| array.name)
                .zip(&step.reads)
                .collect();
            format!(
                "{} {}({}) {}",
                operation.element_type(),
                operation.name(),
                words(reads, ","),
                words(operation.settings(), " ")
            )
        };
        let steps: Vec<_> = self.steps.iter().map(step).collect();
        format!("{}, {} resident", steps.join("; "), self.resident)
    }

    /// Every dimension, and then the bytes in all.
    pub fn sizes(&self) -> Vec<u64> {
        let dimensions = self
            .steps
            .iter()
            .flat_map(|step| step.operation.dimensions());
        dimensions
            .map(|(_, size)| size as u64)
            .chain([self.bytes()])
            .collect()
    }

    /// Floating-point operations in one run.
    pub fn flops(&self) -> u64 {
        self.steps.iter().map(|step| step.operation.flops()).sum()
    }

    /// The least memory traffic of one run.
    pub fn bytes(&self) -> u64 {
        self.steps.iter().map(|step| step.operation.bytes()).sum()
    }

    fn each_step(&self, describe: impl Fn(&Operation) -> String) -> String {
        self.steps
            .iter()
            .map(|step| describe(&step.operation))
            .collect::<Vec<_>>()
            .join(";")
    }
}

fn words(pairs: Vec<(impl Display, impl Display)>, separator: &str) -> String {
    let words: Vec<_> = pairs
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    words.join(separator)
}
