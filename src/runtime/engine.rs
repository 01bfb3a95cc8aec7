//! The slow side of a runtime: recalling, racing, and replacing a winner that fails.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::Instant;

use super::builder::host_for;
use super::slot::{Runner, Seat, Slot};
use super::{Error, Policy, Statistics, lock};
use crate::ops::{Chain, Fusion, Work};
use crate::path::PathError;
use crate::race::{Field, HostLane, Outcome, Protocol};
use crate::select::{ProbeReason, Watch};
use crate::store::{Choice, Decision, Variant};
use crate::tensor::{Slice, Tensor};

/// Drivers compile shaders on the calling thread, and expect the main thread's stack.
const RACE_STACK_BYTES: usize = 8 << 20;

pub(super) struct Engine {
    field: Mutex<Field>,
    protocol: Protocol,
    pub policy: Policy,
    hosts: Vec<Arc<HostLane>>,
    /// What runs under the manual policy until something is known.
    fallback: Choice,
    fusion: Fusion,
    /// Counts the races that were asked for, after each of which every slot looks again.
    epoch: AtomicU64,
}

impl Engine {
    pub fn new(
        field: Field,
        protocol: Protocol,
        policy: Policy,
        hosts: Vec<Arc<HostLane>>,
        fallback: Choice,
    ) -> Self {
        Self {
            fusion: field.fusion(),
            field: Mutex::new(field),
            protocol,
            policy,
            hosts,
            fallback,
            epoch: AtomicU64::new(1),
        }
    }

    /// Races the work if `always`, or if no decision holds.
    pub fn prepare(&self, chain: &Chain, always: bool) -> Result<Statistics, Error> {
        let mut field = lock(&self.field);
        let (decision, probed) = match field.recall(chain, &self.protocol) {
            Ok(decision) if !always => (decision, None),
            known => {
                let reason = known
                    .err()
                    .filter(|_| !always)
                    .map_or(ProbeReason::Manual, |doubt| doubt.reason);
                let decision = self.race(&mut field, chain, reason);
                // Even a race that nobody won may have shown a seated candidate to be wrong.
                self.epoch.fetch_add(1, Ordering::Relaxed);
                (decision?, Some(reason))
            }
        };
        Ok(Statistics::new(
            field.store().candidates(decision.race),
            probed,
        ))
    }

    pub fn statistics(&self, chain: &Chain) -> Option<Statistics> {
        let mut field = lock(&self.field);
        let decision = field.recall(chain, &self.protocol).ok()?;
        Some(Statistics::new(
            field.store().candidates(decision.race),
            None,
        ))
    }

