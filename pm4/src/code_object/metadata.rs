//! The MessagePack note that lists each kernel's arguments and limits.

use serde::Deserialize;

use super::{Descriptor, KernelInfo, Properties, invalid};
use crate::error::Result;

/// HIP allows 4 KiB of arguments; this only keeps a damaged size from being believed.
const MAX_SEGMENT_BYTES: u32 = 32 << 10;
const MAX_SEGMENT_ALIGNMENT: u32 = 4096;
/// The note nests five deep; a damaged one must not exhaust the stack.
const MAX_DEPTH: usize = 16;

/// An argument that the caller supplies.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Argument {
    /// Its name, where the compiler kept it.
    pub name: Option<String>,
    /// Its first byte among the arguments.
    pub offset: u32,
    /// Its length in bytes.
    pub size: u32,
    /// What it is.
    pub kind: ArgumentKind,
    /// Its type in OpenCL C, such as `float4`, where the compiler kept it.
    pub type_name: Option<String>,
    /// Whether it is a buffer that is declared `const`, or that the compiler found is only read.
    pub is_read_only: bool,
}

/// What an [`Argument`] holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArgumentKind {
    /// A number or a struct.
    Value,
    /// A GPU address.
    Buffer,
    /// A 32-bit offset into shared memory, where the dynamic part follows the static.
    SharedMemory,
}

/// An argument that the launch fills in. An index is an axis.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Hidden {
    GroupCount(usize),
    GroupSize(usize),
    Dimensions,
    DynamicLdsBytes,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct HiddenArgument {
    pub offset: usize,
    /// At most 8.
    pub size: usize,
    pub value: Hidden,
}

enum Role {
    Explicit(ArgumentKind),
    Hidden(Hidden),
    /// Always zero: grids start at the origin, and are whole work-groups.
    Zero,
    Unsupported(String),
}

impl Role {
    fn of(value_kind: &str) -> Self {
        let unsupported = |feature: &str| Self::Unsupported(feature.to_owned());
        match value_kind {
            "by_value" => Self::Explicit(ArgumentKind::Value),
            "global_buffer" => Self::Explicit(ArgumentKind::Buffer),
            "dynamic_shared_pointer" => Self::Explicit(ArgumentKind::SharedMemory),
            "hidden_block_count_x" => Self::Hidden(Hidden::GroupCount(0)),
            "hidden_block_count_y" => Self::Hidden(Hidden::GroupCount(1)),
            "hidden_block_count_z" => Self::Hidden(Hidden::GroupCount(2)),
            "hidden_group_size_x" => Self::Hidden(Hidden::GroupSize(0)),
            "hidden_group_size_y" => Self::Hidden(Hidden::GroupSize(1)),
            "hidden_group_size_z" => Self::Hidden(Hidden::GroupSize(2)),
            "hidden_grid_dims" => Self::Hidden(Hidden::Dimensions),
            "hidden_dynamic_lds_size" => Self::Hidden(Hidden::DynamicLdsBytes),
            "hidden_remainder_x" | "hidden_remainder_y" | "hidden_remainder_z" | "hidden_none" => {
                Self::Zero
            }
            "hidden_global_offset_x" | "hidden_global_offset_y" | "hidden_global_offset_z" => {
                Self::Zero
            }
            "hidden_printf_buffer" => unsupported("printf"),
            "hidden_hostcall_buffer" => unsupported("host calls"),
            "hidden_heap_v1" => unsupported("a device heap"),
            "hidden_queue_ptr" => unsupported("an HSA queue"),
            "hidden_default_queue" | "hidden_completion_action" | "queue" => {
                unsupported("device-side enqueue")
            }
            "hidden_multigrid_sync_arg" => unsupported("multi-grid synchronization"),
            other => Self::Unsupported(format!("an argument of kind {other:?}")),
        }
    }
}

#[derive(Deserialize)]
struct Note {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<KernelNote>,
}

