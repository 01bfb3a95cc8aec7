//! The description of a simulated host: `CHIP[,OPTION...]`, with several GPUs joined by `+`.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::chip::{CHIPS, Chip};
use crate::fault::{Fault, Faults};
use crate::memory::Caches;
use crate::sensors::{Power, Sensors};

/// The render nodes that one host can have.
const MAX_GPUS: usize = 64;
const OPTIONS: &str = "null, display, denied, gc=A.B.C, drm=3.N, me-feature=N, mec=N, wave-save, \
                       full-barriers, broken-barrier=PART, user-queues-only, kfd=STATE, \
                       lazy-doorbells, watchdog=N, sample=N, \
                       threads=N, strict, latency-ms=N, live-sensors, power=KIND, load=N, throttle=A..B and fault=KIND[@N]";

/// Why a host cannot be simulated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpecError {
    /// No profile has this name.
    #[error("unknown simulated chip `{0}`; the known ones are {known}", known = chips().collect::<Vec<_>>().join(", "))]
    UnknownChip(String),
    /// No option has this name.
    #[error("unknown simulator option `{0}`; the known ones are {OPTIONS}")]
    UnknownOption(String),
    /// An option's value has the wrong form.
    #[error("simulator option `{option}` needs {expected}")]
    BadValue {
        /// The option as it was given.
        option: String,
        /// What it takes.
        expected: String,
    },
    /// The host has more GPUs than there are render nodes.
    #[error("a simulated host has at most {MAX_GPUS} GPUs")]
    TooManyGpus,
    /// The process already simulates the host with this description.
    #[error("this process already simulates another host, `{0}`")]
    AlreadyActive(String),
}

/// The names of the chips that can be simulated, oldest first.
pub fn chips() -> impl Iterator<Item = &'static str> {
    CHIPS.iter().map(|chip| chip.name)
}

/// Checks a host's description without simulating it.
///
/// # Errors
/// Names the first chip or option that is not understood.
pub fn check_spec(spec: &str) -> Result<(), SpecError> {
    parse(spec).map(drop)
}

/// One GPU of a host, and the kernel that drives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Gpu {
    pub chip: Chip,
    /// Submissions complete at once, and nothing is executed.
    pub null: bool,
    pub display: bool,
    pub denied: bool,
    /// The kernel saves and restores waves to preempt them.
    pub wave_save: bool,
    /// The caches that `ACQUIRE_MEM` refreshes only when it invalidates L2 too.
    pub stubborn_caches: Caches,
    /// `CS_PARTIAL_FLUSH` waits for nothing once its own job has dispatched.
    pub broken_wait: bool,
    /// A store can miss a line that was loaded since L2 was last invalidated.
    pub keeps_loaded_lines: bool,
    /// The kernel has no rings of its own, and refuses CS.
    pub user_queues_only: bool,
    /// What opening `/dev/kfd` fails with, if anything. The first GPU's counts.
    pub kfd_error: Option<i32>,
    /// Even a null device pauses between looks at its doorbells, and so never contends with the client.
    pub lazy_doorbells: bool,
    /// A hazard inside a dispatch fails its job.
    pub strict: bool,
    pub drm_minor: u32,
    /// The wave instructions that one job may run.
    pub watchdog: u64,
    /// The most work-groups of a dispatch that run.
    pub sample: Option<NonZero<u64>>,
    /// The most threads that run them. By default, one for each core of the host.
    pub threads: Option<NonZero<usize>>,
    /// How long a job that nobody waits for stays queued.
    pub latency: Duration,
    pub faults: Faults,
    pub sensors: Sensors,
}

pub(crate) fn parse(spec: &str) -> Result<Vec<Gpu>, SpecError> {
    let gpus = spec
        .split('+')
        .map(parse_gpu)
        .collect::<Result<Vec<_>, _>>()?;
    if gpus.len() > MAX_GPUS {
        return Err(SpecError::TooManyGpus);
    }
    Ok(gpus)
}

fn parse_gpu(spec: &str) -> Result<Gpu, SpecError> {
    let mut words = spec.split(',').map(str::trim);
    let name = words.next().unwrap_or_default();
    let chip = CHIPS
        .iter()
        .find(|chip| chip.name.eq_ignore_ascii_case(name))
        .ok_or_else(|| SpecError::UnknownChip(name.escape_debug().to_string()))?;
    let mut gpu = Gpu {
        chip: chip.clone(),
        null: false,
        display: false,
        denied: false,
        wave_save: false,
        stubborn_caches: Caches::empty(),
        broken_wait: false,
        keeps_loaded_lines: false,
        user_queues_only: false,
        kfd_error: None,
        lazy_doorbells: false,
        strict: false,
        // Linux 6.12.
        drm_minor: 61,
        watchdog: chip.watchdog(),
        sample: None,
        threads: None,
        latency: Duration::from_millis(2),
        faults: Faults::default(),
        sensors: Sensors::default(),
    };
    for option in words {
        gpu.apply(&option.to_ascii_lowercase())?;
    }
    Ok(gpu)
}

impl Gpu {
    /// Whether the kernel knows a context's guilt only by the error of its last job, as Linux 7.2
    /// does (`amdgpu_ctx_guilty`). Which interface version brought that is not known.
    pub fn forgets_guilt(&self) -> bool {
        self.drm_minor >= 64
    }

