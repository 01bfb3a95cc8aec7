//! A `[[buffer]]` or a `[[part]]` as the file has it, and how it gets its type, its shape and its role.

use std::path::{Path, PathBuf};

use super::buffer::{Buffer, Role, Usage, check_length};
use super::contents::{Contents, Given};
use super::document::{Entry, Value};
use super::formula::Scope;
use super::tolerance::Tolerance;
use crate::ops::Array;
use crate::tensor::{DType, MAX_BYTES_IN_PARTS, MAX_ELEMENTS, Shape};

const KEYS: [&str; 14] = [
    "name", "binding", "set", "dtype", "shape", "input", "random", "fill", "output", "expect",
    "rtol", "atol", "scratch", "readonly",
];
const PART_KEYS: [&str; 10] = [
    "name", "buffer", "offset", "dtype", "shape", "output", "expect", "rtol", "atol", "scratch",
];
/// Shaders index bytes with 32 bits.
const MAX_BYTES: usize = MAX_ELEMENTS * 4;
const MAX_AXES: usize = 32;

/// A buffer as the file has it.
pub struct Declared<'a> {
    pub table: &'a Entry,
    pub name: &'a str,
    /// Its descriptor set and binding.
    pub place: Option<(u32, u32)>,
    /// The buffer that it is a part of.
    pub part_of: Option<usize>,
    /// Whether some part of it is an output.
    pub has_outputs: bool,
    /// Whether it is to be an output even if it is scratch.
    pub is_saved: bool,
    pub is_readonly: bool,
    pub input: Option<Given<'a>>,
    pub expect: Option<Given<'a>>,
}

/// A buffer with its data.
pub struct Settled {
    pub buffer: Buffer,
    pub start: Option<Contents>,
    pub expected: Option<Contents>,
    pub destination: Option<PathBuf>,
}

impl<'a> Declared<'a> {
    /// Reads no other file yet.
    pub fn new(table: &'a Entry) -> Result<Self, String> {
        match table.key.as_str() {
            "part" => table.allow("a part", &PART_KEYS)?,
            _ => table.allow("a buffer", &KEYS)?,
        }
        let name = table.get("name");
        let name = name.ok_or_else(|| table.refusal(format!("a {} needs a `name`", table.key)))?;
        if name.text()?.trim().is_empty() || name.text()?.contains('=') {
            return Err(name.must_be("some text with no `=`"));
        }
        let mut starts = ["input", "random", "fill"]
            .into_iter()
            .filter_map(|key| table.get(key));
        if let (Some(first), Some(second)) = (starts.next(), starts.next()) {
            let (first, key) = (&first.key, &second.key);
            return Err(second.refusal(format!("a buffer takes `{first}` or `{key}`, not both")));
        }
        let number = |key| {
            let count = |entry| Scope::default().count(entry, u32::MAX as usize);
            (table.get(key).map(count).transpose()).map(|it| it.map(|number| number as u32))
        };
        Ok(Self {
            table,
            name: name.text()?,
            place: Some(number("set")?.unwrap_or(0)).zip(number("binding")?),
            part_of: None,
            has_outputs: false,
            is_saved: false,
            is_readonly: table.flag("readonly")? == Some(true),
            input: None,
            expect: None,
        })
    }

