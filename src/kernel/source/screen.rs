//! Refuses damaged SPIR-V before SPIRV-Cross or a driver, which trust it, can crash on it.

use std::collections::{HashMap, HashSet};

use rspirv::dr::Operand;
use rspirv::spirv::{Capability, Op};

use crate::kernel::amdgpu::spirv::Id;
use crate::kernel::amdgpu::{self, LowerError};
use crate::kernel::grammar::{GRAMMAR, HEADER_WORDS, Statement, split, statements, string};

/// The limit in the specification. Readers allocate a table this long.
const MAX_BOUND: u32 = 4_194_303;
/// Readers recurse over types and constants.
const MAX_NESTING: usize = 64;

/// The instructions of a module, if they have their operands, are in order, and refer to what exists.
pub(super) fn module(words: &[u32]) -> Result<Vec<Statement<'_>>, String> {
    let Some(&[_, version, _, bound, _]) = words.first_chunk::<HEADER_WORDS>() else {
        return Err("the file ends inside its header".into());
    };
    let [0, 1, 0..=6, 0] = version.to_be_bytes() else {
        return Err(format!("its version, {version:#x}, is none of 1.0 to 1.6"));
    };
    if bound > MAX_BOUND {
        return Err(format!("it claims {bound} ids, over {MAX_BOUND}"));
    }
    let module = statements(words)?;
    check_order(&module)?;
    let mut places = HashMap::new();
    for (at, statement) in module.iter().enumerate() {
        match statement.result {
            0 => {}
            id if id >= bound => return Err(format!("%{id} is beyond the header's {bound} ids")),
            id if places.insert(id, at).is_some() => return Err(format!("%{id} is defined twice")),
            _ => {}
        }
    }
    check_uses(&module, &places)?;
    Ok(module)
}

/// Why a module that [`module`] refused may be valid: it declares an extension that is newer than our
/// grammar, and has words that the grammar lacks.
pub(super) fn unknown_extension(words: &[u32]) -> Option<String> {
    let mut known =
        HashSet::<&str>::from_iter(GRAMMAR.values().flat_map(|it| it.extensions).copied());
    let capabilities = (0..=u16::MAX.into()).filter_map(Capability::from_u32);
    known.extend(capabilities.flat_map(|it| Operand::from(it).required_extensions()));
    let extensions = split(words).filter(|it| it.1 == Op::Extension as u32);
    let names = extensions.filter_map(|it| it.2.map(string));
    let unknown = Vec::from_iter(names.filter(|it| !known.contains(&**it)));
    (!unknown.is_empty() && statements(words).is_err()).then(|| {
        format!(
            "it uses the SPIR-V extension {}, which no path supports yet: compile the shader without it",
            unknown.join(" and ")
        )
    })
}

/// Has the lowering, which checks the types of all that it translates, read the module.
pub(super) fn types(spirv: &[u32]) -> Result<(), String> {
    match amdgpu::lower(spirv, &amdgpu::Options::default()) {
        Err(LowerError::Malformed(why)) => Err(why),
        _ => Ok(()),
    }
}

/// The part of a module that an instruction outside any function belongs to.
fn section(op: Op) -> Option<u8> {
    Some(match op {
        Op::Capability => 0,
        Op::Extension => 1,
        Op::ExtInstImport => 2,
        Op::MemoryModel => 3,
        Op::EntryPoint => 4,
        Op::ExecutionMode | Op::ExecutionModeId => 5,
        Op::String | Op::Source | Op::SourceContinued | Op::SourceExtension => DEBUG,
        Op::Name | Op::MemberName | Op::ModuleProcessed => DEBUG,
        _ if op.is_annotation() => ANNOTATIONS,
        _ if op.is_type() || op.is_constant() => DECLARATIONS,
        _ => return None,
    })
}
const DEBUG: u8 = 6;
const ANNOTATIONS: u8 = 7;
const DECLARATIONS: u8 = 8;
const FUNCTIONS: u8 = 9;

