//! The steps themselves. None trusts a fence: each looks for the effect that it should have had.

use std::time::Instant;

use bytemuck::{cast_slice, cast_slice_mut};
use gpuderby_pm4::{Barrier, BatchOptions, Device, DeviceInfo, Error, Loss, Memory, RenderNode};

use super::kernels::{self, compare, pattern};
use super::step::{Fault, Step};
use crate::ops::Request;
use crate::path::PathKind;
use crate::path::direct::Options;
use crate::path::gpu::Gpu;
use crate::race::{self, Entry, LaneOptions};

/// Enough to need several DMA packets on the chips that limit them to 32 KiB.
const COPY_WORDS: usize = 25_000;
/// Stale data is a matter of timing, so the barrier gets many chances to let some through...
const BARRIER_DISPATCHES: usize = 16;
/// ...and work-groups enough to spread over the compute units of a large GPU.
const BARRIER_GROUPS: u32 = 128;
/// No side is a multiple of a tile.
const GEMM_SHAPE: [(&str, usize); 3] = [("m", 150), ("n", 130), ("k", 90)];

pub(super) struct Ladder<'a> {
    gpu: Option<&'a Gpu>,
    node: &'a RenderNode,
    options: Options,
    device: Option<Device>,
}

impl<'a> Ladder<'a> {
    pub fn new(gpu: Option<&'a Gpu>, node: &'a RenderNode, options: Options) -> Self {
        Self {
            gpu,
            node,
            options: Options {
                full_barriers: false,
                ..options
            },
            device: None,
        }
    }

    /// Known once [`Step::Chip`] has passed.
    pub fn info(&self) -> Option<&DeviceInfo> {
        self.device.as_ref().map(Device::info)
    }

    /// The lightest barrier that has not failed.
    pub fn barrier(&self) -> Barrier {
        self.options.barrier()
    }

    /// Takes the next step, and says what it observed.
    pub fn take(&mut self, step: Step) -> Result<String, Fault> {
        match step {
            Step::Permissions => {
                self.node.check_access()?;
                Ok(format!(
                    "{} opens for reading and writing",
                    self.node.path.display()
                ))
            }
            Step::Chip => self.open().map(|()| describe(self.device().info())),
            Step::Buffer => {
                round_trip(self.device(), Memory::Host)?;
                self.device().create_buffer(4096, Memory::Device)?;
                Ok("host memory keeps its bytes, and video memory can be allocated".into())
            }
            Step::Nop => match self.device().ping()? {
                true => Ok(format!(
                    "the {} ring wrote the job's number to the fence",
                    self.options.ring()
                )),
                false => Err(Fault::Wrong(
                    "the kernel says that the job ended, but the GPU did not write its fence"
                        .into(),
                )),
            },
            Step::PacketWrite => packet_write(self.device()),
            Step::Timestamp => timestamp(self.device()),
            Step::Copy => {
                round_trip(self.device(), Memory::Device)?;
                Ok(format!(
                    "{} bytes came back from video memory",
                    4 * COPY_WORDS
                ))
            }
            Step::OneWave => {
                let words =
                    kernels::run(self.device(), kernels::Trial::ONE_WAVE, 1, 1, Barrier::Full)?;
                Ok(format!("all {words} invocations gave the right value"))
            }
            Step::SharedMemory => {
                let words =
                    kernels::run(self.device(), kernels::Trial::EXCHANGE, 2, 1, Barrier::Full)?;
                Ok(format!("all {words} values crossed their work-group"))
            }
            Step::Barrier => self.choose_barrier(),
            Step::Gemm => self.gemm(),
        }
    }

    fn open(&mut self) -> Result<(), Fault> {
        let options = self.options.for_device()?;
        self.device = Some(Device::open(self.node, options)?);
        Ok(())
    }

    fn device(&self) -> &Device {
        self.device.as_ref().expect("the chip step comes first")
    }

