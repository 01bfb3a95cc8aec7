//! Loads, stores and atomics, on memory and on LDS.

mod address;
mod atomic;
mod buffer;
mod data;
mod direct;
mod flat;
mod lds;
mod log;
mod route;
mod scratch;

pub(super) use direct::Direct;
pub(super) use flat::execute as flat;
pub(super) use lds::Lds;
pub(super) use log::Log;
pub(super) use route::{Bus, Footprint};

use super::error::{Result, Rule};
use super::hazard::{Judge, Kind};
use super::memory::Map;
use super::part::{Data, lane_bytes};
use super::simd::{ROW, accelerated, lanes_of, row_of};
use super::wave::{Origin, Value, Wave};
use super::{Access, Counters, Port, Span};
use crate::isa::{AtomicOp, Location, MemoryOp, Operand, Operation, Scope, Space, register};
use address::Plan;
use buffer::Descriptor;
use route::{Loaded, Router};

/// A core's side of the memory system.
#[repr(C, align(64))]
pub(super) struct MemoryUnit<'a> {
    /// First, so that no row straddles two of the host's cache lines.
    data: Data,
    router: Router<'a>,
    plan: Plan,
    /// The bytes that the work-group has loaded and stored.
    traffic: Counters,
    /// Where the last lane of the instruction's last part ended.
    end_of_lanes: u64,
}

impl<'a> MemoryUnit<'a> {
    pub(super) fn new(map: &'a dyn Map) -> Self {
        Self {
            router: Router::new(map),
            plan: Plan::default(),
            data: Data::default(),
            traffic: Counters::default(),
            end_of_lanes: 0,
        }
    }

    #[inline(always)]
    pub(super) fn footprint(&mut self) -> &mut Footprint {
        &mut self.router.footprint
    }

    /// Ends a work-group.
    pub(super) fn reset(&mut self) -> (Counters, Footprint) {
        (std::mem::take(&mut self.traffic), self.router.reset())
    }

