//! The thread-configuration optimiser: a good work-group and tile, found without measuring.
//!
//! It knows two kinds of operation. A stream touches each element once, in work-groups of one
//! dimension. A product sums over tiles, in work-groups of two. Its costs rank configurations, and
//! predict no time: the tuner has the last word.

mod machine;
#[cfg(test)]
mod tests;
mod tiling;

pub use machine::{Footprint, Limiter, Machine, Occupancy, Vendor};
pub use tiling::Tiling;

// Rough costs, in multiply-adds, of what a product does beside them.
const SHARED_READ: f64 = 2.0;
const BUFFER_READ: f64 = 16.0;
const BARRIER_OF_A_STAGE: f64 = 16.0;
/// The share of its own time for which a wave waits, unless other waves fill the gap.
const WAITING: f64 = 0.5;
/// Larger work-groups gain nothing in reuse that they do not lose at barriers and in the last round.
const WIDEST_ADVISED: u32 = 256;
/// More sums an invocation can win, but only if the compiler spills none, which takes a measurement.
const MOST_SUMS_ADVISED: u32 = 64;
/// An unrolled loop over more than this outgrows the instruction cache, and is slow to compile.
const LONGEST_STAGE: u32 = 1024;

impl Machine {
    /// The work-group sizes that a stream could use here.
    pub fn stream_widths(&self) -> Vec<u32> {
        let widths = (3..=10).map(|power| 1 << power);
        widths
            .filter(|&it| it >= self.wave_size && self.fits(Footprint::of_stream(it)))
            .collect()
    }

    /// The width, among those given, that keeps the most lanes busy on this many invocations.
    /// Of equals it is the widest, which has the fewest groups to launch.
    pub fn advise_stream(&self, invocations: usize, among: &[u32]) -> Option<u32> {
        let busy_lanes = |&width: &u32| {
            let groups = invocations.div_ceil(width as usize).max(1);
            let groups_at_once = self
                .occupancy(Footprint::of_stream(width))
                .map_or(1, |it| it.groups);
            let units = groups.min(self.compute_units as usize);
            let resident = (units * groups_at_once as usize * width as usize).min(invocations);
            (units, resident, width)
        };
        let is_usable =
            |&width: &u32| width <= WIDEST_ADVISED && self.fits(Footprint::of_stream(width));
        among
            .iter()
            .copied()
            .filter(is_usable)
            .max_by_key(busy_lanes)
    }

    /// The tilings that a product could use here: whole waves, and nothing spilled from registers.
    pub fn tilings(&self) -> Vec<Tiling> {
        let pairs = |sides: &'static [u32]| {
            (sides.iter()).flat_map(move |&a| sides.iter().map(move |&b| [a, b]))
        };
        let mut tilings = Vec::new();
        for threads in pairs(&[2, 4, 8, 16, 32]) {
            for registers in pairs(&[4, 8, 16]) {
                tilings.extend([0, 4, 8, 16, 32].map(|stage_depth| Tiling {
                    threads,
                    registers,
                    stage_depth,
                }));
            }
        }
        tilings.retain(|tiling| {
            let footprint = tiling.footprint();
            self.fits(footprint)
                && footprint.invocations >= self.wave_size
                && footprint.registers <= self.most_registers
                && tiling.sums() * tiling.stage_depth <= LONGEST_STAGE
                && (self.vendor != Vendor::Software || tiling.stage_depth == 0)
        });
        tilings
    }

    /// The tiling, among those given, that leaves the busiest compute unit least to do on an output
    /// of these rows and columns.
    pub fn advise_tiling(&self, output: [usize; 2], among: &[Tiling]) -> Option<Tiling> {
        if self.vendor == Vendor::Software {
            return among.iter().copied().find(|it| *it == Tiling::UNSTAGED);
        }
        let costs = (among.iter())
            .filter(|it| {
                it.footprint().invocations <= WIDEST_ADVISED && it.sums() <= MOST_SUMS_ADVISED
            })
            .filter_map(|&it| Some((it, self.cost_of_a_term(it, output)?)));
        // Of equals, the widest along the columns, whose accesses to memory are contiguous.
        let best = costs.min_by(|(a, a_cost), (b, b_cost)| {
            a_cost
                .total_cmp(b_cost)
                .then(b.threads[1].cmp(&a.threads[1]))
        });
        Some(best?.0)
    }

    fn cost_of_a_term(&self, tiling: Tiling, output: [usize; 2]) -> Option<f64> {
        let footprint = tiling.footprint();
        let occupancy = self.occupancy(footprint)?;
        let sums = f64::from(tiling.sums());
        let operands = f64::from(tiling.registers[0] + tiling.registers[1]);
        let feeding = if tiling.stage_depth == 0 {
            operands * BUFFER_READ
        } else {
            let [rows, columns] = tiling.tile();
            let staged = f64::from(rows + columns) / f64::from(footprint.invocations);
            operands * SHARED_READ
                + staged * BUFFER_READ
                + BARRIER_OF_A_STAGE / f64::from(tiling.stage_depth)
        };
        let groups = tiling
            .tiles(output)
            .max(1)
            .div_ceil(self.compute_units as usize) as f64;
        let waves_of_a_group = f64::from(self.waves(footprint)) / f64::from(self.simds);
        let resident = groups.min(occupancy.groups.into()) * waves_of_a_group;
        // A lone wave on a SIMD does not go faster for the other SIMDs being idle.
        let utilisation = resident / (resident.max(1.0) + WAITING);
        Some(groups * waves_of_a_group * (sums + feeding) / utilisation)
    }
}
