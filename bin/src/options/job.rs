//! A job file as the work, with the options that override it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gpuderby::exec::capacity;
use gpuderby::job::{Job, Overrides};
use gpuderby::work::Operation;

use super::WorkOptions;
use super::work::named_file;
use crate::failure::Failure;
use crate::output::protect_inputs;
use crate::{console, sweep};

impl WorkOptions {
    /// The job at each of some sizes.
    pub(super) fn jobs(
        &self,
        file: &Path,
        shapes: Vec<sweep::Shape>,
    ) -> Result<Vec<Operation>, Failure> {
        if self.dtype.is_some() {
            return Err(Failure::usage(
                "a job gives each buffer its own type: leave out --dtype",
            ));
        }
        let mut overrides = Overrides {
            inputs: named_files(&self.inputs, "--in")?,
            expected: named_files(&self.expected, "--expect")?,
            sizes: Vec::new(),
            settings: self.settings()?,
            saved: Vec::from_iter(
                named_files(&self.outputs, "--out")?
                    .into_iter()
                    .map(|it| it.0),
            ),
        };
        let mut all = Vec::new();
        for shape in shapes {
            overrides.sizes = shape;
            let job = Job::load(file, &overrides).map_err(Failure::usage)?;
            protect_inputs(job.files())?;
            if all.is_empty() {
                job.notes().iter().for_each(console::note);
            }
            capacity::check(&Operation::from(&job).into())?;
            all.push(job.into());
        }
        Ok(all)
    }
}

fn named_files(pairs: &[OsString], option: &str) -> Result<Vec<(String, PathBuf)>, Failure> {
    let owned = |pair: &OsString| named_file(pair, option).map(|(name, file)| (name, file.into()));
    pairs.iter().map(owned).collect()
}
