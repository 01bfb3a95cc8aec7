//! Shares the memory that a replay touches among a job's buffers.

use super::image::{Address, Bytes, bytes_of};
use super::names::Names;
use super::replay::{Action, Replay};
use crate::job::module;

/// Ranges of one buffer that lie further apart become two, so that the job leaves out what is between.
const MAX_GAP: Address = 1 << 20;
/// The most that a device may ask of a binding's offset. Offsets keep what they had of it.
const ALIGNMENT: u64 = 256;

pub struct Buffer {
    pub name: String,
    /// It may begin with padding, and so reach into the one before it.
    pub bytes: Bytes,
    /// Where the padding ends.
    pub first_used: Address,
    pub is_written: bool,
}

/// In the order of their addresses.
pub struct Buffers(pub Vec<Buffer>);

impl Buffers {
    /// Buffers of the program's that share bytes become one.
    pub fn new(replay: &Replay, names: &mut Names) -> Self {
        let (mut all, mut numbers, mut last_number) = (Vec::<Buffer>::new(), Vec::new(), 0);
        for span in &replay.spans {
            let bytes = bytes_of(span);
            let reach = if span.buffer == last_number {
                MAX_GAP
            } else {
                0
            };
            match all.last_mut() {
                Some(last) if bytes.start < last.bytes.end + reach => {
                    last.bytes.end = last.bytes.end.max(bytes.end)
                }
                _ => {
                    let padding = Address::from((span.offset - span.buffer_offset) % ALIGNMENT);
                    numbers.push(span.buffer);
                    all.push(Buffer {
                        name: String::new(),
                        bytes: bytes.start - padding..bytes.end,
                        first_used: bytes.start,
                        is_written: false,
                    });
                }
            }
            last_number = span.buffer;
        }
        let mut buffers = Self(all);
        let blocks = buffers.block_names(replay);
        for ((buffer, number), block) in buffers.0.iter_mut().zip(numbers).zip(blocks) {
            buffer.is_written = replay
                .written
                .overlaps(&(buffer.first_used..buffer.bytes.end));
            let own = replay.buffer_names.get(&number).map(String::as_str);
            buffer.name = names.like(
                own.into_iter().chain(block),
                if buffer.is_written { "memory" } else { "input" },
            );
        }
        buffers
    }

    /// For each, the name of the first block that has all of it.
    fn block_names<'a>(&self, replay: &'a Replay) -> Vec<Option<&'a str>> {
        let mut names = vec![None; self.0.len()];
        for step in &replay.steps {
            let Action::Dispatch(launch) = &step.action else {
                continue;
            };
            for (slot, bytes) in launch
                .slots
                .iter()
                .filter_map(|it| Some((it, bytes_of(&it.span?))))
            {
                let index = self.index(&bytes);
                if bytes == (self.0[index].first_used..self.0[index].bytes.end) {
                    names[index] =
                        names[index].or(module::names(launch.block(slot)).first().copied());
                }
            }
        }
        names
    }

    fn index(&self, bytes: &Bytes) -> usize {
        self.0.partition_point(|it| it.first_used <= bytes.start) - 1
    }

    /// The one that holds bytes which the replay touches.
    pub fn holding(&self, bytes: &Bytes) -> &Buffer {
        &self.0[self.index(bytes)]
    }
}
