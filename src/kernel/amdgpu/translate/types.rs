//! SPIR-V's types: the scalars that they flatten to, and where their parts lie in memory.

use std::ops::Range;
use std::rc::Rc;

use super::cooperative::Fragment;
use super::llvm::Ty;
use super::{Result, malformed, require, unsupported};

/// Bounds the recursion over a type.
const MAX_DEPTH: u32 = 64;

/// A value is held as separate scalars, so a whole large array cannot be one.
const MAX_VALUE_SCALARS: u64 = 1 << 16;

/// No offset can be wider than 32 bits.
const MAX_SIZE: u64 = u32::MAX as u64;

#[derive(Debug)]
pub struct Type {
    pub kind: Kind,
    /// How many scalars a value flattens to: members in order, and matrices by column.
    scalar_count: u64,
    /// Size and alignment where SPIR-V leaves the layout to us: in shared and private memory.
    pub size: u64,
    alignment: u64,
    depth: u32,
}

#[derive(Debug)]
pub enum Kind {
    Void,
    Scalar(Ty),
    Vector {
        component: Rc<Type>,
        count: u32,
    },
    Matrix {
        column: Rc<Type>,
        count: u32,
    },
    /// One lane's part of a cooperative matrix.
    Cooperative {
        component: Rc<Type>,
        fragment: Fragment,
    },
    /// An array with no length is a run-time array.
    Array {
        element: Rc<Type>,
        length: Option<u32>,
        stride: Option<u32>,
    },
    Struct {
        members: Vec<Member>,
        is_block: bool,
    },
    Pointer(Rc<Type>),
}

#[derive(Debug)]
pub struct Member {
    ty: Rc<Type>,
    declared: MemberLayout,
    first_scalar: u64,
    natural_offset: u64,
}

/// The decorations of a member of a struct.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemberLayout {
    pub offset: Option<u32>,
    pub matrix_stride: Option<u32>,
    pub row_major: bool,
    pub coherent: bool,
}

impl Type {
    pub fn new(kind: Kind) -> Result<Rc<Self>> {
        let repeated = |part: &Type, count: u32| {
            (
                part.scalar_count * u64::from(count),
                part.size * u64::from(count),
                part.alignment,
                part.depth + 1,
            )
        };
        let (scalar_count, size, alignment, depth) = match &kind {
            Kind::Void => (0, 0, 1, 0),
            Kind::Pointer(pointee) => (0, 0, 1, pointee.depth + 1),
            Kind::Scalar(ty) => (1, ty.size(), ty.size(), 0),
            Kind::Vector { component, count } => {
                require(
                    matches!(component.kind, Kind::Scalar(_)) && (2..=4).contains(count),
                    "a vector is not 2 to 4 scalars",
                )?;
                let (scalars, size, alignment, depth) = repeated(component, *count);
                (
                    scalars,
                    size,
                    if size.is_power_of_two() {
                        size.min(16)
                    } else {
                        alignment
                    },
                    depth,
                )
            }
            Kind::Matrix { column, count } => {
                require(
                    matches!(column.kind, Kind::Vector { .. }) && (2..=4).contains(count),
                    "a matrix is not 2 to 4 vectors",
                )?;
                repeated(column, *count)
            }
            Kind::Cooperative { fragment, .. } => {
                let size = fragment.registers.size();
                (fragment.count.into(), size, size, 1)
            }
            Kind::Array {
                element, length, ..
            } => {
                require(*length != Some(0), "an array has length 0")?;
                repeated(element, length.unwrap_or(0))
            }
            Kind::Struct { members, .. } => {
                let alignment = members
                    .iter()
                    .map(|member| member.ty.alignment)
                    .max()
                    .unwrap_or(1);
                let depth = members
                    .iter()
                    .map(|member| member.ty.depth)
                    .max()
                    .unwrap_or(0)
                    + 1;
                let (scalars, end) = Member::end_of(members);
                (scalars, end.next_multiple_of(alignment), alignment, depth)
            }
        };
        if depth > MAX_DEPTH {
            return Err(unsupported(format!(
                "types nested more than {MAX_DEPTH} deep"
            )));
        }
        if size > MAX_SIZE {
            return Err(unsupported("types of 4 GiB or more"));
        }
        Ok(Rc::new(Self {
            kind,
            scalar_count,
            size,
            alignment,
            depth,
        }))
    }

