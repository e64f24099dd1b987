//! Fetches old versions: finds each one's file, and checks that it is the one that the log means.

use std::sync::Arc;

use parking_lot::Mutex;

use super::cache::{Key, Outcome};
use super::engine::Context;
use super::names::Name;
use super::pin::{Current, Pin};
use super::reach::Reach;
use super::read::Reader;
use super::{Metrics, Version};
use crate::error::{ErrorKind, Result};
use crate::metadata::Fields;
use crate::storage::{Object, file_name};

/// The most that the allowances of one scan's reads add up to.
pub(super) const AHEAD_BYTES: usize = 256 << 20;

/// Fetches one set of fields from any version of a pinned table.
#[derive(Debug)]
pub(super) struct Fetcher {
    pin: Arc<Pin>,
    current: Arc<Current>,
    metrics: Metrics,
    /// What the caller needs, and what is read so that other scans are served too.
    needed: Fields,
    wanted: Fields,
    reach: Mutex<Reach>,
    folder: Arc<str>,
    table_uuid: Option<Arc<str>>,
}

impl Fetcher {
    pub(super) fn new(
        pin: &Arc<Pin>,
        current: &Arc<Current>,
        needed: Fields,
        metrics: &Metrics,
    ) -> Arc<Self> {
        let table_uuid =
            current.metadata.table_uuid.as_deref().map(|uuid| uuid.to_ascii_lowercase().into());
        let mut needed = needed | Fields::LAST_UPDATED;
        needed.set(Fields::TABLE_UUID, table_uuid.is_some());
        let wanted = (needed | pin.plan.shared) - (Fields::TABLE_UUID - needed);
        let reach = match current.stamp {
            Some(_) => Reach::like(&current.metadata, current.plain_size, wanted),
            // A catalog's reply need not have its file's layout.
            None => Reach::unknown(wanted),
        };
        Arc::new(Self {
            pin: Arc::clone(pin),
            current: Arc::clone(current),
            metrics: metrics.clone(),
            needed,
            wanted,
            reach: Mutex::new(reach),
            folder: current.target.file.location.parent().canonical().into(),
            table_uuid,
        })
    }

    pub(super) fn context(&self) -> &Context {
        &self.pin.context
    }

    /// The folder in which the current file lies.
    pub(super) fn folder(&self) -> Object {
        let current = &self.current.target.file;
        current.at(current.location.parent())
    }

    /// The time of a version that no log names, or `None` if its file is not this table's.
    pub(super) async fn time_of_unlogged(&self, file: &str) -> Result<Option<i64>> {
        let (context, metrics) = (self.context(), &self.metrics);
        let reader = Reader {
            context,
            metrics,
            wanted: self.wanted,
            prove_end: false,
            allowance: usize::MAX,
        };
        let outcome = self.try_file(&self.folder().join(file_name(file)), None, reader).await;
        Ok(match self.unless_damaged(outcome)? {
            Outcome::Found(metadata) => Some(metadata.last_updated_ms),
            Outcome::Missing(_) => None,
        })
    }

    /// Under `iceberg.unreadable_files = 'null'`, takes a damaged old version for a missing one.
    fn unless_damaged(&self, outcome: Result<Outcome>) -> Result<Outcome> {
        match outcome {
            Err(error) if error.kind() != ErrorKind::Invalid || error.is_failure_of_query() => {
                Err(error)
            }
            Err(error) if self.context().options.skip_unreadable => {
                self.context().warn(format!("a damaged version counts as missing: {error}"));
                Ok(Outcome::Missing("cannot be read"))
            }
            Err(error) => {
                let message =
                    format!("{error}. SET iceberg.unreadable_files = 'null' goes on without it");
                Err(error.reworded(message))
            }
            found => found,
        }
    }

    /// A first guess at one version's weight in memory.
    pub(super) fn expected_weight(&self) -> usize {
        if self.wanted.intersects(Fields::BULK) {
            // The current file may be small only because snapshots have just been expired.
            return self.current.stamp.as_ref().map_or(0, |stamp| stamp.size as usize).max(4 << 20);
        }
        let spans =
            self.current.metadata.spans.iter().filter(|(field, _)| self.wanted.contains(*field));
        spans.map(|(_, span)| 2 * (span.end - span.start) as usize).sum()
    }

    pub(super) async fn fetch(&self, version: &Version) -> Result<Outcome> {
        self.fetch_within(version, usize::MAX).await
    }

