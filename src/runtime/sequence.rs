//! Several operations that are raced, placed and submitted as one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use super::call::Call;
use super::{Pipeline, Ran, Runtime, Statistics, untyped};
use crate::Error;
use crate::tensor::{DType, Element, Float, Slice, SliceMut, Tensor, slices};
use crate::trace::span;
use crate::work::{Chain, Operation, Step, Work};

/// Operations that feed each other. All of them run on one path, so nothing is copied between them.
///
/// ```
/// use gpuderby::{Gemm, PathKind, Runtime, Sequence};
///
/// let mut layers = Sequence::new();
/// let x = layers.input(2);
/// let swap = layers.resident(vec![0.0, 1.0, 1.0, 0.0]);
/// let sum = layers.resident(vec![10.0, 1.0]);
/// let hidden = layers.push(Gemm::new(1, 2, 2), &[x, swap])?;
/// layers.push(Gemm::new(1, 1, 2), &[hidden, sum])?;
///
/// let runtime = Runtime::builder().paths(&[PathKind::Cpu]).without_store().open()?;
/// let mut y = [0.0];
/// runtime.load(layers)?.run(&[&[3.0, 4.0]], &mut y)?;
/// assert_eq!(y, [43.0]);
/// # Ok::<(), gpuderby::Error>(())
/// ```
#[derive(Debug)]
pub struct Sequence {
    id: u64,
    arrays: Vec<Source>,
    /// Their `reads` are indices into `arrays`.
    steps: Vec<Step>,
}

/// An array of a [`Sequence`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    sequence: u64,
    index: usize,
    dtype: DType,
    elements: usize,
}

#[derive(Debug)]
enum Source {
    Input,
    Resident(Tensor),
    Step,
}

impl Default for Sequence {
    fn default() -> Self {
        Self::new()
    }
}

impl Sequence {
    /// An empty sequence.
    pub fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            arrays: Vec::new(),
            steps: Vec::new(),
        }
    }

    /// An array of `f32` that every run passes anew. Runs take them in the order in which they were added.
    pub fn input(&mut self, elements: usize) -> Value {
        self.input_of(DType::F32, elements)
    }

    /// The same, of another type.
    pub fn input_of(&mut self, dtype: DType, elements: usize) -> Value {
        self.add(Source::Input, dtype, elements)
    }

    /// An array that is copied to the winning path once and stays there, such as a layer's weights.
    pub fn resident<T: Float>(&mut self, values: impl Into<Vec<T>>) -> Value {
        self.resident_of(values)
    }

    /// The same, of any type.
    pub fn resident_of<T: Element>(&mut self, values: impl Into<Vec<T>>) -> Value {
        let values = values.into();
        let elements = values.len();
        let values = Tensor::new([elements].into(), values);
        self.add(Source::Resident(values), T::DTYPE, elements)
    }

    /// Adds an operation and returns its first output. The last one's outputs are the sequence's.
    ///
    /// Nothing is updated in place here, so `reads` also names `y` after `x` for an
    /// [`Axpy`](crate::Axpy), and `c` after `b` for a [`Gemm`](crate::Gemm) whose `beta` is not 0.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the arrays are not the ones that the operation needs.
    pub fn push(
        &mut self,
        operation: impl Into<Operation>,
        reads: &[Value],
    ) -> Result<Value, Error> {
        Ok(self.push_many(operation, reads)?[0])
    }

    /// As [`Sequence::push`], but returns every output.
    ///
    /// # Errors
    /// As [`Sequence::push`].
    pub fn push_many(
        &mut self,
        operation: impl Into<Operation>,
        reads: &[Value],
    ) -> Result<Vec<Value>, Error> {
        let (operation, step) = (operation.into(), self.steps.len());
        let refusal = |why: String| Error::Invalid(format!("step {step}: {why}"));
        operation.check().map_err(|why| refusal(why.0))?;
        let operation = operation.on_other_inputs();
        let inputs = operation.inputs();
        if inputs.len() != reads.len() {
            let names: Vec<_> = inputs.iter().map(|input| &*input.name).collect();
            return Err(refusal(format!(
                "{} reads [{}], but was given {}",
                operation.name(),
                names.join(", "),
                reads.len()
            )));
        }
        for (input, read) in inputs.iter().zip(reads) {
            let (name, shape) = (&input.name, &input.shape);
            if read.sequence != self.id {
                return Err(refusal(format!("{name} belongs to another sequence")));
            } else if read.dtype != input.dtype {
                return Err(refusal(format!(
                    "{name} is {}, but was given {}",
                    input.dtype, read.dtype
                )));
            } else if read.elements != shape.elements() {
                return Err(refusal(format!(
                    "{name} is {shape}, but was given {} elements",
                    read.elements
                )));
            }
        }
        let outputs = operation.outputs().into_iter();
        self.steps.push(Step {
            operation,
            reads: reads.iter().map(|read| read.index).collect(),
        });
        Ok(outputs
            .map(|array| self.add(Source::Step, array.dtype, array.shape.elements()))
            .collect())
    }

    fn add(&mut self, source: Source, dtype: DType, elements: usize) -> Value {
        self.arrays.push(source);
        Value {
            sequence: self.id,
            index: self.arrays.len() - 1,
            dtype,
            elements,
        }
    }

    /// Puts the arrays in a chain's order: passing inputs, resident ones, outputs.
    fn into_call(mut self) -> Result<Call, Error> {
        if self.steps.is_empty() {
            return Err(Error::Invalid("the sequence has no step".into()));
        }
        let is_read = |index| self.steps.iter().any(|step| step.reads.contains(&index));
        if let Some(unread) = (0..self.arrays.len())
            .find(|&index| !matches!(self.arrays[index], Source::Step) && !is_read(index))
        {
            return Err(Error::Invalid(format!(
                "no step reads the array that was added as number {unread}"
            )));
        }
        let mut order: Vec<usize> = (0..self.arrays.len()).collect();
        order.sort_by_key(|&index| match self.arrays[index] {
            Source::Input => 0,
            Source::Resident(_) => 1,
            Source::Step => 2,
        });
        let mut places = vec![0; order.len()];
        order
            .into_iter()
            .enumerate()
            .for_each(|(place, index)| places[index] = place);
        self.steps
            .iter_mut()
            .flat_map(|step| &mut step.reads)
            .for_each(|read| *read = places[*read]);

        let is_input = |source: &&Source| !matches!(source, Source::Step);
        let inputs = self.arrays.iter().filter(is_input).count();
        let resident = Vec::from_iter(self.arrays.into_iter().filter_map(|source| match source {
            Source::Resident(values) => Some(values),
            Source::Input | Source::Step => None,
        }));
        Ok(Call::for_sequence(
            Chain {
                inputs,
                resident: resident.len(),
                steps: self.steps,
            },
            resident,
        ))
    }
}

