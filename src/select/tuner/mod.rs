//! The search for the cheapest configuration of a kernel, within a budget of measurements.

mod model;
mod space;
#[cfg(test)]
mod tests;

use super::estimate::Estimate;
use model::Model;
use space::Space;

/// The share of the budget, as its inverse, that is spent at random before the model has a say.
const OPENING_DIVISOR: usize = 10;
/// Untried configurations that the model weighs at the least, drawn at random.
const WATCHED: usize = 500;
/// The best results whose neighbours the model weighs as well.
const LEADERS: usize = 5;
/// Standard deviations of optimism, taken in turn: from refining the best to exploring.
const BOLDNESS: [f64; 4] = [0.5, 1.0, 2.0, 3.0];
/// Results after which the model, whose cost grows with their square, gives way to a local search.
const MODELLED: usize = 500;

/// The terms of a search.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Search {
    /// How many configurations get a result, counting failures and those told in advance.
    pub budget: usize,
    /// The same seed and the same results give the same search.
    pub seed: u64,
    /// Configurations to measure first, whatever the budget, such as the last winner and the
    /// default. They win a tie, the earlier before the later.
    pub required: Vec<usize>,
}

/// Says which configuration to measure next, and in the end which is best.
///
/// Configurations are known by their index. To resume a search, [`tell`](Self::tell) a new tuner
/// the earlier results.
#[derive(Clone, Debug)]
pub struct Tuner {
    search: Search,
    space: Space,
    model: Model,
    /// Every configuration, in the order of the seed.
    shuffled: Vec<usize>,
    is_tried: Vec<bool>,
    trials: Vec<Trial>,
}

#[derive(Clone, Copy, Debug)]
struct Trial {
    configuration: usize,
    /// A failure has none.
    estimate: Option<Estimate>,
    are_neighbours_watched: bool,
    are_neighbours_tried: bool,
}

impl Trial {
    fn cost(&self) -> f64 {
        self.estimate.map_or(f64::INFINITY, |it| it.cost)
    }
}

impl Tuner {
    /// Starts a search. Each configuration has a number for each of the same parameters.
    pub fn new(configurations: &[Vec<f64>], search: Search) -> Self {
        let mut shuffled: Vec<usize> = (0..configurations.len()).collect();
        fastrand::Rng::with_seed(search.seed).shuffle(&mut shuffled);
        Self {
            search,
            space: Space::new(configurations),
            model: Model::default(),
            shuffled,
            is_tried: vec![false; configurations.len()],
            trials: Vec::new(),
        }
    }

    /// The configuration to measure next, until the budget or the space is spent.
    pub fn ask(&mut self) -> Option<usize> {
        let (budget, spent) = (self.search.budget, self.trials.len());
        let required = untried(&self.is_tried, self.search.required.iter().copied()).next();
        if required.is_some() || spent >= budget {
            required
        } else if spent < budget.min(MODELLED).div_ceil(OPENING_DIVISOR) {
            self.at_random()
        } else if spent < MODELLED {
            self.by_model()
        } else {
            self.beside_the_best().or_else(|| self.at_random())
        }
    }

    fn at_random(&self) -> Option<usize> {
        untried(&self.is_tried, self.shuffled.iter().copied()).next()
    }

    fn by_model(&mut self) -> Option<usize> {
        if self.model.watched() < WATCHED {
            let drawn = untried(&self.is_tried, self.shuffled.iter().copied());
            drawn.take(WATCHED).for_each(|it| self.model.watch(it));
        }
        for leader in self.ranking().into_iter().take(LEADERS) {
            let trial = &mut self.trials[leader];
            if !std::mem::replace(&mut trial.are_neighbours_watched, true) {
                let neighbours = self.space.neighbours(trial.configuration);
                untried(&self.is_tried, neighbours).for_each(|it| self.model.watch(it));
            }
        }
        let boldness = BOLDNESS[self.trials.len() % BOLDNESS.len()];
        let scores = self.scores();
        self.model.most_promising(&scores, boldness, &self.space)
    }

    fn beside_the_best(&mut self) -> Option<usize> {
        loop {
            let open = self.trials.iter_mut().filter(|it| !it.are_neighbours_tried);
            let best = open.min_by(|a, b| a.cost().total_cmp(&b.cost()))?;
            match untried(&self.is_tried, self.space.neighbours(best.configuration)).next() {
                None => best.are_neighbours_tried = true,
                neighbour => return neighbour,
            }
        }
    }

    /// Gives a configuration's samples, or none if it failed. Only its first result counts.
    pub fn tell(&mut self, configuration: usize, samples: &[f64]) {
        if std::mem::replace(&mut self.is_tried[configuration], true) {
            return;
        }
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let are_costs = sorted.iter().all(|cost| cost.is_finite() && *cost >= 0.0);
        if self.trials.len() < MODELLED {
            self.model.learn(configuration, &self.space);
        }
        self.trials.push(Trial {
            configuration,
            estimate: are_costs.then(|| Estimate::of(&sorted)).flatten(),
            are_neighbours_watched: false,
            are_neighbours_tried: false,
        });
    }

    /// The configurations that have a result, in the order told.
    pub fn evaluated(&self) -> impl ExactSizeIterator<Item = usize> {
        self.trials.iter().map(|trial| trial.configuration)
    }

    /// The configurations that worked, from the cheapest, with their costs.
    pub fn leaders(&self) -> impl Iterator<Item = (usize, f64)> {
        let trials = self.ranking().into_iter().map(|index| self.trials[index]);
        trials.map_while(|trial| Some((trial.configuration, trial.estimate?.cost)))
    }

    /// A required configuration that nothing measurably beats, or else the cheapest.
    pub fn best(&self) -> Option<usize> {
        let working =
            || (self.trials.iter()).filter_map(|it| Some((it.configuration, it.estimate?)));
        let is_unbeaten = |required: &usize| {
            let own = working().find(|(configuration, _)| configuration == required);
            own.is_some_and(|(_, own)| !working().any(|(_, rival)| rival.beats(own)))
        };
        let kept = self.search.required.iter().copied().find(is_unbeaten);
        kept.or_else(|| Some(self.leaders().next()?.0))
    }

    /// Indices of the trials, from the cheapest.
    fn ranking(&self) -> Vec<usize> {
        let mut ranking: Vec<usize> = (0..self.trials.len()).collect();
        ranking.sort_by(|&a, &b| self.trials[a].cost().total_cmp(&self.trials[b].cost()));
        ranking
    }

    /// What the model learns: roots of ranks, so that neither failures nor a few very slow configurations
    /// hide the differences among the good ones.
    fn scores(&self) -> Vec<f64> {
        let mut costs: Vec<f64> = self.trials.iter().map(Trial::cost).collect();
        costs.sort_by(f64::total_cmp);
        let score =
            |trial: &Trial| (costs.partition_point(|&cost| cost <= trial.cost()) as f64).sqrt();
        let scores: Vec<f64> = self.trials.iter().map(score).collect();
        let count = scores.len() as f64;
        let mean = scores.iter().sum::<f64>() / count;
        let variance = scores.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / count;
        let deviation = variance.sqrt().max(f64::EPSILON);
        scores.iter().map(|it| (it - mean) / deviation).collect()
    }
}

fn untried(is_tried: &[bool], among: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
    among.filter(|&configuration| !is_tried[configuration])
}
