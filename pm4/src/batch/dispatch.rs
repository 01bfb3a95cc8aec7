//! One launch of a kernel: its description, its checks, and the arguments that it is owed.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::hazards::Access;
use crate::allocation::Allocation;
use crate::buffer::Buffer;
use crate::code_object::{Hidden, Properties};
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::pm4::{Pipeline, ScratchRing, UserData};
use crate::sys::Mapping;

const MAX_WORKGROUP_SIZE: u32 = 1024;
/// GFX12 hands a wave its Y and Z group IDs in the two halves of one register.
const MAX_GROUPS_YZ: u32 = 0xFFFF;
/// Arguments start and end on a cache line, which also covers the widest scalar load.
const BLOCK_ALIGNMENT: usize = 64;

/// One launch of a kernel, to be recorded with [`Batch::dispatch`](super::Batch::dispatch).
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Dispatch<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) groups: [u32; 3],
    workgroup_size: [u32; 3],
    arguments: &'a [u8],
    dynamic_lds_bytes: u32,
    buffers: &'a [(&'a Buffer, Access)],
    pub(super) is_bounded: bool,
    pub(super) after_barrier: Option<bool>,
}

/// `hsa_kernel_dispatch_packet_t`. No queue reads it, but kernels find their sizes in it.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct AqlPacket {
    header: u16,
    dimensions: u16,
    workgroup_size: [u16; 3],
    reserved: u16,
    /// In invocations.
    grid_size: [u32; 3],
    private_segment_size: u32,
    group_segment_size: u32,
    kernel_object: u64,
    kernarg_address: u64,
    signal: [u64; 2],
}

const _: () =
    assert!(size_of::<AqlPacket>() == 64 && std::mem::offset_of!(AqlPacket, kernarg_address) == 40);

impl<'a> Dispatch<'a> {
    /// Runs `groups` work-groups of `workgroup_size` invocations. Y and Z take at most 65,535 groups.
    pub fn new(kernel: &'a Kernel, groups: [u32; 3], workgroup_size: [u32; 3]) -> Self {
        Self {
            kernel,
            groups,
            workgroup_size,
            arguments: &[],
            dynamic_lds_bytes: 0,
            buffers: &[],
            is_bounded: false,
            after_barrier: None,
        }
    }

    /// The kernel's explicit arguments, laid out as [`KernelInfo::arguments`](crate::KernelInfo::arguments)
    /// says, with a [`Buffer::address`] for each pointer. Padding up to a multiple of 16 bytes is ignored.
    pub fn arguments(self, arguments: &'a [u8]) -> Self {
        Self { arguments, ..self }
    }

