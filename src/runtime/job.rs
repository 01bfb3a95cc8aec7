//! Opening a job, with the runtime's kind of error.

use std::path::Path;

use crate::Error;
use crate::job::{Job, Overrides};

impl Job {
    /// Reads a job file with all that it names, and compiles its sources.
    ///
    /// # Errors
    /// [`Error::Invalid`], with the file and line of the mistake.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(path, &[], &[])
    }

    /// As [`Job::open`], with other `[sizes]`, and with other parameters, constants or defines.
    /// These are as `--shape` and `--set` take them.
    ///
    /// # Errors
    /// As [`Job::open`].
    pub fn open_with(
        path: impl AsRef<Path>,
        sizes: &[(&str, usize)],
        settings: &[(&str, &str)],
    ) -> Result<Self, Error> {
        let overrides = Overrides {
            sizes: Vec::from_iter(sizes.iter().map(|&(name, size)| (name.into(), size))),
            settings: Vec::from_iter(settings.iter().map(|it| (it.0.into(), it.1.into()))),
            ..Overrides::default()
        };
        Ok(Self::load(path.as_ref(), &overrides)?)
    }

    /// The same job with other values of some `[params]`. It shares the job's race and its recorded
    /// commands, so each call may have its own. The work is recorded again only if a value changes
    /// a count of work-groups.
    ///
    /// # Errors
    /// [`Error::Invalid`] if no step has such a parameter, if a value does not fit it, or if it
    /// shapes a buffer or a range.
    pub fn with_params(&self, params: &[(&str, f64)]) -> Result<Self, Error> {
        self.replacing(params).map_err(Error::Invalid)
    }
}
