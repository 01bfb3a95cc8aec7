//! The sequences that differ by generation and ring: openings, barriers, timestamps and copies.

use super::packets::{self, coher, dma, event, gcr, header, release};
use super::registers as reg;
use super::stream::{Stream, event_word, halves};
use super::{Barrier, Ring};
use crate::chip::Generation::{self, Gfx9, Gfx11, Gfx12};
use crate::quirks::Quirks;

/// Offsets in the work page. `ZPASS_DONE` dumps 16 bytes for each render backend.
const IDLE_FLAG: u64 = 0;
const ZPASS_DUMP: u64 = 256;

/// One ring of one GPU, as far as packets care.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Target {
    pub generation: Generation,
    pub ring: Ring,
    pub quirks: Quirks,
    pub shader_engines: u32,
    pub compute_units_per_array: u32,
    /// The address of a page that workarounds may write.
    pub work_page: u64,
}

/// Which caches to invalidate. Each level includes the ones before it.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Caches {
    /// Scalar ones too: clang reads uniform data from buffers with scalar loads.
    AboveL2,
    /// L2 is written back first.
    L2,
    Instructions,
}

impl Target {
    /// Opens a submission. The kernel neither waits for the job before nor invalidates any cache.
    pub fn begin(&self, stream: &mut Stream) {
        self.take_ring(stream);
        self.wait_for_shaders(stream);
        self.invalidate(stream, Caches::Instructions);
    }

    /// Opens a submission of copies whose memory no unfinished job uses, so that shaders may run on.
    pub fn begin_beside_shaders(&self, stream: &mut Stream) {
        self.take_ring(stream);
        self.invalidate(stream, Caches::L2);
    }

    fn take_ring(&self, stream: &mut Stream) {
        if self.ring == Ring::Gfx {
            // Turns off the loading and the shadowing of registers, which another program may have left on.
            const UPDATE_ENABLES: u32 = 1 << 31;
            stream.packet(packets::CONTEXT_CONTROL, &[UPDATE_ENABLES, UPDATE_ENABLES]);
        }
    }

    /// Sets the registers that no dispatch sets. Queues are shared, so none survives from an earlier job.
    pub fn reset_registers(&self, stream: &mut Stream) {
        /// Threads sent to one shader engine before the next, as radeonsi has it.
        const INTERLEAVE: u32 = 256;
        let units = |engine| {
            if engine < self.shader_engines {
                u32::MAX
            } else {
                0
            }
        };
        // The graphics ring of GFX12 keeps a copy of the interleave (Mesa 25.0.7, `si_compute.c`).
        let is_shadowed = self.generation >= Gfx12 && self.ring == Ring::Gfx;
        if is_shadowed {
            let register = &reg::COMPUTE_DISPATCH_INTERLEAVE;
            stream.set_indexed(register, packets::INTERLEAVE_SHADOW, INTERLEAVE);
        }
        let mut set = |first: &reg::Register, values: &[u32]| {
            if first.span.contains(self.generation) {
                stream.set(first, values);
            }
        };
        // It is not the queue's own, and ROCr leaves it alone.
        if self.ring != Ring::Kfd {
            let delay = if self.generation == Gfx9 { 0 } else { 0x20 };
            set(&reg::CP_COHER_START_DELAY, &[delay]);
        }
        set(&reg::COMPUTE_START_X, &[0; 3]);
        // COMPUTE_TMPRING_SIZE lies between the masks of engines 1 and 2.
        set(
            &reg::COMPUTE_STATIC_THREAD_MGMT_SE0,
            &[units(0), units(1), 0, units(2), units(3)],
        );
        let from_se4 = [units(4), units(5), units(6), units(7), INTERLEAVE];
        set(
            &reg::COMPUTE_STATIC_THREAD_MGMT_SE4,
            &from_se4[..from_se4.len() - usize::from(is_shadowed)],
        );
        set(&reg::COMPUTE_STATIC_THREAD_MGMT_SE8, &[units(8)]);
        set(&reg::COMPUTE_USER_ACCUM_0, &[0; 4]);
        set(&reg::COMPUTE_DISPATCH_TUNNEL, &[0]);
        if self.generation >= Gfx12 {
            set(&reg::COMPUTE_PERFCOUNT_ENABLE, &[0]);
            set(&reg::COMPUTE_DISPATCH_PKT_ADDR_LO, &[0; 2]);
        }
    }

