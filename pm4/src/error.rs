//! Errors, split by what the caller does next.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;

/// The result of any call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message is one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The user may not open the render node or `/dev/kfd`. Tell them.
    #[error(
        "no permission to open {}, which belongs to the group `{group}`: {}, then log in again",
        node.display(),
        way_in(group)
    )]
    #[non_exhaustive]
    PermissionDenied {
        /// The device's file.
        node: PathBuf,
        /// The group that owns it: its name, or its number if it has none.
        group: String,
    },
    /// This crate does not drive this GPU, ring or kernel version. Use another.
    #[error("{0}")]
    UnsupportedDevice(String),
    /// The code is sound, but is for another chip or needs a feature that this crate lacks. Rebuild it.
    #[error("{0}")]
    UnsupportedKernel(String),
    /// The bytes are not a code object, or are a damaged one.
    #[error("not a usable code object: {0}")]
    InvalidCodeObject(String),
    /// The input to [`decode`](crate::decode) is not PM4, or is damaged.
    #[error("cannot decode as PM4: {0}")]
    InvalidPackets(String),
    /// The call was wrong and had no effect. Mend the call.
    #[error("{0}")]
    InvalidArgument(String),
    /// Memory or address space ran out. Free some and try again.
    #[error("out of GPU memory: {0}")]
    OutOfMemory(String),
    /// Someone else holds what was asked for. Try again later, or do without.
    #[error("{0}")]
    Busy(String),
    /// The work is still in flight. Wait again, or drop the device.
    #[error("the GPU did not finish within {0:?}")]
    Timeout(Duration),
    /// Results cannot be trusted, and all later work fails too. Open the device again and upload everything anew.
    #[error("device lost: {0}")]
    DeviceLost(Loss),
    /// The system refused a call for a reason that has no remedy here.
    #[error("{operation} failed: {error}")]
    #[non_exhaustive]
    System {
        /// What was being done.
        operation: String,
        /// What the system said.
        error: io::Error,
    },
}

/// How a device was lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Loss {
    /// A job touched an address that is not mapped, or not mapped for that use.
    #[error("GPU page fault at {address:#x}{}", status_note(*status))]
    #[non_exhaustive]
    PageFault {
        /// The address. A kernel gives only the start of its page.
        address: u64,
        /// The chip's `VM_L2_PROTECTION_FAULT_STATUS`, or 0 on KFD, which keeps it to itself.
        status: u32,
    },
    /// A job of this device hung, and the kernel killed its waves.
    #[error("a job hung, and the kernel killed it")]
    Killed,
    /// A job on [`Ring::Kfd`](crate::Ring::Kfd), which has no watchdog, missed the device's deadline.
    #[error("a job did not end within {0:?}, so its queue was destroyed")]
    Abandoned(Duration),
    /// A job of this device hung, and the kernel reset the queue or the GPU.
    #[error("a job hung, and the kernel reset the GPU{}", vram_note(*vram_lost))]
    #[non_exhaustive]
    Hung {
        /// Whether video memory lost its contents.
        vram_lost: bool,
    },
    /// The GPU was reset. The kernel does not say that this device caused it.
    #[error("the GPU was reset{}", vram_note(*vram_lost))]
    #[non_exhaustive]
    Reset {
        /// Whether video memory lost its contents.
        vram_lost: bool,
    },
    /// The GPU was unplugged, or had a fatal hardware error.
    #[error("the GPU is gone or has failed")]
    Gone,
}

/// Nobody should be told to join `root`: a node with that group lacks its udev rule.
fn way_in(group: &str) -> String {
    match group {
        "root" => "give the node to the group `render` and join that".into(),
        _ => format!("join it (sudo usermod -aG {group} $USER)"),
    }
}

fn status_note(status: u32) -> String {
    match status {
        0 => String::new(),
        _ => format!(" (status {status:#x})"),
    }
}

fn vram_note(lost: bool) -> &'static str {
    if lost { ", losing video memory" } else { "" }
}

impl Error {
    pub(crate) fn system(operation: impl Into<String>, error: impl Into<io::Error>) -> Self {
        Self::System {
            operation: operation.into(),
            error: error.into(),
        }
    }

    /// Classifies the failure of an ioctl that runs no job.
    pub(crate) fn from_errno(operation: impl Into<String>, errno: Errno) -> Self {
        match errno {
            Errno::ENOMEM | Errno::ENOSPC => Self::OutOfMemory(operation.into()),
            Errno::ENODEV | Errno::EHWPOISON => Self::DeviceLost(Loss::Gone),
            _ => Self::system(operation, errno),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_told_to_join_any_group_but_root() {
        let message = |group: &str| {
            Error::PermissionDenied {
                node: "/dev/dri/renderD128".into(),
                group: group.into(),
            }
            .to_string()
        };
        assert!(message("render").contains("usermod -aG render"));
        assert!(!message("root").contains("usermod"));
    }
}
