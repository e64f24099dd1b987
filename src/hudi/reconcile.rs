//! Matches Hudi's instants with Iceberg's snapshots, as the XTable generation that wrote them does.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::instants::{Instant, State, comparable, completed_action, writes_data};
use super::table::{Files, Timeline};
use super::xtable::{Generation, IcebergSide, Named, Recorded};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Recorded,
    Covered,
    Missing,
    Pending,
    RolledBack,
    Foreign,
}

impl Status {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Recorded => "recorded",
            Self::Covered => "covered",
            Self::Missing => "missing",
            Self::Pending => "pending",
            Self::RolledBack => "rolled_back",
            Self::Foreign => "foreign",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) requested: Option<String>,
    pub(crate) completion: Option<String>,
    pub(crate) action: Option<String>,
    pub(crate) hudi_state: Option<State>,
    pub(crate) state: Option<State>,
    pub(crate) status: Status,
    pub(crate) data_visible: Option<bool>,
    /// The snapshot's id and time.
    pub(crate) snapshot: Option<(i64, i64)>,
    pub(crate) notes: Vec<String>,
}

impl Row {
    fn new(status: Status, snapshot: Option<&Recorded>) -> Self {
        let named = snapshot.and_then(Recorded::sync).map(|sync| &sync.named);
        Self {
            requested: named.and_then(|named| named.requested.clone()),
            completion: named.and_then(|named| named.completion.clone()),
            action: named.and_then(|named| named.action.clone()),
            hudi_state: None,
            state: None,
            status,
            data_visible: None,
            snapshot: snapshot.map(|snapshot| (snapshot.id, snapshot.timestamp_ms)),
            notes: Vec::new(),
        }
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }
}

/// An instant of the active timeline, and what Iceberg says about it.
pub(super) struct Matched<'a> {
    pub(super) instant: &'a Instant,
    pub(super) snapshot: Option<&'a Recorded>,
    pub(super) status: Status,
}

impl Matched<'_> {
    /// Whether Iceberg's current snapshot has taken it in.
    pub(super) fn reached_iceberg(&self) -> bool {
        self.status == Status::Covered || self.snapshot.is_some_and(|snapshot| snapshot.is_ancestor)
    }
}

pub(crate) struct Reconciler<'a> {
    pub(super) iceberg: &'a IcebergSide,
    /// `None` if `.hoodie/` is absent.
    pub(super) timeline: Option<&'a Timeline>,
    pub(super) matched: Vec<Matched<'a>>,
    /// Snapshots that name an instant of which Hudi has no file.
    orphans: Vec<(&'a Recorded, &'a Named)>,
}

/// A savepoint has its commit's time, so it matches only a snapshot that names a savepoint.
fn names(named: &Named, instant: &Instant, generation: Generation) -> bool {
    match named.action.as_deref() {
        Some(action) if generation == Generation::Later => {
            action == completed_action(instant.action)
        }
        action => (action == Some("savepoint")) == (instant.action == "savepoint"),
    }
}

impl<'a> Reconciler<'a> {
    pub(crate) fn new(iceberg: &'a IcebergSide, timeline: Option<&'a Timeline>) -> Self {
        let instants = timeline.map_or(&[][..], |timeline| &timeline.instants);
        let mut by_time = HashMap::<(bool, String), Vec<usize>>::new();
        for (index, instant) in instants.iter().enumerate() {
            by_time.entry((true, comparable(&instant.requested))).or_default().push(index);
            let completion = instant.completion.as_ref().unwrap_or(&instant.requested);
            by_time.entry((false, comparable(completion))).or_default().push(index);
        }
        let mut matched: Vec<_> = instants
            .iter()
            .map(|instant| Matched { instant, snapshot: None, status: Status::Pending })
            .collect();
        let mut orphans = Vec::new();
        for (snapshot, sync) in
            iceberg.snapshots.iter().filter_map(|snapshot| Some((snapshot, snapshot.sync()?)))
        {
            let named = &sync.named;
            let time = named
                .requested
                .as_ref()
                .or(named.completion.as_ref())
                .map(|time| comparable(time))
                .unwrap_or_default();
            let mut candidates =
                by_time.get(&(named.requested.is_some(), time)).into_iter().flatten();
            match candidates.find(|&&index| names(named, &instants[index], sync.generation)) {
                None => orphans.push((snapshot, named)),
                Some(_) if !snapshot.is_ancestor && sync.generation == Generation::Later => {}
                // A sync may be repeated. The first ancestor is the one that brought the changes.
                Some(&index) if matched[index].snapshot.is_some_and(|first| first.is_ancestor) => {}
                Some(&index) => matched[index].snapshot = Some(snapshot),
            }
        }
        let mut reconciler = Self { iceberg, timeline, matched: Vec::new(), orphans };
        for entry in &mut matched {
            entry.status = match entry.snapshot {
                _ if entry.instant.state != State::Completed => Status::Pending,
                Some(_) => Status::Recorded,
                None if reconciler.is_covered(entry.instant) => Status::Covered,
                None => Status::Missing,
            };
        }
        reconciler.matched = matched;
        reconciler
    }

    pub(super) fn iceberg_decides(&self) -> bool {
        self.timeline.is_some_and(|timeline| timeline.config.iceberg_decides)
    }

