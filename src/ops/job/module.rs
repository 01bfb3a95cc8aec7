//! A user's SPIR-V, with the job's buffers and values matched to what it declares.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::buffer::{Declared, Usage};
use super::document::Entry;
use super::formula::Scope;
use super::number::Number;
use super::overrides;
use super::source::Mismatch;
use crate::kernel::Constants;
use crate::kernel::source::{Block, Member, Reflection};
use crate::suggest;
use crate::tensor::DType;

/// The most that any device binds as one uniform block.
const MAX_BLOCK_BYTES: usize = 1 << 16;

#[derive(Serialize, Deserialize)]
pub struct Module {
    pub words: Arc<[u32]>,
    /// For each of its bindings.
    pub slots: Vec<Slot>,
    pub push_constants: Vec<Field>,
    pub constants: Vec<Constant>,
    /// All that `bindings` can call its blocks.
    pub block_names: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Slot {
    /// One of the job's.
    Buffer(usize),
    /// A uniform block of this many bytes, filled from `[params]`.
    Params(usize, Vec<Field>),
}

/// A scalar, vector, matrix or array that `[params]` gives.
#[derive(Serialize, Deserialize)]
pub struct Field {
    name: String,
    dtype: DType,
    offsets: Vec<usize>,
    default: Option<Vec<f64>>,
}

#[derive(Serialize, Deserialize)]
pub struct Constant {
    pub id: u32,
    /// Its own, or else that of the work-group axis that it sizes, or else its id.
    pub name: String,
    pub dtype: DType,
    pub default: f64,
    sizes_the_group: bool,
}

impl Constant {
    pub fn is_called(&self, key: &str) -> bool {
        key == self.name || key.parse() == Ok(self.id)
    }
}

/// What formulas call the size of a work-group.
pub const LOCAL_SIZE: [&str; 3] = ["local_size_x", "local_size_y", "local_size_z"];

/// The bits of a module's constants, by id, from pairs of a name or an id and a number.
pub fn specialize(
    reflection: &Reflection,
    values: &[(String, String)],
) -> Result<Constants, String> {
    let known = constants(reflection);
    let bits = |(key, text): &(String, String)| {
        let unknown = || suggest::unknown("constant", key, known.iter().map(|it| &it.name));
        let constant = known
            .iter()
            .find(|it| it.is_called(key))
            .ok_or_else(unknown)?;
        let number = match text.to_lowercase().parse::<bool>() {
            Ok(flag) => Number::Integer(flag.into()),
            Err(_) => Number::Float(
                text.parse()
                    .map_err(|_| format!("{key} takes a number, not `{text}`"))?,
            ),
        };
        let bits = number
            .bits(constant.dtype)
            .map_err(|why| format!("{key}: {why}"))?;
        if constant.dtype.size() > size_of::<u32>() {
            return Err(format!("{key} has 64 bits, and keeps its default"));
        }
        Ok((constant.id, bits as u32))
    };
    values.iter().map(bits).collect()
}

/// The constants of a module, each with a name.
pub fn constants(reflection: &Reflection) -> Vec<Constant> {
    let constants = reflection.constants.iter().map(|constant| {
        let axis = reflection
            .workgroup_ids
            .iter()
            .position(|&id| id == Some(constant.id));
        Constant {
            id: constant.id,
            name: match axis {
                _ if !constant.name.is_empty() => constant.name.clone(),
                Some(axis) => LOCAL_SIZE[axis].into(),
                None => constant.id.to_string(),
            },
            dtype: constant.dtype,
            default: constant.default,
            sizes_the_group: axis.is_some(),
        }
    });
    // `local_size_x_id` and a named constant may share an id.
    let mut constants = Vec::from_iter(constants);
    constants.sort_by_key(|it| (it.id, LOCAL_SIZE.contains(&it.name.as_str())));
    constants.dedup_by_key(|it| it.id);
    constants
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
        words: Arc<[u32]>,
        reflection: &Reflection,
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
                    aliases
                        .iter()
                        .for_each(|block| note(&mut usages[buffer], block));
                    Slot::Buffer(buffer)
                }
                None if block.uniform => {
                    Slot::Params(block.bytes, fields(&block.members, block.bytes)?)
                }
                None => return Err(Mismatch::OfTheKernel(unbound(block, buffers))),
            });
        }
        let block_names = blocks.iter().flat_map(|block| {
            let number = block.binding.map(|binding| binding.to_string());
            names(block).into_iter().map(str::to_owned).chain(number)
        });
        Ok(Self {
            block_names: block_names.collect(),
            words,
            slots,
            push_constants: fields(&reflection.push_constants, reflection.push_constant_bytes)?,
            constants: constants(reflection),
        })
    }

    fn fields(&self) -> impl Iterator<Item = &Field> {
        let uniform = self.slots.iter().flat_map(|slot| match slot {
            Slot::Params(_, fields) => &fields[..],
            Slot::Buffer(_) => &[],
        });
        self.push_constants.iter().chain(uniform)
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

    pub fn constant_names(&self) -> Vec<String> {
        let both = |it: &Constant| [it.name.clone(), it.id.to_string()];
        self.constants.iter().flat_map(both).collect()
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
        push_bytes: usize,
        params: &[Entry],
        value: &dyn Fn(&Entry) -> Result<Vec<Number>, String>,
        scope: &Scope,
    ) -> Result<Vec<Vec<u8>>, Mismatch> {
        let uniform = self.slots.iter().filter_map(|slot| match slot {
            Slot::Params(bytes, fields) => Some((*bytes, fields)),
            Slot::Buffer(_) => None,
        });
        let (mut keys, mut blocks) = (self.parameters(params).into_iter(), Vec::new());
        for (length, fields) in [(push_bytes, &self.push_constants)]
            .into_iter()
            .chain(uniform)
        {
            let bytes = blocks.push_mut(vec![0; length.next_multiple_of(size_of::<u32>())]);
            for (field, key) in fields.iter().zip(&mut keys) {
                let entry = params.iter().rfind(|entry| entry.key == key);
                let numbers = match (entry, scope.get(&key), &field.default) {
                    (Some(entry), ..) => value(entry)?,
                    (_, Some(size), _) => vec![Number::Float(size)],
                    (.., Some(all)) => all.iter().copied().map(Number::Float).collect(),
                    _ => return Err(Mismatch::OfTheKernel(format!("[params] gives no `{key}`"))),
                };
                field.write(&numbers, bytes).map_err(|why| match entry {
                    Some(entry) => Mismatch::Placed(entry.refusal(why)),
                    None => Mismatch::OfTheKernel(why),
                })?;
            }
        }
        Ok(blocks)
    }
}

