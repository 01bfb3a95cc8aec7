//! A replay as the text of a job file.

use std::collections::HashMap;
use std::io;

use super::buffers::Buffers;
use super::files::Files;
use super::image::{Bytes, bytes_of, length};
use super::kernels::Launch;
use super::names::Names;
use super::replay::{Action, Replay, Supplied};
use super::values::{self, quoted};
use crate::job::module;
use crate::tensor::DType;
use crate::terminal::printable;

/// The buffer of the bytes that the host wrote between steps.
const SUPPLIED: &str = "recorded_writes";
/// The buffer for blocks that no code uses.
const UNUSED: &str = "unused";
/// Copies are faster between aligned places.
const SUPPLY_ALIGNMENT: u64 = 16;

struct Writer<'a> {
    replay: &'a Replay,
    buffers: Buffers,
    /// Each result's name and first step, by its bytes.
    parts: HashMap<Bytes, (String, usize)>,
    kernel_names: HashMap<u64, String>,
    supplied_bytes: u64,
    unused_bytes: usize,
}

/// Lines of a table, after an empty one.
fn section(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines = String::from_iter(lines.into_iter().map(|line| line + "\n"));
    format!("\n{heading}\n{lines}")
}

fn line(key: &str, value: impl std::fmt::Display) -> String {
    format!("{key} = {value}")
}

/// Writes the files that the text names.
pub fn job(replay: &Replay, notes: &[String], files: &mut Files) -> io::Result<String> {
    let mut names = Names::default();
    _ = [SUPPLIED, UNUSED].map(|reserved| names.like([], reserved));
    let mut writer = Writer {
        replay,
        buffers: Buffers::new(replay, &mut names),
        parts: HashMap::new(),
        kernel_names: HashMap::new(),
        supplied_bytes: 0,
        unused_bytes: 0,
    };
    let kernels = writer.kernels(files)?;
    let parts = writer.parts(&mut names, files)?;
    let steps = writer.steps();
    let buffers = writer.buffers(files)?;
    let notes = String::from_iter(
        notes
            .iter()
            .map(|note| format!("# - {}\n", printable(note))),
    );
    let checksums =
        (files.checksums.iter()).map(|(file, sum)| line(&quoted(file), format!("{sum:#010x}")));
    let checksums = section(
        "# To replace one of these files, delete its line.\n[checksums]",
        checksums,
    );
    // The kernels come last, so that a file that is cut short is no job.
    Ok(format!(
        "# Written by gpuderby capture. The folders data and expect hold the program's own data.\n\
         {notes}\nbarriers = \"listed\"\n{buffers}{parts}{steps}{checksums}{kernels}"
    ))
}

