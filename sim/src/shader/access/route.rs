//! The way from the lanes of an access to the mappings that they touch.

use super::log::out_of_turn;
use super::scratch::Scratch;
use super::{Direct, Log};
use crate::shader::error::Result;
use crate::shader::hazard::{Event, Judge, Kind, Node};
use crate::shader::memory::{Map, Window};
use crate::shader::part::{Data, Part};
use crate::shader::piece::{Image, Piece, cut};
use crate::shader::simd::{lanes_of, mask_of};
use crate::shader::{Access, Port};

/// How a work-group reaches memory.
pub(in crate::shader) enum Bus<'a> {
    InTurn(Direct<'a>),
    Ahead(&'a mut Log),
}

impl<'a> Bus<'a> {
    pub(super) fn direct(&mut self) -> Result<&mut Direct<'a>> {
        match self {
            Self::InTurn(direct) => Ok(direct),
            Self::Ahead(_) => out_of_turn(),
        }
    }
}

/// What a work-group's accesses mean for a run that leaves other groups out.
#[derive(Default)]
pub(in crate::shader) struct Footprint {
    /// The start of each mapping that it wrote to.
    pub(in crate::shader) written: Vec<u64>,
    /// Whether it read a buffer that is incomplete.
    pub(in crate::shader) is_doubtful: bool,
    /// Whether what it read there has decided an address or a branch. From then on it only looks for
    /// the buffers that it would write to.
    pub(in crate::shader) is_astray: bool,
}

/// What a wave learns from a load, besides its data.
#[derive(Default)]
pub(super) struct Loaded {
    pub(super) news: Node,
    /// The lanes that read an incomplete buffer.
    pub(super) doubtful: u32,
}

pub(super) struct Router<'a> {
    map: &'a dyn Map,
    /// With whether the buffer is incomplete.
    windows: Vec<(Window<'a>, bool)>,
    scratch: Scratch,
    pieces: Vec<Piece>,
    images: Vec<Image>,
    pub(super) footprint: Footprint,
}

impl<'a> Router<'a> {
    pub(super) fn new(map: &'a dyn Map) -> Self {
        Self {
            map,
            windows: Vec::new(),
            scratch: Scratch::default(),
            pieces: Vec::new(),
            images: Vec::new(),
            footprint: Footprint::default(),
        }
    }

    /// Ends a work-group.
    pub(super) fn reset(&mut self) -> Footprint {
        self.scratch.reset();
        std::mem::take(&mut self.footprint)
    }

    #[inline(always)]
    fn window(&mut self, address: u64) -> Option<(Window<'a>, bool)> {
        let known = (self.windows.iter()).find(|(it, _)| (it.start..it.end).contains(&address));
        known.copied().or_else(|| {
            let window = self.map.window(address)?;
            Some(
                *self
                    .windows
                    .push_mut((window, window.buffer.is_incomplete())),
            )
        })
    }

    /// The window that holds all of `part`, if one does.
    #[inline(always)]
    fn find(&mut self, part: &Part) -> Option<(Window<'a>, bool)> {
        self.window(part.start)
            .filter(|(it, _)| part.hull().end <= it.end)
    }

    /// Divides `part` among the windows. `None` if it has no lane in any, or has only one lane.
    #[cold]
    fn split(&mut self, part: &Part) -> Option<[Part; 2]> {
        let in_window = |lane: usize| self.window(part.address(lane)).map(|(it, _)| (lane, it));
        let (first, window) = lanes_of(part.lanes).find_map(in_window)?;
        let fits =
            |address: u64| window.start <= address && address + u64::from(part.size) <= window.end;
        let inside = match part.lanes & mask_of(|lane| fits(part.address(lane))) {
            0 => 1 << first,
            lanes => lanes,
        };
        (inside != part.lanes)
            .then(|| [inside, part.lanes & !inside].map(|lanes| part.narrowed(lanes)))
    }

