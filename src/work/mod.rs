//! What there is to run: built-in operations and jobs under one type, chained, with their data.

mod chain;
mod choice;
mod operation;
mod plan;
mod request;

use crate::tensor::Tensor;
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

    /// Those inputs, in order.
    pub(crate) fn random_inputs(chain: &Chain, seed: u64) -> impl Iterator<Item = Tensor> {
        let mut random = fastrand::Rng::with_seed(seed);
        (chain.first_readers())
            .map(move |(operation, position)| operation.random_input(position, &mut random))
    }
}
