//! The framing of PM4 packets, and which of them each ring of each generation knows.
//!
//! Opcodes are from Mesa 25.0.7, `src/amd/common/sid.h`. Nothing that draws is simulated.

use std::ops::RangeInclusive;

use super::Ring;
use crate::Violation;
use crate::isa::Generation::{self, Gfx9, Gfx10_1, Gfx10_3, Gfx11, Gfx12};
use crate::violation::require;

pub(super) const SET_SH_REG: u8 = 0x76;
const NOP: u8 = 0x10;
const INDIRECT_BUFFER: u8 = 0x3f;
const PREDICATE: u32 = 1 << 0;
const SHADER_TYPE_COMPUTE: u32 = 1 << 1;
const RESET_FILTER_CAM: u32 = 1 << 2;
const ANY: usize = 0x4000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Opcode {
    Nop,
    SetBase,
    DispatchDirect,
    DispatchIndirect,
    SetPredication,
    CondExec,
    WriteData,
    WaitRegMem,
    IndirectBuffer,
    CopyData,
    EventWrite,
    ReleaseMem,
    DmaData,
    AcquireMem,
    LoadShRegIndex,
    SetShReg,
    SetShRegIndex,
    SetShRegPairs,
    SetUconfigReg,
    SetUconfigRegPairs,
    /// Any packet that only a draw would notice.
    GraphicsState,
    /// A legal packet that is not simulated.
    Absent,
}

pub(super) struct Kind {
    number: u8,
    name: &'static str,
    opcode: Opcode,
    /// The dwords after the header.
    body: RangeInclusive<usize>,
    since: Generation,
    graphics_only: bool,
}

const fn kind(number: u8, name: &'static str, opcode: Opcode, body: RangeInclusive<usize>) -> Kind {
    Kind {
        number,
        name,
        opcode,
        body,
        since: Gfx9,
        graphics_only: false,
    }
}

pub(super) const fn absent(number: u8, name: &'static str) -> Kind {
    kind(number, name, Opcode::Absent, 0..=ANY)
}

impl Kind {
    pub const fn graphics(self) -> Self {
        Self {
            graphics_only: true,
            ..self
        }
    }

    pub const fn since(self, since: Generation) -> Self {
        Self { since, ..self }
    }
}

/// The first entry that fits the generation and the ring counts.
#[rustfmt::skip]
const KINDS: &[Kind] = &[
    kind(NOP, "NOP", Opcode::Nop, 0..=ANY),
    kind(SET_SH_REG, "SET_SH_REG", Opcode::SetShReg, 2..=ANY),
    kind(0x11, "SET_BASE", Opcode::SetBase, 3..=3).graphics(),
    kind(0x12, "CLEAR_STATE", Opcode::GraphicsState, 1..=1).graphics(),
    kind(0x15, "DISPATCH_DIRECT", Opcode::DispatchDirect, 4..=4),
    kind(0x16, "DISPATCH_INDIRECT", Opcode::DispatchIndirect, 2..=2).graphics(),
    kind(0x16, "DISPATCH_INDIRECT", Opcode::DispatchIndirect, 3..=3),
    kind(0x20, "SET_PREDICATION", Opcode::SetPredication, 3..=3).graphics(),
    kind(0x22, "COND_EXEC", Opcode::CondExec, 4..=4),
    kind(0x28, "CONTEXT_CONTROL", Opcode::GraphicsState, 2..=2).graphics(),
    kind(0x37, "WRITE_DATA", Opcode::WriteData, 4..=ANY),
    kind(0x3c, "WAIT_REG_MEM", Opcode::WaitRegMem, 6..=6),
    kind(INDIRECT_BUFFER, "INDIRECT_BUFFER", Opcode::IndirectBuffer, 3..=3),
    kind(0x40, "COPY_DATA", Opcode::CopyData, 5..=5),
    kind(0x42, "PFP_SYNC_ME", Opcode::GraphicsState, 1..=1).graphics(),
    kind(0x46, "EVENT_WRITE", Opcode::EventWrite, 1..=3),
    kind(0x49, "RELEASE_MEM", Opcode::ReleaseMem, 7..=7),
    kind(0x50, "DMA_DATA", Opcode::DmaData, 6..=6),
    kind(0x58, "ACQUIRE_MEM", Opcode::AcquireMem, 7..=7).since(Gfx10_1),
    kind(0x58, "ACQUIRE_MEM", Opcode::AcquireMem, 6..=6),
    kind(0x63, "LOAD_SH_REG_INDEX", Opcode::LoadShRegIndex, 4..=4).graphics(),
    kind(0x63, "LOAD_SH_REG_INDEX", Opcode::LoadShRegIndex, 4..=4).since(Gfx10_3),
    kind(0x69, "SET_CONTEXT_REG", Opcode::GraphicsState, 2..=ANY).graphics(),
    kind(0x79, "SET_UCONFIG_REG", Opcode::SetUconfigReg, 2..=ANY),
    kind(0x7a, "SET_UCONFIG_REG_INDEX", Opcode::GraphicsState, 2..=ANY).graphics(),
    kind(0x9b, "SET_SH_REG_INDEX", Opcode::SetShRegIndex, 2..=ANY).since(Gfx10_1),
    kind(0xa7, "DISPATCH_DIRECT_INTERLEAVED", Opcode::DispatchDirect, 4..=4).graphics().since(Gfx12),
    kind(0xa8, "DISPATCH_INDIRECT_INTERLEAVED", Opcode::DispatchIndirect, 2..=2).graphics().since(Gfx12),
    kind(0xb8, "SET_CONTEXT_REG_PAIRS", Opcode::GraphicsState, 2..=ANY).graphics().since(Gfx11),
    kind(0xb9, "SET_CONTEXT_REG_PAIRS_PACKED", Opcode::GraphicsState, 4..=ANY).graphics().since(Gfx11),
    kind(0xba, "SET_SH_REG_PAIRS", Opcode::SetShRegPairs, 2..=ANY).since(Gfx12),
    kind(0xbe, "SET_UCONFIG_REG_PAIRS", Opcode::SetUconfigRegPairs, 2..=ANY).since(Gfx12),
];

