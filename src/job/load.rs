//! From a job file to a job that is known to plan.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::buffer::{Buffer, Declared, Role, Settled};
use super::contents::Given;
use super::document::{Entry, Value};
use super::formula::Scope;
use super::overrides::{self, Overrides};
use super::reader::Reader;
use super::{Data, Expected, Job, Spec, names, source};
use crate::file;
use crate::kernel::source::describe_foreign;
use crate::ops::Finding;
use crate::tensor::{self, MAX_ELEMENTS};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_BUFFERS: usize = 64;

pub fn job(path: &Path, overrides: &Overrides) -> Result<Job, String> {
    let shown = path.display().to_string();
    let text = file::read_text(path, MAX_FILE_BYTES).map_err(|error| format!("{shown}: {error}"));
    let mut root = text
        .and_then(|text| Entry::parse(&shown, &text))
        .map_err(|why| {
            describe_foreign(path).map_or(why, |what| format!("{shown} is not a job file: {what}"))
        })?;
    let own = ["buffer", "step", "sizes", "flops", "allow"];
    root.allow("a job", &[&source::KEYS[..], &own].concat())?;
    let applied = overrides::apply(&mut root, &overrides.settings)?;
    let (root, folder) = (&root, path.parent().unwrap_or(Path::new("")));

    let mut declared = declare(root)?;
    let mut reader = Reader::new(folder, &declared, &applied.left_over);
    let mut steps = reader.steps(root)?;
    let sources = Vec::from_iter(steps.iter().flatten());
    names::check(root, &sources, &applied.left_over)?;
    let sizes_a_group = |setting: &Entry| {
        let mut modules = sources.iter().flat_map(|source| source.modules());
        modules.any(|module| module.sizes_the_group(&setting.key))
    };
    let changes_the_answer =
        applied.changes_the_answer || !applied.left_over.iter().all(sizes_a_group);
    let Reader {
        usages,
        axes,
        mut files,
        digest,
        ..
    } = reader;
    files.push(path.into());

    let keeps_expect =
        !changes_the_answer && overrides.inputs.is_empty() && overrides.sizes.is_empty();
    let options = ["input", "expect"].map(|key| Entry {
        origin: if key == "input" { "--in" } else { "--expect" }.into(),
        ..Entry::setting(key, "")
    });
    read_arrays(
        &mut declared,
        folder,
        (overrides, &options),
        keeps_expect,
        &mut files,
    )?;
    let sizes = sizes(root, &declared, overrides)?;
    let mut scope = scope(root, &sizes, &declared)?;

    let (mut buffers, mut data) = (Vec::new(), Data::default());
    for (declared, usage) in declared.into_iter().zip(&usages) {
        let (name, table) = (declared.name, declared.table);
        if !usage.is_bound {
            (data.notes).push(table.refusal(format!("no kernel binds the buffer {name}")));
        }
        if !keeps_expect && table.get("expect").is_some() && declared.expect.is_none() {
            data.notes.push(format!(
                "what the job expects of {name} is set aside, as the options change the work: \
                 --expect {name}=FILE gives another"
            ));
        }
        let Settled {
            buffer,
            start,
            expected,
            destination,
        } = declared.settle(usage, (&scope, folder), keeps_expect, &mut data.notes)?;
        scope.define(format!("len({name})"), buffer.shape.elements() as f64);
        data.inputs.extend(start);
        if buffer.role == Role::Output {
            (data.destinations).extend(destination.map(|file| (data.expected.len(), file)));
            data.expected.push(expected.map(Expected::Given));
        }
        buffers.push(buffer);
    }
    if data.expected.is_empty() {
        let why = (sources.iter().find_map(|source| source.images()))
            .unwrap_or("no kernel writes a buffer that is not scratch".into());
        return Err(root.refusal(format!("the job has no output: {why}")));
    }
    data.files = files;
    steps
        .iter_mut()
        .flatten()
        .for_each(|source| source.learn_roles(&buffers));

    let flops = root.get("flops").map(|entry| scope.count(entry, 1 << 62));
    let whole_path = path.canonicalize().unwrap_or_else(|_| path.into());
    let settings = overrides.settings.iter();
    let job = Job {
        spec: Arc::new(Spec {
            name: path.file_name().unwrap_or_default().display().to_string(),
            path: format!("{whole_path:?}"),
            edition: edition(digest, root, overrides),
            task: task(root, &buffers),
            sizes,
            settings: Vec::from_iter(settings.map(|it| (it.0.trim().into(), it.1.trim().into()))),
            flops: flops.transpose()?.unwrap_or(0) as u64,
            allowed: allowed(root)?,
            scope,
            buffers,
            steps,
            axes,
        }),
        data: Arc::new(data),
    };
    job.rehearse().map(|()| job)
}

fn allowed(root: &Entry) -> Result<Vec<String>, String> {
    let rule = |entry: &Entry| {
        let place = overrides::find(
            "rule that a job can allow",
            entry.text()?,
            &Finding::ALLOWABLE,
        );
        Ok(Finding::ALLOWABLE[place.map_err(|why| entry.refusal(why))?].to_owned())
    };
    let entries = root.get("allow").map_or(&[][..], Entry::items);
    entries.iter().map(rule).collect()
}

/// Comments and layout do not count.
fn edition(kernels: Sha256, root: &Entry, overrides: &Overrides) -> String {
    let all = kernels.chain_update(format!("{root}{:?}", overrides.settings));
    String::from_iter(all.finalize()[..8].iter().map(|byte| format!("{byte:02x}")))
}

