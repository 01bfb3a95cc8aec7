//! Two-dimensional cross-correlation over NCHW images, with zero padding.

mod arguments;
mod axis;
mod cpu;
mod gpu;
mod reference;
mod window;
mod winograd;

use serde::{Deserialize, Serialize};

use super::arguments::Arguments;
use super::epilogue::{Epilogue, Steps};
use super::sums::Sums;
use super::vector::setting;
use super::{Activation, Builtin, TestInput};
use crate::kernel::Shader;
use crate::ops::float::with_float;
use crate::ops::{Array, Config, Form, Geometry, Judge, Op, Plan, RequestError, Unsupported};
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut, Tensor};
pub use axis::Axis;

/// What a batch norm adds to each variance in ONNX and in PyTorch.
const USUAL_EPSILON: f32 = 1e-5;

/// Two-dimensional cross-correlation with zero padding, as in PyTorch.
///
/// The inputs are the images `x` (n, c, h, w), the filters `w` (k, c / groups, r, s), and then, if it
/// has them, `bias` (k) and `batch_norm` (4, k): each filter's scale, shift, mean and variance. The bias,
/// the batch norm and the activation apply in that order.
///
/// The output is (n, k, h', w'), where `h' = (h + 2 pad - dilation (r - 1) - 1) / stride + 1`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conv2d {
    /// Images in the batch.
    pub images: usize,
    /// Channels of an image.
    pub channels: usize,
    /// Filters, which are the output's channels.
    pub filters: usize,
    /// Along the height.
    pub y: Axis,
    /// Along the width.
    pub x: Axis,
    /// Whether a number is added to each filter's output.
    pub has_bias: bool,
    /// Into how many groups the channels and the filters fall. A filter sees only its own group.
    pub groups: usize,
    /// If it has a batch norm, what that adds to each variance.
    pub batch_norm: Option<f32>,
    /// Applied last.
    pub activation: Activation,
    /// The type of every array. Sums are in `f32`.
    pub dtype: DType,
}

impl Conv2d {
    /// For `f32` images of `[n, c, h, w]` and `k` filters of `[r, s]`, with a stride of 1 and no padding.
    pub fn new([n, c, h, w]: [usize; 4], k: usize, [r, s]: [usize; 2]) -> Self {
        let axis = |input, taps| Axis {
            input,
            taps,
            stride: 1,
            pad: 0,
            dilation: 1,
        };
        Self {
            images: n,
            channels: c,
            filters: k,
            y: axis(h, r),
            x: axis(w, s),
            has_bias: false,
            groups: 1,
            batch_norm: None,
            activation: Activation::None,
            dtype: DType::F32,
        }
    }

    /// Sets the stride along the height and the width.
    #[must_use]
    pub fn stride(mut self, stride: [usize; 2]) -> Self {
        [self.y.stride, self.x.stride] = stride;
        self
    }

    /// Sets the padding along the height and the width.
    #[must_use]
    pub fn pad(mut self, pad: [usize; 2]) -> Self {
        [self.y.pad, self.x.pad] = pad;
        self
    }

    /// Sets the dilation along the height and the width.
    #[must_use]
    pub fn dilation(mut self, dilation: [usize; 2]) -> Self {
        [self.y.dilation, self.x.dilation] = dilation;
        self
    }

    /// Adds a bias, as the input after the filters.
    #[must_use]
    pub fn with_bias(self) -> Self {
        Self {
            has_bias: true,
            ..self
        }
    }

    /// Sets the number of groups. With one for each channel, the convolution is depthwise.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Adds a batch norm, as the last input. `epsilon` is usually 1e-5.
    #[must_use]
    pub fn with_batch_norm(self, epsilon: f32) -> Self {
        Self {
            batch_norm: Some(epsilon),
            ..self
        }
    }

    /// Sets the function that is applied last.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Sets the type of every array.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    fn epilogue(&self) -> Epilogue {
        Epilogue {
            steps: Steps {
                bias: self.has_bias.then_some(2),
                batch_norm: (self.batch_norm)
                    .map(|epsilon| (2 + usize::from(self.has_bias), epsilon)),
                activation: self.activation,
            },
            float: self.float(),
            shape: [self.images, self.filters, self.pixels()],
        }
    }

    /// The channels and the filters of one group.
    fn group(&self) -> [usize; 2] {
        [self.channels / self.groups, self.filters / self.groups]
    }

    /// Output pixels of one image.
    fn pixels(&self) -> usize {
        self.y.output() * self.x.output()
    }
}

impl Op for Conv2d {
    fn name(&self) -> &str {
        "conv2d"
    }

    fn element_type(&self) -> DType {
        self.dtype
    }

    fn dimensions(&self) -> Vec<(&'static str, usize)> {
        let Self {
            images,
            channels,
            filters,
            y,
            x,
            ..
        } = *self;
        vec![
            ("n", images),
            ("c", channels),
            ("h", y.input),
            ("w", x.input),
            ("k", filters),
            ("r", y.taps),
            ("s", x.taps),
        ]
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let Self { y, x, .. } = *self;
        let pairs = [
            ("stride", y.stride, x.stride, 1),
            ("pad", y.pad, x.pad, 0),
            ("dilation", y.dilation, x.dilation, 1),
        ];
        let pairs = pairs.map(|(name, y, x, default)| {
            if y == x {
                setting(name, y, default)
            } else {
                Some((name, format!("{y},{x}")))
            }
        });
        let others = [
            setting("groups", self.groups, 1),
            setting("bias", self.has_bias, false),
            setting("batch_norm", self.batch_norm.is_some(), false),
            setting(
                "epsilon",
                self.batch_norm.unwrap_or(USUAL_EPSILON),
                USUAL_EPSILON,
            ),
            setting("activation", self.activation, Activation::None),
        ];
        pairs.into_iter().chain(others).flatten().collect()
    }

