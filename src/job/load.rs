//! From a job file to a job that is known to plan.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::buffer::{Buffer, Role};
use super::contents::Given;
use super::declared::{Declared, Settled};
use super::document::{Entry, Value};
use super::formula::Scope;
use super::overrides::{self, Overrides};
use super::ranges::Declarations;
use super::reader::Reader;
use super::source::{Action, Step};
use super::{Data, Expected, Job, Spec, names, ranges, source, steps};
use crate::kernel::source::describe_foreign;
use crate::ops::Finding;
use crate::tensor::{self, MAX_ELEMENTS, Mapper};
use crate::{file, suggest};

const MAX_FILE_BYTES: u64 = 128 << 20;

pub fn job(path: &Path, overrides: &Overrides) -> Result<Job, String> {
    let shown = path.display().to_string();
    let text = file::read_text(path, MAX_FILE_BYTES).map_err(|error| format!("{shown}: {error}"));
    let mut root = text
        .and_then(|text| Entry::parse(&shown, &text))
        .map_err(|why| {
            describe_foreign(path).map_or(why, |what| format!("{shown} is not a job file: {what}"))
        })?;
    let own = [
        "buffer",
        "part",
        "kernel",
        "step",
        "sizes",
        "flops",
        "allow",
        "barriers",
        "checksums",
    ];
    root.allow("a job", &[&source::KEYS[..], &own].concat())?;
    let applied = overrides::apply(&mut root, &overrides.settings)?;
    let (root, folder) = (&root, path.parent().unwrap_or(Path::new("")));

    check_sums(root, folder)?;
    let mut buffers = Declarations::new(root)?;
    for name in &overrides.saved {
        if let Some(saved) = buffers.called_like(name) {
            buffers.all[saved].is_saved = true;
        }
    }
    let mut reader = Reader::new(folder, buffers, &applied.left_over);
    let mut steps = steps::read(root, &mut reader)?;
    let Reader {
        buffers,
        shaders,
        objects,
        axes,
        mut files,
        digest,
        ..
    } = reader;
    let (mentions, mut declared, usages) = buffers.finish();
    let sources = Vec::from_iter(steps.iter().flat_map(Step::rivals));
    names::check(root, &sources, &shaders, &applied.left_over)?;
    let sizes_a_group = |setting: &Entry| shaders.iter().any(|it| it.sizes_the_group(&setting.key));
    let changes_the_answer =
        applied.changes_the_answer || !applied.left_over.iter().all(sizes_a_group);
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
        if !usage.is_bound && declared.part_of.is_none() {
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
        } = declared.settle(
            usage,
            (&scope, folder, &buffers),
            keeps_expect,
            &mut data.notes,
        )?;
        scope.define(format!("len({name})"), buffer.shape.elements() as f64);
        scope.share();
        data.inputs.extend(start);
        if buffer.role == Role::Output {
            (data.destinations).extend(destination.map(|file| (data.expected.len(), file)));
            data.expected.push(expected.map(Expected::Given));
        }
        buffers.push(buffer);
    }
    if !buffers
        .iter()
        .any(|it| it.role == Role::Output && it.is_checked)
    {
        let why = (sources.iter().find_map(|source| source.images(&shaders)))
            .unwrap_or("no kernel writes a buffer that is not scratch".into());
        return Err(root.refusal(format!("the job has no output: {why}")));
    }
    files.sort_unstable();
    files.dedup();
    data.files = files;
    data.notes = suggest::first_few(data.notes);
    let mut ranges = mentions.resolve(&buffers, &scope)?;
    steps::fit_ranges(root, &steps, &buffers, &mut ranges)?;
    for step in &mut steps {
        if let Action::Dispatch(rivals) = &mut step.action {
            rivals
                .iter_mut()
                .for_each(|source| source.learn_roles(&buffers, &ranges));
        }
    }
    let mut in_layout = HashSet::new();
    let layout = ["buffer", "part"]
        .into_iter()
        .filter_map(|key| root.get(key));
    for entry in layout.chain(mentions.entries().filter(|it| it.text().is_err())) {
        entry.visit_names(&mut |name| _ = in_layout.insert(name.to_owned()));
    }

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
            inputs: (0..buffers.len())
                .filter(|&it| buffers[it].is_input)
                .collect(),
            taken: ranges::bytes_taken(&ranges, buffers.len()),
            buffers,
            ranges,
            shaders,
            objects,
            lists_barriers: steps::has_listed_barriers(root)?,
            steps,
            axes,
            in_layout,
            memo: Default::default(),
        }),
        params: Arc::default(),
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
    for (buffer, table) in buffers
        .iter()
        .zip(root.tables("buffer").iter().chain(root.tables("part")))
    {
        let start = ["input", "random", "fill"].map(|key| table.get(key).map(Entry::to_string));
        let Buffer {
            name, dtype, shape, ..
        } = buffer;
        if buffer.role != Role::Scratch && buffer.is_checked {
            facts.insert(format!("{name} {dtype} {shape} {start:?}"));
        }
    }
    let hash = Sha256::digest(Vec::from_iter(facts).join("\n"));
    String::from_iter(hash[..4].iter().map(|byte| format!("{byte:02x}")))
}

/// Refuses a file that is not the one that the job was made with.
fn check_sums(root: &Entry, folder: &Path) -> Result<(), String> {
    let sum_of = |path: &Path| {
        let (mut source, mut sum) = (
            BufReader::with_capacity(1 << 18, file::open(path)?),
            crc32fast::Hasher::new(),
        );
        while let piece @ [_, ..] = source.fill_buf()? {
            let length = piece.len();
            sum.update(piece);
            source.consume(length);
        }
        io::Result::Ok(sum.finalize())
    };
    for entry in root.get("checksums").map_or(Ok(&[][..]), Entry::entries)? {
        let (wanted, path) = (entry.word()?, folder.join(&entry.key));
        let refusal = |why: String| entry.refusal(format!("{}: {why}", path.display()));
        if sum_of(&path).map_err(|error| refusal(error.to_string()))? != wanted {
            return Err(refusal("it is damaged, as its checksum is not the job's. If you changed it yourself, delete this line".into()));
        }
    }
    Ok(())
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
    let mut mapper = Mapper::default();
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
        Given::read(entry, file.as_deref(), &mut mapper).map(Some)
    };
    for ((buffer, input), expected) in declared.iter_mut().zip(inputs).zip(expected) {
        if input.is_some() && buffer.part_of.is_some() {
            return Err(format!(
                "--in: {} is a part, and starts with the data of its buffer",
                buffer.name
            ));
        }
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
    scope.share();
    Ok(scope)
}
