//! The command processor: it runs a job's packets, and what the kernel puts around them.

mod absent;
mod aql;
mod code_object;
mod condition;
mod dispatch;
mod job;
mod packet;
mod registers;
mod sync;
pub(crate) mod trace;
mod transfer;
mod user;

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::Instant;

use crate::chip::Chip;
use crate::isa::Generation;
use crate::memory::{
    ADDRESS_MASK, Caches, Coherence, Engine, Finished, JobMemory, Lane, PageFlags, View,
};
use crate::spec::Gpu;
use crate::violation::require;
use crate::{Violation, shader};
pub(crate) use aql::{Fences, Launch};
pub use dispatch::DispatchState;
pub(crate) use job::{Commands, Ib, Job, Ring};
pub(crate) use packet::packet_len;
use packet::{Opcode, Packet};
use registers::Registers;
pub(crate) use user::{Command, QueueState};

/// More command buffers than this in one job can only be a chain that loops.
const MAX_CHAINED: usize = 1 << 16;

/// The GPU's clock, in ticks of the chip's counter. It follows the host's.
pub(crate) fn clock(chip: &Chip) -> u64 {
    /// As after a day's uptime, so that the high half is in use.
    const NANOSECONDS_AT_START: u128 = 86_400_000_000_000;
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    ((NANOSECONDS_AT_START + START.elapsed().as_nanos()) * u128::from(chip.counter_khz) / 1_000_000)
        as u64
}

/// What a job did.
#[derive(Default)]
pub(crate) struct Outcome {
    pub dispatches: u64,
    pub transfers: u64,
    pub shader: shader::Counters,
    pub last_dispatch: Option<DispatchState>,
    pub violation: Option<Violation>,
    /// On a user queue: the ID that came with an interrupt.
    pub interrupt: Option<u32>,
    /// On a user queue: whether the packet has yet to run, as it waits for somebody else.
    pub must_wait: bool,
}

/// A job that has run, but whose end the client may not have seen.
struct Ended {
    number: u64,
    ring: Ring,
    context: u32,
    queue: u32,
    /// The serial of its last work.
    serial: u64,
    /// What its last packet knew to have finished, and what its fence does.
    at_last_packet: Finished,
    at_fence: Finished,
}

/// The state that outlives a job.
pub(crate) struct Processor<'a> {
    gpu: &'a Gpu,
    caches: Coherence,
    cores: shader::Cores,
    ended: VecDeque<Ended>,
    /// The work of the jobs that have left `ended`.
    settled: Finished,
}

impl<'a> Processor<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self {
            gpu,
            caches: Coherence::default(),
            cores: shader::Cores::default(),
            ended: VecDeque::new(),
            settled: Finished::default(),
        }
    }

    pub fn run(&mut self, job: &Job) -> Outcome {
        let finished = self.finished_before(job);
        let mut run = Run {
            gpu: self.gpu,
            job,
            memory: job.memory(self.gpu.chip.generation),
            caches: &mut self.caches,
            cores: &mut self.cores,
            finished,
            registers: Registers::new(self.gpu.chip.generation),
            hazards: sync::Hazards::default(),
            kernels: code_object::Kernels::default(),
            previous: None,
            skips_predicated: false,
            outcome: Outcome::default(),
        };
        run.outcome.violation = run
            .all()
            .err()
            .map(|violation| run.hazards.explain(violation).locate(&run.memory));

        // The kernel's fence waits for the shaders and writes L2 back (`gfx_v*_ring_emit_fence`).
        let at_last_packet = run.finished.clone();
        run.wait_for(Engine::Shaders);
        run.wait_for(Engine::Dma);
        let invalidates =
            self.gpu.chip.generation == Generation::Gfx9 && !job.commands.keeps_caches();
        run.flush(if invalidates {
            Caches::MEMORY | Caches::L2 | Caches::VECTOR
        } else {
            Caches::MEMORY
        });
        let Run {
            finished: at_fence,
            outcome,
            ..
        } = run;
        let Job {
            number,
            ring,
            context,
            ..
        } = *job;
        let serial = self.caches.serial();
        self.ended.push_back(Ended {
            number,
            ring,
            context,
            queue: job.queue(),
            serial,
            at_last_packet,
            at_fence,
        });
        trace::job(outcome.dispatches);
        outcome
    }

    /// The work that is certain to be over when `job` starts. Jobs of one context overlap unless told
    /// otherwise (`amdgpu_ib_schedule`).
    fn finished_before(&mut self, job: &Job) -> Finished {
        while let Some(ended) = self
            .ended
            .pop_front_if(|ended| ended.number <= job.completed_before)
        {
            self.settled.add_all(ended.serial);
        }
        let mut finished = self.settled.clone();
        for ended in self
            .ended
            .iter()
            .filter(|ended| job.waits_for.contains(&ended.number))
        {
            finished.merge(&ended.at_fence);
        }
        if let Some(previous) = self
            .ended
            .iter()
            .rfind(|ended| (ended.ring, ended.queue) == (job.ring, job.queue()))
        {
            finished.merge(if previous.context == job.context {
                &previous.at_last_packet
            } else {
                &previous.at_fence
            });
        }
        finished
    }
}

