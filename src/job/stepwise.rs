//! What each step of a job writes, and how near two paths must come there from the same inputs.

use super::Job;
use super::buffer::Buffer;
use super::launch::{Bound, Launch};
use super::plan::Planner;
use super::tolerance::{Arithmetic, Tolerance};
use crate::kernel::OwnKernel;
use crate::kernel::precision::{Accuracy, Precision, Summation};
use crate::ops::{Config, Span, WrongAnswer};
use crate::path::Limits;
use crate::tensor::{DType, Tensor};

/// The bytes that one step may write.
pub struct StepOutputs {
    pub name: String,
    /// Among the arrays of the job's plan.
    pub spans: Vec<Span>,
    /// Each span as the step sees it.
    views: Vec<Buffer>,
    arithmetic: Arithmetic,
}

impl StepOutputs {
    /// Takes the bytes of each span from two paths, and holds them to what a job of this step alone allows.
    pub fn compare(
        &self,
        found: &[Tensor],
        wanted: &[Tensor],
        whose: &str,
    ) -> Result<(), WrongAnswer> {
        for (view, (found, wanted)) in self.views.iter().zip(found.iter().zip(wanted)) {
            let [found, wanted] = [found, wanted].map(|bytes| {
                let mut values = Tensor::zeros(view.dtype, view.shape.clone());
                let length = view.array().bytes();
                (values.slice_mut().bytes()).copy_from_slice(&bytes.slice().bytes()[..length]);
                values
            });
            view.compare(&self.arithmetic, [found.slice(), wanted.slice()], whose)?;
        }
        Ok(())
    }
}

impl Job {
    /// Whether an answer may stray from the expected one by as much as its steps' rounding grows to.
    /// A program's own results are one rounding of many, and its author has set no bound on them.
    pub(crate) fn lets_rounding_grow(&self) -> bool {
        let is_unbounded = |it: &Buffer| it.tolerance == Tolerance::default();
        self.spec.lists_barriers && self.output_buffers().all(is_unbounded)
    }

    pub(crate) fn has_several_steps(&self) -> bool {
        self.spec.steps.len() > 1
    }

    /// For each step.
    pub(crate) fn step_outputs(
        &self,
        config: &Config,
        limits: &Limits,
    ) -> Option<Vec<StepOutputs>> {
        let launches = self.launches(config, limits.chip.as_deref()).ok()?;
        let planner = Planner::new(&self.spec, &launches, limits);
        let steps = self.spec.steps.iter().zip(launches.iter());
        let outputs = steps
            .zip(self.step_names(config)?)
            .map(|((step, launch), name)| {
                let launch = launch.as_deref();
                let ranges = Vec::from_iter(self.spec.written_by(step, launch));
                StepOutputs {
                    name: name.into(),
                    spans: ranges.iter().map(|&it| planner.span(it)).collect(),
                    views: ranges.iter().map(|&it| self.view(it, launch)).collect(),
                    arithmetic: launch.map(arithmetic).unwrap_or_default(),
                }
            });
        Some(outputs.collect())
    }

    /// A range with the types of the block that writes it, or else of its buffer.
    fn view(&self, range: usize, launch: Option<&Launch>) -> Buffer {
        let bytes = &self.spec.ranges[range];
        let mut view = self.spec.buffers[bytes.named].clone();
        (view.name, view.tolerance) = (bytes.name(&self.spec.buffers), Tolerance::default());
        view.float_members.clear();
        let block = launch.and_then(|launch| {
            let is_it =
                |slot: usize| matches!(launch.bound[slot], Bound::Range(it, _) if it == range);
            let mut blocks = launch.program.reflection.as_ref()?.blocks.iter();
            blocks.find(|block| block.written && is_it(block.slot))
        });
        if let Some(block) = block {
            view.dtype = block.dtype().unwrap_or(DType::U8);
            let floats = block.members.iter().filter(|it| it.dtype.is_float());
            view.float_members
                .extend(floats.filter(|_| block.dtype().is_none()).cloned());
        } else if launch.is_none() {
            view.dtype = DType::U8;
        }
        view.shape = [bytes.range.len() / view.dtype.size()].into();
        view
    }
}

fn arithmetic(launch: &Launch) -> Arithmetic {
    let read = match launch.program.own() {
        OwnKernel::Spirv { words, .. } => Precision::of(words),
        _ => None,
    };
    Arithmetic {
        precision: read.unwrap_or(Precision {
            instruction: Accuracy::Logarithmic,
            summation: Summation::Ordered,
            ..Precision::default()
        }),
        is_opaque: read.is_none(),
        ..Arithmetic::default()
    }
}
