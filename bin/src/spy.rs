//! The simulator's eyes, which this program lends to its workers.

use std::time::Duration;

use gpuderby::exec::{Access, Coverage, Hazard, Spy};
use gpuderby::ops::{Finding, Severity};
use gpuderby_sim::Inspector;
use gpuderby_sim::finding::{self, Location};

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
}

/// `first` is the ordinal of the first dispatch that was watched.
fn hazard(seen: &finding::Finding, first: u64) -> Hazard {
    let severity = match (seen.fatal, seen.can_change_answer) {
        (true, _) => Severity::Unsafe,
        (false, true) => Severity::Wrong,
        (false, false) => Severity::Note,
    };
    let summary = format!("{}: {}", seen.rule, seen.message);
    let access = |it: &finding::Access| {
        let invocation = it
            .lane
            .map(|_| format!("invocation {:?} in ", it.invocation));
        let (wave, group, action) = (it.wave, it.group, it.action);
        let sign = if it.offset < 0 { '-' } else { '+' };
        Access {
            deed: format!(
                "{}wave {wave} of group {group:?} {action}",
                invocation.unwrap_or_default()
            ),
            instruction: format!(
                "{} at {sign}{:#x}",
                it.instruction,
                it.offset.unsigned_abs()
            ),
            offset: it.offset,
        }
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
