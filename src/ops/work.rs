//! Operations together with their data.

use super::Chain;
use crate::tensor::Tensor;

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
        let mut random = fastrand::Rng::with_seed(seed);
        let inputs = (0..chain.inputs).map(|input| {
            let (operation, position) = chain.first_reader(input);
            operation.random_input(position, &mut random)
        });
        Self {
            inputs: inputs.collect(),
            chain,
        }
    }
}
