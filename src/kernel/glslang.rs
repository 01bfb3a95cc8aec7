//! glslang's C interface. The `glslang` crate cannot ask for source lines in the SPIR-V.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use glslang_sys as sys;

/// The API whose rules a shader follows.
#[derive(Clone, Copy, Debug)]
pub(super) enum Client {
    /// Vulkan 1.1.
    Vulkan,
    /// `GL_ARB_gl_spirv`.
    OpenGl,
}

/// Given the name in an `#include` and the including file's name, gives a name and its text.
pub(super) type Includer<'a> = dyn FnMut(&str, &str) -> Option<(String, String)> + 'a;

/// One compute shader to compile.
pub(super) struct Input<'a> {
    pub client: Client,
    pub source: &'a str,
    /// The name under which the SPIR-V records source lines. With none, it records none.
    pub lines_of: Option<&'a str>,
    pub includer: &'a mut Includer<'a>,
}

/// Compiles a shader, or gives glslang's log.
pub(super) fn compile(mut input: Input<'_>) -> Result<Vec<u32>, String> {
    glslang::Compiler::acquire().ok_or("glslang did not start")?;
    let code = c_string(input.source)?;
    let (client, client_version, target_language_version) = match input.client {
        Client::Vulkan => (
            sys::glslang_client_t::Vulkan,
            sys::glslang_target_client_version_t::Vulkan1_1,
            sys::glslang_target_language_version_t::SPIRV1_3,
        ),
        Client::OpenGl => (
            sys::glslang_client_t::OpenGL,
            sys::glslang_target_client_version_t::OpenGL450,
            sys::glslang_target_language_version_t::SPIRV1_0,
        ),
    };
    let limits = glslang::limits::DEFAULT_LIMITS;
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
        callbacks_ctx: (&raw mut input.includer).cast(),
    };
    // SAFETY: glslang has started, and `raw` and all that it points at outlive the handles.
    unsafe {
        let handles = Handles {
            shader: sys::glslang_shader_create(&raw),
            program: sys::glslang_program_create(),
        };
        handles.parse(&raw, input.lines_of)?;
        handles.generate(input.lines_of)
    }
}

const STAGE: sys::glslang_stage_t = sys::glslang_stage_t::Compute;

struct Handles {
    shader: *mut sys::glslang_shader_t,
    program: *mut sys::glslang_program_t,
}

impl Handles {
    /// # Safety
    /// The shader was made from `input`.
    unsafe fn parse(&self, input: &sys::glslang_input_t, name: Option<&str>) -> Result<(), String> {
        // SAFETY: the shader is alive, and copies the code that it is given.
        unsafe {
            let log = || text(sys::glslang_shader_get_info_log(self.shader));
            if sys::glslang_shader_preprocess(self.shader, input) == 0 {
                return Err(log());
            }
            if let Some(name) = name {
                let code = text(sys::glslang_shader_get_preprocessed_code(self.shader));
                let code = c_string(&name_main_file(&code, name))?;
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

/// Names the main file in preprocessed code, where it is only source string 0. glslang would
/// credit its lines to whichever included file it met last.
fn name_main_file(code: &str, name: &str) -> String {
    let name = name.replace(['"', '\\', '\n', '\r'], "_");
    let rewrite = |(line, number): (&str, u32)| match line.strip_suffix(" 0") {
        Some(directive) if line.starts_with("#line ") && directive != "#line" => {
            format!("{directive} \"{name}\"\n")
        }
        _ if line.starts_with("#version") => format!(
            "{line}\n#extension GL_GOOGLE_cpp_style_line_directive : enable\n#line {} \"{name}\"\n",
            number + 1
        ),
        _ => format!("{line}\n"),
    };
    code.lines().zip(1..).map(rewrite).collect()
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
    includer: *mut c_void,
    name: *const c_char,
    including: *const c_char,
    _depth: usize,
) -> *mut sys::glsl_include_result_t {
    // SAFETY: glslang passes two strings, and the pointer that `compile` gave it.
    let found = unsafe { (*includer.cast::<&mut Includer<'_>>())(&text(name), &text(including)) };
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::needs::Needs;
    use crate::kernel::{Constants, Kernel};

    #[test]
    fn lines_before_inside_and_after_an_include_keep_their_files() {
        let source = "// A comment comes first.
            #version 450
            #extension GL_GOOGLE_include_directive : require
            #extension GL_EXT_shader_explicit_arithmetic_types : require
            float before(float x) { return float(float16_t(x)); }
            #include \"wide.glsl\"
            layout(binding = 0) buffer B { float x; };
            void main() { x = float(int64_t(inside(before(x)))); }";
        let included = "\nfloat inside(float x) { return float(double(x)); }\n";
        let input = Input {
            client: Client::Vulkan,
            source,
            lines_of: Some("größe.comp"),
            includer: &mut |name, _| Some((name.to_owned(), included.to_owned())),
        };
        let kernel = Kernel::from_spirv(compile(input).unwrap(), Constants::new()).unwrap();
        let features = Needs::of(&kernel).unwrap().features.into_iter();
        let places: Vec<_> = features
            .map(|need| format!("{} {}", need.line.unwrap(), need.feature))
            .collect();
        let expected = [
            "größe.comp:5 half floats (Float16)",
            "wide.glsl:2 doubles (Float64)",
            "größe.comp:8 64-bit integers (Int64)",
        ];
        assert_eq!(places, expected);
    }
}
