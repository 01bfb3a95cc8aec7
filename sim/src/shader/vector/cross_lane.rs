//! Moves between lanes, and between registers chosen at run time.

use super::operand;
use crate::isa::{Generation, LaneOp, Operand, Operation, Pattern, Shuffle};
use crate::shader::control::register_index;
use crate::shader::error::{Result, Rule};
use crate::shader::launch::Launch;
use crate::shader::simd::{ROW, Row, accelerated};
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

    #[inline(always)]
    fn read(source: &Operand, wave: &Wave) -> Self {
        let mut column = Self {
            known: absent_lanes(wave),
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

    #[inline(always)]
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

    /// Each lane takes the value of its source if that is among `valid`, or else 0. Also returns the
    /// lanes that found a value.
    #[inline(always)]
    fn pull(&self, valid: u64, sources: &Sources) -> (Self, u64) {
        let from = |lane: usize| usize::from(sources.lanes[lane]) % (2 * ROW);
        let pulled = |mask: u64| match mask {
            u64::MAX => mask,
            _ => (0..2 * ROW).fold(0, |all, lane| all | (mask >> from(lane) & 1) << lane),
        };
        let found = pulled(valid) & sources.present;
        let mut values = std::array::from_fn(|lane| self.values[from(lane)]);
        if found != !0 {
            let lanes = values.iter_mut().enumerate();
            lanes.for_each(|(lane, value)| *value *= u32::from(has(found, lane)));
        }
        let known = pulled(self.known) | !found;
        (Self { values, known }, found)
    }
}

/// The lane that each lane reads, and the lanes that have one.
pub(super) struct Sources {
    lanes: [u8; 2 * ROW],
    present: u64,
}

impl Sources {
    #[inline(always)]
    fn of(source: impl Fn(usize) -> usize) -> Self {
        Self {
            lanes: std::array::from_fn(|lane| source(lane) as u8),
            present: !0,
        }
    }
}

/// The lanes that `wave` does not have. Counting them as valid and defined spares the common case some work.
fn absent_lanes(wave: &Wave) -> u64 {
    u64::MAX.unbounded_shl((ROW * wave.banks.len()) as u32)
}

/// The sources of each pattern of DPP that has been used.
#[derive(Default)]
pub(super) struct Patterns(Vec<(Pattern, Sources)>);

impl Patterns {
    fn get(&mut self, pattern: Pattern) -> &Sources {
        let index = (self.0.iter().position(|it| it.0 == pattern)).unwrap_or_else(|| {
            let mut sources = Sources::of(|lane| pattern.source(lane).unwrap_or(lane));
            let lanes = (0..2 * ROW).filter(|&lane| pattern.source(lane).is_some());
            sources.present = lanes.fold(0, |all, lane| all | 1 << lane);
            self.0.push((pattern, sources));
            self.0.len() - 1
        });
        &self.0[index].1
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
    #[inline(always)]
    pub(super) fn gather(
        shuffle: Shuffle,
        source: &Operand,
        wave: &Wave,
        patterns: &mut Patterns,
    ) -> [Self; 2] {
        let valid = if shuffle.fetch_inactive {
            !0
        } else {
            wave.active() | absent_lanes(wave)
        };
        let (pulled, found) = Column::read(source, wave).pull(valid, patterns.get(shuffle.pattern));
        let spread = |mask: u8, width: u32| {
            (0..4).fold(0, |all, bit| {
                all | (u64::from(mask >> bit & 1) * ((1 << width) - 1)) << (width * bit)
            })
        };
        let masked_in =
            spread(shuffle.row_mask, 16) & (spread(shuffle.bank_mask, 4) * 0x0001_0001_0001_0001);
        let enabled = if shuffle.zero_if_invalid {
            masked_in
        } else {
            masked_in & found
        };
        [0, 1].map(|half| {
            let (&row, known) = pulled.half(half);
            Self {
                row,
                known,
                enabled: (enabled >> (ROW * half)) as u32,
            }
        })
    }
}

#[inline(never)]
pub(in crate::shader) fn execute(
    op: LaneOp,
    operation: &Operation,
    wave: &mut Wave,
    launch: &Launch,
) -> Result<()> {
    accelerated(
        #[inline(always)]
        || exchange(op, operation, wave, launch),
    )
}

#[inline(always)]
fn exchange(op: LaneOp, operation: &Operation, wave: &mut Wave, launch: &Launch) -> Result<()> {
    let Operation {
        result,
        sources: [first, second, third],
        ..
    } = operation;
    let (lanes, active) = (ROW * wave.banks.len(), wave.active());
    let (source, valid) = (Column::read(first, wave), active | absent_lanes(wave));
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
                Sources::of(|lane| lane & !15 ^ other_row | picks.values[lane] as usize & 15);
            let (mut pulled, found) = source.pull(if fetch_inactive { !0 } else { valid }, &from);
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
        LaneOp::SwapHalves => (source.pull(!0, &Sources::of(|lane| lane ^ ROW)).0, active),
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
                source
                    .pull(valid, &Sources::of(|lane| swizzled(pattern, lane)))
                    .0,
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
                let valid = if op == LaneOp::PullAny { !0 } else { valid };
                moved = data.pull(valid, &Sources::of(partner)).0;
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
