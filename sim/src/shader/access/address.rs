//! Which bytes each lane of a vector memory instruction touches.

use super::buffer::Descriptor;
use crate::isa::{Generation, Operand, Operation, Space, register};
use crate::shader::error::{Result, Rule};
use crate::shader::launch::Launch;
use crate::shader::memory::{ADDRESS_BITS, Part};
use crate::shader::simd::{ROW, Row, lanes_of, mask_of, row_of};
use crate::shader::wave::Wave;

/// The bytes that one row of an instruction touches. Those that are out of range are in no part.
#[derive(Default)]
pub(super) struct Plan {
    parts: [Part; 16],
    len: usize,
    /// Whether this is scratch memory.
    pub(super) is_private: bool,
}

impl Plan {
    #[inline(always)]
    pub(super) fn parts(&self) -> &[Part] {
        &self.parts[..self.len]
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
        (self.len, self.is_private) = (0, false);
        let at = &operation.addressing;
        match at.space {
            Space::Buffer => self.buffer(size, operation, wave, half, launch),
            Space::Scratch => self.scratch(size, operation, wave, half, launch),
            _ => {
                let base = wave
                    .required(&at.base, "the address")?
                    .wrapping_add_signed(at.offset.into());
                let [low, high] = address_rows(&operation.sources[0], wave, half)?;
                self.add(wave.exec(half), size, 0, |lane| {
                    base.wrapping_add(u64::from(high[lane]) << 32 | u64::from(low[lane]))
                });
                Ok(())
            }
        }
    }

    /// Plans a scalar load of `len` bytes, with a lane for each dword.
    #[inline(always)]
    pub(super) fn make_scalar(&mut self, address: u64, len: usize) {
        (self.len, self.is_private) = (0, false);
        let lanes = (1 << len.div_ceil(4)) - 1;
        self.add(lanes, len.min(4) as u8, 0, |lane| {
            address.wrapping_add(4 * lane as u64)
        });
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
        let offsets = row_of(|lane| offsets[lane].wrapping_add_signed(at.offset));
        if !at.has_index
            && let Some(last) = descriptor.last_plain_offset(scalar_offset, size)
            && active & mask_of(|lane| offsets[lane] > last) == 0
        {
            self.add(active, size, 0, |lane| base + u64::from(offsets[lane]));
            return Ok(());
        }

        self.is_private = descriptor.adds_lane;
        let (mut records, mut lens) = ([0; ROW], [0; ROW]);
        for lane in lanes_of(active) {
            let index = at.has_index.then(|| first[lane]);
            records[lane] = index.unwrap_or(0);
            if descriptor.adds_lane {
                check_scratch(offsets[lane], size, launch)?;
                records[lane] = records[lane].wrapping_add((ROW * half + lane) as u32);
            }
            let record = index.map(|_| records[lane]);
            lens[lane] = descriptor.bytes_in_range(record, offsets[lane], scalar_offset, size);
        }
        let locate = |lane: usize, offset| base + descriptor.locate(records[lane], offset);
        if descriptor.interleave.is_none() {
            let whole = mask_of(|lane| lens[lane] == size);
            self.add(whole, size, 0, |lane| locate(lane, offsets[lane]));
            lens = lens.map(|len| len % size);
            self.add_elements(4, &lens, &offsets, &locate);
        } else {
            self.add_interleaved(size, &lens, &offsets, &locate);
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

    #[inline(always)]
    fn add(&mut self, lanes: u32, size: u8, at: u8, address: impl Fn(usize) -> u64) {
        if lanes == 0 {
            return;
        }
        let part = &mut self.parts[self.len];
        (part.lanes, part.size, part.at) = (lanes, size, at);
        for (lane, slot) in part.addresses.iter_mut().enumerate() {
            *slot = address(lane) & ADDRESS_BITS;
        }
        self.len += 1;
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
