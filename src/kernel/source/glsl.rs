//! A user's GLSL to SPIR-V, with its includes, its defines and errors that quote it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::includes::{File, Files, Inclusions};
use super::{opengl_flavour, refusal};
use crate::kernel::KernelError;
use crate::kernel::cache::{Cache, Key};
use crate::kernel::glslang::{self, Client, Input, User};
use crate::{file, suggest};

/// Of a line that an error quotes.
const MAX_QUOTED_CHARS: usize = 160;

/// SPIR-V, or glslang's log.
type Module = Result<Vec<u32>, String>;

pub(super) struct Compiled {
    pub spirv: Vec<u32>,
    pub defaults: HashMap<String, Vec<f64>>,
    pub included: Vec<PathBuf>,
}

/// Once for each set of defines.
pub(super) fn compile(
    name: &str,
    path: Option<&Path>,
    bytes: &[u8],
    variants: &[&[(String, String)]],
) -> Result<Vec<Compiled>, KernelError> {
    let text = plausible_text(bytes).map_err(|why| refusal(name, why))?;
    let files = Files::gather(name, path, text);
    let sources = variants
        .iter()
        .map(|defines| with_preamble(&files.all[0], defines));
    let sources = sources
        .collect::<Result<Vec<_>, _>>()
        .map_err(|why| refusal(name, why))?;
    let sources = Vec::from_iter(sources.iter().map(String::as_str));
    let mut modules = compile_cached(Client::Vulkan, &sources, &files);
    for client in [Client::NewVulkan, Client::NewestVulkan] {
        let is_too_old = |it: &Module| it.as_ref().is_err_and(|log| log.contains("SPIR-V version"));
        let both = sources
            .iter()
            .copied()
            .zip(&mut modules)
            .filter(|it| is_too_old(it.1));
        let (sources, modules): (Vec<_>, Vec<_>) = both.unzip();
        for (old, new) in modules
            .into_iter()
            .zip(compile_cached(client, &sources, &files))
        {
            *old = new;
        }
    }
    let modules = modules.into_iter().collect::<Result<Vec<_>, _>>();
    let modules = modules.map_err(|log| diagnose(&log, &files))?;
    // Vulkan's rules drop the initializers of uniforms, and OpenGL's keep them.
    let is_initialized = |file: &File| opengl_flavour::may_initialize_uniforms(&file.code);
    let wanted = if files.all.iter().any(is_initialized) {
        &sources[..]
    } else {
        &[]
    };
    let mut for_opengl = compile_cached(Client::NewOpenGl, wanted, &files).into_iter();
    let included = Vec::from_iter(files.all.into_iter().skip(1).filter_map(|file| file.path));
    let compiled = |spirv| {
        let defaults = for_opengl
            .next()
            .and_then(|it| opengl_flavour::initializers(&it.ok()?));
        Compiled {
            spirv,
            defaults: defaults.unwrap_or_default(),
            included: included.clone(),
        }
    };
    Ok(modules.into_iter().map(compiled).collect())
}

fn plausible_text(bytes: &[u8]) -> Result<String, String> {
    let text = file::read_from(bytes, file::MAX_TEXT_BYTES).map_err(|why| why.to_string())?;
    match file::text(&text) {
        text if text.trim().is_empty() => Err("it is empty".into()),
        text if text.contains('\0') => Err("it is neither GLSL nor SPIR-V".into()),
        text if text.starts_with("; SPIR-V") => {
            Err("it is SPIR-V as text: assemble it with spirv-as".into())
        }
        text => Ok(text),
    }
}

