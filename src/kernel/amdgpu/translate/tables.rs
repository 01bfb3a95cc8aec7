//! Finds the variables that are really constant tables.
//!
//! SPIR-V cannot index a constant, so compilers copy it to a variable first. Left so, each
//! invocation would build the table in its own registers or scratch memory.

use std::collections::{HashMap, HashSet};

use rspirv::spirv::Op;

use super::{Id, Module};

/// The constant of each variable that is given that one composite constant and is otherwise only read.
pub fn find(module: &Module<'_>) -> HashMap<Id, Id> {
    let composites = module
        .globals
        .iter()
        .filter(|global| global.op == Op::ConstantComposite);
    let composites: HashSet<Id> = composites.map(|constant| constant.result).collect();
    let variables = module
        .globals
        .iter()
        .filter(|global| global.op == Op::Variable);

    let (mut tables, mut bases, mut changed) = (HashMap::new(), HashMap::new(), Vec::new());
    for instruction in variables.chain(module.instructions()) {
        let mut assign = |variable, value| {
            if !composites.contains(&value) || *tables.entry(variable).or_insert(value) != value {
                changed.push(variable);
            }
        };
        match (instruction.op, instruction.operands) {
            (Op::Variable, &[_, value]) => assign(instruction.result, value),
            (Op::Store, &[variable, value, ..]) => assign(variable, value),
            (Op::AccessChain | Op::InBoundsAccessChain, &[base, ..]) => {
                _ = bases.insert(instruction.result, base)
            }
            (Op::Variable | Op::Load, _) => {}
            // Only these can also write through a pointer, or pass one on.
            (Op::FunctionCall | Op::CopyMemory | Op::CopyObject, operands) => {
                changed.extend(operands)
            }
            (Op::ExtInst, _) => changed.extend(instruction.rest(2)),
            _ => {}
        }
    }
    changed.extend(tables.keys().filter(|pointer| bases.contains_key(pointer)));
    while let Some(pointer) = changed.pop() {
        tables.remove(&pointer);
        changed.extend(bases.remove(&pointer));
    }
    tables
}
