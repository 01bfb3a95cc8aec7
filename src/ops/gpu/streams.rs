//! Configurations of kernels that touch each element once, in work-groups of one dimension.

use crate::ops::{Config, Geometry};
use crate::path::Limits;
use crate::select::{Footprint, Vendor};

/// The width that is prebuilt. It suits every vendor.
pub const WIDTH: u32 = 256;

pub fn config(family: &str, width: u32) -> Config {
    Config::new(family, format!("g{width}"), [width])
}

/// The width of a configuration that has a [`geometry`].
pub fn width(config: &Config) -> u32 {
    config.values[0]
}

/// The optimiser's width for this many invocations. On AMD it is the prebuilt one, so that every path
/// can run the same.
pub fn default_config(family: &str, invocations: usize, limits: &Limits) -> Config {
    let machine = limits.machine();
    let advice = machine.advise_stream(invocations, &machine.stream_widths());
    let advice = advice.filter(|_| machine.vendor != Vendor::Amd);
    config(family, advice.unwrap_or(WIDTH))
}

pub fn tuning_space(family: &str, limits: &Limits) -> Vec<Config> {
    let widths = limits.machine().stream_widths().into_iter();
    widths.map(|width| config(family, width)).collect()
}

pub fn geometry(family: &str, config: &Config) -> Option<Geometry> {
    let [width] = config.of(family).filter(|&[width]| width > 0)?;
    Some(Geometry {
        workgroup: [width, 1, 1],
        tile: None,
        footprint: Footprint::of_stream(width),
    })
}
