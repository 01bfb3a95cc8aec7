//! Two runs, labels, hosts or drivers against each other, like with like.

mod job;
mod output;
mod side;

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ptr;

use serde::Serialize;

use crate::path::{DeviceKind, Identity, PathKind};
use crate::select::{self, Ratio, Summary};
use crate::store::{CandidateRecord, RaceRecord, Workload};
use crate::tensor::DType;
use job::Parts;
use side::Entry;
pub use side::Side;

/// With fewer on a side, an interval would be too narrow too often.
const OBSERVATIONS: usize = 3;

/// What counts as a change, and what may be compared.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// A change of less than this share is none.
    pub threshold: f64,
    /// Whether races under different conditions, such as thread counts, are compared.
    pub across_conditions: bool,
}

/// How the new side did on one path at one piece of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The whole interval shows a gain beyond the threshold.
    Faster,
    /// The whole interval shows a loss beyond the threshold.
    Slower,
    /// The whole interval is within the threshold.
    Same,
    /// The samples cannot tell.
    Ambiguous,
    /// It was right, and now is wrong or does not finish.
    Failed,
}

impl Verdict {
    fn of(Ratio { low, high, .. }: Ratio, threshold: f64) -> Self {
        let (least, most) = (1.0 / (1.0 + threshold), 1.0 + threshold);
        match () {
            () if low > most => Self::Slower,
            () if high < least => Self::Faster,
            () if least <= low && high <= most => Self::Same,
            () => Self::Ambiguous,
        }
    }
}

/// One path and form at one workload, on one host and device: its fastest variant in each race.
/// Never empty, and the oldest first.
#[derive(Clone)]
struct Series<'a>(Vec<Entry<'a>>);

struct Row<'a> {
    base: Series<'a>,
    new: Series<'a>,
    verdict: Option<Verdict>,
    /// The new time over the base's.
    ratio: Option<Ratio>,
    /// Why there is no ratio.
    reason: Option<String>,
}

/// The outcome.
pub struct Comparison<'a> {
    /// The base's, and the new side's.
    names: [String; 2],
    terms: Terms,
    rows: Vec<Row<'a>>,
    /// What each side has, and the other has no like of.
    unmatched: [Vec<Series<'a>>; 2],
}

impl<'a> Series<'a> {
    fn newest(&self) -> Entry<'a> {
        self.0[self.0.len() - 1]
    }

    fn parts(&self) -> Parts<'a> {
        Parts::of(&self.newest().0.workload)
    }

    fn host_id(&self) -> &'a str {
        &self.newest().0.origin.host_id
    }

    fn identity(&self) -> Option<&'a Identity> {
        self.newest().1.identity.as_ref()
    }

    fn device(&self) -> Option<&'a str> {
        self.identity().map(|it| it.device.as_str())
    }

    fn kind(&self) -> Option<DeviceKind> {
        self.identity().map(|it| it.kind)
    }

    fn has_enough_runs(&self) -> bool {
        self.0.len() >= OBSERVATIONS
    }

    /// Runs differ by more than their samples show, so where there are enough, each counts as one.
    fn observations(&self) -> Vec<f64> {
        let candidates = self.0.iter().map(|entry| entry.1);
        if self.has_enough_runs() {
            candidates.filter_map(median).collect()
        } else {
            candidates.flat_map(CandidateRecord::host_times).collect()
        }
    }

    fn median_ns(&self) -> Option<f64> {
        Summary::of(self.observations()).map(|times| times.median)
    }

    fn was_throttled(&self) -> bool {
        (self.0.iter()).any(|entry| is_throttled(entry.1))
    }
}

fn median(candidate: &CandidateRecord) -> Option<f64> {
    candidate.time_ns().map(|times| times.median)
}

fn is_throttled(candidate: &CandidateRecord) -> bool {
    candidate.samples.iter().all(|sample| sample.flagged)
}

fn is_fault(candidate: &CandidateRecord) -> bool {
    candidate.status.is_fault()
}