pub(super) struct Packet<'a> {
    pub opcode: Opcode,
    pub name: &'static str,
    pub is_predicated: bool,
    /// Its length is one that the opcode allows.
    pub body: &'a [u32],
}

pub(super) fn opcode(header: u32) -> u8 {
    (header >> 8) as u8
}

/// The 64-bit value in the first two of `words`.
pub(super) fn address(words: &[u32]) -> u64 {
    u64::from(words[0]) | u64::from(words[1]) << 32
}

/// The `width` bits of `word` from bit `shift`.
pub(super) fn bits(word: u32, shift: u32, width: u32) -> u32 {
    word >> shift & ((1 << width) - 1)
}

fn body_len(header: u32) -> usize {
    match (opcode(header), bits(header, 16, 14)) {
        (NOP, 0x3fff) => 0,
        (_, count) => count as usize + 1,
    }
}

/// The dwords of the packet that has this header.
pub(crate) fn packet_len(header: u32) -> u64 {
    1 + body_len(header) as u64
}

/// Whether the packet dispatches, or calls a command buffer.
pub(super) fn is_work(header: u32) -> bool {
    [INDIRECT_BUFFER, 0x15, 0x16].contains(&opcode(header))
}

/// Takes one header and its body off the front of `words`, if both are there.
pub(super) fn split<'a>(words: &mut &'a [u32]) -> Option<(u32, &'a [u32])> {
    let (&header, rest) = words.split_first()?;
    let (body, rest) = rest.split_at_checked(body_len(header))?;
    *words = rest;
    Some((header, body))
}

impl<'a> Packet<'a> {
    /// Takes the packet at `address` off the front of `words`, which is not empty.
    pub fn parse(
        words: &mut &'a [u32],
        generation: Generation,
        ring: Ring,
        address: u64,
    ) -> Result<Self, Violation> {
        let header = words[0];
        let kind = Kind::of(header, generation, ring)
            .map_err(|violation| violation.at(&format!("header {header:#010x}"), address))?;
        let body = kind
            .body(words, ring)
            .map_err(|violation| violation.at(kind.name, address))?;
        Ok(Self {
            opcode: kind.opcode,
            name: kind.name,
            is_predicated: header & PREDICATE != 0,
            body,
        })
    }

    /// The offsets and values in a body that is one offset, and values for consecutive registers.
    pub fn run(&self) -> impl Iterator<Item = (u32, u32)> {
        // Bits 31:28 hold the index of `SET_SH_REG_INDEX`.
        (self.body[0] & 0x0fff_ffff..).zip(self.body[1..].iter().copied())
    }

