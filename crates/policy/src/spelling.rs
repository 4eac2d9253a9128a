//! Comparing names as a lenient server might.

use std::borrow::Cow;

/// Whether a lenient reader would take `text` for `word`.
pub fn resembles(text: &str, word: &str) -> bool {
    if text.is_ascii() && word.is_ascii() {
        return trimmed(text).eq_ignore_ascii_case(trimmed(word));
    }
    folded(text).eq(folded(word))
}

/// Without letter case, or spaces and control characters at its ends.
pub fn folded(text: &str) -> impl Iterator<Item = char> {
    trimmed(text)
        .chars()
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
}

/// The same as text. Most names are in this form already.
pub fn folded_text(text: &str) -> Cow<'_, str> {
    if is_plain(text) { text.into() } else { folded(text).collect() }
}

/// A quick test that folding would leave it as it is.
pub fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_uppercase())
}

/// The same for a key that is usually a slice of a request's body.
pub fn folded_key<'a>(key: &Cow<'a, str>) -> Cow<'a, str> {
    match key {
        Cow::Borrowed(key) => folded_text(key),
        Cow::Owned(key) => folded(key).collect(),
    }
}

fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c.is_control())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_folded_already_is_not_copied() {
        assert!(matches!(folded_text("read_file"), Cow::Borrowed("read_file")));
    }
}
