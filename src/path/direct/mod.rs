//! The `direct` and `kfd` paths: `gpuderby-pm4` behind the path trait.

mod batch;
mod faults;

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use gpuderby_pm4::{self as pm4, Barrier, BatchOptions, Device, DeviceOptions, RenderNode, Ring};
use serde::{Deserialize, Serialize};

use super::code::{self, Code, Convention};
use super::gpu::{Gpu, kind_described_as};
use super::{
    HostAccess, Identity, Launch, Limits, Memory, Path, PathError, PathKind, SUBMISSION_DEADLINE,
    Timing, check_copy, check_range,
};
use crate::kernel::{Kernel, Shader};
use crate::select::Footprint;

/// How our own packets are submitted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    /// Use a queue of our own on `/dev/kfd`, and none of the kernel's rings.
    pub kfd: bool,
    /// Use the gfx ring, as OpenGL does, instead of a compute ring.
    pub gfx_ring: bool,
    /// Write back and invalidate the L2 cache too, between dependent dispatches.
    pub full_barriers: bool,
    /// Wait in the kernel at once, as Mesa does, instead of first spinning on the fence.
    pub never_spin: bool,
    /// A file that every submitted command buffer is appended to.
    pub dump: Option<PathBuf>,
}

impl Options {
    /// As they apply to `direct` or to `kfd`.
    #[must_use]
    pub fn of(&self, path: PathKind) -> Self {
        Self {
            kfd: path == PathKind::Kfd,
            ..self.clone()
        }
    }

    /// The path that they describe.
    pub fn path(&self) -> PathKind {
        if self.kfd {
            PathKind::Kfd
        } else {
            PathKind::Direct
        }
    }

    pub(crate) fn ring(&self) -> Ring {
        if self.kfd {
            Ring::Kfd
        } else if self.gfx_ring {
            Ring::Gfx
        } else {
            Ring::Compute
        }
    }

    pub(crate) fn barrier(&self) -> Barrier {
        if self.full_barriers {
            Barrier::Full
        } else {
            Barrier::Light
        }
    }

    pub(crate) fn for_device(&self) -> Result<DeviceOptions, PathError> {
        let mut options = DeviceOptions::default()
            .ring(self.ring())
            .timeout(SUBMISSION_DEADLINE);
        if self.never_spin {
            options = options.spin(Duration::ZERO);
        }
        let Some(path) = &self.dump else {
            return Ok(options);
        };
        let file = File::options().create(true).append(true).open(path);
        let cannot = |error| PathError::Failed(format!("cannot write {}: {error}", path.display()));
        Ok(options.dump(file.map_err(cannot)?))
    }
}

/// Why a path that runs code objects is closed where there is no GPU.
pub(crate) fn needs_amd_gpu() -> PathError {
    PathError::Unavailable("it needs an AMD GPU, or a simulated one: --device sim:gfx1100".into())
}

/// The amdgpu render node of a GPU.
pub(crate) fn render_node(gpu: Option<&Gpu>) -> Result<RenderNode, PathError> {
    let not_amd =
        |what: &str| PathError::Unavailable(format!("it needs an AMD GPU on amdgpu, not {what}"));
    let gpu = gpu.ok_or_else(needs_amd_gpu)?;
    (pm4::render_nodes().into_iter())
        .find(|node| node.is_amdgpu() && Some(&node.path) == gpu.node.as_ref())
        .ok_or_else(|| not_amd(&gpu.name))
}

/// An AMD GPU, with no user-space driver.
pub struct Direct {
    kind: PathKind,
    device: Device,
    barrier: Barrier,
    identity: Identity,
    limits: Limits,
}

impl Direct {
    /// Opens an AMD GPU, real or simulated.
    pub fn open(gpu: Option<&Gpu>, options: &Options) -> Result<Self, PathError> {
        let device = Device::open(&render_node(gpu)?, options.for_device()?)?;
        let info = device.info();
        let (major, minor, patch) = info.drm_version;
        let identity = Identity {
            device: format!("AMD {}", info.chip),
            kind: kind_described_as(&info.description),
            driver: format!(
                "{}, DRM {major}.{minor}.{patch}, Linux {}",
                if options.kfd { "amdkfd" } else { "amdgpu" },
                info.kernel_release
            ),
        };
        let limits = code::limits(gpu, info.chip.generation());
        Ok(Self {
            kind: options.path(),
            device,
            barrier: options.barrier(),
            identity,
            limits,
        })
    }
}

/// Memory on the GPU, of which kernels see the first `bytes`.
pub struct Buffer {
    raw: pm4::Buffer,
    bytes: usize,
}

/// A kernel on the GPU.
pub struct Loaded {
    raw: pm4::Kernel,
    convention: Convention,
    /// Whether it stays within its buffers: by its bounds checks, or because an operation sizes them.
    is_bounded: bool,
}

impl Path for Direct {
    type Buffer = Buffer;
    type Kernel = Loaded;
    type Batch = batch::Batch;
    type Event = pm4::Job;

