//! What KFD says of a GPU in sysfs.

use std::fs;
use std::path::Path;

use crate::node::{RenderNode, entries};

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";
const PAGE: u64 = 4096;

#[derive(Debug)]
pub(crate) struct Topology {
    pub gpu_id: u32,
    /// Whether KFD lets the CPU map video memory, which it does only through a large BAR.
    pub has_public_vram: bool,
    pub save_area: SaveArea,
}

/// The sizes of the memory that a queue's waves are saved to when it is preempted. The kernel
/// refuses any others (Linux 6.12, `kfd_queue_acquire_buffers`).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct SaveArea {
    pub control_stack: u64,
    /// With the control stack.
    pub context: u64,
    /// With a part for debuggers.
    pub whole: u64,
}

/// Lines of a name and a number.
struct Properties(String);

impl Properties {
    fn read(folder: &Path) -> Option<Self> {
        fs::read_to_string(folder.join("properties")).ok().map(Self)
    }

    fn get(&self, name: &str) -> Option<u64> {
        let mut lines = self.0.lines().filter_map(|line| line.split_once(' '));
        lines.find(|line| line.0 == name)?.1.trim().parse().ok()
    }

    /// Linux 6.12, `kfd_queue_ctx_save_restore_size`. Later kernels say the first two themselves.
    fn save_area(&self) -> Option<SaveArea> {
        let version = self.get("gfx_target_version")?;
        let units = self
            .get("simd_count")?
            .checked_div(self.get("simd_per_cu")?)?;
        let engines = self
            .get("array_count")?
            .checked_div(self.get("simd_arrays_per_engine")?)?;
        let (waves, bytes_per_wave) = match version {
            ..100_100 => ((40 * units).min(512 * engines), 8),
            _ => (32 * units, 12),
        };
        let mut control_stack = (48 + waves * bytes_per_wave).next_multiple_of(PAGE);
        if version / 10_000 == 10 {
            control_stack = control_stack.min(0x7000);
        }
        let vector_registers = match version {
            110_000 | 110_001 | 120_000 | 120_001 => 384 << 10,
            _ => 256 << 10,
        };
        // With the scalar registers, the shared memory and the hardware's own registers.
        let per_unit = vector_registers + ((16 + 64 + 4) << 10);
        let context = control_stack + (units * per_unit).next_multiple_of(PAGE);
        let context = self.get("cwsr_size").unwrap_or(context);
        Some(SaveArea {
            control_stack: self.get("ctl_stack_size").unwrap_or(control_stack),
            context,
            whole: (context + 32 * waves).next_multiple_of(PAGE),
        })
    }
}

impl Topology {
    /// None if KFD does not serve this GPU.
    pub fn of(node: &RenderNode) -> Option<Self> {
        const PUBLIC_FRAME_BUFFER: u64 = 1;
        let name = node.path.file_name()?.to_str()?;
        let minor = name.strip_prefix("renderD")?.parse().ok()?;
        entries(Path::new(NODES), "")?
            .into_iter()
            .find_map(|folder| {
                let own = Properties::read(&folder)
                    .filter(|it| it.get("drm_render_minor") == Some(minor))?;
                let heap = Properties::read(&folder.join("mem_banks/0"))
                    .and_then(|it| it.get("heap_type"));
                Some(Self {
                    gpu_id: fs::read_to_string(folder.join("gpu_id"))
                        .ok()?
                        .trim()
                        .parse()
                        .ok()?,
                    has_public_vram: heap == Some(PUBLIC_FRAME_BUFFER),
                    save_area: own.save_area()?,
                })
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAVI31: &str = "simd_count 192\nsimd_per_cu 2\narray_count 12\nsimd_arrays_per_engine 2\ngfx_target_version 110000\n";

    #[test]
    fn the_kernels_own_sizes_come_before_the_formula() {
        let sizes = |extra| {
            let area = Properties(format!("{NAVI31}{extra}")).save_area().unwrap();
            [area.control_stack, area.context, area.whole]
        };
        assert_eq!(sizes(""), [0xA000, 0x2BE_A000, 0x2C0_2000]);
        assert_eq!(
            sizes("cwsr_size 8192\nctl_stack_size 4096\n"),
            [0x1000, 0x2000, 0x1_A000]
        );
    }
}