fn check_order(module: &[Statement]) -> Result<(), String> {
    let (mut reached, mut in_function) = (0, false);
    for &Statement { op, .. } in module {
        let part = match (op, section(op), in_function) {
            (Op::Line | Op::NoLine | Op::Nop, ..) => Some(reached),
            (Op::ExtInst | Op::ExtInstWithForwardRefsKHR, ..) => Some(reached.max(DECLARATIONS)),
            (Op::Function, ..) => (!in_function).then_some(FUNCTIONS),
            (Op::Variable | Op::UntypedVariableKHR | Op::Undef, _, false) => Some(DECLARATIONS),
            (_, None, true) => Some(FUNCTIONS),
            (_, part, _) => part,
        };
        reached = (part.filter(|&part| part >= reached))
            .ok_or_else(|| format!("Op{op:?} is out of place"))?;
        in_function = op == Op::Function || in_function && op != Op::FunctionEnd;
    }
    if in_function || reached < FUNCTIONS {
        return Err("it is cut short".into());
    }
    match module.iter().filter(|it| it.op == Op::MemoryModel).count() {
        1 => Ok(()),
        count => Err(format!("it has {count} memory models")),
    }
}

fn check_uses(module: &[Statement], places: &HashMap<Id, usize>) -> Result<(), String> {
    // Of each type and constant so far. A pointer that is declared ahead counts as a leaf.
    let mut depths = HashMap::new();
    for (at, statement) in module.iter().enumerate() {
        let &Statement { op, words, .. } = statement;
        let looks_ahead = section(op).is_some_and(|part| part < DECLARATIONS)
            || matches!(
                op,
                Op::Phi | Op::TypeForwardPointer | Op::ExtInstWithForwardRefsKHR
            );
        let result_type = Some(statement.result_type).filter(|&id| id != 0);
        let mut depth = 0;
        for (position, &id) in statement.uses.iter().chain(&result_type).enumerate() {
            let refuse = |why| Err(format!("Op{op:?} uses %{id}, which {why}"));
            let Some(&place) = places.get(&id) else {
                return refuse("is not defined");
            };
            let used = &module[place];
            let is_ahead = place >= at && !depths.contains_key(&id);
            if is_ahead && !looks_ahead && !matches!(used.op, Op::Label | Op::Function) {
                return refuse("is defined later");
            }
            if !fits(statement, position, used) {
                return refuse(&format!("is an Op{:?}", used.op));
            }
            depth = depth.max(depths.get(&id).map_or(0, |depth| depth + 1));
        }
        match (op, words) {
            (Op::TypeForwardPointer, &[pointer, _]) => _ = depths.insert(pointer, 0),
            _ if depth > MAX_NESTING => return Err(format!("types nest over {MAX_NESTING} deep")),
            (Op::TypeInt | Op::TypeFloat, &[_, bits, ..]) if ![8, 16, 32, 64].contains(&bits) => {
                return Err(format!("a number has {bits} bits"));
            }
            (Op::TypeVector | Op::TypeMatrix, &[_, _, count]) if !(2..=16).contains(&count) => {
                return Err(format!("a vector or a matrix has {count} parts"));
            }
            _ if section(op) == Some(DECLARATIONS) => _ = depths.insert(statement.result, depth),
            _ => {}
        }
    }
    Ok(())
}

/// Whether `used` is the kind of thing that `user` takes at this position among its ids.
fn fits(user: &Statement, position: usize, used: &Statement) -> bool {
    if position == user.uses.len() {
        return used.op.is_type();
    }
    match (user.op, position) {
        (Op::MemberName | Op::MemberDecorate | Op::MemberDecorateString, 0) => {
            used.op == Op::TypeStruct && (user.words[1] as usize) < used.uses.len()
        }
        (Op::EntryPoint | Op::ExecutionMode | Op::ExecutionModeId | Op::FunctionCall, 0) => {
            used.op == Op::Function
        }
        (Op::EntryPoint, _) => matches!(used.op, Op::Variable | Op::UntypedVariableKHR),
        (Op::Line | Op::Source, _) => used.op == Op::String,
        (Op::ExtInst, 0) => used.op == Op::ExtInstImport,
        (Op::Function, _) => used.op == Op::TypeFunction,
        (Op::TypeForwardPointer, _) => used.op == Op::TypePointer,
        (Op::TypeVector, _) => matches!(used.op, Op::TypeBool | Op::TypeInt | Op::TypeFloat),
        (Op::TypeMatrix, _) => used.op == Op::TypeVector,
        (Op::TypeArray, 1) => used.op.is_constant(),
        (Op::TypeArray | Op::TypeRuntimeArray | Op::TypeStruct, _) => used.op.is_type(),
        (Op::TypePointer | Op::TypeFunction, _) => used.op.is_type(),
        (Op::Branch | Op::SelectionMerge | Op::LoopMerge, _)
        | (Op::BranchConditional | Op::Switch, 1..) => used.op == Op::Label,
        (Op::Phi, _) => (used.op == Op::Label) == (position % 2 == 1),
        _ => true,
    }
}
