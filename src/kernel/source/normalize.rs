//! Rewrites a screened module to what every path takes: one entry point, `main`, bindings numbered
//! from 0 in set 0, and nothing that only serves other tools.

use std::collections::{BTreeSet, HashMap, HashSet};

use rspirv::spirv::{Decoration, ExecutionModel, Op, StorageClass};
use serde::{Deserialize, Serialize};

use super::opengl_flavour::UNBOUND;
use crate::kernel::amdgpu::spirv::Id;
use crate::kernel::grammar::{HEADER_WORDS, Statement, string_words};
use crate::suggest;

/// glslang's name for the block of the atomic counters at a binding, which follows.
const COUNTERS: &str = "gl_AtomicCounterBlock_";
/// Each would need an extension of Vulkan, and changes no result.
const IDLE_EXTENSIONS: [&str; 4] = [
    "SPV_KHR_non_semantic_info",
    "SPV_KHR_relaxed_extended_instruction",
    "SPV_GOOGLE_hlsl_functionality1",
    "SPV_GOOGLE_user_type",
];

/// Where the user put a resource. OpenGL numbers each kind apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Origin {
    /// Images come last, so that the buffers' numbers have no gap.
    is_opaque: bool,
    pub set: u32,
    binding: u32,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Kind {
    Storage,
    Uniform,
    Counters,
    /// A variable that shares its binding with no other.
    Alone(Id),
}

impl Origin {
    pub fn binding(self) -> Option<u32> {
        Some(self.binding).filter(|&binding| binding < UNBOUND)
    }
}

type Origins = HashMap<Id, Origin>;

pub(super) fn module(
    words: &[u32],
    module: &[Statement],
    entry: Option<&str>,
) -> Result<(Vec<u32>, Origins), String> {
    if module.iter().any(|it| it.op == Op::DecorationGroup) {
        return Err("it has decoration groups: run spirv-opt --flatten-decorations".into());
    }
    let entry = entry_point(module, entry)?;
    let kept = without_the_unused(module, entry);
    let origins = origins(&kept)?;
    let slots = Vec::from_iter(BTreeSet::from_iter(origins.values()));

    let mut out = words[..HEADER_WORDS].to_vec();
    let mut emit = |opcode: u32, operands: &[u32]| {
        out.push((operands.len() as u32 + 1) << 16 | opcode);
        out.extend(operands);
    };
    let mut unplaced = Vec::from_iter(kept.iter().filter(|it| origins.contains_key(&it.result)));
    for statement in &kept {
        let &&Statement {
            op, opcode, words, ..
        } = statement;
        if op.is_type() || op == Op::TypeForwardPointer || op.is_annotation() {
            for Statement { result, .. } in unplaced.drain(..) {
                let slot = slots.partition_point(|&it| *it < origins[result]) as u32;
                emit(
                    Op::Decorate as u32,
                    &[*result, Decoration::DescriptorSet as u32, 0],
                );
                emit(
                    Op::Decorate as u32,
                    &[*result, Decoration::Binding as u32, slot],
                );
            }
        }
        match op {
            Op::EntryPoint => {
                let interface = &words[2 + string_words(&words[2..]).unwrap_or(0)..];
                let name = [u32::from_le_bytes(*b"main"), 0];
                emit(opcode, &[&words[..2], &name, interface].concat());
            }
            _ if matches!(
                decoration(statement),
                Some(Decoration::DescriptorSet | Decoration::Binding)
            ) => {}
            _ => emit(opcode, words),
        }
    }
    Ok((out, origins))
}

fn decoration(statement: &Statement) -> Option<Decoration> {
    let decorates = matches!(statement.op, Op::Decorate | Op::DecorateId);
    decorates.then(|| Decoration::from_u32(statement.words[1]))?
}

fn entry_point<'s, 'm>(
    module: &'s [Statement<'m>],
    wanted: Option<&str>,
) -> Result<&'s Statement<'m>, String> {
    let all = || module.iter().filter(|it| it.op == Op::EntryPoint);
    let compute =
        Vec::from_iter(all().filter(|it| it.words[0] == ExecutionModel::GLCompute as u32));
    let names = Vec::from_iter(compute.iter().map(|it| it.string(2)));
    let named = names.iter().position(|it| it == wanted.unwrap_or("main"));
    match (named, wanted, &compute[..]) {
        (Some(index), ..) => Ok(compute[index]),
        (_, _, []) => Err(
            match all().find_map(|it| ExecutionModel::from_u32(it.words[0])) {
                Some(ExecutionModel::Kernel) => "it is SPIR-V for OpenCL, not for Vulkan".into(),
                Some(model) => format!("it is a {model:?} shader, not a compute shader"),
                None => "it has no entry point".into(),
            },
        ),
        (_, Some(wanted), _) => Err(suggest::unknown("entry point", wanted, names)),
        (_, None, [only]) => Ok(only),
        _ => Err(format!(
            "choose an entry point: {}",
            suggest::choices(names)
        )),
    }
}

