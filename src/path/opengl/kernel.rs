//! Compute programs, from GLSL or from SPIR-V.

use std::ffi::{c_char, c_void};

use glow::HasContext;

use super::ShaderForm;
use super::adapter::function;
use super::device::{Current, Garbage, Owner};
use crate::kernel::{Kernel, opengl};
use crate::path::PathError;

// glow wraps neither.
type ShaderBinary = unsafe extern "system" fn(i32, *const u32, u32, *const c_void, i32);
type SpecializeShader = unsafe extern "system" fn(u32, *const c_char, u32, *const u32, *const u32);

pub struct Program {
    pub(super) raw: glow::Program,
    pub(super) push_constant_binding: u32,
    _owner: Owner,
}

impl Program {
    pub(super) fn new(gl: &Current, kernel: &Kernel, form: ShaderForm) -> Result<Self, PathError> {
        // SAFETY: the context is current.
        let raw = unsafe { gl.create_program() }.map_err(PathError::Failed)?;
        let program = Self {
            raw,
            push_constant_binding: opengl::push_constant_binding(kernel.interface()),
            _owner: gl.own(Garbage::Program(raw)),
        };
        // SAFETY: the context is current. An attached shader outlives its deletion, and goes with
        // the program.
        let shader = unsafe {
            let shader = gl
                .create_shader(glow::COMPUTE_SHADER)
                .map_err(PathError::Failed)?;
            gl.attach_shader(raw, shader);
            gl.delete_shader(shader);
            shader
        };
        match form {
            ShaderForm::Glsl => compile(gl, shader, &opengl::to_glsl(kernel)?),
            ShaderForm::Spirv => specialize(gl, shader, &opengl::to_spirv(kernel)?)?,
        }
        let refused = |log: String| {
            PathError::Failed(format!(
                "the driver refused the shader: {}",
                log.trim().replace('\n', "; ")
            ))
        };
        // SAFETY: the context is current, and both objects are alive.
        unsafe {
            if !gl.get_shader_compile_status(shader) {
                return Err(refused(gl.get_shader_info_log(shader)));
            }
            gl.link_program(raw);
            if !gl.get_program_link_status(raw) {
                return Err(refused(gl.get_program_info_log(raw)));
            }
        }
        gl.check("loading a shader").map(|()| program)
    }
}

fn compile(gl: &Current, shader: glow::Shader, source: &str) {
    // SAFETY: the context is current, and the shader is alive.
    unsafe {
        gl.shader_source(shader, source);
        gl.compile_shader(shader);
    }
}

fn specialize(gl: &Current, shader: glow::Shader, spirv: &[u32]) -> Result<(), PathError> {
    let missing = || PathError::Unavailable("the driver has no glSpecializeShader".into());
    let (name, bytes) = (shader.0.get(), size_of_val(spirv) as i32);
    // SAFETY: the context is current and has GL_ARB_gl_spirv, whose types these are. The constants
    // are already applied, so the two lists of them are empty.
    unsafe {
        let binary: ShaderBinary = function(gl.egl(), "glShaderBinary").ok_or_else(missing)?;
        let specialize: SpecializeShader =
            function(gl.egl(), "glSpecializeShaderARB").ok_or_else(missing)?;
        binary(
            1,
            &name,
            glow::SHADER_BINARY_FORMAT_SPIR_V,
            spirv.as_ptr().cast(),
            bytes,
        );
        specialize(
            name,
            c"main".as_ptr(),
            0,
            std::ptr::null(),
            std::ptr::null(),
        );
    }
    Ok(())
}
