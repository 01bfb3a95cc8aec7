//! What tuning asks of a field: several kernels of one path.

use super::Field;
use crate::kernel::builtin::Builtin;
use crate::ops::Work;
use crate::path::{Identity, Limits, PathError, PathKind};
use crate::race::{Entry, Protocol, Results};
use crate::store::{Choice, Variant};

impl Field {
    /// Races kernels of one path against each other, each in a lane of its own, so that a crash is
    /// blamed on the right one. The first keeps its place in a tie. Only blame is kept.
    pub(in crate::race) fn race_kernels(
        &mut self,
        path: PathKind,
        kernels: &[Builtin],
        work: &Work,
        protocol: &Protocol,
    ) -> Results {
        self.open_lanes();
        let first = self.entries.len();
        for (index, &kernel) in (first..).zip(kernels) {
            let choice = Choice {
                path,
                variant: Variant::Kernel(kernel),
            };
            let excuse = self.excuse(&choice, &work.chain);
            let lane = (self.open)(&choice);
            self.entries.push(Entry {
                choice,
                lane,
                excuse,
                timed: true,
                incumbent: index == first,
            });
            self.lives.push(0);
            self.is_open.push(true);
        }
        let results = self.run(first..self.entries.len(), work, protocol, |_| {});
        self.entries.truncate(first);
        self.lives.truncate(first);
        self.is_open.truncate(first);
        results
    }

    /// Opens the lanes, and describes that of a GPU path.
    pub(in crate::race) fn open_gpu(
        &mut self,
        path: PathKind,
    ) -> Result<(Identity, Limits), PathError> {
        self.open_lanes();
        let no_kernels = || PathError::Unavailable("it runs no kernels here".into());
        let entry = self.entries.iter().find(|entry| entry.choice.path == path);
        let lane = entry
            .ok_or_else(no_kernels)?
            .lane
            .as_ref()
            .map_err(Clone::clone)?;
        Ok((
            lane.identity().clone(),
            lane.limits().ok_or_else(no_kernels)?.clone(),
        ))
    }
}
