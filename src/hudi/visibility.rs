//! Whether Iceberg readers see an instant's changes.

use std::collections::BTreeSet;

use super::instants::{Instant, writes_data};
use super::lookups::{Lookups, REWRITES};
use super::reconcile::{Matched, Reconciler};
use super::row::Row;
use super::xtable::{Generation, Named, Recorded};

impl<'a> Reconciler<'a> {
    /// The instant files that say which changes lie in log files, and which were compacted since.
    pub(crate) fn files_for_visibility(&self) -> BTreeSet<String> {
        let logging: Vec<&Matched> =
            self.completed(&["deltacommit"]).filter(|entry| may_hide_logs(entry)).collect();
        let rewrites = logging
            .first()
            .into_iter()
            .flat_map(|oldest| self.rewrites_after(&oldest.instant.requested));
        logging.iter().copied().chain(rewrites).map(|entry| entry.instant.file.clone()).collect()
    }

    fn rewrites_after(&self, time: &str) -> impl Iterator<Item = &Matched<'a>> {
        self.completed(REWRITES)
            .filter(move |entry| entry.reached_iceberg() && entry.instant.requested.as_str() > time)
    }

    /// The early generation's rollback leaves the files in Iceberg.
    pub(super) fn undo_reached_readers(&self, undo: &Matched) -> bool {
        undo.reached_iceberg()
            && !(self.iceberg_decides() && self.iceberg.generation() == Generation::Early)
    }

    pub(super) fn judge_visibility(&self, entry: &Matched, known: &Lookups, row: &mut Row) {
        match entry.instant.action {
            "restore" => row.data_visible = Some(self.undo_reached_readers(entry)),
            // A rollback changes what readers see only if they saw its victim.
            "rollback" if undoes_a_snapshot(entry.instant, known) => {
                row.data_visible = Some(self.undo_reached_readers(entry))
            }
            "deltacommit" if may_hide_logs(entry) => self.judge_logs(entry.instant, known, row),
            action if writes_data(action) => row.data_visible = Some(entry.reached_iceberg()),
            _ => {}
        }
        if entry.snapshot.is_some_and(|snapshot| !snapshot.is_ancestor) {
            row.note(NOT_AN_ANCESTOR);
        }
    }

    fn judge_logs(&self, instant: &Instant, known: &Lookups, row: &mut Row) {
        let Some(contents) = known.files.of(instant) else { return row.note(UNREAD) };
        // A compaction takes in the logs that were complete when it was planned.
        let completed = instant.completion.as_ref().unwrap_or(&instant.requested);
        let is_hidden = |group: &&String| {
            known.last_rewrite.get(group).is_none_or(|planned| *planned <= completed)
        };
        let hidden = contents.logged.iter().filter(is_hidden).count();
        row.data_visible = Some(hidden == 0);
        if hidden > 0 {
            row.note(format!("its changes to {hidden} file group(s) lie in log files, which Iceberg readers do not see until compaction"));
        } else if !contents.logged.is_empty() {
            row.note("its log files have been compacted");
        }
    }

    /// For an instant that only a snapshot tells of.
    pub(super) fn judge_unread(&self, snapshot: &Recorded, named: &Named, row: &mut Row) {
        let may_have_logs = self.timeline.is_none_or(|timeline| timeline.config.merge_on_read)
            && !snapshot.adds_deletes;
        match named.action.as_deref() {
            Some(action) if !writes_data(action) => {}
            _ if !snapshot.is_ancestor => {
                row.data_visible = Some(false);
                row.note(NOT_AN_ANCESTOR);
            }
            Some("deltacommit") | None if may_have_logs => row.note(UNREAD),
            _ => row.data_visible = Some(true),
        }
    }
}

const NOT_AN_ANCESTOR: &str = "its snapshot is not an ancestor of the current one";
const UNREAD: &str = "without its file, it is unknown whether its changes lie in log files";

/// Some XTable revisions publish a log file's changes as deletion vectors.
fn may_hide_logs(entry: &Matched) -> bool {
    entry.reached_iceberg() && !entry.snapshot.is_some_and(|snapshot| snapshot.adds_deletes)
}

fn undoes_a_snapshot(rollback: &Instant, known: &Lookups) -> bool {
    let mut victims =
        known.files.of(rollback).into_iter().flat_map(|contents| &contents.rolled_back);
    victims.any(|time| known.in_snapshots.contains(time))
}