    /// On random data, so the caller's arrays are never touched.
    fn race(
        &self,
        field: &mut Field,
        chain: &Chain,
        reason: ProbeReason,
    ) -> Result<Decision, Error> {
        let cannot_start =
            |error: &dyn std::fmt::Display| Error::Failed(format!("cannot start threads: {error}"));
        // The caller may be a rayon task. Waiting in rayon would let its thread take up another task
        // that wants our locks, and the global pool may be wholly blocked on them already.
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(rayon::current_num_threads())
            .stack_size(RACE_STACK_BYTES);
        let pool = pool.build().map_err(|error| cannot_start(&error))?;
        let race = || {
            pool.install(|| {
                field.race(
                    &Work::random(chain.clone(), 0),
                    &self.protocol,
                    reason,
                    |_| {},
                )
            })
        };
        let (results, decision) = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new()
                .spawn_scoped(scope, race)
                .map_err(|error| cannot_start(&error))?;
            Ok::<_, Error>(
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        })?;
        for note in results.notes() {
            field.store().warn(&format!("{}: {note}", chain.name()));
        }
        if !decision.ranking.is_empty() {
            return Ok(decision);
        }
        let causes = results
            .outcomes
            .iter()
            .map(Outcome::complaint)
            .collect::<Vec<_>>()
            .join("; ");
        let any_fault = results
            .outcomes
            .iter()
            .any(|outcome| outcome.status.is_fault());
        Err(if any_fault {
            Error::Failed(causes)
        } else {
            Error::Unavailable(causes)
        })
    }

    /// Whether a seat can take a call as it is.
    #[inline]
    pub fn trusts(&self, seat: &Seat) -> bool {
        seat.epoch == self.epoch.load(Ordering::Relaxed)
            && !(seat.is_stale && self.policy == Policy::Adaptive)
    }

    /// Gives a slot the best candidate that is known, racing first if that is needed and allowed.
    #[cold]
    pub fn seat(&self, slot: &mut Slot) -> Result<Option<ProbeReason>, Error> {
        let Some(mut field) = self.field_without_stalling(slot) else {
            return Ok(None);
        };
        if let Some(Seat {
            decision: Some(decision),
            has_drifted: true,
            ..
        }) = &mut slot.seat
        {
            decision.precedent.drifted = true;
            field.store().revise(decision);
        }
        if let Some(why) = field.disagreement(&slot.chain).filter(|_| !field.retries()) {
            return Err(Error::Failed(why));
        }
        let mut probed = None;
        let decision = match (field.recall(&slot.chain, &self.protocol), self.policy) {
            (Ok(decision), _) => Some(decision),
            (Err(doubt), Policy::Manual) => {
                let is_only_stale = matches!(
                    doubt.reason,
                    ProbeReason::SizeChanged | ProbeReason::Expired | ProbeReason::Drift
                );
                doubt
                    .precedent
                    .filter(|decision| is_only_stale && !decision.ranking.is_empty())
            }
            (Err(doubt), Policy::Adaptive) => {
                probed = Some(doubt.reason);
                Some(self.race(&mut field, &slot.chain, doubt.reason)?)
            }
        };
        self.fill(&mut field, slot, decision, None).map(|()| probed)
    }

    /// Under the manual policy, another thread's race must not hold a call up if anything can serve.
    fn field_without_stalling(&self, slot: &mut Slot) -> Option<MutexGuard<'_, Field>> {
        let stand_in =
            host_for(&self.hosts, &self.fallback).filter(|_| self.policy == Policy::Manual);
        match (self.field.try_lock(), stand_in) {
            (Ok(field), _) => Some(field),
            (Err(TryLockError::Poisoned(field)), _) => Some(field.into_inner()),
            (Err(TryLockError::WouldBlock), _)
                if self.policy == Policy::Manual && slot.seat.is_some() =>
            {
                None
            }
            (Err(TryLockError::WouldBlock), Some(host)) if slot.is_one_operation() => {
                // Its epoch is no race's, so the next call looks again.
                let form = slot.chain.can_fuse().then(|| self.fusion.forms(true)[0]);
                let choice = Choice {
                    form,
                    ..self.fallback.clone()
                };
                slot.seat = Some(Seat::new(choice, Runner::Host(host.clone())));
                None
            }
            (Err(TryLockError::WouldBlock), _) => Some(lock(&self.field)),
        }
    }

    /// Demotes a candidate that has failed, and seats the next.
    #[cold]
    pub fn replace(&self, slot: &mut Slot, failed: &Choice, error: PathError) -> Result<(), Error> {
        // Another thread may have met the same failure first.
        let Some(Seat {
            mut decision, life, ..
        }) = slot.seat.take_if(|seat| seat.choice == *failed)
        else {
            return Ok(());
        };
        let mut field = lock(&self.field);
        // If its lane has since been given up, it only shared the fate of another's work.
        if field.life(failed) == life {
            field.report_failure(failed, &slot.chain, &error);
            let Some(decision) = &mut decision else {
                return Err(error.into());
            };
            field.demote(decision, failed);
            field.store().warn(&format!(
                "{failed} failed at {}, and is demoted: {error}",
                slot.chain.name()
            ));
        }
        self.fill(&mut field, slot, decision, Some(error))
    }

    /// Seats the first candidate of the ranking that can be prepared.
    fn fill(
        &self,
        field: &mut Field,
        slot: &mut Slot,
        mut decision: Option<Decision>,
        mut error: Option<PathError>,
    ) -> Result<(), Error> {
        let mut ranking = decision
            .as_ref()
            .map(|decision| decision.ranking.clone())
            .unwrap_or_default();
        if self.policy == Policy::Manual && (decision.is_none() || error.is_none()) {
            ranking.push(match self.fallback.variant {
                Variant::Default => field.choice(self.fallback.path, &slot.chain),
                _ => self.fallback.clone(),
            });
        }
        let mut kept = slot.seat.take();
        for choice in ranking {
            let kept =
                kept.take_if(|seat| seat.choice == choice && seat.life == field.life(&choice));
            // At this size it has never been raced, so it stays a suspect until its first call is over.
            let probation = kept
                .is_none()
                .then(|| field.journal_for(&choice, &slot.chain))
                .flatten();
            match kept.map_or_else(|| self.runner(field, slot, &choice), |seat| Ok(seat.runner)) {
                Ok(runner) => {
                    let time_left = decision
                        .as_ref()
                        .map(|decision| field.time_left(decision).unwrap_or_default());
                    slot.seat = Some(Seat {
                        probation,
                        life: field.life(&choice),
                        epoch: self.epoch.load(Ordering::Relaxed),
                        expires: time_left.and_then(|left| Instant::now().checked_add(left)),
                        watch: decision
                            .as_ref()
                            .map(|decision| Watch::new(decision.race_time.as_secs_f64())),
                        decision,
                        ..Seat::new(choice, runner)
                    });
                    return Ok(());
                }
                // It may still serve the sizes that it was raced on.
                Err(unavailable @ PathError::Unavailable(_)) => {
                    _ = error.get_or_insert(unavailable)
                }
                Err(failure) => {
                    drop(probation);
                    field.report_failure(&choice, &slot.chain, &failure);
                    decision
                        .iter_mut()
                        .for_each(|decision| field.demote(decision, &choice));
                    error = Some(failure);
                }
            }
        }
        Err(error.map_or_else(
            || Error::Failed("every remembered path has failed".into()),
            Error::from,
        ))
    }

    fn runner(&self, field: &mut Field, slot: &Slot, choice: &Choice) -> Result<Runner, PathError> {
        if let Some(host) = host_for(&self.hosts, choice).filter(|_| slot.is_one_operation()) {
            return field
                .admit(choice, &slot.chain)
                .map(|()| Runner::Host(host.clone()));
        }
        let mut candidate = field.prepare(choice, &slot.chain)?;
        if !slot.resident.is_empty() {
            let nothing = Slice::from(&[0u8; 0]);
            let passing = std::iter::repeat_n(nothing, slot.chain.inputs - slot.resident.len());
            candidate.upload(&Vec::from_iter(
                passing.chain(slot.resident.iter().map(Tensor::slice)),
            ))?;
        }
        Ok(Runner::Prepared(candidate))
    }
}
