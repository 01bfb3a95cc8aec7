//! The ioctls of amdgpu, with the checks and error codes of Linux 6.12.
//!
//! Everything but fences and syncobjs belongs to one open file: unlike on a real GPU, one client's
//! reset or memory use does not harm another.

mod absent;
mod context;
mod descriptor;
mod fence;
mod gem;
mod info;
pub(crate) mod kfd;
mod queue;
mod submit;
mod syncobj;
mod table;
mod uapi;
#[allow(unsafe_code)]
mod user;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::board::Board;
use crate::fault::Faults;
use crate::memory::{AddressSpace, Buffer, Store};
use crate::spec::Gpu;
use crate::{BufferState, Counters, DispatchState, Fault, Violation};
use context::Context;
pub(crate) use descriptor::sync_file_ioctl;
use queue::Queue;
use syncobj::Syncobj;
use table::Table;
pub(crate) use user::Argument;

/// A positive error number.
type Errno = i32;
type Guard<'a> = MutexGuard<'a, State>;
type Handler = fn(&Arc<File>, Guard<'_>, &Argument) -> Result<(), Errno>;

/// Each ioctl's number, name and handler.
const IOCTLS: &[(u8, &str, Handler)] = &[
    (0x44, "CS", submit::submit),
    (0x49, "WAIT_CS", context::wait),
    (0x00, "VERSION", info::version),
    (0x05, "GET_CLIENT", info::client),
    (0x09, "GEM_CLOSE", gem::close),
    (0x0c, "GET_CAP", info::capability),
    (0x40, "GEM_CREATE", gem::create),
    (0x41, "GEM_MMAP", gem::mmap_offset),
    (0x42, "CTX", context::control),
    (0x43, "BO_LIST", submit::buffer_list),
    (0x45, "INFO", info::query),
    (0x46, "GEM_METADATA", gem::metadata),
    (0x47, "GEM_WAIT_IDLE", gem::wait_idle),
    (0x48, "GEM_VA", gem::map),
    (0x51, "GEM_USERPTR", gem::from_user_pages),
    (0x52, "WAIT_FENCES", context::wait_for_several),
    (0x54, "FENCE_TO_HANDLE", descriptor::fence_to_handle),
    (0xbf, "SYNCOBJ_CREATE", syncobj::create),
    (0xc0, "SYNCOBJ_DESTROY", syncobj::destroy),
    (0xc1, "SYNCOBJ_HANDLE_TO_FD", descriptor::handle_to_fd),
    (0xc2, "SYNCOBJ_FD_TO_HANDLE", descriptor::fd_to_handle),
    (0xc3, "SYNCOBJ_WAIT", syncobj::wait),
    (0xc4, "SYNCOBJ_RESET", syncobj::reset),
    (0xc5, "SYNCOBJ_SIGNAL", syncobj::signal),
    (0xca, "SYNCOBJ_TIMELINE_WAIT", syncobj::timeline_wait),
    (0xcb, "SYNCOBJ_QUERY", syncobj::query),
    (0xcc, "SYNCOBJ_TRANSFER", syncobj::transfer),
    (0xcd, "SYNCOBJ_TIMELINE_SIGNAL", syncobj::timeline_signal),
];

/// How often a thread looks at a fence or syncobj of another file, which does not wake it.
const SHARED_POLL: Duration = Duration::from_millis(1);

/// How long a poll of a fence may be held up. Linux cannot time a shorter sleep well.
const POLL_PAUSES: Range<Duration> = Duration::from_micros(100)..Duration::from_millis(2);

/// One open file of a node.
pub(crate) struct File {
    pub gpu: Gpu,
    is_render_node: bool,
    board: Arc<Board>,
    pub store: Store,
    state: Mutex<State>,
    changed: Condvar,
}

pub(crate) struct State {
    pub faults: Faults,
    pub queue: Queue,
    pub violations: Vec<Violation>,
    pub last_dispatch: Option<DispatchState>,
    /// The counters of executed work; the rest are filled in on request.
    executed: Counters,
    calls: [u64; IOCTLS.len()],
    /// Those on `/dev/kfd`, if this is the first file that the process has handed over to it.
    kfd_calls: BTreeMap<&'static str, u64>,
    buffers: Table<Arc<Buffer>>,
    /// By the handle of its buffer.
    metadata: HashMap<u32, uapi::GemMetadata>,
    buffer_lists: Table<Vec<Arc<Buffer>>>,
    /// The bytes in use in each `Heap`.
    heap_usage: [u64; 3],
    /// The bytes of the buffers that lie outside the domains that they asked for.
    misplaced_bytes: u64,
    space: AddressSpace,
    /// The addresses that sparse resources have reserved.
    sparse: Vec<Range<u64>>,
    contexts: Table<Context>,
    contexts_made: u32,
    syncobjs: Table<Syncobj>,
    /// Whether another file may signal one of them.
    shares_syncobjs: bool,
    /// The context that has fixed the clocks, and the level that it chose.
    stable_clocks: Option<(u32, u32)>,
    /// How often the shader clock's sensor was read.
    clock_readings: u64,
    resets: u32,
    vram_losses: u32,
    /// The address of the latest page fault, and the time from which the kernel knows of it.
    page_fault: Option<(u64, Instant)>,
    /// Threads blocked on `File::changed`. Waking none would still cost a system call.
    sleepers: usize,
}

fn ensure(condition: bool, errno: Errno) -> Result<(), Errno> {
    if condition { Ok(()) } else { Err(errno) }
}

impl File {
    pub fn new(gpu: Gpu, is_render_node: bool, board: Arc<Board>, store: Store) -> Self {
        let state = State {
            faults: gpu.faults.clone(),
            queue: Queue::new(&gpu),
            violations: Vec::new(),
            last_dispatch: None,
            executed: Counters::default(),
            calls: [0; IOCTLS.len()],
            kfd_calls: BTreeMap::new(),
            buffers: Table::default(),
            metadata: HashMap::new(),
            buffer_lists: Table::default(),
            heap_usage: [0; 3],
            misplaced_bytes: 0,
            space: AddressSpace::default(),
            sparse: Vec::new(),
            contexts: Table::default(),
            contexts_made: 0,
            syncobjs: Table::default(),
            shares_syncobjs: false,
            stable_clocks: None,
            clock_readings: 0,
            resets: 0,
            vram_losses: 0,
            page_fault: None,
            sleepers: 0,
        };
        Self {
            gpu,
            is_render_node,
            board,
            store,
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    pub fn ioctl(self: &Arc<Self>, argument: &Argument) -> Result<(), Errno> {
        let result = self.handle(argument);
        if result == Err(libc::ETIME) {
            self.pause_poller();
        }
        if let Some(violation) = argument.take_lack() {
            let mut state = self.lock();
            // A client may try again and again.
            if !state.violations.contains(&violation) {
                violation.report();
                state.violations.push(violation);
            }
        }
        result
    }

    /// Keeps a client that spins on a fence from taking a core from the threads that run its job. The
    /// pause is short beside what that job has taken so far, and ends with it.
    fn pause_poller(&self) {
        let state = self.lock();
        let running = state.queue.running_since.map(|since| since.elapsed() / 16);
        if let Some(pause) = running.filter(|&pause| pause >= POLL_PAUSES.start) {
            drop(self.sleep(state, pause.min(POLL_PAUSES.end)));
        }
    }

    fn handle(self: &Arc<Self>, argument: &Argument) -> Result<(), Errno> {
        let index = IOCTLS
            .iter()
            .position(|&(number, ..)| number == argument.number())
            .ok_or_else(|| absent::refuse(argument, self.is_render_node))?;
        let mut state = self.lock();
        state.calls[index] += 1;
        ensure(!state.strikes(Fault::Interrupted), libc::EINTR)?;
        let (.., handler) = IOCTLS[index];
        handler(self, state, argument)
    }

    /// The resets that the file's contexts can learn of.
    fn resets(&self, state: &State) -> u32 {
        state.resets + self.board.resets.load(Ordering::Relaxed)
    }

    fn count_reset(&self, state: &mut State) {
        match self.gpu.faults.is_empty() {
            true => state.resets += 1,
            false => _ = self.board.resets.fetch_add(1, Ordering::Relaxed),
        }
    }

    /// Abandons queued jobs, once the client has closed the file.
    pub fn release(&self) {
        self.update(|state| state.queue.closed = true);
    }

    pub fn lock(&self) -> Guard<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the state, and lets blocked threads look at it again.
    pub fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.lock();
        change(&mut state);
        self.wake(&state);
    }

    fn wake(&self, state: &State) {
        if state.sleepers > 0 {
            self.changed.notify_all();
        }
    }

    /// Blocks until the state may have changed, for at most `limit`.
    fn sleep<'a>(&self, mut state: Guard<'a>, limit: Duration) -> Guard<'a> {
        state.sleepers += 1;
        (state, _) = self
            .changed
            .wait_timeout(state, limit)
            .unwrap_or_else(PoisonError::into_inner);
        state.sleepers -= 1;
        state
    }

    /// Blocks until `done` or until `deadline`, an absolute time, and says whether `done`. Queued jobs
    /// start at once for a client that blocks, but not for one that polls.
    fn wait_until<'a>(
        &self,
        mut state: Guard<'a>,
        deadline: u64,
        done: impl Fn(&State) -> bool,
    ) -> (Guard<'a>, bool) {
        while !done(&state) {
            let Some(left @ 1..) = deadline.checked_sub(user::monotonic_now()) else {
                return (state, false);
            };
            state.executed.sleeps += 1;
            if state.queue.hurry() {
                self.wake(&state);
            }
            let left = Duration::from_nanos(left);
            let limit = if state.shares_syncobjs {
                SHARED_POLL
            } else {
                left
            };
            state = self.sleep(state, limit.min(left));
        }
        (state, true)
    }
}

impl State {
    /// Whether `fault` was injected and happens now.
    fn strikes(&mut self, fault: Fault) -> bool {
        self.faults
            .take(self.queue.submitted, |injected| injected == fault)
            .is_some()
    }

    pub fn buffers(&self) -> Vec<BufferState> {
        let describe = |buffer: &Arc<Buffer>| BufferState {
            bytes: buffer.requested,
            alignment: buffer.alignment,
            heap: buffer.heap.name(),
        };
        self.buffers.values().map(describe).collect()
    }

    pub fn counters(&self) -> Counters {
        let calls = IOCTLS
            .iter()
            .zip(self.calls)
            .map(|(&(_, name, _), calls)| (name, calls))
            .chain(self.kfd_calls.clone());
        Counters {
            ioctls: calls.filter(|&(_, calls)| calls > 0).collect(),
            submissions: self.queue.submitted + self.executed.submissions,
            jobs_in_flight: self.queue.submitted - self.queue.completed,
            buffers: self.buffers.values().count(),
            mappings: self.space.len(),
            contexts: self.contexts.values().count(),
            syncobjs: self.syncobjs.values().count(),
            ..self.executed
        }
    }
}
