//! Turns matched instants and snapshots into rows, with the notes that explain them.

use std::collections::HashSet;

use super::instants::{Instant, State, comparable, writes_data};
use super::lookups::Lookups;
use super::reconcile::{Matched, Reconciler};
use super::row::{Row, Status};
use super::table::Files;
use super::xtable::{Generation, Named, Recorded};

impl Reconciler<'_> {
    /// In order of requested time; snapshots that name no instant come last.
    pub(crate) fn rows(&self, files: &Files) -> Vec<Row> {
        let known = &Lookups::new(self, files);
        let mut rows: Vec<Row> =
            self.matched.iter().map(|entry| self.instant_row(entry, known)).collect();
        let mut seen = HashSet::new();
        // From the newest, so that of two snapshots for one instant the ancestor stands.
        let orphans =
            self.orphans.iter().rev().filter(|(_, named)| {
                seen.insert((&named.requested, &named.completion, &named.action))
            });
        rows.extend(orphans.map(|(snapshot, named)| self.orphan_row(snapshot, named, known)));
        if let (None, Some(Ok(sync)), true) =
            (self.timeline, &self.iceberg.property, rows.is_empty())
        {
            let mut row = Row {
                requested: sync.named.requested.clone(),
                state: Some(State::Completed),
                ..Row::new(Status::Covered, None)
            };
            row.note("there is no .hoodie/ folder, and only a table property records this, the last instant synced");
            rows.push(row);
        }
        rows.sort_by_key(|row| {
            (
                row.requested.clone().or(row.completion.clone()),
                row.action.as_deref() == Some("savepoint"),
            )
        });
        let snapshots = self.iceberg.snapshots.iter();
        let marked = snapshots.clone().filter(|snapshot| snapshot.record.is_some());
        let first_marked_ms = marked.map(|snapshot| snapshot.timestamp_ms).min();
        rows.extend(snapshots.filter_map(|snapshot| self.foreign_row(snapshot, first_marked_ms)));
        rows
    }

    fn instant_row(&self, entry: &Matched, known: &Lookups) -> Row {
        let Matched { instant, snapshot, status } = *entry;
        let mut row = Row::new(status, snapshot);
        row.requested = Some(instant.requested.clone());
        row.completion = instant.completion.clone().or(row.completion);
        row.action = Some(instant.action.to_owned());
        row.hudi_state = Some(instant.state);
        row.state = Some(if status == Status::Missing && self.iceberg_decides() {
            State::Inflight
        } else {
            instant.state
        });
        if let Some(plan) = instant.planned_as.filter(|plan| *plan != instant.action) {
            row.note(format!("completes a {plan}"));
        }
        match instant.action {
            "savepoint" => row.note("a savepoint keeps the commit with the same time from cleaning and archival"),
            "restore" if self.iceberg_decides() => row.note("the ICEBERG format does not support restore: a writer without the plug-in made this"),
            "restore" => row.note("a restore rolls back every commit after a savepoint"),
            _ => {}
        }
        match status {
            Status::Missing => self.explain_missing(instant, known, &mut row),
            Status::Pending if snapshot.is_some() => {
                row.note("a snapshot names it, and Hudi may be rolling it back")
            }
            Status::Covered
                if self.iceberg_decides() && self.iceberg.generation() == Generation::Early =>
            {
                row.note(
                    "its snapshot has expired, so this generation of XTable takes it for inflight",
                );
            }
            _ => {}
        }
        self.judge_visibility(entry, known, &mut row);
        row
    }

    fn explain_missing(&self, instant: &Instant, known: &Lookups, row: &mut Row) {
        row.note(match (self.iceberg_decides(), self.iceberg.generation()) {
            _ if self.iceberg.is_pinned && known.newest_synced <= Some(instant.finished()) => {
                "newer than the pinned metadata file: a later version may record it"
            }
            (true, Generation::Early) if instant.action == "savepoint" => {
                "this generation of XTable makes no snapshot for a savepoint"
            }
            (true, _) => "Hudi completed it and Iceberg did not, so it counts as inflight",
            (false, _) => "not synced yet",
        });
        if known.has_unreadable_record {
            row.note("an unreadable XTABLE_METADATA may record it");
        }
    }

    fn orphan_row(&self, snapshot: &Recorded, named: &Named, known: &Lookups) -> Row {
        let mut row = Row::new(Status::Recorded, Some(snapshot));
        let time = named.requested.as_deref().or(named.completion.as_deref()).unwrap_or_default();
        let changes_data = named.action.as_deref().is_none_or(writes_data);
        let undone_by = known.undone_by.get(&comparable(time)).filter(|_| changes_data);
        if let Some(entry) = undone_by {
            row.status = Status::RolledBack;
            row.note(format!("undone by the {} {}", entry.instant.action, entry.instant.requested));
            row.data_visible = Some(snapshot.is_ancestor && !self.undo_reached_readers(entry));
        } else if named.action.as_deref().is_some_and(writes_data)
            && known.oldest_active_commit.as_ref().is_some_and(|oldest| *oldest < comparable(time))
        {
            row.status = Status::RolledBack;
            row.note("Hudi has older commits and not this one, and its rollback is not in the active timeline");
        } else {
            row.state = Some(State::Completed);
            row.note(if self.timeline.is_some() {
                "archived in Hudi"
            } else {
                "there is no .hoodie/ folder: only the snapshot records this"
            });
            self.judge_unread(snapshot, named, &mut row);
        }
        row
    }

    /// `first_marked_ms` is the time of the oldest snapshot that has `XTABLE_METADATA`.
    fn foreign_row(&self, snapshot: &Recorded, first_marked_ms: Option<i64>) -> Option<Row> {
        let mut row = Row {
            data_visible: Some(snapshot.is_ancestor),
            ..Row::new(Status::Foreign, Some(snapshot))
        };
        match &snapshot.record {
            Some(Ok(_)) => return None,
            Some(Err(cause)) => row.note(format!("its XTABLE_METADATA cannot be read: {cause}")),
            None if self.iceberg_decides() => {
                row.note("another writer made this snapshot, and a Hudi writer fails on it")
            }
            // Before 0.3.0, XTable marked none of its snapshots.
            None if self.iceberg.property.is_some() && first_marked_ms.is_none() => return None,
            None if first_marked_ms.is_none_or(|first| first > snapshot.timestamp_ms) => {
                row.note("made by another writer, or by XTable before 0.3.0")
            }
            None => row.note("another writer made this snapshot"),
        }
        Some(row)
    }
}
