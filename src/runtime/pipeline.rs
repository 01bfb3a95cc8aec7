//! Several runs of one sequence in flight.

use std::sync::{Arc, Weak};
use std::time::Instant;

use super::call::{Call, Ready};
use super::{Ran, Runtime, untyped};
use crate::Error;
use crate::exec::Flight;
use crate::ops::Few;
use crate::path::PathError;
use crate::tensor::{Float, Slice, SliceMut, Tensor};
use crate::trace::span;
use crate::work::Choice;

/// Runs a [`LoadedSequence`](crate::LoadedSequence) without waiting for it, so that the next batch
/// is uploaded, and the last one read, while this one computes.
///
/// ```
/// use gpuderby::{Axpy, PathKind, Runtime, Sequence};
///
/// let mut sequence = Sequence::new();
/// let (x, y) = (sequence.input(2), sequence.resident([10.0, 20.0]));
/// sequence.push(Axpy::new(2, 3.0), &[x, y])?;
/// let runtime = Runtime::builder().paths(&[PathKind::Cpu]).without_store().open()?;
/// let mut loaded = runtime.load(sequence)?;
///
/// let mut pipeline = loaded.pipeline(2)?;
/// let first = pipeline.submit(&[&[1.0, 1.0]])?;
/// let second = pipeline.submit(&[&[2.0, 2.0]])?;
/// let mut sums = [0.0; 2];
/// pipeline.wait(&first, &mut sums)?;
/// assert_eq!(sums, [13.0, 23.0]);
/// pipeline.wait(&second, &mut sums)?;
/// assert_eq!(sums, [16.0, 26.0]);
/// # Ok::<(), gpuderby::Error>(())
/// ```
///
/// Where the CPU wins, which needs no transfers, a batch is computed as it is submitted.
pub struct Pipeline<'a> {
    runtime: &'a Runtime,
    call: &'a mut Call,
    depth: usize,
    slots: Vec<Slot>,
}

/// A batch in flight. Dropping it gives its outputs up, and frees its place in the [`Pipeline`].
#[derive(Debug)]
#[must_use = "its outputs are lost unless it is waited for"]
pub struct Event(Arc<()>);

/// The place of one batch.
struct Slot {
    /// The event of the batch that it holds. It is free once that is gone.
    event: Weak<()>,
    /// The candidate that it was made for, and the generation of that one's path.
    maker: (Choice, Option<u64>),
    batch: Batch,
    ran: Ran,
}

enum Batch {
    Flight(Box<dyn Flight>),
    Computed(Vec<Tensor>),
}

impl<'a> Pipeline<'a> {
    pub(super) fn new(
        runtime: &'a Runtime,
        call: &'a mut Call,
        depth: usize,
    ) -> Result<Self, Error> {
        if depth == 0 {
            return Err(Error::Invalid(
                "a pipeline needs a depth of at least 1".into(),
            ));
        }
        Ok(Self {
            runtime,
            call,
            depth,
            slots: Vec::new(),
        })
    }

    /// Copies a batch's inputs, which may be reused at once, and starts it. The first call races the
    /// paths if no choice is remembered, and waits until the winner has been checked on this batch.
    ///
    /// # Errors
    /// As [`Runtime::run`](crate::Runtime::run), and [`Error::Invalid`] if the pipeline is full.
    pub fn submit<T: Float>(&mut self, inputs: &[&[T]]) -> Result<Event, Error> {
        self.submit_mixed(&untyped(inputs))
    }

    /// As [`Pipeline::submit`], with arrays of several types.
    ///
    /// # Errors
    /// As [`Pipeline::submit`].
    pub fn submit_mixed(&mut self, inputs: &[Slice]) -> Result<Event, Error> {
        self.call.check_inputs(inputs)?;
        if self.slots.iter().filter(|slot| !slot.is_free()).count() == self.depth {
            return Err(Error::Invalid(format!(
                "the pipeline of depth {} is full: wait for an event, or drop one",
                self.depth
            )));
        }
        let _span = span!(
            "start",
            self.call.chain.name(),
            shape = self.call.chain.shape()
        );
        let mut probed = None;
        loop {
            if !self.runtime.is_ready(self.call) {
                let first = self.runtime.first_call(self.call, None, inputs, &mut [])?;
                probed = probed.or(first.and_then(|ran| ran.probed));
            }
            match self.start(inputs) {
                Ok(mut slot) => {
                    let (event, ready) = (Event(Arc::new(())), self.call.in_use());
                    ready.note_time(Instant::now());
                    slot.event = Arc::downgrade(&event.0);
                    slot.ran = Ran {
                        probed,
                        ..ready.ran.clone()
                    };
                    self.slots.push(slot);
                    return Ok(event);
                }
                // No room for one more batch is no fault of the winner's.
                Err(PathError::Unavailable(why)) => return Err(Error::Unavailable(why)),
                Err(error) => self.runtime.note_failure(self.call, error)?,
            }
        }
    }

