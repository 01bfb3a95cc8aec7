//! A submission, as the kernel hands it to a ring.

use std::num::NonZero;

use super::packet::{self, SET_SH_REG};
use super::registers::USER_DATA;
use crate::isa::Generation;
use crate::memory::{ADDRESS_MASK, AddressSpace, JobMemory, Snapshot};

/// How much of what a user SGPR pair points to is watched for changes in flight.
const ARGUMENT_BYTES: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ring {
    Graphics,
    Compute,
}

impl Ring {
    /// The ring for an `AMDGPU_HW_IP_*`. The DMA and video engines are not simulated.
    pub fn from_ip_type(ip_type: u32) -> Option<Self> {
        [Self::Graphics, Self::Compute]
            .get(ip_type as usize)
            .copied()
    }

    /// How many of them a context has.
    pub fn count(self) -> u32 {
        match self {
            Self::Graphics => 1,
            Self::Compute => 4,
        }
    }

    /// `amdgpu_ring_max_ibs`.
    pub fn max_ibs(self) -> u32 {
        match self {
            Self::Graphics => 192,
            Self::Compute => 125,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Graphics => "gfx",
            Self::Compute => "compute",
        }
    }
}

/// A command buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ib {
    pub address: u64,
    pub dwords: u32,
    /// `AMDGPU_IB_FLAG_*`.
    pub flags: u32,
}

pub(super) struct SubmittedIb {
    pub ib: Ib,
    /// Its contents at submission, if they lay in one mapping.
    pub words: Option<Vec<u32>>,
}

/// A job's command buffers, and a copy of what the client must leave alone until the fence.
pub(crate) struct Commands {
    pub(super) ibs: Vec<SubmittedIb>,
    arguments: Vec<Snapshot>,
}

impl Commands {
    pub fn capture(ibs: &[Ib], space: &AddressSpace) -> Self {
        let copy = |&ib: &Ib| {
            let mut words = vec![0; ib.dwords as usize];
            let copied = space.peek(ib.address, bytemuck::cast_slice_mut(&mut words));
            SubmittedIb {
                ib,
                words: copied.map(|()| words),
            }
        };
        let ibs: Vec<_> = ibs.iter().map(copy).collect();
        let mut pointers: Vec<_> = ibs
            .iter()
            .flat_map(|ib| &ib.words)
            .flat_map(|words| user_pointers(words))
            .collect();
        pointers.sort_unstable();
        pointers.dedup();
        let arguments = pointers
            .into_iter()
            .flat_map(|pointer| Snapshot::take(space, pointer, ARGUMENT_BYTES))
            .collect();
        Self { ibs, arguments }
    }

    fn first_has(&self, flag: u32) -> bool {
        self.ibs
            .first()
            .is_some_and(|first| first.ib.flags & flag != 0)
    }

    /// `AMDGPU_IB_FLAG_EMIT_MEM_SYNC`.
    pub(super) fn asks_for_invalidation(&self) -> bool {
        self.first_has(1 << 6)
    }

    /// `AMDGPU_IB_FLAG_TC_WB_NOT_INVALIDATE`.
    pub(super) fn keeps_caches(&self) -> bool {
        self.ibs
            .last()
            .is_some_and(|last| last.ib.flags & 1 << 3 != 0)
    }
}

/// Each aligned pair of user SGPRs that `words` sets at once, read as an address.
fn user_pointers(mut words: &[u32]) -> impl Iterator<Item = u64> {
    let packets = std::iter::from_fn(move || packet::split(&mut words));
    packets
        .filter(|&(header, _)| packet::opcode(header) == SET_SH_REG)
        .flat_map(|(_, body)| {
            let (&first, values) = body.split_first().unwrap_or((&0, &[]));
            let pairs = (first & 0xffff..).zip(values.windows(2));
            pairs
                .filter(|(offset, _)| USER_DATA.contains(offset) && offset.is_multiple_of(2))
                .map(|(_, pair)| packet::address(pair) & ADDRESS_MASK)
        })
}

pub(crate) struct Job {
    /// Its place among all jobs of the file, from 1.
    pub number: u64,
    pub ring: Ring,
    pub context: u32,
    /// The index of the scheduler entity within the context.
    pub entity: u32,
    /// The latest job that had completed when this one was submitted.
    pub completed_before: u64,
    /// The jobs that it was told to wait for.
    pub waits_for: Vec<u64>,
    /// The wave instructions that it may run.
    pub budget: u64,
    pub sample: Option<NonZero<u64>>,
    pub threads: Option<NonZero<usize>>,
    pub commands: Commands,
    pub space: AddressSpace,
    /// The ids of the buffers in its list.
    pub listed: Vec<u64>,
    /// Whether it is one packet of a queue in KFD.
    pub is_on_user_queue: bool,
}

impl Job {
    /// The hardware queue. All contexts share the graphics ring; no two entities are sure to share a
    /// compute queue.
    pub(super) fn queue(&self) -> u32 {
        match self.ring {
            Ring::Graphics => 0,
            Ring::Compute => self.context * Ring::Compute.count() + self.entity,
        }
    }

    pub(super) fn memory(&self, generation: Generation) -> JobMemory {
        let mut listed = self.listed.clone();
        listed.sort_unstable();
        let mut memory = JobMemory {
            generation,
            space: self.space.clone(),
            listed,
            // radeonsi frees busy buffers (`amdgpu_bo_destroy`), and counts on the kernel to keep the
            // pages until the job ends (`amdgpu_vm_clear_freed`).
            outlives_mappings: self.ring == Ring::Graphics,
            rewritten: Vec::new(),
            needs_hdp_flush: false,
        };
        memory.note_rewrites(&self.commands.arguments);
        memory
    }
}
