//! `gpuderby tune`.

use gpuderby::ops::{Operation, Work};
use gpuderby::path::PathKind;
use gpuderby::race::{Advice, Field, FieldOptions, Protocol, Status, Terms};
use gpuderby::report::tuning::{self, Finding};

use crate::console::{self, Bar};
use crate::failure::Failure;
use crate::options::{PathOptions, StoreOptions, TimingOptions, WorkOptions};
use crate::roster::{Purpose, Roster};

#[derive(clap::Args)]
pub struct Arguments {
    /// An operation, such as gemm, or a job file
    work: String,
    /// How many configurations to try on each path, counting an earlier search's. With 0, only advise
    #[arg(long, value_name = "N", default_value_t = 0)]
    budget: usize,
    /// Print one JSON object instead of tables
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
    let operation = work.chain.last();
    if what.has_outputs() {
        return Err(Failure::usage(
            "tune writes no output: leave out --out, or use run",
        ));
    }
    if paths.matched {
        return Err(Failure::usage(
            "--matched ignores what tune finds: leave it out",
        ));
    }
    if paths.paths.contains(&PathKind::Cpu) {
        return Err(Failure::usage("the cpu path has no work-groups to tune"));
    }
    if operation.outputs().iter().all(|array| array.bytes() == 0) {
        return Err(Failure::usage(
            "the output is empty, so there is nothing to tune",
        ));
    }
    let terms = Terms {
        budget: arguments.budget,
        seed: what.seed,
        protocol: arguments.timing.protocol(Protocol::for_choosing()),
        max_age: memory.max_age.unwrap_or(FieldOptions::default().max_age),
        retry: memory.retry,
    };
    let mut roster = Roster::new(
        paths.site()?,
        paths,
        memory,
        (Purpose::Tune, work.chain.job().is_some()),
        (memory.open(), None),
    )?;
    paths.direct.start_dump()?;

    let print = |text: String| {
        if arguments.json {
            Ok(())
        } else {
            console::print(text)
        }
    };
    print(format!("{operation}\n"))?;
    let witnessed = (terms.budget > 0 && work.chain.needs_witness())
        .then(|| witness(roster.field_for(&work), &work))
        .transpose()?;
    let work = witnessed.as_ref().unwrap_or(&work);
    let mut findings = Vec::new();
    for path in paths
        .paths()
        .into_iter()
        .filter(|&path| path != PathKind::Cpu)
    {
        let finding = findings.push_mut(examine(&mut roster.field, path, work, &terms));
        print(format!("\n{}", tuning::text(finding)))?;
    }
    if terms.budget == 0 {
        print("\nNothing was measured: --budget 30 searches for better, and later runs use what it finds.\n".into())?;
    }
    if arguments.json {
        console::print_json(&tuning::json(operation, terms.budget, &findings))?;
    }
    judge(&findings)
}

/// The job, expecting of every configuration the answer that all paths give for the default one.
/// Otherwise the fastest could be one that leaves work out.
fn witness(field: &mut Field, work: &Work) -> Result<Work, Failure> {
    let bar = Bar::new(work.chain.name().to_owned());
    let results = field.witness(work, |step| bar.show(step));
    drop(bar);
    let answer = results.outcomes.iter().find(|it| it.status == Status::Ok);
    let Some((job, answer)) = work.chain.job().zip(answer) else {
        return super::judge(&results, false).map(|()| work.clone());
    };
    results.notes().iter().for_each(console::note);
    Ok(Work {
        chain: Operation::from(job.witnessed(answer.outputs.clone())).into(),
        inputs: work.inputs.clone(),
    })
}

fn examine(field: &mut Field, path: PathKind, work: &Work, terms: &Terms) -> Finding {
    let mut finding = Finding {
        path,
        advice: None,
        tuned: None,
        trouble: None,
    };
    let mut attempt = || {
        let advice = finding
            .advice
            .insert(Advice::ask(field, path, &work.chain)?);
        if terms.budget > 0 {
            let bar = Bar::new(path.to_string());
            let tuned = advice.tune(field, work, terms, |share, kernel| {
                bar.show_share(share, kernel.name.clone())
            })?;
            if finding.tuned.insert(tuned).winner().is_none() {
                return Err((
                    Status::Failed,
                    "every kernel of the final race failed".into(),
                ));
            }
        }
        Ok(())
    };
    finding.trouble = attempt().err();
    finding
}

/// Fails if a path went wrong, or if none could be tuned. A rejected kernel is a result like any other.
fn judge(findings: &[Finding]) -> Result<(), Failure> {
    let none_worked = findings.iter().all(|finding| finding.trouble.is_some());
    let cause = |finding: &Finding| {
        let (status, why) = finding.trouble.as_ref()?;
        (none_worked || status.is_fault()).then(|| format!("{} ({status}): {why}", finding.path))
    };
    let causes: Vec<_> = findings.iter().filter_map(cause).collect();
    if causes.is_empty() {
        Ok(())
    } else {
        Err(Failure::work(causes.join("; ")))
    }
}
