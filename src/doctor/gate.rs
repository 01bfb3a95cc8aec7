//! Keeps the direct path off a GPU until the ladder has passed on it, with this kernel.

use gpuderby_pm4::{Device, DeviceInfo, DeviceOptions};

use super::records::Standing;
use super::{DoctorError, Records, Verdict, Witness, climb};
use crate::path::PathError;
use crate::path::direct::{self, Options};
use crate::path::gpu::Gpu;

/// What stands between the direct path and one ring of one GPU.
pub struct Gate<'a> {
    gpu: &'a Gpu,
    options: Options,
    device: DeviceInfo,
    records: Records,
}

impl<'a> Gate<'a> {
    /// Fails if the GPU is closed to the user or unknown to the direct path. Sends it nothing.
    pub fn new(gpu: &'a Gpu, options: Options) -> Result<Self, PathError> {
        let node = direct::render_node(Some(gpu))?;
        let device = Device::open(&node, DeviceOptions::default().ring(options.ring()))?
            .info()
            .clone();
        Ok(Self {
            gpu,
            options,
            device,
            records: Records::in_state_folder()?,
        })
    }

    /// The options with which the direct path may be opened, or why it may not. Writes nothing.
    pub fn admission(&self) -> Result<Options, PathError> {
        let why = match (
            self.records.standing(&self.device),
            self.device.node.drives_display,
        ) {
            (Some(Standing::Passed { full_barriers }), _) => {
                let mut options = self.options.clone();
                options.full_barriers |= full_barriers;
                return Ok(options);
            }
            (Some(Standing::Failed { step }), _) => {
                format!("doctor failed on this GPU at its {step} step")
            }
            (Some(Standing::Unfinished { step }), _) => {
                format!("doctor never finished its {step} step on this GPU")
            }
            (Some(Standing::Outdated { .. }), _) => {
                "doctor has gained a trial of barriers since it passed on this GPU".into()
            }
            (None, Some(false)) => "untried on this GPU and kernel".into(),
            (None, Some(true)) => {
                "untried on this GPU and kernel, and the GPU drives a display".into()
            }
            (None, None) => {
                "untried on this GPU and kernel, and the GPU may drive a display".into()
            }
        };
        let place = self
            .gpu
            .pci
            .as_ref()
            .map(|pci| format!(" --device {pci}"))
            .unwrap_or_default();
        let ring = if self.options.gfx_ring {
            " --ring gfx"
        } else {
            ""
        };
        Err(PathError::Unavailable(format!(
            "{why}: run `gpuderby doctor{place}{ring}`"
        )))
    }

    /// Like [`Self::admission`], but on an untried GPU that is known to drive no display, it calls
    /// `announce` and climbs the ladder. After a climb that failed or never ended, only `doctor` tries again.
    pub fn admit(&self, announce: impl FnOnce()) -> Result<Options, PathError> {
        let admission = self.admission();
        if admission.is_ok() || self.device.node.drives_display != Some(false) {
            return admission;
        }
        // Another process may be climbing, and its record counts only once it has let go.
        let mut chart = self.records.chart(&self.device.node, self.device.ring)?;
        // A light barrier that has failed before is not tried unasked.
        let full_barriers = match self.records.standing(&self.device) {
            None => false,
            Some(Standing::Outdated { full_barriers }) => full_barriers,
            Some(_) => return self.admission(),
        };
        let options = Options {
            full_barriers,
            ..self.options.clone()
        };
        announce();
        if let Verdict::Failed(diagnosis) =
            climb(Some(self.gpu), &options, &mut chart, &mut Unattended)?.verdict
        {
            let (step, error, report) =
                (diagnosis.step, diagnosis.error, diagnosis.report.display());
            return Err(PathError::Failed(format!(
                "doctor's {step} step failed: {error}; see {report}"
            )));
        }
        self.admission()
    }
}

/// The gate decides before it climbs, so it has nobody to ask.
struct Unattended;

impl Witness for Unattended {
    fn consents(&mut self, _: &DeviceInfo) -> bool {
        true
    }
}

impl From<DoctorError> for PathError {
    fn from(error: DoctorError) -> Self {
        Self::Unavailable(error.to_string())
    }
}
