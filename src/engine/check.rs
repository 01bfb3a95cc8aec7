//! Has a user's kernels meet the simulator before they meet a GPU.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Engine, Retry};
use crate::exec::{Audit, Context, Coverage, Workers};
use crate::ops::{Config, Finding, Severity};
use crate::path::{DeviceKind, PathError, PathKind};
use crate::race::Entrant;
use crate::store::Topic;
use crate::tensor::slices;
use crate::work::{Choice, Variant, Work};

/// Stands for a GPU that the simulator does not know.
const USUAL_CHIP: &str = "gfx1100";
/// The work-groups of each dispatch in a first sample, which shows what one costs.
const FIRST_SAMPLE: u64 = 16;
/// The wave instructions of the second: a second or two of the simulator's time.
const INSTRUCTIONS: u64 = 50_000_000;
const TIME: (Duration, &str) = (
    Duration::from_secs(10),
    "that is the budget of a check before a race; `gpuderby check` waits longer",
);
/// A later release may find more.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the simulator made of one configuration of a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Check {
    /// In the order found.
    pub findings: Vec<Finding>,
    /// How much of the work ran.
    pub coverage: Coverage,
    /// Why the work did not run to its end, unless a finding stopped it.
    pub gap: Option<String>,
    /// Whether the gap is down to the host, such as a worker that was killed, so that the next try may do better.
    #[serde(skip)]
    was_cut_short: bool,
}

impl Check {
    /// Checks each choice of a job's sources on a simulated host, on all of the work.
    pub fn all(work: &Work, workers: &Workers, host: &str) -> Result<Vec<Self>, PathError> {
        let (context, operation) = (workers.open_checker(host)?, work.chain.last());
        let limits = context.limits().expect("a GPU path's limits");
        let configs = [
            vec![operation.default_config(limits)],
            operation.rivals(limits),
        ];
        // A finding may cost a worker its device.
        let check = |config| Self::on(&*workers.open_checker(host)?, work, &config);
        let unchecked = |error: PathError| Self::incomplete(&error);
        Ok(Vec::from_iter(
            (configs.concat().into_iter()).map(|config| check(config).unwrap_or_else(unchecked)),
        ))
    }

    fn incomplete(error: &PathError) -> Self {
        Self {
            gap: Some(error.to_string()),
            was_cut_short: matches!(
                error,
                PathError::Interrupted(_) | PathError::Crashed(_) | PathError::Timeout(_)
            ),
            ..Self::default()
        }
    }

    /// Fails if the work could not be started.
    fn on(context: &dyn Context, work: &Work, config: &Config) -> Result<Self, PathError> {
        work.chain
            .last()
            .check_path(Some(config), context.limits())?;
        let choice = Choice::of(PathKind::Direct, Variant::Kernel(config.clone()));
        let mut candidate = context.prepare(&work.chain, &choice)?;
        candidate.upload(&slices(&work.inputs))?;
        Ok(candidate
            .audit()
            .map_or_else(|error| Self::incomplete(&error), Self::from))
    }

    /// Checks as many work-groups as take a short time.
    fn sample(
        work: &Work,
        config: &Config,
        workers: &Workers,
        chip: &str,
    ) -> Result<Self, PathError> {
        let workers = Workers {
            budget: Some(TIME),
            ..workers.clone()
        };
        // The simulator never forgets which buffers a sample has left incomplete.
        let check = |groups| {
            Self::on(
                &*workers.open_checker(&format!("{chip},sample={groups}"))?,
                work,
                config,
            )
        };
        let first = check(FIRST_SAMPLE)?;
        let groups = FIRST_SAMPLE * INSTRUCTIONS / first.coverage.instructions.max(1);
        if first.is_whole()
            || first.gap.is_some()
            || first.flaw().is_some()
            || groups < 2 * FIRST_SAMPLE
        {
            return Ok(first);
        }
        let second = check(groups).ok();
        Ok(second
            .filter(|it| it.gap.is_none() || it.flaw().is_some())
            .unwrap_or(first))
    }

    /// Whether every work-group that was due was checked to its end.
    pub fn is_whole(&self) -> bool {
        self.coverage.groups_checked == self.coverage.groups
    }

    /// The first finding that is more than a note.
    fn flaw(&self) -> Option<&Finding> {
        (self.findings.iter()).find(|it| matches!(it.severity, Severity::Wrong | Severity::Unsafe))
    }

