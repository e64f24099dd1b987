//! Fetches old versions: finds each one's file, and checks that it is the one that the log means.

use std::sync::Arc;

use parking_lot::Mutex;

use super::cache::{Key, Outcome};
use super::names::Name;
use super::pin::{Current, Pin};
use super::reach::Reach;
use super::read::Reader;
use super::{Metrics, Version};
use crate::error::{ErrorKind, Result};
use crate::metadata::{Fields, Metadata};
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
            metadata
                .check(self.needed)
                .map_err(|fault| self.beside(version).blame(fault.into()))?;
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
        let current = &self.current.target.file;
        current.at(current.location.parent().join(file_name(&version.file)))
    }

    async fn find(&self, version: &Version, reader: Reader<'_>) -> Result<Outcome> {
        let beside = self.beside(version);
        let first = match file_name(&version.file) {
            "" | "." | ".." => Outcome::Missing(NOT_FOUND),
            _ => self.try_file(&beside, version, reader).await?,
        };
        if let Outcome::Missing(_) = first
            && let Some(recorded) = self.pin.open_recorded(&version.file, &self.metrics).await?
            && recorded.location.canonical() != beside.location.canonical()
            && let found @ Outcome::Found(_) = self.try_file(&recorded, version, reader).await?
        {
            return Ok(found);
        }
        Ok(first)
    }

    async fn try_file(
        &self,
        file: &Object,
        version: &Version,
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
        if let Some(reason) = self.mismatch(&read.metadata, version) {
            return Ok(Outcome::Missing(reason));
        }
        // One file without a field says little about the next, and `Whole` would never be unlearnt.
        if read.fell_short
            && let better @ Reach::Ends { .. } =
                Reach::like(&read.metadata, read.plain_size, self.wanted)
        {
            *self.reach.lock() = better;
        }
        Ok(Outcome::Found(Arc::new(read.metadata)))
    }

    fn mismatch(&self, found: &Metadata, version: &Version) -> Option<&'static str> {
        let uuids = self.table_uuid.as_deref().zip(found.table_uuid.as_deref());
        let is_reusable =
            Name::of_file(file_name(&version.file)).is_some_and(Name::is_taken_by_commit);
        if uuids.is_some_and(|(ours, its)| !ours.eq_ignore_ascii_case(its)) {
            Some("belongs to another table")
        } else {
            (is_reusable && found.last_updated_ms != version.timestamp_ms).then_some(OVERWRITTEN)
        }
    }
}

const NOT_FOUND: &str = "was not found";
const OVERWRITTEN: &str = "was overwritten";
