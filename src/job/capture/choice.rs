//! Which of a recording's submissions become the job.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use gpuderby_capture::recording::{Command, Outline, Record, Recording};
use gpuderby_capture::repetition::{Detector, Run};

/// The most that a job may have.
const MAX_STEPS: usize = 100_000;
/// A run with less than one part in this many of the dispatches repeats by accident.
const LEAST_SHARE: usize = 4;

/// A recording without its work.
pub struct Survey {
    pub recording: Recording,
    pub device: String,
    /// Each with the number of its steps, if its work was kept.
    pub submissions: Vec<(Outline, Option<usize>)>,
}

/// Submissions to replay.
#[derive(Clone, Default)]
pub struct Window {
    pub submissions: Range<usize>,
    /// From here on they have no dispatch, and belong to it only while they fetch its results.
    pub tail: usize,
    pub reason: String,
    pub remarks: Vec<String>,
    /// Whether it would have been longer if the recording were.
    pub is_open_ended: bool,
    /// Why it ends before the recording does.
    pub cut: Option<String>,
}

/// A submission that dispatches. Transfers come and go between repetitions, so only these are compared.
struct Beat {
    number: usize,
    is_kept: bool,
    follows_host_wait: bool,
    /// Those of the beats before it.
    dispatches_before: usize,
}

impl Survey {
    pub fn new(recording: Recording) -> io::Result<Self> {
        let (mut device, mut submissions) = (String::from("a device"), Vec::new());
        let steps = |commands: &[Command]| {
            commands
                .iter()
                .filter(|it| !matches!(it, Command::Barrier))
                .count()
        };
        for record in recording.records()? {
            match record? {
                Record::Device(name) => device = name,
                Record::Submission(outline, work) => {
                    submissions.push((outline, work.map(|it| steps(&it.commands))))
                }
                Record::Kernel(_) | Record::Name(..) => {}
            }
        }
        Ok(Self {
            recording,
            device,
            submissions,
        })
    }

    pub fn dispatches(&self) -> usize {
        self.submissions
            .iter()
            .map(|it| it.0.dispatches as usize)
            .sum()
    }

    /// What `--submits` names.
    pub fn chosen(&self, submits: &Range<usize>) -> Option<Window> {
        self.all_of(submits.clone(), "as you asked")
    }

    /// A steady repetition, and then the first one. Or else everything.
    pub fn steady(&self, has_finished: bool) -> Vec<Window> {
        let (beats, runs) = self.runs();
        let Some(first) = beats.first() else {
            return Vec::new();
        };
        let before = |beat| {
            beats
                .get(beat)
                .map_or(self.dispatches(), |it: &Beat| it.dispatches_before)
        };
        let number = |beat| {
            beats
                .get(beat)
                .map_or(self.submissions.len(), |it: &Beat| it.number)
        };
        let mut runs = Vec::from_iter(runs);
        runs.sort_by_key(|&(run, end)| Reverse(before(end) - before(run.start)));
        if beats.iter().all(|beat| beat.is_kept) {
            runs.retain(|&(run, end)| {
                (before(end) - before(run.start)) * LEAST_SHARE >= self.dispatches()
            });
        }
        let times = |run: Run, end: usize| (end - run.start) / run.period;

        for &(run, end) in &runs {
            let starts = kept_starts(&beats, run, end);
            // A run may begin within a repetition, whose end is like that of the work before it.
            let edge = if has_finished || end < beats.len() {
                end
            } else {
                run.start
            };
            let fitness = |&start: &usize| {
                let is_in_phase = start.abs_diff(edge) % run.period == 0;
                (
                    beats[start].follows_host_wait,
                    is_in_phase,
                    start >= run.start + run.period,
                    Reverse(start),
                )
            };
            let Some(steady) = starts.iter().copied().max_by_key(fitness) else {
                continue;
            };
            let earliest = starts
                .iter()
                .copied()
                .find(|it| it % run.period == steady % run.period);
            let others = runs
                .iter()
                .filter(|it| it.1 <= run.start || it.0.start >= end)
                .take(3);
            let remarks = Vec::from_iter(others.map(|&(run, end)| {
                let first = number(run.start)..number(run.start + run.period);
                format!(
                    "other work runs {} times, beginning with --submits {first:?}",
                    times(run, end)
                )
            }));
            let window = |start: usize, which: &str| Window {
                submissions: number(start)..number(start + run.period),
                tail: number(start + run.period - 1) + 1,
                reason: format!("{which} of work that runs {} times", times(run, end)),
                remarks: remarks.clone(),
                ..Window::default()
            };
            let earliest = earliest
                .filter(|&start| start != steady)
                .map(|start| window(start, "the first repetition"));
            return [window(steady, "one steady repetition")]
                .into_iter()
                .chain(earliest)
                .collect();
        }
        Vec::from_iter(self.all_of(
            first.number..usize::MAX,
            "which is all from the first dispatch on, as nothing repeats",
        ))
    }

    fn all_of(&self, wanted: Range<usize>, reason: &str) -> Option<Window> {
        let (mut end, mut steps, mut cut) = (wanted.start, 0, None);
        for &(outline, kept) in self.submissions.iter().take(wanted.end).skip(wanted.start) {
            steps += kept.unwrap_or(0);
            if end > wanted.start && (steps > MAX_STEPS || kept.is_none() && outline.dispatches > 0)
            {
                cut = Some(format!(
                    "submissions from {end} on were not taken: --submits can choose them"
                ));
                break;
            }
            end += 1;
        }
        let mut taken = self.submissions.get(wanted.start..end)?.iter();
        taken
            .any(|it| it.0.dispatches > 0 && it.1.is_some())
            .then(|| Window {
                submissions: wanted.start..end,
                tail: end,
                reason: reason.into(),
                remarks: Vec::new(),
                is_open_ended: end < wanted.end,
                cut,
            })
    }

    /// The beats, and each run of them with its end.
    fn runs(&self) -> (Vec<Beat>, BTreeMap<Run, usize>) {
        let (mut beats, mut runs, mut detector) =
            (Vec::new(), BTreeMap::new(), Detector::default());
        let (mut dispatches_before, mut has_waited) = (0, true);
        for (number, (outline, kept)) in self.submissions.iter().enumerate() {
            has_waited |= outline.follows_host_wait;
            if outline.dispatches > 0 {
                let follows_host_wait = std::mem::take(&mut has_waited);
                beats.push(Beat {
                    number,
                    is_kept: kept.is_some(),
                    follows_host_wait,
                    dispatches_before,
                });
                dispatches_before += outline.dispatches as usize;
                runs.extend(detector.push(outline.pattern).map(|run| (run, beats.len())));
            }
        }
        (beats, runs)
    }
}

/// Where a whole period of kept beats begins, within a run.
fn kept_starts(beats: &[Beat], run: Run, end: usize) -> Vec<usize> {
    let mut streak = 0;
    let ends_one = |&beat: &usize| {
        streak = if beats[beat].is_kept { streak + 1 } else { 0 };
        streak >= run.period
    };
    (run.start..end)
        .filter(ends_one)
        .map(|last| last + 1 - run.period)
        .collect()
}