    /// `keeps_expect` is false if what the file expects no longer applies. `earlier` are those before it.
    pub fn settle(
        self,
        usage: &Usage,
        (scope, folder, earlier): (&Scope, &Path, &[Buffer]),
        keeps_expect: bool,
        notes: &mut Vec<String>,
    ) -> Result<Settled, String> {
        let holder = self.part_of.map(|buffer| &earlier[buffer]);
        let (table, role) = (self.table, self.role(usage, holder)?);
        let array = Array::new(
            self.name.to_owned(),
            self.dtype(usage, notes)?,
            self.shape(scope, usage)?,
        );
        let bytes = array.shape.elements().saturating_mul(array.dtype.size());
        let refusal =
            |why: String| table.refusal(format!("{} is {}, {why}", array.name, array.shape));
        if bytes > MAX_BYTES_IN_PARTS {
            return Err(refusal(format!(
                "over the limit of {} GiB in one buffer",
                MAX_BYTES_IN_PARTS >> 30
            )));
        } else if !usage.is_in_parts {
            if array.shape.elements() > MAX_ELEMENTS || bytes > MAX_BYTES {
                return Err(refusal(format!(
                    "over the limit of {MAX_ELEMENTS} elements and {MAX_BYTES} bytes in one buffer that is bound whole"
                )));
            }
            check_length(&array, usage.least_bytes).map_err(|why| table.refusal(why))?;
        }
        let offset = table
            .get("offset")
            .map_or(Ok(0), |it| scope.count(it, MAX_BYTES_IN_PARTS))?;
        let room = holder.map_or(usize::MAX, |it| it.bound_bytes.saturating_sub(offset));
        if let Some(Buffer {
            name, bound_bytes, ..
        }) = holder.filter(|it| offset + bytes > it.bound_bytes)
        {
            return Err(refusal(format!(
                "and {bytes} bytes at offset {offset} do not fit {name}, which has {bound_bytes}"
            )));
        }
        let start = match (self.input, table.get("random"), table.get("fill")) {
            (Some(given), ..) => Some(given.into_contents(&array, scope, notes)?),
            (_, Some(random), _) => Some(Contents::random(random, array.dtype, scope)?),
            (.., Some(fill)) => Some(Contents::filled(fill, &array, scope, notes)?),
            _ => (role == Role::Constant && holder.is_none()).then_some(Contents::Random(None)),
        };
        let start = start.map(|contents| match contents {
            Contents::Random(None) if usage.views.needs_data_by_field(array.dtype) => {
                Contents::RandomFields(usage.views.clone())
            }
            other => other,
        });
        let expected = match (self.expect, table.get("expect").filter(|_| keeps_expect)) {
            (Some(given), _) => Some(given.into_contents(&array, scope, notes)?),
            (None, Some(number)) => Some(Contents::filled(number, &array, scope, notes)?),
            (None, None) => None,
        };
        let bound = |key| {
            let bound = |entry| match scope.number(entry)?.to_f64() {
                bound if bound >= 0.0 && bound.is_finite() => Ok(bound),
                _ => Err(entry.must_be("a finite number of at least 0")),
            };
            table.get(key).map(bound).transpose()
        };
        let word = if usage.has_narrow_elements {
            1
        } else {
            size_of::<u32>()
        };
        let is_saved =
            self.is_saved && role != Role::Output && (role == Role::Scratch || holder.is_some());
        let output = table.get("output").map(Entry::text).transpose()?;
        Ok(Settled {
            buffer: Buffer {
                name: self.name.into(),
                dtype: array.dtype,
                shape: array.shape,
                is_input: start.is_some(),
                file: start.as_ref().and_then(Contents::file),
                part_of: self.part_of.map(|buffer| (buffer, offset)),
                is_arena: usage.is_arena(array.dtype),
                role: if is_saved { Role::Output } else { role },
                is_checked: !is_saved,
                float_members: match usage.is_in_parts {
                    true => Vec::new(),
                    false => usage.views.written_floats(array.dtype),
                },
                bound_bytes: bytes.next_multiple_of(word).min(room),
                tolerance: Tolerance {
                    rtol: bound("rtol")?,
                    atol: bound("atol")?,
                },
            },
            start,
            expected,
            destination: output.map(|file| folder.join(file)),
        })
    }

    fn role(&self, usage: &Usage, holder: Option<&Buffer>) -> Result<Role, String> {
        let (table, name) = (self.table, self.name);
        let wanted = table.get("output").or(table.get("expect"));
        let wanted = wanted.or(self.expect.as_ref().map(|given| given.entry));
        let is_scratch = table.flag("scratch")? == Some(true);
        if self.is_readonly && usage.is_written {
            return Err(table.refusal(format!("{name} is `readonly`, but a kernel writes it")));
        }
        // A shader that only reads it speaks for a code object too.
        let is_written = usage.is_written || (usage.may_be_written && !usage.is_in_a_shader);
        let has_data = self.input.is_some() || table.get("random").or(table.get("fill")).is_some();
        match wanted {
            Some(entry) if is_scratch || self.is_readonly => Err(entry.refusal(format!(
                "{name} is no output, so it takes no `{}`",
                entry.key
            ))),
            Some(_) => Ok(Role::Output),
            None if holder.is_some_and(|it| is_scratch || it.role == Role::Constant) => {
                Ok(Role::Constant)
            }
            None if holder.is_some() => Ok(Role::Output),
            None if is_scratch => Ok(Role::Scratch),
            None if is_written || (usage.may_be_written && !has_data) => match self.has_outputs {
                true => Ok(Role::Scratch),
                false => Ok(Role::Output),
            },
            None => Ok(Role::Constant),
        }
    }

