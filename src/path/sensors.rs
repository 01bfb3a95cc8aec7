//! An AMD GPU's clock, temperature, load and power, whichever path uses it.

use std::cell::Cell;

use gpuderby_pm4 as pm4;

use super::PathError;
use super::direct::render_node;
use super::gpu::Gpu;
use crate::select::Reading;

/// One GPU's sensors.
pub struct Sensors {
    raw: pm4::Sensors,
    /// The kernel's count at the last reading.
    bytes_moved: Cell<Option<u64>>,
}

impl Sensors {
    /// Only amdgpu's can be read.
    pub fn open(gpu: &Gpu) -> Option<Self> {
        Some(Self {
            raw: pm4::Sensors::open(&render_node(Some(gpu)).ok()?).ok()?,
            bytes_moved: Cell::default(),
        })
    }

    /// What they say now.
    pub fn read(&self) -> Reading {
        let (reading, moved) = (self.raw.read(), self.raw.bytes_moved());
        let moved_before = self.bytes_moved.replace(moved);
        Reading {
            shader_mhz: reading.shader_mhz.map(f64::from),
            peak_shader_mhz: self.raw.peak_shader_mhz().map(f64::from),
            celsius: reading.temperature_c,
            load_percent: reading.load_percent.map(f64::from),
            watts: reading.power_watts,
            bytes_moved: (moved.zip(moved_before)).map(|(now, then)| now.saturating_sub(then)),
        }
    }
}

/// Fixes a GPU's clocks for everyone, until the result is dropped or the process ends.
pub fn hold_stable_clocks(gpu: Option<&Gpu>) -> Result<pm4::StableClocks, PathError> {
    Ok(pm4::Sensors::open(&render_node(gpu)?)?.hold_stable_clocks()?)
}
