//! The context, and the objects that live in it.

use std::ops::Deref;
use std::sync::mpsc::{Receiver, Sender, channel};

use glow::HasContext;
use khronos_egl as egl;

use super::adapter::{self, Displaced, Display, remedy};
use crate::path::clock::Clock;
use crate::path::gpu::Gpu;
use crate::path::{Identity, Limits, PathError};

/// glow passes sizes and offsets as `i32`.
const MAX_BUFFER_BYTES: i64 = i32::MAX as i64;
/// The least uniform block that OpenGL promises, which is where push constants go.
const MAX_PUSH_CONSTANT_BYTES: usize = 16_384;

type ResetStatus = unsafe extern "system" fn() -> u32;
type GetQuery = unsafe extern "system" fn(u32, u32, *mut i32);

/// An object to delete.
pub enum Garbage {
    Buffer(glow::Buffer),
    Program(glow::Program),
    Query(glow::Query),
}

/// Owns an object. Any thread may drop it: the deletion waits until the context is next current.
pub struct Owner(Option<Garbage>, Sender<Garbage>);

impl Drop for Owner {
    fn drop(&mut self) {
        // With no receiver the context is gone, and took the object with it.
        let _ = self.0.take().map(|garbage| self.1.send(garbage));
    }
}

pub struct Device {
    pub stays_current: bool,
    display: Display,
    context: egl::Context,
    gl: glow::Context,
    clock: Clock,
    uniform_alignment: usize,
    reset_status: Option<ResetStatus>,
    garbage: (Sender<Garbage>, Receiver<Garbage>),
}

// SAFETY: EGL's handles are valid on any thread. OpenGL is called only through `enter`, which fails
// while the context is current on another.
unsafe impl Send for Device {}

impl Device {
    pub fn new(display: Display) -> Result<Self, PathError> {
        let egl = display.egl;
        let too_old = |error| {
            PathError::Unavailable(format!("no OpenGL 4.5 context ({error:?}): {}", remedy()))
        };
        let _displaced = Displaced::note(&display);
        egl.bind_api(egl::OPENGL_API).map_err(too_old)?;
        let wishes = [
            egl::SURFACE_TYPE,
            egl::PBUFFER_BIT,
            egl::RENDERABLE_TYPE,
            egl::OPENGL_BIT,
            egl::NONE,
        ];
        let config = egl
            .choose_first_config(display.raw, &wishes)
            .map_err(too_old)?;
        let config = config.ok_or_else(|| too_old(egl::Error::BadConfig))?;
        let create = |on_reset| {
            let attributes = [
                [egl::CONTEXT_MAJOR_VERSION, 4],
                [egl::CONTEXT_MINOR_VERSION, 5],
                [
                    egl::CONTEXT_OPENGL_PROFILE_MASK,
                    egl::CONTEXT_OPENGL_CORE_PROFILE_BIT,
                ],
                [egl::CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY, on_reset],
                [egl::NONE; 2],
            ];
            egl.create_context(display.raw, config, None, attributes.as_flattened())
        };
        // Without notification a GPU reset would pass in silence.
        let context = create(egl::LOSE_CONTEXT_ON_RESET)
            .or_else(|_| create(egl::NO_RESET_NOTIFICATION))
            .map_err(too_old)?;
        egl.make_current(display.raw, None, None, Some(context))
            .map_err(too_old)?;
        let address = |name: &str| {
            egl.get_proc_address(name)
                .map_or(std::ptr::null(), |f| f as *const _)
        };
        // SAFETY: the context is current, and the type is that of OpenGL 4.5's function.
        let (gl, reset_status) = unsafe {
            (
                glow::Context::from_loader_function(address),
                adapter::function(egl, "glGetGraphicsResetStatus"),
            )
        };
        let mut bits = 0;
        // SAFETY: as above, and the answer is one integer.
        unsafe {
            if let Some(get_query) = adapter::function::<GetQuery>(egl, "glGetQueryiv") {
                get_query(glow::TIMESTAMP, glow::QUERY_COUNTER_BITS, &mut bits);
            }
        }
        // SAFETY: the context is current.
        let alignment = unsafe { gl.get_parameter_i32(glow::UNIFORM_BUFFER_OFFSET_ALIGNMENT) };
        let clock = Clock {
            bits: bits as u32,
            nanoseconds_per_tick: 1.0,
        };
        Ok(Self {
            stays_current: false,
            display,
            context,
            gl,
            clock,
            uniform_alignment: alignment.max(1) as usize,
            reset_status,
            garbage: channel(),
        })
    }

    /// Makes the context current on this thread.
    pub fn enter(&mut self) -> Result<Current<'_>, PathError> {
        let Display { egl, raw } = self.display;
        let displaced = (!self.stays_current).then(|| Displaced::note(&self.display));
        if egl.get_current_context() != Some(self.context) {
            egl.bind_api(egl::OPENGL_API)
                .and_then(|()| egl.make_current(raw, None, None, Some(self.context)))
                .map_err(|error| PathError::Failed(format!("eglMakeCurrent returned {error:?}")))?;
        }
        for garbage in self.garbage.1.try_iter() {
            // SAFETY: the context is current, and the object's one owner has let it go.
            unsafe {
                match garbage {
                    Garbage::Buffer(buffer) => self.gl.delete_buffer(buffer),
                    Garbage::Program(program) => self.gl.delete_program(program),
                    Garbage::Query(query) => self.gl.delete_query(query),
                }
            }
        }
        Ok(Current {
            device: self,
            _displaced: displaced,
        })
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        let Display { egl, raw } = self.display;
        // Neither failure leaves anything that could be done.
        if egl.get_current_context() == Some(self.context) {
            let _ = egl.make_current(raw, None, None, None);
        }
        let _ = egl.destroy_context(raw, self.context);
    }
}

