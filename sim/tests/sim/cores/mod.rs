//! The decoder and the shader cores, judged by LLVM and by values computed here.

mod clock;
mod compiled;
mod decoder;
mod deletions;
mod disassembler;
mod dispatches;
mod hazards;
mod lacking;
mod lanes;
mod llvm;
mod machine;
mod matrix;
mod memory;
mod modes;
mod products;
mod redundancy;
mod rules;
mod runs;
mod scalar;
mod special;
mod vector;
mod waits;

use gpuderby_sim::isa::{Generation, WaveSize};

use disassembler::Target;

impl Target {
    const GFX9: Self = Self::wave64(Generation::Gfx9);
    const GFX10_3: Self = Self::wave32(Generation::Gfx10_3);
    const GFX11: Self = Self::wave32(Generation::Gfx11);
    const GFX12: Self = Self::wave32(Generation::Gfx12);

    const fn wave32(generation: Generation) -> Self {
        Self {
            generation,
            wave_size: WaveSize::Wave32,
        }
    }

    const fn wave64(generation: Generation) -> Self {
        Self {
            generation,
            wave_size: WaveSize::Wave64,
        }
    }

    fn all() -> impl Iterator<Item = Self> {
        let wave32 = Generation::ALL[1..].iter().copied().map(Self::wave32);
        Generation::ALL
            .iter()
            .copied()
            .map(Self::wave64)
            .chain(wave32)
    }

    fn lanes(self) -> usize {
        self.wave_size.lanes()
    }
}
