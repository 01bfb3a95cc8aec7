//! Memory as one dispatch or packet sees it, with every check on the way.

use std::sync::Arc;

use super::hazard::{check_order, check_read, past_the_end, write_race};
use super::line::{History, LINE, Line};
use super::order::{Caches, Coherence, Engine, Finished, Lane, Work};
use super::{ADDRESS_MASK, Buffer, JobMemory, PageFlags};
use crate::isa::Generation;
use crate::shader::{Access, Memory, MemoryFault, Port, Span};

/// How a packet reaches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    ThroughL2,
    PastL2,
}

/// A mapping that has passed translation for one kind of access.
struct Window {
    start: u64,
    end: u64,
    /// The end of the bytes that the client asked for.
    requested_end: u64,
    /// Added to an address, wrapping, it gives the offset in the buffer.
    to_offset: u64,
    need: PageFlags,
    uncached: bool,
    /// Whether two accesses to one address may swap, as a shader's uncached ones may on GFX12.
    reorders: bool,
    /// The index in [`View::buffers`].
    buffer: usize,
}

/// How one access is checked.
#[derive(Clone, Copy)]
struct Path {
    need: PageFlags,
    caches: Caches,
    /// Whether it must stay within the requested size. Scalar loads and fetches come in wide pieces.
    exact: bool,
}

pub(crate) struct View<'a> {
    job: &'a JobMemory,
    caches: &'a Coherence,
    finished: &'a Finished,
    work: Work,
    /// Whether the work is over when its packet is, so that nothing can race with it later.
    immediate: bool,
    windows: Vec<Window>,
    /// The histories of the buffers in use, on loan until the view is dropped.
    buffers: Vec<(Arc<Buffer>, History)>,
    /// The end of the highest instruction fetched.
    pub code_end: u64,
}

impl<'a> View<'a> {
    /// Begins new work on `lane`, or with `None` work that the command processor does itself.
    pub fn begin(
        job: &'a JobMemory,
        caches: &'a mut Coherence,
        finished: &'a Finished,
        lane: Option<Lane>,
    ) -> Self {
        let work = Work {
            serial: caches.next_serial(),
            lane: lane.unwrap_or_default(),
            writes_to_l2: false,
        };
        let immediate = lane.is_none();
        Self {
            job,
            caches,
            finished,
            work,
            immediate,
            windows: Vec::new(),
            buffers: Vec::new(),
            code_end: 0,
        }
    }

    pub fn read(&mut self, route: Route, address: u64, data: &mut [u8]) -> Result<(), MemoryFault> {
        let path = Path {
            need: PageFlags::READABLE,
            caches: route.caches(),
            exact: false,
        };
        self.load_span(path, address & ADDRESS_MASK, data)
    }

    pub fn write(&mut self, route: Route, address: u64, data: &[u8]) -> Result<(), MemoryFault> {
        let path = Path {
            need: PageFlags::WRITEABLE,
            caches: route.caches(),
            exact: true,
        };
        self.store_span(path, address & ADDRESS_MASK, data)
    }

    /// The id and the address of each buffer that has been accessed in this way.
    pub fn touched(&self, need: PageFlags) -> impl Iterator<Item = (u64, u64)> {
        let windows = self.windows.iter().filter(move |it| it.need == need);
        windows.map(|window| (self.buffers[window.buffer].0.id, window.start))
    }

    #[inline]
    fn load_span(&mut self, path: Path, address: u64, data: &mut [u8]) -> Result<(), MemoryFault> {
        let immediate = self.immediate;
        self.each_line(path, address, data.len(), |piece| {
            let Piece {
                line,
                bytes,
                caches,
                ..
            } = piece;
            let foreign = bytes & !line.written;
            if foreign & (line.earlier_writes.bytes | line.any_stale) != 0 {
                check_read(line, foreign, caches, piece.address)?;
            }
            line.held |= caches - Caches::MEMORY;
            if !immediate {
                line.read |= bytes;
            }
            piece.buffer.bytes.read(piece.offset, &mut data[piece.part]);
            Ok(())
        })
    }

