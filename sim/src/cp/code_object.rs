//! Compares a dispatch with what the compiler said of its kernel (LLVM, `AMDGPUUsage.rst`).
//!
//! A GPU never looks at this. But a loader that maps a code object whole leaves the ELF header, the
//! metadata and the kernel descriptor below the code, and there they show mistakes that would otherwise
//! only give wrong answers. Bare code, such as Mesa's, is not checked here.

use std::collections::HashMap;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use serde::Deserialize;

use super::packet::{address, bits};
use crate::Violation;
use crate::chip::Chip;
use crate::isa::WaveSize;
use crate::memory::AddressSpace;
use crate::shader::Dispatch;
use crate::violation::require;

/// How far below the entry the ELF header is looked for.
const REACH: u64 = 1 << 20;
/// ELF, 64 bits, little-endian, version 1, for the HSA ABI.
const IDENTITY: [u8; 8] = *b"\x7fELF\x02\x01\x01\x40";

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Segment {
    kind: u32,
    flags: u32,
    file_offset: u64,
    address: u64,
    physical_address: u64,
    file_size: u64,
    memory_size: u64,
    alignment: u64,
}

impl Segment {
    const LOAD: u32 = 1;
    const NOTE: u32 = 4;
    const EXECUTABLE: u32 = 1;

    fn range(&self, base: u64) -> Range<u64> {
        let start = base.saturating_add(self.address);
        start..start.saturating_add(self.memory_size.min(REACH))
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Descriptor {
    lds_bytes: u32,
    scratch_bytes: u32,
    kernarg_bytes: u32,
    reserved: u32,
    pub entry_offset: i64,
    more_reserved: [u32; 5],
    pub rsrc3: u32,
    pub rsrc1: u32,
    pub rsrc2: u32,
    pub properties: u16,
    last: [u16; 3],
}

impl Descriptor {
    const DISPATCH_POINTER: usize = 1;
    const KERNARG_POINTER: usize = 3;
    pub const WAVE32: u16 = 1 << 10;

    /// The pointer that `dispatch` passes for the property with this bit number, if the kernel asks for it.
    fn pointer(&self, property: usize, dispatch: &Dispatch) -> Option<u64> {
        const SGPRS: [usize; 4] = [4, 2, 2, 2];
        let enabled = |bit: &usize| self.properties >> bit & 1 != 0;
        let first: usize = (0..property).filter(enabled).map(|bit| SGPRS[bit]).sum();
        enabled(&property).then_some(address(&[
            dispatch.user_data[first]?,
            dispatch.user_data[first + 1]?,
        ]))
    }
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<KernelMetadata>,
}

#[derive(Deserialize)]
struct KernelMetadata {
    #[serde(rename = ".kernarg_segment_size")]
    kernarg_bytes: u32,
    #[serde(rename = ".args", default)]
    arguments: Vec<Argument>,
}

#[derive(Deserialize, PartialEq)]
struct Argument {
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".value_kind")]
    kind: String,
}

/// A kernel of a code object in GPU memory.
struct Kernel {
    /// `EF_AMDGPU_MACH`.
    target: u8,
    /// `None` if no descriptor of the object names this entry.
    descriptor: Option<Descriptor>,
    arguments: Vec<Argument>,
}

/// The kernels that one job has dispatched, by entry; `None` for bare code.
#[derive(Default)]
pub(super) struct Kernels(HashMap<u64, Option<Kernel>>);

impl Kernels {
    pub fn check(
        &mut self,
        chip: &Chip,
        space: &AddressSpace,
        dispatch: &Dispatch,
    ) -> Result<(), Violation> {
        let kernel = self
            .0
            .entry(dispatch.program)
            .or_insert_with(|| Kernel::find(space, dispatch.program));
        kernel
            .as_ref()
            .map_or(Ok(()), |kernel| kernel.check(chip, space, dispatch))
    }
}

impl Kernel {
    fn find(space: &AddressSpace, entry: u64) -> Option<Self> {
        let lowest = space
            .find(entry)?
            .range
            .start
            .max(entry.saturating_sub(REACH));
        let base = (lowest..=entry)
            .rev()
            .step_by(256)
            .find(|&base| space.peek_value(base) == Some(IDENTITY))?;
        let table = base.checked_add(space.peek_value(base + 0x20)?)?;
        let count: u16 = space.peek_value(base + 0x38)?;
        let segment = |index| {
            space.peek_value(table.wrapping_add(u64::from(index) * size_of::<Segment>() as u64))
        };
        let segments: Vec<Segment> = (0..count).map(segment).collect::<Option<_>>()?;
        let loaded = || {
            segments
                .iter()
                .filter(|segment| segment.kind == Segment::LOAD)
        };
        // Past the object's end lies somebody else's code.
        loaded().find(|segment| entry < segment.range(base).end)?;

        let data = loaded()
            .filter(|segment| segment.flags & Segment::EXECUTABLE == 0)
            .map(|segment| segment.range(base));
        let descriptor = data
            .flat_map(|range| (range.start / 64 * 64..range.end).step_by(64))
            .find_map(|address| {
                let descriptor: Descriptor = space.peek_value(address)?;
                // The reserved fields tell a descriptor from a symbol whose value happens to fit.
                let is_descriptor = descriptor.reserved == 0
                    && descriptor.more_reserved == [0; 5]
                    && descriptor.entry_offset != 0;
                (is_descriptor && address.wrapping_add_signed(descriptor.entry_offset) == entry)
                    .then_some(descriptor)
            });
        let note = segments
            .iter()
            .find(|segment| segment.kind == Segment::NOTE);
        let arguments = note
            .zip(descriptor)
            .and_then(|(note, descriptor)| arguments(space, note.range(base), &descriptor));
        Some(Self {
            target: space.peek_value(base + 0x30)?,
            descriptor,
            arguments: arguments.unwrap_or_default(),
        })
    }