/// One job on its way through the command processor.
struct Run<'a> {
    gpu: &'a Gpu,
    job: &'a Job,
    memory: JobMemory,
    caches: &'a mut Coherence,
    cores: &'a mut shader::Cores,
    /// The work that the next packet can count on.
    finished: Finished,
    /// Queues are shared, so a job starts with no register written.
    registers: Registers,
    hazards: sync::Hazards,
    kernels: code_object::Kernels,
    /// The opcode and first body dword of the packet before this one.
    previous: Option<(Opcode, u32)>,
    /// Whether `SET_PREDICATION` has turned off the packets whose header asks for it.
    skips_predicated: bool,
    outcome: Outcome,
}

impl Run<'_> {
    fn generation(&self) -> Generation {
        self.gpu.chip.generation
    }

    fn lane(&self, engine: Engine) -> Lane {
        Lane {
            queue: self.job.queue(),
            engine,
        }
    }

    fn wait_for(&mut self, engine: Engine) {
        self.finished.add(self.lane(engine), self.caches.serial());
        self.hazards.waited_for(engine);
    }

    fn flush(&mut self, caches: Caches) {
        self.caches.flush(caches, &self.finished);
        if caches.contains(Caches::MEMORY) {
            self.hazards.wrote_back();
        }
    }

    /// Memory for a packet that the command processor carries out itself.
    fn view(&mut self) -> View<'_> {
        View::begin(&self.memory, self.caches, &self.finished, None)
    }

    fn all(&mut self) -> Result<(), Violation> {
        require!(
            self.job.ring == Ring::Graphics || !self.gpu.chip.compute_ring_is_broken(),
            "broken-compute-ring",
            "gfx1013 can only use its graphics ring"
        );
        if self.job.commands.asks_for_invalidation() {
            self.flush(Caches::all());
        }
        for submitted in &self.job.commands.ibs {
            // Mesa relies on this, for the graphics ring alone (`si_begin_new_gfx_cs`).
            if self.job.ring == Ring::Graphics && self.generation() >= Generation::Gfx10_1 {
                self.flush(Caches::ABOVE_L2);
            }
            let words = self.fetch(submitted.ib)?;
            require!(
                submitted
                    .words
                    .as_ref()
                    .is_none_or(|submitted| *submitted == words),
                "rewritten-in-flight",
                "the command buffer at {:#x} changed after it was submitted",
                submitted.ib.address
            );
            self.chain(submitted.ib.address, words, false)?;
        }
        self.hazards.at_end()
    }

    fn fetch(&self, ib: Ib) -> Result<Vec<u32>, Violation> {
        let Ib {
            address, dwords, ..
        } = ib;
        // The padding is the kernel's demand. ROCr's command buffers have none.
        let is_padded = address.is_multiple_of(32) && dwords.is_multiple_of(8);
        require!(
            (is_padded || self.job.is_on_user_queue && address.is_multiple_of(4)) && dwords > 0,
            "ib-alignment",
            "the command buffer at {address:#x} has {dwords} dwords; it must start on 32 bytes and hold a multiple of 8"
        );
        let mut words = vec![0; dwords as usize];
        let mut next = address & ADDRESS_MASK;
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        while !rest.is_empty() {
            let mapping = self.memory.translate(next, PageFlags::EXECUTABLE);
            let mapping =
                mapping.map_err(|fault| Violation::from(fault).at("command buffer", address))?;
            let (part, later) =
                rest.split_at_mut(rest.len().min((mapping.range.end - next) as usize));
            mapping.buffer.bytes.read(mapping.offset_of(next), part);
            (next, rest) = (mapping.range.end, later);
        }
        Ok(words)
    }

    /// Runs the command buffer `words` from `address`, and those chained to it.
    fn chain(
        &mut self,
        mut address: u64,
        mut words: Vec<u32>,
        called: bool,
    ) -> Result<(), Violation> {
        for _ in 0..MAX_CHAINED {
            let Some(next) = self.packets(address, &words, called)? else {
                return Ok(());
            };
            (address, words) = (next.address, self.fetch(next)?);
        }
        Err(Violation::new(
            "endless-chain",
            format!("the chain of command buffers through {address:#x} does not end"),
        ))
    }

    /// Runs one command buffer, and returns the one that it chains to.
    fn packets(
        &mut self,
        start: u64,
        words: &[u32],
        called: bool,
    ) -> Result<Option<Ib>, Violation> {
        let mut rest = words;
        while !rest.is_empty() {
            let address = start.wrapping_add(4 * (words.len() - rest.len()) as u64);
            let packet = Packet::parse(&mut rest, self.generation(), self.job.ring, address)?;
            let at = |violation: Violation| violation.at(packet.name, address);
            if packet.is_predicated && self.skips_predicated {
                continue;
            }
            if packet.opcode != Opcode::IndirectBuffer {
                self.execute(&packet, &mut rest).map_err(at)?;
            } else if let Some(next) = self
                .indirect_buffer(packet.body, rest.is_empty(), called)
                .map_err(at)?
            {
                return Ok(Some(next));
            }
            // The end of a chained buffer is padded, which does not part two packets.
            if !matches!(packet.opcode, Opcode::Nop | Opcode::IndirectBuffer) {
                self.previous = Some((packet.opcode, packet.body[0]));
            }
        }
        Ok(None)
    }

    fn indirect_buffer_of(&self, body: &[u32]) -> Result<Ib, Violation> {
        const VALID: u32 = 1 << 23;
        require!(
            self.job.ring == Ring::Graphics || body[2] & VALID != 0,
            "packet-field",
            "VALID is clear"
        );
        Ok(Ib {
            address: packet::address(&body[0..]),
            dwords: body[2] & 0xf_ffff,
            flags: 0,
        })
    }

    fn indirect_buffer(
        &mut self,
        body: &[u32],
        is_last: bool,
        called: bool,
    ) -> Result<Option<Ib>, Violation> {
        const CHAIN: u32 = 1 << 20;
        let ib = self.indirect_buffer_of(body)?;
        if body[2] & CHAIN != 0 {
            require!(
                is_last,
                "packet-field",
                "a chaining packet must end its command buffer"
            );
            return Ok(Some(ib));
        }
        require!(
            self.job.ring == Ring::Graphics,
            "graphics-packet",
            "only the graphics ring can call a command buffer and return"
        );
        require!(
            !called,
            "packet-field",
            "a called command buffer cannot call another"
        );
        self.chain(ib.address, self.fetch(ib)?, true).map(|()| None)
    }

    fn execute(&mut self, packet: &Packet<'_>, rest: &mut &[u32]) -> Result<(), Violation> {
        let (body, ring) = (packet.body, self.job.ring);
        match packet.opcode {
            Opcode::Nop | Opcode::IndirectBuffer | Opcode::GraphicsState | Opcode::Absent => Ok(()),
            Opcode::CondExec => self.cond_exec(body, rest),
            Opcode::SetPredication => self.set_predication(body),
            Opcode::LoadShRegIndex => self.load_sh_reg_index(body),
            Opcode::SetShReg | Opcode::SetShRegIndex => {
                self.registers.check_index(ring, packet)?;
                self.registers.set_sh(ring, packet.run())
            }
            Opcode::SetShRegPairs => self.registers.set_sh(ring, packet.pairs()?),
            Opcode::SetUconfigReg => self.registers.check_uconfig(ring, packet.run()),
            Opcode::SetUconfigRegPairs => self.registers.check_uconfig(ring, packet.pairs()?),
            Opcode::SetBase => self.set_base(body),
            Opcode::DispatchDirect => self.dispatch([body[0], body[1], body[2]], body[3]),
            Opcode::DispatchIndirect => self.dispatch_indirect(body),
            Opcode::EventWrite => self.event_write(body),
            Opcode::AcquireMem => self.acquire_mem(body),
            Opcode::ReleaseMem => self.release_mem(body),
            Opcode::WaitRegMem => self.wait_reg_mem(body),
            Opcode::WriteData => self.write_data(body),
            Opcode::CopyData => self.copy_data(body),
            Opcode::DmaData => self.dma_data(body),
        }
    }
}
