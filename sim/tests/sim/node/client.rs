//! A client of the node that knows only the bytes of each ioctl.

use std::cell::Cell;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gpuderby_sim::{Inspector, Violation};

pub const CHIPS: [&str; 8] = [
    "gfx900", "gfx90c", "gfx1010", "gfx1030", "gfx1036", "gfx1100", "gfx1151", "gfx1201",
];
/// The other GPUs of the tests' host.
const VARIANTS: &[&str] = &[
    "gfx900,power=input",
    "gfx900,power=none",
    "gfx900,power=sentinel",
    "gfx900,power=sentinel,drm=3.64",
    "gfx1030,live-sensors",
    "gfx1100,drm=3.64",
    "gfx1201,broken-barrier=store",
    "gfx900,load=70,throttle=2..3",
    "gfx1100,null",
    "gfx1036,display",
    "gfx1100,denied",
    "gfx1201,gc=12.5.0",
    "gfx1010,gc=10.1.3",
    "gfx1030,drm=3.42",
    "gfx1010,me-feature=31",
    "gfx1030,me-feature=34",
    "gfx1100,wave-save",
    "gfx1100,full-barriers",
    "gfx1100,user-queues-only",
    "gfx1100,null,fault=killed@2",
];

pub const GEM_CLOSE: u64 = 0x4008_6409;
pub const GEM_CREATE: u64 = 0xc020_6440;
pub const GEM_MMAP: u64 = 0xc008_6441;
pub const CTX: u64 = 0xc010_6442;
pub const CS: u64 = 0xc018_6444;
pub const INFO: u64 = 0x4020_6445;
pub const GEM_VA: u64 = 0x4028_6448;
pub const WAIT_CS: u64 = 0xc020_6449;

pub const GFX: u32 = 0;
pub const COMPUTE: u32 = 1;
pub const GTT: u64 = 2;
pub const VRAM: u64 = 4;
pub const ALWAYS_VALID: u64 = 1 << 6;
pub const READ: u32 = 2;
pub const WRITE: u32 = 4;
pub const EXECUTE: u32 = 8;
pub const RWX: u32 = READ | WRITE | EXECUTE;
pub const FOREVER: u64 = u64::MAX;

pub type Errno = i32;
/// A chunk's id and contents.
pub type Chunk = (u32, Vec<u32>);

/// The index of the GPU with this description.
pub fn gpu(spec: &str) -> usize {
    let host = [&CHIPS[..], VARIANTS].concat();
    gpuderby_sim::activate(&host.join("+")).unwrap();
    host.iter()
        .position(|known| *known == spec)
        .expect("the host has such a GPU")
}

pub fn node_path(spec: &str) -> String {
    format!("/dev/dri/renderD{}", 128 + gpu(spec))
}

pub fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

pub fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// `CLOCK_MONOTONIC` after `delay`.
pub fn deadline(delay: Duration) -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now) };
    (Duration::new(now.tv_sec as u64, now.tv_nsec as u32) + delay).as_nanos() as u64
}

pub fn ioctl<const N: usize>(
    fd: &impl AsRawFd,
    request: u64,
    mut argument: [u64; N],
) -> Result<[u64; N], Errno> {
    assert_eq!(request >> 16 & 0x3fff, 8 * N as u64);
    // SAFETY: the argument has the request's size, and the tests put only live pointers in it.
    match unsafe { libc::ioctl(fd.as_raw_fd(), request, argument.as_mut_ptr()) } {
        0 => Ok(argument),
        _ => Err(std::io::Error::last_os_error().raw_os_error().unwrap()),
    }
}

/// Takes charge of a descriptor that an ioctl has made.
pub fn adopt(fd: u32) -> OwnedFd {
    // SAFETY: the tests pass only new descriptors, each once.
    unsafe { OwnedFd::from_raw_fd(fd as i32) }
}

