//! One table as one statement sees it: its current file is found once, and read once.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryReservation;
use tokio::sync::Mutex;

use super::engine::Context;
use super::locate::{Target, locate};
use super::reach::Reach;
use super::read::{Reader, changed};
use super::{Metrics, Needs, Source};
use crate::catalog::ListedTable;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Fields, Metadata};
use crate::storage::{Location, Object, Stamp};

/// Without these, a file is not table metadata.
const ALWAYS: Fields = Fields::FORMAT_VERSION.union(Fields::LAST_UPDATED);

/// What all of a statement's scans of one table will ask for.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Plan {
    pub(super) scans: usize,
    current: Fields,
    /// The fields that old files are read for together. Bulk is not among them: one scan's whole
    /// reads of a few files must not turn another's short reads of many into whole ones.
    pub(super) shared: Fields,
}

impl Plan {
    pub(super) fn of(needs: Needs) -> Self {
        let shared = needs.each - Fields::BULK;
        Self { scans: 1, current: needs.current | shared, shared }
    }

    pub(super) fn add(&mut self, other: Self) {
        *self = Self {
            scans: self.scans + other.scans,
            current: self.current | other.current,
            shared: self.shared | other.shared,
        };
    }
}

#[derive(Debug)]
pub(crate) struct Current {
    pub(crate) target: Arc<Target>,
    pub(crate) metadata: Arc<Metadata>,
    pub(super) stamp: Option<Stamp>,
    pub(super) plain_size: Option<u64>,
    _memory: MemoryReservation,
}

#[derive(Debug, Default)]
struct State {
    /// The table as a listing gave it.
    listed: Option<ListedTable>,
    target: Option<Arc<Target>>,
    current: Option<Arc<Current>>,
}

#[derive(Debug)]
pub(crate) struct Pin {
    pub(crate) source: Source,
    pub(crate) context: Arc<Context>,
    pub(super) plan: Plan,
    state: Mutex<State>,
    /// By position: held while a version is fetched, so that a second scan waits for the first.
    pub(super) turns: parking_lot::Mutex<HashMap<i64, Arc<Mutex<()>>>>,
}

impl Pin {
    pub(super) fn new(
        context: Arc<Context>,
        source: Source,
        listed: Option<ListedTable>,
        plan: Plan,
    ) -> Self {
        let state = Mutex::new(State { listed, ..State::default() });
        Self { source, context, plan, state, turns: Default::default() }
    }

    /// Finds the current file without reading it.
    pub(crate) async fn target(&self) -> Result<Arc<Target>> {
        self.target_in(&mut *self.state.lock().await).await
    }

    async fn target_in(&self, state: &mut State) -> Result<Arc<Target>> {
        if let Some(target) = &state.target {
            return Ok(Arc::clone(target));
        }
        let listed = state.listed.clone();
        // The listed pointer serves once. If its file is gone, the catalog is asked again.
        state.listed.iter_mut().for_each(|listed| listed.metadata_location = None);
        let target = Box::pin(locate(&self.source, listed.as_ref(), &self.context)).await?;
        Ok(Arc::clone(state.target.insert(Arc::new(target))))
    }

    /// The current version, in which every one of `needed` could be read.
    pub(crate) async fn current(&self, needed: Fields, metrics: &Metrics) -> Result<Arc<Current>> {
        let mut state = self.state.lock().await;
        let current = match state.current.clone() {
            Some(current) if current.metadata.asked.contains(needed) => current,
            Some(earlier) => {
                let again =
                    self.read(&earlier.target, earlier.metadata.asked | needed, metrics).await?;
                if again.stamp != earlier.stamp {
                    return Err(earlier.target.file.blame(changed()));
                }
                again
            }
            None => self.open(&mut state, self.plan.current | needed | ALWAYS, metrics).await?,
        };
        state.current = Some(Arc::clone(&current));
        let metadata = &current.metadata;
        (metadata.check_is_table_metadata().and_then(|()| metadata.check(needed)))
            .map_err(|fault| current.target.file.blame(fault.into()))?;
        self.warn_of_early_times(metadata, needed);
        Ok(current)
    }