    /// The one given, or else the shader's, or else the file's.
    fn dtype(&self, usage: &Usage, notes: &mut Vec<String>) -> Result<DType, String> {
        let (name, views) = (self.name, usage.views.dtypes());
        // Structs are only bytes to a file, whatever else views them.
        let first = views.first().copied();
        let takes = |dtype| views.contains(&dtype) || usage.views.has_mixed() && !dtype.is_float();
        if let Some(entry) = self.table.get("dtype") {
            let refusal = |why| entry.refusal(format!("no type is called {entry:#}: {why}"));
            let given: DType = entry.text()?.parse().map_err(refusal)?;
            if let Some(shader) =
                first.filter(|it| it.is_float() && !takes(given) && !usage.is_arena(given))
            {
                notes.push(format!(
                    "{} is {given}, whose bytes the kernel takes as {shader}: \
                     dtype = \"{shader}\" would convert them",
                    self.name
                ));
            }
            return Ok(given);
        }
        let of = |given: &Option<Given>| Some(given.as_ref()?.values.as_ref()?.dtype());
        let file = of(&self.input).or(of(&self.expect));
        if let Some(file) = file.filter(|&file| usage.is_arena(file)) {
            return Ok(file);
        } else if let [one, other, ..] = Vec::from_iter(views.iter().filter(|it| it.is_float()))[..]
        {
            let choice = format!("the kernel views {name} as {one} and as {other}");
            let dtype = match file {
                Some(file) if !takes(file) => {
                    let why =
                        format!("{choice}, and its file holds {file}: `dtype` must say which");
                    return Err(self.table.refusal(why));
                }
                _ => file.unwrap_or(*one),
            };
            notes.push(format!(
                "{choice}: it is bound as {dtype}, unless `dtype` says otherwise"
            ));
            return Ok(dtype);
        }
        match (first, file) {
            (_, Some(file)) if takes(file) => Ok(file),
            // Shaders unpack bytes, halves and floats from integer words.
            (Some(shader), Some(file)) if !shader.is_float() && file.size() <= shader.size() => {
                if file.size() < shader.size() || file.is_float() {
                    notes.push(format!(
                        "{name} holds {file}, whose bytes the kernel takes as {shader}: \
                         dtype = \"{shader}\" would convert them"
                    ));
                }
                Ok(file)
            }
            (shader, file) => (shader.or(file))
                .ok_or_else(|| (self.table).refusal(format!("{name} needs a `dtype`"))),
        }
    }

    fn shape(&self, scope: &Scope, usage: &Usage) -> Result<Shape, String> {
        let Some(entry) = self.table.get("shape") else {
            let given = self.input.as_ref().or(self.expect.as_ref());
            let file = self.part_of.map_or("input", |_| "expect");
            let missing = || format!("{} needs an `{file}` or a `shape`", self.name);
            return (given.map(Given::shape)).ok_or_else(|| self.table.refusal(missing()));
        };
        if entry.items().len() > MAX_AXES {
            return Err(entry.must_be(&format!("at most {MAX_AXES} sizes")));
        }
        let most = if usage.is_in_parts {
            MAX_BYTES_IN_PARTS
        } else {
            MAX_ELEMENTS
        };
        let axes = entry.items().iter().map(|it| scope.count(it, most));
        axes.collect::<Result<_, _>>().map(Shape)
    }

    /// The sizes that its shape names, with their values in its input file.
    pub fn sizes_shown(&self) -> Vec<(&str, usize)> {
        let file = self.input.as_ref().filter(|given| given.values.is_some());
        let Some((shape, given)) = self.table.get("shape").zip(file.map(Given::shape)) else {
            return Vec::new();
        };
        let axes = match shape.items().len() {
            1 => vec![given.elements()],
            rank if rank == given.0.len() => given.0,
            _ => Vec::new(),
        };
        let named = |(item, size): (&'a Entry, usize)| match &item.value {
            Value::Text(name) => Some((name.trim(), size)),
            _ => None,
        };
        shape.items().iter().zip(axes).filter_map(named).collect()
    }
}
