//! The names of a job's buffers and parts, and the ranges of bytes that its steps take of them.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::buffer::{Buffer, Usage};
use super::declared::Declared;
use super::document::{Entry, Value};
use super::formula::Scope;
use crate::kernel::source::Block;
use crate::suggest;
use crate::tensor::MAX_BYTES_IN_PARTS;

const MAX_BUFFERS: usize = 10_000;
const WORD: usize = size_of::<u32>();

/// Bytes of one of the job's buffers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bytes {
    /// The buffer or the part that the job named.
    pub named: usize,
    /// The buffer that holds them.
    pub buffer: usize,
    pub range: Range<usize>,
}

impl Bytes {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.buffer == other.buffer
            && self.range.start.max(other.range.start) < self.range.end.min(other.range.end)
    }

    /// Whether they are all of what the job named.
    pub fn is_whole(&self, buffers: &[Buffer]) -> bool {
        self.range == buffers[self.named].whole(self.named).range
    }

    /// Such as `x`, or `x[256..1024]`.
    pub fn name(&self, buffers: &[Buffer]) -> String {
        match self.is_whole(buffers) {
            true => buffers[self.named].name.clone(),
            false => format!("{}[{:?}]", buffers[self.buffer].name, self.range),
        }
    }
}

/// A range as the file has it. Its numbers are worked out once the buffers have their lengths.
struct Mention {
    named: usize,
    /// None if the buffer went to its block by its name or its `binding`.
    entry: Option<Entry>,
    is_bound: bool,
}

/// A job's buffers and then its parts, with what its steps say of them.
pub struct Declarations<'a> {
    pub all: Vec<Declared<'a>>,
    pub usages: Vec<Usage>,
    by_name: HashMap<&'a str, usize>,
    by_lower_case: HashMap<String, usize>,
    by_binding: HashMap<(u32, u32), usize>,
    mentions: Vec<Mention>,
}

impl<'a> Declarations<'a> {
    pub fn new(root: &'a Entry) -> Result<Self, String> {
        let mut this = Self {
            all: Vec::new(),
            usages: Vec::new(),
            by_name: HashMap::new(),
            by_lower_case: HashMap::new(),
            by_binding: HashMap::new(),
            mentions: Vec::new(),
        };
        for kind in ["buffer", "part"] {
            if let Some(table) = root.tables(kind).get(MAX_BUFFERS) {
                return Err(table.refusal(format!("a job has at most {MAX_BUFFERS} {kind}s")));
            }
            root.tables(kind)
                .iter()
                .try_for_each(|table| this.declare(table))?;
        }
        Ok(this)
    }

    fn declare(&mut self, table: &'a Entry) -> Result<(), String> {
        let (mut new, index) = (Declared::new(table)?, self.all.len());
        if table.key == "part" {
            let missing = || {
                table.refusal(format!(
                    "{} needs the `buffer` that it is a part of",
                    new.name
                ))
            };
            let entry = table.get("buffer").ok_or_else(missing)?;
            let buffer = self.find(entry)?;
            if self.all[buffer].part_of.is_some() {
                return Err(entry.must_be("the name of a buffer, as a part has no parts"));
            }
            new.part_of = Some(buffer);
            self.all[buffer].has_outputs |= table.flag("scratch")? != Some(true);
            self.usages[buffer].is_in_parts = true;
        }
        if self.by_name.insert(new.name, index).is_some() {
            return Err(table.refusal(format!("two buffers are called {}", new.name)));
        }
        self.by_lower_case
            .entry(new.name.to_ascii_lowercase())
            .or_insert(index);
        if let Some(place) = new.place
            && let Some(old) = self.by_binding.insert(place, index)
        {
            let (old, binding) = (self.all[old].name, place.1);
            return Err(table.refusal(format!(
                "{old} and {} both have binding {binding}",
                new.name
            )));
        }
        self.all.push(new);
        self.usages.push(Usage::default());
        Ok(())
    }

