//! Two-dimensional cross-correlation over NCHW images, with zero padding.

mod cpu;
mod reference;

use serde::{Deserialize, Serialize};

use super::plan::Product;
use super::request::{Arguments, RequestError, Vocabulary};
use super::{Array, Dispatch, Expected, Op, Operation};
use crate::kernel::builtin::Builtin;
use crate::path::Limits;
use crate::tensor::MAX_ELEMENTS;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conv2d {
    images: usize,
    channels: usize,
    filters: usize,
    y: Axis,
    x: Axis,
    has_bias: bool,
}

/// How the filter slides along the height or the width.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Axis {
    input: usize,
    taps: usize,
    stride: usize,
    pad: usize,
    dilation: usize,
}

impl Axis {
    fn padded(self) -> usize {
        self.input.saturating_add(2 * self.pad)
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
    pub(super) fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.allow(Vocabulary {
            inputs: &["x", "w", "bias"],
            sizes: &["n", "c", "h", "w", "k", "r", "s"],
            settings: &["stride", "pad", "dilation"],
        })?;
        arguments.require("x", &["n", "c", "h", "w"])?;
        arguments.require("w", &["k", "c", "r", "s"])?;
        let has_bias = arguments.offer("bias", &["k"])?;
        let (stride, pad) = (arguments.pair("stride", 1)?, arguments.pair("pad", 0)?);
        let dilation = arguments.pair("dilation", 1)?;
        // The default sizes are those of ResNet-50's first 3x3 layer.
        let axis = |index: usize, input, taps, name| {
            let axis = Axis {
                input: arguments.size(input, 56),
                taps: arguments.size(taps, 3),
                stride: stride[index],
                pad: pad[index],
                dilation: dilation[index],
            };
            axis.check(name)
                .map(|()| axis)
                .map_err(|why| arguments.refusal(why))
        };
        Ok(Self {
            images: arguments.size("n", 1),
            channels: arguments.size("c", 64),
            filters: arguments.size("k", 64),
            y: axis(0, "h", "r", "height")?,
            x: axis(1, "w", "s", "width")?,
            has_bias,
        })
    }

    /// Output pixels of one image.
    fn pixels(&self) -> usize {
        self.y.output() * self.x.output()
    }
}

impl Op for Conv2d {
    fn name(&self) -> &'static str {
        "conv2d"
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
                [self.images, self.channels, self.y.input, self.x.input],
            ),
            Array::new("w", [self.filters, self.channels, self.y.taps, self.x.taps]),
        ];
        inputs.extend(self.has_bias.then(|| Array::new("bias", [self.filters])));
        inputs
    }

    fn output(&self) -> Array {
        Array::new(
            "y",
            [self.images, self.filters, self.y.output(), self.x.output()],
        )
    }

    fn sum_length(&self) -> usize {
        self.channels * self.y.taps * self.x.taps
    }

    fn plan(&self, limits: &Limits) -> Vec<Dispatch> {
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
        let product = Product {
            kernel: Builtin::Conv2d,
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
        };
        product.dispatches(limits)
    }

    fn run_on_cpu(&self, inputs: &[&[f32]], output: &mut [f32]) {
        cpu::run(self, inputs, output);
    }

    fn expected(&self, inputs: &[&[f32]], index: usize) -> Expected {
        reference::element(self, inputs, index)
    }

    fn with_integer_scales(&self) -> Operation {
        Operation::Conv2d(self.clone())
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        reference::total(self, inputs)
    }
}
