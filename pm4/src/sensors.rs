//! Clocks, temperature, load and power, and holding the clocks steady.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;

use crate::error::{Error, Result};
use crate::info::amdgpu_driver;
use crate::node::RenderNode;
use crate::sys::{Drm, uapi};

/// Contexts can hold the clocks from this version on (Linux 6.12, `amdgpu_drv.c`).
const STABLE_PSTATE_DRM_MINOR: u32 = 45;

// Firmware fills a field that it does not measure with zeros or with ones. Both lie outside these.
const MHZ: RangeInclusive<u32> = 1..=20_000;
const MILLIDEGREES: RangeInclusive<u32> = 1..=200_000;
const PERCENT: RangeInclusive<u32> = 0..=100;
const MICROWATTS: RangeInclusive<u64> = 1..=4_000_000_000;
/// Sixteen ones in an APU's count of milliwatts, which would pass for 65 W. Linux 6.1 and 6.12 give
/// the second figure, as they take 256ths of a watt for milliwatts (`power_2_mwatt`).
const UNMEASURED_MICROWATTS: [u64; 2] = [65_535_000, 65_136_000];

/// The sensors of any GPU that amdgpu drives, even one that [`Device`](crate::Device) refuses.
/// They allocate nothing on the GPU, and submit nothing.
#[derive(Debug)]
pub struct Sensors {
    drm: Arc<Drm>,
    drm_minor: u32,
    hwmon: Option<PathBuf>,
}

/// The sensors at one moment. One that the GPU lacks, or that gives no true value, is `None`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// The shader clock. An idle GPU may stop it, which reads as `None`. At a load of 15% or less,
    /// RDNA reports an average that counts the time in which it was stopped.
    pub shader_mhz: Option<u32>,
    /// The memory clock.
    pub memory_mhz: Option<u32>,
    /// The temperature at the edge of the die.
    pub temperature_c: Option<f64>,
    /// How busy the GPU is, with the work of all programs.
    pub load_percent: Option<u32>,
    /// The power drawn. On an APU it includes the CPU's.
    pub power_watts: Option<f64>,
}

/// Holds a GPU's clocks steady until it is dropped, or the process ends.
#[derive(Debug)]
#[must_use = "the clocks are let go when this is dropped"]
pub struct StableClocks {
    drm: Arc<Drm>,
    context: u32,
}

impl Sensors {
    /// Opens the render node and finds the GPU's hwmon files.
    pub fn open(node: &RenderNode) -> Result<Self> {
        let drm = Drm::new(node.open()?);
        let (_, [_, drm_minor, _]) = amdgpu_driver(&drm, node)?;
        Ok(Self {
            drm: Arc::new(drm),
            drm_minor,
            hwmon: node.hwmon(),
        })
    }

    /// Reads them all. That asks the GPU's firmware and can take milliseconds, so keep it out of
    /// what is being timed.
    pub fn read(&self) -> Reading {
        read(|sensor| self.sensor(sensor), self.hwmon.as_deref())
    }

    /// The highest shader clock that the kernel knows of.
    pub fn peak_shader_mhz(&self) -> Option<u32> {
        let device = self
            .drm
            .query::<uapi::InfoDevice>(uapi::INFO_DEV_INFO, 0)
            .ok();
        let rated = device.and_then(|device| u32::try_from(device.max_engine_clock / 1000).ok());
        // Some APUs are rated at their lowest clock.
        let peak_state = self.sensor(uapi::INFO_SENSOR_PEAK_PSTATE_GFX_SCLK);
        rated
            .into_iter()
            .chain(peak_state)
            .filter(|mhz| MHZ.contains(mhz))
            .max()
    }

    /// How many bytes of buffers the kernel has moved between kinds of memory, for all programs,
    /// since the GPU was started. It rises when video memory is short.
    pub fn bytes_moved(&self) -> Option<u64> {
        self.drm.query(uapi::INFO_NUM_BYTES_MOVED, 0).ok()
    }

    /// Fixes the clocks, for every program on the GPU, at the level that it can keep up for ever.
    /// That is below their peak, so work takes longer and varies less.
    ///
    /// Fails with [`Error::Busy`] while anyone else holds them.
    pub fn hold_stable_clocks(&self) -> Result<StableClocks> {
        if self.drm_minor < STABLE_PSTATE_DRM_MINOR {
            return Err(Error::UnsupportedDevice(format!(
                "amdgpu 3.{} cannot hold the GPU's clocks steady; 3.{STABLE_PSTATE_DRM_MINOR} can",
                self.drm_minor
            )));
        }
        let failed = |errno| match errno {
            Errno::EBUSY => {
                Error::Busy("the GPU's clocks are already held, perhaps by a profiler".into())
            }
            _ => Error::from_errno("holding the GPU's clocks steady", errno),
        };
        let hold = StableClocks {
            drm: Arc::clone(&self.drm),
            context: self.drm.create_context().map_err(failed)?,
        };
        self.drm
            .set_stable_pstate(hold.context, uapi::CTX_STABLE_PSTATE_STANDARD)
            .map_err(failed)?;
        Ok(hold)
    }

