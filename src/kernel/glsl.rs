//! GLSL to SPIR-V, through glslang.

use super::KernelError;
use super::cache::{Cache, Key};
use super::glslang::{self, Client, Input};

type Compiler = fn(Input) -> Result<Vec<u32>, String>;

/// Compiles a Vulkan-flavoured compute shader of ours for Vulkan 1.1. The SPIR-V has no source lines,
/// so an edit to a comment does not change it.
pub fn compile(name: &str, source: &str) -> Result<Vec<u32>, KernelError> {
    compile_for(Client::Vulkan, glslang::compile, name, source)
}

/// Compiles an OpenGL-flavoured compute shader for `GL_ARB_gl_spirv`.
pub(super) fn compile_for_opengl(
    name: &str,
    source: &str,
    is_ours: bool,
) -> Result<Vec<u32>, KernelError> {
    let compiler: Compiler = match is_ours {
        true => glslang::compile,
        false => |input| glslang::compile_confined(vec![input]).remove(0),
    };
    compile_for(Client::OpenGl, compiler, name, source)
}

fn compile_for(
    client: Client,
    compiler: Compiler,
    name: &str,
    source: &str,
) -> Result<Vec<u32>, KernelError> {
    let input = Input {
        client,
        source,
        user: None,
    };
    let settings = format!("{client:?}");
    let inputs = [glslang::OWN_TEXT, &settings, source];
    let key = Key::new("glslang", inputs.map(str::as_bytes));
    Cache::shared()
        .words(key, || compiler(input))
        .map_err(|log| {
            let lines = log.lines().map(str::trim).filter(|line| !line.is_empty());
            KernelError::Compile {
                name: name.to_owned(),
                log: lines.collect::<Vec<_>>().join("; "),
            }
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compile_error_names_the_file_the_line_and_the_cause() {
        let source = "#version 450\nvoid main() {\n  missing = 1;\n}\n";
        let message = compile("broken.comp", source).unwrap_err().to_string();
        assert!(message.starts_with("broken.comp: "), "{message}");
        assert!(
            message.contains(":3: 'missing' : undeclared identifier"),
            "{message}"
        );
    }

    #[test]
    fn a_nul_byte_is_refused_without_a_panic() {
        let message = compile("nul.comp", "#version 450\n\0")
            .unwrap_err()
            .to_string();
        assert_eq!(message, "nul.comp: line 2 has a NUL byte");
    }
}
