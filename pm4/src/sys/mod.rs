//! The ioctls of amdgpu and of KFD as safe functions. All of the crate's `unsafe` is in this module.

#[cfg(test)]
pub(crate) mod header_tests;
pub mod kfd;
mod mapping;
pub mod uapi;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr;
use std::thread;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use drm::Device as _;
use drm::control::Device as _;
use nix::errno::Errno;
use nix::time::{ClockId, clock_gettime};

pub use mapping::Mapping;
use uapi::{ContextState, CreateFlags, Domain, PageFlags, Request};

/// The most command buffers in one submission. The kernel takes 125.
pub const MAX_INDIRECT_BUFFERS: usize = 8;

/// How long an ioctl that keeps asking to be repeated is repeated.
const RETRY_LIMIT: Duration = Duration::from_secs(5);

/// The kernel sleeps only whole ticks of up to 10 ms (Linux 6.12, `amdgpu_gem_timeout`). What is left
/// of a wait after them is polled at this pace.
const LAST_TICK_PAUSE: Duration = Duration::from_micros(100);

/// An open render node, which is one GPU address space.
#[derive(Debug)]
pub struct Drm(File);

/// A buffer object: GEM's number for it, or KFD's with the GPU's ID above.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Handle(u64);

impl Handle {
    #[inline]
    pub fn index(self) -> usize {
        self.number() as usize
    }

    #[inline]
    fn number(self) -> u32 {
        self.0 as u32
    }
}

/// The first ring of one engine in one context: what jobs are submitted to and numbered on.
#[derive(Debug, Clone, Copy)]
pub struct Entity {
    pub context: u32,
    pub ip_type: u32,
}

/// A command buffer in GPU memory.
#[derive(Debug, Clone, Copy, Default)]
pub struct IndirectBuffer {
    pub address: u64,
    pub dwords: u32,
}

impl AsFd for Drm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl drm::Device for Drm {}
impl drm::control::Device for Drm {}

impl Drm {
    pub fn new(node: File) -> Self {
        Self(node)
    }

    pub fn driver(&self) -> nix::Result<drm::Driver> {
        retry(|| self.get_driver().map_err(errno_of))
    }

    /// `AMDGPU_INFO`. What an older kernel leaves out reads as zero.
    pub fn query<T: Pod>(&self, query: u32, argument: u32) -> nix::Result<T> {
        let mut answer = T::zeroed();
        let request = uapi::Info {
            return_pointer: ptr::from_mut(&mut answer).expose_provenance() as u64,
            return_size: size_of::<T>() as u32,
            query,
            query_fw: [argument, 0, 0, 0],
        };
        // SAFETY: the kernel writes at most `return_size` bytes to `answer`, where any bytes are valid.
        unsafe { ioctl::<_, ()>(&self.0, request) }?;
        Ok(answer)
    }

    pub fn create(
        &self,
        size: u64,
        alignment: u64,
        domain: Domain,
        flags: CreateFlags,
    ) -> nix::Result<Handle> {
        let request = uapi::GemCreate {
            bo_size: size,
            alignment,
            domains: domain.bits(),
            domain_flags: flags.bits(),
        };
        // SAFETY: the request holds no pointer.
        let answer: uapi::GemCreateOut = unsafe { ioctl(&self.0, request) }?;
        Ok(Handle(answer.handle.into()))
    }

    pub fn close(&self, handle: Handle) -> nix::Result<()> {
        let handle = drm::control::from_u32(handle.number()).ok_or(Errno::EINVAL)?;
        retry(|| self.close_buffer(handle).map_err(errno_of))
    }

    pub fn map_for_cpu(&self, handle: Handle, size: u64) -> nix::Result<Mapping> {
        // SAFETY: the request holds no pointer.
        let answer: uapi::GemMmapOut = unsafe {
            ioctl(
                &self.0,
                uapi::GemMmap {
                    handle: handle.number(),
                    _pad: 0,
                },
            )
        }?;
        self.map_offset(answer.addr_ptr, size)
    }

    pub fn map_offset(&self, offset: u64, size: u64) -> nix::Result<Mapping> {
        let length = usize::try_from(size).map_err(|_| Errno::ENOMEM)?;
        Mapping::new(&self.0, offset, length).map_err(errno_of)
    }

    pub fn map_for_gpu(
        &self,
        handle: Handle,
        address: u64,
        size: u64,
        flags: PageFlags,
    ) -> nix::Result<()> {
        self.change_page_tables(uapi::VA_OP_MAP, handle, address, size, flags)
    }

    pub fn unmap_for_gpu(&self, handle: Handle, address: u64, size: u64) -> nix::Result<()> {
        self.change_page_tables(uapi::VA_OP_UNMAP, handle, address, size, PageFlags::empty())
    }

    fn change_page_tables(
        &self,
        operation: u32,
        handle: Handle,
        address: u64,
        size: u64,
        flags: PageFlags,
    ) -> nix::Result<()> {
        let request = uapi::GemVa {
            handle: handle.number(),
            operation,
            flags: flags.bits(),
            va_address: address,
            map_size: size,
            ..Default::default()
        };
        // SAFETY: the request holds no pointer; its address is the GPU's.
        unsafe { ioctl(&self.0, request) }
    }

    pub fn create_context(&self) -> nix::Result<u32> {
        self.context_operation(uapi::CTX_OP_ALLOC_CTX, 0)
    }

    pub fn free_context(&self, context: u32) -> nix::Result<()> {
        self.context_operation(uapi::CTX_OP_FREE_CTX, context)
    }

    pub fn context_state(&self, context: u32) -> nix::Result<ContextState> {
        self.context_operation(uapi::CTX_OP_QUERY_STATE2, context)
            .map(ContextState::from_bits_truncate)
    }

