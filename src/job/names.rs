//! Refuses what no kernel takes. It is most likely mistyped, and would otherwise be ignored.

use super::document::{Entry, Value};
use super::overrides::{self, SETTABLE};
use super::source::Source;
use crate::suggest;

const CODE_OBJECT_KEYS: [&str; 3] = ["workgroup", "shared", "args"];

/// The names by which the kernels take the entries of a table.
fn known(sources: &[&Source], table: &str) -> Vec<String> {
    let mut names = Vec::new();
    for name in sources.iter().flat_map(|source| source.names(table)) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// The job, its steps, and those of their sources that are tables.
fn levels(table: &Entry) -> Vec<&Entry> {
    let inner = ["step", "source"]
        .into_iter()
        .filter_map(|key| table.get(key));
    let inner = (inner.flat_map(Entry::items)).filter(|it| matches!(it.value, Value::Table(_)));
    [table].into_iter().chain(inner.flat_map(levels)).collect()
}

fn entries<'a>(root: &'a Entry, table: &str) -> Vec<&'a Entry> {
    let tables = levels(root)
        .into_iter()
        .filter_map(|level| level.get(table));
    tables
        .flat_map(|it| it.entries().unwrap_or_default())
        .collect()
}

/// `settings` are those that the job has no entry for.
pub fn check(root: &Entry, sources: &[&Source], settings: &[Entry]) -> Result<(), String> {
    for (table, what) in [
        ("params", "parameter of a kernel"),
        ("constants", "constant of a kernel"),
        ("bindings", "block of a shader"),
    ] {
        let names = known(sources, table);
        let is_in_a_formula = |key| table != "bindings" && root.mentions(key);
        for entry in entries(root, table) {
            if !(names.contains(&entry.key) || is_in_a_formula(&entry.key)) {
                return Err(entry.refusal(suggest::unknown(what, &entry.key, &names)));
            }
        }
    }
    if !sources.iter().any(|source| source.is_object()) {
        let given = |level: &&Entry| {
            CODE_OBJECT_KEYS
                .iter()
                .find_map(|key| level.get(key))
                .cloned()
        };
        if let Some(entry) = levels(root).iter().find_map(given) {
            let key = &entry.key;
            return Err(entry.refusal(format!(
                "`{key}` is for a code object: a shader declares its own"
            )));
        }
    }

    let mut settable = Vec::new();
    for table in SETTABLE {
        let given = entries(root, table).into_iter().map(|it| it.key.clone());
        settable.extend(known(sources, table).into_iter().chain(given));
    }
    let mut settable = Vec::from_iter(settable.iter().map(String::as_str));
    settable.sort_unstable();
    settable.dedup();
    for setting in settings {
        let is_size = (root.get("sizes")).is_some_and(|sizes| sizes.get(&setting.key).is_some());
        let hint = if is_size { "; --shape sets a size" } else { "" };
        overrides::find("parameter, constant or define", &setting.key, &settable)
            .map_err(|why| setting.refusal(why + hint))?;
    }
    Ok(())
}
