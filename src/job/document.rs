//! A job file as a tree of values, each of which knows where it was written.

use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::suggest;

/// A value under its key. The items of a list have the list's key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub key: String,
    /// Such as `scale.toml:3` or `--set`.
    pub origin: String,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Integer(i128),
    Float(f64),
    Bool(bool),
    Text(String),
    List(Vec<Entry>),
    Table(Vec<Entry>),
}

impl Entry {
    /// The whole of a job file.
    pub fn parse(file: &str, text: &str) -> Result<Self, String> {
        let breaks = Vec::from_iter(text.match_indices('\n').map(|(at, _)| at));
        let origin = |at| format!("{file}:{}", 1 + breaks.partition_point(|&end| end < at));
        let table = DeTable::parse(text).map_err(|error| {
            let at = error.span().map_or(0, |span| span.start);
            let why = error.message().trim().replace('\n', ", ");
            let line = text.lines().nth(breaks.partition_point(|&end| end < at));
            let hint = line.and_then(suggest::lookalike).unwrap_or_default();
            format!("{}: this is not TOML: {why}{hint}", origin(at))
        })?;
        let root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
        Ok(Self {
            origin: file.into(),
            ..Self::convert("the job", &root, &origin)?
        })
    }

    /// A value from the command line: as in TOML, or a list with no brackets, or else text.
    pub fn setting(key: &str, text: &str) -> Self {
        let origin = |_| "--set".to_owned();
        let parse = |text: &String| Self::convert(key, &DeValue::parse(text).ok()?, &origin).ok();
        let (text, lower) = (text.trim(), text.trim().to_lowercase());
        let readings = [text.into(), format!("[{text}]"), format!("[{lower}]")];
        let mut readings = [&readings[0], &lower, &readings[1], &readings[2]].into_iter();
        readings.find_map(parse).unwrap_or_else(|| Self {
            key: key.into(),
            origin: origin(0),
            value: Value::Text(text.into()),
        })
    }

    fn convert(
        key: &str,
        value: &Spanned<DeValue>,
        origin: &dyn Fn(usize) -> String,
    ) -> Result<Self, String> {
        let here = origin(value.span().start);
        let refusal = |why| format!("{here}: `{key}` {why}");
        let value = match value.get_ref() {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Boolean(flag) => Value::Bool(*flag),
            DeValue::Integer(digits) => Value::Integer(
                i128::from_str_radix(digits.as_str(), digits.radix())
                    .map_err(|_| refusal("is too large"))?,
            ),
            DeValue::Float(digits) => {
                Value::Float((digits.as_str().parse()).map_err(|_| refusal("is not a number"))?)
            }
            DeValue::Datetime(_) => return Err(refusal("cannot be a date")),
            DeValue::Array(items) => Value::List(
                (items.iter().map(|item| Self::convert(key, item, origin)))
                    .collect::<Result<_, _>>()?,
            ),
            DeValue::Table(table) => Value::Table(
                (table.iter())
                    .map(|(key, value)| Self::convert(key.get_ref(), value, origin))
                    .collect::<Result<_, _>>()?,
            ),
        };
        Ok(Self {
            key: key.into(),
            origin: here,
            value,
        })
    }

    /// A message that says where this was written.
    pub fn refusal(&self, why: impl std::fmt::Display) -> String {
        format!("{}: {why}", self.origin)
    }

    pub fn must_be(&self, wanted: &str) -> String {
        self.refusal(format!("`{}` must be {wanted}, not {self:#}", self.key))
    }

