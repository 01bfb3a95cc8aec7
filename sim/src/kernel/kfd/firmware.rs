//! The thread that watches one GPU's doorbells, and feeds its command processor from their rings.
//!
//! A doorbell is a plain store, so it must be polled. A ring, its pointers and its signals may be the
//! client's own pages, and are touched only under the file's lock, which unmapping them takes too.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use bytemuck::Pod;

use super::queues::Queue;
use super::{DOORBELL_BYTES, Device, Errno, UNWRITTEN, aql};
use crate::cp::{Command, Commands, Job, Processor, QueueState, Ring};
use crate::kernel::queue::unless_it_panics;
use crate::kernel::{Guard, State};
use crate::memory::AddressSpace;
use crate::violation::require;
use crate::{Fault, Violation};

/// How long after its last packet a null device polls with no pause.
const SPIN: Duration = Duration::from_micros(300);
/// The shortest and the longest pause between polls. They grow while nothing comes.
const PAUSES: [Duration; 2] = [Duration::from_micros(20), Duration::from_millis(2)];
/// Keeps the lanes of user queues apart from those of contexts.
const FIRST_CONTEXT: u32 = 1 << 20;

pub(super) fn adopt(device: &Arc<Device>, queue: Arc<Queue>) -> Result<(), Errno> {
    let firmware = device.firmware.get_or_init(|| {
        let ((sender, news), device) = (mpsc::channel(), Arc::clone(device));
        let thread = std::thread::Builder::new().name("gpuderby-sim".into());
        // If there is no thread, nothing receives.
        _ = thread.spawn(move || watch(&device, &news));
        sender
    });
    firmware.send(Some(queue)).or(Err(libc::ENOMEM))
}

impl Device {
    pub(super) fn wake_firmware(&self) {
        self.firmware.get().inspect(|it| _ = it.send(None));
    }
}

/// A queue, and how far it has come.
pub(super) struct Reader {
    pub queue: Arc<Queue>,
    /// In dwords of PM4, or in packets of AQL. Neither wraps around.
    pub read: u64,
    rung: u64,
    pub state: QueueState,
    pub scratch: aql::Scratch,
    context: u32,
    is_hung: bool,
}

fn watch(device: &Device, news: &Receiver<Option<Arc<Queue>>>) {
    let gpu = &device.file.gpu;
    let (mut processor, mut readers) = (Processor::new(gpu), Vec::<Reader>::new());
    let (mut last_work, mut adopted) = (Instant::now(), 0);
    loop {
        readers.retain(|reader| !reader.queue.is_stopped.load(Ordering::Relaxed));
        // All are looked at before any runs: none can know of what another is about to signal.
        (readers.iter_mut()).for_each(|reader| reader.look(device, &mut processor));
        for reader in &mut readers {
            while reader.read < reader.rung && !reader.is_hung {
                match reader.step(device, &mut processor) {
                    Ok(true) => last_work = Instant::now(),
                    Ok(false) => break,
                    // As in Linux, no queue of the process ever runs on this GPU again.
                    Err(page_fault) => {
                        device.events.exception(device.id, page_fault);
                        return news.iter().for_each(drop);
                    }
                }
            }
        }
        let idle = last_work.elapsed();
        let message = if readers.is_empty() {
            news.recv().ok()
        } else if gpu.null && !gpu.lazy_doorbells && idle < SPIN {
            news.try_recv().ok()
        } else {
            news.recv_timeout((idle / 8).clamp(PAUSES[0], PAUSES[1]))
                .ok()
        };
        if let Some(queue) = message.flatten() {
            adopted += 1;
            readers.push(Reader {
                queue,
                read: 0,
                rung: 0,
                state: QueueState::new(&gpu.chip),
                scratch: aql::Scratch::default(),
                context: FIRST_CONTEXT + adopted,
                is_hung: false,
            });
        }
    }
}

pub(super) fn read<T: Pod>(space: &AddressSpace, address: u64) -> Result<T, Violation> {
    space.peek_value(address).ok_or_else(|| unmapped(address))
}

pub(super) fn unmapped(address: u64) -> Violation {
    let detail = format!("the queue refers to {address:#x}, which is not mapped, or not aligned");
    Violation {
        page_fault: Some(address),
        ..Violation::new("unmapped-address", detail)
    }
}

impl Reader {
    fn look(&mut self, device: &Device, processor: &mut Processor<'_>) {
        let rung = match device.pages.load(self.queue.doorbell()) {
            UNWRITTEN => 0,
            // The index of its last packet.
            value => value + u64::from(self.queue.is_aql()),
        };
        if rung > self.rung {
            self.rung = rung;
            processor.catch_up(&mut self.state);
            if device.pages.swap(DOORBELL_BYTES, UNWRITTEN) != UNWRITTEN {
                processor.flush_hdp();
            }
        }
    }

