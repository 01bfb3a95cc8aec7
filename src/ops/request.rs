//! From names, files and options to checked work.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::{NAMES, Operation, Work, axpy, conv2d, gemm};
use crate::tensor::{MAX_ELEMENTS, Shape, Tensor};

/// Why a request describes no work. The message names the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RequestError(pub(super) String);

/// Work as a user describes it. Names and values may be in any letter case.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The operation's name.
    pub op: String,
    /// Input arrays by name. With none, they are random.
    pub inputs: Vec<(String, Tensor)>,
    /// Sizes by letter. Those that neither this nor an input gives have defaults.
    pub shape: Vec<(String, usize)>,
    /// Parameters by name.
    pub settings: Vec<(String, String)>,
    /// Seeds the random inputs, which are uniform in [-1, 1).
    pub seed: u64,
}

impl Request {
    /// Checks the request, and makes up inputs if it has none.
    pub fn work(self) -> Result<Work, RequestError> {
        let operation = self.operation()?;
        if self.inputs.is_empty() {
            return Ok(Work::random(operation.into(), self.seed));
        }
        let mut inputs = by_name(self.inputs, "input")?;
        let inputs = operation
            .inputs()
            .into_iter()
            .filter_map(|array| inputs.remove(array.name));
        Ok(Work {
            inputs: inputs.collect(),
            chain: operation.into(),
        })
    }

    /// Checks the request.
    pub fn operation(&self) -> Result<Operation, RequestError> {
        let shapes = self
            .inputs
            .iter()
            .map(|(name, array)| (name.clone(), array.shape().clone()));
        let mut arguments = Arguments {
            op: self.op.to_lowercase(),
            shapes: by_name(shapes.collect(), "input")?,
            sizes: (by_name(self.shape.clone(), "size")?.into_iter())
                .map(|(letter, size)| (letter, (size, "--shape".to_owned())))
                .collect(),
            settings: by_name(self.settings.clone(), "parameter")?,
        };
        let operation = match arguments.op.as_str() {
            "conv2d" => Operation::Conv2d(conv2d::Conv2d::from_arguments(&mut arguments)?),
            "gemm" => Operation::Gemm(gemm::Gemm::from_arguments(&mut arguments)?),
            "axpy" => Operation::Axpy(axpy::Axpy::from_arguments(&mut arguments)?),
            _ => {
                let known = NAMES.join(", ");
                return Err(RequestError(format!(
                    "no operation is called `{}`: there are {known}",
                    self.op
                )));
            }
        };
        operation.check().map_err(RequestError)?;
        Ok(operation)
    }
}

/// Random work from words such as `gemm m=3 n=4 k=5 alpha=2`. A key of one letter is a size.
impl FromStr for Request {
    type Err = RequestError;

    fn from_str(words: &str) -> Result<Self, RequestError> {
        let mut words = words.split_whitespace();
        let mut request = Self {
            op: words.next().unwrap_or_default().into(),
            ..Self::default()
        };
        for word in words {
            let malformed = || RequestError(format!("`{word}` is neither a size nor a parameter"));
            match word.split_once('=').ok_or_else(malformed)? {
                (letter, size) if letter.len() == 1 => {
                    request
                        .shape
                        .push((letter.into(), size.parse().map_err(|_| malformed())?));
                }
                (name, value) => request.settings.push((name.into(), value.into())),
            }
        }
        Ok(request)
    }
}

fn by_name<T>(pairs: Vec<(String, T)>, what: &str) -> Result<BTreeMap<String, T>, RequestError> {
    let mut named = BTreeMap::new();
    for (name, value) in pairs {
        if named.insert(name.trim().to_lowercase(), value).is_some() {
            return Err(RequestError(format!("the {what} `{name}` is given twice")));
        }
    }
    Ok(named)
}

/// The names that an operation takes.
pub(super) struct Vocabulary {
    pub inputs: &'static [&'static str],
    pub sizes: &'static [&'static str],
    pub settings: &'static [&'static str],
}

/// A request as an operation reads it.
pub(super) struct Arguments {
    op: String,
    shapes: BTreeMap<String, Shape>,
    /// Each size known so far, and where it came from.
    sizes: BTreeMap<String, (usize, String)>,
    settings: BTreeMap<String, String>,
}

impl Arguments {
    /// Refuses any name that the operation does not take.
    pub fn allow(&self, vocabulary: Vocabulary) -> Result<(), RequestError> {
        self.refuse_unknown("input", &self.shapes, vocabulary.inputs)?;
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
            Some(name) => Err(self.refusal(format!(
                "no {what} is called `{name}`: there are {}",
                known.join(", ")
            ))),
            None => Ok(()),
        }
    }

    pub fn refusal(&self, why: String) -> RequestError {
        RequestError(format!("{}: {why}", self.op))
    }

    /// Learns sizes from an input, which must be there unless all inputs are random.
    pub fn require(&mut self, input: &str, letters: &[&str]) -> Result<(), RequestError> {
        if self.offer(input, letters)? || self.shapes.is_empty() {
            return Ok(());
        }
        let letters = letters.join(", ");
        Err(self.refusal(format!(
            "the input {input} [{letters}] is missing: add --in {input}=FILE"
        )))
    }

    /// Learns sizes from an input if it is there, and says whether it is.
    pub fn offer(&mut self, input: &str, letters: &[&str]) -> Result<bool, RequestError> {
        let Some(shape) = self.shapes.get(input) else {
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

    fn setting<T>(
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
