//! HIP's objects, with owners and safe calls.

use std::ffi::{CString, c_int, c_uint, c_void};
use std::ptr;
use std::time::Duration;

use super::library::{Api, Handle, Status};
use crate::path::PathError;

/// Calls one of HIP's functions, and names it in the error.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),*)) => {
        match ($api.$function)($($argument),*) {
            Status::SUCCESS => Ok(()),
            status => Err($api.error(stringify!($function), status)),
        }
    };
}

/// A GPU, by HIP's number for it.
#[derive(Clone, Copy)]
pub struct Device {
    api: &'static Api,
    ordinal: c_int,
}

/// Something that HIP has made.
struct Owned {
    device: Device,
    handle: Handle,
    destroy: unsafe extern "C" fn(Handle) -> Status,
}

impl Drop for Owned {
    fn drop(&mut self) {
        if self.device.enter().is_ok() {
            // SAFETY: `destroy` is this kind's, and nothing else has the handle.
            _ = unsafe { (self.destroy)(self.handle) };
        }
    }
}

/// HIP waits for the GPU before it frees any.
pub struct Memory {
    owned: Owned,
    size: usize,
    is_pinned: bool,
}

pub struct Function {
    _module: Owned,
    handle: Handle,
    argument_bytes: usize,
}

pub struct Stream(Owned);
pub struct Event(Owned);
pub struct Graph(Owned);

/// One launch.
pub struct Grid {
    pub groups: [u32; 3],
    pub workgroup_size: [u32; 3],
    pub dynamic_shared_bytes: u32,
}

impl Device {
    pub fn at(api: &'static Api, pci_address: &str) -> Option<Self> {
        let (address, mut ordinal) = (CString::new(pci_address).ok()?, 0);
        // SAFETY: it reads a C string and writes one integer.
        unsafe {
            call!(
                api,
                hipDeviceGetByPCIBusId(&raw mut ordinal, address.as_ptr())
            )
        }
        .ok()?;
        Some(Self { api, ordinal })
    }

    /// Makes it this thread's device.
    #[inline]
    pub fn enter(self) -> Result<(), PathError> {
        // SAFETY: it takes no pointer.
        unsafe { call!(self.api, hipSetDevice(self.ordinal)) }
    }

    /// Chooses, for the whole process, whether a wait spins to its end or sleeps.
    pub fn spin_in_waits(self, spins: bool) -> Result<(), PathError> {
        const SCHEDULE_SPIN: c_uint = 1;
        const SCHEDULE_BLOCKING_SYNC: c_uint = 4;
        self.enter()?;
        let flags = if spins {
            SCHEDULE_SPIN
        } else {
            SCHEDULE_BLOCKING_SYNC
        };
        // SAFETY: it takes no pointer.
        unsafe { call!(self.api, hipSetDeviceFlags(flags)) }
    }

    fn make(
        self,
        destroy: unsafe extern "C" fn(Handle) -> Status,
        create: impl FnOnce(*mut Handle) -> Result<(), PathError>,
    ) -> Result<Owned, PathError> {
        let mut handle = Handle::default();
        self.enter()?;
        create(&raw mut handle)?;
        Ok(Owned {
            device: self,
            handle,
            destroy,
        })
    }

    /// Video memory, or pinned memory of the host's.
    pub fn allocate(self, size: usize, is_pinned: bool) -> Result<Memory, PathError> {
        let api = self.api;
        let owned = match is_pinned {
            // SAFETY: it writes one handle.
            true => self.make(api.hipHostFree, |out| unsafe {
                call!(api, hipHostMalloc(out, size, 0))
            }),
            // SAFETY: it writes one handle.
            false => self.make(api.hipFree, |out| unsafe {
                call!(api, hipMalloc(out, size))
            }),
        }?;
        Ok(Memory {
            owned,
            size,
            is_pinned,
        })
    }

