//! One scan of one table: the versions that it keeps, streamed in log order.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::cache::Outcome;
use super::events::ALL_HISTORY_REMEDY;
use super::fetch::Fetcher;
use super::log::Walk;
use super::offload::INLINE_BYTES;
use super::pin::{Current, Pin};
use super::truncation::TruncatedTables;
use super::unlogged::Unlogged;
use super::window::Window;
use super::{Event, Horizon, Metrics, Version};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Fault, Fields, Metadata};

/// How many versions are fetched while their logs are still being followed.
const MAX_PREFETCHED: usize = 20_000;

/// The fields that a scan needs of the current version, and of each version.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Needs {
    pub(crate) current: Fields,
    pub(crate) each: Fields,
}

impl std::ops::BitOrAssign for Needs {
    fn bitor_assign(&mut self, other: Self) {
        self.current |= other.current;
        self.each |= other.each;
    }
}

/// Which versions a query keeps, told from the log alone.
pub(crate) trait Selection: Debug + Send + Sync {
    /// The indexes of the kept ones, ascending.
    fn keep(&self, versions: &[Version]) -> Result<Vec<usize>>;

    fn horizon(&self) -> Horizon;

    /// Whether keeping a version depends on which others exist, as under a limit.
    fn is_limited(&self) -> bool;

    /// Whether a filter on time could keep a version before `oldest`, if `kept` later ones are kept.
    fn reaches_before(&self, oldest: &Version, kept: usize) -> bool;
}

/// What a query asks of a virtual table.
#[derive(Debug, Clone, Default)]
pub(crate) struct Request {
    pub(crate) needs: Needs,
    pub(crate) columns: Vec<&'static str>,
    /// The values of `kind` that the query keeps, in a table that has that column.
    pub(crate) kinds: Vec<&'static str>,
    pub(crate) selection: Option<Arc<dyn Selection>>,
    /// Where a scan of a whole catalog gathers the tables whose history is too short for its filter.
    pub(crate) truncated_tables: Option<Arc<TruncatedTables>>,
}

/// A version and its fields. They are absent if it is missing, or if none was needed.
#[derive(Debug, Clone)]
pub(crate) struct Loaded {
    pub(crate) version: Version,
    pub(crate) metadata: Option<Arc<Metadata>>,
    pub(super) memory: Option<Arc<MemoryReservation>>,
}

impl Loaded {
    /// A value of this version, or `None` if it is missing.
    pub(crate) fn get<T>(&self, value: impl FnOnce(&Metadata) -> T) -> Option<T> {
        self.metadata.as_deref().map(value)
    }

    /// Frees the snapshots' summaries, unless a cache or another scan has this version too.
    pub(super) fn forget_summaries(&mut self) {
        if let Some(metadata) = self.metadata.as_mut().and_then(Arc::get_mut)
            && let Some(memory) = &self.memory
        {
            memory.shrink(metadata.forget_summaries().min(memory.size()));
        }
    }

    /// Whether making its rows could hold up other tasks.
    pub(crate) fn is_heavy(&self) -> bool {
        self.get(|metadata| metadata.weight) > Some(INLINE_BYTES)
    }
}

impl Version {
    /// Names this version's file in a fault found after it was read.
    pub(crate) fn blame(&self, fault: Fault) -> Error {
        Error::from(fault).context(format_args!("cannot read {}", self.file))
    }
}

#[derive(Debug)]
pub(crate) struct Scan {
    pub(crate) pin: Arc<Pin>,
    pub(crate) request: Arc<Request>,
    pub(crate) metrics: Metrics,
    prefetches: Mutex<Vec<SpawnedTask<()>>>,
}

/// A table's versions, oldest first, and the indexes of those that the scan keeps.
pub(super) struct Listed {
    pub(super) versions: Vec<Version>,
    pub(super) kept: Vec<usize>,
    pub(super) fetcher: Arc<Fetcher>,
}

impl Scan {
    pub(crate) fn new(pin: Arc<Pin>, request: Arc<Request>, metrics: Metrics) -> Arc<Self> {
        Arc::new(Self { pin, request, metrics, prefetches: Mutex::default() })
    }

    pub(crate) fn wants(&self, columns: &[&str]) -> bool {
        columns.iter().any(|column| self.request.columns.contains(column))
    }

    pub(crate) async fn current(&self) -> Result<Arc<Current>> {
        self.pin.current(self.request.needs.current, &self.metrics).await
    }

    fn keep(&self, versions: &[Version]) -> Result<Vec<usize>> {
        self.request
            .selection
            .as_ref()
            .map_or_else(|| Ok((0..versions.len()).collect()), |selection| selection.keep(versions))
    }

