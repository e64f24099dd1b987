//! The fetches that run ahead of a scan's consumer.
//!
//! How many run at once follows from what versions have weighed so far. That is a guess: the
//! versions before an expiry can be a thousand times the current one. So each fetch has an
//! allowance, and a version that outgrows it is fetched again alone, when its turn comes.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::memory_pool::MemoryReservation;

use super::cache::Outcome;
use super::fetch::{AHEAD_BYTES, Fetcher};
use super::{Loaded, Scan, Version};
use crate::error::{Error, Result};

/// About how much a scan holds in versions that are fetched and not yet turned into rows.
const WINDOW_BYTES: usize = 32 << 20;

type Fetched = (Outcome, MemoryReservation);

pub(super) struct Window {
    scan: Arc<Scan>,
    fetcher: Arc<Fetcher>,
    waiting: VecDeque<Version>,
    running: VecDeque<(Version, SpawnedTask<Result<Option<Fetched>>>)>,
    /// What a version is expected to weigh.
    weight: usize,
    least_allowance: usize,
}

impl Window {
    pub(super) fn new(scan: &Arc<Scan>, fetcher: &Arc<Fetcher>, versions: Vec<Version>) -> Self {
        Self {
            scan: Arc::clone(scan),
            fetcher: Arc::clone(fetcher),
            waiting: versions.into(),
            running: VecDeque::new(),
            weight: fetcher.expected_weight(),
            least_allowance: fetcher.least_allowance(),
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Loaded>> {
        self.fill();
        let Some((version, task)) = self.running.pop_front() else { return Ok(None) };
        let (outcome, memory) = match task.await?? {
            Some(fetched) => fetched,
            None => self.fetch_alone(&version).await?,
        };
        let metadata = match outcome {
            Outcome::Found(metadata) => {
                self.scan.metrics.versions_read.add(1);
                if version.position != 0 {
                    self.weight = metadata.weight.max(self.weight / 2);
                }
                Some(metadata)
            }
            Outcome::Missing(reason) => self.scan.missing(&version, reason).map(|()| None)?,
        };
        Ok(Some(Loaded { version, metadata, memory: Some(Arc::new(memory)) }))
    }

    fn allowance(&self) -> usize {
        self.least_allowance.max(self.weight.saturating_mul(2))
    }

    fn fill(&mut self) {
        let context = &self.scan.pin.context;
        let room = WINDOW_BYTES.min(context.engine.stores.gate().max_bytes as usize);
        let allowance = self.allowance();
        let width = (room / self.weight.max(1)).max(2).min(AHEAD_BYTES / allowance).max(1);
        while self.running.len() < width
            && let Some(version) = self.waiting.pop_front()
        {
            let (fetcher, wanted, memory) =
                (Arc::clone(&self.fetcher), version.clone(), context.reservation());
            let task = SpawnedTask::spawn(async move {
                let outcome = fetcher.fetch_ahead(&wanted, allowance).await?;
                Ok(outcome.and_then(|outcome| reserve(outcome, &wanted, memory).ok()))
            });
            self.running.push_back((version, task));
        }
    }

    async fn fetch_alone(&mut self, version: &Version) -> Result<Fetched> {
        // Its neighbours are likely as large. They start again once its weight is known.
        for (later, _task) in self.running.drain(..).rev() {
            self.waiting.push_front(later);
        }
        let (fetcher, wanted) = (Arc::clone(&self.fetcher), version.clone());
        let outcome = SpawnedTask::spawn(async move { fetcher.fetch(&wanted).await }).await??;
        if outcome.weight() <= self.allowance() {
            // The cost lay in the reading, and the weight will not warn of the next.
            self.least_allowance = self.allowance().saturating_mul(4);
        }
        reserve(outcome, version, self.scan.pin.context.reservation())
    }
}

fn reserve(outcome: Outcome, version: &Version, memory: MemoryReservation) -> Result<Fetched> {
    // The pin has reserved the current version.
    let weight = if version.position == 0 { 0 } else { outcome.weight() };
    match memory.try_grow(weight) {
        Ok(()) => Ok((outcome, memory)),
        Err(error) => Err(Error::from(error).context(format_args!("cannot read {}", version.file))),
    }
}
