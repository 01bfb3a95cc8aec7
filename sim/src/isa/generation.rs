//! What selects an instruction set.

/// A generation of shader core. Later generations compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Generation {
    /// Vega: gfx900 to gfx90c.
    Gfx9,
    /// RDNA 1: gfx1010 to gfx1013.
    Gfx10_1,
    /// RDNA 2: gfx1030 to gfx1036.
    Gfx10_3,
    /// RDNA 3: gfx1100 to gfx1103.
    Gfx11,
    /// RDNA 3.5: gfx1150 to gfx1153.
    Gfx11_5,
    /// RDNA 4: gfx1200 and gfx1201.
    Gfx12,
}

impl Generation {
    /// Every generation, oldest first.
    pub const ALL: &[Self] = &[
        Self::Gfx9,
        Self::Gfx10_1,
        Self::Gfx10_3,
        Self::Gfx11,
        Self::Gfx11_5,
        Self::Gfx12,
    ];

    /// LLVM's name for one processor of this generation.
    pub fn processor(self) -> &'static str {
        match self {
            Self::Gfx9 => "gfx900",
            Self::Gfx10_1 => "gfx1010",
            Self::Gfx10_3 => "gfx1030",
            Self::Gfx11 => "gfx1100",
            Self::Gfx11_5 => "gfx1151",
            Self::Gfx12 => "gfx1201",
        }
    }
}

/// How many work-items run in lockstep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    /// 32 lanes, from GFX10 on.
    Wave32,
    /// 64 lanes.
    Wave64,
}

impl WaveSize {
    /// The number of lanes.
    pub fn lanes(self) -> usize {
        match self {
            Self::Wave32 => 32,
            Self::Wave64 => 64,
        }
    }
}
