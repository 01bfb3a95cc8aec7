//! A request as an operation reads it.

use std::collections::BTreeMap;

use super::Activation;
use crate::ops::RequestError;
use crate::suggest;
use crate::tensor::{DType, MAX_ELEMENTS, Shape};

/// The names that an operation takes.
pub struct Vocabulary {
    pub inputs: &'static [&'static str],
    pub sizes: &'static [&'static str],
    pub settings: &'static [&'static str],
}

/// Every name here is in lower case.
pub struct Arguments {
    pub op: String,
    /// The inputs that were given.
    pub arrays: BTreeMap<String, (DType, Shape)>,
    /// What `--dtype` asks for.
    pub dtype: Option<DType>,
    /// Each size known so far, and where it came from.
    pub sizes: BTreeMap<String, (usize, String)>,
    pub settings: BTreeMap<String, String>,
}

impl Arguments {
    /// Refuses any name that the operation does not take.
    pub fn allow(&self, vocabulary: Vocabulary) -> Result<(), RequestError> {
        self.refuse_unknown("input", &self.arrays, vocabulary.inputs)?;
        self.refuse_unknown("size", &self.sizes, vocabulary.sizes)?;
        self.refuse_unknown("parameter", &self.settings, vocabulary.settings)
    }

    fn refuse_unknown<T>(
        &self,
        what: &str,
        given: &BTreeMap<String, T>,
        known: &[&str],
    ) -> Result<(), RequestError> {
        match given.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(self.refusal(suggest::unknown(what, name, known))),
            None => Ok(()),
        }
    }

    pub fn refusal(&self, why: String) -> RequestError {
        RequestError(format!("{}: {why}", self.op))
    }

    /// Learns sizes from an input, which must be there unless all inputs are random.
    pub fn require(&mut self, input: &str, letters: &[&str]) -> Result<(), RequestError> {
        if self.offer(input, letters)? || self.arrays.is_empty() {
            return Ok(());
        }
        let letters = letters.join(", ");
        Err(self.refusal(format!(
            "the input {input} [{letters}] is missing: add --in {input}=FILE"
        )))
    }

    /// As [`Arguments::require`] for a matrix, which a single vector may stand for.
    pub fn require_rows(&mut self, input: &str, letters: [&str; 2]) -> Result<(), RequestError> {
        if let Some((_, Shape(axes))) = self.arrays.get_mut(input)
            && axes.len() == 1
        {
            axes.insert(0, 1);
        }
        self.require(input, &letters)
    }

    /// Learns sizes from an input if it is there, and says whether it is.
    pub fn offer(&mut self, input: &str, letters: &[&str]) -> Result<bool, RequestError> {
        let Some((_, shape)) = self.arrays.get(input) else {
            return Ok(false);
        };
        let pattern = letters.join(", ");
        if shape.0.len() != letters.len() {
            return Err(self.refusal(format!(
                "{input} must be [{pattern}], but its shape is {shape}"
            )));
        }
        let here = format!("{input} {shape}");
        for (&letter, &size) in letters.iter().zip(&shape.0) {
            let (known, origin) = self
                .sizes
                .entry(letter.to_owned())
                .or_insert((size, here.clone()))
                .clone();
            if known != size {
                let clash =
                    format!("{here} has {letter}={size}, but {origin} has {letter}={known}");
                return Err(self.refusal(format!("the shapes do not fit: {clash}")));
            }
        }
        Ok(true)
    }

    /// The type to compute in: the one asked for, or else `f16` if every float input is.
    pub fn float_type(&self) -> DType {
        let given = self.arrays.values().map(|array| array.0);
        let mut floats = given.filter(|dtype| dtype.is_float()).peekable();
        let all_half = floats.peek().is_some() && floats.all(|dtype| dtype == DType::F16);
        (self.dtype).unwrap_or(if all_half { DType::F16 } else { DType::F32 })
    }

    pub fn size(&self, letter: &str, default: usize) -> usize {
        self.sizes.get(letter).map_or(default, |known| known.0)
    }

    pub fn number(&self, name: &str, default: f32) -> Result<f32, RequestError> {
        self.setting(name, default, "a finite number", |text| {
            text.parse().ok().filter(|x: &f32| x.is_finite())
        })
    }

    pub fn flag(&self, name: &str) -> Result<bool, RequestError> {
        self.setting(name, false, "true or false", |text| match text {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        })
    }

    pub fn activation(&self) -> Result<Activation, RequestError> {
        let wanted = format!(
            "one of {}",
            Activation::ALL.map(Activation::name).join(", ")
        );
        self.setting("activation", Activation::None, &wanted, |text| {
            text.parse().ok()
        })
    }

    /// Whether the operation has an optional input. With random data, `--set NAME=true` adds it.
    pub fn optional(&mut self, input: &str, letters: &[&str]) -> Result<bool, RequestError> {
        let is_wanted = self.flag(input)?;
        if is_wanted {
            return self.require(input, letters).map(|()| true);
        }
        let is_given = self.offer(input, letters)?;
        if is_given && self.settings.contains_key(input) {
            return Err(self.refusal(format!("{input} is set to false, but is given as an input")));
        }
        Ok(is_given)
    }

    /// The step between a matrix's rows. A file's own shape leaves no room for one.
    pub fn leading_dimension(&self, name: &str) -> Result<Option<usize>, RequestError> {
        let leading = self.setting(name, None, "a whole number", |text| {
            text.parse().ok().map(Some)
        })?;
        if leading.is_some() && !self.arrays.is_empty() {
            return Err(self.refusal(format!(
                "{name} goes with random data: a file's rows follow each other"
            )));
        }
        Ok(leading)
    }

    /// One number for both axes, or `H,W`. The least value is also the default.
    pub fn pair(&self, name: &str, least: usize) -> Result<[usize; 2], RequestError> {
        let wanted = format!("a whole number from {least} to {MAX_ELEMENTS}, or two as H,W");
        self.setting(name, [least; 2], &wanted, |text| {
            let (height, width) = text.split_once(',').unwrap_or((text, text));
            let one = |text: &str| {
                text.trim()
                    .parse()
                    .ok()
                    .filter(|n| (least..=MAX_ELEMENTS).contains(n))
            };
            Some([one(height)?, one(width)?])
        })
    }

    pub fn setting<T>(
        &self,
        name: &str,
        default: T,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T, RequestError> {
        let Some(text) = self.settings.get(name) else {
            return Ok(default);
        };
        parse(&text.trim().to_lowercase())
            .ok_or_else(|| self.refusal(format!("{name} must be {wanted}, not `{text}`")))
    }
}
