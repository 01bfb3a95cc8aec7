//! One dispatch from its registers to its report.

use super::access::Direct;
use super::error::Failure;
use super::group::{Core, Observer};
use super::hazard::{Describer, Shadow, Side};
use super::launch::Launch;
use super::memory::{Map, System};
use super::program::{Program, Programs};
use super::schedule::{Schedule, Totals};
use super::{Counters, Dispatch, ShaderError};
use crate::finding::{Access, Action, DispatchInfo, Finding};

/// How a dispatch is run.
#[derive(Default)]
pub(crate) struct Options<'a> {
    pub(crate) ordinal: u64,
    /// The wave instructions that it may run.
    pub(crate) budget: u64,
    /// With 0, each work-group runs in its turn.
    pub(crate) threads: usize,
    /// The most work-groups that run.
    pub(crate) sample: Option<u64>,
    pub(crate) observer: Option<&'a mut Observer<'a>>,
}

pub(crate) struct Report {
    pub(crate) outcome: Result<Counters, ShaderError>,
    pub(crate) dispatch: DispatchInfo,
    /// The instruction at which a wave failed.
    pub(crate) culprit: Option<Access>,
    /// The hazards, up to any failure.
    pub(crate) findings: Vec<Finding>,
}

/// What one dispatch leaves for the next.
#[derive(Default)]
pub(crate) struct Cores {
    programs: Programs,
    shadow: Shadow,
    /// The wave instructions of all dispatches so far.
    instructions: u64,
}

impl Cores {
    pub(crate) fn run(
        &mut self,
        dispatch: &Dispatch,
        system: &mut dyn System,
        map: &dyn Map,
        options: Options,
    ) -> Report {
        let mut report = Report {
            outcome: Ok(Counters::default()),
            dispatch: DispatchInfo {
                ordinal: options.ordinal,
                kernel: String::new(),
                entry: dispatch.program,
                groups: dispatch.groups,
                group_size: [0; 3],
                wave_size: dispatch.wave_size.lanes() as u32,
            },
            culprit: None,
            findings: Vec::new(),
        };
        report.outcome = Launch::new(dispatch).and_then(|mut launch| {
            launch.earlier_instructions = self.instructions;
            report.dispatch.group_size = launch.full_size;
            let program = self.programs.get(&launch, system)?;
            report.dispatch.kernel = format!("{:016x}", program.hash);
            match options.sample {
                Some(most) if program.synchronizes_in_memory => launch.grid.keep_first(most),
                Some(most) => launch.grid.keep_sample(most),
                None => {}
            }
            self.shadow.clear();
            let schedule = Schedule {
                launch: &launch,
                map,
                direct: Direct {
                    system,
                    shadow: &mut self.shadow,
                },
                budget: options.budget,
                totals: Totals::default(),
            };
            run_groups(schedule, program, options, &mut report)
        });
        self.instructions += (report.outcome.as_ref()).map_or(0, |it| it.wave_instructions);
        report
    }
}

fn run_groups(
    mut schedule: Schedule,
    program: &mut Program,
    options: Options,
    report: &mut Report,
) -> Result<Counters, ShaderError> {
    let (launch, map) = (schedule.launch, schedule.map);
    let mut core = Core::new(launch, map);
    let ended = match options.threads {
        1.. if program.can_run_ahead => schedule.ahead(&mut core, program, options.threads),
        _ => Ok(()),
    };
    let ended = ended.and_then(|()| schedule.in_turn(&mut core, program, options.observer));
    let Totals {
        mut counters,
        hazards,
        footprint,
        ..
    } = schedule.totals;
    counters.groups_left_out = launch.grid.left_out();
    if counters.groups_left_out > 0 || footprint.is_doubtful {
        let windows = footprint
            .written
            .iter()
            .filter_map(|&start| map.window(start));
        windows.for_each(|window| window.buffer.mark_incomplete());
    }

    let describer = Describer {
        launch,
        program,
        map,
    };
    let describe = |(hazard, count)| describer.finding(hazard, count, &report.dispatch);
    for finding in hazards.iter().map(describe) {
        finding.add_to(&mut report.findings);
    }
    match ended {
        Ok(()) => Ok(counters),
        Err(Failure::Before(error)) => Err(error),
        Err(Failure::At(violation, index, who)) => {
            report.culprit = Some(describer.access(&Side {
                action: Action::Execute,
                step: index as u32,
                who,
                lane: None,
            }));
            let step = &program.steps[index];
            Err(violation.at(step.instruction.mnemonic(), step.address))
        }
    }
}
