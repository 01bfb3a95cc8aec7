//! Program flow, barriers, messages and the clock.

use super::error::{Result, Rule};
use super::hazard::{Arrival, Judge};
use super::program::Step;
use super::wave::{Status, Value, Wave};
use super::{Span, hardware_register};
use crate::isa::{Condition, ControlOp, Generation, Operand, register};

/// From GFX11 on, a wave sends this to free its vector registers just before it ends.
const MESSAGE_DEALLOC_VGPRS: u16 = 3;
const MESSAGE_GET_REALTIME: u16 = 0x83;

/// GFX12's number for the barrier of the whole work-group.
const GROUP_BARRIER: i16 = -1;

/// As after some uptime, so that the high half is in use.
const CLOCK_AT_START: u64 = 1 << 40;

/// What the waves of a work-group share, besides LDS.
#[derive(Default)]
pub(super) struct GroupState {
    /// The instructions that they have executed. Every clock counts these, so that a reading depends
    /// neither on the host nor on the dispatch's other groups.
    pub(super) instructions: u64,
    /// The most barriers that any of them has signalled.
    signalled: u64,
}

/// What a wave does after a step.
pub(super) enum Flow {
    Next,
    Branch,
    Jump(u64),
    /// Its turn is over: it has ended, or waits at a barrier.
    Pause,
}

/// Runs the step at `index`.
pub(super) fn execute(
    op: ControlOp,
    index: usize,
    wave: &mut Wave,
    group: &mut GroupState,
    judge: &Judge,
) -> Result<Flow> {
    let (step, generation) = (&judge.steps()[index], judge.launch.dispatch.generation);
    let signal = |wave: &mut Wave| {
        wave.signalled += 1;
        wave.arrival = Arrival::of(wave, index, judge);
    };
    let clock = CLOCK_AT_START + judge.launch.earlier_instructions + group.instructions;
    let operation = &step.instruction.operations[0];
    let (source, immediate) = (&operation.sources[0], operation.immediate);
    match op {
        ControlOp::Nothing | ControlOp::Wait(_) | ControlOp::WriteBack => {}
        ControlOp::Invalidate => wave.visible = wave.known,
        ControlOp::End => {
            wave.status = Status::Ended;
            return Ok(Flow::Pause);
        }
        ControlOp::Trap => return Rule::Trap.broken("the wave ran into a trap or past its code"),
        ControlOp::Message
            if generation >= Generation::Gfx11 && immediate == MESSAGE_DEALLOC_VGPRS => {}
        ControlOp::Request if immediate == MESSAGE_GET_REALTIME => {
            wave.set_scalar(&operation.result, Value::defined(clock))?;
        }
        ControlOp::Message | ControlOp::Request => {
            return Rule::NotSimulated
                .broken(format!("the simulator lacks message {immediate:#x}"));
        }
        ControlOp::ReadClock => wave.set_scalar(&operation.result, Value::defined(clock))?,
        ControlOp::Branch(_) => unreachable!("the interpreter takes branches itself"),
        ControlOp::GetPc => {
            wave.set_scalar(&operation.result, program_counter(step, generation))?
        }
        ControlOp::SetPc => {
            let target = wave.required(source, "the jump")?;
            wave.set_scalar(&operation.result, program_counter(step, generation))?;
            return Ok(Flow::Jump(Span::new(target & !3, 4).address));
        }
        ControlOp::Barrier => {
            signal(wave);
            return wait(wave);
        }
        ControlOp::BarrierSignal | ControlOp::BarrierSignalFirst
            if wave.required(source, "the barrier")? as i16 == GROUP_BARRIER =>
        {
            signal(wave);
            if op == ControlOp::BarrierSignalFirst {
                wave.set_scc(wave.signalled > group.signalled, true);
            }
            group.signalled = group.signalled.max(wave.signalled);
        }
        ControlOp::BarrierWait if immediate.cast_signed() == GROUP_BARRIER => return wait(wave),
        ControlOp::BarrierSignal | ControlOp::BarrierSignalFirst | ControlOp::BarrierWait => {
            return Rule::NotSimulated
                .broken("the simulator lacks barriers other than the work-group's");
        }
        ControlOp::GetRegister => {
            let value = hardware_register::get(immediate, wave, clock, generation)?;
            wave.set_scalar(&operation.result, Value::defined(value.into()))?;
        }
        ControlOp::SetRegister => {
            let value = wave.required(source, "a hardware register")? as u32;
            hardware_register::set(immediate, value, wave, generation)?;
        }
        ControlOp::RoundMode => wave.mode.set(0x0f, immediate.into())?,
        ControlOp::DenormMode => wave.mode.set(0xf0, u32::from(immediate) << 4)?,
        ControlOp::IndexOn => {
            let index = wave.required(source, "a register index")? as u32;
            wave.indexed = immediate as u8 & 0xf;
            wave.define(register::M0, u32::from(wave.indexed) << 12 | index & 0xff);
        }
        ControlOp::IndexOff => wave.indexed = 0,
    }
    Ok(Flow::Next)
}

/// The address after `step`, sign-extended from 48 bits before GFX12 (LLVM's `hasGetPCZeroExtension`).
fn program_counter(step: &Step, generation: Generation) -> Value {
    let at_top = step.end() << 16;
    Value::defined(match generation {
        Generation::Gfx12 => at_top >> 16,
        _ => (at_top.cast_signed() >> 16).cast_unsigned(),
    })
}

#[inline(always)]
pub(super) fn holds(condition: Condition, wave: &mut Wave) -> Result<bool> {
    let (value, wanted) = match condition {
        Condition::Always => return Ok(true),
        Condition::AnyExec(wanted) => return Ok((wave.active() != 0) == wanted),
        Condition::AnyVcc(wanted) => (wave.scalar(&wave.mask_register(register::VCC)), wanted),
        Condition::Scc(wanted) => (wave.scc(), wanted),
    };
    if value.bits & value.known == 0 && !value.is_defined() {
        wave.guess("the branch")?;
    }
    Ok((value.bits != 0) == wanted)
}

fn wait(wave: &mut Wave) -> Result<Flow> {
    if wave.awaited == wave.signalled {
        return Rule::Barrier.broken("the wave waits for a barrier that it has not signalled");
    }
    wave.awaited += 1;
    wave.status = Status::AtBarrier;
    Ok(Flow::Pause)
}

/// M0, as the displacement of an indexed register.
pub(super) fn register_index(wave: &Wave) -> Result<u64> {
    wave.required(&Operand::scalar(register::M0, 1), "a register index")
}