    fn is_covered(&self, instant: &Instant) -> bool {
        if !self.iceberg_decides() {
            return self.iceberg.syncs().any(|sync| {
                let by_completion =
                    sync.generation == Generation::Early && writes_data(instant.action);
                sync.includes(
                    instant
                        .completion
                        .as_ref()
                        .filter(|_| by_completion)
                        .unwrap_or(&instant.requested),
                    &instant.requested,
                )
            });
        }
        // It must precede the oldest retained snapshot on both clocks: one that completed earlier
        // but was requested later never had a snapshot.
        let oldest = self
            .iceberg
            .snapshots
            .iter()
            .filter(|snapshot| snapshot.is_ancestor)
            .find_map(Recorded::sync);
        match (
            oldest.map(|sync| (&sync.named.requested, &sync.named.completion)),
            &instant.completion,
        ) {
            (Some((Some(requested), Some(completion))), Some(completed)) => {
                instant.requested <= *requested && completed < completion
            }
            _ => false,
        }
    }

    pub(super) fn completed(&self, actions: &'static [&str]) -> impl Iterator<Item = &Matched<'a>> {
        self.matched.iter().filter(|entry| {
            entry.instant.state == State::Completed && actions.contains(&entry.instant.action)
        })
    }

    /// The instant files that tell a rolled-back instant from an archived one.
    pub(crate) fn files_for_status(&self) -> BTreeSet<String> {
        self.completed(&["rollback", "restore"])
            .filter(|_| !self.orphans.is_empty())
            .map(|entry| entry.instant.file.clone())
            .collect()
    }

    /// In order of requested time; snapshots that name no instant come last.
    pub(crate) fn rows(&self, files: &Files) -> Vec<Row> {
        let mut rows: Vec<Row> =
            self.matched.iter().map(|entry| self.instant_row(entry, files)).collect();
        let mut seen = HashSet::new();
        // From the newest, so that of two snapshots for one instant the ancestor stands.
        let orphans =
            self.orphans.iter().rev().filter(|(_, named)| {
                seen.insert((&named.requested, &named.completion, &named.action))
            });
        rows.extend(orphans.map(|(snapshot, named)| self.orphan_row(snapshot, named, files)));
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

    fn instant_row(&self, entry: &Matched, files: &Files) -> Row {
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
            Status::Missing => self.explain_missing(instant, &mut row),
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
        self.judge_visibility(entry, files, &mut row);
        row
    }

    fn explain_missing(&self, instant: &Instant, row: &mut Row) {
        let finished = |instant: &Instant| {
            comparable(instant.completion.as_ref().unwrap_or(&instant.requested))
        };
        let is_newest = || {
            !self
                .matched
                .iter()
                .any(|other| other.reached_iceberg() && finished(other.instant) > finished(instant))
        };
        let unreadable = self
            .iceberg
            .snapshots
            .iter()
            .map(|snapshot| &snapshot.record)
            .chain([&self.iceberg.property]);
        row.note(match (self.iceberg_decides(), self.iceberg.generation()) {
            _ if self.iceberg.is_pinned && is_newest() => {
                "newer than the pinned metadata file: a later version may record it"
            }
            (true, Generation::Early) if instant.action == "savepoint" => {
                "this generation of XTable makes no snapshot for a savepoint"
            }
            (true, _) => "Hudi completed it and Iceberg did not, so it counts as inflight",
            (false, _) => "not synced yet",
        });
        if unreadable.flatten().any(Result::is_err) {
            row.note("an unreadable XTABLE_METADATA may record it");
        }
    }

    fn orphan_row(&self, snapshot: &Recorded, named: &Named, files: &Files) -> Row {
        let mut row = Row::new(Status::Recorded, Some(snapshot));
        let time = named.requested.as_deref().or(named.completion.as_deref()).unwrap_or_default();
        let changes_data = named.action.as_deref().is_none_or(writes_data);
        let undoes = |entry: &&Matched| {
            files.of(entry.instant).is_some_and(|contents| {
                contents.rolled_back.iter().any(|victim| comparable(victim) == comparable(time))
            })
        };
        let undone_by =
            self.completed(&["rollback", "restore"]).filter(|_| changes_data).find(undoes);
        if let Some(entry) = undone_by {
            row.status = Status::RolledBack;
            row.note(format!("undone by the {} {}", entry.instant.action, entry.instant.requested));
            row.data_visible = Some(snapshot.is_ancestor && !self.undo_reached_readers(entry));
        } else if named.action.as_deref().is_some_and(writes_data)
            && self.is_too_new_for_the_archive(time)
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

    /// Commits are archived oldest first, passing over only those with a savepoint.
    fn is_too_new_for_the_archive(&self, time: &str) -> bool {
        let saved: HashSet<_> =
            self.completed(&["savepoint"]).map(|entry| &entry.instant.requested).collect();
        let mut commits = self
            .completed(&["commit", "deltacommit", "replacecommit"])
            .filter(|entry| !saved.contains(&entry.instant.requested));
        commits.any(|entry| {
            comparable(entry.instant.completion.as_ref().unwrap_or(&entry.instant.requested))
                < comparable(time)
        })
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
