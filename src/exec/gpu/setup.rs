//! A job's arrays on the device, and how each run finds them as the first did.

use super::device::{DeviceArray, Resources};
use crate::ops::{Array, BufferSetup};
use crate::path::{Limits, Path, PathError};

impl<P: Path> Resources<P> {
    /// Allocates the array at a place in a job's plan, with all in it that no upload or reset writes.
    pub fn set_up(
        &mut self,
        array: Array,
        (place, setup): (usize, &BufferSetup),
        is_result: bool,
        limits: &Limits,
    ) -> Result<DeviceArray<P>, PathError> {
        let length = setup.lengths[place];
        let (start, mut bytes) = match setup.fixed.iter().find(|it| it.0 == place) {
            Some((_, bytes)) => (0, bytes.clone()),
            None => (array.bytes(), Vec::new()),
        };
        let resident = self.allocate_exactly(array, length, is_result, limits)?;
        bytes.resize(length - start, 0);
        self.path.upload(resident.buffer(), start, &bytes)?;
        Ok(resident)
    }
}

/// Puts back what a run may have changed, and waits until that is done.
pub fn reset<P: Path>(
    path: &mut P,
    arrays: &[DeviceArray<P>],
    setup: Option<&BufferSetup>,
) -> Result<(), PathError> {
    let Some(BufferSetup {
        resets, lengths, ..
    }) = setup
    else {
        return Ok(());
    };
    for &(from, to) in resets.iter().filter(|it| lengths[it.1] > 0) {
        let copied = path.copy(arrays[from].buffer(), arrays[to].buffer(), 0..lengths[to])?;
        path.wait(copied)?;
    }
    Ok(())
}
