//! glslang's C interface. The `glslang` crate cannot ask for source lines in the SPIR-V.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use glslang_sys as sys;

/// The API whose rules a shader follows.
#[derive(Clone, Copy, Debug)]
pub(super) enum Client {
    /// Vulkan 1.1.
    Vulkan,
    /// Vulkan 1.2, for the extensions that need SPIR-V 1.4.
    NewVulkan,
    /// `GL_ARB_gl_spirv`.
    OpenGl,
    /// The same with SPIR-V 1.3, which has subgroups and which no driver takes.
    NewOpenGl,
}

/// Given the name in an `#include`, the including file's name and the depth, gives a name and its text.
pub(super) type Includer<'a> = dyn FnMut(&str, &str, usize) -> Option<(String, String)> + 'a;

/// One compute shader to compile.
pub(super) struct Input<'a> {
    pub client: Client,
    pub source: &'a str,
    pub user: Option<User<'a>>,
}

/// A user's shader keeps its source lines, may include files, and may be written for OpenGL.
pub(super) struct User<'a> {
    pub name: &'a str,
    pub includer: &'a mut Includer<'a>,
    /// The name and the binding of the block that gathers uniforms outside any block.
    pub loose_uniforms: (&'a str, u32),
    /// Applied to the preprocessed code.
    pub rewrite: fn(&str) -> String,
}

/// Compiles a shader, or gives glslang's log.
pub(super) fn compile(mut input: Input<'_>) -> Result<Vec<u32>, String> {
    glslang::Compiler::acquire().ok_or("glslang did not start")?;
    let code = c_string(input.source)?;
    let (client, client_version, target_language_version) = {
        use sys::glslang_client_t::{OpenGL, Vulkan};
        use sys::glslang_target_client_version_t::{OpenGL450, Vulkan1_1, Vulkan1_2};
        use sys::glslang_target_language_version_t::{SPIRV1_0, SPIRV1_3, SPIRV1_5};
        match input.client {
            Client::Vulkan => (Vulkan, Vulkan1_1, SPIRV1_3),
            Client::NewVulkan => (Vulkan, Vulkan1_2, SPIRV1_5),
            Client::OpenGl => (OpenGL, OpenGL450, SPIRV1_0),
            Client::NewOpenGl => (OpenGL, OpenGL450, SPIRV1_3),
        }
    };
    let (name, rewrite) = input.user.as_ref().map(|it| (it.name, it.rewrite)).unzip();
    let mut limits = glslang::limits::DEFAULT_LIMITS;
    // The default is 1. Counters become storage blocks, so no driver's limit on them applies.
    limits.set_max_atomic_counter_bindings(1024);
    let raw = sys::glslang_input_t {
        language: sys::glslang_source_t::GLSL,
        stage: STAGE,
        client,
        client_version,
        target_language: sys::glslang_target_language_t::SPIRV,
        target_language_version,
        code: code.as_ptr(),
        default_version: 100,
        default_profile: sys::glslang_profile_t::None,
        force_default_version_and_profile: 0,
        forward_compatible: 0,
        messages: sys::glslang_messages_t::DEFAULT,
        // The crate's type is a transparent wrapper.
        resource: (&raw const limits).cast(),
        callbacks: sys::glsl_include_callbacks_t {
            include_system: Some(include),
            include_local: Some(include),
            free_include_result: Some(release),
        },
        callbacks_ctx: (&raw mut input.user).cast(),
    };
    // SAFETY: glslang has started, and `raw` and all that it points at outlive the handles.
    unsafe {
        let handles = Handles {
            shader: sys::glslang_shader_create(&raw),
            program: sys::glslang_program_create(),
        };
        if let Some(user) = &input.user {
            handles.relax(client, user.loose_uniforms)?;
        }
        handles.parse(&raw, rewrite)?;
        handles.generate(name)
    }
}

const STAGE: sys::glslang_stage_t = sys::glslang_stage_t::Compute;

struct Handles {
    shader: *mut sys::glslang_shader_t,
    program: *mut sys::glslang_program_t,
}

impl Handles {
    /// Lets the shader be written as OpenGL allows.
    fn relax(
        &self,
        client: sys::glslang_client_t,
        (block, binding): (&str, u32),
    ) -> Result<(), String> {
        use sys::glslang_shader_options_t as Options;
        let mut options = Options::AUTO_MAP_BINDINGS.0 | Options::AUTO_MAP_LOCATIONS.0;
        if client == sys::glslang_client_t::Vulkan {
            options |= Options::VULKAN_RULES_RELAXED.0;
        }
        let block = c_string(block)?;
        // SAFETY: the shader is alive, and copies the name.
        unsafe {
            sys::glslang_shader_set_options(self.shader, options as c_int);
            sys::glslang_shader_set_default_uniform_block_name(self.shader, block.as_ptr());
            sys::glslang_shader_set_default_uniform_block_set_and_binding(self.shader, 0, binding);
        }
        Ok(())
    }

