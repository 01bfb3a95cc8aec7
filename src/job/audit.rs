//! One more run of a job, with kernels that report what an answer does not show.

use super::Job;
use super::launch::{Bound, Launch};
use crate::kernel::amdgpu::Region;
use crate::kernel::{OwnKernel, canary};
use crate::ops::{Config, Finding, Plan, Severity};
use crate::path::{DeviceKind, Limits};
use crate::tensor::Tensor;

/// What is looked for.
#[derive(Clone, Copy)]
enum Subject {
    /// Accesses out of bounds, on the simulator.
    Strays,
    /// Loops that a software driver cut short.
    Loops,
}

impl Subject {
    fn on(limits: &Limits) -> Option<Self> {
        match limits.kind {
            DeviceKind::Simulated if limits.runs_code_objects => Some(Self::Strays),
            DeviceKind::Software => Some(Self::Loops),
            _ => None,
        }
    }

    /// The kernel that reports, and the bytes of its report.
    fn instrument(self, own: &OwnKernel) -> Option<(OwnKernel, usize)> {
        let OwnKernel::Spirv { words, .. } = own else {
            return None;
        };
        Some(match self {
            Self::Loops => {
                let words = canary::add(words, own.kernel().ok()?.interface())?;
                let (unchecked, bytes) = (false, canary::REPORT_WORDS * size_of::<u32>());
                (OwnKernel::Spirv { words, unchecked }, bytes)
            }
            Self::Strays => {
                let audited = OwnKernel::Audited(words.clone());
                let bytes = audited.kernel().ok()?.sites()?.report_bytes();
                (audited, bytes)
            }
        })
    }
}

impl Job {
    pub(super) fn audit_plan(&self, config: &Config, limits: &Limits) -> Option<Plan> {
        let subject = Subject::on(limits)?;
        let mut launches = self.spec.launches_on(config, limits.chip.as_deref()).ok()?;
        let instrument = |launch: &mut Launch| {
            let (own, bytes) = subject.instrument(&launch.own).filter(|it| it.1 > 0)?;
            launch.own = own;
            Some(bytes)
        };
        let reports = Vec::from_iter(launches.iter_mut().map(instrument));
        // The simulator watches a code object too, which reports nothing itself.
        let is_watched = matches!(subject, Subject::Strays);
        (is_watched || reports.iter().any(Option::is_some))
            .then(|| self.plan_of(launches, &reports))
    }

    pub(super) fn read_reports(
        &self,
        config: &Config,
        limits: &Limits,
        reports: &[Tensor],
    ) -> Option<Vec<Finding>> {
        let has_news = |report: &Tensor| report.slice().bytes().iter().any(|&byte| byte != 0);
        let subject = Subject::on(limits).filter(|_| reports.iter().any(has_news))?;
        let launches = self.spec.launches_on(config, limits.chip.as_deref()).ok()?;
        let mut findings = Vec::new();
        for (launch, report) in launches.iter().zip(reports).filter(|it| has_news(it.1)) {
            match subject {
                Subject::Loops => findings.push(Finding::new(
                    "loop-limit",
                    Severity::Wrong,
                    format!(
                        "this software driver stopped the loops of {} early, as it does after \
                         65,535 iterations in one invocation",
                        launch.source.name
                    ),
                )),
                Subject::Strays => {
                    let audited = subject.instrument(&launch.own)?.0;
                    findings.extend(self.strays(launch, &audited, report.slice().bytes()))
                }
            }
        }
        Some(findings)
    }

    fn strays(&self, launch: &Launch, audited: &OwnKernel, report: &[u8]) -> Vec<Finding> {
        let kernel = audited.kernel().ok();
        let strays = kernel.and_then(|kernel| Some(kernel.sites()?.strays(report)));
        let findings = strays.into_iter().flatten().map(|stray| {
            let bound = match stray.site.place {
                Region::Binding(slot) => launch.bound.get(slot as usize),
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
            let (severity, outcome) = match launch.source.unchecked {
                true => (Severity::Unsafe, "with `unchecked = true`"),
                false => (Severity::Note, "which the bounds check stopped"),
            };
            Finding {
                step: Some(launch.source.name.clone()),
                source: stray.site.line.as_ref().map(ToString::to_string),
                count: stray.count,
                ..Finding::new("out-of-bounds", severity, format!("{text}, {outcome}"))
            }
        });
        findings.collect()
    }
}
