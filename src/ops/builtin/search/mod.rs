//! The best vectors of a corpus for each query.

mod cpu;
mod plan;
mod reference;

use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Vocabulary};
use super::distances::kernels::Scorer;
use super::{Builtin, Distances, TestInput};
use crate::kernel::Shader;
use crate::ops::{Array, Config, Form, Geometry, Judge, Op, Plan, RequestError, Unsupported};
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut, Tensor};

const DEFAULT_K: usize = 10;

/// Finds the `k` vectors of a corpus that score best against each query.
///
/// The inputs are those of [`Distances`]. The outputs are `scores` of `f32` and `indices` of `u32`,
/// both `[q, k]` with the best first. Of equal scores the lower index comes first, and NaN comes last.
/// [`Corpus`](crate::Corpus) keeps the vectors on the device between queries.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Search {
    /// The scores to rank.
    pub distances: Distances,
    /// How many to keep for each query. More than the corpus has means all of it.
    pub k: usize,
}

impl Search {
    /// Keeps the best `k` of each query's scores.
    pub fn new(distances: Distances, k: usize) -> Self {
        Self { distances, k }
    }

    /// The length of each query's results: `k`, or the size of a smaller corpus.
    pub fn kept(&self) -> usize {
        self.k.min(self.distances.n)
    }
}

impl Op for Search {
    fn name(&self) -> &str {
        "search"
    }

    fn element_type(&self) -> DType {
        self.distances.dtype
    }

    fn dimensions(&self) -> Vec<(&str, usize)> {
        self.distances.dimensions()
    }

    fn settings(&self) -> Vec<(&str, String)> {
        let mut settings = self.distances.settings();
        settings.extend((self.k != DEFAULT_K).then(|| ("k", self.k.to_string())));
        settings
    }

    fn inputs(&self) -> Vec<Array> {
        self.distances.inputs()
    }

    fn outputs(&self) -> Vec<Array> {
        let shape = [self.distances.q, self.kept()];
        vec![
            Array::new("scores", DType::F32, shape),
            Array::new("indices", DType::U32, shape),
        ]
    }

    fn flops(&self) -> u64 {
        self.distances.flops()
    }

    fn default_config(&self, limits: &Limits) -> Config {
        self.distances.default_config(limits)
    }

    fn rivals(&self, limits: &Limits) -> Vec<Config> {
        self.distances.rivals(limits)
    }

    fn tuning_space(&self, limits: &Limits) -> Vec<Config> {
        self.distances.tuning_space(limits)
    }

    fn geometry(&self, config: &Config, limits: &Limits) -> Option<Geometry> {
        self.distances.geometry(config, limits)
    }

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        plan::plan(
            self,
            Scorer::chosen(&self.distances, config, limits),
            limits,
        )
    }

    fn random_input(&self, position: usize, random: &mut fastrand::Rng) -> Tensor {
        self.distances.random_input(position, random)
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        Box::new(reference::Ranking::new(self, inputs))
    }
}

impl Builtin for Search {
    const TEST_CASES: &[&str] = &["n=9 d=13 quantized=true k=3", "n=1030 d=3 k=300 metric=dot"];

    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        // A parameter of one letter is easily taken for a size, so it may be given as either.
        if let Some((k, _)) = arguments.sizes.remove("k")
            && arguments
                .settings
                .insert("k".into(), k.to_string())
                .is_some()
        {
            return Err(arguments.refusal("k is given twice, by --shape and by --set".into()));
        }
        arguments.allow(Vocabulary {
            inputs: &["queries", "corpus", "scales"],
            sizes: &["q", "n", "d"],
            settings: &["k", "metric", "normalized", "quantized"],
        })?;
        let k = arguments.setting("k", DEFAULT_K, "a whole number", |text| text.parse().ok())?;
        Ok(Self::new(Distances::from_allowed_arguments(arguments)?, k))
    }

    fn prebuilt() -> Vec<Shader> {
        vec![plan::selector(), plan::merger()]
    }

    fn key_sizes(&self) -> [usize; 4] {
        let Distances { q, n, d, .. } = self.distances;
        [q, n, d, self.k]
    }

    fn run_on_cpu(&self, _: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        let (scores, indices) = outputs.split_at_mut(1);
        cpu::run(self, inputs, scores[0].of(), indices[0].of());
    }

    fn test_inputs(&self) -> Vec<TestInput> {
        reference::test_inputs(self)
    }
}
