//! `gpuderby explain`.

use std::time::Duration;

use gpuderby::race::Protocol;
use gpuderby::report::explain::{self, Current, Explanation};

use super::judge;
use crate::console::{self, Bar};
use crate::failure::Failure;
use crate::options::{PathOptions, StoreOptions, TimingOptions, WorkOptions};
use crate::roster::{Purpose, Roster};

const TIME_CAP: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// An operation, such as gemm, or a job file
    work: String,
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    what: WorkOptions,
    #[command(flatten)]
    paths: PathOptions,
    #[command(flatten)]
    timing: TimingOptions,
    #[command(flatten)]
    memory: StoreOptions,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let Arguments {
        what,
        paths,
        memory,
        ..
    } = arguments;
    let work = what.work(&arguments.work)?;
    if what.has_outputs() {
        return Err(Failure::usage("explain writes no output: use run"));
    }
    if paths.fusion() == gpuderby::Fusion::Compare {
        return Err(Failure::usage("only probe takes --fusion compare"));
    }
    let protocol = arguments.timing.protocol(Protocol {
        max_time: TIME_CAP,
        ..Protocol::default()
    });
    let site = paths.site()?;
    paths.direct.start_dump()?;
    let mut roster = Roster::new(
        site,
        paths,
        memory,
        (Purpose::Probe, work.chain.job().is_some()),
        (memory.open(), None),
    )?;
    let (field, bar) = (
        roster.field_for(&work),
        Bar::new(work.chain.name().to_owned()),
    );

    // A decision that holds is explained, not replaced.
    let known = field.recall(&work.chain, &protocol);
    let is_new = known.is_err();
    let (results, decision) = match known {
        Ok(decision) => (
            field.rehearse(&work, None, &protocol, |step| bar.show(step)),
            decision,
        ),
        Err(doubt) => field.race(&work, &protocol, doubt.reason, |step| bar.show(step)),
    };
    let (reason, shape) = field.store().occasion(decision.race).unzip();
    let current = decision.ranking.first().map(|choice| Current {
        choice: choice.clone(),
        decided_at: decision.precedent.decided_at,
        reason: reason.flatten(),
        shape: shape.unwrap_or_default(),
        is_new,
    });
    let peaks = field.peaks(&results, |step| bar.show(step));
    drop(bar);
    results.notes().iter().for_each(console::note);

    let explanation = Explanation {
        results,
        peaks,
        current,
    };
    if arguments.json {
        console::print_json(&explain::json(&explanation))?;
    } else {
        console::print(explain::text(&explanation))?;
    }
    let results = &explanation.results;
    judge(results, results.preferences().next().is_some())
}
