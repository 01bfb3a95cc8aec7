//! What a Rust program calls: a cache of prepared calls over the engine.

mod builder;
mod cache;
mod call;
mod corpus;
mod first_call;
mod job;
mod pipeline;
mod sequence;
mod statistics;

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::Error;
use crate::engine::Engine;
use crate::ops::Few;
use crate::path::{DeviceKind, PathError, PathKind, lock};
use crate::select::ProbeReason;
use crate::tensor::{Float, Slice, SliceMut, Tensor};
use crate::trace::span;
use crate::work::{Chain, Operation};
pub use builder::{Builder, Policy};
use cache::Cache;
use call::{Call, Runner};
pub use corpus::{Corpus, Matches};
pub use pipeline::{Event, Pipeline};
pub use sequence::{LoadedSequence, Sequence, Value};
pub use statistics::{Statistics, Tuning, VariantStatistics};

thread_local! {
    /// What an array held before its update, for as long as the update might fail.
    static BEFORE: Cell<Option<Tensor>> = const { Cell::new(None) };
}

/// Runs operations on whichever path is fastest for their size on this machine.
///
/// The first call for some work races the paths on random data, and the choice is remembered in
/// the store. The first call at each size has its answer checked. Share one runtime between threads:
/// calls on the CPU run side by side, and calls on one GPU path take turns.
pub struct Runtime {
    cache: Cache,
    engine: Mutex<Engine>,
    /// Under the manual policy: one with only the host's code, which serves while the other races.
    standby: Option<Mutex<Engine>>,
    policy: Policy,
    /// Counts the races and searches that were asked for, after each of which every call looks again.
    epoch: AtomicU64,
}

/// How a call was answered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ran {
    /// The path that computed it.
    pub path: PathKind,
    /// What kind of device that was. Only [`DeviceKind::Hardware`] is a GPU.
    pub device_kind: DeviceKind,
    /// Whether this call's answer was checked, as the first at each size is if there is a way to.
    pub checked: bool,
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

    /// Computes an operation once. Each operation's page says which slices it takes.
    ///
    /// After the first call at a size, one on the CPU allocates nothing and touches no disk. If the
    /// winner fails or is found wrong, it is demoted and the runner-up answers.
    ///
    /// # Errors
    /// If the slices do not fit the operation, if the host lacks the memory to check a first call,
    /// or if no allowed path can answer.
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

    /// As [`Runtime::run_mixed`], if all that it takes is the CPU's own work. Otherwise it does nothing.
    #[doc(hidden)]
    pub fn run_if_on_host(
        &self,
        operation: &Operation,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<Option<Ran>, Error> {
        let is_on_host = |call: &Call| {
            call.ready
                .as_ref()
                .is_some_and(|it| matches!(it.runner, Runner::Host(_)))
        };
        let is_direct = (self.cache.find(operation)?.try_lock())
            .is_ok_and(|call| self.is_ready(&call) && is_on_host(&call));
        is_direct
            .then(|| self.run_operation(operation, inputs, outputs))
            .transpose()
    }

    fn run_operation(
        &self,
        operation: &Operation,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<Ran, Error> {
        let shared = self.cache.find(operation)?;
        let mut call = lock(&shared);
        if operation.is_strided() && call.is_overrun_by(inputs, outputs) {
            let (inputs, mut outputs) = call.trim(inputs, outputs);
            drop(call);
            return self.run_operation(operation, &inputs, &mut outputs);
        }
        call.check(inputs, outputs)?;
        let _span = span!("run", call.chain.name(), shape = call.chain.shape());
        loop {
            if !self.is_ready(&call) {
                let first = self.first_call(&mut call, Some(operation), inputs, outputs);
                self.cache.note_held(operation, call.held_bytes());
                if let Some(ran) = first? {
                    return Ok(ran);
                }
            }
            let Call {
                ready: Some(ready),
                chain,
                ..
            } = &mut *call
            else {
                continue;
            };
            let (ran, start) = (ready.ran.clone(), Instant::now());
            let result = match &mut ready.runner {
                Runner::Host(host) => {
                    let (host, form) = (host.clone(), ready.selection.choice.form);
                    drop(call);
                    let run = |_: Option<Slice>, outputs: &mut [SliceMut]| {
                        host.run_step(operation, form, inputs, outputs)
                    };
                    let result = if host.custom_name().is_some() {
                        undoably(operation, outputs, run)
                    } else {
                        run(None, outputs)
                    };
                    call = lock(&shared);
                    result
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
                    result
                }
            };
            let Err(error) = result else {
                call.ready.iter_mut().for_each(|ready| ready.observe(start));
                return Ok(ran);
            };
            // Another thread may have met the same failure first.
            if call.ready.as_ref().is_some_and(|ready| ready.ran == ran) {
                self.note_failure(&mut call, error)?;
            }
        }
    }

    /// Makes sure that a choice for this work is remembered, racing the paths now if none holds.
    ///
    /// # Errors
    /// If the operation's sizes do not fit each other, or if no allowed path can do it.
    pub fn prepare(&self, operation: impl Into<Operation>) -> Result<Statistics, Error> {
        self.decide(&chain_for(operation.into())?, false)
    }

    /// Races the paths on this work now, whatever is remembered.
    ///
    /// # Errors
    /// As [`Runtime::prepare`].
    pub fn probe(&self, operation: impl Into<Operation>) -> Result<Statistics, Error> {
        self.decide(&chain_for(operation.into())?, true)
    }

    /// Every variant's result in the race that decides this work, if one does.
    pub fn statistics(&self, operation: impl Into<Operation>) -> Option<Statistics> {
        let (chain, mut engine) = (chain_for(operation.into()).ok()?, lock(&self.engine));
        let race = engine.recall(&chain).ok()?.race;
        Some(Statistics::new(engine.store().candidates(race), None))
    }

    /// Tries up to `budget` configurations of this work's kernel on each GPU path, as `gpuderby tune` does.
    /// Later races and calls at about this size use each path's winner.
    ///
    /// # Errors
    /// As [`Runtime::prepare`]. A path that cannot be tuned says why in its [`Tuning`].
    pub fn tune(
        &self,
        operation: impl Into<Operation>,
        budget: usize,
    ) -> Result<Vec<Tuning>, Error> {
        let chain = chain_for(operation.into())?;
        let paths = self.reconsider(&chain, |engine, work| {
            engine.tune(&work(), (budget, 0), |_| {})
        })?;
        Ok(paths.iter().map(Tuning::from).collect())
    }
}

fn chain_for(operation: Operation) -> Result<Chain, Error> {
    operation.check()?;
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
