//! Dispatches, with only the registers that differ from the dispatch before.

use super::packets::{self, header};
use super::registers::{self as reg, Register};
use super::scratch::ScratchRing;
use super::stream::{Stream, halves};
use super::target::Target;
use crate::chip::Generation::Gfx11;

/// The unit of `LDS_SIZE`, also on the chips that allocate in larger steps.
const LDS_GRANULE: u32 = 512;
/// Four SIMDs of ten waves.
const GFX9_WAVES_PER_UNIT: u32 = 40;

/// A kernel with the shape of its work-groups: all but the arguments and the grid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pipeline {
    pub entry: u64,
    /// `COMPUTE_PGM_RSRC1` to 3, as the kernel descriptor has them.
    pub resources: [u32; 3],
    pub lds_bytes: u32,
    pub workgroup_size: [u32; 3],
    pub wave32: bool,
    pub scratch: Option<ScratchRing>,
}

/// The values that a wave finds in its first scalar registers.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct UserData {
    values: [u32; Self::CAPACITY],
    length: usize,
}

impl UserData {
    pub const CAPACITY: usize = 16;

    #[inline]
    pub fn push<const N: usize>(&mut self, values: [u32; N]) {
        self.values[self.length..][..N].copy_from_slice(&values);
        self.length += N;
    }

    #[inline]
    pub fn push_address(&mut self, address: u64) {
        self.push(halves(address));
    }

    pub fn as_slice(&self) -> &[u32] {
        &self.values[..self.length]
    }
}

/// The register values of a [`Pipeline`], in runs of neighbours.
#[derive(Debug, Clone, Copy, Default)]
struct PipelineRegisters {
    threads: [u32; 3],
    program: [u32; 2],
    resources: [u32; 2],
    limits: [u32; 1],
    resources3: [u32; 1],
}

impl PipelineRegisters {
    #[inline]
    fn new(target: &Target, pipeline: &Pipeline) -> Self {
        assert!(pipeline.entry.is_multiple_of(256) && pipeline.entry < 1 << 48);
        let [rsrc1, rsrc2, rsrc3] = pipeline.resources;
        // The descriptor leaves this field 0, for the firmware of an AQL queue to fill.
        let lds = reg::LDS_SIZE.encode(pipeline.lds_bytes.div_ceil(LDS_GRANULE));
        let waves = pipeline
            .workgroup_size
            .iter()
            .product::<u32>()
            .div_ceil(if pipeline.wave32 { 32 } else { 64 });
        let wave_limit = if target.quirks.needs_wave_limit {
            (target.compute_units_per_array * GFX9_WAVES_PER_UNIT).min(reg::WAVES_PER_SH.max())
        } else {
            0
        };
        Self {
            threads: pipeline.workgroup_size,
            program: shifted(pipeline.entry),
            resources: [
                rsrc1 | reg::PRIV.when(target.quirks.waves_need_privilege),
                rsrc2 & !reg::LDS_SIZE.mask() | lds,
            ],
            limits: [reg::WAVES_PER_SH.encode(wave_limit)
                | reg::SIMD_DEST_CNTL.when(waves.is_multiple_of(4))],
            resources3: [rsrc3],
        }
    }
}

/// What a stream has left in the registers so far.
#[derive(Debug, Default)]
pub(crate) struct ComputeState {
    pipeline: Option<Pipeline>,
    /// Those of `pipeline`.
    registers: PipelineRegisters,
    user_data: UserData,
    /// The body of the last `DISPATCH_DIRECT`.
    launch: [u32; 4],
    scratch: Option<ScratchRing>,
    /// The last pipeline that a stream began with, and the packets that bound it.
    opening: Option<(Pipeline, PipelineRegisters)>,
    opening_packets: Stream,
}

impl ComputeState {
    /// For a new stream, which finds nothing in the registers.
    pub fn reset(&mut self) {
        (self.pipeline, self.scratch, self.user_data.length) = (None, None, 0);
    }

    #[inline]
    pub fn dispatch(
        &mut self,
        stream: &mut Stream,
        target: &Target,
        pipeline: &Pipeline,
        user_data: &UserData,
        [x, y, z]: [u32; 3],
    ) {
        match &self.pipeline {
            None => self.open(stream, target, pipeline),
            Some(bound) if bound != pipeline => self.bind(stream, target, pipeline),
            Some(_) => {}
        }
        let known = std::mem::replace(&mut self.user_data.length, user_data.length);
        let held = (&mut self.user_data.values[..], known);
        set_changed(
            stream,
            &reg::COMPUTE_USER_DATA_0,
            held,
            user_data.as_slice(),
        );

        // The wave size is in no register but this.
        let initiator = reg::COMPUTE_SHADER_EN.mask()
            | reg::FORCE_START_AT_000.mask()
            | reg::ORDER_MODE.mask()
            | reg::CS_W32_EN.when(pipeline.wave32);
        self.launch = [x, y, z, initiator];
        launch(stream, &[x, y, z, initiator]);
    }

