//! glslang's C interface. The `glslang` crate cannot ask for source lines in the SPIR-V.

mod confine;
#[deny(unsafe_code)]
mod folding;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::{Mutex, PoisonError, RwLock};

use glslang_sys as sys;

use crate::file::MAX_KERNEL_BYTES;
use folding::Suspects;

/// For the keys of the cache: our own text stands for the options and the rewriting in it.
pub(super) const OWN_TEXT: &str = concat!(include_str!("mod.rs"), include_str!("folding.rs"));

/// For each compilation.
const LIMITS: confine::Limits = confine::Limits {
    seconds: 5,
    memory_mib: 1024,
    stack_mib: 16,
};

/// Shared by the threads that are in glslang. A child that was forked then could inherit its locks held.
static IN_GLSLANG: RwLock<()> = RwLock::new(());

/// The API whose rules a shader follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Client {
    /// Vulkan 1.1.
    Vulkan,
    /// Vulkan 1.2, for the extensions that need SPIR-V 1.4.
    NewVulkan,
    /// Vulkan 1.3, for those that need SPIR-V 1.6.
    NewestVulkan,
    /// `GL_ARB_gl_spirv`.
    OpenGl,
    /// The same with SPIR-V 1.3, which has subgroups and which no driver takes.
    NewOpenGl,
}

/// Given the name in an `#include`, the including file's name and the depth, gives a name and its text.
pub(super) type Includer<'a> =
    dyn FnMut(&str, &str, usize) -> Result<(String, String), String> + Send + 'a;

/// One compute shader to compile.
pub(super) struct Input<'a> {
    pub client: Client,
    pub source: &'a str,
    pub user: Option<User<'a>>,
}

/// A user's shader keeps its source lines, may include files, and may be written for OpenGL.
pub(super) struct User<'a> {
    pub name: &'a str,
    pub includer: Box<Includer<'a>>,
    /// The name and the binding of the block that gathers uniforms outside any block.
    pub loose_uniforms: (&'a str, u32),
    /// Applied to the preprocessed code.
    pub rewrite: fn(&str) -> String,
}

/// Compiles a shader of ours, or gives glslang's log.
pub(super) fn compile(input: Input<'_>) -> Result<Vec<u32>, String> {
    let _shared = IN_GLSLANG.read().unwrap_or_else(PoisonError::into_inner);
    compile_here(input)
}

/// As [`compile`] for each input, in another process and under limits, for what a user wrote. One
/// that passes a limit is the last to be compiled, and those after it have its error.
pub(super) fn compile_confined(inputs: Vec<Input<'_>>) -> Vec<Result<Vec<u32>, String>> {
    inputs.iter().for_each(make_tables);
    let alone = || IN_GLSLANG.write().unwrap_or_else(PoisonError::into_inner);
    let count = inputs.len();
    let outcomes = confine::run(LIMITS, alone, inputs, |input| match compile_here(input)? {
        words if size_of_val(&*words) as u64 > MAX_KERNEL_BYTES => Err(format!(
            "it compiles to over {} MiB of SPIR-V",
            MAX_KERNEL_BYTES >> 20
        )),
        words => Ok(bytemuck::cast_slice(&words).to_vec()),
    });
    let words = |at: usize| match &outcomes[at.min(outcomes.len() - 1)] {
        Ok(bytes) => Ok(bytemuck::pod_collect_to_vec(bytes)),
        Err(log) => Err(log.clone()),
    };
    (0..count).map(words).collect()
}

/// Has glslang make its tables for a shader's `#version` here, where every child inherits them.
fn make_tables(input: &Input<'_>) {
    static MADE: Mutex<Vec<(Client, bool, String)>> = Mutex::new(Vec::new());
    let words = input.source.lines().next().unwrap_or_default().split(' ');
    let plain = words.filter(|word| word.len() < 16 && word.chars().all(char::is_alphanumeric));
    let version = Vec::from_iter(plain.take(2)).join(" ");
    let source = format!("#version {version}\n");
    let key = (input.client, input.user.is_some(), version);
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    if !made.contains(&key) {
        let user = input.user.as_ref().map(|user| User {
            includer: Box::new(|_, _, _| Err(String::new())),
            ..*user
        });
        _ = compile(Input {
            client: input.client,
            source: &source,
            user,
        });
        made.push(key);
    }
}