/// Drops debug information that drivers need not know, and all that is for other entry points.
fn without_the_unused<'s, 'm>(
    module: &'s [Statement<'m>],
    entry: &Statement,
) -> Vec<&'s Statement<'m>> {
    let mut dropped = HashSet::new();
    if module.iter().filter(|it| it.op == Op::EntryPoint).count() > 1 {
        dropped = of_other_entry_points(module, entry);
    }
    let (mut function, mut kept) = (0, Vec::new());
    for statement in module {
        if statement.op == Op::Function {
            function = statement.result;
        }
        let is_idle = match statement.op {
            Op::Extension => IDLE_EXTENSIONS.contains(&&*statement.string(0)),
            Op::ExtInstImport => statement.string(1).starts_with("NonSemantic."),
            Op::ExtInst | Op::ExtInstWithForwardRefsKHR => dropped.contains(&statement.uses[0]),
            Op::DecorateString | Op::MemberDecorateString => true,
            Op::EntryPoint => !std::ptr::eq(statement, entry),
            Op::ExecutionMode | Op::ExecutionModeId => statement.uses[0] != entry.uses[0],
            _ => decoration(statement) == Some(Decoration::CounterBuffer),
        };
        if !is_idle && !dropped.contains(&function) && !dropped.contains(&statement.result) {
            kept.push(statement);
        } else if statement.result != 0 {
            dropped.insert(statement.result);
        }
    }
    let describes = |it: &Statement| it.op == Op::Name || it.op.is_annotation();
    kept.retain(|it| !(describes(it) && it.uses.iter().any(|id| dropped.contains(id))));
    kept
}

/// The functions and the global variables that `entry` does not reach.
fn of_other_entry_points(module: &[Statement], entry: &Statement) -> HashSet<Id> {
    let mut uses = HashMap::<Id, Vec<Id>>::new();
    let mut owner = 0;
    for statement in module {
        if statement.op == Op::Function {
            owner = statement.result;
        }
        match (owner, statement.op) {
            (0, Op::Variable) => _ = uses.insert(statement.result, statement.uses.clone()),
            (0, _) => {}
            _ => uses.entry(owner).or_default().extend(&statement.uses),
        }
    }
    let mut reached = entry.uses.clone();
    while let Some(id) = reached.pop() {
        reached.extend(uses.remove(&id).unwrap_or_default());
    }
    uses.into_keys().collect()
}

fn origins(module: &[&Statement]) -> Result<Origins, String> {
    let (mut decorations, mut names, mut parts) = (HashMap::new(), HashMap::new(), HashMap::new());
    let mut origins = Origins::new();
    for &statement in module {
        let &Statement {
            op, words, result, ..
        } = statement;
        match (op, decoration(statement)) {
            (_, Some(it)) => _ = decorations.insert((words[0], it), words.get(2).copied()),
            (Op::Name, _) => _ = names.insert(words[0], statement.string(1)),
            (Op::TypePointer, _) => _ = parts.insert(result, statement.uses[0]),
            _ => {}
        }
        let (Op::Variable, Some(&block)) = (op, parts.get(&statement.result_type)) else {
            continue;
        };
        let literal = |it| decorations.get(&(result, it)).copied().flatten();
        let counters = (names.get(&block)).and_then(|it| it.strip_prefix(COUNTERS)?.parse().ok());
        let class = StorageClass::from_u32(words[2]);
        let is_opaque = class == Some(StorageClass::UniformConstant);
        let kind = match class {
            _ if is_opaque && literal(Decoration::Location).is_some() => {
                return Err("it is SPIR-V for OpenGL, with loose uniforms: give its GLSL".into());
            }
            Some(StorageClass::StorageBuffer) if counters.is_some() => Kind::Counters,
            Some(StorageClass::Uniform | StorageClass::StorageBuffer)
                if literal(Decoration::Binding).is_none() =>
            {
                Kind::Alone(result)
            }
            Some(StorageClass::StorageBuffer) => Kind::Storage,
            Some(StorageClass::Uniform)
                if decorations.contains_key(&(block, Decoration::BufferBlock)) =>
            {
                Kind::Storage
            }
            Some(StorageClass::Uniform) => Kind::Uniform,
            _ if is_opaque => Kind::Alone(result),
            _ => continue,
        };
        let origin = Origin {
            is_opaque,
            set: literal(Decoration::DescriptorSet).unwrap_or(0),
            binding: (counters.or(literal(Decoration::Binding))).unwrap_or(UNBOUND),
            kind,
        };
        origins.insert(result, origin);
    }
    Ok(origins)
}