    pub fn structure(fields: Vec<(Rc<Type>, MemberLayout)>, is_block: bool) -> Result<Rc<Self>> {
        let mut members = Vec::with_capacity(fields.len());
        for (ty, declared) in fields {
            let (first_scalar, end) = Member::end_of(&members);
            members.push(Member {
                natural_offset: end.next_multiple_of(ty.alignment),
                ty,
                declared,
                first_scalar,
            });
        }
        Self::new(Kind::Struct { members, is_block })
    }

    /// How many members, elements, columns or components there are. A run-time array has none.
    pub fn part_count(&self) -> u32 {
        match &self.kind {
            Kind::Void | Kind::Scalar(_) | Kind::Pointer(_) => 0,
            Kind::Vector { count, .. } | Kind::Matrix { count, .. } => *count,
            Kind::Cooperative { fragment, .. } => fragment.count,
            Kind::Array { length, .. } => length.unwrap_or(0),
            Kind::Struct { members, .. } => members.len() as u32,
        }
    }

    pub fn is_runtime_array(&self) -> bool {
        matches!(self.kind, Kind::Array { length: None, .. })
    }

    /// The indices of the parts, or none if there are no scalars in them.
    pub fn filled_parts(&self) -> Range<u32> {
        0..if self.scalar_count == 0 {
            0
        } else {
            self.part_count()
        }
    }

    /// The type of part `index`, and the position of its first scalar.
    fn part(&self, index: u32) -> Result<(&Rc<Type>, u64)> {
        require(
            index < self.part_count(),
            "an index is outside its composite",
        )?;
        match &self.kind {
            Kind::Struct { members, .. } => Ok((
                &members[index as usize].ty,
                members[index as usize].first_scalar,
            )),
            _ => self
                .element()
                .map(|element| (element, element.scalar_count * u64::from(index))),
        }
    }

    fn element(&self) -> Result<&Rc<Type>> {
        match &self.kind {
            Kind::Vector {
                component: element, ..
            }
            | Kind::Cooperative {
                component: element, ..
            }
            | Kind::Matrix {
                column: element, ..
            }
            | Kind::Array { element, .. } => Ok(element),
            _ => Err(malformed(
                "only an array, a matrix or a vector can have this index",
            )),
        }
    }

    /// Which of a value's scalars a path of indices selects.
    pub fn select(&self, path: &[u32]) -> Result<Range<usize>> {
        let (mut ty, mut start) = (self, 0);
        for &index in path {
            let (part, first) = ty.part(index)?;
            (ty, start) = (part, start + first);
        }
        Ok(start as usize..(start + ty.scalar_count) as usize)
    }

    pub fn check_fits_a_value(&self) -> Result<()> {
        match self.kind {
            Kind::Pointer(_) => Err(unsupported("variable pointers")),
            _ if self.scalar_count > MAX_VALUE_SCALARS => Err(unsupported(format!(
                "values of more than {MAX_VALUE_SCALARS} scalars"
            ))),
            _ => Ok(()),
        }
    }

    /// The types of the scalars of a value.
    pub fn scalars(&self) -> Result<Vec<Ty>> {
        self.check_fits_a_value()?;
        if let Kind::Scalar(ty) = self.kind {
            return Ok(vec![ty]);
        }
        let mut scalars = Vec::new();
        for index in self.filled_parts() {
            scalars.extend(self.part(index)?.0.scalars()?);
        }
        Ok(scalars)
    }

    /// The type of the first scalar, which for all but structs is the type of each.
    pub fn component(&self) -> Result<Ty> {
        match self.kind {
            Kind::Scalar(ty) => Ok(ty),
            _ => self.part(0)?.0.component(),
        }
    }
}

