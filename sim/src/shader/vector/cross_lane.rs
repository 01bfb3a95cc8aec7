//! Moves between lanes, and between registers chosen at run time.

use super::operand;
use crate::isa::{Generation, LaneOp, Operand, Operation, Shuffle};
use crate::shader::control::register_index;
use crate::shader::error::{Result, Rule};
use crate::shader::launch::Launch;
use crate::shader::simd::{ROW, Row};
use crate::shader::wave::{Value, Wave};

/// One dword in every lane of a wave.
#[derive(Clone, Copy)]
struct Column {
    values: [u32; 2 * ROW],
    known: u64,
}

fn has(mask: u64, lane: usize) -> bool {
    mask >> lane & 1 != 0
}

impl Column {
    const ZERO: Self = Self {
        values: [0; 2 * ROW],
        known: !0,
    };

    fn read(source: &Operand, wave: &Wave) -> Self {
        let mut column = Self {
            known: 0,
            ..Self::ZERO
        };
        let mut rows = [[0; ROW]; 2];
        for half in 0..wave.banks.len() {
            let [known, _] = operand::read(source, &mut rows, wave, half, !0);
            column.values[ROW * half..][..ROW].copy_from_slice(&rows[0]);
            column.known |= u64::from(known) << (ROW * half);
        }
        column
    }

    fn half(&self, half: usize) -> (&Row, u32) {
        (
            &self.values.as_chunks().0[half],
            (self.known >> (ROW * half)) as u32,
        )
    }

    fn write(&self, result: &Operand, lanes: u64, wave: &mut Wave) {
        let Some(index) = result.vector() else { return };
        for half in 0..wave.banks.len() {
            let (row, known) = self.half(half);
            wave.set_vector(half, index, row, known, (lanes >> (ROW * half)) as u32);
        }
    }

    fn get(&self, lane: usize) -> Value {
        Value::defined_if(self.values[lane].into(), has(self.known, lane))
    }

    fn set(&mut self, lane: usize, value: Value) {
        self.values[lane] = value.bits as u32;
        self.known = self.known & !(1 << lane) | u64::from(value.is_defined()) << lane;
    }

    /// Each lane takes the value of lane `source(lane)` if that is among `valid`, or else 0. Also
    /// returns the lanes that found a value.
    fn pull(&self, valid: u64, source: &dyn Fn(usize) -> Option<usize>) -> (Self, u64) {
        let (mut pulled, mut found) = (Self::ZERO, 0);
        for lane in 0..self.values.len() {
            if let Some(from) = source(lane).filter(|&from| has(valid, from)) {
                pulled.set(lane, self.get(from));
                found |= 1 << lane;
            }
        }
        (pulled, found)
    }
}

/// One row of a first source that DPP has moved between lanes.
pub(super) struct Shuffled {
    pub(super) row: Row,
    pub(super) known: u32,
    /// The lanes that the instruction may write.
    pub(super) enabled: u32,
}

impl Shuffled {
    pub(super) fn gather(shuffle: Shuffle, source: &Operand, wave: &Wave) -> Box<[Self; 2]> {
        let valid = if shuffle.fetch_inactive {
            !0
        } else {
            wave.active()
        };
        let (pulled, found) =
            Column::read(source, wave).pull(valid, &|lane| shuffle.pattern.source(lane));
        let is_masked_in = |lane: &usize| {
            has(shuffle.row_mask.into(), lane / 16) && has(shuffle.bank_mask.into(), lane / 4 % 4)
        };
        let masked_in = (0..2 * ROW)
            .filter(is_masked_in)
            .fold(0_u64, |mask, lane| mask | 1 << lane);
        let enabled = if shuffle.zero_if_invalid {
            masked_in
        } else {
            masked_in & found
        };
        Box::new([0, 1].map(|half| {
            let (&row, known) = pulled.half(half);
            Self {
                row,
                known,
                enabled: (enabled >> (ROW * half)) as u32,
            }
        }))
    }
}

