//! What a Rust program calls.

mod builder;
mod corpus;
mod engine;
mod error;
mod job;
mod pipeline;
mod sequence;
mod slot;
mod slots;
mod statistics;

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::ops::{Chain, Few, Operation};
use crate::path::{PathError, PathKind};
use crate::select::ProbeReason;
use crate::tensor::{Float, Slice, SliceMut, Tensor};
use crate::trace::span;
pub use builder::{Builder, Policy};
pub use corpus::{Corpus, Matches};
use engine::Engine;
pub use error::Error;
pub use pipeline::{Event, Pipeline};
pub use sequence::{LoadedSequence, Sequence, Value};
use slot::{Runner, Slot};
use slots::Slots;
pub use statistics::{Statistics, VariantStatistics};

thread_local! {
    /// What an array held before its update, for as long as the update might fail.
    static BEFORE: Cell<Option<Tensor>> = const { Cell::new(None) };
}

/// Runs operations on whichever path is fastest for their size on this machine.
///
/// The first call for some work races the paths on random data, and the choice is remembered in
/// the store. Share one runtime between threads: calls on the CPU run side by side, and calls on
/// one GPU path take turns.
pub struct Runtime {
    slots: Slots,
    engine: Engine,
}

/// How a call was answered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ran {
    /// The path that computed it.
    pub path: PathKind,
    /// The kernel's configuration, or a custom variant's name.
    pub variant: Arc<str>,
    /// Whether its steps ran as one kernel, if it has several.
    pub fused: Option<bool>,
    /// Why the paths were raced first, if they were.
    pub probed: Option<ProbeReason>,
}

impl Runtime {
    /// Opens every path on the best device, with the default store.
    ///
    /// # Errors
    /// As [`Builder::open`].
    pub fn open() -> Result<Self, Error> {
        Self::builder().open()
    }

    /// Starts on a runtime with other options.
    pub fn builder() -> Builder {
        Builder::new()
    }

    fn new(engine: Engine) -> Self {
        Self {
            slots: Slots::default(),
            engine,
        }
    }

    /// Computes an operation once. Each operation's page says which slices it takes.
    ///
    /// With a remembered choice on the CPU, this allocates nothing and touches no disk. If the
    /// winner fails, it is demoted and the runner-up answers.
    ///
    /// # Errors
    /// If the slices do not fit the operation, or if no allowed path can answer.
    pub fn run<T: Float, U: Float>(
        &self,
        operation: impl Into<Operation>,
        inputs: &[&[T]],
        output: &mut [U],
    ) -> Result<Ran, Error> {
        self.run_operation(&operation.into(), &untyped(inputs), &mut [output.into()])
    }

