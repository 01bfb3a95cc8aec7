//! What the command line changes in a job.

use std::path::PathBuf;

use super::document::{Entry, Value};
use crate::suggest;

/// The tables whose entries `--set` can replace.
pub(super) const SETTABLE: [&str; 3] = ["params", "constants", "defines"];

/// Takes the place of what a job file says. A name may be in any letter case.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// Files that buffers start with.
    pub inputs: Vec<(String, PathBuf)>,
    /// Files that buffers should end with.
    pub expected: Vec<(String, PathBuf)>,
    /// Entries of `[sizes]`.
    pub sizes: Vec<(String, usize)>,
    /// Parameters, constants and defines.
    pub settings: Vec<(String, String)>,
    /// Buffers and parts that are outputs even if they are `scratch`. They are still not checked.
    pub saved: Vec<String>,
}

/// The place of a name among the known: the same, or else the same but for letter case.
pub(super) fn find(what: &str, name: &str, known: &[&str]) -> Result<usize, String> {
    let name = name.trim();
    let same = known.iter().position(|&it| it == name);
    (same.or_else(|| known.iter().position(|it| it.eq_ignore_ascii_case(name))))
        .ok_or_else(|| suggest::unknown(what, name, known))
}

/// For each known name, the value that an option gave it.
pub(super) fn assign<'a, T>(
    option: &str,
    what: &str,
    given: &'a [(String, T)],
    known: &[&str],
) -> Result<Vec<Option<&'a T>>, String> {
    let mut values = vec![None; known.len()];
    for (name, value) in given {
        let place = find(what, name, known).map_err(|why| format!("{option}: {why}"))?;
        if values[place].replace(value).is_some() {
            return Err(format!("{option}: the {what} `{name}` is given twice"));
        }
    }
    Ok(values)
}

/// Flattens the settable tables, wherever they are, and calls `visit` with each one's name and entries.
fn each_table(
    entry: &mut Entry,
    visit: &mut impl FnMut(&str, &mut Vec<Entry>),
) -> Result<(), String> {
    if SETTABLE.contains(&entry.key.as_str()) {
        let mut flat = entry.flattened()?;
        visit(&entry.key, &mut flat);
        entry.value = Value::Table(flat);
    } else {
        each_table_within(entry, visit)?;
    }
    Ok(())
}

fn each_table_within(
    entry: &mut Entry,
    visit: &mut impl FnMut(&str, &mut Vec<Entry>),
) -> Result<(), String> {
    let (Value::List(all) | Value::Table(all)) = &mut entry.value else {
        return Ok(());
    };
    for inner in all {
        // The keys of these three are the user's own names.
        match (inner.key.as_str(), &mut inner.value) {
            ("bindings" | "checksums", _) => {}
            ("kernel", Value::Table(kernels)) => {
                (kernels.iter_mut()).try_for_each(|it| each_table_within(it, visit))?;
            }
            _ => each_table(inner, visit)?,
        }
    }
    Ok(())
}

/// What came of `--set`.
#[derive(Default)]
pub(super) struct Applied {
    /// Those that the job has no entry for. A kernel may yet have the name.
    pub left_over: Vec<Entry>,
    /// Whether the answer may be another, as it is not for a tuning constant.
    pub changes_the_answer: bool,
}

/// Replaces every entry that a setting names.
pub(super) fn apply(job: &mut Entry, settings: &[(String, String)]) -> Result<Applied, String> {
    let mut keys = Vec::new();
    each_table(job, &mut |_, entries| {
        keys.extend(entries.iter().map(|entry| entry.key.clone()));
    })?;
    let keys = Vec::from_iter(keys.iter().map(String::as_str));
    let (mut applied, mut done) = (Applied::default(), Vec::new());
    for (name, text) in settings {
        let key = find("", name, &keys).map(|place| keys[place]).ok();
        let new = Entry::setting(key.unwrap_or(name.trim()), text);
        if done.contains(&new.key) {
            return Err(format!("--set: `{name}` is given twice"));
        }
        done.push(new.key.clone());
        each_table(job, &mut |table, entries| {
            for old in entries.iter_mut().filter(|old| old.key == new.key) {
                let is_axis = table != "params" && matches!(old.value, Value::List(_));
                let new = typed_like(new.clone(), old);
                applied.changes_the_answer |= !is_axis && new.to_string() != old.to_string();
                *old = new;
            }
        })?;
        applied.left_over.extend(key.is_none().then_some(new));
    }
    Ok(applied)
}

/// A code object's argument may take its type from its value, so `2` in place of `1.5` is a float.
fn typed_like(mut new: Entry, old: &Entry) -> Entry {
    if let (Value::Integer(whole), Value::Float(_)) = (&new.value, &old.value) {
        new.value = Value::Float(*whole as f64);
    }
    new
}
