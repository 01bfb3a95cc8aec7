//! What a SPIR-V module needs from a launch.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use rspirv::spirv::{BuiltIn, Decoration, ExecutionMode, Op, StorageClass};

use super::amdgpu::spirv::{Id, Instruction, Module};
use super::{Constants, KernelError, amdgpu};

pub(super) const BLOCK_CLASSES: [StorageClass; 2] =
    [StorageClass::StorageBuffer, StorageClass::Uniform];

/// A kernel's buffers, push constants and work-group size.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interface {
    /// The buffers, in ascending order of binding number.
    pub bindings: Vec<Binding>,
    /// The size of the push-constant block, or 0.
    pub push_constant_bytes: usize,
    /// Invocations in a work-group, after specialization.
    pub workgroup_size: [u32; 3],
}

/// One buffer of descriptor set 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Binding {
    /// The number in `layout(binding = ...)`.
    pub number: u32,
    /// A uniform block, as opposed to a storage block.
    pub uniform: bool,
    /// Whether any block at this binding is not `readonly`.
    pub written: bool,
}

pub(super) fn malformed(why: impl Into<String>) -> KernelError {
    KernelError::Malformed(why.into())
}

/// A module's types, constants and variables, with its specialization constants applied.
pub(super) struct Declarations<'m> {
    pub module: Module<'m>,
    by_id: HashMap<Id, Instruction<'m>>,
    integers: HashMap<Id, u32>,
    /// Of each type that a block can hold, but for matrices, whose layout is their member's.
    sizes: HashMap<Id, usize>,
}

impl<'m> Declarations<'m> {
    pub fn of(spirv: &'m [u32], constants: &Constants) -> Result<Self, KernelError> {
        let module = Module::parse(spirv)?;
        let mut declared = Self {
            by_id: module.globals.iter().map(|it| (it.result, *it)).collect(),
            integers: amdgpu::integer_constants(&module, constants)?,
            sizes: HashMap::new(),
            module,
        };
        for ty in &declared.module.globals {
            if let Some(size) = declared.measure(ty) {
                declared.sizes.insert(ty.result, size);
            }
        }
        Ok(declared)
    }

