//! What to tell a user whose array is of another type than the work needs.

use super::{DType, Element, Tensor, with_element};

/// Says what [`Tensor::convert`] does to the array that the user knows as `name`,
/// unless it does nothing.
pub fn conversion_note(name: &str, tensor: &Tensor, to: DType) -> Option<String> {
    if tensor.dtype() == to {
        return None;
    }
    let (values, new) = (tensor.slice(), to.numpy_name());
    let (mut beyond, mut cut) = (0, 0);
    for value in (0..values.len()).map(|index| values.get(index)) {
        let kept = with_element!(to, T => Element::to_f64(<T as Element>::from_f64(value)));
        if to.is_float() {
            beyond += usize::from(value.is_finite() && kept.is_infinite());
        } else if kept != value.trunc() {
            beyond += 1;
        } else {
            cut += usize::from(kept != value);
        }
    }
    let (old, count) = (tensor.dtype().numpy_name(), values.len());
    let mut note = format!("{name} holds {old}, which was converted to {new}");
    if beyond > 0 {
        let fate = if to.is_float() { "infinite" } else { "clamped" };
        note += &format!("; {beyond} of its {count} values overflowed, and are now {fate}");
    }
    if cut > 0 {
        note += &format!("; {cut} of its {count} values lost a fraction");
    }
    Some(note)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_the_new_type_cannot_hold_are_counted() {
        let tensor = Tensor::new([5].into(), vec![1.5, 65504.0, 7e4, -1e300, f64::INFINITY]);
        let tail = |to| {
            let note = conversion_note("x", &tensor, to)?;
            Some(note.split_once("; ")?.1.to_owned())
        };
        assert_eq!(conversion_note("x", &tensor, DType::F64), None);
        let infinite = |count| format!("{count} of its 5 values overflowed, and are now infinite");
        assert_eq!(tail(DType::F32), Some(infinite(1)));
        assert_eq!(tail(DType::F16), Some(infinite(2)));
        assert_eq!(
            tail(DType::U16).unwrap(),
            "3 of its 5 values overflowed, and are now clamped; 1 of its 5 values lost a fraction"
        );
    }
}
