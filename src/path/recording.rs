//! A batch together with its launches, so that it can be replayed with other push constants, and
//! recorded again for a profiler.

use super::{Launch, Path, PathError, Timing};
use crate::trace::{self, EventKind, Submission};

/// Launches that have been recorded. Only their push constants can change.
pub struct Recording<P: Path> {
    batch: P::Batch,
    launches: Vec<Launch<P>>,
    needs_patch: bool,
    timing: Timing,
    /// Whether the batch times each launch, whatever `timing` says.
    is_profiled: bool,
    /// When a run that is yet to be reported was submitted, and when it ended if it was waited for at once.
    unreported: Option<(u64, Option<u64>)>,
}

fn record<P: Path>(
    path: &mut P,
    launches: &[Launch<P>],
    timing: Timing,
    is_profiled: bool,
) -> Result<P::Batch, PathError> {
    let mut batch = path.create_batch(match is_profiled {
        true => Timing::Launches(launches.len()),
        false => timing,
    })?;
    path.record_into(&mut batch, launches).map(|()| batch)
}

impl<P: Path> Recording<P> {
    /// Records launches, between two timestamps if `timed`.
    pub fn new(path: &mut P, launches: Vec<Launch<P>>, timed: bool) -> Result<Self, PathError> {
        Self::timed_by(
            path,
            launches,
            if timed { Timing::Whole } else { Timing::Off },
        )
    }

    /// As [`Self::new`], with any timing.
    pub fn timed_by(
        path: &mut P,
        launches: Vec<Launch<P>>,
        timing: Timing,
    ) -> Result<Self, PathError> {
        let is_profiled = trace::is_on();
        Ok(Self {
            batch: record(path, &launches, timing, is_profiled)?,
            launches,
            needs_patch: false,
            timing,
            is_profiled,
            unreported: None,
        })
    }

    /// Records the same launches anew, as a program does that keeps no commands.
    pub fn record_again(&mut self, path: &mut P) -> Result<(), PathError> {
        path.record_into(&mut self.batch, &self.launches)
    }

    /// As [`Path::use_graph`].
    pub fn use_graph(&mut self) {
        P::use_graph(&mut self.batch);
    }

    /// The launches, in order, with the push constants of the next submission.
    pub fn launches(&self) -> &[Launch<P>] {
        &self.launches
    }

    /// Changes what the launch at `index` is given from the next submission on.
    #[inline]
    pub fn set_push_constants(&mut self, index: usize, bytes: &[u8]) -> Result<(), PathError> {
        self.needs_patch = true;
        self.launches[index].set_push_constants(bytes)
    }

    /// As [`Path::submit`]. After a change, it first waits for its last submission.
    #[inline]
    pub fn submit(&mut self, path: &mut P) -> Result<P::Event, PathError> {
        self.apply_changes(path)?;
        path.submit(&mut self.batch)
    }

    /// As [`Path::run`].
    pub fn run(&mut self, path: &mut P) -> Result<(), PathError> {
        self.apply_changes(path)?;
        path.run(&mut self.batch)?;
        if let Some((_, end)) = &mut self.unreported {
            *end = Some(trace::now());
        }
        Ok(())
    }

    #[inline]
    fn apply_changes(&mut self, path: &mut P) -> Result<(), PathError> {
        if self.is_profiled != trace::is_on() {
            self.follow_profiler(path)?;
        }
        if self.needs_patch {
            path.patch(&mut self.batch, &self.launches)?;
            self.needs_patch = false;
        }
        self.unreported = self.is_profiled.then(|| (trace::now(), None));
        Ok(())
    }

    #[cold]
    fn follow_profiler(&mut self, path: &mut P) -> Result<(), PathError> {
        self.batch = record(path, &self.launches, self.timing, !self.is_profiled)?;
        self.is_profiled = !self.is_profiled;
        Ok(())
    }

    /// Tells a profiler of the last run, which must have ended. This is apart from the run, so
    /// that it can be left out of a timing.
    pub fn report(&mut self, path: &mut P) -> Result<(), PathError> {
        let Some((start, ended)) = self.unreported.take() else {
            return Ok(());
        };
        let (end, machine) = (ended.unwrap_or_else(trace::now), path.limits().machine());
        let ends = path.launch_ends(&self.batch)?.into_iter();
        let submission = Submission {
            place: path.identity().place(path.kind()),
            in_flight: ended.is_none(),
            dispatches: Vec::from_iter(self.launches.iter().map(|it| it.describe(&machine))),
            ends: ends.map(|end| end.as_nanos() as u64).collect(),
        };
        trace::emit(start, end, EventKind::Submission(submission));
        Ok(())
    }

    /// The batch, for [`Path::gpu_time`].
    pub fn batch(&self) -> &P::Batch {
        &self.batch
    }
}