    /// `object` has been parsed, and says that the kernel takes `argument_bytes`.
    pub fn load(
        self,
        object: &[u8],
        entry: &str,
        argument_bytes: usize,
    ) -> Result<Function, PathError> {
        let api = self.api;
        let name = CString::new(entry).map_err(|error| PathError::Failed(error.to_string()))?;
        // SAFETY: HIP copies the ELF file, whose headers stay within `object`, and writes one handle.
        let module = self.make(api.hipModuleUnload, |out| unsafe {
            call!(api, hipModuleLoadData(out, object.as_ptr().cast()))
        })?;
        let mut handle = Handle::default();
        // SAFETY: it reads a C string and writes one handle, which lives as long as the module.
        unsafe {
            call!(
                api,
                hipModuleGetFunction(&raw mut handle, module.handle, name.as_ptr())
            )
        }?;
        Ok(Function {
            _module: module,
            handle,
            argument_bytes,
        })
    }

    /// It does not wait for HIP's default stream.
    pub fn create_stream(self) -> Result<Stream, PathError> {
        const NON_BLOCKING: c_uint = 1;
        let api = self.api;
        // SAFETY: it writes one handle.
        self.make(api.hipStreamDestroy, |out| unsafe {
            call!(api, hipStreamCreateWithFlags(out, NON_BLOCKING))
        })
        .map(Stream)
    }

    pub fn create_event(self, is_timed: bool) -> Result<Event, PathError> {
        const DISABLE_TIMING: c_uint = 2;
        let (api, flags) = (self.api, if is_timed { 0 } else { DISABLE_TIMING });
        // SAFETY: it writes one handle.
        self.make(api.hipEventDestroy, |out| unsafe {
            call!(api, hipEventCreateWithFlags(out, flags))
        })
        .map(Event)
    }

    /// Waits for all its streams.
    pub fn synchronize(self) -> Result<(), PathError> {
        self.enter()?;
        // SAFETY: it takes no pointer.
        unsafe { call!(self.api, hipDeviceSynchronize()) }
    }

    fn has_ended(self, function: &str, status: Status) -> Result<bool, PathError> {
        match status {
            Status::SUCCESS => Ok(true),
            Status::NOT_READY => Ok(false),
            _ => Err(self.api.error(function, status)),
        }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // HIP would unload code that is running.
        _ = self._module.device.synchronize();
    }
}

impl Memory {
    #[inline]
    pub fn address(&self) -> u64 {
        self.owned.handle.0 as u64
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_pinned(&self) -> bool {
        self.is_pinned
    }

    fn at(&self, offset: usize, length: usize) -> Handle {
        assert!(
            offset <= self.size && length <= self.size - offset,
            "access beyond a buffer"
        );
        Handle(self.owned.handle.0 + offset)
    }

    fn on_host(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(self.is_pinned);
        ptr::with_exposed_provenance_mut(self.at(offset, length).0)
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the range is pinned memory, to which no Rust reference is ever made.
        unsafe {
            ptr::copy_nonoverlapping(
                bytes.as_ptr(),
                self.on_host(offset, bytes.len()),
                bytes.len(),
            )
        }
    }

    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        // SAFETY: as for a write.
        unsafe {
            ptr::copy_nonoverlapping(
                self.on_host(offset, bytes.len()),
                bytes.as_mut_ptr(),
                bytes.len(),
            )
        }
    }
}

impl Stream {
    pub fn copy(
        &self,
        from: (&Memory, usize),
        to: (&Memory, usize),
        length: usize,
    ) -> Result<(), PathError> {
        const BY_THE_POINTERS: c_int = 4;
        let [from, to] = [from, to].map(|(memory, offset)| memory.at(offset, length));
        // SAFETY: both ranges are HIP's own memory, which it frees only once it is idle.
        unsafe {
            call!(
                self.0.device.api,
                hipMemcpyAsync(to, from, length, BY_THE_POINTERS, self.0.handle)
            )
        }
    }

