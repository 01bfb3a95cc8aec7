//! An expression as a list in which nothing stands twice, and its canonical text.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::ExprError;
use super::expr::{Expr, Term};
use super::function::Function;

/// The most functions and operators in an expression, equal parts counting once.
pub const MAX_STEPS: usize = 256;
pub const MAX_INPUTS: usize = 32;
const MAX_NAME_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// An index into [`Graph::names`].
    Input(usize),
    /// The bits of an `f32`.
    Number(u32),
    /// Of earlier nodes. A function of one operand names it twice.
    Apply(Function, [usize; 2]),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Graph {
    /// The last is a step, and gives the result.
    pub nodes: Vec<Node>,
    pub names: Vec<String>,
}

pub fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn check_name(name: &str) -> Result<(), String> {
    if name.len() > MAX_NAME_BYTES {
        let start = String::from_iter(name.chars().take(16).flat_map(char::escape_debug));
        return Err(format!(
            "the name `{start}...` is over the limit of {MAX_NAME_BYTES} bytes"
        ));
    }
    let is_word =
        name.starts_with(|first: char| !first.is_numeric()) && name.chars().all(is_name_character);
    if is_word && Function::named(name).is_none() && name.parse::<f32>().is_err() {
        return Ok(());
    }
    Err(format!(
        "`{}` cannot name an input: a name is letters, digits and `_`, and is no number or function",
        name.escape_debug()
    ))
}

#[derive(Default)]
struct Flattening {
    graph: Graph,
    steps: usize,
    by_address: FxHashMap<*const Term, usize>,
    by_content: FxHashMap<Node, usize>,
}

impl Flattening {
    fn visit(&mut self, expr: &Expr) -> Result<usize, String> {
        let too_large = || format!("the expression is over the limit of {MAX_STEPS} steps");
        if let Some(&index) = self.by_address.get(&Arc::as_ptr(&expr.0)) {
            return Ok(index);
        }
        let node = match &*expr.0 {
            Term::Input(name) => Node::Input(self.input(name)?),
            // One NaN stands for all, as in the text.
            Term::Number(number) if number.is_nan() => Node::Number(f32::NAN.to_bits()),
            Term::Number(number) => Node::Number(number.to_bits()),
            Term::Apply {
                function,
                operands: [first, second],
                ..
            } => Node::Apply(*function, [self.visit(first)?, self.visit(second)?]),
            Term::TooDeep => return Err(too_large()),
        };
        let index = *self.by_content.entry(node).or_insert_with(|| {
            self.steps += usize::from(matches!(node, Node::Apply(..)));
            self.graph.nodes.push(node);
            self.graph.nodes.len() - 1
        });
        if self.steps > MAX_STEPS {
            return Err(too_large());
        }
        self.by_address.insert(Arc::as_ptr(&expr.0), index);
        Ok(index)
    }

    fn input(&mut self, name: &str) -> Result<usize, String> {
        let names = &mut self.graph.names;
        if let Some(known) = names.iter().position(|known| known == name) {
            return Ok(known);
        }
        check_name(name)?;
        if names.len() == MAX_INPUTS {
            return Err(format!(
                "the expression is over the limit of {MAX_INPUTS} inputs"
            ));
        }
        names.push(name.into());
        Ok(names.len() - 1)
    }
}

impl Graph {
    /// The names come in the order of their first use.
    pub fn new(expr: &Expr) -> Result<Self, ExprError> {
        let mut flattening = Flattening::default();
        let last = flattening.visit(expr).map_err(ExprError::new)?;
        if flattening.steps == 0 {
            flattening
                .graph
                .nodes
                .push(Node::Apply(Function::Copy, [last; 2]));
        }
        Ok(flattening.graph)
    }

    /// Puts its names in the order of `names`, which are the same ones.
    pub fn reorder(&mut self, names: Vec<String>) {
        for node in &mut self.nodes {
            if let Node::Input(input) = node {
                let position = names.iter().position(|name| *name == self.names[*input]);
                *input = position.expect("the same names");
            }
        }
        self.names = names;
    }

    /// Each step's node, function and operands.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = (usize, Function, [usize; 2])> {
        (self.nodes.iter().enumerate()).filter_map(|(index, node)| match *node {
            Node::Apply(function, operands) => Some((index, function, operands)),
            _ => None,
        })
    }
}

/// How tightly a piece of text holds together.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Sum,
    Product,
    Atom,
}

/// A text with no spaces that parses to the same steps. A part that is used twice gets a name.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut uses = vec![0; self.nodes.len()];
        for (_, function, operands) in self.steps() {
            operands[..function.arity()]
                .iter()
                .for_each(|&operand| uses[operand] += 1);
        }
        let mut free_names = (1..)
            .map(|number| format!("t{number}"))
            .filter(|name| !self.names.contains(name));
        let mut texts: Vec<(String, Binding)> = Vec::new();
        for (node, uses) in self.nodes.iter().zip(uses) {
            let mut text = match *node {
                Node::Input(input) => (self.names[input].clone(), Binding::Atom),
                Node::Number(bits) => {
                    let number = format!("{:?}", f32::from_bits(bits)).to_lowercase();
                    (number.trim_end_matches(".0").into(), Binding::Atom)
                }
                Node::Apply(function, operands) => {
                    step_text(function, operands.map(|it| &texts[it]))
                }
            };
            if uses > 1 && matches!(node, Node::Apply(..)) {
                let name = free_names.next().unwrap_or_default();
                write!(f, "{name}={};", text.0)?;
                text = (name, Binding::Atom);
            }
            texts.push(text);
        }
        texts.last().map_or(Ok(()), |text| f.write_str(&text.0))
    }
}

fn step_text(function: Function, [first, second]: [&(String, Binding); 2]) -> (String, Binding) {
    let spelling = function.spelling();
    let held = |(text, binding): &(String, Binding), least| {
        if *binding < least {
            format!("({text})")
        } else {
            text.clone()
        }
    };
    let infix = |own, tighter| {
        (
            format!("{}{spelling}{}", held(first, own), held(second, tighter)),
            own,
        )
    };
    let atom = match function {
        Function::Add | Function::Subtract => return infix(Binding::Sum, Binding::Product),
        Function::Multiply | Function::Divide => return infix(Binding::Product, Binding::Atom),
        Function::Copy | Function::Negate => format!("{spelling}{}", held(first, Binding::Atom)),
        Function::Min | Function::Max => format!("{spelling}({},{})", first.0, second.0),
        _ => format!("{spelling}({})", first.0),
    };
    (atom, Binding::Atom)
}

/// Its canonical text, or why it has none.
impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Graph::new(self) {
            Ok(graph) => write!(f, "Expr({graph})"),
            Err(error) => write!(f, "Expr(<{error}>)"),
        }
    }
}
