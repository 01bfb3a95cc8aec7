//! Types, constants and execution modes.

use std::rc::Rc;

use rspirv::spirv::{BuiltIn, Decoration, ExecutionMode, FPEncoding, Op, StorageClass};

use super::llvm::{Scalar, Ty};
use super::types::{Kind, MemberLayout, Type};
use super::{
    Definition, Id, Instruction, LowerError, Result, Translator, malformed, refuse, unsupported,
};

/// The hardware's limit on the invocations of a work-group.
const MAX_GROUP_SIZE: u32 = 1024;

impl Translator<'_> {
    pub(super) fn declare_globals(&mut self) -> Result<()> {
        for instruction in &self.module.globals {
            let defined = match instruction.op {
                Op::TypeForwardPointer => instruction.word(0)?,
                _ => instruction.result,
            };
            self.step(instruction, |this| match this.declare(instruction) {
                Err(LowerError::Unsupported { feature, .. }) if defined != 0 => {
                    this.definitions
                        .insert(defined, Definition::Refused(unsupported(feature)));
                    Ok(())
                }
                outcome => outcome,
            })?;
        }
        Ok(())
    }

    fn declare(&mut self, instruction: &Instruction<'_>) -> Result<()> {
        let scalars = match instruction.op {
            Op::Variable => return self.declare_variable(instruction),
            // A call is checked against the function itself.
            Op::TypeFunction => return Ok(()),
            op if op.is_type() => {
                let ty = self.declared_type(instruction)?;
                self.definitions
                    .insert(instruction.result, Definition::Type(ty));
                return Ok(());
            }
            Op::ConstantTrue | Op::SpecConstantTrue => {
                vec![self.specialize(instruction, Scalar::TRUE)?]
            }
            Op::ConstantFalse | Op::SpecConstantFalse => {
                vec![self.specialize(instruction, Scalar::FALSE)?]
            }
            Op::Constant | Op::SpecConstant => {
                let default = literal(self.result_component(instruction)?, instruction.operands)?;
                vec![self.specialize(instruction, default)?]
            }
            Op::ConstantComposite | Op::SpecConstantComposite => {
                self.evaluate(&instruction.nested(Op::CompositeConstruct, 0))?
            }
            Op::ConstantNull | Op::Undef => self.evaluate(&instruction.nested(Op::Undef, 0))?,
            Op::SpecConstantOp => {
                self.evaluate(&instruction.nested(instruction.enumerant(0, Op::from_u32)?, 1))?
            }
            op => return Err(refuse(op)),
        };
        self.define(instruction, scalars)
    }

    fn specialize(&self, instruction: &Instruction<'_>, default: Scalar) -> Result<Scalar> {
        let id = self
            .module
            .decoration(instruction.result, Decoration::SpecId);
        match id.and_then(|id| self.options.constants.get(&id)) {
            None => Ok(default),
            Some(_) if default.ty.width() > 32 => {
                Err(unsupported("setting a 64-bit specialization constant"))
            }
            Some(&bits) if default.ty == Ty::BOOL => Ok(Ty::BOOL.constant((bits != 0).into())),
            Some(&bits) => Ok(default.ty.constant(bits.into())),
        }
    }

    fn declared_type(&self, instruction: &Instruction<'_>) -> Result<Rc<Type>> {
        let part = || self.storable_type(instruction.word(0)?);
        let stride = self
            .module
            .decoration(instruction.result, Decoration::ArrayStride);
        Type::new(match (instruction.op, instruction.operands) {
            (Op::TypeVoid, _) => Kind::Void,
            (Op::TypeBool, _) => Kind::Scalar(Ty::BOOL),
            (Op::TypeInt, &[width @ (8 | 16 | 32 | 64), _]) => Kind::Scalar(Ty::Int(width)),
            (Op::TypeFloat, &[width @ (16 | 32 | 64)]) => Kind::Scalar(Ty::Float(width)),
            (Op::TypeInt, _) => {
                return Err(unsupported("integers other than of 8, 16, 32 or 64 bits"));
            }
            (Op::TypeFloat, &[16, encoding]) if encoding == FPEncoding::BFloat16KHR as u32 => {
                Kind::Scalar(Ty::Bfloat16)
            }
            (Op::TypeFloat, &[8, _]) => return Err(unsupported("8-bit floats")),
            (Op::TypeFloat, _) => {
                return Err(unsupported(
                    "floating-point types other than half, bfloat16, single and double",
                ));
            }
            (Op::TypeVector, _) => Kind::Vector {
                component: part()?,
                count: instruction.word(1)?,
            },
            (Op::TypeMatrix, _) => Kind::Matrix {
                column: part()?,
                count: instruction.word(1)?,
            },
            (Op::TypeCooperativeMatrixKHR, _) => self.matrix_type(instruction)?,
            (Op::TypeArray, _) => Kind::Array {
                element: part()?,
                length: Some(self.positive(instruction.word(1)?)?),
                stride,
            },
            (Op::TypeRuntimeArray, _) => Kind::Array {
                element: part()?,
                length: None,
                stride,
            },
            (Op::TypeStruct, members) => return self.struct_type(instruction.result, members),
            (Op::TypePointer, _) => match instruction.enumerant(0, StorageClass::from_u32)? {
                StorageClass::PhysicalStorageBuffer => {
                    return Err(unsupported("buffer device addresses"));
                }
                _ => Kind::Pointer(self.storable_type(instruction.word(1)?)?),
            },
            (op, _) => return Err(refuse(op)),
        })
    }

    /// A length or a size. Under placeholders for defaults it may be none, in a module that is sound.
    fn positive(&self, id: Id) -> Result<u32> {
        let is_specialized = || {
            let mut globals = self.module.globals.iter();
            globals
                .any(|it| it.result == id && matches!(it.op, Op::SpecConstant | Op::SpecConstantOp))
        };
        match self.constant(id) {
            Ok(0) | Err(LowerError::Malformed(_)) if is_specialized() => Err(unsupported(
                "a length that its specialization constants leave at 0, or undefined",
            )),
            other => other,
        }
    }

    fn storable_type(&self, id: Id) -> Result<Rc<Type>> {
        let ty = self.ty(id)?;
        match ty.kind {
            Kind::Pointer(_) => Err(unsupported("variable pointers")),
            Kind::Void => Err(malformed("void is used as a type of data")),
            _ => Ok(ty),
        }
    }

    fn struct_type(&self, id: Id, members: &[Id]) -> Result<Rc<Type>> {
        let fields = (0..).zip(members).map(|(index, &ty)| {
            let decoration = |decoration| self.module.member_decoration(id, index, decoration);
            let layout = MemberLayout {
                offset: decoration(Decoration::Offset),
                matrix_stride: decoration(Decoration::MatrixStride),
                row_major: decoration(Decoration::RowMajor).is_some(),
                coherent: decoration(Decoration::Coherent)
                    .or(decoration(Decoration::Volatile))
                    .is_some(),
            };
            Ok((self.storable_type(ty)?, layout))
        });
        let decoration = |decoration| self.module.decoration(id, decoration);
        let is_block = decoration(Decoration::Block)
            .or(decoration(Decoration::BufferBlock))
            .is_some();
        Type::structure(fields.collect::<Result<_>>()?, is_block)
    }

    /// Reads the execution modes, and gives the size of a work-group.
    pub(super) fn declared_group_size(&self) -> Result<[u32; 3]> {
        let mut size = Vec::new();
        for mode in &self.module.execution_modes {
            match mode.enumerant(1, ExecutionMode::from_u32)? {
                ExecutionMode::LocalSize => size = mode.rest(2).to_vec(),
                ExecutionMode::LocalSizeId => {
                    size = mode
                        .rest(2)
                        .iter()
                        .map(|&id| self.constant(id))
                        .collect::<Result<_>>()?
                }
                // These ask for what every lowered kernel does.
                ExecutionMode::DenormPreserve
                | ExecutionMode::SignedZeroInfNanPreserve
                | ExecutionMode::RoundingModeRTE
                | ExecutionMode::SubgroupUniformControlFlowKHR => {}
                other => return Err(unsupported(format!("the execution mode {other:?}"))),
            }
        }
        // A constant with this decoration overrides the execution mode.
        let overriding = self.module.globals.iter().find(|global| {
            global.op != Op::Variable
                && self.module.decoration(global.result, Decoration::BuiltIn)
                    == Some(BuiltIn::WorkgroupSize as u32)
        });
        if let Some(constant) = overriding {
            let scalars = self.value(constant.result)?.scalars.iter();
            size = scalars
                .filter_map(|scalar| scalar.bits()?.try_into().ok())
                .collect();
        }
        let size @ [x, y, z]: [u32; 3] = size
            .try_into()
            .map_err(|_| malformed("the entry point has no work-group size"))?;
        if size.contains(&0) {
            return Err(unsupported("empty work-groups"));
        }
        if x.saturating_mul(y).saturating_mul(z) > MAX_GROUP_SIZE {
            return Err(unsupported(format!(
                "work-groups of {x}x{y}x{z}: the limit is {MAX_GROUP_SIZE} invocations"
            )));
        }
        Ok(size)
    }
}

/// A literal number, which takes a second word if it has 64 bits.
pub(super) fn literal(ty: Ty, words: &[u32]) -> Result<Scalar> {
    match *words {
        [word] if ty.width() <= 32 => Ok(ty.constant(word.into())),
        [low, high] if ty.width() == 64 => Ok(ty.constant(u64::from(high) << 32 | u64::from(low))),
        _ => Err(malformed("a literal does not have the width of its type")),
    }
}