/// A [`Sequence`] with its arrays on the winning path, and its dispatches recorded there.
pub struct LoadedSequence<'a> {
    runtime: &'a Runtime,
    call: Call,
}

impl Runtime {
    /// Takes a sequence over. It is raced as a whole by its first run, or by
    /// [`LoadedSequence::prepare`], unless a choice for it is remembered.
    ///
    /// # Errors
    /// [`Error::Invalid`] if it has no step, or an array that no step reads.
    pub fn load(&self, sequence: Sequence) -> Result<LoadedSequence<'_>, Error> {
        Ok(LoadedSequence {
            runtime: self,
            call: sequence.into_call()?,
        })
    }
}

impl LoadedSequence<'_> {
    /// As [`Runtime::prepare`], and also moves the resident arrays to the winner.
    ///
    /// # Errors
    /// If no allowed path can run the sequence.
    pub fn prepare(&mut self) -> Result<Statistics, Error> {
        let (runtime, call) = (self.runtime, &mut self.call);
        let statistics = runtime.decide(&call.chain, false)?;
        if !runtime.is_ready(call) {
            let passing =
                Work::random_inputs(&call.chain, 0).take(call.chain.inputs - call.chain.resident);
            runtime.first_call(call, None, &slices(&Vec::from_iter(passing)), &mut [])?;
        }
        Ok(statistics)
    }

    /// Copies the inputs in, replays every step in one submission, and copies the last output back.
    /// Only work too long for a GPU's watchdog takes more submissions.
    ///
    /// # Errors
    /// As [`Runtime::run`].
    pub fn run<T: Float, U: Float>(
        &mut self,
        inputs: &[&[T]],
        output: &mut [U],
    ) -> Result<Ran, Error> {
        self.run_mixed(&untyped(inputs), &mut [output.into()])
    }

    /// As [`LoadedSequence::run`], with several outputs, or with arrays of several types.
    ///
    /// # Errors
    /// As [`Runtime::run`].
    pub fn run_mixed(&mut self, inputs: &[Slice], outputs: &mut [SliceMut]) -> Result<Ran, Error> {
        let (runtime, call) = (self.runtime, &mut self.call);
        call.check(inputs, outputs)?;
        let _span = span!("run", call.chain.name(), shape = call.chain.shape());
        loop {
            if !runtime.is_ready(call)
                && let Some(ran) = runtime.first_call(call, None, inputs, outputs)?
            {
                return Ok(ran);
            }
            let (start, (candidate, chain)) = (Instant::now(), call.candidate());
            let Err(error) = candidate.compute(chain, inputs, outputs) else {
                call.in_use().observe(start);
                return Ok(call.in_use().ran.clone());
            };
            runtime.note_failure(call, error)?;
        }
    }

    /// A way to have up to `depth` runs in flight. Two or three keep a GPU busy, and each has its
    /// own copy of the inputs and the outputs there.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `depth` is 0.
    pub fn pipeline(&mut self, depth: usize) -> Result<Pipeline<'_>, Error> {
        Pipeline::new(self.runtime, &mut self.call, depth)
    }
}
