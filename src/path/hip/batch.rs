//! Launches, which HIP takes one by one or as a graph.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::objects::{Device, Event, Graph, Grid, Stream};
use super::{Buffer, Hip};
use crate::kernel::amdgpu::BufferArgument;
use crate::path::launch::{Bound, runs};
use crate::path::{Launch, PathError, Timing};

pub struct Batch {
    /// Before what it uses, so that it is dropped first.
    graph: Option<Graph>,
    pub(super) wants_graph: bool,
    /// Whether it differs from what was last submitted.
    has_changed: bool,
    calls: Vec<Call>,
    /// Those of all calls.
    arguments: Vec<u8>,
    /// The arguments of the launch in hand. It is kept for its capacity.
    block: Vec<u8>,
    bound: Bound<Hip>,
    /// For its start, its end, and the end of each timed launch.
    clocks: Vec<Event>,
    /// The number of its last submission.
    pub(super) last: u64,
}

struct Call {
    /// Where among the bound launches its kernel is.
    run: usize,
    grid: Grid,
    arguments: Range<usize>,
    in_any_order: bool,
}

impl Batch {
    pub(super) fn new(device: Device, timing: Timing) -> Result<Self, PathError> {
        let clocks = match timing {
            Timing::Off => 0,
            _ => 2 + timing.launches(),
        };
        Ok(Self {
            graph: None,
            wants_graph: false,
            has_changed: false,
            calls: Vec::new(),
            arguments: Vec::new(),
            block: Vec::new(),
            bound: Bound(Vec::new()),
            clocks: (0..clocks)
                .map(|_| device.create_event(true))
                .collect::<Result<_, _>>()?,
            last: 0,
        })
    }

    pub(super) fn record(
        &mut self,
        launches: &[Launch<Hip>],
        may_overlap: bool,
    ) -> Result<(), PathError> {
        (self.graph, self.has_changed) = (None, self.last != 0);
        self.calls.clear();
        self.arguments.clear();
        self.bound.update(launches);
        let numbered = runs(launches)
            .enumerate()
            .flat_map(|(run, all)| all.iter().map(move |it| (run, it)));
        for (run, launch) in numbered {
            let kernel = &launch.program.kernel;
            let buffers = launch
                .ranges(|buffer| buffer.bytes)
                .map(|(_, buffer, offset, bytes)| BufferArgument {
                    address: buffer.memory.address() + offset as u64,
                    length: bytes as u64,
                });
            let packed = (kernel.convention).pack(
                &mut self.block,
                buffers,
                launch.groups,
                &launch.push_constants,
            );
            packed.inspect_err(|_| self.calls.clear())?;
            self.block.resize(kernel.info.argument_bytes as usize, 0);
            let start = self.arguments.len();
            self.arguments.extend(&self.block);
            self.calls.push(Call {
                run,
                grid: Grid {
                    groups: launch.groups,
                    workgroup_size: launch.program.interface.workgroup_size,
                    dynamic_shared_bytes: kernel.convention.dynamic_shared_bytes(),
                },
                arguments: start..self.arguments.len(),
                in_any_order: may_overlap && !launch.after_barrier && !self.calls.is_empty(),
            });
        }
        Ok(())
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = &Arc<Buffer>> {
        self.bound
            .0
            .iter()
            .flat_map(|launch| launch.bindings().map(|it| it.1))
    }

    /// Making a graph costs far more than launching, so one that keeps changing is launched plainly.
    pub(super) fn submit(&mut self, stream: &Stream) -> Result<(), PathError> {
        let times_launches = self.clocks.len() > 2;
        let is_steady = !std::mem::take(&mut self.has_changed);
        if self.wants_graph && is_steady && !times_launches && self.graph.is_none() {
            let chain = || {
                self.calls
                    .iter()
                    .try_for_each(|call| self.launch(stream, call, false))
            };
            self.graph = Some(stream.capture(chain)?);
        }
        let read_clock = |index: usize| {
            self.clocks
                .get(index)
                .map_or(Ok(()), |it| stream.record(it))
        };
        read_clock(0)?;
        match &self.graph {
            Some(graph) => stream.launch_graph(graph)?,
            None => self
                .calls
                .iter()
                .enumerate()
                .try_for_each(|(index, call)| {
                    self.launch(stream, call, call.in_any_order)?;
                    read_clock(2 + index)
                })?,
        }
        read_clock(1)
    }

    #[inline]
    fn launch(&self, stream: &Stream, call: &Call, in_any_order: bool) -> Result<(), PathError> {
        let function = &self.bound.0[call.run].program.kernel.function;
        stream.launch(
            function,
            &call.grid,
            &self.arguments[call.arguments.clone()],
            in_any_order,
        )
    }

    /// From its start to its end, and then to the end of each timed launch. Its last submission has ended.
    pub(super) fn times(&self) -> Result<Vec<Duration>, PathError> {
        let read = self
            .clocks
            .iter()
            .skip(1)
            .take(1 + self.calls.len())
            .filter(|_| self.last != 0);
        let times: Option<_> = read
            .map(|end| end.since(&self.clocks[0]))
            .collect::<Result<_, _>>()?;
        Ok(times.unwrap_or_default())
    }
}