#[derive(Deserialize)]
pub(super) struct KernelNote {
    #[serde(rename = ".name")]
    name: String,
    /// The descriptor's symbol.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    #[serde(rename = ".args", default)]
    arguments: Vec<ArgumentNote>,
    #[serde(rename = ".kernarg_segment_size")]
    segment_bytes: u32,
    #[serde(rename = ".kernarg_segment_align")]
    segment_alignment: u32,
    #[serde(rename = ".reqd_workgroup_size")]
    required_workgroup_size: Option<[u32; 3]>,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_workgroup_size: u32,
    #[serde(rename = ".vgpr_count")]
    vgprs: u32,
    #[serde(rename = ".sgpr_count")]
    sgprs: u32,
}

#[derive(Deserialize)]
struct ArgumentNote {
    #[serde(rename = ".name")]
    name: Option<String>,
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".size")]
    size: u32,
    #[serde(rename = ".value_kind")]
    value_kind: String,
    #[serde(rename = ".type_name")]
    type_name: Option<String>,
    #[serde(rename = ".is_const", default)]
    is_const: bool,
    #[serde(rename = ".actual_access")]
    actual_access: Option<String>,
}

pub(super) fn parse(note: &[u8]) -> Result<Vec<KernelNote>> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(note);
    deserializer.set_max_depth(MAX_DEPTH);
    let note = Note::deserialize(&mut deserializer)
        .map_err(|error| invalid(format!("its metadata is damaged: {error}")))?;
    Ok(note.kernels)
}

impl KernelNote {
    pub fn into_info(self, descriptor: Descriptor) -> Result<KernelInfo> {
        let damaged = || {
            invalid(format!(
                "the arguments of {:?} have an impossible layout",
                self.name
            ))
        };
        let segment_bytes = self.segment_bytes.max(descriptor.kernarg_bytes);
        if segment_bytes > MAX_SEGMENT_BYTES || self.segment_alignment > MAX_SEGMENT_ALIGNMENT {
            return Err(damaged());
        }

        let (mut arguments, mut hidden) = (Vec::new(), Vec::new());
        let mut unsupported: Vec<_> = descriptor.unsupported().collect();
        for ArgumentNote {
            name,
            offset,
            size,
            value_kind,
            type_name,
            is_const,
            actual_access,
        } in self.arguments
        {
            if offset
                .checked_add(size)
                .is_none_or(|end| end > segment_bytes)
            {
                return Err(damaged());
            }
            match Role::of(&value_kind) {
                Role::Explicit(kind) => arguments.push(Argument {
                    name,
                    offset,
                    size,
                    kind,
                    type_name,
                    is_read_only: is_const || actual_access.as_deref() == Some("read_only"),
                }),
                Role::Hidden(_) if size > 8 => return Err(damaged()),
                Role::Hidden(value) => hidden.push(HiddenArgument {
                    offset: offset as usize,
                    size: size as usize,
                    value,
                }),
                Role::Unsupported(feature) if !unsupported.contains(&feature) => {
                    unsupported.push(feature)
                }
                Role::Unsupported(_) | Role::Zero => {}
            }
        }

        Ok(KernelInfo {
            name: self.name,
            argument_bytes: arguments
                .iter()
                .map(|argument| argument.offset + argument.size)
                .max()
                .unwrap_or(0),
            arguments,
            required_workgroup_size: self.required_workgroup_size.filter(|size| *size != [0; 3]),
            max_workgroup_size: self.max_workgroup_size,
            wave_size: if descriptor.properties.contains(Properties::WAVEFRONT_SIZE32) {
                32
            } else {
                64
            },
            static_lds_bytes: descriptor.lds_bytes,
            scratch_bytes: descriptor.scratch_bytes,
            vgprs: self.vgprs,
            sgprs: self.sgprs,
            descriptor,
            hidden,
            segment_bytes,
            segment_alignment: self.segment_alignment.next_power_of_two(),
            unsupported,
        })
    }
}
