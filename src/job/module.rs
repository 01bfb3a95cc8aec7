//! A user's SPIR-V, with the job's buffers and values matched to what it declares.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::buffer::{Buffer, Declared, Usage, check_length};
use super::constants::{self, Constant};
use super::document::Entry;
use super::formula::Scope;
use super::number::Number;
use super::overrides;
use super::source::Mismatch;
use crate::kernel::KernelError;
use crate::kernel::source::{self as front_end, Block, Member, Reflection};
use crate::suggest;

/// The most that any device binds as one uniform block.
const MAX_BLOCK_BYTES: usize = 1 << 16;

#[derive(Serialize, Deserialize)]
pub struct Module {
    pub words: Arc<[u32]>,
    /// For each of its bindings.
    pub slots: Vec<Slot>,
    pub constants: Vec<Constant>,
    /// Under its defaults.
    reflection: Reflection,
    /// To reflect on again, if constants change its blocks.
    source: Option<front_end::Source>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Slot {
    /// One of the job's.
    Buffer(usize),
    /// A uniform block that is filled from `[params]`.
    Params,
}

/// What a shader calls a block, the most telling first.
pub fn names(block: &Block) -> Vec<&str> {
    let is_named = |name: &&str| !name.is_empty() && name.parse::<u32>().is_err();
    let member = match &block.members[..] {
        [only] => only.name.as_str(),
        _ => "",
    };
    [&block.instance, member, &block.name]
        .into_iter()
        .filter(is_named)
        .collect()
}

impl Module {
    pub fn new(
        source: front_end::Source,
        reflection: Reflection,
        bindings: &[Entry],
        buffers: &[Declared],
        usages: &mut [Usage],
    ) -> Result<Self, Mismatch> {
        let blocks = &reflection.blocks;
        let mut slots = Vec::new();
        for slot in 0..blocks.iter().map(|block| block.slot + 1).max().unwrap_or(0) {
            let aliases = Vec::from_iter(blocks.iter().filter(|block| block.slot == slot));
            let block = aliases[0];
            slots.push(match buffer_for(&aliases, blocks, bindings, buffers)? {
                Some(buffer) => {
                    for block in aliases {
                        usages[buffer].add(block, reflection.has_specialized_blocks);
                    }
                    Slot::Buffer(buffer)
                }
                None if block.uniform => Slot::Params,
                None => return Err(Mismatch::OfTheKernel(unbound(block, buffers))),
            });
        }
        Ok(Self {
            words: source.spirv().into(),
            slots,
            constants: constants::declared(&reflection),
            source: reflection.has_specialized_blocks.then_some(source),
            reflection,
        })
    }

    /// All that `bindings` can call its blocks.
    pub fn block_names(&self) -> impl Iterator<Item = String> {
        self.reflection.blocks.iter().flat_map(|block| {
            let number = block.binding.map(|binding| binding.to_string());
            names(block).into_iter().map(str::to_owned).chain(number)
        })
    }

    /// Its blocks where its constants have these values.
    pub fn reflect(&self, values: &[(u32, u64)]) -> Result<Cow<'_, Reflection>, KernelError> {
        let Some(source) = &self.source else {
            return Ok(Cow::Borrowed(&self.reflection));
        };
        source
            .specialized(values)
            .reflect(&Default::default())
            .map(Cow::Owned)
    }

    /// Refuses a buffer that is shorter than its block.
    pub fn check_lengths(&self, reflection: &Reflection, buffers: &[Buffer]) -> Result<(), String> {
        let check = |block: &Block| match self.slots[block.slot] {
            Slot::Buffer(buffer) => check_length(&buffers[buffer].array(), block.bytes),
            Slot::Params => Ok(()),
        };
        reflection.blocks.iter().try_for_each(check)
    }

