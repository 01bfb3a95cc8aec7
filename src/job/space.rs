//! A job's configurations: one source for each step, and one value on each tuning axis.

use serde::{Deserialize, Serialize};

use super::Spec;
use super::document::Entry;
use super::source::{Source, Step};
use crate::ops::Config;
use crate::path::Limits;

const FAMILY: &str = "job";

/// A constant or a define that is given as a list.
#[derive(Serialize, Deserialize)]
pub struct Axis {
    /// What results call it.
    pub name: String,
    pub list: Entry,
}

/// A constant or a define of one source.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tunable {
    pub entry: Entry,
    /// Its axis, if it has several values.
    pub axis: Option<usize>,
}

/// A configuration, taken apart.
pub struct Point<'a> {
    /// None for a step that copies or fills.
    pub sources: Vec<Option<&'a Source>>,
    /// A place on each axis.
    pub places: &'a [u32],
}

impl Tunable {
    pub fn value(&self, places: &[u32]) -> &Entry {
        &self.entry.items()[self.axis.map_or(0, |axis| places[axis] as usize)]
    }
}

/// Every way of choosing one number below each length, the last changing fastest.
pub fn combinations(lengths: impl IntoIterator<Item = usize>) -> Vec<Vec<u32>> {
    lengths
        .into_iter()
        .fold(vec![Vec::new()], |mut all, length| {
            if length == 1 {
                all.iter_mut().for_each(|start| start.push(0));
                return all;
            }
            let longer = |start: Vec<u32>| {
                (0..length as u32).map(move |last| [&start[..], &[last]].concat())
            };
            all.into_iter().flat_map(longer).collect()
        })
}

impl Spec {
    /// None for another's configuration.
    pub(super) fn point<'a>(&'a self, config: &'a Config) -> Option<Point<'a>> {
        let (choices, places) = config.values.split_at_checked(self.steps.len())?;
        let is_on = |(&place, axis): (&u32, &Axis)| (place as usize) < axis.list.items().len();
        let fits = places.len() == self.axes.len() && places.iter().zip(&self.axes).all(is_on);
        let chosen = (self.steps.iter().zip(choices)).map(|(step, &at)| {
            ((at as usize) < step.choices()).then(|| step.rivals().get(at as usize))
        });
        let sources = chosen.collect::<Option<_>>()?;
        (fits && config.family == FAMILY).then_some(Point { sources, places })
    }

    fn is_used(&self, axis: usize, choices: &[u32]) -> bool {
        (self.steps.iter().zip(choices))
            .filter_map(|(step, &at)| step.rivals().get(at as usize))
            .any(|source| source.uses(axis))
    }

    fn config(&self, choices: &[u32], places: &[u32]) -> Config {
        let is_alone = self.steps.len() == 1;
        let contested =
            (self.steps.iter().zip(choices)).filter(|it| is_alone || it.0.choices() > 1);
        let sources =
            contested.filter_map(|(step, &at)| Some(step.rivals().get(at as usize)?.name.clone()));
        let axes = self.axes.iter().zip(places).enumerate();
        let values = axes
            .filter(|it| self.is_used(it.0, choices))
            .map(|(_, (axis, &place))| {
                format!("{}={}", axis.name, axis.list.items()[place as usize])
            });
        let mut name = Vec::from_iter(sources.chain(values)).join(" ");
        if name.is_empty() {
            name = format!("{} steps", self.steps.len());
        }
        Config::new(FAMILY, name, [choices, places].concat())
    }

    /// The first value on each axis, and each step's first source that any path on the device can take.
    pub(super) fn default_config(&self, limits: &Limits) -> Config {
        let choice = |step: &Step| {
            let rank = |source: &Source| (source.is_object(), source.misfit(limits).is_some());
            let best = (0..)
                .zip(step.rivals())
                .min_by_key(|(_, source)| rank(source));
            best.map_or(0, |it| it.0)
        };
        let choices = Vec::from_iter(self.steps.iter().map(choice));
        self.config(&choices, &vec![0; self.axes.len()])
    }

    /// Every choice of sources: at the first value of each axis, or at all of them.
    pub(super) fn configs(&self, on_every_value: bool) -> Vec<Config> {
        let mut configs = Vec::new();
        for choices in combinations(self.steps.iter().map(Step::choices)) {
            let length = |(index, axis): (usize, &Axis)| {
                let varies = on_every_value && self.is_used(index, &choices);
                if varies { axis.list.items().len() } else { 1 }
            };
            let places = combinations(self.axes.iter().enumerate().map(length));
            configs.extend(places.iter().map(|places| self.config(&choices, places)));
        }
        configs
    }
}
