//! `--shape`: one size for each letter, or a sweep of them.

/// More races than anyone would wait for.
const MAX_SHAPES: usize = 1000;

pub type Shape = Vec<(String, usize)>;

/// Every combination of the sizes that `KEY=SIZES` pairs give, the last varying fastest.
/// `SIZES` is a number, a list `8/16`, a range `8..64:x2` or `8..64:+8`, or another key.
pub fn shapes(pairs: &[String]) -> Result<Vec<Shape>, String> {
    let mut shapes = vec![Shape::new()];
    let mut copies = Vec::new();
    for pair in pairs {
        let (key, value) = pair
            .split_once('=')
            .ok_or_else(|| format!("--shape takes KEY=SIZE, not `{pair}`"))?;
        let [key, value] = [key, value].map(|text| text.trim().to_lowercase());
        if value.len() == 1 && value.starts_with(char::is_alphabetic) {
            copies.push((key, value, pair));
            continue;
        }
        let sizes = sizes(&value).map_err(|why| format!("--shape {pair}: {why}"))?;
        if shapes.len() * sizes.len() > MAX_SHAPES {
            return Err(format!(
                "--shape {pair}: a sweep has at most {MAX_SHAPES} shapes"
            ));
        }
        let extend = |shape: &Shape| {
            Vec::from_iter(
                sizes
                    .iter()
                    .map(|&size| [&shape[..], &[(key.clone(), size)]].concat()),
            )
        };
        shapes = shapes.iter().flat_map(extend).collect();
    }
    for (key, source, pair) in copies {
        for shape in &mut shapes {
            let found = shape.iter().find(|(other, _)| *other == source);
            let size = found
                .ok_or_else(|| format!("--shape {pair}: {source} has no size"))?
                .1;
            shape.push((key.clone(), size));
        }
    }
    Ok(shapes)
}

/// Whether the pairs are written as a sweep, even one of a single size.
pub fn is_sweep(pairs: &[String]) -> bool {
    pairs
        .iter()
        .any(|pair| pair.contains("..") || pair.contains('/'))
}

fn sizes(text: &str) -> Result<Vec<usize>, &'static str> {
    let number = |text: &str| {
        text.trim()
            .parse::<usize>()
            .map_err(|_| "a size is a whole number")
    };
    let Some((first, rest)) = text.split_once("..") else {
        return text.split('/').map(number).collect();
    };
    let (last, step) = rest.split_once(':').unwrap_or((rest, "x2"));
    let (first, last) = (number(first)?, number(last)?);
    let (factor, addend) = match step.strip_prefix(['x', '*']) {
        Some(factor) => (
            factor
                .parse::<f64>()
                .map_err(|_| "a step is xFACTOR or +N")?,
            0,
        ),
        None => (1.0, number(step).map_err(|_| "a step is xFACTOR or +N")?),
    };
    if first > last || !((factor > 1.0 && first > 0) || addend > 0) {
        return Err("a range must grow from its first size to its last");
    }
    let size = |step: usize| {
        ((first as f64 * factor.powi(step as i32)).round() as usize)
            .saturating_add(addend.saturating_mul(step))
    };
    let mut sizes: Vec<usize> = (0..=MAX_SHAPES)
        .map(size)
        .take_while(|&size| size <= last)
        .collect();
    if sizes.len() <= MAX_SHAPES {
        sizes.dedup();
    }
    Ok(sizes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(option: &str) -> Result<Vec<Vec<usize>>, String> {
        let shapes = shapes(&Vec::from_iter(option.split(',').map(str::to_owned)))?;
        Ok(shapes
            .into_iter()
            .map(|shape| shape.into_iter().map(|(_, size)| size).collect())
            .collect())
    }

    #[test]
    fn ranges_lists_and_copies_expand_in_order() {
        assert_eq!(
            expand("n=M,m=64..300:x2").unwrap(),
            [[64, 64], [128, 128], [256, 256]]
        );
        assert_eq!(
            expand("m=1/10,n=4..9:+5").unwrap(),
            [[1, 4], [1, 9], [10, 4], [10, 9]]
        );
        assert_eq!(expand("n=1..4:x1.5").unwrap(), [[1], [2], [3]]);
    }

    #[test]
    fn a_sweep_that_would_never_end_is_refused() {
        let cases = [
            ("n=0..8:x2", "must grow"),
            ("n=1..8:x1", "must grow"),
            ("n=1..8:xnan", "must grow"),
            ("n=1..8:+0", "must grow"),
            ("n=9..8", "must grow"),
            ("n=1..99999999:+1", "at most 1000"),
            ("m=1..40:+1,n=1..40:+1", "at most 1000"),
            ("n=1..8:half", "xFACTOR"),
            ("n=m", "m has no size"),
        ];
        for (option, cause) in cases {
            assert!(expand(option).unwrap_err().contains(cause), "{option}");
        }
    }
}
