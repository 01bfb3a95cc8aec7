//! From the register state to a launch of waves.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::LazyLock;

use super::packet::{address, bits};
use super::registers::{self as reg, Registers};
use super::sync::aligned;
use super::{Ring, Run, trace};
use crate::Violation;
use crate::finding::journal;
use crate::isa::{Generation, WaveSize};
use crate::memory::{Engine, PageFlags, View};
use crate::shader::{self, Dispatch};
use crate::violation::require;

pub(super) const SHADER_ENABLE: u32 = 1 << 0;
const PARTIAL_GROUPS: u32 = 1 << 1;
pub(super) const FORCE_START_AT_ZERO: u32 = 1 << 2;
const ORDERED_APPEND: u32 = 3 << 3;
pub(super) const THREAD_DIMENSIONS: u32 = 1 << 5;
const ORDER_MODE: u32 = 1 << 6;
const INVALIDATE_VOLATILE: u32 = 3 << 10;
const PING_PONG: u32 = 1 << 12;
const TUNNEL: u32 = 1 << 13;
pub(super) const WAVE32: u32 = 1 << 15;
const NO_PREEMPTION: u32 = 1 << 17;
const INTERLEAVE_2D: u32 = 1 << 18;
/// In `COMPUTE_PGM_RSRC1`.
pub(super) const PRIV: u32 = 1 << 20;

static HOST_CORES: LazyLock<NonZero<usize>> =
    LazyLock::new(|| std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN));

/// The state in which a dispatch was launched.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DispatchState {
    /// `compute` or `gfx`.
    pub ring: &'static str,
    /// The dimensions in the packet.
    pub groups: [u32; 3],
    /// The packet's `COMPUTE_DISPATCH_INITIATOR`.
    pub initiator: u32,
    registers: Registers,
}

impl DispatchState {
    /// The compute registers set in this submission, by Mesa's names such as `COMPUTE_PGM_RSRC2`.
    pub fn registers(&self) -> BTreeMap<&'static str, u32> {
        self.registers.named()
    }
}