    pub(super) fn warn_of_early_times(&self, metadata: &Metadata, needed: Fields) {
        for field in metadata.fields_with_early_times(needed) {
            self.context.warn(format!(
                "{} has a time before 1971 in {field}. Its writer seems to count seconds, where Iceberg counts milliseconds",
                self.source
            ));
        }
    }

    async fn open(
        &self,
        state: &mut State,
        wanted: Fields,
        metrics: &Metrics,
    ) -> Result<Arc<Current>> {
        let was_shown = state.target.is_some();
        let target = self.target_in(state).await?;
        match self.read(&target, wanted, metrics).await {
            // The table may have moved on, or been dropped, since its pointer was read.
            Err(error)
                if error.kind() == ErrorKind::FileNotFound && !target.is_fixed && !was_shown =>
            {
                state.target = None;
                let target = self.target_in(state).await?;
                self.read(&target, wanted, metrics).await
            }
            outcome => outcome,
        }
    }

    async fn read(
        &self,
        target: &Arc<Target>,
        wanted: Fields,
        metrics: &Metrics,
    ) -> Result<Arc<Current>> {
        let reader = Reader {
            context: &self.context,
            metrics,
            wanted,
            prove_end: true,
            allowance: usize::MAX,
        };
        let read = async {
            let file = match &target.sent {
                Some(json) => reader.parse(json.clone()).await?,
                None => reader.read(&target.file, Reach::unknown(wanted)).await?,
            };
            let memory = self.context.reservation();
            memory.try_grow(file.metadata.weight)?;
            Ok(Current {
                target: Arc::clone(target),
                metadata: Arc::new(file.metadata),
                stamp: file.stamp,
                plain_size: file.plain_size,
                _memory: memory,
            })
        };
        read.await.map(Arc::new).map_err(|error: Error| match error.kind() {
            ErrorKind::FileNotFound => {
                let remedy = if target.is_fixed {
                    "check the path, or open the table's folder"
                } else {
                    "restore it, or open an earlier metadata file by its path"
                };
                target.file.blame(error.with_remedy(remedy))
            }
            _ => target.file.blame(error),
        })
    }

    /// Whether the current file lies elsewhere than the table says that its metadata is.
    pub(crate) async fn is_copy(&self, metrics: &Metrics) -> Result<bool> {
        let current = self.current(Fields::LOCATION | Fields::PROPERTIES, metrics).await?;
        let homes = [
            current.metadata.location.as_deref(),
            current.metadata.property("write.metadata.path"),
        ];
        let mut homes = homes.into_iter().flatten().filter_map(|home| Location::parse(home).ok());
        Ok(!homes.any(|home| current.target.file.location.is_under(&home.with_single_slashes())))
    }

    /// Opens a place that the metadata records, if that is safe: a copy must not answer with its
    /// original's files, and a file in a store must not steer a reader to a local file or a web server.
    pub(crate) async fn open_recorded(
        &self,
        recorded: &str,
        metrics: &Metrics,
    ) -> Result<Option<Object>> {
        let target = self.target().await?;
        let opened = &target.file.location;
        let Ok(mut place) = Location::parse(recorded) else { return Ok(None) };
        if place.relative {
            // From format version 4, such a path starts at the table's location.
            let current = self.current(Fields::LOCATION, metrics).await?;
            if current.metadata.format_version < Some(4)
                || recorded.split('/').any(|part| part == "..")
            {
                return Ok(None);
            }
            let home =
                current.metadata.location.as_deref().and_then(|home| Location::parse(home).ok());
            place = match home.filter(|home| !home.relative) {
                Some(home) if !self.is_copy(metrics).await? => home.join(recorded),
                _ => opened.parent().parent().join(recorded),
            };
        }
        let place = place.with_single_slashes();
        let is_store = !place.is_local() && !place.scheme.starts_with("http");
        if place.root() != opened.root() && (!is_store || self.is_copy(metrics).await?) {
            return Ok(None);
        }
        Ok(Some(target.storage.open(place)))
    }

    /// Names a catalog's table in an error. A table given by location is named by its file.
    pub(crate) fn blame(&self, error: Error) -> Error {
        match self.source {
            Source::Named { .. } => error.context(format_args!("table {}", self.source)),
            Source::Location(..) => error,
        }
    }
}