    /// Loads or stores a part of scratch memory.
    #[inline(never)]
    pub(super) fn private(
        &mut self,
        kind: Kind,
        part: &Part,
        data: &mut Data,
        bus: &mut Bus,
    ) -> Result<()> {
        let access = Access {
            port: Port::Scratch,
            bypasses_caches: false,
        };
        let window = self.find(part);
        let is_plain =
            window.is_some_and(|(it, _)| it.is_writable && part.hull().end <= it.requested_end);
        match (is_plain, kind) {
            (true, _) => self.scratch.exchange(part, data, kind == Kind::Write),
            (false, Kind::Read) => bus.direct()?.load(access, part, data)?,
            (false, _) => bus.direct()?.store_private(access, part, data)?,
        }
        Ok(())
    }

    /// Loads `part`, or for an atomic that has been made, only looks for races.
    #[inline(always)]
    pub(super) fn load(
        &mut self,
        (access, event): (Access, &Event),
        part: &Part,
        mut data: Option<&mut Data>,
        loaded: &mut Loaded,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<()> {
        let window = self.find(part);
        if let Some((_, true)) = window {
            (loaded.doubtful, self.footprint.is_doubtful) = (loaded.doubtful | part.lanes, true);
        }
        match (bus, window, data.as_deref_mut()) {
            (Bus::Ahead(log), Some((window, _)), Some(data)) if !self.footprint.is_astray => {
                log.load(access, event, part, &window, data)
            }
            (bus, ..) => self.load_slowly((access, event), part, data, loaded, bus, judge),
        }
    }

    #[inline(never)]
    fn load_slowly(
        &mut self,
        (access, event): (Access, &Event),
        part: &Part,
        mut data: Option<&mut Data>,
        loaded: &mut Loaded,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<()> {
        let window = self.find(part).map(|(window, _)| window);
        if window.is_none()
            && let Some(parts) = self.split(part)
        {
            return (parts.iter()).try_for_each(|part| {
                self.load(
                    (access, event),
                    part,
                    data.as_deref_mut(),
                    loaded,
                    bus,
                    judge,
                )
            });
        }
        if data.is_none() {
            self.note_written(window);
        }
        if self.footprint.is_astray {
            // Pointers and descriptors come this way.
            if let (Port::Scalar, Some(window), Some(data)) = (access.port, window, data) {
                window.buffer.gather(part, window.to_offset, data);
            }
            return Ok(());
        }
        let direct = bus.direct()?;
        if let Some(data) = data {
            direct.load(access, part, data)?;
        }
        self.cut(part, event);
        let news = direct.record(
            event,
            &self.pieces,
            window.map_or(0, |it| it.to_home),
            judge,
        );
        judge.gather(event, &mut loaded.news, news);
        Ok(())
    }

    pub(super) fn store(
        &mut self,
        (access, event): (Access, &Event),
        part: &Part,
        data: &Data,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<()> {
        let window = self.find(part);
        let window = window.map(|(window, _)| window);
        if window.is_none()
            && let Some(parts) = self.split(part)
        {
            return (parts.iter())
                .try_for_each(|part| self.store((access, event), part, data, bus, judge));
        }
        self.note_written(window);
        match (bus, window) {
            _ if self.footprint.is_astray => Ok(()),
            (Bus::Ahead(log), Some(window)) => log.store(access, event, part, &window, data),
            (bus, _) => {
                self.cut(part, event);
                self.images.clear();
                (self.images).extend(self.pieces.iter().map(|piece| piece.image_of(part, data)));
                let (lines, to_home) = (
                    (&self.pieces[..], &self.images[..]),
                    window.map_or(0, |it| it.to_home),
                );
                bus.direct()?.store(access, event, lines, to_home, judge)
            }
        }
    }

    fn cut(&mut self, part: &Part, event: &Event) {
        self.pieces.clear();
        cut(
            (part.start, &part.offsets),
            part.lanes,
            part.size,
            event.stamp.kind,
            &mut self.pieces,
        );
    }

    fn note_written(&mut self, window: Option<Window>) {
        let written = &mut self.footprint.written;
        written.extend(
            window
                .map(|it| it.start)
                .filter(|start| !written.contains(start)),
        );
    }
}