/// Proof that the context is current on this thread, which every OpenGL call relies on.
pub struct Current<'a> {
    device: &'a Device,
    _displaced: Option<Displaced>,
}

impl Deref for Current<'_> {
    type Target = glow::Context;

    fn deref(&self) -> &glow::Context {
        &self.device.gl
    }
}

impl Current<'_> {
    pub fn own(&self, object: Garbage) -> Owner {
        Owner(Some(object), self.device.garbage.0.clone())
    }

    pub fn clock(&self) -> Clock {
        self.device.clock
    }

    pub fn uniform_alignment(&self) -> usize {
        self.device.uniform_alignment
    }

    pub fn egl(&self) -> &adapter::Egl {
        self.device.display.egl
    }

    pub fn has_extension(&self, name: &str) -> bool {
        self.supported_extensions().contains(name)
    }

    pub fn identity(&self, gpu: Option<&Gpu>) -> Result<Identity, PathError> {
        // SAFETY: the context is current.
        let [device, vendor, version] = [glow::RENDERER, glow::VENDOR, glow::VERSION]
            .map(|name| unsafe { self.get_parameter_string(name) });
        let software = ["llvmpipe", "softpipe"]
            .into_iter()
            .find(|name| device.contains(name));
        if let (Some(gpu), Some(_)) = (gpu, software) {
            // Mesa falls back to the CPU when a GPU's driver is missing.
            return Err(gpu.unreachable("OpenGL", &remedy()));
        }
        let name = software
            .map(str::to_owned)
            .or_else(|| self.device.display.driver_name())
            .unwrap_or(vendor);
        // "4.6 (Core Profile) Mesa 22.3.6", or "4.5.0 NVIDIA 550.54".
        let release = version
            .split_once(") ")
            .or(version.split_once(' '))
            .map_or(&*version, |split| split.1);
        Ok(Identity {
            device,
            kind: Limits::baseline(gpu).kind,
            driver: format!("{name}, {release}"),
        })
    }

    pub fn limits(&self, gpu: Option<&Gpu>) -> Limits {
        // SAFETY: the context is current, and OpenGL 4.5 has these names.
        unsafe {
            let by_axis =
                |name| [0, 1, 2].map(|axis| self.get_parameter_indexed_i32(name, axis) as u32);
            let [x, y, z] = by_axis(glow::MAX_COMPUTE_WORK_GROUP_COUNT);
            let uniform_blocks = self.get_parameter_i32(glow::MAX_COMPUTE_UNIFORM_BLOCKS) as usize;
            // Mesa 22 reports sizes past 2 GiB as negative.
            let block_bytes = self.get_parameter_i64(glow::MAX_SHADER_STORAGE_BLOCK_SIZE) as u64;
            let chip = gpu.and_then(|gpu| gpu.chip.as_deref()).unwrap_or_default();
            Limits {
                subgroup_sizes: Vec::from_iter(super::features::subgroup_size(self)),
                needs_few_branches: chip.starts_with("gfx11")
                    && self
                        .get_parameter_string(glow::RENDERER)
                        .contains("LLVM 15."),
                buffer_bytes: block_bytes.min(MAX_BUFFER_BYTES as u64) as usize,
                allocation_bytes: i32::MAX as usize,
                storage_alignment: (self
                    .get_parameter_i32(glow::SHADER_STORAGE_BUFFER_OFFSET_ALIGNMENT))
                .max(4) as usize,
                uniform_alignment: self.uniform_alignment(),
                bindings: self.get_parameter_i32(glow::MAX_COMPUTE_SHADER_STORAGE_BLOCKS) as usize,
                // One holds the push constants.
                uniform_blocks: uniform_blocks.saturating_sub(1),
                // radeonsi 22 claims more in y and z than later releases and RADV do.
                groups: [x, y.min(u16::MAX.into()), z.min(u16::MAX.into())],
                workgroup_size: by_axis(glow::MAX_COMPUTE_WORK_GROUP_SIZE),
                workgroup_invocations: self
                    .get_parameter_i32(glow::MAX_COMPUTE_WORK_GROUP_INVOCATIONS)
                    as u32,
                shared_bytes: self.get_parameter_i32(glow::MAX_COMPUTE_SHARED_MEMORY_SIZE) as u32,
                push_constant_bytes: MAX_PUSH_CONSTANT_BYTES,
                ..Limits::baseline(gpu)
            }
        }
    }

    /// Fails if any call since the last check did, or if the GPU was reset.
    pub fn check(&self, doing: &str) -> Result<(), PathError> {
        // SAFETY: the context is current.
        let (error, reset) = unsafe {
            (
                self.get_error(),
                self.device.reset_status.map(|status| status()),
            )
        };
        if reset.is_some_and(|reset| reset != glow::NO_ERROR) {
            return Err(PathError::Lost(
                "the GPU was reset, and the context is lost".into(),
            ));
        }
        match error {
            glow::NO_ERROR => Ok(()),
            glow::OUT_OF_MEMORY => Err(PathError::Unavailable(format!(
                "out of memory while {doing}"
            ))),
            _ => Err(PathError::Failed(format!(
                "OpenGL error {error:#06x} while {doing}"
            ))),
        }
    }
}
