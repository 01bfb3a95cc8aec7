//! From text to an expression.
//!
//! ```text
//! text    = { name "=" sum ";" } sum
//! sum     = product { ("+" | "-") product }
//! product = factor { ("*" | "/") factor }
//! factor  = { "-" | "+" } ( number | name | function "(" sum [ "," sum ] ")" | "(" sum ")" )
//! ```

use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::function::Function;
use super::graph::{Graph, MAX_STEPS, is_name_character};
use super::{Expr, ExprError};
use crate::suggest;

/// Holds the canonical text of any expression.
const MAX_TEXT_BYTES: usize = 32_768;
/// Nor does such a text have more parentheses inside each other than it has steps.
const MAX_NESTING: usize = MAX_STEPS;

type Parsed<T = Expr> = Result<T, ExprError>;

/// Reads text such as `relu(a + b)` or `t = a * 0.5; max(t, t * t)`, in any letter case.
impl FromStr for Expr {
    type Err = ExprError;

    fn from_str(text: &str) -> Parsed {
        if text.len() > MAX_TEXT_BYTES {
            return Err(ExprError::new(format!(
                "the expression is {} bytes long, over the limit of {MAX_TEXT_BYTES}",
                text.len()
            )));
        }
        let mut parser = Parser {
            text,
            rest: text.trim_start(),
            nesting: 0,
            definitions: FxHashMap::default(),
        };
        let expr = parser.whole()?;
        Graph::new(&expr).map(|_| expr)
    }
}

struct Parser<'a> {
    text: &'a str,
    /// What is left of it. It never starts with a space.
    rest: &'a str,
    nesting: usize,
    definitions: FxHashMap<String, Expr>,
}

impl<'a> Parser<'a> {
    fn whole(&mut self) -> Parsed {
        while let Some(name) = self.defined_name() {
            let value = self.sum()?;
            self.expect(';', "an operator, or `;` and then the result")?;
            self.definitions.insert(name, value);
        }
        let result = self.sum()?;
        if self.rest.is_empty() {
            Ok(result)
        } else {
            Err(self.unexpected("an operator"))
        }
    }

    /// Takes `name =`, if that comes next.
    fn defined_name(&mut self) -> Option<String> {
        let start = self.rest;
        let name = self.take(self.token().len()).to_lowercase();
        let is_name = name.starts_with(|first: char| first.is_alphabetic() || first == '_');
        let is_free = Function::named(&name).is_none() && name.parse::<f32>().is_err();
        if is_name && is_free && self.accept('=') && !self.rest.starts_with('=') {
            return Some(name);
        }
        self.rest = start;
        None
    }

    fn sum(&mut self) -> Parsed {
        self.series([Function::Add, Function::Subtract], Self::product)
    }

    fn product(&mut self) -> Parsed {
        self.series([Function::Multiply, Function::Divide], Self::factor)
    }

    fn series(&mut self, operators: [Function; 2], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut result = operand(self)?;
        while let Some(&operator) = operators.iter().find(|it| it.spelling() == self.token()) {
            self.take(1);
            result = result.apply(operator, &operand(self)?);
        }
        Ok(result)
    }

    fn factor(&mut self) -> Parsed {
        let mut negations = 0;
        while let sign @ ("-" | "+") = self.token() {
            negations += usize::from(sign == "-");
            self.take(1);
        }
        let value = self.atom()?;
        Ok((0..negations).fold(value, |value, _| -value))
    }

    fn atom(&mut self) -> Parsed {
        let (start, token) = (self.rest, self.token());
        if token == "(" {
            return self.parenthesized(Function::Copy);
        }
        if !token.starts_with(|first| is_name_character(first) || first == '.') {
            return Err(self.unexpected("a number, a name or `(`"));
        }
        let word = self.take(token.len()).to_lowercase();
        let is_numeral = word.starts_with(|first: char| first.is_numeric() || first == '.');
        let why = match (
            word.parse::<f32>(),
            Function::named(&word),
            self.rest.starts_with('('),
        ) {
            (Ok(number), ..) if is_numeral && number.is_infinite() => {
                "this number is too large for f32".into()
            }
            (Ok(number), ..) => return Ok(number.into()),
            _ if is_numeral => format!("`{}` is not a number", shortened(token)),
            (_, Some(function), true) => return self.parenthesized(function),
            (_, Some(_), false) => format!("`{word}` is a function, so `(` must follow it"),
            (_, None, true) => {
                let known = Function::NAMED.map(Function::spelling);
                suggest::unknown("function", &shortened(token), known)
            }
            (_, None, false) => {
                return Ok(
                    (self.definitions.get(&word).cloned()).unwrap_or_else(|| Expr::input(&word))
                );
            }
        };
        Err(self.mistake(start, &why))
    }

    /// From `(` to `)`. With [`Function::Copy`], the parentheses only group.
    fn parenthesized(&mut self, function: Function) -> Parsed {
        if self.nesting == MAX_NESTING {
            let why = format!("parentheses are nested deeper than the limit of {MAX_NESTING}");
            return Err(self.mistake(self.rest, &why));
        }
        self.take(1);
        self.nesting += 1;
        let mut operands = vec![self.sum()?];
        while function != Function::Copy && self.token() == "," && operands.len() < function.arity()
        {
            self.take(1);
            operands.push(self.sum()?);
        }
        self.nesting -= 1;
        let is_short = operands.len() < function.arity();
        if function != Function::Copy && self.token() == if is_short { ")" } else { "," } {
            let count = ["one argument", "two arguments"][function.arity() - 1];
            return Err(self.mistake(self.rest, &format!("{} takes {count}", function.spelling())));
        }
        if is_short {
            return Err(self.unexpected("an operator or `,`"));
        }
        self.expect(')', "an operator or `)`")?;
        Ok(match function {
            Function::Copy => operands.remove(0),
            _ => operands[0].apply(function, &operands[operands.len() - 1]),
        })
    }

    /// The next word, number or operator. It is empty at the end.
    fn token(&self) -> &'a str {
        let rest = self.rest;
        let is_numeral = rest.starts_with(|first: char| first.is_ascii_digit() || first == '.');
        let mut last = ' ';
        let word = rest.find(|next: char| {
            let is_sign = matches!((last, next), ('e' | 'E', '+' | '-'));
            last = next;
            !(is_name_character(next) || is_numeral && (next == '.' || is_sign))
        });
        match word.unwrap_or(rest.len()) {
            0 if rest.starts_with("**") => "**",
            0 => &rest[..rest.ceil_char_boundary(1)],
            length => &rest[..length],
        }
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start();
        taken
    }

    fn accept(&mut self, character: char) -> bool {
        self.rest.starts_with(character) && !self.take(1).is_empty()
    }

    fn expect(&mut self, character: char, wanted: &str) -> Parsed<()> {
        if self.accept(character) {
            Ok(())
        } else {
            Err(self.unexpected(wanted))
        }
    }

    fn unexpected(&self, wanted: &str) -> ExprError {
        let why = match self.token() {
            "" => format!("expected {wanted}, but the expression ends"),
            "**" | "^" => "there is no power operator: write x * x, or exp(y * log(x))".into(),
            token => format!("expected {wanted}, but found `{}`", shortened(token)),
        };
        self.mistake(self.rest, &why)
    }

    /// At the start of `rest`, which ends the text.
    fn mistake(&self, rest: &str, why: &str) -> ExprError {
        ExprError::at(self.text, self.text.len() - rest.len(), why)
    }
}

fn shortened(token: &str) -> String {
    token
        .chars()
        .take(32)
        .flat_map(char::escape_debug)
        .collect()
}
