//! Holds a candidate's answer against the judges of its operations.

use std::borrow::Cow;

use crate::exec::Outputs;
use crate::exec::poison::find_poison;
use crate::ops::{Basis, Judge, WrongAnswer};
use crate::tensor::{Slice, slices};
use crate::work::{Chain, Operation, Work};

/// Work, and the means to judge any candidate's answer to it.
pub struct Verifier<'a> {
    work: Cow<'a, Work>,
    /// That of the first step. Later steps are judged on each candidate's own earlier outputs.
    pub judge: Box<dyn Judge>,
}

impl From<(Work, Box<dyn Judge>)> for Verifier<'_> {
    fn from((work, judge): (Work, Box<dyn Judge>)) -> Self {
        let work = Cow::Owned(work);
        Self { work, judge }
    }
}

impl<'a> Verifier<'a> {
    /// The work as it is.
    pub fn new(work: &'a Work) -> Self {
        let step = &work.chain.steps[0];
        let inputs = step.reads.iter().map(|&read| work.inputs[read].slice());
        Self {
            judge: step.operation.judge(&Vec::from_iter(inputs)),
            work: Cow::Borrowed(work),
        }
    }

    pub fn chain(&self) -> &Chain {
        &self.work.chain
    }

    pub fn inputs(&self) -> Vec<Slice<'_>> {
        slices(&self.work.inputs)
    }

    /// Gives the largest absolute error of a right answer, or says what is wrong with it.
    pub fn check(&self, answer: &Outputs) -> Result<f64, WrongAnswer> {
        let steps = &self.chain().steps;
        if let Some(array) = &answer.overrun {
            return Err(WrongAnswer(format!("it wrote past the end of {array}")));
        }
        let (mut arrays, mut given) = (self.inputs(), answer.arrays.iter());
        let mut max_error = 0f64;
        for (index, step) in steps.iter().enumerate() {
            let inputs: Vec<_> = step.reads.iter().map(|&read| arrays[read]).collect();
            let outputs = given.by_ref().take(step.operation.outputs().len());
            let outputs: Vec<_> = outputs.map(|output| output.slice()).collect();
            let is_poisoned = self.judge.basis() == Basis::Reference;
            let error =
                check_written(&step.operation, &outputs, is_poisoned).and_then(|()| match index {
                    0 => self.judge.check(&inputs, &outputs),
                    _ => step.operation.judge(&inputs).check(&inputs, &outputs),
                });
            max_error = max_error.max(error.map_err(|why| match steps.len() {
                1 => why,
                _ => WrongAnswer(format!("in step {index}, {why}")),
            })?);
            arrays.extend(outputs);
        }
        Ok(max_error)
    }
}

fn check_written(
    operation: &Operation,
    outputs: &[Slice],
    is_poisoned: bool,
) -> Result<(), WrongAnswer> {
    for (position, array) in operation.outputs().iter().enumerate() {
        let fits = |values: &&Slice| {
            (values.dtype(), values.len()) == (array.dtype, array.shape.elements())
        };
        let Some(&values) = outputs.get(position).filter(fits) else {
            let (name, dtype, shape) = (&array.name, array.dtype, &array.shape);
            return Err(WrongAnswer(format!(
                "it did not give {name} as {dtype} {shape}"
            )));
        };
        if let Some(index) = is_poisoned.then(|| find_poison(values)).flatten() {
            return Err(WrongAnswer(format!(
                "{} was never written, or came from past the end of an input",
                array.element_name(index)
            )));
        }
    }
    Ok(())
}