    /// The offsets and values in a body that has them in turn.
    pub fn pairs(&self) -> Result<impl Iterator<Item = (u32, u32)>, Violation> {
        let (pairs, rest) = self.body.as_chunks();
        require!(
            rest.is_empty(),
            "packet-length",
            "the last register has no value"
        );
        Ok(pairs.iter().map(|&[offset, value]| (offset, value)))
    }
}

impl Kind {
    fn of(header: u32, generation: Generation, ring: Ring) -> Result<&'static Self, Violation> {
        require!(
            header >> 30 == 3,
            "packet-header",
            "the packet type is {}, not 3",
            header >> 30
        );
        let number = opcode(header);
        require!(
            (number, body_len(header)) != (INDIRECT_BUFFER, 13),
            "not-simulated",
            "the simulator lacks the packet COND_INDIRECT_BUFFER"
        );
        let mut known = (KINDS.iter().chain(super::absent::PACKETS))
            .filter(|kind| kind.number == number && kind.since <= generation);
        let on_ring = known
            .clone()
            .find(|kind| !kind.graphics_only || ring == Ring::Graphics);
        let kind = on_ring.ok_or_else(|| match known.next() {
            Some(kind) => Violation::new(
                "graphics-packet",
                format!("a compute ring does not know {}", kind.name),
            ),
            None => Violation::new(
                "unknown-packet",
                format!("opcode {number:#04x}, in bits 15:8, is not known on {generation:?}"),
            ),
        })?;
        require!(
            kind.opcode != Opcode::Absent,
            "not-simulated",
            "the simulator lacks {}the packet {}",
            if kind.graphics_only {
                "drawing, and with it "
            } else {
                ""
            },
            kind.name
        );
        Ok(kind)
    }

    fn body<'a>(&self, words: &mut &'a [u32], ring: Ring) -> Result<&'a [u32], Violation> {
        let (header, left) = (words[0], words.len() - 1);
        let allowed = if self.name.contains("PAIRS") {
            RESET_FILTER_CAM
        } else {
            0
        };
        require!(
            header & 0xfc & !allowed == 0,
            "packet-header",
            "bits 7:2 of {header:#010x} are reserved"
        );
        let is_compute = header & SHADER_TYPE_COMPUTE != 0;
        match self.opcode {
            Opcode::ReleaseMem | Opcode::WaitRegMem => {
                require!(
                    !is_compute,
                    "shader-type-bit",
                    "bit 1 of the header must be clear on this packet"
                );
            }
            Opcode::DispatchDirect | Opcode::DispatchIndirect if ring == Ring::Graphics => {
                require!(
                    is_compute,
                    "shader-type-bit",
                    "bit 1 of the header must be set on the graphics ring"
                );
            }
            _ => {}
        }
        let (len, least) = (body_len(header), *self.body.start());
        let or_more = if *self.body.end() > least {
            " or more"
        } else {
            ""
        };
        require!(
            self.body.contains(&len),
            "packet-length",
            "the body has {len} dwords, and needs {least}{or_more}"
        );
        split(words).map(|(_, body)| body).ok_or_else(|| {
            Violation::new(
                "truncated-packet",
                format!("the body has {len} dwords, but the command buffer ends after {left}"),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs GPUDERBY_REFERENCE_DATA"]
    fn every_packet_in_mesas_captures_parses_under_its_name() {
        let data = std::env::var_os("GPUDERBY_REFERENCE_DATA").expect("GPUDERBY_REFERENCE_DATA");
        let mut parsed = 0;
        for file in std::fs::read_dir(std::path::Path::new(&data).join("captures")).unwrap() {
            let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
            let chip = crate::chip::CHIPS
                .iter()
                .find(|chip| text.contains(&format!("({})", chip.name)))
                .unwrap();
            let mut ring = Ring::Graphics;
            for line in text.lines() {
                if let Some(rest) = line.strip_prefix("# IB chunk ip=") {
                    ring = Ring::from_ip_type(rest[..1].parse().unwrap()).unwrap();
                }
                let Some((words, comment)) =
                    line.split_once("  ; ").filter(|_| !line.starts_with('#'))
                else {
                    continue;
                };
                let words: Vec<_> = words
                    .split(' ')
                    .map(|word| u32::from_str_radix(word, 16).unwrap())
                    .collect();
                let mut rest = &words[..];
                let packet = Packet::parse(&mut rest, chip.generation, ring, 0).expect(line);
                assert_eq!(
                    (Some(packet.name), rest.len()),
                    (comment.split([' ', '(']).next(), 0)
                );
                parsed += 1;
            }
        }
        assert!(parsed > 1000);
    }
}
