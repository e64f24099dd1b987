//! One form for all the ways in which writers and stores spell a path.

/// Two paths with the same form may be one file. This errs towards sameness, so that no spelling
/// makes a needed file an orphan.
pub(super) fn plain_form(path: &str) -> String {
    let mut text = path.to_owned();
    while text.contains('%') {
        let decoded = percent_encoding::percent_decode_str(&text).decode_utf8_lossy().into_owned();
        if decoded == text {
            break;
        }
        text = decoded;
    }
    let text = text.replace('+', " ");
    let mut parts = Vec::new();
    for part in text.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    parts.join("/")
}
