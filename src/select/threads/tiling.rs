//! The configuration of a tiled product, and what it needs of a device.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Footprint;

const QUAD_BYTES: u32 = 16;
/// Addresses, counters and the like, as LLVM allots them in the prebuilt kernels.
const OTHER_REGISTERS: u32 = 24;
/// A quad on its way to shared memory.
const REGISTERS_OF_A_LOAD: u32 = 4;

/// How a matrix product is divided among work-groups and invocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tiling {
    /// Invocations of a work-group, down the rows and across the columns.
    pub threads: [u32; 2],
    /// The rows and columns that one invocation sums in registers. Multiples of four.
    pub registers: [u32; 2],
    /// Terms of the sum that go through shared memory at a time: a multiple of four, or 0 to use none.
    pub stage_depth: u32,
}

impl Tiling {
    /// 128x128: the most reuse, for products with enough tiles to fill a GPU.
    pub const LARGE: Self = Self {
        threads: [16, 16],
        registers: [8, 8],
        stage_depth: 8,
    };
    /// 64x128: for few rows, such as a layer of 64 filters.
    pub const WIDE: Self = Self {
        threads: [8, 16],
        registers: [8, 8],
        stage_depth: 8,
    };
    /// 64x64: spreads a small product over more compute units.
    pub const SMALL: Self = Self {
        threads: [16, 16],
        registers: [4, 4],
        stage_depth: 16,
    };
    /// For software drivers, whose shared memory is no faster than any other.
    pub const UNSTAGED: Self = Self {
        threads: [8, 8],
        registers: [8, 8],
        stage_depth: 0,
    };

    /// A work-group of one invocation, against which tuning is measured.
    pub const SINGLE: Self = Self {
        threads: [1, 1],
        registers: [4, 4],
        stage_depth: 0,
    };

    /// The rows and columns that one work-group computes.
    pub fn tile(self) -> [u32; 2] {
        [
            self.threads[0] * self.registers[0],
            self.threads[1] * self.registers[1],
        ]
    }

    /// The work-groups that cover an output of these rows and columns.
    pub fn tiles(self, [rows, columns]: [usize; 2]) -> usize {
        let tile = self.tile();
        rows.div_ceil(tile[0] as usize) * columns.div_ceil(tile[1] as usize)
    }

    /// What one work-group holds. The shared memory is exact, and the registers are an estimate.
    pub fn footprint(self) -> Footprint {
        let invocations = self.threads[0] * self.threads[1];
        let [left, right] = self.tile().map(|side| self.stage_depth * side / 4);
        let loads = (left.div_ceil(invocations) + right.div_ceil(invocations)).max(2);
        Footprint {
            invocations,
            registers: self.sums()
                + self.registers[0]
                + self.registers[1]
                + loads * REGISTERS_OF_A_LOAD
                + OTHER_REGISTERS,
            // Two stages with a spare quad for each term, and one more at the end.
            shared_bytes: (2 * (left + right + self.stage_depth) + 1) * QUAD_BYTES,
        }
    }

    pub(super) fn sums(self) -> u32 {
        self.registers[0] * self.registers[1]
    }
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([rows, columns], [own_rows, own_columns]) = (self.tile(), self.registers);
        write!(f, "t{rows}x{columns}-r{own_rows}x{own_columns}")?;
        if self.stage_depth != 0 {
            write!(f, "-s{}", self.stage_depth)?;
        }
        Ok(())
    }
}
