//! Loads, stores and atomics, on memory and on LDS.

mod address;
mod atomic;
mod buffer;
mod data;
mod flat;
mod lds;

pub(super) use flat::execute as flat;
pub(super) use lds::Lds;

use super::error::{Result, Rule};
use super::launch::Launch;
use super::simd::{ROW, lanes_of, row_of};
use super::wave::{Value, Wave};
use super::{Access, Counters, Memory, Port, Span};
use crate::isa::{AtomicOp, Location, MemoryOp, Operand, Operation, Space, register};
use address::Plan;
use buffer::Descriptor;

/// The most that one lane of a vector instruction moves.
const LANE_BYTES: usize = 16;
/// The unit in which coalescing is counted.
const SECTOR: u64 = 32;

/// The cores' side of the memory system.
pub(super) struct MemoryUnit<'a> {
    launch: &'a Launch<'a>,
    system: &'a mut dyn Memory,
    plan: Plan,
    /// The bytes of one instruction, with room to copy a whole lane's worth at the end.
    data: [u8; (2 * ROW + 1) * LANE_BYTES],
    traffic: Counters,
}

impl<'a> MemoryUnit<'a> {
    pub(super) fn new(launch: &'a Launch, system: &'a mut dyn Memory) -> Self {
        Self {
            launch,
            system,
            plan: Plan::default(),
            data: [0; _],
            traffic: Counters::default(),
        }
    }

    pub(super) fn system(&mut self) -> &mut dyn Memory {
        self.system
    }

    /// The bytes loaded and stored so far.
    pub(super) fn traffic(&self) -> Counters {
        self.traffic
    }

    pub(super) fn scalar_load(
        &mut self,
        size: u8,
        operation: &Operation,
        wave: &mut Wave,
    ) -> Result<()> {
        let at = &operation.addressing;
        let offset = wave
            .required(&at.scalar_offset, "the address")?
            .wrapping_add_signed(at.offset.into());
        // The hardware ignores the address bits below the element's size.
        let alignment = !(u64::from(size.min(4)) - 1);
        let (base, len) = match at.space {
            Space::ScalarBuffer => {
                let descriptor = Descriptor::read(at, wave, self.launch.dispatch.generation)?;
                (
                    descriptor.base,
                    descriptor.scalar_bytes_in_range(offset & alignment, size),
                )
            }
            _ => (wave.required(&at.base, "the address")?, size.into()),
        };
        let mut data = [0; 64];
        if len > 0 {
            let access = Access {
                port: Port::Scalar,
                bypasses_caches: at.coherent,
            };
            self.system.load(
                access,
                &[Span::new(base.wrapping_add(offset) & alignment, len)],
                &mut data[..len],
            )?;
            self.traffic.bytes_loaded += len as u64;
        }
        let Operand {
            location: Location::Scalar(first),
            dwords,
            ty,
            ..
        } = operation.result
        else {
            return Ok(());
        };
        let dwords = if first == register::NULL { 0 } else { dwords };
        for (index, bytes) in (first..first + dwords).zip(data.as_chunks().0) {
            let bits = data::extend(u32::from_le_bytes(*bytes), size, ty);
            wave.set_scalar(&Operand::scalar(index, 1), Value::defined(bits.into()))?;
        }
        Ok(())
    }

    /// Runs a flat, global, scratch or buffer instruction.
    pub(super) fn execute(
        &mut self,
        op: MemoryOp,
        operation: &Operation,
        wave: &mut Wave,
    ) -> Result<()> {
        if wave.active() == 0 {
            return Ok(());
        }
        match op {
            MemoryOp::Load(size) => self.load(size, operation, wave),
            MemoryOp::Store(size) => self.store(size, operation, wave),
            MemoryOp::Atomic(op) => self.atomic(op, operation, wave),
            MemoryOp::LoadTransposed(size) => self.load_transposed(size, operation, wave),
            MemoryOp::LoadPair { .. }
            | MemoryOp::StorePair { .. }
            | MemoryOp::ExchangePair { .. } => {
                unreachable!("only LDS has pairs")
            }
        }
    }

