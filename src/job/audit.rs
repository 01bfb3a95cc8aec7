//! One more run of a job, with kernels that report what an answer does not show.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::Job;
use super::launch::{Bound, Launch, Launches, Program};
use super::plan::Planner;
use super::steps::INDIRECT_BYTES;
use crate::kernel::amdgpu::{Region, Sites, Stray};
use crate::kernel::{OwnKernel, Shader, canary};
use crate::ops::{Config, Finding, Move, Moved, Plan, Severity, Span};
use crate::path::{DeviceKind, Limits};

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
    fn instrument(self, program: &Program) -> Option<&(Shader, usize)> {
        let instrument = || {
            let mut own = program.own().clone();
            let kernel = own.kernel().ok()?;
            let OwnKernel::Spirv {
                words, unchecked, ..
            } = &mut own
            else {
                return None;
            };
            let bytes = match self {
                Self::Loops => {
                    (*words, *unchecked) = (canary::add(words, kernel.interface())?, false);
                    canary::REPORT_WORDS * size_of::<u32>()
                }
                Self::Strays => {
                    own = OwnKernel::Audited(own.into());
                    own.kernel().ok()?.sites()?.report_bytes()
                }
            };
            let size = program.shader.subgroup_size();
            (bytes > 0).then(|| {
                (
                    Shader::own(&program.name, own).with_subgroup_size(size),
                    bytes,
                )
            })
        };
        program.instrumented[self as usize]
            .get_or_init(instrument)
            .as_ref()
    }
}

/// A step's share of the report.
struct Share<'a> {
    /// Its kernel that reports, and where.
    kernel: Option<(&'a Shader, Range<usize>)>,
    /// Where its indirect counts are copied to.
    counts: Option<Range<usize>>,
}