    /// Fetches one of many versions at once. `None` says that it outgrew its `allowance`, or met
    /// another limit, and must be fetched alone to tell whether it can be.
    pub(super) async fn fetch_ahead(
        &self,
        version: &Version,
        allowance: usize,
    ) -> Result<Option<Outcome>> {
        match self.fetch_within(version, allowance).await {
            Err(error) if error.kind() == ErrorKind::Limit => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Each read's share of what may be read ahead, when as many run as ever do.
    pub(super) fn least_allowance(&self) -> usize {
        AHEAD_BYTES / (2 * self.pin.context.options.concurrency)
    }

    async fn fetch_within(&self, version: &Version, allowance: usize) -> Result<Outcome> {
        if version.position == 0 {
            return Ok(Outcome::Found(Arc::clone(
                &self.pin.current(self.needed, &self.metrics).await?.metadata,
            )));
        }
        self.unless_damaged(self.fetch_old(version, allowance).await)
    }

    async fn fetch_old(&self, version: &Version, allowance: usize) -> Result<Outcome> {
        let context = &self.pin.context;
        let key = Key {
            store: self.current.target.file.access.id.clone(),
            folder: Arc::clone(&self.folder),
            table_uuid: self.table_uuid.clone(),
            file: Arc::clone(&version.file),
            timestamp_ms: version.timestamp_ms,
        };
        let outcome = if self.pin.plan.scans > 1 || context.options.all_history {
            let turn = Arc::clone(self.pin.turns.lock().entry(version.position).or_default());
            let _turn = turn.lock().await;
            match context.fetched.get(&key).filter(|known| known.fields().contains(self.needed)) {
                Some(known) => known,
                None => self
                    .cached_or_read(&key, version, allowance)
                    .await
                    .inspect(|outcome| context.fetched.put(&key, outcome))?,
            }
        } else {
            self.cached_or_read(&key, version, allowance).await?
        };
        if let Outcome::Found(metadata) = &outcome {
            let mut checked = metadata.check(self.needed);
            if context.options.skip_unreadable {
                // Damage that showed only as rows are made could no longer become a gap.
                checked = checked.and_then(|()| metadata.check_deeply(self.needed));
            }
            checked.map_err(|fault| self.beside(version).blame(fault.into()))?;
            self.pin.warn_of_early_times(metadata, self.needed);
        }
        Ok(outcome)
    }

    async fn cached_or_read(
        &self,
        key: &Key,
        version: &Version,
        allowance: usize,
    ) -> Result<Outcome> {
        let context = &self.pin.context;
        let mut wanted = self.wanted;
        if let Some(known) = context.engine.cache.get(key).filter(|_| !context.options.verify) {
            if known.fields().contains(self.needed) {
                self.metrics.cache_hits.add(1);
                return Ok(known);
            }
            // Two queries that take turns would otherwise evict each other's fields for ever.
            wanted |= known.fields() - Fields::BULK;
        }
        let reader =
            Reader { context, metrics: &self.metrics, wanted, prove_end: false, allowance };
        let outcome = self.find(version, reader).await?;
        if matches!(&outcome, Outcome::Found(metadata) if metadata.check(self.needed).is_ok()) {
            context.engine.cache.put(key, &outcome);
        }
        Ok(outcome)
    }

    fn beside(&self, version: &Version) -> Object {
        self.folder().join(file_name(&version.file))
    }

    async fn find(&self, version: &Version, reader: Reader<'_>) -> Result<Outcome> {
        let (beside, time) = (self.beside(version), Some(version.timestamp_ms));
        let first = match !file_name(&version.file).is_empty() && beside.is_addressable() {
            true => self.try_file(&beside, time, reader).await?,
            false => Outcome::Missing(NOT_FOUND),
        };
        if let Outcome::Missing(reason) = first
            && let Some(recorded) = self.pin.open_recorded(&version.file, &self.metrics).await?
            && recorded.location.canonical() != beside.location.canonical()
        {
            if !recorded.is_addressable() {
                return Ok(Outcome::Missing(if reason == NOT_FOUND {
                    UNADDRESSABLE
                } else {
                    reason
                }));
            }
            if let found @ Outcome::Found(_) = self.try_file(&recorded, time, reader).await? {
                return Ok(found);
            }
        }
        Ok(first)
    }

    /// `logged_ms` is the time that a log gives the version.
    async fn try_file(
        &self,
        file: &Object,
        logged_ms: Option<i64>,
        reader: Reader<'_>,
    ) -> Result<Outcome> {
        let current = &self.current.target.file.location;
        if file.location.key == current.key && file.location.root() == current.root() {
            return Ok(Outcome::Missing(OVERWRITTEN));
        }
        let reach = *self.reach.lock();
        let read = match reader.read(file, reach).await {
            Err(error) if error.kind() == ErrorKind::FileNotFound => {
                return Ok(Outcome::Missing(NOT_FOUND));
            }
            read => read.map_err(|error| file.blame(error))?,
        };
        read.metadata
            .check(self.needed & (Fields::LAST_UPDATED | Fields::TABLE_UUID))
            .map_err(|fault| file.blame(fault.into()))?;
        let uuids = self.table_uuid.as_deref().zip(read.metadata.table_uuid.as_deref());
        if uuids.is_some_and(|(ours, its)| !ours.eq_ignore_ascii_case(its)) {
            return Ok(Outcome::Missing("belongs to another table"));
        }
        if Name::of_file(file.location.name()).is_some_and(Name::is_taken_by_commit)
            && logged_ms.is_some_and(|logged| logged != read.metadata.last_updated_ms)
        {
            return Ok(Outcome::Missing(OVERWRITTEN));
        }
        // Never switch to whole-file reads because of one file: nothing would switch back.
        if read.fell_short
            && let better @ Reach::Ends { .. } =
                Reach::like(&read.metadata, read.plain_size, self.wanted)
        {
            *self.reach.lock() = better;
        }
        Ok(Outcome::Found(Arc::new(read.metadata)))
    }
}

const UNADDRESSABLE: &str =
    "is not beside the current file, and its recorded location cannot be addressed";
const NOT_FOUND: &str = "was not found";
const OVERWRITTEN: &str = "was overwritten";