    /// # Safety
    /// The shader was made from `input`.
    unsafe fn parse(
        &self,
        input: &sys::glslang_input_t,
        rewrite: Option<fn(&str) -> String>,
    ) -> Result<(), String> {
        // SAFETY: the shader is alive, and copies the code that it is given.
        unsafe {
            let log = || text(sys::glslang_shader_get_info_log(self.shader));
            if sys::glslang_shader_preprocess(self.shader, input) == 0 {
                return Err(log());
            }
            if let Some(rewrite) = rewrite {
                let code = text(sys::glslang_shader_get_preprocessed_code(self.shader));
                let code = c_string(&rewrite(&code))?;
                sys::glslang_shader_set_preprocessed_code(self.shader, code.as_ptr());
            }
            if sys::glslang_shader_parse(self.shader, input) == 0 {
                return Err(log());
            }
        }
        Ok(())
    }

    /// # Safety
    /// The shader has been parsed.
    unsafe fn generate(&self, name: Option<&str>) -> Result<Vec<u32>, String> {
        let rules = sys::glslang_messages_t::VULKAN_RULES | sys::glslang_messages_t::SPV_RULES;
        // SAFETY: both handles are alive, zero is valid in every option, and the program has as
        // many words as it says.
        unsafe {
            sys::glslang_program_add_shader(self.program, self.shader);
            if sys::glslang_program_link(self.program, rules.0) == 0 {
                return Err(text(sys::glslang_program_get_info_log(self.program)));
            }
            if let Some(name) = name {
                sys::glslang_program_set_source_file(self.program, STAGE, c_string(name)?.as_ptr());
            }
            let mut options = sys::glslang_spv_options_t {
                generate_debug_info: name.is_some(),
                disable_optimizer: true,
                ..std::mem::zeroed()
            };
            sys::glslang_program_SPIRV_generate_with_options(self.program, STAGE, &mut options);
            let mut words = vec![0; sys::glslang_program_SPIRV_get_size(self.program)];
            sys::glslang_program_SPIRV_get(self.program, words.as_mut_ptr());
            Ok(words)
        }
    }
}

impl Drop for Handles {
    fn drop(&mut self) {
        // SAFETY: each is deleted once, the program before the shader that it refers to.
        unsafe {
            sys::glslang_program_delete(self.program);
            sys::glslang_shader_delete(self.shader);
        }
    }
}

fn c_string(text: &str) -> Result<CString, String> {
    CString::new(text).map_err(|error| {
        let line = text[..error.nul_position()].matches('\n').count() + 1;
        format!("line {line} has a NUL byte")
    })
}

/// # Safety
/// `string` ends in a NUL.
unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    let string = unsafe { CStr::from_ptr(string) };
    string.to_string_lossy().into_owned()
}

/// An included file, which glslang knows by its first field.
#[repr(C)]
struct Included {
    view: sys::glsl_include_result_t,
    owned: [CString; 2],
}

unsafe extern "C" fn include(
    user: *mut c_void,
    name: *const c_char,
    including: *const c_char,
    depth: usize,
) -> *mut sys::glsl_include_result_t {
    // SAFETY: glslang passes two strings, and the pointer that `compile` gave it.
    let (user, name, including) = unsafe {
        (
            &mut *user.cast::<Option<User<'_>>>(),
            text(name),
            text(including),
        )
    };
    let found = user
        .as_mut()
        .and_then(|it| (it.includer)(&name, &including, depth));
    let Some((Ok(name), Ok(code))) = found.map(|(name, code)| (c_string(&name), c_string(&code)))
    else {
        return std::ptr::null_mut();
    };
    let view = sys::glsl_include_result_t {
        header_name: name.as_ptr(),
        header_data: code.as_ptr(),
        header_length: code.count_bytes(),
    };
    let owned = [name, code];
    Box::into_raw(Box::new(Included { view, owned })).cast()
}

unsafe extern "C" fn release(_: *mut c_void, file: *mut sys::glsl_include_result_t) -> c_int {
    // SAFETY: glslang hands back, once, what `include` gave it.
    drop(unsafe { Box::from_raw(file.cast::<Included>()) });
    0
}
