//! One stream, whose submissions and copies are numbered from 1.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::objects::{Device, Event, Stream};
use crate::path::{PathError, SUBMISSION_DEADLINE, poll_for};

/// Between polls, where HIP's own waits cannot be used.
const PAUSE: Duration = Duration::from_micros(100);

pub(super) struct Timeline {
    device: Device,
    /// Made when it is first needed, since its queue changes the GPU's power profile.
    stream: Option<Stream>,
    last: u64,
    ended: u64,
    /// An event costs a packet, so only copies get one. Other work is waited for with what follows it.
    marks: VecDeque<(u64, Event)>,
    spare: Vec<Event>,
    /// Whether another process keeps the deadline, which HIP's own waits lack.
    is_watched: bool,
    /// What HIP has been told to do in them.
    spins: Option<bool>,
}

impl Timeline {
    pub fn new(device: Device, is_watched: bool) -> Self {
        Self {
            device,
            stream: None,
            last: 0,
            ended: 0,
            marks: VecDeque::new(),
            spare: Vec::new(),
            is_watched,
            spins: None,
        }
    }

    /// Gives the stream some work, and returns its number.
    #[inline]
    pub fn submit(
        &mut self,
        work: impl FnOnce(&Stream) -> Result<(), PathError>,
    ) -> Result<u64, PathError> {
        self.device.enter()?;
        let stream = match &mut self.stream {
            Some(stream) => stream,
            none => none.insert(self.device.create_stream()?),
        };
        // Even after an error, some of it may be in flight.
        self.last += 1;
        work(stream).map(|()| self.last)
    }

    /// As [`Self::submit`], for work that may be waited for while later work runs on.
    pub fn submit_marked(
        &mut self,
        work: impl FnOnce(&Stream) -> Result<(), PathError>,
    ) -> Result<u64, PathError> {
        let event = self
            .spare
            .pop()
            .map_or_else(|| self.device.create_event(false), Ok)?;
        let number = self.submit(|stream| work(stream).and_then(|()| stream.record(&event)))?;
        self.marks.push_back((number, event));
        Ok(number)
    }

    /// The first mark from `number` on, or with none the stream's end.
    fn covering(&self, number: u64) -> (u64, Option<&Event>) {
        let mark = self.marks.iter().find(|mark| mark.0 >= number);
        mark.map_or((self.last, None), |mark| (mark.0, Some(&mark.1)))
    }

    fn note_end(&mut self, number: u64) {
        self.ended = number;
        while let Some((_, event)) = self.marks.pop_front_if(|mark| mark.0 <= number) {
            self.spare.push(event);
        }
    }

    pub fn has_ended(&mut self, number: u64) -> Result<bool, PathError> {
        if let Some(stream) = self.stream.as_ref().filter(|_| number > self.ended) {
            let (covered, mark) = self.covering(number);
            if mark.map_or_else(|| stream.has_ended(), Event::has_ended)? {
                self.note_end(covered);
            }
        }
        Ok(number <= self.ended)
    }

    /// HIP's own wait is its quickest, but it either spins to the end or sleeps at once.
    pub fn wait(&mut self, number: u64, spin: Duration) -> Result<(), PathError> {
        let Some(stream) = self.stream.as_ref().filter(|_| number > self.ended) else {
            return Ok(());
        };
        if !self.is_watched {
            return self.poll(number, spin);
        }
        if self.spins.replace(!spin.is_zero()) != Some(!spin.is_zero()) {
            self.device.spin_in_waits(!spin.is_zero())?;
        }
        let (covered, mark) = self.covering(number);
        mark.map_or_else(|| stream.synchronize(), Event::synchronize)?;
        self.note_end(covered);
        Ok(())
    }

    fn poll(&mut self, number: u64, spin: Duration) -> Result<(), PathError> {
        let waiting = (self.covering(number).0 - self.ended)
            .try_into()
            .unwrap_or(u32::MAX);
        let (start, deadline) = (Instant::now(), SUBMISSION_DEADLINE.saturating_mul(waiting));
        poll_for(spin, || self.has_ended(number))?;
        while !self.has_ended(number)? {
            if start.elapsed() > deadline {
                return Err(PathError::missed_deadline());
            }
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }
}
