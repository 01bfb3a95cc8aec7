//! Gives each variable its place, and the built-in ones their values.

use std::rc::Rc;

use rspirv::spirv::{BuiltIn, Decoration, Op, StorageClass};

use super::llvm::{Atomicity, Ordering, Predicate, Scalar, Scope, Ty};
use super::memory::{Pointer, Storage};
use super::types::{Kind, Layout, Type};
use super::{Definition, Instruction, Result, Translator, malformed, unsupported};

/// The hardware's limit for a work-group.
pub const MAX_SHARED_BYTES: u64 = 64 << 10;

/// Under the hardware's limit on the scratch memory of a lane, on every generation.
const MAX_PRIVATE_BYTES: u64 = 64 << 10;

/// No Vulkan driver offers more.
const MAX_PUSH_CONSTANT_BYTES: u64 = 4 << 10;

impl Translator<'_> {
    pub(super) fn declare_variable(&mut self, variable: &Instruction<'_>) -> Result<()> {
        let Kind::Pointer(ty) = &self.ty(variable.result_type)?.kind else {
            return Err(malformed("a variable's type is not a pointer"));
        };
        let ty = Rc::clone(ty);
        let class = variable.enumerant(0, StorageClass::from_u32)?;
        let mut initializer = variable.operands.get(1);
        let is_null = |&id| {
            let mut globals = self.module.globals.iter();
            globals.any(|global| global.result == id && global.op == Op::ConstantNull)
        };
        let mut pointer = match class {
            StorageClass::Function | StorageClass::Private
                if let Some(table) = self.table(variable, &ty)? =>
            {
                table
            }
            StorageClass::Function | StorageClass::Private | StorageClass::Input => {
                self.private_variable(ty)?
            }
            StorageClass::Workgroup if initializer.is_some_and(is_null) => {
                initializer = None;
                self.shared_variable(ty, true)?
            }
            _ if initializer.is_some() => {
                return Err(unsupported(format!("initializers of {class:?} variables")));
            }
            StorageClass::Workgroup => self.shared_variable(ty, false)?,
            StorageClass::PushConstant => self.push_constant_block(ty)?,
            StorageClass::StorageBuffer | StorageClass::Uniform => {
                if !matches!(ty.kind, Kind::Struct { .. }) {
                    return Err(unsupported("arrays of buffers"));
                }
                let buffer = self.interface.buffer(self.module, variable.result)?;
                Pointer::new(
                    buffer.address,
                    Storage::Buffer(buffer),
                    Layout::explicit(ty),
                )
            }
            _ => return Err(unsupported(format!("the storage class {class:?}"))),
        };
        let decoration = |decoration| self.module.decoration(variable.result, decoration);
        pointer.coherent = decoration(Decoration::Coherent)
            .or(decoration(Decoration::Volatile))
            .is_some();
        if let Some(&initializer) = initializer {
            self.store(&pointer, &self.value(initializer)?.scalars)?;
        }
        self.definitions
            .insert(variable.result, Definition::Pointer(pointer));
        Ok(())
    }

    /// Places an array in the code object, if the variable only ever holds one constant.
    fn table(&mut self, variable: &Instruction<'_>, ty: &Rc<Type>) -> Result<Option<Pointer>> {
        // A global variable may be declared before the constant that is stored in it.
        let contents = self
            .tables
            .get(&variable.result)
            .and_then(|&constant| self.value(constant).ok());
        let (Kind::Array { .. }, Some(contents)) = (&ty.kind, contents) else {
            return Ok(None);
        };
        let layout = Layout::natural(Rc::clone(ty));
        let places = layout.scalars()?;
        let mut bytes = vec![0; ty.size as usize];
        for ((offset, ty), scalar) in places.into_iter().zip(contents.scalars.iter()) {
            let Some(bits) = scalar.bits() else {
                return Ok(None);
            };
            let size = ty.size() as usize;
            bytes[offset as usize..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        self.work += bytes.len();
        Ok(Some(Pointer::new(
            self.ir.table(&bytes),
            Storage::Table,
            layout,
        )))
    }

    /// Starts as zeros: to LLVM, a branch on what was never written is undefined behaviour.
    fn private_variable(&self, ty: Rc<Type>) -> Result<Pointer> {
        if ty.size > MAX_PRIVATE_BYTES {
            return Err(unsupported(format!(
                "local variables of more than {MAX_PRIVATE_BYTES} bytes"
            )));
        }
        // LLVM keeps an array with dynamic indices in registers only if it has the type of its accesses.
        let element = ty.component().map_or(Ty::I32, Ty::stored);
        let address = self
            .ir
            .private_array(element, ty.size.div_ceil(element.size()));
        Ok(Pointer::new(address, Storage::Private, Layout::natural(ty)))
    }

    fn shared_variable(&mut self, ty: Rc<Type>, zeroed: bool) -> Result<Pointer> {
        if let Kind::Struct { is_block: true, .. } = ty.kind {
            return Err(unsupported("shared memory blocks, which alias each other"));
        }
        self.interface.shared_bytes += ty.size;
        if self.interface.shared_bytes > MAX_SHARED_BYTES {
            return Err(unsupported(format!(
                "more than {MAX_SHARED_BYTES} bytes of shared memory"
            )));
        }
        let size = ty.size.next_multiple_of(if zeroed { 4 } else { 1 });
        let address = self.ir.shared_bytes(size);
        if zeroed {
            self.interface.zeroed.push((address, size as u32 / 4));
        }
        Ok(Pointer::new(
            address,
            Storage::Shared { size },
            Layout::natural(ty),
        ))
    }

    /// The invocations share out the words of the variables that start as zero, and then meet.
    pub(super) fn zero_shared_memory(&self) {
        if self.interface.zeroed.is_empty() {
            return;
        }
        let (ir, stride) = (self.ir, Scalar::u32(self.group_size.iter().product()));
        for &(address, words) in &self.interface.zeroed {
            let next = ir.slot_with(self.local_index());
            let (test, body, done) = (ir.label(), ir.label(), ir.label());
            ir.jump(test);
            ir.begin(test);
            let word = ir.get(next);
            ir.branch(
                ir.compare(Predicate::Ult, word, Scalar::u32(words)),
                body,
                done,
            );
            ir.begin(body);
            ir.store(ir.offset(address, word, 4), &Scalar::u32(0).into(), 4);
            ir.set(next, ir.add(word, stride));
            ir.jump(test);
            ir.begin(done);
        }
        let scope = Scope::Workgroup;
        let fence = |ordering| ir.fence(Atomicity { scope, ordering }, true);
        fence(Ordering::Release);
        ir.call_void("amdgcn.s.barrier");
        fence(Ordering::Acquire);
    }

    fn push_constant_block(&mut self, ty: Rc<Type>) -> Result<Pointer> {
        let layout = Layout::explicit(ty);
        let size = layout
            .scalars()?
            .iter()
            .map(|(offset, ty)| offset + ty.size())
            .max()
            .unwrap_or(0);
        if size > MAX_PUSH_CONSTANT_BYTES {
            return Err(unsupported(format!(
                "more than {MAX_PUSH_CONSTANT_BYTES} bytes of push constants"
            )));
        }
        self.interface.push_constant_bytes = self.interface.push_constant_bytes.max(size);
        Ok(Pointer::new(
            self.interface.push_constants,
            Storage::PushConstants,
            layout,
        ))
    }

    pub(super) fn define_built_ins(&mut self) -> Result<()> {
        let is_input = |global: &&Instruction<'_>| {
            global.op == Op::Variable
                && global.operands.first() == Some(&(StorageClass::Input as u32))
        };
        for variable in self.module.globals.iter().filter(is_input) {
            let built_in = self
                .module
                .decoration(variable.result, Decoration::BuiltIn)
                .and_then(BuiltIn::from_u32);
            self.step(variable, |this| {
                match built_in.and_then(|built_in| this.built_in(built_in)) {
                    Some(scalars) => return this.store(&this.pointer(variable.result)?, &scalars),
                    None => {
                        let feature = built_in
                            .map_or("inputs that are not built in".to_owned(), |name| {
                                format!("the built-in {name:?}")
                            });
                        this.definitions
                            .insert(variable.result, Definition::Refused(unsupported(feature)));
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn group_id(&self) -> [Scalar; 3] {
        ["x", "y", "z"].map(|axis| {
            self.ir
                .call(Ty::I32, &format!("amdgcn.workgroup.id.{axis}"), &[])
        })
    }

    /// LLVM's optimizer does not take these ranges from the work-group's size.
    fn local_id(&self) -> [Scalar; 3] {
        [0, 1, 2].map(|axis| {
            let name = format!("amdgcn.workitem.id.{}", ["x", "y", "z"][axis]);
            self.ir.call_below(&name, self.group_size[axis])
        })
    }

    pub(super) fn local_index(&self) -> Scalar {
        let (ir, size, [x, y, z]) = (self.ir, self.group_size.map(Scalar::u32), self.local_id());
        ir.add(x, ir.mul(size[0], ir.add(y, ir.mul(size[1], z))))
    }

    fn built_in(&self, built_in: BuiltIn) -> Option<Vec<Scalar>> {
        let (ir, subgroup) = (self.ir, self.wave());
        let size = self.group_size.map(Scalar::u32);
        let mask = |lanes| subgroup.mask_to_vector(ir.and(lanes, subgroup.all_lanes()));
        Some(match built_in {
            BuiltIn::WorkgroupSize => size.into(),
            BuiltIn::NumWorkgroups => self.interface.group_counts.into(),
            BuiltIn::WorkgroupId => self.group_id().into(),
            BuiltIn::LocalInvocationId => self.local_id().into(),
            BuiltIn::LocalInvocationIndex => vec![self.local_index()],
            BuiltIn::GlobalInvocationId => {
                let (group, local) = (self.group_id(), self.local_id());
                (0..3)
                    .map(|axis| ir.add(ir.mul(group[axis], size[axis]), local[axis]))
                    .collect()
            }
            BuiltIn::SubgroupSize => vec![Scalar::u32(self.wave_size)],
            BuiltIn::SubgroupLocalInvocationId => vec![subgroup.lane()],
            BuiltIn::SubgroupId => vec![subgroup.number()],
            BuiltIn::NumSubgroups => vec![Scalar::u32(subgroup.count())],
            BuiltIn::SubgroupEqMask => mask(ir.xor(subgroup.lanes_below(), subgroup.lanes_up_to())),
            BuiltIn::SubgroupLtMask => mask(subgroup.lanes_below()),
            BuiltIn::SubgroupLeMask => mask(subgroup.lanes_up_to()),
            BuiltIn::SubgroupGtMask => mask(ir.not(subgroup.lanes_up_to())),
            BuiltIn::SubgroupGeMask => mask(ir.not(subgroup.lanes_below())),
            _ => return None,
        })
    }
}