    /// Every buffer that the kernel touches, and how. Lifetimes are derived from this alone, and so
    /// are barriers, unless [`Self::after_barrier`] decides.
    pub fn buffers(self, buffers: &'a [(&'a Buffer, Access)]) -> Self {
        Self { buffers, ..self }
    }

    /// Decides whether a barrier comes before it, for a caller who knows which bytes of its buffers
    /// each dispatch touches. Without one, it may overlap every dispatch since the last barrier.
    pub fn after_barrier(self, after_barrier: bool) -> Self {
        Self {
            after_barrier: Some(after_barrier),
            ..self
        }
    }

    /// Shared memory beyond what the kernel declares.
    pub fn dynamic_lds_bytes(self, dynamic_lds_bytes: u32) -> Self {
        Self {
            dynamic_lds_bytes,
            ..self
        }
    }

    /// Whether the kernel is known to stay inside its buffers. By default it is not, and on a chip
    /// that records page faults late, its results are returned only after a pause of 5 ms.
    pub fn bounded(self, is_bounded: bool) -> Self {
        Self { is_bounded, ..self }
    }

    /// Visits all the memory that it touches. A chain of iterators was measured to be slower.
    #[inline]
    pub(super) fn for_each_access(&self, mut visit: impl FnMut(&Arc<Allocation>, Access)) {
        for (buffer, access) in self.buffers {
            visit(&buffer.allocation, *access);
        }
        match self.kernel.has_variables {
            true => visit(&self.kernel.code, Access::Write),
            false => visit(&self.kernel.code, Access::Read),
        }
        if let Some(scratch) = &self.kernel.scratch {
            // The hardware keeps the waves of overlapping dispatches apart in it.
            visit(&scratch.memory, Access::Read);
        }
    }

    #[inline]
    pub(super) fn validate(&self) -> Result<()> {
        let info = self.kernel.info();
        let refuse = |reason: String| {
            Err(Error::InvalidArgument(format!(
                "kernel {:?}: {reason}",
                info.name
            )))
        };
        let (groups, size) = (self.groups, self.workgroup_size);

        let limit = info.max_workgroup_size.min(MAX_WORKGROUP_SIZE);
        if !(1..=limit).contains(&size[0].saturating_mul(size[1]).saturating_mul(size[2])) {
            return refuse(format!(
                "a work-group of {size:?} is not between 1 and {limit} invocations"
            ));
        }
        if let Some(required) = &info.required_workgroup_size
            && (0..3).any(|axis| required[axis] != size[axis])
        {
            return refuse(format!(
                "it was compiled for work-groups of {required:?}, not {size:?}"
            ));
        }
        if groups.contains(&0)
            || groups[0].checked_mul(size[0]).is_none()
            || groups[1].max(groups[2]) > MAX_GROUPS_YZ
        {
            let limits = [u32::MAX / size[0], MAX_GROUPS_YZ, MAX_GROUPS_YZ];
            return refuse(format!(
                "a grid of {groups:?} work-groups is not between 1 and {limits:?}"
            ));
        }
        if self.lds_bytes() > Kernel::MAX_LDS_BYTES {
            return refuse(format!(
                "{} bytes of shared memory exceed {}",
                self.lds_bytes(),
                Kernel::MAX_LDS_BYTES
            ));
        }
        let expected = info.argument_bytes as usize;
        if !(expected..=expected.next_multiple_of(16)).contains(&self.arguments.len()) {
            return refuse(format!(
                "it takes {expected} bytes of arguments, not {}",
                self.arguments.len()
            ));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn pipeline(&self) -> Pipeline {
        let info = self.kernel.info();
        Pipeline {
            entry: self.kernel.code.address() + info.descriptor.entry,
            resources: info.descriptor.resources,
            lds_bytes: self.lds_bytes(),
            workgroup_size: self.workgroup_size,
            wave32: info.wave_size == 32,
            scratch: self.scratch().copied(),
        }
    }

    /// The caller's arguments without their padding, if the dispatch is valid.
    #[inline]
    pub(super) fn explicit_arguments(&self) -> Result<&'a [u8]> {
        self.validate()?;
        Ok(&self.arguments[..self.kernel.info().argument_bytes as usize])
    }

    /// Whether nothing else goes into its argument block.
    #[inline]
    pub(super) fn has_only_explicit_arguments(&self) -> bool {
        let info = self.kernel.info();
        info.segment_bytes == info.argument_bytes && info.hidden.is_empty() && !self.wants_packet()
    }

    /// The size and alignment of its argument block: the arguments, then any dispatch packet.
    #[inline]
    pub(super) fn block_layout(&self) -> (usize, usize) {
        let packet = if self.wants_packet() {
            size_of::<AqlPacket>()
        } else {
            0
        };
        (
            self.packet_offset() + packet,
            BLOCK_ALIGNMENT.max(self.kernel.info().segment_alignment as usize),
        )
    }

    /// Fills the block at `offset` in `memory`, whose GPU address is `address`.
    #[inline]
    pub(super) fn write_block(
        &self,
        memory: &mut Mapping,
        offset: usize,
        address: u64,
    ) -> UserData {
        let info = self.kernel.info();
        let explicit = info.argument_bytes as usize;
        memory.write(offset, &self.arguments[..explicit]);
        memory.zero(offset + explicit, self.packet_offset() - explicit);
        for hidden in &info.hidden {
            let value = match hidden.value {
                Hidden::GroupCount(axis) => self.groups[axis],
                Hidden::GroupSize(axis) => self.workgroup_size[axis],
                Hidden::Dimensions => self.dimensions().into(),
                Hidden::DynamicLdsBytes => self.dynamic_lds_bytes,
            };
            memory.write(
                offset + hidden.offset,
                &u64::from(value).to_le_bytes()[..hidden.size],
            );
        }
        if self.wants_packet() {
            memory.write(
                offset + self.packet_offset(),
                bytemuck::bytes_of(&self.packet(address)),
            );
        }
        info.descriptor.user_data(
            address + self.packet_offset() as u64,
            address,
            self.scratch(),
        )
    }

    fn packet(&self, kernarg_address: u64) -> AqlPacket {
        const HSA_PACKET_TYPE_KERNEL_DISPATCH: u16 = 2;
        AqlPacket {
            header: HSA_PACKET_TYPE_KERNEL_DISPATCH,
            dimensions: self.dimensions(),
            workgroup_size: self.workgroup_size.map(|size| size as u16),
            grid_size: self.grid_size(),
            private_segment_size: self.kernel.info().scratch_bytes,
            group_segment_size: self.lds_bytes(),
            kernarg_address,
            ..AqlPacket::zeroed()
        }
    }

    fn scratch(&self) -> Option<&ScratchRing> {
        self.kernel.scratch.as_ref().map(|scratch| &scratch.ring)
    }

    fn wants_packet(&self) -> bool {
        self.kernel
            .info()
            .descriptor
            .properties
            .contains(Properties::DISPATCH_PTR)
    }

    fn packet_offset(&self) -> usize {
        (self.kernel.info().segment_bytes as usize).next_multiple_of(BLOCK_ALIGNMENT)
    }

    fn lds_bytes(&self) -> u32 {
        self.kernel
            .info()
            .static_lds_bytes
            .saturating_add(self.dynamic_lds_bytes)
    }

    fn grid_size(&self) -> [u32; 3] {
        std::array::from_fn(|axis| self.groups[axis] * self.workgroup_size[axis])
    }

    fn dimensions(&self) -> u16 {
        match self.grid_size() {
            [_, 1, 1] => 1,
            [_, _, 1] => 2,
            _ => 3,
        }
    }
}
