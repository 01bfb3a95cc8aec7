//! A growing list of packets, and the packets that are the same on every chip.

use std::ops::Range;

use super::packets::event::{EVENT_INDEX, EVENT_TYPE, Event};
use super::packets::{self, data, header, release, wait};
use super::registers::Register;

/// Command buffers are padded to this many dwords, and start on a multiple of [`START_ALIGNMENT`],
/// as Mesa's are. Both meet what any kernel asks for.
const SIZE_ALIGNMENT: usize = 8;
const START_ALIGNMENT: usize = 64;

/// A segment ends once it is this long. The kernel takes 0xFFFFF dwords, which leaves room for the
/// dispatch that crosses the line and for what closes the stream.
const SEGMENT_DWORDS: usize = 0xFF000;

/// Packets, divided into segments that each fit one indirect buffer.
#[derive(Debug, Default)]
pub(crate) struct Stream {
    words: Vec<u32>,
    /// Where each segment after the first begins.
    breaks: Vec<usize>,
}

#[inline]
pub(super) fn header_of(opcode: u32, body_dwords: usize) -> u32 {
    let count = body_dwords
        .checked_sub(1)
        .map_or(header::COUNT.max(), |count| count as u32);
    header::TYPE.encode(3) | header::COUNT.encode(count) | header::OPCODE.encode(opcode)
}

#[inline]
pub(crate) fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}

fn aligned_halves(address: u64, alignment: u64) -> [u32; 2] {
    assert!(
        address.is_multiple_of(alignment),
        "{address:#x} is not aligned to {alignment}"
    );
    halves(address)
}

#[inline]
pub(super) fn event_word((event_type, index): Event) -> u32 {
    EVENT_TYPE.encode(event_type) | EVENT_INDEX.encode(index)
}

impl Stream {
    pub fn with_capacity(dwords: usize) -> Self {
        Self {
            words: Vec::with_capacity(dwords),
            breaks: Vec::new(),
        }
    }

    #[inline]
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    #[cfg(test)]
    pub fn words_mut(&mut self) -> &mut [u32] {
        &mut self.words
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.breaks.clear();
    }

    /// Takes back the end of the last segment.
    pub fn truncate(&mut self, dwords: usize) {
        assert!(dwords >= self.last_segment_start());
        self.words.truncate(dwords);
    }

    #[inline]
    pub fn append(&mut self, other: &Self) {
        self.words.extend_from_slice(&other.words);
    }

    /// Puts `other` in the place of as many words.
    pub fn overwrite(&mut self, start: usize, other: &Self) {
        self.words[start..][..other.words.len()].copy_from_slice(&other.words);
    }

    /// Appends `other` with another word at one of its places.
    #[inline]
    pub fn append_with(&mut self, other: &Self, place: usize, word: u32) {
        let start = self.words.len();
        self.append(other);
        self.words[start + place] = word;
    }

    pub fn segments(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = [0].into_iter().chain(self.breaks.iter().copied());
        let ends = self.breaks.iter().copied().chain([self.words.len()]);
        starts.zip(ends).map(|(start, end)| start..end)
    }

    /// Makes room for one more dispatch, unless that would take more than `max_segments`.
    #[inline]
    pub fn make_room(&mut self, max_segments: usize) -> bool {
        if self.words.len() - self.last_segment_start() < SEGMENT_DWORDS {
            return true;
        }
        if self.breaks.len() + 1 == max_segments {
            return false;
        }
        self.pad_to(START_ALIGNMENT);
        self.breaks.push(self.words.len());
        true
    }

    /// After [`Self::make_room`]: how many dispatches of the length of `one` there is room for.
    pub fn room_for(&self, one: &Self) -> usize {
        let used = self.words.len() - self.last_segment_start();
        (SEGMENT_DWORDS - used).div_ceil(one.words.len())
    }

    #[inline]
    fn last_segment_start(&self) -> usize {
        self.breaks.last().copied().unwrap_or(0)
    }

