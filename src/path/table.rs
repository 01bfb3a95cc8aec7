//! Every path: its name, its properties, and how it is opened. A new path is one row here.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::direct::{self, Direct};
use super::gpu::Gpu;
use super::hip::Hip;
use super::opengl::{OpenGl, ShaderForm};
use super::vulkan::{self, Vulkan};
use super::{Path, PathError};

/// What the layers above need to know of a path.
#[derive(Clone, Copy, Debug)]
pub struct Properties {
    /// Whether it sends packets of our own, and so stays closed on a GPU until `doctor` has passed there.
    pub needs_gate: bool,
    /// Whether it runs AMDGPU code objects: ours, which LLVM compiles, and users' own.
    pub runs_code_objects: bool,
    /// Whether it works through `/dev/kfd`. Once it has run anything, the whole GPU is in its compute
    /// power profile for as long as the path is open. A process can hold only one such path.
    pub uses_kfd: bool,
    /// Whether it can also submit work as a graph, which then races beside its plain launches.
    pub has_graphs: bool,
    /// What reads the kernel's SPIR-V. Paths that have the same can share a mistake.
    pub translator: &'static str,
}

const OWN_PACKETS: Properties = Properties {
    needs_gate: true,
    runs_code_objects: true,
    ..through("gpuderby")
};

const OWN_QUEUE: Properties = Properties {
    uses_kfd: true,
    ..OWN_PACKETS
};

const ROCM: Properties = Properties {
    needs_gate: false,
    has_graphs: true,
    ..OWN_QUEUE
};

const fn through(translator: &'static str) -> Properties {
    Properties {
        needs_gate: false,
        runs_code_objects: false,
        uses_kfd: false,
        has_graphs: false,
        translator,
    }
}

/// Takes an opened path, of whatever type.
pub(crate) trait WithPath {
    type Output;
    fn with(self, path: impl Path) -> Result<Self::Output, PathError>;
}

macro_rules! paths {
    ($($(#[$doc:meta])* $kind:ident, $name:literal, $properties:expr $(, $open:expr)?;)*) => {
        /// A way of computing that takes part in races.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum PathKind {
            $($(#[$doc])* #[serde(rename = $name)] $kind,)*
        }

        impl PathKind {
            /// Every path, in the order that tables list them.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// The name on the command line and in results.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            #[doc(hidden)]
            pub fn properties(self) -> Properties {
                match self {
                    $(Self::$kind => $properties,)*
                }
            }
        }

        /// Opens a path on a GPU, or else on the software drivers. Only `exec` calls this.
        pub(crate) fn open<W: WithPath>(
            kind: PathKind,
            gpu: Option<&Gpu>,
            options: &Options,
            taker: W,
        ) -> Result<W::Output, PathError> {
            $($(if kind == PathKind::$kind {
                let open: fn(Option<&Gpu>, &Options) -> _ = $open;
                return taker.with(open(gpu, options)?);
            })?)*
            Err(PathError::Unavailable(format!("the {kind} path submits nothing")))
        }
    };
}

paths! {
    /// PM4 command buffers over amdgpu's DRM ioctls, with no user-space driver.
    Direct, "direct", OWN_PACKETS, |gpu, options| Direct::open(gpu, &options.direct.of(PathKind::Direct));
    /// Vulkan.
    Vulkan, "vulkan", through("the Vulkan driver"), |gpu, options| Vulkan::open(gpu, options.vulkan);
    /// OpenGL, from GLSL.
    Opengl, "opengl", through("SPIRV-Cross"), |gpu, options| opengl(gpu, options, ShaderForm::Glsl);
    /// OpenGL, from SPIR-V.
    OpenglSpirv, "opengl-spirv", through("SPIRV-Cross"), |gpu, options| opengl(gpu, options, ShaderForm::Spirv);
    /// The same packets as `direct`, in a queue of our own on `/dev/kfd`. Submitting takes no system call.
    Kfd, "kfd", OWN_QUEUE, |gpu, options| Direct::open(gpu, &options.direct.of(PathKind::Kfd));
    /// ROCm's HIP runtime, with the same code objects as `direct`.
    Hip, "hip", ROCM, |gpu, options| Hip::open(gpu, options.owns_thread, options.direct.never_spin);
    /// Threads and SIMD on the host.
    Cpu, "cpu", through("nothing");
}

fn opengl(gpu: Option<&Gpu>, options: &Options, form: ShaderForm) -> Result<OpenGl, PathError> {
    let opened = OpenGl::open(gpu, form)?;
    Ok(match options.owns_thread {
        true => opened.tied_to_this_thread(),
        false => opened,
    })
}

/// Choices that are made when a path is opened.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    /// How `direct` and `kfd` submit. `hip` waits as they do.
    pub direct: direct::Options,
    /// How the `vulkan` path is opened.
    pub vulkan: vulkan::Options,
    /// Whether the path has its thread to itself, as in a worker process.
    pub owns_thread: bool,
}

impl Options {
    /// Makes the paths as alike as they can be.
    pub fn match_paths(&mut self) {
        // OpenGL has no choice of ring or of waiting, and RADV none of barrier.
        (self.direct.gfx_ring, self.vulkan.graphics_queue) = (true, true);
        (self.direct.never_spin, self.direct.full_barriers) = (true, true);
        self.vulkan.waves_of_32 = true;
    }
}

impl PathKind {
    /// Whether it has a row on this GPU, or on the software drivers, without being asked for.
    #[doc(hidden)]
    pub fn is_listed_on(self, gpu: Option<&Gpu>) -> bool {
        !self.properties().uses_kfd || gpu.is_some_and(Gpu::is_amdgpu)
    }

    /// Whether it has no compiler on this host, and so runs only the prebuilt kernels.
    pub fn runs_only_prebuilt(self) -> bool {
        self.properties().runs_code_objects && !crate::kernel::amdgpu::has_clang()
    }
}

impl fmt::Display for PathKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for PathKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mut all = Self::ALL.iter().copied();
        let found = all.find(|path| path.name().eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| {
            let names = Vec::from_iter(Self::ALL.iter().map(|path| path.name()));
            let hint = crate::suggest::hint(name, &names);
            format!("the paths are {}{hint}", names.join(", "))
        })
    }
}