    /// The first of the two user SGPRs that hold an address, if any do.
    pub fn find_address(&self, address: u64) -> Option<usize> {
        let mut pairs = self.user_data.as_slice().windows(2);
        pairs.position(|pair| pair == halves(address))
    }

    /// Writes the packets that repeat the last dispatch, and gives the place in them of the low half
    /// of the address at `index`, which is from [`Self::find_address`].
    pub fn write_repeat(&self, stream: &mut Stream, index: usize) -> usize {
        stream.set(&after(&reg::COMPUTE_USER_DATA_0, index), &[0]);
        let place = stream.words().len() - 1;
        launch(stream, &self.launch);
        place
    }

    /// Gives the low half of a new address at `index`, for [`Self::write_repeat`]'s packets to set.
    /// The high half seldom changes, and is set here.
    #[inline]
    pub fn move_address(&mut self, stream: &mut Stream, index: usize, address: u64) -> u32 {
        let [low, high] = halves(address);
        self.user_data.values[index] = low;
        if std::mem::replace(&mut self.user_data.values[index + 1], high) != high {
            stream.set(&after(&reg::COMPUTE_USER_DATA_0, index + 1), &[high]);
        }
        low
    }

    /// Binds a stream's first pipeline. A batch that is recorded again mostly begins as it did.
    #[inline]
    fn open(&mut self, stream: &mut Stream, target: &Target, pipeline: &Pipeline) {
        if let Some((_, registers)) = self.opening.as_ref().filter(|it| it.0 == *pipeline) {
            self.registers = *registers;
        } else {
            let mut packets = std::mem::take(&mut self.opening_packets);
            packets.clear();
            self.bind(&mut packets, target, pipeline);
            (self.opening, self.opening_packets) = (Some((*pipeline, self.registers)), packets);
        }
        stream.append(&self.opening_packets);
        (self.pipeline, self.scratch) = (Some(*pipeline), pipeline.scratch);
    }

    fn bind(&mut self, stream: &mut Stream, target: &Target, pipeline: &Pipeline) {
        if let Some(ring) = pipeline.scratch.filter(|&ring| self.scratch != Some(ring)) {
            // Waves that hold slots of another ring end first.
            if self.scratch.replace(ring).is_some() {
                target.wait_for_shaders(stream);
            }
            stream.set(&reg::COMPUTE_TMPRING_SIZE, &[ring.size_register()]);
            if target.generation >= Gfx11 {
                stream.set(
                    &reg::COMPUTE_DISPATCH_SCRATCH_BASE_LO,
                    &shifted(ring.address),
                );
            }
        }
        let (old, new) = (
            &mut self.registers,
            PipelineRegisters::new(target, pipeline),
        );
        let known = if self.pipeline.is_some() {
            usize::MAX
        } else {
            0
        };
        set_changed(
            stream,
            &reg::COMPUTE_NUM_THREAD_X,
            (&mut old.threads, known),
            &new.threads,
        );
        set_changed(
            stream,
            &reg::COMPUTE_PGM_LO,
            (&mut old.program, known),
            &new.program,
        );
        set_changed(
            stream,
            &reg::COMPUTE_PGM_RSRC1,
            (&mut old.resources, known),
            &new.resources,
        );
        set_changed(
            stream,
            &reg::COMPUTE_RESOURCE_LIMITS,
            (&mut old.limits, known),
            &new.limits,
        );
        if reg::COMPUTE_PGM_RSRC3.span.contains(target.generation) {
            set_changed(
                stream,
                &reg::COMPUTE_PGM_RSRC3,
                (&mut old.resources3, known),
                &new.resources3,
            );
        }
        self.pipeline = Some(*pipeline);
    }
}

#[inline]
fn launch(stream: &mut Stream, body: &[u32; 4]) {
    stream.packet_with_flags(packets::DISPATCH_DIRECT, header::SHADER_TYPE.mask(), body);
}

/// An address as the pairs of registers that count in 256 bytes hold it.
fn shifted(address: u64) -> [u32; 2] {
    [(address >> 8) as u32, (address >> 40) as u32]
}

/// Writes the shortest run of registers that turns `held` into `new`. Only the first `known` of
/// `held` are in the registers.
#[inline(always)]
fn set_changed(
    stream: &mut Stream,
    first: &Register,
    (held, known): (&mut [u32], usize),
    new: &[u32],
) {
    let (mut start, mut end) = (usize::MAX, 0);
    for (index, (held, &new)) in held.iter_mut().zip(new).enumerate() {
        if std::mem::replace(held, new) != new || index >= known {
            (start, end) = (start.min(index), index + 1);
        }
    }
    if end > 0 {
        stream.set(&after(first, start), &new[start..end]);
    }
}

/// The register that lies `count` places after `first`.
#[inline]
fn after(first: &Register, count: usize) -> Register {
    Register {
        address: first.address + 4 * count as u32,
        ..*first
    }
}
