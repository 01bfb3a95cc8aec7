//! A user's own kernels as an operation. `docs/job-files.md` describes the job file.

mod audit;
mod buffer;
mod builds;
mod constants;
mod contents;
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
mod reader;
mod signature;
mod source;
mod space;
mod starter;
mod tolerance;
mod verdict;
mod views;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ops::RequestError;
use buffer::Buffer;
pub use constants::specialize;
use contents::Contents;
use formula::Scope;
pub use overrides::Overrides;
use source::Source;
use space::Axis;
pub use starter::starter;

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
    buffers: Vec<Buffer>,
    /// Each with its rival sources.
    steps: Vec<Vec<Source>>,
    axes: Vec<Axis>,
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
    /// What the default configuration computes.
    Witnessed(Contents),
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
}

impl PartialEq for Job {
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (&self.spec, &other.spec);
        let is_alike = || {
            (&a.path, &a.edition, &a.sizes, &a.buffers)
                == (&b.path, &b.edition, &b.sizes, &b.buffers)
        };
        Arc::ptr_eq(a, b) || is_alike()
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.spec.path).finish()
    }
}
