//! The configurations of a built-in shader among which the optimiser and the tuner choose.

use super::builtin::{Builtin, PREBUILT};
use crate::select::{Footprint, Machine, Tiling, Vendor};

impl Builtin {
    /// The tiling of a product, or none for a kernel of one dimension.
    pub fn tiling(self) -> Option<Tiling> {
        match self {
            Self::Gemm(tiling) | Self::Conv2d(tiling) => Some(tiling),
            Self::Axpy { .. } | Self::Doctor { .. } => None,
        }
    }

    /// Invocations of a work-group along each axis.
    pub fn workgroup(self) -> [u32; 3] {
        match self {
            Self::Gemm(tiling) | Self::Conv2d(tiling) => [tiling.threads[1], tiling.threads[0], 1],
            Self::Axpy { threads } | Self::Doctor { threads, .. } => [threads, 1, 1],
        }
    }

    /// What one work-group needs.
    pub fn footprint(self) -> Footprint {
        (self.tiling()).map_or(Footprint::of_stream(self.workgroup()[0]), Tiling::footprint)
    }

    /// Whether the direct path can run it with no compiler on the host.
    pub fn is_prebuilt(self) -> bool {
        PREBUILT.contains(&self)
    }

    /// The same shader in a work-group of one invocation.
    pub fn single(self) -> Self {
        match self {
            Self::Gemm(_) => Self::Gemm(Tiling::SINGLE),
            Self::Conv2d(_) => Self::Conv2d(Tiling::SINGLE),
            Self::Axpy { .. } => Self::Axpy { threads: 1 },
            Self::Doctor { shared, .. } => Self::Doctor { threads: 1, shared },
        }
    }

    /// Every configuration of the same shader that is worth measuring on a machine.
    pub fn alternatives(self, machine: &Machine) -> Vec<Self> {
        match self {
            Self::Gemm(_) => machine.tilings().into_iter().map(Self::Gemm).collect(),
            Self::Conv2d(_) => machine.tilings().into_iter().map(Self::Conv2d).collect(),
            Self::Axpy { .. } => (machine.stream_widths().into_iter())
                .map(|threads| Self::Axpy { threads })
                .collect(),
            Self::Doctor { .. } => vec![self],
        }
    }

    /// Those that may be a default. On AMD they are prebuilt, so that every path can run the same.
    pub fn default_candidates(self, machine: &Machine) -> Vec<Self> {
        if machine.vendor == Vendor::Amd {
            PREBUILT
                .iter()
                .copied()
                .filter(|it| it.can_replace(self))
                .collect()
        } else {
            self.alternatives(machine)
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuderby_pm4::CodeObject;

    use super::*;
    use crate::kernel::{amdgpu, prebuilt};
    use crate::select::Summary;

    /// Registers cannot be foretold closely: LLVM spends those that would not raise occupancy.
    #[test]
    fn footprints_agree_with_what_llvm_made_of_the_prebuilt_products() {
        let mut errors = Vec::new();
        for kernel in PREBUILT.iter().filter(|it| it.tiling().is_some()) {
            for target in amdgpu::TARGETS {
                let object = CodeObject::parse(prebuilt::find(*kernel, target).unwrap()).unwrap();
                let (built, guess) = (&object.kernels()[0], kernel.footprint());
                assert_eq!(guess.shared_bytes, built.static_lds_bytes, "{kernel}");
                errors.push((f64::from(guess.registers) / f64::from(built.vgprs) - 1.0).abs());
            }
        }
        assert!(errors.iter().all(|&error| error < 0.4), "{errors:?}");
        assert!(Summary::of(errors).unwrap().median < 0.2);
    }
}