    #[inline]
    fn store_span(&mut self, path: Path, address: u64, data: &[u8]) -> Result<(), MemoryFault> {
        let immediate = self.immediate;
        self.each_line(path, address, data.len(), |piece| {
            let Piece {
                line,
                bytes,
                caches,
                ..
            } = piece;
            if bytes & (line.earlier_writes.bytes | line.earlier_reads.bytes) != 0 {
                return Err(write_race(line, bytes, piece.address));
            }
            if caches.contains(Caches::L2) {
                line.work.writes_to_l2 = true;
                line.stale[Caches::L2.bits().ilog2() as usize] &= !bytes;
                line.held |= Caches::L2;
            } else {
                line.outdate(line.held & Caches::L2, bytes);
            }
            if immediate {
                line.outdate(line.held & Caches::ABOVE_L2, bytes);
            } else {
                line.written |= bytes;
            }
            let data = &data[piece.part];
            line.seen[(piece.offset % LINE) as usize..][..data.len()].copy_from_slice(data);
            piece.buffer.bytes.write(piece.offset, data);
            Ok(())
        })
    }

    /// Translates `len` bytes at `address`, and hands them to `visit` line by line.
    #[inline]
    fn each_line(
        &mut self,
        path: Path,
        start: u64,
        len: usize,
        mut visit: impl FnMut(Piece<'_>) -> Result<(), MemoryFault>,
    ) -> Result<(), MemoryFault> {
        let (mut address, end) = (start, start + len as u64);
        while address < end {
            let found = |window: &Window| {
                (window.start..window.end).contains(&address) && window.need == path.need
            };
            let index = match self.windows.iter().position(found) {
                Some(index) => index,
                None => self.open_window(address, path.need)?,
            };
            let window = &self.windows[index];
            let stop = end.min(window.end);
            let (buffer, history) = &mut self.buffers[window.buffer];
            if path.exact && stop > window.requested_end {
                return Err(past_the_end(
                    path.need,
                    address.max(window.requested_end),
                    buffer,
                ));
            }
            let caches = if window.uncached {
                path.caches - Caches::L2
            } else {
                path.caches
            };
            while address < stop {
                let offset = address.wrapping_add(window.to_offset);
                let (first, count) = (offset % LINE, (LINE - offset % LINE).min(stop - address));
                let line = history.line(offset);
                if line.work.serial != self.work.serial {
                    line.settle(
                        self.work,
                        self.finished,
                        self.caches,
                        &buffer.bytes,
                        offset - first,
                    );
                }
                let done = (address - start) as usize;
                let bytes = u64::MAX >> (LINE - count) << first;
                if window.reorders {
                    check_order(line, bytes, path.need, address)?;
                }
                visit(Piece {
                    line,
                    bytes,
                    caches,
                    buffer,
                    address,
                    offset,
                    part: done..done + count as usize,
                })?;
                address += count;
            }
        }
        Ok(())
    }

    #[cold]
    fn open_window(&mut self, address: u64, need: PageFlags) -> Result<usize, MemoryFault> {
        let mapping = self.job.translate(address, need)?;
        let uncached = mapping.flags.uncached();
        let by_shader = !self.immediate && self.work.lane.engine == Engine::Shaders;
        let reorders = uncached && by_shader && self.job.generation >= Generation::Gfx12;
        let known = self
            .buffers
            .iter()
            .position(|(buffer, _)| buffer.id == mapping.buffer.id);
        let buffer = known.unwrap_or_else(|| {
            self.buffers.push((
                Arc::clone(&mapping.buffer),
                std::mem::take(&mut mapping.buffer.history()),
            ));
            self.buffers.len() - 1
        });
        let std::ops::Range { start, end } = mapping.range;
        let requested_end = start + mapping.buffer.requested.saturating_sub(mapping.offset);
        let to_offset = mapping.offset.wrapping_sub(start);
        self.windows.push(Window {
            start,
            end,
            requested_end,
            to_offset,
            need,
            uncached,
            reorders,
            buffer,
        });
        Ok(self.windows.len() - 1)
    }

    /// The buffer and offset of a span of scratch memory. It has no history: hardware never lends
    /// one slot to two waves at once, though here every work-group uses the same.
    fn scratch(&self, span: Span) -> Result<(&Buffer, u64), MemoryFault> {
        let mapping = self.job.translate(span.address, PageFlags::WRITEABLE)?;
        let (offset, len) = (mapping.offset_of(span.address), span.len as u64);
        if offset + len > mapping.buffer.requested || span.address + len > mapping.range.end {
            return Err(past_the_end(
                PageFlags::WRITEABLE,
                span.address,
                &mapping.buffer,
            ));
        }
        Ok((&mapping.buffer, offset))
    }

    fn shader_path(&self, access: Access, need: PageFlags) -> Path {
        let (first, need) = match access.port {
            Port::Instruction => (Caches::INSTRUCTION, PageFlags::EXECUTABLE),
            Port::Scalar => (Caches::SCALAR, need),
            Port::Vector | Port::Scratch => (Caches::VECTOR, need),
        };
        let mut caches = Caches::L2;
        if !access.bypasses_caches {
            caches |= first;
            caches.set(
                Caches::GL1,
                (Generation::Gfx10_1..Generation::Gfx12).contains(&self.job.generation),
            );
        }
        Path {
            need,
            caches,
            exact: access.port == Port::Vector,
        }
    }

    #[cold]
    fn check_not_rewritten(&self, span: Span) -> Result<(), MemoryFault> {
        let rewritten = |address: &u64| {
            let hit = |&(line, bytes): &(u64, u64)| {
                line == address / LINE * LINE && bytes >> (address % LINE) & 1 != 0
            };
            self.job.rewritten.iter().any(hit)
        };
        (span.address..span.address + span.len as u64)
            .find(rewritten)
            .map_or(Ok(()), |address| {
                let detail = format!(
                    "read of {address:#x}, which the CPU changed after submitting this job"
                );
                Err(MemoryFault {
                    rule: "rewritten-in-flight",
                    address,
                    detail,
                })
            })
    }
}

impl Route {
    fn caches(self) -> Caches {
        match self {
            Self::ThroughL2 => Caches::L2,
            Self::PastL2 => Caches::MEMORY,
        }
    }
}

impl Memory for View<'_> {
    fn load(
        &mut self,
        access: Access,
        spans: &[Span],
        mut data: &mut [u8],
    ) -> Result<(), MemoryFault> {
        let path = self.shader_path(access, PageFlags::READABLE);
        for &span in spans {
            match access.port {
                Port::Instruction => {
                    self.code_end = self.code_end.max(span.address + span.len as u64)
                }
                Port::Scalar if !self.job.rewritten.is_empty() => self.check_not_rewritten(span)?,
                _ => {}
            }
            let (part, rest) = data.split_at_mut(span.len);
            if access.port == Port::Scratch {
                let (buffer, offset) = self.scratch(span)?;
                buffer.bytes.read(offset, part);
            } else {
                self.load_span(path, span.address, part)?;
            }
            data = rest;
        }
        Ok(())
    }

    fn store(
        &mut self,
        access: Access,
        spans: &[Span],
        mut data: &[u8],
    ) -> Result<(), MemoryFault> {
        let path = self.shader_path(access, PageFlags::WRITEABLE);
        for span in spans {
            let (part, rest) = data.split_at(span.len);
            if access.port == Port::Scratch {
                let (buffer, offset) = self.scratch(*span)?;
                buffer.bytes.write(offset, part);
            } else {
                self.store_span(path, span.address, part)?;
            }
            data = rest;
        }
        Ok(())
    }
}

impl Drop for View<'_> {
    fn drop(&mut self) {
        for (buffer, history) in self.buffers.drain(..) {
            *buffer.history() = history;
        }
    }
}

/// The part of an access that falls in one line.
struct Piece<'a> {
    line: &'a mut Line,
    /// The bytes of the line that are touched.
    bytes: u64,
    caches: Caches,
    buffer: &'a Buffer,
    address: u64,
    offset: u64,
    /// Where those bytes lie in the access's data.
    part: std::ops::Range<usize>,
}