    fn sensor(&self, sensor: u32) -> Option<u32> {
        self.drm.query(uapi::INFO_SENSOR, sensor).ok()
    }
}

impl Drop for StableClocks {
    fn drop(&mut self) {
        // The kernel puts the clocks back when their context goes, at the latest with the node.
        let _ = self.drm.free_context(self.context);
    }
}

fn read(sensor: impl Fn(u32) -> Option<u32>, hwmon: Option<&Path>) -> Reading {
    let within =
        |which, range: RangeInclusive<u32>| sensor(which).filter(|value| range.contains(value));
    let file = |name| {
        fs::read_to_string(hwmon?.join(name))
            .ok()?
            .trim()
            .parse::<u64>()
            .ok()
    };
    // The ioctl has the same source as the files and only whole watts, so it serves only in their absence.
    let sources = match [file("power1_average"), file("power1_input")] {
        [None, None] => [
            sensor(uapi::INFO_SENSOR_GPU_AVG_POWER).map(|watts| u64::from(watts) * 1_000_000),
            None,
        ],
        files => files,
    };
    let microwatts = sources
        .into_iter()
        .flatten()
        .find(|power| MICROWATTS.contains(power) && !UNMEASURED_MICROWATTS.contains(power));
    // The load says which average the clock is, and the kernel may refresh both between two
    // queries. The lower of the loads around the clock is not above the one that went with it.
    let load_before = within(uapi::INFO_SENSOR_GPU_LOAD, PERCENT);
    let shader_mhz = within(uapi::INFO_SENSOR_GFX_SCLK, MHZ);
    let load_percent = load_before.min(within(uapi::INFO_SENSOR_GPU_LOAD, PERCENT));
    Reading {
        shader_mhz,
        memory_mhz: within(uapi::INFO_SENSOR_GFX_MCLK, MHZ),
        temperature_c: within(uapi::INFO_SENSOR_GPU_TEMP, MILLIDEGREES)
            .map(|value| f64::from(value) / 1e3),
        load_percent,
        power_watts: microwatts.map(|value| value as f64 / 1e6),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn power(files: &[(&str, &str)], ioctl_watts: Option<u32>) -> Option<f64> {
        let hwmon = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::write(hwmon.path().join(name), text).unwrap();
        }
        read(|_| ioctl_watts, Some(hwmon.path())).power_watts
    }

    #[test]
    fn power_comes_from_the_finest_source_there_is() {
        let (average, input) = (
            ("power1_average", "41250000\n"),
            ("power1_input", "38500000\n"),
        );
        assert_eq!(power(&[average, input], Some(41)), Some(41.25));
        assert_eq!(power(&[input], Some(41)), Some(38.5));
        assert_eq!(
            power(&[("power1_average", "0\n"), input], Some(41)),
            Some(38.5)
        );
        assert_eq!(power(&[], Some(41)), Some(41.0));
        assert_eq!(power(&[], None), None);
    }

    #[test]
    fn a_field_that_the_firmware_left_unmeasured_is_no_reading() {
        for text in ["65535000\n", "65136000\n"] {
            assert_eq!(power(&[("power1_average", text)], Some(65)), None);
        }
        assert_eq!(
            power(&[("power1_input", "65535000000\n")], Some(0xFFFF)),
            None
        );
        let ones = |sensor| {
            Some(if sensor == uapi::INFO_SENSOR_GPU_TEMP {
                0xFFFF * 1000
            } else {
                0xFFFF
            })
        };
        assert_eq!(read(ones, None), Reading::default());
        assert_eq!(
            read(|_| Some(0), None),
            Reading {
                load_percent: Some(0),
                ..Reading::default()
            }
        );
    }

    #[test]
    fn a_clock_that_counts_sleep_never_comes_with_the_load_of_a_later_moment() {
        for refreshed_at in 0..8 {
            let queries = std::cell::Cell::new(0);
            let sensor = |which| {
                let is_awake = queries.replace(queries.get() + 1) >= refreshed_at;
                match which {
                    uapi::INFO_SENSOR_GFX_SCLK => Some(if is_awake { 2400 } else { 200 }),
                    uapi::INFO_SENSOR_GPU_LOAD => Some(if is_awake { 60 } else { 8 }),
                    _ => None,
                }
            };
            let reading = read(sensor, None);
            let pair = (reading.shader_mhz, reading.load_percent);
            assert_ne!(pair, (Some(200), Some(60)));
        }
    }

    #[test]
    fn each_sensor_arrives_in_its_own_field_and_unit() {
        let reading = read(
            |sensor| {
                [2400, 1249, 61_500, 97, 303]
                    .get(sensor as usize - 1)
                    .copied()
            },
            None,
        );
        let expected = Reading {
            shader_mhz: Some(2400),
            memory_mhz: Some(1249),
            temperature_c: Some(61.5),
            load_percent: Some(97),
            power_watts: Some(303.0),
        };
        assert_eq!(reading, expected);
    }
}
