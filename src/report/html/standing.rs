//! Stored races, ranked again as they were when they ran.

use super::markup::{Html, named, provenance, text};
use super::{distinct, grouped};
use crate::path::{DeviceKind, Identity, PathKind};
use crate::report::layout::figure;
pub(super) use crate::report::table::amount;
use crate::report::table::candidate_name;
use crate::select::{self, Objective, Ratio, Rules, Selector};
use crate::store::{CandidateRecord, RaceRecord, Status};

pub(super) struct Standing<'a> {
    pub race: &'a RaceRecord,
    /// The right answers from real devices, the winner first.
    pub ranked: Vec<Entry<'a>>,
}

pub(super) struct Entry<'a> {
    pub candidate: &'a CandidateRecord,
    pub identity: &'a Identity,
    /// Of one call, in nanoseconds or joules, as the selector reckons it.
    pub cost: f64,
    /// That of each sample that counts.
    pub costs: Vec<f64>,
    /// Whether it is the winner, or cannot be told from it.
    pub leads: bool,
}

/// The last race of each work under each set of rules, on each host's devices and drivers. The
/// newest run comes first, with its races in their order.
pub(super) fn newest(races: &[RaceRecord]) -> Vec<Standing<'_>> {
    let newest = distinct(races.iter().rev(), |&race| {
        (
            &race.origin.host_id,
            &race.workload,
            &race.conditions,
            devices(race),
        )
    });
    let runs = grouped(newest, |&race| &race.origin.run_id).into_iter();
    (runs.flat_map(|run| run.into_iter().rev()).map(Standing::of)).collect()
}

/// Races that differ only in size, each family with the smallest first.
pub(super) fn families<'a>(standings: &'a [Standing<'a>]) -> Vec<Vec<&'a Standing<'a>>> {
    let ranked = standings.iter().filter(|it| !it.ranked.is_empty());
    let families = grouped(ranked, |&Standing { race, .. }| {
        // Only small work is also checked on the simulator.
        let mut real = devices(race);
        real.retain(|it| it.1.kind != DeviceKind::Simulated);
        let work = &race.workload;
        let kind = (&work.op, work.dtype, &work.settings, &work.inputs);
        (&race.origin.host_id, real, kind, &race.conditions)
    });
    let by_size = |family: Vec<&'a Standing<'a>>| {
        let mut family = distinct(family, |&it| &it.race.workload);
        family.sort_by_key(|it| (it.race.workload.bytes, it.race.workload.flops));
        family
    };
    families.into_iter().map(by_size).collect()
}

fn devices(race: &RaceRecord) -> Vec<(PathKind, &Identity)> {
    let opened = (race.candidates.iter()).filter_map(|it| Some((it.path, it.identity.as_ref()?)));
    let mut devices = distinct(opened, |&it| it);
    devices.sort_by_key(|it| it.0);
    devices
}

/// The identity of a candidate whose times may be shown.
pub(super) fn timed(candidate: &CandidateRecord) -> Option<&Identity> {
    let identity = candidate.identity.as_ref()?;
    let is_timed = candidate.status == Status::Ok && !candidate.samples.is_empty();
    (is_timed && identity.kind != DeviceKind::Simulated).then_some(identity)
}

/// Such as `1.50× (1.42 to 1.58)`.
pub(super) fn times(ratio: Ratio) -> String {
    let [estimate, low, high] = [ratio.estimate, ratio.low, ratio.high].map(figure);
    format!("{estimate}× ({low} to {high})")
}

impl<'a> Standing<'a> {
    fn of(race: &'a RaceRecord) -> Self {
        let candidates = &race.candidates;
        let rules = Rules {
            incumbent: candidates.iter().position(|it| it.selected),
            ..Rules::default()
        };
        let mut selector = Selector::new(candidates.len(), rules);
        for (index, candidate) in candidates.iter().enumerate() {
            if timed(candidate).is_some() {
                let cost = |sample| candidate.cost_of(sample, race.rules());
                let costs =
                    (candidate.samples.iter()).filter_map(|it| Some((cost(it)?, it.flagged)));
                costs.for_each(|(cost, flagged)| selector.record(index, cost, flagged));
            }
        }
        let decided = selector.decide().map(|it| (it.order, it.tied));
        let (mut order, tied) = decided.unwrap_or_default();
        // The race knew each sample's own transfer, so its winner stands.
        order.sort_by_key(|&index| !candidates[index].selected);
        let entry = |&index: &usize| {
            let candidate = &candidates[index];
            Some(Entry {
                candidate,
                identity: timed(candidate)?,
                cost: selector.cost(index)?,
                costs: candidate.costs(race.rules()),
                leads: index == order[0] || tied.contains(&index),
            })
        };
        let ranked = order.iter().filter_map(entry).collect();
        Self { race, ranked }
    }

    pub fn is_energy(&self) -> bool {
        self.race.rules().0 == Objective::Energy
    }

    /// The best candidate of each path, the winner first.
    pub fn by_path(&self) -> Vec<&Entry<'a>> {
        distinct(&self.ranked, |it| it.candidate.path)
    }

    pub fn against_winner(&self, entry: &Entry) -> Option<Ratio> {
        select::ratio(&entry.costs, &self.ranked.first()?.costs)
    }

    /// The path, and what tells the candidate from the path's others.
    pub fn label(&self, candidate: &CandidateRecord) -> String {
        let mut own = self
            .race
            .candidates
            .iter()
            .filter(|it| it.path == candidate.path);
        let is_contested =
            own.any(|it| it.form == candidate.form && it.variant != candidate.variant);
        let variant = candidate.variant.clone().filter(|_| is_contested);
        candidate_name(candidate.path, variant, candidate.form)
    }

    /// That, with its kind of device.
    pub fn name(&self, candidate: &CandidateRecord) -> Html {
        match &candidate.identity {
            Some(identity) => named(self.label(candidate), identity.kind),
            None => text(self.label(candidate)),
        }
    }

    pub fn title(&self) -> Html {
        text(&self.race.workload)
    }

    /// The title of its family.
    pub fn title_without_size(&self) -> Html {
        let work = &self.race.workload;
        text(format!("{} {} {}", work.op, work.dtype, work.settings).trim_end())
    }

    /// Names the GPU, since a host may have several.
    pub fn provenance(&self) -> Html {
        let on = |kind| devices(self.race).into_iter().find(|it| it.1.kind == kind);
        let gpu = on(DeviceKind::Hardware).map_or("", |it| &it.1.device);
        provenance(&self.race.origin, &[&self.race.conditions, gpu])
    }
}
