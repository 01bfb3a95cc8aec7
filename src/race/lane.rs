//! What a race asks of a path. The CPU joins here, and so does a path in another process.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cpu::CpuLane;
use super::gpu::GpuLane;
use crate::ops::Operation;
use crate::path::direct::{self, Direct};
use crate::path::gpu::Gpu;
use crate::path::opengl::{OpenGl, ShaderForm};
use crate::path::vulkan::Vulkan;
use crate::path::{Identity, PathError, PathKind};

/// Fills outputs before a run, and the space after every array. It is a NaN that no arithmetic
/// on other numbers produces.
pub(super) const POISON: u32 = 0x7FDE_AD5E;
/// Poisoned elements after each array: more than any tile is wide.
pub(super) const GUARD_ELEMENTS: usize = 1024;

/// An opened path that can run operations.
pub trait Lane: Send {
    /// The device and driver.
    fn identity(&self) -> &Identity;
    /// Loads kernels, allocates arrays of its own, and records the work.
    fn prepare(&mut self, operation: &Operation) -> Result<Box<dyn Candidate>, PathError>;
}

/// One operation, ready to run on one path.
pub trait Candidate: Send {
    /// How the work was laid out.
    fn setup(&self) -> &Setup;
    /// Copies the inputs in and poisons the output. Gives the time of the transfer, if there is one.
    fn upload(&mut self, inputs: &[&[f32]]) -> Result<Option<Duration>, PathError>;
    /// Runs the operation once.
    fn run(&mut self) -> Result<Sample, PathError>;
    /// Copies the output back.
    fn download(&mut self) -> Result<Answer, PathError>;
}

/// How a candidate does its work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    /// The kernel's configuration.
    pub variant: String,
    /// Kernel launches in one run.
    pub dispatches: usize,
    /// Submissions in one run.
    pub submissions: usize,
}

/// The timing of one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    /// From submission to completion by the host's clock, with the data already in place.
    pub host: Duration,
    /// By the device's clock, if it has one.
    pub gpu: Option<Duration>,
}

/// What a candidate computed.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// The output's elements.
    pub values: Vec<f32>,
    /// An array that was written past its end, by name.
    pub overrun: Option<String>,
    /// The time of the transfer, if there is one.
    pub transfer: Option<Duration>,
}

/// Choices that are made when a path is opened.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LaneOptions {
    /// Threads of the `cpu` path. The default is one a core.
    pub threads: Option<NonZeroUsize>,
    /// How the `direct` path submits.
    pub direct: direct::Options,
}

/// Opens a path in this process, on a GPU or else on the software drivers.
pub fn open(
    path: PathKind,
    gpu: Option<&Gpu>,
    options: &LaneOptions,
) -> Result<Box<dyn Lane>, PathError> {
    Ok(match path {
        PathKind::Direct => Box::new(GpuLane::new(Direct::open(gpu, &options.direct)?)),
        PathKind::Vulkan => Box::new(GpuLane::new(Vulkan::open(gpu)?)),
        PathKind::Opengl => Box::new(GpuLane::new(OpenGl::open(gpu, ShaderForm::Glsl)?)),
        PathKind::OpenglSpirv => Box::new(GpuLane::new(OpenGl::open(gpu, ShaderForm::Spirv)?)),
        PathKind::Cpu => Box::new(CpuLane::new(options.threads)?),
    })
}

pub(super) fn poisoned(elements: usize) -> Vec<f32> {
    vec![f32::from_bits(POISON); elements]
}

pub(super) fn is_poison(value: f32) -> bool {
    value.to_bits() == POISON
}
