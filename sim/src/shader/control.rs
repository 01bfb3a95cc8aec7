//! Program flow, barriers and the hardware registers.

use super::Span;
use super::error::{Result, Rule};
use super::mode::FloatMode;
use super::program::Step;
use super::wave::{Status, Value, Wave};
use crate::isa::{Condition, ControlOp, Generation, Operand, register};

/// Hardware registers, by their number in `s_setreg`. Only GFX10 sets the scratch address this way.
const MODE: u16 = 1;
const FLAT_SCRATCH_LOW: u16 = 20;
const FLAT_SCRATCH_HIGH: u16 = 21;

/// From GFX11 on, a wave sends this to free its vector registers just before it ends.
const MESSAGE_DEALLOC_VGPRS: u16 = 3;

/// GFX12's number for the barrier of the whole work-group.
const GROUP_BARRIER: i16 = -1;

/// What a wave does after a step.
pub(super) enum Flow {
    Next,
    Branch,
    Jump(u64),
    /// Its turn is over: it has ended, or waits at a barrier.
    Pause,
}

pub(super) fn execute(
    op: ControlOp,
    step: &Step,
    wave: &mut Wave,
    generation: Generation,
) -> Result<Flow> {
    let operation = &step.instruction.operations[0];
    let (source, immediate) = (&operation.sources[0], operation.immediate);
    match op {
        ControlOp::Nothing => {}
        ControlOp::End => {
            wave.status = Status::Ended;
            return Ok(Flow::Pause);
        }
        ControlOp::Trap => return Rule::Trap.broken("the wave ran into a trap or past its code"),
        ControlOp::Message
            if generation >= Generation::Gfx11 && immediate == MESSAGE_DEALLOC_VGPRS => {}
        ControlOp::Message => return Rule::NotSimulated.broken(format!("message {immediate:#x}")),
        ControlOp::Branch(condition) if holds(condition, wave)? => return Ok(Flow::Branch),
        ControlOp::Branch(_) => {}
        ControlOp::GetPc => {
            wave.set_scalar(&operation.result, program_counter(step, generation))?
        }
        ControlOp::SetPc => {
            let target = wave.required(source, "the jump")?;
            wave.set_scalar(&operation.result, program_counter(step, generation))?;
            return Ok(Flow::Jump(Span::new(target & !3, 4).address));
        }
        ControlOp::Barrier => {
            wave.signalled += 1;
            return wait(wave);
        }
        ControlOp::BarrierSignal
            if wave.required(source, "the barrier")? as i16 == GROUP_BARRIER =>
        {
            wave.signalled += 1;
        }
        ControlOp::BarrierWait if immediate.cast_signed() == GROUP_BARRIER => return wait(wave),
        ControlOp::BarrierSignal | ControlOp::BarrierWait => {
            return Rule::NotSimulated.broken("a barrier other than the work-group's");
        }
        ControlOp::GetRegister => {
            let (shift, mask) = mode_field(immediate)?;
            let value = (wave.mode.bits() & mask) >> shift;
            wave.set_scalar(&operation.result, Value::defined(value.into()))?;
        }
        ControlOp::SetRegister => {
            let value = wave.required(source, "a hardware register")? as u32;
            set_register(immediate, value, wave, generation)?;
        }
        ControlOp::RoundMode => {
            wave.mode = FloatMode::new(wave.mode.bits() & 0xf0 | immediate as u8 & 0xf)?
        }
        ControlOp::DenormMode => {
            wave.mode = FloatMode::new(wave.mode.bits() & 0xf | (immediate as u8) << 4)?
        }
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

fn holds(condition: Condition, wave: &Wave) -> Result<bool> {
    let (value, wanted) = match condition {
        Condition::Always => return Ok(true),
        Condition::AnyExec(wanted) => return Ok((wave.active() != 0) == wanted),
        Condition::AnyVcc(wanted) => (wave.scalar(&wave.mask_register(register::VCC)), wanted),
        Condition::Scc(wanted) => (wave.scc(), wanted),
    };
    let any = value.bits & value.known != 0;
    if any || value.is_defined() {
        Ok(any == wanted)
    } else {
        wave.undefined("the branch")
    }
}

fn wait(wave: &mut Wave) -> Result<Flow> {
    if wave.awaited == wave.signalled {
        return Rule::Barrier.broken("the wave waits for a barrier that it has not signalled");
    }
    wave.awaited += 1;
    wave.status = Status::AtBarrier;
    Ok(Flow::Pause)
}

/// The register, lowest bit and width that an `s_getreg` or `s_setreg` names.
fn hardware_field(immediate: u16) -> (u16, u16, u16) {
    (
        immediate & 0x3f,
        immediate >> 6 & 0x1f,
        (immediate >> 11) + 1,
    )
}

/// The shift and mask of a field within the floating-point mode.
fn mode_field(immediate: u16) -> Result<(u16, u8)> {
    match hardware_field(immediate) {
        (MODE, shift, width) if shift + width <= 8 => {
            Ok((shift, (u8::MAX >> (8 - width)) << shift))
        }
        (id, shift, width) => Rule::NotSimulated.broken(format!(
            "{width} bits from bit {shift} of hardware register {id}"
        )),
    }
}

fn set_register(immediate: u16, value: u32, wave: &mut Wave, generation: Generation) -> Result<()> {
    let gfx10 = matches!(generation, Generation::Gfx10_1 | Generation::Gfx10_3);
    match hardware_field(immediate) {
        (FLAT_SCRATCH_LOW, 0, 32) if gfx10 => wave.flat_scratch[0] = Some(value),
        (FLAT_SCRATCH_HIGH, 0, 32) if gfx10 => wave.flat_scratch[1] = Some(value),
        _ => {
            let (shift, mask) = mode_field(immediate)?;
            wave.mode = FloatMode::new(wave.mode.bits() & !mask | (value as u8) << shift & mask)?;
        }
    }
    Ok(())
}

/// M0, as the displacement of an indexed register.
pub(super) fn register_index(wave: &Wave) -> Result<u64> {
    wave.required(&Operand::scalar(register::M0, 1), "a register index")
}
