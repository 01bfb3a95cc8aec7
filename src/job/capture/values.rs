//! A kernel's constants and parameters, as text that gives the same bits back.

use std::collections::HashSet;

use half::f16;

use super::kernels::{Launch, Reflected};
use crate::kernel::source::Member;
use crate::tensor::DType;

/// None for what TOML has no number for.
fn number(dtype: DType, bits: u64) -> Option<String> {
    let spare = 64 - 8 * dtype.size();
    let float = match dtype {
        DType::F16 => f16::from_bits(bits as u16).to_f64(),
        DType::F32 => f32::from_bits(bits as u32).into(),
        DType::F64 => f64::from_bits(bits),
        _ if dtype.integers().contains(&-1) => {
            return Some(((bits << spare).cast_signed() >> spare).to_string());
        }
        _ => return Some((bits << spare >> spare).to_string()),
    };
    // A job reads every float as an f64 first.
    let short = format!("{:?}", float as f32);
    let is_exact = dtype != DType::F64
        && short
            .parse::<f64>()
            .is_ok_and(|it| f64::from(it as f32) == float);
    (!float.is_nan()).then(|| {
        if is_exact {
            short
        } else {
            format!("{float:?}")
        }
    })
}

pub fn key(name: &str) -> String {
    let is_bare = name
        .chars()
        .all(|it| it == '_' || it.is_ascii_alphanumeric());
    match is_bare && !name.is_empty() {
        true => name.into(),
        false => quoted(name),
    }
}

/// JSON's strings are TOML's too, and stay on one line.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text)
        .to_string()
        .replace('\x7f', "\\u007f")
}

pub fn table(entries: impl IntoIterator<Item = (String, String)>) -> Option<String> {
    let entries = Vec::from_iter(
        entries
            .into_iter()
            .map(|(key, value)| format!("{key} = {value}")),
    );
    (!entries.is_empty()).then(|| format!("{{ {} }}", entries.join(", ")))
}

/// Those that the program set, by their names where those are distinct.
pub fn constants(kernel: &Reflected) -> Option<String> {
    let declared = &kernel.reflection.constants;
    table(declared.iter().filter_map(|constant| {
        let bits = kernel
            .recorded
            .constants
            .iter()
            .find(|it| it.0 == constant.id)?
            .1;
        let is_named = constant
            .name
            .starts_with(|it: char| it.is_ascii_alphabetic())
            && declared
                .iter()
                .filter(|it| it.name == constant.name)
                .count()
                == 1;
        let name = if is_named {
            key(&constant.name)
        } else {
            constant.id.to_string()
        };
        let value = match constant.is_bool {
            true => (bits != 0).to_string(),
            false => number(constant.dtype, bits).unwrap_or("nan".into()),
        };
        Some((name, value))
    }))
}

/// The line that gives its push constants: by member if that can say them, or else as words.
pub fn push_constants(launch: &Launch) -> Option<String> {
    let (members, bytes) = (
        &launch.kernel.reflection.push_constants,
        &launch.push_constants,
    );
    let mut names = HashSet::new();
    let entry = |member: &Member| {
        let scalar = |offset: usize| {
            let bytes = bytes
                .get(offset..offset + member.dtype.size())?
                .iter()
                .rev();
            number(
                member.dtype,
                bytes.fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
            )
        };
        let numbers = member
            .offsets()
            .into_iter()
            .map(scalar)
            .collect::<Option<Vec<_>>>()?;
        let value = match &numbers[..] {
            [only] => only.clone(),
            _ => format!("[{}]", numbers.join(", ")),
        };
        names
            .insert(member.name.clone())
            .then(|| (key(&member.name), value))
    };
    if let Some(entries) = members.iter().map(entry).collect::<Option<Vec<_>>>() {
        return table(entries).map(|table| format!("params = {table}"));
    }
    let words =
        (bytes.as_chunks().0.iter()).map(|&word| format!("{:#x}", u32::from_le_bytes(word)));
    Some(format!(
        "push_constants = [{}]",
        Vec::from_iter(words).join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::document::Entry;
    use crate::job::number::Number;

    #[test]
    fn a_job_reads_back_the_bits_of_every_number() {
        let mut random = fastrand::Rng::with_seed(1);
        // The shortest text of the last one rounds to its neighbour if it passes through an f64.
        let edges = [
            0,
            u64::MAX,
            0x8000,
            0x8000_0000,
            0x7F80_0000,
            0xFC00,
            1,
            0x15AE_43FD,
        ];
        for bits in edges.into_iter().chain((0..500).map(|_| random.u64(..))) {
            for dtype in [
                DType::F16,
                DType::F32,
                DType::F64,
                DType::I8,
                DType::I32,
                DType::I64,
                DType::U16,
                DType::U64,
            ] {
                let Some(text) = number(dtype, bits) else {
                    assert!(dtype.is_float());
                    continue;
                };
                let read = Number::plain(&Entry::setting("x", &text))
                    .unwrap()
                    .bits(dtype);
                let spare = 64 - 8 * dtype.size();
                assert_eq!(
                    read.map(|it| it << spare),
                    Ok(bits << spare),
                    "{text} as {dtype}"
                );
            }
        }
    }
}
