//! What a parent and a worker say to each other, over a socket on the worker's standard input.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::exec::overhead::{Exercise, Waiting};
use crate::exec::{Action, Options};
use crate::path::PathKind;
use crate::path::gpu::Gpu;
use crate::tensor::{DType, FileRange, Slice, Tensor};
use crate::work::{Chain, Choice};

/// Each is answered by a `Result<_, PathError>`. Most stand for the method of the same name.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// With `true`, Vulkan is asked too.
    ListGpus(bool),
    /// The clocks are held until the worker ends.
    HoldStableClocks(Option<Gpu>),
    /// All that a profiler was told since the last such request. The first starts the listening.
    Events,
    Open(PathKind, Option<Gpu>, Options),
    Sense,
    /// Answered by the candidate's number and its setup.
    Prepare(Chain, Choice),
    Candidate(u32, CandidateCall),
    OpenMeter(PathKind, Option<Gpu>, Options),
    Meter(MeterCall),
}

/// Inputs travel with the request, and outputs with the answer.
#[derive(Serialize, Deserialize)]
pub enum CandidateCall {
    Upload,
    Run(Duration),
    Download,
    /// With `true`, work that fails still gives its findings.
    Audit(bool),
    Transfer,
    Compute(Chain),
    Perform(Vec<Action>),
    TimeSteps,
    CountSteps,
    SubmitRepeatedly(bool, u32),
    Observe(bool, u32),
    Drop,
}

#[derive(Serialize, Deserialize)]
pub enum MeterCall {
    Repeat(Exercise, u32),
    Observe(Exercise, u32),
    HoldBuffers(usize),
    WaitBy(Waiting),
    IsRight,
}

/// Sends a message, then arrays as plain bytes, which is many times faster than encoding them.
/// Of a mapped array it sends only where it lies.
pub fn send(mut socket: &UnixStream, message: &impl Serialize, arrays: &[Slice]) -> io::Result<()> {
    let lengths: Vec<_> = arrays
        .iter()
        .map(|array| {
            (
                array.dtype(),
                array.len(),
                array.file().filter(FileRange::is_current),
            )
        })
        .collect();
    let head = rmp_serde::to_vec_named(&(message, &lengths)).map_err(io::Error::other)?;
    socket.write_all(&[&(head.len() as u32).to_le_bytes(), &head[..]].concat())?;
    let mut unmapped = arrays
        .iter()
        .zip(lengths)
        .filter(|(_, (.., file))| file.is_none());
    unmapped.try_for_each(|(array, _)| array.read_through(|_, piece| socket.write_all(piece)))
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<Tensor>)> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut head = vec![0; u32::from_le_bytes(length) as usize];
    socket.read_exact(&mut head)?;
    let (message, lengths): (T, Vec<(DType, usize, Option<FileRange>)>) =
        rmp_serde::from_slice(&head).map_err(io::Error::other)?;
    let arrays = lengths.into_iter().map(|(dtype, length, file)| {
        if let Some(file) = file {
            return Tensor::map(file, dtype);
        }
        let mut array = Tensor::zeros(dtype, [length].into());
        socket.read_exact(array.slice_mut().bytes()).map(|()| array)
    });
    Ok((message, arrays.collect::<io::Result<_>>()?))
}
