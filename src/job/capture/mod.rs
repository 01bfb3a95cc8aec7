//! Turns what the Vulkan layer recorded into a job, with its shaders, data and expected results.

mod buffers;
mod choice;
mod files;
mod image;
mod kernels;
mod names;
mod replay;
mod results;
mod text;
mod values;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::Path;

use gpuderby_capture::recording::Recording;

use choice::{Survey, Window};
use replay::{Action, Replay};

/// The job's file within its folder.
pub const JOB_FILE: &str = "job.toml";

/// What was written.
#[derive(Debug, Default)]
pub struct Captured {
    /// Which submissions were taken, and what they hold. Each is a sentence without its full stop.
    pub notes: Vec<String>,
    /// What the job lacks of the program's work.
    pub omissions: Vec<String>,
    /// Of the program's data.
    pub bytes: u64,
}

/// Who was recorded, and how.
pub struct Origin<'a> {
    /// The program's name.
    pub program: &'a str,
    /// Whether it ended by itself, and so not in the middle of a repetition.
    pub has_finished: bool,
    /// What the layer was told to keep.
    pub submits: Option<Range<usize>>,
}

/// Writes a job into `folder` from the layer's `recordings`. It replaces no file, and leaves none if it fails.
pub fn write(recordings: &Path, origin: &Origin, folder: &Path) -> io::Result<Captured> {
    let program = origin.program;
    let surveys = Recording::all(recordings).into_iter().map(Survey::new);
    let mut surveys = surveys.collect::<io::Result<Vec<_>>>()?;
    surveys.sort_by_key(Survey::dispatches);
    let survey = (surveys.pop()).ok_or_else(|| {
        io::Error::other(format!(
            "{program} opened no Vulkan device. With no GPU, try --device sim:gfx1100"
        ))
    })?;
    let submissions = counted(survey.submissions.len(), "submission", "submissions");
    let stop = survey.recording.stop();
    let mut captured = Captured::default();
    captured.notes.push(format!(
        "recorded {submissions} of {program} on {}",
        survey.device
    ));
    captured.notes.extend(
        surveys
            .iter()
            .filter(|it| it.dispatches() > 0)
            .map(|other| {
                let dispatches = counted(other.dispatches(), "dispatch", "dispatches");
                format!(
                    "it also opened {}, whose {dispatches} were not taken",
                    other.device
                )
            }),
    );

    let windows = match &origin.submits {
        Some(submits) => Vec::from_iter(survey.chosen(submits)),
        None => survey.steady(origin.has_finished),
    };
    let Some((window, replay)) = telling(&survey, windows)? else {
        let why = match (&stop, &origin.submits) {
            (Some(why), _) => format!("the recording stopped before any dispatch was kept: {why}"),
            (None, Some(_)) => "--submits names none that has a dispatch".into(),
            (None, None) => "none has a dispatch".into(),
        };
        return Err(io::Error::other(format!(
            "{}, but {why}",
            captured.notes[0]
        )));
    };
    captured.notes.push(format!(
        "took --submits {:?}, {}",
        replay.submissions, window.reason
    ));
    captured.notes.extend(window.remarks);
    // A repetition is whole, whatever came after it.
    let cut = stop.map(|why| format!("the recording stopped early: {why}"));
    match window.is_open_ended {
        true => captured.omissions.extend(cut.or(window.cut)),
        false => captured.notes.extend(cut),
    }
    describe(&replay, &mut captured);
    if !replay
        .steps
        .iter()
        .any(|step| matches!(step.action, Action::Dispatch(_)))
    {
        let all = captured.omissions.join("; ");
        return Err(io::Error::other(format!(
            "a job can express none of its dispatches: {all}"
        )));
    }
    let heading = [&captured.notes[..], &captured.omissions].concat();
    captured.bytes = files::write(folder, |files| text::job(&replay, &heading, files))?;
    Ok(captured)
}

/// The first that changes its results, since a path that did nothing would pass the check of any other.
fn telling(survey: &Survey, windows: Vec<Window>) -> io::Result<Option<(Window, Replay)>> {
    let mut first = None;
    for window in windows {
        let replay = Replay::new(&survey.recording, &window)?;
        if replay.results.iter().any(|result| result.has_changed) {
            return Ok(Some((window, replay)));
        }
        first.get_or_insert((window, replay));
    }
    Ok(first)
}

fn describe(replay: &Replay, captured: &mut Captured) {
    let (mut counts, mut left_out) = ([0; 4], BTreeMap::<&str, Vec<&str>>::new());
    for step in &replay.steps {
        match &step.action {
            Action::Dispatch(_) => counts[0] += 1,
            Action::Copy(..) | Action::Fill(..) => counts[1] += 1,
            Action::Supply { .. } => counts[2] += 1,
            Action::LeftOut { what, place } => left_out.entry(what).or_default().push(place),
        }
        counts[3] += usize::from(step.follows_barrier);
    }
    captured.notes.push(format!(
        "the job has {} of {}, {}, {} and {}",
        counted(counts[0], "dispatch", "dispatches"),
        counted(replay.kernels.used().count(), "kernel", "kernels"),
        counted(counts[1], "copy or fill", "copies and fills"),
        counted(
            counts[2],
            "write of recorded data",
            "writes of recorded data"
        ),
        counted(counts[3], "barrier", "barriers"),
    ));
    if replay.unrecorded > 0 {
        let transfers = counted(replay.unrecorded, "submission", "submissions");
        captured.notes.push(format!(
            "the large transfers of {transfers} are in it as data, not as steps"
        ));
    }
    if !replay.results.iter().any(|result| result.has_changed) {
        captured
            .notes
            .push("these steps leave every result as it was, so their check shows little".into());
    }
    captured
        .omissions
        .extend(left_out.into_iter().map(|(what, places)| match places[..] {
            [only] => format!("left out {only}: {what}"),
            _ => format!(
                "left out {} and {} more: {what}",
                places[0],
                places.len() - 1
            ),
        }));
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
