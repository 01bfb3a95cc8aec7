//! The packets that move data. None of them waits for shaders.

use super::packet::{address, bits};
use super::sync::aligned;
use super::{Ring, Run, clock};
use crate::Violation;
use crate::isa::Generation;
use crate::memory::{Engine, PageFlags, Route, View};
use crate::violation::require;

/// The most that Mesa moves with one DMA from GFX11 on (`cp_dma_max_byte_count`).
const MAX_DMA_GFX11: u32 = 32_736;

/// The selections of `WRITE_DATA` and `COPY_DATA` that name memory.
const MEMORY: [u32; 3] = [1, 2, 5];
/// The selection that names a register.
const REGISTER: u32 = 0;
/// The dword addresses of the registers that `SET_SH_REG` reaches.
const SH_REGISTERS: std::ops::Range<u32> = 0x2c00..0x3000;

impl Run<'_> {
    /// On GFX12 the command processor bypasses L2 (Mesa, `cp_sdma_ge_use_system_memory_scope`).
    pub(super) fn packet_route(&self) -> Route {
        if self.generation() >= Generation::Gfx12 {
            Route::PastL2
        } else {
            Route::ThroughL2
        }
    }

    /// The little-endian number of 4 or 8 bytes at `source`.
    pub(super) fn read_value(&mut self, source: u64, len: usize) -> Result<u64, Violation> {
        let (mut value, route) = ([0; 8], self.packet_route());
        (self.view()).read(route, aligned(source, len)?, &mut value[..len])?;
        Ok(u64::from_le_bytes(value))
    }

    /// Sets consecutive registers from the one at the dword address `first`.
    fn write_registers(&mut self, first: u32, values: &[u32]) -> Result<(), Violation> {
        require!(
            SH_REGISTERS.contains(&first),
            "not-simulated",
            "the simulator lacks the register at {:#x}",
            u64::from(first) * 4
        );
        let writes = (first - SH_REGISTERS.start..).zip(values.iter().copied());
        self.registers.set_sh(self.job.ring, writes)
    }

    pub(super) fn load_sh_reg_index(&mut self, body: &[u32]) -> Result<(), Violation> {
        require!(
            bits(body[0], 0, 2) == 0 && body[2] >> 31 == 0,
            "not-simulated",
            "only a load of consecutive registers from a direct address is simulated"
        );
        let (mut values, route) = (vec![0; bits(body[3], 0, 14) as usize], self.packet_route());
        let source = aligned(address(body), 4)?;
        (self.view()).read(route, source, bytemuck::cast_slice_mut(&mut values))?;
        (self.registers).set_sh(self.job.ring, (bits(body[2], 0, 16)..).zip(values))
    }

    pub(super) fn write_data(&mut self, body: &[u32]) -> Result<(), Violation> {
        const ONE_ADDRESS: u32 = 1 << 16;
        let destination = bits(body[0], 8, 4);
        require!(
            (destination == REGISTER || MEMORY.contains(&destination))
                && body[0] & ONE_ADDRESS == 0,
            "not-simulated",
            "only writes to consecutive memory or registers are simulated"
        );
        if destination == REGISTER {
            return self.write_registers(body[1], &body[3..]);
        }
        let (target, data, route) = (
            aligned(address(&body[1..]), 4)?,
            &body[3..],
            self.packet_route(),
        );
        self.view()
            .write(route, target, bytemuck::cast_slice(data))?;
        if data.len() <= 2 {
            self.hazards.wrote_flag(target);
        }
        Ok(())
    }

    pub(super) fn copy_data(&mut self, body: &[u32]) -> Result<(), Violation> {
        const IMMEDIATE: u32 = 5;
        const CLOCK: u32 = 9;
        let (len, route) = (4 << bits(body[0], 16, 1), self.packet_route());
        let source = address(&body[1..]);
        let value = match bits(body[0], 0, 4) {
            1 | 2 => self.read_value(source, len)?,
            IMMEDIATE => source,
            CLOCK => clock(&self.gpu.chip),
            other => {
                return Err(Violation::new(
                    "not-simulated",
                    format!("the simulator lacks source selection {other}"),
                ));
            }
        };
        if bits(body[0], 8, 4) == REGISTER {
            return self.write_registers(body[3], &[value as u32, (value >> 32) as u32][..len / 4]);
        }
        require!(
            MEMORY.contains(&bits(body[0], 8, 4)),
            "not-simulated",
            "only a copy to memory or a register is simulated"
        );
        Ok(self.view().write(
            route,
            aligned(address(&body[3..]), len)?,
            &value.to_le_bytes()[..len],
        )?)
    }

    pub(super) fn dma_data(&mut self, body: &[u32]) -> Result<(), Violation> {
        const CP_SYNC: u32 = 1 << 31;
        let len = bits(body[5], 0, 26);
        require!(
            self.generation() < Generation::Gfx11 || len <= MAX_DMA_GFX11,
            "dma-size",
            "{len} bytes is more than the {MAX_DMA_GFX11} that one DMA moves from GFX11 on"
        );
        require!(
            bits(body[5], 26, 4) == 0,
            "not-simulated",
            "only DMA between consecutive memory is simulated"
        );
        // Mesa waits for the engine with a DMA of no bytes at address 0.
        if len > 0 {
            self.dma(body, len as usize)?;
        }
        // A compute ring has no such bit, and always waits (Mesa 26, `si_emit_cp_dma`).
        if body[0] & CP_SYNC != 0 || self.job.ring == Ring::Compute {
            self.wait_for(Engine::Dma);
        }
        Ok(())
    }

    fn dma(&mut self, body: &[u32], len: usize) -> Result<(), Violation> {
        /// As a source this selects a fill, and as a destination a prefetch.
        const NO_ADDRESS: u32 = 2;
        let (from, to) = (bits(body[0], 29, 2), bits(body[0], 20, 2));
        let (source, target) = (address(&body[1..]), address(&body[3..]));
        require!(
            from != 1 && to != 1,
            "not-simulated",
            "GDS is not simulated"
        );
        if to == NO_ADDRESS {
            return Ok(self.memory.probe(source, len as u64, PageFlags::READABLE)?);
        }
        let [from_route, to_route] = [from, to].map(|selection| {
            if selection == 0 {
                Route::PastL2
            } else {
                self.packet_route()
            }
        });

        self.hazards.is_dirty |= to != 0 && self.generation() < Generation::Gfx12;

        // The engine keeps its own transfers in order.
        let (lane, mut finished) = (self.lane(Engine::Dma), self.finished.clone());
        finished.add(lane, self.caches.serial());
        let mut view = View::begin(&self.memory, self.caches, &finished, Some(lane));
        let mut data = vec![0; len];
        if from == NO_ADDRESS {
            aligned(target, 4)?;
            require!(
                len.is_multiple_of(4),
                "packet-field",
                "a fill of {len} bytes is not whole dwords"
            );
            data.as_chunks_mut().0.fill(body[1].to_le_bytes());
        } else {
            view.read(from_route, source, &mut data)?;
        }
        view.write(to_route, target, &data)?;
        self.hazards.dma_running = Some(target);
        self.outcome.transfers += 1;
        Ok(())
    }
}