/// The events that a reader of `fd` is told of.
pub fn poll(fd: &OwnedFd, milliseconds: i32) -> i16 {
    let mut entry = libc::pollfd {
        fd: fd.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: the pointer is to one entry.
    unsafe { libc::poll(&raw mut entry, 1, milliseconds) };
    entry.revents
}

/// A buffer that is mapped for the GPU and the CPU.
pub struct Buffer {
    pub handle: u32,
    pub address: u64,
    words: *mut u32,
    len: usize,
}

impl Buffer {
    /// For the CPU alone.
    pub fn mapped(file: &File, offset: u64, bytes: u64) -> Self {
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: a new mapping at an address of the kernel's choice.
        let start = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                bytes as usize,
                access,
                libc::MAP_SHARED,
                fd,
                offset as i64,
            )
        };
        assert_ne!(start, libc::MAP_FAILED);
        Self {
            handle: 0,
            address: 0,
            words: start.cast(),
            len: bytes as usize / 4,
        }
    }

    /// Stores the 64 bits at a word's index at once.
    pub fn publish(&self, first: usize, value: u64) {
        assert!(first.is_multiple_of(2) && first + 2 <= self.len);
        // SAFETY: the value is inside the mapping, and aligned.
        unsafe { AtomicU64::from_ptr(self.words.add(first).cast()) }.store(value, Ordering::SeqCst);
    }

    pub fn write(&self, first: usize, words: &[u32]) {
        assert!(first + words.len() <= self.len);
        // SAFETY: the range is inside the mapping.
        unsafe { self.words.add(first).copy_from(words.as_ptr(), words.len()) };
    }

    pub fn read(&self, count: usize) -> Vec<u32> {
        assert!(count <= self.len);
        // SAFETY: each word is inside the mapping.
        (0..count)
            .map(|index| unsafe { self.words.add(index).read_volatile() })
            .collect()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and is not used again.
        unsafe { libc::munmap(self.words.cast(), self.len * 4) };
    }
}

pub struct Client {
    pub file: File,
    pub inspector: Inspector,
    pub context: u32,
    pub ring: u32,
    next_address: Cell<u64>,
}

impl Client {
    /// Opens a node. Its jobs stay queued until something waits for them.
    pub fn open(spec: &str) -> Self {
        let file = File::options()
            .read(true)
            .write(true)
            .open(node_path(spec))
            .unwrap();
        let inspector = Inspector::of(&file).unwrap();
        inspector.set_latency(Duration::from_secs(3600));
        let mut client = Self {
            file,
            inspector,
            context: 0,
            ring: COMPUTE,
            next_address: Cell::new(0x12_0000_0000),
        };
        client.new_context();
        client
    }

    pub fn on(self, ring: u32) -> Self {
        Self { ring, ..self }
    }

    /// The first digits of the chip's name: 9, 10, 11 or 12.
    pub fn generation(&self) -> u32 {
        let chip = self.inspector.chip();
        chip[3..chip.len() - 2].parse().unwrap()
    }

    pub fn ioctl<const N: usize>(
        &self,
        request: u64,
        argument: [u64; N],
    ) -> Result<[u64; N], Errno> {
        ioctl(&self.file, request, argument)
    }

    pub fn info<const N: usize>(&self, query: u32, arguments: [u32; 2]) -> Result<[u32; N], Errno> {
        let mut answer = [0; N];
        self.ioctl(
            INFO,
            [
                answer.as_mut_ptr() as u64,
                pair(4 * N as u32, query),
                pair(arguments[0], arguments[1]),
                0,
            ],
        )?;
        Ok(answer)
    }

    pub fn new_context(&mut self) {
        self.context = self.ioctl(CTX, [1, 0]).unwrap()[0] as u32;
    }

    /// The flags of `QUERY_STATE2`.
    pub fn context_state(&self) -> u64 {
        self.ioctl(CTX, [4, self.context.into()]).unwrap()[0]
    }

    pub fn create(&self, bytes: u64, domain: u64, flags: u64) -> Result<u32, Errno> {
        Ok(self.ioctl(GEM_CREATE, [bytes, 0, domain, flags])?[0] as u32)
    }

