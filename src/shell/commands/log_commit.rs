//! The rows of `iceberg_log`, grouped by commit.

use super::page;
use super::rows::Row;

/// What is known of versions before the oldest readable one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Earlier {
    NoneKnown,
    MayBeFound,
    OutOfReach,
}

pub struct Commit {
    /// Any of its rows, for what they share.
    pub version: Row,
    pub changes: Vec<Row>,
    /// Known history starts with this commit.
    pub start: Option<Earlier>,
}

impl Commit {
    pub fn is_gap(&self) -> bool {
        self.version.word("kind") == "gap"
    }

    pub fn missing_before(&self) -> i64 {
        self.version.number("missing_versions").unwrap_or(0)
    }

    /// The branch and the writer, if all that this commit did was append. The branch is empty if refs
    /// are not shown.
    pub fn plain_append(&self) -> Option<(&str, Option<String>)> {
        let (snapshot, rest) = self.changes.split_first().filter(|_| self.missing_before() == 0)?;
        let branch = match rest {
            [] => "",
            [moved] if moved.text("action") == Some("commit") => moved.word("subject"),
            _ => return None,
        };
        (snapshot.text("action") == Some("append")).then(|| (branch, page::writer(snapshot, false)))
    }
}

/// Turns commits into output, a piece at a time.
pub trait Layout {
    fn next(&mut self, commit: Commit) -> String;

    /// `is_covered` is false if the times asked for reach before known history.
    fn end(&mut self, is_covered: bool) -> String;
}
