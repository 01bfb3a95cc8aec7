//! The optional features that a kernel needs of a driver, and where in its source.

use std::collections::{HashMap, HashSet};
use std::fmt;

pub use rspirv::spirv::Capability;
use rspirv::spirv::{GroupOperation, Op, StorageClass};

use super::amdgpu::spirv::{Id, Instruction, Module, is_subgroup_operation};
use super::amdgpu::{self, SourceLine};
use super::{Kernel, KernelError};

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
        C::BFloat16TypeKHR => "bfloat16",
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
}

/// The numbers that a type is made of.
#[derive(Clone, Copy, PartialEq)]
struct Number {
    is_float: bool,
    bits: u32,
}

struct Survey<'m> {
    module: &'m Module<'m>,
    /// In the order of the module, so that a feature is found where it is first used.
    code: Vec<&'m Instruction<'m>>,
    numbers: HashMap<Id, Number>,
    /// The storage class and the pointee of each pointer type.
    pointers: HashMap<Id, (u32, Id)>,
    /// The size and alignment of each type in std430.
    layouts: HashMap<Id, (u64, u64)>,
}

const SHARED: u32 = StorageClass::Workgroup as u32;

impl<'m> Survey<'m> {
    fn new(module: &'m Module<'m>, lengths: HashMap<Id, u32>) -> Self {
        let mut code: Vec<_> = module.instructions().collect();
        code.sort_by_key(|instruction| instruction.operands.as_ptr());
        let mut survey = Self {
            module,
            code,
            numbers: HashMap::new(),
            pointers: HashMap::new(),
            layouts: HashMap::new(),
        };
        for global in &module.globals {
            survey.note_type(global, &lengths);
        }
        survey
    }

    fn note_type(&mut self, ty: &Instruction<'_>, lengths: &HashMap<Id, u32>) {
        let layout = |id| self.layouts.get(&id).copied().unwrap_or((0, 1));
        let padded = |size: u64, to: u64| size.checked_next_multiple_of(to).unwrap_or(u64::MAX);
        let array = |element, count: u32| {
            let (size, alignment) = layout(element);
            let stride = padded(size, alignment);
            (stride.saturating_mul(count.into()), alignment)
        };
        let found = match (ty.op, ty.operands) {
            (Op::TypeBool, _) => (4, 4),
            (Op::TypeInt | Op::TypeFloat, &[bits, ..]) => {
                let is_float = ty.op == Op::TypeFloat;
                self.numbers.insert(ty.result, Number { is_float, bits });
                let bytes = u64::from(bits / 8).max(1);
                (bytes, bytes)
            }
            (Op::TypeVector, &[component, count]) => {
                if let Some(&number) = self.numbers.get(&component) {
                    self.numbers.insert(ty.result, number);
                }
                let (size, _) = array(component, count);
                (size, size.clamp(1, 32).next_power_of_two())
            }
            (Op::TypeMatrix, &[column, count]) => array(column, count),
            (Op::TypeArray, &[element, length]) => {
                array(element, lengths.get(&length).copied().unwrap_or(1))
            }
            (Op::TypeStruct, members) => {
                let members = members.iter().map(|&member| layout(member));
                members.fold((0, 1), |(end, widest), (size, alignment)| {
                    let end = padded(end, alignment).saturating_add(size);
                    (end, alignment.max(widest))
                })
            }
            (Op::TypePointer, &[class, pointee]) => {
                self.pointers.insert(ty.result, (class, pointee));
                return;
            }
            _ => return,
        };
        self.layouts.insert(ty.result, found);
    }

