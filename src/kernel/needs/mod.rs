//! The optional features that a kernel needs of a driver, and where in its source.

mod matrix;
mod survey;

use std::fmt;

pub use rspirv::spirv::Capability;

use super::amdgpu::spirv::Module;
use super::amdgpu::{self, SourceLine};
pub use super::grammar::MixedDot;
use super::{Kernel, KernelError};
pub use matrix::{Component, MatrixShape, MatrixType};
use survey::Survey;

/// Something that a driver may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feature {
    /// What the module declares.
    Capability(Capability),
    /// A version of SPIR-V 1, by its minor number.
    Spirv(u32),
    /// A work-group size given by the `LocalSizeId` execution mode.
    LocalSizeId,
    /// Images and samplers, which no path binds.
    Images,
    /// Shared memory with an initializer.
    ZeroedSharedMemory,
    /// Blocks laid out by `GL_EXT_scalar_block_layout`.
    ScalarLayout,
    /// Subgroup operations on integers of 8, 16 or 64 bits, or on half floats.
    SubgroupExtendedTypes,
    /// Dot products of narrow floats, added to a sum in one instruction.
    MixedDot(MixedDot),
    /// A type of cooperative matrix.
    Matrix(MatrixType),
    /// A product of cooperative matrices.
    Product(MatrixShape),
    /// An atomic operation on anything but 32-bit integers.
    Atomic {
        /// What it does.
        kind: AtomicKind,
        /// The width of its value.
        bits: u32,
        /// In shared memory, as opposed to a buffer.
        shared: bool,
    },
}

/// The groups of atomic operations that drivers offer separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicKind {
    /// Any, on an integer.
    Integer,
    /// Loading, storing or exchanging a float.
    FloatExchange,
    /// Adding a float.
    FloatAdd,
    /// The least or greatest of two floats.
    FloatMinMax,
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Capability(capability) => match describe(capability) {
                Some(words) => write!(f, "{words} ({capability:?})"),
                None => write!(f, "the capability {capability:?}"),
            },
            Self::Spirv(minor) => write!(f, "SPIR-V 1.{minor}"),
            Self::LocalSizeId => f.write_str("the execution mode LocalSizeId"),
            Self::Images => f.write_str("images"),
            Self::ZeroedSharedMemory => f.write_str("initializers of shared memory"),
            Self::ScalarLayout => f.write_str("the scalar block layout"),
            Self::SubgroupExtendedTypes => {
                f.write_str("subgroup operations on 8-bit, 16-bit or 64-bit types")
            }
            Self::MixedDot(_) => {
                f.write_str("mixed dot products (SPV_VALVE_mixed_float_dot_product)")
            }
            Self::Matrix(matrix) => matrix.fmt(f),
            Self::Product(shape) => shape.fmt(f),
            Self::Atomic { kind, bits, shared } => {
                let kind = match kind {
                    AtomicKind::Integer => "integer operations",
                    AtomicKind::FloatExchange => "float exchanges",
                    AtomicKind::FloatAdd => "float additions",
                    AtomicKind::FloatMinMax => "float minima and maxima",
                };
                let place = if shared { "shared memory" } else { "buffers" };
                write!(f, "atomic {bits}-bit {kind} in {place}")
            }
        }
    }
}

/// A capability in a shader author's words.
fn describe(capability: Capability) -> Option<&'static str> {
    use Capability as C;
    Some(match capability {
        C::Int8 => "8-bit integers",
        C::Int16 => "16-bit integers",
        C::Int64 => "64-bit integers",
        C::Float16 => "half floats",
        C::Float64 => "doubles",
        C::BFloat16TypeKHR | C::BFloat16DotProductKHR | C::BFloat16CooperativeMatrixKHR => {
            "bfloat16"
        }
        C::Float8EXT => "8-bit floats",
        C::GroupNonUniform => "subgroups",
        C::GroupNonUniformVote => "subgroup votes",
        C::GroupNonUniformBallot => "subgroup ballots",
        C::GroupNonUniformArithmetic => "subgroup arithmetic",
        C::GroupNonUniformShuffle | C::GroupNonUniformShuffleRelative => "subgroup shuffles",
        C::GroupNonUniformClustered => "clustered subgroup operations",
        C::GroupNonUniformQuad => "subgroup quad operations",
        C::PhysicalStorageBufferAddresses => "buffer device addresses",
        C::Int64Atomics => "atomic operations on 64-bit integers",
        C::AtomicFloat16AddEXT | C::AtomicFloat32AddEXT | C::AtomicFloat64AddEXT => {
            "atomic additions of floats"
        }
        C::RayQueryKHR => "ray queries",
        C::CooperativeMatrixKHR | C::CooperativeMatrixNV => "cooperative matrices",
        C::ShaderClockKHR => "shader clocks",
        _ => match storage_width(capability)? {
            8 => "8-bit values in memory",
            _ => "16-bit values in memory",
        },
    })
}

/// The width of the values that a capability lets blocks hold.
pub fn storage_width(capability: Capability) -> Option<u32> {
    use Capability as C;
    match capability {
        C::StorageBuffer8BitAccess
        | C::UniformAndStorageBuffer8BitAccess
        | C::StoragePushConstant8 => Some(8),
        C::StorageBuffer16BitAccess
        | C::UniformAndStorageBuffer16BitAccess
        | C::StoragePushConstant16 => Some(16),
        _ => None,
    }
}

/// One use of a feature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    /// What is used.
    pub feature: Feature,
    /// Where, if the module says.
    pub line: Option<SourceLine>,
}

/// All that a kernel needs beyond what every driver offers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Needs {
    /// Each feature once. Those with a source line come first.
    pub features: Vec<Need>,
    /// The shared memory that its code uses, laid out by std430 as drivers may.
    pub shared_bytes: u64,
}

impl Needs {
    /// Reads a kernel's module, with its constants applied.
    pub fn of(kernel: &Kernel) -> Result<Self, KernelError> {
        let module = Module::parse(kernel.spirv())?;
        let lengths = amdgpu::integer_constants(&module, kernel.constants())?;
        Ok(Survey::new(&module, lengths).needs())
    }

    /// Whether the kernel knows of subgroups, so that its answer may depend on their size.
    pub fn has_subgroups(&self) -> bool {
        use Capability::{GroupNonUniform, SubgroupBallotKHR, SubgroupVoteKHR};
        let is_one = |need: &Need| {
            matches!(
                need.feature,
                Feature::Capability(GroupNonUniform | SubgroupBallotKHR | SubgroupVoteKHR)
            )
        };
        self.features.iter().any(is_one)
    }

    /// Whether the kernel's code has a cooperative matrix.
    pub fn has_matrices(&self) -> bool {
        (self.features.iter()).any(|need| matches!(need.feature, Feature::Matrix(_)))
    }
}
