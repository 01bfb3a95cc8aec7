//! The first run of our own packets on a GPU: a ladder of steps from the harmless to the real. Its
//! record opens the gate in `exec`.

mod hazards;
mod kernels;
mod ladder;
mod log;
mod report;
mod step;

use std::path::PathBuf;

use gpuderby_pm4::{Barrier, DeviceInfo, RenderNode, Ring};

use crate::exec::Device;
pub use crate::exec::gate::GATE_SIMULATED_VARIABLE;
use crate::exec::gate::{Gate, Standing};
use crate::path::direct::{self, Options};
use crate::path::gpu::Gpu;
use crate::path::{PathError, PathKind};
pub use kernels::shaders;
use ladder::Ladder;
use log::Log;
pub use step::Step;

/// Why the ladder could not be tried. This says nothing about the GPU's health.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DoctorError {
    /// The path does not apply to the device.
    #[error("the path cannot be examined: {0}")]
    NotAmd(#[from] crate::path::PathError),
    /// There is no state folder.
    #[error("doctor has nowhere to keep its log: set XDG_STATE_HOME or HOME")]
    NoFolder,
    /// Nothing is sent to a GPU unless it is on record first.
    #[error("doctor cannot write {}: {error}", path.display())]
    Unwritable {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        error: std::io::Error,
    },
}

/// Whoever follows a climb.
pub trait Observer {
    /// Asked once, before the first packet is sent. The steps up to then are harmless.
    fn consents(&mut self, device: &DeviceInfo) -> bool;
    /// A step had its effect.
    fn passed(&mut self, _step: Step, _observed: &str) {}
}

/// What a climb found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Examination {
    /// The GPU.
    pub node: RenderNode,
    /// The ring that was tried.
    pub ring: Ring,
    /// What the GPU said of itself, if it could be opened.
    pub device: Option<DeviceInfo>,
    /// The steps that passed, each with what it observed.
    pub passed: Vec<(Step, String)>,
    /// How it ended.
    pub verdict: Verdict,
    /// The log, which names each step before it starts.
    pub log: PathBuf,
}

/// How a climb ended.
#[derive(Debug)]
pub enum Verdict {
    /// Every step passed, with this barrier.
    Passed(Barrier),
    /// Consent was refused, and nothing was sent to the GPU.
    Declined,
    /// A step failed, and the later ones were not tried.
    Failed(Diagnosis),
}

/// The first failure.
#[derive(Debug)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Where it happened.
    pub step: Step,
    /// What happened.
    pub error: String,
    /// What that usually means.
    pub likely_cause: &'static str,
    /// The file to attach to a bug report.
    pub report: PathBuf,
}

/// Climbs the ladder on the ring that `options` names, and records how that went.
pub fn examine(
    gpu: Option<&Gpu>,
    options: &Options,
    observer: &mut dyn Observer,
) -> Result<Examination, DoctorError> {
    let node = direct::render_node(gpu)?;
    climb(
        gpu,
        &Options {
            full_barriers: false,
            ..options.clone()
        },
        &mut Log::open(&node, options.ring())?,
        observer,
    )
}

/// Climbs the ladder with nobody to ask, if a path's gate is shut only because the GPU is untried, and
/// that GPU is known to drive no display. After a climb that failed or never ended, only `doctor` tries again.
pub(crate) fn examine_if_untried(
    path: PathKind,
    device: &Device,
    options: &Options,
    announce: impl FnOnce(),
) -> Result<(), PathError> {
    struct Unattended;
    impl Observer for Unattended {
        fn consents(&mut self, _: &DeviceInfo) -> bool {
            true
        }
    }
    let may_climb =
        |gate: &Gate| gate.admit().is_err() && gate.0.node.drives_display == Some(false);
    let Some(gate) = Gate::before(path, device, options)?.filter(may_climb) else {
        return Ok(());
    };
    let unavailable = |error: DoctorError| PathError::Unavailable(error.to_string());
    // Another process may be climbing, and its record counts only once it has let go.
    let mut files = Log::open(&gate.0.node, gate.0.ring).map_err(unavailable)?;
    let mut options = options.clone();
    // A light barrier that has failed before is not tried unasked.
    options.full_barriers = match gate.standing() {
        None => false,
        Some(Standing::Outdated { full_barriers }) => full_barriers,
        Some(_) => return Ok(()),
    };
    announce();
    let examination = climb(device.gpu.as_ref(), &options, &mut files, &mut Unattended);
    match examination.map_err(unavailable)?.verdict {
        Verdict::Failed(Diagnosis {
            step,
            error,
            report,
            ..
        }) => Err(PathError::Failed(format!(
            "doctor's {step} step failed: {error}; see {}",
            report.display()
        ))),
        _ => Ok(()),
    }
}

/// Tries the light barrier first, unless `options` asks for the full one.
fn climb(
    gpu: Option<&Gpu>,
    options: &Options,
    files: &mut Log,
    observer: &mut dyn Observer,
) -> Result<Examination, DoctorError> {
    let (node, ring) = (files.node.clone(), options.ring());
    let mut ladder = Ladder::new(
        gpu,
        &node,
        Options {
            dump: Some(files.start()?),
            ..options.clone()
        },
    );
    let mut passed = Vec::new();
    let mut steps = Step::ALL.iter().copied();

    let verdict = loop {
        let Some(step) = steps.next() else {
            break Verdict::Passed(ladder.barrier());
        };
        if let Some(device) = ladder.info().filter(|_| step.submits()) {
            if step == Step::Nop && !observer.consents(device) {
                break Verdict::Declined;
            }
            // If this step takes the machine down, the next probe must not repeat it.
            files.record(
                device,
                Standing::Unfinished {
                    step: step.to_string(),
                },
            )?;
        }
        files.begin(step)?;
        match ladder.take(step) {
            Ok(observed) => {
                files.log(format_args!("{step}: passed: {observed}"))?;
                observer.passed(step, &observed);
                passed.push((step, observed));
            }
            Err(fault) => {
                files.log(format_args!("{step}: FAILED: {fault}"))?;
                let (error, likely_cause) = (fault.to_string(), step.likely_cause(&fault));
                break Verdict::Failed(Diagnosis {
                    step,
                    error,
                    likely_cause,
                    report: files.report_path(),
                });
            }
        }
    };

    match (&verdict, ladder.info()) {
        (Verdict::Passed(barrier), Some(device)) => {
            files.record(
                device,
                Standing::Passed {
                    full_barriers: *barrier == Barrier::Full,
                },
            )?;
        }
        (Verdict::Failed(Diagnosis { step, .. }), Some(device)) if step.submits() => {
            files.record(
                device,
                Standing::Failed {
                    step: step.to_string(),
                },
            )?;
        }
        _ => {}
    }
    let device = ladder.info().cloned();
    let examination = Examination {
        node,
        ring,
        device,
        passed,
        verdict,
        log: files.log_path(),
    };
    if let Verdict::Failed(diagnosis) = &examination.verdict {
        files.write_report(&report::compose(
            &examination,
            diagnosis,
            &files.packets_of_last_step(),
        ))?;
    }
    if let Some(dump) = &options.dump {
        files.append_packets_to(dump)?;
    }
    Ok(examination)
}
