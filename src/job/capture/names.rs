//! Names for a job's kernels, buffers and parts.

use std::collections::{HashMap, HashSet};

const MAX_LETTERS: usize = 48;

/// Gives out names that are bare keys of TOML, and are distinct as files on any file system.
#[derive(Default)]
pub struct Names {
    taken: HashSet<String>,
    counts: HashMap<String, usize>,
}

impl Names {
    /// Like the first of the program's own names that has a letter, or else like `plain`.
    pub fn like<'a>(&mut self, own: impl IntoIterator<Item = &'a str>, plain: &str) -> String {
        let tidy = |name: &str| {
            let name = name.trim_start_matches(|it: char| !it.is_ascii_alphabetic());
            let words = name
                .split(|it: char| !it.is_ascii_alphanumeric())
                .filter(|word| !word.is_empty());
            String::from_iter(Vec::from_iter(words).join("_").chars().take(MAX_LETTERS))
        };
        let stem = (own.into_iter().map(tidy).find(|it| !it.is_empty())).unwrap_or(plain.into());
        let count = self.counts.entry(stem.clone()).or_default();
        loop {
            *count += 1;
            let name = if *count == 1 {
                stem.clone()
            } else {
                format!("{stem}_{count}")
            };
            if self.taken.insert(name.to_lowercase()) {
                return name;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_names_become_distinct_and_plain() {
        let mut names = Names::default();
        let given = ["../x \"y\"\n", "X_y", "x_y_2", "x_y", "数 12", ""]
            .map(|it| names.like([it], "buffer"));
        assert_eq!(
            given,
            ["x_y", "X_y_2", "x_y_2_2", "x_y_3", "buffer", "buffer_2"]
        );
    }
}
