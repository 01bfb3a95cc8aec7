//! The rungs of the ladder, and what a failure on each suggests.

use std::fmt;

use gpuderby_pm4::{Error, Loss};
use serde::{Deserialize, Serialize};

use crate::path::PathError;

/// One rung. Each relies only on what the rungs before it have shown to work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// The render node opens.
    Permissions,
    /// The chip and the kernel are ones that the direct path knows.
    Chip,
    /// Memory can be allocated and mapped.
    Buffer,
    /// The GPU runs a job of one NOP packet. This is the first step that submits anything.
    Nop,
    /// A packet writes a value.
    PacketWrite,
    /// Packets read the GPU's clock.
    Timestamp,
    /// Bytes go to video memory and come back.
    Copy,
    /// One wave computes.
    OneWave,
    /// The waves of a work-group exchange values through shared memory.
    SharedMemory,
    /// No dispatch overtakes one that it depends on, or reads a stale value.
    Barrier,
    /// A matrix product is right.
    Gemm,
}

/// Why a step failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Device(#[from] Error),
    #[error(transparent)]
    Path(#[from] PathError),
    /// The effect was missing or wrong.
    #[error("{0}")]
    Wrong(String),
}

impl Step {
    /// In the order of climbing.
    pub const ALL: &[Self] = &[
        Self::Permissions,
        Self::Chip,
        Self::Buffer,
        Self::Nop,
        Self::PacketWrite,
        Self::Timestamp,
        Self::Copy,
        Self::OneWave,
        Self::SharedMemory,
        Self::Barrier,
        Self::Gemm,
    ];

    /// Whether it sends packets to the GPU.
    pub(super) fn submits(self) -> bool {
        !matches!(self, Self::Permissions | Self::Chip | Self::Buffer)
    }

    pub(super) fn likely_cause(self, fault: &Fault) -> &'static str {
        match fault {
            Fault::Device(Error::PermissionDenied { .. }) => {
                "you are not in the node's group, or have not logged in since joining it"
            }
            Fault::Device(Error::UnsupportedDevice(_)) => {
                "this path does not cover this GPU, ring or kernel; the other paths may"
            }
            Fault::Device(Error::OutOfMemory(_)) => "other programs hold the GPU's memory",
            Fault::Device(Error::DeviceLost(Loss::Reset { .. })) => {
                "the GPU was reset, perhaps for another program; `sudo dmesg` names the one at fault"
            }
            Fault::Device(Error::DeviceLost(Loss::Gone)) => {
                "the GPU was removed, or has a hardware fault"
            }
            Fault::Device(Error::DeviceLost(Loss::PageFault { .. })) => {
                "a packet or a kernel was given a wrong address, which is a bug in gpuderby on this chip"
            }
            Fault::Device(Error::DeviceLost(Loss::Abandoned(_))) if self == Self::Nop => {
                "this firmware runs no PM4 from a user queue; the direct path needs none"
            }
            Fault::Device(Error::Timeout(_)) => {
                "the job hangs, and the kernel has not recovered the GPU; see `sudo dmesg`"
            }
            _ => self.usual_suspect(),
        }
    }

    fn usual_suspect(self) -> &'static str {
        match self {
            Self::Permissions => "the node is gone, or a container or sandbox blocks it",
            Self::Chip => "amdgpu did not finish starting this GPU; `sudo dmesg` says why",
            Self::Buffer => "this kernel handles GPU memory differently than gpuderby expects",
            Self::Nop => "the ring runs no jobs at all; try the other with --ring",
            Self::PacketWrite => "this firmware rejects the packets that open a submission",
            Self::Timestamp => "this firmware rejects the register setup or the timestamp packets",
            Self::Copy => {
                "the command processor's DMA engine, or the PCI window onto video memory, misbehaves"
            }
            Self::OneWave => "the dispatch registers or the launch ABI are wrong for this chip",
            Self::SharedMemory => "the size of shared memory is encoded wrongly for this chip",
            Self::Barrier => {
                "even the full barrier does not order dispatches; newer GPU firmware may help"
            }
            Self::Gemm => {
                "the compiled kernel is wrong for this chip, or the GPU is unstable under load"
            }
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Permissions => "permissions",
            Self::Chip => "chip",
            Self::Buffer => "buffer",
            Self::Nop => "NOP",
            Self::PacketWrite => "packet write",
            Self::Timestamp => "timestamp",
            Self::Copy => "copy",
            Self::OneWave => "one wave",
            Self::SharedMemory => "shared memory",
            Self::Barrier => "barrier",
            Self::Gemm => "GEMM",
        })
    }
}
