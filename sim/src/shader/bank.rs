//! The vector registers of 32 lanes.

use super::simd::{ROW, Row, expand, row_of};

/// What undefined registers, LDS and scratch hold: a NaN, and a wild address.
pub(super) const POISON: u32 = 0x7fba_dbad;

/// After the registers come rows that hold the first few whole numbers, and then two for each source
/// that is neither.
pub(super) const CONSTANT_ROWS: usize = 256;
pub(super) const SMALL_CONSTANTS: usize = 33;
pub(super) const SPARE_ROWS: usize = CONSTANT_ROWS + SMALL_CONSTANTS;

#[derive(Clone)]
#[repr(C, align(64))]
pub(super) struct Bank {
    pub(super) rows: [Row; SPARE_ROWS + 6],
    /// For each register, the lanes in which it is defined.
    pub(super) known: [u32; 256],
}

impl Bank {
    pub(super) fn new() -> Self {
        let mut rows = [[POISON; ROW]; _];
        for (number, row) in (0..).zip(&mut rows[CONSTANT_ROWS..SPARE_ROWS]) {
            *row = [number; ROW];
        }
        Self {
            rows,
            known: [0; _],
        }
    }

    /// Makes the first `count` registers undefined. They keep no bits, or a run could depend on the
    /// groups before it.
    pub(super) fn reset(&mut self, count: usize) {
        self.known[..count].fill(0);
        self.rows[..count].as_flattened_mut().fill(POISON);
    }

    /// Writes the `active` lanes of register `index`.
    #[inline(always)]
    pub(super) fn write(&mut self, index: u8, row: &Row, known: u32, active: u32) {
        let index = usize::from(index);
        self.known[index] = self.known[index] & !active | known & active;
        let target = &mut self.rows[index];
        if active == !0 {
            *target = *row;
        } else {
            let written = expand(active);
            *target = row_of(|lane| row[lane] & written[lane] | target[lane] & !written[lane]);
        }
    }
}
