//! Cooperative matrices, on the matrix cores of GFX11 and GFX12.
//!
//! Lane `l` holds part of *line* `l % 16`: a row of A, or a column of B or of the sums. Which part
//! depends on its *block*, `l / 16`, as in AMD's matrix instruction calculator. One thing differs: on
//! GFX12 a lane's factors are neighbours, so that one access loads them. That changes the order of
//! the terms in A and in B alike, and so leaves the product as it is.

use std::rc::Rc;

use gpuderby_pm4::Generation;
use rspirv::spirv::{
    Capability, CooperativeMatrixLayout, CooperativeMatrixOperands as Flags,
    CooperativeMatrixUse as Role, Op,
};

use super::llvm::{IntOp, Packed, Scalar, Scope, Shape, Sign, Ty};
use super::memory::{Run, Storage};
use super::types::{Kind, Type};
use super::{Instruction, Result, Translator, malformed, require, unsupported};
use crate::kernel::amdgpu::matrix_shapes;
use crate::kernel::needs::{Component, MatrixShape};

/// The rows and the columns of every matrix, and the lanes of a block.
const SIDE: u32 = 16;

/// The widest access. Vulkan has the lines of a matrix aligned to it, unless they are shorter.
const WIDEST_BYTES: u64 = 16;

/// One lane's part of a matrix.
#[derive(Clone, Copy, Debug)]
pub struct Fragment {
    role: Role,
    pub count: u32,
    /// The registers that hold it. GFX11 gives each sum a register, even one of 16 bits.
    pub registers: Shape,
}

