//! Keeps text from outside from driving the terminal.

use std::borrow::Cow;

/// Control characters, and those that reverse the direction of the text after them.
fn drives_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes such characters, but for `kept`, as `\n` or `\u{1b}`.
pub fn printable<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let is_escaped = |c: char| drives_terminal(c) && !kept.contains(&c);
    if !text.contains(is_escaped) {
        return Cow::Borrowed(text);
    }
    text.chars()
        .map(|c| if is_escaped(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// The same JSON value, with the controls that JSON lets stand raw written as `\u` escapes.
pub fn inert_json(json: &[u8]) -> String {
    let mut text = String::with_capacity(json.len());
    for c in String::from_utf8_lossy(json).chars() {
        if c != '\n' && drives_terminal(c) {
            text += &format!("\\u{:04x}", u32::from(c))
        } else {
            text.push(c)
        }
    }
    text
}
