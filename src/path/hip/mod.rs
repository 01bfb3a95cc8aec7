//! The `hip` path: ROCm's runtime, given the code objects that `direct` runs.

mod batch;
#[allow(unsafe_code)]
mod library;
#[allow(unsafe_code)]
mod objects;
mod timeline;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gpuderby_pm4::{ArgumentKind, Chip, DeviceOptions, Generation, KernelInfo};

use super::code::{self, Code, Convention};
use super::direct::render_node;
use super::gpu::Gpu;
use super::{
    DeviceKind, HostAccess, Identity, Launch, Limits, Memory, Path, PathError, PathKind, Timing,
    check_copy, check_range, variables,
};
use crate::kernel::{Kernel, Shader};
use crate::select::Footprint;
use library::Api;
pub use library::preload;
use objects::{Device, Function};
use timeline::Timeline;

/// Transfers go through two pinned buffers of this size, so that the host fills one while the other is copied.
const STAGING_BYTES: usize = 4 << 20;
/// Where an ELF header has the low byte of its flags, which names the chip.
const MACHINE_OFFSET: usize = 48;

/// An AMD GPU, through `libamdhip64`.
pub struct Hip {
    staging: Vec<Buffer>,
    timeline: Timeline,
    device: Device,
    /// What ROCm takes it for.
    chip: Chip,
    /// Until it has refused code for a whole generation, as it does before ROCm 6.4.
    takes_generic_code: bool,
    spin: Duration,
    identity: Identity,
    limits: Limits,
}

/// Memory on the GPU or pinned memory, of which kernels see the first `bytes`.
pub struct Buffer {
    memory: objects::Memory,
    bytes: usize,
    last_use: AtomicU64,
}

/// A kernel in a module of its own.
pub struct Loaded {
    function: Function,
    info: KernelInfo,
    convention: Convention,
}

/// Many have ROCm take their chip for a relative that it supports, with a value such as `10.3.0`.
fn pretended_chip(version: &str) -> Option<Chip> {
    let numbers: Vec<u32> = version
        .trim()
        .split('.')
        .map(|it| it.parse().ok())
        .collect::<Option<_>>()?;
    let [major, minor, stepping] = numbers.try_into().ok()?;
    Chip::named(&format!("gfx{major}{minor:x}{stepping:x}"))
}

impl Hip {
    /// Opens an AMD GPU, real or simulated. It `owns_process` in a worker.
    pub fn open(
        gpu: Option<&Gpu>,
        owns_process: bool,
        never_spin: bool,
    ) -> Result<Self, PathError> {
        let node = render_node(gpu)?;
        let own = gpu.expect("the GPU of that node");
        node.check_access().and_then(|()| node.check_kfd_access())?;
        let chip = own.chip.as_deref().and_then(Chip::named);
        let chip = chip.ok_or_else(|| {
            PathError::Unavailable(format!("gpuderby has no code objects for {}", own.name))
        })?;
        let pretended = std::env::var("HSA_OVERRIDE_GFX_VERSION")
            .ok()
            .and_then(|it| pretended_chip(&it));
        if let Some(other) = pretended.filter(|it| it.generation() != chip.generation()) {
            return Err(PathError::Unavailable(format!(
                "HSA_OVERRIDE_GFX_VERSION has ROCm take {chip} for {other}, whose code it cannot run: unset it"
            )));
        }
        let (api, version) = Api::get()?;
        let device = own
            .pci
            .as_deref()
            .and_then(|address| Device::at(api, address));
        let remedy = || variables::remedy(variables::HIP, "install a ROCm that supports it");
        let device = device.ok_or_else(|| {
            PathError::Unavailable(format!("{version} does not list {chip}: {}", remedy()))
        })?;
        // Spinning to the end would take a core from the simulator.
        let sleeps = never_spin || own.kind == DeviceKind::Simulated;
        Ok(Self {
            staging: Vec::new(),
            timeline: Timeline::new(device, owns_process),
            device,
            chip: pretended.unwrap_or(chip),
            takes_generic_code: true,
            spin: if sleeps {
                Duration::ZERO
            } else {
                DeviceOptions::DEFAULT_SPIN
            },
            identity: Identity {
                device: format!("AMD {chip}"),
                kind: own.kind,
                driver: version.into(),
            },
            limits: code::limits(gpu, chip.generation()),
        })
    }

