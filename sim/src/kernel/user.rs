//! The client's memory, as an ioctl sees it.

use std::cell::Cell;
use std::ffi::c_void;
use std::fmt::Display;

use bytemuck::Pod;

use super::Errno;
use crate::Violation;
use crate::memory::{Backing, PAGE};

/// The request number and argument of one ioctl, and the right to follow the pointers in it.
///
/// Only a pointer into the first page is refused with `EFAULT`. Any other is trusted.
pub(crate) struct Argument {
    request: u32,
    address: u64,
    lack: Cell<Option<Violation>>,
}

impl Argument {
    const WRITES: u32 = 1 << 30;
    const READS: u32 = 1 << 31;

    /// # Safety
    /// `pointer`, and each pointer that the kernel would find through it, is null or valid for what the
    /// kernel would do with it.
    pub unsafe fn new(request: u32, pointer: *mut c_void) -> Self {
        Self {
            request,
            address: pointer.expose_provenance() as u64,
            lack: Cell::new(None),
        }
    }

    /// Notes that the request is legal but not simulated, and gives a kernel's error for what it lacks.
    pub(super) fn lacks(&self, what: impl Display) -> Errno {
        let detail = format!("the simulator lacks {what}");
        self.lack.set(Some(Violation::new("not-simulated", detail)));
        libc::EINVAL
    }

    /// What the request lacked.
    pub fn take_lack(&self) -> Option<Violation> {
        self.lack.take()
    }

    /// The type byte, which names a family of ioctls.
    pub fn kind(&self) -> u8 {
        (self.request >> 8) as u8
    }

    pub fn number(&self) -> u8 {
        self.request as u8
    }

    /// The size of the client's struct if it travels in `direction`, and 0 if not.
    fn size(&self, direction: u32) -> usize {
        if self.request & direction == 0 {
            0
        } else {
            (self.request >> 16 & 0x3fff) as usize
        }
    }

    /// The argument, cut or extended with zeros to the kernel's size, as `drm_ioctl` does.
    pub fn get<T: Pod>(&self) -> Result<T, Errno> {
        self.read_prefix(self.address, self.size(Self::WRITES))
    }

    /// Overwrites the start of the argument.
    pub fn set<T: Pod>(&self, value: T) -> Result<(), Errno> {
        let bytes = bytemuck::bytes_of(&value);
        self.write_bytes(
            self.address,
            &bytes[..bytes.len().min(self.size(Self::READS))],
        )
    }

    /// Element `index` of the array at `address`.
    pub fn read<T: Pod>(&self, address: u64, index: u32) -> Result<T, Errno> {
        checked(address)?;
        self.read_prefix(
            address.wrapping_add(u64::from(index) * size_of::<T>() as u64),
            size_of::<T>(),
        )
    }

    /// A value of which the client supplies only the first `len` bytes.
    pub fn read_prefix<T: Pod>(&self, address: u64, len: usize) -> Result<T, Errno> {
        let mut value = T::zeroed();
        if len > 0 {
            let target = bytemuck::bytes_of_mut(&mut value).as_mut_ptr();
            // SAFETY: the source is valid by the promise in `new`, and no more than a `T` is copied.
            unsafe { checked(address)?.copy_to_nonoverlapping(target, len.min(size_of::<T>())) };
        }
        Ok(value)
    }

    pub fn write_bytes(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        if !bytes.is_empty() {
            // SAFETY: the target is valid by the promise in `new`.
            unsafe { checked(address)?.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(())
    }

    /// The pages that the client offers as a buffer.
    pub fn pages(&self, address: u64, len: u64) -> Result<Backing, Errno> {
        // SAFETY: a client keeps such pages mapped while the GPU uses them.
        Ok(unsafe { Backing::borrowed(checked(address)?, len as usize) })
    }
}

fn checked(address: u64) -> Result<*mut u8, Errno> {
    if address < PAGE {
        Err(libc::EFAULT)
    } else {
        Ok(std::ptr::with_exposed_provenance_mut(address as usize))
    }
}

/// `CLOCK_MONOTONIC` in nanoseconds, on which the deadlines of waits are given.
pub(crate) fn monotonic_now() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call writes one `timespec` through a pointer to one.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
