//! Events, on which a client sleeps until the GPU interrupts (`kfd_events.c`).

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use libc::{EINVAL, EIO, ENOSPC};

use super::{Argument, Errno, Kfd, UNWRITTEN, ensure, lock, uapi};
use crate::memory::Buffer;

const SIGNAL: u32 = 0;
const HARDWARE_EXCEPTION: u32 = 3;
const DEBUG: u32 = 5;
const MEMORY: u32 = 8;

/// The ID of a signal is also the index of its slot in the event page.
const SIGNAL_IDS: Range<u32> = 1..4096;
const OTHER_IDS: Range<u32> = 1 << 30..1 << 31;
const SLOT_BYTES: u64 = 8;

#[derive(Default)]
pub(super) struct Events {
    all: Mutex<BTreeMap<u32, Event>>,
    changed: Condvar,
    page: OnceLock<Arc<Buffer>>,
}

struct Event {
    kind: u32,
    resets_itself: bool,
    is_set: bool,
    /// Counts from 1 how often it was set.
    age: u64,
    waiters: usize,
    /// The description of its exception.
    data: [u64; 4],
}

impl Event {
    fn set(&mut self) {
        self.is_set = !self.resets_itself || self.waiters == 0;
        self.age += 1;
    }
}

impl Events {
    pub fn has_page(&self, buffer: &Arc<Buffer>) -> bool {
        self.page
            .get()
            .is_some_and(|page| Arc::ptr_eq(page, buffer))
    }

    /// An interrupt sets only those signals whose slot the GPU has written. Its ID saves a search.
    pub fn interrupt(&self, id: u32) {
        let Some(page) = self.page.get() else { return };
        let take = |id: u32| {
            SIGNAL_IDS.contains(&id)
                && page.bytes.swap(SLOT_BYTES * u64::from(id), UNWRITTEN) != UNWRITTEN
        };
        let mut all = lock(&self.all);
        match all.get_mut(&id).filter(|_| take(id)) {
            Some(event) => event.set(),
            None => (all.iter_mut().filter(|(id, _)| take(**id))).for_each(|(_, it)| it.set()),
        }
        self.changed.notify_all();
    }

    /// Tells of a page fault at an address, or else of a reset after a hang.
    pub fn exception(&self, gpu_id: u32, page_fault: Option<u64>) {
        const NOT_PRESENT: u64 = 1;
        // ROCr heeds no other kind of reset, and would wait for ever.
        const MEMORY_LOST: u64 = 1;
        let (kind, data) = match page_fault {
            Some(address) => (MEMORY, [NOT_PRESENT, 0, address, gpu_id.into()]),
            None => (
                HARDWARE_EXCEPTION,
                [0, u64::from(gpu_id) << 32 | MEMORY_LOST, 0, 0],
            ),
        };
        for event in lock(&self.all).values_mut().filter(|it| it.kind == kind) {
            event.data = data;
            event.set();
        }
        self.changed.notify_all();
    }

    fn change_signal(&self, id: u32, change: impl FnOnce(&mut Event)) -> Result<(), Errno> {
        let mut all = lock(&self.all);
        change(
            all.get_mut(&id)
                .filter(|it| it.kind == SIGNAL)
                .ok_or(EINVAL)?,
        );
        self.changed.notify_all();
        Ok(())
    }
}

