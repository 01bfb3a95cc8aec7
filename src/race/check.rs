//! Holds a candidate's answer against the judges of its operations.

use std::borrow::Cow;
use std::sync::Arc;

use super::lane::Answer;
use super::poison::find_poison;
use crate::ops::job::JobJudge;
use crate::ops::{Chain, Drill, Judge, Operation, Work};
use crate::tensor::{Slice, Tensor, slices};

/// Work, and the means to judge any candidate's answer to it.
pub struct Exam<'a> {
    work: Cow<'a, Work>,
    /// Shared by all candidates. Later steps are judged on each candidate's own earlier outputs.
    first_step: Arc<dyn Judge>,
    /// The same, if the work is a job.
    pub job: Option<Arc<JobJudge>>,
}

impl From<Drill> for Exam<'_> {
    fn from(drill: Drill) -> Self {
        Self {
            work: Cow::Owned(drill.work),
            first_step: drill.judge.into(),
            job: None,
        }
    }
}

impl<'a> Exam<'a> {
    /// The work as it is.
    pub fn new(work: &'a Work) -> Self {
        let step = &work.chain.steps[0];
        let inputs = Vec::from_iter(step.reads.iter().map(|&read| work.inputs[read].slice()));
        let job = work.chain.job().map(|job| Arc::new(job.judge_for(&inputs)));
        Self {
            first_step: match &job {
                Some(judge) => judge.clone(),
                None => step.operation.judge(&inputs).into(),
            },
            job,
            work: Cow::Borrowed(work),
        }
    }

    pub fn chain(&self) -> &Chain {
        &self.work.chain
    }

    /// A job's answer must also be the candidate's own last one, if it has one.
    pub fn check_again(&self, answer: &Answer, last: &[Tensor]) -> Result<f64, String> {
        let error = self.check(answer)?;
        match self.job.as_ref().filter(|_| !last.is_empty()) {
            Some(job) => job
                .compare(&answer.outputs, last, "an earlier run gave")
                .map(|_| error)
                .map_err(|why| why + ": its invocations may race"),
            None => Ok(error),
        }
    }

    pub fn inputs(&self) -> Vec<Slice<'_>> {
        slices(&self.work.inputs)
    }

    /// Gives the largest absolute error of a right answer, or says what is wrong with it.
    pub fn check(&self, answer: &Answer) -> Result<f64, String> {
        let steps = &self.chain().steps;
        if let Some(array) = &answer.overrun {
            return Err(format!("it wrote past the end of {array}"));
        }
        let (mut arrays, mut given) = (self.inputs(), answer.outputs.iter());
        let mut max_error = 0f64;
        for (index, step) in steps.iter().enumerate() {
            let inputs: Vec<_> = step.reads.iter().map(|&read| arrays[read]).collect();
            let outputs = given.by_ref().take(step.operation.outputs().len());
            let outputs: Vec<_> = outputs.map(|output| output.slice()).collect();
            let error = check_written(&step.operation, &outputs).and_then(|()| match index {
                0 => self.first_step.check(&inputs, &outputs),
                _ => step.operation.judge(&inputs).check(&inputs, &outputs),
            });
            max_error = max_error.max(error.map_err(|why| match steps.len() {
                1 => why,
                _ => format!("in step {index}, {why}"),
            })?);
            arrays.extend(outputs);
        }
        Ok(max_error)
    }
}

fn check_written(operation: &Operation, outputs: &[Slice]) -> Result<(), String> {
    for (position, array) in operation.outputs().iter().enumerate() {
        let fits = |values: &&Slice| {
            (values.dtype(), values.len()) == (array.dtype, array.shape.elements())
        };
        let Some(&values) = outputs.get(position).filter(fits) else {
            let (name, dtype, shape) = (&array.name, array.dtype, &array.shape);
            return Err(format!("it did not give {name} as {dtype} {shape}"));
        };
        // A job's outputs are not poisoned, and may hold any bits.
        let is_poisoned = !matches!(operation, Operation::Job(_));
        if let Some(index) = is_poisoned.then(|| find_poison(values)).flatten() {
            return Err(format!(
                "{} was never written, or came from past the end of an input",
                array.place(index)
            ));
        }
    }
    Ok(())
}
