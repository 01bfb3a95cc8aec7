//! Calls, blocks, branches and phis.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use rspirv::spirv::Op;

use super::declarations::literal;
use super::llvm::{Label, Scalar, Slot};
use super::loops::{self, Exit, Loop};
use super::{
    Block, Definition, Function, Id, Instruction, Result, Translator, malformed, refuse, require,
    unsupported,
};

/// Bounds the recursion of inlining.
const MAX_CALL_DEPTH: usize = 48;

/// One inlined call.
struct Frame<'t> {
    function: &'t Function<'t>,
    labels: HashMap<Id, Label>,
    /// A phi is a variable that each incoming edge sets.
    phis: HashMap<Id, Vec<Slot>>,
    loops: Vec<Loop>,
    /// The innermost of `loops` around each block that has been branched to.
    enclosing: HashMap<Id, Option<usize>>,
    /// Copies of the results defined in loops, as a latch comes between them and their later uses.
    copies: Vec<(Id, Vec<Slot>)>,
    /// Which of `copies` is the first of the loop that ends at each merge block.
    first_copy: HashMap<Id, usize>,
    result: Vec<Slot>,
    after: Label,
}

impl Frame<'_> {
    fn label(&self, block: Id) -> Result<Label> {
        self.labels
            .get(&block)
            .copied()
            .ok_or_else(|| malformed("control flow is not structured"))
    }
}

/// The block being translated.
#[derive(Clone, Copy)]
struct Position {
    block: Id,
    innermost_loop: Option<usize>,
}

impl<'t> Translator<'t> {
    /// Inlines a call, and gives its result.
    pub(super) fn call(&mut self, callee: Id, arguments: &[Id]) -> Result<Vec<Scalar>> {
        let function = self
            .module
            .functions
            .get(&callee)
            .ok_or_else(|| malformed(format!("%{callee} is not a function")))?;
        require(!self.callers.contains(&callee), "a function calls itself")?;
        require(
            arguments.len() == function.parameters.len(),
            "a call has the wrong number of arguments",
        )?;
        if self.callers.len() == MAX_CALL_DEPTH {
            return Err(unsupported(format!(
                "calls nested more than {MAX_CALL_DEPTH} deep"
            )));
        }
        for (&parameter, &argument) in function.parameters.iter().zip(arguments) {
            self.definitions
                .insert(parameter, self.definition(argument)?.clone());
        }
        let order = self.reverse_postorder(function)?;
        let mut frame = Frame {
            function,
            labels: order
                .iter()
                .map(|&block| (block, self.ir.label()))
                .collect(),
            phis: HashMap::new(),
            loops: Vec::new(),
            enclosing: HashMap::from([(function.entry, None)]),
            copies: Vec::new(),
            first_copy: HashMap::new(),
            result: self.slots(function.return_type)?,
            after: self.ir.label(),
        };
        self.ir.jump(frame.labels[&function.entry]);
        self.callers.push(callee);
        for block in order {
            self.block(&mut frame, block)?;
        }
        self.callers.pop();
        loops::finish(self.ir, frame.loops, self.progress);
        self.ir.begin(frame.after);
        Ok(frame.result.iter().map(|&slot| self.ir.get(slot)).collect())
    }

    /// The blocks, each after those that dominate it, and a loop's merge block after the whole loop.
    fn reverse_postorder(&self, function: &Function<'_>) -> Result<Vec<Id>> {
        let (mut order, mut seen) = (Vec::new(), HashSet::from([function.entry]));
        let mut path = vec![(
            function.entry,
            self.successors(function.block(function.entry)?)?,
        )];
        while let Some((block, unvisited)) = path.last_mut() {
            match unvisited.pop() {
                Some(next) if seen.insert(next) => {
                    path.push((next, self.successors(function.block(next)?)?))
                }
                Some(_) => {}
                None => {
                    order.push(*block);
                    path.pop();
                }
            }
        }
        order.reverse();
        Ok(order)
    }

    fn successors(&self, block: &Block<'_>) -> Result<Vec<Id>> {
        let end = &block.terminator;
        let mut successors = match end.op {
            Op::Branch => vec![end.word(0)?],
            Op::BranchConditional => vec![end.word(1)?, end.word(2)?],
            Op::Switch => [end.word(1)?]
                .into_iter()
                .chain(self.cases(end)?.into_iter().map(|(_, target)| target))
                .collect(),
            _ => Vec::new(),
        };
        // The last is visited first, and so ends up last in the order.
        successors.extend(
            loop_declaration(block)
                .map(|declaration| declaration.word(0))
                .transpose()?,
        );
        Ok(successors)
    }

    fn cases(&self, switch: &Instruction<'_>) -> Result<Vec<(Scalar, Id)>> {
        let selector = self
            .module
            .result_types
            .get(&switch.word(0)?)
            .copied()
            .unwrap_or(0);
        let ty = self.ty(selector)?.component()?;
        let words = ty.width().div_ceil(32) as usize;
        let (mut cases, mut seen) = (Vec::new(), HashSet::new());
        for case in switch.rest(2).chunks(words + 1) {
            let value = literal(ty, &case[..case.len() - 1])?;
            require(
                seen.insert(value.bits()),
                "a switch has the same case twice",
            )?;
            cases.push((value, case[words]));
        }
        Ok(cases)
    }

