//! Smaller races before a large one, which spare it the paths that cannot win.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Engine;
use crate::ops::WORK_PER_ELEMENT_MOVED;
use crate::path::{DeviceKind, PathKind};
use crate::race::Protocol;
use crate::select::{Objective, Summary};
use crate::store::{CandidateRecord, Status};
use crate::work::{Chain, Choice, Operation, Request, Work};

/// On work of this size, a software driver takes a millisecond or more.
const SMALLEST: u64 = 1 << 24;
/// Each is this much larger than the one before.
const GROWTH: u64 = 4;
/// The real race is this much larger than the last.
const LAST_STEP: u64 = 16;
/// A shorter run may be mostly launch and idle units, and says nothing of larger work.
const TELLING_NS: f64 = 1e6;
/// A path is out if its best run, even without transfers, takes this many times the leader's usual cost.
const HOPELESS: f64 = 4.0;
/// To check a candidate before and after, to warm it up, and to time it once.
const FEWEST_RUNS: f64 = 5.0;
const SECONDS_WORTH_A_WARNING: f64 = 30.0;

/// The paths that are out, each with the reason.
pub(super) type Eliminated = BTreeMap<PathKind, String>;

fn size(operation: &Operation) -> u64 {
    (operation.flops()).max(operation.bytes() / 4 * WORK_PER_ELEMENT_MOVED)
}

/// The operation with its largest sizes halved, until it is at most this many operations with its traffic counted.
pub(super) fn reduced(operation: &Operation, most: u64) -> Operation {
    let mut operation = operation.clone();
    while size(&operation) > most {
        let mut request = Request::from(&operation);
        request.shape.sort_by_key(|&(_, size)| Reverse(size));
        let halving = |axis: usize| {
            let mut smaller = request.clone();
            smaller.shape[axis].1 /= 2;
            smaller.operation().ok()
        };
        let long_axes = request.shape.iter().filter(|(_, size)| *size > 1).count();
        match (0..long_axes).find_map(halving) {
            Some(smaller) => operation = smaller,
            None => break,
        }
    }
    operation
}

/// The leader, and each path that cannot catch up with it, with how far it is behind.
fn stragglers(
    candidates: &[CandidateRecord],
    rules: (Objective, bool),
) -> Option<(PathKind, Vec<(PathKind, f64)>)> {
    let right = || {
        candidates
            .iter()
            .filter(|it| it.status == Status::Ok && !it.is_simulated())
    };
    let costs = right().filter_map(|it| Some((it.path, Summary::of(it.costs(rules))?.median)));
    let (leader, cost) = costs.min_by(|a, b| a.1.total_cmp(&b.1))?;
    let behind = |&path: &PathKind| {
        let times = right()
            .filter(|it| it.path == path)
            .flat_map(CandidateRecord::host_times);
        let best = times.reduce(f64::min)?;
        (best >= TELLING_NS.max(HOPELESS * cost)).then_some((path, best / cost))
    };
    Some((leader, PathKind::ALL.iter().filter_map(behind).collect()))
}

impl Engine {
    /// The reduced forms of some work, the smallest first. A job or a sequence has no sizes that we could change.
    fn rungs(&self, chain: &Chain) -> impl Iterator<Item = Chain> + use<> {
        let (operation, options) = (chain.last().clone(), &self.options);
        let applies = chain.is_one_operation()
            && operation.job().is_none()
            && options.custom.is_empty()
            && options.protocol.objective == Objective::Time
            && self.device.kind() != DeviceKind::Simulated;
        let most = size(&operation) / LAST_STEP;
        let sizes = std::iter::successors(applies.then_some(most), |it| Some(it / GROWTH));
        (Vec::from_iter(sizes.take_while(|&it| it >= SMALLEST))
            .into_iter()
            .rev())
        .map(move |it| reduced(&operation, it))
        .filter(move |it| size(it) <= most)
        .map(Chain::from)
    }

