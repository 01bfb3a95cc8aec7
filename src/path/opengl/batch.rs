//! OpenGL has no command buffers, so a batch is the shortest list of calls that does its work.

use std::time::Duration;

use glow::HasContext;

use super::OpenGl;
use super::buffer::Buffer;
use super::device::{Current, Garbage, Owner};
use crate::path::launch::Hazards;
use crate::path::{Launch, PathError};

/// A uniform block's size is rounded up to a whole `vec4`.
const BLOCK_GRANULE: usize = 16;

enum Call {
    Barrier,
    UseProgram(glow::Program),
    BindBuffer {
        target: u32,
        binding: u32,
        buffer: glow::Buffer,
    },
    BindPushConstants {
        binding: u32,
        offset: i32,
        bytes: i32,
    },
    Dispatch([u32; 3]),
}

pub struct Batch {
    calls: Vec<Call>,
    /// Every launch's push constants, uploaded once.
    push_constants: Buffer,
    timestamps: [(glow::Query, Owner); 2],
    has_run: bool,
    /// Keeps alive all that `calls` names.
    _launches: Vec<Launch<OpenGl>>,
}

impl Batch {
    pub(super) fn record(gl: &Current, launches: Vec<Launch<OpenGl>>) -> Result<Self, PathError> {
        // SAFETY: the context is current.
        let alignment =
            unsafe { gl.get_parameter_i32(glow::UNIFORM_BUFFER_OFFSET_ALIGNMENT) }.max(1) as usize;
        // The first barrier is against earlier batches.
        let (mut calls, mut blocks) = (vec![Call::Barrier], Vec::new());
        let mut hazards = Hazards::default();
        for run in launches.chunk_by(Launch::binds_the_same_as) {
            let program = &run[0].program.kernel;
            calls.push(Call::UseProgram(program.raw));
            calls.extend(run[0].bindings().map(|(binding, buffer)| Call::BindBuffer {
                target: if binding.uniform {
                    glow::UNIFORM_BUFFER
                } else {
                    glow::SHADER_STORAGE_BUFFER
                },
                binding: binding.number,
                buffer: buffer.raw,
            }));
            for launch in run {
                if hazards.need_barrier(launch) {
                    calls.push(Call::Barrier);
                }
                if !launch.push_constants.is_empty() {
                    let bytes = launch.push_constants.len().next_multiple_of(BLOCK_GRANULE);
                    let offset = blocks.len();
                    blocks.extend(&launch.push_constants);
                    blocks.resize((offset + bytes).next_multiple_of(alignment), 0);
                    let binding = program.push_constant_binding;
                    calls.push(Call::BindPushConstants {
                        binding,
                        offset: offset as i32,
                        bytes: bytes as i32,
                    });
                }
                calls.push(Call::Dispatch(launch.groups));
            }
        }
        let push_constants = Buffer::new(gl, blocks.len())?;
        push_constants.upload(gl, 0, &blocks)?;
        let query = || {
            // SAFETY: the context is current.
            let raw = unsafe { gl.create_query() }.map_err(PathError::Failed)?;
            Ok::<_, PathError>((raw, gl.own(Garbage::Query(raw))))
        };
        Ok(Self {
            calls,
            push_constants,
            timestamps: [query()?, query()?],
            has_run: false,
            _launches: launches,
        })
    }

    pub(super) fn run(&mut self, gl: &Current) -> Result<(), PathError> {
        // SAFETY: the context is current, and `self` owns every object named.
        unsafe {
            gl.query_counter(self.timestamps[0].0, glow::TIMESTAMP);
            for call in &self.calls {
                match *call {
                    Call::Barrier => gl.memory_barrier(
                        glow::SHADER_STORAGE_BARRIER_BIT | glow::UNIFORM_BARRIER_BIT,
                    ),
                    Call::UseProgram(program) => gl.use_program(Some(program)),
                    Call::BindBuffer {
                        target,
                        binding,
                        buffer,
                    } => gl.bind_buffer_base(target, binding, Some(buffer)),
                    Call::BindPushConstants {
                        binding,
                        offset,
                        bytes,
                    } => {
                        let buffer = Some(self.push_constants.raw);
                        gl.bind_buffer_range(glow::UNIFORM_BUFFER, binding, buffer, offset, bytes);
                    }
                    Call::Dispatch([x, y, z]) => gl.dispatch_compute(x, y, z),
                }
            }
            gl.query_counter(self.timestamps[1].0, glow::TIMESTAMP);
        }
        gl.finish()?;
        self.has_run = true;
        Ok(())
    }

    pub(super) fn gpu_time(&self, gl: &Current) -> Result<Option<Duration>, PathError> {
        if !self.has_run {
            return Ok(None);
        }
        // Asked here rather than in `run`, where it would be timed.
        gl.check("running a batch")?;
        // SAFETY: the context is current, and a finished run wrote both queries.
        let read =
            |(query, _): &(_, _)| unsafe { gl.get_query_parameter_u64(*query, glow::QUERY_RESULT) };
        Ok(gl
            .clock()
            .between(read(&self.timestamps[0]), read(&self.timestamps[1])))
    }
}
