//! Reads and compiles the rival sources of a job's steps.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::builds::{Builds, Unbundled};
use super::document::{Entry, Value};
use super::module::{Compiled, Slot};
use super::overrides;
use super::ranges::Declarations;
use super::source::{Code, KEYS, Levels, Source};
use super::space::{Axis, Tunable, combinations};
use crate::kernel::source as front_end;

/// Each choice of sources enters every race on every path.
pub const MAX_CHOICES: usize = 32;
/// Each set of defines is compiled when the job is read.
const MAX_MODULES: usize = 256;

/// Reads sources, and gathers what they have in common.
pub struct Reader<'a> {
    folder: &'a Path,
    pub buffers: Declarations<'a>,
    /// Settings that the job has no entry for.
    settings: &'a [Entry],
    pub shaders: Vec<Compiled>,
    pub objects: Vec<Arc<[u8]>>,
    pub axes: Vec<Axis>,
    pub files: Vec<PathBuf>,
    /// Of all the code. A file counts for each step that names it, since stored editions were made so.
    pub digest: Sha256,
    /// Each file that has been read. One of code objects has the index of its first.
    read: HashMap<PathBuf, Option<(usize, Rc<Unbundled>)>>,
    /// The bytes of those that hold code objects.
    object_files: HashMap<PathBuf, Vec<u8>>,
    /// The shaders that a file gave, by its entry point and its defines.
    compiled: HashMap<(PathBuf, String), std::ops::Range<usize>>,
}

impl<'a> Reader<'a> {
    pub fn new(folder: &'a Path, buffers: Declarations<'a>, settings: &'a [Entry]) -> Self {
        Self {
            folder,
            buffers,
            settings,
            shaders: Vec::new(),
            objects: Vec::new(),
            axes: Vec::new(),
            files: Vec::new(),
            digest: Sha256::new(),
            read: HashMap::new(),
            object_files: HashMap::new(),
            compiled: HashMap::new(),
        }
    }

