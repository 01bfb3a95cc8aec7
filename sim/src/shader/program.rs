//! A dispatch's code, decoded and checked once.

use std::collections::HashMap;

use super::error::{Result, Rule};
use super::launch::Launch;
use super::vector::MultiplyAdds;
use super::{Access, Memory, Port, ShaderError, Span};
use crate::isa::{
    self, Condition, ControlOp, DecodeError, Instruction, Location, Logic, MemoryOp, Op, ScalarOp,
    Space, WaveSize,
};

const FETCH: Access = Access {
    port: Port::Instruction,
    bypasses_caches: false,
};

/// The part of the interpreter that carries a step out.
pub(super) enum Unit {
    Nothing,
    Control(ControlOp),
    Scalar(ScalarOp),
    /// The first of three exclusive ors that exchange two scalar registers. It does all three.
    Exchange,
    Vector,
    /// As `Vector`, but the start of a run that can be done at once.
    Run(Box<Run>),
    /// Floating-point arithmetic into a scalar register or SCC.
    Uniform,
    Lane(isa::LaneOp),
    Matrix(isa::MatrixOp),
    Lds(MemoryOp),
    ScalarLoad(u8),
    Memory(MemoryOp),
    /// As `Memory`, but each lane's address can also mean LDS or scratch.
    Flat(MemoryOp),
    /// Stops the dispatch, if it runs, with the name of what the simulator lacks.
    Lacking(&'static str),
}

/// Consecutive multiply-adds, with the waits and hints between them.
#[derive(Default)]
pub(super) struct Run {
    pub(super) multiply_adds: MultiplyAdds,
    pub(super) instructions: u64,
    pub(super) vector_instructions: u64,
    /// The step after the run.
    pub(super) next: usize,
}

/// One instruction, linked to those that can follow it.
pub(super) struct Step {
    pub(super) unit: Unit,
    pub(super) next: usize,
    /// Where a taken branch goes.
    pub(super) target: usize,
    pub(super) address: u64,
    pub(super) instruction: Instruction,
}

impl Step {
    /// The address of the instruction after this one.
    pub(super) fn end(&self) -> u64 {
        self.address.wrapping_add(self.instruction.size() as u64)
    }

    /// The result and the sources, if this is a scalar exclusive or.
    fn exclusive_or(&self) -> Option<[(Location, u8); 3]> {
        let operation = &self.instruction.operations[0];
        let operands = [operation.result, operation.sources[0], operation.sources[1]];
        matches!(
            self.unit,
            Unit::Scalar(ScalarOp::Logic(Logic::Xor)) | Unit::Exchange
        )
        .then(|| operands.map(|it| (it.location, it.dwords)))
    }

    /// The addresses that can run next, in sequence and by a branch, as far as the code shows them.
    fn successors(&self) -> [Option<u64>; 2] {
        let words = self.instruction.operations[0].immediate.cast_signed();
        let target = self.end().wrapping_add_signed(4 * i64::from(words));
        match self.unit {
            Unit::Control(ControlOp::End | ControlOp::Trap | ControlOp::SetPc) => [None, None],
            Unit::Lacking(_) if !self.instruction.needs_active_lanes() => [None, None],
            Unit::Control(ControlOp::Branch(Condition::Always)) => [None, Some(target)],
            Unit::Control(ControlOp::Branch(_)) => [Some(self.end()), Some(target)],
            _ => [Some(self.end()), None],
        }
    }
}

/// The steps of a dispatch. Its entry is the first.
#[derive(Default)]
pub(super) struct Program {
    pub(super) steps: Vec<Step>,
    by_address: HashMap<u64, usize>,
}

impl Program {
    pub(super) fn load(
        launch: &Launch,
        memory: &mut dyn Memory,
    ) -> std::result::Result<Self, ShaderError> {
        let mut program = Self::default();
        program.reach(launch.dispatch.program, launch, memory)?;
        Ok(program)
    }

    /// The step at `entry`. It and all that it leads to are decoded, if they have not been.
    pub(super) fn reach(
        &mut self,
        entry: u64,
        launch: &Launch,
        memory: &mut dyn Memory,
    ) -> std::result::Result<usize, ShaderError> {
        let first_new = self.steps.len();
        let mut pending = vec![entry];
        while let Some(address) = pending.pop() {
            if self.by_address.contains_key(&address) {
                continue;
            }
            let instruction = fetch(address, launch, memory)?;
            check(&instruction, launch)
                .map_err(|violation| violation.at(instruction.mnemonic(), address))?;
            let step = Step {
                unit: unit_for(&instruction),
                next: 0,
                target: 0,
                address,
                instruction,
            };
            pending.extend(step.successors().into_iter().rev().flatten());
            self.by_address.insert(address, self.steps.len());
            self.steps.push(step);
        }
        for step in &mut self.steps[first_new..] {
            [step.next, step.target] = step
                .successors()
                .map(|at| at.map_or(0, |at| self.by_address[&at]));
        }
        self.join_exchanges(first_new);
        self.join_runs(first_new);
        Ok(self.by_address[&entry])
    }