    pub(super) async fn list(&self) -> Result<Listed> {
        let Request { needs, selection, .. } = &*self.request;
        let of_current = Fields::METADATA_LOG | Fields::TABLE_UUID | Fields::LAST_UPDATED;
        let current = self.pin.current(of_current, &self.metrics).await?;
        let fetcher = Fetcher::new(&self.pin, &current, needs.each, &self.metrics);
        let links = Fetcher::new(&self.pin, &current, Fields::METADATA_LOG, &self.metrics);
        let walk = if self.pin.context.options.all_history {
            let unlogged =
                Unlogged::new(Fetcher::new(&self.pin, &current, Fields::empty(), &self.metrics));
            let horizon =
                selection.as_ref().map(|selection| selection.horizon()).unwrap_or_default();
            let mut walk = Walk::start(&current, Some(&unlogged)).await?;
            walk.follow(&links, &unlogged, horizon, |found| self.prefetch(&fetcher, found)).await?;
            walk
        } else {
            Walk::start(&current, None).await?
        };
        let versions: Vec<Version> = walk.versions.iter().rev().cloned().collect();
        let kept = self.keep(&versions)?;
        self.metrics.versions_listed.add(versions.len());
        self.metrics.versions_skipped.add(versions.len() - kept.len());
        self.report_unlogged(&versions, &kept)?;
        self.warn_if_filter_reaches_too_far(&links, walk.versions, kept.len()).await;
        Ok(Listed { versions, kept, fetcher })
    }

    /// Tells of the commits before each kept version that are not listed, and so have no row.
    fn report_unlogged(&self, versions: &[Version], kept: &[usize]) -> Result<()> {
        let skipped =
            |&index: &usize| Some(versions[index].commits_since(versions[..index].last()?));
        let count: u64 = kept.iter().filter_map(skipped).sum();
        if count == 0 {
            return Ok(());
        }
        let options = &self.pin.context.options;
        let problem = format!(
            "the log of {} skips {count} version(s), going by the numbers in its file names{}",
            self.pin.source,
            if options.all_history {
                ", and their files were not found"
            } else {
                ALL_HISTORY_REMEDY
            }
        );
        if options.fail_on_missing && !self.request.needs.each.is_empty() {
            let remedy = "SET iceberg.missing_files = 'null' goes on without them";
            return Err(Error::new(ErrorKind::FileNotFound, format!("{problem}. {remedy}")));
        }
        self.pin.context.warn(problem);
        Ok(())
    }

    /// Logs can only be followed one after another, so their versions are fetched meanwhile.
    /// A failure is left for the read that needs the version to meet.
    fn prefetch(&self, fetcher: &Arc<Fetcher>, found: &[Version]) {
        let each = self.request.needs.each;
        let is_small = !each.is_empty() && !each.intersects(Fields::BULK | Fields::SCHEMAS);
        let mut tasks = self.prefetches.lock();
        if !is_small
            || tasks.len() > MAX_PREFETCHED
            || self.request.selection.as_ref().is_some_and(|s| s.is_limited())
        {
            return;
        }
        // The oldest is the link to the next log, and is read for both purposes at once.
        for index in
            self.keep(found).unwrap_or_default().into_iter().filter(|index| index + 1 < found.len())
        {
            let (fetcher, version) = (Arc::clone(fetcher), found[index].clone());
            tasks.push(SpawnedTask::spawn(async move {
                drop(fetcher.fetch_ahead(&version, fetcher.least_allowance()).await)
            }));
        }
    }

    /// The kept versions, with the fields that the scan needs of each.
    pub(crate) fn versions(self: &Arc<Self>) -> BoxStream<'static, Result<Loaded>> {
        let scan = Arc::clone(self);
        let stream = async move {
            let Listed { versions, kept, fetcher } = scan.list().await?;
            let kept = kept.into_iter().map(|index| versions[index].clone()).collect::<Vec<_>>();
            Ok::<_, Error>(match scan.request.needs.each.is_empty() {
                true => futures::stream::iter(kept)
                    .map(|version| Ok(Loaded { version, metadata: None, memory: None }))
                    .boxed(),
                false => scan.load(&fetcher, kept),
            })
        };
        futures::stream::once(stream).try_flatten().boxed()
    }

    /// Reads other fields than the scan's own from one version. `None` if it is missing.
    pub(crate) async fn also_read(
        &self,
        version: &Version,
        fields: Fields,
    ) -> Result<Option<Arc<Metadata>>> {
        let current = self.pin.current(Fields::TABLE_UUID, &self.metrics).await?;
        Ok(match Fetcher::new(&self.pin, &current, fields, &self.metrics).fetch(version).await? {
            Outcome::Found(metadata) => Some(metadata),
            Outcome::Missing(_) => None,
        })
    }

    /// Fetches `versions` in parallel, and yields them in order.
    pub(super) fn load(
        self: &Arc<Self>,
        fetcher: &Arc<Fetcher>,
        versions: Vec<Version>,
    ) -> BoxStream<'static, Result<Loaded>> {
        let window = Window::new(self, fetcher, versions);
        futures::stream::try_unfold(window, |mut window| async move {
            Ok(window.next().await?.map(|loaded| (loaded, window)))
        })
        .boxed()
    }

    pub(super) fn missing(&self, version: &Version, reason: &'static str) -> Result<()> {
        self.metrics.versions_missing.add(1);
        let context = &self.pin.context;
        if context.options.fail_on_missing {
            let problem = format!(
                "a version is missing: {} {reason}; SET iceberg.missing_files = 'null' to go on without it",
                version.file
            );
            return Err(Error::new(ErrorKind::FileNotFound, problem));
        }
        context.engine.emit(&Event::MissingVersion {
            table: self.pin.source.to_string(),
            file: version.file.to_string(),
            reason,
        });
        Ok(())
    }
}
