//! Reads a module's blocks, parameters and constants.

use std::collections::{HashMap, HashSet};

use half::f16;
use rspirv::spirv::{Decoration, GlslStd450Op, Op};

use super::{Axis, Block, LOOSE_UNIFORMS, Member, Reflection, Source, SpecConstant, integers};
use crate::kernel::amdgpu::spirv::{Id, Instruction};
use crate::kernel::grammar::{Statement, statements};
use crate::kernel::reflect::{BLOCK_CLASSES, Declarations, malformed};
use crate::kernel::{Constants, KernelError};
use crate::tensor::DType;

/// Of one block, with its structs flattened.
const MAX_MEMBERS: usize = 4096;

pub(super) fn of(source: &Source, constants: &Constants) -> Result<Reflection, KernelError> {
    let declared = Declarations::of(&source.spirv, constants)?;
    let (interface, names) = (declared.interface()?, Names::of(&source.spirv));
    let module = statements(&source.spirv).map_err(malformed)?;
    let (read, written) = accessed(&module);
    let variables = Vec::from_iter(declared.variables(&BLOCK_CLASSES).map(|it| it.0.result));
    let integers = integers::of(&declared, &module, &variables);
    let members = |block| {
        let mut flattener = Flattener {
            declared: &declared,
            names: &names,
            members: Vec::new(),
            visits: 0,
        };
        (flattener.members_of(block, "", 0, &[])).map(|()| flattener.members)
    };

    let mut blocks = Vec::new();
    for ((variable, ty), integers) in declared.variables(&BLOCK_CLASSES).zip(integers) {
        let (id, binding) = (variable.result, declared.binding(variable, ty)?);
        let origin = (source.origins.get(&id)).ok_or_else(|| malformed("a block is misplaced"))?;
        let mut block = Block {
            slot: binding.number as usize,
            set: origin.set,
            binding: origin.binding(),
            uniform: binding.uniform,
            written: written.contains(&id),
            read: read.contains(&id),
            integers,
            name: names.of_id(ty).into(),
            instance: names.of_id(id).into(),
            members: members(ty)?,
            bytes: declared.size(ty)?,
        };
        if block.name == LOOSE_UNIFORMS {
            for member in &mut block.members {
                member.default = source.defaults.get(&member.name).cloned();
            }
        }
        blocks.push(block);
    }
    blocks.sort_by_key(|block| block.slot);

    let spec_id = |id| declared.module.decoration(id, Decoration::SpecId);
    let constant = |it: &Instruction| {
        let ty = declared.get(it.result_type).ok()?;
        Some(SpecConstant {
            id: spec_id(it.result)?,
            name: names.of_id(it.result).into(),
            dtype: scalar_type(ty)?,
            is_bool: ty.op == Op::TypeBool,
            default: number(&declared, it)?,
            default_bits: bits(it)?,
        })
    };
    let mut constants = Vec::from_iter(declared.module.globals.iter().filter_map(constant));
    // `local_size_x_id` and a named constant may share an id.
    constants.sort_by_key(|it| (it.id, it.name.is_empty()));
    constants.dedup_by_key(|it| it.id);
    let push_constants = declared.push_constants().map(members).transpose()?;
    Ok(Reflection {
        blocks,
        push_constants: push_constants.unwrap_or_default(),
        push_constant_bytes: interface.push_constant_bytes,
        constants,
        workgroup_size: interface.workgroup_size,
        workgroup_ids: (declared.workgroup_constants()).map_or([None; 3], |ids| ids.map(spec_id)),
        has_specialized_blocks: declared.module.globals.iter().any(|ty| {
            let has_layout = declared
                .module
                .decoration(ty.result, Decoration::ArrayStride)
                .is_some();
            has_layout && declared.follows_constants(ty)
        }),
        has_partial_functions: module.iter().any(is_partial_function),
    })
}