    fn apply(&mut self, option: &str) -> Result<(), SpecError> {
        let shown = || option.escape_debug().to_string();
        let needs = |expected: &str| SpecError::BadValue {
            option: shown(),
            expected: expected.into(),
        };
        let not_a_number = |_| needs("a whole number");
        let not_a_count = |_| needs("a whole number above 0");
        match option.split_once('=') {
            None if option == "null" => self.null = true,
            None if option == "display" => self.display = true,
            None if option == "strict" => self.strict = true,
            None if option == "denied" => self.denied = true,
            None if option == "wave-save" => self.wave_save = true,
            None if option == "full-barriers" => self.stubborn_caches = Caches::ABOVE_L2,
            None if option == "live-sensors" => self.sensors.live = true,
            None if option == "user-queues-only" => self.user_queues_only = true,
            None if option == "lazy-doorbells" => self.lazy_doorbells = true,
            Some(("kfd", "denied")) => self.kfd_error = Some(libc::EACCES),
            Some(("kfd", "absent")) => self.kfd_error = Some(libc::ENOENT),
            Some(("kfd", _)) => return Err(needs("denied or absent")),
            Some(("gc", value)) => {
                self.chip.gc_version =
                    version(value).ok_or_else(|| needs("a version such as 12.5.0"))?;
            }
            Some(("drm", value)) => match version(value) {
                Some([3, minor]) => self.drm_minor = minor.into(),
                _ => return Err(needs("a version such as 3.49")),
            },
            Some(("me-feature", value)) => self.chip.me[1] = value.parse().map_err(not_a_number)?,
            Some(("mec", value)) => self.chip.mec[0] = value.parse().map_err(not_a_number)?,
            Some(("broken-barrier", part)) => match part {
                "scalar" => self.stubborn_caches |= Caches::SCALAR,
                "vector" => self.stubborn_caches |= Caches::VECTOR,
                "gl1" => self.stubborn_caches |= Caches::GL1,
                "wait" => self.broken_wait = true,
                "store" => self.keeps_loaded_lines = true,
                _ => return Err(needs("scalar, vector, gl1, wait or store")),
            },
            Some(("watchdog", value)) => self.watchdog = value.parse().map_err(not_a_number)?,
            Some(("sample", value)) => self.sample = Some(value.parse().map_err(not_a_count)?),
            Some(("threads", value)) => self.threads = Some(value.parse().map_err(not_a_count)?),
            Some(("latency-ms", value)) => {
                self.latency = Duration::from_millis(value.parse().map_err(not_a_number)?);
            }
            Some(("power", value)) => {
                let known = Power::NAMES.into_iter().find(|(name, _)| *name == value);
                (_, self.sensors.power) =
                    known.ok_or_else(|| needs("average, input, none or sentinel"))?;
            }
            Some(("load", value)) => {
                let percent = value.parse().ok().filter(|percent| *percent <= 100);
                self.sensors.load = percent.ok_or_else(|| needs("a percentage from 0 to 100"))?;
            }
            Some(("throttle", value)) => {
                self.sensors.throttle =
                    Some(range(value).ok_or_else(|| needs("a range such as 20..40"))?);
            }
            Some(("fault", value)) => {
                let (fault, after) = fault(value).ok_or_else(|| {
                    let names = Fault::NAMES.map(|(name, _)| name).join(", ");
                    needs(&format!(
                        "one of {names}, and may end in @N to strike submission N"
                    ))
                })?;
                self.faults.add(fault, after);
            }
            _ => return Err(SpecError::UnknownOption(shown())),
        }
        Ok(())
    }
}

fn version<const PARTS: usize>(text: &str) -> Option<[u8; PARTS]> {
    let parts: Option<Vec<u8>> = text.split('.').map(|part| part.parse().ok()).collect();
    parts?.try_into().ok()
}

/// A range that includes both its ends.
fn range(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once("..")?;
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
}

/// A fault, and the number of submissions that succeed before it.
fn fault(text: &str) -> Option<(Fault, u64)> {
    let (name, submission) = text.split_once('@').unwrap_or((text, "1"));
    let (_, fault) = Fault::NAMES.into_iter().find(|(known, _)| *known == name)?;
    Some((fault, submission.parse::<u64>().ok()?.checked_sub(1)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_belong_to_the_gpu_before_them_in_any_letter_case() {
        let gpus = parse("GFX1100+gfx1036,Display,gc=12.5.0").unwrap();
        assert_eq!((gpus[0].chip.name, gpus[0].display), ("gfx1100", false));
        assert_eq!(
            (gpus[1].chip.gc_version, gpus[1].display),
            ([12, 5, 0], true)
        );
    }

    #[test]
    fn an_unknown_chip_is_named_beside_the_known_ones() {
        let message = check_spec("gfx1100+gfx9999,null").unwrap_err().to_string();
        assert!(message.contains("`gfx9999`") && chips().all(|chip| message.contains(chip)));
    }

    #[test]
    fn every_bad_description_gets_one_line() {
        let options = [
            "",
            "nul",
            "null=1",
            "gc=1.2",
            "gc=1.2.300",
            "drm=4.0",
            "watchdog=-1",
            "sample=0",
            "threads=0",
            "fault=x",
            "power=x",
            "broken-barrier=x",
            "load=101",
            "throttle=5..2",
            "fault=hang@0",
            "a\nb",
        ];
        let specs = options.map(|option| format!("gfx900,{option}"));
        for spec in specs
            .iter()
            .map(String::as_str)
            .chain(["", "+", "gfx900+", "a\nb"])
        {
            let message = check_spec(spec).expect_err(spec).to_string();
            assert_eq!(message.lines().count(), 1, "{message}");
        }
    }

    #[test]
    fn the_watchdog_scales_with_the_chip() {
        let gpus = parse("gfx1100+gfx1036").unwrap();
        assert_eq!(gpus[0].watchdog, 48 * gpus[1].watchdog);
    }
}
