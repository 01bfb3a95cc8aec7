//! The register state from which waves are launched.

use crate::isa::{Generation, WaveSize};

/// One dispatch, as the raw `COMPUTE_*` registers and the dispatch packet describe it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dispatch {
    /// The instruction set of the chip.
    pub generation: Generation,
    /// The byte address of the first instruction: `PGM_HI << 40 | PGM_LO << 8`.
    pub program: u64,
    /// `PGM_RSRC1`.
    pub rsrc1: u32,
    /// `PGM_RSRC2`.
    pub rsrc2: u32,
    /// `PGM_RSRC3`, or 0 where the chip has none.
    pub rsrc3: u32,
    /// `USER_DATA_0` to `USER_DATA_15`; `None` where never written.
    pub user_data: [Option<u32>; 16],
    /// `NUM_THREAD_X`, `_Y` and `_Z`: the full size in the low half, the partial size in the high half.
    pub num_thread: [u32; 3],
    /// The first work-group ID: `START_X`, `_Y` and `_Z`, or zeros under `FORCE_START_AT_000`.
    pub start: [u32; 3],
    /// The packet's dimensions in work-groups. IDs run from `start` up to, not including, these.
    pub groups: [u32; 3],
    /// The initiator's `PARTIAL_TG_EN`: the last group of each dimension has the partial size.
    pub partial_groups: bool,
    /// The initiator's `CS_W32_EN`.
    pub wave_size: WaveSize,
    /// `TMPRING_SIZE`; `None` if never written.
    pub tmpring_size: Option<u32>,
    /// The byte address in `DISPATCH_SCRATCH_BASE_LO` and `_HI`; `None` if never written.
    pub scratch_base: Option<u64>,
}
