//! An AMD GPU's clock, temperature, load and power, whichever path uses it.

use gpuderby_pm4 as pm4;

use super::PathError;
use super::direct::render_node;
use super::gpu::Gpu;
use crate::select::Reading;

/// One GPU's sensors.
pub struct Sensors(pm4::Sensors);

impl Sensors {
    /// Only amdgpu's can be read.
    pub fn open(gpu: &Gpu) -> Option<Self> {
        pm4::Sensors::open(&render_node(Some(gpu)).ok()?)
            .ok()
            .map(Self)
    }

    /// What they say now.
    pub fn read(&self) -> Reading {
        let reading = self.0.read();
        Reading {
            shader_mhz: reading.shader_mhz.map(f64::from),
            peak_shader_mhz: self.0.peak_shader_mhz().map(f64::from),
            celsius: reading.temperature_c,
            load_percent: reading.load_percent.map(f64::from),
            watts: reading.power_watts,
        }
    }
}

/// Fixes a GPU's clocks for everyone, until the result is dropped or the process ends.
pub fn hold_stable_clocks(gpu: Option<&Gpu>) -> Result<pm4::StableClocks, PathError> {
    Ok(pm4::Sensors::open(&render_node(gpu)?)?.hold_stable_clocks()?)
}
