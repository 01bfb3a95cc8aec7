//! Holds a candidate's answer against the judges of its operations.

use std::borrow::Cow;
use std::ops::Range;

use crate::exec::Outputs;
use crate::exec::poison::find_poison;
use crate::ops::{Judge, WrongAnswer};
use crate::tensor::{Slice, Tensor, slices};
use crate::work::{Chain, Choice, Operation, Work};

/// Work, and the means to judge any candidate's answer to it.
pub struct Verifier<'a> {
    work: Cow<'a, Work>,
    /// That of the first step. Later steps are judged on each candidate's own earlier outputs.
    pub judge: Box<dyn Judge>,
}

/// What is kept of a candidate's outputs.
#[derive(Clone, Copy)]
pub struct Answer<'a> {
    /// Those of the steps before the last, if the chain needs a witness.
    pub earlier: &'a [Tensor],
    pub last: &'a [Tensor],
}

impl<'a> Answer<'a> {
    /// A step's outputs, given their place among all.
    fn at(self, place: Range<usize>) -> &'a [Tensor] {
        self.earlier.get(place).unwrap_or(self.last)
    }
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

    /// As [`Op::judge_of`](crate::ops::Op::judge_of). It takes time, and the usual judge mostly passes the answer anyway.
    pub fn judge_of(&self, choice: &Choice) -> Option<Box<dyn Judge>> {
        let config = choice
            .variant
            .config()
            .filter(|_| self.chain().is_one_operation())?;
        self.chain().last().judge_of(config, &self.inputs())
    }

    pub fn chain(&self) -> &Chain {
        &self.work.chain
    }

    pub fn inputs(&self) -> Vec<Slice<'_>> {
        slices(&self.work.inputs)
    }

    /// Asks the judge of each step that needs a witness, with its inputs and the place of its outputs.
    fn ask_each_open<T>(
        &self,
        answer: Answer,
        ask: impl Fn(&dyn Judge, &[Slice], Range<usize>) -> T,
    ) -> Vec<T> {
        let (arrays, mut end) = ([self.inputs(), slices(answer.earlier)].concat(), 0);
        let mut replies = Vec::new();
        for (index, step) in self.chain().steps.iter().enumerate() {
            let place = end..end + step.operation.outputs().len();
            end = place.end;
            if !step.operation.outputs_without_expect().is_empty() {
                let inputs = Vec::from_iter(step.reads.iter().map(|&read| arrays[read]));
                replies.push(match index {
                    0 => ask(&*self.judge, &inputs, place),
                    _ => ask(&*step.operation.judge(&inputs), &inputs, place),
                });
            }
        }
        replies
    }

    /// As [`Judge::compare`], for every step.
    pub fn compare(&self, answer: Answer, other: Answer, whose: &str) -> Result<f64, WrongAnswer> {
        let verdicts = self.ask_each_open(answer, |judge, _, place| {
            judge.compare(answer.at(place.clone()), other.at(place), whose)
        });
        (verdicts.into_iter()).try_fold(0f64, |largest, error| Ok(largest.max(error?)))
    }

    /// As [`Judge::vacuous_outputs`], for every step.
    pub fn vacuous_outputs(&self, answer: Answer) -> Vec<String> {
        let doubts = self.ask_each_open(answer, |judge, inputs, place| {
            judge.vacuous_outputs(inputs, answer.at(place))
        });
        doubts.concat()
    }

    /// Gives the largest absolute error of a right answer, or says what is wrong with it.
    pub fn check(&self, answer: &Outputs) -> Result<f64, WrongAnswer> {
        self.check_by(&*self.judge, answer)
    }

    /// The same, with another judge of the first step.
    pub fn check_by(&self, first: &dyn Judge, answer: &Outputs) -> Result<f64, WrongAnswer> {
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
            let is_poisoned = step.operation.job().is_none();
            let error =
                check_written(&step.operation, &outputs, is_poisoned).and_then(|()| match index {
                    0 => first.check(&inputs, &outputs),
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
