//! Arithmetic in a job file, such as `"ceil(n / TILE)"`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::document::{Entry, Value};
use super::number::Number;
use crate::expression::{Language, Parser, SyntaxError};
use crate::suggest;

/// Bounds the depth of a formula too.
const MAX_LENGTH: usize = 256;

type Binary = fn(f64, f64) -> f64;

/// Each function, and how many arguments it takes.
const FUNCTIONS: [(&str, usize, Binary); 7] = [
    ("ceil", 1, |a, _| a.ceil()),
    ("floor", 1, |a, _| a.floor()),
    ("sqrt", 1, |a, _| a.sqrt()),
    ("log2", 1, |a, _| a.log2()),
    ("min", 2, f64::min),
    ("max", 2, f64::max),
    ("pow", 2, f64::powf),
];

/// The numbers that formulas can name. A later one hides an earlier.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    /// Clones share these, as a job may have thousands.
    shared: Arc<BTreeMap<String, f64>>,
    latest: Vec<(String, f64)>,
}

/// A formula whose names have all been looked up, but for the index of an element.
#[derive(Clone, Debug)]
pub enum Formula {
    Number(f64),
    Index,
    Apply(Binary, Box<[Formula; 2]>),
}

impl Formula {
    pub fn at(&self, index: usize) -> f64 {
        match self {
            Self::Number(value) => *value,
            Self::Index => index as f64,
            Self::Apply(function, pair) => function(pair[0].at(index), pair[1].at(index)),
        }
    }
}

impl Scope {
    pub fn define(&mut self, name: impl Into<String>, value: f64) {
        self.latest.push((name.into(), value));
    }

    /// Makes all that is defined so far cheap to clone and to look up.
    pub fn share(&mut self) {
        Arc::make_mut(&mut self.shared).extend(self.latest.drain(..));
    }

    /// Defines an entry's key, if its value is one plain number.
    pub fn define_if_plain(&mut self, entry: &Entry) {
        if let Some(number) = Number::plain(entry) {
            self.define(&entry.key, number.to_f64());
        }
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        let latest = self.latest.iter().rfind(|it| it.0 == name).map(|it| it.1);
        latest.or_else(|| self.shared.get(name).copied())
    }

    /// A number, or a formula in quotes.
    pub fn number(&self, entry: &Entry) -> Result<Number, String> {
        let computed = || Ok(Number::Float(self.formula(entry, None)?.at(0)));
        Number::plain(entry).map_or_else(computed, Ok)
    }

    /// A number of things, of at most `most`. A formula's value is rounded up.
    pub fn count(&self, entry: &Entry, most: usize) -> Result<usize, String> {
        let value = self.number(entry)?.to_f64();
        let is_formula = matches!(entry.value, Value::Text(_));
        if (0.0..=most as f64).contains(&value) && (is_formula || value.fract() == 0.0) {
            return Ok(value.ceil() as usize);
        }
        let refusal = entry.must_be(&format!("a whole number from 0 to {most}"));
        Err(match is_formula {
            true => format!("{refusal}, which is {value}"),
            false => refusal,
        })
    }

    /// One to three counts, made up to three with ones.
    pub fn extent(&self, entry: &Entry) -> Result<[u32; 3], String> {
        if !(1..=3).contains(&entry.items().len()) {
            return Err(entry.must_be("one, two or three numbers"));
        }
        let mut extent = [1; 3];
        for (axis, item) in extent.iter_mut().zip(entry.items()) {
            *axis = self.count(item, u32::MAX as usize)? as u32;
        }
        Ok(extent)
    }

    /// Reads a formula in which `index` names the place of an element.
    pub fn formula(&self, entry: &Entry, index: Option<&str>) -> Result<Formula, String> {
        let Value::Text(text) = &entry.value else {
            return Err(entry.must_be("a number, or a formula in quotes"));
        };
        if text.len() > MAX_LENGTH {
            return Err(entry.refusal(format!("a formula has at most {MAX_LENGTH} characters")));
        }
        let formula = Parser::new(Names { scope: self, index }, text).last_sum();
        formula.map_err(|it| entry.refusal(format!("in {} = {text:?}, {}", entry.key, it.why)))
    }
}

