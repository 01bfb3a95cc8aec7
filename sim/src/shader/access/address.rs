//! Which bytes each lane of a vector memory instruction touches.

use super::buffer::Descriptor;
use crate::isa::{Generation, Operand, Operation, Space, register};
use crate::shader::error::{Result, Rule};
use crate::shader::launch::Launch;
use crate::shader::memory::ADDRESS_BITS;
use crate::shader::part::Part;
use crate::shader::simd::{ROW, Row, lanes_of, mask_of, row_of};
use crate::shader::wave::Wave;

/// The bytes that one row of an instruction touches. Those that are out of range are in no part.
#[derive(Default)]
pub(super) struct Plan {
    parts: Vec<Part>,
    /// Whether this is scratch memory.
    pub(super) is_private: bool,
}

impl Plan {
    #[inline(always)]
    pub(super) fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Plans an access of `size` bytes a lane.
    #[inline(always)]
    pub(super) fn make(
        &mut self,
        size: u8,
        operation: &Operation,
        wave: &Wave,
        half: usize,
        launch: &Launch,
    ) -> Result<()> {
        self.parts.clear();
        self.is_private = false;
        let at = &operation.addressing;
        match at.space {
            Space::Buffer => self.buffer(size, operation, wave, half, launch),
            Space::Scratch => self.scratch(size, operation, wave, half, launch),
            _ => {
                let base = wave
                    .required(&at.base, "the address")?
                    .wrapping_add_signed(at.offset.into());
                let [low, high] = address_rows(&operation.sources[0], wave, half)?;
                match operation.sources[0].dwords {
                    2 => self.add_far(base, [low, high], wave.exec(half), size, 0),
                    _ => self
                        .parts
                        .push(Part::new(base, low, wave.exec(half), size, 0)),
                }
                Ok(())
            }
        }
    }

    /// Plans a scalar load of `len` bytes, with a lane for each dword.
    #[inline(always)]
    pub(super) fn make_scalar(&mut self, address: u64, len: usize) {
        self.parts.clear();
        self.is_private = false;
        if len > 0 {
            let (offsets, lanes) = (row_of(|lane| 4 * lane as u32), (1 << len.div_ceil(4)) - 1);
            self.parts
                .push(Part::new(address, &offsets, lanes, len.min(4) as u8, 0));
        }
    }

    #[inline(always)]
    fn buffer(
        &mut self,
        size: u8,
        operation: &Operation,
        wave: &Wave,
        half: usize,
        launch: &Launch,
    ) -> Result<()> {
        let (at, active) = (&operation.addressing, wave.exec(half));
        let descriptor = Descriptor::read(at, wave, launch.dispatch.generation)?;
        descriptor.check_bound()?;
        let scalar_offset = wave.required(&at.scalar_offset, "the address")? as u32;
        let base = descriptor.base + u64::from(scalar_offset);
        let [first, second] = address_rows(&operation.sources[0], wave, half)?;
        let offsets = if at.has_index { second } else { first };
        if !at.has_index
            && let Some(last) = descriptor.last_plain_offset(scalar_offset, size)
        {
            let part = self.parts.push_mut(Part::new(0, offsets, active, size, 0));
            if let Some(least) = part.start.checked_add_signed(at.offset.into())
                && least + u64::from(part.reach) <= last.into()
            {
                part.start = (least + base) & ADDRESS_BITS;
                return Ok(());
            }
            self.parts.clear();
        }

        let offsets = row_of(|lane| offsets[lane].wrapping_add_signed(at.offset));
        let rows = (at.has_index.then_some(first), &offsets);
        self.any_buffer(
            size,
            (&descriptor, scalar_offset),
            rows,
            (half, active),
            launch,
        )
    }

    /// Plans a buffer access that has an index, is swizzled, or leaves its range.
    #[inline(never)]
    fn any_buffer(
        &mut self,
        size: u8,
        (descriptor, scalar_offset): (&Descriptor, u32),
        (indices, offsets): (Option<&Row>, &Row),
        (half, active): (usize, u32),
        launch: &Launch,
    ) -> Result<()> {
        let base = descriptor.base + u64::from(scalar_offset);
        self.is_private = descriptor.adds_lane;
        let (mut records, mut lens) = ([0; ROW], [0; ROW]);
        for lane in lanes_of(active) {
            let index = indices.map(|it| it[lane]);
            records[lane] = index.unwrap_or(0);
            if descriptor.adds_lane {
                check_scratch(offsets[lane], size, launch)?;
                records[lane] = records[lane].wrapping_add((ROW * half + lane) as u32);
            }
            let record = index.map(|_| records[lane]);
            lens[lane] = descriptor.bytes_in_range(record, offsets[lane], scalar_offset, size);
        }
        let locate = |lane: usize, offset| base + descriptor.locate(records[lane], offset);
        if descriptor.interleave.is_none() && !self.is_private {
            let whole = mask_of(|lane| lens[lane] == size);
            self.add(whole, size, 0, |lane| locate(lane, offsets[lane]));
            lens = lens.map(|len| len % size);
            self.add_elements(4, &lens, offsets, &locate);
        } else {
            self.add_interleaved(size, &lens, offsets, &locate);
        }
        Ok(())
    }

