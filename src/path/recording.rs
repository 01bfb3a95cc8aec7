//! A batch together with its launches, so that it can be replayed with other push constants.

use super::{Launch, Path, PathError};

/// Launches that have been recorded. Only their push constants can change.
pub struct Recording<P: Path> {
    batch: P::Batch,
    launches: Vec<Launch<P>>,
    needs_patch: bool,
}

impl<P: Path> Recording<P> {
    /// Records launches, between two timestamps if `timed`.
    pub fn new(path: &mut P, launches: Vec<Launch<P>>, timed: bool) -> Result<Self, PathError> {
        let mut batch = path.create_batch(timed)?;
        path.record_into(&mut batch, &launches)?;
        Ok(Self {
            batch,
            launches,
            needs_patch: false,
        })
    }

    /// The launches, in order, with the push constants of the next submission.
    pub fn launches(&self) -> &[Launch<P>] {
        &self.launches
    }

    /// Changes what the launch at `index` is given from the next submission on.
    #[inline]
    pub fn set_push_constants(&mut self, index: usize, bytes: &[u8]) -> Result<(), PathError> {
        self.needs_patch = true;
        self.launches[index].set_push_constants(bytes)
    }

    /// As [`Path::submit`]. After a change, it first waits for its last submission.
    #[inline]
    pub fn submit(&mut self, path: &mut P) -> Result<P::Event, PathError> {
        self.apply_changes(path)?;
        path.submit(&mut self.batch)
    }

    /// As [`Path::run`].
    pub fn run(&mut self, path: &mut P) -> Result<(), PathError> {
        self.apply_changes(path)?;
        path.run(&mut self.batch)
    }

    #[inline]
    fn apply_changes(&mut self, path: &mut P) -> Result<(), PathError> {
        if self.needs_patch {
            path.patch(&mut self.batch, &self.launches)?;
            self.needs_patch = false;
        }
        Ok(())
    }

    /// The batch, for [`Path::gpu_time`].
    pub fn batch(&self) -> &P::Batch {
        &self.batch
    }
}