struct Names<'a> {
    scope: &'a Scope,
    index: Option<&'a str>,
}

impl Language for Names<'_> {
    type Value = Formula;
    const PRODUCTS: &'static [&'static str] = &["*", "/", "%"];
    const MAX_NESTING: usize = MAX_LENGTH;
    const POWER: &'static str = "pow(x, y)";

    fn is_name_character(character: char) -> bool {
        character.is_alphanumeric() || character == '_' || character == '.'
    }

    fn word(parser: &mut Parser<Self>, word: &str, at: usize) -> Result<Formula, SyntaxError> {
        let value = if parser.peek() != "(" {
            parser.language.value(word)
        } else if word == "len" {
            let name = format!("len{}{})", parser.take(), parser.take());
            parser.expect(")", "`)`")?;
            parser.language.value(&name)
        } else if let Some(&(_, count, function)) = FUNCTIONS.iter().find(|it| it.0 == word) {
            let mut given = parser.arguments(word, count)?.into_iter();
            let pair = [(); 2].map(|()| given.next().unwrap_or(Formula::Number(0.0)));
            Ok(Formula::Apply(function, pair.into()))
        } else {
            let known = FUNCTIONS.iter().map(|it| it.0).chain(["len"]);
            Err(suggest::unknown("function", word, known))
        };
        value.map_err(|why| SyntaxError { at, why })
    }

    fn operate(operator: &str, left: Formula, right: Formula) -> Formula {
        let function: Binary = match operator {
            "+" => |a, b| a + b,
            "-" => |a, b| a - b,
            "*" => |a, b| a * b,
            "/" => |a, b| a / b,
            _ => |a, b| a % b,
        };
        Formula::Apply(function, [left, right].into())
    }

    fn negate(value: Formula) -> Formula {
        Formula::Apply(|a, _| -a, [value, Formula::Number(0.0)].into())
    }
}

impl Names<'_> {
    fn value(&self, word: &str) -> Result<Formula, String> {
        if Some(word) == self.index {
            return Ok(Formula::Index);
        }
        let value = word.parse().ok().or_else(|| self.scope.get(word));
        value.map(Formula::Number).ok_or_else(|| {
            let latest = self.scope.latest.iter().map(|it| &it.0);
            let names = latest.chain(self.scope.shared.keys()).map(String::as_str);
            let mut names = Vec::from_iter(names.filter(|name| name.parse::<u32>().is_err()));
            names.sort_unstable();
            names.dedup();
            suggest::unknown("number known at this point", word, names)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Result<f64, String> {
        let mut scope = Scope::default();
        scope.define("n", 1.0);
        scope.define("n", 10.0);
        scope.define("len(x)", 6.0);
        let entry = Entry::setting("threads", &format!("{text:?}"));
        Ok(scope.formula(&entry, Some("i"))?.at(3))
    }

    #[test]
    fn operators_bind_as_in_c() {
        for (text, wanted) in [
            ("2 + 3 * n", 32.0),
            ("n - 4 - 3", 3.0),
            ("-(n / 4) * 2", -5.0),
            ("ceil(n / 4) + floor(n / 4) + n % 4", 7.0),
            (
                "min(len(x), max(i, 1)) * 1e-1 * 1E+1",
                3.000_000_000_000_000_4,
            ),
            ("pow(2, log2(sqrt(16)))", 4.0),
        ] {
            assert_eq!(value(text), Ok(wanted), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_pointed_at() {
        for (text, cause) in [
            ("n +", "a name or `(`, but the expression ends"),
            ("n n", "expected an operator, but found `n`"),
            ("(n", "expected an operator or `)`"),
            ("min(n)", "min takes two arguments"),
            ("n ** 2", "write pow(x, y)"),
            ("ciel(n)", "`ceil`"),
            ("len(y)", "is called `len(y)`"),
            (&"(".repeat(100_000), "at most 256 characters"),
        ] {
            let message = value(text).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }
}
