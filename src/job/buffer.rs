//! A job's buffer, or a part of one, and what its kernels say of it.

use serde::{Deserialize, Serialize};

use super::ranges::Bytes;
use super::tolerance::Tolerance;
use super::views::Views;
use crate::kernel::source::{Block, Member};
use crate::ops::Array;
use crate::tensor::{DType, FileRange, Shape, Slice, Tensor};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub name: String,
    pub dtype: DType,
    pub shape: Shape,
    /// Whether it starts with data. If not, it starts with zeros.
    pub is_input: bool,
    /// The file that its data is mapped from.
    pub file: Option<FileRange>,
    /// For a part: its buffer, and its offset there.
    pub part_of: Option<(usize, usize)>,
    /// Whether it holds many things, so that its own type says nothing of them.
    pub is_arena: bool,
    pub role: Role,
    /// False for an output that is scratch to the job, and is only being saved.
    pub is_checked: bool,
    /// Its length as kernels see it.
    pub bound_bytes: usize,
    pub tolerance: Tolerance,
    /// The floats among its structs' members, if its own type would take them for integers.
    pub float_members: Vec<Member>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// No kernel writes it, or it is a part that only gives some bytes a name.
    Constant,
    Output,
    /// Kernels write it, and nobody else looks at it.
    Scratch,
}

impl Buffer {
    pub fn array(&self) -> Array {
        Array::new(self.name.clone(), self.dtype, self.shape.clone())
    }

    /// All of it, given its index.
    pub fn whole(&self, index: usize) -> Bytes {
        let (buffer, offset) = self.part_of.unwrap_or((index, 0));
        Bytes {
            named: index,
            buffer,
            range: offset..offset + self.bound_bytes,
        }
    }

    /// Values of it as arrays to compare: each float member's, and then the rest with those zeroed.
    pub fn split(&self, values: Slice) -> Vec<(Array, Tensor)> {
        let filled = |array: Array, bytes: &[u8]| {
            let mut values = Tensor::zeros(array.dtype, array.shape.clone());
            values.slice_mut().bytes().copy_from_slice(bytes);
            (array, values)
        };
        let (mut rest, mut parts) = (values.bytes().to_vec(), Vec::new());
        for member in &self.float_members {
            let (size, mut bytes) = (member.dtype.size(), Vec::new());
            member.visit(rest.len(), &mut |offset| {
                bytes.extend(&rest[offset..offset + size]);
                rest[offset..offset + size].fill(0);
            });
            let name = format!(
                "{}.{}",
                self.name,
                member.name.trim_start_matches(&format!("{}.", self.name))
            );
            parts.push(filled(
                Array::new(name, member.dtype, [bytes.len() / size]),
                &bytes,
            ));
        }
        parts.push(filled(self.array(), &rest));
        parts
    }
}

/// What the kernels say of a buffer.
#[derive(Clone, Default)]
pub struct Usage {
    pub is_bound: bool,
    pub is_written: bool,
    /// Whether a kernel that does not say what it does has it.
    pub may_be_written: bool,
    pub is_in_a_shader: bool,
    /// Whether the job names some range or part of it.
    pub is_in_parts: bool,
    pub views: Views,
    /// Whether some shader addresses less than a word.
    pub has_narrow_elements: bool,
    /// The size of the largest block without its open array.
    pub least_bytes: usize,
}

impl Usage {
    /// Whether a buffer of this type holds many things. Its bytes are then never converted.
    pub fn is_arena(&self, dtype: DType) -> bool {
        let views = self.views.dtypes();
        self.is_in_parts
            && (dtype == DType::U8
                || views.len() > 1
                || self.views.has_mixed()
                || (!dtype.is_float() && views.iter().any(|it| it.is_float())))
    }

    /// A block that `is_specialized` has no length yet.
    pub fn add(&mut self, block: &Block, is_specialized: bool) {
        self.is_in_a_shader = true;
        self.is_written |= block.written;
        self.views.add(block);
        self.has_narrow_elements |=
            (block.members.iter()).any(|it| it.dtype.size() < size_of::<u32>());
        self.least_bytes = self
            .least_bytes
            .max(if is_specialized { 0 } else { block.bytes });
    }
}

/// Refuses an array that is shorter than a block of `least` bytes.
pub fn check_length(array: &Array, least: usize) -> Result<(), String> {
    let (
        Array {
            name, shape, dtype, ..
        },
        bytes,
    ) = (array, array.bytes());
    match bytes < least {
        true => Err(format!(
            "{name} is {shape}, which is {bytes} bytes of {dtype}, but the kernel's block has {least}"
        )),
        false => Ok(()),
    }
}
