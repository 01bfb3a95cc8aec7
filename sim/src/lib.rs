//! A strict simulated amdgpu render node and `/dev/kfd`: the kernel interface, the command processor and
//! the shader cores of eight Radeon GPUs.
//!
//! The simulator sits below libc. Linking this crate into a program, or preloading
//! `libgpuderby_sim.so`, installs hooks for `open`, `ioctl`, `stat` and their kin. They pass every
//! call through until a simulated host is asked for, by `GPUDERBY_SIM=SPEC` in the environment or by
//! [`activate`]. From then on `/dev/dri`, `/dev/kfd` and their parts of `/sys` show the simulated GPUs alone.
//!
//! What would hang, fault or race on a GPU is a [`Violation`]: one line on standard error, and a job
//! that fails as it would after a GPU reset. A hazard inside a dispatch, such as a missing barrier, is a
//! [`Finding`], and the job goes on. Tests look inside an open node with an [`Inspector`].
//!
//! ```
//! gpuderby_sim::activate("gfx1100+gfx1036,display")?;
//! let node = std::fs::File::open("/dev/dri/renderD129")?;
//! let inspector = gpuderby_sim::Inspector::of(&node).expect("the node is simulated");
//! assert_eq!(inspector.chip(), "gfx1036");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Simulated time is the host's, and says nothing about a GPU's speed.

mod board;
mod chip;
mod cp;
mod fault;
pub mod finding;
mod host;
mod inspect;
pub mod isa;
mod kernel;
mod memory;
mod sensors;
pub mod shader;
mod spec;
mod violation;

pub use cp::DispatchState;
pub use fault::Fault;
pub use finding::Finding;
pub use host::{activate, ioctls_of_this_thread, time_in_ioctls};
pub use inspect::{BufferState, Counters, Inspector};
pub use spec::{SpecError, check_spec, chips};
pub use violation::Violation;