    /// Code for a generation is right on each of its chips, so an older ROCm is told that it is for this one.
    fn load_code(&mut self, code: &Code, info: &KernelInfo) -> Result<Function, PathError> {
        let load = |bytes: &[u8]| {
            self.device
                .load(bytes, code.entry, info.argument_bytes as usize)
        };
        if code.object.target() != Some(self.chip.generation().generic_target()) {
            return load(&code.bytes).map_err(|error| {
                PathError::Unavailable(format!("HIP refuses the code object: {error}"))
            });
        }
        if let Some(Ok(function)) = self.takes_generic_code.then(|| load(&code.bytes)) {
            return Ok(function);
        }
        let mut bytes = code.bytes.to_vec();
        bytes[MACHINE_OFFSET] = self.chip.machine();
        load(&bytes).inspect(|_| self.takes_generic_code = false)
    }

    fn provide_staging(&mut self) -> Result<(), PathError> {
        while self.staging.len() < 2 {
            let buffer = self.allocate_in(STAGING_BYTES, Memory::Host)?;
            self.staging.push(buffer);
        }
        Ok(())
    }
}

/// With `is_marked`, it can be waited for while later work runs on.
fn start_copy(
    timeline: &mut Timeline,
    [from, to]: [(&Buffer, usize); 2],
    length: usize,
    is_marked: bool,
) -> Result<u64, PathError> {
    let copy = |stream: &objects::Stream| {
        stream.copy((&from.0.memory, from.1), (&to.0.memory, to.1), length)
    };
    let number = match is_marked {
        true => timeline.submit_marked(copy),
        false => timeline.submit(copy),
    }?;
    for (buffer, _) in [from, to] {
        buffer.last_use.store(number, Ordering::Relaxed);
    }
    Ok(number)
}

impl Buffer {
    /// Its memory, once the GPU is done with it.
    fn idle(&self, timeline: &mut Timeline, spin: Duration) -> Result<&objects::Memory, PathError> {
        timeline
            .wait(self.last_use.load(Ordering::Relaxed), spin)
            .map(|()| &self.memory)
    }
}

impl Path for Hip {
    type Buffer = Buffer;
    type Kernel = Loaded;
    type Batch = batch::Batch;
    type Event = u64;

