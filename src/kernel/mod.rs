//! Kernels: GLSL in, SPIR-V as the one form, and its translations for each path.

pub mod amdgpu;
pub mod bundle;
pub mod cache;
pub mod canary;
pub mod glsl;
#[allow(unsafe_code)]
mod glslang;
mod grammar;
pub mod needs;
pub mod opengl;
mod own;
pub mod prebuilt;
pub mod precision;
mod reflect;
mod shader;
pub mod source;

use std::collections::BTreeMap;

pub use own::{Native, OwnKernel, Pointer, with_defaults};
pub use reflect::{Binding, Interface};
pub use shader::{Digest, Shader};

/// Values of 32-bit specialization constants, by id. [`with_defaults`] sets those of any width.
pub type Constants = BTreeMap<u32, u32>;

/// Why a kernel could not be built or translated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KernelError {
    /// The source cannot be read, does not compile, or is damaged.
    #[error("{name}: {log}")]
    Compile {
        /// The source's name.
        name: String,
        /// The compiler's complaints.
        log: String,
    },
    /// SPIRV-Cross refused the module.
    #[error("cannot read the SPIR-V: {0}")]
    Spirv(#[from] spirv_cross2::SpirvCrossError),
    /// The module is valid, but uses something that no path provides.
    #[error("the kernel uses {0}, which is not supported")]
    Unsupported(String),
    /// A length or a size is not positive, as happens under defaults that are only placeholders.
    #[error("{what} is empty with these values of the specialization constants {constants:?}")]
    Empty {
        /// An array, or the work-group.
        what: &'static str,
        /// The ids of the constants that decide it.
        constants: Vec<u32>,
    },
    /// The module breaks a rule of SPIR-V.
    #[error("malformed SPIR-V: {0}")]
    Malformed(String),
}

impl From<amdgpu::LowerError> for KernelError {
    fn from(error: amdgpu::LowerError) -> Self {
        match error {
            amdgpu::LowerError::Unsupported { feature, .. } => Self::Unsupported(feature),
            amdgpu::LowerError::Malformed(why) => Self::Malformed(why),
        }
    }
}

/// A compute shader with its specialization constants fixed.
#[derive(Clone, Debug)]
pub struct Kernel {
    spirv: Vec<u32>,
    constants: Constants,
    subgroup_size: Option<u32>,
    interface: Interface,
    builtin: Option<Digest>,
    sites: Option<amdgpu::Sites>,
    unchecked: bool,
    aliased: bool,
    native: Option<Native>,
}

impl Kernel {
    /// Compiles a user's GLSL. Its bindings are numbered anew from 0, in their order.
    pub fn from_glsl(name: &str, source: &str, constants: Constants) -> Result<Self, KernelError> {
        let source = source::Source::from_bytes(name, source.as_bytes(), &Default::default())?;
        Self::from_spirv(source.spirv().into(), constants)
    }

    /// Takes a SPIR-V module with one compute entry point, `main`.
    pub fn from_spirv(spirv: Vec<u32>, constants: Constants) -> Result<Self, KernelError> {
        let declared = reflect::Declarations::of(&spirv, &constants)?;
        declared.check_constants(&constants)?;
        let interface = declared.interface()?;
        Ok(Self {
            spirv,
            constants,
            subgroup_size: None,
            interface,
            builtin: None,
            sites: None,
            unchecked: false,
            aliased: false,
            native: None,
        })
    }

    /// The same kernel, for subgroups of this size alone. With none, each path chooses.
    #[must_use]
    pub fn with_subgroup_size(self, subgroup_size: Option<u32>) -> Self {
        Self {
            subgroup_size,
            ..self
        }
    }

    /// The size of subgroup that it needs.
    pub fn subgroup_size(&self) -> Option<u32> {
        self.subgroup_size
    }

    /// The same kernel for the direct path alone, with bounds checks that note what they stop. It
    /// has one more binding, the last: the zeroed report that [`Self::sites`] describes.
    pub fn audited(&self) -> Result<Self, amdgpu::LowerError> {
        let options = amdgpu::Options {
            constants: self.constants.clone(),
            ..Default::default()
        };
        let mut audited = self.clone();
        audited.sites = Some(amdgpu::lower_audited(&self.spirv, &options)?.1);
        (audited.builtin, audited.unchecked) = (None, false);
        audited.interface.bindings.push(Binding {
            number: u32::MAX,
            uniform: false,
            written: true,
        });
        Ok(audited)
    }

    /// The places that its report covers, if it is [audited](Self::audited).
    pub fn sites(&self) -> Option<&amdgpu::Sites> {
        self.sites.as_ref()
    }

    /// The module, with its constants still at their defaults.
    pub fn spirv(&self) -> &[u32] {
        &self.spirv
    }

    /// The constants that every path must apply.
    pub fn constants(&self) -> &Constants {
        &self.constants
    }

    /// What a launch has to provide.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// The key of what a translator makes of it, which also depends on `more`.
    pub fn cache_key(&self, translator: &str, more: &[&[u8]]) -> cache::Key {
        let constants = Vec::from_iter(self.constants.iter().flat_map(|(&id, &bits)| [id, bits]));
        let size = self.subgroup_size.as_slice();
        let own = [&self.spirv[..], &constants, size].map(bytemuck::cast_slice);
        cache::Key::new(translator, own.into_iter().chain(more.iter().copied()))
    }

    /// Whether paths must keep it within its buffers.
    pub fn is_checked(&self) -> bool {
        self.builtin.is_none() && !self.unchecked
    }

    /// Whether it writes bytes that another of its bindings holds too.
    pub fn is_aliased(&self) -> bool {
        self.aliased
    }

    /// The code object, if it is one. It then has no SPIR-V.
    pub fn native(&self) -> Option<&Native> {
        self.native.as_ref()
    }

    /// Identifies it if it is one of ours, which stay within their buffers unchecked.
    pub fn builtin(&self) -> Option<Digest> {
        self.builtin
    }
}
