//! What the kernel says about a GPU, and whether this crate can drive it.

use std::time::Duration;

use crate::address_space::AddressSpace;
use crate::chip::{self, Chip};
use crate::error::{Error, Result};
use crate::kfd;
use crate::node::RenderNode;
use crate::pm4::Ring;
use crate::quirks::{self, Quirks};
use crate::sys::{Drm, uapi};

/// The oldest interface that Mesa 25 supports (Linux 4.19).
const OLDEST_DRM_MINOR: u32 = 27;
/// `AMDGPU_INFO_GPUVM_FAULT` came with this (Linux 6.12, `amdgpu_drv.c`). By then a killed job's wait
/// failed, too.
const FAULT_QUERY_DRM_MINOR: u32 = 55;

/// An open GPU.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The render node that was opened.
    pub node: RenderNode,
    /// Its instruction set.
    pub chip: Chip,
    /// Major, minor and revision of its graphics-and-compute block.
    pub gc_version: [u8; 3],
    /// The ring that work goes to.
    pub ring: Ring,
    /// Compute units in use.
    pub compute_units: u32,
    /// Shader engines, counting any that are fused off.
    pub shader_engines: u32,
    /// The highest shader clock, in kHz.
    pub max_clock_khz: u64,
    /// The rate of the timestamp counter, in kHz.
    pub timestamp_khz: u32,
    /// Whether it shares the CPU's memory.
    pub is_apu: bool,
    /// Video memory; on an APU, the part of system memory set aside for it.
    pub vram_bytes: u64,
    /// How much of the video memory the CPU can reach.
    pub visible_vram_bytes: u64,
    /// How much system memory the GPU may use.
    pub gtt_bytes: u64,
    /// The version and the feature version of the command processor's ME firmware.
    pub firmware: (u32, u32),
    /// The same for the firmware that runs [`Self::ring`]: the MEC's on a compute ring, or else the ME's.
    pub ring_firmware: (u32, u32),
    /// Major, minor and patch level of amdgpu's interface.
    pub drm_version: (u32, u32, u32),
    /// How the kernel driver describes itself.
    pub description: String,
    /// As `uname -r` prints it.
    pub kernel_release: String,
    /// Known weaknesses of this chip under this kernel, one line each, for the user.
    pub warnings: Vec<String>,
}

/// What the kernel says of any GPU on amdgpu, even one that [`Device`](crate::Device) refuses.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outline {
    /// Its instruction set, if this crate knows the chip.
    pub chip: Option<Chip>,
    /// Compute units in use.
    pub compute_units: u32,
    /// Whether it shares the CPU's memory.
    pub is_apu: bool,
    /// Whether the PCI BAR covers its video memory.
    pub vram_is_visible: bool,
    /// How the kernel driver describes itself.
    pub description: String,
}

impl Outline {
    /// Opens a render node, asks, and closes it again.
    pub fn of(node: &RenderNode) -> Result<Self> {
        let drm = Drm::new(node.open()?);
        let failed = |errno| Error::from_errno(format!("querying {}", node.path.display()), errno);
        let (description, _) = amdgpu_driver(&drm, node)?;
        let device: uapi::InfoDevice = drm.query(uapi::INFO_DEV_INFO, 0).map_err(failed)?;
        let engine = (drm.query(uapi::INFO_HW_IP_INFO, uapi::HW_IP_COMPUTE)).map_err(failed)?;
        let memory: uapi::MemoryInfo = drm.query(uapi::INFO_MEMORY, 0).map_err(failed)?;
        Ok(Self {
            chip: gc_version(&device, &engine).and_then(|version| Chip::identify(version).ok()),
            compute_units: device.cu_active_number,
            is_apu: device.ids_flags & uapi::IDS_FLAGS_FUSION != 0,
            vram_is_visible: bar_covers(
                memory.cpu_accessible_vram.total_heap_size,
                memory.vram.total_heap_size,
            ),
            description,
        })
    }
}

/// The kernel holds a little back, hence Mesa's 90%.
fn bar_covers(visible_bytes: u64, vram_bytes: u64) -> bool {
    visible_bytes >= vram_bytes / 10 * 9
}

fn gc_version(device: &uapi::InfoDevice, engine: &uapi::InfoHwIp) -> Option<[u8; 3]> {
    match engine.ip_discovery_version.to_be_bytes() {
        [0, 0, 0, 0] => chip::version_by_family(device.family, device.external_rev),
        [_, version @ ..] => Some(version),
    }
}

/// All that opening a device learns.
pub(crate) struct Survey {
    pub info: DeviceInfo,
    pub addresses: AddressSpace,
    pub quirks: Quirks,
    pub compute_units_per_array: u32,
}

impl DeviceInfo {
    /// What a [`Device`](crate::Device) on this ring would be. It leaves no trace in the process.
    pub fn of(node: &RenderNode, ring: Ring) -> Result<Self> {
        let info = Survey::take(&Drm::new(node.open()?), node, ring)?.info;
        if ring == Ring::Kfd {
            kfd::check_access(node)?;
        }
        Ok(info)
    }

    pub(crate) fn reports_faults(&self) -> bool {
        self.ring == Ring::Kfd || self.drm_version.1 >= FAULT_QUERY_DRM_MINOR
    }

    pub(crate) fn vram_is_visible(&self) -> bool {
        bar_covers(self.visible_vram_bytes, self.vram_bytes)
    }