/// Puts the defines after `#version`, enables `#include`, and names the file for error messages.
fn with_preamble(file: &File, defines: &[(String, String)]) -> Result<String, String> {
    let (skipped, version) = match file.directives("version").next() {
        // SPIR-V has no compatibility profile, which adds nothing to a compute shader.
        Some((at, version)) => (at + 1, version.replace("compatibility", "core")),
        None => (0, "450".into()),
    };
    let before = file.code.lines().take(skipped.saturating_sub(1));
    if let Some(at) = before.into_iter().position(|line| !line.trim().is_empty()) {
        return Err(format!("line {} must come after #version", at + 1));
    }
    let mut source = format!("#version {version}\n");
    source += "#extension GL_GOOGLE_include_directive : enable\n";
    for (name, value) in defines {
        let is_name = name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_');
        if !is_name || name.contains(char::is_whitespace) || value.contains(['\n', '\r']) {
            return Err(format!("{name:?} = {value:?} cannot be a #define"));
        }
        source += &format!("#define {name} {value}\n");
    }
    source += &format!("#line {} \"{}\"\n", skipped + 1, file.name);
    source.extend(file.text.lines().skip(skipped).flat_map(|it| [it, "\n"]));
    Ok(source)
}

/// The first that is not cached is compiled with all after it, as a process for each would take longer.
fn compile_cached(client: Client, sources: &[&str], files: &Files) -> Vec<Module> {
    // Our own text stands for the options that it sets.
    let ours = [
        glslang::OWN_TEXT,
        include_str!("includes.rs"),
        include_str!("opengl_flavour.rs"),
    ];
    let settings = format!("{client:?} {:?}", files.links);
    let input = |&source| {
        let mut inclusions = Inclusions::new(files);
        let user = User {
            name: &files.all[0].name,
            includer: Box::new(move |name, including, depth| {
                inclusions.include(name, including, depth)
            }),
            loose_uniforms: (super::LOOSE_UNIFORMS, opengl_flavour::UNBOUND),
            rewrite: opengl_flavour::bind_every_block,
        };
        Input {
            client,
            source,
            user: Some(user),
        }
    };
    let mut rest = None;
    let module = |(at, &source): (usize, &&str)| {
        let texts = files.all.iter().flat_map(|file| [&*file.name, &file.text]);
        let inputs = ours.into_iter().chain([&settings, source]).chain(texts);
        Cache::shared().words(
            Key::new("glslang for users", inputs.map(str::as_bytes)),
            || {
                let compile =
                    || glslang::compile_confined(sources[at..].iter().map(input).collect());
                let (first, modules) = rest.get_or_insert_with(|| (at, compile()));
                modules[at - *first].clone()
            },
        )
    };
    sources.iter().enumerate().map(module).collect()
}

/// The first error of a log, as `file:line: cause, in` and the line's text.
fn diagnose(log: &str, files: &Files) -> KernelError {
    let error = log.lines().find_map(|line| line.strip_prefix("ERROR: "));
    let error = error.unwrap_or(log).trim();
    let tidy = |cause: &str| {
        // The parser's words for its own stack.
        let cause = cause.replace("memory exhausted", "the code nests too deeply");
        let cause = cause.trim().trim_start_matches("'' :");
        cause.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let located = files.all.iter().find_map(|file| {
        let rest = error.strip_prefix(&file.name)?.strip_prefix(':')?;
        let (number, cause) = rest.split_once(':')?;
        // What is missing at the end of a file is reported just past it.
        let lines = file.text.lines().zip(1..).take(number.parse().ok()?);
        let (line, number) = lines.filter(|it| !it.0.trim().is_empty()).last()?;
        let quoted = line.trim().replace(char::is_control, " ");
        let quoted: String = quoted.chars().take(MAX_QUOTED_CHARS).collect();
        let place = format!("{}:{number}", file.name);
        let hint = file
            .code
            .lines()
            .nth(number - 1)
            .and_then(suggest::lookalike);
        let hint = hint.unwrap_or_default();
        Some(refusal(
            &place,
            format!("{}, in `{quoted}`{hint}", tidy(cause)),
        ))
    });
    located.unwrap_or_else(|| refusal(&files.all[0].name, tidy(error)))
}
