//! The results that a word on the command line names.

use std::collections::BTreeSet;

use crate::path::PathKind;
use crate::store::{CandidateRecord, RaceRecord};

/// A candidate, and the race that it was in.
pub(super) type Entry<'a> = (&'a RaceRecord, &'a CandidateRecord);

/// In the order in which a bare word is tried. Only a driver is matched by a part of its name,
/// which must start a word.
const KINDS: [&str; 4] = ["run", "label", "host", "driver"];

/// One of the two things that are compared.
pub struct Side<'a> {
    /// Such as `label:before`.
    pub name: String,
    /// The oldest first.
    pub(super) entries: Vec<Entry<'a>>,
}

impl<'a> Side<'a> {
    /// Finds a run, a label, a host or a driver among races that have the oldest first. The word may
    /// say which, as in `label:before`.
    pub fn find(races: &'a [RaceRecord], word: &str) -> Result<Self, String> {
        let (kinds, value) = match word.split_once(':') {
            Some((kind, value)) if KINDS.contains(&kind) => (vec![kind], value),
            _ => (KINDS.into(), word),
        };
        let mut found = Vec::from_iter(
            kinds
                .iter()
                .map(|kind| (*kind, entries(races, kind, value))),
        );
        found.retain(|(_, entries)| !entries.is_empty());
        // A whole name is better evidence than a part of one, and a beginning of an id is no id.
        let is_whole = |(kind, entries): &(&str, Vec<Entry>)| match *kind {
            "run" => value == "last" || entries[0].0.origin.run_id == value,
            kind => kind != "driver",
        };
        if found.iter().any(is_whole) {
            found.retain(is_whole);
        }
        let names = Vec::from_iter(found.iter().map(|(kind, _)| format!("{kind}:{value}")));
        let Some((kind, entries)) = found.pop() else {
            return Err(format!(
                "no race has {value:?} as its {}: see `gpuderby results list`",
                kinds.join(" or ")
            ));
        };
        let runs = BTreeSet::from_iter(entries.iter().map(|it| &it.0.origin.run_id)).len();
        match &names[..] {
            [_] if kind == "run" && runs > 1 => Err(format!("{runs} runs begin with {value:?}")),
            [name] => Ok(Self {
                name: name.clone(),
                entries,
            }),
            _ => Err(format!(
                "{value:?} could be {}: say which",
                names.join(" or ")
            )),
        }
    }

    /// Keeps these paths only, unless there are none.
    pub fn on(mut self, paths: &[PathKind]) -> Result<Self, String> {
        (self.entries).retain(|it| paths.is_empty() || paths.contains(&it.1.path));
        if self.entries.is_empty() {
            let paths = Vec::from_iter(paths.iter().map(|path| path.name()));
            return Err(format!(
                "{} has nothing on {}",
                self.name,
                paths.join(" or ")
            ));
        }
        Ok(self)
    }
}

fn starts_a_word(part: &str, name: &str) -> bool {
    (name.match_indices(part)).any(|(at, _)| !name[..at].ends_with(char::is_alphanumeric))
}

fn entries<'a>(races: &'a [RaceRecord], kind: &str, value: &str) -> Vec<Entry<'a>> {
    let last = races.last().map(|race| race.origin.run_id.as_str());
    let is_an_id = races.iter().any(|race| race.origin.run_id == value);
    let part = value.to_lowercase();
    let matches = |(RaceRecord { origin, .. }, candidate): &Entry| match kind {
        "run" if value == "last" => Some(origin.run_id.as_str()) == last,
        "run" if is_an_id => origin.run_id == value,
        "run" => origin.run_id.starts_with(value),
        "label" => origin.label.as_deref() == Some(value),
        "host" => origin.host == value || origin.host_id == value,
        _ => (candidate.identity.iter()).any(|it| starts_a_word(&part, &it.driver.to_lowercase())),
    };
    let all = (races.iter()).flat_map(|race| race.candidates.iter().map(move |it| (race, it)));
    all.filter(|_| !value.is_empty()).filter(matches).collect()
}
