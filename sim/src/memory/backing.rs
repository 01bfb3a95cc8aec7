//! The host memory behind buffers, which the client maps too.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::PAGE;
use crate::shader::{Part, lanes_of};

/// The sparse file that holds all buffers of one open node, each at its `mmap` offset.
pub(crate) struct Store {
    file: Arc<File>,
    /// Offsets are never reused, so a forgotten CPU mapping cannot reach a newer buffer.
    next_offset: AtomicU64,
}

impl Store {
    /// `DRM_FILE_PAGE_OFFSET_START`, in bytes.
    const FIRST_OFFSET: u64 = 1 << 32;
    const SIZE: u64 = 1 << 60;

    pub fn new() -> io::Result<Self> {
        // SAFETY: the name is a C string.
        let fd = unsafe { libc::memfd_create(c"gpuderby-sim".as_ptr(), libc::MFD_CLOEXEC) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(fd) };
        file.set_len(Self::SIZE)?;
        Ok(Self {
            file: Arc::new(file),
            next_offset: AtomicU64::new(Self::FIRST_OFFSET),
        })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// `len` bytes of zeros, a whole number of pages.
    pub fn allocate(&self, len: u64) -> io::Result<Backing> {
        let offset = self.next_offset.fetch_add(len + PAGE, Ordering::Relaxed);
        let (protection, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_SHARED | libc::MAP_NORESERVE,
        );
        let fd = self.file.as_raw_fd();
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                len as usize,
                protection,
                flags,
                fd,
                offset as i64,
            )
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Backing {
            start: start.cast(),
            len: len as usize,
            home: Some((Arc::clone(&self.file), offset)),
        })
    }
}

/// The bytes of one buffer. The client may change them at any time, so they are only ever copied.
///
/// Invariant: `start..start + len` stays mapped until `self` is dropped.
pub(crate) struct Backing {
    start: *mut u8,
    len: usize,
    /// The file and offset of a mapping that we own; `None` for the client's own pages.
    home: Option<(Arc<File>, u64)>,
}

// SAFETY: the memory is shared by design, and no reference into it is ever made.
unsafe impl Send for Backing {}
// SAFETY: as for `Send`.
unsafe impl Sync for Backing {}

impl Backing {
    /// Each byte of scrambled memory.
    pub const RUBBISH: u8 = 0xa5;

    /// The client's own pages.
    ///
    /// # Safety
    /// They stay mapped for as long as the result is used.
    pub unsafe fn borrowed(start: *mut u8, len: usize) -> Self {
        Self {
            start,
            len,
            home: None,
        }
    }

    pub fn len(&self) -> u64 {
        self.len as u64
    }

    pub fn host_address(&self) -> u64 {
        self.start.addr() as u64
    }

    /// The offset at which the client maps these bytes.
    pub fn mmap_offset(&self) -> Option<u64> {
        self.home.as_ref().map(|&(_, offset)| offset)
    }

    #[inline]
    fn pointer(&self, offset: u64, len: usize) -> *mut u8 {
        assert!(
            len <= self.len && offset <= (self.len - len) as u64,
            "access outside a buffer"
        );
        self.start.wrapping_add(offset as usize)
    }

    #[inline]
    pub fn read(&self, offset: u64, data: &mut [u8]) {
        // SAFETY: `pointer` checked the range, which is mapped by the invariant and is not `data`.
        unsafe {
            self.pointer(offset, data.len())
                .copy_to_nonoverlapping(data.as_mut_ptr(), data.len())
        };
    }

    /// Hands `take` each lane of `part`, which starts at `offset`, and its bytes.
    #[inline(always)]
    pub fn read_lanes<const BYTES: usize>(
        &self,
        part: &Part,
        offset: u64,
        mut take: impl FnMut(usize, [u8; BYTES]),
    ) {
        let start = self.pointer(offset, part.reach as usize + BYTES);
        let mut read = |lane: usize| {
            let place = start.wrapping_add(part.offsets[lane].min(part.reach) as usize);
            // SAFETY: `pointer` checked the range, which is mapped by the invariant.
            take(lane, unsafe { place.cast::<[u8; BYTES]>().read() });
        };
        match part.lanes {
            u32::MAX => (0..32).for_each(&mut read),
            lanes => lanes_of(lanes).for_each(&mut read),
        }
    }

    #[inline]
    pub fn write(&self, offset: u64, data: &[u8]) {
        // SAFETY: as in `read`.
        unsafe {
            self.pointer(offset, data.len())
                .copy_from_nonoverlapping(data.as_ptr(), data.len())
        };
    }

    /// Writes a fence, so that a client that sees `value` also sees all earlier writes.
    pub fn publish(&self, offset: u64, value: u64) {
        let target = self.pointer(offset, size_of::<u64>()).cast::<u64>();
        if target.is_aligned() {
            // SAFETY: in range, mapped and aligned.
            unsafe { AtomicU64::from_ptr(target) }.store(value, Ordering::Release);
        } else {
            self.write(offset, &value.to_le_bytes());
        }
    }

    fn word(&self, offset: u64) -> &AtomicU64 {
        let place = self.pointer(offset, size_of::<u64>()).cast::<u64>();
        assert!(place.is_aligned(), "a misaligned word");
        // SAFETY: in range, aligned, and mapped while `self` lives. The client may change an atomic.
        unsafe { AtomicU64::from_ptr(place) }
    }

    /// An aligned word. What the client wrote before it is then visible too.
    pub fn load(&self, offset: u64) -> u64 {
        self.word(offset).load(Ordering::Acquire)
    }

    pub fn swap(&self, offset: u64, value: u64) -> u64 {
        self.word(offset).swap(value, Ordering::AcqRel)
    }

    pub fn update(&self, offset: u64, change: impl Fn(u64) -> u64) {
        let changed = |old| Some(change(old));
        _ = (self.word(offset)).fetch_update(Ordering::AcqRel, Ordering::Acquire, changed);
    }

    /// Fills the buffer with what uncleared or lost VRAM holds here.
    pub fn scramble(&self) {
        // SAFETY: the whole range is mapped by the invariant.
        unsafe { self.start.write_bytes(Self::RUBBISH, self.len) };
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        if let Some((file, offset)) = &self.home {
            // SAFETY: we made this mapping, and nothing uses it any more.
            unsafe { libc::munmap(self.start.cast(), self.len) };
            let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: the call takes no pointer, and frees only this buffer's part of the file.
            unsafe { libc::fallocate(file.as_raw_fd(), mode, *offset as i64, self.len as i64) };
        }
    }
}
