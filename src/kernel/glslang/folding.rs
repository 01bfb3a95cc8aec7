//! Keeps glslang from the constant expressions that it computes wrongly (its `Constant.cpp`).
//!
//! It takes `abs` of an 8-bit, 16-bit or 64-bit integer for the integer itself, and `sign` from the
//! low 32 bits. It takes a 64-bit divisor of `%` for zero if its low 32 bits are. Each of these is
//! rewritten in operations that it gets right.
//!
//! Only glslang knows which expressions are such constants. So it first parses a copy with `% true`
//! after each suspect. That is an error which names the suspect's type, and parsing goes on.

use std::borrow::Cow;
use std::ops::Range;

/// Parts of the names of the extensions that bring those types.
const EXTENSIONS: [&str; 5] = [
    "int8",
    "int16",
    "int64",
    "arithmetic_types",
    "NV_gpu_shader5",
];
/// The keywords that an expression can follow.
const KEYWORDS: [&str; 4] = ["return", "case", "else", "do"];

/// Preprocessed code, with the expressions in it that may be folded wrongly.
pub struct Suspects<'c> {
    tokens: Vec<Token<'c>>,
    /// In the order in which they end, which is that of glslang's errors.
    all: Vec<Suspect>,
}

/// A word, a string or one other character.
#[derive(Clone)]
struct Token<'c> {
    /// The blanks and directives before it.
    gap: &'c str,
    text: Cow<'c, str>,
    /// The other one of a pair of brackets, or else itself.
    partner: usize,
}

/// Tokens: `abs`, `sign` or `%`, and the last of the call or of the divisor.
#[derive(Clone, Copy)]
struct Suspect {
    operator: usize,
    last: usize,
}

fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn tokens(code: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut open, mut rest) = (Vec::<Token>::new(), Vec::new(), code);
    loop {
        let mut tail = rest.trim_start();
        while tail.starts_with('#') {
            tail = tail.split_once('\n').unwrap_or_default().1.trim_start();
        }
        let length = match tail.chars().next() {
            Some('"') => tail[1..].find('"').map_or(1, |end| end + 2),
            Some(first) if !is_word(first) => first.len_utf8(),
            _ => tail.find(|it| !is_word(it)).unwrap_or(tail.len()),
        };
        let (text, at) = (&tail[..length], tokens.len());
        let partner = matches!(text, ")" | "]").then(|| open.pop()).flatten();
        tokens.push(Token {
            gap: &rest[..rest.len() - tail.len()],
            text: text.into(),
            partner: partner.unwrap_or(at),
        });
        tokens[partner.unwrap_or(at)].partner = at;
        match text {
            "" => return tokens,
            "(" | "[" => open.push(at),
            _ => {}
        }
        rest = &tail[length..];
    }
}

impl<'c> Suspects<'c> {
    /// None if there are none.
    pub fn of(code: &'c str) -> Option<Self> {
        let mut extensions = code.lines().filter(|it| it.starts_with("#extension"));
        extensions.find(|line| EXTENSIONS.iter().any(|it| line.contains(it)))?;
        let mut this = Self {
            tokens: tokens(code),
            all: Vec::new(),
        };
        let suspect = |operator: usize| {
            let last = match (this.text(operator), this.text(operator + 1)) {
                // After a type it is the user's own function, being declared.
                ("abs" | "sign", "(") if !this.ends_an_operand(operator - 1, "]") => {
                    this.tokens[operator + 1].partner
                }
                ("%", next) if next != "=" => this.end_of_operand(operator + 1),
                _ => return None,
            };
            Some(Suspect { operator, last })
        };
        this.all = (1..this.tokens.len()).filter_map(suspect).collect();
        (this.all).sort_by_key(|it| (it.last, std::cmp::Reverse(it.operator)));
        (!this.all.is_empty()).then_some(this)
    }

    fn text(&self, at: usize) -> &str {
        self.tokens.get(at).map_or("", |token| &token.text)
    }

    /// Whether a token is a name, a number or one of the `closers`.
    fn ends_an_operand(&self, at: usize, closers: &str) -> bool {
        let text = self.text(at);
        text.ends_with(|it| is_word(it) || closers.contains(it)) && !KEYWORDS.contains(&text)
    }

