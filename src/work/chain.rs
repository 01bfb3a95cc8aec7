//! Operations that run one after another, each on inputs or on earlier outputs.

use std::collections::HashSet;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::{Choice, Operation};
use crate::job::Job;
use crate::kernel::Shader;
use crate::ops::{Array, Config, Op};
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

    /// Whether it is one operation that is passed all of its inputs.
    pub fn is_one_operation(&self) -> bool {
        self.steps.len() == 1 && self.resident == 0
    }

    /// The jobs among its steps.
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.steps.iter().filter_map(|step| step.operation.job())
    }

    /// Whether some kernels are a user's, of which nothing is known beforehand.
    pub fn has_users_kernels(&self) -> bool {
        self.jobs().next().is_some()
    }

    /// The outputs that can be checked only against another answer, by name.
    pub fn outputs_without_expect(&self) -> Vec<&str> {
        self.jobs().flat_map(Op::outputs_without_expect).collect()
    }

    /// The rules whose findings the authors of its jobs have judged harmless.
    pub fn allowed(&self) -> Vec<String> {
        let jobs = self.jobs().filter_map(Op::provenance);
        jobs.flat_map(|it| it.allowed).cloned().collect()
    }

    /// Whether an answer to it can be checked only against another.
    pub fn needs_witness(&self) -> bool {
        !self.outputs_without_expect().is_empty()
    }

    /// For each input, the first operation that reads it, and its place among those that that reads.
    pub(super) fn first_readers(&self) -> impl Iterator<Item = (&Operation, usize)> {
        let mut readers = vec![None; self.inputs];
        for step in &self.steps {
            for (position, &read) in step.reads.iter().enumerate() {
                if let Some(reader) = readers.get_mut(read) {
                    reader.get_or_insert((&step.operation, position));
                }
            }
        }
        (readers.into_iter()).map(|reader| reader.expect("every input is read"))
    }

    /// The inputs, and then each step's outputs.
    pub fn arrays(&self) -> Vec<Array> {
        let inputs = (self.first_readers()).map(|(operation, position)| operation.input(position));
        inputs.chain(self.outputs()).collect()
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

    /// The shaders that it runs, each once.
    pub fn shaders(&self, choice: &Choice, limits: &Limits) -> Vec<Shader> {
        let dispatches = self.plan(choice, limits).unwrap_or_default().dispatches;
        let mut shaders = Vec::from_iter(dispatches.into_iter().map(|dispatch| dispatch.shader));
        let mut seen = HashSet::new();
        shaders.retain(|shader| seen.insert(shader.clone()));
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
        self.each_step(|operation| {
            let own = words(operation.settings(), " ");
            match operation.provenance() {
                Some(job) => format!("{own} task={} edition={}", job.task, job.edition)
                    .trim()
                    .into(),
                None => own,
            }
        })
    }

    /// The names of the inputs, with `;` between steps.
    pub fn input_names(&self) -> String {
        self.each_step(|operation| {
            Vec::from_iter(operation.inputs().into_iter().map(|array| array.name)).join(",")
        })
    }

    /// All but the sizes and the values of scale factors. Work of one kind differs only in those.
    pub fn kind(&self) -> String {
        if let Some(job) = self.last().provenance().filter(|_| self.is_one_operation()) {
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
                (operation.provenance()).map_or(operation.name(), |job| job.file),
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