    fn kind(&self) -> PathKind {
        self.kind
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn shares_memory(&self) -> bool {
        self.device.info().is_apu
    }

    fn allocate_in(&mut self, bytes: usize, memory: Memory) -> Result<Buffer, PathError> {
        let memory = match memory {
            Memory::Device => pm4::Memory::Device,
            Memory::Host => pm4::Memory::Host,
        };
        let raw = self.device.create_buffer(bytes.max(1) as u64, memory)?;
        Ok(Buffer { raw, bytes })
    }

    fn set_length(buffer: &mut Buffer, bytes: usize) {
        buffer.bytes = bytes.min(buffer.raw.size() as usize);
    }

    fn address(buffer: &Buffer) -> Option<u64> {
        Some(buffer.raw.address())
    }

    fn reach(Buffer { raw, .. }: &Buffer) -> HostAccess {
        match (raw.is_written_in_place(), raw.is_read_in_place()) {
            (false, _) => HostAccess::None,
            (true, false) => HostAccess::Write,
            (true, true) => HostAccess::ReadWrite,
        }
    }

    fn upload(&mut self, to: &Buffer, offset: usize, bytes: &[u8]) -> Result<(), PathError> {
        check_range(offset, bytes.len(), to.bytes)?;
        Ok(to.raw.write(offset as u64, bytes)?)
    }

    fn download(
        &mut self,
        from: &Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), PathError> {
        check_range(offset, bytes.len(), from.bytes)?;
        Ok(from.raw.read(offset as u64, bytes)?)
    }

    fn copy(
        &mut self,
        from: &Buffer,
        range: Range<usize>,
        to: &Buffer,
        offset: usize,
    ) -> Result<pm4::Job, PathError> {
        let bytes = check_copy(from, to, &range)?;
        check_range(range.start, bytes, from.bytes)?;
        check_range(offset, bytes, to.bytes)?;
        let range = range.start as u64..range.end as u64;
        Ok(from.raw.start_copy_to(range, &to.raw, offset as u64)?)
    }

    fn compile_ahead(&self, shaders: &[&Shader], tick: &(dyn Fn() + Sync)) {
        code::compile_ahead(shaders, self.device.info().chip.generation(), tick);
    }

    fn load(&mut self, kernel: &Kernel) -> Result<Self::Kernel, PathError> {
        let code = Code::of(kernel, self.device.info().chip.generation())?;
        Ok(Loaded {
            raw: self.device.load(&code.object, code.entry)?,
            is_bounded: kernel.native().is_none()
                && (kernel.is_checked() || kernel.builtin().is_some()),
            convention: code.convention,
        })
    }

    fn footprint(kernel: &Self::Kernel) -> Option<Footprint> {
        Some(kernel.convention.footprint(kernel.raw.info()))
    }

    fn create_batch(&mut self, timing: Timing) -> Result<Self::Batch, PathError> {
        let options = BatchOptions::default()
            .barrier(self.barrier)
            .timestamps(timing != Timing::Off)
            .timed_dispatches(timing.launches());
        Ok(batch::Batch::new(self.device.create_batch(options)))
    }

    fn record_into(
        &mut self,
        batch: &mut Self::Batch,
        launches: &[Launch<Self>],
    ) -> Result<(), PathError> {
        batch.record(launches)
    }

    fn patch(
        &mut self,
        batch: &mut Self::Batch,
        launches: &[Launch<Self>],
    ) -> Result<(), PathError> {
        batch.patch(launches)
    }

    fn submit(&mut self, batch: &mut Self::Batch) -> Result<pm4::Job, PathError> {
        Ok(batch.raw.submit()?)
    }

    fn wait(&mut self, event: pm4::Job) -> Result<(), PathError> {
        Ok(self.device.wait(event)?)
    }

    fn wait_spinning(&mut self, event: pm4::Job, spin: Duration) -> Result<(), PathError> {
        Ok(self.device.wait_spinning(event, spin)?)
    }

    fn run(&mut self, batch: &mut Self::Batch) -> Result<(), PathError> {
        let ran = batch.raw.submit().and_then(|job| self.device.wait(job));
        ran.map_err(|error| faults::explain(error, &batch.extents))
    }

    fn has_ended(&mut self, event: pm4::Job) -> Result<bool, PathError> {
        Ok(self.device.has_ended(event)?)
    }

    fn gpu_time(&mut self, batch: &Self::Batch) -> Result<Option<Duration>, PathError> {
        Ok(batch.raw.gpu_time()?)
    }

    fn launch_ends(&mut self, batch: &Self::Batch) -> Result<Vec<Duration>, PathError> {
        Ok(batch.raw.dispatch_ends()?)
    }
}

impl From<pm4::Error> for PathError {
    fn from(error: pm4::Error) -> Self {
        use pm4::Error::{
            OutOfMemory, PermissionDenied, Timeout, UnsupportedDevice, UnsupportedKernel,
        };
        match error {
            PermissionDenied { .. }
            | UnsupportedDevice(_)
            | UnsupportedKernel(_)
            | OutOfMemory(_) => Self::Unavailable(error.to_string()),
            pm4::Error::DeviceLost(pm4::Loss::Abandoned(_)) => Self::Timeout(error.to_string()),
            pm4::Error::DeviceLost(_) => Self::Lost(error.to_string()),
            Timeout(_) => Self::Timeout(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