    /// The last token of the unary expression that starts here.
    fn end_of_operand(&self, mut at: usize) -> usize {
        while matches!(self.text(at), "+" | "-" | "~" | "!") {
            at += 1;
        }
        let end = self.tokens.len() - 1;
        at = self.tokens[at.min(end)].partner.max(at);
        loop {
            at = match (self.text(at + 1), self.text(at + 2)) {
                ("(" | "[", _) => self.tokens[at + 1].partner,
                (".", _) => at + 2,
                ("+", "+") | ("-", "-") if self.tokens[at + 2].gap.is_empty() => at + 2,
                _ => return at.min(end),
            };
        }
    }

    /// The first token of the product that ends before this one.
    fn start_of_product(&self, mut at: usize) -> usize {
        while at > 1 {
            at = match self.text(at - 1) {
                ")" | "]" => self.tokens[at - 1].partner,
                "." | "*" | "/" | "%" | "~" | "!" => at - 1,
                "+" | "-" if !self.ends_an_operand(at - 2, ")]") => at - 1,
                _ if self.ends_an_operand(at - 1, "") => at - 1,
                _ => break,
            };
        }
        at
    }

    /// The copy whose errors [`Self::mended`] reads.
    pub fn probe(&self) -> String {
        let mut tokens = self.tokens.clone();
        for &Suspect { operator, last } in &self.all {
            if self.text(operator) == "%" {
                *tokens[last].text.to_mut() += " % true";
            } else {
                // It has the same types as `sign`, whose wrong result can abort the next operation.
                tokens[operator].text = "(abs".into();
                *tokens[last].text.to_mut() += " % true)";
            }
        }
        code(&tokens)
    }

    /// The code with the right constants. None if the log does not account for every suspect.
    pub fn mended(&self, log: &str) -> Option<String> {
        let types = Vec::from_iter(log.lines().filter_map(|line| {
            let (_, rest) =
                line.split_once("'%' exists that takes a left-hand operand of type '")?;
            let (left, right) = rest.split_once('\'')?;
            right.contains("' const bool'").then_some(left)
        }));
        if types.len() != self.all.len() {
            return None;
        }
        let mut tokens = self.tokens.clone();
        for (&Suspect { operator, last }, ty) in self.all.iter().zip(types) {
            let Some(ty) = constant_integer(ty) else {
                continue;
            };
            let copy = |range| one_line(&tokens, range);
            let right = copy(operator + 1..last + 1);
            let (middle, end) = match self.text(operator) {
                "abs" => (format!("max(-{ty}{right}, {ty}"), ")".into()),
                "sign" => (format!("clamp({ty}"), format!(", {ty}(-1), {ty}(1))")),
                _ if ty.contains("64") => {
                    let first = self.start_of_product(operator);
                    let left = copy(first..operator);
                    tokens[first].text.to_mut().insert(0, '(');
                    (format!("- ({left}) / ({right}) * "), ")".into())
                }
                _ => continue,
            };
            tokens[operator].text = middle.into();
            *tokens[last].text.to_mut() += &end;
        }
        Some(code(&tokens))
    }
}

fn code(tokens: &[Token]) -> String {
    String::from_iter(tokens.iter().flat_map(|it| [it.gap, &it.text]))
}

/// So that a copy moves no later line.
fn one_line(tokens: &[Token], range: Range<usize>) -> String {
    let blank = |token: &Token| if token.gap.is_empty() { "" } else { " " };
    String::from_iter(tokens[range].iter().flat_map(|it| [blank(it), &it.text]))
}

/// GLSL's name for a type that glslang describes, if it is a constant of 8, 16 or 64 bits.
fn constant_integer(described: &str) -> Option<String> {
    let ty = described.trim().strip_prefix("const ")?;
    let scalar = ty.rsplit(' ').next().filter(|_| !ty.starts_with('('))?;
    let (sign, bits) = scalar.strip_suffix("_t")?.split_once("int")?;
    Some(match ty.split_once("-component") {
        Some((count, _)) => {
            let letter = if sign.is_empty() { "i" } else { sign };
            format!("{letter}{bits}vec{}", count.rsplit(' ').next()?)
        }
        None => scalar.into(),
    })
}
