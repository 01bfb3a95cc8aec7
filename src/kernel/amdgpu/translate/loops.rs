//! Keeps code that leaves a loop inside it, where subgroup operations could tell the difference.
//!
//! To LLVM, a block that ends in `break` or `return` is not part of the loop, and runs once for the
//! lanes of all iterations together. So a way out that follows a subgroup operation is *held*: it
//! notes where it is going and joins the back edge at the loop's latch, which then lets it out.

use std::collections::BTreeMap;

use rspirv::spirv::LoopControl;

use super::llvm::{Builder, Label, Scalar, Slot, Unroll};
use super::{Id, Instruction, Result};

/// The ways out of a loop. Zero stands for going round again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Break = 1,
    Return = 2,
}

/// How many of some things have been translated so far.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub subgroup_operations: usize,
    /// Of local arrays, by an index that is not yet known.
    pub local_indexings: usize,
}

pub struct Loop {
    pub header: Id,
    pub merge: Id,
    /// The index of the loop around this one.
    pub outer: Option<usize>,
    /// Where the back edge goes.
    pub latch: Label,
    start: Label,
    unroll: Option<Unroll>,
    before: Progress,
    chosen_exit: Slot,
    held: BTreeMap<Exit, Label>,
}

impl Loop {
    /// Begins a loop at the top of its `header` block, whose label is `start`.
    pub fn begin(
        ir: &Builder,
        (header, start): (Id, Label),
        declaration: &Instruction<'_>,
        outer: Option<usize>,
        before: Progress,
    ) -> Result<Self> {
        let control = LoopControl::from_bits_truncate(declaration.word(2)?);
        let hints = [
            (LoopControl::UNROLL, Unroll::IfSmall),
            (LoopControl::DONT_UNROLL, Unroll::Never),
        ];
        Ok(Self {
            header,
            merge: declaration.word(0)?,
            outer,
            latch: ir.label(),
            start,
            unroll: hints
                .into_iter()
                .find_map(|(flag, hint)| control.contains(flag).then_some(hint)),
            before,
            chosen_exit: ir.slot_with(Scalar::u32(0)),
            held: BTreeMap::new(),
        })
    }

    /// Takes the back edge.
    pub fn go_round(&mut self, ir: &Builder, now: Progress) {
        // LLVM's time grows faster than the code, but a local array stays in registers only if
        // each index becomes a constant.
        if self.unroll == Some(Unroll::IfSmall) && now.local_indexings > self.before.local_indexings
        {
            self.unroll = Some(Unroll::Fully);
        }
        ir.jump(self.latch);
    }

    pub fn leave(&mut self, ir: &Builder, exit: Exit, target: Label, now: Progress) {
        if now.subgroup_operations == self.before.subgroup_operations {
            return ir.jump(target);
        }
        self.held.insert(exit, target);
        ir.set(self.chosen_exit, Scalar::u32(exit as u32));
        ir.jump(self.latch);
    }
}

/// Writes the latches of a function's loops, which are in the order that they began.
pub fn finish(ir: &Builder, mut loops: Vec<Loop>, now: Progress) {
    while let Some(inner) = loops.pop() {
        ir.begin(inner.latch);
        if !inner.held.is_empty() {
            // Hidden, or LLVM would thread each way out past the latch again.
            let chosen = ir.hide(ir.get(inner.chosen_exit));
            let ways: Vec<_> = inner
                .held
                .keys()
                .map(|&exit| (Scalar::u32(exit as u32), ir.label()))
                .collect();
            let again = ir.label();
            ir.switch(chosen, again, &ways);
            for ((&exit, &target), (_, way)) in inner.held.iter().zip(ways) {
                ir.begin(way);
                match (exit, inner.outer) {
                    (Exit::Return, Some(outer)) => loops[outer].leave(ir, exit, target, now),
                    _ => ir.jump(target),
                }
            }
            ir.begin(again);
        }
        match inner.unroll {
            Some(hint) => ir.repeat(inner.start, hint),
            None => ir.jump(inner.start),
        }
    }
}
