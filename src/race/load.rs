//! Notices other people's work, on the GPU and on the host's cores.

use std::thread::sleep;
use std::time::Duration;

use nix::sched::sched_getaffinity;
use nix::unistd::Pid;

use crate::exec::Context;
use crate::select::Reading;

/// Gives the host's load in percent, in place of measuring it.
const HOST_LOAD_VARIABLE: &str = "GPUDERBY_HOST_LOAD";
/// One busy core of two counts, and a desktop's background work does not.
const HOST_BUSY_PERCENT: f64 = 40.0;
/// Linux counts a core's time in hundredths of a second.
const HOST_WINDOW: Duration = Duration::from_millis(60);

/// The GPU's load, if it stays high while none of our work runs. The sensor lags, so at first it
/// may still show our own last race.
pub fn on_gpu(context: &dyn Context) -> Option<f64> {
    let mut reading = context.sense().filter(Reading::is_busy)?;
    for _ in 0..3 {
        sleep(Duration::from_millis(100));
        reading = context.sense().filter(Reading::is_busy)?;
    }
    reading.load_percent
}

/// The load on the cores that this process may use, if it is high while none of our work runs.
pub fn on_host() -> Option<f64> {
    let given = std::env::var(HOST_LOAD_VARIABLE).ok();
    let load = given.and_then(|text| text.parse().ok()).or_else(measure);
    load.filter(|&load| load >= HOST_BUSY_PERCENT)
}

fn measure() -> Option<f64> {
    let read = || std::fs::read_to_string("/proc/stat").ok();
    // If only this thread runs, there is no need to wait and see. Our others spin briefly after their work.
    for _ in 0..4 {
        if read()?.contains("\nprocs_running 1\n") {
            return None;
        }
        sleep(Duration::from_micros(500));
    }
    let before = read()?;
    sleep(HOST_WINDOW);
    let ours = sched_getaffinity(Pid::this()).ok()?;
    percent_busy(&before, &read()?, |core| ours.is_set(core) == Ok(true))
}

/// How busy some cores were between two readings of `/proc/stat`.
fn percent_busy(before: &str, after: &str, is_ours: impl Fn(usize) -> bool) -> Option<f64> {
    let ticks = |line: &str| {
        let mut words = line.strip_prefix("cpu")?.split(' ');
        words.next()?.parse().ok().filter(|&core| is_ours(core))?;
        // User, nice, system, idle, waiting for I/O, two kinds of interrupt, and stolen.
        let ticks: Vec<f64> = words.take(8).flat_map(str::parse).collect();
        Some([ticks.get(3..5)?.iter().sum(), ticks.iter().sum()])
    };
    let sums = |text: &str| {
        let cores = text.lines().filter_map(ticks);
        cores.fold([0.0; 2], |sum, core: [f64; 2]| {
            [sum[0] + core[0], sum[1] + core[1]]
        })
    };
    let [idle, all] = [0, 1].map(|kind| sums(after)[kind] - sums(before)[kind]);
    (all > 0.0).then(|| 100.0 * (1.0 - idle / all))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_cores_that_we_may_use_count() {
        let before =
            "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 10 0 0 50 0 0 0 0 0 0\ncpu1 10 0 0 50 0 0 0 0 0 0\n";
        let after =
            "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 14 0 1 50 0 0 0 1 4 0\ncpu1 10 0 0 55 1 0 0 0 0 0\n";
        let load = |cores: &[usize]| percent_busy(before, after, |core| cores.contains(&core));
        assert_eq!(
            [load(&[0]), load(&[1]), load(&[0, 1]), load(&[2])],
            [Some(100.0), Some(0.0), Some(50.0), None]
        );
    }
}
