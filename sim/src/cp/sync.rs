//! The packets that wait and that flush caches.
//!
//! Fields are from Mesa 25.0.7 (`registers/pkt3.json`, `sid.h`) and Linux (`soc15d.h`).

use std::collections::{HashMap, HashSet};

use super::packet::{Opcode, address, bits};
use super::{Ring, Run, clock};
use crate::Violation;
use crate::isa::Generation;
use crate::memory::{ADDRESS_MASK, Caches, Engine, Finished, PageFlags, View};
use crate::violation::require;

const CS_PARTIAL_FLUSH: u32 = 0x07;
const ZPASS_DONE: u32 = 0x15;

/// The events of `EVENT_WRITE`: type, index, whether an address or two more dwords follow, and whether
/// a compute ring knows it.
const EVENTS: &[(u32, u32, bool, bool)] = &[
    (CS_PARTIAL_FLUSH, 4, false, true),
    (0x19, 0, false, true),  // PIPELINESTAT_START
    (0x1a, 0, false, true),  // PIPELINESTAT_STOP
    (0x0e, 0, false, false), // BREAK_BATCH
    (0x0f, 4, false, false), // VS_PARTIAL_FLUSH
    (0x10, 4, false, false), // PS_PARTIAL_FLUSH
    (ZPASS_DONE, 1, true, false),
    (0x24, 0, false, false), // VGT_FLUSH
    (0x26, 0, false, false), // SQ_NON_EVENT
    (0x2c, 0, false, false), // FLUSH_AND_INV_DB_META
    (0x2e, 0, false, false), // FLUSH_AND_INV_CB_META
    (0x38, 1, true, false),  // PIXEL_PIPE_STAT_CONTROL
];

/// The events of `RELEASE_MEM`: type, index, and whether a compute ring knows it.
const RELEASE_EVENTS: &[(u32, u32, bool)] = &[
    (0x14, 5, true),  // CACHE_FLUSH_AND_INV_TS_EVENT
    (0x28, 5, true),  // BOTTOM_OF_PIPE_TS
    (0x2f, 6, true),  // CS_DONE
    (0x2b, 5, false), // FLUSH_AND_INV_DB_DATA_TS
    (0x2d, 5, false), // FLUSH_AND_INV_CB_DATA_TS
];

/// One layout of cache-control bits: all that exist, and what each of the simulated ones flushes.
struct CacheBits {
    name: &'static str,
    valid: u32,
    flushes: &'static [(u32, Caches)],
}

const L2_AND_MEMORY: Caches = Caches::L2.union(Caches::MEMORY);

const COHER_CNTL: CacheBits = CacheBits {
    name: "CP_COHER_CNTL",
    valid: 0x7ec4_8038,
    flushes: &[
        (18, Caches::MEMORY),
        (22, Caches::VECTOR),
        (23, L2_AND_MEMORY),
        (27, Caches::SCALAR),
        (29, Caches::INSTRUCTION),
    ],
};
const GCR_CNTL: CacheBits = CacheBits {
    name: "GCR_CNTL",
    valid: 0x7_ffff,
    flushes: &[
        (0, Caches::INSTRUCTION),
        (7, Caches::SCALAR),
        (8, Caches::VECTOR),
        (9, Caches::GL1),
        (14, Caches::L2),
        (15, Caches::MEMORY),
    ],
};
const RELEASE_GFX9: CacheBits = CacheBits {
    name: "the event dword",
    valid: 0x062b_bf3f,
    flushes: &[
        (15, Caches::MEMORY),
        (16, Caches::VECTOR),
        (17, L2_AND_MEMORY.union(Caches::VECTOR)),
    ],
};
const RELEASE_GFX10: CacheBits = CacheBits {
    name: "the event dword",
    valid: 0x06ff_ff3f,
    flushes: &[
        (14, Caches::VECTOR),
        (15, Caches::GL1),
        (20, Caches::L2),
        (21, Caches::MEMORY),
    ],
};
const RELEASE_GFX11: CacheBits = CacheBits {
    name: "the event dword",
    valid: 0xf7ff_ffbf,
    flushes: &[
        (14, Caches::VECTOR),
        (15, Caches::GL1),
        (20, Caches::L2),
        (21, Caches::MEMORY),
        (30, Caches::SCALAR),
    ],
};

impl CacheBits {
    fn decode(&self, word: u32) -> Result<Caches, Violation> {
        require!(
            word & !self.valid == 0,
            "reserved-bits",
            "{} has no bits {:#x} on this generation",
            self.name,
            word & !self.valid
        );
        Ok(self
            .flushes
            .iter()
            .filter(|(bit, _)| word >> bit & 1 != 0)
            .map(|&(_, caches)| caches)
            .collect())
    }
}

