//! The 64-byte kernel descriptor, which says how waves are to be started.

use bitflags::bitflags;
use bytemuck::{Pod, Zeroable};

use super::{Image, invalid};
use crate::error::Result;
use crate::pm4::registers::{SCRATCH_EN, TRAP_PRESENT, USER_SGPR};
use crate::pm4::{ScratchRing, UserData};

bitflags! {
    /// `kernel_code_properties`. The low bits ask for user SGPRs, which are packed in this order.
    #[derive(Debug, Clone, Copy)]
    pub(crate) struct Properties: u16 {
        const PRIVATE_SEGMENT_BUFFER = 1 << 0;
        const DISPATCH_PTR = 1 << 1;
        const QUEUE_PTR = 1 << 2;
        const KERNARG_SEGMENT_PTR = 1 << 3;
        const DISPATCH_ID = 1 << 4;
        const FLAT_SCRATCH_INIT = 1 << 5;
        const PRIVATE_SEGMENT_SIZE = 1 << 6;
        const WAVEFRONT_SIZE32 = 1 << 10;
        const USES_DYNAMIC_STACK = 1 << 11;
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Raw {
    group_segment_fixed_size: u32,
    private_segment_fixed_size: u32,
    kernarg_size: u32,
    _reserved0: u32,
    kernel_code_entry_byte_offset: i64,
    _reserved1: [u32; 5],
    compute_pgm_rsrc3: u32,
    compute_pgm_rsrc1: u32,
    compute_pgm_rsrc2: u32,
    kernel_code_properties: u16,
    kernarg_preload: u16,
    _reserved2: u32,
}

const _: () = assert!(size_of::<Raw>() == 64 && std::mem::offset_of!(Raw, compute_pgm_rsrc1) == 48);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Descriptor {
    /// The first instruction's offset in the image.
    pub entry: u64,
    /// `COMPUTE_PGM_RSRC1` to 3. The count of user SGPRs in the second may be padded, and must be kept:
    /// work-group IDs arrive in the registers after it.
    pub resources: [u32; 3],
    pub properties: Properties,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub kernarg_bytes: u32,
    preloads_arguments: bool,
}

impl Descriptor {
    pub(super) fn read(image: &Image, address: u64) -> Result<Self> {
        let bytes = image
            .get(address, size_of::<Raw>())
            .ok_or_else(|| invalid("a kernel descriptor lies outside the segments"))?;
        let raw: Raw = bytemuck::pod_read_unaligned(bytes);
        let entry = address.checked_add_signed(raw.kernel_code_entry_byte_offset);
        let entry = entry.filter(|&entry| entry.is_multiple_of(256) && image.is_code(entry));
        let descriptor = Self {
            entry: entry.ok_or_else(|| invalid("a kernel's entry is not aligned code"))?,
            resources: [
                raw.compute_pgm_rsrc1,
                raw.compute_pgm_rsrc2,
                raw.compute_pgm_rsrc3,
            ],
            properties: Properties::from_bits_retain(raw.kernel_code_properties),
            lds_bytes: raw.group_segment_fixed_size,
            scratch_bytes: raw.private_segment_fixed_size,
            kernarg_bytes: raw.kernarg_size,
            preloads_arguments: raw.kernarg_preload != 0,
        };
        let loaded = USER_SGPR.decode(raw.compute_pgm_rsrc2) as usize;
        if !(descriptor.user_data(0, 0, None).as_slice().len()..=UserData::CAPACITY)
            .contains(&loaded)
        {
            return Err(invalid(format!(
                "a kernel descriptor has a wrong count of user SGPRs, {loaded}"
            )));
        }
        Ok(descriptor)
    }

    /// The user SGPRs of a launch, given the addresses of its dispatch packet and its arguments.
    #[inline]
    pub fn user_data(
        &self,
        dispatch_packet: u64,
        arguments: u64,
        scratch: Option<&ScratchRing>,
    ) -> UserData {
        let mut data = UserData::default();
        // GFX9 and GFX10 code asks for a scratch descriptor even when it has no scratch.
        if self.properties.contains(Properties::PRIVATE_SEGMENT_BUFFER) {
            let wave32 = self.properties.contains(Properties::WAVEFRONT_SIZE32);
            data.push(scratch.map_or([0; 4], |ring| ring.descriptor(wave32)));
        }
        if self.properties.contains(Properties::DISPATCH_PTR) {
            data.push_address(dispatch_packet);
        }
        if self.properties.contains(Properties::KERNARG_SEGMENT_PTR) {
            data.push_address(arguments);
        }
        if self.properties.contains(Properties::DISPATCH_ID) {
            data.push([0; 2]);
        }
        if self.properties.contains(Properties::FLAT_SCRATCH_INIT) {
            data.push_address(scratch.map_or(0, |ring| ring.address));
        }
        if self.properties.contains(Properties::PRIVATE_SEGMENT_SIZE) {
            data.push([self.scratch_bytes.saturating_add(3) & !3]);
        }
        data
    }

    pub fn uses_scratch(&self) -> bool {
        self.scratch_bytes != 0 || SCRATCH_EN.decode(self.resources[1]) != 0
    }

    /// What it asks for that this crate does not provide.
    pub(super) fn unsupported(&self) -> impl Iterator<Item = String> {
        let rsrc2 = self.resources[1];
        let features = [
            (
                self.properties.contains(Properties::USES_DYNAMIC_STACK),
                "a dynamic stack",
            ),
            (
                self.properties.contains(Properties::QUEUE_PTR),
                "an HSA queue",
            ),
            (self.preloads_arguments, "preloaded arguments"),
            (
                TRAP_PRESENT.decode(rsrc2) != 0,
                "a trap handler or dynamic VGPRs",
            ),
            (
                Properties::from_bits(self.properties.bits()).is_none(),
                "unknown kernel properties",
            ),
        ];
        features
            .into_iter()
            .filter(|(needed, _)| *needed)
            .map(|(_, name)| name.to_owned())
    }
}
