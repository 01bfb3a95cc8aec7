//! The `opengl` and `opengl-spirv` paths: OpenGL 4.5 compute through EGL, with no window.

mod adapter;
mod batch;
mod buffer;
mod device;
mod features;
mod fences;
mod kernel;

use std::ops::Range;
use std::time::Duration;

use super::gpu::Gpu;
use super::resets::Resets;
use super::{
    HostAccess, Identity, Launch, Limits, Memory, Path, PathError, PathKind, Timing, check_copy,
    poll_for, support,
};
use crate::kernel::Kernel;
use device::Device;

/// The form in which the driver is given a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShaderForm {
    /// GLSL text, for the driver's own compiler.
    Glsl,
    /// SPIR-V, through `GL_ARB_gl_spirv`.
    Spirv,
}

/// An OpenGL context on one device.
pub struct OpenGl {
    device: Device,
    fences: fences::Fences,
    resets: Resets,
    shares_memory: bool,
    has_full_bar: bool,
    form: ShaderForm,
    identity: Identity,
    limits: Limits,
}

impl OpenGl {
    /// Leaves the context current between calls, which is faster, but ties the path to this thread
    /// and displaces any context of the program's own.
    pub fn tied_to_this_thread(mut self) -> Self {
        self.device.stays_current = true;
        self
    }

    /// Opens a GPU, or the software driver if there is none.
    pub fn open(gpu: Option<&Gpu>, form: ShaderForm) -> Result<Self, PathError> {
        let mut device = Device::new(adapter::Display::open(gpu)?)?;
        let gl = device.enter()?;
        let (identity, limits) = (gl.identity(gpu)?, gl.limits(gpu));
        if form == ShaderForm::Spirv && !gl.has_extension("GL_ARB_gl_spirv") {
            let driver = &identity.driver;
            return Err(PathError::Unavailable(format!(
                "the driver ({driver}) lacks GL_ARB_gl_spirv"
            )));
        }
        drop(gl);
        Ok(Self {
            device,
            fences: fences::Fences::default(),
            resets: Resets::watch(gpu)?,
            has_full_bar: gpu.is_some_and(|gpu| gpu.has_full_bar),
            // OpenGL cannot tell. Only amdgpu and Vulkan say whether a GPU is discrete.
            shares_memory: gpu.is_none_or(|gpu| {
                !gpu.discrete && (gpu.compute_units.is_some() || gpu.uuid.is_some())
            }),
            form,
            identity,
            limits,
        })
    }
}

impl Path for OpenGl {
    type Buffer = buffer::Buffer;
    type Kernel = kernel::Program;
    type Batch = batch::Batch;
    type Event = u64;

    fn kind(&self) -> PathKind {
        match self.form {
            ShaderForm::Glsl => PathKind::Opengl,
            ShaderForm::Spirv => PathKind::OpenglSpirv,
        }
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn shares_memory(&self) -> bool {
        self.shares_memory
    }

    fn allocate_in(&mut self, bytes: usize, memory: Memory) -> Result<Self::Buffer, PathError> {
        let reach = match memory {
            Memory::Host => HostAccess::ReadWrite,
            Memory::Device if self.shares_memory || self.has_full_bar => HostAccess::Write,
            Memory::Device => HostAccess::None,
        };
        buffer::Buffer::new(&self.device.enter()?, bytes, reach)
    }

    fn set_length(buffer: &mut Self::Buffer, bytes: usize) {
        buffer.set_length(bytes);
    }

    fn reach(buffer: &Self::Buffer) -> HostAccess {
        buffer.reach
    }

    fn upload(&mut self, to: &Self::Buffer, offset: usize, bytes: &[u8]) -> Result<(), PathError> {
        let gl = self.device.enter()?;
        if to.reach == HostAccess::Write && !self.shares_memory && !bytes.is_empty() {
            return to.upload_in_place(&gl, offset, bytes);
        }
        to.upload(&gl, offset, bytes)?;
        if to.reach == HostAccess::None {
            // Or the driver's copy would be left for the next run, and be timed with it.
            let copy = self.fences.insert(&gl)?;
            self.fences.wait(&gl, copy)?;
        }
        gl.check("uploading")
    }

    fn download(
        &mut self,
        from: &Self::Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), PathError> {
        from.download(&self.device.enter()?, offset, bytes)?;
        self.resets.check()
    }

    fn copy(
        &mut self,
        from: &Self::Buffer,
        range: Range<usize>,
        to: &Self::Buffer,
        offset: usize,
    ) -> Result<u64, PathError> {
        let (bytes, gl) = (check_copy(from, to, &range)?, self.device.enter()?);
        from.copy(&gl, range.start, (to, offset), bytes)?;
        self.fences.insert(&gl)
    }

    fn load(&mut self, kernel: &Kernel) -> Result<Self::Kernel, PathError> {
        let gl = self.device.enter()?;
        let has = |feature| features::has(&gl, self.form, feature);
        let needs = support::require(kernel, &self.limits, has)?;
        kernel::Program::new(&gl, kernel, self.form).map_err(|error| match error {
            // An extension may cover only a part of a feature.
            PathError::Failed(reason) if !needs.features.is_empty() => {
                PathError::Unavailable(reason)
            }
            other => other,
        })
    }

    fn create_batch(&mut self, timing: Timing) -> Result<Self::Batch, PathError> {
        batch::Batch::new(&self.device.enter()?, timing)
    }

    fn record_into(
        &mut self,
        batch: &mut Self::Batch,
        launches: &[Launch<Self>],
    ) -> Result<(), PathError> {
        batch.record(&self.device.enter()?, launches)
    }

    fn submit(&mut self, batch: &mut Self::Batch) -> Result<u64, PathError> {
        let gl = self.device.enter()?;
        batch.issue(&gl);
        self.fences.insert(&gl)
    }

    fn wait(&mut self, event: u64) -> Result<(), PathError> {
        self.fences.wait(&self.device.enter()?, event)
    }

    fn wait_spinning(&mut self, event: u64, spin: Duration) -> Result<(), PathError> {
        let gl = self.device.enter()?;
        poll_for(spin, || self.fences.poll(&gl, event))?;
        self.fences.wait(&gl, event)
    }

    fn has_ended(&mut self, event: u64) -> Result<bool, PathError> {
        let gl = self.device.enter()?;
        Ok(self.fences.poll(&gl, event)? || gl.check("polling").map(|()| false)?)
    }

    fn gpu_time(&mut self, batch: &Self::Batch) -> Result<Option<Duration>, PathError> {
        Ok(batch.times(&self.device.enter()?)?.first().copied())
    }

    fn launch_ends(&mut self, batch: &Self::Batch) -> Result<Vec<Duration>, PathError> {
        Ok(batch
            .times(&self.device.enter()?)?
            .into_iter()
            .skip(1)
            .collect())
    }
}
