//! The accesses that a wave has in flight, and the registers that wait for them.
//!
//! A counter says how many accesses are outstanding, not which. So a wait for `N` proves an access
//! complete only if `N` later ones cannot overtake it. LDS accesses, vector loads and vector stores
//! each stay in order, and scalar loads do not (Mesa, `aco_insert_waitcnt.cpp`).

use std::collections::VecDeque;

use super::order::Progress;
use super::registers::{Registers, results, sources};
use super::{Hazard, Judge, Place, Problem, Side, Who};
use crate::finding::Action;
use crate::isa::{Fill, Generation, LaneOp, MemoryOp, Op, Operand, Operation, Select, Wait};
use crate::shader::program::Step;

/// The most that a counter holds. A wave stalls rather than pass it.
const CAPACITY: usize = 63;

/// The kinds of access that complete independently of each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::shader) enum Queue {
    Lds,
    /// On GFX9, stores too.
    Loads,
    Stores,
    Scalar,
}

impl Queue {
    const ALL: [Self; 4] = [Self::Lds, Self::Loads, Self::Stores, Self::Scalar];
}

#[derive(Clone, Copy)]
struct Outstanding {
    serial: u32,
    step: u32,
    /// The lanes of the step's result that it writes.
    lanes: u64,
}

#[derive(Default)]
pub(in crate::shader) struct Flight {
    /// The registers that some outstanding access will write.
    pub(in crate::shader) pending: Registers,
    queues: [VecDeque<Outstanding>; 4],
    /// The number of the wave's latest access, from 1, and its step.
    pub(super) serial: u32,
    pub(super) step: u32,
    /// The number of its latest access to LDS.
    pub(super) latest_in_lds: u32,
    /// The accesses up to this number have left the wave.
    pub(super) sent: u32,
}

impl Flight {
    pub(in crate::shader) fn reset(&mut self) {
        let mut queues = std::mem::take(&mut self.queues);
        queues.iter_mut().for_each(VecDeque::clear);
        *self = Self {
            queues,
            ..Self::default()
        };
    }

    /// Numbers the access that the step at `index` is about to make.
    #[inline]
    pub(in crate::shader) fn begin(&mut self, index: usize) {
        (self.serial, self.step) = (self.serial.wrapping_add(1), index as u32);
    }

    /// Counts that access in `queue`, from which `lanes` of its result will come.
    #[inline]
    pub(in crate::shader) fn issue(&mut self, queue: Queue, lanes: u64, steps: &[Step]) {
        let (serial, step) = (self.serial, self.step);
        let outstanding = &mut self.queues[queue as usize];
        if outstanding.len() == CAPACITY {
            outstanding.pop_front();
        }
        outstanding.push_back(Outstanding {
            serial,
            step,
            lanes,
        });
        self.pending.add(&steps[step as usize].writes);
        if queue == Queue::Lds {
            self.latest_in_lds = serial;
        }
    }

    #[inline(always)]
    pub(in crate::shader) fn wait(&mut self, wait: &Wait, steps: &[Step]) {
        let scalar = wait.scalar.filter(|&left| left == 0);
        for (queue, left) in
            (self.queues.iter_mut()).zip([wait.lds, wait.loads, wait.stores, scalar])
        {
            while left.is_some_and(|left| queue.len() > left.into()) {
                queue.pop_front();
            }
        }
        if wait.sent {
            self.sent = self.serial;
        }
        self.refresh(steps);
    }

    #[inline(always)]
    fn refresh(&mut self, steps: &[Step]) {
        let mut pending = Registers::default();
        for queue in [Queue::Lds, Queue::Loads, Queue::Scalar] {
            for access in &self.queues[queue as usize] {
                pending.add(&steps[access.step as usize].writes);
            }
        }
        self.pending = pending;
    }

    pub(super) fn progress(&self) -> Progress {
        let done = |queue: &VecDeque<Outstanding>| {
            (queue.front()).map_or(self.serial, |oldest| oldest.serial.wrapping_sub(1))
        };
        Progress {
            issued: self.serial,
            done: self.queues.each_ref().map(done),
        }
    }

