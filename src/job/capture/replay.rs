//! The steps that repeat some submissions, and the memory that they start and end with.
//!
//! Two images advance together: the program's memory, and what the steps so far would have made of it.
//! Where a submission finds them different, the host has written, and a step supplies those bytes.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::mem::take;
use std::ops::Range;

use gpuderby_capture::recording::{Command, Outline, Record, Recording, Span, Work};
use rangemap::RangeSet;

use super::choice::Window;
use super::image::{Address, Bytes, Image, bytes_of};
use super::kernels::{Kernels, Launch};
use super::results::{Output, Writes};

pub struct Replay {
    pub data: File,
    pub submissions: Range<usize>,
    /// How many of those were not kept.
    pub unrecorded: usize,
    pub kernels: Kernels,
    pub buffer_names: HashMap<u64, String>,
    pub steps: Vec<Step>,
    pub spans: BTreeSet<Span>,
    /// What steps may write.
    pub written: RangeSet<Address>,
    pub start: Image,
    pub end: Image,
    pub results: Vec<Output>,
    /// What the steps so far touch. `start` and `end` say nothing of other bytes.
    touched: RangeSet<Address>,
    writes: Writes,
    needs_barrier: bool,
}

pub struct Step {
    pub submission: usize,
    pub follows_barrier: bool,
    pub action: Action,
}

pub enum Action {
    Dispatch(Launch),
    Copy(Span, Span),
    Fill(Span, u32),
    /// A write of recorded data. The label says who made it.
    Supply {
        to: Bytes,
        from: Supplied,
        label: &'static str,
    },
    LeftOut {
        what: String,
        place: String,
    },
}

pub enum Supplied {
    Recorded(Image),
    Inline(Vec<u8>),
}

impl Action {
    /// Each span that it binds, with whether it reads and whether it writes it.
    fn accesses(&self) -> Vec<(Span, bool, bool)> {
        match self {
            Self::Dispatch(launch) => (launch.slots.iter())
                .filter_map(|slot| Some((slot.span?, slot.is_read, slot.is_written)))
                .chain(launch.indirect.map(|span| (span, true, false)))
                .collect(),
            Self::Copy(from, to) => vec![(*from, true, false), (*to, false, true)],
            Self::Fill(to, _) => vec![(*to, false, true)],
            Self::Supply { .. } | Self::LeftOut { .. } => Vec::new(),
        }
    }
}

/// A command as a step, or none for a barrier, with its accesses.
type Planned = (Option<Action>, Vec<(Span, bool, bool)>);

impl Replay {
    pub fn new(recording: &Recording, window: &Window) -> io::Result<Self> {
        let first = window.submissions.start;
        let mut replay = Self {
            data: recording.data()?,
            submissions: first..first,
            unrecorded: 0,
            kernels: Kernels::default(),
            buffer_names: HashMap::new(),
            steps: Vec::new(),
            spans: BTreeSet::new(),
            written: RangeSet::new(),
            start: Image::default(),
            end: Image::default(),
            results: Vec::new(),
            touched: RangeSet::new(),
            writes: Writes::default(),
            needs_barrier: false,
        };
        let (mut memory, mut number) = (Image::default(), 0);
        for record in recording.records()? {
            match record? {
                Record::Device(_) => {}
                Record::Kernel(kernel) => replay.kernels.add(kernel),
                Record::Name(buffer, name) => _ = replay.buffer_names.insert(buffer, name),
                Record::Submission(_, work) if number < first => {
                    work.iter()
                        .flat_map(|it| [&it.before, &it.after])
                        .for_each(|it| memory.apply(it));
                    number += 1;
                }
                Record::Submission(outline, work) => {
                    let belongs = number < window.tail
                        || work.as_ref().is_some_and(|it| replay.is_concluded_by(it));
                    if number >= window.submissions.end || !belongs {
                        break;
                    }
                    replay.add(&outline, work, &mut memory)?;
                    number += 1;
                    replay.submissions.end = number;
                }
            }
        }
        replay.results = replay
            .writes
            .results(&replay.start, &replay.end, &replay.data)?;
        Ok(replay)
    }

    /// Whether a submission with no dispatch fetches or draws what the steps made, as opposed to
    /// uploading for the next repetition.
    fn is_concluded_by(&self, work: &Work) -> bool {
        work.commands.iter().any(|command| match command {
            Command::Copy(from, _) => self.written.overlaps(&bytes_of(from)),
            other => other.is_opaque(),
        })
    }

