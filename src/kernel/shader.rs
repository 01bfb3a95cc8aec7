//! A shader as a plan names it: its source, and every choice that makes one kernel of it.

use std::borrow::Cow;
use std::fmt::{self, Write as _};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::{Constants, Kernel, KernelError, OwnKernel, glsl, prebuilt};

macro_rules! named_sources {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../shaders/", $name)))),*]
    };
}

/// The files that a built-in shader can `#include`.
const INCLUDES: &[(&str, &str)] = named_sources![
    "activation.glsl",
    "batch_norm.glsl",
    "half.glsl",
    "lengths.glsl",
    "map.glsl",
    "matrix_cores.glsl",
    "matrix_product.glsl",
    "operands.glsl",
    "ranking.glsl",
    "results.glsl",
    "rows.glsl",
    "scoring.glsl",
    "stages.glsl",
    "team_sum.glsl",
    "teams.glsl",
    "tiled_product.glsl",
    "vectors.glsl",
];

/// Identifies a source, or a source with its constants.
pub type Digest = u64;

/// One of our shaders in one configuration, or a user's kernel. Making one compiles nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shader {
    /// Tells its SPIR-V from all other: the source's name, then the macros.
    module: String,
    source: Cow<'static, str>,
    defines: String,
    constants: Constants,
    subgroup_size: Option<u32>,
    own: Option<Arc<OwnKernel>>,
}

impl Shader {
    /// From a file of `shaders/`, or from generated GLSL. `name` must be usable in a file name.
    pub fn new(name: &str, source: impl Into<Cow<'static, str>>) -> Self {
        Self {
            module: name.into(),
            source: source.into(),
            defines: String::new(),
            constants: Constants::new(),
            subgroup_size: None,
            own: None,
        }
    }

    /// A user's kernel, which has no text here.
    pub fn own(name: &str, own: OwnKernel) -> Self {
        let mut hasher = DefaultHasher::new();
        own.hash(&mut hasher);
        Self {
            own: Some(Arc::new(own)),
            ..Self::new(&format!("{name}-{:016x}", hasher.finish()), "")
        }
    }

    /// The user's kernel that it is.
    pub fn own_kernel(&self) -> Option<&OwnKernel> {
        self.own.as_deref()
    }

    /// Defines a macro if `condition` holds. Each set of macros is a SPIR-V module of its own.
    #[must_use]
    pub fn define_if(mut self, condition: bool, name: &str) -> Self {
        if condition {
            _ = write!(self.module, "-{}", name.to_lowercase());
            _ = writeln!(self.defines, "#define {name} 1");
        }
        self
    }

    /// Sets the specialization constants, from id 0 on.
    #[must_use]
    pub fn specialized(self, values: impl IntoIterator<Item = u32>) -> Self {
        Self {
            constants: (0..).zip(values).collect(),
            ..self
        }
    }

    /// Asks for subgroups of this size, which must be among the device's `Limits::subgroup_sizes`.
    #[must_use]
    pub fn with_subgroup_size(self, subgroup_size: Option<u32>) -> Self {
        Self {
            subgroup_size,
            ..self
        }
    }

    /// The size of subgroup that it asks for.
    pub fn subgroup_size(&self) -> Option<u32> {
        self.subgroup_size
    }

    /// The name of its SPIR-V module.
    pub fn module(&self) -> &str {
        &self.module
    }

    /// Its specialization constants.
    pub fn constants(&self) -> &Constants {
        &self.constants
    }

    /// The GLSL, with its macros defined and its includes in place.
    pub fn text(&self) -> String {
        fn expand(source: &str, defines: &str, text: &mut String) {
            for line in source.split_inclusive('\n') {
                let name = line.strip_prefix("#include \"");
                let name = name.and_then(|rest| rest.split('"').next());
                match INCLUDES.iter().find(|include| Some(include.0) == name) {
                    Some((_, included)) => expand(included, "", text),
                    None => text.push_str(line),
                }
                if line.starts_with("#version") {
                    text.push_str(defines);
                }
            }
        }
        let mut text = String::new();
        expand(&self.source, &self.defines, &mut text);
        text
    }

    /// Of the module, and of the module with its constants and its subgroup size.
    pub fn digests(&self) -> (Digest, Digest) {
        let short = |hash: &Sha256| {
            let first = hash.clone().finalize().first_chunk().copied();
            u64::from_be_bytes(first.expect("32 bytes"))
        };
        let module = Sha256::new_with_prefix(self.text());
        let specialized = module.clone().chain_update(format!("{:?}", self.constants));
        let specialized =
            specialized.chain_update(bytemuck::cast_slice(self.subgroup_size.as_slice()));
        (short(&module), short(&specialized))
    }

    /// Whether the direct path can run it with no compiler on the host.
    pub fn is_prebuilt(&self) -> bool {
        matches!(self.own.as_deref(), Some(OwnKernel::Native(_))) || prebuilt::has(self.digests().1)
    }

    /// The kernel, from prebuilt SPIR-V if there is some: glslang takes a third of a second to start.
    pub fn kernel(&self) -> Result<Kernel, KernelError> {
        if let Some(own) = &self.own {
            return Ok(own.kernel()?.with_subgroup_size(self.subgroup_size));
        }
        let (module, specialized) = self.digests();
        let spirv = match prebuilt::find(module, prebuilt::SPIRV) {
            Some(bytes) => bytemuck::pod_collect_to_vec(bytes),
            None => glsl::compile(&self.module, &self.text())?,
        };
        Ok(Kernel {
            builtin: Some(specialized),
            subgroup_size: self.subgroup_size,
            ..Kernel::from_spirv(spirv, self.constants.clone())?
        })
    }
}

/// Leaves out the source, which is long and nearly always follows from the name.
impl Hash for Shader {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.module, &self.constants, self.subgroup_size).hash(state);
    }
}

/// The module, its constants and its subgroup size, usable as a file name.
impl fmt::Display for Shader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.module)?;
        (self.constants.values()).try_for_each(|value| write!(f, "-{value}"))?;
        (self.subgroup_size).map_or(Ok(()), |size| write!(f, "-wave{size}"))
    }
}
