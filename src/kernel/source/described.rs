//! A shader's blocks, parameters and constants by name, for job files.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Integers;
use crate::tensor::DType;

/// All that a launch can give a shader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reflection {
    /// In the order of their slots.
    pub blocks: Vec<Block>,
    /// The members of the push-constant block.
    pub push_constants: Vec<Member>,
    /// The length of that block, or 0.
    pub push_constant_bytes: usize,
    /// In the order of their ids.
    pub constants: Vec<SpecConstant>,
    /// Invocations in a work-group.
    pub workgroup_size: [u32; 3],
    /// The specialization constant that sets each axis of the work-group.
    pub workgroup_ids: [Option<u32>; 3],
    /// Whether a specialization constant sets the length of an array in a block.
    pub has_specialized_blocks: bool,
    /// Whether it takes a root, a logarithm or a power, which a negative number can make NaN.
    pub has_partial_functions: bool,
}

/// A storage block or a uniform block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// Which of a launch's buffers it views. Several blocks may view one.
    pub slot: usize,
    /// The descriptor set that the user declared.
    pub set: u32,
    /// The binding that the user declared.
    pub binding: Option<u32>,
    /// A uniform block, as opposed to a storage block.
    pub uniform: bool,
    /// Whether any instruction may store to it, whatever its qualifiers say.
    pub written: bool,
    /// Whether any instruction may load from it.
    pub read: bool,
    /// What its integers are used as.
    pub integers: Integers,
    /// The block's name. Like `instance`, it may be empty.
    pub name: String,
    /// The name of its variable.
    pub instance: String,
    /// With structs flattened.
    pub members: Vec<Member>,
    /// Its length, without any run-time array.
    pub bytes: usize,
}

impl Block {
    /// The offset and the stride of its run-time array.
    pub fn open_array(&self) -> Option<(usize, usize)> {
        let axis = self.members.last()?.axes.first()?;
        axis.len.is_none().then_some((self.bytes, axis.stride))
    }

    /// The type of its scalars, if all have one.
    pub fn dtype(&self) -> Option<DType> {
        let dtype = self.members.first()?.dtype;
        (self.members.iter().all(|it| it.dtype == dtype)).then_some(dtype)
    }
}

/// A scalar of a block, or the vectors, matrices and arrays of one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Such as `light.position`. In a stripped module, each part is a member's index.
    pub name: String,
    /// A `bool` is a `u32`.
    pub dtype: DType,
    /// Of its first scalar, in bytes.
    pub offset: usize,
    /// Arrays, then a matrix's columns, then a vector's components.
    pub axes: Vec<Axis>,
    /// The initializer of a loose uniform, in the order of [`Member::offsets`].
    pub default: Option<Vec<f64>>,
}

impl Member {
    /// The offset of each scalar, in the order of GLSL's constructors. A run-time array has none.
    pub fn offsets(&self) -> Vec<usize> {
        self.axes.iter().fold(vec![self.offset], |starts, axis| {
            let along = |start| (0..axis.len.unwrap_or(0)).map(move |at| start + at * axis.stride);
            starts.into_iter().flat_map(along).collect()
        })
    }

    /// Calls `visit` with the offset of each scalar that a buffer of this many bytes holds.
    pub fn visit(&self, bytes: usize, visit: &mut dyn FnMut(usize)) {
        fn walk(axes: &[Axis], starts: Range<usize>, visit: &mut dyn FnMut(usize)) {
            let Some((axis, inner)) = axes.split_first() else {
                return starts.take(1).for_each(visit);
            };
            let along = starts.clone().step_by(axis.stride.max(1));
            for start in along.take(axis.len.unwrap_or(usize::MAX)) {
                walk(inner, start..starts.end, visit);
            }
        }
        let end = (bytes + 1).saturating_sub(self.dtype.size());
        walk(&self.axes, self.offset..end, visit);
    }
}

/// One dimension of a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axis {
    /// A run-time array has none.
    pub len: Option<usize>,
    /// In bytes.
    pub stride: usize,
}

/// A specialization constant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpecConstant {
    /// The number in `constant_id`.
    pub id: u32,
    /// It may be empty.
    pub name: String,
    /// A `bool` is a `u32`.
    pub dtype: DType,
    /// Whether it is a `bool`.
    pub is_bool: bool,
    /// Its value in the source.
    pub default: f64,
    /// The same exactly, as in SPIR-V.
    pub default_bits: u64,
}
