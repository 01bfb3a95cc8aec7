//! The matrix instructions (WMMA): `D = A * B + C`, with 16 by 16 sums spread over the whole wave.
//!
//! Lane `l` holds parts of row `l % 16` of A and of column `l % 16` of B, C and D. Which parts
//! depends on its **block**, `l / 16`, as in AMD's matrix instruction calculator. All lanes take part,
//! whatever EXEC holds.
//!
//! [`Adder`] says how float sums are rounded. Integer sums wrap. With the clamp, they saturate as
//! signed numbers after every 2 bytes or 4 nibbles on GFX11, and after each half of `k` on GFX12.

use super::adder::{Adder, Terms};
use super::dot::integer_row;
use super::operand::{apply_signs, update};
use crate::isa::{Element, Generation, MatrixOp, Operand, Operation};
use crate::shader::Counters;
use crate::shader::simd::{ROW, Row, accelerated, has, row_of};
use crate::shader::wave::Wave;

/// The rows and the columns of the sums, and the lanes in a block.
const SIDE: usize = 16;
/// The rows of lanes that all the sums fill.
const SUM_ROWS: usize = SIDE * SIDE / ROW;

/// One dword of A or B after another, in the order of `k`, as each of 32 lanes sees them.
type Factors = [Row; 8];

pub(in crate::shader) fn execute(
    op: MatrixOp,
    operation: &Operation,
    wave: &mut Wave,
    counters: &mut Counters,
) {
    counters.vector_instructions += 1;
    counters.matrix_instructions += 1;
    if !op.a.is_integer() {
        counters.multiply_adds += (SIDE * SIDE) as u64 * u64::from(op.depth);
    }
    let halves = wave.banks.len();
    let layout = Layout {
        op,
        operation,
        is_gfx12: wave.mode.generation >= Generation::Gfx12,
        halves,
    };
    // D may overlap the sources, so nothing is written until all is read.
    let (mut sums, mut known) = ([[0; ROW]; SUM_ROWS], [0; SUM_ROWS]);
    let each = SUM_ROWS / halves;
    accelerated(
        #[inline(always)]
        || {
            for (half, (sums, known)) in sums
                .chunks_mut(each)
                .zip(known.chunks_mut(each))
                .enumerate()
            {
                let (a, a_known) = layout.factors(&operation.sources[0], wave, half);
                let (b, b_known) = layout.factors(&operation.sources[1], wave, half);
                let mut picks = [[0; 2]; SUM_ROWS];
                for (index, (sum, known)) in sums.iter_mut().zip(known).enumerate() {
                    picks[index] = layout.lanes_of_a(half, index);
                    (*sum, *known) = layout.addends(wave, half, index);
                    let [low, high] =
                        picks[index].map(|lane| u32::from(has(a_known, lane)) * 0xffff);
                    *known &= b_known & (high << SIDE | low);
                }
                if op.a.is_integer() {
                    layout.add_integers([&a, &b], &picks, sums);
                } else {
                    let adder = Adder::new([op.a, op.b], operation.result.ty, wave.mode);
                    add_floats(&adder, op.a, [&a, &b], &picks, sums);
                }
            }
            for (at, (sum, known)) in sums.iter().zip(known).enumerate() {
                layout.write(sum, known, wave, at / each, at % each);
            }
        },
    );
}

/// Gives each block of a row the value of the lane picked for it.
#[inline(always)]
fn spread(row: &Row, picks: [usize; 2]) -> Row {
    bytemuck::cast([[row[picks[0] % ROW]; SIDE], [row[picks[1] % ROW]; SIDE]])
}

#[inline(always)]
fn add_floats(
    adder: &Adder,
    element: Element,
    [a, b]: [&Factors; 2],
    picks: &[[usize; 2]],
    sums: &mut [Row],
) {
    let (len, per_dword) = (adder.step_len(), (32 / element.bits()) as usize);
    let (mut factors, mut products) = ([[Terms::ZERO; 2]; 8], [Terms::ZERO; 8]);
    for sum in &mut *sums {
        adder.widen(sum);
    }
    for first in (0..SIDE).step_by(len) {
        for (k, factors) in (first..first + len).zip(&mut factors) {
            let (dword, index) = (k / per_dword, (k % per_dword) as u32);
            *factors = [
                adder.factors(0, &a[dword], index),
                adder.factors(1, &b[dword], index),
            ];
        }
        for (sum, &picks) in sums.iter_mut().zip(picks) {
            for (product, [a, b]) in products[..len].iter_mut().zip(&factors) {
                *product = a
                    .map(
                        #[inline(always)]
                        |row| spread(row, picks),
                    )
                    .times(b);
            }
            adder.step(&products[..len], sum);
        }
    }
    for sum in sums {
        adder.narrow(sum);
    }
}

/// Where one instruction's elements lie.
struct Layout<'a> {
    op: MatrixOp,
    operation: &'a Operation,
    is_gfx12: bool,
    /// The rows of lanes in the wave.
    halves: usize,
}

