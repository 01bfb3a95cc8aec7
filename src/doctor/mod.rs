//! The first run of the direct path on a GPU: a ladder of steps from the harmless to the real, and
//! the gate that keeps the direct path shut until the ladder has been climbed.

mod gate;
mod hazards;
mod kernels;
mod ladder;
mod records;
mod report;
mod step;

use std::path::PathBuf;

use gpuderby_pm4::{Barrier, DeviceInfo, RenderNode, Ring};

use crate::path::direct::{self, Options};
use crate::path::gpu::Gpu;
pub use gate::Gate;
pub use kernels::shaders;
use ladder::Ladder;
pub use records::Records;
use records::{Chart, Standing};
pub use step::Step;

/// Why the ladder could not be tried. This says nothing about the GPU's health.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DoctorError {
    /// The direct path does not apply to the device.
    #[error("the direct path cannot be examined: {0}")]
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
pub trait Witness {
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
    records: &Records,
    witness: &mut dyn Witness,
) -> Result<Examination, DoctorError> {
    let node = direct::render_node(gpu)?;
    climb(
        gpu,
        &Options {
            full_barriers: false,
            ..options.clone()
        },
        &mut records.chart(&node, options.ring())?,
        witness,
    )
}

/// Tries the light barrier first, unless `options` asks for the full one.
fn climb(
    gpu: Option<&Gpu>,
    options: &Options,
    chart: &mut Chart,
    witness: &mut dyn Witness,
) -> Result<Examination, DoctorError> {
    let (node, ring) = (chart.node.clone(), options.ring());
    let mut ladder = Ladder::new(
        gpu,
        &node,
        Options {
            dump: Some(chart.start()?),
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
            if step == Step::Nop && !witness.consents(device) {
                break Verdict::Declined;
            }
            // If this step takes the machine down, the next probe must not repeat it.
            chart.record(device, Standing::Unfinished { step })?;
        }
        chart.begin(step)?;
        match ladder.take(step) {
            Ok(observed) => {
                chart.log(format_args!("{step}: passed: {observed}"))?;
                witness.passed(step, &observed);
                passed.push((step, observed));
            }
            Err(fault) => {
                chart.log(format_args!("{step}: FAILED: {fault}"))?;
                let (error, likely_cause) = (fault.to_string(), step.likely_cause(&fault));
                break Verdict::Failed(Diagnosis {
                    step,
                    error,
                    likely_cause,
                    report: chart.report_path(),
                });
            }
        }
    };

    match (&verdict, ladder.info()) {
        (Verdict::Passed(barrier), Some(device)) => {
            chart.record(
                device,
                Standing::Passed {
                    full_barriers: *barrier == Barrier::Full,
                },
            )?;
        }
        (Verdict::Failed(Diagnosis { step, .. }), Some(device)) if step.submits() => {
            chart.record(device, Standing::Failed { step: *step })?;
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
        log: chart.log_path(),
    };
    if let Verdict::Failed(diagnosis) = &examination.verdict {
        chart.write_report(&report::compose(
            &examination,
            diagnosis,
            &chart.packets_of_last_step(),
        ))?;
    }
    if let Some(dump) = &options.dump {
        chart.append_packets_to(dump)?;
    }
    Ok(examination)
}