    #[inline(never)]
    pub(super) fn scalar_load(
        &mut self,
        size: u8,
        operation: &Operation,
        wave: &mut Wave,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<()> {
        let at = &operation.addressing;
        let offset = wave
            .required(&at.scalar_offset, "the address")?
            .wrapping_add_signed(at.offset.into());
        // The hardware ignores the address bits below the element's size.
        let alignment = !(u64::from(size.min(4)) - 1);
        let (base, len) = match at.space {
            Space::ScalarBuffer => {
                let descriptor = Descriptor::read(at, wave, judge.launch.dispatch.generation)?;
                (
                    descriptor.base,
                    descriptor.scalar_bytes_in_range(offset & alignment, size),
                )
            }
            _ => (wave.required(&at.base, "the address")?, size.into()),
        };
        let known = accelerated(
            #[inline(always)]
            || {
                self.plan
                    .make_scalar(base.wrapping_add(offset) & alignment, len);
                self.fetch(access(Port::Scalar, operation), wave, 0, bus, judge)
            },
        )?;
        self.traffic.bytes_loaded += len as u64;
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
        data::extend(&mut self.data[0], size, ty);
        for (index, bits) in (first..first + dwords).zip(self.data[0]) {
            let value = Value::defined_if(bits.into(), known == !0);
            wave.set_scalar(&Operand::scalar(index, 1), value)?;
        }
        Ok(())
    }

    /// Runs a flat, global, scratch or buffer instruction.
    #[inline(never)]
    pub(super) fn execute(
        &mut self,
        op: MemoryOp,
        operation: &Operation,
        wave: &mut Wave,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<()> {
        self.end_of_lanes = 0;
        for half in 0..wave.banks.len() {
            match op {
                _ if wave.exec(half) == 0 => {}
                MemoryOp::Load(size) => accelerated(
                    #[inline(always)]
                    || self.load(size, operation, wave, half, bus, judge),
                )?,
                MemoryOp::Store(size) => accelerated(
                    #[inline(always)]
                    || self.store(size, operation, wave, half, bus, judge),
                )?,
                MemoryOp::Atomic(op) => self.atomic(op, operation, wave, half, bus, judge)?,
                MemoryOp::LoadTransposed(size) => {
                    return self.load_transposed(size, operation, wave, bus, judge);
                }
                MemoryOp::LoadPair { .. }
                | MemoryOp::StorePair { .. }
                | MemoryOp::ExchangePair { .. } => {
                    unreachable!("only LDS has pairs")
                }
            }
        }
        Ok(())
    }

    /// Leaves the planned bytes in `data`, and returns the lanes in which they are defined.
    #[inline(always)]
    fn fetch(
        &mut self,
        access: Access,
        wave: &mut Wave,
        half: usize,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<u32> {
        let mut loaded = Loaded::default();
        self.data = Data::default();
        for part in self.plan.parts() {
            if self.plan.is_private {
                self.router.private(Kind::Read, part, &mut self.data, bus)?;
            } else {
                let event = judge.event(wave, Kind::Read, false, half, part.size);
                let data = Some(&mut self.data);
                (self.router).load((access, &event), part, data, &mut loaded, bus, judge)?;
            }
        }
        Ok(self.learn(loaded, wave, judge))
    }

    /// Returns the lanes that are defined.
    #[inline(always)]
    fn learn(&self, loaded: Loaded, wave: &mut Wave, judge: &mut Judge) -> u32 {
        judge.learn(wave, loaded.news);
        if loaded.doubtful != 0 && !self.router.footprint.is_astray {
            wave.suspect(Origin::LeftOut);
            wave.guesses_left = 0;
            return !loaded.doubtful;
        }
        !0
    }

    #[inline(always)]
    fn fetch_vector(
        &mut self,
        size: u8,
        operation: &Operation,
        wave: &mut Wave,
        half: usize,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<u32> {
        self.plan.make(size, operation, wave, half, judge.launch)?;
        let known = self.fetch(access(Port::Vector, operation), wave, half, bus, judge)?;
        for part in self.plan.parts() {
            let (traffic, bytes) = (&mut self.traffic, part.bytes());
            traffic.bytes_loaded += bytes;
            traffic.vector_bytes_loaded += bytes;
            traffic.wide_bytes_loaded += u64::from(size == 16) * bytes;
            traffic.sector_bytes_loaded += part.sector_bytes(&mut self.end_of_lanes);
        }
        Ok(known)
    }

    #[inline(always)]
    fn load(
        &mut self,
        size: u8,
        operation: &Operation,
        wave: &mut Wave,
        half: usize,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<()> {
        let known = self.fetch_vector(size, operation, wave, half, bus, judge)?;
        for (dword, row) in (0..operation.result.dwords).zip(&mut self.data) {
            data::write_loaded(operation, size, dword, row, known, wave, half);
        }
        Ok(())
    }

    /// In a wave64, the last four of a lane's elements go to the lane 32 above it.
    #[inline(never)]
    fn load_transposed(
        &mut self,
        size: u8,
        operation: &Operation,
        wave: &mut Wave,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<()> {
        if wave.active().count_ones() as usize != ROW * wave.banks.len() {
            return Rule::NotSimulated
                .broken("the simulator lacks a transposing load with inactive lanes");
        }
        let known = match self.fetch_vector(size, operation, wave, 0, bus, judge)? {
            u32::MAX => !0,
            _ => 0,
        };
        let (dwords, element) = (operation.result.dwords, usize::from(size / 8));
        for half in 0..wave.banks.len() {
            for dword in 0..dwords {
                let first = 4 * (half * usize::from(dwords) + usize::from(dword));
                let byte = |lane: usize, at: usize| {
                    lane_bytes(&self.data, lane & !7 | (at / element))
                        [lane % 8 * element + at % element]
                };
                let mut row = row_of(|lane| {
                    u32::from_le_bytes([0, 1, 2, 3].map(|at| byte(lane, first + at)))
                });
                data::write_loaded(operation, size, dword, &mut row, known, wave, half);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn store(
        &mut self,
        size: u8,
        operation: &Operation,
        wave: &Wave,
        half: usize,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<()> {
        self.plan.make(size, operation, wave, half, judge.launch)?;
        let known;
        (self.data, known) = data::read_stored(&operation.sources[1], wave, half);
        let stored = (self.plan.parts().iter()).fold(0, |lanes, part| lanes | part.lanes);
        // Scratch takes spilled registers, whose lanes need not all be defined.
        if !self.plan.is_private && known.iter().any(|known| stored & !known != 0) {
            wave.doubt("the stored value")?;
        }
        for part in self.plan.parts() {
            if self.plan.is_private {
                self.router
                    .private(Kind::Write, part, &mut self.data, bus)?;
            } else {
                let event = judge.event(wave, Kind::Write, false, half, part.size);
                let how = (access(Port::Vector, operation), &event);
                self.router.store(how, part, &self.data, bus, judge)?;
            }
            self.traffic.bytes_stored += part.bytes();
        }
        Ok(())
    }

    /// Lanes take their turns one by one, as several may name the same address.
    #[inline(never)]
    fn atomic(
        &mut self,
        op: AtomicOp,
        operation: &Operation,
        wave: &mut Wave,
        half: usize,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<()> {
        let access = Access {
            port: Port::Vector,
            bypasses_caches: true,
        };
        let size = 4 * operation.sources[1].dwords;
        self.plan.make(size, operation, wave, half, judge.launch)?;
        if self.plan.is_private {
            return Rule::NotSimulated.broken("the simulator lacks atomics on scratch");
        }
        let (mut atomics, mut loaded) = (
            atomic::Row::read(op, operation, wave, half),
            Loaded::default(),
        );
        let parts = || self.plan.parts().iter().filter(|part| part.size == size);
        for part in parts() {
            if part.lanes & !atomics.known != 0 {
                wave.doubt("the atomic's value")?;
            }
            for lane in lanes_of(part.lanes).filter(|_| !self.router.footprint.is_astray) {
                let (system, len) = (&mut *bus.direct()?.system, usize::from(size));
                let (spans, mut bytes) = ([Span::new(part.address(lane), len)], [0; 8]);
                system.load(access, &spans, &mut bytes[..len])?;
                let new = atomics.apply(lane, u64::from_le_bytes(bytes));
                system.store(access, &spans, &new.to_le_bytes()[..len])?;
            }
            self.traffic.bytes_loaded += part.bytes();
            self.traffic.bytes_stored += part.bytes();
        }
        for part in parts() {
            let event = judge.event(wave, atomics.kind(), false, half, size);
            (self.router).load((access, &event), part, None, &mut loaded, bus, judge)?;
        }
        let known = self.learn(loaded, wave, judge);
        atomics.write_back(known, wave, half);
        Ok(())
    }
}

#[inline(always)]
fn access(port: Port, operation: &Operation) -> Access {
    Access {
        port,
        bypasses_caches: operation.addressing.scope == Scope::Device,
    }
}
