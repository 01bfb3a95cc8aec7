//! Compute on AMD GPUs with no user-space driver: amdgpu's DRM ioctls and PM4 command buffers.
//!
//! It covers GFX9, 10.1, 10.3, 11, 11.5 and 12, and runs the code objects that clang makes for
//! `amdgcn-amd-amdhsa`. So far it has run on a simulated GPU only.
//!
//! ```no_run
//! use gpuderby_pm4::{Access, BatchOptions, CodeObject, Device, DeviceOptions, Dispatch, Memory};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let nodes = gpuderby_pm4::render_nodes();
//! let node = nodes.iter().find(|node| node.is_amdgpu()).ok_or("no AMD GPU")?;
//! let device = Device::open(node, DeviceOptions::default())?;
//!
//! let kernel = device.load(&CodeObject::parse(&std::fs::read("fill.hsaco")?)?, "fill")?;
//! let output = device.create_buffer(4096, Memory::Device)?;
//!
//! let mut batch = device.create_batch(BatchOptions::default());
//! batch.dispatch(
//!     &Dispatch::new(&kernel, [16, 1, 1], [64, 1, 1])
//!         .arguments(&output.address().to_le_bytes())
//!         .buffers(&[(&output, Access::Write)]),
//! )?;
//! batch.submit()?;
//!
//! let mut bytes = vec![0; 4096];
//! output.read(0, &mut bytes)?; // Waits for the batch, and asks the kernel how it ended.
//! # Ok(())
//! # }
//! ```
//!
//! # Design
//!
//! - A [`Device`] is one address space and one queue. Its submissions run in order. The queue is
//!   one of the kernel's rings, or with [`Ring::Kfd`] a ring of its own and a doorbell.
//! - Memory that the GPU may still use is never freed or touched: dropping defers, access waits.
//! - Every wait has a deadline.
//! - A finished job is not yet a right one. Whatever returns results asks the kernel for job errors
//!   and page faults first; [`Batch::wait`] does not, and so usually needs no system call.
//! - There is no way to submit raw packets. A kernel is trusted, though: one that strays outside its
//!   buffers can damage the device's other buffers, or make the GPU reset.

mod address_space;
mod allocation;
mod batch;
mod buffer;
mod chip;
mod code_object;
mod commands;
mod connection;
mod device;
mod error;
mod gpu;
mod info;
mod kernel;
mod kfd;
mod node;
mod pm4;
mod queue;
mod quirks;
mod resets;
mod scratch;
mod sensors;
#[allow(unsafe_code)]
mod sys;
mod transfer;
mod vm;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use batch::{Access, Batch, BatchOptions, Dispatch, DispatchId};
pub use buffer::{Buffer, Memory};
pub use chip::{Chip, Generation};
pub use code_object::{Argument, ArgumentKind, CodeObject, KernelInfo};
pub use device::{Device, DeviceOptions};
pub use error::{Error, Loss, Result};
pub use info::{DeviceInfo, Outline};
pub use kernel::Kernel;
pub use node::{PciAddress, RenderNode, render_nodes};
pub use pm4::{Barrier, Ring, decode};
pub use queue::Job;
pub use resets::ResetWatch;
pub use sensors::{Reading, Sensors, StableClocks};

/// Locks a mutex whose contents a panic cannot leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
