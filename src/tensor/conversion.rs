//! What is lost when a user's numbers are put into the type that the work needs.

use super::{DType, Element, Slice, Tensor, with_element};

/// From here on every `f64` is whole, which then says nothing about what it stands for.
const ALL_WHOLE: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Counts the values that suffer more than a float's ordinary rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Losses {
    values: usize,
    inexact_integers: usize,
    underflows: usize,
    fractions: usize,
}

impl Losses {
    /// Of a whole array. Fails if a value would overflow.
    pub fn of(values: Slice, to: DType) -> Result<Self, String> {
        let mut losses = Self::default();
        for index in 0..values.len() {
            match values.dtype() {
                DType::I64 => losses.add_integer(values.of::<i64>()[index].into(), to),
                DType::U64 => losses.add_integer(values.of::<u64>()[index].into(), to),
                _ => losses.add(values.get(index), to),
            }?;
        }
        Ok(losses)
    }

    /// Counts the next value. Fails if it would overflow.
    pub fn add(&mut self, value: f64, to: DType) -> Result<(), String> {
        let kept = rounded(value, to);
        if to.is_float() {
            if value.is_finite() && kept.is_infinite() {
                return Err(self.misfit(format_args!("{value:?}"), to));
            } else if value.is_finite() && kept != value {
                self.underflows += usize::from(kept.abs() < least_normal(to));
                self.inexact_integers +=
                    usize::from(value.fract() == 0.0 && value.abs() < ALL_WHOLE);
            }
        } else if !value.is_finite() || !to.integers().contains(&(value as i128)) {
            return Err(self.misfit(format_args!("{value:?}"), to));
        } else {
            self.fractions += usize::from(kept != value);
        }
        self.values += 1;
        Ok(())
    }

    /// The same for an integer, which `f64` may not hold.
    pub fn add_integer(&mut self, value: i128, to: DType) -> Result<(), String> {
        let kept = rounded(value as f64, to);
        if to.is_float() && kept.is_finite() {
            self.inexact_integers += usize::from(kept as i128 != value);
        } else if to.is_float() || !to.integers().contains(&value) {
            return Err(self.misfit(value, to));
        }
        self.values += 1;
        Ok(())
    }

    fn misfit(&self, value: impl std::fmt::Display, to: DType) -> String {
        format!("at element {}, {value} does not fit {to}", self.values)
    }

    /// The counts in words, unless nothing was lost.
    pub fn summary(&self) -> Option<String> {
        let fates = [
            (self.inexact_integers, "lost integer precision"),
            (self.underflows, "underflowed"),
            (self.fractions, "lost a fraction"),
        ];
        let words = |&(count, fate): &(usize, &str)| {
            (count > 0).then(|| format!("{count} of its {} values {fate}", self.values))
        };
        Some(Vec::from_iter(fates.iter().filter_map(words)).join("; ")).filter(|it| !it.is_empty())
    }
}

fn rounded(value: f64, to: DType) -> f64 {
    with_element!(to, T => Element::to_f64(<T as Element>::from_f64(value)))
}

fn least_normal(float: DType) -> f64 {
    match float {
        DType::F16 => half::f16::MIN_POSITIVE.into(),
        DType::F32 => f32::MIN_POSITIVE.into(),
        _ => f64::MIN_POSITIVE,
    }
}

/// Says what [`Tensor::convert`] does to the array that the user knows as `name`, unless it does
/// nothing. Fails if a value would overflow.
pub fn conversion_note(name: &str, tensor: &Tensor, to: DType) -> Result<Option<String>, String> {
    if tensor.dtype() == to {
        return Ok(None);
    }
    let (old, new) = (tensor.dtype().numpy_name(), to.numpy_name());
    let losses = Losses::of(tensor.slice(), to)
        .map_err(|why| format!("{name} holds {old}, and the work needs {new}: {why}"))?;
    let counts = losses.summary().map(|it| format!("; {it}"));
    Ok(Some(format!(
        "{name} holds {old}, which was converted to {new}{}",
        counts.unwrap_or_default()
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary<T: Element>(values: &[T], to: DType) -> String {
        match Losses::of(values.into(), to) {
            Ok(losses) => losses.summary().unwrap_or_default(),
            Err(why) => why,
        }
    }

    #[test]
    fn overflow_is_refused_exactly_where_it_begins() {
        let special = [f64::INFINITY, f64::NAN, 0.0, 0.1, f32::MAX.into()];
        assert_eq!(summary(&special, DType::F32), "");
        assert_eq!(summary(&[65519.9], DType::F16), "");
        assert_eq!(summary(&[-128i64, 127], DType::I8), "");
        assert_eq!(summary(&[i64::MAX as u64], DType::I64), "");
        for (found, wanted) in [
            (
                summary(&[1.0, -1e39], DType::F32),
                "1, -1e39 does not fit f32",
            ),
            (
                summary(&[65520.0], DType::F16),
                "0, 65520.0 does not fit f16",
            ),
            (
                summary(&[70000i64], DType::F16),
                "0, 70000 does not fit f16",
            ),
            (summary(&[128.0], DType::I8), "0, 128.0 does not fit i8"),
            (summary(&[-1i64], DType::U64), "0, -1 does not fit u64"),
            (summary(&[f64::NAN], DType::I32), "0, NaN does not fit i32"),
        ] {
            assert_eq!(found, format!("at element {wanted}"));
        }
    }

    #[test]
    fn each_kind_of_loss_is_counted() {
        let inexact = "1 of its 2 values lost integer precision";
        assert_eq!(summary(&[16_777_217, 16_777_216], DType::F32), inexact);
        assert_eq!(summary(&[(1i64 << 53) + 1, 1 << 53], DType::F64), inexact);
        assert_eq!(summary(&[u64::MAX, 3], DType::F32), inexact);
        assert_eq!(summary(&[2049.0, 2049.5], DType::F16), inexact);
        let tiny = [1e-300, 1e-42, f32::from_bits(1).into(), 1e-37];
        assert_eq!(summary(&tiny, DType::F32), "2 of its 4 values underflowed");
        let cut = summary(&[255.5, -0.5, 1.0], DType::U8);
        assert_eq!(cut, "2 of its 3 values lost a fraction");
    }
}
