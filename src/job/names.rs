//! Refuses what no kernel takes. It is most likely mistyped, and would otherwise be ignored.

use std::collections::HashSet;

use super::document::{Entry, Value};
use super::module::Compiled;
use super::overrides::{self, SETTABLE};
use super::source::Source;
use crate::suggest;

const CODE_OBJECT_KEYS: [&str; 3] = ["workgroup", "shared", "args"];

/// The names by which the kernels take the entries of a table, each once, and the same as a set.
fn known(sources: &[&Source], shaders: &[Compiled], table: &str) -> (Vec<String>, HashSet<String>) {
    let (mut names, mut set) = (Vec::new(), HashSet::new());
    for name in sources.iter().flat_map(|it| it.names(shaders, table)) {
        if !set.contains(&name) {
            set.insert(names.push_mut(name).clone());
        }
    }
    (names, set)
}

/// The job, the kernels that its steps name, its steps, and those of their sources that are tables.
fn levels(root: &Entry) -> Vec<&Entry> {
    let steps = root.tables("step");
    let named = steps
        .iter()
        .filter_map(|step| step.get("kernel")?.text().ok());
    let named: HashSet<&str> = named.collect();
    let kernels = root
        .get("kernel")
        .and_then(|it| it.entries().ok())
        .unwrap_or_default();
    let kernels = kernels.iter().filter(|it| named.contains(it.key.as_str()));
    let tables = [root].into_iter().chain(kernels).chain(steps);
    let all = tables.flat_map(|table| [table].into_iter().chain(table.tables("source")));
    all.filter(|it| matches!(it.value, Value::Table(_)))
        .collect()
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
pub fn check(
    root: &Entry,
    sources: &[&Source],
    shaders: &[Compiled],
    settings: &[Entry],
) -> Result<(), String> {
    let mut in_formulas = HashSet::new();
    root.visit_names(&mut |name| _ = in_formulas.insert(name));
    for (table, what) in [
        ("params", "parameter of a kernel"),
        ("constants", "constant of a kernel"),
        ("bindings", "block of a shader"),
    ] {
        let (names, set) = known(sources, shaders, table);
        let is_in_a_formula = |key: &str| table != "bindings" && in_formulas.contains(key);
        for entry in entries(root, table) {
            if !(set.contains(&entry.key) || is_in_a_formula(&entry.key)) {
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
    for table in SETTABLE.into_iter().filter(|_| !settings.is_empty()) {
        let given = entries(root, table).into_iter().map(|it| it.key.clone());
        settable.extend(known(sources, shaders, table).0.into_iter().chain(given));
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