impl Field {
    fn write(&self, numbers: &[Number], block: &mut [u8]) -> Result<(), String> {
        let (name, dtype, count) = (&self.name, self.dtype, self.offsets.len());
        if numbers.len() != count {
            return Err(format!(
                "the kernel's `{name}` is {count} of {dtype}, not {}",
                numbers.len()
            ));
        }
        for (number, &offset) in numbers.iter().zip(&self.offsets) {
            let place = block.get_mut(offset..offset + dtype.size());
            let place = place.ok_or_else(|| format!("`{name}` lies outside its block"))?;
            (number.write(dtype, place)).map_err(|why| format!("for `{name}`, {why}"))?;
        }
        Ok(())
    }
}

fn fields(members: &[Member], bytes: usize) -> Result<Vec<Field>, Mismatch> {
    if bytes > MAX_BLOCK_BYTES {
        let why =
            format!("a block of parameters has {bytes} bytes, and the limit is {MAX_BLOCK_BYTES}");
        return Err(Mismatch::OfTheKernel(why));
    }
    let field = |member: &Member| Field {
        name: member.name.clone(),
        dtype: member.dtype,
        offsets: member.offsets(),
        default: member.default.clone(),
    };
    Ok(members.iter().map(field).collect())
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

fn note(usage: &mut Usage, block: &Block) {
    usage.is_bound = true;
    usage.is_in_a_shader = true;
    usage.is_written |= block.written;
    usage.dtype = usage.dtype.or(block.dtype());
    usage.has_narrow_elements |= block
        .members
        .iter()
        .any(|it| it.dtype.size() < size_of::<u32>());
    usage.least_bytes = usage.least_bytes.max(block.bytes);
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