/// A hash of the arrays and the parameters, in whatever order, and not of how they are computed.
fn task(root: &Entry, buffers: &[Buffer]) -> String {
    fn parameters(entry: &Entry, facts: &mut BTreeSet<String>) {
        if let Value::List(all) | Value::Table(all) = &entry.value {
            match overrides::SETTABLE.contains(&entry.key.as_str()) {
                true => facts.extend(all.iter().map(|it| format!("{}={it}", it.key))),
                false => all.iter().for_each(|it| parameters(it, facts)),
            }
        }
    }
    let mut facts = BTreeSet::new();
    parameters(root, &mut facts);
    let tables = root.get("buffer").map_or(&[][..], Entry::items);
    for (buffer, table) in buffers.iter().zip(tables) {
        let start = ["input", "random", "fill"].map(|key| table.get(key).map(Entry::to_string));
        let Buffer {
            name, dtype, shape, ..
        } = buffer;
        if buffer.role != Role::Scratch {
            facts.insert(format!("{name} {dtype} {shape} {start:?}"));
        }
    }
    let hash = Sha256::digest(Vec::from_iter(facts).join("\n"));
    String::from_iter(hash[..4].iter().map(|byte| format!("{byte:02x}")))
}

fn declare(root: &Entry) -> Result<Vec<Declared<'_>>, String> {
    let tables = root.get("buffer").map_or(&[][..], Entry::items);
    let mut all: Vec<Declared> = Vec::new();
    for table in tables {
        let new = Declared::new(table)?;
        let clash = |old: &Declared| match new.place.filter(|_| old.place == new.place) {
            _ if old.name == new.name => Some(format!("two buffers are called {}", new.name)),
            Some((_, binding)) => Some(format!(
                "{} and {} both have binding {binding}",
                old.name, new.name
            )),
            None => (all.len() == MAX_BUFFERS)
                .then(|| format!("a job has at most {MAX_BUFFERS} buffers")),
        };
        if let Some(clash) = all.iter().find_map(clash) {
            return Err(table.refusal(clash));
        }
        all.push(new);
    }
    Ok(all)
}

/// `options` stand for `--in` and `--expect` in messages.
fn read_arrays<'a>(
    declared: &mut [Declared<'a>],
    folder: &Path,
    (overrides, options): (&Overrides, &'a [Entry; 2]),
    keeps_expect: bool,
    files: &mut Vec<PathBuf>,
) -> Result<(), String> {
    let names = Vec::from_iter(declared.iter().map(|buffer| buffer.name));
    let inputs = overrides::assign("--in", "buffer", &overrides.inputs, &names)?;
    let expected = overrides::assign("--expect", "buffer", &overrides.expected, &names)?;
    let mut read = |option: &'a Entry, other: Option<&PathBuf>, own: Option<&'a Entry>| {
        let (entry, file) = match (other, own.map(|entry| (entry, &entry.value))) {
            (Some(file), _) => (option, Some(file.clone())),
            (_, Some((entry, Value::Text(file)))) => (entry, Some(folder.join(file))),
            (_, Some((entry, Value::List(_)))) => (entry, None),
            (_, Some((entry, _))) if entry.key == "input" => {
                return Err(entry.must_be("a file's name in quotes, or a list of numbers"));
            }
            _ => return Ok(None),
        };
        files.extend(file.as_deref().map(|file| tensor::file_of(file).into()));
        Given::read(entry, file.as_deref()).map(Some)
    };
    for ((buffer, input), expected) in declared.iter_mut().zip(inputs).zip(expected) {
        buffer.input = read(&options[0], input, buffer.table.get("input"))?;
        let own = buffer.table.get("expect").filter(|_| keeps_expect);
        buffer.expect = read(&options[1], expected, own)?;
    }
    Ok(())
}

/// Each from `--shape`, or else from the first input file that shows it, or else from the job.
fn sizes(
    root: &Entry,
    declared: &[Declared],
    overrides: &Overrides,
) -> Result<Vec<(String, usize)>, String> {
    let entries = root.get("sizes").map_or(Ok(&[][..]), Entry::entries)?;
    let names = Vec::from_iter(entries.iter().map(|entry| entry.key.as_str()));
    let given = overrides::assign(
        "--shape",
        "size of the job's [sizes]",
        &overrides.sizes,
        &names,
    )?;
    let shown = Vec::from_iter(declared.iter().flat_map(Declared::sizes_shown));
    let (mut sizes, mut scope) = (Vec::new(), Scope::default());
    for (entry, given) in entries.iter().zip(given) {
        let shown = shown.iter().find(|it| it.0 == entry.key).map(|it| it.1);
        let size =
            (given.copied().or(shown)).map_or_else(|| scope.count(entry, MAX_ELEMENTS), Ok)?;
        scope.define(&entry.key, size as f64);
        sizes.push((entry.key.clone(), size));
    }
    Ok(sizes)
}

/// What a shape can name: nothing that tuning varies.
fn scope(root: &Entry, sizes: &[(String, usize)], declared: &[Declared]) -> Result<Scope, String> {
    let mut scope = Scope::default();
    for (name, size) in sizes {
        scope.define(name, *size as f64);
    }
    for table in overrides::SETTABLE.iter().filter_map(|key| root.get(key)) {
        (table.entries()?.iter()).for_each(|entry| scope.define_if_plain(entry));
    }
    for buffer in declared {
        if let Some(given) = &buffer.input {
            scope.define(
                format!("len({})", buffer.name),
                given.shape().elements() as f64,
            );
        }
    }
    Ok(scope)
}
