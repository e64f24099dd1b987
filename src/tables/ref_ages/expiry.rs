//! What Iceberg's snapshot expiry would keep for each ref, were it run now with the table's own settings.

use std::collections::HashSet;

use crate::error::{Error, Result};
use crate::metadata::{
    MAX_TIME_MS, Metadata, Ref, RefKind, Snapshot, SnapshotGraph, property_in_effect,
};

#[derive(Debug, Default)]
pub(super) struct Pinned {
    pub(super) count: i64,
    pub(super) oldest_ms: Option<i64>,
}

pub(super) struct Expiry<'a> {
    metadata: &'a Metadata,
    graph: SnapshotGraph<'a>,
    now_ms: i64,
}

impl<'a> Expiry<'a> {
    pub(super) fn new(metadata: &'a Metadata, now_ms: i64) -> Self {
        Self { metadata, graph: metadata.snapshot_graph(), now_ms }
    }

    /// The ref's own setting, else the table's, else the default.
    fn setting(&self, own: Option<i64>, name: &str) -> Result<i64> {
        let key = format!("history.expire.{name}");
        let text = property_in_effect(self.metadata.property(&key), &key).unwrap_or_default();
        own.or(text.trim().parse().ok()).ok_or_else(|| {
            Error::invalid(format!("its property {key} is {text:?}, not a number, so expiry itself would fail; correct it, or leave out the columns about expiry"))
        })
    }

    pub(super) fn committed_ms(&self, reference: &Ref) -> Option<i64> {
        Some(self.graph.get(reference.snapshot_id)?.timestamp_ms)
    }

    pub(super) fn expires_ms(&self, name: &str, reference: &Ref) -> Result<Option<i64>> {
        if name == "main" {
            return Ok(None);
        }
        let max_age_ms = self.setting(reference.max_ref_age_ms, "max-ref-age-ms")?;
        Ok(self
            .committed_ms(reference)
            .and_then(|committed| committed.checked_add(max_age_ms))
            .filter(|at| *at <= MAX_TIME_MS))
    }

    fn kept(&self, name: &str, reference: &Ref) -> Result<Vec<&'a Snapshot>> {
        if self.expires_ms(name, reference)?.is_some_and(|at| at < self.now_ms) {
            return Ok(Vec::new());
        }
        let ancestors = self.graph.ancestors(Some(reference.snapshot_id));
        if reference.kind == RefKind::Tag {
            return Ok(ancestors.take(1).collect());
        }
        let at_least = self
            .setting(reference.min_snapshots_to_keep.map(i64::from), "min-snapshots-to-keep")?
            .max(1);
        let cutoff_ms = self
            .now_ms
            .saturating_sub(self.setting(reference.max_snapshot_age_ms, "max-snapshot-age-ms")?);
        let kept = ancestors.zip(0..).take_while(|(snapshot, count)| {
            *count < at_least || snapshot.timestamp_ms >= cutoff_ms
        });
        Ok(kept.map(|(snapshot, _)| snapshot).collect())
    }

    pub(super) fn kept_for_main(&self) -> Result<HashSet<i64>> {
        let kept =
            self.metadata.refs().get("main").map(|main| self.kept("main", main)).transpose()?;
        Ok(kept.into_iter().flatten().map(|snapshot| snapshot.id).collect())
    }

    pub(super) fn pinned(
        &self,
        name: &str,
        reference: &Ref,
        kept_for_main: &HashSet<i64>,
    ) -> Result<Pinned> {
        let mut own = self.kept(name, reference)?;
        own.retain(|snapshot| !kept_for_main.contains(&snapshot.id));
        Ok(Pinned {
            count: own.len() as i64,
            oldest_ms: own.iter().map(|snapshot| snapshot.timestamp_ms).min(),
        })
    }
}
