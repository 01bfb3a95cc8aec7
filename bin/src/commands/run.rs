//! `gpuderby run`.

use gpuderby::ProbeReason;
use gpuderby::ops::Work;
use gpuderby::race::{Basis, Field, Outcome, Protocol, Results, Status};
use gpuderby::report::json;
use gpuderby::select::Watch;
use gpuderby::store::{Choice, Decision};

use super::{judge, write_output};
use crate::console::{self, Bar};
use crate::failure::Failure;
use crate::options::{PathOptions, StoreOptions, TimingOptions, WorkOptions};
use crate::roster::{Purpose, Roster};

#[derive(clap::Args)]
pub struct Arguments {
    /// An operation, such as gemm, or a job file
    work: String,
    /// Print one JSON object instead of a line
    #[arg(long)]
    json: bool,
    /// Race the paths first, whatever is remembered
    #[arg(long)]
    reprobe: bool,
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
    let operation = work.chain.last();
    let destinations = what.destinations(operation)?;
    let site = paths.site()?;
    paths.direct.start_dump()?;
    let mut roster = Roster::new(
        site,
        paths,
        memory,
        (Purpose::Run, work.chain.job().is_some()),
        (memory.open(), None),
    )?;

    let field = roster.field_for(&work);
    let heed_disagreement = |field: &mut Field| match field.disagreement(&work.chain) {
        Some(why) if !memory.retry => Err(Failure::work(format!("{why}; --retry runs it anyway"))),
        _ => Ok(()),
    };
    if !arguments.reprobe {
        heed_disagreement(field)?;
    }
    let (results, choice, probed) = answer(field, &work, arguments);
    let is_the_answer = |it: &&Outcome| it.status == Status::Ok && Some(it.choice()) == choice;
    let outcome = results.outcomes.iter().find(is_the_answer);

    if let Some(outcome) = outcome {
        heed_disagreement(field)?;
        write_output(outcome, &destinations)?;
        results.notes().iter().for_each(console::note);
        if arguments.json {
            console::print_json(&json::run(&results, outcome, probed))?;
        } else if let Some(identity) = &outcome.identity {
            let (path, kind, device) = (outcome.path, identity.kind, &identity.device);
            let why = probed
                .map(|reason| format!(", after a probe ({reason})"))
                .unwrap_or_default();
            let checked = match outcome.basis {
                Some(Basis::Paths) => "and cross-checked",
                Some(_) => "and checked",
                None => "but not checked",
            };
            console::print(format_args!(
                "{operation}: computed {checked} on {path} ({kind}, {device}){why}\n"
            ))?;
            if destinations.is_empty() {
                console::note(format_args!(
                    "nothing was saved: add --out {}=FILE",
                    operation.outputs()[0].name
                ));
            }
        }
    }
    judge(&results, outcome.is_some())
}

/// Computes the work on the forced path, the remembered one, or the winner of a new race.
fn answer(
    field: &mut Field,
    work: &Work,
    arguments: &Arguments,
) -> (Results, Option<Choice>, Option<ProbeReason>) {
    let bar = Bar::new(work.chain.name().to_owned());
    if let ([forced], false) = (&arguments.paths.paths()[..], arguments.reprobe) {
        let choice = field.choice(*forced, &work.chain);
        return (
            field
                .seconded(&choice, &[], work, |step| bar.show(step))
                .expect("the one path"),
            Some(choice),
            None,
        );
    }
    let protocol = arguments.timing.protocol(Protocol::for_choosing());
    let reason = match field.recall(&work.chain, &protocol) {
        _ if arguments.reprobe => ProbeReason::Manual,
        Err(doubt) => doubt.reason,
        Ok(decision) => match follow(field, work, decision, &bar) {
            Some(results) => {
                let choice = results.outcomes[0].choice();
                return (results, Some(choice), None);
            }
            None => ProbeReason::Drift,
        },
    };
    let (results, decision) = field.race(work, &protocol, reason, |step| bar.show(step));
    (results, decision.ranking.into_iter().next(), Some(reason))
}

/// Goes down a remembered ranking until a candidate gives a right answer.
fn follow(field: &mut Field, work: &Work, mut decision: Decision, bar: &Bar) -> Option<Results> {
    for choice in decision.ranking.clone() {
        let results = field.seconded(&choice, &decision.ranking, work, |step| bar.show(step));
        let Some(results) = results else {
            continue;
        };
        // Only a whole race can show who else is on which side.
        if !results.camps.is_empty() {
            return None;
        }
        let outcome = &results.outcomes[0];
        if let Some(time) = outcome.time_ns() {
            // Drift need not first pay for a race here: starting this program costs nearly as much.
            let mut watch = Watch::new(0.0);
            let runs = field
                .store()
                .add_live_run(&decision, &work.chain.sizes(), time.median);
            if runs.into_iter().any(|cost| watch.observe(cost)) {
                decision.precedent.drifted = true;
                field.store().revise(&decision);
            }
            return Some(results);
        }
        bar.above(|| {
            console::note(format_args!(
                "the remembered choice gave no answer: {}",
                outcome.complaint()
            ))
        });
        if outcome.status.is_fault() {
            field.demote(&mut decision, &choice);
        }
    }
    None
}
