//! Why an expression is refused.

/// Characters of the text that are shown on each side of a mistake.
const EXCERPT: usize = 32;

/// Why an expression, or a [`Map`](super::Map) of it, was refused. The message is one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ExprError {
    message: String,
    column: Option<usize>,
}

impl From<ExprError> for crate::Error {
    fn from(error: ExprError) -> Self {
        Self::Invalid(format!("map: {error}"))
    }
}

impl ExprError {
    /// For a mistake in a text, its place in characters, counted from 1.
    pub fn column(&self) -> Option<usize> {
        self.column
    }

    pub(super) fn new(message: String) -> Self {
        Self {
            message,
            column: None,
        }
    }

    /// A mistake that starts at byte `at` of `text`.
    pub(super) fn at(text: &str, at: usize, why: &str) -> Self {
        let (before, after) = text.split_at(at);
        let (passed, left) = (before.chars().count(), after.chars().count());
        let plain = |it: char| {
            if it.is_control() || it.is_whitespace() {
                ' '
            } else {
                it
            }
        };
        let before = String::from_iter(
            before
                .chars()
                .skip(passed.saturating_sub(EXCERPT))
                .map(plain),
        );
        let after = String::from_iter(after.chars().take(EXCERPT).map(plain));
        let [start, end] = [passed, left].map(|count| if count > EXCERPT { "..." } else { "" });
        let column = passed + 1;
        Self {
            message: format!("at column {column} of `{start}{before}<HERE>{after}{end}`: {why}"),
            column: Some(column),
        }
    }
}
