//! A chain that is ready to run on the host, with its inputs and its guarded outputs.

use std::time::{Duration, Instant};

use super::HostContext;
use crate::exec::context::{Candidate, Outputs, Sample, Setup, last_run};
use crate::exec::poison::{GUARD_ELEMENTS, is_all_poison, poison};
use crate::ops::cpu::threads;
use crate::ops::{Array, Few, Form};
use crate::path::PathError;
use crate::tensor::{Slice, SliceMut, Tensor, let_go};
use crate::trace::CpuWork;
use crate::work::{Chain, Operation};

pub struct HostCandidate {
    host: HostContext,
    chain: Chain,
    setup: Setup,
    form: Option<Form>,
    inputs: Vec<Tensor>,
    /// Each step's, followed by a guard. Empty until they are needed, and once they are handed over.
    outputs: Vec<Tensor>,
    /// How many of them each step has.
    output_counts: Vec<usize>,
}

/// Poisoned, but for what an updated input is about to be copied over.
fn guarded_outputs(operation: &Operation) -> impl Iterator<Item = Tensor> {
    let guarded = |(position, array): (usize, Array)| {
        let length = array.shape.elements();
        let mut output = Tensor::zeros(array.dtype, [length + GUARD_ELEMENTS].into());
        let spared =
            usize::from(position == 0 && operation.updated_input().is_some()) * array.bytes();
        poison(SliceMut::from_bytes(
            array.dtype,
            &mut output.slice_mut().bytes()[spared..],
        ));
        output
    };
    operation.outputs().into_iter().enumerate().map(guarded)
}

/// A large copy into fresh pages mostly waits for the kernel to clear them, which threads can share.
fn copy(from: &[u8], to: &mut [u8]) {
    const PIECE_BYTES: usize = 4 << 20;
    threads::share(to.chunks_mut(PIECE_BYTES).enumerate(), |(number, to)| {
        let own = number * PIECE_BYTES..number * PIECE_BYTES + to.len();
        to.copy_from_slice(&from[own.clone()]);
        let_go(from, own);
    });
}

/// An output's own elements, and its guard.
fn split_guard(output: &Tensor) -> (Slice<'_>, Slice<'_>) {
    let values = output.slice();
    values.split_at(values.len() - GUARD_ELEMENTS)
}

fn unguarded(output: &mut Tensor) -> SliceMut<'_> {
    let length = split_guard(output).0.len();
    output.slice_mut().truncated(length)
}

impl HostCandidate {
    pub fn new(host: HostContext, chain: &Chain, variant: String, form: Option<Form>) -> Self {
        let steps = chain.steps.iter();
        Self {
            host,
            chain: chain.clone(),
            setup: Setup {
                variant,
                ..Setup::default()
            },
            form,
            inputs: Vec::new(),
            outputs: Vec::new(),
            output_counts: steps.map(|it| it.operation.outputs().len()).collect(),
        }
    }

    fn make_outputs(&mut self) {
        if self.outputs.is_empty() {
            let steps = self.chain.steps.iter().map(|it| &it.operation);
            self.outputs = steps.flat_map(guarded_outputs).collect();
        }
    }

    fn overrun(&self) -> Option<String> {
        let mut named = self.outputs.iter().zip(self.chain.outputs());
        let found = named.find(|(output, _)| !is_all_poison(split_guard(output).1));
        found.map(|(_, array)| array.name.into_owned())
    }

    /// Runs a chain on `passing` inputs and then the uploaded ones, with the last outputs going to
    /// `last` if there are any. Gives the time that was spent on a copy which a real call does not need.
    fn run_chain(
        &mut self,
        chain: Option<&Chain>,
        passing: &[Slice],
        mut last: Option<&mut [SliceMut]>,
    ) -> Result<Duration, PathError> {
        self.make_outputs();
        let chain = chain.unwrap_or(&self.chain);
        if passing.len().max(self.inputs.len()) < chain.inputs {
            return Err(PathError::Failed(
                "the inputs have not been uploaded".into(),
            ));
        }
        // A race reports its runs together, so that a profiler is in none of its timings.
        let run_step = match last {
            Some(_) => HostContext::run_step,
            None => HostContext::run_unreported,
        };
        let (mut needless, mut written) = (Duration::ZERO, 0);
        for (index, (step, &count)) in chain.steps.iter().zip(&self.output_counts).enumerate() {
            let (earlier, later) = self.outputs.split_at_mut(written);
            written += count;
            let array = |&read: &usize| match read.checked_sub(chain.inputs) {
                Some(output) => split_guard(&earlier[output]).0,
                None => (passing.get(read).copied()).unwrap_or_else(|| self.inputs[read].slice()),
            };
            let mut inputs: Few<_> = step.reads.iter().map(array).collect();
            let mut run = |outputs: &mut [SliceMut]| {
                if let Some(position) = step.operation.updated_input() {
                    let start = Instant::now();
                    self.host
                        .on_threads(|| copy(inputs.remove(position).bytes(), outputs[0].bytes()));
                    // Alone, the operation would work in place.
                    if chain.steps.len() == 1 {
                        needless = start.elapsed();
                    }
                }
                run_step(&self.host, &step.operation, self.form, &inputs, outputs)
            };
            match last.take_if(|_| index + 1 == chain.steps.len()) {
                Some(outputs) => run(outputs)?,
                None => run(&mut Few::from_iter(
                    later[..count].iter_mut().map(unguarded),
                ))?,
            }
        }
        Ok(needless)
    }
}

impl Candidate for HostCandidate {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn upload(&mut self, inputs: &[Slice]) -> Result<(), PathError> {
        self.inputs = inputs.iter().copied().map(Tensor::keeping).collect();
        self.outputs
            .iter_mut()
            .map(Tensor::slice_mut)
            .for_each(poison);
        self.make_outputs();
        Ok(())
    }

    fn run(&mut self, lead_in: Duration) -> Result<Sample, PathError> {
        let (work, mut runs) = (CpuWork::begin(), 0);
        let sample = last_run(lead_in, || {
            runs += 1;
            let start = Instant::now();
            let needless = self.run_chain(None, &[], None)?;
            Ok(Sample {
                host: start.elapsed().saturating_sub(needless),
                ..Sample::default()
            })
        })?;
        if let Some(work) = work {
            self.host.report(work, self.chain.name(), runs);
        }
        Ok(sample)
    }

    fn download(&mut self) -> Result<Outputs, PathError> {
        let copy = |output| Tensor::copy_of(split_guard(output).0);
        Ok(Outputs {
            arrays: self.outputs.iter().map(copy).collect(),
            overrun: self.overrun(),
        })
    }

    fn hand_over(&mut self) -> Result<Outputs, PathError> {
        let unguarded = |output: Tensor| {
            let length = split_guard(&output).0.len();
            output.truncated(length)
        };
        Ok(Outputs {
            overrun: self.overrun(),
            arrays: self.outputs.drain(..).map(unguarded).collect(),
        })
    }

    fn compute(
        &mut self,
        chain: &Chain,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<(), PathError> {
        self.run_chain(Some(chain), inputs, Some(outputs)).map(drop)
    }
}
