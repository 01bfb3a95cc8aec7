//! What one job may reach: its mappings, their permissions, and residency.

use std::sync::atomic::Ordering;

use super::hazard::verb;
use super::{ADDRESS_MASK, AddressSpace, Mapping, PageFlags};
use crate::isa::Generation;
use crate::shader::{LINE, Map, MemoryFault, Window, difference};

/// One line of kernel arguments as it was at submission.
pub(crate) struct Snapshot {
    address: u64,
    bytes: [u8; LINE as usize],
}

impl Snapshot {
    /// The mapped lines among the `len` bytes at `address`.
    pub fn take(space: &AddressSpace, address: u64, len: u64) -> impl Iterator<Item = Self> {
        let lines = (address / LINE * LINE..address + len).step_by(LINE as usize);
        lines.map_while(|address| {
            Some(Self {
                address,
                bytes: space.peek_value(address)?,
            })
        })
    }
}

/// What one job may reach.
pub(crate) struct JobMemory {
    pub generation: Generation,
    /// The address space at submission.
    pub space: AddressSpace,
    /// The ids of the buffers in the submission's list, sorted.
    pub listed: Vec<u64>,
    /// Whether the job may go on using what the client has unmapped since.
    pub outlives_mappings: bool,
    /// Lines of arguments, and the bytes of each that the CPU changed after submission.
    pub rewritten: Vec<(u64, u64)>,
    /// Whether flushing the CPU's writes to video memory is the client's task. In a CS it is the kernel's.
    pub needs_hdp_flush: bool,
}

impl JobMemory {
    /// Finds out which bytes of `snapshots` have changed, other than by the GPU.
    pub fn note_rewrites(&mut self, snapshots: &[Snapshot]) {
        let rewritten = snapshots
            .iter()
            .filter_map(|&Snapshot { address, ref bytes }| {
                let now = self.space.peek_value(address).filter(|now| now != bytes)?;
                let mapping = self.space.find(address)?;
                let seen = mapping
                    .buffer
                    .history()
                    .line(mapping.offset_of(address))
                    .seen;
                Some((address, difference(&now, bytes) & difference(&now, &seen)))
            });
        self.rewritten = rewritten.collect();
    }

    /// The mapping of `address`, if the job may use it in the way that `need` names.
    pub fn translate(&self, address: u64, need: PageFlags) -> Result<&Mapping, MemoryFault> {
        let fault = |rule, problem: &str| {
            Err(MemoryFault {
                rule,
                address,
                detail: format!("{} {address:#x}, {problem}", verb(need)),
            })
        };
        let Some(mapping) = self.space.find(address) else {
            return fault("unmapped-address", "which is not mapped");
        };
        if !mapping.flags.contains(need) {
            return fault("page-permission", "which its mapping does not allow");
        }
        if !mapping.buffer.always_valid() && self.listed.binary_search(&mapping.buffer.id).is_err()
        {
            return fault(
                "not-resident",
                "whose buffer is neither always valid nor in the submission's list",
            );
        }
        if mapping.removed.load(Ordering::Relaxed) && !self.outlives_mappings {
            return fault(
                "freed-in-flight",
                "which was unmapped before the job's fence signalled",
            );
        }
        Ok(mapping)
    }

    /// Checks that all `len` bytes at `address` translate, without touching them.
    pub fn probe(&self, address: u64, len: u64, need: PageFlags) -> Result<(), MemoryFault> {
        let mut next = address & ADDRESS_MASK;
        let end = next + len;
        while next < end {
            next = self.translate(next, need)?.range.end;
        }
        Ok(())
    }
}

impl Map for JobMemory {
    fn window(&self, address: u64) -> Option<Window<'_>> {
        let mapping = self.translate(address, PageFlags::READABLE).ok()?;
        let (buffer, start) = (&*mapping.buffer, mapping.range.start);
        let to_offset = mapping.offset.wrapping_sub(start);
        Some(Window {
            start,
            end: mapping.range.end,
            requested_end: mapping.requested_end().min(mapping.range.end),
            to_offset,
            to_home: to_offset.wrapping_add(buffer.bytes.host_address()),
            is_writable: mapping.flags.contains(PageFlags::WRITEABLE),
            buffer,
        })
    }
}