    fn caveats(&self) -> Vec<String> {
        let Coverage {
            groups,
            groups_checked,
            ..
        } = self.coverage;
        let extent = match &self.gap {
            Some(why) => Some(format!("the simulator could not check it for races: {why}")),
            None => (!self.is_whole()).then(|| {
                format!(
                    "the simulator checked a sample of {groups_checked} of its {groups} work-groups for \
                     races; `gpuderby check` runs them all"
                )
            }),
        };
        self.findings
            .iter()
            .map(ToString::to_string)
            .chain(extent)
            .collect()
    }
}

impl From<Audit> for Check {
    fn from(audit: Audit) -> Self {
        let Audit {
            mut findings,
            coverage,
            failure,
        } = audit;
        // None of these is the kernel's fault. Long work may still end.
        let is_ours = |it: &mut Finding| {
            ["not-simulated", "simulator-bug", "instruction-budget"].contains(&&*it.rule)
        };
        let own = findings.extract_if(.., is_ours).last().map(|it| it.summary);
        let mut failure = failure.map(|error| error.to_string());
        if let Some(fatal) = findings
            .iter_mut()
            .find(|it| it.severity == Severity::Unsafe)
        {
            // Only the path knows beside which buffer a page fault lies.
            fatal
                .details
                .extend(failure.take().filter(|it| it.starts_with("out-of-bounds")));
        }
        Self {
            findings,
            coverage: coverage.unwrap_or_default(),
            gap: own.or(failure),
            was_cut_short: false,
        }
    }
}

impl Engine {
    /// Keeps a source out of a race if the simulator finds that its answer cannot be trusted.
    pub(super) fn screen(&mut self, entrants: &mut [Entrant], work: &Work) {
        if !work.chain.has_users_kernels() {
            return;
        }
        let (subject, sizes) = (self.subject(None, &work.chain), work.chain.sizes());
        let all = self.store.preferences((&subject, Topic::Check));
        let mut kept: BTreeMap<String, Check> = (all.into_iter())
            .find_map(|(at, checks)| (at == sizes).then_some(checks))
            .unwrap_or_default();
        let mut checks = BTreeMap::new();
        for entrant in entrants.iter_mut().filter(|it| it.skip_reason.is_none()) {
            let Some(limits) = entrant.context.as_ref().ok().and_then(|it| it.limits()) else {
                continue;
            };
            let Some(config) = work.chain.configs(&entrant.choice, limits).pop() else {
                continue;
            };
            let key = format!("{VERSION} {:?}", config.values);
            let check = checks.entry(key).or_insert_with_key(|key| {
                let (check, is_news) = self.check(work, &config, kept.get(key));
                if is_news {
                    kept.insert(key.clone(), check.clone());
                    self.store
                        .save_preference((&subject, Topic::Check), &sizes, &kept);
                }
                check
            });
            // On the simulator an unsafe kernel harms nothing, and the race shows what becomes of it.
            let is_harmless = |flaw: &Finding| {
                flaw.severity == Severity::Unsafe
                    && limits.kind == DeviceKind::Simulated
                    && entrant.choice.path == PathKind::Direct
            };
            entrant.flaw = check
                .flaw()
                .filter(|it| !is_harmless(it))
                .map(ToString::to_string);
            entrant.caveats = check.caveats();
        }
    }

    /// The check of a configuration, and whether it is worth keeping. One that found a flaw is made
    /// again, since other data may have none.
    fn check(&self, work: &Work, config: &Config, kept: Option<&Check>) -> (Check, bool) {
        let is_settled =
            |it: &&Check| it.flaw().is_none() && self.options.retry < Retry::Everything;
        if let Some(check) = kept.filter(is_settled) {
            return (check.clone(), false);
        }
        let no_workers = || {
            PathError::Unavailable(
                "only the gpuderby program has the simulator; see Builder::workers".into(),
            )
        };
        let chip = self.device.gpu.as_ref().and_then(|gpu| gpu.chip.as_deref());
        let made =
            (self.options.exec.workers.as_ref().ok_or_else(no_workers)).and_then(|workers| {
                let on = |chip| Check::sample(work, config, workers, chip);
                chip.filter(|&it| it != USUAL_CHIP)
                    .and_then(|chip| on(chip).ok())
                    .map_or_else(|| on(USUAL_CHIP), Ok)
            });
        match made {
            Ok(check) => {
                let is_lasting = !check.was_cut_short;
                (check, is_lasting)
            }
            Err(error) => (
                kept.cloned().unwrap_or_else(|| Check::incomplete(&error)),
                false,
            ),
        }
    }
}
