//! A dispatch's code, decoded and checked once.

mod cache;
mod fetch;
mod shortcuts;

pub(super) use cache::Programs;

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::hazard::{Idioms, Queue, Registers, spins};
use super::launch::Launch;
use super::{Memory, ShaderError};
use crate::isa::{
    self, Condition, ControlOp, Generation, Instruction, MemoryOp, Op, ScalarOp, Scope, Space, Wait,
};
use fetch::{check, fetch, read_code};
use shortcuts::Run;

/// The part of the interpreter that carries a step out.
pub(super) enum Unit {
    Nothing,
    Wait(Wait),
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
    Flat(MemoryOp, Queue),
    /// Stops the dispatch, if it runs, with the name of what the simulator lacks.
    Lacking(&'static str),
}

/// One instruction, linked to those that can follow it. What every run of it needs comes first.
#[repr(C, align(64))]
pub(super) struct Step {
    pub(super) unit: Unit,
    pub(super) next: usize,
    /// The instructions that do nothing on the way to `next`.
    pub(super) hints: u32,
    /// Where it counts until it has completed, if it does not complete at once.
    pub(super) queue: Option<Queue>,
    /// Where a taken branch goes.
    pub(super) target: usize,
    /// The registers that it reads or writes. For a run, those of all its steps.
    pub(super) names: Registers,
    /// For a load or an atomic, the waves whose writes it can be waiting for.
    pub(super) polls: Scope,
    pub(super) instruction: Instruction,
    pub(super) writes: Registers,
    pub(super) reads: Registers,
    pub(super) idioms: Idioms,
    pub(super) address: u64,
}

impl Step {
    fn new(instruction: Instruction, address: u64, launch: &Launch) -> Self {
        let (generation, first) = (launch.dispatch.generation, &instruction.operations[0]);
        let reads = Registers::read_by(&instruction, launch.dispatch.wave_size);
        let writes = Registers::written_by(&instruction);
        let mut names = reads;
        names.add(&writes);
        let queue = queue_for(&instruction, generation);
        Self {
            unit: unit_for(&instruction, queue, generation),
            next: 0,
            hints: 0,
            target: 0,
            names,
            queue,
            polls: match first.op {
                Op::Memory(MemoryOp::Atomic(_) | MemoryOp::ExchangePair { .. })
                    if first.result.is_present() =>
                {
                    Scope::Device
                }
                Op::Memory(MemoryOp::Load(_)) if first.addressing.space != Space::Scratch => {
                    first.addressing.scope
                }
                _ => Scope::ComputeUnit,
            },
            reads,
            writes,
            idioms: Idioms::default(),
            address,
            instruction,
        }
    }

    pub(super) fn op(&self) -> Op {
        self.instruction.operations[0].op
    }

    /// The indices of the steps that can run next, as far as the code shows them.
    pub(super) fn following(&self) -> impl Iterator<Item = usize> {
        let links = self.successors().into_iter().zip([self.next, self.target]);
        links.filter_map(|(address, index)| address.and(Some(index)))
    }

    /// The address of the instruction after this one.
    pub(super) fn end(&self) -> u64 {
        self.address.wrapping_add(self.instruction.size() as u64)
    }

    /// The addresses that can run next, in sequence and by a branch, as far as the code shows them.
    pub(super) fn successors(&self) -> [Option<u64>; 2] {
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
    /// The runs of machine code that the entry leads to without a computed jump, and their hash.
    code: Vec<(u64, Vec<u8>)>,
    pub(super) hash: u64,
    has_jumps: bool,
    /// Whether a wave may learn of other waves' progress from what it reads there.
    pub(super) synchronizes_in_memory: bool,
    pub(super) synchronizes_in_lds: bool,
    /// Whether its work-groups are meant to be independent of each other.
    pub(super) can_run_ahead: bool,
}

impl Program {
    pub(super) fn load(launch: &Launch, memory: &mut dyn Memory) -> Result<Self, ShaderError> {
        let mut program = Self::default();
        for (address, words) in program.decode(launch.dispatch.program, launch, memory)? {
            let bytes = words.into_iter().flat_map(u32::to_le_bytes);
            match program.code.last_mut() {
                Some((start, code)) if *start + code.len() as u64 == address => code.extend(bytes),
                _ => program.code.push((address, bytes.collect())),
            }
        }
        let runs = Vec::from_iter(program.code.iter().map(|(_, code)| code));
        program.hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(runs);

        let has = |holds: &dyn Fn(&Step) -> bool| program.steps.iter().any(holds);
        let in_memory = |step: &Step| !matches!(step.unit, Unit::Lds(_));
        let in_lds = |step: &Step| matches!(step.unit, Unit::Lds(_) | Unit::Flat(..));
        let polls = |step: &Step| step.polls != Scope::ComputeUnit;
        // A computed jump can lead to anything.
        let has_jumps = has(&|step| step.op() == Op::Control(ControlOp::SetPc));
        let has_atomics =
            has(&|step| in_memory(step) && matches!(step.op(), Op::Memory(MemoryOp::Atomic(_))));
        let synchronizes_in_memory = has_jumps || has(&|step| in_memory(step) && polls(step));
        Ok(Self {
            has_jumps,
            synchronizes_in_memory,
            synchronizes_in_lds: has_jumps || has(&|step| in_lds(step) && polls(step)),
            can_run_ahead: !synchronizes_in_memory && !has_atomics,
            ..program
        })
    }