    /// Takes one packet, unless it must wait. Fails with the address of the page fault, if it is one.
    fn step(
        &mut self,
        device: &Device,
        processor: &mut Processor<'_>,
    ) -> Result<bool, Option<u64>> {
        let Some(state) = self.lock(device) else {
            return Ok(false);
        };
        let stepped = match self.queue.is_aql() {
            true => aql::step(self, device, state, processor),
            false => self.step_pm4(device, state, processor),
        };
        stepped.map_err(|failure| match failure {
            Failure::Injected(page_fault) => page_fault,
            Failure::Broken(violation) => {
                let page_fault = violation.page_fault;
                device.file.lock().keep(violation);
                page_fault
            }
        })
    }

    /// None once the queue has been destroyed, and its memory may be gone.
    pub fn lock<'a>(&self, device: &'a Device) -> Option<Guard<'a>> {
        let state = device.file.lock();
        (!self.queue.is_stopped.load(Ordering::Relaxed)).then_some(state)
    }

    fn step_pm4(
        &mut self,
        device: &Device,
        state: Guard<'_>,
        processor: &mut Processor<'_>,
    ) -> Result<bool, Failure> {
        let (address, words) = self.next_packet(&state.space)?;
        if !self.perform(device, state, processor, Command::Pm4(address, &words))? {
            return Ok(false);
        }
        self.read += words.len() as u64;
        let request = &self.queue.request;
        let offset = self.read % u64::from(request.ring_size / 4);
        (self.lock(device)).map(|it| it.space.atomic(request.read_pointer_address, |_| offset));
        Ok(true)
    }

    fn next_packet(&self, space: &AddressSpace) -> Result<(u64, Vec<u32>), Violation> {
        let (request, rung) = (&self.queue.request, self.rung);
        let (size, waiting) = (u64::from(request.ring_size / 4), rung - self.read);
        require!(
            waiting < size,
            "ring-overrun",
            "the doorbell is {waiting} dwords ahead in a ring of {size}"
        );
        // The scheduler reads this whenever it puts the queue back on the GPU.
        let written: u64 = read(space, request.write_pointer_address)?;
        require!(
            written >= rung,
            "write-pointer",
            "the doorbell says {rung}, but the write pointer in memory only {written}"
        );
        let address = |index: u64| request.ring_base_address + (self.read + index) % size * 4;
        let len = crate::cp::packet_len(read(space, address(0))?);
        let words = (0..len.min(waiting)).map(|index| read(space, address(index)));
        Ok((address(0), words.collect::<Result<_, _>>()?))
    }

    /// Has the command processor do something. Says whether it has, or must be asked again.
    pub fn perform(
        &mut self,
        device: &Device,
        mut state: Guard<'_>,
        processor: &mut Processor<'_>,
        command: Command<'_>,
    ) -> Result<bool, Failure> {
        let file = &device.file;
        if command.is_work() {
            let earlier = state.executed.submissions;
            state.executed.submissions += 1;
            match state.faults.take(earlier, Fault::befalls_job) {
                Some(Fault::Hang) => self.is_hung = true,
                Some(Fault::PageFault) => {
                    return Err(Failure::Injected(Some(Fault::PAGE_FAULT_ADDRESS)));
                }
                Some(_) => return Err(Failure::Injected(None)),
                None => {}
            }
            if self.is_hung || file.gpu.null {
                return Ok(!self.is_hung);
            }
        }
        let job = self.job(&state);
        drop(state);
        file.board.job_begins();
        let mut outcome = unless_it_panics(|| processor.perform(&job, &mut self.state, command));
        file.board.job_ends();
        let (violation, interrupt, must_wait) = (
            outcome.violation.take(),
            outcome.interrupt,
            outcome.must_wait,
        );
        file.lock().record(outcome);
        interrupt.inspect(|&id| device.events.interrupt(id));
        violation.map_or(Ok(!must_wait), |it| Err(it.into()))
    }

    fn job(&self, state: &State) -> Job {
        Job {
            number: 0,
            ring: Ring::Compute,
            context: self.context,
            entity: 0,
            completed_before: 0,
            waits_for: Vec::new(),
            budget: state.queue.watchdog,
            sample: state.queue.sample,
            threads: state.queue.threads,
            commands: Commands::capture(&[], &state.space),
            space: state.space.clone(),
            listed: Vec::new(),
            is_on_user_queue: true,
        }
    }
}

/// Why a GPU's queues stop.
pub(super) enum Failure {
    Broken(Violation),
    /// A page fault at an address, or else a reset.
    Injected(Option<u64>),
}

impl From<Violation> for Failure {
    fn from(violation: Violation) -> Self {
        Self::Broken(violation)
    }
}
