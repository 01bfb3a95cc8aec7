//! The kernels that ship with the library, and the configurations of them that are prebuilt.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Constants, Kernel, KernelError};
pub use crate::select::Tiling;

impl Tiling {
    fn is_sound(self) -> bool {
        let whole_quads = |count: &u32| (4..=64).contains(count) && count.is_multiple_of(4);
        self.threads.iter().all(|count| (1..=1024).contains(count))
            && self.registers.iter().all(whole_quads)
            && self.stage_depth <= 256
    }

    fn constants(self) -> Constants {
        Constants::from([
            (0, self.threads[1]),
            (1, self.threads[0]),
            (2, self.registers[0] / 4),
            (3, self.registers[1] / 4),
            (4, self.stage_depth),
        ])
    }
}

/// A built-in shader in one configuration. Stores hold its JSON form, so no name here may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Builtin {
    /// `shaders/gemm.comp`.
    Gemm(Tiling),
    /// `shaders/conv2d.comp`.
    Conv2d(Tiling),
    /// `shaders/axpy.comp`.
    Axpy {
        /// Invocations of a work-group.
        threads: u32,
    },
    /// `shaders/doctor.comp`.
    Doctor {
        /// Invocations of a work-group.
        threads: u32,
        /// Whether they exchange their values through shared memory.
        shared: bool,
    },
}

/// What `scripts/build-shaders` compiles ahead of time: all that an operation picks on an AMD GPU.
pub const PREBUILT: &[Builtin] = &[
    Builtin::Gemm(Tiling::LARGE),
    Builtin::Gemm(Tiling::WIDE),
    Builtin::Gemm(Tiling::SMALL),
    Builtin::Conv2d(Tiling::LARGE),
    Builtin::Conv2d(Tiling::WIDE),
    Builtin::Conv2d(Tiling::SMALL),
    Builtin::AXPY,
    Builtin::ONE_WAVE,
    Builtin::EXCHANGE,
];

impl Builtin {
    /// `axpy` with a work-group size that suits every vendor.
    pub const AXPY: Self = Self::Axpy { threads: 256 };
    /// The least that `doctor` can launch: a work-group of one wave, on any chip.
    pub const ONE_WAVE: Self = Self::Doctor {
        threads: 32,
        shared: false,
    };
    /// `doctor`'s test of shared memory and of the barrier between waves.
    pub const EXCHANGE: Self = Self::Doctor {
        threads: 256,
        shared: true,
    };

    /// The shader's name, and its GLSL.
    pub fn source(self) -> (&'static str, &'static str) {
        match self {
            Self::Gemm(_) => ("gemm", include_str!("../../shaders/gemm.comp")),
            Self::Conv2d(_) => ("conv2d", include_str!("../../shaders/conv2d.comp")),
            Self::Axpy { .. } => ("axpy", include_str!("../../shaders/axpy.comp")),
            Self::Doctor { .. } => ("doctor", include_str!("../../shaders/doctor.comp")),
        }
    }

    /// The specialization constants of this configuration.
    pub fn constants(self) -> Constants {
        match self {
            Self::Gemm(tiling) | Self::Conv2d(tiling) => tiling.constants(),
            Self::Axpy { threads } => Constants::from([(0, threads)]),
            Self::Doctor { threads, shared } => Constants::from([(0, threads), (1, shared.into())]),
        }
    }

    /// The configuration's name, as results show it.
    pub fn variant(self) -> String {
        match self {
            Self::Gemm(tiling) | Self::Conv2d(tiling) => tiling.to_string(),
            Self::Axpy { threads }
            | Self::Doctor {
                threads,
                shared: false,
            } => format!("g{threads}"),
            Self::Doctor {
                threads,
                shared: true,
            } => format!("g{threads}-shared"),
        }
    }

    /// Whether this is a configuration of the same shader as `other`, and one that it can be built in.
    pub fn can_replace(self, other: Self) -> bool {
        let is_sound = match self {
            Self::Gemm(tiling) | Self::Conv2d(tiling) => tiling.is_sound(),
            Self::Axpy { threads } | Self::Doctor { threads, .. } => threads > 0,
        };
        is_sound && std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }

    /// Invocations of a work-group.
    pub fn invocations(self) -> u64 {
        match self {
            Self::Gemm(tiling) | Self::Conv2d(tiling) => {
                tiling.threads.into_iter().map(u64::from).product()
            }
            Self::Axpy { threads } | Self::Doctor { threads, .. } => threads.into(),
        }
    }

    /// The kernel, from prebuilt SPIR-V: glslang takes a third of a second to start.
    pub fn kernel(self) -> Result<Kernel, KernelError> {
        let spirv: &[u8] = match self {
            Self::Gemm(_) => include_bytes!("../../shaders/prebuilt/gemm.spv"),
            Self::Conv2d(_) => include_bytes!("../../shaders/prebuilt/conv2d.spv"),
            Self::Axpy { .. } => include_bytes!("../../shaders/prebuilt/axpy.spv"),
            Self::Doctor { .. } => include_bytes!("../../shaders/prebuilt/doctor.spv"),
        };
        let kernel = Kernel::from_spirv(bytemuck::pod_collect_to_vec(spirv), self.constants())?;
        Ok(Kernel {
            builtin: Some(self),
            ..kernel
        })
    }
}

/// Changes whenever a shader or the release does.
pub fn fingerprint() -> String {
    let sources = PREBUILT
        .iter()
        .map(|builtin| builtin.source().1)
        .chain(super::glsl::INCLUDES.map(|include| include.1));
    let hash = sources.fold(Sha256::new(), Sha256::chain_update).finalize();
    format!("{} {:.16x}", env!("CARGO_PKG_VERSION"), hash)
}

/// The shader and its variant, usable as a file name.
impl fmt::Display for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.source().0, self.variant())
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::kernel::opengl;

    fn assert_valid(spirv: &[u32], environment: &str) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytemuck::cast_slice(spirv)).unwrap();
        let verdict = Command::new("spirv-val")
            .args(["--target-env", environment])
            .arg(file.path())
            .output()
            .expect("spirv-val, from spirv-tools");
        assert!(
            verdict.status.success(),
            "{}",
            String::from_utf8_lossy(&verdict.stderr)
        );
    }

    #[test]
    fn every_built_in_kernel_is_valid_spirv_for_vulkan_and_for_opengl() {
        let unstaged = [
            Builtin::Gemm(Tiling::UNSTAGED),
            Builtin::Conv2d(Tiling::UNSTAGED),
        ];
        for builtin in PREBUILT.iter().chain(&unstaged) {
            let kernel = builtin.kernel().unwrap();
            assert_valid(kernel.spirv(), "vulkan1.1");
            assert_valid(&opengl::to_spirv(&kernel).unwrap(), "opengl4.5");
        }
    }
}