    /// Finishes the stream.
    pub fn pad(&mut self) {
        self.pad_to(SIZE_ALIGNMENT);
    }

    fn pad_to(&mut self, alignment: usize) {
        let end = self.words.len().next_multiple_of(alignment);
        if let Some(body) = (end - self.words.len()).checked_sub(1) {
            self.words.push(header_of(packets::NOP, body));
            self.words.resize(end, 0);
        }
    }

    #[inline]
    pub(super) fn packet(&mut self, opcode: u32, body: &[u32]) {
        self.packet_with_flags(opcode, 0, body);
    }

    #[inline]
    pub(super) fn packet_with_flags(&mut self, opcode: u32, flags: u32, body: &[u32]) {
        self.words.push(header_of(opcode, body.len()) | flags);
        self.words.extend_from_slice(body);
    }

    /// Writes `first` and the registers that follow it. Its address chooses the packet.
    #[inline]
    pub(super) fn set(&mut self, first: &Register, values: &[u32]) {
        let (opcode, base) = if first.address >= packets::UCONFIG_REG_BASE {
            (packets::SET_UCONFIG_REG, packets::UCONFIG_REG_BASE)
        } else {
            (packets::SET_SH_REG, packets::SH_REG_BASE)
        };
        self.words.extend([
            header_of(opcode, 1 + values.len()),
            (first.address - base) / 4,
        ]);
        // For so few words, a call of `memcpy` costs more.
        for &value in values {
            self.words.push(value);
        }
    }

    /// Writes one SH register, with an `index` that has the firmware do more with the value.
    pub(super) fn set_indexed(&mut self, register: &Register, index: u32, value: u32) {
        let offset = (register.address - packets::SH_REG_BASE) / 4;
        let place = packets::REG_INDEX.encode(index) | offset;
        self.packet(packets::SET_SH_REG_INDEX, &[place, value]);
    }

    /// A NOP that is a whole command buffer.
    pub fn nop(&mut self) {
        self.packet(packets::NOP, &[0; SIZE_ALIGNMENT - 1]);
    }

    /// Stores a value at once, without waiting for shaders.
    pub fn write_data(&mut self, address: u64, value: u32) {
        let [low, high] = aligned_halves(address, 4);
        let control = data::DST_SEL.encode(data::MEMORY) | data::WR_CONFIRM.mask();
        self.packet(packets::WRITE_DATA, &[control, low, high, value]);
    }

    /// Stores the 64-bit clock at once, without waiting for shaders.
    pub fn copy_clock(&mut self, address: u64) {
        let [low, high] = aligned_halves(address, 8);
        let control = data::SRC_SEL.encode(data::TIMESTAMP)
            | data::DST_SEL.encode(data::MEMORY)
            | data::COUNT_SEL.mask()
            | data::WR_CONFIRM.mask();
        self.packet(packets::COPY_DATA, &[control, 0, 0, low, high]);
    }

    /// Stores `value` or the clock, as `source` says, when all earlier work has ended. The queue runs on.
    pub(super) fn release_mem(&mut self, source: u32, address: u64, value: u32) {
        let [low, high] = aligned_halves(address, 8);
        let select = release::INT_SEL.encode(release::AFTER_WRITE_CONFIRM)
            | release::DATA_SEL.encode(source);
        let event = event_word(packets::event::BOTTOM_OF_PIPE_TS);
        self.packet(
            packets::RELEASE_MEM,
            &[event, select, low, high, value, 0, 0],
        );
    }

    /// Stalls the queue until `value` is at `address`.
    pub(super) fn wait_for_value(&mut self, address: u64, value: u32) {
        const POLL_INTERVAL: u32 = 4;
        let [low, high] = aligned_halves(address, 4);
        let control = wait::FUNCTION.encode(wait::EQUAL) | wait::MEM_SPACE.mask();
        self.packet(
            packets::WAIT_REG_MEM,
            &[control, low, high, value, u32::MAX, POLL_INTERVAL],
        );
    }
}
