//! A user's shader, from GLSL of either flavour or from SPIR-V, as a module that every path takes.

mod glsl;
mod includes;
mod normalize;
mod opengl_flavour;
mod reflection;
mod screen;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rspirv::spirv::MAGIC_NUMBER;
use serde::{Deserialize, Serialize};

use super::{Constants, KernelError};
use crate::file;

use normalize::Origin;
pub use reflection::{Axis, Block, Member, Reflection, SpecConstant};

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
        let name = path.to_string_lossy();
        let bytes = file::read(path, file::MAX_KERNEL_BYTES).map_err(|why| refusal(&name, why))?;
        Self::new(&name, Some(path), &bytes, options)
    }

    /// As [`Source::load`], from memory. It can include nothing.
    pub fn from_bytes(name: &str, bytes: &[u8], options: &Options) -> Result<Self, KernelError> {
        Self::new(name, None, bytes, options)
    }

    fn new(
        name: &str,
        path: Option<&Path>,
        bytes: &[u8],
        options: &Options,
    ) -> Result<Self, KernelError> {
        let refuse = |why: String| refusal(name, why);
        let mut files = Vec::from_iter(path.map(Path::to_owned));
        let (words, defaults) = match spirv_words(bytes).map_err(refuse)? {
            Some(_) if !options.defines.is_empty() => {
                return Err(refuse("defines are for GLSL, and this is SPIR-V".into()));
            }
            Some(words) => (words, None),
            None => {
                let compiled = glsl::compile(name, path, bytes, &options.defines)?;
                files.extend(compiled.included);
                (compiled.spirv, Some(compiled.defaults))
            }
        };
        let damaged = |why| refuse(format!("damaged SPIR-V: {why}"));
        let module = screen::module(&words).map_err(damaged)?;
        let (spirv, origins) =
            normalize::module(&words, &module, options.entry.as_deref()).map_err(refuse)?;
        if defaults.is_none() {
            screen::types(&spirv).map_err(damaged)?;
        }
        Ok(Self {
            spirv,
            origins,
            defaults: defaults.unwrap_or_default(),
            files,
        })
    }

    /// The module, with one entry point, `main`, and its bindings numbered from 0 in set 0.
    pub fn spirv(&self) -> &[u32] {
        &self.spirv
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
