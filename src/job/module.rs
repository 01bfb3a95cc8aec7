//! A user's SPIR-V, with the job's buffers and values matched to what it declares.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::buffer::{Buffer, check_length};
use super::constants::{self, Constant};
use super::document::Entry;
use super::formula::Scope;
use super::number::Number;
use super::ranges::{Bytes, Declarations};
use super::source::Mismatch;
use crate::kernel::KernelError;
use crate::kernel::source::{self as front_end, Block, Member, Reflection};
use crate::suggest;

/// The most that any device binds as one uniform block.
const MAX_BLOCK_BYTES: usize = 1 << 16;

/// A shader that has been compiled and reflected. Every step that runs it shares it.
#[derive(Serialize, Deserialize)]
pub struct Compiled {
    pub words: Arc<[u32]>,
    pub constants: Vec<Constant>,
    /// Under its defaults.
    reflection: Reflection,
    /// To reflect on again, if constants change its blocks.
    source: Option<front_end::Source>,
}

/// A shader as one step binds it.
#[derive(Clone, Copy)]
pub struct Module<'a> {
    pub compiled: &'a Compiled,
    /// For each of its bindings.
    pub slots: &'a [Slot],
    /// The words of its push constants, if the step gives those in place of parameters.
    pub pushed: Option<&'a [u32]>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Slot {
    /// One of the job's ranges.
    Range(usize),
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

impl Compiled {
    pub fn new(source: front_end::Source, reflection: Reflection) -> Self {
        Self {
            words: source.spirv().into(),
            constants: constants::declared(&reflection),
            source: reflection.has_specialized_blocks.then_some(source),
            reflection,
        }
    }

    /// What each of its bindings is given.
    pub fn bind(
        &self,
        bindings: &[Entry],
        buffers: &mut Declarations,
    ) -> Result<Vec<Slot>, Mismatch> {
        let (blocks, mut slots) = (&self.reflection.blocks, Vec::new());
        for aliases in blocks.chunk_by(|a, b| a.slot == b.slot) {
            slots.push(match range_for(aliases, blocks, bindings, buffers)? {
                Some(range) => {
                    for block in aliases {
                        buffers.note_block(range, block, self.reflection.has_specialized_blocks);
                    }
                    Slot::Range(range)
                }
                None if aliases[0].uniform => Slot::Params,
                None => return Err(Mismatch::OfTheKernel(unbound(&aliases[0], buffers))),
            });
        }
        Ok(slots)
    }

    /// All that `bindings` can call its blocks.
    pub fn block_names(&self) -> impl Iterator<Item = String> {
        self.reflection.blocks.iter().flat_map(|block| {
            let numbers = block
                .binding
                .map(|it| [it.to_string(), format!("{}.{it}", block.set)]);
            (names(block).into_iter().map(str::to_owned)).chain(numbers.into_iter().flatten())
        })
    }

    /// Its blocks where its constants have these values.
    pub fn reflect(&self, values: &[(u32, u64)]) -> Result<Reflection, KernelError> {
        match &self.source {
            Some(source) => source.specialized(values).reflect(&Default::default()),
            None => Ok(self.reflection.clone()),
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
}

impl Module<'_> {
    /// Refuses a range that is shorter than its block.
    pub fn check_lengths(
        &self,
        reflection: &Reflection,
        buffers: &[Buffer],
        ranges: &[Bytes],
    ) -> Result<(), String> {
        for block in &reflection.blocks {
            let Slot::Range(range) = self.slots[block.slot] else {
                continue;
            };
            let (bytes, least) = (&ranges[range], block.bytes);
            if least > 0 && bytes.is_whole(buffers) {
                check_length(&buffers[bytes.named].array(), least)?;
            } else if bytes.range.len() < least && (block.read || block.written) {
                let (name, length) = (bytes.name(buffers), bytes.range.len());
                return Err(format!(
                    "{name} is {length} bytes, but the kernel's block has {least}"
                ));
            }
        }
        Ok(())
    }

    /// Whether it writes bytes that it also reaches through another binding.
    pub fn is_aliased(&self, ranges: &[Bytes]) -> bool {
        let blocks = self.compiled.reflection.blocks.iter();
        let mut used = blocks.filter_map(|block| match self.slots[block.slot] {
            Slot::Range(range) if block.read || block.written => Some((block, &ranges[range])),
            _ => None,
        });
        let others = used.clone();
        used.any(|(block, bytes)| {
            block.written
                && others
                    .clone()
                    .any(|other| other.0.slot != block.slot && other.1.overlaps(bytes))
        })
    }

    /// The length and the members of the push constants, and of each block that `[params]` fills.
    fn parameter_blocks<'a>(&self, reflection: &'a Reflection) -> Vec<(usize, &'a [Member])> {
        let slots = reflection.blocks.chunk_by(|a, b| a.slot == b.slot);
        let uniform = slots
            .map(|it| &it[0])
            .filter(|it| self.slots[it.slot] == Slot::Params);
        let members = self.pushed.map_or(&reflection.push_constants[..], |_| &[]);
        [(reflection.push_constant_bytes, members)]
            .into_iter()
            .chain(uniform.map(|block| (block.bytes, &block.members[..])))
            .collect()
    }

    fn fields(&self) -> impl Iterator<Item = &Member> {
        (self.parameter_blocks(&self.compiled.reflection).into_iter()).flat_map(|block| block.1)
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
        if let Some(words) = self.pushed {
            let (length, given) = (blocks[0].len(), size_of_val(words));
            if given < length {
                let why = format!(
                    "`push_constants` gives {given} bytes, and the kernel's block has {length}"
                );
                return Err(Mismatch::OfTheKernel(why));
            }
            blocks[0].copy_from_slice(&bytemuck::cast_slice(words)[..length]);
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
fn range_for(
    aliases: &[Block],
    all: &[Block],
    bindings: &[Entry],
    buffers: &mut Declarations,
) -> Result<Option<usize>, String> {
    let block = &aliases[0];
    // OpenGL numbers uniform and storage blocks apart.
    let is_shadowed = |other: &Block| {
        (other.set, other.binding, other.uniform) == (block.set, block.binding, false)
    };
    let number = block
        .binding
        .filter(|_| !(block.uniform && all.iter().any(is_shadowed)));
    let called = Vec::from_iter(aliases.iter().flat_map(names));
    let is_it = |entry: &&Entry| {
        let (set, binding) = (entry.key.split_once('.'))
            .map_or((Ok(block.set), &*entry.key), |it| (it.0.parse(), it.1));
        called.contains(&&*entry.key)
            || number.is_some_and(|it| set == Ok(block.set) && binding.parse() == Ok(it))
    };
    if let Some(entry) = bindings.iter().rfind(is_it) {
        return buffers.range(entry, true).map(Some);
    }
    let by_number = number.and_then(|number| buffers.at_binding(block.set, number));
    let by_name = called.iter().filter_map(|name| buffers.called(name));
    let by_name = by_name.filter(|&it| buffers.all[it].place.is_none() || number.is_none());
    Ok(by_number.or(by_name.min()).map(|it| buffers.whole(it)))
}

fn unbound(block: &Block, buffers: &Declarations) -> String {
    let name = names(block)
        .first()
        .map_or("a block".into(), |name| format!("`{name}`"));
    let place = match (block.set, block.binding) {
        (_, None) => String::new(),
        (0, Some(binding)) => format!(" (binding = {binding})"),
        (set, Some(binding)) => format!(" (set = {set}, binding = {binding})"),
    };
    let unplaced = buffers
        .all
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