    pub fn map(&self, handle: u32, flags: u32, address: u64, bytes: u64) -> Result<(), Errno> {
        self.ioctl(GEM_VA, [handle.into(), pair(1, flags), address, 0, bytes])
            .map(drop)
    }

    pub fn unmap(&self, handle: u32, address: u64) -> Result<(), Errno> {
        self.ioctl(GEM_VA, [handle.into(), 2, address, 0, 0])
            .map(drop)
    }

    pub fn close(&self, handle: u32) -> Result<(), Errno> {
        self.ioctl(GEM_CLOSE, [handle.into()]).map(drop)
    }

    /// A buffer with unmapped addresses after it.
    pub fn buffer_with(&self, bytes: u64, domain: u64, flags: u64, page_flags: u32) -> Buffer {
        let (handle, rounded) = (
            self.create(bytes, domain, flags).unwrap(),
            bytes.next_multiple_of(4096),
        );
        let address = self
            .next_address
            .replace(self.next_address.get() + rounded + (1 << 20));
        self.map(handle, page_flags, address, rounded).unwrap();
        let [offset] = self.ioctl(GEM_MMAP, [handle.into()]).unwrap();
        let mut buffer = Buffer::mapped(&self.file, offset, rounded);
        (buffer.handle, buffer.address) = (handle, address);
        buffer
    }

    pub fn buffer(&self, words: &[u32]) -> Buffer {
        let buffer = self.buffer_with(4 * words.len() as u64, GTT, ALWAYS_VALID, RWX);
        buffer.write(0, words);
        buffer
    }

    /// A command buffer with `words` and padding, and the chunk that names it.
    pub fn ib(&self, words: &[u32]) -> (Buffer, Chunk) {
        let mut padded = words.to_vec();
        padded.resize(words.len().next_multiple_of(8).max(8), 0xffff_1000);
        let buffer = self.buffer(&padded);
        let [low, high] = halves(buffer.address);
        (
            buffer,
            (
                1,
                vec![0, 0, low, high, 4 * padded.len() as u32, self.ring, 0, 0],
            ),
        )
    }

    pub fn submit_chunks(&self, chunks: &[Chunk]) -> Result<u64, Errno> {
        let headers: Vec<_> = chunks
            .iter()
            .map(|(id, data)| [pair(*id, data.len() as u32), data.as_ptr() as u64])
            .collect();
        let pointers: Vec<_> = headers
            .iter()
            .map(|header| header.as_ptr() as u64)
            .collect();
        Ok(self.ioctl(
            CS,
            [
                self.context.into(),
                chunks.len() as u64,
                pointers.as_ptr() as u64,
            ],
        )?[0])
    }

    pub fn submit(&self, words: &[u32]) -> Result<u64, Errno> {
        self.submit_chunks(&[self.ib(words).1])
    }

    /// Whether the job finished by the deadline.
    pub fn wait(&self, sequence: u64, deadline: u64) -> Result<bool, Errno> {
        Ok(self.ioctl(
            WAIT_CS,
            [sequence, deadline, self.ring.into(), pair(0, self.context)],
        )?[0]
            == 0)
    }

    /// Waits for the latest job. A broken rule must fail it as a reset would.
    pub fn finish(&self) -> Result<(), Violation> {
        let result = self.wait(u64::MAX, deadline(Duration::from_secs(60)));
        let violation = self.inspector.violations().pop();
        assert_eq!(
            result,
            if violation.is_some() {
                Err(libc::ETIME)
            } else {
                Ok(true)
            },
            "{violation:?}"
        );
        violation.map_or(Ok(()), Err)
    }

    pub fn run(&self, words: &[u32]) -> Result<(), Violation> {
        self.submit(words).unwrap();
        self.finish()
    }
}

/// Asserts that `rule` was broken, with a message that holds `mention`.
#[track_caller]
pub fn assert_breaks(result: Result<(), Violation>, rule: &str, mention: &str) {
    let message = result.expect_err("the mistake went unnoticed").to_string();
    assert!(
        message.starts_with(&format!("{rule}: ")) && message.contains(mention),
        "{message}"
    );
}
