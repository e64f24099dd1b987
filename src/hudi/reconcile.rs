//! Matches Hudi's instants with Iceberg's snapshots, as the XTable generation that wrote them does.

use std::collections::{BTreeSet, HashMap};

use super::coverage::Coverage;
use super::instants::{Instant, State, comparable, completed_action};
use super::row::Status;
use super::table::Timeline;
use super::xtable::{Generation, IcebergSide, Named, Recorded};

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
    pub(super) orphans: Vec<(&'a Recorded, &'a Named)>,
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
        let coverage = Coverage::new(iceberg, reconciler.iceberg_decides());
        for entry in &mut matched {
            entry.status = match entry.snapshot {
                _ if entry.instant.state != State::Completed => Status::Pending,
                Some(_) => Status::Recorded,
                None if coverage.covers(entry.instant) => Status::Covered,
                None => Status::Missing,
            };
        }
        reconciler.matched = matched;
        reconciler
    }

    pub(super) fn iceberg_decides(&self) -> bool {
        self.timeline.is_some_and(|timeline| timeline.config.iceberg_decides)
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
}
