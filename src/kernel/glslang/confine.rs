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

// The first byte of a reply. Anything else is what the child printed as it crashed.
const PRODUCT: u8 = 0;
const LOG: u8 = 1;
const OUT_OF_MEMORY: u8 = 2;

type Outcome = Result<Vec<u8>, String>;

unsafe extern "C" {
    #[link_name = "_ZSt15set_new_handlerPFvvE"]
    fn set_new_handler(handler: extern "C" fn()) -> Option<extern "C" fn()>;
}

/// What `work` gives in a child, or which limit it passed. `quiet` is dropped once the child exists:
/// until then it must keep other threads from holding any lock that `work` takes.
pub fn run<Guard>(
    limits: Limits,
    quiet: impl FnOnce() -> Guard + Send,
    work: impl FnOnce() -> Outcome + Send,
) -> Outcome {
    // The child runs on the stack of the thread that forks.
    let thread = std::thread::Builder::new().stack_size(limits.stack_mib << 20);
    let outcome = std::thread::scope(|scope| {
        let parent = thread.spawn_scoped(scope, || supervise(limits, quiet, work))?;
        (parent.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    outcome.unwrap_or_else(|why| Err(format!("cannot start a process for the compiler: {why}")))
}

fn supervise<Guard>(
    limits: Limits,
    quiet: impl FnOnce() -> Guard,
    work: impl FnOnce() -> Outcome,
) -> io::Result<Outcome> {
    // The program's handlers must not run in the child, which inherits this thread's mask.
    SigSet::all().thread_block()?;
    let guard = quiet();
    let address_space = mapped_bytes()? + (limits.memory_mib << 20);
    let (reader, writer) = io::pipe()?;
    // SAFETY: the child never returns. It takes only the allocator's locks, which `fork` hands over
    // free, and those that `guard` keeps free.
    let child = match unsafe { fork() }? {
        ForkResult::Child => serve(writer.as_raw_fd(), limits.seconds, address_space, work),
        ForkResult::Parent { child } => child,
    };
    drop((writer, guard));
    let reply = receive(reader);
    let ending = reap(child);
    let (tag, bytes) = reply?;
    let text = || String::from_utf8_lossy(&bytes).into_owned();
    Ok(match tag {
        Some(PRODUCT) => Ok(bytes),
        Some(LOG) => Err(text()),
        _ => Err(cause(limits, tag, &text(), ending)),
    })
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
fn receive(reader: PipeReader) -> io::Result<(Option<u8>, Vec<u8>)> {
    let mut bytes = Vec::new();
    (&reader).take(9).read_to_end(&mut bytes)?;
    let (tag, length) = match bytes[..] {
        [tag @ ..=OUT_OF_MEMORY, ref length @ ..] if length.len() == 8 => {
            let length = bytemuck::pod_read_unaligned(length);
            bytes.clear();
            (Some(tag), length)
        }
        _ => (None, 400),
    };
    let is_whole = reader.take(length).read_to_end(&mut bytes)? as u64 == length;
    Ok((tag.filter(|_| is_whole), bytes))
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
        Some(Signal::SIGXCPU) => format!("compiling it takes over {time}: {growth}"),
        Some(Signal::SIGSEGV) => {
            format!("the compiler crashed, as it does past {stack}: split any very long expression")
        }
        _ if !printed.is_empty() => format!("the compiler crashed: {printed}"),
        Some(signal) => format!("the compiler was ended by {signal}"),
        None => format!("the compiler crashed, or took over {time} or {stack}"),
    }
}

/// The child's whole life.
fn serve(pipe: RawFd, seconds: u64, address_space: u64, work: impl FnOnce() -> Outcome) -> ! {
    // It must not outlive the thread that waits for it, nor leave a core file.
    _ = prctl::set_pdeathsig(Signal::SIGKILL);
    _ = prctl::set_dumpable(false);
    for (resource, wanted) in [
        (Resource::RLIMIT_CPU, seconds),
        (Resource::RLIMIT_AS, address_space),
    ] {
        _ = getrlimit(resource).and_then(|(_, hard)| setrlimit(resource, wanted.min(hard), hard));
    }
    let fatal = [Signal::SIGXCPU, Signal::SIGALRM, Signal::SIGABRT];
    // SAFETY: nothing in the child uses a descriptor or a handler of the parent's again. The calls
    // are raw because the simulator replaces libc's, with ones that take locks.
    unsafe {
        libc::syscall(libc::SYS_dup3, pipe, libc::STDERR_FILENO, 0);
        libc::syscall(libc::SYS_close_range, 0, 1, 0);
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        for each in fatal {
            _ = signal(each, SigHandler::SigDfl);
        }
        libc::alarm(STUCK_SECONDS);
        set_new_handler(out_of_memory);
    }
    _ = SigSet::from_iter(fatal).thread_unblock();
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(product)) => reply(PRODUCT, &product),
        Ok(Err(log)) => reply(LOG, log.as_bytes()),
        Err(_) => reply(LOG, b"the compiler panicked"),
    }
}

extern "C" fn out_of_memory() {
    reply(OUT_OF_MEMORY, &[]);
}

fn reply(tag: u8, bytes: &[u8]) -> ! {
    // SAFETY: the pipe is open there, and is never closed. `io::stderr` would take a lock.
    let mut pipe = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    let mut head = [tag; 9];
    head[1..].copy_from_slice(&(bytes.len() as u64).to_ne_bytes());
    _ = pipe.write_all(&head).and_then(|()| pipe.write_all(bytes));
    // SAFETY: it runs none of the parent's exit handlers.
    unsafe { libc::_exit(0) }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::time::Duration;

    use super::*;

    const SMALL: Limits = Limits {
        seconds: 1,
        memory_mib: 64,
        stack_mib: 1,
    };

    fn refusal(work: fn() -> Outcome) -> String {
        run(SMALL, || (), work).unwrap_err()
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
    fn time_spent_waiting_does_not_count_and_a_long_product_arrives_whole() {
        let slow = || {
            std::thread::sleep(Duration::from_millis(1500));
            Ok(vec![7; 1 << 20])
        };
        assert!(run(SMALL, || (), slow) == Ok(vec![7; 1 << 20]));
    }
}
