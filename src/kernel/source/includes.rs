//! The files that a GLSL source includes, all read before it is compiled so that they can key the cache.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::file;

/// How deeply includes may nest, and how often one compilation may follow one.
const MAX_DEPTH: usize = 32;
const MAX_INCLUSIONS: usize = 1000;

/// A source, with all that any of its `#include` lines names, even under a false `#if`.
pub(super) struct Files {
    /// The source comes first.
    pub all: Vec<File>,
    /// What a file's `#include` of a name finds, or why it finds nothing.
    pub links: BTreeMap<(usize, String), Result<usize, String>>,
}

pub(super) struct File {
    /// As `#line` can spell it.
    pub name: String,
    pub path: Option<PathBuf>,
    pub text: String,
    /// The text with its comments blanked, line for line.
    pub code: String,
}

impl File {
    fn new(name: &str, path: Option<PathBuf>, text: String) -> Self {
        Self {
            name: name.replace(|it: char| it.is_control() || "\"\\".contains(it), "_"),
            code: without_comments(&text),
            path,
            text,
        }
    }

    /// What follows each `#word`, with the index of its line.
    pub fn directives(&self, word: &str) -> impl Iterator<Item = (usize, &str)> {
        self.code.lines().enumerate().filter_map(move |(at, line)| {
            let directive = line.trim_start().strip_prefix('#')?.trim_start();
            Some((at, directive.strip_prefix(word)?.trim()))
        })
    }
}

impl Files {
    pub fn gather(name: &str, path: Option<&Path>, text: String) -> Self {
        let mut files = Self {
            all: vec![File::new(name, path.map(Path::to_owned), text)],
            links: BTreeMap::new(),
        };
        let mut known = HashMap::from_iter(path.and_then(|it| Some((it.canonicalize().ok()?, 0))));
        let mut next = 0;
        while let Some(file) = files.all.get(next) {
            let named = file.directives("include").filter_map(|(_, rest)| {
                let mut parts = rest.strip_prefix(['"', '<'])?.split(['"', '>']);
                parts.next().map(str::to_owned)
            });
            for name in named.collect::<Vec<_>>() {
                let found = files.find(next, &name, &mut known);
                files.links.insert((next, name), found);
            }
            next += 1;
        }
        files
    }

    fn find(
        &mut self,
        including: usize,
        name: &str,
        known: &mut HashMap<PathBuf, usize>,
    ) -> Result<usize, String> {
        let folder = self.all[including].path.as_deref().and_then(Path::parent);
        let folder = folder.ok_or("a shader that is not in a file can include nothing")?;
        let path = folder.join(name.replace('\\', "/"));
        let refuse = |why| format!("cannot include {}: {why}", path.display());
        let identity = path.canonicalize().map_err(refuse)?;
        if let Some(&index) = known.get(&identity) {
            return Ok(index);
        }
        let bytes: usize = self.all.iter().map(|file| file.text.len()).sum();
        if self.all.len() > MAX_INCLUSIONS || bytes as u64 > file::MAX_TEXT_BYTES {
            return Err(too_much());
        }
        let text = file::read_text(&path, file::MAX_TEXT_BYTES).map_err(refuse)?;
        known.insert(identity, self.all.len());
        let name = path.to_string_lossy().into_owned();
        self.all.push(File::new(&name, Some(path), text));
        Ok(self.all.len() - 1)
    }
}

fn too_much() -> String {
    let limit = file::MAX_TEXT_BYTES >> 20;
    format!("a shader may include {MAX_INCLUSIONS} times, and {limit} MiB in all")
}

/// Answers the `#include` lines of one compilation.
pub(super) struct Inclusions<'a> {
    files: &'a Files,
    count: usize,
    /// Included so far, of those with `#pragma once`.
    spent: HashSet<usize>,
}

impl<'a> Inclusions<'a> {
    pub fn new(files: &'a Files) -> Self {
        Self {
            files,
            count: 0,
            spent: HashSet::new(),
        }
    }

    /// The name and the text that `#include "name"` stands for in the file `including`.
    pub fn include(
        &mut self,
        name: &str,
        including: &str,
        depth: usize,
    ) -> Result<(String, String), String> {
        let files = self.files;
        let including = files.all.iter().position(|file| file.name == including);
        self.count += 1;
        let index = match files.links.get(&(including.unwrap_or(0), name.into())) {
            _ if depth > MAX_DEPTH => Err(format!(
                "includes nest over {MAX_DEPTH} deep: does {name} include itself?"
            )),
            _ if self.count > MAX_INCLUSIONS => Err(too_much()),
            Some(found) => found.clone(),
            None => Err("an #include must be written out on one line".into()),
        }?;
        let file = &files.all[index];
        let is_once = file.directives("pragma").any(|(_, rest)| rest == "once");
        let is_spent = is_once && !self.spent.insert(index);
        // A last line with no end would swallow what glslang puts after it.
        let text = if is_spent { "" } else { &file.text };
        Ok((file.name.clone(), format!("{text}\n")))
    }
}

pub(super) fn without_comments(text: &str) -> String {
    let (mut code, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(['/', '"']) {
        code += &rest[..start];
        rest = &rest[start..];
        let after = |from: usize, end: &str| {
            (rest[from..].find(end)).map_or(rest.len(), |at| from + at + end.len())
        };
        let (length, is_comment) = match rest.as_bytes() {
            [b'/', b'/', ..] => (after(2, "\n"), true),
            [b'/', b'*', ..] => (after(2, "*/"), true),
            [b'"', ..] => (rest[1..].find(['"', '\n']).map_or(1, |at| at + 2), false),
            _ => (1, false),
        };
        let (span, tail) = rest.split_at(length);
        if is_comment {
            code.push(' ');
            code.extend(span.matches('\n'));
        } else {
            code += span;
        }
        rest = tail;
    }
    code + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_lines_and_quoted_names_stay() {
        let text = "a / b // \"ü\n/* x\n#version 1 */#include \"c//d\" /*/ e";
        assert_eq!(without_comments(text), "a / b  \n \n#include \"c//d\"  ");
    }
}