    /// The length and the members of the push constants, and of each block that `[params]` fills.
    fn parameter_blocks<'a>(&self, reflection: &'a Reflection) -> Vec<(usize, &'a [Member])> {
        let slots = reflection.blocks.chunk_by(|a, b| a.slot == b.slot);
        let uniform = slots
            .map(|it| &it[0])
            .filter(|it| self.slots[it.slot] == Slot::Params);
        [(
            reflection.push_constant_bytes,
            &reflection.push_constants[..],
        )]
        .into_iter()
        .chain(uniform.map(|block| (block.bytes, &block.members[..])))
        .collect()
    }

    fn fields(&self) -> impl Iterator<Item = &Member> {
        (self.parameter_blocks(&self.reflection).into_iter()).flat_map(|block| block.1)
    }

    /// The keys that its fields take from `params`, in order. A module with no names left takes them
    /// as they come, unless they are given by number.
    pub fn parameters(&self, params: &[Entry]) -> Vec<String> {
        let is_number = |name: &str| name.starts_with(|first: char| first.is_ascii_digit());
        let is_positional = self.fields().all(|field| is_number(&field.name))
            && !params.iter().any(|entry| is_number(&entry.key))
            && self.fields().count() == params.len();
        match is_positional {
            true => params.iter().map(|entry| entry.key.clone()).collect(),
            false => self.fields().map(|field| field.name.clone()).collect(),
        }
    }

    /// The name of the constant that a key stands for.
    pub fn name_of(&self, key: &str) -> Option<String> {
        let constant = self.constants.iter().find(|it| it.is_called(key));
        constant.map(|it| it.name.clone())
    }

    pub fn sizes_the_group(&self, key: &str) -> bool {
        (self.constants.iter()).any(|it| it.sizes_the_group && it.is_called(key))
    }

    /// The push constants, and then each uniform block that is filled from `params`.
    pub fn fill(
        &self,
        reflection: &Reflection,
        params: &[Entry],
        value: &dyn Fn(&Entry) -> Result<Vec<Number>, String>,
        scope: &Scope,
    ) -> Result<Vec<Vec<u8>>, Mismatch> {
        let (mut keys, mut blocks) = (self.parameters(params).into_iter(), Vec::new());
        for (length, fields) in self.parameter_blocks(reflection) {
            if length > MAX_BLOCK_BYTES {
                return Err(Mismatch::OfTheKernel(format!(
                    "a block of parameters has {length} bytes, and the limit is {MAX_BLOCK_BYTES}"
                )));
            }
            let bytes = blocks.push_mut(vec![0; length.next_multiple_of(size_of::<u32>())]);
            for (field, key) in fields.iter().zip(&mut keys) {
                let entry = params.iter().rfind(|entry| entry.key == key);
                let numbers = match (entry, scope.get(&key), &field.default) {
                    (Some(entry), ..) => value(entry)?,
                    (_, Some(size), _) => vec![Number::Float(size)],
                    (.., Some(all)) => all.iter().copied().map(Number::Float).collect(),
                    _ => return Err(Mismatch::OfTheKernel(format!("[params] gives no `{key}`"))),
                };
                write(field, &numbers, bytes).map_err(|why| match entry {
                    Some(entry) => Mismatch::Placed(entry.refusal(why)),
                    None => Mismatch::OfTheKernel(why),
                })?;
            }
        }
        Ok(blocks)
    }
}

fn write(field: &Member, numbers: &[Number], block: &mut [u8]) -> Result<(), String> {
    let (name, dtype, offsets) = (&field.name, field.dtype, field.offsets());
    if numbers.len() != offsets.len() {
        let (count, given) = (offsets.len(), numbers.len());
        return Err(format!(
            "the kernel's `{name}` is {count} of {dtype}, not {given}"
        ));
    }
    for (number, offset) in numbers.iter().zip(offsets) {
        let place = block.get_mut(offset..offset + dtype.size());
        let place = place.ok_or_else(|| format!("`{name}` lies outside its block"))?;
        (number.write(dtype, place)).map_err(|why| format!("for `{name}`, {why}"))?;
    }
    Ok(())
}

/// By the step's `bindings`, or else by a buffer's `binding`, or else by its name.
fn buffer_for(
    aliases: &[&Block],
    all: &[Block],
    bindings: &[Entry],
    buffers: &[Declared],
) -> Result<Option<usize>, String> {
    let block = aliases[0];
    // OpenGL numbers uniform and storage blocks apart.
    let is_shadowed = |other: &Block| {
        (other.set, other.binding, other.uniform) == (block.set, block.binding, false)
    };
    let number = block
        .binding
        .filter(|_| !(block.uniform && all.iter().any(is_shadowed)));
    let called = Vec::from_iter(aliases.iter().flat_map(|block| names(block)));
    let is_it = |entry: &&Entry| {
        called.contains(&&*entry.key) || number.is_some_and(|it| entry.key.parse() == Ok(it))
    };
    if let Some(entry) = bindings.iter().rfind(is_it) {
        let known = Vec::from_iter(buffers.iter().map(|buffer| buffer.name));
        let found = overrides::find("buffer", entry.text()?, &known);
        return found.map(Some).map_err(|why| entry.refusal(why));
    }
    let place = number.map(|number| (block.set, number));
    let by_number = buffers
        .iter()
        .position(|it| place.is_some() && it.place == place);
    let by_name =
        |it: &Declared| (it.place.is_none() || number.is_none()) && called.contains(&it.name);
    Ok(by_number.or_else(|| buffers.iter().position(by_name)))
}

fn unbound(block: &Block, buffers: &[Declared]) -> String {
    let name = names(block)
        .first()
        .map_or("a block".into(), |name| format!("`{name}`"));
    let place = match (block.set, block.binding) {
        (_, None) => String::new(),
        (0, Some(binding)) => format!(" (binding = {binding})"),
        (set, Some(binding)) => format!(" (set = {set}, binding = {binding})"),
    };
    let unplaced = buffers
        .iter()
        .filter(|it| it.place.is_none())
        .map(|it| it.name);
    let near = names(block)
        .first()
        .and_then(|name| suggest::closest(name, unplaced));
    let hint = near.map(|near| format!("; is the buffer `{near}` misspelt?"));
    format!(
        "no [[buffer]] is for {name}{place}{}",
        hint.unwrap_or_default()
    )
}