/// An end-of-pipe event. Neither its wait nor its flush counts until a later packet waits for it.
#[derive(Clone)]
struct Release {
    finished: Finished,
    caches: Caches,
    /// How many dispatches of this job came before it.
    dispatches: u64,
    /// The dword that its address held before.
    overwritten: u32,
}

/// What a job has set going and not yet waited for.
#[derive(Default)]
pub(super) struct Hazards {
    /// The latest release that wrote to each address.
    releases: HashMap<u64, Release>,
    /// The latest release that counts for a pixel-wait-sync acquire.
    counted_release: Option<Release>,
    dispatch_running: bool,
    /// The destination of a DMA that nothing has waited for.
    pub dma_running: Option<u64>,
    /// The address of a flag that was written beside a running dispatch, and was the last thing done.
    early_flag: Option<u64>,
    partial_flush_ignored: bool,
    /// Whether a dispatch or a DMA has written to L2 since that was last written back.
    pub is_dirty: bool,
    /// The buffers that dispatches have read since L2 was last invalidated, where that matters.
    loaded: HashSet<u64>,
}

impl Hazards {
    pub fn waited_for(&mut self, engine: Engine) {
        match engine {
            Engine::Shaders => (self.dispatch_running, self.early_flag) = (false, None),
            Engine::Dma => self.dma_running = None,
        }
    }

    pub fn dispatched(&mut self) {
        (self.dispatch_running, self.early_flag) = (true, None);
        self.is_dirty = true;
    }

    pub fn wrote_back(&mut self) {
        self.is_dirty &= self.dispatch_running;
    }

    /// Notes the buffers that a dispatch touched, on a GPU that keeps the lines that it has loaded.
    pub fn check_reuse(&mut self, view: &View<'_>) -> Result<(), Violation> {
        let mut written = view.touched(PageFlags::WRITEABLE);
        if let Some((_, address)) = written.find(|(id, _)| self.loaded.contains(id)) {
            let detail = format!(
                "write to the buffer at {address:#x}, which an earlier dispatch has read since L2 was last invalidated"
            );
            return Err(Violation::new("store-after-load", detail));
        }
        (self.loaded).extend(view.touched(PageFlags::READABLE).map(|(id, _)| id));
        Ok(())
    }

    pub fn wrote_flag(&mut self, address: u64) {
        self.early_flag = self.dispatch_running.then_some(address);
    }

    pub fn at_end(&self) -> Result<(), Violation> {
        if let Some(address) = self.early_flag {
            let detail = format!(
                "the job ends with a WRITE_DATA to {address:#x}, which lands before its dispatch has finished"
            );
            return Err(Violation::new("early-done-flag", detail));
        }
        // The kernel's fence does not wait for it (Mesa, `si_flush_gfx_cs`).
        self.dma_running.map_or(Ok(()), |address| {
            Err(Violation::new(
                "unfinished-dma",
                format!("the job ends with no CP_SYNC after the DMA_DATA to {address:#x}"),
            ))
        })
    }

    /// Blames a race on the firmware, if a wait that should have prevented it did not.
    pub fn explain(&self, violation: Violation) -> Violation {
        if self.partial_flush_ignored
            && matches!(violation.rule, "unfinished-write" | "unfinished-read")
        {
            let detail = format!(
                "CS_PARTIAL_FLUSH can return early on this firmware: {}",
                violation.detail
            );
            return Violation::new("early-partial-flush", detail);
        }
        violation
    }
}

