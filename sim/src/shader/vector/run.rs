//! A shortcut for the runs of common arithmetic that make up most of a kernel.
//!
//! A run checks once that all it reads is defined, and then computes in the registers themselves.

use super::kernel::{self, Kernel, Kernels, Rows};
use super::source::{Fill, registers};
use crate::isa::{Form, Location, Op, Operand, Operation, Type, register};
use crate::shader::Counters;
use crate::shader::bank::Bank;
use crate::shader::mode::FloatMode;
use crate::shader::simd::ROW;
use crate::shader::wave::{Value, Wave};

enum Item {
    /// Fills the spare row with this index.
    Fill(u16, Fill),
    /// One operation with no lane mask.
    One(Kernel, [Rows; 1]),
    /// Several alike.
    Many(Kernel, Vec<Rows>),
    Masked(Box<Masked>),
}

struct Masked {
    kernels: Kernels,
    rows: [Rows; 1],
    mask_in: Operand,
    /// EXEC may be one of them.
    masks_out: [Operand; 2],
}

pub(in crate::shader) struct Arithmetic {
    /// The mode that it was made for.
    mode: FloatMode,
    lanes: usize,
    items: Vec<Item>,
    /// The vector and the scalar registers that it reads before it has written them.
    inputs: [Vec<u8>; 2],
    /// The lanes that must be active, as others read them.
    needed: u64,
    instructions: u64,
    operations: u64,
    multiply_adds: u64,
    outputs: Vec<Location>,
    /// What an operation must be to join the last item.
    last_kind: Option<(Op, [Type; 2])>,
    /// Whether it has changed EXEC, after which nothing may follow.
    is_closed: bool,
}

impl Arithmetic {
    pub(in crate::shader) fn new(mode: FloatMode, lanes: usize) -> Self {
        Self {
            mode,
            lanes,
            items: Vec::new(),
            inputs: Default::default(),
            needed: 0,
            instructions: 0,
            operations: 0,
            multiply_adds: 0,
            outputs: Vec::new(),
            last_kind: None,
            is_closed: false,
        }
    }

    /// Appends the operations of one instruction, unless they need the general path.
    pub(in crate::shader) fn push(&mut self, operations: &[Operation]) -> bool {
        // The halves of a dual issue are run in turn, so the second must not see the first's result.
        let mut later_sources = operations[1..]
            .iter()
            .flat_map(|it| &it.sources)
            .flat_map(registers);
        if self.is_closed || later_sources.any(|it| it == operations[0].result.location) {
            return false;
        }
        let prepare = |it| Some((kernel::compile(it, self.mode)?, Fill::plan(it, self.lanes)?));
        let Some(all) = Option::<Vec<_>>::from_iter(operations.iter().map(prepare)) else {
            return false;
        };
        for (operation, (kernels, sources)) in operations.iter().zip(all) {
            self.note_registers(operation);
            let [a, b, c] = sources.map(|(row, fill)| {
                self.items.extend(fill.map(|fill| Item::Fill(row, fill)));
                row
            });
            self.add(
                operation,
                kernels,
                [operation.result.vector().unwrap_or(0).into(), a, b, c],
            );
        }
        self.instructions += 1;
        true
    }

    fn note_registers(&mut self, operation: &Operation) {
        let reads = operation.sources.iter().chain([&operation.mask_in]);
        for location in reads
            .flat_map(registers)
            .filter(|it| !self.outputs.contains(it))
        {
            let (inputs, index) = match location {
                Location::Vector(index) => (&mut self.inputs[0], index),
                Location::Scalar(index) => (&mut self.inputs[1], index),
                _ => continue,
            };
            if !inputs.contains(&index) {
                inputs.push(index);
            }
        }
        for location in [&operation.result, &operation.mask_out]
            .into_iter()
            .flat_map(registers)
        {
            self.is_closed |= matches!(location, Location::Scalar(register::EXEC..));
            if !self.outputs.contains(&location) {
                self.outputs.push(location);
            }
        }
        if operation.shuffle.is_some() {
            self.needed = u64::MAX >> (64 - self.lanes);
        }
    }

