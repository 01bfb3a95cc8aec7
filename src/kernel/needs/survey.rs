//! Finds the features that a module uses.

use std::collections::{HashMap, HashSet};

use rspirv::spirv::{CooperativeMatrixOperands, GroupOperation, Op, Scope, StorageClass};

use super::{
    AtomicKind, Capability, Component, Feature, MatrixShape, MatrixType, Need, Needs, storage_width,
};
use crate::kernel::amdgpu::spirv::{Id, Instruction, Module, is_subgroup_operation};

/// The numbers that a type is made of.
#[derive(Clone, Copy, PartialEq)]
struct Number {
    is_float: bool,
    bits: u32,
}

pub struct Survey<'m> {
    module: &'m Module<'m>,
    /// In the order of the module, so that a feature is found where it is first used.
    code: Vec<&'m Instruction<'m>>,
    numbers: HashMap<Id, Number>,
    components: HashMap<Id, Component>,
    matrices: HashMap<Id, MatrixType>,
    /// The storage class and the pointee of each pointer type.
    pointers: HashMap<Id, (u32, Id)>,
    /// The size and alignment of each type in std430.
    layouts: HashMap<Id, (u64, u64)>,
}

const SHARED: u32 = StorageClass::Workgroup as u32;

impl<'m> Survey<'m> {
    pub fn new(module: &'m Module<'m>, lengths: HashMap<Id, u32>) -> Self {
        let mut code: Vec<_> = module.instructions().collect();
        code.sort_by_key(|instruction| instruction.operands.as_ptr());
        let mut survey = Self {
            module,
            code,
            numbers: HashMap::new(),
            components: HashMap::new(),
            matrices: HashMap::new(),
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
            (Op::TypeInt | Op::TypeFloat, &[bits, ref rest @ ..]) => {
                let is_float = ty.op == Op::TypeFloat;
                let component = match (bits, rest) {
                    _ if !is_float => Component::Signed(bits).signed_if(rest == [1]),
                    (16, [_encoding]) => Component::Bfloat16,
                    _ => Component::Float(bits),
                };
                self.components.insert(ty.result, component);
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
            (Op::TypeCooperativeMatrixKHR, &[component, scope, rows, columns, role]) => {
                let value = |id| lengths.get(&id).copied().unwrap_or(0);
                if let Some(&component) = self.components.get(&component)
                    && value(scope) == Scope::Subgroup as u32
                {
                    let (role, size) = (value(role), [rows, columns].map(value));
                    self.matrices.insert(
                        ty.result,
                        MatrixType {
                            role,
                            size,
                            component,
                        },
                    );
                }
                return;
            }
            (Op::TypePointer, &[class, pointee]) => {
                self.pointers.insert(ty.result, (class, pointee));
                return;
            }
            _ => return,
        };
        self.layouts.insert(ty.result, found);
    }

    pub fn needs(&self) -> Needs {
        let module = self.module;
        let mut found = Vec::new();
        for &capability in &module.capabilities {
            if !matches!(capability, Capability::Shader | Capability::Matrix) {
                let user = self.code.iter().find(|it| self.uses(it, capability));
                found.push((Feature::Capability(capability), user.copied()));
            }
        }
        for &kind in &module.mixed_dots {
            let user = self
                .code
                .iter()
                .find(|it| it.op == Op::Dot && it.operands.len() == 3);
            found.push((Feature::MixedDot(kind), user.copied()));
        }
        for &instruction in &self.code {
            let matrix = self.matrices.get(&instruction.result_type);
            found.extend(matrix.map(|&it| (Feature::Matrix(it), Some(instruction))));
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
        // A missing capability is the plainer reason.
        let is_form = |it| matches!(it, Feature::Matrix(_) | Feature::Product(_));
        features.sort_by_key(|need| (is_form(need.feature), need.line.is_none()));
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
            Capability::BFloat16TypeKHR => {
                self.components.get(&instruction.result_type) == Some(&Component::Bfloat16)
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
        if instruction.op == Op::CooperativeMatrixMulAddKHR {
            use CooperativeMatrixOperands as Flags;
            let flags = Flags::from_bits_truncate(instruction.word(3).unwrap_or(0));
            let [a, b, c] = [0, 1, 2].map(|operand| self.matrices.get(type_of(operand)?));
            let (a, b, c, result) = (a?, b?, c?, self.matrices.get(&instruction.result_type)?);
            let read = |it: &MatrixType, flag| it.component.signed_if(flags.contains(flag));
            return Some(Feature::Product(MatrixShape {
                size: [a.size[0], b.size[1], a.size[1]],
                factors: [
                    read(a, Flags::MATRIX_A_SIGNED_COMPONENTS_KHR),
                    read(b, Flags::MATRIX_B_SIGNED_COMPONENTS_KHR),
                ],
                sums: [
                    read(c, Flags::MATRIX_C_SIGNED_COMPONENTS_KHR),
                    read(result, Flags::MATRIX_RESULT_SIGNED_COMPONENTS_KHR),
                ],
                saturates: flags.contains(Flags::SATURATING_ACCUMULATION_KHR),
            }));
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
