//! The configurations of a search, and how alike any two are expected to be.

/// How alike two configurations are that differ only by the whole range of one parameter.
const FARTHEST_LIKENESS: f64 = 0.5;
/// The share of likeness lost by any change of a parameter, however small: sizes have cliffs.
const STEP_PENALTY: f64 = 0.05;
/// The share lost between a power of two and another number, since hardware is built of the first.
const ALIGNMENT_PENALTY: f64 = 0.3;

/// A finite set of configurations, each a number for every parameter.
#[derive(Clone, Debug)]
pub(super) struct Space {
    axes: Vec<Axis>,
    /// For each configuration, the place of its value on each axis.
    places: Vec<Vec<usize>>,
}

/// The values that one parameter takes, in order.
#[derive(Clone, Debug)]
struct Axis {
    values: Vec<f64>,
    /// Where each value lies between the least and the greatest, from 0 to 1.
    positions: Vec<f64>,
}

impl Axis {
    fn new(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        values.dedup_by(|a, b| a.total_cmp(b).is_eq());
        let (least, greatest) = (values[0], values[values.len() - 1]);
        // Sizes act by their ratios. Other numbers are taken for labels in some order.
        let are_sizes = least > 0.0 && greatest.is_finite();
        let position = |(place, value): (usize, &f64)| match place {
            0 => 0.0,
            _ if are_sizes => (value / least).log(greatest / least),
            _ => place as f64 / (values.len() - 1) as f64,
        };
        let positions = values.iter().enumerate().map(position).collect();
        Self { values, positions }
    }

    /// How alike each value is to the one at `place`.
    fn likeness_to(&self, place: usize) -> Vec<f64> {
        let is_aligned = |place: usize| {
            let value = self.values[place];
            value == 0.0 || value.log2().fract() == 0.0
        };
        let kept = |is_same: bool, penalty: f64| if is_same { 1.0 } else { 1.0 - penalty };
        let likeness = |other: usize| {
            FARTHEST_LIKENESS.powf((self.positions[place] - self.positions[other]).abs())
                * kept(other == place, STEP_PENALTY)
                * kept(is_aligned(other) == is_aligned(place), ALIGNMENT_PENALTY)
        };
        (0..self.values.len()).map(likeness).collect()
    }
}

/// One configuration, prepared for comparison with many others.
#[derive(Clone, Debug)]
pub(super) struct Anchor(Vec<Vec<f64>>);

impl Space {
    pub fn new(configurations: &[Vec<f64>]) -> Self {
        let parameters = configurations.first().map_or(0, Vec::len);
        let column = |parameter: usize| configurations.iter().map(move |values| values[parameter]);
        let mut places = vec![Vec::new(); configurations.len()];
        let mut axes = Vec::new();
        for parameter in 0..parameters {
            let axis = Axis::new(column(parameter).collect());
            if axis.values.len() > 1 {
                for (places, value) in places.iter_mut().zip(column(parameter)) {
                    places.push(
                        axis.values
                            .partition_point(|it| it.total_cmp(&value).is_lt()),
                    );
                }
                axes.push(axis);
            }
        }
        Self { axes, places }
    }

    pub fn anchor(&self, configuration: usize) -> Anchor {
        let places = self.axes.iter().zip(&self.places[configuration]);
        Anchor(places.map(|(axis, &at)| axis.likeness_to(at)).collect())
    }

    /// The correlation expected between two configurations' costs, from 0 to 1.
    pub fn likeness(&self, anchor: &Anchor, configuration: usize) -> f64 {
        let places = anchor.0.iter().zip(&self.places[configuration]);
        places.map(|(likeness, &place)| likeness[place]).product()
    }

    /// The configurations that differ from this one in a single parameter.
    pub fn neighbours(&self, configuration: usize) -> impl Iterator<Item = usize> {
        let own = &self.places[configuration];
        (0..self.places.len()).filter(move |&other| {
            let mut changes = own.iter().zip(&self.places[other]).filter(|(a, b)| a != b);
            changes.next().is_some() && changes.next().is_none()
        })
    }
}