pub(in crate::shader) fn execute(
    op: LaneOp,
    operation: &Operation,
    wave: &mut Wave,
    launch: &Launch,
) -> Result<()> {
    let Operation {
        result,
        sources: [first, second, third],
        ..
    } = operation;
    let (lanes, active) = (ROW * wave.banks.len(), wave.active());
    let source = Column::read(first, wave);
    let selector = |operand: &Operand| match operand.vector() {
        Some(_) => Rule::UnknownInstruction.broken("a lane is chosen by a vector register"),
        None => wave.required(operand, "the choice of lane"),
    };
    let (moved, written) = match op {
        LaneOp::ReadFirst => {
            return wave.set_scalar(result, source.get(active.trailing_zeros() as usize % 64));
        }
        LaneOp::Read => {
            return wave.set_scalar(result, source.get(selector(second)? as usize % lanes));
        }
        LaneOp::Write => (source, 1 << (selector(second)? as usize % lanes)),
        LaneOp::PermuteInRow | LaneOp::PermuteAcrossRows => {
            let picks = if third.is_present() {
                let nibbles = selector(third)? << 32 | selector(second)?;
                let values = std::array::from_fn(|lane| (nibbles >> (lane % 16 * 4)) as u32);
                Column { values, known: !0 }
            } else {
                Column::read(second, wave)
            };
            let other_row = if op == LaneOp::PermuteAcrossRows {
                16
            } else {
                0
            };
            let [fetch_inactive, zero_if_invalid] =
                [0, 1].map(|bit| has(operation.immediate.into(), bit));
            let from =
                |lane: usize| Some(lane & !15 ^ other_row | picks.values[lane] as usize & 15);
            let (mut pulled, found) = source.pull(if fetch_inactive { !0 } else { active }, &from);
            pulled.known &= picks.known;
            (
                pulled,
                if zero_if_invalid {
                    active
                } else {
                    active & found
                },
            )
        }
        LaneOp::SwapHalves if lanes == ROW => return Ok(()),
        LaneOp::SwapHalves => (source.pull(!0, &|lane| Some(lane ^ ROW)).0, active),
        LaneOp::MoveFromIndexed => (
            Column::read(&launch.displaced(first, register_index(wave)?)?, wave),
            active,
        ),
        LaneOp::MoveToIndexed => {
            source.write(
                &launch.displaced(result, register_index(wave)?)?,
                active,
                wave,
            );
            return Ok(());
        }
        LaneOp::Swizzle => {
            let pattern = operation.addressing.offset as usize;
            (
                source.pull(active, &|lane| Some(swizzled(pattern, lane))).0,
                active,
            )
        }
        LaneOp::Pull | LaneOp::PullAny | LaneOp::Push => {
            // On GFX10 and GFX11, each half of a wave64 permutes by itself (LLVM's `GCNSubtarget.h`).
            let span = match launch.dispatch.generation {
                Generation::Gfx9 | Generation::Gfx12 => lanes,
                _ => ROW,
            };
            let offset = operation.addressing.offset as usize;
            let partner = |lane: usize| {
                lane & !(span - 1) | ((source.values[lane] as usize + offset) / 4 % span)
            };
            let data = Column::read(second, wave);
            let mut moved = Column::ZERO;
            if op != LaneOp::Push {
                let valid = if op == LaneOp::PullAny { !0 } else { active };
                moved = data.pull(valid, &|lane| Some(partner(lane))).0;
                moved.known &= source.known;
            } else if active & !source.known != 0 {
                return wave.undefined("the choice of lane");
            } else {
                (0..lanes)
                    .filter(|&lane| has(active, lane))
                    .for_each(|lane| moved.set(partner(lane), data.get(lane)));
            }
            (moved, active)
        }
    };
    moved.write(result, written, wave);
    Ok(())
}

/// The lane that `ds_swizzle_b32` reads, among the same 32.
fn swizzled(pattern: usize, lane: usize) -> usize {
    let [mask, second, third] = [0, 5, 10].map(|shift| pattern >> shift & 31);
    let within = match pattern {
        // The order of an FFT's inputs.
        0xe000.. => {
            usize::from((lane as u8).reverse_bits() >> 3) >> mask.count_ones() | lane & mask
        }
        0xc000.. => {
            let rotated = if third % 2 == 1 {
                lane + 32 - second
            } else {
                lane + second
            };
            lane & mask | rotated & !mask
        }
        0x8000.. => lane & !3 | pattern >> (lane % 4 * 2) & 3,
        _ => (lane & mask | second) ^ third,
    };
    lane & !31 | within & 31
}