    fn block(&mut self, frame: &mut Frame<'t>, label: Id) -> Result<()> {
        let block = frame.function.block(label)?;
        let Some(&innermost_loop) = frame.enclosing.get(&label) else {
            // Nothing branches here: it follows an endless loop.
            frame.labels.remove(&label);
            return Ok(());
        };
        let (mut at, start) = (
            Position {
                block: label,
                innermost_loop,
            },
            frame.label(label)?,
        );
        self.ir.begin(start);
        if let Some(&first) = frame.first_copy.get(&label) {
            self.restore(&frame.copies[first..]);
        }
        if let Some(declaration) = loop_declaration(block) {
            let new = Loop::begin(
                self.ir,
                (label, start),
                declaration,
                innermost_loop,
                self.progress,
            )?;
            frame.first_copy.insert(new.merge, frame.copies.len());
            at.innermost_loop = Some(frame.loops.len());
            frame.loops.push(new);
        }
        for instruction in &block.body {
            self.step(instruction, |this| match instruction.op {
                Op::LoopMerge | Op::SelectionMerge => Ok(()),
                Op::Phi => {
                    let slots = frame
                        .phis
                        .get(&instruction.result)
                        .ok_or_else(|| malformed("a phi has no incoming edge"))?;
                    this.define(
                        instruction,
                        slots.iter().map(|&slot| this.ir.get(slot)).collect(),
                    )
                }
                _ => this.execute(instruction),
            })?;
            if self.uses_subgroups && at.innermost_loop.is_some() {
                frame.copies.extend(self.copy(instruction.result));
            }
        }
        self.step(&block.terminator, |this| {
            this.terminate(frame, at, &block.terminator)
        })
    }

    fn copy(&mut self, id: Id) -> Option<(Id, Vec<Slot>)> {
        let registers = self.definitions.get_mut(&id)?.registers();
        Some((
            id,
            registers
                .into_iter()
                .map(|register| self.ir.slot_with(*register))
                .collect(),
        ))
    }

    fn restore(&mut self, copies: &[(Id, Vec<Slot>)]) {
        for (id, slots) in copies {
            let registers = self
                .definitions
                .get_mut(id)
                .map(Definition::registers)
                .unwrap_or_default();
            registers
                .into_iter()
                .zip(slots)
                .for_each(|(register, &slot)| *register = self.ir.get(slot));
        }
    }

    fn terminate(&self, frame: &mut Frame<'t>, at: Position, end: &Instruction<'_>) -> Result<()> {
        let ir = self.ir;
        // Each edge of a fork has a block of its own, in which to set the phis of its target.
        let mut edges = Vec::new();
        let mut edge_to = |target| {
            let edge = ir.label();
            edges.push((edge, target));
            edge
        };
        match end.op {
            Op::Branch => self.follow_edge(frame, at, end.word(0)?)?,
            Op::BranchConditional => ir.branch(
                self.scalar(end.word(0)?)?,
                edge_to(end.word(1)?),
                edge_to(end.word(2)?),
            ),
            Op::Switch => {
                let cases: Vec<_> = self
                    .cases(end)?
                    .into_iter()
                    .map(|(value, target)| (value, edge_to(target)))
                    .collect();
                let selector = self.scalar(end.word(0)?)?;
                ir.expect(cases.iter().all(|(value, _)| value.ty == selector.ty));
                ir.switch(selector, edge_to(end.word(1)?), &cases);
            }
            Op::Return | Op::ReturnValue => {
                self.fill(
                    &frame.result,
                    if end.op == Op::Return {
                        &[]
                    } else {
                        self.operand(end, 0)?
                    },
                )?;
                match at.innermost_loop {
                    Some(index) => {
                        frame.loops[index].leave(ir, Exit::Return, frame.after, self.progress)
                    }
                    None => ir.jump(frame.after),
                }
            }
            // LLVM's `unreachable` would let a faulty shader run off into other code.
            Op::Unreachable => ir.end_invocation(),
            op => return Err(refuse(op)),
        }
        for (edge, target) in edges {
            ir.begin(edge);
            self.follow_edge(frame, at, target)?;
        }
        Ok(())
    }

    fn follow_edge(&self, frame: &mut Frame<'t>, from: Position, target: Id) -> Result<()> {
        for phi in frame
            .function
            .block(target)?
            .body
            .iter()
            .take_while(|instruction| instruction.op == Op::Phi)
        {
            let incoming = phi
                .operands
                .chunks_exact(2)
                .find(|pair| pair[1] == from.block);
            let value = self.value(
                incoming.ok_or_else(|| malformed("a phi has no value for one of its edges"))?[0],
            )?;
            let slots = match frame.phis.entry(phi.result) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.slots(phi.result_type)?),
            };
            self.fill(slots, &value.scalars)?;
        }
        let (label, mut enclosing) = (frame.label(target)?, from.innermost_loop);
        match from.innermost_loop.map(|index| &mut frame.loops[index]) {
            Some(around) if around.header == target => around.go_round(self.ir, self.progress),
            Some(around) if around.merge == target => {
                enclosing = around.outer;
                around.leave(self.ir, Exit::Break, label, self.progress);
            }
            _ => self.ir.jump(label),
        }
        frame.enclosing.entry(target).or_insert(enclosing);
        Ok(())
    }

    fn slots(&self, ty: Id) -> Result<Vec<Slot>> {
        Ok(self
            .ty(ty)?
            .scalars()?
            .into_iter()
            .map(|ty| self.ir.slot(ty))
            .collect())
    }

    fn fill(&self, slots: &[Slot], scalars: &[Scalar]) -> Result<()> {
        require(
            slots.len() == scalars.len(),
            "a phi or a return has a value of the wrong type",
        )?;
        slots
            .iter()
            .zip(scalars)
            .for_each(|(&slot, &scalar)| self.ir.set(slot, scalar));
        Ok(())
    }
}

fn loop_declaration<'b, 'm>(block: &'b Block<'m>) -> Option<&'b Instruction<'m>> {
    block.body.last().filter(|last| last.op == Op::LoopMerge)
}