impl Job {
    /// Each step's share, and the bytes of all.
    fn shares<'a>(&self, launches: &'a Launches, limits: &Limits) -> (Vec<Share<'a>>, usize) {
        let (subject, mut end) = (Subject::on(limits), 0usize);
        let mut take = |bytes| {
            let start = end.next_multiple_of(limits.storage_alignment.max(size_of::<u64>()));
            end = start + bytes;
            start..end
        };
        let shares = self
            .spec
            .steps
            .iter()
            .zip(launches.iter())
            .map(|(step, launch)| {
                let kernel = subject
                    .zip(launch.as_ref())
                    .and_then(|(it, launch)| it.instrument(&launch.program));
                Share {
                    kernel: kernel.map(|(shader, bytes)| (shader, take(*bytes))),
                    counts: step.indirect.map(|_| take(INDIRECT_BYTES)),
                }
            });
        (shares.collect(), end)
    }

    pub(super) fn audit_plan(&self, config: &Config, limits: &Limits) -> Option<Plan> {
        let launches = self.launches(config, limits.chip.as_deref()).ok()?;
        let (shares, bytes) = self.shares(&launches, limits);
        // The simulator watches a code object too, which reports nothing itself.
        if bytes == 0 && !matches!(Subject::on(limits), Some(Subject::Strays)) {
            return None;
        }
        let mut planner = Planner::new(&self.spec, &launches, limits);
        let bytes = bytes.max(size_of::<u32>());
        let array = planner.add_scratch("the audit's report", bytes);
        planner.plan.reports = array..array + 1;
        planner.plan.before.push(Move {
            from: Moved::Word(0),
            to: Span {
                array,
                bytes: 0..bytes,
            },
        });
        for (index, (launch, share)) in launches.iter().zip(shares).enumerate() {
            planner.begin_step(index);
            if let Some((range, bytes)) = self.spec.steps[index].indirect.zip(share.counts) {
                let counts = planner.span(range);
                let from = Moved::Bytes(counts.array, counts.bytes.start);
                planner.push_move(
                    index,
                    &Move {
                        from,
                        to: Span { array, bytes },
                    },
                );
            }
            if let Some((dispatch, (shader, bytes))) = planner
                .push_step(index, launch.as_deref())
                .zip(share.kernel)
            {
                dispatch.shader = shader.clone();
                dispatch.arrays.push(array);
                dispatch.step.as_mut()?.ranges.push(bytes);
            }
        }
        Some(planner.plan)
    }

    pub(super) fn read_report(
        &self,
        config: &Config,
        limits: &Limits,
        report: &[u8],
    ) -> Option<Vec<Finding>> {
        let launches = self.launches(config, limits.chip.as_deref()).ok()?;
        // A kernel may run in thousands of steps. Only the first with news speaks, and counts the others.
        let mut firsts: HashMap<*const Program, usize> = HashMap::new();
        let (mut findings, mut news) = (Vec::new(), Vec::<(_, _, _, _, usize)>::new());
        for (index, share) in self.shares(&launches, limits).0.into_iter().enumerate() {
            let Some(launch) = &launches[index] else {
                continue;
            };
            let counts = share
                .counts
                .map(|at| bytemuck::pod_read_unaligned::<[u32; 3]>(&report[at]));
            let is_same = |counts: &[u32; 3]| {
                *counts == launch.groups || (counts.contains(&0) && launch.invocations() == 0)
            };
            if let Some(counts) = counts.filter(|it| !is_same(it) && findings.is_empty()) {
                let summary = format!(
                    "step {} ({}) launches {:?} work-groups, but its `indirect` counts were {counts:?}",
                    index + 1,
                    launch.name,
                    launch.groups
                );
                findings.push(Finding {
                    step: Some(launch.name.clone()),
                    ..Finding::new("indirect-counts", Severity::Wrong, summary)
                });
            }
            let kernel = share.kernel.map(|(shader, at)| (shader, &report[at]));
            if let Some((shader, report)) = kernel.filter(|it| it.1.iter().any(|&byte| byte != 0)) {
                let first = *firsts
                    .entry(Arc::as_ptr(&launch.program))
                    .or_insert(news.len());
                match news.get_mut(first) {
                    Some((.., others)) => *others += 1,
                    None => news.push((index, launch, shader, report, 0)),
                }
            }
        }
        for (index, launch, shader, report, others) in news {
            match Subject::on(limits)? {
                Subject::Loops => findings.push(Finding::new(
                    "loop-limit",
                    Severity::Wrong,
                    format!(
                        "this software driver stopped the loops of {} early, as it does after \
                         65,535 iterations in one invocation",
                        launch.name
                    ),
                )),
                Subject::Strays => {
                    let strays = shader
                        .kernel()
                        .ok()?
                        .sites()
                        .map(|it: &Sites| it.strays(report))?;
                    let steps = match (launches.len(), others) {
                        (1, _) => String::new(),
                        (_, 0) => format!(" in step {}", index + 1),
                        _ => format!(
                            " in step {}, and {others} later steps of that kernel stray too",
                            index + 1
                        ),
                    };
                    findings.extend(
                        strays
                            .iter()
                            .map(|stray| self.describe_stray(launch, stray, &steps)),
                    );
                }
            }
        }
        Some(findings)
    }

    fn describe_stray(&self, launch: &Launch, stray: &Stray, steps: &str) -> Finding {
        let bound = match stray.site.place {
            Region::Binding(slot) => launch.bound.get(slot as usize),
            _ => None,
        };
        let mut text = match bound {
            Some(&Bound::Range(range, _)) => {
                let bytes = &self.spec.ranges[range];
                let (name, length) = (bytes.name(&self.spec.buffers), bytes.range.len());
                stray.describe(format_args!("`{name}` ({length} bytes)"))
            }
            Some(Bound::Bytes(_)) => stray.describe("a uniform block"),
            None => stray.to_string(),
        };
        if stray.site.line.is_none() {
            text = format!("{}: {text}", launch.name);
        }
        let (severity, outcome) = match launch.program.own() {
            OwnKernel::Spirv {
                unchecked: true, ..
            } => (Severity::Unsafe, "with `unchecked = true`"),
            _ => (Severity::Note, "which the bounds check stopped"),
        };
        Finding {
            step: Some(launch.name.clone()),
            source: stray.site.line.as_ref().map(ToString::to_string),
            count: stray.count,
            ..Finding::new(
                "out-of-bounds",
                severity,
                format!("{text}, {outcome}{steps}"),
            )
        }
    }
}
