//! Text that a terminal shows, and does not obey.

/// Spells out control characters, and those that reverse the order of text, as in `\u001b`. JSON
/// reads that back as the same character. Line feeds and tabs stay.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        let reorders = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || letter.is_control() && !matches!(letter, '\n' | '\t') {
            shown += &format!("\\u{:04x}", u32::from(letter));
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// The same on one line, so that a name cannot forge a row or a message.
pub fn printable(text: &str) -> String {
    inert(&text.replace(['\n', '\r', '\t'], " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_no_control_character_is_left() {
        let name = String::from_iter(('\0'..='\u{ff}').chain(['\u{202e}', '語']));
        let shown = inert(&serde_json::to_string(&name).unwrap());
        assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), name);
        for shown in [shown, printable(&name)] {
            assert!(!shown.contains(|it: char| it.is_control() || it == '\u{202e}'));
        }
    }
}
