//! Copies and fills as dispatches. A kernel does them alike on every path, and needs no packet and
//! no barrier that dispatches do not.

use super::{Dispatch, JobStep, Move, Moved, WORK_PER_ELEMENT_MOVED};
use crate::kernel::Shader;
use crate::path::Limits;

const WORD: usize = size_of::<u32>();
const WORKGROUP: usize = 64;
/// The most that one dispatch moves. Every device takes its work-groups, and binds this much.
const PIECE_BYTES: usize = 8 << 20;

fn shader(fills: bool) -> Shader {
    Shader::new("move", include_str!("../../shaders/move.comp")).define_if(fills, "FILL")
}

/// Its kernels.
pub fn prebuilt() -> Vec<Shader> {
    vec![shader(false), shader(true)]
}

impl Move {
    /// Does the move within arrays of whole words. `index` and `takes_barrier` are as in [`JobStep`].
    pub fn dispatches(
        &self,
        index: Option<usize>,
        takes_barrier: bool,
        limits: &Limits,
    ) -> impl Iterator<Item = Dispatch> {
        let length = self.to.bytes.len();
        (0..length).step_by(PIECE_BYTES).map(move |done| {
            let bytes = PIECE_BYTES.min(length - done);
            let (mut arrays, mut ranges) = (Vec::new(), Vec::new());
            // Gives the offset within the binding.
            let mut bind = |array, offset: usize| {
                let (start, skipped) = (offset + done, (offset + done) % limits.storage_alignment);
                arrays.push(array);
                ranges.push(start - skipped..(start + bytes).next_multiple_of(WORD));
                skipped
            };
            let to_offset = bind(self.to.array, self.to.bytes.start);
            let source = match self.from {
                Moved::Bytes(array, offset) => bind(array, offset) as u32,
                Moved::Word(word) => word,
            };
            let words = (to_offset % WORD + bytes).div_ceil(WORD);
            Dispatch {
                shader: shader(matches!(self.from, Moved::Word(_))),
                arrays,
                groups: [words.div_ceil(WORKGROUP) as u32, 1, 1],
                push_constants: vec![to_offset as u32, bytes as u32, source],
                work: words as u64 * WORK_PER_ELEMENT_MOVED,
                step: Some(JobStep {
                    index,
                    ranges,
                    takes_barrier: takes_barrier && done == 0,
                    indirect: None,
                }),
            }
        })
    }
}
