//! What the comparisons of one path add up to.

use serde::Serialize;

use super::Comparison;
use crate::path::{DeviceKind, PathKind};
use crate::select::Ratio;
use crate::store::Status;
use crate::tensor::DType;

/// The gains that are commonly claimed for fusion.
const TARGET_OVER_OPTIMISED: f64 = 1.5;
const TARGET_OVER_NAIVE: f64 = 2.0;
/// Below this, fusion hardly repays its compilation.
pub(super) const LEAST_GAIN: f64 = 1.2;
/// A gain has fallen if it has lost this share, and the two intervals are apart.
const FALL: f64 = 0.1;

/// Whether fusion works on one path in one type.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// The path.
    pub path: PathKind,
    /// Its device's name.
    pub device: String,
    /// What kind of device that is.
    pub device_kind: DeviceKind,
    /// The type.
    pub dtype: DType,
    /// The largest size that ran, at which the gains are taken: there memory sets the pace.
    pub shape: String,
    /// Against separate kernels with a fresh intermediate.
    pub over_naive: Claim,
    /// Against separate kernels that work in place.
    pub over_optimised: Claim,
    /// What looks wrong.
    pub red_flags: Vec<Flag>,
    /// Whether it gains under 1.2x against either form. None if the samples cannot tell.
    pub low_gain: Option<bool>,
}

/// A gain beside its target.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Claim {
    /// The gain that is hoped for.
    pub target: f64,
    /// The gain if time went with the bytes moved.
    pub predicted: f64,
    /// The gain that was measured.
    pub measured: Option<Ratio>,
    /// Whether it reaches the target. None if its interval holds the target.
    pub reached: Option<bool>,
}

/// A sign that fusion is not working.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Flag {
    /// It surely gains under 1.2x against one of the separate forms.
    LowGain,
    /// It gains less at the largest size than at a smaller one, and less than the traffic predicts.
    FallingGain,
    /// At some size, a form's answer is outside the rounding bound.
    DifferingResults,
}

/// One for each path, device and type, in the order in which they first appear.
pub fn verdicts(comparisons: &[Comparison]) -> Vec<Verdict> {
    let mut groups: Vec<Vec<&Comparison>> = Vec::new();
    for it in comparisons {
        let is_alike = |group: &&mut Vec<&Comparison>| {
            (group[0].path, group[0].dtype, &group[0].device) == (it.path, it.dtype, &it.device)
        };
        match groups.iter_mut().find(is_alike) {
            Some(group) => group.push(it),
            None => groups.push(vec![it]),
        }
    }
    groups.into_iter().map(verdict).collect()
}

fn reaches(gain: Option<Ratio>, threshold: f64) -> Option<bool> {
    let sure = gain.filter(|gain| gain.low >= threshold || gain.high < threshold)?;
    Some(sure.low >= threshold)
}

fn verdict(mut sizes: Vec<&Comparison>) -> Verdict {
    sizes.sort_by_key(|size| size.least_bytes);
    let is_timed = |size: &&Comparison| size.forms.iter().any(|row| row.speedup.is_some());
    let last = sizes.iter().rposition(is_timed).unwrap_or(sizes.len() - 1);
    let largest = sizes[last];
    let claim = |form: usize, target: f64| {
        let [fused, other] = [0, form].map(|index| &largest.forms[index]);
        Claim {
            target,
            predicted: other.bytes_moved.max(1) as f64 / fused.bytes_moved.max(1) as f64,
            measured: other.speedup,
            reached: reaches(other.speedup, target),
        }
    };
    let claims = [(1, TARGET_OVER_OPTIMISED), (2, TARGET_OVER_NAIVE)];
    let claims = claims.map(|(form, target)| (form, claim(form, target)));

    let low_gain = match claims.map(|(_, claim)| reaches(claim.measured, LEAST_GAIN)) {
        [Some(false), _] | [_, Some(false)] => Some(true),
        [Some(true), Some(true)] => Some(false),
        _ => None,
    };
    // Small work also saves a launch, so its gain may well sink to what the traffic predicts.
    let has_fallen = |&(form, claim): &(usize, Claim)| {
        let mut earlier = sizes[..last].iter().filter_map(|it| it.forms[form].speedup);
        claim.measured.is_some_and(|now| {
            now.estimate < claim.predicted
                && earlier
                    .any(|then| now.high < then.low && now.estimate < (1.0 - FALL) * then.estimate)
        })
    };
    let mut rows = sizes.iter().flat_map(|size| &size.forms);
    let flags = [
        (Flag::LowGain, low_gain == Some(true)),
        (Flag::FallingGain, claims.iter().any(has_fallen)),
        (
            Flag::DifferingResults,
            rows.any(|row| row.status == Status::Wrong),
        ),
    ];
    Verdict {
        path: largest.path,
        device: largest.device.clone(),
        device_kind: largest.device_kind,
        dtype: largest.dtype,
        shape: largest.shape.clone(),
        over_optimised: claims[0].1,
        over_naive: claims[1].1,
        red_flags: flags.into_iter().filter(|it| it.1).map(|it| it.0).collect(),
        low_gain,
    }
}