    /// By its exact name.
    pub fn called(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// By its name in any letter case.
    pub fn called_like(&self, name: &str) -> Option<usize> {
        let name = name.trim();
        (self.called(name)).or_else(|| self.by_lower_case.get(&name.to_ascii_lowercase()).copied())
    }

    pub fn at_binding(&self, set: u32, binding: u32) -> Option<usize> {
        self.by_binding.get(&(set, binding)).copied()
    }

    fn find(&self, entry: &Entry) -> Result<usize, String> {
        let (name, known) = (entry.text()?, self.all.iter().map(|it| it.name));
        (self.called_like(name))
            .ok_or_else(|| entry.refusal(suggest::unknown("buffer", name.trim(), known)))
    }

    /// Takes note of a name, or of `{ buffer, offset, size }`, and gives the range its index.
    /// One that `is_bound` must begin at a whole word.
    pub fn range(&mut self, entry: &Entry, is_bound: bool) -> Result<usize, String> {
        let name = match &entry.value {
            Value::Text(_) => entry,
            Value::Table(_) => {
                entry.allow("a range", &["buffer", "offset", "size"])?;
                let missing = || entry.refusal("a range needs the name of its `buffer`");
                entry.get("buffer").ok_or_else(missing)?
            }
            _ => {
                return Err(entry.must_be("a buffer's name in quotes, or { buffer, offset, size }"));
            }
        };
        let named = self.find(name)?;
        self.usages[named].is_in_parts |= entry.get("offset").or(entry.get("size")).is_some();
        self.mentions.push(Mention {
            named,
            entry: Some(entry.clone()),
            is_bound,
        });
        Ok(self.mentions.len() - 1)
    }

    /// The same for all of a buffer that the step does not name.
    pub fn whole(&mut self, named: usize) -> usize {
        self.mentions.push(Mention {
            named,
            entry: None,
            is_bound: true,
        });
        self.mentions.len() - 1
    }

    /// What a range names, and then the buffer that holds it if that is a part.
    fn holders(&self, range: usize) -> impl Iterator<Item = usize> + use<> {
        let named = self.mentions[range].named;
        [named].into_iter().chain(self.all[named].part_of)
    }

    pub fn is_readonly(&self, range: usize) -> bool {
        self.holders(range).any(|it| self.all[it].is_readonly)
    }

    pub fn note(&mut self, range: usize, note: impl Fn(&mut Usage)) {
        for holder in self.holders(range) {
            self.usages[holder].is_bound = true;
            note(&mut self.usages[holder]);
        }
    }

    /// Notes that a shader's block views a range. One that `is_specialized` has no length yet.
    pub fn note_block(&mut self, range: usize, block: &Block, is_specialized: bool) {
        self.note(range, |usage| usage.add(block, is_specialized));
    }

    /// The ranges, which are still to be worked out, and all else.
    pub fn finish(self) -> (Mentions, Vec<Declared<'a>>, Vec<Usage>) {
        (Mentions(self.mentions), self.all, self.usages)
    }
}

/// Every range that a job's steps take, by index.
pub struct Mentions(Vec<Mention>);

impl Mentions {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().filter_map(|it| it.entry.as_ref())
    }

    /// Refuses a range that does not lie within its buffer.
    pub fn resolve(&self, buffers: &[Buffer], scope: &Scope) -> Result<Vec<Bytes>, String> {
        let resolve = |mention: &Mention| {
            let mut bytes = buffers[mention.named].whole(mention.named);
            let name = &buffers[mention.named].name;
            let refuse = |why: String| {
                Err(mention
                    .entry
                    .as_ref()
                    .map_or(why.clone(), |it| it.refusal(why)))
            };
            let count = |key| {
                let entry = mention.entry.as_ref().and_then(|it| it.get(key));
                entry
                    .map(|it| scope.count(it, MAX_BYTES_IN_PARTS))
                    .transpose()
            };
            let (length, offset) = (bytes.range.len(), count("offset")?.unwrap_or(0));
            let size = count("size")?.unwrap_or(length.saturating_sub(offset));
            if offset + size > length {
                return refuse(format!(
                    "{size} bytes at offset {offset} do not fit {name}, which has {length}"
                ));
            }
            bytes.range = bytes.range.start + offset..bytes.range.start + offset + size;
            match (mention.is_bound, bytes.range.start) {
                (true, _) if size == 0 && buffers[bytes.buffer].bound_bytes > 0 => refuse(format!(
                    "no bytes of {name} are bound, and a kernel needs at least one"
                )),
                (true, start) if !start.is_multiple_of(WORD) => refuse(format!(
                    "{name} is bound at byte {start}, which is not a multiple of {WORD}"
                )),
                (true, _) if size > u32::MAX as usize => refuse(format!(
                    "{size} bytes of {name} are bound at once, over the limit of 4 GiB: bind it in parts"
                )),
                _ => Ok(bytes),
            }
        };
        self.0.iter().map(resolve).collect()
    }
}

/// For each buffer, how many of its bytes lie in some range.
pub fn bytes_taken(ranges: &[Bytes], buffers: usize) -> Vec<usize> {
    let mut sorted = Vec::from_iter(ranges);
    sorted.sort_unstable_by_key(|it| it.range.start);
    let (mut taken, mut ends) = (vec![0; buffers], vec![0; buffers]);
    for Bytes { buffer, range, .. } in sorted {
        taken[*buffer] += range.end.saturating_sub(range.start.max(ends[*buffer]));
        ends[*buffer] = range.end.max(ends[*buffer]);
    }
    taken
}