    fn needs(&self) -> Needs {
        let module = self.module;
        let mut found = Vec::new();
        for &capability in &module.capabilities {
            if !matches!(capability, Capability::Shader | Capability::Matrix) {
                let user = self.code.iter().find(|it| self.uses(it, capability));
                found.push((Feature::Capability(capability), user.copied()));
            }
        }
        for &instruction in &self.code {
            found.extend(self.implied(instruction).map(|it| (it, Some(instruction))));
        }
        let size_by_id = |mode: &Instruction<'_>| mode.op == Op::ExecutionModeId;
        let zeroed = |global: &Instruction<'_>| {
            global.op == Op::Variable && matches!(global.operands, [SHARED, _])
        };
        let whole = [
            (Feature::Spirv(module.version), module.version > 3),
            (Feature::ScalarLayout, module.has_scalar_layout),
            (
                Feature::LocalSizeId,
                module.execution_modes.iter().any(size_by_id),
            ),
            (
                Feature::ZeroedSharedMemory,
                module.globals.iter().any(zeroed),
            ),
        ];
        found.extend(whole.iter().filter(|it| it.1).map(|it| (it.0, None)));

        let mut seen = HashSet::new();
        found.retain(|&(feature, _)| seen.insert(feature));
        let locate = |(feature, user): (_, Option<_>)| Need {
            feature,
            line: user.and_then(|user| module.line_of(user)),
        };
        let mut features: Vec<_> = found.into_iter().map(locate).collect();
        features.sort_by_key(|need| need.line.is_none());
        Needs {
            features,
            shared_bytes: self.shared_bytes(),
        }
    }

    fn uses(&self, instruction: &Instruction<'_>, capability: Capability) -> bool {
        let number = self.numbers.get(&instruction.result_type);
        let is = |is_float, bits| number == Some(&Number { is_float, bits });
        match capability {
            Capability::Int8 => is(false, 8),
            Capability::Int16 => is(false, 16),
            Capability::Int64 => is(false, 64),
            Capability::Float16 => is(true, 16),
            Capability::Float64 => is(true, 64),
            Capability::GroupNonUniformClustered => {
                instruction.grammar.capabilities.contains(&capability)
                    && instruction.operands.get(1)
                        == Some(&(GroupOperation::ClusteredReduce as u32))
            }
            Capability::GroupNonUniform => is_subgroup_operation(instruction.op),
            _ => match storage_width(capability) {
                Some(bits) => is(false, bits) || is(true, bits),
                None => instruction.grammar.capabilities.contains(&capability),
            },
        }
    }

    /// The feature that an instruction needs, where no capability tells.
    fn implied(&self, instruction: &Instruction<'_>) -> Option<Feature> {
        let type_of = |operand: usize| {
            let id = instruction.operands.get(operand)?;
            self.module.result_types.get(id)
        };
        if matches!(instruction.op, Op::Load | Op::ImageTexelPointer) {
            let &(class, _) = self.pointers.get(type_of(0)?)?;
            return (class == StorageClass::UniformConstant as u32).then_some(Feature::Images);
        }
        if is_subgroup_operation(instruction.op) {
            let ty = match instruction.op {
                Op::GroupNonUniformAllEqual => type_of(1)?,
                _ => &instruction.result_type,
            };
            let &Number { is_float, bits } = self.numbers.get(ty)?;
            let is_extended = bits < 32 || bits == 64 && !is_float;
            return is_extended.then_some(Feature::SubgroupExtendedTypes);
        }
        if !instruction.grammar.opname.starts_with("Atomic") {
            return None;
        }
        let &(class, pointee) = self.pointers.get(type_of(0)?)?;
        let &Number { is_float, bits } = self.numbers.get(&pointee)?;
        let kind = match instruction.op {
            Op::AtomicFAddEXT => AtomicKind::FloatAdd,
            Op::AtomicFMinEXT | Op::AtomicFMaxEXT => AtomicKind::FloatMinMax,
            _ if is_float => AtomicKind::FloatExchange,
            _ if bits == 32 => return None,
            _ => AtomicKind::Integer,
        };
        let shared = class == SHARED;
        Some(Feature::Atomic { kind, bits, shared })
    }

    fn shared_bytes(&self) -> u64 {
        let mentioned: HashSet<_> = self.code.iter().flat_map(|it| it.operands).collect();
        let variables = (self.module.globals.iter())
            .filter(|global| global.op == Op::Variable && mentioned.contains(&global.result));
        variables
            .filter_map(|variable| match self.pointers.get(&variable.result_type)? {
                (SHARED, pointee) => Some(self.layouts.get(pointee)?.0),
                _ => None,
            })
            .fold(0, u64::saturating_add)
    }
}
