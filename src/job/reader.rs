//! Reads the steps of a job, and compiles the rival sources of each.

use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use super::buffer::{Declared, Usage};
use super::builds::Builds;
use super::document::{Entry, Value};
use super::module::Module;
use super::overrides;
use super::source::{Code, KEYS, Levels, Source};
use super::space::{Axis, Tunable, combinations};
use crate::kernel::source as front_end;

const MAX_STEPS: usize = 256;
/// Each choice of sources enters every race on every path.
const MAX_CHOICES: usize = 32;
const MAX_CONFIGURATIONS: usize = 4096;
/// Each set of defines is compiled when the job is read.
const MAX_MODULES: usize = 256;

/// Reads sources, and gathers what they have in common.
pub struct Reader<'a> {
    folder: &'a Path,
    buffers: &'a [Declared<'a>],
    /// Settings that the job has no entry for.
    settings: &'a [Entry],
    pub usages: Vec<Usage>,
    pub axes: Vec<Axis>,
    pub files: Vec<PathBuf>,
    /// Of all the code.
    pub digest: Sha256,
}

impl<'a> Reader<'a> {
    pub fn new(folder: &'a Path, buffers: &'a [Declared<'a>], settings: &'a [Entry]) -> Self {
        Self {
            folder,
            buffers,
            settings,
            usages: vec![Usage::default(); buffers.len()],
            axes: Vec::new(),
            files: Vec::new(),
            digest: Sha256::new(),
        }
    }

    pub fn steps(&mut self, root: &Entry) -> Result<Vec<Vec<Source>>, String> {
        let mut steps = Vec::new();
        match root.get("step").map(Entry::items) {
            None => steps.push(self.rivals(&[root])?),
            Some(tables) if !(1..=MAX_STEPS).contains(&tables.len()) => {
                return Err(root.refusal(format!("a job has from 1 to {MAX_STEPS} steps")));
            }
            Some(tables) => {
                for table in tables {
                    table.allow("a step", &KEYS)?;
                    steps.push(self.rivals(&[root, table])?);
                }
            }
        }
        let choices = steps.iter().map(Vec::len).fold(1, usize::saturating_mul);
        let lengths = self.axes.iter().map(|axis| axis.list.items().len());
        if choices > MAX_CHOICES
            || lengths.fold(choices, usize::saturating_mul) > MAX_CONFIGURATIONS
        {
            return Err(root.refusal(format!(
                "a job has at most {MAX_CHOICES} choices of sources, and {MAX_CONFIGURATIONS} configurations"
            )));
        }
        Ok(steps)
    }

    fn rivals(&mut self, outer: &[&Entry]) -> Result<Vec<Source>, String> {
        let missing =
            || outer[outer.len() - 1].refusal("`source` is missing: it names the kernel's file");
        let list = Levels(outer).get("source").ok_or_else(missing)?;
        if !(1..=MAX_CHOICES).contains(&list.items().len()) {
            return Err(list.must_be(&format!("from 1 to {MAX_CHOICES} files")));
        }
        let mut rivals: Vec<Source> = Vec::new();
        for (number, item) in (1..).zip(list.items()) {
            let (mut levels, mut file) = (outer.to_vec(), item);
            if let Value::Table(_) = item.value {
                item.allow("a source", &KEYS)?;
                file = item
                    .get("source")
                    .ok_or_else(|| item.refusal("`source` is missing"))?;
                levels.push(item);
            }
            let mut source = self.source(file, Levels(&levels))?;
            if rivals.iter().any(|rival| rival.name == source.name) {
                source.name += &format!("#{number}");
            }
            rivals.push(source);
        }
        Ok(rivals)
    }

    fn source(&mut self, file: &Entry, levels: Levels) -> Result<Source, String> {
        let path = self.folder.join(file.text()?);
        let bytes = front_end::read(&path)
            .map_err(|error| file.refusal(format!("{}: {error}", path.display())))?;
        let mut source = Source {
            name: path.file_name().unwrap_or_default().display().to_string(),
            code: Code::Spirv(Vec::new()),
            defines: Vec::new(),
            constants: Vec::new(),
            params: levels.merged("params")?,
            grid: grid(file, levels)?,
            unchecked: false,
        };
        if let Some(label) = levels.get("label") {
            source.name = label.text()?.into();
        }
        for level in levels.0 {
            source.unchecked = level.flag("unchecked")?.unwrap_or(source.unchecked);
        }
        if Builds::are_in(&bytes) {
            self.digest.update(&bytes);
            let object = Builds::new(
                bytes,
                levels,
                &source.params,
                self.buffers,
                &mut self.usages,
            );
            let blame = |why| file.refusal(format!("{}: {why}", source.name));
            source.code = Code::Object(object.map_err(|error| error.placed(blame))?);
            self.files.push(path);
        } else {
            for define in levels.merged("defines")? {
                source
                    .defines
                    .push(self.tunable(define.key.clone(), define)?);
            }
            source.code = Code::Spirv(self.compile(&path, file, &source, levels)?);
        }

        source.params.extend(self.settings_for(&source, "params"));
        source.constants = self.constants(&source, levels)?;
        Ok(source)
    }

    /// The settings that the job has no entry for, and that a kernel takes.
    fn settings_for(&self, source: &Source, table: &str) -> Vec<Entry> {
        let names = source.names(table);
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let entry = |setting: &Entry| {
            let key = names[overrides::find("", &setting.key, &names).ok()?].into();
            Some(Entry {
                key,
                ..setting.clone()
            })
        };
        self.settings.iter().filter_map(entry).collect()
    }

    /// Those that a source's kernel or formulas use.
    fn constants(&mut self, source: &Source, levels: Levels) -> Result<Vec<Tunable>, String> {
        let mut constants = levels.merged("constants")?;
        constants.extend(self.settings_for(source, "constants"));
        // One constant may be given by its id and by its name.
        let module = source.modules().first();
        let name = |entry: &Entry| {
            module
                .and_then(|it| it.name_of(&entry.key))
                .unwrap_or(entry.key.clone())
        };
        let names = Vec::from_iter(constants.iter().map(name));
        let is_wanted = |name: &str| {
            source.modules().iter().any(|it| it.name_of(name).is_some())
                || levels.0.iter().any(|level| {
                    KEYS.iter()
                        .filter_map(|key| level.get(key))
                        .any(|it| it.mentions(name))
                })
        };
        let mut tunables = Vec::new();
        for (index, entry) in constants.into_iter().enumerate() {
            if !names[index + 1..].contains(&names[index]) && is_wanted(&entry.key) {
                tunables.push(self.tunable(names[index].clone(), entry)?);
            }
        }
        Ok(tunables)
    }

    fn tunable(&mut self, name: String, entry: Entry) -> Result<Tunable, String> {
        let is_nested = |item: &Entry| matches!(item.value, Value::List(_));
        if entry.items().is_empty() || entry.items().iter().any(is_nested) {
            return Err(entry.must_be("one value, or a list of values to tune over"));
        }
        let axis = (entry.items().len() > 1).then(|| {
            let known = self.axes.iter().position(|axis| axis.list == entry);
            known.unwrap_or_else(|| {
                let list = entry.clone();
                self.axes.push(Axis { name, list });
                self.axes.len() - 1
            })
        });
        Ok(Tunable { entry, axis })
    }

    fn compile(
        &mut self,
        path: &Path,
        file: &Entry,
        source: &Source,
        levels: Levels,
    ) -> Result<Vec<Module>, String> {
        let lengths = source
            .defines
            .iter()
            .map(|define| define.entry.items().len());
        if lengths.clone().fold(1, usize::saturating_mul) > MAX_MODULES {
            let why = format!(
                "the defines have over {MAX_MODULES} combinations: make some of them constants"
            );
            return Err(file.refusal(why));
        }
        let entry = levels.get("entry").map(Entry::text).transpose()?;
        let (bindings, mut modules) = (levels.merged("bindings")?, Vec::new());
        let options = |places: Vec<u32>| {
            let define = |(define, place): (&Tunable, u32)| {
                let value = &define.entry.items()[place as usize];
                let text = match value.value {
                    // So that `#if` can test it.
                    Value::Bool(flag) => u8::from(flag).to_string(),
                    _ => value.to_string(),
                };
                (define.entry.key.clone(), text)
            };
            front_end::Options {
                defines: source.defines.iter().zip(places).map(define).collect(),
                entry: entry.map(str::to_owned),
            }
        };
        let variants = Vec::from_iter(combinations(lengths).into_iter().map(options));
        let all = front_end::Source::load_each(path, &variants);
        for loaded in all.map_err(|error| error.to_string())? {
            let reflection = loaded.reflect(&Default::default());
            let reflection =
                reflection.map_err(|error| file.refusal(format!("{}: {error}", source.name)))?;
            self.digest.update(bytemuck::cast_slice(loaded.spirv()));
            self.files.extend_from_slice(loaded.files());
            let module = Module::new(
                loaded,
                reflection,
                &bindings,
                self.buffers,
                &mut self.usages,
            );
            let blame = |why| file.refusal(format!("{}: {why}", source.name));
            modules.push(module.map_err(|error| error.placed(blame))?);
        }
        Ok(modules)
    }
}

/// `threads` or `groups`, whichever is nearer to the source.
fn grid(file: &Entry, levels: Levels) -> Result<Entry, String> {
    for level in levels.0.iter().rev() {
        match (level.get("threads"), level.get("groups")) {
            (Some(_), Some(groups)) => {
                return Err(groups.refusal("give `threads` or `groups`, not both"));
            }
            (Some(entry), None) | (None, Some(entry)) => return Ok(entry.clone()),
            (None, None) => {}
        }
    }
    Err(file.refusal("`threads` is missing: it says how many invocations to launch"))
}
