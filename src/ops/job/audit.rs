//! One more run of a job, with kernels that report what an answer does not show.

use serde::{Deserialize, Serialize};

use super::Job;
use super::launch::{Bound, Launch};
use crate::kernel::amdgpu::Place;
use crate::kernel::{Own, canary};
use crate::ops::{Array, Config};
use crate::path::{DeviceKind, PathKind};
use crate::tensor::{DType, Tensor};

/// What is looked for, and each step's report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    subject: Subject,
    /// In words. A step that is not audited has 0.
    lengths: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Subject {
    /// Accesses out of bounds, on the simulator.
    Strays,
    /// Loops that a software driver cut short.
    Loops,
}

/// What an audit found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Bounds checks made it harmless.
    Note(String),
    /// The kernel must not run as it is.
    Unsafe(String),
    /// The answer is not the kernel's.
    Wrong(String),
}

impl Subject {
    /// The kernel that reports, and the words of its report.
    fn instrument(self, own: &Own) -> Option<(Own, usize)> {
        let Own::Spirv { words, .. } = own else {
            return None;
        };
        Some(match self {
            Self::Loops => {
                let words = canary::add(words, own.kernel().ok()?.interface())?;
                let unchecked = false;
                (Own::Spirv { words, unchecked }, canary::REPORT_WORDS)
            }
            Self::Strays => {
                let audited = Own::Audited(words.clone());
                let bytes = audited.kernel().ok()?.sites()?.report_bytes();
                (audited, bytes / size_of::<u32>())
            }
        })
    }
}

impl Audit {
    pub(super) fn reports(&self) -> impl Iterator<Item = Array> {
        (self.lengths.iter()).map(|&words| Array::new("a report", DType::U32, [words.max(1)]))
    }

    /// What a step runs instead, with its report as one more binding.
    pub(super) fn kernel(&self, step: usize, own: &Own) -> Option<Own> {
        (self.lengths[step] > 0).then(|| Some(self.subject.instrument(own)?.0))?
    }
}

#[doc(hidden)]
impl Job {
    /// The job to run first on this path and device, if there is anything to look for.
    pub fn audit(&self, config: &Config, path: PathKind, kind: DeviceKind) -> Option<Self> {
        let subject = match (path, kind) {
            (PathKind::Direct, DeviceKind::Simulated) => Subject::Strays,
            (_, DeviceKind::Software) => Subject::Loops,
            _ => return None,
        };
        let length = |launch: &Launch| subject.instrument(&launch.own).map_or(0, |it| it.1);
        let lengths = Vec::from_iter(self.spec.launches(config).ok()?.iter().map(length));
        lengths.iter().any(|&words| words > 0).then(|| Self {
            audit: Some(Audit { subject, lengths }),
            ..self.clone()
        })
    }

    /// Reads the outputs of an audit.
    pub fn findings(&self, config: &Config, outputs: &[Tensor]) -> Vec<Finding> {
        let (Some(audit), Ok(launches)) = (&self.audit, self.spec.launches(config)) else {
            return Vec::new();
        };
        let reports = outputs.iter().skip(self.output_buffers().count());
        let mut findings = Vec::new();
        for (step, (launch, report)) in launches.iter().zip(reports).enumerate() {
            let (name, report) = (&launch.source.name, report.slice());
            match (audit.subject, audit.kernel(step, &launch.own)) {
                (Subject::Loops, Some(_)) if canary::has_died(report.of()) => {
                    findings.push(Finding::Wrong(format!(
                        "this software driver stopped the loops of {name} early, as it does after \
                         65,535 iterations in one invocation"
                    )));
                }
                (Subject::Strays, Some(own)) => {
                    findings.extend(self.strays(launch, &own, report.bytes()))
                }
                _ => {}
            }
        }
        findings
    }

    fn strays(&self, launch: &Launch, audited: &Own, report: &[u8]) -> Vec<Finding> {
        let kernel = audited.kernel().ok();
        let strays = kernel.and_then(|kernel| Some(kernel.sites()?.strays(report)));
        let findings = strays.into_iter().flatten().map(|stray| {
            let bound = match stray.site.place {
                Place::Binding(slot) => launch.bound.get(slot as usize),
                _ => None,
            };
            let mut text = match bound {
                Some(&Bound::Buffer(buffer)) => {
                    let buffer = &self.spec.buffers[buffer];
                    stray.describe(format_args!(
                        "`{}` ({} bytes)",
                        buffer.name, buffer.bound_bytes
                    ))
                }
                Some(Bound::Bytes(_)) => stray.describe("a uniform block"),
                None => stray.to_string(),
            };
            if stray.site.line.is_none() {
                text = format!("{}: {text}", launch.source.name);
            }
            match launch.source.unchecked {
                true => Finding::Unsafe(format!("{text}, with `unchecked = true`")),
                false => Finding::Note(format!("{text}, which the bounds check stopped")),
            }
        });
        findings.collect()
    }
}
