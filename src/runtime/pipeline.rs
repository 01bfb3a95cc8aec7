//! Several runs of one sequence in flight.

use std::sync::{Arc, Weak};
use std::time::Instant;

use super::engine::Engine;
use super::slot::{Seat, Slot};
use super::{Error, Ran, untyped};
use crate::ops::Few;
use crate::path::PathError;
use crate::race::Flight;
use crate::store::{Choice, Journal};
use crate::tensor::{Float, Slice, SliceMut, Tensor};
use crate::trace::span;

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
    engine: &'a Engine,
    slot: &'a mut Slot,
    depth: usize,
    berths: Vec<Berth>,
}

/// A batch in flight. Dropping it gives its outputs up, and frees its place in the [`Pipeline`].
#[derive(Debug)]
#[must_use = "its outputs are lost unless it is waited for"]
pub struct Event(Arc<()>);

/// The place of one batch.
struct Berth {
    /// The event of the batch that it holds. It is free once that is gone.
    event: Weak<()>,
    /// The candidate that it was made for, and the life of that one's lane.
    maker: (Choice, Option<u64>),
    vessel: Vessel,
    ran: Ran,
    /// Names a new winner as running, until its first batch has ended.
    probation: Option<Journal>,
}

enum Vessel {
    Flight(Box<dyn Flight>),
    Computed(Vec<Tensor>),
}

impl<'a> Pipeline<'a> {
    pub(super) fn new(engine: &'a Engine, slot: &'a mut Slot, depth: usize) -> Result<Self, Error> {
        if depth == 0 {
            return Err(Error::Invalid(
                "a pipeline needs a depth of at least 1".into(),
            ));
        }
        Ok(Self {
            engine,
            slot,
            depth,
            berths: Vec::new(),
        })
    }

    /// Copies a batch's inputs, which may be reused at once, and starts it. The first call races the
    /// paths if no choice is remembered.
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
        self.slot.check_inputs(inputs)?;
        if self.berths.iter().filter(|berth| !berth.is_free()).count() == self.depth {
            return Err(Error::Invalid(format!(
                "the pipeline of depth {} is full: wait for an event, or drop one",
                self.depth
            )));
        }
        let _span = span!(
            "start",
            self.slot.chain.name(),
            shape = self.slot.chain.shape()
        );
        let is_seated = (self.slot.seat.as_ref()).is_some_and(|seat| self.engine.trusts(seat));
        let probed = if is_seated {
            None
        } else {
            self.engine.seat(self.slot)?
        };
        loop {
            let error = match self.start(inputs) {
                Ok(mut berth) => {
                    let (event, seat) = (Event(Arc::new(())), self.slot.seated());
                    seat.note_time(Instant::now());
                    (berth.event, berth.ran) = (Arc::downgrade(&event.0), seat.ran(probed));
                    berth.probation = seat.probation.take();
                    self.berths.push(berth);
                    return Ok(event);
                }
                // No room for one more batch is no fault of the winner's.
                Err(PathError::Unavailable(why)) => return Err(Error::Unavailable(why)),
                Err(error) => error,
            };
            let failed = self.slot.seated().choice.clone();
            self.engine.replace(self.slot, &failed, error)?;
        }
    }

    /// Takes a free berth of the seated candidate, or makes one, and starts a batch in it.
    fn start(&mut self, inputs: &[Slice]) -> Result<Berth, PathError> {
        let seat = self.slot.seated();
        self.berths
            .retain(|berth| !berth.is_free() || berth.is_of(seat));
        let mut berth = match self.berths.iter().position(Berth::is_free) {
            Some(index) => self.berths.remove(index),
            None => Berth::new(self.slot)?,
        };
        match &mut berth.vessel {
            Vessel::Flight(flight) => {
                flight.start_upload(inputs)?;
                // Only now, or this upload would queue behind them, and so behind their kernels.
                for earlier in self.berths.iter_mut().filter(|berth| !berth.is_free()) {
                    if let Vessel::Flight(earlier) = &mut earlier.vessel {
                        // Its own wait tries again, and reports the failure.
                        let _ = earlier.start_download();
                    }
                }
                flight.start_kernels()?;
            }
            Vessel::Computed(outputs) => {
                let mut outputs: Few<_> = outputs.iter_mut().map(Tensor::slice_mut).collect();
                let (candidate, chain) = self.slot.candidate();
                candidate.compute(chain, inputs, &mut outputs)?;
            }
        }
        Ok(berth)
    }

    /// Whether [`Pipeline::wait`] would return at once, be it with an error.
    pub fn is_ready(&mut self, event: &Event) -> bool {
        match self.find(event).map(|index| &mut self.berths[index].vessel) {
            Ok(Vessel::Flight(flight)) => flight.has_ended().unwrap_or(true),
            Ok(Vessel::Computed(_)) | Err(_) => true,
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
        self.slot.check_outputs(outputs)?;
        let index = self.find(event)?;
        let berth = &mut self.berths[index];
        let finished = match &mut berth.vessel {
            Vessel::Flight(flight) => flight.finish(outputs),
            Vessel::Computed(computed) => {
                for (output, computed) in outputs.iter_mut().zip(computed) {
                    output.bytes().copy_from_slice(computed.slice().bytes());
                }
                Ok(())
            }
        };
        (berth.event, berth.probation) = (Weak::new(), None);
        let Err(error) = finished else {
            return Ok(berth.ran.clone());
        };
        let berth = self.berths.remove(index);
        let lost = format!("{} failed with the batch in flight: {error}", berth.maker.0);
        if self
            .slot
            .seat
            .as_ref()
            .is_some_and(|seat| berth.is_of(seat))
        {
            // If nothing can take its place, the next submission says so.
            let _ = self.engine.replace(self.slot, &berth.maker.0, error);
        }
        Err(Error::Failed(lost))
    }

    fn find(&self, event: &Event) -> Result<usize, Error> {
        let holds_it = |berth: &Berth| berth.event.as_ptr() == Arc::as_ptr(&event.0);
        self.berths.iter().position(holds_it).ok_or_else(|| {
            Error::Invalid("the event has been waited for, or is another pipeline's".into())
        })
    }
}

impl Berth {
    fn new(slot: &mut Slot) -> Result<Self, PathError> {
        let (candidate, chain) = slot.candidate();
        let vessel = match candidate.flight()? {
            Some(flight) => Vessel::Flight(flight),
            None => {
                let outputs = chain.last().outputs().into_iter();
                Vessel::Computed(
                    outputs
                        .map(|it| Tensor::zeros(it.dtype, it.shape))
                        .collect(),
                )
            }
        };
        let seat = slot.seated();
        Ok(Self {
            event: Weak::new(),
            maker: (seat.choice.clone(), seat.life),
            vessel,
            ran: seat.ran(None),
            probation: None,
        })
    }

    fn is_free(&self) -> bool {
        self.event.strong_count() == 0
    }

    fn is_of(&self, seat: &Seat) -> bool {
        self.maker.0 == seat.choice && self.maker.1 == seat.life
    }
}
