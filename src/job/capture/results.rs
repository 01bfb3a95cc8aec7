//! Which bytes are a replay's results, and of what type.
//!
//! A result is what a step wrote and no later step consumed. Intermediate values are left unchecked: an
//! arena holds remnants of many types, and a quantized value may rightly round the other way. Floats with
//! a place of their own, such as a model's cache of keys, are results even if they are read.

use std::collections::HashSet;
use std::fs::File;
use std::io;

use rangemap::RangeMap;

use super::image::{Address, Bytes, Image, bytes_of, length, within};
use super::replay::Action;
use crate::kernel::source::Block;
use crate::tensor::DType;

/// A typed range to check.
pub struct Output {
    pub bytes: Bytes,
    pub dtype: DType,
    /// The index of the step that wrote it.
    pub step: usize,
    pub has_changed: bool,
}

#[derive(Default)]
pub struct Writes {
    last: RangeMap<Address, Write>,
    /// The steps and origins of the writes of which a later step read any byte.
    consumed: HashSet<(usize, Address)>,
}

/// The last write to some bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Write {
    step: usize,
    /// Where its first element is.
    origin: Address,
    holds: Holds,
    /// Whether a later step read these bytes.
    is_read: bool,
    /// Whether a shader had written these bytes as something else.
    is_reused: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    /// Bytes that no shader made.
    Data,
    Numbers(DType),
    /// Floats among other types, which only the block that wrote them can tell apart.
    Structs,
}

impl Holds {
    fn of(block: &Block) -> Self {
        match block.dtype() {
            Some(dtype) => Self::Numbers(dtype),
            None if block.members.iter().any(|it| it.dtype.is_float()) => Self::Structs,
            None => Self::Data,
        }
    }
}

impl Writes {
    pub fn follow(&mut self, step: usize, action: &Action) {
        match action {
            Action::Dispatch(launch) => {
                let slots =
                    || (launch.slots.iter()).filter_map(|slot| Some((slot, bytes_of(&slot.span?))));
                slots()
                    .filter(|it| it.0.is_read)
                    .for_each(|it| self.read(&it.1));
                launch
                    .indirect
                    .iter()
                    .for_each(|span| self.read(&bytes_of(span)));
                // A dispatch of no groups writes nothing.
                for (slot, bytes) in
                    slots().filter(|it| it.0.is_written && !launch.groups.contains(&0))
                {
                    self.write(
                        step,
                        bytes.clone(),
                        bytes.start,
                        Holds::of(launch.block(slot)),
                    );
                }
            }
            Action::Copy(from, to) => {
                let (from, to) = (bytes_of(from), bytes_of(to));
                let (sources, shift) = (within(&self.last, &from), to.start - from.start);
                self.write(step, to.clone(), to.start, Holds::Data);
                for (bytes, source) in sources {
                    let copied = bytes.start + shift..bytes.end + shift;
                    match source.holds {
                        // They are checked where they were written.
                        Holds::Structs => self.last.remove(copied),
                        Holds::Data => self.read(&bytes),
                        holds => {
                            self.read(&bytes);
                            self.write(step, copied, source.origin + shift, holds);
                        }
                    }
                }
            }
            Action::Fill(to, _) => self.write(step, bytes_of(to), bytes_of(to).start, Holds::Data),
            Action::Supply { to, .. } => self.last.remove(to.clone()),
            Action::LeftOut { .. } => {}
        }
    }

    fn read(&mut self, bytes: &Bytes) {
        for (piece, write) in within(&self.last, bytes) {
            self.consumed.insert((write.step, write.origin));
            self.last.insert(
                piece,
                Write {
                    is_read: true,
                    ..write
                },
            );
        }
    }

    fn write(&mut self, step: usize, bytes: Bytes, origin: Address, holds: Holds) {
        let new = Write {
            step,
            origin,
            holds,
            is_read: false,
            is_reused: false,
        };
        let earlier = within(&self.last, &bytes);
        self.last.insert(bytes, new);
        for (piece, old) in earlier {
            if old.is_reused
                || old.holds != Holds::Data && (old.origin, old.holds) != (origin, holds)
            {
                self.last.insert(
                    piece,
                    Write {
                        is_reused: true,
                        ..new
                    },
                );
            }
        }
    }

    /// In the order of their addresses.
    pub fn results(&self, start: &Image, end: &Image, data: &File) -> io::Result<Vec<Output>> {
        let mut kept = RangeMap::new();
        for (bytes, write) in self.last.iter() {
            let is_consumed = self.consumed.contains(&(write.step, write.origin));
            let is_float = matches!(write.holds, Holds::Numbers(dtype) if dtype.is_float());
            if !is_consumed || !write.is_reused && (is_float || !write.is_read) {
                kept.insert(
                    bytes.clone(),
                    (write.step, write.origin, write.holds, is_consumed),
                );
            }
        }
        let mut results = Vec::new();
        for (mut bytes, (step, origin, holds, is_consumed)) in kept {
            let dtype = match holds {
                Holds::Numbers(dtype) => dtype,
                Holds::Structs if bytes.start != origin => continue,
                _ if (bytes.start - origin) % 4 == 0 && length(&bytes).is_multiple_of(4) => {
                    DType::U32
                }
                _ => DType::U8,
            };
            let size = dtype.size() as Address;
            let down = |address: Address| address - (address - origin).rem_euclid(size);
            bytes = down(bytes.start + size - 1)..down(bytes.end);
            let changes = start.changes(end, data, &bytes)?;
            // Of a cache, one token changes little.
            if is_consumed && holds != Holds::Structs {
                let Some((first, last)) = changes.first().zip(changes.last()) else {
                    continue;
                };
                bytes = down(first.start)..down(last.end + size - 1);
            }
            if !bytes.is_empty() {
                results.push(Output {
                    bytes,
                    dtype,
                    step,
                    has_changed: !changes.is_empty(),
                });
            }
        }
        Ok(results)
    }
}
