//! A job has no reference. Its answers are held against what its user expects, or against each other.

use std::sync::Arc;

use super::buffer::Buffer;
use super::contents::Contents;
use super::tolerance::Difference;
use super::{Data, Expected, Job};
use crate::ops::{Judge, Op};
use crate::tensor::{Slice, Tensor};

/// The outputs that have an expected value: each one's position, buffer, values, and whose they are.
pub struct Expectations(Vec<(usize, Buffer, Arc<Tensor>, &'static str)>);

impl Judge for Expectations {
    fn check(&self, _: &[Slice], outputs: &[Slice]) -> Result<f64, String> {
        self.0
            .iter()
            .try_fold(0f64, |largest, (position, buffer, values, whose)| {
                let verdict =
                    (buffer.tolerance).compare(&buffer.array(), outputs[*position], values.slice());
                let describe =
                    |Difference {
                         found,
                         wanted,
                         detail,
                     }| format!("{found}, not {whose} {wanted} ({detail})");
                Ok(largest.max(verdict.map_err(describe)?))
            })
    }
}

#[doc(hidden)]
impl Job {
    pub(super) fn expectations(&self) -> Expectations {
        let outputs = self.output_buffers().zip(&self.data.expected).enumerate();
        let expectation =
            |(position, (buffer, expected)): (usize, (&Buffer, &Option<Expected>))| {
                let (contents, whose) = match expected.as_ref()? {
                    Expected::Given(contents) => (contents, "the expected"),
                    Expected::Witnessed(contents) => (contents, "the default configuration's"),
                };
                let values = contents.make(&buffer.array(), &mut fastrand::Rng::with_seed(0));
                Some((position, buffer.clone(), values, whose))
            };
        Expectations(outputs.filter_map(expectation).collect())
    }

    /// The outputs that have no expected value, by name.
    pub fn unexpected(&self) -> Vec<&str> {
        self.open_outputs().map(|it| it.1.name.as_str()).collect()
    }

    fn open_outputs(&self) -> impl Iterator<Item = (usize, &Buffer)> {
        let is_open =
            |it: &(usize, &Buffer)| !matches!(self.data.expected.get(it.0), Some(Some(_)));
        self.output_buffers().enumerate().filter(is_open)
    }

    /// Compares two answers where nothing is expected. Gives the largest difference, or says where
    /// they differ, with `whose` before the value in `other`.
    pub fn compare(&self, answer: &[Tensor], other: &[Tensor], whose: &str) -> Result<f64, String> {
        self.open_outputs()
            .try_fold(0f64, |largest, (position, buffer)| {
                let [ours, theirs] = [answer, other].map(|outputs| outputs[position].slice());
                let verdict = buffer.tolerance.compare(&buffer.array(), ours, theirs);
                let describe =
                    |Difference {
                         found,
                         wanted,
                         detail,
                     }| format!("{found}, and {whose} {wanted} ({detail})");
                Ok(largest.max(verdict.map_err(describe)?))
            })
    }

    /// The outputs that an answer leaves as they started, by name.
    pub fn untouched(&self, inputs: &[Tensor], answer: &[Tensor]) -> Vec<&str> {
        let names = self.inputs();
        let is_untouched = |&(position, buffer): &(usize, &Buffer)| {
            let bytes = answer[position].slice().bytes();
            !bytes.is_empty()
                && match names.iter().position(|input| input.name == buffer.name) {
                    Some(input) => inputs[input].slice().bytes() == bytes,
                    None => bytes.iter().all(|&byte| byte == 0),
                }
        };
        self.open_outputs()
            .filter(is_untouched)
            .map(|it| it.1.name.as_str())
            .collect()
    }

    /// The same job, expecting this answer wherever it expected nothing.
    #[must_use]
    pub fn witnessed(&self, answer: Vec<Tensor>) -> Self {
        let mut data = Data::clone(&self.data);
        for (expected, values) in data.expected.iter_mut().zip(answer) {
            expected.get_or_insert(Expected::Witnessed(Contents::Values(values.into())));
        }
        Self {
            data: Arc::new(data),
            ..self.clone()
        }
    }
}
