//! What a snapshot's summary says of its writer and of its changes.

use std::sync::Arc;

use crate::metadata::{Fault, Snapshot, TextMap};

/// Keys that only one engine writes, for summaries that have no `engine-name`. Athena writes Trino's.
const ENGINES: [(&str, &str); 6] = [
    ("spark.app.id", "spark"),
    ("trino_query_id", "trino"),
    ("presto_query_id", "presto"),
    ("flink.job-id", "flink"),
    ("kafka.connect.commit-id", "kafka-connect"),
    ("XTABLE_METADATA", "xtable"),
];
const JOBS: [&str; 6] = [
    "spark.app.id",
    "trino_query_id",
    "presto_query_id",
    "flink.job-id",
    "kafka.connect.commit-id",
    "app-id",
];

#[derive(Debug, Default)]
pub(super) struct Summary {
    pub(super) operation: Option<String>,
    /// Without `operation`.
    pub(super) entries: Option<Arc<TextMap>>,
}

impl Summary {
    pub(super) fn of(snapshot: &Snapshot) -> Result<Self, Fault> {
        let mut entries = snapshot.summary()?;
        Ok(Self {
            operation: entries.as_mut().map(Snapshot::take_operation),
            entries: entries.map(Arc::new),
        })
    }

    fn keys(&self) -> impl Iterator<Item = &String> {
        self.entries.iter().flat_map(|entries| entries.keys())
    }

    pub(super) fn text(&self, key: &str) -> Option<String> {
        self.entries.as_ref()?.get(key)?.clone()
    }

    pub(super) fn engine(&self) -> Option<String> {
        let by_key = || {
            ENGINES
                .iter()
                .find(|(key, _)| self.text(key).is_some())
                .map(|(_, engine)| (*engine).into())
        };
        self.text("engine-name").map(|name| name.to_lowercase()).or_else(by_key)
    }

    /// Engines put their own name in front, as in `trino_user`.
    pub(super) fn user_name(&self) -> Option<String> {
        self.keys()
            .filter(|key| key.rsplit(['_', '.', '-']).next() == Some("user"))
            .find_map(|key| self.text(key))
    }

    pub(super) fn job_id(&self) -> Option<String> {
        JOBS.iter().find_map(|key| self.text(key))
    }

    pub(super) fn total(&self, key: &str) -> Option<i64> {
        self.text(key)?.trim().parse().ok()
    }

    /// A writer that keeps totals leaves out the changes that are 0.
    pub(super) fn change(&self, key: &str) -> Option<i64> {
        match self.text(key) {
            Some(_) => self.total(key),
            None => self.keys().any(|key| key.starts_with("total-")).then_some(0),
        }
    }

    /// As [`change`](Self::change), for the size of the `files` changed. Old writers kept no sizes.
    pub(super) fn change_in_bytes(&self, key: &str, files: &str) -> Option<i64> {
        self.change(key).filter(|_| self.text(key).is_some() || self.change(files) == Some(0))
    }

    /// The total that the writer started from.
    pub(super) fn records_before(&self) -> Option<i64> {
        let (added, deleted) = (self.change("added-records")?, self.change("deleted-records")?);
        self.total("total-records")?
            .checked_sub(added)?
            .checked_add(deleted)
            .filter(|before| *before >= 0)
    }
}
