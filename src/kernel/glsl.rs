//! GLSL to SPIR-V, through glslang.

use glslang::error::GlslangError;
use glslang::{
    Compiler, CompilerOptions, OpenGlVersion, ShaderInput, ShaderSource, ShaderStage, SpirvVersion,
    Target, VulkanVersion,
};

use super::KernelError;

/// Compiles a Vulkan-flavoured compute shader for Vulkan 1.1.
pub fn compile(name: &str, source: &str) -> Result<Vec<u32>, KernelError> {
    let target = Target::Vulkan {
        version: VulkanVersion::Vulkan1_1,
        spirv_version: SpirvVersion::SPIRV1_3,
    };
    compile_for(target, name, source)
}

/// Compiles an OpenGL-flavoured compute shader for `GL_ARB_gl_spirv`.
pub(super) fn compile_for_opengl(name: &str, source: &str) -> Result<Vec<u32>, KernelError> {
    let target = Target::OpenGL {
        version: OpenGlVersion::OpenGL4_5,
        spirv_version: Some(SpirvVersion::SPIRV1_0),
    };
    compile_for(target, name, source)
}

fn compile_for(target: Target, name: &str, source: &str) -> Result<Vec<u32>, KernelError> {
    let refuse = |log: String| KernelError::Compile {
        name: name.to_owned(),
        log,
    };
    // glslang's wrapper panics on one.
    if let Some(line) = source.lines().position(|line| line.contains('\0')) {
        return Err(refuse(format!("line {} has a NUL byte", line + 1)));
    }
    let compiler = Compiler::acquire().ok_or_else(|| refuse("glslang did not start".into()))?;
    let source = ShaderSource::from(source);
    let options = CompilerOptions {
        target,
        ..CompilerOptions::default()
    };
    let no_defines: Option<&[(&str, Option<&str>)]> = None;
    ShaderInput::new(&source, ShaderStage::Compute, &options, no_defines, None)
        .and_then(|input| compiler.create_shader(input)?.compile())
        .map_err(|error| refuse(complaints(&error)))
}

/// The compiler's log on one line.
fn complaints(error: &GlslangError) -> String {
    match error {
        GlslangError::PreprocessError(log)
        | GlslangError::ParseError(log)
        | GlslangError::LinkError(log) => {
            let lines = log
                .log
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty());
            lines.collect::<Vec<_>>().join("; ")
        }
        other => other.to_string(),
    }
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
