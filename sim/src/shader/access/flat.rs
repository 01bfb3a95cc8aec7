//! Flat addresses, which mean LDS, scratch or memory, lane by lane.

use super::{Bus, Lds, MemoryUnit};
use crate::isa::{Aperture, MemoryOp, Operation, Space};
use crate::shader::error::Result;
use crate::shader::hazard::{Judge, Queue};
use crate::shader::simd::{ROW, mask_of};
use crate::shader::wave::Wave;

/// Runs the lanes of each space as an instruction of that space. It counts both in `queue` and as LDS.
pub(in crate::shader) fn execute(
    (op, queue): (MemoryOp, Queue),
    operation: &Operation,
    wave: &mut Wave,
    (lds, memory): (&mut Lds, &mut MemoryUnit),
    bus: &mut Bus,
    judge: &mut Judge,
) -> Result<()> {
    let in_lds = lanes_in(Aperture::Lds, operation, wave)?;
    let in_scratch = lanes_in(Aperture::Scratch, operation, wave)?;
    wave.flight.issue(Queue::Lds, in_lds, judge.steps());
    wave.flight
        .issue(queue, wave.active() & !in_lds, judge.steps());
    let within = |space| {
        let mut inner = *operation;
        (inner.addressing.space, inner.sources[0].dwords) = (space, 1);
        inner
    };
    if in_lds != 0 {
        wave.with_lanes(in_lds, |wave| {
            lds.execute(op, &within(Space::Lds), wave, judge)
        })?;
    }
    wave.with_lanes(in_scratch, |wave| {
        memory.execute(op, &within(Space::Scratch), wave, bus, judge)
    })?;
    wave.with_lanes(!(in_lds | in_scratch), |wave| {
        memory.execute(op, operation, wave, bus, judge)
    })
}

/// The active lanes whose address lies in `aperture`. The instruction's offset plays no part.
fn lanes_in(aperture: Aperture, operation: &Operation, wave: &Wave) -> Result<u64> {
    let mut lanes = 0;
    if let Some(low) = operation.sources[0].vector() {
        for half in 0..wave.banks.len() {
            let high = wave.required_row(half, low + 1, wave.exec(half), "the address")?;
            lanes |= u64::from(mask_of(|lane| high[lane] == aperture as u32)) << (ROW * half);
        }
    }
    Ok(lanes & wave.active())
}
