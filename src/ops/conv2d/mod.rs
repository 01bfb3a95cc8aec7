//! Two-dimensional cross-correlation over NCHW images, with zero padding.

mod cpu;
mod reference;

use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Vocabulary};
use super::judge::Sums;
use super::products::{self, Product, Tiling};
use super::reference::Expected;
use super::{Array, Config, Drill, Form, Geometry, Judge, Op, Operation, Plan, RequestError};
use crate::kernel::Shader;
use crate::path::Limits;
use crate::tensor::MAX_ELEMENTS;
use crate::tensor::{DType, Slice, SliceMut};

/// Two-dimensional cross-correlation with zero padding, as in PyTorch.
///
/// The inputs are the images `x` (n, c, h, w), the filters `w` (k, c, r, s), and `bias` (k) if it
/// has one. The output is (n, k, h', w'), where `h' = (h + 2 pad - dilation (r - 1) - 1) / stride + 1`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conv2d {
    /// Images in the batch.
    pub images: usize,
    /// Channels of an image, and of a filter.
    pub channels: usize,
    /// Filters, which are the output's channels.
    pub filters: usize,
    /// Along the height.
    pub y: Axis,
    /// Along the width.
    pub x: Axis,
    /// Whether a number is added to each filter's output.
    pub has_bias: bool,
}

/// How a filter slides along the height or the width.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Axis {
    /// The image's length.
    pub input: usize,
    /// The filter's length.
    pub taps: usize,
    /// The step between outputs.
    pub stride: usize,
    /// Zeros on each side of the image.
    pub pad: usize,
    /// The step between taps.
    pub dilation: usize,
}

impl Axis {
    fn padded(self) -> usize {
        self.input.saturating_add(self.pad.saturating_mul(2))
    }

    fn span(self) -> usize {
        (self.taps - 1)
            .saturating_mul(self.dilation)
            .saturating_add(1)
    }

    fn output(self) -> usize {
        (self.padded() - self.span()) / self.stride + 1
    }

    fn check(self, name: &str) -> Result<(), String> {
        let padded = self.padded();
        if self.taps == 0 {
            Err(format!("the filter's {name} is 0"))
        } else if [self.stride, self.dilation]
            .iter()
            .any(|step| !(1..=MAX_ELEMENTS).contains(step))
        {
            Err(format!(
                "the stride and the dilation along the {name} must be from 1 to {MAX_ELEMENTS}"
            ))
        } else if padded > MAX_ELEMENTS {
            Err(format!(
                "the padded {name} is {padded}, over the limit of {MAX_ELEMENTS}"
            ))
        } else if self.span() > padded {
            let span = self.span();
            Err(format!(
                "the shapes do not fit: the filter spans a {name} of {span}, and the padded image has {padded}"
            ))
        } else {
            Ok(())
        }
    }
}

impl Conv2d {
    /// For images of `[n, c, h, w]` and `k` filters of `[r, s]`, with a stride of 1 and no padding.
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

    /// Adds a bias, as the last input.
    #[must_use]
    pub fn with_bias(self) -> Self {
        Self {
            has_bias: true,
            ..self
        }
    }

    fn shader(tiling: Tiling) -> Shader {
        Shader::new("conv2d", include_str!("../../../shaders/conv2d.comp"))
            .specialized(products::constants(tiling))
    }

    pub(super) fn prebuilt() -> Vec<Shader> {
        products::PREBUILT.map(Self::shader).into()
    }

