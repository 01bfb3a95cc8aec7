//! The steps that may follow a product: a bias, a batch norm and an activation.
//!
//! Between passes the values stay in `f32`, so that an `f16` answer rounds once in every form.

mod cpu;
mod gpu;
mod reference;

pub use gpu::prebuilt;

use super::Activation;
use crate::ops::{Few, FloatType, Form};

/// Some or all of the steps, in the order that they apply.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Steps {
    /// Where the bias is among the inputs.
    pub bias: Option<usize>,
    /// Where the batch norm's four rows are, and its epsilon.
    pub batch_norm: Option<(usize, f32)>,
    pub activation: Activation,
}

impl Steps {
    /// Each as a pass of its own.
    fn one_by_one(self) -> Few<Self> {
        let (
            Self {
                bias,
                batch_norm,
                activation,
            },
            none,
        ) = (self, Self::default());
        let each = [
            Self { bias, ..none },
            Self { batch_norm, ..none },
            Self { activation, ..none },
        ];
        each.into_iter().filter(|step| *step != none).collect()
    }
}

/// The steps, and the output that they work on.
#[derive(Clone, Copy)]
pub struct Epilogue {
    pub steps: Steps,
    pub float: FloatType,
    /// The output as `[any, channels, run]`. A bias or a batch norm has a number for each channel.
    pub shape: [usize; 3],
}

impl Epilogue {
    fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The traffic of each pass, given the least traffic of the whole operation.
    pub fn passes(&self, form: Form, least: u64) -> Vec<u64> {
        if form == Form::Fused {
            return vec![least];
        }
        let size = self.float.dtype().size();
        let [sums, output] = [size_of::<f32>(), size].map(|size| (self.elements() * size) as u64);
        let mut passes = vec![least - output + sums];
        for step in self.steps.one_by_one() {
            let rows =
                usize::from(step.bias.is_some()) + 4 * usize::from(step.batch_norm.is_some());
            let parameters = (rows * self.shape[1] * size) as u64;
            passes[0] -= parameters;
            passes.push(2 * sums + parameters);
        }
        *passes.last_mut().expect("the product's") -= sums - output;
        passes
    }
}