fn is_partial_function(statement: &Statement) -> bool {
    use GlslStd450Op::{Acosh, InverseSqrt, Log, Log2, Pow, Sqrt};
    let function =
        (statement.op == Op::ExtInst).then(|| GlslStd450Op::from_u32(statement.words[3]));
    matches!(
        function,
        Some(Some(Acosh | InverseSqrt | Log | Log2 | Pow | Sqrt))
    )
}

/// The default to give each id that an unset `local_size_x_id` shares with a constant. The former
/// defaults to 1, so the two would differ until they were set, which their author counts on.
pub(super) fn shared_defaults(spirv: &[u32]) -> Option<Vec<(u32, u64)>> {
    let declared = Declarations::of(spirv, &Constants::new()).ok()?;
    let spec_id = |id| declared.module.decoration(id, Decoration::SpecId);
    let shared = |size: Id| {
        let id = spec_id(size).filter(|_| declared.integer(size).is_ok_and(|it| it == 1))?;
        let twins = declared
            .module
            .globals
            .iter()
            .filter(|it| spec_id(it.result) == Some(id));
        let mut defaults = twins.filter_map(|it| declared.integer(it.result).ok());
        Some((id, defaults.find(|&it| it != 1)?.into()))
    };
    Some(
        declared
            .workgroup_constants()?
            .into_iter()
            .filter_map(shared)
            .collect(),
    )
}

/// The variables that may be loaded from, and those that may be stored to.
fn accessed(module: &[Statement]) -> (HashSet<Id>, HashSet<Id>) {
    let (mut roots, mut read, mut written) = (HashMap::new(), HashSet::new(), HashSet::new());
    let code = module.iter().filter(|it| {
        !it.op.is_annotation() && !matches!(it.op, Op::Name | Op::EntryPoint | Op::ArrayLength)
    });
    for statement in code {
        if statement.op == Op::Variable {
            roots.insert(statement.result, statement.result);
        }
        for (position, id) in statement.uses.iter().enumerate() {
            let Some(&root) = roots.get(id) else { continue };
            match (statement.op, position) {
                (Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject, 0) => {
                    roots.insert(statement.result, root);
                }
                (Op::Load | Op::AtomicLoad, 0) | (Op::CopyMemory, 1) => _ = read.insert(root),
                (Op::Store | Op::AtomicStore | Op::CopyMemory, 0) => _ = written.insert(root),
                _ => _ = (read.insert(root), written.insert(root)),
            }
        }
    }
    (read, written)
}

/// What `OpName` and `OpMemberName` say.
pub(super) struct Names(HashMap<(Id, Option<u32>), String>);

impl Names {
    pub fn of(spirv: &[u32]) -> Self {
        let named = |it: Statement| match it.op {
            Op::Name => Some(((it.words[0], None), it.string(1))),
            Op::MemberName => Some(((it.words[0], Some(it.words[1])), it.string(2))),
            _ => None,
        };
        let module = statements(spirv).unwrap_or_default();
        Self(module.into_iter().filter_map(named).collect())
    }

    pub fn of_id(&self, id: Id) -> &str {
        self.0.get(&(id, None)).map_or("", String::as_str)
    }

    /// A member's name, after that of what holds it.
    pub fn of_member(&self, holder: &str, ty: Id, index: u32) -> String {
        let name = self.0.get(&(ty, Some(index))).filter(|it| !it.is_empty());
        let name = name.cloned().unwrap_or_else(|| index.to_string());
        match holder {
            "" => name,
            _ => format!("{holder}.{name}"),
        }
    }
}

fn scalar_type(ty: &Instruction) -> Option<DType> {
    let (letter, bits) = match (ty.op, ty.operands) {
        (Op::TypeBool, _) => ('u', &32),
        (Op::TypeInt, [bits, 0]) => ('u', bits),
        (Op::TypeInt, [bits, _]) => ('i', bits),
        (Op::TypeFloat, [bits]) => ('f', bits),
        // Device addresses, and floats in other encodings, are only bits to a job.
        (Op::TypePointer, _) => ('u', &64),
        (Op::TypeFloat, [bits, _]) => ('u', bits),
        _ => return None,
    };
    format!("{letter}{bits}").parse().ok()
}