pub(super) fn create(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    let (mut request, events): (uapi::CreateEvent, _) = (argument.get()?, &kfd.events);
    if request.event_page_offset != 0 {
        let page = kfd.buffer(request.event_page_offset).ok_or(EINVAL)?;
        let slots = vec![UNWRITTEN; SIGNAL_IDS.end as usize];
        ensure(page.bytes.len() >= size_of_val(&slots[..]) as u64, EINVAL)?;
        events.page.set(Arc::clone(&page)).or(Err(EINVAL))?;
        page.bytes.write(0, bytemuck::cast_slice(&slots));
    }
    let is_signal = [SIGNAL, DEBUG].contains(&request.event_type);
    if is_signal && events.page.get().is_none() {
        return Err(argument.lacks("an event page that the kernel allocates"));
    }
    let mut all = lock(&events.all);
    let mut ids = if is_signal { SIGNAL_IDS } else { OTHER_IDS };
    let id = ids.find(|id| !all.contains_key(id)).ok_or(ENOSPC)?;
    let event = Event {
        kind: request.event_type,
        resets_itself: request.auto_reset != 0,
        is_set: false,
        age: 1,
        waiters: 0,
        data: [0; 4],
    };
    all.insert(id, event);
    (request.event_id, request.event_trigger_data) = (id, id);
    // `KFD_MMAP_TYPE_EVENTS`.
    request.event_page_offset = u64::from(is_signal) << 63;
    request.event_slot_index = if is_signal { id } else { 0 };
    argument.set(request)
}

pub(super) fn destroy(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    let removed = lock(&kfd.events.all).remove(&argument.get()?);
    kfd.events.changed.notify_all();
    ensure(removed.is_some(), EINVAL)
}

pub(super) fn set(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    kfd.events.change_signal(argument.get()?, Event::set)
}

pub(super) fn reset(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    (kfd.events).change_signal(argument.get()?, |event| event.is_set = false)
}

/// One event of a wait.
struct Waiter {
    wanted: uapi::EventData,
    /// The event's age when the wait began, or 0 if it counted as set already.
    age: u64,
}

pub(super) fn wait(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    let mut request: uapi::WaitEvents = argument.get()?;
    let wanted = (0..request.num_events).map(|index| argument.read(request.events_ptr, index));
    let wanted: Vec<uapi::EventData> = wanted.collect::<Result<_, _>>()?;
    let limit = match request.timeout {
        u32::MAX => Duration::MAX,
        milliseconds => Duration::from_millis(milliseconds.into()),
    };
    if !limit.is_zero() {
        for device in kfd.acquired() {
            device.file.lock().executed.sleeps += 1;
            device.wake_firmware();
        }
    }

    let (start, mut all) = (Instant::now(), lock(&kfd.events.all));
    ensure(
        wanted.iter().all(|it| all.contains_key(&it.event_id)),
        EINVAL,
    )?;
    let begin = |wanted: uapi::EventData| {
        let event = all.get_mut(&wanted.event_id).expect("it was there");
        let has_aged = event.kind == SIGNAL && ![0, event.age].contains(&wanted.data[0]);
        let age = if event.is_set || has_aged {
            0
        } else {
            event.age
        };
        event.is_set &= !event.resets_itself;
        event.waiters += 1;
        Waiter { wanted, age }
    };
    let waiters = Vec::from_iter(wanted.into_iter().map(begin));
    let is_complete = loop {
        let has_fired = |it: &Waiter| Some(all.get(&it.wanted.event_id)?.age != it.age);
        let Some(fired) = waiters.iter().map(has_fired).collect::<Option<Vec<_>>>() else {
            break Err(EIO);
        };
        let is_complete =
            !fired.contains(&false) || request.wait_for_all == 0 && fired.contains(&true);
        let left = limit.saturating_sub(start.elapsed());
        if is_complete || left.is_zero() {
            break Ok(is_complete);
        }
        (all, _) =
            (kfd.events.changed.wait_timeout(all, left)).unwrap_or_else(PoisonError::into_inner);
    };
    for (index, Waiter { wanted, age }) in (0..).zip(waiters) {
        let Some(event) = all.get_mut(&wanted.event_id) else {
            continue;
        };
        event.waiters = event.waiters.saturating_sub(1);
        let data = match event.kind {
            _ if is_complete != Ok(true) || event.age == age => continue,
            SIGNAL if wanted.data[0] == 0 => continue,
            SIGNAL => [event.age, 0, 0, 0],
            _ => event.data,
        };
        let place = request.events_ptr + index * size_of::<uapi::EventData>() as u64;
        argument.write_bytes(place, bytemuck::bytes_of(&data))?;
    }
    request.wait_result = (!is_complete?).into();
    argument.set(request)
}
