//! What a device can take in one buffer, one launch and one submission.

use serde::{Deserialize, Serialize};

use super::DeviceKind;
use super::gpu::Gpu;
use crate::kernel::needs::MatrixShape;
use crate::select::{Machine, Vendor};

/// A compute unit does 128 operations a clock. At 400 MHz and a quarter of that peak, this many
/// take 0.17 s, and recent kernels reset the GPU after 2 s.
const WORK_PER_COMPUTE_UNIT: u64 = 1 << 31;
/// A few seconds for a software driver or the simulator, however many units they claim.
const WORK_WITHOUT_A_GPU: u64 = 1 << 33;
/// Mesa's software drivers silently stop looping after 65,535 iterations, summed over an
/// invocation's loops. This leaves 63 for each term, should the inner loops stay rolled.
const SOFTWARE_SUM_LENGTH: usize = 1024;
/// Mesa's software drivers count a launch's work-groups in an `int`, and run what is left of the
/// product when it wraps (`llvmpipe_launch_grid`).
const SOFTWARE_GROUPS: u64 = i32::MAX as u64;
/// Bounds the time of one work-group, which no splitting among groups can shorten.
const GPU_SUM_LENGTH: usize = 16_384;

/// What a launch has to stay within, and what an operation plans by.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limits {
    /// What kind of device this is.
    pub kind: DeviceKind,
    /// Who made it.
    pub vendor: Vendor,
    /// The AMD instruction set, such as `gfx1100`.
    pub chip: Option<String>,
    /// Invocations that run in step, where the driver says.
    pub wave_size: Option<u32>,
    /// The sizes of subgroup that a kernel can ask for.
    pub subgroup_sizes: Vec<u32>,
    /// The products of cooperative matrices that kernels can compute.
    pub matrix_shapes: Vec<MatrixShape>,
    /// Whether a kernel may be an AMDGPU code object.
    pub runs_code_objects: bool,
    /// Whether kernels can do arithmetic across a subgroup.
    pub has_subgroups: bool,
    /// Whether its compiler may corrupt its own memory on a kernel with many branches.
    pub needs_few_branches: bool,
    /// The device's compute units, or a low guess where it does not say.
    pub compute_units: u32,
    /// The most bytes that a kernel can bind at once.
    pub buffer_bytes: usize,
    /// The largest buffer, of which kernels may bind parts.
    pub allocation_bytes: usize,
    /// A storage block begins at a multiple of this.
    pub storage_alignment: usize,
    /// A uniform block begins at a multiple of this.
    pub uniform_alignment: usize,
    /// The most storage buffers that a kernel can bind.
    pub bindings: usize,
    /// The most uniform blocks that a kernel can bind.
    pub uniform_blocks: usize,
    /// The most work-groups of a launch, by axis.
    pub groups: [u32; 3],
    /// The most work-groups of a launch, in all.
    pub total_groups: u64,
    /// The most invocations of a work-group, by axis.
    pub workgroup_size: [u32; 3],
    /// The most invocations of a work-group, in all.
    pub workgroup_invocations: u32,
    /// The most shared memory of a work-group.
    pub shared_bytes: u32,
    /// The largest push-constant block.
    pub push_constant_bytes: usize,
    /// The most terms that one invocation may sum in one launch.
    pub sum_length: usize,
    /// The most arithmetic operations in one submission, so that none nears a watchdog.
    pub work_per_submission: u64,
}

impl Limits {
    /// The device as the thread-configuration optimiser sees it.
    pub fn machine(&self) -> Machine {
        let machine = Machine::new(self.vendor, self.chip.as_deref(), self.compute_units)
            .limited_to(self.workgroup_invocations, self.shared_bytes);
        self.wave_size
            .map_or(machine, |size| machine.with_wave_size(size))
    }

    /// The size of the subgroups of a kernel that asks for none, where it is known.
    pub fn usual_subgroup_size(&self) -> Option<u32> {
        self.wave_size.or(self.subgroup_sizes.first().copied())
    }

    /// The limits that every Vulkan device meets, on a GPU or else on a software driver.
    pub fn baseline(gpu: Option<&Gpu>) -> Self {
        let kind = gpu.map_or(DeviceKind::Software, |gpu| gpu.kind);
        let guess = |gpu: &Gpu| if gpu.discrete { 16 } else { 2 };
        let compute_units = gpu.map_or(1, |gpu| gpu.compute_units.unwrap_or(guess(gpu)));
        let work = u64::from(compute_units) * WORK_PER_COMPUTE_UNIT;
        Self {
            kind,
            vendor: gpu.map_or(Vendor::Software, |gpu| gpu.vendor),
            chip: gpu.and_then(|gpu| gpu.chip.clone()),
            wave_size: None,
            subgroup_sizes: Vec::new(),
            matrix_shapes: Vec::new(),
            runs_code_objects: false,
            has_subgroups: false,
            needs_few_branches: false,
            compute_units,
            buffer_bytes: 1 << 27,
            allocation_bytes: 1 << 30,
            storage_alignment: 256,
            uniform_alignment: 256,
            bindings: 4,
            uniform_blocks: 12,
            groups: [65_535; 3],
            total_groups: gpu.map_or(SOFTWARE_GROUPS, |_| u64::MAX),
            workgroup_size: [128, 128, 64],
            workgroup_invocations: 128,
            shared_bytes: 16_384,
            push_constant_bytes: 128,
            sum_length: if gpu.is_some() {
                GPU_SUM_LENGTH
            } else {
                SOFTWARE_SUM_LENGTH
            },
            work_per_submission: match kind {
                DeviceKind::Hardware => work,
                DeviceKind::Simulated => work.min(WORK_WITHOUT_A_GPU),
                DeviceKind::Software | DeviceKind::Host => WORK_WITHOUT_A_GPU,
            },
        }
    }
}