fn bits(constant: &Instruction) -> Option<u64> {
    Some(match (constant.op, constant.operands) {
        (Op::ConstantTrue | Op::SpecConstantTrue, _) => 1,
        (Op::ConstantFalse | Op::SpecConstantFalse, _) => 0,
        (Op::Constant | Op::SpecConstant, &[low]) => u64::from(low),
        (Op::Constant | Op::SpecConstant, &[low, high]) => u64::from(high) << 32 | u64::from(low),
        _ => return None,
    })
}

/// The value of a scalar constant, before any specialization.
pub(super) fn number(declared: &Declarations, constant: &Instruction) -> Option<f64> {
    let bits = bits(constant)?;
    Some(
        match scalar_type(declared.get(constant.result_type).ok()?)? {
            DType::F16 => f16::from_bits(bits as u16).into(),
            DType::F32 => f32::from_bits(bits as u32).into(),
            DType::F64 => f64::from_bits(bits),
            DType::I8 | DType::I16 | DType::I32 => (bits as i32).into(),
            DType::I64 => bits as i64 as f64,
            _ => bits as f64,
        },
    )
}

struct Flattener<'a> {
    declared: &'a Declarations<'a>,
    names: &'a Names,
    members: Vec<Member>,
    visits: usize,
}

impl Flattener<'_> {
    fn members_of(
        &mut self,
        holder: Id,
        name: &str,
        start: usize,
        outer: &[Axis],
    ) -> Result<(), KernelError> {
        let (declared, module) = (self.declared, &self.declared.module);
        for (&ty, index) in declared.get(holder)?.operands.iter().zip(0..) {
            self.visits += 1;
            if self.visits > MAX_MEMBERS {
                let what = format!("a block of over {MAX_MEMBERS} members");
                return Err(KernelError::Unsupported(what));
            }
            let decoration = |it| module.member_decoration(holder, index, it);
            let literal = |it| decoration(it).unwrap_or(0) as usize;
            let name = self.names.of_member(name, holder, index);
            let offset = start + literal(Decoration::Offset);
            let (mut ty, mut axes) = (declared.get(ty)?, outer.to_vec());
            let mut is_matrix = false;
            while let Op::TypeArray | Op::TypeRuntimeArray | Op::TypeMatrix | Op::TypeVector = ty.op
            {
                let stride = module.decoration(ty.result, Decoration::ArrayStride);
                axes.push(Axis {
                    len: declared.length(ty)?,
                    stride: stride.unwrap_or(0) as usize,
                });
                is_matrix |= ty.op == Op::TypeMatrix;
                let is_vector = ty.op == Op::TypeVector;
                ty = declared.get(ty.operands[0])?;
                if is_vector {
                    let (packed, apart) =
                        (declared.size(ty.result)?, literal(Decoration::MatrixStride));
                    let strides = match (is_matrix, decoration(Decoration::RowMajor)) {
                        (false, _) => &[packed][..],
                        (true, None) => &[packed, apart],
                        (true, Some(_)) => &[apart, packed],
                    };
                    (axes.iter_mut().rev().zip(strides)).for_each(|(axis, &it)| axis.stride = it);
                }
            }
            match scalar_type(ty) {
                Some(dtype) => self.members.push(Member {
                    name,
                    dtype,
                    offset,
                    axes,
                    default: None,
                }),
                None if ty.op == Op::TypeStruct => {
                    self.members_of(ty.result, &name, offset, &axes)?
                }
                None => return Err(malformed(format!("a block holds an Op{:?}", ty.op))),
            }
        }
        Ok(())
    }
}
