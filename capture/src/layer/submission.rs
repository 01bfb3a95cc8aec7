//! Runs command buffers, and records them with the memory that they touch.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::mem::take;
use std::ops::Range;

use ash::prelude::VkResult;
use ash::vk;

use super::commands::{Bound, BoundSet, Call, Groups};
use super::staging::{COUNTS_BYTES, STAGING_BYTES, Slot};
use super::{Device, State};
use crate::recorder::{PAGE, by_page};
use crate::recording::{Binding, Command, Dispatch, Extent, Kernel, Outline, Record, Span, Work};

/// A submission that has not ended.
#[derive(Default)]
struct Begun {
    outline: Outline,
    commands: Vec<Command>,
    /// Where the counts of some commands will be, by their index.
    slots: Vec<(usize, Slot)>,
    /// None if its work is not kept.
    before: Option<Vec<Extent>>,
}

impl State {
    /// # Safety
    /// The program has submitted `all` to this queue, which no other thread uses.
    pub(super) unsafe fn run_commands(
        &mut self,
        device: &Device,
        queue: vk::Queue,
        mut all: &[vk::CommandBuffer],
    ) -> VkResult<()> {
        while !all.is_empty() {
            // A second run of one would overwrite the counts that its first run saved.
            let mut seen = HashSet::new();
            let repeat = (all.iter())
                .position(|&it| !self.recorded(it).slots.is_empty() && !seen.insert(it));
            let some;
            (some, all) = all.split_at(repeat.unwrap_or(all.len()));
            // SAFETY: as the caller promises.
            unsafe {
                let begun = (self.begin(device, queue, some)).inspect_err(|why| self.stop(why));
                let info = vk::SubmitInfo::default().command_buffers(some);
                device.raw.queue_submit(queue, &[info], vk::Fence::null())?;
                if let Ok(Some(begun)) = begun {
                    device.raw.queue_wait_idle(queue)?;
                    _ = self
                        .end(device, queue, begun)
                        .inspect_err(|why| self.stop(why));
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// As [`State::run_commands`].
    unsafe fn begin(
        &mut self,
        device: &Device,
        queue: vk::Queue,
        buffers: &[vk::CommandBuffer],
    ) -> io::Result<Option<Begun>> {
        let Some(mut recorder) = self.recorder.take() else {
            return Ok(None);
        };
        let mut begun = Begun::default();
        begun.outline.follows_host_wait = take(&mut self.queues.host_has_waited);
        begun.outline.follows_semaphore = take(&mut self.queues.device_has_waited);
        let recorded = buffers.iter().filter_map(|it| self.commands.0.get(it));
        let calls = Vec::from_iter(recorded.flat_map(|it| &it.calls));
        let (mut pattern, mut pipelines) = (DefaultHasher::new(), Vec::new());
        for call in &calls {
            if let Call::Dispatch(bound, groups) = call {
                let pipeline = self.pipelines.all.get(&bound.pipeline);
                pipeline.map(|it| it.kernel.id).hash(&mut pattern);
                pipelines.extend(pipeline);
                begun.outline.dispatches += 1;
                if let Groups::Indirect(_, _, Some(slot)) = groups {
                    begun.slots.push((begun.commands.len(), *slot));
                }
            }
            begun.commands.extend(self.resolve(call));
        }
        begun.outline.pattern = pattern.finish();

        let spans = Vec::from_iter(
            begun
                .commands
                .iter()
                .flat_map(Command::spans)
                .map(|it| it.0),
        );
        let mut decide = || {
            // SAFETY: the events live while commands that wait for them are submitted.
            unsafe { check_events(device, &calls)? };
            if !recorder.keeps(&begun.outline, &begun.commands)? {
                return Ok(false);
            }
            for pipeline in &pipelines {
                let (kernel, spirv) = (&pipeline.kernel, &pipeline.shader.spirv);
                recorder.describe(kernel.id, || {
                    Record::Kernel(Kernel {
                        spirv: spirv.clone(),
                        ..kernel.clone()
                    })
                })?;
            }
            for span in &spans {
                if let Some(name) = &self.memory.buffers[&span.buffer].name {
                    recorder.describe(span.buffer, || Record::Name(span.buffer, name.clone()))?;
                }
            }
            io::Result::Ok(true)
        };
        let keeps = decide();
        self.recorder = Some(recorder);
        if keeps? {
            // SAFETY: as the caller promises.
            begun.before = Some(unsafe { self.snapshot(device, queue, spans)? });
        }
        Ok(Some(begun))
    }

    /// # Safety
    /// As [`State::run_commands`], and the queue is idle.
    unsafe fn end(&mut self, device: &Device, queue: vk::Queue, begun: Begun) -> io::Result<()> {
        let Begun {
            outline,
            mut commands,
            slots,
            before,
        } = begun;
        let is_opaque = commands.iter().any(Command::is_opaque);
        let spans = commands.iter().flat_map(Command::spans);
        let written = Vec::from_iter(spans.filter(|it| it.1 || is_opaque).map(|it| it.0));
        let allocations = &mut self.memory.allocations;
        if is_opaque {
            (allocations.values_mut()).for_each(|it| it.pages.outdate(0..u64::MAX));
        }
        for span in BTreeSet::from_iter(&written) {
            (allocations.entry(span.memory)).and_modify(|it| it.pages.outdate(span.range()));
        }
        for (index, slot) in slots {
            if let Command::Dispatch(dispatch) = &mut commands[index] {
                // SAFETY: the queue is idle.
                dispatch.groups = unsafe { slot.counts() };
            }
        }
        let work = match before {
            Some(before) => Some(Work {
                // SAFETY: as the caller promises.
                after: unsafe { self.snapshot(device, queue, written)? },
                before,
                commands,
            }),
            None => None,
        };
        if let Some(recorder) = &mut self.recorder {
            recorder.append(&Record::Submission(outline, work))?;
        }
        self.recorder.take_if(|recorder| recorder.is_done());
        Ok(())
    }

    fn resolve(&self, call: &Call) -> Option<Command> {
        let span = |buffer, offset, size| self.memory.span(buffer, offset, size);
        let command = match *call {
            Call::Dispatch(ref bound, groups) => Some(self.resolve_dispatch(bound, groups)),
            Call::Copy(from, to, region) => (span(from, region.src_offset, region.size))
                .zip(span(to, region.dst_offset, region.size))
                .map(|(from, to)| Command::Copy(from, to)),
            // A fill to the end of a buffer stops at its last whole word.
            Call::Fill(buffer, offset, size, word) => span(buffer, offset, size).map(|to| {
                Command::Fill(
                    Span {
                        size: to.size & !3,
                        ..to
                    },
                    word,
                )
            }),
            Call::Update(buffer, offset, ref bytes) => span(buffer, offset, bytes.len() as u64)
                .map(|to| Command::Update(to, bytes.clone())),
            Call::Barrier | Call::WaitEvents(_) => Some(Command::Barrier),
            Call::SetEvent(_) => return None,
            Call::Other(what) => Some(Command::Other(what.into())),
        };
        command.or_else(|| {
            Some(Command::Other(
                "a transfer with a buffer that has no memory".into(),
            ))
        })
    }

    fn resolve_dispatch(&self, bound: &Bound, groups: Groups) -> Command {
        let Some(pipeline) = self.pipelines.all.get(&bound.pipeline) else {
            return Command::Other("a dispatch of a shader object".into());
        };
        let binding = |(&place, &is_writable): (&(u32, u32), &bool)| {
            let descriptor = match bound.sets.get(&place.0)? {
                BoundSet::Allocated(set, offsets) => {
                    self.descriptors.sets.get(set)?.get(place.1, offsets)
                }
                BoundSet::Pushed(set) => set.get(place.1, &[]),
            }?;
            let span = (self.memory).span(descriptor.buffer, descriptor.offset, descriptor.size)?;
            Some(Binding {
                place,
                span,
                is_writable: is_writable && descriptor.is_storage,
            })
        };
        let (first, groups, indirect) = match groups {
            Groups::Direct(first, counts) => (first, counts, None),
            Groups::Indirect(buffer, offset, _) => (
                [0; 3],
                [0; 3],
                self.memory.span(buffer, offset, COUNTS_BYTES),
            ),
        };
        let obstacle = (pipeline.obstacle)
            .or(bound.is_conditional.then_some("conditional rendering"))
            .or((first != [0; 3]).then_some("a first work-group other than 0"));
        Command::Dispatch(Dispatch {
            kernel: pipeline.kernel.id,
            bindings: pipeline.shader.blocks.iter().filter_map(binding).collect(),
            push_constants: bound.push_constants.clone(),
            groups,
            indirect,
            obstacle: obstacle.map(String::from),
        })
    }

    /// Brings the recording's copy of these spans up to date.
    ///
    /// # Safety
    /// No other thread uses the queue.
    unsafe fn snapshot(
        &mut self,
        device: &Device,
        queue: vk::Queue,
        spans: Vec<Span>,
    ) -> io::Result<Vec<Extent>> {
        let (mut extents, stale) = (Vec::new(), self.stale(spans));
        let Self {
            recorder: Some(recorder),
            memory,
            staging,
            queues,
            ..
        } = self
        else {
            return Ok(extents);
        };
        let family = (queues.families.get(&queue))
            .ok_or_else(|| io::Error::other("a queue is of no family"))?;
        let mut stale = stale.into_iter().peekable();
        while stale.peek().is_some() {
            let (mut spans, mut copies, mut used) = (Vec::new(), Vec::new(), 0);
            while let Some(span) = stale.next_if(|span| used + span.size <= STAGING_BYTES) {
                let src_offset = span.offset - span.buffer_offset;
                let region = vk::BufferCopy {
                    src_offset,
                    dst_offset: used,
                    size: span.size,
                };
                copies.push((memory.buffers[&span.buffer].raw, region));
                spans.push((span, used as usize));
                used = (used + span.size).next_multiple_of(PAGE);
            }
            // SAFETY: the spans were looked up under the lock that we hold, so their buffers live.
            let window = unsafe { staging.read(device, (queue, *family), &copies)? };
            for (span, start) in spans {
                if let Some(allocation) = memory.allocations.get_mut(&span.memory) {
                    let bytes = &window[start..start + span.size as usize];
                    recorder.store(
                        (span.memory, &mut allocation.pages),
                        span.offset,
                        bytes,
                        &mut extents,
                    )?;
                }
            }
        }
        Ok(extents)
    }

    /// The pages of these spans that may have changed, as far as their buffers reach. Each is there
    /// once for a buffer, in a run that the staging window can hold.
    fn stale(&self, mut spans: Vec<Span>) -> Vec<Span> {
        spans.sort_by_key(|span| (span.buffer, span.offset));
        let (mut runs, mut done) = (Vec::<Span>::new(), (0, 0));
        for span in spans.into_iter().filter(|span| span.size > 0) {
            let allocation = &self.memory.allocations[&span.memory];
            let buffer_end = span.buffer_offset + self.memory.buffers[&span.buffer].size;
            let floor = if done.0 == span.buffer {
                done.1
            } else {
                span.buffer_offset
            };
            let start = (span.offset / PAGE * PAGE).max(floor);
            let end = span.range().end.next_multiple_of(PAGE).min(buffer_end);
            if start >= end {
                continue;
            }
            done = (span.buffer, end);
            let is_stale =
                |page: &Range<u64>| allocation.is_shared || !allocation.pages.is_current(page);
            for page in by_page(start..end).filter(is_stale) {
                let size = page.end - page.start;
                match runs.last_mut() {
                    Some(run)
                        if (run.buffer, run.range().end) == (span.buffer, page.start)
                            && run.size + size <= STAGING_BYTES =>
                    {
                        run.size += size;
                    }
                    _ => runs.push(Span {
                        offset: page.start,
                        size,
                        ..span
                    }),
                }
            }
        }
        runs
    }
}

/// Refuses work that would wait until the submitting thread goes on.
///
/// # Safety
/// The events live.
unsafe fn check_events(device: &Device, calls: &[&Call]) -> io::Result<()> {
    let mut set = HashSet::new();
    for call in calls {
        match call {
            Call::SetEvent(event) => _ = set.insert(event),
            Call::WaitEvents(events) => {
                // SAFETY: as the caller promises.
                let status = |event| unsafe { device.raw.get_event_status(event) };
                let is_set = |event| set.contains(event) || status(*event) != Ok(false);
                if !events.iter().all(is_set) {
                    return Err(io::Error::other(
                        "a submission waits for an event that the host has yet to set",
                    ));
                }
            }
            _ => {}
        }
    }
    Ok(())
}
