//! The slow side of a runtime: all that it asks of the engine.

use std::sync::atomic::Ordering;
use std::sync::{Arc, MutexGuard, OnceLock, TryLockError};
use std::time::Instant;

use super::call::{Call, Ready, Runner};
use super::{Policy, Ran, Runtime, Statistics};
use crate::Error;
use crate::engine::{Answer, Engine};
use crate::exec::capacity;
use crate::ops::Form;
use crate::path::{PathError, lock};
use crate::select::{ProbeReason, Watch};
use crate::tensor::{Slice, SliceMut, Tensor, Trim};
use crate::work::{Chain, Operation, Work};

/// Drivers compile shaders on the calling thread, and expect the main thread's stack.
const STACK_BYTES: usize = 8 << 20;

/// Runs on threads of its own. The caller may be a rayon task: waiting in rayon would let its thread take up
/// another task that wants our locks, and the global pool may be wholly blocked on them already.
fn apart<T: Send>(task: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    let cannot =
        |error: &dyn std::fmt::Display| Error::Failed(format!("cannot start threads: {error}"));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
    let pool = pool
        .stack_size(STACK_BYTES)
        .build()
        .map_err(|error| cannot(&error))?;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || pool.install(task));
        let ended = thread.map_err(|error| cannot(&error))?.join();
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Runtime {
    /// Whether a call can go to its candidate with no word to the engine.
    #[inline]
    pub(super) fn is_ready(&self, call: &Call) -> bool {
        call.ready.as_ref().is_some_and(|ready| {
            ready.epoch == self.epoch.load(Ordering::Relaxed)
                && !(ready.is_stale && self.policy == Policy::Adaptive)
        })
    }

    /// Has the engine compute and check a call, and keeps the candidate that did. None, with nothing
    /// computed, if the candidate in use can go on. A lone `operation` has its true scale factors.
    #[cold]
    pub(super) fn first_call(
        &self,
        call: &mut Call,
        operation: Option<&Operation>,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<Option<Ran>, Error> {
        let Some((mut engine, epoch)) = self.engine_for(call) else {
            return Ok(None);
        };
        let engine = &mut *engine;
        if let Some(mut ready) = call.ready.take() {
            if let Some(decision) = ready
                .selection
                .decision
                .as_mut()
                .filter(|_| ready.has_drifted)
            {
                engine.note_drift(decision);
            }
            if engine.confirm(&mut ready.selection, &call.chain) {
                call.ready.insert(ready).renew(engine, epoch);
                return Ok(None);
            }
        }

        capacity::check(&call.chain)?;
        let _trim = Trim::after(call.chain.bytes());
        let mut work = Work {
            chain: operation.map_or_else(|| call.chain.clone(), |it| it.on_other_inputs().into()),
            inputs: inputs.iter().copied().map(Tensor::copy_of).collect(),
        };
        work.inputs.extend_from_slice(&call.resident);
        if let Some(position) = operation.and_then(|it| it.updated_input()) {
            work.inputs
                .insert(position, Tensor::copy_of(outputs[0].as_slice()));
        }
        let answer = apart(|| engine.run(&work, Some(&call.chain), false))?;
        for note in answer.results.notes() {
            engine
                .store()
                .warn(&format!("{}: {note}", call.chain.name()));
        }
        let outcome = answer.outcome();
        let host = engine.host_for(&answer.selection.choice);
        let host = host.filter(|_| call.is_one_operation());
        if let Some((host, operation)) = host.as_ref().zip(operation)
            && host.custom_name().is_none()
        {
            // This thread's scratch memory is made now, so that the next call allocates nothing.
            let _ = host.run_step(operation, answer.selection.choice.form, inputs, outputs);
        }
        for (output, values) in outputs.iter_mut().zip(&outcome.outputs) {
            output.bytes().copy_from_slice(values.slice().bytes());
        }
        let ran = Ran {
            path: outcome.path,
            device_kind: outcome.kind().expect("its path was open"),
            checked: false,
            variant: outcome.variant.as_deref().unwrap_or_default().into(),
            fused: outcome.form.map(|form| form == Form::Fused),
            probed: None,
        };
        let first = Ran {
            checked: outcome.basis.is_some(),
            probed: answer.probed,
            ..ran.clone()
        };
        let Answer {
            selection,
            candidate,
            ..
        } = answer;
        let runner = match host {
            Some(host) => Runner::Host(Arc::new(host)),
            None => Runner::Prepared(candidate.expect("the race ran on other data")),
        };
        let ready = Ready {
            selection,
            runner,
            ran,
            epoch,
            expires: None,
            watch: None,
            has_drifted: false,
            is_stale: false,
        };
        call.ready.insert(ready).renew(engine, epoch);
        Ok(Some(first))
    }

    /// The engine to ask, and the epoch of its answers. Under the manual policy another thread's race must
    /// not hold a call up, so the candidate in use goes on, or else the standby serves until the next call.
    fn engine_for(&self, call: &Call) -> Option<(MutexGuard<'_, Engine>, u64)> {
        let engine = match (self.engine.try_lock(), self.policy, &self.standby) {
            (Ok(engine), ..) => engine,
            (Err(TryLockError::WouldBlock), Policy::Manual, _) if call.ready.is_some() => {
                return None;
            }
            (Err(TryLockError::WouldBlock), _, Some(standby)) if call.is_one_operation() => {
                return Some((lock(standby), 0));
            }
            (Err(TryLockError::Poisoned(engine)), ..) => engine.into_inner(),
            (Err(TryLockError::WouldBlock), ..) => lock(&self.engine),
        };
        Some((engine, self.epoch.load(Ordering::Relaxed)))
    }

    /// Gives up the candidate in use, which has failed. The next call asks the engine for another.
    #[cold]
    pub(super) fn note_failure(&self, call: &mut Call, error: PathError) -> Result<(), Error> {
        let selection = call.ready.take().expect("a candidate has failed").selection;
        lock(&self.engine).note_failure(selection, &call.chain, error)
    }

    /// Races the work if `always`, or if no decision holds.
    pub(super) fn decide(&self, chain: &Chain, always: bool) -> Result<Statistics, Error> {
        self.reconsider(chain, |engine, work| {
            let (decision, probed) = match (engine.recall(chain), always) {
                (Ok(decision), false) => (decision, None),
                (known, _) => {
                    let stale = known.err().filter(|_| !always);
                    let reason = stale.map_or(ProbeReason::Manual, |stale| stale.reason);
                    let (results, decision) = engine.race(&work(), reason);
                    for note in results.notes() {
                        engine.store().warn(&format!("{}: {note}", chain.name()));
                    }
                    if decision.ranking.is_empty() {
                        results.error(false).map_or(Ok(()), Err)?;
                    }
                    (decision, Some(reason))
                }
            };
            Ok(Statistics::new(
                engine.store().candidates(decision.race),
                probed,
            ))
        })
    }

    /// Lets the engine measure on made-up data. Once it has, every call looks again: even a race that
    /// nobody won may have shown a candidate in use to be wrong.
    pub(super) fn reconsider<T: Send>(
        &self,
        chain: &Chain,
        measure: impl FnOnce(&mut Engine, &dyn Fn() -> Work) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        capacity::check(chain)?;
        let trim = OnceLock::new();
        let work = || {
            trim.get_or_init(|| Trim::after(chain.bytes()));
            self.epoch.fetch_add(1, Ordering::Relaxed);
            Work::random(chain.clone(), 0)
        };
        let engine = &mut *lock(&self.engine);
        apart(|| measure(engine, &work))
    }
}

impl Ready {
    /// Starts its watch and its age limit afresh, by the decision that now holds.
    fn renew(&mut self, engine: &Engine, epoch: u64) {
        let decision = self.selection.decision.as_ref();
        self.expires = decision.and_then(|it| Instant::now().checked_add(engine.time_left(it)));
        self.watch = decision.map(|it| Watch::new(it.race_time.as_secs_f64()));
        (self.epoch, self.has_drifted, self.is_stale) = (epoch, false, false);
        self.note_time(Instant::now());
    }
}
