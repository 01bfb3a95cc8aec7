//! What a parent and a worker say to each other, over a socket on the worker's standard input.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use gpuderby::ops::{Chain, Recipe};
use gpuderby::path::PathKind;
use gpuderby::path::gpu::Gpu;
use gpuderby::race::LaneOptions;
use gpuderby::tensor::{DType, Slice, Tensor};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Each is answered by a `Result<_, PathError>` of the type named.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// `Vec<Gpu>`.
    ListGpus { ask_vulkan: bool },
    /// `()`. The clocks are held until the worker ends.
    HoldStableClocks { gpu: Option<Gpu> },
    /// `Option<Reading>`.
    Sense,
    /// `(Identity, Option<Limits>)`.
    Open {
        path: PathKind,
        gpu: Option<Gpu>,
        options: LaneOptions,
    },
    /// `Setup`. The parent numbers the candidates.
    Prepare {
        candidate: u32,
        chain: Chain,
        recipe: Recipe,
    },
    /// `()`. The inputs travel with the request.
    Upload { candidate: u32 },
    /// `Sample`.
    Run { candidate: u32, lead_in: Duration },
    /// `Option<String>`: the array that was overrun. The outputs travel with the answer.
    Download { candidate: u32 },
    /// `Option<Transfer>`.
    Transfer { candidate: u32 },
    /// `()`.
    Release { candidate: u32 },
    /// `Vec<Event>`: all since the last such request. The first starts the listening.
    Events,
    /// As the order says.
    Meter(super::Order),
}

/// Sends a message, then arrays as plain bytes, which is many times faster than encoding them.
pub fn send(mut socket: &UnixStream, message: &impl Serialize, arrays: &[Slice]) -> io::Result<()> {
    let lengths: Vec<_> = arrays
        .iter()
        .map(|array| (array.dtype(), array.len()))
        .collect();
    let head = rmp_serde::to_vec(&(message, lengths)).map_err(io::Error::other)?;
    socket.write_all(&[&(head.len() as u32).to_le_bytes(), &head[..]].concat())?;
    arrays
        .iter()
        .try_for_each(|array| socket.write_all(array.bytes()))
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<Tensor>)> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut head = vec![0; u32::from_le_bytes(length) as usize];
    socket.read_exact(&mut head)?;
    let (message, lengths): (T, Vec<(DType, usize)>) =
        rmp_serde::from_slice(&head).map_err(io::Error::other)?;
    let arrays = lengths.into_iter().map(|(dtype, length)| {
        let mut array = Tensor::zeros(dtype, [length].into());
        socket.read_exact(array.slice_mut().bytes()).map(|()| array)
    });
    Ok((message, arrays.collect::<io::Result<_>>()?))
}
