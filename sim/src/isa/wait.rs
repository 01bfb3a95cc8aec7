//! What a wait instruction waits for. The fields are as in LLVM's `AMDGPUBaseInfo.cpp`.

use super::Generation;

/// The counters that a wait's immediate holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counter {
    /// `s_waitcnt`: `vmcnt` and `lgkmcnt`. GFX12 reads it as `Idle`.
    Legacy,
    Loads,
    Stores,
    Lds,
    Scalar,
    LdsAndScalar,
    LoadsAndLds,
    StoresAndLds,
    /// The counters of the ALUs' dependencies.
    Dependencies,
    Idle,
}

/// How many accesses of each kind may still be in flight after a wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Wait {
    pub(crate) lds: Option<u8>,
    /// On GFX9, stores too.
    pub(crate) loads: Option<u8>,
    pub(crate) stores: Option<u8>,
    pub(crate) scalar: Option<u8>,
    /// Whether every access must have read its registers (`vm_vsrc`), and so have left the wave.
    pub(crate) sent: bool,
}

impl Wait {
    pub(crate) fn decode(counter: Counter, immediate: u16, generation: Generation) -> Self {
        let field = |lowest: u32, width: u32| (immediate >> lowest & ((1 << width) - 1)) as u8;
        let (low, high) = (Some(field(0, 6)), Some(field(8, 6)));
        let legacy = |loads: u8, lgkm: u8| [Some(lgkm), Some(loads), None, Some(lgkm)];
        let [lds, loads, stores, scalar] = match (counter, generation) {
            (Counter::Idle, _) | (Counter::Legacy, Generation::Gfx12) => [Some(0); 4],
            (Counter::Legacy, Generation::Gfx11 | Generation::Gfx11_5) => {
                legacy(field(10, 6), field(4, 6))
            }
            (Counter::Legacy, _) => legacy(
                field(14, 2) << 4 | field(0, 4),
                field(8, if generation == Generation::Gfx9 { 4 } else { 6 }),
            ),
            (Counter::Lds, _) => [low, None, None, None],
            (Counter::Loads, _) => [None, low, None, None],
            (Counter::Stores, _) => [None, None, low, None],
            (Counter::Scalar, _) => [None, None, None, Some(field(0, 5))],
            (Counter::LdsAndScalar, _) => [low, None, None, low],
            (Counter::LoadsAndLds, _) => [low, high, None, None],
            (Counter::StoresAndLds, _) => [low, None, high, None],
            (Counter::Dependencies, _) => [None; 4],
        };
        Self {
            lds,
            loads,
            stores,
            scalar,
            sent: counter == Counter::Dependencies && field(2, 3) == 0,
        }
    }
}