    pub fn text(&self) -> Result<&str, String> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.must_be("text in quotes")),
        }
    }

    /// Vulkan allows no other sizes.
    pub fn subgroup_size(&self) -> Result<u32, String> {
        match self.value {
            Value::Integer(size @ 1..=128) if size.count_ones() == 1 => Ok(size as u32),
            _ => Err(self.must_be("a power of two up to 128, such as 32 or 64")),
        }
    }

    /// The entries of a table.
    pub fn entries(&self) -> Result<&[Self], String> {
        match &self.value {
            Value::Table(entries) => Ok(entries),
            _ => Err(self.must_be("a table")),
        }
    }

    /// The items of a list. Anything else is a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// The items of a list of lists, to any depth.
    pub fn leaves(&self) -> Vec<&Self> {
        match &self.value {
            Value::List(items) => items.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let Value::Table(entries) = &self.value else {
            return None;
        };
        entries.iter().find(|entry| entry.key == key)
    }

    /// A key of a table that is true or false, if it is there.
    pub fn flag(&self, key: &str) -> Result<Option<bool>, String> {
        let flag = |entry: &Self| match entry.value {
            Value::Bool(flag) => Ok(flag),
            _ => Err(entry.must_be("true or false")),
        };
        self.get(key).map(flag).transpose()
    }

    /// Refuses a table with any other key. `what` is what it describes.
    pub fn allow(&self, what: &str, keys: &[&str]) -> Result<(), String> {
        let is_unknown = |entry: &&Self| !keys.contains(&entry.key.as_str());
        let refuse = |entry: &Self| {
            Err(entry.refusal(suggest::unknown(
                &format!("key of {what}"),
                &entry.key,
                keys,
            )))
        };
        self.entries()?
            .iter()
            .find(is_unknown)
            .map_or(Ok(()), refuse)
    }

    /// The entries of a table and of the tables in it, under keys such as `lights[0].colour`.
    pub fn flattened(&self) -> Result<Vec<Self>, String> {
        fn flatten(entry: &Entry, key: String, flat: &mut Vec<Entry>) {
            let is_table = |leaf: &&Entry| matches!(leaf.value, Value::Table(_));
            match &entry.value {
                Value::Table(members) => (members.iter())
                    .for_each(|member| flatten(member, format!("{key}.{}", member.key), flat)),
                Value::List(items) if entry.leaves().iter().any(is_table) => {
                    (items.iter().zip(0..))
                        .for_each(|(item, index)| flatten(item, format!("{key}[{index}]"), flat))
                }
                _ => flat.push(Entry {
                    key,
                    ..entry.clone()
                }),
            }
        }
        let mut flat = Vec::new();
        for entry in self.entries()? {
            flatten(entry, entry.key.clone(), &mut flat);
        }
        Ok(flat)
    }

    /// Calls `visit` with each name in each of its formulas.
    pub fn visit_names<'a>(&'a self, visit: &mut impl FnMut(&'a str)) {
        const NOT_FORMULAS: [&str; 12] = [
            "source", "label", "name", "input", "expect", "output", "dtype", "kernel", "buffer",
            "copy", "to", "barriers",
        ];
        match &self.value {
            Value::Text(text) if !NOT_FORMULAS.contains(&self.key.as_str()) => (text
                .split(|letter: char| letter != '_' && !letter.is_alphanumeric()))
            .for_each(visit),
            Value::List(all) | Value::Table(all) => all.iter().for_each(|it| it.visit_names(visit)),
            _ => {}
        }
    }

    /// Whether some formula in it has this name.
    pub fn mentions(&self, name: &str) -> bool {
        let mut is_there = false;
        self.visit_names(&mut |word| is_there |= word == name);
        is_there
    }

    /// The tables of an array of tables, such as `[[step]]`.
    pub fn tables(&self, key: &str) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
    }

    /// Whether it is a float, or a formula with a point in it.
    pub fn is_written_as_a_float(&self) -> bool {
        match &self.value {
            Value::Text(formula) => formula.contains('.'),
            value => matches!(value, Value::Float(_)),
        }
    }

    /// A 32-bit word, signed or not.
    pub fn word(&self) -> Result<u32, String> {
        match self.value {
            Value::Integer(word @ -0x8000_0000..=0xFFFF_FFFF) => Ok(word as u32),
            _ => Err(self.must_be("a word of 32 bits, such as 0x3f800000")),
        }
    }
}

/// The value alone. With `#`, text is in quotes and a list or a table is only named.
impl std::fmt::Display for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.value {
            Value::Integer(number) => write!(f, "{number}"),
            Value::Float(number) => write!(f, "{number:?}"),
            Value::Bool(flag) => write!(f, "{flag}"),
            Value::Text(text) if f.alternate() => write!(f, "{text:?}"),
            Value::Text(text) => f.write_str(text),
            Value::List(items) if f.alternate() => write!(f, "a list of {}", items.len()),
            Value::Table(_) if f.alternate() => f.write_str("a table"),
            Value::List(items) => {
                let items = Vec::from_iter(items.iter().map(Self::to_string));
                write!(f, "[{}]", items.join(","))
            }
            Value::Table(entries) => {
                let entries = entries.iter().map(|it| format!("{}={it}", it.key));
                write!(f, "{{{}}}", Vec::from_iter(entries).join(","))
            }
        }
    }
}
