//! Which blocks keep their layout when SPIRV-Cross declares them in OpenGL's GLSL.
//!
//! That GLSL has std140, and std430 for storage blocks. SPIRV-Cross takes the first of them that fits
//! a block's offsets. It does not look at the strides of matrices, and makes a whole struct row-major
//! if one matrix in it is. With Mesa 22, a copy of such a struct can come out transposed.

use rspirv::spirv::{Decoration, Op};

use crate::kernel::amdgpu::spirv::Id;
use crate::kernel::reflect::Declarations;

/// std140 aligns arrays, matrices and structs to this many bytes.
const QUAD: usize = 16;

/// How the matrices in a member of a struct lie.
#[derive(Clone, Copy, Default)]
pub struct Matrices {
    pub stride: u32,
    pub are_row_major: bool,
}

impl Matrices {
    pub fn of(declared: &Declarations, holder: Id, member: u32) -> Self {
        let decoration = |it| declared.module.member_decoration(holder, member, it);
        Self {
            stride: decoration(Decoration::MatrixStride).unwrap_or(0),
            are_row_major: decoration(Decoration::RowMajor).is_some(),
        }
    }
}

/// Whether SPIRV-Cross's declaration of a block surely has the block's own layout.
pub fn is_kept(declared: &Declarations, block: Id, is_uniform: bool) -> bool {
    let follow = |least_alignment| {
        let mut walk = Walk {
            declared,
            least_alignment,
            has_gaps: false,
            has_matrices: false,
            visits: 0,
        };
        walk.members(block, true).map(|_| walk)
    };
    match (is_uniform, follow(1), follow(QUAD)) {
        (true, _, std140) => std140.is_some(),
        // Either it is the first that is tried, or a wrong choice cannot move anything.
        (_, Some(std430), _) => !std430.has_gaps || !std430.has_matrices,
        (_, _, std140) => std140.is_some_and(|it| !it.has_matrices),
    }
}

/// Holds a block against std140 or std430. Each step gives a size and an alignment, if it fits.
struct Walk<'a> {
    declared: &'a Declarations<'a>,
    least_alignment: usize,
    /// Whether a member of the block needs `layout(offset = ...)`.
    has_gaps: bool,
    /// Whether it has any that the two standards lay out differently.
    has_matrices: bool,
    visits: usize,
}

impl Walk<'_> {
    /// Structs that each hold the last one twice would take for ever.
    const MAX_VISITS: usize = 1 << 16;

    fn members(&mut self, holder: Id, is_block: bool) -> Option<(usize, usize)> {
        let (declared, module) = (self.declared, &self.declared.module);
        let (mut end, mut widest) = (0usize, self.least_alignment);
        for (&ty, index) in declared.get(holder).ok()?.operands.iter().zip(0..) {
            self.visits = Some(self.visits + 1).filter(|&it| it < Self::MAX_VISITS)?;
            let (size, alignment) = self.value(ty, Matrices::of(declared, holder, index))?;
            let offset = module.member_decoration(holder, index, Decoration::Offset)? as usize;
            if offset != end.next_multiple_of(alignment) {
                (is_block && offset > end && offset.is_multiple_of(alignment)).then_some(())?;
                self.has_gaps = true;
            }
            (end, widest) = (offset + size, widest.max(alignment));
        }
        Some((end.next_multiple_of(widest), widest))
    }

    fn value(&mut self, id: Id, matrices: Matrices) -> Option<(usize, usize)> {
        let declared = self.declared;
        let ty = declared.get(id).ok()?;
        let ((size, alignment), count, stride) = match ty.op {
            Op::TypeStruct => return self.members(id, false),
            Op::TypeArray | Op::TypeRuntimeArray => (
                self.value(ty.word(0).ok()?, matrices)?,
                declared.length(ty).ok()?.unwrap_or(0),
                declared.module.decoration(id, Decoration::ArrayStride)?,
            ),
            Op::TypeMatrix if matrices.are_row_major => return None,
            Op::TypeMatrix => {
                let column = self.value(ty.word(0).ok()?, matrices)?;
                // SPIRV-Cross's std140 gives every column the room of four components.
                let is_single = declared
                    .size(declared.get(ty.word(0).ok()?).ok()?.word(0).ok()?)
                    .ok()?
                    == 4;
                (is_single || self.least_alignment != QUAD).then_some(())?;
                self.has_matrices |= column.1 < QUAD || !is_single;
                (column, ty.word(1).ok()? as usize, matrices.stride)
            }
            _ => return (declared.size(id).ok()).map(|size| (size, size.next_power_of_two())),
        };
        let alignment = alignment.max(self.least_alignment);
        (stride as usize == size.next_multiple_of(alignment))
            .then_some((count * stride as usize, alignment))
    }
}