    /// Judges the step at `index`, which names a pending register and is about to run on `active` lanes.
    #[inline(never)]
    pub(in crate::shader) fn check(
        &mut self,
        index: usize,
        who: Who,
        active: u64,
        judge: &mut Judge,
    ) {
        let (steps, step) = (judge.steps(), &judge.steps()[index]);
        for queue in Queue::ALL {
            // The newest first: the wait that it lacks would cover the older ones too.
            let mut newest_first = self.queues[queue as usize].iter().enumerate().rev();
            let found = newest_first.find_map(|(position, access)| {
                let load = &steps[access.step as usize];
                let clash = load
                    .writes
                    .meets(&step.names)
                    .then(|| clash(load, queue, access.lanes, step, active, judge));
                Some((position, *access, clash??))
            });
            let Some((position, access, (action, register, lanes))) = found else {
                continue;
            };
            let lane = (queue != Queue::Scalar).then(|| lanes.trailing_zeros() as u8);
            let side = |action, step| Side {
                action,
                step,
                who,
                lane,
            };
            judge.hazards.add(Hazard {
                problem: Problem::InFlight,
                place: register,
                earlier: Some(side(Action::Write, access.step)),
                later: side(action, index as u32),
            });
            // As if the wait had been there, so that one mistake is not blamed on every later use.
            self.queues[queue as usize].drain(..=position);
            self.refresh(steps);
        }
    }
}

/// How `step` uses what `load` has yet to write to `lanes`: the action, the register and the lanes.
fn clash(
    load: &Step,
    queue: Queue,
    lanes: u64,
    step: &Step,
    active: u64,
    judge: &Judge,
) -> Option<(Action, Place, u64)> {
    let dispatch = judge.launch.dispatch;
    let loaded = halves(&load.instruction.operations[0].result, false);
    // Loads of one kind write their registers in order, but for GFX12's vector loads.
    let overwrites_in_order = step.queue == Some(queue)
        && (queue == Queue::Lds
            || queue == Queue::Loads && dispatch.generation < Generation::Gfx12);
    for operation in &step.instruction.operations {
        let lanes = match operation.op {
            _ if queue == Queue::Scalar => !0,
            // It reads lanes that EXEC leaves out.
            Op::Matrix(_) | Op::Lane(LaneOp::Read | LaneOp::Write) => lanes,
            _ => lanes & active,
        };
        let reads = sources(operation, dispatch.wave_size)
            .into_iter()
            .enumerate();
        let reads = reads.map(|(index, it)| {
            (
                Action::Read,
                it,
                halves(&it, is_narrow(operation, index, &it)),
            )
        });
        let writes = results(operation)
            .into_iter()
            .filter(|_| !overwrites_in_order);
        let writes = writes.map(|it| match operation.fill {
            Fill::Preserve => (Action::Write, it, halves(&it, false)),
            _ => (Action::Write, it, 0b11),
        });
        for (action, operand, halves) in reads.chain(writes) {
            if lanes != 0
                && halves & loaded != 0
                && let Some(register) = Registers::of([operand]).first_shared_with(&load.writes)
            {
                return Some((action, Place::Register(register), lanes));
            }
        }
    }
    None
}

/// Whether the source at `index` has at most 16 bits.
fn is_narrow(operation: &Operation, index: usize, source: &Operand) -> bool {
    match operation.op {
        Op::Memory(MemoryOp::Store(size)) => index == 1 && size < 4,
        _ => source.ty.bits() == 16 && source.dwords == 1,
    }
}

/// A bit for each half of a register that `operand` means.
fn halves(operand: &Operand, is_narrow: bool) -> u8 {
    match operand.select {
        Select::Byte(byte) => 1 << (byte / 2),
        Select::Word(word) => 1 << word,
        Select::Words(low, high) => 1 << low | 1 << high,
        Select::Dword if is_narrow => 0b01,
        Select::Dword => 0b11,
    }
}