    /// Takes a free slot of the candidate in use, or makes one, and starts a batch in it.
    fn start(&mut self, inputs: &[Slice]) -> Result<Slot, PathError> {
        let ready = self.call.in_use();
        self.slots
            .retain(|slot| !slot.is_free() || slot.is_of(ready));
        let mut slot = match self.slots.iter().position(Slot::is_free) {
            Some(index) => self.slots.remove(index),
            None => Slot::new(self.call)?,
        };
        match &mut slot.batch {
            Batch::Flight(flight) => {
                flight.start_upload(inputs)?;
                // Only now, or this upload would queue behind them, and so behind their kernels.
                for earlier in self.slots.iter_mut().filter(|slot| !slot.is_free()) {
                    if let Batch::Flight(earlier) = &mut earlier.batch {
                        // Its own wait tries again, and reports the failure.
                        let _ = earlier.start_download();
                    }
                }
                flight.start_kernels()?;
            }
            Batch::Computed(outputs) => {
                let mut outputs: Few<_> = outputs.iter_mut().map(Tensor::slice_mut).collect();
                let (candidate, chain) = self.call.candidate();
                candidate.compute(chain, inputs, &mut outputs)?;
            }
        }
        Ok(slot)
    }

    /// Whether [`Pipeline::wait`] would return at once, be it with an error.
    pub fn is_ready(&mut self, event: &Event) -> bool {
        match self.find(event).map(|index| &mut self.slots[index].batch) {
            Ok(Batch::Flight(flight)) => flight.has_ended().unwrap_or(true),
            Ok(Batch::Computed(_)) | Err(_) => true,
        }
    }

    /// Waits for a batch, and copies its output back. Batches may be waited for in any order.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the slice does not fit, or if the event is not in flight here.
    /// [`Error::Failed`] if the winner failed. It is then demoted, and the batch is lost: submit
    /// it again, and the runner-up takes it.
    pub fn wait<U: Float>(&mut self, event: &Event, output: &mut [U]) -> Result<Ran, Error> {
        self.wait_mixed(event, &mut [output.into()])
    }

    /// As [`Pipeline::wait`], with several outputs, or with arrays of several types.
    ///
    /// # Errors
    /// As [`Pipeline::wait`].
    pub fn wait_mixed(&mut self, event: &Event, outputs: &mut [SliceMut]) -> Result<Ran, Error> {
        self.call.check_outputs(outputs)?;
        let index = self.find(event)?;
        let slot = &mut self.slots[index];
        let finished = match &mut slot.batch {
            Batch::Flight(flight) => flight.finish(outputs),
            Batch::Computed(computed) => {
                for (output, computed) in outputs.iter_mut().zip(computed) {
                    output.bytes().copy_from_slice(computed.slice().bytes());
                }
                Ok(())
            }
        };
        slot.event = Weak::new();
        let Err(error) = finished else {
            return Ok(slot.ran.clone());
        };
        let slot = self.slots.remove(index);
        let lost = format!("{} failed with the batch in flight: {error}", slot.maker.0);
        if self
            .call
            .ready
            .as_ref()
            .is_some_and(|ready| slot.is_of(ready))
        {
            // If nothing can take its place, the next submission says so.
            let _ = self.runtime.note_failure(self.call, error);
        }
        Err(Error::Failed(lost))
    }

    fn find(&self, event: &Event) -> Result<usize, Error> {
        let holds_it = |slot: &Slot| slot.event.as_ptr() == Arc::as_ptr(&event.0);
        self.slots.iter().position(holds_it).ok_or_else(|| {
            Error::Invalid("the event has been waited for, or is another pipeline's".into())
        })
    }
}

impl Slot {
    fn new(call: &mut Call) -> Result<Self, PathError> {
        let (candidate, chain) = call.candidate();
        let batch = match candidate.flight(chain)? {
            Some(flight) => Batch::Flight(flight),
            None => {
                let outputs = chain.last().outputs().into_iter();
                Batch::Computed(
                    outputs
                        .map(|it| Tensor::zeros(it.dtype, it.shape))
                        .collect(),
                )
            }
        };
        let ready = call.in_use();
        Ok(Self {
            event: Weak::new(),
            maker: (ready.selection.choice.clone(), ready.selection.generation),
            batch,
            ran: ready.ran.clone(),
        })
    }

    fn is_free(&self) -> bool {
        self.event.strong_count() == 0
    }

    fn is_of(&self, ready: &Ready) -> bool {
        self.maker.0 == ready.selection.choice && self.maker.1 == ready.selection.generation
    }
}
