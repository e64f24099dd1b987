//! Lists a table's versions: the current file's log and, with `iceberg.history = 'all'`, the logs
//! behind it. It follows logs only, for a folder also holds the files of failed commits.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::StreamExt;

use super::cache::Outcome;
use super::fetch::{AHEAD_BYTES, Fetcher};
use super::pin::Current;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{LogEntry, Metadata};
use crate::storage::file_name;

const MAX_VERSIONS: usize = 1_000_000;
/// Writers' clocks differ, so a walk ends only this far before a query's lower time bound.
pub(super) const CLOCK_SKEW_MS: i64 = 3_600_000;

#[derive(Debug, Clone)]
pub(crate) struct Version {
    /// 0 for the current version, -1 for the one before.
    pub(crate) position: i64,
    pub(crate) timestamp_ms: i64,
    pub(crate) file: Arc<str>,
    /// The next version's time.
    pub(crate) valid_until_ms: Option<i64>,
}

/// The oldest versions that a query can keep.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Horizon {
    pub(crate) timestamp_ms: Option<i64>,
    pub(crate) position: Option<i64>,
}

/// The versions found so far, and how to find more.
#[derive(Debug)]
pub(super) struct Walk {
    /// Newest first, so that a version's index is its position negated.
    pub(super) versions: Vec<Version>,
    /// The versions from this index on came in the last log, and may lead further.
    frontier: usize,
    /// The latest time in the whole of that log, which may overlap the one before it.
    latest_in_log_ms: i64,
}

/// A file's own log, without an entry for itself, which ClickHouse writes.
pub(super) fn predecessors<'a>(
    metadata: &'a Metadata,
    file: &'a str,
) -> impl DoubleEndedIterator<Item = &'a LogEntry> {
    let is_itself = move |entry: &LogEntry| {
        file_name(&entry.file) == file_name(file) && entry.timestamp_ms == metadata.last_updated_ms
    };
    metadata.metadata_log.iter().filter(move |entry| !is_itself(entry))
}

fn latest_in_log(metadata: &Metadata) -> i64 {
    metadata.metadata_log.iter().map(|entry| entry.timestamp_ms).max().unwrap_or(i64::MIN)
}

impl Walk {
    pub(super) fn start(current: &Current) -> Result<Self> {
        let file: Arc<str> = current.target.file.location.to_string().into();
        let newest = Version {
            position: 0,
            timestamp_ms: current.metadata.last_updated_ms,
            file: Arc::clone(&file),
            valid_until_ms: None,
        };
        let mut walk = Self {
            versions: vec![newest],
            frontier: 1,
            latest_in_log_ms: latest_in_log(&current.metadata),
        };
        walk.extend(predecessors(&current.metadata, &file).rev())
            .map_err(|error| current.target.file.blame(error))?;
        Ok(walk)
    }

    fn extend<'a>(&mut self, newest_first: impl Iterator<Item = &'a LogEntry>) -> Result<()> {
        for entry in newest_first {
            if self.versions.len() == MAX_VERSIONS {
                let problem = format!(
                    "its history is longer than the limit of {MAX_VERSIONS} versions; with iceberg.history = 'all', give `timestamp` a lower bound"
                );
                return Err(Error::new(ErrorKind::Limit, problem));
            }
            self.versions.push(Version {
                position: -(self.versions.len() as i64),
                timestamp_ms: entry.timestamp_ms,
                file: Arc::clone(&entry.file),
                valid_until_ms: self.versions.last().map(|next| next.timestamp_ms),
            });
        }
        Ok(())
    }

    /// Follows logs until none leads further, or one lies wholly beyond `horizon`. `found` sees the
    /// versions of each log, once the request for the next log is on its way.
    pub(super) async fn follow(
        &mut self,
        links: &Arc<Fetcher>,
        horizon: Horizon,
        mut found: impl FnMut(&[Version]),
    ) -> Result<()> {
        let identity = |file: &str, timestamp_ms: i64| (file_name(file).to_owned(), timestamp_ms);
        let mut seen: HashSet<_> = self
            .versions
            .iter()
            .map(|version| identity(&version.file, version.timestamp_ms))
            .collect();
        loop {
            let last_log = &self.versions[self.frontier..];
            let beyond_time =
                |bound: i64| self.latest_in_log_ms < bound.saturating_sub(CLOCK_SKEW_MS);
            let beyond_position =
                |bound: i64| last_log.iter().all(|version| version.position < bound);
            if last_log.is_empty()
                || horizon.timestamp_ms.is_some_and(beyond_time)
                || horizon.position.is_some_and(beyond_position)
            {
                return Ok(());
            }
            let link = SpawnedTask::spawn(oldest_readable(Arc::clone(links), last_log.to_vec()));
            tokio::task::yield_now().await;
            found(last_log);
            let link = link.await??;

            let listed = self.versions.len();
            if let Some((version, metadata)) = &link {
                // What precedes everything known is new. A log that leads back to itself has none.
                let is_new =
                    |entry: &&LogEntry| seen.insert(identity(&entry.file, entry.timestamp_ms));
                let older: Vec<_> =
                    predecessors(metadata, &version.file).take_while(is_new).collect();
                self.extend(older.into_iter().rev())?;
                self.latest_in_log_ms = latest_in_log(metadata);
            }
            self.frontier = listed;
        }
    }
}

async fn oldest_readable(
    links: Arc<Fetcher>,
    mut newest_first: Vec<Version>,
) -> Result<Option<(Version, Arc<Metadata>)>> {
    // The oldest is nearly always there. If it is not, many others are likely gone too.
    let mut width = 1;
    while !newest_first.is_empty() {
        let batch = newest_first.split_off(newest_first.len().saturating_sub(width));
        let allowance = AHEAD_BYTES / width;
        let fetch = |version: Version| {
            let links = Arc::clone(&links);
            SpawnedTask::spawn(
                async move { (links.fetch_ahead(&version, allowance).await, version) },
            )
        };
        let mut fetched = futures::stream::iter(batch.into_iter().rev()).map(fetch).buffered(width);
        while let Some(outcome) = fetched.next().await {
            let (outcome, version) = outcome?;
            let outcome = match outcome? {
                Some(outcome) => outcome,
                None => links.fetch(&version).await?,
            };
            if let Outcome::Found(metadata) = outcome {
                return Ok(Some((version, metadata)));
            }
        }
        width = (width * 8).min(128);
    }
    Ok(None)
}
