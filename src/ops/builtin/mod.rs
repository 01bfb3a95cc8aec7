//! The built-in operations, a folder each, and the parts that several of them are made of.

mod activation;
pub(crate) mod arguments;
mod axpy;
mod conv2d;
mod distances;
mod dot;
mod epilogue;
mod gemm;
mod gemv;
mod map;
mod normalize;
mod nrm2;
mod quantize;
mod rescale;
mod scal;
mod scale;
mod search;
mod sums;
mod vector;

use super::{Config, FloatType, Form, Judge, Op, RequestError};
use crate::kernel::Shader;
use crate::tensor::{Slice, SliceMut, Tensor};
pub use activation::Activation;
use arguments::Arguments;
pub use axpy::Axpy;
pub use conv2d::{Axis, Conv2d};
pub use distances::{Distances, Metric};
pub use dot::Dot;
pub use gemm::Gemm;
pub use gemv::Gemv;
pub use map::{Expr, ExprError, Map};
pub use normalize::Normalize;
pub use nrm2::Nrm2;
pub use quantize::Quantize;
pub use scal::Scal;
pub use search::Search;

/// What a built-in operation has beyond a job: a request to read, code for the CPU, and a reference.
pub trait Builtin: Op + Clone {
    /// Small work with ragged edges, as the words after its name in a request. The tests run it on every
    /// generation, where it must reach each prebuilt kernel. Mesa's drivers run the first in each type.
    const TEST_CASES: &[&str];

    /// The operation that a request describes.
    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError>;
    /// What `scripts/build-shaders` compiles ahead of time: all that it picks on an AMD GPU.
    fn prebuilt() -> Vec<Shader>;

    /// Refuses what is wrong with it apart from its type and the size of its arrays. It allocates only to refuse.
    fn check_parameters(&self) -> Result<(), RequestError> {
        Ok(())
    }
    /// The type that it computes in, once it has been checked.
    #[inline]
    fn float(&self) -> FloatType {
        FloatType::of(self.element_type())
    }
    /// The same, with scale factors replaced by typical ones. It does not allocate.
    fn archetype(&self) -> Self {
        self.clone()
    }
    /// Some of its sizes, by which a runtime finds it quickly. Equal archetypes give equal ones.
    fn key_sizes(&self) -> [usize; 4];
    /// Whether it skips elements of its arrays, so that a caller's slices may run on past them.
    fn is_strided(&self) -> bool {
        false
    }

    /// Computes it on the current [threads](super::cpu::threads). The updated input is left out of
    /// `inputs`: the first output holds it to begin with.
    fn run_on_cpu(&self, form: Form, inputs: &[Slice], outputs: &mut [SliceMut]);
    /// Other methods that every race tries on the CPU.
    fn cpu_rivals(&self) -> Vec<Config> {
        Vec::new()
    }
    /// As [`Builtin::run_on_cpu`], by a rival of this work or of some that is near it in size.
    fn run_rival_on_cpu(
        &self,
        _rival: &Config,
        form: Form,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) {
        self.run_on_cpu(form, inputs, outputs);
    }
    /// Work of the same shapes on made-up values, which shows mistakes that a rounding bound could hide.
    fn test_inputs(&self) -> Vec<TestInput>;
}

/// Made-up inputs of a built-in operation, and what the answer to them must satisfy.
pub struct TestInput {
    pub(crate) op: Box<dyn Op>,
    pub(crate) inputs: Vec<Tensor>,
    pub(crate) judge: Box<dyn Judge>,
}

impl TestInput {
    fn new(op: impl Builtin, inputs: Vec<Tensor>, judge: Box<dyn Judge>) -> Self {
        let op = Box::new(op);
        Self { op, inputs, judge }
    }
}
