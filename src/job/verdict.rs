//! A job has no reference. Its answers are held against what its user expects, or against each other.

use std::sync::Arc;

use super::buffer::Buffer;
use super::contents::Contents;
use super::tolerance::{Arithmetic, Difference, are_whole};
use super::{Data, Expected, Job};
use crate::kernel::precision::{Accuracy, Precision, Summation};
use crate::ops::{Array, Basis, Judge, WrongAnswer};
use crate::tensor::{Slice, Tensor};

/// Judges the answers to a job on some inputs.
pub struct JobJudge {
    job: Job,
    arithmetic: Arithmetic,
    /// For each output that has an expected value: that, and whose it is.
    expected: Vec<Option<(Arc<Tensor>, &'static str)>>,
}

impl Judge for JobJudge {
    fn check(&self, _: &[Slice], outputs: &[Slice]) -> Result<f64, WrongAnswer> {
        let mut largest = 0f64;
        for ((buffer, expected), &found) in self.outputs().zip(outputs) {
            if let Some((values, whose)) = expected {
                let error = buffer.compare(
                    &self.arithmetic,
                    [found, values.slice()],
                    &format!("not {whose}"),
                );
                largest = largest.max(error?);
            }
        }
        Ok(largest)
    }

    fn basis(&self) -> Basis {
        Basis::Expect
    }

    fn compare(
        &self,
        answer: &[Tensor],
        other: &[Tensor],
        whose: &str,
    ) -> Result<f64, WrongAnswer> {
        let mut largest = 0f64;
        for (position, buffer) in self.job.outputs_to_compare() {
            let values = [answer, other].map(|outputs| outputs[position].slice());
            largest =
                largest.max(buffer.compare(&self.arithmetic, values, &format!("and {whose}"))?);
        }
        Ok(largest)
    }

    fn vacuous_outputs(&self, inputs: &[Slice], answer: &[Tensor]) -> Vec<String> {
        let spec = &self.job.spec;
        let nans = |values: Slice| {
            let floats = (0..values.len()).filter(|_| values.dtype().is_float());
            floats.filter(|&index| values.get(index).is_nan()).count()
        };
        let doubt = |(position, buffer): (usize, &Buffer)| {
            let (name, values) = (&buffer.name, answer[position].slice());
            let (holder, offset) = buffer
                .part_of
                .unwrap_or((spec.buffers.element_offset(buffer)?, 0));
            let is_unchanged = match spec.inputs.binary_search(&holder) {
                Ok(input) => inputs[input]
                    .bytes()
                    .get(offset..)
                    .is_some_and(|it| it.starts_with(values.bytes())),
                Err(_) => values.bytes().iter().all(|&byte| byte == 0),
            };
            match (nans(values), values.len()) {
                (_, 0) => None,
                _ if is_unchanged => Some(format!("{name} ends exactly as it started")),
                (0, _) => None,
                // NaNs that only pass through leave the other elements to judge by.
                (count, all) if count < all && inputs.iter().any(|&it| nans(it) > 0) => None,
                (count, all) => Some(format!("{name} is NaN in {count} of {all} elements")),
            }
        };
        self.job.outputs_to_compare().filter_map(doubt).collect()
    }
}

impl JobJudge {
    fn outputs(&self) -> impl Iterator<Item = (&Buffer, &Option<(Arc<Tensor>, &'static str)>)> {
        self.job.output_buffers().zip(&self.expected)
    }
}

impl Buffer {
    /// Gives the largest difference, or says where it is too large, with `whose` before the second value.
    pub(super) fn compare(
        &self,
        arithmetic: &Arithmetic,
        values: [Slice; 2],
        whose: &str,
    ) -> Result<f64, WrongAnswer> {
        let compare = |array: &Array, values| {
            let verdict = (self.tolerance).compare(arithmetic, array, values);
            verdict.map_err(|it: Difference| {
                WrongAnswer(format!(
                    "{}, {whose} {} ({})",
                    it.found, it.wanted, it.detail
                ))
            })
        };
        if self.float_members.is_empty() {
            return compare(&self.array(), values);
        }
        let [found, wanted] = values.map(|it| self.split(it));
        (found.iter().zip(&wanted)).try_fold(0f64, |largest, ((array, found), (_, wanted))| {
            Ok(largest.max(compare(array, [found.slice(), wanted.slice()])?))
        })
    }
}

impl Job {
    /// What judges its answers to these inputs.
    pub(super) fn judge_for(&self, inputs: &[Slice]) -> JobJudge {
        let expected = |(position, buffer): (usize, &Buffer)| {
            let (contents, whose) = match self.data.expected.get(position)?.as_ref()? {
                Expected::Given(contents) => (contents, "the expected"),
                Expected::Witnessed(contents, whose) => (contents, *whose),
            };
            let values = contents.make(&buffer.array(), &mut fastrand::Rng::with_seed(0));
            Some((values, whose))
        };
        JobJudge {
            job: self.clone(),
            arithmetic: self.arithmetic(inputs),
            expected: self.output_buffers().enumerate().map(expected).collect(),
        }
    }

