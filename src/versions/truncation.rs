//! Whether versions existed before the oldest that can be read, and the warnings about that.

use std::sync::Arc;

use parking_lot::Mutex;

use super::events::ALL_HISTORY_REMEDY;
use super::fetch::Fetcher;
use super::log::{commit_number, oldest_readable, predecessors};
use super::names::Name;
use super::{Event, Scan, Version};
use crate::error::Result;
use crate::metadata::{Fields, Metadata};
use crate::storage::file_name;

/// The summary names this many tables, and counts the rest.
const TABLES_NAMED: usize = 5;

impl Scan {
    /// Whether this readable version's name or content shows that there were versions before it.
    pub(crate) async fn has_predecessors(&self, version: &Version) -> Result<bool> {
        // Writers count from 0 or from 1.
        if Name::of_file(file_name(&version.file)).and_then(Name::commit_number) >= Some(2) {
            return Ok(true);
        }
        let fields = Fields::METADATA_LOG
            | Fields::SNAPSHOT_LOG
            | Fields::SNAPSHOTS
            | Fields::LAST_SEQUENCE_NUMBER;
        let metadata = self.also_read(version, fields).await?;
        Ok(metadata.is_none_or(|metadata| shows_earlier_commits(&metadata, &version.file)))
    }

    /// Reads nothing unless the query's filter on time reaches before `newest_first`'s oldest version.
    pub(super) async fn warn_if_filter_reaches_too_far(
        &self,
        links: &Arc<Fetcher>,
        newest_first: Vec<Version>,
        kept: usize,
    ) {
        let selection = self.request.selection.as_ref();
        if !selection
            .zip(newest_first.last())
            .is_some_and(|(it, oldest)| it.reaches_before(oldest, kept))
        {
            return;
        }
        let (context, table) = (&self.pin.context, self.pin.source.to_string());
        match (self.truncation(links, newest_first).await, &self.request.truncated_tables) {
            (Ok(None), _) => {}
            (Ok(Some((_, may_help))), Some(all)) => all.0.lock().push((table, may_help)),
            (Ok(Some((known_since_ms, all_history_may_help))), None) => {
                context.emit_once(&Event::TruncatedHistory { table, known_since_ms, all_history_may_help })
            }
            // The rows may not need that file, so this does not fail the query.
            (Err(error), _) => context.warn(format!(
                "cannot tell whether the history of {table} reaches as far back as the time filter: {error}"
            )),
        }
    }

    /// If history is truncated: since when it is known, and whether `history = 'all'` may find more.
    async fn truncation(
        &self,
        links: &Arc<Fetcher>,
        newest_first: Vec<Version>,
    ) -> Result<Option<(i64, bool)>> {
        let Some(first_listed) = newest_first.last().cloned() else { return Ok(None) };
        let Some((oldest, metadata)) = oldest_readable(Arc::clone(links), newest_first).await?
        else {
            return Ok(None);
        };
        if oldest.position == first_listed.position && !self.has_predecessors(&oldest).await? {
            return Ok(None);
        }
        let logs_more = predecessors(&metadata, &oldest.file).count() as i64
            > oldest.position - first_listed.position;
        let may_help = logs_more || commit_number(&first_listed.file) > Some(1);
        Ok(Some((oldest.timestamp_ms, may_help && !self.pin.context.options.all_history)))
    }
}

/// Some catalogs keep no `metadata-log`, so snapshots count as evidence too. A table's first file has
/// every snapshot that the table has had, and each took one sequence number.
fn shows_earlier_commits(metadata: &Metadata, file: &str) -> bool {
    let graph = metadata.snapshot_graph();
    let mut parents = metadata.snapshots.iter().filter_map(|snapshot| snapshot.parent_id);
    predecessors(metadata, file).next().is_some()
        || metadata.snapshot_log.len() > 1
        || metadata.last_sequence_number > metadata.snapshots.len() as i64
        || parents.any(|parent| graph.get(parent).is_none())
}

/// The tables of a catalog whose history is too short for a filter, and whether `history = 'all'`
/// may help with each.
#[derive(Debug, Default)]
pub(crate) struct TruncatedTables(Mutex<Vec<(String, bool)>>);

impl TruncatedTables {
    /// One warning for the tables gathered since the last call.
    pub(crate) fn take_summary(&self) -> Option<String> {
        let mut tables = std::mem::take(&mut *self.0.lock());
        tables.sort();
        let named: Vec<&str> =
            tables.iter().take(TABLES_NAMED).map(|(name, _)| name.as_str()).collect();
        (!tables.is_empty()).then(|| {
            format!(
                "the time filter reaches before the known history of {} table(s): {}{}. all_tables.table_info \
                 says where each begins. Earlier versions existed, so the answer may be incomplete{}",
                tables.len(),
                named.join(", "),
                if tables.len() > named.len() { " and more" } else { "" },
                if tables.iter().any(|(_, may_help)| *may_help) { ALL_HISTORY_REMEDY } else { "" },
            )
        })
    }
}
