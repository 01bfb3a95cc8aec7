//! A code object's arguments, with the job's buffers and values matched to them.

use gpuderby_pm4::{ArgumentKind, KernelInfo};
use serde::{Deserialize, Serialize};

use super::document::{Entry, Value};
use super::number::Number;
use super::ranges::Declarations;
use super::source::Mismatch;
use crate::tensor::DType;

#[derive(Serialize, Deserialize)]
pub struct Argument {
    pub offset: usize,
    pub size: usize,
    pub holds: Binding,
}

#[derive(Serialize, Deserialize)]
pub enum Binding {
    Buffer {
        range: usize,
        is_written: bool,
    },
    /// A null pointer.
    Null,
    /// A parameter's key or a formula, and its type if that is known.
    Value(Entry, Option<DType>),
    /// The next part of `shared`.
    Shared,
}

/// Shares an argument's bytes evenly among numbers, which are floats if they are written as floats.
pub fn write(
    entry: &Entry,
    numbers: &[Number],
    known: Option<DType>,
    place: &mut [u8],
) -> Result<(), String> {
    // A vector of three takes the room of four.
    let room = if numbers.len() == 3 && !place.len().is_multiple_of(3) {
        4
    } else {
        numbers.len()
    };
    let size = place
        .len()
        .checked_div(room)
        .filter(|size| size * room == place.len());
    for (index, (number, leaf)) in numbers.iter().zip(entry.leaves()).enumerate() {
        let class = if leaf.is_written_as_a_float() {
            'f'
        } else if number.to_f64() < 0.0 {
            'i'
        } else {
            'u'
        };
        let guess = size.and_then(|size| format!("{class}{}", 8 * size).parse().ok());
        let Some(dtype) = known
            .or(guess)
            .filter(|dtype: &DType| Some(dtype.size()) == size)
        else {
            break;
        };
        (number.write(dtype, &mut place[index * dtype.size()..]))
            .map_err(|why| format!("for `{}`, {why}", entry.key))?;
        if index + 1 == numbers.len() {
            return Ok(());
        }
    }
    Err(format!(
        "{entry} does not make an argument of {} bytes",
        place.len()
    ))
}

/// The type of an OpenCL C scalar or vector.
pub fn dtype_called(name: &str) -> Option<DType> {
    Some(
        match name.trim_end_matches(|last: char| last.is_ascii_digit()) {
            "half" => DType::F16,
            "float" => DType::F32,
            "double" => DType::F64,
            "char" => DType::I8,
            "short" => DType::I16,
            "int" => DType::I32,
            "long" => DType::I64,
            "uchar" => DType::U8,
            "ushort" => DType::U16,
            "uint" => DType::U32,
            "ulong" => DType::U64,
            _ => return None,
        },
    )
}

/// As `args` lists them. Without it, by the names that the compiler kept, or else buffers and
/// parameters each in the order of the file.
pub fn arguments(
    kernel: &KernelInfo,
    listed: Option<&Entry>,
    params: &[Entry],
    buffers: &mut Declarations,
) -> Result<Vec<Argument>, Mismatch> {
    let of = |kind| Vec::from_iter(kernel.arguments.iter().filter(|it| it.kind == kind));
    let (pointers, values) = (of(ArgumentKind::Buffer), of(ArgumentKind::Value));
    let whole = buffers.all.iter().filter(|it| it.part_of.is_none());
    let buffer_names = Vec::from_iter(whole.take(pointers.len() + 1).map(|buffer| buffer.name));
    let param_names = Vec::from_iter(params.iter().map(|entry| entry.key.as_str()));
    let takes = format!(
        "{} takes {} buffers and {} values",
        kernel.name,
        pointers.len(),
        values.len()
    );
    if let Some(list) = listed.filter(|list| list.items().len() != pointers.len() + values.len()) {
        return Err(list
            .refusal(format!("{takes}, but `args` has {}", list.items().len()))
            .into());
    }
    let implied = |arguments: &[&gpuderby_pm4::Argument],
                   names: &[&str],
                   has: &dyn Fn(&str) -> bool| {
        let own: Option<Vec<&str>> = arguments.iter().map(|it| it.name.as_deref()).collect();
        let chosen = own.filter(|own| own.iter().all(|name| has(name)));
        let chosen = chosen.or_else(|| (names.len() == arguments.len()).then(|| names.to_vec()));
        let entry = |name: &str| Entry {
            key: name.into(),
            origin: String::new(),
            value: Value::Text(name.into()),
        };
        chosen.map(|names| Vec::from_iter(names.into_iter().map(entry)).into_iter())
    };
    let mut listed = listed.map(|list| list.items().iter().cloned());
    let mut implied = [
        implied(&pointers, &buffer_names, &|name| {
            buffers.called(name).is_some()
        }),
        implied(&values, &param_names, &|name| param_names.contains(&name)),
    ];

    let mut arguments = Vec::new();
    for argument in &kernel.arguments {
        let mut next = |class: usize| {
            let entry = match &mut listed {
                Some(listed) => listed.next(),
                None => implied[class].as_mut().and_then(Iterator::next),
            };
            entry.ok_or_else(|| {
                Mismatch::OfTheKernel(format!("{takes}: `args` must name them, in order"))
            })
        };
        let holds = match argument.kind {
            ArgumentKind::Buffer if argument.size as usize == size_of::<u64>() => {
                let entry = next(0)?;
                if entry.text() == Ok("null") && buffers.called_like("null").is_none() {
                    Binding::Null
                } else {
                    let range = buffers.range(&entry, true)?;
                    let is_written = !(argument.is_read_only || buffers.is_readonly(range));
                    buffers.note(range, |usage| usage.may_be_written |= is_written);
                    Binding::Buffer { range, is_written }
                }
            }
            ArgumentKind::Value => {
                let mut entry = next(1)?;
                let mut dtype = argument.type_name.as_deref().and_then(dtype_called);
                if let Some((name, given)) =
                    entry.clone().text().ok().and_then(|it| it.split_once(':'))
                {
                    dtype = Some(given.parse().map_err(|why| entry.refusal(why))?);
                    entry.value = Value::Text(name.trim().into());
                }
                Binding::Value(entry, dtype)
            }
            ArgumentKind::SharedMemory => Binding::Shared,
            _ => {
                return Err(Mismatch::OfTheKernel(
                    "it has an argument of an unknown kind".into(),
                ));
            }
        };
        arguments.push(Argument {
            offset: argument.offset as usize,
            size: argument.size as usize,
            holds,
        });
    }
    Ok(arguments)
}
