//! A user's shader, from GLSL of either flavour or from SPIR-V, as a module that every path takes.

mod described;
mod foreign;
mod glsl;
mod includes;
mod integers;
mod normalize;
mod opengl_flavour;
mod reflection;
mod screen;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::slice;

use rspirv::spirv::MAGIC_NUMBER;
use serde::{Deserialize, Serialize};

use super::{Constants, KernelError, with_defaults};
use crate::file;

pub use described::{Axis, Block, Member, Reflection, SpecConstant};
pub use foreign::describe_foreign;
pub use integers::Integers;
use normalize::Origin;

/// The name of the uniform block that holds OpenGL's loose uniforms.
pub const LOOSE_UNIFORMS: &str = "LooseUniforms";

/// What may be chosen about a source.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Macros and their values, for GLSL.
    pub defines: Vec<(String, String)>,
    /// Which of the entry points of a SPIR-V module to run.
    pub entry: Option<String>,
}

/// A compute shader that has been compiled, or screened if it came as SPIR-V.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    spirv: Vec<u32>,
    /// Where the user put each block, by the id of its variable.
    origins: HashMap<u32, Origin>,
    /// The initializers of loose uniforms, by the names of their members.
    defaults: HashMap<String, Vec<f64>>,
    /// A path need not be Unicode, so these cannot be serialized.
    #[serde(skip)]
    files: Vec<PathBuf>,
}

impl Source {
    /// Reads GLSL or SPIR-V, whichever the file holds.
    pub fn load(path: &Path, options: &Options) -> Result<Self, KernelError> {
        Ok(Self::load_each(path, slice::from_ref(options))?.remove(0))
    }

    /// As [`Source::load`] with each of the options, but sooner.
    pub fn load_each(path: &Path, variants: &[Options]) -> Result<Vec<Self>, KernelError> {
        let name = path.to_string_lossy();
        let bytes = read(path).map_err(|why| refusal(&name, why))?;
        Self::each(&name, Some(path), &bytes, variants)
    }

    /// As [`Source::load`], from memory. It can include nothing.
    pub fn from_bytes(name: &str, bytes: &[u8], options: &Options) -> Result<Self, KernelError> {
        Ok(Self::each(name, None, bytes, slice::from_ref(options))?.remove(0))
    }

    fn each(
        name: &str,
        path: Option<&Path>,
        bytes: &[u8],
        variants: &[Options],
    ) -> Result<Vec<Self>, KernelError> {
        let refuse = |why: String| refusal(name, why);
        let files = Vec::from_iter(path.map(Path::to_owned));
        if let Some(words) = spirv_words(bytes).map_err(refuse)? {
            let damaged = |why| format!("damaged SPIR-V: {why}");
            let source = |options: &Options| {
                if !options.defines.is_empty() {
                    return Err("defines are for GLSL, and this is SPIR-V".into());
                }
                let source = Self::new(&words, options, files.clone(), damaged)?;
                screen::types(&source.spirv).map_err(damaged)?;
                Ok(source)
            };
            return variants
                .iter()
                .map(|it| source(it).map_err(refuse))
                .collect();
        }
        let defines = Vec::from_iter(variants.iter().map(|it| &it.defines[..]));
        let compiled = glsl::compile(name, path, bytes, &defines)
            .map_err(|error| foreign::describe(bytes).map_or(error, |it| refusal(name, it)))?;
        let damaged = |why| {
            format!(
                "the compiler made invalid SPIR-V of it, as it does of a constant array of over 65,532 elements: {why}"
            )
        };
        let source = |(compiled, options): (glsl::Compiled, _)| {
            let files = [&files[..], &compiled.included].concat();
            Ok(Self {
                defaults: compiled.defaults,
                ..Self::new(&compiled.spirv, options, files, damaged).map_err(refuse)?
            })
        };
        compiled.into_iter().zip(variants).map(source).collect()
    }

    fn new(
        words: &[u32],
        options: &Options,
        files: Vec<PathBuf>,
        damaged: fn(String) -> String,
    ) -> Result<Self, String> {
        let module = screen::module(words)
            .map_err(|why| screen::unknown_extension(words).unwrap_or_else(|| damaged(why)))?;
        let (spirv, origins) = normalize::module(words, &module, options.entry.as_deref())?;
        let shared = reflection::shared_defaults(&spirv).unwrap_or_default();
        Ok(Self {
            spirv: with_defaults(&spirv, &shared),
            origins,
            defaults: HashMap::new(),
            files,
        })
    }

    /// The module, with one entry point, `main`, and its bindings numbered from 0 in set 0.
    pub fn spirv(&self) -> &[u32] {
        &self.spirv
    }

    /// The same with new defaults for some specialization constants, given by id and bits.
    #[must_use]
    pub fn specialized(&self, values: &[(u32, u64)]) -> Self {
        Self {
            spirv: with_defaults(&self.spirv, values),
            ..self.clone()
        }
    }

    /// The file that it came from, and those that it includes.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Its blocks, parameters and constants. Lengths and the work-group size follow `constants`.
    pub fn reflect(&self, constants: &Constants) -> Result<Reflection, KernelError> {
        reflection::of(self, constants)
    }
}

/// The bytes of a kernel's file of any kind. Errors do not name the file.
pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    let explain =
        |why: std::io::Error| describe_foreign(path).map_or(why.to_string(), str::to_owned);
    file::read(path, file::MAX_KERNEL_BYTES).map_err(explain)
}

fn refusal(name: &str, why: impl ToString) -> KernelError {
    KernelError::Compile {
        name: name.into(),
        log: why.to_string(),
    }
}

/// The words of SPIR-V in either byte order, or nothing for what may be GLSL.
fn spirv_words(bytes: &[u8]) -> Result<Option<Vec<u32>>, String> {
    let (words, rest) = bytes.as_chunks();
    let orders = [u32::from_le_bytes, u32::from_be_bytes];
    let is_magic =
        |order: &fn(_) -> u32| words.first().is_some_and(|&it| order(it) == MAGIC_NUMBER);
    match orders.into_iter().find(is_magic) {
        Some(order) if rest.is_empty() => Ok(Some(words.iter().copied().map(order).collect())),
        Some(_) => Err("damaged SPIR-V: its length is not a whole number of words".into()),
        None => Ok(None),
    }
}
