//! Puts the samples so far before the selector.

use super::entrant::Entrant;
use super::protocol::{EarlyStop, Protocol};
use crate::path::DeviceKind;
use crate::select::{Ranking, Rules, Selector, Summary};

/// With [`EarlyStop::Losers`], a loser still gets this many samples.
const SAMPLES_WORTH_REPORTING: usize = 10;
const SAMPLES_WITHOUT_A_RIVAL: usize = 3;

pub(super) struct Standings {
    /// For real devices and for simulated ones, which never meet.
    selectors: [Selector; 2],
    /// The entrants that each of them still weighs.
    contenders: [Vec<usize>; 2],
    early_stop: EarlyStop,
}

impl Standings {
    /// Also brings each outcome's flags and cost up to date.
    pub fn new(
        entrants: &mut [Entrant],
        protocol: &Protocol,
        (gpu_is_busy, host_is_busy): (bool, bool),
    ) -> Self {
        let rules = Rules {
            max_samples: protocol.samples,
            early_stop: true,
            incumbent: entrants.iter().position(|it| it.is_incumbent),
        };
        let mut selectors = [(); 2].map(|()| Selector::new(entrants.len(), rules));
        let mut contenders = [Vec::new(), Vec::new()];
        let readings = entrants
            .iter()
            .flat_map(|entrant| &entrant.outcome.samples)
            .filter_map(|sample| sample.reading);
        // Nothing says whose arrays were moved, or whether they came back.
        let is_disturbed = gpu_is_busy || readings.clone().any(|it| it.saw_memory_move());
        // Not the very highest, which one stray reading could set.
        let highest_clock = Summary::of(readings.filter_map(|reading| reading.working_mhz()))
            .map_or(0.0, |clocks| clocks.p95);

        for (index, entrant) in entrants.iter_mut().enumerate() {
            let (is_ranked, outcome) = (entrant.is_ranked(), &mut entrant.outcome);
            let is_unfit = |reading: crate::select::Reading| {
                is_disturbed || reading.is_throttled(highest_clock)
            };
            let is_crowded = host_is_busy && outcome.kind() == Some(DeviceKind::Host);
            for sample in &mut outcome.record.samples {
                sample.flagged = is_crowded || sample.reading.is_some_and(is_unfit);
            }

            let class = usize::from(outcome.is_simulated());
            selectors[1 - class].fail(index);
            let selector = &mut selectors[class];
            for sample in &outcome.samples {
                if let Some(cost) = outcome.cost_of(sample, protocol.rules()) {
                    selector.record(index, cost, sample.flagged);
                }
            }
            // With samples but no cost, it lacks the sensor that the objective needs.
            if !is_ranked || (!outcome.samples.is_empty() && selector.cost(index).is_none()) {
                selector.fail(index);
            } else {
                contenders[class].push(index);
            }
            (outcome.cost, outcome.converged) = (selector.cost(index), selector.converged(index));
        }
        Self {
            selectors,
            contenders,
            early_stop: protocol.early_stop,
        }
    }

    /// Whether another sample of this entrant would tell anything.
    pub fn wants(&self, index: usize, entrant: &Entrant, has_rivals_to_come: bool) -> bool {
        let outcome = &entrant.outcome;
        let class = usize::from(outcome.is_simulated());
        let selector = &self.selectors[class];
        match self.early_stop {
            EarlyStop::Never => true,
            // Simulated time is not worth waiting for.
            EarlyStop::Losers => {
                outcome.samples.len() < SAMPLES_WORTH_REPORTING
                    || !(outcome.is_simulated() || selector.is_clear_loser(index))
            }
            EarlyStop::WhenDecided => {
                let has_rival = self.contenders[class]
                    .iter()
                    .any(|&other| other != index && !selector.is_clear_loser(other));
                selector.wants(index)
                    && (has_rival
                        || has_rivals_to_come
                        || outcome.samples.len() < SAMPLES_WITHOUT_A_RIVAL)
            }
        }
    }

    pub fn rankings(self) -> [Option<Ranking>; 2] {
        self.selectors.map(|selector| selector.decide())
    }
}
