//! Which bytes each lane of a vector memory instruction touches.

use super::buffer::Descriptor;
use crate::isa::{Generation, Operand, Operation, Space, register};
use crate::shader::error::{Result, Rule};
use crate::shader::launch::Launch;
use crate::shader::simd::{ROW, Row, lanes_of};
use crate::shader::wave::Wave;
use crate::shader::{Access, Port, Span};

/// One lane's share of an access.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub(super) address: u64,
    /// Where its bytes lie in the instruction's data.
    pub(super) start: u16,
    /// How many of them are in range.
    pub(super) len: u8,
}

/// The bytes that one instruction touches.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) spans: Vec<Span>,
    /// The total length of the spans.
    pub(super) bytes: usize,
    /// Of inactive lanes, stale.
    pub(super) places: [[Place; ROW]; 2],
    /// Whether this is scratch memory.
    pub(super) is_private: bool,
}

impl Plan {
    /// Plans an access of `size` bytes a lane.
    pub(super) fn make(
        &mut self,
        size: u8,
        operation: &Operation,
        wave: &Wave,
        launch: &Launch,
    ) -> Result<()> {
        self.spans.clear();
        self.bytes = 0;
        match operation.addressing.space {
            Space::Buffer => self.buffer(size, operation, wave, launch),
            Space::Scratch => self.scratch(size, operation, wave, launch),
            _ => self.global(size, operation, wave),
        }
    }

    /// How the planned bytes are reached.
    pub(super) fn access(&self, operation: &Operation) -> Access {
        Access {
            port: if self.is_private {
                Port::Scratch
            } else {
                Port::Vector
            },
            bypasses_caches: operation.addressing.coherent,
        }
    }

    fn global(&mut self, size: u8, operation: &Operation, wave: &Wave) -> Result<()> {
        let at = &operation.addressing;
        let base = wave
            .required(&at.base, "the address")?
            .wrapping_add_signed(at.offset.into());
        self.is_private = false;
        for half in 0..wave.banks.len() {
            let [low, high] = address_rows(&operation.sources[0], wave, half)?;
            for lane in lanes_of(wave.exec(half)) {
                let address = base.wrapping_add(u64::from(high[lane]) << 32 | u64::from(low[lane]));
                self.add(half, lane, address, size);
            }
        }
        Ok(())
    }

    fn buffer(
        &mut self,
        size: u8,
        operation: &Operation,
        wave: &Wave,
        launch: &Launch,
    ) -> Result<()> {
        let at = &operation.addressing;
        let descriptor = Descriptor::read(at, wave, launch.dispatch.generation)?;
        descriptor.check_bound()?;
        let scalar_offset = wave.required(&at.scalar_offset, "the address")? as u32;
        let base = descriptor.base + u64::from(scalar_offset);
        self.is_private = descriptor.adds_lane;
        for half in 0..wave.banks.len() {
            let [first, second] = address_rows(&operation.sources[0], wave, half)?;
            let offsets = if at.has_index { second } else { first };
            for lane in lanes_of(wave.exec(half)) {
                let offset = offsets[lane].wrapping_add_signed(at.offset);
                let index = at.has_index.then(|| first[lane]);
                let own = if descriptor.adds_lane {
                    (ROW * half + lane) as u32
                } else {
                    0
                };
                let record = index.unwrap_or(0).wrapping_add(own);
                if descriptor.adds_lane {
                    check_scratch(offset, size, launch)?;
                }
                let len =
                    descriptor.bytes_in_range(index.map(|_| record), offset, scalar_offset, size);
                let locate = |offset| base + descriptor.locate(record, offset);
                match descriptor.interleave {
                    None => self.add(half, lane, locate(offset), len),
                    Some(_) => self.add_interleaved(half, lane, offset, len, locate),
                }
            }
        }
        Ok(())
    }

    fn scratch(
        &mut self,
        size: u8,
        operation: &Operation,
        wave: &Wave,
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
        for half in 0..wave.banks.len() {
            let [offsets, _] = address_rows(&operation.sources[0], wave, half)?;
            for lane in lanes_of(wave.exec(half)) {
                let offset = offsets[lane].wrapping_add(shared);
                check_scratch(offset, size, launch)?;
                let own = base.wrapping_add(4 * (ROW * half + lane) as u64);
                let locate = |offset: u32| {
                    own.wrapping_add(u64::from(offset & !3) * lanes + u64::from(offset & 3))
                };
                self.add_interleaved(half, lane, offset, size, locate);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add(&mut self, half: usize, lane: usize, address: u64, len: u8) {
        self.places[half][lane] = Place {
            address,
            start: self.bytes as u16,
            len,
        };
        if len > 0 {
            self.push(Span::new(address, len.into()));
        }
    }

    /// As `add`, where each dword has an address of its own.
    fn add_interleaved(
        &mut self,
        half: usize,
        lane: usize,
        offset: u32,
        len: u8,
        locate: impl Fn(u32) -> u64,
    ) {
        self.places[half][lane] = Place {
            address: locate(offset),
            start: self.bytes as u16,
            len,
        };
        let mut done = 0;
        while done < u32::from(len) {
            let at = offset.wrapping_add(done);
            let piece = (4 - at % 4).min(u32::from(len) - done);
            self.push(Span::new(locate(at), piece as usize));
            done += piece;
        }
    }

    #[inline(always)]
    fn push(&mut self, span: Span) {
        self.bytes += span.len;
        match self.spans.last_mut() {
            Some(last) if last.address + last.len as u64 == span.address => last.len += span.len,
            _ => self.spans.push(span),
        }
    }
}

/// The registers of a per-lane address. Those that it does not have are zero.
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
