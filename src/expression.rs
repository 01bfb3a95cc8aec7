//! Arithmetic as text: the grammar that `map`'s expressions and a job's formulas share.
//!
//! ```text
//! sum     = product { ("+" | "-") product }
//! product = factor { ("*" | "/") factor }
//! factor  = { "-" | "+" } ( word | word "(" sum { "," sum } ")" | "(" sum ")" )
//! ```

/// What words and operators mean.
pub trait Language: Sized {
    type Value;
    /// The operators of a product.
    const PRODUCTS: &[&str];
    /// How many parentheses may be inside each other.
    const MAX_NESTING: usize;
    /// What to write in place of a power operator.
    const POWER: &str;

    fn is_name_character(character: char) -> bool;
    /// The value of a name or a number that has just been taken. A function goes on to take its arguments.
    fn word(parser: &mut Parser<Self>, word: &str, at: usize) -> Result<Self::Value, SyntaxError>;
    fn operate(operator: &str, left: Self::Value, right: Self::Value) -> Self::Value;
    fn negate(value: Self::Value) -> Self::Value;
}

/// A mistake, and the byte of the text at which it starts.
pub struct SyntaxError {
    pub at: usize,
    pub why: String,
}

pub struct Parser<'a, L> {
    pub language: L,
    /// What is left of the text. It never starts with a space.
    pub rest: &'a str,
    length: usize,
    nesting: usize,
}

impl<'a, L: Language> Parser<'a, L> {
    pub fn new(language: L, text: &'a str) -> Self {
        Self {
            language,
            rest: text.trim_start(),
            length: text.len(),
            nesting: 0,
        }
    }

    /// A sum that ends the text.
    pub fn last_sum(&mut self) -> Result<L::Value, SyntaxError> {
        let value = self.sum()?;
        self.expect("", "an operator").map(|()| value)
    }

    pub fn sum(&mut self) -> Result<L::Value, SyntaxError> {
        self.series(&["+", "-"], |it| it.series(L::PRODUCTS, Self::factor))
    }

    fn series(
        &mut self,
        operators: &[&str],
        operand: fn(&mut Self) -> Result<L::Value, SyntaxError>,
    ) -> Result<L::Value, SyntaxError> {
        let mut value = operand(self)?;
        while operators.contains(&self.peek()) {
            value = L::operate(self.take(), value, operand(self)?);
        }
        Ok(value)
    }

    fn factor(&mut self) -> Result<L::Value, SyntaxError> {
        let mut negations = 0;
        while matches!(self.peek(), "-" | "+") {
            negations += usize::from(self.take() == "-");
        }
        let at = self.length - self.rest.len();
        let value = if self.peek() == "(" {
            self.arguments("", 1)?.remove(0)
        } else if (self.peek()).starts_with(|first| L::is_name_character(first) || first == '.') {
            let word = self.take();
            L::word(self, word, at)?
        } else {
            return Err(self.unexpected("a number, a name or `(`"));
        };
        Ok((0..negations).fold(value, |value, _| L::negate(value)))
    }

    /// One or two sums, from `(` to `)`. With no function, the parentheses only group.
    pub fn arguments(
        &mut self,
        function: &str,
        count: usize,
    ) -> Result<Vec<L::Value>, SyntaxError> {
        if self.nesting == L::MAX_NESTING {
            let limit = L::MAX_NESTING;
            return Err(self.error(format!(
                "parentheses are nested deeper than the limit of {limit}"
            )));
        }
        self.take();
        self.nesting += 1;
        let mut values = Vec::new();
        for left in (0..count).rev() {
            values.push(self.sum()?);
            let [end, wrong_end] = if left == 0 { [")", ","] } else { [",", ")"] };
            if !function.is_empty() && self.peek() == wrong_end {
                let count = ["one argument", "two arguments"][count - 1];
                return Err(self.error(format!("{function} takes {count}")));
            }
            self.expect(end, &format!("an operator or `{end}`"))?;
        }
        self.nesting -= 1;
        Ok(values)
    }

    /// The next word, number or operator. It is empty at the end.
    pub fn peek(&self) -> &'a str {
        let rest = self.rest;
        let is_numeral = rest.starts_with(|first: char| first.is_ascii_digit() || first == '.');
        let mut last = ' ';
        let word = rest.find(|next: char| {
            let is_sign = matches!((last, next), ('e' | 'E', '+' | '-'));
            last = next;
            !(L::is_name_character(next) || is_numeral && (next == '.' || is_sign))
        });
        match word.unwrap_or(rest.len()) {
            0 if rest.starts_with("**") => "**",
            0 => &rest[..rest.ceil_char_boundary(1)],
            length => &rest[..length],
        }
    }

    pub fn take(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = self.rest[token.len()..].trim_start();
        token
    }

    /// Takes `token`, or says that `wanted` should have come.
    pub fn expect(&mut self, token: &str, wanted: &str) -> Result<(), SyntaxError> {
        if self.peek() != token {
            return Err(self.unexpected(wanted));
        }
        self.take();
        Ok(())
    }

    fn unexpected(&self, wanted: &str) -> SyntaxError {
        self.error(match self.peek() {
            "" => format!("expected {wanted}, but the expression ends"),
            "**" | "^" => format!("there is no power operator: write {}", L::POWER),
            token => format!("expected {wanted}, but found `{}`", shortened(token)),
        })
    }

    fn error(&self, why: String) -> SyntaxError {
        let at = self.length - self.rest.len();
        SyntaxError { at, why }
    }
}

/// A token as a message shows it.
pub fn shortened(token: &str) -> String {
    String::from_iter(token.chars().take(32).flat_map(char::escape_debug))
}
