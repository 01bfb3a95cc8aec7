//! The simulator's eyes, which this program lends to its workers.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use gpuderby::exec::{Access, Counts, Coverage, Effort, Hazard, Spy};
use gpuderby::ops::{Finding, Severity};
use gpuderby::select::Footprint;
use gpuderby_sim::Inspector;
use gpuderby_sim::finding::{self, Location};
use gpuderby_sim::shader::{Counters, Portrait};

pub struct Simulator;

impl Spy for Simulator {
    fn ioctls(&self, action: &mut dyn FnMut()) -> (u64, Duration) {
        let nodes = Inspector::all();
        let ioctls = || {
            let counts = nodes
                .iter()
                .flat_map(|it| it.counters().ioctls.into_values());
            counts.sum::<u64>()
        };
        let (before, ((), inside)) = (ioctls(), gpuderby_sim::time_in_ioctls(action));
        (ioctls() - before, inside)
    }

    fn hazards(&self, action: &mut dyn FnMut()) -> (Vec<Hazard>, Coverage) {
        Inspector::listen();
        let nodes = Inspector::all();
        let counts = || {
            let each = nodes.iter().map(|node| node.counters().shader);
            each.fold([0; 3], |[groups, checked, instructions], it| {
                [
                    groups + it.groups + it.groups_left_out,
                    checked + it.groups - it.groups_astray,
                    instructions + it.wave_instructions,
                ]
            })
        };
        let (first, before) = (Inspector::dispatches_begun(), counts());
        action();
        let after = counts();
        let [groups, groups_checked, instructions] = [0, 1, 2].map(|it| after[it] - before[it]);
        let coverage = Coverage {
            dispatches: Inspector::dispatches_begun() - first,
            groups,
            groups_checked,
            instructions,
        };
        let findings = Inspector::take_findings();
        (
            Vec::from_iter(findings.iter().map(|it| hazard(it, first))),
            coverage,
        )
    }

    fn dispatches(&self, action: &mut dyn FnMut()) -> Vec<Effort> {
        /// The efforts and the kernels seen so far, during a call.
        type Tally = Option<(Vec<Effort>, HashSet<String>)>;
        static TALLY: Mutex<Tally> = Mutex::new(None);
        fn tally() -> MutexGuard<'static, Tally> {
            TALLY.lock().unwrap_or_else(PoisonError::into_inner)
        }
        Inspector::on_dispatch(|kernel, counters| {
            if let Some((efforts, seen)) = &mut *tally() {
                let is_new = seen.insert(kernel.disassembly.clone());
                efforts.push(effort(kernel, &counters, is_new));
            }
        });
        *tally() = Some(Default::default());
        action();
        tally().take().unwrap_or_default().0
    }
}

fn effort(kernel: Portrait, done: &Counters, is_new: bool) -> Effort {
    let by_lane = done.vector_instructions + done.memory_instructions;
    Effort {
        counts: Counts {
            instructions: done.wave_instructions,
            lane_instructions: by_lane * u64::from(kernel.wave_size),
            matrix_instructions: done.matrix_instructions,
            bytes: done.bytes_loaded + done.bytes_stored,
            barriers: done.barriers,
            scratch_bytes: kernel.scratch_bytes.into(),
        },
        wave_size: kernel.wave_size,
        footprint: Footprint {
            invocations: kernel.invocations,
            registers: kernel.registers,
            shared_bytes: kernel.shared_bytes,
        },
        disassembly: is_new.then_some(kernel.disassembly),
    }
}

/// `first` is the ordinal of the first dispatch that was watched.
fn hazard(seen: &finding::Finding, first: u64) -> Hazard {
    let severity = match (seen.fatal, seen.can_change_answer) {
        (true, _) => Severity::Unsafe,
        (false, true) => Severity::Wrong,
        (false, false) => Severity::Note,
    };
    let summary = format!("{}: {}", seen.rule, seen.message);
    let access = |it: &finding::Access| Access {
        deed: it.deed(),
        instruction: it.code(),
        offset: it.offset,
    };
    Hazard {
        finding: Finding {
            count: seen.count,
            ..Finding::new(&seen.rule, severity, summary)
        },
        dispatch: (seen.dispatch.as_ref())
            .and_then(|it| it.ordinal.checked_sub(first)?.try_into().ok()),
        place: seen.location.as_ref().map(Location::to_string),
        address: match seen.location {
            Some(Location::Buffer {
                address, offset, ..
            }) => Some(address + offset),
            _ => None,
        },
        accesses: seen.accesses.iter().map(access).collect(),
    }
}
