//! What stands around a job in a user queue's ring. On a kernel's ring, the kernel writes the same.

use super::packets::{self, event, release};
use super::stream::{Stream, event_word, halves};
use crate::chip::Generation::{self, Gfx9, Gfx12};
use crate::sys::{IndirectBuffer, MAX_INDIRECT_BUFFERS};

/// How a queue tells of the end of a job.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Frame {
    pub generation: Generation,
    /// Where the job's number goes.
    pub fence: u64,
    /// The slot of the event that a sleeping thread waits on, and its ID.
    pub mailbox: (u64, u32),
}

impl Frame {
    /// The most dwords of one job.
    pub const MAX_DWORDS: usize = 4 * MAX_INDIRECT_BUFFERS + 2 * 8;

    /// Calls the command buffers, waits for their shaders, writes L2 back, and only then tells the host.
    #[inline]
    pub fn write(&self, stream: &mut Stream, buffers: &[IndirectBuffer], job: u64) {
        for buffer in buffers {
            let [low, high] = halves(buffer.address);
            let control = packets::IB_SIZE.encode(buffer.dwords) | packets::IB_VALID.mask();
            stream.packet(packets::INDIRECT_BUFFER, &[low, high, control]);
        }
        let event = event_word(event::CACHE_FLUSH_AND_INV_TS_EVENT);
        let ([low, high], [job_low, job_high]) = (halves(self.fence), halves(job));
        let select = release::DATA_SEL.encode(release::VALUE_64BIT);
        let fence = [
            event | self.write_back(),
            select,
            low,
            high,
            job_low,
            job_high,
            0,
        ];
        stream.packet(packets::RELEASE_MEM, &fence);

        // The kernel sets an event whose slot has been written. The last dword saves it a search.
        let ([low, high], id) = (halves(self.mailbox.0), self.mailbox.1);
        let select = release::DATA_SEL.encode(release::VALUE_32BIT)
            | release::INT_SEL.encode(release::INTERRUPT_AFTER_WRITE_CONFIRM);
        stream.packet(packets::RELEASE_MEM, &[event, select, low, high, id, 0, id]);
    }

    /// As in the kernel's own fences (Linux 6.12, `gfx_v9_0_ring_emit_fence` and its successors).
    #[inline]
    fn write_back(&self) -> u32 {
        if self.generation == Gfx9 {
            return release::TC_WB_ACTION_EN.mask()
                | release::TCL1_ACTION_EN.mask()
                | release::TC_ACTION_EN.mask()
                | release::TC_MD_ACTION_EN.mask();
        }
        let has_metadata = self.generation < Gfx12;
        release::SEQ.encode(1)
            | release::GL2_WB.mask()
            | release::GLM_WB.when(has_metadata)
            | release::GLM_INV.when(has_metadata)
            | release::CACHE_POLICY.encode(release::BYPASS)
    }
}