    fn inputs(&self) -> Vec<Array> {
        let Self {
            filters,
            y,
            x,
            dtype,
            ..
        } = *self;
        let mut inputs = vec![
            Array::new("x", dtype, [self.images, self.channels, y.input, x.input]),
            Array::new("w", dtype, [filters, self.group()[0], y.taps, x.taps]),
        ];
        inputs.extend(self.has_bias.then(|| Array::new("bias", dtype, [filters])));
        inputs.extend(
            self.batch_norm
                .map(|_| Array::new("batch_norm", dtype, [4, filters])),
        );
        inputs
    }

    fn outputs(&self) -> Vec<Array> {
        vec![Array::new(
            "y",
            self.dtype,
            [self.images, self.filters, self.y.output(), self.x.output()],
        )]
    }

    fn can_fuse(&self) -> bool {
        self.batch_norm.is_some() || self.activation != Activation::None
    }

    fn passes(&self, form: Form) -> Vec<u64> {
        self.epilogue().passes(form, self.bytes())
    }

    fn default_config(&self, limits: &Limits) -> Config {
        gpu::configs(self, limits).swap_remove(0)
    }

    fn rivals(&self, limits: &Limits) -> Vec<Config> {
        gpu::configs(self, limits).split_off(1)
    }

    fn tuning_space(&self, limits: &Limits) -> Vec<Config> {
        gpu::tuning_space(self, limits)
    }

    fn single_config(&self) -> Option<Config> {
        Some(gpu::single_config(self))
    }

    fn geometry(&self, config: &Config, limits: &Limits) -> Option<Geometry> {
        gpu::geometry(self, config, limits)
    }

    fn plan(&self, config: &Config, form: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        Ok(gpu::plan(self, config, form, limits))
    }

    /// Variances are from 0.5 to 1.5.
    fn random_input(&self, position: usize, random: &mut fastrand::Rng) -> Tensor {
        let array = self.inputs().swap_remove(position);
        let values = array.random(random);
        if array.name != "batch_norm" {
            return values;
        }
        Tensor::from_fn(array.dtype, array.shape, |index| {
            match values.slice().get(index) {
                value if index < 3 * self.filters => value,
                value => 1.0 + value / 2.0,
            }
        })
    }

    fn flops(&self) -> u64 {
        self.sum_flops()
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        Box::new(self.within_rounding(inputs))
    }

    fn judge_of(&self, config: &Config, inputs: &[Slice]) -> Option<Box<dyn Judge>> {
        let is_winograd = self.cpu_rivals().contains(config);
        is_winograd.then(|| Box::new(reference::of_winograd(*self, inputs)) as _)
    }
}

impl Builtin for Conv2d {
    const TEST_CASES: &[&str] = &[
        "c=2 h=17 w=25 k=127 pad=1 stride=2",
        "c=3 h=9 w=7 k=3 groups=3 pad=1 batch_norm=1 dtype=f16",
        "n=2 c=2 h=5 w=7 k=18 groups=2 bias=1 batch_norm=1 activation=relu dtype=f16",
        "c=3 h=9 w=7 k=6 groups=3 bias=1 batch_norm=1 activation=tanh",
    ];

    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        Self::described_by(arguments)
    }

    fn prebuilt() -> Vec<Shader> {
        gpu::prebuilt()
    }

    fn check_parameters(&self) -> Result<(), RequestError> {
        let Self {
            channels,
            filters,
            groups,
            ..
        } = *self;
        if groups == 0 || channels % groups != 0 || filters % groups != 0 {
            return Err(RequestError(format!(
                "groups is {groups}, but must divide both c={channels} and k={filters}"
            )));
        }
        if let Some(epsilon) = self
            .batch_norm
            .filter(|it| !(0.0..f32::INFINITY).contains(it))
        {
            return Err(RequestError(format!(
                "epsilon must be finite and not negative, not {epsilon}"
            )));
        }
        self.y.check("height").and(self.x.check("width"))
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.images, self.channels, self.filters, self.x.input]
    }

    fn run_on_cpu(&self, form: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        with_float!(self.float(), T => cpu::run::<T>(self, form, inputs, outputs[0].of()));
    }

    fn cpu_rivals(&self) -> Vec<Config> {
        Vec::from_iter(winograd::applies(self).then(|| Config::new("conv2d-cpu", "winograd", [])))
    }

    fn run_rival_on_cpu(&self, _: &Config, form: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        if !winograd::applies(self) {
            return self.run_on_cpu(form, inputs, outputs);
        }
        with_float!(self.float(), T => winograd::run::<T>(self, form, inputs, outputs[0].of()));
    }

    fn test_inputs(&self) -> Vec<TestInput> {
        vec![self.on_integers()]
    }
}
