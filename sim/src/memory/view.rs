//! Memory as one dispatch or packet sees it, with every check on the way.

use std::sync::Arc;

use super::backing::Backing;
use super::hazard::{check_order, check_read, past_the_end, unflushed_hdp, write_race};
use super::line::{History, Line};
use super::order::{Caches, Coherence, Engine, Finished, Lane, Work};
use super::{ADDRESS_MASK, Buffer, Heap, JobMemory, PageFlags};
use crate::isa::Generation;
use crate::shader::{self, Access, Contents, LINE, Memory, MemoryFault, Port, Span, System};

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
            ordinal: 0,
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

    /// Gives the dispatch the number by which a later race will name it.
    pub fn set_ordinal(&mut self, ordinal: u64) {
        self.work.ordinal = ordinal as u32;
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
        let is_copy_of_incomplete = (self.buffers.iter()).any(|(buffer, _)| buffer.is_incomplete());
        self.store_span(path, address & ADDRESS_MASK, data)?;
        if is_copy_of_incomplete {
            (self.buffers.iter()).for_each(|(buffer, _)| buffer.mark_incomplete());
        }
        Ok(())
    }

    /// The id and the address of each buffer that has been accessed in this way.
    pub fn touched(&self, need: PageFlags) -> impl Iterator<Item = (u64, u64)> {
        let windows = self.windows.iter().filter(move |it| it.need == need);
        windows.map(|window| (self.buffers[window.buffer].0.id, window.start))
    }

    #[inline]
    fn load_span(&mut self, path: Path, address: u64, data: &mut [u8]) -> Result<(), MemoryFault> {
        let immediate = self.immediate;
        self.each_line(path, address, data.len(), |mut piece| {
            piece.note_read(immediate)?;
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
            let window = self.window(address, path.need)?;
            let stop = end.min(self.windows[window].end);
            while address < stop {
                let count = (LINE - address % LINE).min(stop - address);
                let bytes = u64::MAX >> (LINE - count) << (address % LINE);
                let done = (address - start) as usize;
                visit(Piece {
                    part: done..done + count as usize,
                    ..self.piece(path, window, address, bytes)?
                })?;
                address += count;
            }
        }
        Ok(())
    }

    /// The index of the window for `address`.
    #[inline(always)]
    fn window(&mut self, address: u64, need: PageFlags) -> Result<usize, MemoryFault> {
        let found = |it: &Window| (it.start..it.end).contains(&address) && it.need == need;
        match self.windows.iter().position(found) {
            Some(index) => Ok(index),
            None => self.open_window(address, need),
        }
    }

    /// The `bytes` of the line of `address`, once they have passed the checks for any access.
    #[inline(always)]
    fn piece(
        &mut self,
        path: Path,
        window: usize,
        address: u64,
        bytes: u64,
    ) -> Result<Piece<'_>, MemoryFault> {
        let window = &self.windows[window];
        let (buffer, history) = &mut self.buffers[window.buffer];
        let start = address & !(LINE - 1);
        if path.exact && start + LINE - u64::from(bytes.leading_zeros()) > window.requested_end {
            let beyond = bytes & u64::MAX << window.requested_end.saturating_sub(start);
            let first = start + u64::from(beyond.trailing_zeros());
            return Err(past_the_end(path.need, first, buffer));
        }
        let offset = address.wrapping_add(window.to_offset);
        let line = history.line(offset);
        if line.work.serial != self.work.serial {
            let offset = offset & !(LINE - 1);
            let is_flushed = self.caches.hdp_flushed_after >= Some(line.work.serial);
            let is_changed =
                line.settle(self.work, self.finished, self.caches, &buffer.bytes, offset);
            if is_changed
                && self.job.needs_hdp_flush
                && !is_flushed
                && buffer.heap == Heap::VisibleVram
                && line.seen != [Backing::RUBBISH; LINE as usize]
            {
                return Err(unflushed_hdp(address));
            }
        }
        if window.reorders {
            check_order(line, bytes, path.need, address)?;
        }
        Ok(Piece {
            line,
            bytes,
            caches: if window.uncached {
                path.caches - Caches::L2
            } else {
                path.caches
            },
            buffer,
            address,
            offset,
            part: 0..0,
        })
    }

    #[cold]
    fn open_window(&mut self, address: u64, need: PageFlags) -> Result<usize, MemoryFault> {
        let mapping = self.job.translate(address, need)?;
        let uncached = mapping.flags.uncached();
        let by_shader = !self.immediate && self.work.lane.engine == Engine::Shaders;
        let reorders =
            mapping.flags.is_unordered() && by_shader && self.job.generation >= Generation::Gfx12;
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
        let requested_end = mapping.requested_end();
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

    /// The buffer and offset of a span of scratch memory, which has no history.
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

impl System for View<'_> {
    fn check_load(&mut self, access: Access, pieces: &[shader::Piece]) -> Result<(), MemoryFault> {
        let path = self.shader_path(access, PageFlags::READABLE);
        let window = self.window(pieces[0].line, path.need)?;
        for piece in pieces {
            if access.port == Port::Scalar && !self.job.rewritten.is_empty() {
                let address = piece.line + u64::from(piece.bytes.trailing_zeros());
                let len = piece.bytes.count_ones() as usize;
                self.check_not_rewritten(Span { address, len })?;
            }
            self.piece(path, window, piece.line, piece.bytes)?
                .note_read(false)?;
        }
        Ok(())
    }

    fn peek(&mut self, address: u64, data: &mut [u8]) -> bool {
        self.job.space.peek(address, data).is_some()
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

impl Piece<'_> {
    #[inline(always)]
    fn note_read(&mut self, immediate: bool) -> Result<(), MemoryFault> {
        let line = &mut *self.line;
        let foreign = self.bytes & !line.written;
        if foreign & (line.earlier_writes.bytes | line.any_stale) != 0 {
            check_read(line, foreign, self.caches, self.address)?;
        }
        line.held |= self.caches - Caches::MEMORY;
        if !immediate {
            line.read |= self.bytes;
        }
        Ok(())
    }
}
