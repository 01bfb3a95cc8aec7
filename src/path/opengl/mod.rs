//! The `opengl` and `opengl-spirv` paths: OpenGL 4.5 compute through EGL, with no window.

mod adapter;
mod batch;
mod buffer;
mod device;
mod features;
mod kernel;

use std::time::Duration;

use super::gpu::Gpu;
use super::{Identity, Launch, Limits, Path, PathError, support};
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

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn allocate(&mut self, bytes: usize) -> Result<Self::Buffer, PathError> {
        buffer::Buffer::new(&self.device.enter()?, bytes)
    }

    fn upload(&mut self, to: &Self::Buffer, offset: usize, bytes: &[u8]) -> Result<(), PathError> {
        to.upload(&self.device.enter()?, offset, bytes)
    }

    fn download(
        &mut self,
        from: &Self::Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), PathError> {
        from.download(&self.device.enter()?, offset, bytes)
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

    fn record(&mut self, launches: Vec<Launch<Self>>) -> Result<Self::Batch, PathError> {
        batch::Batch::record(&self.device.enter()?, launches)
    }

    fn run(&mut self, batch: &mut Self::Batch) -> Result<(), PathError> {
        batch.run(&self.device.enter()?)
    }

    fn gpu_time(&mut self, batch: &Self::Batch) -> Result<Option<Duration>, PathError> {
        batch.gpu_time(&self.device.enter()?)
    }
}