    /// The sources of a step, given the tables that speak of it.
    pub fn rivals(&mut self, outer: &[&Entry]) -> Result<Vec<Source>, String> {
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

    /// The code objects of a kernel's file, unless it is a shader.
    fn objects_in(
        &mut self,
        path: &Path,
        file: &Entry,
    ) -> Result<Option<(usize, Rc<Unbundled>)>, String> {
        if let Some(known) = self.read.get(path) {
            return Ok(known.clone());
        }
        let bytes = front_end::read(path)
            .map_err(|error| file.refusal(format!("{}: {error}", path.display())))?;
        let mut objects = None;
        if Builds::are_in(&bytes) {
            self.digest.update(&bytes);
            self.object_files.insert(path.into(), bytes.clone());
            let name = path.file_name().unwrap_or_default().display();
            let all =
                Unbundled::new(bytes).map_err(|why| file.refusal(format!("{name}: {why}")))?;
            let (_, all) = objects.insert((self.objects.len(), Rc::new(all)));
            self.objects
                .extend(all.objects.iter().map(|it| it.0[..].into()));
            self.files.push(path.into());
        }
        self.read.insert(path.into(), objects.clone());
        Ok(objects)
    }

    fn source(&mut self, file: &Entry, levels: Levels) -> Result<Source, String> {
        let path = self.folder.join(file.text()?);
        if let Some(bytes) = self
            .object_files
            .get(&path)
            .filter(|_| !levels.share_a_kernel())
        {
            self.digest.update(bytes);
        }
        let objects = self.objects_in(&path, file)?;
        let words = |list: &Entry| list.items().iter().map(Entry::word).collect();
        let mut source = Source {
            name: path.file_name().unwrap_or_default().display().to_string(),
            kernel: None,
            push_constants: levels.get("push_constants").map(words).transpose()?,
            code: Code::Spirv(Vec::new()),
            defines: Vec::new(),
            constants: Vec::new(),
            params: levels.merged("params")?,
            grid: grid(file, levels)?,
            unchecked: false,
            subgroup_size: (levels.get("subgroup_size").map(Entry::subgroup_size)).transpose()?,
        };
        // The job's table of kernels has the same key as a step's choice among them.
        let kernel = levels.get("kernel").and_then(|it| it.text().ok());
        if let Some(kernel) = kernel.filter(|_| {
            levels.get("source").is_some_and(|it| it.items().len() == 1)
                && levels.0.last().is_some_and(|it| it.key == "step")
        }) {
            (source.name, source.kernel) = (kernel.into(), Some(kernel.into()));
        }
        if let Some(label) = levels.get("label") {
            source.name = label.text()?.into();
        }
        for level in levels.0 {
            source.unchecked = level.flag("unchecked")?.unwrap_or(source.unchecked);
        }
        if let Some((first, objects)) = objects {
            if let Some(entry) = levels.get("push_constants") {
                return Err(
                    entry.refusal("`push_constants` is for a shader: a code object takes `args`")
                );
            }
            let object = Builds::new((first, &objects), levels, &source.params, &mut self.buffers);
            let blame = |why| file.refusal(format!("{}: {why}", source.name));
            source.code = Code::Object(object.map_err(|error| error.placed(blame))?);
        } else {
            for define in levels.merged("defines")? {
                source
                    .defines
                    .push(self.tunable(define.key.clone(), define)?);
            }
            source.code = Code::Spirv(self.bind(path, file, &source, levels)?);
        }

        source.params.extend(self.settings_for(&source, "params"));
        source.constants = self.constants(&source, levels)?;
        Ok(source)
    }

    /// The settings that the job has no entry for, and that a kernel takes.
    fn settings_for(&self, source: &Source, table: &str) -> Vec<Entry> {
        if self.settings.is_empty() {
            return Vec::new();
        }
        let names = source.names(&self.shaders, table);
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
        let module = source.modules(&self.shaders).next();
        let name = |entry: &Entry| {
            module
                .and_then(|it| it.compiled.name_of(&entry.key))
                .unwrap_or(entry.key.clone())
        };
        let names = Vec::from_iter(constants.iter().map(name));
        let is_wanted = |name: &str| {
            source
                .modules(&self.shaders)
                .any(|it| it.compiled.name_of(name).is_some())
                || levels.0.iter().any(|level| {
                    KEYS.iter()
                        .filter_map(|key| level.get(key))
                        .any(|it| it.mentions(name))
                })
        };
        let is_kept = |(index, entry): &(usize, Entry)| {
            !names[index + 1..].contains(&names[*index]) && is_wanted(&entry.key)
        };
        let kept = Vec::from_iter(constants.into_iter().enumerate().filter(is_kept));
        (kept
            .into_iter()
            .map(|(index, entry)| self.tunable(names[index].clone(), entry)))
        .collect()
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

    /// Each of a source's shaders with its bindings. A file is compiled once for all steps that take it alike.
    fn bind(
        &mut self,
        path: PathBuf,
        file: &Entry,
        source: &Source,
        levels: Levels,
    ) -> Result<Vec<(usize, Vec<Slot>)>, String> {
        let entry = levels.get("entry").map(Entry::text).transpose()?;
        let defines = source
            .defines
            .iter()
            .map(|it| (&it.entry.key, it.entry.to_string()));
        let key = (path, format!("{entry:?} {:?}", Vec::from_iter(defines)));
        if !self.compiled.contains_key(&key) {
            let first = self.shaders.len();
            self.compile(&key.0, file, source, entry)?;
            self.compiled.insert(key.clone(), first..self.shaders.len());
        } else if !levels.share_a_kernel() {
            for shader in &self.shaders[self.compiled[&key].clone()] {
                self.digest.update(bytemuck::cast_slice(&shader.words));
            }
        }
        let bindings = levels.merged("bindings")?;
        let bind = |shader: usize| {
            let slots = self.shaders[shader].bind(&bindings, &mut self.buffers);
            let blame = |why| file.refusal(format!("{}: {why}", source.name));
            Ok((shader, slots.map_err(|error| error.placed(blame))?))
        };
        self.compiled[&key].clone().map(bind).collect()
    }

    fn compile(
        &mut self,
        path: &Path,
        file: &Entry,
        source: &Source,
        entry: Option<&str>,
    ) -> Result<(), String> {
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
            self.shaders.push(Compiled::new(loaded, reflection));
        }
        Ok(())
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
