//! The score of every query against every vector of a corpus.

pub(super) mod cpu;
pub(super) mod kernels;
mod random;
pub(super) mod reference;
mod rescue;
mod sums;
pub(super) mod test_inputs;
mod unfused;

use std::fmt;

use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Vocabulary};
use super::{Builtin, TestInput};
use crate::kernel::Shader;
use crate::ops::check::judge::ByElement;
use crate::ops::{Array, Config, Form, Geometry, Judge, Op, Plan, RequestError, Unsupported};
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut, Tensor};
use kernels::Scorer;

/// How two vectors are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Metric {
    /// Their dot product. Higher is better.
    Dot,
    /// The cosine of their angle, or 0 if either is all zeros. Higher is better.
    Cosine,
    /// The length of their difference. Lower is better.
    Euclidean,
}

impl Metric {
    const ALL: [Self; 3] = [Self::Dot, Self::Cosine, Self::Euclidean];

    pub(super) fn higher_is_better(self) -> bool {
        self != Self::Euclidean
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Scores every query against every vector of a corpus.
///
/// The inputs are `queries` `[q, d]`, `corpus` `[n, d]` and, if it is quantized, `scales` `[n]` of
/// `f32`. The output is `scores` `[q, n]` of `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Distances {
    /// The number of queries.
    pub q: usize,
    /// The number of vectors in the corpus.
    pub n: usize,
    /// The elements of each vector.
    pub d: usize,
    /// How they are compared.
    pub metric: Metric,
    /// The type of the queries, and of a corpus that is not quantized: `f32` or `f16`.
    pub dtype: DType,
    /// Whether every vector is promised to have a length of one.
    pub normalized: bool,
    /// Whether the corpus is `i8` codes, each row to be multiplied by its scale.
    pub quantized: bool,
}

impl Distances {
    /// For `q` queries and a corpus of `n` vectors, each of `d` elements of `f32`.
    pub fn new(q: usize, n: usize, d: usize, metric: Metric) -> Self {
        Self {
            q,
            n,
            d,
            metric,
            dtype: DType::F32,
            normalized: false,
            quantized: false,
        }
    }

    /// The same on vectors of another type.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// Promises that every vector has a length of one, so that a cosine is just a dot product.
    #[must_use]
    pub fn normalized(self) -> Self {
        let normalized = true;
        Self { normalized, ..self }
    }

    /// Takes the corpus as the codes and scales that [`Quantize`](crate::Quantize) gives.
    #[must_use]
    pub fn quantized(self) -> Self {
        let quantized = true;
        Self { quantized, ..self }
    }

    /// What is left to compute, given the promise about lengths.
    pub(super) fn computed_metric(&self) -> Metric {
        match self.metric {
            Metric::Cosine if self.normalized => Metric::Dot,
            metric => metric,
        }
    }

    fn corpus_type(&self) -> DType {
        if self.quantized {
            DType::I8
        } else {
            self.dtype
        }
    }

    pub(super) fn from_allowed_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.require_rows("queries", ["q", "d"])?;
        arguments.require("corpus", &["n", "d"])?;
        let is_asked = arguments.flag("quantized")? || arguments.arrays.contains_key("scales");
        let quantized = match arguments.arrays.get("corpus") {
            Some((DType::I8, _)) => true,
            Some((dtype, _)) if is_asked => {
                return Err(arguments.refusal(format!(
                    "a quantized corpus must hold int8, not {}: `quantize` makes one",
                    dtype.numpy_name()
                )));
            }
            _ => is_asked,
        };
        if quantized {
            arguments.require("scales", &["n"])?;
            // They are f32 whatever the vectors are.
            arguments.arrays.remove("scales");
        }
        let metric = |text: &str| Metric::ALL.into_iter().find(|it| it.to_string() == text);
        Ok(Self {
            q: arguments.size("q", 1),
            n: arguments.size("n", 5000),
            d: arguments.size("d", 768),
            metric: arguments.setting(
                "metric",
                Metric::Cosine,
                "dot, cosine or euclidean",
                metric,
            )?,
            dtype: arguments.float_type(),
            normalized: arguments.flag("normalized")?,
            quantized,
        })
    }
}

impl Op for Distances {
    fn name(&self) -> &str {
        "distances"
    }

