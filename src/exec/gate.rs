//! Keeps our own packets off a GPU until `doctor` has passed on it, with this kernel and firmware.

use std::path::PathBuf;

use gpuderby_pm4::{DeviceInfo, RenderNode, Ring};
use serde::{Deserialize, Serialize};

use super::Device;
use crate::path::gpu::kind_described_as;
use crate::path::{DeviceKind, PathError, PathKind, direct};

/// When set, a simulated GPU needs `doctor` as a real one does, so that the gate can be tested.
pub const GATE_SIMULATED_VARIABLE: &str = "GPUDERBY_GATE_SIMULATED";
/// Raise it when the ladder changes so much that an old pass no longer vouches for the direct path.
const FORMAT: u32 = 2;

/// What stands between a path and one ring of one GPU.
pub struct Gate(pub DeviceInfo);

/// How the last climb ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "standing")]
pub enum Standing {
    Passed {
        full_barriers: bool,
    },
    Failed {
        step: String,
    },
    /// The process, or the machine, died during this step.
    Unfinished {
        step: String,
    },
    /// It passed the shorter ladder of format 1.
    #[serde(skip)]
    Outdated {
        full_barriers: bool,
    },
}

/// What a record vouches for. It holds for nothing else, even if its file is copied.
#[derive(PartialEq, Serialize, Deserialize)]
struct Subject {
    format: u32,
    device: String,
    gc_version: [u8; 3],
    /// It decides which packets a barrier is made of.
    firmware: (u32, u32),
    /// It runs them. Format 1 lacks it.
    ring_firmware: Option<(u32, u32)>,
    kernel_release: String,
    drm_version: (u32, u32, u32),
    driver_description: String,
}

#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    subject: Subject,
    #[serde(flatten)]
    standing: Standing,
}

impl Gate {
    /// The gate that a path must pass on a device, if there is one. Fails if the GPU is closed to the
    /// user or unknown to the direct path. Sends it nothing.
    pub fn before(
        path: PathKind,
        device: &Device,
        options: &direct::Options,
    ) -> Result<Option<Self>, PathError> {
        let is_guarded = device.kind() != DeviceKind::Simulated
            || std::env::var_os(GATE_SIMULATED_VARIABLE).is_some();
        if !(path.properties().needs_gate && is_guarded) {
            return Ok(None);
        }
        let node = direct::render_node(device.gpu.as_ref())?;
        Ok(Some(Self(DeviceInfo::of(&node, options.of(path).ring())?)))
    }

    /// Whether the path must use the full barrier, or why it may not be opened. Writes nothing.
    pub fn admit(&self) -> Result<bool, PathError> {
        const UNTRIED: &str = "untried on this GPU and kernel";
        let DeviceInfo { node, ring, .. } = &self.0;
        // Format 1 has `one_wave`.
        let spelt = |step: String| step.replace('_', " ");
        let why = match (self.standing(), node.drives_display) {
            (Some(Standing::Passed { full_barriers }), _) => return Ok(full_barriers),
            (Some(Standing::Failed { step }), _) => {
                format!("doctor failed on this GPU at its {} step", spelt(step))
            }
            (Some(Standing::Unfinished { step }), _) => {
                format!("doctor never finished its {} step on this GPU", spelt(step))
            }
            (Some(Standing::Outdated { .. }), _) => {
                "doctor has gained a trial of barriers since it passed on this GPU".into()
            }
            (None, Some(false)) => UNTRIED.into(),
            (None, Some(true)) => format!("{UNTRIED}, and the GPU drives a display"),
            (None, None) => format!("{UNTRIED}, and the GPU may drive a display"),
        };
        let place = (node.pci_address).map_or(String::new(), |pci| format!(" --device {pci}"));
        let ring = match ring {
            Ring::Gfx => " --ring gfx",
            Ring::Kfd => " --path kfd",
            _ => "",
        };
        Err(PathError::Unavailable(format!(
            "{why}: run `gpuderby doctor{place}{ring}`"
        )))
    }

    /// A record that is missing, damaged, of a later format or about something else counts as none.
    /// A failure in format 1 still stands, or the next probe would repeat it unasked.
    pub fn standing(&self) -> Option<Standing> {
        let device = &self.0;
        let file = folder(&device.node, device.ring)?.join(record_name(device));
        let record: Record = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
        let in_format_1 = Subject {
            format: 1,
            ring_firmware: None,
            ..Subject::of(device)
        };
        match (record.subject == in_format_1, record.standing) {
            (true, Standing::Passed { full_barriers }) => {
                Some(Standing::Outdated { full_barriers })
            }
            (true, failure) => Some(failure),
            (false, standing) => (record.subject == Subject::of(device)).then_some(standing),
        }
    }
}

/// Where doctor keeps the files of one ring of one GPU, under the XDG state folder.
pub fn folder(node: &RenderNode, ring: Ring) -> Option<PathBuf> {
    let absolute =
        |variable| Some(PathBuf::from(std::env::var_os(variable)?)).filter(|it| it.is_absolute());
    let state =
        absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")))?;
    Some(state.join("gpuderby/doctor").join(name_of(node, ring)))
}

/// The name and the contents of the file that says how a climb ended.
pub fn record(device: &DeviceInfo, standing: Standing) -> (String, Vec<u8>) {
    let subject = Subject::of(device);
    let contents = serde_json::to_vec_pretty(&Record { subject, standing });
    (record_name(device), contents.expect("plain data"))
}

pub fn name_of(node: &RenderNode, ring: Ring) -> String {
    let node_name = || {
        node.path
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string()
    };
    let place = node
        .pci_address
        .map_or_else(node_name, |address| address.to_string());
    format!("{place}-{:04x}-{ring}", node.device_id.unwrap_or_default())
}

fn record_name(device: &DeviceInfo) -> String {
    format!(
        "{}-{}.json",
        kind_described_as(&device.description),
        device.kernel_release.replace('/', "_")
    )
}

impl Subject {
    fn of(device: &DeviceInfo) -> Self {
        Self {
            format: FORMAT,
            device: name_of(&device.node, device.ring),
            gc_version: device.gc_version,
            firmware: device.firmware,
            ring_firmware: Some(device.ring_firmware),
            kernel_release: device.kernel_release.clone(),
            drm_version: device.drm_version,
            driver_description: device.description.clone(),
        }
    }
}
