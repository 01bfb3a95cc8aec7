//! The `cpu` path, which runs operations rather than kernels.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::lane::{Answer, Candidate, GUARD_ELEMENTS, Lane, Sample, Setup, is_poison, poisoned};
use crate::ops::Operation;
use crate::path::{DeviceKind, Identity, PathError};

pub struct CpuLane {
    pool: Arc<ThreadPool>,
    identity: Identity,
}

impl CpuLane {
    pub fn new(threads: Option<NonZeroUsize>) -> Result<Self, PathError> {
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads.map_or(0, NonZeroUsize::get))
            .build()
            .map_err(|error| PathError::Failed(format!("cannot start threads: {error}")))?;
        let identity = Identity {
            device: processor_name().unwrap_or_else(|| "CPU".into()),
            kind: DeviceKind::Host,
            driver: format!("gpuderby, {}", env!("CARGO_PKG_VERSION")),
        };
        Ok(Self {
            pool: Arc::new(pool),
            identity,
        })
    }
}

fn processor_name() -> Option<String> {
    let facts = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = facts.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

impl Lane for CpuLane {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn prepare(&mut self, operation: &Operation) -> Result<Box<dyn Candidate>, PathError> {
        let variant = format!("threads{}", self.pool.current_num_threads());
        Ok(Box::new(CpuCandidate {
            pool: self.pool.clone(),
            operation: operation.clone(),
            setup: Setup {
                variant,
                dispatches: 0,
                submissions: 0,
            },
            inputs: Vec::new(),
            output: Vec::new(),
            elements: operation.output().shape.elements(),
        }))
    }
}

struct CpuCandidate {
    pool: Arc<ThreadPool>,
    operation: Operation,
    setup: Setup,
    inputs: Vec<Vec<f32>>,
    /// `elements` of output, then the guard. Empty until the first upload.
    output: Vec<f32>,
    elements: usize,
}

fn nothing_uploaded() -> PathError {
    PathError::Failed("the inputs have not been uploaded".into())
}

impl Candidate for CpuCandidate {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn upload(&mut self, inputs: &[&[f32]]) -> Result<Option<Duration>, PathError> {
        self.inputs = inputs.iter().map(|input| input.to_vec()).collect();
        self.output = poisoned(self.elements + GUARD_ELEMENTS);
        // The copy only keeps the race honest. Real work on the CPU needs none.
        Ok(None)
    }

    fn run(&mut self) -> Result<Sample, PathError> {
        let inputs: Vec<&[f32]> = self.inputs.iter().map(Vec::as_slice).collect();
        let output = self
            .output
            .get_mut(..self.elements)
            .ok_or_else(nothing_uploaded)?;
        let start = Instant::now();
        self.pool
            .install(|| self.operation.run_on_cpu(&inputs, output));
        Ok(Sample {
            host: start.elapsed(),
            gpu: None,
        })
    }

    fn download(&mut self) -> Result<Answer, PathError> {
        let (values, guard) = self
            .output
            .split_at_checked(self.elements)
            .ok_or_else(nothing_uploaded)?;
        let overrun = (!guard.iter().copied().all(is_poison))
            .then(|| self.operation.output().name.to_owned());
        Ok(Answer {
            values: values.to_vec(),
            overrun,
            transfer: None,
        })
    }
}
