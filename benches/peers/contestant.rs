//! gpuderby's side of a contest with a peer. `scripts/bench` drives it.
//!
//! The one argument is an [`Entry`] as JSON. Each line of input is then a count of runs, which is
//! answered with their times in nanoseconds, or a folder to write the outputs to.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gpuderby::Runtime;
use gpuderby::exec::{self, Candidate, Options};
use gpuderby::ops::Form;
use gpuderby::path::{PathKind, gpu};
use gpuderby::tensor::{self, Tensor, npy, slices};
use gpuderby::work::{Choice, Request, Work};
use rayon::prelude::*;
use serde::Deserialize;

type Failure = Box<dyn Error>;

#[derive(Deserialize)]
struct Entry {
    op: String,
    inputs: BTreeMap<String, PathBuf>,
    settings: BTreeMap<String, String>,
    threads: NonZeroUsize,
    way: Way,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Way {
    /// `Runtime::run_mixed` on the `cpu` path, as a program would call it.
    Library,
    /// One form on one path, with the data in place.
    Candidate(PathKind, Form),
    /// `relu(a + b)` as one would write it by hand.
    HandFused,
}

enum Contestant {
    Library(Box<Runtime>),
    Candidate(Box<dyn Candidate>),
    HandFused,
}

impl Contestant {
    fn new(way: &Way, work: &Work) -> Result<Self, Failure> {
        Ok(match *way {
            Way::Library => {
                let runtime = Runtime::builder().paths(&[PathKind::Cpu]).without_store();
                let runtime = runtime.policy(gpuderby::Policy::Manual).open()?;
                runtime.prepare(work.chain.last().clone())?;
                Self::Library(runtime.into())
            }
            Way::Candidate(path, form) => {
                let gpus = if path == PathKind::Cpu {
                    Vec::new()
                } else {
                    gpu::list()
                };
                let device = gpu::best(&gpus)
                    .cloned()
                    .map(Into::into)
                    .unwrap_or_default();
                let context = exec::open(path, &device, &Options::default())?;
                let choice = Choice {
                    form: Some(form),
                    ..Choice::new(path)
                };
                let mut candidate = context.prepare(&work.chain, &choice)?;
                candidate.upload(&slices(&work.inputs))?;
                Self::Candidate(candidate)
            }
            Way::HandFused => Self::HandFused,
        })
    }

    fn run(&mut self, work: &Work, outputs: &mut [Tensor]) -> Result<Duration, Failure> {
        let inputs = slices(&work.inputs);
        let mut outputs: Vec<_> = outputs.iter_mut().map(Tensor::slice_mut).collect();
        let start = Instant::now();
        match self {
            Self::Library(runtime) => {
                drop(runtime.run_mixed(work.chain.last().clone(), &inputs, &mut outputs)?)
            }
            Self::Candidate(candidate) => return Ok(candidate.run(Duration::ZERO)?.host),
            Self::HandFused => {
                const BLOCK: usize = 1 << 16;
                let [a, b] = [0, 1].map(|input| inputs[input].of::<f32>().par_chunks(BLOCK));
                let y = outputs[0].of::<f32>().par_chunks_mut(BLOCK);
                y.zip(a.zip(b)).for_each(|(y, (a, b))| {
                    (y.iter_mut().zip(a.iter().zip(b)))
                        .for_each(|(y, (a, b))| *y = (a + b).max(0.0));
                });
            }
        }
        Ok(start.elapsed())
    }
}

fn main() -> Result<(), Failure> {
    let entry: Entry = serde_json::from_str(&std::env::args().nth(1).ok_or("run scripts/bench")?)?;
    rayon::ThreadPoolBuilder::new()
        .num_threads(entry.threads.get())
        .build_global()?;
    let read = |(name, file): (String, PathBuf)| tensor::read(&file).map(|array| (name, array));
    let work = Request {
        op: entry.op,
        inputs: entry
            .inputs
            .into_iter()
            .map(read)
            .collect::<Result<_, _>>()?,
        settings: entry.settings.into_iter().collect(),
        ..Request::default()
    }
    .work()?;
    let arrays = work.chain.outputs();
    let mut outputs = Vec::from_iter(
        arrays
            .iter()
            .map(|it| Tensor::zeros(it.dtype, it.shape.clone())),
    );
    let mut contestant = Contestant::new(&entry.way, &work)?;

    for line in std::io::stdin().lines() {
        let (line, mut times) = (line?, Vec::new());
        if let Ok(runs) = line.parse::<usize>() {
            for _ in 0..runs {
                times.push(contestant.run(&work, &mut outputs)?.as_nanos());
            }
        } else {
            if let Contestant::Candidate(candidate) = &mut contestant {
                outputs = candidate.download()?.arrays;
            }
            for (array, values) in arrays.iter().zip(&outputs) {
                let file = File::create(Path::new(&line).join(format!("{}.npy", array.name)))?;
                npy::write(&values.clone().reshaped(array.shape.clone()), file)?;
            }
        }
        println!("{times:?}");
    }
    Ok(())
}
