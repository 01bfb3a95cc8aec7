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
            let before = self.barriers();
            self.dispatch_patched(dispatch, offset, patch)?;
            needs_barrier = self.barriers() > before;
        }
        let Some(&(last, _)) = self.arguments.last() else {
            return Ok(());
        };
        let Some(pointer) = self.state.find_address(self.arena.address(last)) else {
            // The kernel takes no arguments.
            return patches.try_for_each(|patch| self.dispatch_patched(dispatch, offset, patch));
        };
        self.repeat.clear();
        if needs_barrier {
            (self.repeat).append(&self.barriers[self.hazards.between_writers() as usize]);
        }
        let pointer_place = self.state.write_repeat(&mut self.repeat, pointer);
        let (size, alignment) = dispatch.block_layout();
        let stride = size.next_multiple_of(alignment).max(alignment);
        let mut patches = patches.peekable();
        // In stretches for which both the arguments and the packets are known to have room.
        while patches.peek().is_some() {
            let first = self.reserve(size, alignment)?;
            let room =
                (self.stream.room_for(&self.repeat)).min(self.arena.room_for(first, size, stride));
            let (start, memory) = (self.arena.address(first), self.arena.mapping(first));

            let mut place = first;
            let written: Result<()> =
                patches
                    .by_ref()
                    .take(room)
                    .zip(0..)
                    .try_for_each(|(patch, index)| {
                        check_patch(offset, patch, arguments.len())?;
                        place.offset = first.offset + index * stride;
                        memory.write(place.offset, arguments);
                        memory.write(place.offset + offset, patch);
                        let address = start + (index * stride) as u64;
                        let low = self.state.move_address(&mut self.stream, pointer, address);
                        self.stream.append_with(&self.repeat, pointer_place, low);
                        self.hazards.count_repeated_barrier(needs_barrier);
                        self.arguments.push((place, arguments.len()));
                        Ok(())
                    });
            self.arena.take(place, size);
            if needs_barrier && written.is_ok() {
                self.last_barrier = self.stream.words().len() - self.repeat.words().len();
            }
            written?;
        }
        Ok(())
    }

    fn dispatch_patched(
        &mut self,
        dispatch: &Dispatch<'_>,
        offset: usize,
        patch: &[u8],
    ) -> Result<()> {
        check_patch(
            offset,
            patch,
            dispatch.kernel.info().argument_bytes as usize,
        )?;
        let id = self.dispatch(dispatch)?;
        self.set_arguments(id, offset, patch)
    }
}
