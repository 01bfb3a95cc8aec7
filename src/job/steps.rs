//! Reads a job's `[[step]]` tables: dispatches, copies and fills, and where barriers may stand.

use std::collections::HashMap;

use super::buffer::Buffer;
use super::document::Entry;
use super::ranges::Bytes;
use super::reader::{MAX_CHOICES, Reader};
use super::source::{Action, KEYS, Step};
use crate::suggest;

const MAX_STEPS: usize = 100_000;
const MAX_CONFIGURATIONS: usize = 4096;
/// Three counts of work-groups.
pub const INDIRECT_BYTES: usize = size_of::<[u32; 3]>();

/// Whether barriers stand only where the job lists them.
pub fn has_listed_barriers(root: &Entry) -> Result<bool, String> {
    root.get("barriers")
        .map_or(Ok(false), |entry| match entry.text() {
            Ok("auto") => Ok(false),
            Ok("listed") => Ok(true),
            _ => Err(entry.must_be("\"auto\" or \"listed\"")),
        })
}

pub fn read(root: &Entry, reader: &mut Reader) -> Result<Vec<Step>, String> {
    let tables = root.get("kernel").map_or(Ok(&[][..]), Entry::entries)?;
    tables
        .iter()
        .try_for_each(|table| table.allow("a kernel", &KEYS))?;
    let kernels: HashMap<&str, &Entry> = tables.iter().map(|it| (&*it.key, it)).collect();
    let Some(list) = root.get("step") else {
        let action = Action::Dispatch(reader.rivals(&[root])?);
        let steps = vec![Step {
            action,
            takes_barrier: true,
            indirect: None,
        }];
        return check_choices(root, steps[0].choices(), reader).map(|()| steps);
    };
    if !(1..=MAX_STEPS).contains(&list.items().len()) {
        return Err(root.refusal(format!("a job has from 1 to {MAX_STEPS} steps")));
    }
    let (is_listed, mut steps, mut choices) = (has_listed_barriers(root)?, Vec::new(), 1);
    let keys = [
        &KEYS[..],
        &["kernel", "barrier", "indirect", "copy", "fill", "to"],
    ]
    .concat();
    for table in list.items() {
        table.allow("a step", &keys)?;
        if let Some(entry) = table.get("barrier").filter(|_| !is_listed) {
            return Err(entry.refusal(
                "barriers are placed where they are needed, unless the job says barriers = \"listed\"",
            ));
        }
        let action = match (
            ["copy", "fill", "to"].map(|key| table.get(key)),
            table.get("kernel"),
        ) {
            ([None, None, None], None) => Action::Dispatch(reader.rivals(&[root, table])?),
            ([None, None, None], Some(entry)) => {
                let name = entry.text()?;
                let unknown = || {
                    suggest::unknown("[kernel] of the job", name, tables.iter().map(|it| &it.key))
                };
                let kernel = kernels.get(name).ok_or_else(|| entry.refusal(unknown()))?;
                Action::Dispatch(reader.rivals(&[root, kernel, table])?)
            }
            _ => read_move(table, reader)?,
        };
        let indirect = table
            .get("indirect")
            .map(|it| reader.buffers.range(it, false))
            .transpose()?;
        indirect.inspect(|&range| reader.buffers.note(range, |_| {}));
        let takes_barrier = table.flag("barrier")?.unwrap_or(!is_listed) || steps.is_empty();
        choices *= steps
            .push_mut(Step {
                action,
                takes_barrier,
                indirect,
            })
            .choices();
        check_choices(root, choices, reader)?;
    }
    Ok(steps)
}

fn check_choices(root: &Entry, choices: usize, reader: &Reader) -> Result<(), String> {
    let lengths = reader.axes.iter().map(|axis| axis.list.items().len());
    if choices > MAX_CHOICES || lengths.fold(choices, usize::saturating_mul) > MAX_CONFIGURATIONS {
        return Err(root.refusal(format!(
            "a job has at most {MAX_CHOICES} choices of sources, and {MAX_CONFIGURATIONS} configurations"
        )));
    }
    Ok(())
}

fn read_move(table: &Entry, reader: &mut Reader) -> Result<Action, String> {
    table.allow(
        "a copy or a fill",
        &["copy", "fill", "to", "barrier", "label"],
    )?;
    let ((Some(what), None) | (None, Some(what)), Some(to)) =
        ((table.get("copy"), table.get("fill")), table.get("to"))
    else {
        return Err(
            table.refusal("a step that moves bytes takes `to`, and either `copy` or `fill`")
        );
    };
    let label = table
        .get("label")
        .map_or(Ok(&*what.key), Entry::text)?
        .to_owned();
    let to = reader.buffers.range(to, false)?;
    reader.buffers.note(to, |usage| usage.is_written = true);
    if what.key == "fill" {
        return Ok(Action::Fill {
            label,
            word: what.word()?,
            to,
        });
    }
    let from = reader.buffers.range(what, false)?;
    reader.buffers.note(from, |_| {});
    Ok(Action::Copy { label, from, to })
}

/// Gives each copy's target the length of its source, and refuses ranges that do not suit their steps.
pub fn fit_ranges(
    root: &Entry,
    steps: &[Step],
    buffers: &[Buffer],
    ranges: &mut [Bytes],
) -> Result<(), String> {
    for (step, table) in steps.iter().zip(root.tables("step")) {
        let refuse = |why: String| Err(table.refusal(why));
        let size_of = |key| table.get(key).and_then(|it| it.get("size"));
        match step.action {
            Action::Dispatch(_) => {}
            Action::Copy { from, to, .. } => {
                // A whole array is copied without the padding that kernels see after it.
                let (source, room) = (&ranges[from], ranges[to].range.len());
                let bytes = match (size_of("copy"), size_of("to")) {
                    (None, Some(_)) => room.min(source.range.len()),
                    (None, None) if source.is_whole(buffers) => {
                        buffers[source.named].array().bytes()
                    }
                    _ => source.range.len(),
                };
                if bytes > room || (size_of("to").is_some() && bytes != room) {
                    let name = ranges[to].name(buffers);
                    return refuse(format!(
                        "it copies {bytes} bytes to {name}, which has {room}"
                    ));
                }
                for range in [from, to] {
                    ranges[range].range.end = ranges[range].range.start + bytes;
                }
                if ranges[from].overlaps(&ranges[to]) {
                    let [from, to] = [from, to].map(|it| ranges[it].name(buffers));
                    return refuse(format!("it copies {from} to {to}, and the two overlap"));
                }
            }
            Action::Fill { to, .. } => {
                let (bytes, range) = (&ranges[to], &ranges[to].range);
                if !(range.start.is_multiple_of(4)
                    && (range.end.is_multiple_of(4) || size_of("to").is_none()))
                {
                    let name = bytes.name(buffers);
                    return refuse(format!(
                        "it fills {name}, whose offset and size must be multiples of 4"
                    ));
                }
            }
        }
        if let Some(counts) = step.indirect.map(|range| &mut ranges[range]) {
            if counts.range.len() < INDIRECT_BYTES {
                let name = counts.name(buffers);
                return refuse(format!(
                    "{name} is too short for three counts, which take {INDIRECT_BYTES} bytes"
                ));
            }
            counts.range.end = counts.range.start + INDIRECT_BYTES;
        }
    }
    Ok(())
}
