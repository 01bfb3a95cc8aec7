//! OpenGL has no command buffers, so a batch is the shortest list of calls that does its work.

use std::time::Duration;

use glow::HasContext;

use super::OpenGl;
use super::buffer::Buffer;
use super::device::{Current, Garbage, Owner};
use crate::path::launch::{Bound, runs};
use crate::path::{HostAccess, Launch, PathError, Timing};

/// A uniform block's size is rounded up to a whole `vec4`.
const BLOCK_GRANULE: usize = 16;

/// The queries of the start and the end come before those of the launches.
const FIRST_LAUNCH: usize = 2;

enum Call {
    Barrier,
    UseProgram(glow::Program),
    Bind {
        target: u32,
        binding: u32,
        buffer: glow::Buffer,
        offset: i32,
        bytes: i32,
    },
    Dispatch([u32; 3]),
    ReadClock(glow::Query),
}

pub struct Batch {
    calls: Vec<Call>,
    /// Every launch's push constants, and the buffer that they are uploaded to once.
    blocks: Vec<u8>,
    push_constants: Buffer,
    timestamps: Vec<(glow::Query, Owner)>,
    launches: usize,
    has_run: bool,
    bound: Bound<OpenGl>,
}

impl Batch {
    pub(super) fn new(gl: &Current, timing: Timing) -> Result<Self, PathError> {
        let query = |_| {
            // SAFETY: the context is current.
            let raw = unsafe { gl.create_query() }.map_err(PathError::Failed)?;
            Ok::<_, PathError>((raw, gl.own(Garbage::Query(raw))))
        };
        Ok(Self {
            calls: Vec::new(),
            blocks: Vec::new(),
            push_constants: Buffer::new(gl, gl.uniform_alignment(), HostAccess::Write)?,
            timestamps: match timing {
                Timing::Off => Vec::new(),
                _ => (0..FIRST_LAUNCH + timing.launches())
                    .map(query)
                    .collect::<Result<_, _>>()?,
            },
            launches: 0,
            has_run: false,
            bound: Bound(Vec::new()),
        })
    }

    pub(super) fn record(
        &mut self,
        gl: &Current,
        launches: &[Launch<OpenGl>],
    ) -> Result<(), PathError> {
        self.calls.clear();
        self.blocks.clear();
        self.has_run = false;
        self.bound.update(launches);
        let stride = |launch: &Launch<OpenGl>| {
            let bytes = launch.push_constants.len().next_multiple_of(BLOCK_GRANULE);
            (bytes, bytes.next_multiple_of(gl.uniform_alignment()))
        };
        let needed = runs(launches)
            .map(|run| run.len() * stride(&run[0]).1)
            .sum();
        if self.push_constants.bytes < needed {
            self.push_constants = Buffer::new(gl, needed, HostAccess::Write)?;
        }
        self.launches = launches.len();
        let mut clock = self
            .timestamps
            .iter()
            .map(|(query, _)| Call::ReadClock(*query));
        let (start, end) = (clock.next(), clock.next());
        self.calls.extend(start);
        // The first barrier is against earlier batches.
        self.calls.push(Call::Barrier);
        let mut is_first = true;
        for run in runs(launches) {
            let (program, (bytes, stride)) = (&run[0].program.kernel, stride(&run[0]));
            self.calls.push(Call::UseProgram(program.raw));
            let ranges = run[0].ranges(|buffer| buffer.bytes);
            self.calls
                .extend(ranges.map(|(binding, buffer, offset, bytes)| Call::Bind {
                    target: if binding.uniform {
                        glow::UNIFORM_BUFFER
                    } else {
                        glow::SHADER_STORAGE_BUFFER
                    },
                    binding: binding.number,
                    buffer: buffer.raw,
                    offset: offset as i32,
                    bytes: bytes as i32,
                }));
            for launch in run {
                if !std::mem::take(&mut is_first) && launch.after_barrier {
                    self.calls.push(Call::Barrier);
                }
                if bytes > 0 {
                    let offset = self.blocks.len();
                    self.blocks.extend(&launch.push_constants);
                    self.blocks.resize(offset + stride, 0);
                    self.calls.push(Call::Bind {
                        target: glow::UNIFORM_BUFFER,
                        binding: program.push_constant_binding,
                        buffer: self.push_constants.raw,
                        offset: offset as i32,
                        bytes: bytes as i32,
                    });
                }
                self.calls.push(Call::Dispatch(launch.groups));
                self.calls.extend(clock.next());
            }
        }
        self.calls.extend(end);
        self.push_constants.upload(gl, 0, &self.blocks)
    }

    /// Makes the calls, and does not wait for them.
    pub(super) fn issue(&mut self, gl: &Current) {
        // SAFETY: the context is current, and `self` owns every object named.
        unsafe {
            for call in &self.calls {
                match *call {
                    Call::Barrier => gl.memory_barrier(
                        glow::SHADER_STORAGE_BARRIER_BIT | glow::UNIFORM_BARRIER_BIT,
                    ),
                    Call::UseProgram(program) => gl.use_program(Some(program)),
                    Call::Bind {
                        target,
                        binding,
                        buffer,
                        offset,
                        bytes,
                    } => {
                        gl.bind_buffer_range(target, binding, Some(buffer), offset, bytes);
                    }
                    Call::Dispatch([x, y, z]) => gl.dispatch_compute(x, y, z),
                    Call::ReadClock(query) => gl.query_counter(query, glow::TIMESTAMP),
                }
            }
        }
        self.has_run = true;
    }

    /// From the start of the last run to its end, and then to the end of each timed launch.
    pub(super) fn times(&self, gl: &Current) -> Result<Vec<Duration>, PathError> {
        // Asked here rather than at the submission, where it would be timed.
        gl.check("running a batch")?;
        if !self.has_run || self.calls.is_empty() {
            return Ok(Vec::new());
        }
        let issued = self.timestamps.iter().take(FIRST_LAUNCH + self.launches);
        // SAFETY: the context is current, and the query has been issued.
        let read =
            |(query, _): &(_, _)| unsafe { gl.get_query_parameter_u64(*query, glow::QUERY_RESULT) };
        Ok(gl.clock().since_first(&Vec::from_iter(issued.map(read))))
    }
}
