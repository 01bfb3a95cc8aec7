//! From hazards to findings.

use super::{Hazard, Place, Problem, Who};
use crate::finding::{Access, Action, DispatchInfo, Finding, Location};
use crate::isa;
use crate::shader::launch::Launch;
use crate::shader::memory::Map;
use crate::shader::program::Program;
use crate::shader::wave::Origin;

/// One instruction of a hazard.
#[derive(Clone, Copy, Debug)]
pub(in crate::shader) struct Side {
    pub(in crate::shader) action: Action,
    pub(in crate::shader) step: u32,
    pub(in crate::shader) who: Who,
    pub(in crate::shader) lane: Option<u8>,
}

pub(in crate::shader) struct Describer<'a> {
    pub(in crate::shader) launch: &'a Launch<'a>,
    pub(in crate::shader) program: &'a Program,
    pub(in crate::shader) map: &'a dyn Map,
}

impl Describer<'_> {
    pub(in crate::shader) fn finding(
        &self,
        hazard: &Hazard,
        count: u64,
        dispatch: &DispatchInfo,
    ) -> Finding {
        const DIVERGENT: &str = "divergent-barrier";
        let in_one_group = hazard
            .earlier
            .is_some_and(|it| it.who.group == hazard.later.who.group);
        let race = match hazard.place {
            Place::Shared(_) => "shared-race",
            _ => "buffer-race",
        };
        let undefined;
        let (rule, message) = match hazard.problem {
            Problem::Race if in_one_group => {
                (race, "no barrier stands between the accesses of two waves")
            }
            Problem::Race => (race, "nothing orders the accesses of two work-groups"),
            Problem::StaleRead => (
                race,
                "a read that is not coherent can find a cached copy from before another wave's write",
            ),
            Problem::Outstanding => (
                "missing-wait",
                "an access is still in flight at the barrier or release that should order it",
            ),
            Problem::InFlight => (
                "missing-wait",
                "a register is used before a wait has covered its load",
            ),
            Problem::EndedWave => (
                DIVERGENT,
                "a wave ends without the barrier that others wait at",
            ),
            Problem::MaskedLanes => (
                DIVERGENT,
                "only some of a wave's invocations reach a barrier",
            ),
            Problem::OtherBarrier => (DIVERGENT, "waves meet at different barriers"),
            Problem::SkippedBarrier => (
                DIVERGENT,
                "a wave skips a barrier that others wait at, and meets them at another",
            ),
            Problem::Undefined(what) => {
                undefined = format!("{what} depends on shared memory that was never written");
                ("undefined-value", &undefined[..])
            }
        };
        // A Radeon's barrier counts the waves that are still running, wherever they are. What the
        // absent invocations then get wrong is a race or an undefined value of its own.
        let is_harmless = matches!(
            hazard.problem,
            Problem::EndedWave | Problem::MaskedLanes | Problem::OtherBarrier
        );
        let sides = hazard.earlier.iter().chain([&hazard.later]);
        Finding {
            rule: rule.into(),
            message: message.into(),
            can_change_answer: !is_harmless,
            fatal: false,
            dispatch: Some(dispatch.clone()),
            location: self.location(hazard.place),
            accesses: sides.map(|side| self.access(side)).collect(),
            count,
        }
    }

    fn location(&self, place: Place) -> Option<Location> {
        let register = |origin: Origin| Location::Register {
            name: origin.to_string(),
        };
        Some(match place {
            Place::Shared(offset) => Location::Shared { offset },
            Place::Memory(byte) => {
                let range = self
                    .map
                    .window(byte)
                    .map_or(0..0, |it| it.start..it.requested_end);
                Location::Buffer {
                    address: range.start,
                    size: range.end - range.start,
                    offset: byte - range.start,
                }
            }
            Place::Register(isa::Location::Vector(index)) => register(Origin::Vector(index)),
            Place::Register(isa::Location::Scalar(index)) => register(Origin::Scalar(index)),
            Place::Register(_) | Place::Nowhere => return None,
        })
    }

    pub(in crate::shader) fn access(&self, side: &Side) -> Access {
        let dispatch = self.launch.dispatch;
        let step = &self.program.steps[side.step as usize];
        let group = self.launch.group(side.who.group.into());
        let (wave, lane) = (u32::from(side.who.wave), side.lane.map(u32::from));
        Access {
            action: side.action,
            offset: step.address.wrapping_sub(dispatch.program).cast_signed(),
            instruction: step.instruction.to_string(),
            group: group.id,
            wave,
            lane,
            invocation: group
                .invocation(wave * dispatch.wave_size.lanes() as u32 + lane.unwrap_or(0)),
        }
    }
}
