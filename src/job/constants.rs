//! A shader's specialization constants, and the values that a job or `--set` gives them.

use serde::{Deserialize, Serialize};

use super::document::Entry;
use super::formula::Scope;
use super::number::Number;
use super::overrides;
use crate::kernel::source::{Reflection, Source};
use crate::kernel::{Kernel, KernelError, with_defaults};
use crate::tensor::DType;

/// What formulas call the size of a work-group.
pub const LOCAL_SIZE: [&str; 3] = ["local_size_x", "local_size_y", "local_size_z"];

#[derive(Serialize, Deserialize)]
pub struct Constant {
    pub id: u32,
    /// Its own, or else that of the work-group axis that it sizes, or else its id.
    pub name: String,
    pub dtype: DType,
    /// As [`Number::bits`] gives them.
    pub default_bits: u64,
    pub default: f64,
    pub sizes_the_group: bool,
}

impl Constant {
    pub fn is_called(&self, key: &str) -> bool {
        key == self.name || key.parse() == Ok(self.id)
    }
}

/// The constants of a module, each with a name.
pub fn declared(reflection: &Reflection) -> Vec<Constant> {
    let constants = reflection.constants.iter().map(|constant| {
        let axis = (reflection.workgroup_ids.iter()).position(|&id| id == Some(constant.id));
        Constant {
            id: constant.id,
            name: match axis {
                _ if !constant.name.is_empty() => constant.name.clone(),
                Some(axis) => LOCAL_SIZE[axis].into(),
                None => constant.id.to_string(),
            },
            dtype: constant.dtype,
            default_bits: constant.default_bits,
            default: constant.default,
            sizes_the_group: axis.is_some(),
        }
    });
    constants.collect()
}

/// All that they can be called.
pub fn names(declared: &[Constant]) -> Vec<String> {
    let both = |it: &Constant| [it.name.clone(), it.id.to_string()];
    declared.iter().flat_map(both).collect()
}

/// Defines the constants and the entries in `scope`. Gives the ids and bits of those that are both.
pub fn assign<'a>(
    declared: &[Constant],
    entries: impl IntoIterator<Item = &'a Entry>,
    scope: &mut Scope,
) -> Result<Vec<(u32, u64)>, String> {
    for constant in declared {
        if scope.get(&constant.name).is_none() {
            scope.define(&constant.name, constant.default);
        }
    }
    let mut values = Vec::new();
    for entry in entries {
        let number: Number = scope.number(entry)?;
        scope.define(&entry.key, number.to_f64());
        if let Some(constant) = declared.iter().find(|it| it.is_called(&entry.key)) {
            let refusal = |why| entry.refusal(format!("for `{}`, {why}", entry.key));
            values.push((constant.id, number.bits(constant.dtype).map_err(refusal)?));
            scope.define(&constant.name, number.to_f64());
        }
    }
    Ok(values)
}

/// Says which values, in `scope`, leave something of a kernel empty.
pub fn explain_empty(error: &KernelError, declared: &[Constant], scope: &Scope) -> Option<String> {
    let KernelError::Empty { what, constants } = error else {
        return None;
    };
    let culprits = declared.iter().filter(|it| constants.contains(&it.id));
    let value = |it: &Constant| {
        format!(
            "{} = {}",
            it.name,
            scope.get(&it.name).unwrap_or(it.default)
        )
    };
    let values = Vec::from_iter(culprits.map(value)).join(" and ");
    Some(format!(
        "{what} is empty where {values}: give the values that the shader's program does, with [constants] or --set"
    ))
}

/// A shader's module with the constants that `--set` names, as a job would take them.
pub fn specialize(source: &Source, settings: &[(String, String)]) -> Result<Vec<u32>, String> {
    let reflection = source.reflect(&Default::default());
    let declared = declared(&reflection.map_err(|why| why.to_string())?);
    let (known, mut scope) = (names(&declared), Scope::default());
    let known = Vec::from_iter(known.iter().map(String::as_str));
    let given = overrides::assign("--set", "constant", settings, &known)?;
    let entry = |(key, text): (&&str, Option<&String>)| Some(Entry::setting(key, text?));
    let entries = Vec::from_iter(known.iter().zip(given).filter_map(entry));
    let words = with_defaults(source.spirv(), &assign(&declared, &entries, &mut scope)?);
    let refusal = Kernel::from_spirv(words.clone(), Default::default()).err();
    (refusal.and_then(|error| explain_empty(&error, &declared, &scope))).map_or(Ok(words), Err)
}
