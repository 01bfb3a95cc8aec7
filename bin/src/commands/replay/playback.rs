//! Recordings stand in for a GPU: each measurement is the next sample of a candidate.

use gpuderby::select::{Ranking, Rules, Search, Selector, Tuner};

/// A candidate's samples in the order taken. A failed run has no cost.
#[derive(Debug, Default)]
pub struct Recording {
    pub name: String,
    pub samples: Vec<Option<f64>>,
}

impl Recording {
    fn play(&self, visible: usize) -> impl Iterator<Item = Option<f64>> {
        self.samples.iter().copied().take(visible)
    }
}

/// One piece of work, and the candidates that ran it.
#[derive(Debug, Default)]
pub struct Workload {
    pub name: String,
    pub candidates: Vec<Recording>,
}

/// A point of a tuning space.
#[derive(Debug)]
pub struct Configuration {
    pub parameters: Vec<f64>,
    pub recording: Recording,
}

pub struct Pick {
    pub decision: Option<Ranking>,
    pub measured: usize,
}

/// Samples the candidates in turn for as long as the selector asks. The choice then goes on to run
/// the rest of its samples, as it would in use, and gives way to the runner-up if one fails.
pub fn select(workload: &Workload, visible: usize) -> Pick {
    let mut tapes: Vec<_> = (workload.candidates.iter())
        .map(|candidate| candidate.play(visible))
        .collect();
    let mut selector = Selector::new(tapes.len(), Rules::default());
    let mut measured = 0;
    loop {
        let before = measured;
        for (candidate, tape) in tapes.iter_mut().enumerate() {
            if selector.wants(candidate)
                && let Some(sample) = tape.next()
            {
                measured += 1;
                match sample {
                    Some(cost) => selector.record(candidate, cost, false),
                    None => selector.fail(candidate),
                }
            }
        }
        if measured == before {
            match selector.decide() {
                Some(it) if tapes[it.choice].any(|run| run.is_none()) => selector.fail(it.choice),
                decision => return Pick { decision, measured },
            }
        }
    }
}

/// Runs a whole search. The tuner sees only the samples of the configurations it asks for.
pub fn tune(space: &[Configuration], visible: usize, budget: usize, seed: u64) -> Tuner {
    let parameters: Vec<_> = space.iter().map(|it| it.parameters.clone()).collect();
    let search = Search {
        budget,
        seed,
        required: Vec::new(),
    };
    let mut tuner = Tuner::new(&parameters, search);
    while let Some(index) = tuner.ask() {
        let samples: Option<Vec<f64>> = space[index].recording.play(visible).collect();
        tuner.tell(index, &samples.unwrap_or_default());
    }
    tuner
}
