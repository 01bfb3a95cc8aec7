//! What firmware does for an AQL queue around each packet: signals, and asking the runtime for scratch.
//!
//! Layouts are those of the HSA specification, and of ROCr's `amd_hsa_queue.h` and `amd_hsa_signal.h`.

use std::sync::atomic::{Ordering, fence};

use bytemuck::{Pod, Zeroable};

use super::Device;
use super::firmware::{Failure, Reader, read, unmapped};
use crate::Violation;
use crate::cp::{self, Command, Fences, Launch, Processor};
use crate::kernel::Guard;
use crate::memory::AddressSpace;

const PACKET_BYTES: u64 = 64;
const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
/// The format of a vendor's packet that holds a jump to PM4.
const PM4_JUMP: u16 = 1;

/// `amd_signal_t`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Signal {
    kind: u64,
    value: u64,
    mailbox: u64,
    event_id: u32,
    reserved: u32,
}

impl Signal {
    const VALUE: u64 = 8;
    const TIMES: u64 = 32;

    /// Changes the value of the signal at `address`, and wakes whoever sleeps on it.
    fn change(
        device: &Device,
        space: &AddressSpace,
        address: u64,
        change: impl Fn(u64) -> u64,
    ) -> Result<(), Violation> {
        // Its owner may free it as soon as it has changed.
        let Self {
            mailbox, event_id, ..
        } = read(space, address)?;
        (space.atomic(address + Self::VALUE, change)).ok_or_else(|| unmapped(address))?;
        if mailbox != 0 {
            (space.atomic(mailbox, |_| event_id.into())).ok_or_else(|| unmapped(mailbox))?;
            device.events.interrupt(event_id);
        }
        Ok(())
    }
}

/// `amd_queue_t`, from its read index on.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Shared {
    read_index: u64,
    /// How far into the whole that is.
    offset: u32,
    tmpring_size: u32,
    scratch_descriptor: [u32; 4],
    scratch_address: u64,
    scratch_bytes: u64,
    /// Of each lane of a wave of 64.
    scratch_lane_bytes: u32,
    properties: u32,
    reserved: u64,
    inactive_signal: u64,
}

impl Shared {
    const PROFILES: u32 = 1 << 3;
    const USES_SCRATCH_ONCE: u32 = 1 << 4;
    /// What the runtime is told through the signal.
    const NEEDS_SCRATCH_FOR_64: u64 = 0x1;
    const NEEDS_SCRATCH_FOR_32: u64 = 0x400;
    const RETURNS_SCRATCH: u64 = 0x200;
}

/// What a queue is waiting for the runtime to do.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Scratch {
    #[default]
    Settled,
    Asked,
    Returned,
}

/// Takes the next packet, unless it must wait.
pub(super) fn step(
    reader: &mut Reader,
    device: &Device,
    state: Guard<'_>,
    processor: &mut Processor<'_>,
) -> Result<bool, Failure> {
    let (request, space) = (reader.queue.request, &state.space);
    let address =
        request.ring_base_address + reader.read * PACKET_BYTES % u64::from(request.ring_size);
    let header: u16 = read(space, address)?;
    if header as u8 == INVALID || !is_resumed(reader, space)? {
        return Ok(false);
    }
    fence(Ordering::Acquire);
    let (packet, shared): ([u64; 8], Shared) = (
        read(space, address)?,
        read(space, request.read_pointer_address)?,
    );
    let [_, dependencies @ .., _, signal] = packet;
    let fences = Fences::of(header, signal != 0);
    let mut uses_scratch = false;
    let command = match header as u8 {
        DISPATCH if device.file.gpu.null => Command::Dispatch(fences, Launch::zeroed()),
        DISPATCH => {
            let launch = Launch {
                packet: bytemuck::cast(packet),
                address,
                index: reader.read,
                queue: request
                    .read_pointer_address
                    .wrapping_sub(shared.offset.into()),
                scratch_address: shared.scratch_address,
                scratch_descriptor: shared.scratch_descriptor,
                tmpring_size: shared.tmpring_size,
            };
            let (lanes, lane_bytes) = launch.scratch_needed(space)?;
            uses_scratch = lane_bytes != 0;
            if u64::from(lanes) * u64::from(lane_bytes) > 64 * u64::from(shared.scratch_lane_bytes)
            {
                let code = match lanes {
                    32 => Shared::NEEDS_SCRATCH_FOR_32,
                    _ => Shared::NEEDS_SCRATCH_FOR_64,
                };
                reader.scratch = Scratch::Asked;
                Signal::change(device, space, shared.inactive_signal, |_| code)?;
                return Ok(false);
            }
            Command::Dispatch(fences, launch)
        }
        kind @ (BARRIER_AND | BARRIER_OR) => {
            let named = dependencies.into_iter().filter(|&it| it != 0);
            let values = named.map(|it| read::<u64>(space, it + Signal::VALUE));
            let values: Vec<_> = values.collect::<Result<_, _>>()?;
            let is_met =
                values.iter().all(|&it| it == 0) || kind == BARRIER_OR && values.contains(&0);
            if !is_met {
                return Ok(false);
            } else if !values.is_empty() {
                processor.catch_up(&mut reader.state);
            }
            Command::Barrier(fences)
        }
        VENDOR if (packet[0] >> 16) as u16 == PM4_JUMP => {
            let [_, jump @ .., _]: [u32; 6] = bytemuck::cast([packet[0], packet[1], packet[2]]);
            Command::Jump(fences, address, jump)
        }
        VENDOR => {
            let detail = "the simulator lacks AMD's own AQL packets, but for the jump to PM4";
            return Err(Violation::new("not-simulated", detail.into()).into());
        }
        other => {
            let detail = format!("a GPU has no AQL packet of type {other}");
            return Err(Violation::new("unknown-packet", detail)
                .at("AQL", address)
                .into());
        }
    };

    let start = cp::clock(&device.file.gpu.chip);
    if !reader.perform(device, state, processor, command)? {
        return Ok(false);
    }
    reader.read += 1;
    let Some(state) = reader.lock(device) else {
        return Ok(false);
    };
    let space = &state.space;
    space.atomic(address, |first| first & !0xffff | u64::from(INVALID));
    space.atomic(request.read_pointer_address, |_| reader.read);
    if uses_scratch && shared.properties & Shared::USES_SCRATCH_ONCE != 0 {
        reader.scratch = Scratch::Returned;
        Signal::change(device, space, shared.inactive_signal, |_| {
            Shared::RETURNS_SCRATCH
        })?;
    }
    if signal != 0 {
        if shared.properties & Shared::PROFILES != 0 {
            space.atomic(signal + Signal::TIMES, |_| start);
            space.atomic(signal + Signal::TIMES + 8, |_| {
                cp::clock(&device.file.gpu.chip)
            });
        }
        Signal::change(device, space, signal, |value| value.wrapping_sub(1))?;
    }
    Ok(true)
}

/// Whether the runtime has done what it was asked to.
fn is_resumed(reader: &mut Reader, space: &AddressSpace) -> Result<bool, Violation> {
    if reader.scratch != Scratch::Settled {
        let shared: Shared = read(space, reader.queue.request.read_pointer_address)?;
        let is_taking_back = reader.scratch == Scratch::Returned
            && shared.properties & Shared::USES_SCRATCH_ONCE != 0;
        if read::<u64>(space, shared.inactive_signal + Signal::VALUE)? == 0 && !is_taking_back {
            reader.scratch = Scratch::Settled;
        }
    }
    Ok(reader.scratch == Scratch::Settled)
}