    /// The step at `entry`. It and all that it leads to are decoded, if they have not been.
    pub(super) fn reach(
        &mut self,
        entry: u64,
        launch: &Launch,
        memory: &mut dyn Memory,
    ) -> Result<usize, ShaderError> {
        self.decode(entry, launch, memory)?;
        Ok(self.by_address[&entry])
    }

    /// Returns the words of each new step, by its address.
    fn decode(
        &mut self,
        entry: u64,
        launch: &Launch,
        memory: &mut dyn Memory,
    ) -> Result<BTreeMap<u64, Vec<u32>>, ShaderError> {
        let (first_new, mut code) = (self.steps.len(), BTreeMap::new());
        let mut pending = vec![entry];
        while let Some(address) = pending.pop() {
            if self.by_address.contains_key(&address) {
                continue;
            }
            let (instruction, words) = fetch(address, launch, memory)?;
            check(&instruction, launch)
                .map_err(|violation| violation.at(instruction.mnemonic(), address))?;
            let step = Step::new(instruction, address, launch);
            pending.extend(step.successors().into_iter().rev().flatten());
            self.by_address.insert(address, self.steps.len());
            self.steps.push(step);
            code.insert(address, words);
        }
        for (index, step) in (first_new..).zip(&mut self.steps[first_new..]) {
            [step.next, step.target] = step
                .successors()
                .map(|at| at.map_or(index, |at| self.by_address[&at]));
        }
        for index in first_new..self.steps.len() {
            // These see the writes of their work-group with no cache bit set.
            let is_near = match self.steps[index].unit {
                Unit::Lds(MemoryOp::Load(_)) => true,
                Unit::Memory(MemoryOp::Load(_)) | Unit::Flat(MemoryOp::Load(_), _) => {
                    launch.has_one_cache
                }
                _ => false,
            };
            if is_near && spins(&self.steps, index) {
                self.steps[index].polls = self.steps[index].polls.max(Scope::Group);
            }
        }
        self.join_exchanges(first_new);
        self.join_runs(first_new, launch);
        self.skip_hints(first_new);
        Ok(code)
    }

    /// The bytes from `entry` to the end of the last step.
    pub(super) fn bytes(
        &self,
        entry: u64,
        memory: &mut dyn Memory,
    ) -> Result<Vec<u8>, ShaderError> {
        let end = self.steps.iter().map(Step::end).fold(entry, u64::max);
        let mut code = vec![0; (end - entry) as usize];
        read_code(entry, &mut code, memory)?;
        Ok(code)
    }
}

/// Which counter covers `instruction` (LLVM, `SIInsertWaitcnts.cpp`).
fn queue_for(instruction: &Instruction, generation: Generation) -> Option<Queue> {
    let first = &instruction.operations[0];
    let gfx12 = generation >= Generation::Gfx12 && instruction.is_vector_memory();
    Some(match first.op {
        _ if !instruction.is_simulated() => return None,
        Op::Control(ControlOp::Request | ControlOp::ReadClock) => Queue::Scalar,
        Op::Control(ControlOp::Invalidate) if gfx12 => Queue::Loads,
        Op::Control(ControlOp::WriteBack) => Queue::Stores,
        Op::Lane(_) if instruction.mnemonic().starts_with("ds_") => Queue::Lds,
        Op::Memory(_) => match first.addressing.space {
            Space::Lds => Queue::Lds,
            Space::Scalar | Space::ScalarBuffer => Queue::Scalar,
            _ if first.result.is_present() || generation == Generation::Gfx9 => Queue::Loads,
            _ => Queue::Stores,
        },
        _ => return None,
    })
}

fn unit_for(instruction: &Instruction, queue: Option<Queue>, generation: Generation) -> Unit {
    if let Some(what) = instruction.lacking {
        return Unit::Lacking(what);
    }
    let first = &instruction.operations[0];
    match (first.op, first.addressing.space) {
        (Op::Control(ControlOp::Nothing), _) => Unit::Nothing,
        (Op::Control(ControlOp::Wait(counter)), _) => {
            match Wait::decode(counter, first.immediate, generation) {
                wait if wait == Wait::default() => Unit::Nothing,
                wait => Unit::Wait(wait),
            }
        }
        (Op::Control(op), _) => Unit::Control(op),
        (Op::Scalar(op), _) => Unit::Scalar(op),
        (Op::Lane(op), _) => Unit::Lane(op),
        (Op::Matrix(op), _) => Unit::Matrix(op),
        (Op::Memory(op), Space::Flat) => Unit::Flat(op, queue.expect("every access counts")),
        (Op::Memory(op), Space::Lds) => Unit::Lds(op),
        (Op::Memory(MemoryOp::Load(size)), Space::Scalar | Space::ScalarBuffer) => {
            Unit::ScalarLoad(size)
        }
        (Op::Memory(op), _) => Unit::Memory(op),
        _ if first.is_uniform() => Unit::Uniform,
        _ => Unit::Vector,
    }
}