impl Run<'_> {
    pub(super) fn event_write(&mut self, body: &[u32]) -> Result<(), Violation> {
        let (event, index, ring) = (bits(body[0], 0, 6), bits(body[0], 8, 4), self.job.ring);
        let known = EVENTS.iter().find(|known| {
            (known.0, known.1) == (event, index) && (known.3 || ring == Ring::Graphics)
        });
        let Some(&(.., is_long, _)) = known else {
            return Err(unknown_event(event, index, ring));
        };
        require!(
            body[0] & !0xf3f == 0,
            "reserved-bits",
            "the event dword has no bits {:#x}",
            body[0] & !0xf3f
        );
        let len = if is_long { 3 } else { 1 };
        require!(
            body.len() == len,
            "packet-length",
            "the body has {} dwords, and this event needs {len}",
            body.len()
        );
        match event {
            CS_PARTIAL_FLUSH
                if self.gpu.broken_wait && self.outcome.dispatches > 0
                    || ring == Ring::Compute && self.gpu.chip.partial_flush_returns_early() =>
            {
                self.hazards.partial_flush_ignored = true;
            }
            CS_PARTIAL_FLUSH => self.wait_for(Engine::Shaders),
            // Each render backend writes a pair of counters.
            ZPASS_DONE => {
                let len = 16 * u64::from(self.gpu.chip.render_backends) - 8;
                self.memory
                    .probe(address(&body[1..]), len, PageFlags::WRITEABLE)?;
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn acquire_mem(&mut self, body: &[u32]) -> Result<(), Violation> {
        /// Chooses the engine of the graphics ring that waits. radeonsi sends it, and a size of 57
        /// bits, to compute rings too (`si_cp_acquire_mem`).
        const ENGINE_ME: u32 = 1 << 31;
        const PWS_ENABLE: u32 = 1 << 31;
        let is_graphics = self.job.ring == Ring::Graphics;
        let first = body[0] & !ENGINE_ME;
        require!(
            body[2] >> 25 == 0,
            "reserved-bits",
            "the size has more than 57 bits"
        );
        require!(
            body[1] == u32::MAX && body[2] >= 0xff && address(&body[3..]) == 0,
            "not-simulated",
            "only a flush of the whole address space is simulated"
        );
        let caches = if self.generation() == Generation::Gfx9 {
            COHER_CNTL.decode(first)?
        } else if body[5] & PWS_ENABLE != 0 {
            require!(
                is_graphics && self.generation() >= Generation::Gfx11,
                "graphics-packet",
                "pixel wait sync needs the graphics ring of GFX11 or later"
            );
            let release = self.hazards.counted_release.clone();
            self.complete(&release.ok_or_else(|| {
                Violation::new(
                    "endless-wait",
                    "no release has enabled pixel wait sync".into(),
                )
            })?);
            GCR_CNTL.decode(body[6])?
        } else {
            require!(
                first == 0,
                "reserved-bits",
                "from GFX10 on the cache bits are in GCR_CNTL, but the first dword is {first:#x}"
            );
            GCR_CNTL.decode(body[6])?
        };
        // radeonsi 25 and older count on each job to start with these refreshed, on compute rings
        // too (`si_begin_new_gfx_cs`). Later versions found that it does not always happen, so no
        // other client may count on it. Only radeonsi chooses an engine on a compute ring.
        let is_radeonsi = !is_graphics && body[0] & ENGINE_ME != 0;
        if is_radeonsi && self.outcome.dispatches == 0 && self.generation() >= Generation::Gfx10_1 {
            self.flush(Caches::ABOVE_L2);
        }
        if caches.contains(Caches::L2) {
            self.hazards.loaded.clear();
            self.flush(caches);
        } else {
            self.flush(caches - self.gpu.stubborn_caches);
        }
        Ok(())
    }

    pub(super) fn release_mem(&mut self, body: &[u32]) -> Result<(), Violation> {
        const PWS_ENABLE: u32 = 1 << 31;
        let (event, index, ring) = (bits(body[0], 0, 6), bits(body[0], 8, 4), self.job.ring);
        if !RELEASE_EVENTS.iter().any(|known| {
            (known.0, known.1) == (event, index) && (known.2 || ring == Ring::Graphics)
        }) {
            return Err(unknown_event(event, index, ring));
        }
        let layout = match self.generation() {
            Generation::Gfx9 => RELEASE_GFX9,
            Generation::Gfx10_1 | Generation::Gfx10_3 => RELEASE_GFX10,
            _ => RELEASE_GFX11,
        };
        let caches = layout.decode(body[0])?;
        if self.generation() == Generation::Gfx9 && ring == Ring::Graphics {
            require!(
                self.previous
                    .is_some_and(|(opcode, first)| opcode == Opcode::EventWrite
                        && bits(first, 0, 6) == ZPASS_DONE),
                "zpass-before-release",
                "GFX9's graphics ring can hang unless a ZPASS_DONE event comes just before"
            );
        }
        let mut finished = self.finished.clone();
        finished.add(self.lane(Engine::Shaders), self.caches.serial());
        let release = Release {
            finished,
            caches,
            dispatches: self.outcome.dispatches,
            overwritten: self
                .memory
                .space
                .peek_value(address(&body[2..]))
                .unwrap_or_default(),
        };
        if body[0] & PWS_ENABLE != 0 {
            require!(
                ring == Ring::Graphics,
                "graphics-packet",
                "pixel wait sync needs the graphics ring"
            );
            self.hazards.counted_release = Some(release.clone());
        }

        require!(
            body[1] & !0xe703_0000 == 0,
            "reserved-bits",
            "the select dword has no bits {:#x}",
            body[1] & !0xe703_0000
        );
        require!(
            bits(body[1], 16, 2) <= 1,
            "not-simulated",
            "the destination is not memory"
        );
        let (value, len) = match bits(body[1], 29, 3) {
            0 => return Ok(()),
            1 => (body[4].into(), 4),
            2 => (address(&body[4..]), 8),
            3 => (clock(&self.gpu.chip), 8),
            other => {
                return Err(Violation::new(
                    "not-simulated",
                    format!("data selection {other}"),
                ));
            }
        };
        let target = aligned(address(&body[2..]), len)?;
        let route = self.packet_route();
        View::begin(&self.memory, self.caches, &release.finished, None).write(
            route,
            target,
            &value.to_le_bytes()[..len],
        )?;
        self.hazards.releases.insert(target, release);
        Ok(())
    }

    /// After a `RELEASE_MEM` in a user queue's ring, which the client may wait for: gives the work whose
    /// end that tells of, and raises its interrupt.
    pub(super) fn announce(&mut self, body: &[u32]) -> Result<Finished, Violation> {
        const WITH_INTERRUPT: [u32; 3] = [1, 2, 4];
        let release = self
            .hazards
            .releases
            .get(&(address(&body[2..]) & ADDRESS_MASK));
        let Release {
            finished, caches, ..
        } = match release {
            Some(release) if bits(body[1], 29, 3) != 0 => release.clone(),
            _ => return Ok(Finished::default()),
        };
        self.caches.flush(caches, &finished);
        self.hazards.is_dirty &= !caches.contains(Caches::MEMORY);
        if WITH_INTERRUPT.contains(&bits(body[1], 24, 3)) {
            require!(
                !self.hazards.is_dirty,
                "missing-write-back",
                "the host is woken while results may still be in L2: no kernel writes it back for a user queue"
            );
            self.outcome.interrupt = Some(body[6]);
        }
        Ok(finished)
    }

    pub(super) fn wait_reg_mem(&mut self, body: &[u32]) -> Result<(), Violation> {
        const ENGINE_PFP: u32 = 1 << 8;
        require!(
            bits(body[0], 4, 4) == 1,
            "not-simulated",
            "only a wait on memory is simulated"
        );
        require!(
            body[0] & ENGINE_PFP == 0 || self.job.ring == Ring::Graphics,
            "graphics-packet",
            "a compute ring has no prefetch parser"
        );
        let target = aligned(address(&body[1..]), 4)?;
        self.memory.probe(target, 4, PageFlags::READABLE)?;
        let (value, reference) = (
            self.memory
                .space
                .peek_value::<u32>(target)
                .unwrap_or_default()
                & body[4],
            body[3],
        );
        let function = bits(body[0], 0, 3);
        require!(function < 7, "packet-field", "there is no comparison 7");
        let passes = |value: u32| match function {
            0 => true,
            1 => value < reference,
            2 => value <= reference,
            3 => value == reference,
            4 => value != reference,
            5 => value >= reference,
            _ => value > reference,
        };
        require!(
            passes(value),
            "endless-wait",
            "{target:#x} holds {value:#x}, which no earlier packet brings to match {reference:#x}"
        );

        // A wait that the old value satisfies too may pass before the release has happened.
        let awaited = |release: &Release| !passes(release.overwritten & body[4]);
        if let Some(release) = self.hazards.releases.remove(&target).filter(awaited) {
            self.complete(&release);
        }
        Ok(())
    }

    fn complete(&mut self, release: &Release) {
        self.finished.merge(&release.finished);
        self.caches.flush(release.caches, &release.finished);
        if release.dispatches == self.outcome.dispatches {
            self.hazards.waited_for(Engine::Shaders);
        }
    }
}

/// `address` cut to 48 bits, if it is a multiple of `len`.
pub(super) fn aligned(address: u64, len: usize) -> Result<u64, Violation> {
    require!(
        address.is_multiple_of(len as u64),
        "misaligned-address",
        "{address:#x} is not a multiple of {len}"
    );
    Ok(address & ADDRESS_MASK)
}

fn unknown_event(event: u32, index: u32, ring: Ring) -> Violation {
    let mut absent = super::absent::EVENTS.iter();
    if let Some((_, name, _)) = absent.find(|it| it.0 == event && (it.2 || ring == Ring::Graphics))
    {
        let detail = format!("the simulator lacks the event {name}");
        return Violation::new("not-simulated", detail);
    }
    Violation::new(
        "unknown-event",
        format!(
            "event {event:#x} with index {index} is not known on the {} ring",
            ring.name()
        ),
    )
}