    /// Plans a load, and leaves its bytes in `data`.
    #[inline(always)]
    fn fetch(&mut self, size: u8, operation: &Operation, wave: &Wave) -> Result<()> {
        self.plan.make(size, operation, wave, self.launch)?;
        if self.plan.bytes > 0 {
            let access = self.plan.access(operation);
            self.system
                .load(access, &self.plan.spans, &mut self.data[..self.plan.bytes])?;
            let (traffic, bytes) = (&mut self.traffic, self.plan.bytes as u64);
            traffic.bytes_loaded += bytes;
            traffic.vector_bytes_loaded += bytes;
            traffic.wide_bytes_loaded += u64::from(usize::from(size) == LANE_BYTES) * bytes;
            for span in &self.plan.spans {
                traffic.sector_bytes_loaded +=
                    (span.address % SECTOR + span.len as u64).next_multiple_of(SECTOR);
            }
        }
        Ok(())
    }

    fn load(&mut self, size: u8, operation: &Operation, wave: &mut Wave) -> Result<()> {
        self.fetch(size, operation, wave)?;
        for half in 0..wave.banks.len() {
            let places = &self.plan.places[half];
            for dword in 0..operation.result.dwords {
                let mut row = [0; ROW];
                for (bits, place) in row.iter_mut().zip(places) {
                    if 4 * dword < place.len {
                        *bits = data::read_dword(
                            &self.data,
                            usize::from(place.start) + 4 * usize::from(dword),
                        );
                    }
                }
                data::write_loaded(operation, size, dword, &mut row, !0, wave, half);
            }
        }
        Ok(())
    }

    /// In a wave64, the last four of a lane's elements go to the lane 32 above it.
    fn load_transposed(&mut self, size: u8, operation: &Operation, wave: &mut Wave) -> Result<()> {
        if wave.active().count_ones() as usize != ROW * wave.banks.len() {
            return Rule::NotSimulated
                .broken("the simulator lacks a transposing load with inactive lanes");
        }
        wave.with_lanes(u32::MAX.into(), |wave| self.fetch(size, operation, wave))?;
        let (dwords, element) = (operation.result.dwords, usize::from(size / 8));
        for half in 0..wave.banks.len() {
            for dword in 0..dwords {
                let first = 4 * (half * usize::from(dwords) + usize::from(dword));
                let byte = |lane: usize, at: usize| {
                    let source = lane & !7 | (at / element);
                    self.data[source * usize::from(size) + lane % 8 * element + at % element]
                };
                let mut row = row_of(|lane| {
                    u32::from_le_bytes([0, 1, 2, 3].map(|at| byte(lane, first + at)))
                });
                data::write_loaded(operation, size, dword, &mut row, !0, wave, half);
            }
        }
        Ok(())
    }

    fn store(&mut self, size: u8, operation: &Operation, wave: &Wave) -> Result<()> {
        self.plan.make(size, operation, wave, self.launch)?;
        let source = &operation.sources[1];
        for half in 0..wave.banks.len() {
            let (rows, known) = data::read_stored(source, wave, half);
            // Scratch takes spilled registers, whose lanes need not all be defined.
            if !self.plan.is_private && known.iter().any(|known| wave.exec(half) & !known != 0) {
                return wave.undefined("the stored value");
            }
            // In lane order, so that the next lane overwrites what this one has too much.
            for lane in lanes_of(wave.exec(half)) {
                let start = usize::from(self.plan.places[half][lane].start);
                let bytes = rows.each_ref().map(|row| row[lane].to_le_bytes());
                self.data[start..][..LANE_BYTES].copy_from_slice(bytes.as_flattened());
            }
        }
        if self.plan.bytes > 0 {
            let access = self.plan.access(operation);
            self.system
                .store(access, &self.plan.spans, &self.data[..self.plan.bytes])?;
            self.traffic.bytes_stored += self.plan.bytes as u64;
        }
        Ok(())
    }

    /// Lanes take their turns one by one, as several may name the same address.
    fn atomic(&mut self, op: AtomicOp, operation: &Operation, wave: &mut Wave) -> Result<()> {
        let access = Access {
            port: Port::Vector,
            bypasses_caches: true,
        };
        let size = 4 * operation.sources[1].dwords;
        self.plan.make(size, operation, wave, self.launch)?;
        let len = usize::from(size);
        atomic::for_each_lane(op, operation, wave, &mut |half, lane, change| {
            let place = self.plan.places[half][lane];
            if place.len < size {
                return Ok(0);
            }
            let (spans, mut bytes) = ([Span::new(place.address, len)], [0; 8]);
            self.system.load(access, &spans, &mut bytes[..len])?;
            let old = u64::from_le_bytes(bytes);
            self.system
                .store(access, &spans, &change(old).to_le_bytes()[..len])?;
            self.traffic.bytes_loaded += u64::from(size);
            self.traffic.bytes_stored += u64::from(size);
            Ok(old)
        })
    }
}
