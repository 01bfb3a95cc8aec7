//! A batch's readings of the GPU's clock. The first is of its start.

use std::time::Duration;

use super::Batch;
use crate::error::Result;
use crate::vm::{Placement, Usage};

pub(super) const END: usize = 1;
pub(super) const FIRST_DISPATCH: usize = 2;

impl Batch {
    /// How long the last submission took on the GPU's clock, once it has ended well.
    ///
    /// `None` if there was none, if timestamps were not asked for, or if the clock gave no reading.
    pub fn gpu_time(&self) -> Result<Option<Duration>> {
        self.check_clocks()?;
        Ok(self.time_until(END))
    }

    /// How far into the last submission each [timed](super::BatchOptions::timed_dispatches)
    /// dispatch ended, with all before it. Empty where [`Self::gpu_time`] is `None`.
    pub fn dispatch_ends(&self) -> Result<Vec<Duration>> {
        self.check_clocks()?;
        let timed = 0..self.len().min(self.options.timed_dispatches);
        let ends = timed.map(|index| self.time_until(FIRST_DISPATCH + index));
        Ok(ends.collect::<Option<_>>().unwrap_or_default())
    }

    fn check_clocks(&self) -> Result<()> {
        let check = |_| self.gpu.queue().check(self.last_job);
        self.clocks.as_ref().map_or(Ok(()), check)
    }

    fn time_until(&self, reading: usize) -> Option<Duration> {
        let clocks = self.clocks.as_ref()?.cpu();
        let [start, end] = [0, reading].map(|index| {
            let mut ticks = [0; size_of::<u64>()];
            clocks.read(index * ticks.len(), &mut ticks);
            u64::from_le_bytes(ticks)
        });
        let ticks = end.checked_sub(start).filter(|_| start != 0)?;
        self.gpu.info.duration_of(ticks)
    }

    #[inline]
    pub(super) fn provide_clocks(&mut self) -> Result<()> {
        if self.options.timestamps && self.clocks.is_none() {
            let readings = FIRST_DISPATCH.saturating_add(self.options.timed_dispatches);
            let bytes = readings.saturating_mul(size_of::<u64>()) as u64;
            self.clocks = Some(self.gpu.allocate(bytes, Placement::Host, Usage::Data)?);
        }
        Ok(())
    }

    /// Has a reading taken when all that is recorded so far has ended.
    #[inline]
    pub(super) fn read_clock_at_end(&mut self, reading: usize) {
        if let Some(clocks) = &self.clocks {
            let address = clocks.address() + (reading * size_of::<u64>()) as u64;
            self.gpu.target.timestamp_at_end(&mut self.stream, address);
        }
    }
}