#[cfg(test)]
mod tests {
    use super::super::Row;
    use super::*;
    use crate::ops::Form;
    use crate::select::ratio;

    /// Sizes in ascending order, each with its gains over the optimised form and the naive one.
    fn measured(gains: &[[f64; 2]]) -> Vec<Comparison> {
        let times = |median: f64| [0.99, 0.995, 1.0, 1.005, 1.01].map(|noise| noise * median);
        let row = |fusion, gain: Option<f64>, bytes_moved| Row {
            fusion,
            status: Status::Ok,
            reason: None,
            median_ns: gain,
            speedup: gain.and_then(|gain| ratio(&times(gain), &times(1.0))),
            gb_per_s: None,
            dispatches: None,
            bytes_moved,
            max_difference: Some(0.0),
        };
        let size = |(size, &[optimised, naive]): (u64, &[f64; 2])| Comparison {
            path: PathKind::Vulkan,
            device: "GPU".into(),
            device_kind: DeviceKind::Hardware,
            dtype: DType::F32,
            shape: format!("n={size}"),
            least_bytes: 3 * size,
            forms: [
                row(Form::Fused, None, 3 * size),
                row(Form::Separate, Some(optimised), 5 * size),
                row(Form::Naive, Some(naive), 5 * size),
            ],
        };
        (1..).zip(gains).map(size).collect()
    }

    fn flags(comparisons: &[Comparison]) -> Vec<Flag> {
        verdicts(comparisons).remove(0).red_flags
    }

    #[test]
    fn targets_are_judged_at_the_largest_size_in_whatever_order_the_sizes_ran() {
        let mut sizes = measured(&[[1.0, 3.0], [1.7, 1.9]]);
        sizes.reverse();
        let [verdict] = &verdicts(&sizes)[..] else {
            panic!()
        };
        let (naive, optimised) = (verdict.over_naive, verdict.over_optimised);
        assert_eq!(
            (naive.reached, optimised.reached),
            (Some(false), Some(true))
        );
        assert_eq!((&*verdict.shape, naive.predicted), ("n=2", 5.0 / 3.0));
        assert_eq!(verdict.red_flags, []);
    }

    #[test]
    fn each_red_flag_has_its_own_cause() {
        assert_eq!(
            flags(&measured(&[[1.1, 2.0], [1.15, 2.0]])),
            [Flag::LowGain]
        );
        assert_eq!(
            flags(&measured(&[[1.7, 2.0], [1.3, 2.0]])),
            [Flag::FallingGain]
        );
        assert_eq!(flags(&measured(&[[1.6, 2.0], [1.55, 2.0]])), []);
        let mut sizes = measured(&[[1.7, 2.0], [1.7, 2.0]]);
        sizes[0].forms[0].status = Status::Wrong;
        assert_eq!(flags(&sizes), [Flag::DifferingResults]);
    }

    #[test]
    fn an_interval_that_holds_a_threshold_decides_nothing() {
        let verdict = verdicts(&measured(&[[1.199, 2.001]])).remove(0);
        assert_eq!(
            [
                verdict.over_optimised.reached,
                verdict.over_naive.reached,
                verdict.low_gain
            ],
            [Some(false), None, None]
        );
        assert_eq!(verdict.red_flags, []);
    }

    #[test]
    fn each_type_gets_a_verdict_of_its_own() {
        let mut sizes = measured(&[[1.7, 2.0], [1.0, 1.0]]);
        sizes[1].dtype = DType::F16;
        let flags = Vec::from_iter(verdicts(&sizes).into_iter().map(|it| it.red_flags));
        assert_eq!(flags, [vec![], vec![Flag::LowGain]]);
    }
}
