//! Times as spreadsheets write them: `1234.5`, `1,234.5`, `1.234,5` or `1 234,5`.

/// The character before a number's fraction. One file keeps to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    /// The mark that a cell shows beyond doubt, as `1.5` does and `1.500` does not.
    pub fn shown_by(cell: &str) -> Option<Self> {
        match (Self::Point.read(cell), Self::Comma.read(cell)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }

    /// Reads a number that is finite and not negative.
    pub fn read(self, cell: &str) -> Option<f64> {
        let (mark, other) = match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        };
        let (whole, fraction) = cell.split_once(mark).unwrap_or((cell, ""));
        let groups: Vec<&str> = whole
            .split(|it: char| it == other || it == '\'' || it.is_whitespace())
            .collect();
        let (first, thousands) = groups.split_first()?;
        let is_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && thousands.iter().all(|group| group.len() == 3);
        if !thousands.is_empty() && !is_grouped {
            return None;
        }
        let mut plain = groups.concat();
        if !fraction.is_empty() {
            plain = format!("{plain}.{fraction}");
        }
        let number: f64 = plain.parse().ok()?;
        (number.is_finite() && number >= 0.0).then_some(number)
    }
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{self, Comma, Point};

    #[test]
    fn a_cell_shows_its_mark_only_when_it_has_one_reading() {
        for (cell, mark, number) in [
            ("1,234.5", Point, 1234.5),
            ("0.125", Point, 0.125),
            ("1.2E+03", Point, 1200.0),
            ("1.234,5", Comma, 1234.5),
            ("1\u{a0}234,5", Comma, 1234.5),
            ("13,96", Comma, 13.96),
        ] {
            assert_eq!(DecimalMark::shown_by(cell), Some(mark), "{cell}");
            assert_eq!(mark.read(cell), Some(number));
        }
        for cell in ["1.500", "1,500", "15", "1e3", "-1", "NaN", "1,2,3", "fast"] {
            assert_eq!(DecimalMark::shown_by(cell), None, "{cell}");
        }
    }
}
