//! A first job file for a kernel, from what the kernel declares.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;

use gpuderby_pm4::{ArgumentKind, KernelInfo};

use super::builds::{Builds, Unbundled};
use super::constants::{self, Constant};
use super::signature::dtype_called;
use super::views::{SMALL, Views};
use super::{module, object};
use crate::kernel::source::{self as front_end, Block, Member, Options, Reflection, Source};
use crate::kernel::{Kernel, KernelError, with_defaults};
use crate::tensor::DType;

const SIZES: &str = "[sizes]  # --shape and input files override these";
const PARAMS: &str = "[params]  # these are guesses: check them";
/// The simulator runs this many invocations in a moment.
const ITEMS: usize = 4096;
/// Parameters that usually count the elements, in lower case and with no `_`.
const COUNTS: [&str; 7] = ["n", "count", "size", "len", "length", "total", "elements"];
/// Parameters that usually give one side of a matrix or a picture.
const SIDES: [&str; 10] = [
    "m", "k", "w", "h", "width", "height", "depth", "rows", "cols", "columns",
];

/// The size that the job is written in terms of.
struct Scale {
    name: &'static str,
    value: usize,
    /// Of the launch.
    axes: usize,
    /// The elements of a buffer, as a formula.
    elements: String,
}

/// A job file in the making.
struct Draft(String);

impl Draft {
    fn new(file: &str, size: &str, axes: usize) -> Self {
        let (file, threads) = (quoted(file), vec![quoted(size); axes].join(", "));
        Self(format!(
            "source = {file}\nthreads = [{threads}]  # invocations, rounded up to whole work-groups\n"
        ))
    }

    fn line(&mut self, key: &str, value: &str) {
        let is_bare = key
            .bytes()
            .all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let key = if is_bare { key.into() } else { quoted(key) };
        self.0 += &format!("{key} = {value}\n");
    }

    /// Leaves out an empty table, and a key that it has already.
    fn table<K: AsRef<str>>(
        &mut self,
        heading: &str,
        lines: impl IntoIterator<Item = (K, String)>,
    ) {
        let mut seen = HashSet::new();
        for (key, value) in lines {
            if seen.is_empty() {
                self.0 += &format!("\n{heading}\n");
            }
            if seen.insert(key.as_ref().to_owned()) {
                self.line(key.as_ref(), &value);
            }
        }
    }
}

/// The text of a job that runs the kernel at `path` on random data, and calls its file `file`.
pub fn starter(path: &Path, file: &str, options: &Options) -> Result<String, String> {
    let refusal = |why: &dyn Display| format!("{}: {why}", path.display());
    let bytes = front_end::read(path).map_err(|why| refusal(&why))?;
    if Builds::are_in(&bytes) {
        let object = Unbundled::new(bytes).and_then(Unbundled::runnable);
        let object = object.map_err(|why| refusal(&why))?;
        let kernel = object::choose(&object, options.entry.as_deref());
        return Ok(for_code_object(file, kernel.map_err(|why| refusal(&why))?));
    }
    let source = Source::load(path, options).map_err(|why| why.to_string())?;
    let reflect = |source: &Source| {
        source
            .reflect(&Default::default())
            .map_err(|why| refusal(&why))
    };
    let guesses = guess_placeholders(&source, &constants::declared(&reflect(&source)?));
    let reflection = reflect(&source.specialized(&guesses))?;
    Ok(for_shader(file, options, &reflection, &guesses))
}

/// Values for the constants whose defaults leave something empty: each is doubled until it does not.
fn guess_placeholders(source: &Source, declared: &[Constant]) -> Vec<(u32, u64)> {
    let culprits = |values: &[(u32, u64)]| match Kernel::from_spirv(
        with_defaults(source.spirv(), values),
        Default::default(),
    ) {
        Err(KernelError::Empty { constants, .. }) => constants,
        _ => Vec::new(),
    };
    let mut guesses = Vec::new();
    for _ in 0..declared.len().min(8) {
        let ids = culprits(&guesses);
        let suspects = declared.iter().filter(|it| ids.contains(&it.id)).take(8);
        let doubled = |it: &Constant, times: u32| (it.id, (it.default as u64).max(1) << times);
        let mut tries =
            (0..=10).flat_map(|times| suspects.clone().map(move |it| doubled(it, times)));
        let Some(guess) = tries.find(|&it| culprits(&[&guesses[..], &[it]].concat()) != ids) else {
            break;
        };
        guesses.push(guess);
    }
    guesses
}

