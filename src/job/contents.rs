//! What a buffer starts with, or should end with.

use std::path::Path;
use std::sync::Arc;

use super::document::{Entry, Value};
use super::formula::{Formula, Scope};
use super::number::{Number, vector};
use super::views::Views;
use crate::ops::Array;
use crate::tensor::{self, DType, FileRange, Losses, Mapper, Tensor};

/// Values, or a rule that makes them when they are needed.
#[derive(Clone)]
pub enum Contents {
    Values(Arc<Tensor>),
    /// The bits of every element.
    Same(u64),
    Formula(Formula),
    /// Uniform from the first up to the second, or else as for the built-in operations.
    Random(Option<[f64; 2]>),
    /// Random in each member of these blocks.
    RandomFields(Views),
}

impl Contents {
    /// From `fill` or `expect`: a number, or a formula of the index `i`.
    pub fn filled(
        entry: &Entry,
        array: &Array,
        scope: &Scope,
        notes: &mut Vec<String>,
    ) -> Result<Self, String> {
        let (dtype, name) = (
            array.dtype,
            format!("the `{}` of {}", entry.key, array.name),
        );
        if let Some(number) = Number::plain(entry) {
            let bits = number.bits(dtype).map_err(|why| entry.refusal(why))?;
            notes.extend(loss_note(entry, &name, [number], dtype)?);
            return Ok(Self::Same(bits));
        }
        let formula = scope.formula(entry, Some("i"))?;
        let values = (0..array.shape.elements()).map(|index| Number::Float(formula.at(index)));
        notes.extend(loss_note(entry, &name, values, dtype)?);
        Ok(Self::Formula(formula))
    }

    /// From `random`: true, or a range.
    pub fn random(entry: &Entry, dtype: DType, scope: &Scope) -> Result<Self, String> {
        let malformed = || entry.must_be("true, or a range such as [0, 10]");
        let [low, high] = match (&entry.value, entry.items()) {
            (Value::Bool(true), _) => return Ok(Self::Random(None)),
            (_, [low, high]) => [scope.number(low)?, scope.number(high)?].map(Number::to_f64),
            _ => return Err(malformed()),
        };
        if !(low < high && (high - low).is_finite()) {
            return Err(entry.refusal(format!("there is nothing from {low} up to {high}")));
        }
        let fits = match dtype.is_float() {
            true => [low, high]
                .iter()
                .all(|&end| Number::Float(end).bits(dtype).is_ok()),
            false => low >= dtype.integers().start as f64 && high <= dtype.integers().end as f64,
        };
        (fits.then_some(Self::Random(Some([low, high]))))
            .ok_or_else(|| entry.refusal(format!("{low} up to {high} does not fit {dtype}")))
    }

    /// Where the values are mapped from, if they are.
    pub fn file(&self) -> Option<FileRange> {
        match self {
            Self::Values(values) => values.slice().file(),
            _ => None,
        }
    }

    pub fn make(&self, array: &Array, random: &mut fastrand::Rng) -> Arc<Tensor> {
        let (dtype, shape) = (array.dtype, array.shape.clone());
        Arc::new(match self {
            Self::Values(values) => return values.clone(),
            Self::Same(bits) => {
                let (mut values, size) = (Tensor::zeros(dtype, shape), dtype.size());
                // Zeros that are never written take no memory.
                if *bits != 0 {
                    (values.slice_mut().bytes().chunks_mut(size))
                        .for_each(|element| element.copy_from_slice(&bits.to_le_bytes()[..size]));
                }
                values
            }
            Self::Formula(formula) => Tensor::from_fn(dtype, shape, |index| formula.at(index)),
            Self::Random(None) => array.random(random),
            Self::RandomFields(views) => {
                let mut values = Tensor::zeros(dtype, shape);
                views.randomize(values.slice_mut().bytes(), random);
                values
            }
            Self::Random(Some([low, high])) => Tensor::from_fn(dtype, shape, |_| {
                let value = low + (high - low) * random.f64();
                if dtype.is_float() {
                    value
                } else {
                    value.floor()
                }
            }),
        })
    }
}

/// What becomes of numbers of the job file in a buffer's type. Fails if one would overflow.
fn loss_note(
    entry: &Entry,
    name: &str,
    numbers: impl IntoIterator<Item = Number>,
    dtype: DType,
) -> Result<Option<String>, String> {
    let mut losses = Losses::default();
    let counted = numbers.into_iter().try_for_each(|number| match number {
        Number::Integer(value) => losses.add_integer(value, dtype),
        Number::Float(value) => losses.add(value, dtype),
    });
    counted.map_err(|why| entry.refusal(format!("in {name} {why}")))?;
    let note = |counts| entry.refusal(format!("{name} was converted to {dtype}; {counts}"));
    Ok(losses.summary().map(note))
}

/// An array that is given in full.
pub struct Given<'a> {
    /// The `input` or `expect` that gives it.
    pub entry: &'a Entry,
    /// What to call it.
    pub name: String,
    /// None for a list in the job file, which has no type until the buffer has.
    pub values: Option<Tensor>,
}

impl<'a> Given<'a> {
    pub fn read(
        entry: &'a Entry,
        file: Option<&Path>,
        mapper: &mut Mapper,
    ) -> Result<Self, String> {
        let values = file.map(|file| mapper.map(file)).transpose();
        Ok(Self {
            entry,
            name: file.map_or("the list".into(), |file| file.display().to_string()),
            values: values.map_err(|error| entry.refusal(error))?,
        })
    }

    pub fn shape(&self) -> tensor::Shape {
        match &self.values {
            Some(values) => values.shape().clone(),
            None => [self.entry.leaves().len()].into(),
        }
    }

    /// As the buffer holds it. Only floats may be rounded on the way.
    pub fn into_contents(
        self,
        array: &Array,
        scope: &Scope,
        notes: &mut Vec<String>,
    ) -> Result<Contents, String> {
        let (name, dtype, given) = (&self.name, array.dtype, self.shape());
        if given.elements() != array.shape.elements() {
            let wanted = format!("{} is {}", array.name, array.shape);
            return Err(self
                .entry
                .refusal(format!("{name} is {given}, but {wanted}")));
        }
        if let Some(values) = &self.values {
            let note = tensor::conversion_note(&format!("{} ({name})", array.name), values, dtype);
            notes.extend(note.map_err(|why| self.entry.refusal(why))?);
        }
        let values = match self.values {
            Some(values) if dtype.is_float() || values.dtype() == dtype => {
                Ok(values.convert(dtype))
            }
            Some(values) => vector(dtype, given.elements(), |index| {
                Ok(Number::of(values.slice(), index))
            }),
            None => {
                let numbers = self.entry.leaves().into_iter().map(|it| scope.number(it));
                let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
                notes.extend(loss_note(self.entry, name, numbers.iter().copied(), dtype)?);
                vector(dtype, numbers.len(), |index| Ok(numbers[index]))
            }
        };
        let values = values.map_err(|why| self.entry.refusal(format!("in {name} {why}")))?;
        Ok(Contents::Values(
            values.reshaped(array.shape.clone()).into(),
        ))
    }
}
