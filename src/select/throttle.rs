//! Which samples the GPU's state makes unfit to choose by.

use serde::{Deserialize, Serialize};

/// Below this share of the normal clock a GPU counts as throttled, as in NVIDIA's nvbench.
const NORMAL_CLOCK_SHARE: f64 = 0.75;
/// Radeons begin to throttle at about this edge temperature.
const HOT_CELSIUS: f64 = 90.0;
/// A desktop's compositor stays well below this load.
const BUSY_PERCENT: f64 = 50.0;
/// Up to this load, RDNA reports an average clock that counts deep sleep (Linux 6.12,
/// `smu_v13_0_0_ppt.c`). RDNA4 does so up to 5%.
const DOZING_PERCENT: f64 = 15.0;

/// What a GPU's sensors said. A sensor that it lacks is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The shader clock.
    pub shader_mhz: Option<f64>,
    /// The highest that the shader clock can go.
    pub peak_shader_mhz: Option<f64>,
    /// The temperature.
    pub celsius: Option<f64>,
    /// How busy the GPU is, with anyone's work.
    pub load_percent: Option<f64>,
    /// The power that it draws.
    pub watts: Option<f64>,
    /// What the kernel has moved between kinds of memory, for any program, since the same path's
    /// last reading.
    pub bytes_moved: Option<u64>,
}

impl Reading {
    /// For a reading taken while none of our work runs: whether others keep the GPU busy.
    pub fn is_busy(&self) -> bool {
        self.load_percent.is_some_and(|load| load >= BUSY_PERCENT)
    }

    /// The shader clock, unless the load is so low that it says how long the GPU slept rather than
    /// how fast it ran.
    pub fn working_mhz(&self) -> Option<f64> {
        let is_dozing = self.load_percent.is_some_and(|load| load <= DOZING_PERCENT);
        self.shader_mhz.filter(|_| !is_dozing)
    }

    /// Whether buffers were evicted or brought back. Any later sample of the race may then have
    /// found its arrays in other memory than the earlier ones did.
    pub fn saw_memory_move(&self) -> bool {
        self.bytes_moved.is_some_and(|bytes| bytes > 0)
    }

    /// Whether the working clock is well below `highest_seen` during the race, or well below the
    /// chip's peak while it is hot. A cool GPU at a low clock may simply have little to do.
    pub fn is_throttled(&self, highest_seen: f64) -> bool {
        let is_hot = self.celsius.is_some_and(|celsius| celsius >= HOT_CELSIUS);
        let normal = self
            .peak_shader_mhz
            .filter(|_| is_hot)
            .map_or(highest_seen, |peak| peak.max(highest_seen));
        self.working_mhz()
            .is_some_and(|clock| clock < NORMAL_CLOCK_SHARE * normal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_low_clock_is_throttling_only_beside_a_higher_one_or_with_heat() {
        let reading = |clock, celsius| Reading {
            shader_mhz: clock,
            peak_shader_mhz: Some(2400.0),
            celsius: Some(celsius),
            ..Reading::default()
        };
        assert!(reading(Some(900.0), 50.0).is_throttled(2000.0));
        assert!(reading(Some(900.0), 95.0).is_throttled(900.0));
        assert!(!reading(Some(900.0), 50.0).is_throttled(900.0));
        assert!(!reading(Some(1900.0), 95.0).is_throttled(2000.0));
        assert!(!reading(None, 95.0).is_throttled(2000.0));
    }

    #[test]
    fn a_clock_that_counts_sleep_is_no_sign_of_throttling() {
        let at_load = |percent| Reading {
            shader_mhz: Some(300.0),
            peak_shader_mhz: Some(2400.0),
            celsius: Some(95.0),
            load_percent: Some(percent),
            ..Reading::default()
        };
        assert!(!at_load(15.0).is_throttled(2400.0));
        assert!(at_load(16.0).is_throttled(2400.0));
    }
}
