//! What a device shares with the buffers, kernels and batches made from it.

use std::fs::File;
use std::sync::Arc;

use crate::allocation::Allocation;
use crate::connection::Connection;
use crate::error::Result;
use crate::info::{DeviceInfo, Survey};
use crate::kfd;
use crate::node::RenderNode;
use crate::pm4::{Ring, Stream, Target};
use crate::queue::{Patience, Queue};
use crate::scratch::SharedScratch;
use crate::sys::Drm;
use crate::vm::Vm;
use crate::vm::{Placement, Usage};

#[derive(Debug)]
pub(crate) struct Gpu {
    pub info: DeviceInfo,
    pub connection: Arc<Connection>,
    pub target: Target,
    /// What every batch begins with.
    pub preamble: Stream,
    /// The memory at [`Target::work_page`].
    pub work_page: Allocation,
    pub scratch: SharedScratch,
    /// Where each submission is listed.
    pub dump: Option<Arc<File>>,
}

impl Gpu {
    pub fn open(
        node: &RenderNode,
        ring: Ring,
        patience: Patience,
        dump: Option<Arc<File>>,
    ) -> Result<Self> {
        let drm = Arc::new(Drm::new(node.open()?));
        let Survey {
            info,
            addresses,
            quirks,
            compute_units_per_array,
        } = Survey::take(&drm, node, ring)?;
        let page_size = addresses.page_size();
        let vm = match ring {
            Ring::Kfd => Vm::of_kfd(kfd::join(node, drm, addresses)?, info.is_apu),
            Ring::Compute | Ring::Gfx => Vm::new(drm, addresses, info.is_apu),
        };
        let queue = Queue::new(&vm, &info, page_size, patience)?;
        let connection = Arc::new(Connection::new(vm, queue));
        let work_page = Allocation::new(&connection, page_size, Placement::Host, Usage::Data)?;
        let target = Target {
            generation: info.chip.generation(),
            ring,
            quirks,
            shader_engines: info.shader_engines,
            compute_units_per_array,
            work_page: work_page.address(),
        };
        let mut preamble = Stream::default();
        target.begin(&mut preamble);
        target.reset_registers(&mut preamble);
        Ok(Self {
            info,
            connection,
            target,
            preamble,
            work_page,
            scratch: SharedScratch::default(),
            dump,
        })
    }

    /// Whether a buffer can be in video memory and yet be written by the CPU.
    pub fn can_write_all_vram(&self) -> bool {
        let visible = Placement::VisibleVram;
        self.info.vram_is_visible() && self.connection.vm.place(visible) == visible
    }

    pub fn queue(&self) -> &Queue {
        &self.connection.queue
    }

    pub fn allocate(&self, size: u64, placement: Placement, usage: Usage) -> Result<Allocation> {
        self.queue().ensure_alive()?;
        Allocation::new(&self.connection, size, placement, usage)
    }
}