    /// With `in_any_order`, it need not wait for the launch before it.
    #[inline]
    pub fn launch(
        &self,
        function: &Function,
        grid: &Grid,
        arguments: &[u8],
        in_any_order: bool,
    ) -> Result<(), PathError> {
        const ANY_ORDER: u32 = 1;
        // `HIP_LAUNCH_PARAM_BUFFER_POINTER`, `_BUFFER_SIZE` and `_END`.
        let [pointer, size, end] = [1, 2, 3].map(ptr::without_provenance_mut::<c_void>);
        assert!(arguments.len() >= function.argument_bytes);
        let mut length = arguments.len();
        let mut extra = [
            pointer,
            arguments.as_ptr().cast_mut().cast(),
            size,
            (&raw mut length).cast(),
            end,
        ];
        let (api, stream, kernel) = (self.0.device.api, self.0.handle, function.handle);
        let ([x, y, z], [width, height, depth]) = (grid.groups, grid.workgroup_size);
        let (shared, none, extra) = (
            grid.dynamic_shared_bytes,
            Handle::default(),
            extra.as_mut_ptr(),
        );
        // SAFETY: HIP copies as many bytes as the kernel takes before it returns. The kernel is trusted
        // with its own pointers, as on any path.
        unsafe {
            match in_any_order {
                false => call!(
                    api,
                    hipModuleLaunchKernel(
                        kernel,
                        x,
                        y,
                        z,
                        width,
                        height,
                        depth,
                        shared,
                        stream,
                        ptr::null_mut(),
                        extra
                    )
                ),
                true => call!(
                    api,
                    hipExtModuleLaunchKernel(
                        kernel,
                        x * width,
                        y * height,
                        z * depth,
                        width,
                        height,
                        depth,
                        shared as usize,
                        stream,
                        ptr::null_mut(),
                        extra,
                        none,
                        none,
                        ANY_ORDER
                    )
                ),
            }
        }
    }

    /// Makes a graph of what `record` gives the stream, in place of running it.
    pub fn capture(
        &self,
        record: impl FnOnce() -> Result<(), PathError>,
    ) -> Result<Graph, PathError> {
        const THREAD_LOCAL: c_int = 1;
        let (device, stream, api) = (self.0.device, self.0.handle, self.0.device.api);
        // SAFETY: the stream is alive.
        unsafe { call!(api, hipStreamBeginCapture(stream, THREAD_LOCAL)) }?;
        let recorded = record();
        // SAFETY: it writes one handle.
        let graph = device.make(api.hipGraphDestroy, |out| unsafe {
            call!(api, hipStreamEndCapture(stream, out))
        });
        let graph = recorded.and(graph)?;
        // SAFETY: it writes one handle, which does not depend on the graph.
        device
            .make(api.hipGraphExecDestroy, |out| unsafe {
                call!(api, hipGraphInstantiateWithFlags(out, graph.handle, 0))
            })
            .map(Graph)
    }

    /// The caller keeps the graph's kernels and buffers alive.
    pub fn launch_graph(&self, graph: &Graph) -> Result<(), PathError> {
        // SAFETY: both are alive.
        unsafe {
            call!(
                self.0.device.api,
                hipGraphLaunch(graph.0.handle, self.0.handle)
            )
        }
    }

    pub fn record(&self, event: &Event) -> Result<(), PathError> {
        // SAFETY: both are alive.
        unsafe {
            call!(
                self.0.device.api,
                hipEventRecord(event.0.handle, self.0.handle)
            )
        }
    }

    pub fn has_ended(&self) -> Result<bool, PathError> {
        // SAFETY: the stream is alive.
        let status = unsafe { (self.0.device.api.hipStreamQuery)(self.0.handle) };
        self.0.device.has_ended("hipStreamQuery", status)
    }

    #[inline]
    pub fn synchronize(&self) -> Result<(), PathError> {
        // SAFETY: the stream is alive.
        unsafe { call!(self.0.device.api, hipStreamSynchronize(self.0.handle)) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // It holds the arguments of its kernels.
        _ = self.0.device.synchronize();
    }
}

impl Event {
    pub fn has_ended(&self) -> Result<bool, PathError> {
        // SAFETY: the event is alive.
        let status = unsafe { (self.0.device.api.hipEventQuery)(self.0.handle) };
        self.0.device.has_ended("hipEventQuery", status)
    }

    pub fn synchronize(&self) -> Result<(), PathError> {
        // SAFETY: the event is alive.
        unsafe { call!(self.0.device.api, hipEventSynchronize(self.0.handle)) }
    }

    /// By the GPU's clock, once both have ended. None if that ran backwards.
    pub fn since(&self, start: &Self) -> Result<Option<Duration>, PathError> {
        let mut milliseconds = 0.0;
        // SAFETY: both are alive, and it writes one float.
        unsafe {
            call!(
                self.0.device.api,
                hipEventElapsedTime(&raw mut milliseconds, start.0.handle, self.0.handle)
            )
        }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).ok())
    }
}
