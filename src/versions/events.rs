//! What a scan has to say besides its rows.

use std::fmt;

use crate::error::Error;

/// Something that a user may want to know about a running query.
///
/// Unless [`IcebergHistory::on_event`](crate::IcebergHistory::on_event) sets a listener, warnings
/// go to the `log` crate.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// A version's file is gone, so the columns that need it are NULL.
    #[non_exhaustive]
    MissingVersion {
        /// The table's name or location.
        table: String,
        /// The file, as the log records it.
        file: String,
        /// Why it counts as missing.
        reason: &'static str,
    },
    /// A table or a namespace failed and was left out, of a listing or under
    /// `iceberg.broken_tables = 'skip'`.
    Skipped(Error),
    /// Under `iceberg.guess_latest`, a file was taken as current that may be a failed commit.
    #[non_exhaustive]
    Guessed {
        /// The file that was opened.
        file: String,
    },
    /// A scan of `all_tables` has finished another table.
    #[non_exhaustive]
    Progress {
        /// The tables finished.
        done: usize,
        /// The tables that the scan covers.
        total: usize,
    },
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MissingVersion { table, file, reason } => {
                write!(f, "a version of {table} is missing: {file} {reason}")
            }
            Self::Skipped(error) => write!(f, "skipped: {error}"),
            Self::Guessed { file } => {
                write!(f, "guessed that {file} is current; it may be a failed commit")
            }
            Self::Progress { done, total } => write!(f, "{done} of {total} tables"),
        }
    }
}
