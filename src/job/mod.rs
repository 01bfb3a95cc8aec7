//! A user's own kernels as an operation. `docs/job-files.md` describes the job file.

mod audit;
mod buffer;
mod builds;
pub mod capture;
mod constants;
mod contents;
mod declared;
mod document;
mod formula;
mod launch;
mod load;
mod module;
mod names;
mod number;
mod object;
mod op;
mod overrides;
mod params;
mod plan;
mod ranges;
mod reader;
mod signature;
mod source;
mod space;
mod starter;
mod steps;
mod stepwise;
mod tolerance;
mod verdict;
mod views;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ops::RequestError;
use crate::tensor::FileRange;
use buffer::{Buffer, Role};
pub use constants::specialize;
use contents::Contents;
use formula::Scope;
use launch::Memo;
use module::Compiled;
pub use overrides::Overrides;
use ranges::Bytes;
use source::Step;
use space::Axis;
pub use starter::starter;
pub(crate) use stepwise::StepOutputs;

/// Your own kernels, as a job file describes them. Cloning one is cheap.
///
/// Its inputs are the buffers that start with data, and its outputs are those that a kernel writes,
/// each in the order of the file. A buffer that is updated in place is among both.
///
/// Paths are raced and checked on the file's own data. The first call is checked against another path too,
/// if an independent one is there.
///
/// ```no_run
/// let job = gpuderby::Job::open("scale.toml")?;
/// let (x, mut y) = (vec![2.0f32; 100_000], vec![0.0f32; 100_000]);
/// gpuderby::Runtime::open()?.run(&job, &[&x], &mut y)?;
/// # Ok::<(), gpuderby::Error>(())
/// ```
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    spec: Arc<Spec>,
    /// Parameters that replace the file's, each with the bits of an `f64`.
    params: Arc<[(String, u64)]>,
    /// A worker has no use for it.
    #[serde(skip)]
    data: Arc<Data>,
}

/// All that a plan is made from.
#[derive(Serialize, Deserialize)]
struct Spec {
    /// The file's name.
    name: String,
    /// Its whole path.
    path: String,
    /// Changes with the file, its kernels and `--set`.
    edition: String,
    /// Changes with the arrays and the parameters, and not with the kernels.
    task: String,
    sizes: Vec<(String, usize)>,
    /// What `--set` gave.
    settings: Vec<(String, String)>,
    flops: u64,
    /// What `allow` lists.
    allowed: Vec<String>,
    scope: Scope,
    /// The buffers, and then the parts.
    buffers: Vec<Buffer>,
    /// Which of them start with data.
    inputs: Vec<usize>,
    /// For each, how many of its bytes the steps take.
    taken: Vec<usize>,
    ranges: Vec<Bytes>,
    shaders: Vec<Compiled>,
    /// The bytes of each code object.
    objects: Vec<Arc<[u8]>>,
    steps: Vec<Step>,
    /// Whether barriers stand only where it lists them.
    lists_barriers: bool,
    axes: Vec<Axis>,
    /// The names in the formulas of its buffers and ranges, which cannot change once it is read.
    in_layout: HashSet<String>,
    #[serde(skip)]
    memo: Memo,
}

#[derive(Clone, Default)]
struct Data {
    /// For each input.
    inputs: Vec<Contents>,
    /// For each output.
    expected: Vec<Option<Expected>>,
    /// The outputs that have a file to go to, by position.
    destinations: Vec<(usize, PathBuf)>,
    /// Every file that was read.
    files: Vec<PathBuf>,
    notes: Vec<String>,
    /// The job as its file has it, if this one runs on other inputs.
    example: Option<Job>,
}

/// What an output is held against.
#[derive(Clone)]
enum Expected {
    /// What the user expects.
    Given(Contents),
    /// What some run has computed, and the words for that run.
    Witnessed(Contents, &'static str),
}

#[doc(hidden)]
impl Job {
    /// Whether a command's WORK names a job file.
    pub fn is_named_by(work: &Path) -> bool {
        (work.extension()).is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    }

    /// Reads a job file with all that it names, and compiles its sources.
    pub fn load(path: &Path, overrides: &Overrides) -> Result<Self, RequestError> {
        load::job(path, overrides).map_err(RequestError)
    }

    /// What its user should know about how it was read.
    pub fn notes(&self) -> &[String] {
        &self.data.notes
    }

    /// The outputs that it names a file for, by position.
    pub fn destinations(&self) -> &[(usize, PathBuf)] {
        &self.data.destinations
    }

    /// The files that it was read from.
    pub fn files(&self) -> &[PathBuf] {
        &self.data.files
    }

    /// How many barriers it lists between its steps, if they may stand nowhere else.
    pub fn listed_barriers(&self) -> Option<usize> {
        let listed = self.spec.steps[1..].iter().filter(|it| it.takes_barrier);
        self.spec.lists_barriers.then(|| listed.count())
    }

    /// The bytes of its buffers that the host holds copies of, and of the others. The host copies the
    /// outputs, and the inputs that are not mapped from files.
    pub fn data_bytes(&self) -> (u64, u64) {
        let is_copied = |it: &Buffer| it.role == Role::Output || (it.is_input && it.file.is_none());
        let bytes = |copied| {
            let those = self
                .spec
                .buffers
                .iter()
                .filter(|it| is_copied(it) == copied);
            those
                .filter(|it| copied || it.part_of.is_none())
                .map(|it| it.bound_bytes as u64)
                .sum()
        };
        (bytes(true), bytes(false))
    }

    /// Refuses it if a file that it has mapped has been written over since.
    pub fn check_files(&self) -> Result<(), String> {
        let expected = self
            .data
            .expected
            .iter()
            .flatten()
            .map(|(Expected::Given(it) | Expected::Witnessed(it, _))| it);
        let mut files = self
            .data
            .inputs
            .iter()
            .chain(expected)
            .filter_map(Contents::file);
        match files.find(FileRange::is_overwritten) {
            Some(file) => Err(format!(
                "{} has changed since the job was opened: open it again",
                file.path().display()
            )),
            None => self.data.example.as_ref().map_or(Ok(()), Self::check_files),
        }
    }
}

impl PartialEq for Job {
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (&self.spec, &other.spec);
        let is_alike = || {
            (&a.path, &a.edition, &a.sizes, &a.buffers)
                == (&b.path, &b.edition, &b.sizes, &b.buffers)
        };
        self.params == other.params && (Arc::ptr_eq(a, b) || is_alike())
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.spec.path).finish()
    }
}