    fn choose_barrier(&mut self) -> Result<String, Fault> {
        let chain = |ladder: &Self| {
            kernels::run(
                ladder.device(),
                kernels::Trial::EXCHANGE,
                BARRIER_GROUPS,
                BARRIER_DISPATCHES,
                ladder.barrier(),
            )
        };
        let success = |barrier| {
            format!("{BARRIER_DISPATCHES} dependent dispatches agree, with the {barrier} barrier")
        };
        match chain(self) {
            Ok(_) => Ok(success(Barrier::Light)),
            // The full barrier's packets have opened every submission so far, so trying it risks nothing new.
            Err(
                fault @ (Fault::Wrong(_)
                | Fault::Device(Error::DeviceLost(Loss::Hung { .. } | Loss::Killed))),
            ) => {
                self.options.full_barriers = true;
                self.open()?;
                chain(self)?;
                Ok(format!(
                    "{}; the light one failed: {fault}",
                    success(Barrier::Full)
                ))
            }
            Err(fault) => Err(fault),
        }
    }

    /// The direct path as a probe runs it, under the same checks.
    fn gemm(&self) -> Result<String, Fault> {
        let shape = GEMM_SHAPE
            .map(|(letter, size)| (letter.to_owned(), size))
            .to_vec();
        let work = Request {
            op: "gemm".into(),
            shape,
            ..Request::default()
        }
        .work()
        .expect("a valid request");
        let options = LaneOptions {
            direct: self.options.clone(),
            ..LaneOptions::default()
        };
        let lane = Ok(race::open(PathKind::Direct, self.gpu, &options)?);
        let entries = &mut [Entry::new(PathKind::Direct, lane)];
        let results = race::race(&work, entries, &race::Protocol::default(), |_| ());
        let [(_, m), (_, n), (_, k)] = GEMM_SHAPE;
        match results
            .outcomes
            .into_iter()
            .find_map(|outcome| outcome.reason)
        {
            None => Ok(format!(
                "{m}x{n}x{k} is exact on integers, and within rounding on random data"
            )),
            Some(reason) => Err(Fault::Wrong(reason)),
        }
    }
}

fn describe(info: &DeviceInfo) -> String {
    let (major, minor, patch) = info.drm_version;
    let (chip, units, kernel) = (info.chip, info.compute_units, &info.kernel_release);
    format!(
        "{chip} ({}), {units} compute units, amdgpu {major}.{minor}.{patch}, Linux {kernel}",
        chip.generation()
    )
}

fn round_trip(device: &Device, memory: Memory) -> Result<(), Fault> {
    let (sent, mut received) = (pattern(COPY_WORDS), vec![0; COPY_WORDS]);
    let buffer = device.create_buffer(size_of_val(&sent[..]) as u64, memory)?;
    buffer.write(0, cast_slice(&sent))?;
    buffer.read(0, cast_slice_mut(&mut received))?;
    compare(&received, &sent)
}

fn packet_write(device: &Device) -> Result<String, Fault> {
    const VALUE: u32 = 0x600D_F00D;
    let mut words = [0; 3];
    let buffer = device.create_buffer(size_of_val(&words) as u64, Memory::Host)?;
    buffer.write_by_packet(4, VALUE)?;
    buffer.read(0, cast_slice_mut(&mut words))?;
    compare(&words, &[0, VALUE, 0])?;
    Ok(format!(
        "{VALUE:#x} arrived, and its neighbours are untouched"
    ))
}

fn timestamp(device: &Device) -> Result<String, Fault> {
    let mut batch = device.create_batch(BatchOptions::default().timestamps(true));
    let start = Instant::now();
    batch.submit()?;
    match (batch.gpu_time()?, start.elapsed()) {
        (Some(gpu), host) if gpu <= host => {
            Ok("two readings of the GPU's clock are in order, and fit the host's".into())
        }
        (Some(gpu), host) => Err(Fault::Wrong(format!(
            "the GPU's clock counted {gpu:?} within {host:?} of the host's"
        ))),
        (None, _) => Err(Fault::Wrong(
            "the GPU's clock gave no reading, or ran backwards".into(),
        )),
    }
}