impl Run<'_> {
    pub(super) fn set_base(&mut self, body: &[u32]) -> Result<(), Violation> {
        require!(
            body[0] == 1,
            "not-simulated",
            "only the base of indirect dispatches is simulated"
        );
        self.registers.indirect_base = Some(address(&body[1..]));
        Ok(())
    }

    pub(super) fn dispatch_indirect(&mut self, body: &[u32]) -> Result<(), Violation> {
        let source = match (self.job.ring, self.registers.indirect_base) {
            (Ring::Compute, _) => address(body),
            (Ring::Graphics, Some(base)) => base.wrapping_add(body[0].into()),
            (Ring::Graphics, None) => {
                return Err(Violation::new(
                    "unwritten-register",
                    "no SET_BASE came first".into(),
                ));
            }
        };
        let (mut groups, route) = ([0; 3], self.packet_route());
        self.view().read(
            route,
            aligned(source, 4)?,
            bytemuck::cast_slice_mut(&mut groups),
        )?;
        self.dispatch(groups, body[body.len() - 1])
    }

    pub(super) fn dispatch(&mut self, groups: [u32; 3], initiator: u32) -> Result<(), Violation> {
        let state = DispatchState {
            ring: self.job.ring.name(),
            groups,
            initiator,
            registers: self.registers.clone(),
        };
        let ordinal = journal::begin_dispatch();
        trace::dispatch(&state);
        self.outcome.last_dispatch = Some(state);

        self.check_initiator(initiator)?;
        self.check_queue_state(initiator)?;
        let dispatch = self.launch(groups, initiator)?;
        self.check_scratch(&dispatch)?;
        self.kernels
            .check(&self.gpu.chip, &self.memory.space, &dispatch)?;

        let lane = self.lane(Engine::Shaders);
        let mut view = View::begin(&self.memory, self.caches, &self.finished, Some(lane));
        view.set_ordinal(ordinal);
        trace::code(&dispatch, &mut view);
        let portrait = trace::portrait(&dispatch, &mut view);
        let options = shader::Options {
            ordinal,
            budget: (self.job.budget).saturating_sub(self.outcome.shader.wave_instructions),
            threads: self.job.threads.unwrap_or_else(|| *HOST_CORES).get(),
            sample: self.job.sample.map(NonZero::get),
            observer: None,
        };
        let report = self.cores.run(&dispatch, &mut view, &self.memory, options);
        report.findings.iter().for_each(journal::add);
        let counters = report.outcome.map_err(|error| Violation {
            site: Some(Box::new((report.dispatch, report.culprit))),
            ..error.into()
        })?;
        if let Some(finding) = report.findings.first().filter(|_| self.gpu.strict) {
            return Err(Violation::new("strict", finding.to_string()));
        }
        if self.gpu.keeps_loaded_lines {
            self.hazards.check_reuse(&view)?;
        }
        let code_end = view.code_end;
        drop(view);
        self.check_prefetch(&dispatch, code_end)?;
        trace::counts(portrait, counters);
        self.outcome.shader += counters;
        self.outcome.dispatches += 1;
        self.hazards.dispatched();
        Ok(())
    }

    fn check_initiator(&self, initiator: u32) -> Result<(), Violation> {
        require!(
            initiator & SHADER_ENABLE != 0,
            "dispatch-initiator",
            "COMPUTE_SHADER_EN is clear, so no wave would start"
        );
        let mut known =
            SHADER_ENABLE | PARTIAL_GROUPS | FORCE_START_AT_ZERO | THREAD_DIMENSIONS | ORDER_MODE;
        if self.generation() >= Generation::Gfx10_1 {
            known |= TUNNEL | WAVE32;
        }
        if self.generation() >= Generation::Gfx11 {
            known |= NO_PREEMPTION;
        }
        // These change only the order of the groups (Mesa, `si_emit_dispatch_packets`).
        let whole_groups = initiator & (PARTIAL_GROUPS | THREAD_DIMENSIONS) == 0;
        if self.generation() >= Generation::Gfx12 && self.job.ring == Ring::Graphics && whole_groups
        {
            known |= PING_PONG | INTERLEAVE_2D;
        }
        require!(
            initiator & WAVE32 & !known == 0,
            "wave-size",
            "CS_W32_EN is set, but GFX9 has only 64-lane waves"
        );
        require!(
            initiator & (ORDERED_APPEND | INVALIDATE_VOLATILE) == 0,
            "not-simulated",
            "the simulator lacks ordered append, and the invalidation of volatile lines"
        );
        require!(
            initiator & !known == 0,
            "dispatch-initiator",
            "bits {:#x} are reserved",
            initiator & !known
        );
        Ok(())
    }

    /// Checks the registers that say where waves may run, which Mesa sets once a submission.
    fn check_queue_state(&self, initiator: u32) -> Result<(), Violation> {
        // RADV 22.3 never sets this one, and does not tunnel.
        let tunnel = (initiator & TUNNEL != 0).then_some(reg::DISPATCH_TUNNEL);
        let others = [reg::RESOURCE_LIMITS, reg::DISPATCH_INTERLEAVE];
        for offset in others.into_iter().chain(reg::USER_ACCUM).chain(tunnel) {
            self.registers.needed(offset)?;
        }
        let engines = self.gpu.chip.engines.len();
        for (engine, offset) in reg::ENGINE_MASKS.into_iter().take(engines).enumerate() {
            require!(
                self.registers.needed(offset)? != 0,
                "engine-masked-off",
                "the compute-unit mask of shader engine {engine} is 0"
            );
        }
        Ok(())
    }

    fn launch(&self, mut groups: [u32; 3], initiator: u32) -> Result<Dispatch, Violation> {
        let registers = &self.registers;
        let three = |first| {
            Ok::<_, Violation>([
                registers.needed(first)?,
                registers.needed(first + 1)?,
                registers.needed(first + 2)?,
            ])
        };
        let shifted = |low: u32, high: u32| address(&[low, high]) << 8;
        let program = shifted(
            registers.needed(reg::PGM_LO)?,
            registers.needed(reg::PGM_HI)?,
        );
        let mut num_thread = three(reg::NUM_THREAD_X)?;
        if initiator & THREAD_DIMENSIONS != 0 {
            for (count, size) in groups.iter_mut().zip(&mut num_thread) {
                let full = bits(*size, 0, 16).max(1);
                *size = bits(*size, 0, 16) | (count.saturating_sub(1) % full + 1) << 16;
                *count = count.div_ceil(full);
            }
        }
        let rsrc1 = registers.needed(reg::PGM_RSRC1)?;
        require!(
            rsrc1 & PRIV != 0 || !self.gpu.wave_save || self.generation() != Generation::Gfx11,
            "wave-save-hang",
            "GFX11.0 can hang when it saves a wave whose PGM_RSRC1 has PRIV clear"
        );
        let scratch_base = registers
            .get(reg::SCRATCH_BASE_LO)
            .zip(registers.get(reg::SCRATCH_BASE_HI));
        Ok(Dispatch {
            generation: self.generation(),
            program,
            rsrc1,
            rsrc2: registers.needed(reg::PGM_RSRC2)?,
            rsrc3: registers.needed(reg::PGM_RSRC3)?,
            user_data: std::array::from_fn(|index| {
                registers.get(reg::USER_DATA.start + index as u32)
            }),
            num_thread,
            start: if initiator & FORCE_START_AT_ZERO == 0 {
                three(reg::START_X)?
            } else {
                [0; 3]
            },
            groups,
            partial_groups: initiator & (PARTIAL_GROUPS | THREAD_DIMENSIONS) != 0,
            wave_size: if initiator & WAVE32 == 0 {
                WaveSize::Wave64
            } else {
                WaveSize::Wave32
            },
            tmpring_size: registers.get(reg::TMPRING_SIZE),
            scratch_base: scratch_base.map(|(low, high)| shifted(low, high)),
        })
    }

    /// Mesa leaves `TMPRING_SIZE` unset or stale without scratch, so it counts only with it.
    fn check_scratch(&self, dispatch: &Dispatch) -> Result<(), Violation> {
        const SCRATCH_ENABLE: u32 = 1;
        if dispatch.rsrc2 & SCRATCH_ENABLE == 0 {
            return Ok(());
        }
        let ring = self.registers.needed(reg::TMPRING_SIZE)?;
        let (waves, units) = (u64::from(bits(ring, 0, 12)), u64::from(ring >> 12));
        require!(
            waves * units != 0,
            "scratch-ring",
            "the shader uses scratch, but COMPUTE_TMPRING_SIZE gives it none"
        );
        if self.generation() >= Generation::Gfx11 {
            let base = address(&[
                self.registers.needed(reg::SCRATCH_BASE_LO)?,
                self.registers.needed(reg::SCRATCH_BASE_HI)?,
            ]) << 8;
            let len = waves * units * 256 * self.gpu.chip.engines.len() as u64;
            self.memory
                .probe(base, len, PageFlags::WRITEABLE)
                .map_err(|fault| {
                    Violation::new(
                        "scratch-ring",
                        format!(
                            "COMPUTE_TMPRING_SIZE describes {len} bytes at {base:#x}: {}",
                            fault.detail
                        ),
                    )
                })?;
        }
        Ok(())
    }

    /// Instruction prefetch faults like any fetch (Mesa, `ac_align_shader_binary_for_prefetch`).
    fn check_prefetch(&self, dispatch: &Dispatch, code_end: u64) -> Result<(), Violation> {
        let ahead = if self.generation() >= Generation::Gfx10_1 {
            3 * 64
        } else {
            0
        };
        let requested = match self.generation() {
            Generation::Gfx11 | Generation::Gfx11_5 => bits(dispatch.rsrc3, 4, 6),
            Generation::Gfx12 => bits(dispatch.rsrc3, 4, 8),
            _ => 0,
        };
        let len = (code_end + ahead)
            .saturating_sub(dispatch.program)
            .max(128 * u64::from(requested));
        self.memory
            .probe(dispatch.program, len, PageFlags::EXECUTABLE)
            .map_err(|fault| {
                let detail = format!(
                    "the code ends at {code_end:#x}, and prefetch goes on to a {}",
                    fault.detail
                );
                Violation {
                    page_fault: Some(fault.address),
                    ..Violation::new("instruction-prefetch", detail)
                }
            })
    }
}
