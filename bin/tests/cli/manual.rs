//! The manual: its commands run, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{ROOT, User};

/// Marks a command that cannot run here. Only its options are checked.
const EXCUSE: &str = "# needs ";

/// The files that the pages take a reader to have.
const READERS_FILES: &str = "
rng = np.random.default_rng(0)
for name, shape in dict(a=(24, 24), b=(24, 24), x=(1, 3, 16, 16), w=(4, 3, 7, 7)).items():
    np.save(name, rng.standard_normal(shape, np.float32))
";

struct Page {
    path: PathBuf,
    text: String,
}

fn root() -> &'static Path {
    Path::new(ROOT)
}

fn pages() -> Vec<Page> {
    let docs = fs::read_dir(root().join("docs")).unwrap();
    docs.map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain([root().join("README.md")])
        .map(Page::read)
        .collect()
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        Self { path, text }
    }

    fn commands(&self) -> Vec<String> {
        let blocks = self.text.split("```").skip(1).step_by(2);
        let script: String = blocks.filter_map(|it| it.strip_prefix("sh\n")).collect();
        let script = script.replace("\\\n", " ");
        script.lines().map(str::to_owned).collect()
    }

    fn prose(&self) -> String {
        self.text.split("```").step_by(2).collect()
    }

    fn links(&self) -> Vec<String> {
        let prose: String = self.prose().split('`').step_by(2).collect();
        let targets = prose
            .split("](")
            .skip(1)
            .filter_map(|it| it.split_once(')'));
        targets
            .map(|it| it.0.to_owned())
            .filter(|target| !target.contains("://"))
            .collect()
    }

    fn has_anchor(&self, anchor: &str) -> bool {
        let slug = |heading: &str| {
            let title = heading.trim_start_matches('#').trim().to_lowercase();
            let is_kept = |it: &char| it.is_alphanumeric() || "-_ ".contains(*it);
            String::from_iter(title.chars().filter(is_kept)).replace(' ', "-")
        };
        let is_it = |line: &str| line.starts_with('#') && slug(line) == anchor;
        self.prose().lines().any(is_it)
    }
}

/// Runs a line of the manual, with few samples. Gives what it printed if it failed.
fn fault_of(user: &User, line: &str) -> Option<String> {
    let mut words = shlex::split(line).unwrap().split_off(1);
    let races = ["probe", "run", "tune", "explain"].contains(&words[0].as_str());
    if line.contains(EXCUSE) {
        // What follows `--` is another program's.
        let end = words.iter().position(|word| word == "--");
        words.insert(end.unwrap_or(words.len()), "--help".into());
    } else if races && !line.contains("--samples") && !line.contains("--warmup") {
        words.extend(["--samples=2".into(), "--warmup=0".into()]);
    }
    let output = user.command("").args(words).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    (!output.status.success()).then(|| format!("{line}\n{stderr}"))
}

#[test]
fn each_pages_commands_run_in_order() {
    let (mut faults, mut ran) = (Vec::new(), 0);
    for page in pages() {
        let mut commands = page.commands();
        commands.retain(|line| line.starts_with("gpuderby "));
        if commands.is_empty() {
            continue;
        }
        let user = User::new();
        user.numpy(&format!(
            "{READERS_FILES}import shutil; shutil.copytree({:?}, 'examples')",
            root().join("examples")
        ));
        ran += commands.iter().filter(|it| !it.contains(EXCUSE)).count();
        faults.extend(commands.iter().filter_map(|line| fault_of(&user, line)));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(ran >= 15, "only {ran} commands were found");
}

#[test]
fn the_scripts_examples_and_benchmarks_that_it_names_exist() {
    let exists = |folder: &str, name: &str| {
        ["", "pm4", "sim"].iter().any(|member| {
            let path = root().join(member).join(folder).join(name);
            path.is_dir() || path.with_extension("rs").exists()
        })
    };
    for line in pages().iter().flat_map(Page::commands) {
        let words: Vec<_> = [""]
            .into_iter()
            .chain(line.split([' ', '(', ')']))
            .collect();
        for pair in words.windows(2) {
            let is_there = match pair {
                ["--example", name] => exists("examples", name),
                ["--bench", name] => exists("benches", name),
                [_, script] if script.starts_with("scripts/") => root().join(script).exists(),
                _ => true,
            };
            assert!(is_there, "{line}");
        }
    }
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let (pages, mut dead) = (pages(), Vec::new());
    let readme = pages.last().unwrap();
    for page in &pages {
        for link in page.links() {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = match file {
                "" => page.path.clone(),
                _ => page.path.with_file_name(file),
            };
            if !target.exists() || !(anchor.is_empty() || Page::read(target).has_anchor(anchor)) {
                dead.push(format!("{}: {link}", page.path.display()));
            }
        }
        let name = page.path.strip_prefix(root()).unwrap().display();
        let is_listed = readme.text.contains(&format!("]({name}) |"));
        assert!(is_listed || page.path == readme.path, "{name}");
    }
    assert!(dead.is_empty(), "{dead:#?}");
}