/// What two entries must share to be compared at all, beside their form, their kind of device and a job's task.
#[derive(PartialEq, Eq, Hash)]
struct Key<'a> {
    work: ([&'a str; 4], DType, Option<[u64; 2]>),
    conditions: Option<&'a str>,
    path: PathKind,
}

impl Terms {
    fn key<'a>(&self, (race, candidate): Entry<'a>) -> Key<'a> {
        let conditions = (!self.across_conditions).then_some(&*race.conditions);
        let Workload {
            op,
            shape,
            inputs,
            dtype,
            flops,
            bytes,
            ..
        } = &race.workload;
        let Parts {
            settings, edition, ..
        } = Parts::of(&race.workload);
        // These follow from a job's kernels and scratch, which an edit may change.
        let amounts = edition.is_none().then_some([*flops, *bytes]);
        Key {
            work: ([op, shape, settings, inputs], *dtype, amounts),
            conditions,
            path: candidate.path,
        }
    }

    fn are_alike<'a>(&self, a: Entry<'a>, b: Entry<'a>) -> bool {
        let (ours, theirs) = (Parts::of(&a.0.workload), Parts::of(&b.0.workload));
        self.key(a) == self.key(b)
            && (ours.edition == theirs.edition || ours.may_share_task(&theirs))
    }

    /// The places of the series that share a key and this further mark, so that no search looks at all.
    fn shelves<'a, K: Eq + Hash>(
        &self,
        side: &[Series<'a>],
        mark: impl Fn(&Series<'a>) -> Option<K>,
    ) -> HashMap<(Key<'a>, K), Vec<usize>> {
        let mut shelves = HashMap::<_, Vec<_>>::new();
        for (place, series) in side.iter().enumerate() {
            if let Some(mark) = mark(series) {
                shelves
                    .entry((self.key(series.newest()), mark))
                    .or_default()
                    .push(place);
            }
        }
        shelves
    }

    /// Those whose host has raced the same work since, after an edit of its kernels.
    fn outdated<'a, 's>(&self, side: &'s [Series<'a>]) -> Vec<&'s Series<'a>> {
        let time = |it: &Series| it.newest().0.origin.unix_time;
        let mut outdated = Vec::new();
        for mut shelf in self
            .shelves(side, |it| {
                it.parts().edition.map(|_| (it.host_id(), it.device()))
            })
            .into_values()
        {
            shelf.sort_by(|&a, &b| time(&side[b]).total_cmp(&time(&side[a])));
            let newest_first = || shelf.iter().map(|&place| &side[place]);
            outdated.extend(newest_first().filter(|series| {
                newest_first()
                    .take_while(|other| time(other) > time(series))
                    .any(|other| {
                        other.parts().edition != series.parts().edition
                            && self.are_alike(other.newest(), series.newest())
                    })
            }));
        }
        outdated
    }

    fn series<'a>(&self, entries: &[Entry<'a>]) -> Vec<Series<'a>> {
        let (mut all, mut places) = (Vec::new(), HashMap::new());
        for &entry @ (race, candidate) in entries {
            let (Some(identity), Some(time)) = (&candidate.identity, median(candidate)) else {
                continue;
            };
            let key = (
                self.key(entry),
                Parts::of(&race.workload).edition,
                candidate.form,
                &race.origin.host_id,
                &identity.device,
                identity.kind,
            );
            let Some(&place) = places.get(&key) else {
                places.insert(key, all.len());
                all.push(Series(vec![entry]));
                continue;
            };
            let series = &mut all[place];
            let (last_race, last) = series.newest();
            if ptr::eq(last_race, race) {
                if median(last).is_some_and(|best| best <= time) {
                    continue;
                }
                series.0.pop();
            } else if last.identity != candidate.identity || last_race.conditions != race.conditions
            {
                // Two drivers, or two sets of rules, are never pooled.
                series.0.clear();
            }
            series.0.push(entry);
        }
        for Series(entries) in &mut all {
            if entries.iter().any(|entry| !is_throttled(entry.1)) {
                entries.retain(|entry| !is_throttled(entry.1));
            }
        }
        all
    }

    fn judge<'a>(&self, base: Series<'a>, new: Series<'a>) -> Row<'a> {
        let (before, after) = (base.observations(), new.observations());
        let ratio = select::ratio(&after, &before)
            .filter(|_| before.len().min(after.len()) >= OBSERVATIONS);
        let unsure = |why: &str| (Some(Verdict::Ambiguous), None, Some(why.into()));
        let (verdict, ratio, reason) = match ratio {
            _ if base.kind() == Some(DeviceKind::Simulated) => {
                (None, None, Some("simulated time is not GPU time".into()))
            }
            _ if ptr::eq(base.newest().1, new.newest().1) => {
                (Some(Verdict::Same), Some(Ratio::ONE), None)
            }
            _ if base.was_throttled() || new.was_throttled() => {
                unsure("the GPU was throttled or busy throughout")
            }
            None => unsure("too few samples"),
            Some(ratio) => (Some(Verdict::of(ratio, self.threshold)), Some(ratio), None),
        };
        Row {
            base,
            new,
            verdict,
            ratio,
            reason,
        }
    }
}