    #[inline(never)]
    fn scratch(
        &mut self,
        size: u8,
        operation: &Operation,
        wave: &Wave,
        half: usize,
        launch: &Launch,
    ) -> Result<()> {
        let at = &operation.addressing;
        let base = match wave.flat_scratch {
            _ if launch.dispatch.generation == Generation::Gfx9 => wave.required(
                &Operand::scalar(register::FLAT_SCRATCH, 2),
                "the scratch address",
            )?,
            [Some(low), Some(high)] => u64::from(high) << 32 | u64::from(low),
            _ => return Rule::ScratchSetup.broken("the wave has not set FLAT_SCRATCH"),
        };
        let shared =
            (wave.required(&at.base, "the address")? as u32).wrapping_add_signed(at.offset);
        let lanes = (ROW * wave.banks.len()) as u64;
        self.is_private = true;
        let [offsets, _] = address_rows(&operation.sources[0], wave, half)?;
        let (offsets, mut lens) = (row_of(|lane| offsets[lane].wrapping_add(shared)), [0; ROW]);
        for lane in lanes_of(wave.exec(half)) {
            check_scratch(offsets[lane], size, launch)?;
            lens[lane] = size;
        }
        self.add_interleaved(size, &lens, &offsets, &|lane, offset| {
            let own = base.wrapping_add(4 * (ROW * half + lane) as u64);
            own.wrapping_add(u64::from(offset & !3) * lanes + u64::from(offset & 3))
        });
        Ok(())
    }

    /// Adds a part for each high half among the lanes' offsets from `base`.
    #[inline(always)]
    fn add_far(&mut self, base: u64, [low, high]: [&Row; 2], mut lanes: u32, size: u8, at: u8) {
        while let Some(first) = lanes_of(lanes).next() {
            let alike = lanes & mask_of(|lane| high[lane] == high[first]);
            let base = base.wrapping_add(u64::from(high[first]) << 32);
            self.parts.push(Part::new(base, low, alike, size, at));
            lanes &= !alike;
        }
    }

    fn add(&mut self, lanes: u32, size: u8, at: u8, address: impl Fn(usize) -> u64) {
        if lanes != 0 {
            let [low, high] = [0, 32].map(|shift| row_of(|lane| (address(lane) >> shift) as u32));
            self.add_far(0, [&low, &high], lanes, size, at);
        }
    }

    /// Adds the first `lens` bytes of each lane, where each dword has an address of its own.
    fn add_interleaved(
        &mut self,
        size: u8,
        lens: &[u8; ROW],
        offsets: &Row,
        locate: &impl Fn(usize, u32) -> u64,
    ) {
        let element = size.min(4);
        let is_aligned =
            (0..ROW).all(|lane| lens[lane] == 0 || offsets[lane].is_multiple_of(element.into()));
        self.add_elements(if is_aligned { element } else { 1 }, lens, offsets, locate);
    }

    fn add_elements(
        &mut self,
        element: u8,
        lens: &[u8; ROW],
        offsets: &Row,
        locate: &impl Fn(usize, u32) -> u64,
    ) {
        for at in (0..16).step_by(element.into()) {
            self.add(mask_of(|lane| at < lens[lane]), element, at, |lane| {
                locate(lane, offsets[lane].wrapping_add(at.into()))
            });
        }
    }
}

/// The registers of a per-lane address. Those that it does not have are zero.
#[inline(always)]
fn address_rows<'a>(address: &Operand, wave: &'a Wave, half: usize) -> Result<[&'a Row; 2]> {
    let mut rows = [&[0; ROW]; 2];
    if let Some(first) = address.vector() {
        for (row, dword) in rows.iter_mut().zip(0..address.dwords) {
            *row = wave.required_row(half, first + dword, wave.exec(half), "the address")?;
        }
    }
    Ok(rows)
}

fn check_scratch(offset: u32, size: u8, launch: &Launch) -> Result<()> {
    let room = launch.scratch_bytes / launch.dispatch.wave_size.lanes() as u32;
    if offset.saturating_add(size.into()) <= room {
        return Ok(());
    }
    Rule::ScratchSetup.broken(format!(
        "byte {offset} of scratch is beyond the {room} that a lane was given"
    ))
}