    fn check(
        &self,
        chip: &Chip,
        space: &AddressSpace,
        dispatch: &Dispatch,
    ) -> Result<(), Violation> {
        require!(
            chip.elf_targets.contains(&self.target),
            "wrong-target",
            "the code object is for target {:#x}, which {} cannot run",
            self.target,
            chip.name
        );
        let Some(descriptor) = &self.descriptor else {
            return Err(Violation::new(
                "entry-point",
                format!(
                    "no kernel of the code object starts at {:#x}",
                    dispatch.program
                ),
            ));
        };
        let compiled = if descriptor.properties & Descriptor::WAVE32 == 0 {
            WaveSize::Wave64
        } else {
            WaveSize::Wave32
        };
        require!(
            compiled == dispatch.wave_size,
            "wave-size",
            "the kernel was compiled for {} lanes, but the initiator launches {}",
            compiled.lanes(),
            dispatch.wave_size.lanes()
        );
        let [compiled, given] = [descriptor.rsrc2, dispatch.rsrc2].map(|rsrc2| bits(rsrc2, 1, 5));
        require!(
            compiled == given,
            "user-sgpr-count",
            "the kernel was compiled for {compiled} user SGPRs, but COMPUTE_PGM_RSRC2 gives {given}"
        );
        let (needed, given) = (descriptor.lds_bytes, 512 * bits(dispatch.rsrc2, 15, 9));
        require!(
            needed <= given,
            "lds-size",
            "the kernel needs {needed} bytes of LDS, but LDS_SIZE in COMPUTE_PGM_RSRC2 gives {given}"
        );

        let size = dispatch.num_thread.map(|threads| threads as u16);
        if let Some(packet) = descriptor.pointer(Descriptor::DISPATCH_POINTER, dispatch) {
            let given = space.peek_value::<[u16; 3]>(packet.wrapping_add(4));
            require!(
                given == Some(size),
                "hidden-argument",
                "the dispatch packet at {packet:#x} does not hold the work-group size {size:?}"
            );
        }
        let Some(kernargs) = descriptor.pointer(Descriptor::KERNARG_POINTER, dispatch) else {
            return Ok(());
        };
        for Argument { offset, kind } in &self.arguments {
            let at = kernargs.wrapping_add((*offset).into());
            let axis = |prefix| {
                ["x", "y", "z"]
                    .iter()
                    .position(|axis| kind.strip_prefix(prefix) == Some(axis))
            };
            let (given, expected) = match (axis("hidden_group_size_"), axis("hidden_block_count_"))
            {
                (Some(axis), _) => (
                    space.peek_value::<u16>(at).map(u32::from),
                    size[axis].into(),
                ),
                // A launch that is split, or ends in a partial group, need not count its own groups.
                (_, Some(axis)) if !dispatch.partial_groups => {
                    let groups = dispatch.groups[axis];
                    (
                        space.peek_value::<u32>(at).map(|count| count.min(groups)),
                        groups,
                    )
                }
                _ => continue,
            };
            if let Some(given) = given {
                require!(
                    given == expected,
                    "hidden-argument",
                    "{kind} is {given}, but the dispatch has {expected}"
                );
            }
        }
        Ok(())
    }
}

/// The kernel's arguments, if the note has hidden ones and the size of the block tells which kernel it is.
fn arguments(
    space: &AddressSpace,
    note: Range<u64>,
    descriptor: &Descriptor,
) -> Option<Vec<Argument>> {
    /// Three lengths and the name `AMDGPU`.
    const NOTE_HEADER: usize = 20;
    let mut bytes = vec![0; (note.end - note.start) as usize];
    space.peek(note.start, &mut bytes)?;
    bytes.windows(7).find(|window| window == b"hidden_")?;
    let metadata: Metadata = rmp_serde::from_slice(bytes.get(NOTE_HEADER..)?).ok()?;
    let mut alike = metadata
        .kernels
        .into_iter()
        .filter(|kernel| kernel.kernarg_bytes == descriptor.kernarg_bytes);
    let first = alike.next()?;
    alike
        .all(|other| other.arguments == first.arguments)
        .then_some(first.arguments)
}
