//! A profile as tables.

use std::fmt;

use super::Profile;
use super::totals::{Kernel, Operation, Process};
use crate::report::layout::{Align, bytes, columns, time};
use crate::trace::Gauge;

/// Writes nothing if there are no rows. The first `words` columns hold words, and the rest numbers.
fn table(
    f: &mut fmt::Formatter<'_>,
    headings: &[&str],
    words: usize,
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let align = |column| [Align::Right, Align::Left][usize::from(column < words)];
    let headings = Vec::from_iter(headings.iter().zip(0..).map(|(&it, at)| (it, align(at))));
    match Vec::from_iter(rows) {
        rows if rows.is_empty() => Ok(()),
        rows => write!(f, "\n{}", columns(&headings, &rows)),
    }
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".into())
}

fn operation(row: &Operation) -> Vec<String> {
    vec![
        row.name.into(),
        row.count.to_string(),
        time(row.total_ns as f64),
        time(row.mean_ns),
        time(row.max_ns as f64),
    ]
}

fn kernel(row: &Kernel) -> Vec<String> {
    let percent = |share: Option<f64>| or_dash(share.map(|it| format!("{:.0}%", 100.0 * it)));
    vec![
        row.place.path.clone(),
        row.place.device_kind.clone(),
        row.kernel.into(),
        row.dispatches.to_string(),
        or_dash(row.total_ns.map(|total| time(total as f64))),
        or_dash(row.mean_ns.map(time)),
        percent(row.thread_utilisation),
        percent(row.occupancy),
    ]
}

fn memory(row: &Process) -> Option<Vec<String>> {
    let hits = |hits, misses| format!("{hits} of {}", hits + misses);
    (row.peak_bytes + row.cache_hits + row.cache_misses > 0).then(|| {
        vec![
            row.name.clone(),
            bytes(row.live_bytes),
            bytes(row.peak_bytes),
            hits(row.pool_hits, row.pool_misses),
            hits(row.cache_hits, row.cache_misses),
        ]
    })
}

fn sensors(row: &Process) -> impl Iterator<Item = Vec<String>> {
    row.sensors.iter().map(|(&gauge, range)| {
        let values = [range.min, range.mean, range.max].map(|value| format!("{value:.1}"));
        [&[row.name.clone(), label(gauge).into()], &values[..]].concat()
    })
}

pub fn label(gauge: Gauge) -> &'static str {
    match gauge {
        Gauge::LiveBytes => "live memory (bytes)",
        Gauge::ShaderMhz => "shader clock (MHz)",
        Gauge::Celsius => "temperature (°C)",
        Gauge::LoadPercent => "load (%)",
        Gauge::Watts => "power (W)",
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (totals, kernels) = (&self.totals, self.totals.kernels());
        writeln!(f, "A profile of {}", time((self.end - self.start) as f64))?;
        let headings = ["on the host", "count", "total", "mean", "max"];
        table(f, &headings, 1, totals.operations().iter().map(operation))?;
        let headings = "path kind kernel dispatches total mean threads occupancy";
        let headings = Vec::from_iter(headings.split(' '));
        table(f, &headings, 3, kernels.iter().map(kernel))?;
        let is_no_gpu = |row: &Kernel| matches!(&*row.place.device_kind, "simulated" | "software");
        if kernels.iter().any(is_no_gpu) {
            writeln!(f, "Simulated and software times say nothing of any GPU.")?;
        }
        let processes = || totals.processes.values();
        let headings = ["process", "live", "peak", "pool hits", "cache hits"];
        table(f, &headings, 1, processes().filter_map(memory))?;
        let headings = ["process", "sensor", "min", "mean", "max"];
        table(f, &headings, 2, processes().flat_map(sensors))?;
        match self.left_out {
            0 => Ok(()),
            count => writeln!(f, "\nThe timeline had no room for the last {count} events."),
        }
    }
}
