//! What a dispatch's kernel is and needs, whoever compiled it.

use super::launch::Launch;
use super::program::{Program, Step, Unit};
use super::{Dispatch, Memory, ShaderError};

/// A kernel as it was launched.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Portrait {
    /// The lanes of a wave.
    pub wave_size: u32,
    /// The invocations of a whole work-group.
    pub invocations: u32,
    /// The vector registers that each invocation is given.
    pub registers: u32,
    /// The LDS that each work-group is given.
    pub shared_bytes: u32,
    /// The scratch memory that each invocation is given.
    pub scratch_bytes: u32,
    /// A line for each instruction that the entry leads to, after its distance from the entry.
    pub disassembly: String,
}

impl Portrait {
    pub(crate) fn of(dispatch: &Dispatch, memory: &mut dyn Memory) -> Result<Self, ShaderError> {
        let launch = Launch::new(dispatch)?;
        let mut steps = Program::load(&launch, memory)?.steps;
        steps.sort_by_key(|step| step.address);
        let lines = steps.iter().map(|step| {
            let place = |address: u64| address.wrapping_sub(dispatch.program).cast_signed();
            let target = step.successors()[1].map(|it| format!("  ; to {:x}", place(it)));
            let remark = target.or_else(|| waited_for(step)).unwrap_or_default();
            format!(
                "{:6x}:  {}{remark}\n",
                place(step.address),
                step.instruction
            )
        });
        let wave_size = dispatch.wave_size.lanes() as u32;
        Ok(Self {
            wave_size,
            invocations: launch.full_size.iter().product(),
            registers: launch.vgprs,
            shared_bytes: launch.lds_bytes,
            scratch_bytes: launch.scratch_bytes / wave_size,
            disassembly: lines.collect(),
        })
    }
}

/// How many accesses of each kind a wait leaves in flight.
fn waited_for(step: &Step) -> Option<String> {
    let Unit::Wait(wait) = &step.unit else {
        return None;
    };
    let counts = [
        ("loads", wait.loads),
        ("stores", wait.stores),
        ("lds", wait.lds),
        ("scalar", wait.scalar),
    ];
    let named = counts.map(|(kind, count)| Some(format!(" {kind}<={}", count?)));
    Some(String::from_iter(named.into_iter().flatten()))
        .filter(|it| !it.is_empty())
        .map(|it| format!("  ;{it}"))
}