    /// Makes all that earlier dispatches wrote visible to later ones.
    pub fn barrier(&self, stream: &mut Stream, barrier: Barrier) {
        self.wait_for_shaders(stream);
        let caches = match barrier {
            Barrier::Light => Caches::AboveL2,
            Barrier::Full => Caches::L2,
        };
        self.invalidate(stream, caches);
    }

    /// Stores the clock when all earlier dispatches have ended.
    pub fn timestamp_at_end(&self, stream: &mut Stream, address: u64) {
        if self.quirks.end_of_pipe_needs_zpass {
            let [low, high] = halves(self.work_page + ZPASS_DUMP);
            stream.packet(
                packets::EVENT_WRITE,
                &[event_word(event::ZPASS_DONE), low, high],
            );
        }
        stream.release_mem(release::TIMESTAMP, address, 0);
    }

    /// Copies with the command processor's DMA engine, within RADV's limits (`radv_cp_dma.c`).
    pub fn copy(&self, stream: &mut Stream, from: u64, to: u64, bytes: usize) {
        let limit = if self.generation >= Gfx11 {
            32_736
        } else {
            (1 << 26) - 32
        };
        // On GFX12 the engine still bypasses L2, and this selects the cache in front of memory.
        // Mesa 25.0 leaves it out there; later releases always set it (`radv_cs_emit_cp_dma`).
        let route = dma::ADDRESS_THROUGH_L2;
        for done in (0..bytes).step_by(limit) {
            let count = limit.min(bytes - done);
            // The engine runs beside the graphics ring, whose fence would not wait for it. A compute
            // ring always waits, and has no such bit (Mesa 26, `si_emit_cp_dma`).
            let control = dma::SRC_SEL.encode(route)
                | dma::DST_SEL.encode(route)
                | dma::CP_SYNC.when(self.ring == Ring::Gfx && done + count == bytes);
            let ([from_low, from_high], [to_low, to_high]) =
                (halves(from + done as u64), halves(to + done as u64));
            let command = dma::BYTE_COUNT.encode(count as u32);
            stream.packet(
                packets::DMA_DATA,
                &[control, from_low, from_high, to_low, to_high, command],
            );
        }
    }

    pub(super) fn wait_for_shaders(&self, stream: &mut Stream) {
        if self.quirks.partial_flush_returns_early {
            // The flag is lowered first, so the same packets can be replayed.
            let flag = self.work_page + IDLE_FLAG;
            stream.write_data(flag, 0);
            stream.release_mem(release::VALUE_32BIT, flag, 1);
            stream.wait_for_value(flag, 1);
        } else {
            stream.packet(packets::EVENT_WRITE, &[event_word(event::CS_PARTIAL_FLUSH)]);
        }
    }

    fn invalidate(&self, stream: &mut Stream, caches: Caches) {
        const POLL_INTERVAL: u32 = 10;
        // Either size covers all addresses. A compute ring has only 8 bits in the high half, though
        // on GFX9 the kernel and Mesa send it 24 (Mesa 26, `ac_emit_cp_acquire_mem`).
        let is_narrow = self.ring.is_compute() && self.generation > Gfx9;
        let [size_low, size_high] = [u32::MAX, if is_narrow { 0xFF } else { 0x00FF_FFFF }];
        let engine = coher::ENGINE_ME.when(self.ring == Ring::Gfx);
        let (l2, instructions) = (caches >= Caches::L2, caches >= Caches::Instructions);
        if self.generation == Gfx9 {
            let actions = coher::SH_KCACHE_ACTION_ENA.mask()
                | coher::TCL1_ACTION_ENA.mask()
                | coher::TC_ACTION_ENA.when(l2)
                | coher::TC_WB_ACTION_ENA.when(l2)
                | coher::SH_ICACHE_ACTION_ENA.when(instructions);
            let flags = header::SHADER_TYPE.when(self.ring.is_compute());
            stream.packet_with_flags(
                packets::ACQUIRE_MEM,
                flags,
                &[engine | actions, size_low, size_high, 0, 0, POLL_INTERVAL],
            );
        } else {
            let metadata = l2 && self.generation < Gfx12;
            let actions = gcr::GLK_INV.mask()
                | gcr::GLV_INV.mask()
                | gcr::GL1_INV.mask()
                | gcr::GL2_INV.when(l2)
                | gcr::GL2_WB.when(l2)
                | gcr::GLM_INV.when(metadata)
                | gcr::GLM_WB.when(metadata)
                | gcr::GLI_INV.when(instructions);
            stream.packet(
                packets::ACQUIRE_MEM,
                &[engine, size_low, size_high, 0, 0, POLL_INTERVAL, actions],
            );
        }
    }
}
