//! From an AQL packet to the registers of a dispatch (LLVM, `AMDGPUUsage.rst`).

use bytemuck::{Pod, Zeroable};

use super::Run;
use super::code_object::Descriptor;
use super::dispatch::{FORCE_START_AT_ZERO, PRIV, SHADER_ENABLE, THREAD_DIMENSIONS, WAVE32};
use super::packet::bits;
use super::registers as reg;
use crate::Violation;
use crate::isa::Generation;
use crate::memory::{AddressSpace, Caches, Engine, Finished};
use crate::violation::require;

/// How a packet is ordered among the others.
#[derive(Clone, Copy)]
pub(crate) struct Fences {
    waits: bool,
    acquires: Caches,
    releases: Caches,
    signals: bool,
}

impl Fences {
    pub fn of(header: u16, signals: bool) -> Self {
        const SYSTEM: u32 = 2;
        let [waits, acquire, release] =
            [(8, 1), (9, 2), (11, 2)].map(|(at, width)| bits(header.into(), at, width));
        let data = Caches::ABOVE_L2 - Caches::INSTRUCTION;
        Self {
            waits: waits != 0,
            acquires: match acquire {
                0 => Caches::empty(),
                SYSTEM => data | Caches::L2 | Caches::MEMORY,
                _ => data,
            },
            releases: match release {
                SYSTEM => Caches::MEMORY,
                _ => Caches::empty(),
            },
            signals,
        }
    }
}

/// `hsa_kernel_dispatch_packet_t`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct DispatchPacket {
    header: u16,
    dimensions: u16,
    group_size: [u16; 3],
    reserved: u16,
    /// In invocations.
    grid: [u32; 3],
    private_bytes: u32,
    group_bytes: u32,
    descriptor: u64,
    arguments: u64,
    signal: [u64; 2],
}

/// A dispatch packet, and what its queue adds to it.
#[derive(Clone, Copy, Zeroable)]
pub(crate) struct Launch {
    pub packet: DispatchPacket,
    pub address: u64,
    pub index: u64,
    /// The address of the queue's `amd_queue_t`.
    pub queue: u64,
    pub scratch_address: u64,
    pub scratch_descriptor: [u32; 4],
    pub tmpring_size: u32,
}

impl Launch {
    fn descriptor(&self, space: &AddressSpace) -> Result<Descriptor, Violation> {
        let address = self.packet.descriptor;
        space.peek_value(address).ok_or_else(|| Violation {
            page_fault: Some(address),
            ..Violation::new(
                "unmapped-address",
                format!("the kernel object {address:#x} is not mapped"),
            )
        })
    }

    /// The lanes of its waves, and the scratch that each lane needs.
    pub fn scratch_needed(&self, space: &AddressSpace) -> Result<(u32, u32), Violation> {
        let is_narrow = self.descriptor(space)?.properties & Descriptor::WAVE32 != 0;
        Ok((if is_narrow { 32 } else { 64 }, self.packet.private_bytes))
    }

    /// What the descriptor's properties can ask for, in the order of their bits.
    fn user_sgprs(&self, properties: u16, generation: Generation) -> Vec<u32> {
        let halves = |value: u64| vec![value as u32, (value >> 32) as u32];
        // From GFX10 on, ROCr leaves it to the firmware to interleave as many lanes as the wave has
        // (`amd_aql_queue.cpp`, `INDEX_STRIDE`).
        let mut scratch = self.scratch_descriptor;
        if generation != Generation::Gfx9 {
            scratch[3] |= (3 - u32::from(properties & Descriptor::WAVE32 != 0)) << 21;
        }
        let offered = [
            scratch.into(),
            halves(self.address),
            halves(self.queue),
            halves(self.packet.arguments),
            halves(self.index),
            halves(self.scratch_address),
            vec![self.packet.private_bytes.next_multiple_of(4)],
        ];
        let wanted = (0..)
            .zip(offered)
            .filter(|(bit, _)| properties >> bit & 1 != 0);
        wanted.flat_map(|(_, values)| values).collect()
    }
}

impl Run<'_> {
    /// Does a packet's work between its fences, and gives the work whose end it tells the client of.
    pub(super) fn fenced(
        &mut self,
        fences: Fences,
        is_dispatch: bool,
        work: impl FnOnce(&mut Self) -> Result<(), Violation>,
    ) -> Result<Finished, Violation> {
        if fences.waits {
            self.wait_for(Engine::Shaders);
        }
        self.flush(fences.acquires);
        work(self)?;
        let mut finished = self.finished.clone();
        if is_dispatch {
            finished.add(self.lane(Engine::Shaders), self.caches.serial());
        }
        self.caches.flush(fences.releases, &finished);
        Ok(if fences.signals {
            finished
        } else {
            Finished::default()
        })
    }

    pub(super) fn launch_aql(&mut self, launch: &Launch) -> Result<(), Violation> {
        let (packet, descriptor) = (&launch.packet, launch.descriptor(&self.memory.space)?);
        let sizes = packet.group_size.map(u32::from);
        require!(
            (1..=3).contains(&(packet.dimensions & 3)) && !sizes.contains(&0),
            "packet-field",
            "the dispatch packet at {:#x} has no dimension, or an empty work-group",
            launch.address
        );
        let shifted = |address: u64| [(address >> 8) as u32, bits((address >> 40) as u32, 0, 8)];
        let entry = packet
            .descriptor
            .wrapping_add_signed(descriptor.entry_offset);
        // Only this generation needs the bit, and its firmware sets it.
        let privilege = if self.generation() == Generation::Gfx11 {
            PRIV
        } else {
            0
        };
        let lds = packet.group_bytes.div_ceil(512).min(0x1ff) << 15;
        let runs = [
            (reg::NUM_THREAD_X, sizes.to_vec()),
            (reg::PGM_LO, shifted(entry).into()),
            (reg::SCRATCH_BASE_LO, shifted(launch.scratch_address).into()),
            (
                reg::PGM_RSRC1,
                vec![descriptor.rsrc1 | privilege, descriptor.rsrc2 | lds],
            ),
            (reg::TMPRING_SIZE, vec![launch.tmpring_size]),
            (reg::PGM_RSRC3, vec![descriptor.rsrc3]),
            (
                reg::USER_DATA.start,
                launch.user_sgprs(descriptor.properties, self.generation()),
            ),
        ];
        let writes = runs
            .into_iter()
            .flat_map(|(first, values)| (first..).zip(values));
        self.registers.set_those_present(writes)?;

        let mut initiator = SHADER_ENABLE | FORCE_START_AT_ZERO;
        if descriptor.properties & Descriptor::WAVE32 != 0 {
            initiator |= WAVE32;
        }
        match (0..3).all(|axis| packet.grid[axis].is_multiple_of(sizes[axis])) {
            true => self.dispatch(
                [0, 1, 2].map(|axis| packet.grid[axis] / sizes[axis]),
                initiator,
            ),
            false => self.dispatch(packet.grid, initiator | THREAD_DIMENSIONS),
        }
    }
}
