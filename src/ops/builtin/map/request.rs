//! An expression and its shapes, from the command line and back.
//!
//! The axes of the result are lettered backwards from `n`. The setting `shapes` gives each input that
//! is broadcast as those letters and ones, such as `b:n,c:m1`.

use super::broadcast::MAX_AXES;
use super::graph::Graph;
use super::{Expr, Map, missing_input};
use crate::ops::builtin::arguments::{Arguments, Vocabulary};
use crate::ops::{Op, RequestError};
use crate::tensor::Shape;

const LETTERS: [&str; MAX_AXES] = ["g", "h", "i", "j", "k", "l", "m", "n"];
pub const DEFAULT_EXPRESSION: &str = "relu(a + b)";
const DEFAULT_LENGTH: usize = 1 << 20;

fn letters(rank: usize) -> &'static [&'static str] {
    &LETTERS[MAX_AXES - rank..]
}

impl Map {
    pub(super) fn requested_by(arguments: &mut Arguments) -> Result<Self, RequestError> {
        // An input may have any name.
        let arrays = std::mem::take(&mut arguments.arrays);
        arguments.allow(Vocabulary {
            inputs: &[],
            sizes: &LETTERS,
            settings: &["expr", "shapes"],
        })?;
        arguments.arrays = arrays;
        Self::described_by(arguments).map_err(|why| arguments.refusal(why))
    }

    fn described_by(arguments: &Arguments) -> Result<Self, String> {
        let text = arguments
            .settings
            .get("expr")
            .map_or(DEFAULT_EXPRESSION, String::as_str);
        let graph = text.parse().and_then(|expr: Expr| Graph::new(&expr));
        let graph = graph.map_err(|error| error.to_string())?;
        let patterns = arguments.settings.get("shapes");
        let shapes = if arguments.arrays.is_empty() {
            random_shapes(arguments, &graph, patterns.map_or("", String::as_str))?
        } else {
            let given = |name: &String| match arguments.arrays.get(name) {
                Some((_, shape)) => Ok(shape.clone()),
                None => {
                    let missing = missing_input(&graph, name, arguments.arrays.keys());
                    Err(format!(
                        "{missing} (add --in {name}=FILE, or change --set expr=...)"
                    ))
                }
            };
            graph.names.iter().map(given).collect::<Result<_, _>>()?
        };
        let map = Self::assemble(graph, arguments.float_type(), shapes)?;
        if !arguments.arrays.is_empty()
            && patterns.is_some_and(|it| *it != map.broadcast_patterns())
        {
            return Err("shapes is for random data, as files have shapes of their own".into());
        }
        let dimensions = map.dimensions();
        for (letter, &(size, _)) in &arguments.sizes {
            if !dimensions.contains(&(letter, size)) {
                let (shape, axes) = (&map.0.shape, letters(map.0.shape.0.len()).join(", "));
                return Err(format!(
                    "--shape has {letter}={size}, but y [{axes}] is {shape}"
                ));
            }
        }
        Ok(map)
    }

    pub(super) fn lettered_sizes(&self) -> Vec<(&'static str, usize)> {
        let axes = self.shape();
        let axes = if axes.is_empty() { &[1] } else { axes };
        letters(axes.len())
            .iter()
            .copied()
            .zip(axes.iter().copied())
            .collect()
    }

    /// The value of `shapes`. It is empty if no input is broadcast.
    pub(super) fn broadcast_patterns(&self) -> String {
        let result = &self.0.shape;
        let pattern = |(name, shape): (&String, &Shape)| {
            let rank = shape.0.len();
            let axes = shape
                .0
                .iter()
                .zip(&result.0[result.0.len() - rank..])
                .zip(letters(rank));
            let axes = axes.map(|((own, whole), &letter)| if own == whole { letter } else { "1" });
            (shape != result || rank == 0).then(|| format!("{name}:{}", String::from_iter(axes)))
        };
        Vec::from_iter(
            self.0
                .graph
                .names
                .iter()
                .zip(&self.0.shapes)
                .filter_map(pattern),
        )
        .join(",")
    }
}

fn random_shapes(
    arguments: &Arguments,
    graph: &Graph,
    patterns: &str,
) -> Result<Vec<Shape>, String> {
    let size =
        |letter: &str| arguments.size(letter, if letter == "n" { DEFAULT_LENGTH } else { 1 });
    let first = LETTERS
        .iter()
        .position(|&letter| arguments.sizes.contains_key(letter));
    let whole = Shape(
        LETTERS[first.unwrap_or(MAX_AXES - 1)..]
            .iter()
            .map(|letter| size(letter))
            .collect(),
    );
    let mut shapes = vec![whole; graph.names.len()];
    for entry in patterns
        .to_lowercase()
        .split(',')
        .filter(|entry| !entry.trim().is_empty())
    {
        let malformed = || {
            format!(
                "shapes takes entries such as b:n, c:m1 or d: (the last axes of y, with 1 where an input is repeated), not `{}`",
                entry.escape_debug()
            )
        };
        let (name, pattern) = entry.split_once(':').ok_or_else(malformed)?;
        let (name, pattern) = (name.trim(), pattern.trim());
        let Some(input) = graph.names.iter().position(|known| known == name) else {
            return Err(format!(
                "shapes names `{}`, which the expression does not read",
                name.escape_debug()
            ));
        };
        if pattern.len() > MAX_AXES {
            return Err(malformed());
        }
        let axis = |(given, &letter): (char, &&str)| match given {
            '1' => Ok(1),
            _ if letter.starts_with(given) => Ok(size(letter)),
            _ => Err(malformed()),
        };
        let axes = pattern.chars().zip(letters(pattern.len())).map(axis);
        shapes[input] = Shape(axes.collect::<Result<_, _>>()?);
    }
    Ok(shapes)
}