    fn element_type(&self) -> DType {
        self.dtype
    }

    fn dimensions(&self) -> Vec<(&str, usize)> {
        vec![("q", self.q), ("n", self.n), ("d", self.d)]
    }

    fn settings(&self) -> Vec<(&str, String)> {
        let metric = (self.metric != Metric::Cosine).then(|| ("metric", self.metric.to_string()));
        let flags = [
            ("normalized", self.normalized),
            ("quantized", self.quantized),
        ];
        let flags = flags.into_iter().filter(|flag| flag.1);
        (metric.into_iter())
            .chain(flags.map(|(name, is_set)| (name, is_set.to_string())))
            .collect()
    }

    fn inputs(&self) -> Vec<Array> {
        let mut inputs = vec![
            Array::new("queries", self.dtype, [self.q, self.d]),
            Array::new("corpus", self.corpus_type(), [self.n, self.d]),
        ];
        inputs.extend((self.quantized).then(|| Array::new("scales", DType::F32, [self.n])));
        inputs
    }

    fn outputs(&self) -> Vec<Array> {
        vec![Array::new("scores", DType::F32, [self.q, self.n])]
    }

    fn flops(&self) -> u64 {
        2 * self.q as u64 * self.n as u64 * self.d as u64
    }

    fn can_fuse(&self) -> bool {
        self.computed_metric() == Metric::Cosine && !self.quantized
    }

    fn passes(&self, form: Form) -> Vec<u64> {
        match form {
            Form::Fused => vec![self.bytes()],
            _ => unfused::passes(self, form),
        }
    }

    fn default_config(&self, limits: &Limits) -> Config {
        Scorer::all(self, limits)[0].config()
    }

    fn rivals(&self, limits: &Limits) -> Vec<Config> {
        let rivals = Scorer::all(self, limits).into_iter().skip(1);
        rivals.map(Scorer::config).collect()
    }

    fn tuning_space(&self, limits: &Limits) -> Vec<Config> {
        Scorer::tuning_space(self, limits)
    }

    fn geometry(&self, config: &Config, limits: &Limits) -> Option<Geometry> {
        Scorer::of(self, config, limits).map(Scorer::geometry)
    }

    fn plan(&self, config: &Config, form: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        let scorer = Scorer::chosen(self, config, limits);
        if form != Form::Fused && self.can_fuse() {
            return unfused::plan(self, scorer, form, limits);
        }
        let arrays = kernels::bindings(self, self.inputs().len());
        (scorer.dispatches(self, 0..self.q, arrays, limits)).map(Plan::from)
    }

    fn random_input(&self, position: usize, random: &mut fastrand::Rng) -> Tensor {
        random::input(self, position, random)
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        let op = *self;
        let score =
            move |inputs: &[&[f32]], at| reference::score(&op, inputs, at / op.n, at % op.n);
        Box::new(ByElement::new(
            self.outputs().remove(0),
            self.d,
            inputs,
            score,
        ))
    }
}

impl Builtin for Distances {
    const TEST_CASES: &[&str] = &[
        "q=9 n=67 d=21 dtype=f16 metric=euclidean",
        "q=65 n=131 d=70 dtype=f16",
        "n=3 d=768 metric=euclidean",
        "q=2 n=9 d=512",
        "n=3 d=512 dtype=f16 metric=dot",
        "n=3 d=512 quantized=true metric=euclidean",
        "n=3 d=768 dtype=f16",
        "n=3 d=768 quantized=true",
    ];

    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.allow(Vocabulary {
            inputs: &["queries", "corpus", "scales"],
            sizes: &["q", "n", "d"],
            settings: &["metric", "normalized", "quantized"],
        })?;
        Self::from_allowed_arguments(arguments)
    }

    fn prebuilt() -> Vec<Shader> {
        [Scorer::prebuilt(), vec![unfused::transposer()]].concat()
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.q, self.n, self.d, 0]
    }

    fn run_on_cpu(&self, form: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        match form {
            Form::Fused => cpu::run(self, inputs, outputs[0].of()),
            _ => unfused::run_on_cpu(self, form, inputs, outputs),
        }
    }

    fn test_inputs(&self) -> Vec<TestInput> {
        test_inputs::of_scores(self)
    }
}