    fn kind(&self) -> PathKind {
        PathKind::Hip
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Even on an APU, kernels reach pinned memory past their caches.
    fn shares_memory(&self) -> bool {
        false
    }

    fn allocate_in(&mut self, bytes: usize, memory: Memory) -> Result<Buffer, PathError> {
        let memory = self.device.allocate(bytes.max(1), memory == Memory::Host)?;
        Ok(Buffer {
            memory,
            bytes,
            last_use: AtomicU64::default(),
        })
    }

    fn set_length(buffer: &mut Buffer, bytes: usize) {
        buffer.bytes = bytes.min(buffer.memory.size());
    }

    fn reach(buffer: &Buffer) -> HostAccess {
        match buffer.memory.is_pinned() {
            true => HostAccess::ReadWrite,
            false => HostAccess::None,
        }
    }

    fn address(buffer: &Buffer) -> Option<u64> {
        Some(buffer.memory.address())
    }

    fn upload(&mut self, to: &Buffer, offset: usize, bytes: &[u8]) -> Result<(), PathError> {
        check_range(offset, bytes.len(), to.bytes)?;
        if to.memory.is_pinned() {
            return to
                .idle(&mut self.timeline, self.spin)
                .map(|memory| memory.write(offset, bytes));
        }
        self.provide_staging()?;
        let (timeline, mut last) = (&mut self.timeline, 0);
        for (index, piece) in bytes.chunks(STAGING_BYTES).enumerate() {
            let (staging, done) = (&self.staging[index % 2], index * STAGING_BYTES);
            staging.idle(timeline, self.spin)?.write(0, piece);
            let is_marked = bytes.len() > STAGING_BYTES;
            last = start_copy(
                timeline,
                [(staging, 0), (to, offset + done)],
                piece.len(),
                is_marked,
            )?;
        }
        timeline.wait(last, self.spin)
    }

    fn download(
        &mut self,
        from: &Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), PathError> {
        check_range(offset, bytes.len(), from.bytes)?;
        if from.memory.is_pinned() {
            return from
                .idle(&mut self.timeline, self.spin)
                .map(|memory| memory.read(offset, bytes));
        }
        self.provide_staging()?;
        let (timeline, staging, total) = (&mut self.timeline, &self.staging, bytes.len());
        let fetch = |timeline: &mut Timeline, index: usize| {
            let done = index * STAGING_BYTES;
            let ends = [(from, offset + done), (&staging[index % 2], 0)];
            let start = || {
                start_copy(
                    timeline,
                    ends,
                    STAGING_BYTES.min(total - done),
                    total > STAGING_BYTES,
                )
            };
            (done < total).then(start).transpose()
        };
        fetch(timeline, 0)?;
        for (index, piece) in bytes.chunks_mut(STAGING_BYTES).enumerate() {
            fetch(timeline, index + 1)?;
            staging[index % 2].idle(timeline, self.spin)?.read(0, piece);
        }
        Ok(())
    }

    fn copy(
        &mut self,
        from: &Buffer,
        range: Range<usize>,
        to: &Buffer,
        offset: usize,
    ) -> Result<u64, PathError> {
        let bytes = check_copy(from, to, &range)?;
        check_range(range.start, bytes, from.bytes)?;
        check_range(offset, bytes, to.bytes)?;
        start_copy(
            &mut self.timeline,
            [(from, range.start), (to, offset)],
            bytes,
            true,
        )
    }

    fn compile_ahead(&self, shaders: &[&Shader], tick: &(dyn Fn() + Sync)) {
        code::compile_ahead(shaders, self.chip.generation(), tick);
    }

    fn load(&mut self, kernel: &Kernel) -> Result<Loaded, PathError> {
        let code = Code::of(kernel, self.chip.generation())?;
        let info = code.object.kernel(code.entry)?.clone();
        // HIP places such pointers itself, four bytes apart, and puts the dynamic memory after the last.
        let shared = info
            .arguments
            .iter()
            .filter(|it| it.kind == ArgumentKind::SharedMemory);
        if shared.count() > 1 {
            return Err(PathError::Unavailable(
                "HIP cannot size more than one `local` pointer among a kernel's arguments".into(),
            ));
        }
        Ok(Loaded {
            function: self.load_code(&code, &info)?,
            info,
            convention: code.convention,
        })
    }

    fn footprint(kernel: &Loaded) -> Option<Footprint> {
        Some(kernel.convention.footprint(&kernel.info))
    }

    fn create_batch(&mut self, timing: Timing) -> Result<Self::Batch, PathError> {
        batch::Batch::new(self.device, timing)
    }

    fn record_into(
        &mut self,
        batch: &mut Self::Batch,
        launches: &[Launch<Self>],
    ) -> Result<(), PathError> {
        // HIP's manual rules out launches in any order on GFX9.
        batch.record(launches, self.chip.generation() != Generation::Gfx9)
    }

    fn use_graph(batch: &mut Self::Batch) {
        batch.wants_graph = true;
    }

    fn submit(&mut self, batch: &mut Self::Batch) -> Result<u64, PathError> {
        batch.last = self.timeline.submit(|stream| batch.submit(stream))?;
        for buffer in batch.buffers().filter(|it| it.memory.is_pinned()) {
            buffer.last_use.store(batch.last, Ordering::Relaxed);
        }
        Ok(batch.last)
    }

    fn wait(&mut self, event: u64) -> Result<(), PathError> {
        self.timeline.wait(event, self.spin)
    }

    fn wait_spinning(&mut self, event: u64, spin: Duration) -> Result<(), PathError> {
        self.timeline.wait(event, spin)
    }

    fn has_ended(&mut self, event: u64) -> Result<bool, PathError> {
        self.timeline.has_ended(event)
    }

    fn gpu_time(&mut self, batch: &Self::Batch) -> Result<Option<Duration>, PathError> {
        self.wait(batch.last)?;
        Ok(batch.times()?.first().copied())
    }

    fn launch_ends(&mut self, batch: &Self::Batch) -> Result<Vec<Duration>, PathError> {
        self.wait(batch.last)?;
        Ok(batch.times()?.into_iter().skip(1).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_names_a_chip_with_a_hexadecimal_stepping() {
        let name = |version| pretended_chip(version).map(|chip| chip.name());
        assert_eq!(
            [name("10.3.0"), name("9.0.12")],
            [Some("gfx1030"), Some("gfx90c")]
        );
        assert_eq!([name("10.3"), name("eleven"), name("")], [None; 3]);
    }
}