impl Layout<'_> {
    /// A or B, and the lanes that see it defined. On GFX11, each block has a copy of its own.
    #[inline(always)]
    fn factors(&self, source: &Operand, wave: &Wave, half: usize) -> (Factors, u32) {
        let (mut rows, mut known) = ([[0; ROW]; 8], !0);
        let first = source
            .vector()
            .expect("the decoder asks for vector registers");
        let dwords = usize::from(self.op.depth) * self.op.a.bits() as usize / 32;
        for (dword, row) in rows.iter_mut().enumerate().take(dwords) {
            if self.is_gfx12 {
                let (register, block) = self.place_on_gfx12(dword, dwords);
                let shift = SIDE * (block % 2);
                let (lanes, defined) =
                    wave.vector(block / 2, first + register as u8, 0xffff << shift);
                *row = bytemuck::cast([lanes.as_chunks::<SIDE>().0[block % 2]; 2]);
                known &= (defined >> shift & 0xffff) * 0x1_0001;
            } else {
                let (lanes, defined) = wave.vector(half, first + dword as u8, !0);
                (*row, known) = (*lanes, known & defined);
            }
            apply_signs(source, row);
        }
        (rows, known)
    }

    /// The register and the block of one of a row's `dwords`.
    fn place_on_gfx12(&self, dword: usize, dwords: usize) -> (usize, usize) {
        match (dwords, self.halves) {
            (2, _) => (0, dword),
            (4, 1) | (8, 2) => (dword % 2, dword / 2),
            (4, _) => (0, dword % 2 * 2 + dword / 2),
            _ => (dword / 4 * 2 + dword % 2, dword / 2 % 2),
        }
    }

    /// For each block of one row of lanes, the lane with the row of A that its sum `index` needs.
    fn lanes_of_a(&self, half: usize, index: usize) -> [usize; 2] {
        [0, 1].map(|side| {
            let row = if self.is_gfx12 {
                8 * side + 4 * half + index
            } else {
                2 * (self.halves * index + half) + side
            };
            SIDE * side + row
        })
    }

    /// The register of a lane's sum `index`, and the lowest bit there if the sum has 16 bits.
    fn place_of_sum(&self, index: usize) -> (u8, Option<u16>) {
        match self.operation.result.ty.bits() {
            16 if self.is_gfx12 => (index as u8 / 2, Some(16 * (index as u16 % 2))),
            16 => (index as u8, Some(16 * self.operation.immediate)),
            _ => (index as u8, None),
        }
    }

    /// Each lane's element `index` of C, and the lanes in which it is defined.
    #[inline(always)]
    fn addends(&self, wave: &Wave, half: usize, index: usize) -> (Row, u32) {
        let source = &self.operation.sources[2];
        let (register, lowest) = self.place_of_sum(index);
        let (mut row, known) = match source.vector() {
            Some(first) => {
                let (row, known) = wave.vector(half, first + register, !0);
                (row_of(|lane| row[lane] >> lowest.unwrap_or(0)), known)
            }
            None => ([wave.scalar(source).bits as u32; ROW], !0),
        };
        if lowest.is_some() {
            update(&mut row, |bits| bits & 0xffff);
        }
        // With 8-bit factors, the chip ignores the modifiers.
        if self.op.a.bits() == 16 {
            apply_signs(source, &mut row);
        }
        (row, known)
    }

    #[inline(always)]
    fn write(&self, sum: &Row, known: u32, wave: &mut Wave, half: usize, index: usize) {
        let Some(first) = self.operation.result.vector() else {
            return;
        };
        let (register, lowest) = self.place_of_sum(index);
        let Some(lowest) = lowest else {
            return wave.set_vector(half, first + register, sum, known, !0);
        };
        let (old, old_known) = wave.vector(half, first + register, 0);
        let merged = row_of(|lane| old[lane] & !(0xffff << lowest) | sum[lane] << lowest);
        // A lane counts as defined once either half is, but not for a half that is about to go.
        let other_known = if self.is_gfx12 && lowest == 0 {
            0
        } else {
            old_known
        };
        wave.set_vector(half, first + register, &merged, known | other_known, !0);
    }

    #[inline(always)]
    fn add_integers(&self, [a, b]: [&Factors; 2], picks: &[[usize; 2]], sums: &mut [Row]) {
        let (element, depth) = (self.op.a, u32::from(self.op.depth));
        let saturates_every = if self.is_gfx12 {
            depth / 2
        } else {
            16 / element.bits()
        };
        let (per_dword, [a_source, b_source, _]) = (32 / element.bits(), &self.operation.sources);
        let mut pending = [[0_u32; ROW]; SUM_ROWS];
        for k in 0..depth {
            let a = integer_row(
                &a[(k / per_dword) as usize],
                k % per_dword,
                element,
                a_source.ty,
            );
            let b = integer_row(
                &b[(k / per_dword) as usize],
                k % per_dword,
                element,
                b_source.ty,
            );
            for (pending, &picks) in pending[..sums.len()].iter_mut().zip(picks) {
                let a = spread(&a, picks);
                *pending = row_of(|lane| a[lane].wrapping_mul(b[lane]).wrapping_add(pending[lane]));
            }
            if self.operation.clamp && (k + 1) % saturates_every == 0 {
                for (sum, more) in sums.iter_mut().zip(std::mem::take(&mut pending)) {
                    *sum = row_of(|lane| {
                        sum[lane]
                            .cast_signed()
                            .saturating_add(more[lane].cast_signed())
                            .cast_unsigned()
                    });
                }
            }
        }
        for (sum, more) in sums.iter_mut().zip(&pending) {
            *sum = row_of(|lane| sum[lane].wrapping_add(more[lane]));
        }
    }
}
