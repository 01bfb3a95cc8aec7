//! Runs the work-groups of a dispatch on several threads, with the effect of one after another.
//!
//! Each group runs ahead of its turn and logs its accesses, and the calling thread applies the logs in
//! order. From the first group that cannot run so, the rest run in turn. Which group that is does not
//! depend on the threads, and so nothing else does.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;

use super::Counters;
use super::access::{Bus, Direct, Footprint, Log};
use super::error::Failure;
use super::group::{Core, Observer, Outcome};
use super::hazard::{Hazards, Judge, Order};
use super::launch::Launch;
use super::memory::Map;
use super::piece::Hull;
use super::program::Program;

/// A group that runs longer than this waits for its turn: stale data may be what keeps it going.
const MOST_AHEAD: u64 = 1 << 24;
/// The instructions in a batch of small groups, and the least that is worth a thread.
const BATCH_INSTRUCTIONS: u64 = 1 << 12;
const MOST_IN_BATCH: u64 = 32;
/// The batches for each thread that may wait to be applied.
const BACKLOG: usize = 4;

/// Consecutive groups that have run ahead.
struct Batch {
    groups: Range<u64>,
    /// With its entries in the log, each group up to the first that could not.
    outcomes: Vec<(Outcome, Range<usize>)>,
    log: Log,
    order: Order,
}

/// A dispatch under way.
pub(super) struct Schedule<'a> {
    pub(super) launch: &'a Launch<'a>,
    pub(super) map: &'a dyn Map,
    pub(super) direct: Direct<'a>,
    pub(super) budget: u64,
    pub(super) totals: Totals,
}

/// What the groups so far have done.
#[derive(Default)]
pub(super) struct Totals {
    pub(super) counters: Counters,
    pub(super) hazards: Hazards,
    pub(super) footprint: Footprint,
    /// The homes that were written by those that ran ahead.
    written: Hull,
}

impl Totals {
    fn add(&mut self, outcome: &mut Outcome) {
        self.counters += outcome.counters;
        self.hazards.absorb(&mut outcome.hazards);
        self.footprint.is_doubtful |= outcome.footprint.is_doubtful;
        for start in &outcome.footprint.written {
            if !self.footprint.written.contains(start) {
                self.footprint.written.push(*start);
            }
        }
    }
}

impl Schedule<'_> {
    /// Runs the groups that are left, each in its turn.
    pub(super) fn in_turn(
        &mut self,
        core: &mut Core,
        program: &mut Program,
        mut observer: Option<&mut Observer>,
    ) -> Result<(), Failure> {
        for index in self.totals.counters.groups..self.launch.grid.len() {
            if !program.synchronizes_in_memory {
                core.order.clear();
            }
            core.start(index);
            let allowed = self
                .budget
                .saturating_sub(self.totals.counters.wave_instructions);
            let ended = loop {
                let Direct { system, shadow } = &mut self.direct;
                let bus = &mut Bus::InTurn(Direct {
                    system: *system,
                    shadow,
                });
                match core.advance(
                    program,
                    bus,
                    (allowed, self.budget),
                    observer.as_deref_mut(),
                ) {
                    Ok(Some(address)) => {
                        match program.reach(address, self.launch, self.direct.system) {
                            Ok(step) => core.land(step),
                            Err(error) => break Err(Failure::Before(error)),
                        }
                    }
                    ended => break ended.map(drop),
                }
            };
            self.totals.add(&mut core.finish());
            ended?;
        }
        Ok(())
    }

    /// Runs the groups ahead of their turns for as long as they can, on at most `threads` threads.
    pub(super) fn ahead(
        &mut self,
        core: &mut Core,
        program: &Program,
        threads: usize,
    ) -> Result<(), Failure> {
        let (launch, map, len) = (self.launch, self.map, self.launch.grid.len());
        let allowed = self.budget.min(MOST_AHEAD);
        if len == 0 || !self.apply(run_batch(core, program, 0..1, allowed), program)? {
            return Ok(());
        }
        let each = self.totals.counters.wave_instructions.max(1);
        let size = (BATCH_INSTRUCTIONS / each).clamp(1, MOST_IN_BATCH);
        let worthwhile = (each.saturating_mul(len - 1) / BATCH_INSTRUCTIONS).min(len - 1);
        let threads = worthwhile.clamp(1, threads as u64) as usize;
        let next = AtomicU64::new(1);
        let run_next = |core: &mut Core| {
            let first = next.fetch_add(size, Ordering::Relaxed);
            (first < len).then(|| run_batch(core, program, first..len.min(first + size), allowed))
        };
        // No thread outlives the dispatch, so a child that the client forks misses none.
        std::thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(BACKLOG * threads);
            for sender in std::iter::repeat_n(sender, threads - 1) {
                // If the host has no thread to spare, the others do its share.
                let _ = std::thread::Builder::new()
                    .name("gpuderby-core".into())
                    .spawn_scoped(scope, move || {
                        let mut core = Core::new(launch, map);
                        while run_next(&mut core).is_some_and(|batch| sender.send(batch).is_ok()) {}
                    });
            }
            let mut waiting = BTreeMap::new();
            while self.totals.counters.groups < len {
                if let Some(batch) = waiting.remove(&self.totals.counters.groups) {
                    if self.apply(batch, program)? {
                        continue;
                    }
                    break;
                }
                let has_room = waiting.len() < BACKLOG * threads;
                let batch = (receiver.try_recv().ok())
                    .or_else(|| has_room.then(|| run_next(core))?)
                    .or_else(|| receiver.recv().ok());
                // None comes if a thread has panicked, which the scope passes on.
                let Some(batch) = batch else { break };
                waiting.insert(batch.groups.start, batch);
            }
            Ok(())
        })
    }

    /// Lets the groups of `batch` take effect, and says whether all could.
    fn apply(&mut self, mut batch: Batch, program: &Program) -> Result<bool, Failure> {
        let totals = &mut self.totals;
        for (outcome, entries) in &mut batch.outcomes {
            let instructions =
                totals.counters.wave_instructions + outcome.counters.wave_instructions;
            if instructions > self.budget
                || !batch
                    .log
                    .is_current(entries.clone(), totals.written, &mut self.direct)
            {
                break;
            }
            totals.add(outcome);
            let judge = &mut Judge {
                program,
                launch: self.launch,
                order: &mut batch.order,
                hazards: &mut totals.hazards,
            };
            (batch.log).apply(
                entries.clone(),
                &mut totals.written,
                &mut self.direct,
                judge,
            )?;
        }
        Ok(totals.counters.groups == batch.groups.end)
    }
}

fn run_batch(core: &mut Core, program: &Program, groups: Range<u64>, allowed: u64) -> Batch {
    let (mut outcomes, mut log) = (
        Vec::with_capacity(groups.clone().count()),
        std::mem::take(&mut core.log),
    );
    for index in groups.clone() {
        core.start(index);
        let ended = core.advance(program, &mut Bus::Ahead(&mut log), (allowed, allowed), None);
        let outcome = core.finish();
        if !matches!(ended, Ok(None)) {
            break;
        }
        outcomes.push((outcome, log.end_group()));
    }
    core.log = log.successor();
    Batch {
        groups,
        outcomes,
        log,
        order: std::mem::take(&mut core.order),
    }
}