    /// Mesa exchanges registers by `a ^= b; b ^= a; a ^= b`, also when one is undefined. Taken
    /// step by step, that would leave both so.
    fn join_exchanges(&mut self, start: usize) {
        for first in start..self.steps.len() {
            let Some([a, same, b]) = self.steps[first].exclusive_or() else {
                continue;
            };
            let following = std::iter::successors(Some(&self.steps[first]), |step| {
                Some(&self.steps[step.next])
            });
            let mut rest = following
                .skip(1)
                .take(6)
                .filter(|step| !matches!(step.unit, Unit::Nothing));
            let mut next_is = |to| {
                rest.next()
                    .filter(|step| step.exclusive_or() == Some([to, a, b]))
            };
            if a == same
                && a != b
                && let Some(third) = next_is(b).and_then(|_| next_is(a))
            {
                (self.steps[first].next, self.steps[first].unit) = (third.next, Unit::Exchange);
            }
        }
    }

    /// Marks the runs among the steps from `start` on. A branch into one takes the general path.
    fn join_runs(&mut self, mut start: usize) {
        while start < self.steps.len() {
            let mut run = Run {
                next: start,
                ..Run::default()
            };
            for (index, step) in (start..).zip(&self.steps[start..]) {
                match step.unit {
                    _ if index != run.next => break,
                    Unit::Nothing if index > start => {}
                    Unit::Vector if run.multiply_adds.push(&step.instruction.operations) => {
                        run.vector_instructions += 1;
                    }
                    _ => break,
                }
                run.instructions += 1;
                run.next = step.next;
            }
            let len = run.instructions as usize;
            if len > 0 {
                self.steps[start].unit = Unit::Run(Box::new(run));
            }
            start += len.max(1);
        }
    }

    /// The bytes from `entry` to the end of the last step.
    pub(super) fn bytes(
        &self,
        entry: u64,
        memory: &mut dyn Memory,
    ) -> std::result::Result<Vec<u8>, ShaderError> {
        let end = self.steps.iter().map(Step::end).fold(entry, u64::max);
        let mut code = vec![0; (end - entry) as usize];
        read_code(entry, &mut code, memory)?;
        Ok(code)
    }
}

fn read_code(
    address: u64,
    code: &mut [u8],
    memory: &mut dyn Memory,
) -> std::result::Result<(), ShaderError> {
    let span = Span::new(address, code.len());
    memory
        .load(FETCH, &[span], code)
        .map_err(|fault| super::Violation::Memory(fault).at("fetch", address))
}

/// Decodes the instruction at `address`, and reads no word beyond it.
fn fetch(
    address: u64,
    launch: &Launch,
    memory: &mut dyn Memory,
) -> std::result::Result<Instruction, ShaderError> {
    let mut words = Vec::new();
    loop {
        let mut word = [0; 4];
        read_code(
            address.wrapping_add(4 * words.len() as u64),
            &mut word,
            memory,
        )?;
        words.push(u32::from_le_bytes(word));
        let error = match isa::decode(
            launch.dispatch.generation,
            launch.dispatch.wave_size,
            &words,
        ) {
            Ok(instruction) => return Ok(instruction),
            Err(DecodeError::Truncated) => continue,
            Err(error) => error,
        };
        let mnemonic = match error {
            DecodeError::UnknownField { mnemonic, .. } => mnemonic,
            _ => "fetch",
        };
        return Err(Rule::UnknownInstruction
            .violation(error.to_string())
            .at(mnemonic, address));
    }
}

/// The rules that hold whether or not an instruction runs.
fn check(instruction: &Instruction, launch: &Launch) -> Result<()> {
    let lanes = launch.dispatch.wave_size.lanes() as u32;
    if instruction.is_dual_issue() && launch.dispatch.wave_size == WaveSize::Wave64 {
        return Rule::WaveSize
            .broken("dual issue needs a wave32, but the initiator asks for wave64");
    }
    for operation in &instruction.operations {
        let mask_bits = operation.result.ty.bits();
        if matches!(
            operation.op,
            Op::Scalar(ScalarOp::SaveExec(_) | ScalarOp::WriteExec(_))
        ) && mask_bits != lanes
        {
            return Rule::WaveSize.broken(format!(
                "the code is for wave{mask_bits}, but the initiator asks for wave{lanes}"
            ));
        }
        if operation.addressing.space == Space::Scratch && launch.scratch_bytes == 0 {
            return Rule::ScratchSetup
                .broken("the code uses scratch, but RSRC2 does not enable it");
        }
        operation
            .operands()
            .try_for_each(|operand| launch.check_operand(operand))?;
    }
    Ok(())
}

fn unit_for(instruction: &Instruction) -> Unit {
    if let Some(what) = instruction.lacking {
        return Unit::Lacking(what);
    }
    let first = &instruction.operations[0];
    match (first.op, first.addressing.space) {
        (Op::Control(ControlOp::Nothing), _) => Unit::Nothing,
        (Op::Control(op), _) => Unit::Control(op),
        (Op::Scalar(op), _) => Unit::Scalar(op),
        (Op::Lane(op), _) => Unit::Lane(op),
        (Op::Matrix(op), _) => Unit::Matrix(op),
        (Op::Memory(op), Space::Flat) => Unit::Flat(op),
        (Op::Memory(op), Space::Lds) => Unit::Lds(op),
        (Op::Memory(MemoryOp::Load(size)), Space::Scalar | Space::ScalarBuffer) => {
            Unit::ScalarLoad(size)
        }
        (Op::Memory(op), _) => Unit::Memory(op),
        _ if first.is_uniform() => Unit::Uniform,
        _ => Unit::Vector,
    }
}