impl Translator<'_> {
    /// `OpTypeCooperativeMatrixKHR`.
    pub(super) fn matrix_type(&self, declaration: &Instruction<'_>) -> Result<Kind> {
        let generation = self.options.generation;
        let refuse = |how: &str| Err(unsupported(format!("cooperative matrices {how}")));
        let constant = |index| self.constant(declaration.word(index)?);
        let component = self.ty(declaration.word(0)?)?;
        let (Kind::Scalar(ty), Some(role)) = (&component.kind, Role::from_u32(constant(4)?)) else {
            return Err(malformed(
                "a cooperative matrix has no use, or no scalar elements",
            ));
        };
        let (ty, rows, columns) = (*ty, constant(2)?, constant(3)?);
        if generation < Generation::Gfx11 {
            return refuse(&format!("on {generation}, which has no matrix cores"));
        }
        if self.scope(declaration.word(1)?)? != Scope::Wavefront {
            return refuse("that span more than a subgroup");
        }
        if (self.module.capabilities).contains(&Capability::CooperativeMatrixConversionsNV) {
            return refuse("that change their use");
        }
        if [rows, columns] != [SIDE; 2] {
            return refuse(&format!(
                "of {rows}x{columns}: the matrix cores take {SIDE}x{SIDE}"
            ));
        }
        if !(8..=32).contains(&ty.width()) {
            return refuse(&format!("of {}-bit elements", ty.width()));
        }
        let shared_out = SIDE * SIDE / self.wave_size;
        let (count, elements) = match (generation, role) {
            (Generation::Gfx11, Role::MatrixAccumulatorKHR) => {
                (shared_out, shared_out * 32 / ty.width())
            }
            (Generation::Gfx11, _) => (SIDE, SIDE),
            _ => (shared_out, shared_out),
        };
        let registers = Shape {
            ty,
            count: elements,
        };
        Ok(Kind::Cooperative {
            component,
            fragment: Fragment {
                role,
                count,
                registers,
            },
        })
    }

    /// `OpCooperativeMatrixLengthKHR`.
    pub(super) fn matrix_length(&self, length: &Instruction<'_>) -> Result<Scalar> {
        Ok(Scalar::u32(fragment(&self.ty(length.word(0)?)?)?.count))
    }

    /// The matrix cores take their operands from every lane of a wave.
    fn require_whole_waves(&self) -> Result<()> {
        let invocations: u32 = self.group_size.iter().product();
        match invocations.is_multiple_of(self.wave_size) {
            true => Ok(()),
            false => Err(unsupported(format!(
                "cooperative matrices in work-groups of {invocations}, which do not fill subgroups of {}",
                self.wave_size
            ))),
        }
    }

    pub(super) fn matrix_load(&self, load: &Instruction<'_>) -> Result<Vec<Scalar>> {
        let runs = self.matrix_runs(load, fragment(&self.ty(load.result_type)?)?)?;
        Ok(self.load_runs(&runs))
    }

    pub(super) fn matrix_store(&self, store: &Instruction<'_>) -> Result<()> {
        let (ir, matrix) = (self.ir, self.value(store.word(1)?)?);
        let fragment = fragment(&matrix.ty)?;
        let runs = self.matrix_runs(store, fragment)?;
        runs[0].start.note_write()?;
        // Where every block has the whole matrix, the first stores it.
        let stores = match fragment.count {
            SIDE => ir.equal(self.block_of_lane(), Scalar::u32(0)),
            _ => Scalar::TRUE,
        };
        ir.guarded(stores, || {
            self.store_runs(&runs, &matrix.scalars);
            Vec::new()
        });
        Ok(())
    }

    fn block_of_lane(&self) -> Scalar {
        (self.ir).int(IntOp::UDiv, self.wave().lane(), Scalar::u32(SIDE))
    }

    /// Where in its line a lane's elements begin, and how far apart they are.
    fn places(&self, fragment: Fragment) -> (Scalar, u32) {
        let (ir, block) = (self.ir, self.block_of_lane());
        let bit = |mask, scale| ir.mul(ir.and(block, Scalar::u32(mask)), Scalar::u32(scale));
        match (self.options.generation, fragment.count) {
            (Generation::Gfx11, SIDE) => (Scalar::u32(0), 1),
            (Generation::Gfx11, count) => (block, SIDE / count),
            (_, 8) => (bit(1, 8), 1),
            _ => (ir.add(bit(1, 8), bit(2, 2)), 1),
        }
    }

    /// The accesses by which a lane loads or stores its elements, in order.
    fn matrix_runs(&self, access: &Instruction<'_>, fragment: Fragment) -> Result<Vec<Run>> {
        self.require_whole_waves()?;
        let at = 1 + usize::from(access.op == Op::CooperativeMatrixStoreKHR);
        let (ir, mut start) = (self.ir, self.accessed(access, 0, at + 2)?);
        require(
            matches!(start.storage, Storage::Buffer(_) | Storage::Shared { .. })
                && matches!(start.layout.ty.kind, Kind::Scalar(_) | Kind::Vector { .. }),
            "a cooperative matrix is not in an array of a buffer or of shared memory",
        )?;
        let is_by_rows = match CooperativeMatrixLayout::from_u32(self.constant(access.word(at)?)?) {
            Some(CooperativeMatrixLayout::RowMajorKHR) => true,
            Some(CooperativeMatrixLayout::ColumnMajorKHR) => false,
            _ => return Err(unsupported("cooperative matrices in blocked layouts")),
        };
        // The stride counts the array's elements, whatever their type.
        let stride = ir.resize(self.scalar(access.word(at + 1)?)?, Ty::I32, Sign::Unsigned);
        let (ty, unit) = (fragment.registers.ty, start.layout.ty.size);
        let line = ir.and(self.wave().lane(), Scalar::u32(SIDE - 1));
        let (first, step) = self.places(fragment);
        let lines_are_contiguous = is_by_rows == (fragment.role == Role::MatrixAKHR);
        let (major, minor) = if lines_are_contiguous {
            (line, first)
        } else {
            (first, line)
        };
        start.leaves_its_array = true;
        start.advance(ir.mul(major, stride), unit);
        start.advance(minor, ty.size());

        let count = match lines_are_contiguous && step == 1 && start.coherence().is_none() {
            true => fragment.count.min((WIDEST_BYTES / ty.size()) as u32),
            false => 1,
        };
        let run = |element: u32| {
            let (mut start, distance) = (start.clone(), Scalar::u32(element * step));
            match lines_are_contiguous {
                true => start.advance(distance, ty.size()),
                false => start.advance(ir.mul(distance, stride), unit),
            }
            let shape = Shape { ty, count };
            Run {
                start,
                shape,
                count,
                align: shape.size(),
            }
        };
        Ok((0..fragment.count)
            .step_by(count as usize)
            .map(run)
            .collect())
    }

    /// `OpCooperativeMatrixMulAddKHR`.
    pub(super) fn matrix_product(&self, product: &Instruction<'_>) -> Result<Vec<Scalar>> {
        self.require_whole_waves()?;
        let operand = |index, role| -> Result<(Shape, Packed)> {
            let matrix = self.value(product.word(index)?)?;
            let Fragment {
                role: own,
                registers,
                ..
            } = fragment(&matrix.ty)?;
            require(
                own == role,
                "a matrix has the wrong use for its place in a product",
            )?;
            Ok((registers, self.ir.pack(registers, &matrix.scalars)))
        };
        let (factors, a) = operand(0, Role::MatrixAKHR)?;
        let (second, b) = operand(1, Role::MatrixBKHR)?;
        let (sums, c) = operand(2, Role::MatrixAccumulatorKHR)?;
        let result = fragment(&self.ty(product.result_type)?)?;

        let flags = Flags::from_bits_truncate(product.word(3).unwrap_or(0));
        let read = |shape: Shape, signed| match shape.ty {
            Ty::Bfloat16 => Component::Bfloat16,
            Ty::Float(bits) => Component::Float(bits),
            ty => Component::Signed(ty.width()).signed_if(flags.contains(signed)),
        };
        let shape = MatrixShape {
            size: [SIDE; 3],
            factors: [
                read(factors, Flags::MATRIX_A_SIGNED_COMPONENTS_KHR),
                read(second, Flags::MATRIX_B_SIGNED_COMPONENTS_KHR),
            ],
            sums: [
                read(sums, Flags::MATRIX_C_SIGNED_COMPONENTS_KHR),
                read(result.registers, Flags::MATRIX_RESULT_SIGNED_COMPONENTS_KHR),
            ],
            saturates: flags.contains(Flags::SATURATING_ACCUMULATION_KHR),
        };
        if !matrix_shapes(self.options.generation).contains(&shape) {
            return Err(unsupported(shape.to_string()));
        }

        if (factors.ty, sums.ty) == (Ty::Bfloat16, Ty::Float(16)) {
            let (ir, wide) = (
                self.ir,
                Shape {
                    ty: Ty::F32,
                    count: result.count,
                },
            );
            let narrow = &self.value(product.word(2)?)?.scalars;
            let c = Vec::from_iter(narrow.iter().map(|&it| ir.widened(it).rounded(Ty::F32)));
            let name = format!(
                "amdgcn.wmma.f32.16x16x16.bf16.{}.{}",
                wide.suffix(),
                factors.suffix()
            );
            let sums = ir.call_across_lanes(wide, &name, &[a, b, ir.pack(wide, &c)]);
            let sums = ir.unpack(wide, &sums, result.count).into_iter();
            return Ok(sums
                .map(|it| ir.widened(it).rounded(Ty::Float(16)))
                .collect());
        }

        let flag = |holds: bool| Packed::from(Ty::BOOL.constant(holds.into()));
        let (name, factors, arguments) = if factors.ty.is_int() {
            let words = Shape {
                ty: Ty::I32,
                count: factors.count / 4,
            };
            let [a, b] = [a, b].map(|bytes| self.ir.recast(&bytes, words));
            let [first, second] = shape.factors.map(|it| flag(it == Component::Signed(8)));
            (
                "i32.16x16x16.iu8".into(),
                words,
                vec![first, a, second, b, c, flag(shape.saturates)],
            )
        } else {
            // Narrow sums are in the low halves of their registers.
            let half = (sums.ty != Ty::F32).then(|| flag(false));
            let name = format!("{}.16x16x16.{}", shape.sums[0], shape.factors[0]);
            (name, factors, [a, b, c].into_iter().chain(half).collect())
        };
        let name = format!("amdgcn.wmma.{name}.{}.{}", sums.suffix(), factors.suffix());
        Ok((self.ir).unpack(
            sums,
            &self.ir.call_across_lanes(sums, &name, &arguments),
            result.count,
        ))
    }
}

fn fragment(ty: &Rc<Type>) -> Result<Fragment> {
    match ty.kind {
        Kind::Cooperative { fragment, .. } => Ok(fragment),
        _ => Err(malformed("an operand is not a cooperative matrix")),
    }
}