    pub(crate) fn duration_of(&self, ticks: u64) -> Option<Duration> {
        let nanoseconds = (u128::from(ticks) * 1_000_000).checked_div(self.timestamp_khz.into())?;
        u64::try_from(nanoseconds).ok().map(Duration::from_nanos)
    }
}

impl Survey {
    pub fn take(drm: &Drm, node: &RenderNode, ring: Ring) -> Result<Self> {
        let path = node.path.display();
        let unsupported = |reason: String| Error::UnsupportedDevice(format!("{path}: {reason}"));
        let failed = |errno| Error::from_errno(format!("querying {path}"), errno);

        let (description, [major, minor, patch]) = amdgpu_driver(drm, node)?;
        if major != 3 || minor < OLDEST_DRM_MINOR {
            return Err(unsupported(format!(
                "amdgpu's interface is {major}.{minor}; 3.{OLDEST_DRM_MINOR} or a later 3.x is needed"
            )));
        }

        let device: uapi::InfoDevice = drm.query(uapi::INFO_DEV_INFO, 0).map_err(failed)?;
        let engine: uapi::InfoHwIp = drm
            .query(uapi::INFO_HW_IP_INFO, ring.ip_type())
            .map_err(failed)?;
        if engine.available_rings == 0 && ring != Ring::Kfd {
            return Err(unsupported(format!(
                "the kernel offers no {ring} ring (is amdgpu.user_queue set to 2?)"
            )));
        }
        let refuse = |what: String| {
            unsupported(format!(
                "device {:04x} is {what}, which is not supported",
                device.device_id
            ))
        };
        let version = gc_version(&device, &engine).ok_or_else(|| {
            refuse(format!(
                "an unknown chip (family {}, revision {:#x})",
                device.family, device.external_rev
            ))
        })?;
        let chip = Chip::identify(version).map_err(refuse)?;
        if quirks::ring_is_broken(version, ring) {
            return Err(unsupported(format!(
                "the {ring} ring of {chip} is broken; choose the gfx ring"
            )));
        }

        let memory: uapi::MemoryInfo = drm.query(uapi::INFO_MEMORY, 0).map_err(failed)?;
        let firmware_of = |engine| {
            (drm.query::<uapi::InfoFirmware>(uapi::INFO_FW_VERSION, engine)).map_err(failed)
        };
        let firmware = firmware_of(uapi::INFO_FW_GFX_ME)?;
        let ring_firmware = match ring {
            Ring::Compute | Ring::Kfd => firmware_of(uapi::INFO_FW_GFX_MEC)?,
            Ring::Gfx => firmware,
        };
        let system = nix::sys::utsname::uname().map_err(|errno| Error::system("uname", errno))?;

        let mut warnings = Vec::new();
        if minor < FAULT_QUERY_DRM_MINOR && ring != Ring::Kfd {
            warnings.push(format!(
                "amdgpu 3.{minor} cannot report GPU page faults; 3.{FAULT_QUERY_DRM_MINOR} can"
            ));
        }
        if quirks::power_gating_is_unstable(version, minor, ring) {
            warnings.push(format!(
                "compute on Raven and Picasso is unstable with amdgpu 3.{minor}; 3.61 mends it"
            ));
        }

        Ok(Self {
            addresses: AddressSpace::new(
                device.virtual_address_offset..device.virtual_address_max,
                device.virtual_address_alignment.into(),
                device.pte_fragment_size.into(),
            ),
            quirks: Quirks::new(chip.generation(), version, firmware.feature, ring),
            compute_units_per_array: device
                .cu_active_number
                .div_ceil((device.num_shader_engines * device.num_shader_arrays_per_engine).max(1)),
            info: DeviceInfo {
                node: node.clone(),
                chip,
                gc_version: version,
                ring,
                compute_units: device.cu_active_number,
                shader_engines: device.num_shader_engines,
                max_clock_khz: device.max_engine_clock,
                timestamp_khz: device.gpu_counter_freq,
                is_apu: device.ids_flags & uapi::IDS_FLAGS_FUSION != 0,
                vram_bytes: memory.vram.total_heap_size,
                visible_vram_bytes: memory.cpu_accessible_vram.total_heap_size,
                gtt_bytes: memory.gtt.total_heap_size,
                firmware: (firmware.ver, firmware.feature),
                ring_firmware: (ring_firmware.ver, ring_firmware.feature),
                drm_version: (major, minor, patch),
                description,
                kernel_release: system.release().to_string_lossy().into_owned(),
                warnings,
            },
        })
    }
}

/// The description and the version of a node's driver, which must be amdgpu: its ioctl numbers mean
/// other things to other drivers.
pub(crate) fn amdgpu_driver(drm: &Drm, node: &RenderNode) -> Result<(String, [u32; 3])> {
    let path = node.path.display();
    let driver = drm
        .driver()
        .map_err(|errno| Error::from_errno(format!("querying {path}"), errno))?;
    if driver.name != "amdgpu" {
        let name = driver.name.display();
        return Err(Error::UnsupportedDevice(format!(
            "{path}: its driver is {name}, not amdgpu"
        )));
    }
    Ok((
        driver.desc.to_string_lossy().into_owned(),
        <[i32; 3]>::from(driver.version).map(i32::cast_unsigned),
    ))
}
