//! Convolution on a GPU: a tiled product for each group, or a thin kernel where groups are small.

use super::Conv2d;
use crate::kernel::Shader;
use crate::ops::builtin::Builtin;
use crate::ops::builtin::sums::Sums;
use crate::ops::gpu::products::{self, Product, Tiling};
use crate::ops::gpu::streams;
use crate::ops::{Config, FloatType, Form, Geometry, Op, Plan};
use crate::path::Limits;

/// The families of configurations.
const TILED: &str = "conv2d";
const THIN: &str = "conv2d-thin";
/// A group of this many filters would fill an eighth of the smallest tile.
const FEW_FILTERS: usize = 8;

fn is_thin(op: &Conv2d) -> bool {
    op.groups > 1 && op.group()[1] <= FEW_FILTERS
}

fn source(float: FloatType) -> Shader {
    float.shader("conv2d", include_str!("../../../../shaders/conv2d.comp"))
}

fn tiled_shader(float: FloatType, tiling: Tiling) -> Shader {
    source(float).specialized(products::constants(tiling))
}

fn thin_shader(float: FloatType, width: u32) -> Shader {
    source(float).define_if(true, "THIN").specialized([width])
}

pub fn prebuilt() -> Vec<Shader> {
    let tiled =
        FloatType::ALL.map(|float| products::PREBUILT.map(|tiling| tiled_shader(float, tiling)));
    let thin = FloatType::ALL.map(|float| thin_shader(float, streams::WIDTH));
    [tiled.as_flattened(), &thin].concat()
}

pub fn default_config(op: &Conv2d, limits: &Limits) -> Config {
    if is_thin(op) {
        streams::default_config(THIN, product(op).quads(), limits)
    } else {
        products::config(TILED, product(op).default_tiling(limits))
    }
}

pub fn tuning_space(op: &Conv2d, limits: &Limits) -> Vec<Config> {
    if is_thin(op) {
        streams::tuning_space(THIN, limits)
    } else {
        products::tuning_space(TILED, limits)
    }
}

pub fn single_config(op: &Conv2d) -> Config {
    if is_thin(op) {
        streams::config(THIN, 1)
    } else {
        products::config(TILED, Tiling::SINGLE)
    }
}

pub fn geometry(op: &Conv2d, config: &Config) -> Option<Geometry> {
    if is_thin(op) {
        streams::geometry(THIN, config)
    } else {
        products::geometry(TILED, config)
    }
}

pub fn plan(op: &Conv2d, config: &Config, form: Form, limits: &Limits) -> Plan {
    let dispatches = |product: &Product| match products::tiling(TILED, config) {
        Some(tiling) => product.dispatches(&tiled_shader(op.float(), tiling), tiling, limits),
        None => {
            let width = streams::width(config);
            product.thin_dispatches(&thin_shader(op.float(), width), width, limits)
        }
    };
    op.epilogue()
        .plan(form, product(op), op.inputs().len(), limits, dispatches)
}

fn product(op: &Conv2d) -> Product {
    let (Conv2d { y, x, .. }, [channels, filters], steps) = (op, op.group(), op.epilogue().steps);
    let pairs = [
        [op.groups, channels],
        [y.input, x.input],
        [y.taps, x.taps],
        [y.output(), x.output()],
        [y.stride, x.stride],
        [y.pad, x.pad],
        [y.dilation, x.dilation],
        [1, 0].map(|input| op.inputs()[input].shape.elements()),
    ];
    Product {
        rows: filters,
        columns: op.images * op.pixels(),
        depth: op.sum_length(),
        count: op.groups,
        // An absent input is never read, but its binding still needs a buffer.
        arrays: vec![
            0,
            1,
            steps.bias.unwrap_or(0),
            steps.batch_norm.map_or(0, |(input, _)| input),
        ],
        parameters: pairs
            .as_flattened()
            .iter()
            .map(|&value| value as u32)
            .collect(),
    }
}