    /// Each smaller race is kept like any other, so an interrupt loses only the one in hand.
    pub(super) fn eliminate(&mut self, chain: &Chain) -> Eliminated {
        let mut out = Eliminated::new();
        let may_run = |&path: &PathKind| {
            let choice = Choice::new(path);
            self.context(&choice).is_ok() && !self.stands_in(path)
        };
        let paths = Vec::from_iter(self.options.paths().filter(may_run));
        // Enough to tell a factor of four, after the check's runs. So few samples make a decision provisional.
        let brief = Protocol {
            warmups: Some(0),
            samples: 2,
            ..self.options.protocol
        };
        for rung in self.rungs(chain) {
            if paths.len() <= out.len() + 1 {
                break;
            }
            let candidates = match self.recall(&rung) {
                Ok(decision) => self.store.candidates(decision.race),
                Err(stale) => {
                    let (results, _) = self.race_without(
                        &Work::random(rung.clone(), 0),
                        stale.reason,
                        &out,
                        brief,
                    );
                    Vec::from_iter(results.outcomes.into_iter().map(|it| it.record))
                }
            };
            let Some((leader, behind)) = stragglers(&candidates, self.options.protocol.rules())
            else {
                break;
            };
            for (path, ratio) in behind {
                let why = format!(
                    "on smaller work it took {ratio:.0} times as long as {leader}: `probe` measures it anyway"
                );
                out.insert(path, why);
            }
        }
        out
    }

    /// Says if measuring every path will take long, going by one run of each on smaller work.
    pub(super) fn warn_if_long(&mut self, chain: &Chain) {
        let is_large = size(chain.last()) >= SMALLEST * LAST_STEP * LAST_STEP;
        let Some(small) = self.rungs(chain).next().filter(|_| is_large) else {
            return;
        };
        let mut choices = self.line_up(&small).0;
        // Those that use KFD would change the power profile.
        choices.retain(|it| !self.stands_in(it.path) && !it.path.properties().uses_kfd);
        let mut entrants = Vec::from_iter(choices.into_iter().map(|it| self.entrant(it, &small)));
        let scale = size(chain.last()) as f64 / size(small.last()) as f64;
        let results = self.hold(&mut entrants, &Work::random(small, 0), &Protocol::default());
        let times = results
            .outcomes
            .iter()
            .filter_map(|it| Some((it.path.name(), it.time_ns()?.min)));
        let (mut slow, times): (Vec<_>, Vec<_>) = times.filter(|it| it.1 >= TELLING_NS).unzip();
        let seconds = FEWEST_RUNS * scale * times.iter().sum::<f64>() * 1e-9;
        slow.dedup();
        if seconds >= SECONDS_WORTH_A_WARNING {
            self.store.warn(&format!(
                "going by smaller work, this race may take {:.0} min or more, most of it on {}: --path leaves paths out",
                (seconds / 60.0).ceil(),
                slow.join(", ")
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::builtin::Gemm;
    use crate::store::SampleRecord;

    fn timed(path: PathKind, microseconds: &[u64], transfer_us: f64) -> CandidateRecord {
        let sample = |time: &u64| SampleRecord {
            host_ns: 1000 * time,
            ..SampleRecord::default()
        };
        CandidateRecord {
            path,
            variant: None,
            form: None,
            identity: None,
            status: Status::Ok,
            reason: None,
            selected: false,
            max_error: None,
            warmups: 0,
            transfer_ns: Some(1000.0 * transfer_us),
            samples: microseconds.iter().map(sample).collect(),
        }
    }

    #[test]
    fn only_a_path_that_computes_slowly_in_every_variant_and_sample_is_out() {
        let out = |rivals: &[(&[u64], f64)]| {
            let rivals = rivals.iter().map(|it| timed(PathKind::Vulkan, it.0, it.1));
            let all = Vec::from_iter(rivals.chain([timed(PathKind::Cpu, &[100], 0.0)]));
            stragglers(&all, (Objective::Time, true)).unwrap().1
        };
        assert_eq!(out(&[(&[7000, 8000], 0.0)]), [(PathKind::Vulkan, 70.0)]);
        // Launches and transfers weigh less in larger work.
        assert_eq!(out(&[(&[900], 0.0)]), []);
        assert_eq!(out(&[(&[50], 9000.0)]), []);
        assert_eq!(out(&[(&[7000, 300, 8000], 0.0)]), []);
        assert_eq!(out(&[(&[7000], 0.0), (&[300], 0.0)]), []);
    }

    #[test]
    fn the_longest_axes_are_halved() {
        let smaller = reduced(&Gemm::new(4096, 4096, 4096).into(), SMALLEST);
        assert_eq!(smaller.flops(), SMALLEST);
        assert!(Request::from(&smaller).shape.iter().all(|it| it.1 >= 128));
    }
}