impl Member {
    /// The number of scalars in `members`, and the natural offset of their end.
    fn end_of(members: &[Self]) -> (u64, u64) {
        members.last().map_or((0, 0), |last| {
            (
                last.first_scalar + last.ty.scalar_count,
                last.natural_offset + last.ty.size,
            )
        })
    }
}

/// A type as it lies in one place. A matrix takes its layout from the struct around it, so the type
/// alone does not say.
#[derive(Clone, Debug)]
pub struct Layout {
    pub ty: Rc<Type>,
    /// Whether decorations give the layout, as they do in buffers and push constants.
    explicit: bool,
    /// The decorations of the innermost member that this is part of.
    member: MemberLayout,
}

impl Layout {
    pub fn natural(ty: Rc<Type>) -> Self {
        Self {
            ty,
            explicit: false,
            member: MemberLayout::default(),
        }
    }

    pub fn explicit(ty: Rc<Type>) -> Self {
        Self {
            explicit: true,
            ..Self::natural(ty)
        }
    }

    pub fn is_coherent(&self) -> bool {
        self.member.coherent
    }

    /// The layout of the elements, columns or components, and the bytes from one to the next.
    pub fn element(&self) -> Result<(Self, u64)> {
        let element = self.ty.element()?;
        let declared = |stride: Option<u32>| {
            stride
                .filter(|&stride| stride != 0)
                .map(u64::from)
                .ok_or_else(|| malformed("an array or a matrix in a block has no stride"))
        };
        let MemberLayout {
            matrix_stride,
            row_major,
            ..
        } = self.member;
        let stride = match self.ty.kind {
            Kind::Cooperative { fragment, .. } => self.ty.size / u64::from(fragment.count),
            _ if !self.explicit => element.size,
            Kind::Array { stride, .. } => declared(stride)?,
            Kind::Matrix { .. } if row_major => element.component()?.size(),
            Kind::Matrix { .. } => declared(matrix_stride)?,
            _ if row_major => declared(matrix_stride)?,
            _ => element.size,
        };
        Ok((
            Self {
                ty: Rc::clone(element),
                ..*self
            },
            stride,
        ))
    }

    /// The layout of part `index`, and its offset in bytes.
    pub fn part(&self, index: u32) -> Result<(Self, u64)> {
        let Kind::Struct { members, .. } = &self.ty.kind else {
            return self
                .element()
                .map(|(element, stride)| (element, stride * u64::from(index)));
        };
        let member = members
            .get(index as usize)
            .ok_or_else(|| malformed("a struct has no such member"))?;
        let offset = match self.explicit {
            true => member
                .declared
                .offset
                .ok_or_else(|| malformed("a member of a block has no offset"))?
                .into(),
            false => member.natural_offset,
        };
        let declared = MemberLayout {
            // Compilers may mark every member of a row-major block, vectors included.
            row_major: member.declared.row_major && holds_matrices(&member.ty),
            coherent: member.declared.coherent || self.member.coherent,
            ..member.declared
        };
        Ok((
            Self {
                ty: Rc::clone(&member.ty),
                explicit: self.explicit,
                member: declared,
            },
            offset,
        ))
    }

    /// The offset and type of each scalar of a value.
    pub fn scalars(&self) -> Result<Vec<(u64, Ty)>> {
        self.ty.check_fits_a_value()?;
        if let Kind::Scalar(ty) = self.ty.kind {
            return Ok(vec![(0, ty)]);
        }
        let mut scalars = Vec::new();
        for index in self.ty.filled_parts() {
            let (part, start) = self.part(index)?;
            scalars.extend(
                part.scalars()?
                    .into_iter()
                    .map(|(offset, ty)| (start + offset, ty)),
            );
        }
        Ok(scalars)
    }
}

fn holds_matrices(ty: &Type) -> bool {
    match &ty.kind {
        Kind::Array { element, .. } => holds_matrices(element),
        kind => matches!(kind, Kind::Matrix { .. }),
    }
}
