//! What a row needs to know about the whole timeline. It is worked out once, so that the time to make
//! all rows grows only with their number.

use std::collections::{HashMap, HashSet};

use super::instants::comparable;
use super::reconcile::{Matched, Reconciler};
use super::table::Files;

/// The actions that can fold log files into base files.
pub(super) const REWRITES: &[&str] = &["commit", "replacecommit"];

pub(super) struct Lookups<'a> {
    pub(super) files: &'a Files,
    /// When the last instant finished that has reached Iceberg.
    pub(super) newest_synced: Option<String>,
    pub(super) has_unreadable_record: bool,
    /// The first rollback or restore that undid each requested time.
    pub(super) undone_by: HashMap<String, &'a Matched<'a>>,
    /// Commits are archived oldest first, passing over only those with a savepoint. So none that
    /// finished after this one has been archived.
    pub(super) oldest_active_commit: Option<String>,
    /// The requested times that snapshots name.
    pub(super) in_snapshots: HashSet<&'a String>,
    /// For each file group, when its last rewrite was requested that has reached Iceberg.
    pub(super) last_rewrite: HashMap<&'a String, &'a String>,
}

impl<'a> Lookups<'a> {
    pub(super) fn new(all: &'a Reconciler<'a>, files: &'a Files) -> Self {
        let snapshots = &all.iceberg.snapshots;
        let records =
            snapshots.iter().map(|snapshot| &snapshot.record).chain([&all.iceberg.property]);
        let synced = all.matched.iter().filter(|entry| entry.reached_iceberg());
        let saved: HashSet<_> =
            all.completed(&["savepoint"]).map(|entry| &entry.instant.requested).collect();
        let unsaved = all
            .completed(&["commit", "deltacommit", "replacecommit"])
            .filter(|entry| !saved.contains(&entry.instant.requested));

        let mut undone_by = HashMap::new();
        for entry in all.completed(&["rollback", "restore"]) {
            for victim in files.of(entry.instant).iter().flat_map(|contents| &contents.rolled_back)
            {
                undone_by.entry(comparable(victim)).or_insert(entry);
            }
        }
        // Instants are in order of requested time, so the last one stands.
        let mut last_rewrite = HashMap::new();
        for entry in all.completed(REWRITES).filter(|entry| entry.reached_iceberg()) {
            let groups =
                files.of(entry.instant).into_iter().flat_map(|contents| &contents.rewritten);
            last_rewrite.extend(groups.map(|group| (group, &entry.instant.requested)));
        }
        Self {
            files,
            newest_synced: synced.map(|entry| entry.instant.finished()).max(),
            has_unreadable_record: records.flatten().any(Result::is_err),
            undone_by,
            oldest_active_commit: unsaved.map(|entry| entry.instant.finished()).min(),
            in_snapshots: snapshots
                .iter()
                .filter_map(|snapshot| snapshot.sync()?.named.requested.as_ref())
                .collect(),
            last_rewrite,
        }
    }
}