    pub fn set_stable_pstate(&self, ctx_id: u32, pstate: u32) -> nix::Result<()> {
        let request = uapi::Ctx {
            op: uapi::CTX_OP_SET_STABLE_PSTATE,
            flags: pstate,
            ctx_id,
            priority: 0,
        };
        // SAFETY: the request holds no pointer.
        unsafe { ioctl(&self.0, request) }
    }

    fn context_operation<T: Pod>(&self, op: u32, ctx_id: u32) -> nix::Result<T> {
        // SAFETY: the request holds no pointer.
        unsafe {
            ioctl(
                &self.0,
                uapi::Ctx {
                    op,
                    ctx_id,
                    ..Default::default()
                },
            )
        }
    }

    /// `AMDGPU_CS`. Returns the job's number, which the GPU writes to the start of `fence` at its end.
    pub fn submit(
        &self,
        entity: Entity,
        buffers: &[IndirectBuffer],
        fence: Handle,
    ) -> nix::Result<u64> {
        fn address_of<T>(value: &T) -> u64 {
            ptr::from_ref(value).expose_provenance() as u64
        }
        fn chunk<T>(chunk_id: u32, data: &T) -> uapi::Chunk {
            uapi::Chunk {
                chunk_id,
                length_dw: size_of::<T>() as u32 / 4,
                chunk_data: address_of(data),
            }
        }

        let count = buffers.len() + 1;
        let mut payloads = [uapi::ChunkIb::default(); MAX_INDIRECT_BUFFERS];
        let mut chunks = [uapi::Chunk::default(); MAX_INDIRECT_BUFFERS + 1];
        let mut pointers = [0; MAX_INDIRECT_BUFFERS + 1];
        let fence = uapi::ChunkFence {
            handle: fence.number(),
            offset: 0,
        };
        for ((buffer, payload), slot) in buffers.iter().zip(&mut payloads).zip(&mut chunks) {
            payload.va_start = buffer.address;
            payload.ib_bytes = buffer.dwords * 4;
            payload.ip_type = entity.ip_type;
            *slot = chunk(uapi::CHUNK_ID_IB, payload);
        }
        chunks[buffers.len()] = chunk(uapi::CHUNK_ID_FENCE, &fence);
        for (pointer, chunk) in pointers.iter_mut().zip(&chunks[..count]) {
            *pointer = address_of(chunk);
        }

        let request = uapi::Cs {
            ctx_id: entity.context,
            num_chunks: count as u32,
            chunks: address_of(&pointers),
            ..Default::default()
        };
        // SAFETY: the first `count` pointers lead to chunks, and those to payloads of the stated
        // lengths. All outlive the call, and the kernel only reads them.
        let answer: uapi::CsOut = unsafe { ioctl(&self.0, request) }?;
        Ok(answer.handle)
    }

    /// `AMDGPU_WAIT_CS`. Returns whether the job ended in time; a job that failed gives its errno.
    pub fn wait(&self, entity: Entity, job: u64, timeout: Duration) -> nix::Result<bool> {
        // The kernel wants a moment on the monotonic clock, and takes the top bit to mean "never".
        let now = || clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from);
        let deadline = now()?.saturating_add(timeout);
        let request = uapi::WaitCs {
            handle: job,
            timeout: i64::try_from(deadline.as_nanos())
                .unwrap_or(i64::MAX)
                .cast_unsigned(),
            ip_type: entity.ip_type,
            ctx_id: entity.context,
            ..Default::default()
        };
        loop {
            // Signals may interrupt a long wait many times over, so its own deadline bounds the retries.
            let answer: uapi::WaitCsOut = retry_for(timeout.saturating_add(RETRY_LIMIT), || {
                // SAFETY: the request holds no pointer.
                unsafe { ioctl_once(&self.0, request) }
            })?;
            let ended = answer.status == 0;
            if ended || now()? >= deadline {
                return Ok(ended);
            }
            thread::sleep(LAST_TICK_PAUSE);
        }
    }
}

/// # Safety
/// As for [`ioctl_once`].
unsafe fn ioctl<R: Request, T: Pod>(file: &File, request: R) -> nix::Result<T> {
    // SAFETY: the caller's promise.
    retry(|| unsafe { ioctl_once(file, request) })
}

/// Returns the answer that the kernel wrote over the start of the request.
///
/// # Safety
/// Every CPU pointer in `request` must be valid for what the kernel does with it.
unsafe fn ioctl_once<R: Request, T: Pod>(file: &File, mut request: R) -> nix::Result<T> {
    // SAFETY: `R::CODE` carries the size of `R`, where any bytes are valid; the caller vouches
    // for the pointers in it.
    Errno::result(unsafe { libc::ioctl(file.as_raw_fd(), R::CODE, &raw mut request) })?;
    Ok(bytemuck::pod_read_unaligned(
        &bytemuck::bytes_of(&request)[..size_of::<T>()],
    ))
}

fn retry<T>(call: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
    retry_for(RETRY_LIMIT, call)
}

/// Repeats a call on `EINTR` and `EAGAIN`, as libdrm does, but not for ever.
fn retry_for<T>(limit: Duration, mut call: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
    let mut first_failure = None;
    loop {
        match call() {
            Err(Errno::EINTR | Errno::EAGAIN)
                if first_failure.get_or_insert_with(Instant::now).elapsed() < limit => {}
            result => return result,
        }
    }
}

fn errno_of(error: io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EINVAL, Errno::from_raw)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_is_always_interrupted_is_given_up() {
        assert_eq!(
            retry_for::<()>(Duration::from_millis(1), || Err(Errno::EINTR)),
            Err(Errno::EINTR)
        );
    }
}