    fn add(&mut self, operation: &Operation, mut kernels: Kernels, rows: Rows) {
        self.operations += 1;
        self.multiply_adds += super::multiply_adds(operation.op);
        let mut masks_out = [Operand::default(), operation.mask_out];
        if operation.opcode.form == Form::ExecOut {
            (masks_out[0], self.is_closed) = (
                Operand::scalar(register::EXEC, (self.lanes / ROW) as u8),
                true,
            );
        }
        kernels.test = kernels
            .test
            .filter(|_| masks_out.iter().flat_map(registers).count() > 0);
        let kind = Some((operation.op, kernel::types(operation)));
        let is_alike = std::mem::replace(&mut self.last_kind, kind) == kind;
        if kernels.test.is_some() || operation.mask_in.is_present() {
            return self.items.push(Item::Masked(Box::new(Masked {
                kernels,
                rows: [rows],
                mask_in: operation.mask_in,
                masks_out,
            })));
        }
        let Some(map) = kernels.map else { return };
        let joins = |last: &mut Item| is_alike && matches!(last, Item::One(..) | Item::Many(..));
        let item = match self.items.pop_if(joins) {
            Some(Item::One(_, [first])) => Item::Many(map, vec![first, rows]),
            Some(Item::Many(_, mut list)) => {
                list.push(rows);
                Item::Many(map, list)
            }
            _ => Item::One(map, [rows]),
        };
        self.items.push(item);
    }

    /// Does nothing and returns false if the wave's state calls for the general path.
    #[inline(always)]
    pub(in crate::shader) fn run(&self, wave: &mut Wave, counters: &mut Counters) -> bool {
        let (active, [vectors, scalars]) = (wave.active(), &self.inputs);
        let banks: [&Bank; 2] = [&wave.banks[0], &wave.banks[wave.banks.len() - 1]];
        let mut known = !0;
        for &index in vectors {
            let [low, high] = [
                banks[0].known[usize::from(index)],
                banks[1].known[usize::from(index)],
            ];
            known &= u64::from(high) << ROW | u64::from(low);
            // Vectorising so short a loop costs more than it saves.
            if active & !known != 0 {
                return false;
            }
        }
        if self.needed & !active != 0
            || wave.indexed != 0
            || wave.first_shared.is_some()
            || wave.mode.bits() != self.mode.bits()
            || !scalars.iter().all(|&index| wave.is_defined(index))
        {
            return false;
        }
        counters.vector_instructions += self.instructions;
        counters.paired_instructions += self.operations - self.instructions;
        counters.multiply_adds += self.multiply_adds * u64::from(active.count_ones());
        for item in &self.items {
            match item {
                Item::Fill(row, fill) => fill.run(usize::from(*row), wave),
                Item::One(map, rows) => _ = map(&mut wave.banks, rows, active, 0),
                Item::Many(map, rows) => _ = map(&mut wave.banks, rows, active, 0),
                Item::Masked(masked) => masked.run(active, wave),
            }
        }
        true
    }
}

impl Masked {
    #[inline(never)]
    fn run(&self, active: u64, wave: &mut Wave) {
        let mask_in = wave.scalar(&self.mask_in).bits;
        let mut call = |kernel: &Kernel| kernel(&mut wave.banks, &self.rows, active, mask_in);
        // The result may replace a source, so the test comes first.
        let mask_out = self.kernels.test.as_ref().map(&mut call);
        self.kernels.map.as_ref().map(call);
        for (operand, mask) in self
            .masks_out
            .iter()
            .zip([mask_out; 2].into_iter().flatten())
        {
            // Only an undefined value can fail.
            _ = wave.set_scalar(operand, Value::defined(mask));
        }
    }
}