impl Writer<'_> {
    fn kernels(&mut self, files: &mut Files) -> io::Result<String> {
        let (mut text, mut names, mut sources) = (String::new(), Names::default(), HashMap::new());
        for kernel in self.replay.kernels.used() {
            let recorded = &kernel.recorded;
            let entry = Some(recorded.entry.as_str()).filter(|&entry| entry != "main");
            let name = names.like(recorded.name.as_deref().into_iter().chain(entry), "kernel");
            if !sources.contains_key(&recorded.spirv) {
                sources.insert(&recorded.spirv, files.shader(&name, &recorded.spirv)?);
            }
            let lines = [
                entry.map(|entry| line("entry", quoted(entry))),
                values::constants(kernel).map(|table| line("constants", table)),
                recorded
                    .subgroup_size
                    .map(|size| line("subgroup_size", size)),
                (!recorded.is_robust).then(|| line("unchecked", true)),
                Some(line("source", quoted(&sources[&recorded.spirv]))),
            ];
            text += &section(&format!("[kernel.{name}]"), lines.into_iter().flatten());
            self.kernel_names.insert(recorded.id, name);
        }
        Ok(text)
    }

    fn parts(&mut self, names: &mut Names, files: &mut Files) -> io::Result<String> {
        let (replay, mut text) = (self.replay, String::new());
        let mut results = Vec::from_iter(&replay.results);
        results.sort_by_key(|result| std::cmp::Reverse(result.step));
        for (index, result) in results.into_iter().enumerate() {
            let (bytes, buffer) = (&result.bytes, self.buffers.holding(&result.bytes));
            let is_whole = *bytes == (buffer.first_used..buffer.bytes.end);
            let own = match &replay.steps[result.step].action {
                _ if index == 0 => None,
                Action::Dispatch(launch) if !is_whole => {
                    Some(&self.kernel_names[&launch.kernel.recorded.id])
                }
                _ => Some(&buffer.name),
            };
            let name = names.like(own.map(|it| format!("{it}_result")).as_deref(), "result");
            let file = files.array(
                &format!("expect/{name}"),
                (result.dtype, length(bytes)),
                |out| {
                    replay
                        .end
                        .read(&replay.data, bytes, |chunk| out.write_all(chunk))
                },
            )?;
            let lines = [
                line("name", quoted(&name)),
                line("buffer", quoted(&buffer.name)),
                line("offset", bytes.start - buffer.bytes.start),
                line("dtype", quoted(&result.dtype.to_string())),
                line(
                    "shape",
                    format!("[{}]", length(bytes) / result.dtype.size() as u64),
                ),
                line("expect", quoted(&file)),
            ];
            text += &section("[[part]]", lines);
            self.parts.insert(bytes.clone(), (name, result.step));
        }
        Ok(text)
    }

    fn buffers(&self, files: &mut Files) -> io::Result<String> {
        let (replay, mut text) = (self.replay, String::new());
        let mut add = |name: &str, bytes: u64, file: Option<String>, is_written: bool| {
            let start = file.map_or(line("fill", 0), |file| line("input", quoted(&file)));
            let lines = [
                line("name", quoted(name)),
                line("dtype", "\"u8\""),
                line("shape", format!("[{bytes}]")),
                start,
            ];
            text += &section(
                "[[buffer]]",
                lines
                    .into_iter()
                    .chain(is_written.then(|| line("scratch", true))),
            );
        };
        for buffer in &self.buffers.0 {
            let (name, bytes) = (&buffer.name, &buffer.bytes);
            let file = (!replay.start.is_zeros(bytes)).then(|| {
                files.array(&format!("data/{name}"), (DType::U8, length(bytes)), |out| {
                    replay
                        .start
                        .read(&replay.data, bytes, |chunk| out.write_all(chunk))
                })
            });
            add(name, length(bytes), file.transpose()?, buffer.is_written);
        }
        if self.supplied_bytes > 0 {
            let file = files.array(
                &format!("data/{SUPPLIED}"),
                (DType::U8, self.supplied_bytes),
                |out| {
                    replay
                        .steps
                        .iter()
                        .try_for_each(|step| write_supplied(replay, &step.action, out))
                },
            )?;
            add(SUPPLIED, self.supplied_bytes, Some(file), false);
        }
        if self.unused_bytes > 0 {
            add(UNUSED, self.unused_bytes as u64, None, false);
        }
        Ok(text)
    }

    fn steps(&mut self) -> String {
        let (mut text, mut submission) = (String::new(), None);
        for (index, step) in self.replay.steps.iter().enumerate() {
            if submission.replace(step.submission) != Some(step.submission) {
                text += &format!("\n# Submission {}\n", step.submission);
            }
            let range = |span| self.range(&bytes_of(span), index);
            let mut lines = match &step.action {
                Action::Dispatch(launch) => self.dispatch(launch, index),
                Action::Copy(from, to) => vec![line("copy", range(from)), line("to", range(to))],
                Action::Fill(to, word) => {
                    vec![line("fill", format!("{word:#x}")), line("to", range(to))]
                }
                Action::Supply { to, label, .. } => {
                    let from = part_of(SUPPLIED, self.supplied_bytes, length(to));
                    self.supplied_bytes += length(to).next_multiple_of(SUPPLY_ALIGNMENT);
                    vec![
                        line("label", quoted(label)),
                        line("copy", from),
                        line("to", self.range(to, index)),
                    ]
                }
                Action::LeftOut { what, place } => {
                    text += &format!("\n# LEFT OUT: {place}, {}\n", printable(what));
                    continue;
                }
            };
            lines.extend(step.follows_barrier.then(|| line("barrier", true)));
            text += &section("[[step]]", lines);
        }
        text
    }

    fn dispatch(&mut self, launch: &Launch, index: usize) -> Vec<String> {
        let has_sets = launch.slots.iter().any(|slot| launch.block(slot).set != 0);
        let mut bindings = Vec::new();
        for slot in &launch.slots {
            let block = launch.block(slot);
            let is_its_own = |name: &&str| {
                let mut others =
                    (launch.kernel.reflection.blocks.iter()).filter(|it| it.slot != block.slot);
                others.all(|other| !module::names(other).contains(name))
            };
            let key = match (
                module::names(block).first().copied().filter(is_its_own),
                block.binding.unwrap_or(0),
            ) {
                (Some(name), _) => values::key(name),
                (None, number) if has_sets => format!("\"{}.{number}\"", block.set),
                (None, number) => number.to_string(),
            };
            bindings.push((
                key,
                match slot.span {
                    Some(span) => self.range(&bytes_of(&span), index),
                    None => {
                        let views = launch
                            .kernel
                            .reflection
                            .blocks
                            .iter()
                            .filter(|it| it.slot == block.slot);
                        let bytes = views.map(|it| it.bytes + 1).max().unwrap_or(1);
                        self.unused_bytes = self.unused_bytes.max(bytes.next_multiple_of(16));
                        quoted(UNUSED)
                    }
                },
            ));
        }
        let lines = [
            Some(line(
                "kernel",
                quoted(&self.kernel_names[&launch.kernel.recorded.id]),
            )),
            Some(line("groups", format!("{:?}", launch.groups))),
            launch
                .indirect
                .map(|span| line("indirect", self.range(&bytes_of(&span), index))),
            values::push_constants(launch),
        ];
        let bindings =
            (bindings.into_iter()).map(|(key, range)| line(&format!("bindings.{key}"), range));
        lines.into_iter().flatten().chain(bindings).collect()
    }

    /// By a name where it has one. Before a result is written, its bytes may hold anything.
    fn range(&self, bytes: &Bytes, step: usize) -> String {
        let buffer = self.buffers.holding(bytes);
        match self.parts.get(bytes) {
            Some((name, writer)) if step >= *writer => quoted(name),
            _ if *bytes == buffer.bytes => quoted(&buffer.name),
            _ => part_of(
                &buffer.name,
                (bytes.start - buffer.bytes.start) as u64,
                length(bytes),
            ),
        }
    }
}

fn part_of(buffer: &str, offset: u64, size: u64) -> String {
    format!("{{ buffer = \"{buffer}\", offset = {offset}, size = {size} }}")
}

fn write_supplied(replay: &Replay, action: &Action, out: &mut dyn io::Write) -> io::Result<()> {
    let Action::Supply { to, from, .. } = action else {
        return Ok(());
    };
    match from {
        Supplied::Recorded(image) => image.read(&replay.data, to, |chunk| out.write_all(chunk))?,
        Supplied::Inline(bytes) => out.write_all(bytes)?,
    }
    let padding = length(to).next_multiple_of(SUPPLY_ALIGNMENT) - length(to);
    out.write_all(&vec![0; padding as usize])
}
