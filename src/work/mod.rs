//! What there is to run: built-in operations and jobs under one type, chained, with their data.

mod chain;
mod choice;
#[cfg(test)]
mod cpu_tests;
mod operation;
mod plan;
mod request;

use crate::Error;
use crate::tensor::{FileRange, Tensor};
pub use chain::{Chain, Step};
pub use choice::{Choice, Variant};
pub use operation::{NAMES, Operation, prebuilt, test_cases};
pub use plan::Audit;
pub use request::Request;

/// Operations and the arrays to run them on.
#[derive(Clone, Debug)]
pub struct Work {
    /// What to compute.
    pub chain: Chain,
    /// One array for each of the chain's inputs.
    pub inputs: Vec<Tensor>,
}

impl Work {
    /// With inputs that each operation makes up for itself.
    pub fn random(chain: Chain, seed: u64) -> Self {
        let inputs = Self::random_inputs(&chain, seed).collect();
        Self { chain, inputs }
    }

    /// Fails if an input is mapped from a file that has since been written over.
    pub(crate) fn check_files(&self) -> Result<(), Error> {
        let mut files = self.inputs.iter().filter_map(|it| it.slice().file());
        match files.find(FileRange::is_overwritten) {
            Some(file) => Err(Error::Invalid(format!(
                "{} changed while in use",
                file.path().display()
            ))),
            None => Ok(()),
        }
    }

    /// A built-in operation's work with its mapped inputs copied, if it has any. A race takes long, and
    /// would blame its candidates if a file changed.
    pub(crate) fn in_memory(&self) -> Option<Self> {
        let is_mapped = self.inputs.iter().any(|it| it.slice().file().is_some());
        let copy = |it: &Tensor| Tensor::copy_of(it.slice()).reshaped(it.shape().clone());
        (is_mapped && !self.chain.has_users_kernels()).then(|| Self {
            chain: self.chain.clone(),
            inputs: self.inputs.iter().map(copy).collect(),
        })
    }

    /// Those inputs, in order.
    pub(crate) fn random_inputs(chain: &Chain, seed: u64) -> impl Iterator<Item = Tensor> {
        let mut random = fastrand::Rng::with_seed(seed);
        (chain.first_readers())
            .map(move |(operation, position)| operation.random_input(position, &mut random))
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;
    use crate::ops::builtin::Scal;
    use crate::tensor::{Mapper, npy};

    #[test]
    fn a_mapped_input_that_is_written_over_is_named_and_a_copy_is_spared() {
        let mut work = Work::random(Operation::from(Scal::new(1 << 17, 2.0)).into(), 0);
        let (file, original) = (
            tempfile::NamedTempFile::new().unwrap(),
            work.inputs.remove(0),
        );
        npy::write(&original, &file).unwrap();
        work.inputs
            .push(Mapper::default().map(file.path()).unwrap());
        let copy = work.in_memory().unwrap();
        work.check_files().unwrap();

        File::set_modified(file.as_file(), std::time::UNIX_EPOCH).unwrap();
        assert!(
            work.check_files()
                .unwrap_err()
                .to_string()
                .ends_with("changed while in use")
        );
        assert!(copy.check_files().is_ok() && copy.inputs == [original]);
    }
}
