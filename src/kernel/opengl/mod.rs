//! SPIR-V as OpenGL takes it: GLSL 4.50 from SPIRV-Cross, and that compiled to OpenGL's SPIR-V.

mod layout;
mod words;

use spirv_cross2::compile::CompilableTarget;
use spirv_cross2::compile::glsl::GlslVersion;
use spirv_cross2::spirv::Decoration;
use spirv_cross2::targets::Glsl;
use spirv_cross2::{Compiler, Module};

use super::cache::Cache;
use super::{Constants, Interface, Kernel, KernelError, glsl};

/// The uniform-buffer binding that stands in for push constants, which OpenGL lacks.
pub fn push_constant_binding(interface: &Interface) -> u32 {
    let taken = |number| {
        interface
            .bindings
            .iter()
            .any(|b| b.uniform && b.number == number)
    };
    (0..u32::MAX)
        .find(|&number| !taken(number))
        .unwrap_or_default()
}

/// The kernel as GLSL 4.50, with its specialization constants applied.
pub fn to_glsl(kernel: &Kernel) -> Result<String, KernelError> {
    translated(kernel, false)
}

fn translated(kernel: &Kernel, merges_views: bool) -> Result<String, KernelError> {
    // Our own text stands for the options that it sets.
    let ours = concat!(
        include_str!("mod.rs"),
        include_str!("layout.rs"),
        include_str!("words/mod.rs"),
        include_str!("words/access.rs")
    );
    let key = kernel.cache_key("SPIRV-Cross", &[ours.as_bytes(), &[merges_views.into()]]);
    let make = || {
        // Most drivers take two views as they are, so a merging that fails is left out.
        let merged = merges_views
            .then(|| words::rewrite(kernel, true).ok())
            .flatten();
        let spirv = merged.map_or_else(|| words::rewrite(kernel, false), Ok)?;
        translate(&spirv, kernel).map(String::into_bytes)
    };
    Ok(String::from_utf8_lossy(&Cache::shared().get_or_make(key, make)?).into_owned())
}

/// Parses a module, and replaces the defaults of its specialization constants.
fn specialize(spirv: &[u32], constants: &Constants) -> Result<Compiler<Glsl>, KernelError> {
    let mut compiler = Compiler::<Glsl>::new(Module::from_words(spirv))?;
    for constant in compiler.specialization_constants()? {
        if let Some(&value) = constants.get(&constant.constant_id) {
            compiler.set_specialization_constant_value(constant.id, value)?;
        }
    }
    Ok(compiler)
}

fn translate(spirv: &[u32], kernel: &Kernel) -> Result<String, KernelError> {
    let mut compiler = specialize(spirv, kernel.constants())?;
    let used = compiler.active_interface_variables()?;
    compiler.set_enabled_interface_variables(used)?;
    let binding = push_constant_binding(kernel.interface());
    for block in compiler
        .shader_resources()?
        .all_resources()?
        .push_constant_buffers
    {
        compiler.set_decoration(block.id, Decoration::Binding, Some(binding))?;
    }
    let mut options = Glsl::options();
    options.version = GlslVersion::Glsl450;
    options.emit_push_constant_as_uniform_buffer = true;
    let refuse = |error| {
        KernelError::Unsupported(format!(
            "something that OpenGL's GLSL cannot express ({error})"
        ))
    };
    Ok(compiler.compile(&options).map_err(refuse)?.to_string())
}

/// The kernel as SPIR-V for `GL_ARB_gl_spirv`, which refuses Vulkan's dialect.
pub fn to_spirv(kernel: &Kernel) -> Result<Vec<u32>, KernelError> {
    // Mesa 22 refuses two blocks on one binding in this form.
    let (text, is_ours) = (translated(kernel, true)?, kernel.builtin().is_some());
    glsl::compile_for_opengl("the translation for OpenGL", &text, is_ours)
}