fn for_code_object(file: &str, kernel: &KernelInfo) -> String {
    let mut draft = Draft::new(file, "items", 1);
    draft.line("entry", &quoted(&kernel.name));
    if kernel.required_workgroup_size.is_none() {
        draft.line("workgroup", "[64]");
    }
    let (mut names, mut shared, mut params, mut buffers) = (vec![], vec![], vec![], vec![]);
    for (place, argument) in kernel.arguments.iter().enumerate() {
        let name = argument.name.clone().unwrap_or(format!("arg{place}"));
        let type_name = argument.type_name.as_deref().unwrap_or_default();
        let dtype = dtype_called(type_name.trim_end_matches('*'));
        match argument.kind {
            ArgumentKind::Buffer => {
                let dtype = dtype.unwrap_or(DType::F32);
                // Nothing tells an output from a buffer that is updated in place.
                buffers.push([
                    ("name", quoted(&name)),
                    ("dtype", quoted(&dtype.to_string())),
                    ("shape", "[\"items\"]".into()),
                    random(&numbers(dtype, false)),
                ]);
            }
            ArgumentKind::Value => params.push((
                name.clone(),
                match dtype.map(|dtype| (dtype, argument.size as usize / dtype.size())) {
                    Some((dtype, 1)) if !dtype.is_float() && dtype.size() > 1 => quoted("items"),
                    Some((dtype, 1)) => literal(1.0, dtype),
                    Some((dtype, count)) => {
                        format!("[{}]", vec![literal(1.0, dtype); count].join(", "))
                    }
                    // A guess would be the wrong type as often as not, and would still run.
                    None => format!(
                        "\"?\"  # {} bytes: an integer such as \"items\", or a float such as 1.0",
                        argument.size
                    ),
                },
            )),
            _ => {
                shared.push("4096");
                continue;
            }
        }
        names.push(quoted(&name));
    }
    draft.line("args", &format!("[{}]", names.join(", ")));
    if !shared.is_empty() {
        draft.line("shared", &format!("[{}]  # bytes", shared.join(", ")));
    }
    draft.table(SIZES, [("items", ITEMS.to_string())]);
    draft.table(PARAMS, params);
    buffers
        .into_iter()
        .for_each(|lines| draft.table("[[buffer]]", lines));
    draft.0
}

fn for_shader(
    file: &str,
    options: &Options,
    reflection: &Reflection,
    guesses: &[(u32, u64)],
) -> String {
    let blocks = &reflection.blocks;
    let uniform = blocks.iter().filter(|block| block.uniform);
    let params = (reflection.push_constants.iter()).chain(uniform.flat_map(|block| &block.members));
    let params = Vec::from_iter(params);
    let scale = Scale::new(reflection, &params);

    let mut draft = Draft::new(file, scale.name, scale.axes);
    if let Some(entry) = &options.entry {
        draft.line("entry", &quoted(entry));
    }
    draft.table(SIZES, [(scale.name, scale.value.to_string())]);
    draft.table(
        "[defines]",
        options.defines.iter().map(|it| (&it.0, quoted(&it.1))),
    );
    let constants = constants::declared(reflection);
    draft.table(
        "[constants]  # a list is an axis for `gpuderby tune`",
        constants
            .iter()
            .map(|it| (&it.name, constant(it, guesses, scale.axes))),
    );
    draft.table(
        PARAMS,
        params.iter().map(|it| (&it.name, scale.parameter(it))),
    );

    let mut storage = Vec::from_iter(blocks.iter().filter(|block| !block.uniform));
    storage.sort_by_key(|block| (block.set, block.binding, block.slot));
    let has_an_input = storage.iter().any(|block| block.read && !block.written);
    let mut taken = Vec::new();
    for aliases in storage.chunk_by(|a, b| a.slot == b.slot) {
        let block = aliases[0];
        let mut own = module::names(block).into_iter().map(str::to_owned);
        let name =
            (own.find(|name| !taken.contains(name))).unwrap_or(format!("buffer{}", block.slot));
        let mut lines = vec![("name", quoted(taken.push_mut(name)))];
        lines.extend((block.set > 0).then(|| ("set", block.set.to_string())));
        lines.extend(
            block
                .binding
                .map(|binding| ("binding", binding.to_string())),
        );
        let mut views = Views::default();
        aliases.iter().for_each(|block| views.add(block));
        let dtype = element_type(&views);
        lines.push(("dtype", quoted(&dtype.to_string())));
        let largest = views
            .blocks()
            .max_by_key(|it| it.open_array().map_or((0, it.bytes), |it| (it.1, it.0)));
        lines.push(("shape", scale.shape(largest.unwrap_or(block), dtype)));
        let (is_read, is_written) = (
            aliases.iter().any(|it| it.read),
            aliases.iter().any(|it| it.written),
        );
        // Integers that are both, beside an input, are most likely counters.
        if !is_written || (is_read && (dtype.is_float() || views.has_mixed() || !has_an_input)) {
            lines.push(match views.needs_data_by_field(dtype) {
                true => random("true"),
                false => random(&numbers(dtype, !reflection.has_partial_functions)),
            });
        }
        draft.table("[[buffer]]", lines);
    }
    draft.0
}

