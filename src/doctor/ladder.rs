//! The steps themselves. None trusts a fence: each looks for the effect that it should have had.

use std::time::Instant;

use bytemuck::{cast_slice, cast_slice_mut};
use gpuderby_pm4::{Barrier, BatchOptions, Device, DeviceInfo, Error, Loss, Memory, RenderNode};

use super::hazards;
use super::kernels::{self, compare, pattern};
use super::step::{Fault, Step};
use crate::exec;
use crate::path::DeviceKind;
use crate::path::direct::Options;
use crate::path::gpu::{Gpu, kind_described_as};
use crate::race::{self, Entrant};
use crate::work::{Choice, Request};

/// Enough to need several DMA packets on the chips that limit them to 32 KiB.
const COPY_WORDS: usize = 25_000;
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
            options,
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
                let node = self.node.path.display();
                self.node.check_access()?;
                if self.options.kfd {
                    self.node.check_kfd_access()?;
                    return Ok(format!("{node} and /dev/kfd open for reading and writing"));
                }
                Ok(format!("{node} opens for reading and writing"))
            }
            Step::Chip => self.open().map(|()| describe(self.device().info())),
            Step::Buffer => {
                round_trip(self.device(), Memory::Host)?;
                // On KFD, clearing it can take a job.
                if self.options.kfd {
                    return Ok("host memory keeps its bytes".into());
                }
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
                let words = kernels::run(self.device(), kernels::Trial::ONE_WAVE, 1)?;
                Ok(format!("all {words} invocations gave the right value"))
            }
            Step::SharedMemory => {
                let words = kernels::run(self.device(), kernels::Trial::EXCHANGE, 2)?;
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

    /// The packets of a short trial go on record. Those of the long one would fill the disk.
    fn try_barrier(&self) -> Result<String, Fault> {
        let barrier = self.barrier();
        hazards::Trial::new(self.device(), barrier)?.run(hazards::REHEARSAL)?;
        let unlisted = Options {
            dump: None,
            ..self.options.clone()
        };
        let device = Device::open(self.node, unlisted.for_device()?)?;
        let schedule = match kind_described_as(&device.info().description) {
            DeviceKind::Simulated => hazards::ON_THE_SIMULATOR,
            _ => hazards::ON_HARDWARE,
        };
        let coverage = hazards::Trial::new(&device, barrier)?.run(schedule)?;
        Ok(format!("the {barrier} barrier held in {coverage}"))
    }

    fn choose_barrier(&mut self) -> Result<String, Fault> {
        match self.try_barrier() {
            // The full barrier's packets have opened every submission so far, so trying it risks nothing new.
            Err(
                fault @ (Fault::Wrong(_)
                | Fault::Device(Error::DeviceLost(
                    Loss::Hung { .. } | Loss::Killed | Loss::Abandoned(_),
                ))),
            ) if !self.options.full_barriers => {
                self.options.full_barriers = true;
                self.open()?;
                Ok(format!(
                    "{}; the light one failed: {fault}",
                    self.try_barrier()?
                ))
            }
            outcome => outcome,
        }
    }

    /// The path as a probe runs it, under the same checks.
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
        let mut options = exec::Options::default();
        options.paths.direct = self.options.clone();
        let path = self.options.path();
        let context = exec::open_past_the_gate(path, self.gpu, &options)?;
        let entrants = &mut [Entrant::new(Choice::new(path), Ok(context))];
        let results = race::race(&work, entrants, &race::Protocol::default(), |_| ());
        let [(_, m), (_, n), (_, k)] = GEMM_SHAPE;
        match results
            .outcomes
            .into_iter()
            .find_map(|outcome| outcome.record.reason)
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
