//! What to say about a mistyped name.

/// A model's file has hundreds of arrays.
const MAX_LISTED: usize = 24;

/// The known name that was probably meant, whatever the letter case.
pub fn closest(name: &str, known: impl IntoIterator<Item: AsRef<str>>) -> Option<String> {
    let name = name.trim().to_lowercase();
    let length = name.chars().count();
    let distance = |other: &str| {
        let other = other.to_lowercase();
        let edits = strsim::osa_distance(&name, &other);
        let shorter = length.min(other.chars().count());
        let is_slip = edits < shorter && edits <= (length / 3).max(1);
        let is_part = shorter >= 3 && (other.contains(&name) || name.contains(&other));
        (is_slip || is_part).then_some(edits)
    };
    let near = (known.into_iter()).filter_map(|it| Some((distance(it.as_ref())?, it)));
    near.min_by_key(|it| it.0).map(|it| it.1.as_ref().into())
}

/// `; did you mean ...?` to end a refusal with, or nothing.
pub fn hint(name: &str, known: impl IntoIterator<Item: AsRef<str>>) -> String {
    closest(name, known).map_or_else(String::new, |meant| format!("; did you mean `{meant}`?"))
}

/// Names what a word processor or a web page left in place of a space, a quote or a minus, to end a refusal with.
pub fn lookalike(line: &str) -> Option<String> {
    let is_odd =
        |&it: &char| (it.is_whitespace() && !it.is_ascii()) || "\u{200b}“”‘’−–".contains(it);
    let odd = u32::from(line.chars().find(is_odd)?);
    Some(format!(
        "; the line has U+{odd:04X}, which only looks like ASCII"
    ))
}

/// Says that there is no such `what`, which there are, and which was probably meant.
pub fn unknown(what: &str, name: &str, known: impl IntoIterator<Item: AsRef<str>>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let (choices, hint) = (choices(&known), hint(name, &known));
    format!("no {what} is called `{name}`: {choices}{hint}")
}

/// `there are a, b`, or the like.
pub fn choices(known: impl IntoIterator<Item: AsRef<str>>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let listed: Vec<&str> = known.iter().take(MAX_LISTED).map(AsRef::as_ref).collect();
    let listed = listed.join(", ");
    match known.len() {
        0 => "there are none".into(),
        1 => format!("there is {listed}"),
        2..=MAX_LISTED => format!("there are {listed}"),
        count => format!("there are {listed} and {} more", count - MAX_LISTED),
    }
}

/// Notes of one kind, of which a large job could have thousands: the first few, and a count of the rest.
pub fn first_few(notes: impl IntoIterator<Item = String>) -> Vec<String> {
    const SHOWN: usize = 8;
    let mut notes = notes.into_iter();
    let mut shown = Vec::from_iter(notes.by_ref().take(SHOWN));
    if let (Some(last), more @ 1..) = (shown.last_mut(), notes.count()) {
        *last += &format!(" (and there are {more} more notes like this)");
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_and_parts_of_a_name_find_it_and_other_words_find_nothing() {
        let known = ["gemm", "gemv", "conv2d", "opengl", "opengl-spirv", "x"];
        for (typed, meant) in [
            ("gmem", Some("gemm")),
            ("GEMV", Some("gemv")),
            ("conv", Some("conv2d")),
            ("opengl_spirv", Some("opengl-spirv")),
            ("X", Some("x")),
            ("y", None),
            ("fft", None),
            ("", None),
        ] {
            assert_eq!(closest(typed, known).as_deref(), meant, "{typed}");
        }
    }

    #[test]
    fn a_long_list_is_cut_and_still_searched_to_its_end() {
        let known = (0..100).map(|layer| format!("layer{layer}.weight"));
        let message = unknown("array", "layer99.wieght", known);
        let end = "layer23.weight and 76 more; did you mean `layer99.weight`?";
        assert!(message.ends_with(end), "{message}");
    }
}
