//! What a query asks of a virtual table.

use std::fmt::Debug;
use std::sync::Arc;

use super::truncation::TruncatedTables;
use super::version::Version;
use crate::error::Result;
use crate::open::Needs;

#[derive(Debug, Clone, Default)]
pub(crate) struct Request {
    pub(crate) needs: Needs,
    pub(crate) columns: Vec<&'static str>,
    /// The kinds of change that the query keeps, in a table that has kinds.
    pub(crate) kinds: Vec<&'static str>,
    pub(crate) selection: Option<Arc<dyn Selection>>,
    /// Where a scan of a whole catalog gathers the tables whose history is too short for its filter.
    pub(crate) truncated_tables: Option<Arc<TruncatedTables>>,
}

/// Which versions a query may keep, told from the log alone.
pub(crate) trait Selection: Debug + Send + Sync {
    /// The indexes of the kept ones, ascending.
    fn keep(&self, versions: &[Version]) -> Result<Vec<usize>>;

    fn horizon(&self) -> Horizon;

    /// Whether keeping a version depends on which others exist, as under a limit.
    fn is_limited(&self) -> bool;

    /// Whether a filter on time could keep a version before `oldest`, if `kept` later ones are kept.
    fn reaches_before(&self, oldest: &Version, kept: usize) -> bool;
}

/// The oldest versions that a query can keep.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Horizon {
    pub(crate) timestamp_ms: Option<i64>,
    pub(crate) position: Option<i64>,
}
