//! What a step is for, where only the steps after it show that.
//!
//! An atomic load has no opcode of its own, so it is told from a racing load by what the code does
//! with it. Each search looks only a few steps ahead.

use std::sync::OnceLock;

use super::{Queue, Registers};
use crate::isa::{
    AtomicOp, Condition, ControlOp, FloatOp, IntOp, Location, MemoryOp, Op, Operand, ScalarOp,
    register,
};
use crate::shader::program::{Step, Unit};

const STEPS_AHEAD: usize = 96;

/// What is known of a step, once somebody has asked.
#[derive(Default)]
pub(in crate::shader) struct Idioms {
    is_compared: OnceLock<bool>,
    peeks: OnceLock<bool>,
    keeps_exec: OnceLock<bool>,
}

/// Offers `visit` the steps that follow the one at `start`, nearest first. The search goes no further
/// past a barrier, or past a step that `visit` refuses.
fn search(steps: &[Step], start: usize, mut visit: impl FnMut(usize, &Step) -> bool) {
    let mut found = Vec::from_iter(steps[start].following());
    for next in 0..STEPS_AHEAD {
        let Some(&index) = found.get(next) else { break };
        let is_barrier = matches!(
            steps[index].op(),
            Op::Control(
                ControlOp::Barrier | ControlOp::BarrierSignal | ControlOp::BarrierSignalFirst
            )
        );
        if !is_barrier && visit(index, &steps[index]) {
            for following in steps[index].following() {
                if !found.contains(&following) {
                    found.push(following);
                }
            }
        }
    }
}

/// Whether the load at `index` is in a loop that only waits for one address to change.
pub(in crate::shader) fn spins(steps: &[Step], index: usize) -> bool {
    let address = Registers::of([steps[index].instruction.operations[0].sources[0]]);
    let mut returns = false;
    search(steps, index, |at, step| {
        returns |= at == index;
        let source = step.instruction.operations[0].sources[0];
        match step.op() {
            Op::Memory(_) => false,
            Op::Int(IntOp::Move) if matches!(source.location, Location::Constant { .. }) => true,
            _ => !step.writes.meets(&address),
        }
    });
    returns && is_compared(steps, index)
}

/// Whether what the load at `index` reads goes on into a comparison, as a flag does.
pub(super) fn is_compared(steps: &[Step], index: usize) -> bool {
    *steps[index].idioms.is_compared.get_or_init(|| {
        let (mut derived, mut is_compared) = (steps[index].writes, false);
        search(steps, index, |at, step| {
            if step.reads.meets(&derived) {
                derived.add(&step.writes);
                is_compared |= matches!(
                    step.op(),
                    Op::Int(IntOp::Compare(_) | IntOp::Class)
                        | Op::Float(FloatOp::Compare(_))
                        | Op::Scalar(ScalarOp::Compare(_) | ScalarOp::TestBit(_))
                );
            } else if at != index {
                derived.remove(&step.writes);
            }
            true
        });
        is_compared
    })
}

/// Whether the load at `index` takes a first look for an atomic whose outcome does not depend on that
/// look. Compilers start each loop of compare-and-swap so.
pub(super) fn peeks(steps: &[Step], index: usize) -> bool {
    *steps[index].idioms.peeks.get_or_init(|| {
        use AtomicOp::{And, CompareStore, CompareSwap, Max, Min, Or, Swap};
        let (mut peeks, in_lds) = (false, |step: &Step| step.queue == Some(Queue::Lds));
        search(steps, index, |_, step| {
            if let Op::Memory(MemoryOp::Atomic(op)) = step.op() {
                peeks |= in_lds(step) == in_lds(&steps[index])
                    && matches!(op, And | CompareStore | CompareSwap | Max | Min | Or | Swap);
            }
            true
        });
        peeks
    })
}

/// Whether the EXEC of the barrier at `index` is still used after it. If not, it says nothing about who
/// arrives: Mesa leaves out the restoring of an EXEC that it will soon replace.
pub(super) fn keeps_exec(steps: &[Step], index: usize) -> bool {
    *steps[index].idioms.keeps_exec.get_or_init(|| {
        let (exec, mut is_used) = (Registers::of([Operand::scalar(register::EXEC, 2)]), false);
        search(steps, index, |_, step| {
            is_used |= step.reads.meets(&exec)
                || match step.unit {
                    Unit::Control(op) => matches!(op, ControlOp::Branch(Condition::AnyExec(_))),
                    Unit::Scalar(op) => {
                        matches!(op, ScalarOp::SaveExec(_) | ScalarOp::WriteExec(_))
                    }
                    Unit::Vector
                    | Unit::Run(_)
                    | Unit::Lds(_)
                    | Unit::Memory(_)
                    | Unit::Flat(..) => true,
                    _ => false,
                };
            !step.writes.meets(&exec)
        });
        is_used
    })
}
