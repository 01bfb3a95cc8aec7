//! What tuning asks of a field: several kernels of one path.

use super::Field;
use crate::ops::{Config, Work};
use crate::path::{Identity, Limits, PathError, PathKind};
use crate::race::{Entry, Protocol, Results};
use crate::store::{Choice, Variant};

impl Field {
    /// Races kernels of one path against each other, each in a lane of its own, so that a crash is
    /// blamed on the right one. The first keeps its place in a tie. Only blame is kept.
    pub(in crate::race) fn race_kernels(
        &mut self,
        path: PathKind,
        kernels: &[Config],
        work: &Work,
        protocol: &Protocol,
    ) -> Results {
        self.open_lanes();
        let entry = |(index, config): (usize, &Config)| {
            let choice = Choice::new(path, Variant::Kernel(config.clone()));
            Entry {
                lane: (self.open)(&choice),
                excuse: self.excuse(&choice, &work.chain),
                timed: true,
                incumbent: index == 0,
                shares_lane: false,
                choice,
            }
        };
        let entries = kernels.iter().enumerate().map(entry).collect();
        self.run(entries, work, protocol, |_| {})
    }

    /// Opens the lanes, and describes that of a GPU path.
    pub(in crate::race) fn open_gpu(
        &mut self,
        path: PathKind,
    ) -> Result<(Identity, Limits), PathError> {
        if self.options.untimed == Some(path) {
            return Err(PathError::Unavailable(
                "it needs an AMD GPU, or a simulated one that --device names".into(),
            ));
        }
        self.open_lanes();
        let no_kernels = || PathError::Unavailable("it runs no kernels here".into());
        let lane = self.lane_for(&Choice::new(path, Variant::Default))?;
        Ok((
            lane.identity().clone(),
            lane.limits().ok_or_else(no_kernels)?.clone(),
        ))
    }
}