/// A buffer's only type, or the narrowest of its floats, or for structs a unit that divides them.
fn element_type(views: &Views) -> DType {
    let dtypes = views.dtypes().into_iter();
    let plain = dtypes
        .min_by_key(|it| (!it.is_float(), it.size()))
        .filter(|_| !views.has_mixed());
    let members = views.blocks().flat_map(|block| &block.members);
    plain.unwrap_or(match members.map(|it| it.dtype.size()).min() {
        Some(1) => DType::U8,
        Some(2) => DType::U16,
        _ => DType::U32,
    })
}

/// The range of plain numbers. Negative floats reach both sides of a kernel such as ReLU.
fn numbers(dtype: DType, may_be_negative: bool) -> String {
    match dtype.is_float() {
        true => format!("[{}, 1]", -i32::from(may_be_negative)),
        false => format!("[0, {SMALL}]"),
    }
}

fn random(value: &str) -> (&'static str, String) {
    ("random", format!("{value}  # or input = \"FILE.npy\""))
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn literal(value: f64, dtype: DType) -> String {
    match dtype {
        DType::F64 => format!("{value:?}").to_lowercase(),
        _ if dtype.is_float() => format!("{:?}", value as f32).to_lowercase(),
        _ => format!("{}", value as i128),
    }
}

fn constant(constant: &Constant, guesses: &[(u32, u64)], axes: usize) -> String {
    let is_unset_size = constant.sizes_the_group && constant.default == 1.0;
    let value = match constant.dtype {
        DType::U64 => constant.default_bits.to_string(),
        DType::I64 => constant.default_bits.cast_signed().to_string(),
        dtype => literal(constant.default, dtype),
    };
    match axes {
        _ if !is_unset_size && guesses.iter().any(|it| it.0 == constant.id) => {
            value + "  # a guess: the shader's default is a placeholder"
        }
        _ if !is_unset_size => value,
        1 => "[64, 128, 256]".into(),
        2 => "[8, 16]".into(),
        _ => "[4, 8]".into(),
    }
}

/// The last word of a member's name, such as `count` of `u_particleCount`.
fn last_word(member: &Member) -> String {
    let name = member.name.rsplit(['_', '.']).next().unwrap_or_default();
    let start = name
        .rfind(char::is_uppercase)
        .filter(|_| name.contains(char::is_lowercase));
    name[start.unwrap_or(0)..].to_lowercase()
}

impl Scale {
    fn new(reflection: &Reflection, params: &[&Member]) -> Self {
        let is_used = |&axis: &usize| {
            reflection.workgroup_size[axis] > 1 || reflection.workgroup_ids[axis].is_some()
        };
        let axes = 1 + (0..3).rfind(is_used).unwrap_or(0);
        let is_side = |it: &&Member| !it.dtype.is_float() && SIDES.contains(&&*last_word(it));
        let (name, value, rank) = match axes {
            1 if !params.iter().any(is_side) => ("items", ITEMS, 1),
            1 | 2 => ("side", 64, 2),
            _ => ("side", 16, 3),
        };
        // Many shaders do not stop the invocations that a last, partial work-group adds.
        let [x, y, z] = reflection.workgroup_size.map(|size| size.max(1) as usize);
        let is_whole = |size: &usize| [x, y, z].iter().all(|&it| size.is_multiple_of(it));
        let value = (value..=2 * value).find(is_whole).unwrap_or(value);
        let elements = vec![name; rank].join(" * ");
        Self {
            name,
            value,
            axes,
            elements,
        }
    }

    fn parameter(&self, member: &Member) -> String {
        let (word, dtype, count) = (last_word(member), member.dtype, member.offsets().len());
        let is_size = [&COUNTS[..], &SIDES, &[self.name]]
            .concat()
            .contains(&&*word)
            || member.name.to_lowercase().starts_with("num");
        let value = |index: usize| match (&member.default, &member.axes[..]) {
            (Some(values), _) => literal(values.get(index).copied().unwrap_or(0.0), dtype),
            _ if is_size && !dtype.is_float() && dtype.size() > 1 => quoted(self.name),
            _ if ["offset", "start", "first", "base"].contains(&&*word) => literal(0.0, dtype),
            // The identity.
            (_, [columns, rows]) if dtype.is_float() && columns.len == rows.len => {
                literal(index.is_multiple_of(count.isqrt() + 1).into(), dtype)
            }
            _ => literal(1.0, dtype),
        };
        match member.axes.is_empty() {
            true => value(0),
            false => format!("[{}]", Vec::from_iter((0..count).map(value)).join(", ")),
        }
    }

    fn shape(&self, block: &Block, dtype: DType) -> String {
        let (elements, count) = (&self.elements, |bytes: usize| bytes.div_ceil(dtype.size()));
        match block
            .open_array()
            .map(|(start, stride)| (count(start), count(stride)))
        {
            None => format!("[{}]", count(block.bytes)),
            Some((0, 1)) => format!("[\"{elements}\"]"),
            Some((0, stride)) => format!("[\"{elements}\", {stride}]"),
            Some((start, stride)) => format!("[\"{start} + {elements} * {stride}\"]"),
        }
    }
}