    pub(super) fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.allow(Vocabulary {
            inputs: &["x", "w", "bias"],
            sizes: &["n", "c", "h", "w", "k", "r", "s"],
            settings: &["stride", "pad", "dilation"],
        })?;
        arguments.require("x", &["n", "c", "h", "w"])?;
        arguments.require("w", &["k", "c", "r", "s"])?;
        let has_bias = arguments.offer("bias", &["k"])?;
        // The default sizes are those of ResNet-50's first 3x3 layer.
        let defaults = [
            ("n", 1),
            ("c", 64),
            ("h", 56),
            ("w", 56),
            ("k", 64),
            ("r", 3),
            ("s", 3),
        ];
        let [n, c, h, w, k, r, s] =
            defaults.map(|(letter, default)| arguments.size(letter, default));
        let plain = Self {
            has_bias,
            ..Self::new([n, c, h, w], k, [r, s])
        };
        Ok(plain
            .stride(arguments.pair("stride", 1)?)
            .pad(arguments.pair("pad", 0)?)
            .dilation(arguments.pair("dilation", 1)?))
    }

    fn product(&self) -> Product {
        let (y, x) = (self.y, self.x);
        let pairs = [
            [y.input, x.input],
            [y.taps, x.taps],
            [y.output(), x.output()],
            [y.stride, x.stride],
            [y.pad, x.pad],
            [y.dilation, x.dilation],
        ];
        let parameters = [
            &[self.channels],
            pairs.as_flattened(),
            &[self.has_bias.into()],
        ]
        .concat();
        Product {
            rows: self.filters,
            columns: self.images * self.pixels(),
            depth: self.sum_length(),
            // An absent bias is never read, but its binding still needs a buffer.
            arrays: if self.has_bias {
                vec![0, 1, 2, 3]
            } else {
                vec![0, 1, 0, 2]
            },
            parameters: parameters.into_iter().map(|value| value as u32).collect(),
        }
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
        DType::F32
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.images, self.channels, self.filters, self.x.input]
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
        (pairs.into_iter())
            .filter(|&(_, y, x, default)| (y, x) != (default, default))
            .map(|(name, y, x, _)| {
                (
                    name,
                    if y == x {
                        y.to_string()
                    } else {
                        format!("{y},{x}")
                    },
                )
            })
            .collect()
    }

    fn inputs(&self) -> Vec<Array> {
        let mut inputs = vec![
            Array::new(
                "x",
                DType::F32,
                [self.images, self.channels, self.y.input, self.x.input],
            ),
            Array::new(
                "w",
                DType::F32,
                [self.filters, self.channels, self.y.taps, self.x.taps],
            ),
        ];
        inputs.extend(
            self.has_bias
                .then(|| Array::new("bias", DType::F32, [self.filters])),
        );
        inputs
    }

    fn check_parameters(&self) -> Result<(), String> {
        self.y.check("height").and(self.x.check("width"))
    }

    fn archetype(&self) -> Operation {
        (*self).into()
    }

    fn outputs(&self) -> Vec<Array> {
        vec![Array::new(
            "y",
            DType::F32,
            [self.images, self.filters, self.y.output(), self.x.output()],
        )]
    }

    fn default_config(&self, limits: &Limits) -> Config {
        products::config(self.name(), self.product().default_tiling(limits))
    }

    fn tuning_space(&self, limits: &Limits) -> Vec<Config> {
        products::tuning_space(self.name(), limits)
    }

    fn single_config(&self) -> Option<Config> {
        Some(products::config(self.name(), Tiling::SINGLE))
    }

    fn geometry(&self, config: &Config, _: &Limits) -> Option<Geometry> {
        products::geometry(self.name(), config)
    }

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, String> {
        let tiling = products::tiling(self.name(), config).expect("it has a geometry");
        Ok(self
            .product()
            .dispatches(&Self::shader(tiling), tiling, limits)
            .into())
    }

    fn run_on_cpu(&self, _: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        let inputs: super::Few<_> = inputs.iter().map(|input| input.of()).collect();
        cpu::run(self, &inputs, outputs[0].of());
    }

    fn flops(&self) -> u64 {
        self.sum_flops()
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        Box::new(self.within_rounding(inputs))
    }

    fn drills(&self) -> Vec<Drill> {
        vec![self.on_integers()]
    }
}

impl Sums for Conv2d {
    fn sum_length(&self) -> usize {
        self.channels * self.y.taps * self.x.taps
    }

    fn expected(&self, inputs: &[&[f32]], index: usize) -> Expected {
        reference::element(self, inputs, index)
    }

    fn with_integer_scales(&self) -> Self {
        *self
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        reference::total(self, inputs)
    }
}
