//! Runs the compiler in a forked child, under limits. glslang has none, and cannot be interrupted.
//!
//! The child is not a new program, as a library has none to start, and so it inherits glslang's
//! tables of built-in functions, which take a hundred times as long to make as a small shader.
//! This process keeps its signal handlers, its masks and its limits.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};

/// What one compilation may take.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Of processor time, so that a busy host does not count against a shader.
    pub seconds: u64,
    /// Beyond what this process has already.
    pub memory_mib: u64,
    pub stack_mib: usize,
}

/// Ends a child that waits for a lock of a thread that it did not inherit, and so uses no time.
const STUCK_SECONDS: u32 = 600;

/// Of what a child printed as it crashed.
const MAX_PRINTED_BYTES: u64 = 400;

// The first byte of a reply. Anything else is what the child printed as it crashed.
const PRODUCT: u8 = 0;
const LOG: u8 = 1;
const OUT_OF_MEMORY: u8 = 2;

type Outcome = Result<Vec<u8>, String>;

unsafe extern "C" {
    #[link_name = "_ZSt15set_new_handlerPFvvE"]
    fn set_new_handler(handler: extern "C" fn()) -> Option<extern "C" fn()>;
}

/// What `work` gives for each item, in one child and under the limits afresh. The first to pass a
/// limit says which, and is the last. `quiet` is dropped once the child exists: until then it must
/// keep other threads from holding any lock that `work` takes.
pub fn run<Item: Send, Guard>(
    limits: Limits,
    quiet: impl FnOnce() -> Guard + Send,
    items: Vec<Item>,
    work: fn(Item) -> Outcome,
) -> Vec<Outcome> {
    // The child runs on the stack of the thread that forks.
    let thread = std::thread::Builder::new().stack_size(limits.stack_mib << 20);
    let outcomes = std::thread::scope(|scope| {
        let parent = thread.spawn_scoped(scope, || supervise(limits, quiet, items, work))?;
        (parent.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    outcomes.unwrap_or_else(|why| {
        vec![Err(format!(
            "cannot start a process for the compiler: {why}"
        ))]
    })
}

fn supervise<Item, Guard>(
    limits: Limits,
    quiet: impl FnOnce() -> Guard,
    items: Vec<Item>,
    work: fn(Item) -> Outcome,
) -> io::Result<Vec<Outcome>> {
    // The program's handlers must not run in the child, which inherits this thread's mask.
    SigSet::all().thread_block()?;
    let guard = quiet();
    let address_space = mapped_bytes()? + (limits.memory_mib << 20);
    let (reader, writer) = io::pipe()?;
    // SAFETY: the child never returns. It takes only the allocator's locks, which `fork` hands over
    // free, and those that `guard` keeps free.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        isolate(writer.as_raw_fd(), address_space);
        serve(limits.seconds, items, work)
    };
    drop((writer, guard));
    let (mut outcomes, mut last_words) = (Vec::new(), None);
    while outcomes.len() < items.len() && last_words.is_none() {
        match receive(&reader) {
            (Some(PRODUCT), bytes) => outcomes.push(Ok(bytes)),
            (Some(LOG), bytes) => outcomes.push(Err(String::from_utf8_lossy(&bytes).into())),
            other => last_words = Some(other),
        }
    }
    drop(reader);
    let ending = reap(child);
    let cause =
        |(tag, bytes): (_, Vec<u8>)| cause(limits, tag, &String::from_utf8_lossy(&bytes), ending);
    outcomes.extend(last_words.map(cause).map(Err));
    Ok(outcomes)
}

fn mapped_bytes() -> io::Result<u64> {
    let sizes = std::fs::read_to_string("/proc/self/statm")?;
    let pages = sizes
        .split(' ')
        .next()
        .and_then(|it| it.parse::<u64>().ok());
    // SAFETY: it only reads a setting.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    Ok(pages.ok_or(io::ErrorKind::InvalidData)? * page_bytes as u64)
}

/// A whole reply with its tag, or else whatever the child wrote. A reply gives its length, since a
/// child that another thread forks may keep the pipe open.
fn receive(reader: &PipeReader) -> (Option<u8>, Vec<u8>) {
    let read = |length, to: &mut Vec<u8>| {
        reader
            .take(length)
            .read_to_end(to)
            .is_ok_and(|it| it as u64 == length)
    };
    let mut bytes = Vec::new();
    let (tag, length) = match (read(9, &mut bytes), &bytes[..]) {
        (true, &[tag @ ..=OUT_OF_MEMORY, ref length @ ..]) => {
            let length = bytemuck::pod_read_unaligned(length);
            bytes.clear();
            (Some(tag), length)
        }
        _ => (None, MAX_PRINTED_BYTES),
    };
    let is_whole = read(length, &mut bytes);
    (tag.filter(|_| is_whole), bytes)
}

/// The signal that ended it. None is known where the program reaps every child itself.
fn reap(child: Pid) -> Option<Signal> {
    loop {
        match waitpid(child, None) {
            Err(Errno::EINTR) => {}
            Ok(WaitStatus::Signaled(_, signal, _)) => return Some(signal),
            _ => return None,
        }
    }
}

fn cause(limits: Limits, tag: Option<u8>, printed: &str, ending: Option<Signal>) -> String {
    let time = format!("{} s of processor time", limits.seconds);
    let memory = format!("{} MiB of memory", limits.memory_mib);
    let stack = format!("{} MiB of stack", limits.stack_mib);
    let growth = "look for macros that multiply, or for a huge constant array";
    match ending {
        _ if tag == Some(OUT_OF_MEMORY) || printed.starts_with("memory allocation") => {
            format!("compiling it takes over {memory}: {growth}")
        }
        Some(Signal::SIGPROF) => format!("compiling it takes over {time}: {growth}"),
        Some(Signal::SIGSEGV) => {
            format!("the compiler crashed, as it does past {stack}: split any very long expression")
        }
        _ if printed.starts_with(|it: char| !it.is_control()) => {
            format!("the compiler crashed: {printed}")
        }
        Some(signal) => format!("the compiler was ended by {signal}"),
        None => format!("the compiler crashed, or took over {time} or {stack}"),
    }
}

/// Leaves the child with its limit of memory, and nothing of the parent's but the pipe, as stderr.
fn isolate(pipe: RawFd, address_space: u64) {
    // It must not outlive the thread that waits for it, nor leave a core file.
    _ = prctl::set_pdeathsig(Signal::SIGKILL);
    _ = prctl::set_dumpable(false);
    _ = getrlimit(Resource::RLIMIT_AS)
        .and_then(|(soft, hard)| setrlimit(Resource::RLIMIT_AS, address_space.min(soft), hard));
    let fatal = [Signal::SIGPROF, Signal::SIGALRM, Signal::SIGABRT];
    // SAFETY: nothing in the child uses a descriptor or a handler of the parent's again. The calls
    // are raw because the simulator replaces libc's, with ones that take locks.
    unsafe {
        libc::syscall(libc::SYS_dup3, pipe, libc::STDERR_FILENO, 0);
        libc::syscall(libc::SYS_close_range, 0, 1, 0);
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        for each in fatal {
            _ = signal(each, SigHandler::SigDfl);
        }
        set_new_handler(out_of_memory);
    }
    _ = SigSet::from_iter(fatal).thread_unblock();
}

/// The rest of the child's life.
fn serve<Item>(seconds: u64, items: Vec<Item>, work: fn(Item) -> Outcome) -> ! {
    for item in items {
        // SAFETY: all zeros is a valid `itimerval`, which the call only reads.
        unsafe {
            let mut timer: libc::itimerval = std::mem::zeroed();
            timer.it_value.tv_sec = seconds as _;
            libc::syscall(
                libc::SYS_setitimer,
                libc::ITIMER_PROF,
                &raw const timer,
                0usize,
            );
            libc::alarm(STUCK_SECONDS);
        }
        match catch_unwind(AssertUnwindSafe(|| work(item))) {
            Ok(Ok(product)) => reply(PRODUCT, &product),
            Ok(Err(log)) => reply(LOG, log.as_bytes()),
            Err(_) => break,
        }
    }
    exit()
}

extern "C" fn out_of_memory() {
    reply(OUT_OF_MEMORY, &[]);
    exit()
}

fn reply(tag: u8, bytes: &[u8]) {
    // SAFETY: the pipe is open there, and is never closed. `io::stderr` would take a lock.
    let mut pipe = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    let mut head = [tag; 9];
    head[1..].copy_from_slice(&(bytes.len() as u64).to_ne_bytes());
    if pipe
        .write_all(&head)
        .and_then(|()| pipe.write_all(bytes))
        .is_err()
    {
        exit()
    }
}

fn exit() -> ! {
    // SAFETY: it runs none of the parent's exit handlers.
    unsafe { libc::_exit(0) }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::time::Duration;

    use nix::time::{ClockId, clock_gettime};

    use super::*;

    const SMALL: Limits = Limits {
        seconds: 1,
        memory_mib: 64,
        stack_mib: 1,
    };

    fn refusal(work: fn() -> Outcome) -> String {
        let items = vec![|| Ok(vec![1]), work, || Ok(vec![2])];
        match &run(SMALL, || (), items, |work| work())[..] {
            [Ok(_), Err(cause)] => cause.clone(),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn each_limit_is_named_when_it_is_passed() {
        fn recurse(depth: u64) -> u64 {
            black_box(if black_box(true) {
                recurse(depth + 1)
            } else {
                0
            }) + depth
        }
        let spin = || Ok(vec![(0..u64::MAX).map(black_box).count() as u8]);
        assert!(refusal(spin).contains("over 1 s of processor time"));
        assert!(refusal(|| Ok(black_box(vec![1; 1 << 30]))).contains("over 64 MiB of memory"));
        assert!(refusal(|| Ok(vec![recurse(0) as u8])).contains("1 MiB of stack"));
        assert!(refusal(|| std::process::abort()).contains("SIGABRT"));
    }

    #[test]
    fn neither_waiting_nor_earlier_items_count_against_the_time() {
        let work = |(busy, idle)| {
            let used = || Duration::from(clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).unwrap());
            let end = used() + Duration::from_millis(busy);
            while used() < end {}
            std::thread::sleep(Duration::from_millis(idle));
            Ok(vec![7; 1 << 20])
        };
        let outcomes = run(SMALL, || (), vec![(600, 0), (600, 600)], work);
        assert!(outcomes == vec![Ok(vec![7; 1 << 20]); 2]);
    }
}
