//! Dispatches that differ only in a few bytes of their arguments, and so need checking only once.

use super::{Batch, Dispatch, check_patch};
use crate::error::Result;

impl Batch {
    /// Appends `dispatch` once for each of `patches`, which overwrites its arguments from `offset`
    /// on. It does what as many calls of [`Self::dispatch`] would, at a fraction of the cost.
    ///
    /// After an error, the batch keeps a first part of the series.
    pub fn dispatch_series<'a>(
        &mut self,
        dispatch: &Dispatch<'_>,
        offset: usize,
        mut patches: impl Iterator<Item = &'a [u8]>,
    ) -> Result<()> {
        let arguments = dispatch.explicit_arguments()?;
        // What holds between the first two holds between any two.
        let is_timed = self.len() < self.options.timed_dispatches;
        let in_full = if dispatch.has_only_explicit_arguments() && !is_timed {
            2
        } else {
            usize::MAX
        };
        let mut needs_barrier = false;
        for patch in patches.by_ref().take(in_full) {
            check_patch(offset, patch, arguments.len())?;
            let before = self.barriers();
            let id = self.dispatch(dispatch)?;
            self.set_arguments(id, offset, patch)?;
            needs_barrier = self.barriers() > before;
        }
        let (Some(&(last, _)), (size, alignment)) =
            (self.arguments.last(), dispatch.block_layout())
        else {
            return Ok(());
        };
        let pointer = self.state.find_address(self.arena.address(last));
        for patch in patches {
            check_patch(offset, patch, arguments.len())?;
            let place = self.reserve(size, alignment)?;
            let memory = self.arena.mapping(place);
            memory.write(place.offset, arguments);
            memory.write(place.offset + offset, patch);
            if needs_barrier {
                self.stream.append(&self.barrier);
                self.hazards.count_repeated_barrier();
            }
            let moved = pointer.map(|index| (index, self.arena.address(place)));
            self.state.dispatch_again(&mut self.stream, moved);
            self.arguments.push((place, arguments.len()));
        }
        Ok(())
    }
}
