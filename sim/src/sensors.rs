//! A GPU's sensors. The readings are invented, and change only as the host's description says.

use std::ops::RangeInclusive;

use crate::chip::Chip;

const WATTS: u32 = 120;
const MILLIDEGREES: u32 = 45_000;
const THROTTLED_MILLIDEGREES: u32 = 105_000;
const THROTTLED_PERCENT: u32 = 40;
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
}

impl Sensors {
    /// Answers an `AMDGPU_INFO_SENSOR_*` query, on a file that has asked for the shader clock
    /// `clock_readings` times before.
    pub fn read(&self, chip: &Chip, sensor: u32, clock_readings: &mut u64) -> Option<u32> {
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
        match (sensor, self.power) {
            (SHADER_CLOCK, _) if throttled => Some(shader_mhz * THROTTLED_PERCENT / 100),
            (SHADER_CLOCK | PEAK_SHADER_CLOCK, _) => Some(shader_mhz),
            (MEMORY_CLOCK | PEAK_MEMORY_CLOCK, _) => Some(memory_mhz),
            (TEMPERATURE, _) => Some(if throttled {
                THROTTLED_MILLIDEGREES
            } else {
                MILLIDEGREES
            }),
            (LOAD, _) => Some(self.load),
            // The kernel falls back from the average to the input.
            (AVERAGE_POWER, Power::Average | Power::Input) | (INPUT_POWER, Power::Input) => {
                Some(WATTS)
            }
            (AVERAGE_POWER, Power::Sentinel) => Some(UNMEASURED),
            _ => None,
        }
    }

    /// The files of the GPU's hwmon folder, in hertz, millidegrees and microwatts. They never throttle.
    pub fn hwmon(&self, chip: &Chip) -> impl Iterator<Item = (&'static str, u64)> {
        let power = match self.power {
            Power::Average => Some(("power1_average", u64::from(WATTS) * 1_000_000)),
            Power::Input => Some(("power1_input", u64::from(WATTS) * 1_000_000)),
            // Taken for milliwatts, the sentinel is a plausible 66 W.
            Power::Sentinel => Some(("power1_average", u64::from(UNMEASURED) * 1000)),
            Power::None => None,
        };
        [
            ("freq1_input", chip.engine_khz * 1000),
            ("freq2_input", chip.memory_khz * 1000),
            ("temp1_input", MILLIDEGREES.into()),
        ]
        .into_iter()
        .chain(power)
    }
}
