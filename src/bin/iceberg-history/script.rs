//! Cuts text into statements and backslash commands.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};

/// Takes a line at a time, so that piped input runs as it arrives.
#[derive(Debug, Default)]
pub struct Splitter {
    pending: String,
}

impl Splitter {
    /// Returns the statements and commands that this line completes.
    pub fn push(&mut self, line: &str) -> Vec<String> {
        let line = line.trim_start_matches('\u{feff}');
        if line.trim_start().starts_with(['\\', '#']) && is_blank(&self.pending) {
            // A script may open with `#!`.
            return Vec::from_iter(
                Some(line.trim().to_owned()).filter(|line| line.starts_with('\\')),
            );
        }
        self.pending.push_str(line);
        self.pending.push('\n');
        if !line.contains(';') {
            return Vec::new();
        }
        // An open quote or comment fails here, and the tokens before it stand.
        let mut tokens = Vec::new();
        Tokenizer::new(&GenericDialect, &self.pending)
            .tokenize_with_location_into_buf(&mut tokens)
            .ok();
        let semicolons = tokens.iter().filter(|token| token.token == Token::SemiColon);
        let ends: Vec<usize> =
            semicolons.map(|token| offset(&self.pending, token.span.start) + 1).collect();
        let starts = std::iter::once(0).chain(ends.iter().copied());
        let statements =
            starts.zip(&ends).map(|(start, &end)| self.pending[start..end].trim().to_owned());
        let statements = statements.filter(|statement| !is_blank(statement)).collect();
        self.pending.drain(..ends.last().copied().unwrap_or(0));
        statements
    }

    /// The last statement, if it has no semicolon.
    pub fn finish(self) -> Option<String> {
        (!is_blank(&self.pending)).then(|| self.pending.trim().to_owned())
    }
}

pub fn split(text: &str) -> Vec<String> {
    let mut splitter = Splitter::default();
    let mut statements: Vec<String> = text.lines().flat_map(|line| splitter.push(line)).collect();
    statements.extend(splitter.finish());
    statements
}

fn offset(text: &str, at: Location) -> usize {
    let line_start: usize =
        text.split_inclusive('\n').take(at.line as usize - 1).map(str::len).sum();
    line_start
        + text[line_start..].chars().take(at.column as usize - 1).map(char::len_utf8).sum::<usize>()
}

fn is_blank(text: &str) -> bool {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize();
    tokens.is_ok_and(|tokens| {
        tokens.iter().all(|token| matches!(token, Token::Whitespace(_) | Token::SemiColon))
    })
}
