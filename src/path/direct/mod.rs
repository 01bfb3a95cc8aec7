//! The `direct` path: `gpuderby-pm4` behind the path trait.

mod batch;
mod kernel;

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use gpuderby_pm4::{self as pm4, Barrier, Device, DeviceOptions, Memory, RenderNode, Ring};
use serde::{Deserialize, Serialize};

use super::gpu::{Gpu, kind_described_as};
use super::{Identity, Launch, Limits, Path, PathError, SUBMISSION_DEADLINE};
use crate::kernel::Kernel;

/// How the direct path submits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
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
    pub(crate) fn ring(&self) -> Ring {
        if self.gfx_ring {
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

/// The amdgpu render node of a GPU.
pub(crate) fn render_node(gpu: Option<&Gpu>) -> Result<RenderNode, PathError> {
    let not_amd =
        |what: &str| PathError::Unavailable(format!("it needs an AMD GPU on amdgpu, not {what}"));
    let gpu = gpu.ok_or_else(|| not_amd("a software driver"))?;
    (pm4::render_nodes().into_iter())
        .find(|node| node.is_amdgpu() && Some(&node.path) == gpu.node.as_ref())
        .ok_or_else(|| not_amd(&gpu.name))
}

/// An amdgpu render node, with no user-space driver.
pub struct Direct {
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
                "amdgpu, DRM {major}.{minor}.{patch}, Linux {}",
                info.kernel_release
            ),
        };
        let limits = Limits {
            buffer_bytes: u32::MAX as usize,
            groups: [i32::MAX as u32, 65_535, 65_535],
            workgroup_invocations: 1024,
            shared_bytes: 65_536,
            push_constant_bytes: 256,
            ..Limits::baseline(gpu)
        };
        Ok(Self {
            device,
            barrier: options.barrier(),
            identity,
            limits,
        })
    }
}

impl Path for Direct {
    type Buffer = pm4::Buffer;
    type Kernel = pm4::Kernel;
    type Batch = pm4::Batch;

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn allocate(&mut self, bytes: usize) -> Result<Self::Buffer, PathError> {
        Ok(self
            .device
            .create_buffer(bytes.max(1) as u64, Memory::Device)?)
    }

    fn upload(&mut self, to: &Self::Buffer, offset: usize, bytes: &[u8]) -> Result<(), PathError> {
        Ok(to.write(offset as u64, bytes)?)
    }

    fn download(
        &mut self,
        from: &Self::Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), PathError> {
        Ok(from.read(offset as u64, bytes)?)
    }

    fn load(&mut self, kernel: &Kernel) -> Result<Self::Kernel, PathError> {
        kernel::load(&self.device, kernel)
    }

    fn record(&mut self, launches: Vec<Launch<Self>>) -> Result<Self::Batch, PathError> {
        batch::record(&self.device, self.barrier, &launches)
    }

    fn run(&mut self, batch: &mut Self::Batch) -> Result<(), PathError> {
        batch.submit()?;
        Ok(batch.wait()?)
    }

    fn gpu_time(&mut self, batch: &Self::Batch) -> Result<Option<Duration>, PathError> {
        Ok(batch.gpu_time()?)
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
            pm4::Error::DeviceLost(_) => Self::Lost(error.to_string()),
            Timeout(_) => Self::Timeout(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
