//! Convolution on a GPU: a tiled product for each group, or a thin kernel where groups are small.

use super::Conv2d;
use crate::kernel::Shader;
use crate::ops::builtin::Builtin;
use crate::ops::builtin::sums::Sums;
use crate::ops::gpu::matrix_cores::Fragments;
use crate::ops::gpu::products::{Method, Product, Tiling};
use crate::ops::gpu::streams;
use crate::ops::{Config, FloatType, Form, Geometry, Op, Plan};
use crate::path::Limits;

/// The families of configurations.
const TILED: &str = "conv2d";
const THIN: &str = "conv2d-thin";
/// A group of this many filters would fill an eighth of the smallest tile.
const FEW_FILTERS: usize = 8;
/// Finding the patches takes registers, which leaves too few for a larger one.
const MATRIX_TILES: &[[Fragments; 2]] = &[Fragments::WIDE];

fn is_thin(op: &Conv2d) -> bool {
    op.groups > 1 && op.group()[1] <= FEW_FILTERS
}

fn source(float: FloatType) -> Shader {
    float.shader("conv2d", include_str!("../../../../shaders/conv2d.comp"))
}

fn thin_shader(float: FloatType, width: u32) -> Shader {
    source(float).define_if(true, "THIN").specialized([width])
}

pub fn prebuilt() -> Vec<Shader> {
    let of_type = |float| {
        let methods = Method::prebuilt(float, MATRIX_TILES).into_iter();
        (methods.map(move |it| it.specialize(source(float))))
            .chain([thin_shader(float, streams::WIDTH)])
    };
    FloatType::ALL.into_iter().flat_map(of_type).collect()
}

/// The default, and then its rivals.
pub fn configs(op: &Conv2d, limits: &Limits) -> Vec<Config> {
    if is_thin(op) {
        return vec![streams::default_config(THIN, product(op).quads(), limits)];
    }
    let methods = product(op).methods(op.float(), MATRIX_TILES, limits);
    methods.iter().map(|it| it.config(TILED)).collect()
}

pub fn tuning_space(op: &Conv2d, limits: &Limits) -> Vec<Config> {
    if is_thin(op) {
        streams::tuning_space(THIN, limits)
    } else {
        Method::tuning_space(TILED, op.float(), limits)
    }
}

pub fn single_config(op: &Conv2d) -> Config {
    if is_thin(op) {
        streams::config(THIN, 1)
    } else {
        Method::Tiled(Tiling::SINGLE).config(TILED)
    }
}

pub fn geometry(op: &Conv2d, config: &Config, limits: &Limits) -> Option<Geometry> {
    if is_thin(op) {
        streams::geometry(THIN, config)
    } else {
        Method::of(TILED, config, op.float(), limits).map(Method::geometry)
    }
}

pub fn plan(op: &Conv2d, config: &Config, form: Form, limits: &Limits) -> Plan {
    let dispatches = |product: &Product| match Method::of(TILED, config, op.float(), limits) {
        Some(method) => product.dispatches(&method.specialize(source(op.float())), method, limits),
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
