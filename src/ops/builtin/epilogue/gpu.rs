//! A product and its epilogue as dispatches.

use super::{Epilogue, Steps};
use crate::kernel::Shader;
use crate::ops::gpu::products::Product;
use crate::ops::gpu::streams;
use crate::ops::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use crate::ops::{Array, Dispatch, Few, FloatType, Form, Plan};
use crate::path::Limits;
use crate::tensor::DType;

fn shader(float: FloatType, width: u32) -> Shader {
    float
        .shader(
            "epilogue",
            include_str!("../../../../shaders/epilogue.comp"),
        )
        .specialized([width])
}

pub fn prebuilt() -> Vec<Shader> {
    FloatType::ALL
        .map(|float| shader(float, streams::WIDTH))
        .into()
}

impl Steps {
    /// The push constants with which every kernel that applies steps ends.
    fn parameters(self, holds_sums: bool) -> [u32; 5] {
        [
            self.bias.is_some().into(),
            self.batch_norm.is_some().into(),
            self.batch_norm.map_or(0, |(_, epsilon)| epsilon.to_bits()),
            self.activation.code(),
            holds_sums.into(),
        ]
    }
}

impl Epilogue {
    /// Completes a product's bindings with where it writes, and its parameters with its depth and the
    /// steps that it applies itself. `output` is the index of the operation's output.
    pub fn plan(
        &self,
        form: Form,
        mut product: Product,
        output: usize,
        limits: &Limits,
        dispatches: impl FnOnce(&Product) -> Vec<Dispatch>,
    ) -> Plan {
        let narrows = self.float != FloatType::F32;
        let (own, passes) = match form {
            // A sum that takes several passes is narrowed after the last.
            Form::Fused if narrows && product.depth > limits.sum_length => {
                (self.steps, Few::from_elem(Steps::default(), 1))
            }
            Form::Fused => (self.steps, Few::new()),
            Form::Separate | Form::Naive => (Steps::default(), self.steps.one_by_one()),
        };
        let mut plan = Plan::default();
        let mut places = Vec::new();
        for pass in 0..passes.len() {
            if form == Form::Naive || (narrows && pass == 0) {
                plan.scratch
                    .push(Array::new("sums", DType::F32, self.shape));
            }
            places.push(output + plan.scratch.len());
        }
        places.push(output);

        product.arrays.push(places[0]);
        product.parameters.push(product.depth as u32);
        product
            .parameters
            .extend(own.parameters(places[0] != output));
        plan.dispatches = dispatches(&product);
        for (&steps, &[from, to]) in passes.iter().zip(places.array_windows()) {
            plan.dispatches
                .extend(self.pass(steps, [from, to], to != output, limits));
        }
        plan
    }

    fn pass(
        &self,
        steps: Steps,
        [from, to]: [usize; 2],
        holds_sums: bool,
        limits: &Limits,
    ) -> impl Iterator<Item = Dispatch> {
        let width = streams::WIDTH.min(limits.workgroup_invocations);
        let elements_per_group = 4 * width as usize;
        let work_per_group = 3 * elements_per_group as u64 * WORK_PER_ELEMENT_MOVED;
        let sizes = [
            self.elements(),
            (from == to).into(),
            self.shape[2],
            self.shape[1],
        ];
        let parameters = [
            &sizes.map(|size| size as u32)[..],
            &steps.parameters(holds_sums),
        ]
        .concat();
        // What is not read still needs a buffer for its binding.
        let source = if from == to { 0 } else { from };
        let batch_norm = steps.batch_norm.map_or(0, |(input, _)| input);
        let groups = self.elements().div_ceil(elements_per_group);
        group_runs(groups, work_per_group, limits).map(move |run| Dispatch {
            shader: shader(self.float, width),
            arrays: vec![source, steps.bias.unwrap_or(0), batch_norm, to],
            groups: [run.len() as u32, 1, 1],
            push_constants: [&[run.start][..], &parameters].concat(),
            work: run.len() as u64 * work_per_group,
            step: None,
        })
    }
}
