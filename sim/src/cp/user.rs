//! The packets of a user queue, which come one at a time with nothing of the kernel's around them.

use super::aql::{Fences, Launch};
use super::code_object::Kernels;
use super::packet::{self, Opcode, Packet, bits};
use super::registers::{self as reg, Registers};
use super::sync::Hazards;
use super::{Job, Outcome, Processor, Run, trace};
use crate::Violation;
use crate::chip::Chip;
use crate::memory::Finished;

/// One packet.
#[derive(Clone, Copy)]
pub(crate) enum Command<'a> {
    /// With its address in the ring.
    Pm4(u64, &'a [u32]),
    Dispatch(Fences, Launch),
    Barrier(Fences),
    /// An `INDIRECT_BUFFER` inside the AQL packet at this address.
    Jump(Fences, u64, [u32; 4]),
}

impl Command<'_> {
    /// Whether it counts as a submission, which a null device skips.
    pub fn is_work(&self) -> bool {
        match self {
            Self::Pm4(_, words) => packet::is_work(words[0]),
            Self::Dispatch(..) => true,
            Self::Barrier(_) | Self::Jump(..) => false,
        }
    }
}

/// What a user queue keeps from one packet to the next.
pub(crate) struct QueueState {
    registers: Registers,
    hazards: Hazards,
    kernels: Kernels,
    finished: Finished,
}

impl QueueState {
    /// The queue has registers of its own. The kernel opens every compute unit to it (`init_mqd`), and
    /// leaves the settings that go with that at zero.
    pub fn new(chip: &Chip) -> Self {
        let mut registers = Registers::new(chip.generation);
        let masks = reg::ENGINE_MASKS.map(|offset| (offset, u32::MAX));
        let zeros = [
            reg::RESOURCE_LIMITS,
            reg::DISPATCH_INTERLEAVE,
            reg::DISPATCH_TUNNEL,
        ];
        let zeros = zeros
            .into_iter()
            .chain(reg::USER_ACCUM)
            .map(|offset| (offset, 0));
        (registers.set_those_present(masks.into_iter().chain(zeros))).expect("valid values");
        Self {
            registers,
            hazards: Hazards::default(),
            kernels: Kernels::default(),
            finished: Finished::default(),
        }
    }
}

impl Processor<'_> {
    /// Lets a queue count on all that has been signalled, since the client may have waited for it.
    pub fn catch_up(&self, queue: &mut QueueState) {
        queue.finished.merge(&self.settled);
        // It may also have loaded other code.
        queue.kernels = Kernels::default();
    }

    /// Makes what the CPU has written through the BAR visible.
    pub fn flush_hdp(&mut self) {
        self.caches.flush_hdp();
    }

    pub fn perform(&mut self, job: &Job, queue: &mut QueueState, command: Command<'_>) -> Outcome {
        let mut memory = job.memory(self.gpu.chip.generation);
        // ROCr keeps its writes in order in other ways, which leave no trace.
        memory.needs_hdp_flush = matches!(command, Command::Pm4(..)) && !self.gpu.chip.apu;
        let mut run = Run {
            gpu: self.gpu,
            job,
            memory,
            caches: &mut self.caches,
            cores: &mut self.cores,
            finished: std::mem::take(&mut queue.finished),
            registers: queue.registers.clone(),
            hazards: std::mem::take(&mut queue.hazards),
            kernels: std::mem::take(&mut queue.kernels),
            previous: None,
            skips_predicated: false,
            outcome: Outcome::default(),
        };
        let signalled = match command {
            Command::Pm4(address, words) => run.ring_packet(address, words),
            Command::Dispatch(fences, launch) => {
                run.fenced(fences, true, |run| run.launch_aql(&launch))
            }
            Command::Barrier(fences) => run.fenced(fences, false, |_| Ok(())),
            Command::Jump(fences, address, words) => run.fenced(fences, false, |run| {
                run.ring_packet(address, &words).map(drop)
            }),
        };
        match signalled {
            Ok(signalled) => self.settled.merge(&signalled),
            Err(violation) => {
                run.outcome.violation = Some(run.hazards.explain(violation).locate(&run.memory));
            }
        }
        if command.is_work() {
            trace::job(run.outcome.dispatches);
        }
        *queue = QueueState {
            registers: run.registers,
            hazards: run.hazards,
            kernels: run.kernels,
            finished: run.finished,
        };
        run.outcome
    }
}

impl Run<'_> {
    /// Runs a packet of the ring itself, and gives the work whose end it tells the client of.
    fn ring_packet(&mut self, address: u64, mut words: &[u32]) -> Result<Finished, Violation> {
        let packet = Packet::parse(&mut words, self.generation(), self.job.ring, address)?;
        let (body, nothing) = (packet.body, |()| Finished::default());
        let done = match packet.opcode {
            Opcode::IndirectBuffer => self.call_from_ring(body).map(nothing),
            Opcode::ReleaseMem => self.release_mem(body).and_then(|()| self.announce(body)),
            // The kernel's way of flushing HDP: it writes one register, and waits on another.
            Opcode::WaitRegMem if bits(body[0], 4, 4) == 0b100 => {
                self.caches.flush_hdp();
                Ok(Finished::default())
            }
            _ => self.execute(&packet, &mut words).map(nothing),
        };
        match done {
            // The client, or another queue, may yet end it.
            Err(violation)
                if packet.opcode == Opcode::WaitRegMem && violation.rule == "endless-wait" =>
            {
                self.outcome.must_wait = true;
                Ok(Finished::default())
            }
            done => done.map_err(|violation| violation.at(packet.name, address)),
        }
    }

    fn call_from_ring(&mut self, body: &[u32]) -> Result<(), Violation> {
        let ib = self.indirect_buffer_of(body)?;
        self.chain(ib.address, self.fetch(ib)?, true)
    }
}
