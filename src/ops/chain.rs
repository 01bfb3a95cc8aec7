//! Operations that run one after another, each on inputs or on earlier outputs.

use serde::{Deserialize, Serialize};

use super::{Array, Dispatch, Operation};
use crate::kernel::builtin::Builtin;
use crate::path::Limits;

/// What a candidate runs: one operation, or several with no copies between them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    /// How many arrays come from outside. Some step reads each.
    pub inputs: usize,
    /// How many of those, counted from the end, stay on the device between calls.
    pub resident: usize,
    /// At least one. The last gives the output.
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
    /// The operation that gives the output.
    pub fn last(&self) -> &Operation {
        &self.steps[self.steps.len() - 1].operation
    }

    /// The inputs, and then each step's output.
    pub fn arrays(&self) -> Vec<Array> {
        let uses = || {
            self.steps
                .iter()
                .flat_map(|step| step.reads.iter().zip(step.operation.inputs()))
        };
        let input = |index| {
            uses()
                .find(|(read, _)| **read == index)
                .expect("every input is read")
                .1
        };
        (0..self.inputs)
            .map(input)
            .chain(self.steps.iter().map(|step| step.operation.output()))
            .collect()
    }

    /// Whether a kernel, which may have come from a file, suits some step and fits the device.
    pub fn admits(&self, kernel: Builtin, limits: &Limits) -> bool {
        let suits = |step: &Step| kernel.can_replace(step.operation.default_kernel(limits));
        self.steps.iter().any(suits) && limits.machine().fits(kernel.footprint())
    }

    /// Every step's dispatches, binding [`Chain::arrays`]. `kernel` takes the place of the default in
    /// each step that it can.
    pub fn plan(&self, kernel: Option<Builtin>, limits: &Limits) -> Vec<Dispatch> {
        let mut dispatches = Vec::new();
        for (output, step) in (self.inputs..).zip(&self.steps) {
            let default = step.operation.default_kernel(limits);
            let kernel = kernel
                .filter(|kernel| kernel.can_replace(default))
                .unwrap_or(default);
            for mut dispatch in step.operation.plan(kernel, limits) {
                for array in &mut dispatch.arrays {
                    *array = step.reads.get(*array).copied().unwrap_or(output);
                }
                dispatches.push(dispatch);
            }
        }
        dispatches
    }

    /// The operation's name, or `sequence`.
    pub fn name(&self) -> &'static str {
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

    /// The parameters as `--set` takes them, with `;` between steps.
    pub fn settings(&self) -> String {
        self.each_step(|operation| words(operation.settings(), " "))
    }

    /// The names of the inputs, with `;` between steps.
    pub fn input_names(&self) -> String {
        self.each_step(|operation| {
            Vec::from_iter(operation.inputs().iter().map(|array| array.name)).join(",")
        })
    }

    /// All but the sizes and the values of scale factors. Work of one kind differs only in those.
    pub fn kind(&self) -> String {
        let step = |step: &Step| {
            let operation = step.operation.archetype();
            let reads = operation
                .inputs()
                .into_iter()
                .map(|array| array.name)
                .zip(&step.reads)
                .collect();
            format!(
                "{}({}) {}",
                operation.name(),
                words(reads, ","),
                words(operation.settings(), " ")
            )
        };
        let steps: Vec<_> = self.steps.iter().map(step).collect();
        format!("f32 {}, {} resident", steps.join("; "), self.resident)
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

fn words(pairs: Vec<(&str, impl ToString)>, separator: &str) -> String {
    let words: Vec<_> = pairs
        .iter()
        .map(|(key, value)| format!("{key}={}", value.to_string()))
        .collect();
    words.join(separator)
}