fn compile_here(input: Input<'_>) -> Result<Vec<u32>, String> {
    glslang::Compiler::acquire().ok_or("glslang did not start")?;
    let code = c_string(input.source)?;
    let (client, client_version, target_language_version) = {
        use sys::glslang_client_t::{OpenGL, Vulkan};
        use sys::glslang_target_client_version_t::{OpenGL450, Vulkan1_1, Vulkan1_2, Vulkan1_3};
        use sys::glslang_target_language_version_t::{SPIRV1_0, SPIRV1_3, SPIRV1_5, SPIRV1_6};
        match input.client {
            Client::Vulkan => (Vulkan, Vulkan1_1, SPIRV1_3),
            Client::NewVulkan => (Vulkan, Vulkan1_2, SPIRV1_5),
            Client::NewestVulkan => (Vulkan, Vulkan1_3, SPIRV1_6),
            Client::OpenGl => (OpenGL, OpenGL450, SPIRV1_0),
            Client::NewOpenGl => (OpenGL, OpenGL450, SPIRV1_3),
        }
    };
    let (name, rewrite) = input.user.as_ref().map(|it| (it.name, it.rewrite)).unzip();
    let loose_uniforms = input.user.as_ref().map(|it| it.loose_uniforms);
    let mut includes = Includes {
        includer: input.user.map(|it| it.includer),
        refusal: None,
    };
    let mut limits = glslang::limits::DEFAULT_LIMITS;
    // The default is 1. Counters become storage blocks, so no driver's limit on them applies.
    limits.set_max_atomic_counter_bindings(1024);
    // The default is 64. Each path holds a kernel to its own device's limit.
    limits.set_max_compute_work_group_size_z(1024);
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
        callbacks_ctx: (&raw mut includes).cast(),
    };
    let persistent = sys::glslang_input_t {
        messages: sys::glslang_messages_t::CASCADING_ERRORS,
        ..raw
    };
    // SAFETY: glslang has started, and `raw` and all that it points at outlive the handles.
    let start = |raw| unsafe { Handles::new(raw, loose_uniforms) };
    let handles = start(&raw)?;
    let preprocessed = handles.preprocess();
    // glslang knows where an include was refused, but not why.
    let explain = |log: String| match (&includes.refusal, log.split_once("'#include' :")) {
        (Some(why), Some((place, _))) => format!("{place}{why}"),
        _ => log,
    };
    let mut code = preprocessed.map_err(explain)?;
    if let Some(rewrite) = rewrite {
        code = rewrite(&code);
    }
    if let Some(suspects) = Suspects::of(&code) {
        let log = start(&persistent)?.parse(&suspects.probe()).err();
        let Some(mended) = suspects.mended(&log.unwrap_or_default()) else {
            handles.parse(&code)?;
            return Err("its uses of abs, sign and % cannot be kept from wrong folding".into());
        };
        code = mended;
    }
    handles.parse(&code)?;
    // SAFETY: it has been parsed.
    unsafe { handles.generate(name) }
}

const STAGE: sys::glslang_stage_t = sys::glslang_stage_t::Compute;

struct Handles<'a> {
    input: &'a sys::glslang_input_t,
    shader: *mut sys::glslang_shader_t,
    program: *mut sys::glslang_program_t,
}

impl<'a> Handles<'a> {
    /// # Safety
    /// glslang has started, and all that `input` points at lives as long as it does.
    unsafe fn new(
        input: &'a sys::glslang_input_t,
        loose_uniforms: Option<(&str, u32)>,
    ) -> Result<Self, String> {
        // SAFETY: the caller's promise.
        let handles = unsafe {
            Self {
                input,
                shader: sys::glslang_shader_create(input),
                program: sys::glslang_program_create(),
            }
        };
        loose_uniforms.map_or(Ok(()), |it| handles.relax(it))?;
        Ok(handles)
    }

    /// Lets the shader be written as OpenGL allows.
    fn relax(&self, (block, binding): (&str, u32)) -> Result<(), String> {
        use sys::glslang_shader_options_t as Options;
        let mut options = Options::AUTO_MAP_BINDINGS.0 | Options::AUTO_MAP_LOCATIONS.0;
        if self.input.client == sys::glslang_client_t::Vulkan {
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

    fn preprocess(&self) -> Result<String, String> {
        // SAFETY: the shader is alive, and was made from this input.
        unsafe {
            match sys::glslang_shader_preprocess(self.shader, self.input) {
                0 => Err(text(sys::glslang_shader_get_info_log(self.shader))),
                _ => Ok(text(sys::glslang_shader_get_preprocessed_code(self.shader))),
            }
        }
    }

    fn parse(&self, preprocessed: &str) -> Result<(), String> {
        let code = c_string(preprocessed)?;
        // SAFETY: the shader is alive, was made from this input, and copies the code.
        unsafe {
            sys::glslang_shader_set_preprocessed_code(self.shader, code.as_ptr());
            match sys::glslang_shader_parse(self.shader, self.input) {
                0 => Err(text(sys::glslang_shader_get_info_log(self.shader))),
                _ => Ok(()),
            }
        }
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

impl Drop for Handles<'_> {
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

/// What answers the `#include` lines of one compilation, and why it refused the first that it did.
struct Includes<'a> {
    includer: Option<Box<Includer<'a>>>,
    refusal: Option<String>,
}

/// An included file, which glslang knows by its first field.
#[repr(C)]
struct Included {
    view: sys::glsl_include_result_t,
    owned: [CString; 2],
}

unsafe extern "C" fn include(
    includes: *mut c_void,
    name: *const c_char,
    including: *const c_char,
    depth: usize,
) -> *mut sys::glsl_include_result_t {
    // SAFETY: glslang passes two strings, and the pointer that `compile_here` gave it.
    let (Includes { includer, refusal }, name, including) = unsafe {
        (
            &mut *includes.cast::<Includes<'_>>(),
            text(name),
            text(including),
        )
    };
    let found = includer.as_mut().and_then(|includer| {
        let found = includer(&name, &including, depth);
        found.map_err(|why| refusal.get_or_insert(why)).ok()
    });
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
