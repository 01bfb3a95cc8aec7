//! From text to an expression: any number of `name = sum;`, and then a sum.

use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::function::Function;
use super::graph::{Graph, MAX_STEPS, is_name_character};
use super::{Expr, ExprError};
use crate::expression::{Language, Parser, SyntaxError, shortened};
use crate::suggest;

/// Holds the canonical text of any expression.
const MAX_TEXT_BYTES: usize = 32_768;

/// Reads text such as `relu(a + b)` or `t = a * 0.5; max(t, t * t)`, in any letter case.
impl FromStr for Expr {
    type Err = ExprError;

    fn from_str(text: &str) -> Result<Self, ExprError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(ExprError::new(format!(
                "the expression is {} bytes long, over the limit of {MAX_TEXT_BYTES}",
                text.len()
            )));
        }
        let expr = parse(text).map_err(|error| ExprError::at(text, error.at, &error.why))?;
        Graph::new(&expr).map(|_| expr)
    }
}

fn parse(text: &str) -> Result<Expr, SyntaxError> {
    let mut parser = Parser::new(Definitions::default(), text);
    loop {
        let (start, name) = (parser.rest, parser.take().to_lowercase());
        let is_name = name.starts_with(|first: char| first.is_alphabetic() || first == '_');
        let is_free = Function::named(&name).is_none() && name.parse::<f32>().is_err();
        if !(is_name && is_free && parser.take() == "=" && parser.peek() != "=") {
            parser.rest = start;
            return parser.last_sum();
        }
        let value = parser.sum()?;
        parser.expect(";", "an operator, or `;` and then the result")?;
        parser.language.0.insert(name, value);
    }
}

#[derive(Default)]
struct Definitions(FxHashMap<String, Expr>);

impl Language for Definitions {
    type Value = Expr;
    const PRODUCTS: &[&str] = &["*", "/"];
    /// The canonical text of an expression nests no deeper than it has steps.
    const MAX_NESTING: usize = MAX_STEPS;
    const POWER: &str = "x * x, or exp(y * log(x))";

    fn is_name_character(character: char) -> bool {
        is_name_character(character)
    }

    fn word(parser: &mut Parser<Self>, token: &str, at: usize) -> Result<Expr, SyntaxError> {
        let (word, is_called) = (token.to_lowercase(), parser.peek() == "(");
        let is_numeral = word.starts_with(|first: char| first.is_numeric() || first == '.');
        let why = match (word.parse::<f32>(), Function::named(&word)) {
            (Ok(number), _) if is_numeral && number.is_infinite() => {
                "this number is too large for f32".into()
            }
            (Ok(number), _) => return Ok(number.into()),
            _ if is_numeral => format!("`{}` is not a number", shortened(token)),
            (_, Some(function)) if is_called => {
                let operands = parser.arguments(&word, function.arity())?;
                return Ok(operands[0].apply(function, &operands[operands.len() - 1]));
            }
            (_, Some(_)) => format!("`{word}` is a function, so `(` must follow it"),
            (_, None) if is_called => {
                let known = Function::NAMED.map(Function::spelling);
                suggest::unknown("function", &shortened(token), known)
            }
            (_, None) => {
                let defined = parser.language.0.get(&word).cloned();
                return Ok(defined.unwrap_or_else(|| Expr::input(&word)));
            }
        };
        Err(SyntaxError { at, why })
    }

    fn operate(operator: &str, left: Expr, right: Expr) -> Expr {
        match operator {
            "+" => left + right,
            "-" => left - right,
            "*" => left * right,
            _ => left / right,
        }
    }

    fn negate(value: Expr) -> Expr {
        -value
    }
}