    /// As [`Runtime::run`], for an operation with several outputs, or with arrays of several types.
    ///
    /// # Errors
    /// As [`Runtime::run`].
    pub fn run_mixed(
        &self,
        operation: impl Into<Operation>,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<Ran, Error> {
        self.run_operation(&operation.into(), inputs, outputs)
    }

    fn run_operation(
        &self,
        operation: &Operation,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<Ran, Error> {
        let shared = self.slots.find(operation)?;
        let mut slot = lock(&shared);
        if operation.is_strided() && slot.is_overrun_by(inputs, outputs) {
            let (inputs, mut outputs) = slot.trim(inputs, outputs);
            drop(slot);
            return self.run_operation(operation, &inputs, &mut outputs);
        }
        slot.check(inputs, outputs)?;
        let _span = span!("run", slot.chain.name(), shape = slot.chain.shape());
        let mut probed = None;
        if !slot
            .seat
            .as_ref()
            .is_some_and(|seat| self.engine.trusts(seat))
        {
            probed = self.engine.seat(&mut slot)?;
            self.slots.note_held(operation, slot.held_bytes());
        }
        loop {
            let Slot {
                seat: Some(seat),
                chain,
                ..
            } = &mut *slot
            else {
                // Another thread's failure left it empty.
                probed = probed.or(self.engine.seat(&mut slot)?);
                continue;
            };
            let _probation = seat.probation.take();
            let (ran, start) = (seat.ran(probed), Instant::now());
            let failure = match &mut seat.runner {
                Runner::Host(host) => {
                    let (host, form) = (host.clone(), seat.choice.form);
                    drop(slot);
                    let run = |_: Option<Slice>, outputs: &mut [SliceMut]| {
                        host.run_step(operation, form, inputs, outputs)
                    };
                    let result = if host.custom_name().is_some() {
                        undoably(operation, outputs, run)
                    } else {
                        run(None, outputs)
                    };
                    slot = lock(&shared);
                    result.err().map(|error| (host.choice(), error))
                }
                Runner::Prepared(candidate) => {
                    let archetype =
                        std::mem::replace(&mut chain.steps[0].operation, operation.clone());
                    let result = undoably(operation, outputs, |before, outputs| {
                        let mut all = Few::from_slice(inputs);
                        if let Some((position, before)) = operation.updated_input().zip(before) {
                            all.insert(position, before);
                        }
                        candidate.compute(chain, &all, outputs)
                    });
                    chain.steps[0].operation = archetype;
                    result.err().map(|error| (seat.choice.clone(), error))
                }
            };
            let Some((choice, error)) = failure else {
                slot.seat.iter_mut().for_each(|seat| seat.observe(start));
                return Ok(ran);
            };
            self.engine.replace(&mut slot, &choice, error)?;
        }
    }

    /// Makes sure that a choice for this work is remembered, racing the paths now if none holds.
    ///
    /// # Errors
    /// If the operation's sizes do not fit each other, or if no allowed path can do it.
    pub fn prepare(&self, operation: impl Into<Operation>) -> Result<Statistics, Error> {
        self.engine.prepare(&chain_for(operation.into())?, false)
    }

    /// Races the paths on this work now, whatever is remembered.
    ///
    /// # Errors
    /// As [`Runtime::prepare`].
    pub fn probe(&self, operation: impl Into<Operation>) -> Result<Statistics, Error> {
        self.engine.prepare(&chain_for(operation.into())?, true)
    }

    /// Every variant's result in the race that decides this work, if one does.
    pub fn statistics(&self, operation: impl Into<Operation>) -> Option<Statistics> {
        self.engine.statistics(&chain_for(operation.into()).ok()?)
    }
}

fn chain_for(operation: Operation) -> Result<Chain, Error> {
    operation.check().map_err(Error::Invalid)?;
    Ok(operation.archetype().into())
}

#[inline]
fn untyped<'a, T: Float>(slices: &[&'a [T]]) -> Few<Slice<'a>> {
    slices.iter().map(|&slice| slice.into()).collect()
}

/// Gives `attempt` a copy of an output that is updated in place, and puts it back on failure.
fn undoably(
    operation: &Operation,
    outputs: &mut [SliceMut],
    attempt: impl FnOnce(Option<Slice>, &mut [SliceMut]) -> Result<(), PathError>,
) -> Result<(), PathError> {
    if operation.updated_input().is_none() {
        return attempt(None, outputs);
    }
    let (dtype, length) = (outputs[0].as_slice().dtype(), outputs[0].as_slice().len());
    let holds_it = |room: &Tensor| room.dtype() == dtype && room.slice().len() >= length;
    let mut room =
        (BEFORE.take().filter(holds_it)).unwrap_or_else(|| Tensor::zeros(dtype, [length].into()));
    let mut before = room.slice_mut().truncated(length);
    before.bytes().copy_from_slice(outputs[0].bytes());
    let result = attempt(Some(before.as_slice()), outputs)
        .inspect_err(|_| outputs[0].bytes().copy_from_slice(before.bytes()));
    BEFORE.set(Some(room));
    result
}

/// A panic elsewhere leaves nothing here half-made that a call could trip on.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