impl<'a> Comparison<'a> {
    /// Pairs what the two sides have in common, and judges each pair.
    pub fn new(mut base: Side<'a>, new: Side<'a>, terms: Terms) -> Self {
        let in_new = HashSet::<_>::from_iter(new.entries.iter().map(|it| ptr::from_ref(it.1)));
        let is_shared = |entry: &Entry| in_new.contains(&ptr::from_ref(entry.1));
        // A label against its own latest run: that run is not also its own baseline.
        if !base.entries.iter().all(is_shared) {
            base.entries.retain(|entry| !is_shared(entry));
        }
        let mut comparison = Self {
            unmatched: [&base, &new].map(|side| terms.series(&side.entries)),
            names: [base.name, new.name],
            terms,
            rows: Vec::new(),
        };
        let failures = comparison.failures(&base.entries, &new.entries);
        let outdated = comparison
            .unmatched
            .iter()
            .flat_map(|side| terms.outdated(side));
        let outdated = HashSet::<_>::from_iter(outdated.map(|it| ptr::from_ref(it.newest().1)));
        // A kernel is set against itself if both sides have it, and otherwise the latest against the latest.
        let same_kernel = |it: &Series<'a>| Some(it.parts().edition);
        let latest_kernel =
            |it: &Series<'a>| (!outdated.contains(&ptr::from_ref(it.newest().1))).then_some(None);
        for kernel in [&same_kernel as &dyn Fn(&Series<'a>) -> _, &latest_kernel] {
            comparison.pair(|it| Some((kernel(it)?, it.host_id(), it.device())));
            comparison.pair(|it| Some((kernel(it)?, it.device())));
            comparison.pair(kernel);
        }
        let told =
            HashSet::<_>::from_iter(failures.iter().map(|it| ptr::from_ref(it.base.newest().1)));
        comparison.unmatched[0].retain(|series| !told.contains(&ptr::from_ref(series.newest().1)));
        comparison.rows.extend(failures);
        comparison
    }

    /// Pairs those that also share this mark, wherever there is only one way to do so.
    fn pair<K: Eq + Hash>(&mut self, mark: impl Fn(&Series<'a>) -> Option<K>) {
        let terms = self.terms;
        let mark = |it: &Series<'a>| Some((mark(it)?, it.newest().1.form, it.kind()));
        let [bases, news] = &mut self.unmatched;
        let sides = [&*bases, &*news].map(|side| (side, terms.shelves(side, mark)));
        let sole_fit = |one: &Series<'a>, side: usize| {
            let (others, shelves) = &sides[side];
            let shelf = shelves
                .get(&(terms.key(one.newest()), mark(one)?))?
                .iter()
                .copied();
            let mut places =
                shelf.filter(|&place| terms.are_alike(one.newest(), others[place].newest()));
            places.next().filter(|_| places.next().is_none())
        };
        let partner = |base| sole_fit(base, 1).filter(|&place| sole_fit(&news[place], 0).is_some());
        let partners = Vec::from_iter(bases.iter().map(partner));
        let mut news_left = Vec::from_iter(news.drain(..).map(Some));
        for (base, partner) in std::mem::take(bases).into_iter().zip(partners) {
            match partner.and_then(|place| news_left[place].take()) {
                Some(new) => self.rows.push(terms.judge(base, new)),
                None => bases.push(base),
            }
        }
        news.extend(news_left.into_iter().flatten());
    }

    /// Each fault in a host's latest race of some work, on a path that the base had right.
    fn failures(&self, base: &[Entry<'a>], new: &[Entry<'a>]) -> Vec<Row<'a>> {
        let place = |entry: Entry<'a>| {
            (
                self.terms.key(entry),
                Parts::of(&entry.0.workload).task,
                &entry.0.origin.host_id,
            )
        };
        let latest: HashMap<_, &RaceRecord> = new.iter().map(|&it| (place(it), it.0)).collect();
        let shelves = self.terms.shelves(&self.unmatched[0], |_| Some(()));
        let in_base = HashSet::<_>::from_iter(base.iter().map(|it| ptr::from_ref(it.1)));
        let failure = |&entry @ (race, candidate): &Entry<'a>| {
            let is_alike = |other: Entry<'a>| {
                let kinds = other.1.identity.as_ref().zip(candidate.identity.as_ref());
                self.terms.are_alike(other, entry) && kinds.is_none_or(|(a, b)| a.kind == b.kind)
            };
            let shelf = shelves.get(&(self.terms.key(entry), ()))?.iter();
            let alike = shelf
                .map(|&place| &self.unmatched[0][place])
                .filter(|it| is_alike(it.newest()));
            let before = alike.max_by_key(|it| {
                (
                    it.host_id() == race.origin.host_id,
                    it.parts().edition == Parts::of(&race.workload).edition,
                    it.newest().1.form == candidate.form,
                )
            })?;
            let was_failing = |it: &CandidateRecord| {
                in_base.contains(&ptr::from_ref(it))
                    && is_fault(it)
                    && (it.path, it.form, &it.variant)
                        == (candidate.path, candidate.form, &candidate.variant)
            };
            (!before.newest().0.candidates.iter().any(was_failing)).then(|| Row {
                base: before.clone(),
                new: Series(vec![entry]),
                verdict: Some(Verdict::Failed),
                ratio: None,
                reason: Some(format!(
                    "{}: {}",
                    candidate.status,
                    candidate.reason.as_deref().unwrap_or_default()
                )),
            })
        };
        let faults = new
            .iter()
            .filter(|&&it| is_fault(it.1) && ptr::eq(latest[&place(it)], it.0));
        faults.filter_map(failure).collect()
    }

    /// How many pairs have this verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        (self.rows.iter().filter(|row| row.verdict == Some(verdict))).count()
    }

    /// How many of the base's real results the new side has no like of.
    pub fn missing(&self) -> usize {
        let kinds = self.unmatched[0].iter().map(Series::kind);
        kinds
            .filter(|&kind| kind != Some(DeviceKind::Simulated))
            .count()
    }
}
