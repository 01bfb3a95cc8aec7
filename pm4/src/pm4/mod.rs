//! PM4, the language of the command processor. Pure: nothing here touches a device.

mod compute;
mod describe;
mod field;
mod frame;
mod listing;
mod packets;
pub(crate) mod registers;
mod scratch;
mod stream;
mod target;

#[cfg(test)]
mod reference_tests;
#[cfg(test)]
mod word_tests;

use std::fmt;

pub(crate) use compute::{ComputeState, Pipeline, UserData};
pub(crate) use frame::Frame;
pub use listing::decode;
pub(crate) use listing::list_submission;
pub(crate) use scratch::ScratchRing;
pub(crate) use stream::Stream;
pub(crate) use target::Target;

use crate::sys::uapi;

/// Which of the GPU's front ends runs the work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ring {
    /// A compute queue, as Vulkan's compute family uses.
    #[default]
    Compute,
    /// The graphics queue, which OpenGL and the desktop use.
    Gfx,
    /// A compute queue of the device's own on `/dev/kfd`, which takes work with no system call.
    ///
    /// The kernel gives a process one address space on each GPU, so all such devices on it share
    /// that. A page fault or a reset ends them all for the life of the process, which cannot use
    /// ROCm as well. From its first submission on, the GPU is in its compute power profile.
    Kfd,
}

impl Ring {
    pub(crate) fn is_compute(self) -> bool {
        self != Self::Gfx
    }

    pub(crate) fn ip_type(self) -> u32 {
        match self {
            Self::Compute | Self::Kfd => uapi::HW_IP_COMPUTE,
            Self::Gfx => uapi::HW_IP_GFX,
        }
    }
}

impl fmt::Display for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Compute => "compute",
            Self::Gfx => "gfx",
            Self::Kfd => "kfd",
        })
    }
}

/// What stands between two dispatches when the second depends on the first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Barrier {
    /// Waits, then invalidates the caches above L2, which all compute units share.
    #[default]
    Light,
    /// Also writes back and invalidates L2, as RADV does. For a GPU on which the light one proves too weak.
    Full,
}

impl fmt::Display for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Light => "light",
            Self::Full => "full",
        })
    }
}