    pub fn get(&self, id: Id) -> Result<&Instruction<'m>, KernelError> {
        (self.by_id.get(&id)).ok_or_else(|| malformed(format!("%{id} is not declared")))
    }

    pub fn integer(&self, id: Id) -> Result<u32, KernelError> {
        let unknown = || KernelError::Unsupported("a size that cannot be computed ahead".into());
        self.integers.get(&id).copied().ok_or_else(unknown)
    }

    /// The parts of a vector, a matrix or an array. A run-time array has no length. One that
    /// its constants make negative has 0, so that a module can be read before they are set.
    pub fn length(&self, ty: &Instruction) -> Result<Option<usize>, KernelError> {
        Ok(match ty.op {
            Op::TypeRuntimeArray => None,
            Op::TypeArray => match (self.integer(ty.word(1)?)?, self.follows_constants(ty)) {
                (length, true) if length.cast_signed() < 0 => Some(0),
                (length, _) => Some(length as usize),
            },
            _ => Some(ty.word(1)? as usize),
        })
    }

    /// Whether it is an array whose length specialization can change.
    pub fn follows_constants(&self, ty: &Instruction) -> bool {
        let length = ty.operands.get(1).and_then(|id| self.by_id.get(id));
        ty.op == Op::TypeArray && length.is_some_and(|it| it.op != Op::Constant)
    }

    /// Refuses values that no path could apply, and those that leave something empty.
    pub fn check_constants(&self, constants: &Constants) -> Result<(), KernelError> {
        let workgroup = self.workgroup_constants().unwrap_or_default();
        for global in &self.module.globals {
            let id = self.module.decoration(global.result, Decoration::SpecId);
            let is_set = id.is_some_and(|id| constants.contains_key(&id));
            if is_set && self.size(global.result_type).is_ok_and(|size| size != 4) {
                let what = "a 32-bit value for a specialization constant of another width";
                return Err(KernelError::Unsupported(what.into()));
            }
            let (what, size) = match self.follows_constants(global) {
                true => ("an array", global.word(1)?),
                false if workgroup.contains(&global.result) => ("the work-group", global.result),
                false => continue,
            };
            if self.integer(size).is_ok_and(|it| it.cast_signed() <= 0) {
                let constants = self.constants_in(size);
                return Err(KernelError::Empty { what, constants });
            }
        }
        Ok(())
    }

    /// The ids of the specialization constants that a value is computed from.
    fn constants_in(&self, value: Id) -> Vec<u32> {
        let (mut parts, mut ids) = (HashSet::from([value]), BTreeSet::new());
        for global in self.module.globals.iter().rev() {
            if parts.contains(&global.result) {
                ids.extend(self.module.decoration(global.result, Decoration::SpecId));
                parts.extend(match (global.op, global.enumerant(0, Op::from_u32)) {
                    (Op::SpecConstantOp, Ok(Op::CompositeExtract)) => {
                        &global.rest(1)[..global.rest(1).len().min(1)]
                    }
                    (Op::SpecConstantOp, _) => global.rest(1),
                    (Op::SpecConstantComposite, _) => global.operands,
                    _ => &[],
                });
            }
        }
        ids.into_iter().collect()
    }

    /// The bytes of a type in a block, without any run-time array.
    pub fn size(&self, ty: Id) -> Result<usize, KernelError> {
        let size = self.sizes.get(&ty).copied();
        size.ok_or_else(|| malformed("a block has no layout, or one of 4 GiB or more"))
    }

    fn measure(&self, ty: &Instruction) -> Option<usize> {
        let length = |ty| self.length(ty).ok().flatten();
        let member_end = |(&member, index): (&Id, u32)| {
            let decoration = |it| self.module.member_decoration(ty.result, index, it);
            let member = self.get(member).ok()?;
            let size = match (member.op, decoration(Decoration::RowMajor)) {
                (Op::TypeMatrix, is_by_rows) => {
                    let column = self.get(member.word(0).ok()?).ok()?;
                    let lines = length(if is_by_rows.is_some() { column } else { member })?;
                    lines * decoration(Decoration::MatrixStride)? as usize
                }
                (Op::TypePointer, _) => 8,
                _ => self.size(member.result).ok()?,
            };
            size.checked_add(decoration(Decoration::Offset)? as usize)
        };
        let size = match ty.op {
            Op::TypeInt | Op::TypeFloat => ty.word(0).ok()? as usize / 8,
            Op::TypeVector => length(ty)? * self.size(ty.word(0).ok()?).ok()?,
            Op::TypeArray => {
                length(ty)? * self.module.decoration(ty.result, Decoration::ArrayStride)? as usize
            }
            Op::TypeRuntimeArray => 0,
            Op::TypeStruct => (ty.operands.iter().zip(0..))
                .try_fold(0, |end, it| Some(member_end(it)?.max(end)))?,
            _ => return None,
        };
        u32::try_from(size).is_ok().then_some(size)
    }

    /// The global variables of these classes, each with the type that it points at.
    pub fn variables(
        &self,
        classes: &[StorageClass],
    ) -> impl Iterator<Item = (&Instruction<'m>, Id)> {
        let variables = self
            .module
            .globals
            .iter()
            .filter(|it| it.op == Op::Variable);
        variables.filter_map(|variable| {
            let class = StorageClass::from_u32(variable.word(0).ok()?)?;
            let pointee = self.get(variable.result_type).ok()?.word(1).ok()?;
            classes.contains(&class).then_some((variable, pointee))
        })
    }

    pub fn binding(&self, variable: &Instruction, block: Id) -> Result<Binding, KernelError> {
        let (module, members) = (&self.module, self.get(block)?);
        let decoration = |it| module.decoration(variable.result, it);
        if members.op != Op::TypeStruct {
            return Err(KernelError::Unsupported("an array of blocks".into()));
        }
        if let Some(set @ 1..) = decoration(Decoration::DescriptorSet) {
            return Err(KernelError::Unsupported(format!("descriptor set {set}")));
        }
        let uniform = variable.word(0)? == StorageClass::Uniform as u32
            && module.decoration(block, Decoration::BufferBlock).is_none();
        let is_fixed = |index| {
            module
                .member_decoration(block, index, Decoration::NonWritable)
                .is_some()
        };
        let is_read_only = decoration(Decoration::NonWritable).is_some()
            || (0..members.operands.len() as u32).all(is_fixed);
        Ok(Binding {
            number: decoration(Decoration::Binding).unwrap_or(0),
            uniform,
            written: !uniform && !is_read_only,
        })
    }

    /// The type of the push-constant block.
    pub fn push_constants(&self) -> Option<Id> {
        let blocks = self.variables(&[StorageClass::PushConstant]).map(|it| it.1);
        let structs = blocks.filter(|&ty| self.get(ty).is_ok_and(|it| it.op == Op::TypeStruct));
        structs.max_by_key(|ty| self.sizes.get(ty))
    }

    /// The constants that give the work-group's size, unless literals do.
    pub fn workgroup_constants(&self) -> Option<[Id; 3]> {
        let is_size = |it: &&Instruction| {
            let built_in = self.module.decoration(it.result, Decoration::BuiltIn);
            it.op.is_constant() && built_in == Some(BuiltIn::WorkgroupSize as u32)
        };
        match self.module.globals.iter().find(is_size) {
            Some(overriding) => overriding.operands.try_into().ok(),
            None => self.execution_mode(ExecutionMode::LocalSizeId),
        }
    }

    fn execution_mode(&self, wanted: ExecutionMode) -> Option<[u32; 3]> {
        (self.module.execution_modes.iter()).find_map(|mode| match *mode.operands {
            [_, kind, x, y, z] if kind == wanted as u32 => Some([x, y, z]),
            _ => None,
        })
    }

    fn workgroup_size(&self) -> Result<[u32; 3], KernelError> {
        let size = match self.workgroup_constants() {
            Some([x, y, z]) => [self.integer(x)?, self.integer(y)?, self.integer(z)?],
            None => (self.execution_mode(ExecutionMode::LocalSize))
                .ok_or_else(|| malformed("the entry point has no work-group size"))?,
        };
        if size.contains(&0) && self.workgroup_constants().is_none() {
            return Err(KernelError::Unsupported(format!("work-groups of {size:?}")));
        }
        Ok(size)
    }

    pub fn interface(&self) -> Result<Interface, KernelError> {
        let mut bindings = BTreeMap::<u32, Binding>::new();
        for (variable, block) in self.variables(&BLOCK_CLASSES) {
            let binding = self.binding(variable, block)?;
            let merged = bindings.entry(binding.number).or_insert(binding);
            if merged.uniform != binding.uniform {
                let clash = format!(
                    "binding {} as both a uniform and a storage block",
                    binding.number
                );
                return Err(KernelError::Unsupported(clash));
            }
            merged.written |= binding.written;
        }
        let push_constants = self.push_constants().map_or(Ok(0), |ty| self.size(ty))?;
        Ok(Interface {
            bindings: bindings.into_values().collect(),
            // Vulkan counts them in words.
            push_constant_bytes: push_constants.next_multiple_of(4),
            workgroup_size: self.workgroup_size()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::{Kernel, glsl};

    #[test]
    fn bindings_push_constants_and_a_specialized_size_are_found() {
        let source = "#version 450
            layout(local_size_x_id = 7, local_size_y = 3) in;
            layout(binding = 5) writeonly buffer Out { float y[]; };
            layout(binding = 5) readonly buffer OutAgain { vec4 y4[]; };
            layout(binding = 1) readonly buffer In { float x[]; };
            layout(binding = 2) uniform Scale { float scale; };
            layout(push_constant) uniform P { uint n; vec2 shift; };
            void main() { y[n] = x[0] * scale + shift.y + y4[1].x; }";
        let spirv = glsl::compile("k", source).unwrap();
        let kernel = Kernel::from_spirv(spirv, Constants::from([(7, 48)])).unwrap();
        let binding = |number, uniform, written| Binding {
            number,
            uniform,
            written,
        };
        let expected = Interface {
            bindings: vec![
                binding(1, false, false),
                binding(2, true, false),
                binding(5, false, true),
            ],
            push_constant_bytes: 16,
            workgroup_size: [48, 3, 1],
        };
        assert_eq!(*kernel.interface(), expected);
    }
}