    /// The roughest of all its sources, since any two rivals are held against each other.
    fn arithmetic(&self, inputs: &[Slice]) -> Arithmetic {
        let is_opaque = !self.spec.objects.is_empty();
        let mut unread = Precision::default();
        if is_opaque {
            unread.instruction = Accuracy::Logarithmic;
        }
        if is_opaque || self.spec.steps.len() > 1 {
            unread.summation = Summation::Ordered;
        }
        let precisions = self
            .spec
            .shaders
            .iter()
            .filter_map(|it| Precision::of(&it.words));
        // The bytes of an arena are not the numbers that its kernels see.
        let are_numbers = self
            .spec
            .inputs
            .iter()
            .all(|&it| !self.spec.buffers[it].is_arena);
        let has_one_sign = |values: &Slice| (0..values.len()).all(|at| values.get(at) >= 0.0);
        let bound = |position: usize| self.spec.taken[self.spec.inputs[position]];
        Arithmetic {
            precision: precisions.fold(unread, Precision::and),
            is_opaque,
            longest_input: (0..)
                .zip(inputs)
                .map(|(at, it)| it.len().min(bound(at)))
                .max()
                .unwrap_or(0),
            has_one_sign: are_numbers && inputs.iter().all(has_one_sign),
            has_whole_inputs: are_numbers && inputs.iter().all(|&it| are_whole(it, f64::INFINITY)),
        }
    }

    pub(super) fn outputs_to_compare(&self) -> impl Iterator<Item = (usize, &Buffer)> {
        let is_open = |it: &(usize, &Buffer)| {
            it.1.is_checked && !matches!(self.data.expected.get(it.0), Some(Some(_)))
        };
        self.output_buffers().enumerate().filter(is_open)
    }

    /// The same job on inputs that its expected answers are not for.
    pub(crate) fn on_other_inputs(&self) -> Self {
        match self.data.inputs.is_empty() {
            true => self.clone(),
            false => self.expecting_nothing(),
        }
    }

    /// The same job, which keeps what it expected as an example to be tested on.
    pub(super) fn expecting_nothing(&self) -> Self {
        if self.data.expected.iter().all(Option::is_none) {
            return self.clone();
        }
        let data = Data {
            expected: vec![None; self.data.expected.len()],
            example: Some(self.clone()),
            ..Data::clone(&self.data)
        };
        Self {
            data: Arc::new(data),
            ..self.clone()
        }
    }

    /// The same job, expecting this answer wherever it expected nothing.
    pub(crate) fn expecting(&self, answer: Vec<Tensor>) -> Self {
        self.witnessed(answer, "the default configuration's")
    }

    /// The same job, expecting this answer in place of its own.
    pub(crate) fn expecting_only(&self, answer: Vec<Tensor>, whose: &'static str) -> Self {
        self.expecting_nothing().witnessed(answer, whose)
    }

    fn witnessed(&self, answer: Vec<Tensor>, whose: &'static str) -> Self {
        let mut data = Data::clone(&self.data);
        let outputs = data
            .expected
            .iter_mut()
            .zip(answer)
            .zip(self.output_buffers());
        for ((expected, values), _) in outputs.filter(|it| it.1.is_checked) {
            expected.get_or_insert(Expected::Witnessed(Contents::Values(values.into()), whose));
        }
        Self {
            data: Arc::new(data),
            ..self.clone()
        }
    }
}
