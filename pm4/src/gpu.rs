//! What a device shares with the buffers, kernels and batches made from it.

use std::fs::File;
use std::sync::Arc;

use crate::allocation::{Allocation, Placement, Usage};
use crate::connection::Connection;
use crate::error::Result;
use crate::info::{DeviceInfo, Survey};
use crate::node::RenderNode;
use crate::pm4::{Ring, Stream, Target};
use crate::queue::{Patience, Queue};
use crate::scratch::SharedScratch;
use crate::sys::Drm;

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
        let queue = Queue::new(
            Arc::clone(&drm),
            ring,
            page_size,
            patience,
            info.reports_faults(),
        )?;
        let connection = Arc::new(Connection::new(drm, queue, addresses));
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

    pub fn queue(&self) -> &Queue {
        &self.connection.queue
    }

    pub fn allocate(&self, size: u64, placement: Placement, usage: Usage) -> Result<Allocation> {
        self.queue().ensure_alive()?;
        Allocation::new(&self.connection, size, placement, usage)
    }
}