    fn add(&mut self, outline: &Outline, work: Option<Work>, memory: &mut Image) -> io::Result<()> {
        self.needs_barrier |= outline.follows_host_wait || outline.follows_semaphore;
        let Some(work) = work else {
            self.unrecorded += 1;
            return Ok(());
        };
        let planned = self.plan(work.commands);
        let accesses = || planned.iter().flat_map(|it| &it.1);
        let touched = RangeSet::from_iter(accesses().map(|it| bytes_of(&it.0)));
        let written = RangeSet::from_iter(accesses().filter(|it| it.2).map(|it| bytes_of(&it.0)));
        self.spans.extend(accesses().map(|it| it.0));

        memory.apply(&work.before);
        for bytes in touched.iter() {
            for new in self.touched.gaps(bytes) {
                self.start.take(memory, &new);
                self.end.take(memory, &new);
            }
            self.touched.insert(bytes.clone());
        }
        self.supply(touched.iter().cloned(), memory, "host")?;

        memory.apply(&work.after);
        let mut follows_omission = false;
        for (action, accesses) in planned {
            let Some(action) = action else {
                self.needs_barrier = true;
                continue;
            };
            follows_omission |= matches!(action, Action::LeftOut { .. });
            if follows_omission {
                // What changed, and no step wrote, must be from what was left out.
                let all = Vec::from_iter(accesses.iter().map(|it| bytes_of(&it.0)));
                self.supply(
                    all.iter().flat_map(|it| written.gaps(it)),
                    memory,
                    "left out",
                )?;
            }
            self.push(action);
        }
        for bytes in written {
            self.end.take(memory, &bytes);
            self.written.insert(bytes);
        }
        Ok(())
    }

    fn plan(&mut self, commands: Vec<Command>) -> Vec<Planned> {
        let (submission, mut count) = (self.submissions.end, 0);
        let mut plan = |command| {
            count += usize::from(!matches!(command, Command::Barrier));
            let left_out = |what| Action::LeftOut {
                what,
                place: format!("step {count} of submission {submission}"),
            };
            let action = match command {
                Command::Barrier => return (None, Vec::new()),
                Command::Update(to, bytes) => {
                    let from = Supplied::Inline(bytes);
                    let action = Action::Supply {
                        to: bytes_of(&to),
                        from,
                        label: "update",
                    };
                    return (Some(action), vec![(to, false, true)]);
                }
                Command::Dispatch(dispatch) => self
                    .kernels
                    .launch(&dispatch)
                    .map_or_else(left_out, Action::Dispatch),
                Command::Copy(from, to) => Action::Copy(from, to),
                Command::Fill(to, word) => Action::Fill(to, word),
                Command::Other(what) => left_out(what),
            };
            let accesses = action.accesses();
            (Some(action), accesses)
        };
        let has_bytes = |planned: &Planned| planned.1.iter().all(|it| it.0.size > 0);
        commands
            .into_iter()
            .map(&mut plan)
            .filter(has_bytes)
            .collect()
    }

    /// Adds the steps that make these bytes what they are in `memory`.
    fn supply(
        &mut self,
        all: impl Iterator<Item = Bytes>,
        memory: &Image,
        label: &'static str,
    ) -> io::Result<()> {
        let steps = self.steps.len();
        for bytes in all {
            for to in self.end.changes(memory, &self.data, &bytes)? {
                let mut from = Image::default();
                from.take(memory, &to);
                self.written.insert(to.clone());
                self.push(Action::Supply {
                    to,
                    from: Supplied::Recorded(from),
                    label,
                });
            }
            self.end.take(memory, &bytes);
        }
        // A submission makes the host's writes visible.
        self.needs_barrier |= self.steps.len() > steps;
        Ok(())
    }

    fn push(&mut self, action: Action) {
        let is_step = !matches!(action, Action::LeftOut { .. });
        if let Action::Dispatch(launch) = &action {
            self.kernels.mark_used(&launch.kernel);
        }
        self.writes.follow(self.steps.len(), &action);
        let follows_barrier = is_step && take(&mut self.needs_barrier) && !self.steps.is_empty();
        self.steps.push(Step {
            submission: self.submissions.end,
            follows_barrier,
            action,
        });
    }
}
