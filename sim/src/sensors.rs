//! A GPU's sensors. The readings are invented. They stay as the host's description sets them, unless
//! that asks for them to follow the work.

use std::ops::RangeInclusive;

use crate::board::Board;
use crate::chip::Chip;
use crate::isa::Generation;

const WATTS: f64 = 120.0;
const IDLE_WATTS: f64 = 20.0;
const MILLIDEGREES: u32 = 45_000;
const THROTTLED_MILLIDEGREES: u32 = 105_000;
const THROTTLED_PERCENT: u32 = 40;
/// Only a GPU with work to do throttles.
const THROTTLED_LOAD: u32 = 40;
/// What firmware reports for a figure that it does not measure.
const UNMEASURED: u32 = 0xffff;

/// Which power sensor a GPU has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Power {
    #[default]
    Average,
    Input,
    None,
    /// An average that the firmware does not fill in.
    Sentinel,
}

impl Power {
    pub const NAMES: [(&str, Self); 4] = [
        ("average", Self::Average),
        ("input", Self::Input),
        ("none", Self::None),
        ("sentinel", Self::Sentinel),
    ];
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sensors {
    pub power: Power,
    /// Another user's load, in percent.
    pub load: u32,
    /// The readings of the shader clock, counted from 1, during which the GPU is hot and slow.
    pub throttle: Option<RangeInclusive<u64>>,
    /// Whether load, clock and power follow the work.
    pub live: bool,
}

struct Metrics {
    load: u32,
    shader_mhz: u32,
    watts: f64,
}

impl Sensors {
    fn metrics(&self, chip: &Chip, board: &Board) -> Metrics {
        let load = (self.throttle.as_ref()).map_or(self.load, |_| self.load.max(THROTTLED_LOAD));
        let peak_mhz = (chip.engine_khz / 1000) as u32;
        if !self.live {
            return Metrics {
                load,
                shader_mhz: peak_mhz,
                watts: WATTS,
            };
        }
        let averages = board.averages();
        let load = load.max((100.0 * averages.activity) as u32);
        // Up to this load the kernel reports an average that counts deep sleep as no clock at all
        // (`BUSY_THRESHOLD` in `navi10_ppt.c`, `smu_v13_0_0_ppt.c` and `smu_v14_0_2_ppt.c`).
        let includes_sleep = match chip.generation {
            Generation::Gfx9 => false,
            Generation::Gfx12 => load <= 5,
            _ => load <= 15,
        };
        Metrics {
            load,
            shader_mhz: match includes_sleep {
                true => peak_mhz * load.max(1) / 100,
                false => peak_mhz,
            },
            watts: IDLE_WATTS + (WATTS - IDLE_WATTS) * averages.power,
        }
    }

    /// Answers an `AMDGPU_INFO_SENSOR_*` query, on a file that has asked for the shader clock
    /// `clock_readings` times before.
    pub fn read(
        &self,
        chip: &Chip,
        board: &Board,
        sensor: u32,
        clock_readings: &mut u64,
    ) -> Option<u32> {
        const SHADER_CLOCK: u32 = 1;
        const MEMORY_CLOCK: u32 = 2;
        const TEMPERATURE: u32 = 3;
        const LOAD: u32 = 4;
        const AVERAGE_POWER: u32 = 5;
        const PEAK_SHADER_CLOCK: u32 = 10;
        const PEAK_MEMORY_CLOCK: u32 = 11;
        const INPUT_POWER: u32 = 12;
        *clock_readings += u64::from(sensor == SHADER_CLOCK);
        let throttled = self
            .throttle
            .as_ref()
            .is_some_and(|range| range.contains(clock_readings));
        let [shader_mhz, memory_mhz] =
            [chip.engine_khz, chip.memory_khz].map(|khz| (khz / 1000) as u32);
        let metrics = self.metrics(chip, board);
        match (sensor, self.power) {
            (SHADER_CLOCK, _) if throttled => Some(shader_mhz * THROTTLED_PERCENT / 100),
            (SHADER_CLOCK, _) => Some(metrics.shader_mhz),
            (PEAK_SHADER_CLOCK, _) => Some(shader_mhz),
            (MEMORY_CLOCK | PEAK_MEMORY_CLOCK, _) => Some(memory_mhz),
            (TEMPERATURE, _) => Some(if throttled {
                THROTTLED_MILLIDEGREES
            } else {
                MILLIDEGREES
            }),
            (LOAD, _) => Some(metrics.load),
            // The kernel falls back from the average to the input.
            (AVERAGE_POWER, Power::Average | Power::Input) | (INPUT_POWER, Power::Input) => {
                Some(metrics.watts as u32)
            }
            (AVERAGE_POWER, Power::Sentinel) => Some(UNMEASURED),
            _ => None,
        }
    }

    /// The sensors' files, by their paths from the device's folder, most of them under `hwmon`.
    /// They are in percent, hertz, millidegrees and microwatts, and never throttle.
    pub fn files(
        &self,
        chip: &Chip,
        drm_minor: u32,
        board: &Board,
        hwmon: &str,
    ) -> Vec<(String, u64)> {
        let metrics = self.metrics(chip, board);
        let microwatts = (metrics.watts * 1e6) as u64;
        let power = match self.power {
            Power::Average => Some(("power1_average", microwatts)),
            Power::Input => Some(("power1_input", microwatts)),
            Power::Sentinel => Some(("power1_average", 1000 * sentinel_milliwatts(drm_minor))),
            Power::None => None,
        };
        let readings = [
            ("freq1_input", u64::from(metrics.shader_mhz) * 1_000_000),
            ("freq2_input", chip.memory_khz * 1000),
            ("temp1_input", MILLIDEGREES.into()),
        ];
        (readings.into_iter().chain(power))
            .map(|(name, reading)| (format!("{hwmon}/{name}"), reading))
            .chain([("gpu_busy_percent".into(), metrics.load.into())])
            .collect()
    }
}

/// Taken for an APU's milliwatts, the sentinel is a plausible 65 W. Up to Linux 6.12 it becomes
/// 256ths of a watt (`yellow_carp_ppt.c`), which are then added as milliwatts (`power_2_mwatt`).
fn sentinel_milliwatts(drm_minor: u32) -> u64 {
    let fixed_point = (u64::from(UNMEASURED) << 8) / 1000;
    match drm_minor {
        ..=61 => (fixed_point >> 8) * 1000 + (fixed_point & 0xff),
        _ => UNMEASURED.into(),
    }
}
