//! The limits on one statement's requests to stores and catalogs.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::location::Location;
use crate::error::{Error, Result};

/// Counts as a request in flight until it is dropped. Never hold one while waiting for a consumer:
/// the unpolled side of a join would starve the other side.
pub(crate) type Permit = Vec<OwnedSemaphorePermit>;

/// Each read of a local file takes a thread, with a stack and a heap of its own. A hundred of those
/// are no faster, and take several hundred megabytes.
const MOST_LOCAL_READS: usize = 12;

#[derive(Debug)]
pub(crate) struct Requests {
    /// The session's limit on requests in flight, then that of a runtime that it shares.
    limits: Vec<Arc<Semaphore>>,
    /// The size of the session's limit.
    pub(crate) concurrency: usize,
    /// How long a store may stay silent.
    pub(crate) timeout: Duration,
    local_reads: Arc<Semaphore>,
}

impl Requests {
    pub(crate) fn new(limits: Vec<Arc<Semaphore>>, concurrency: usize, timeout: Duration) -> Self {
        Self {
            limits,
            concurrency,
            timeout,
            local_reads: Arc::new(Semaphore::new(MOST_LOCAL_READS)),
        }
    }

    pub(super) async fn permit_for(&self, location: &Location) -> Permit {
        let local = match location.is_local() {
            true => Arc::clone(&self.local_reads).acquire_owned().await.ok(),
            false => None,
        };
        self.permit().await.into_iter().chain(local).collect()
    }

    pub(crate) async fn permit(&self) -> Permit {
        let mut permit = Vec::with_capacity(self.limits.len());
        for limit in &self.limits {
            permit.extend(Arc::clone(limit).acquire_owned().await);
        }
        permit
    }

    /// Waits for a store's answer, or its next bytes.
    pub(crate) async fn in_time<T>(&self, answer: impl Future<Output = T>) -> Result<T> {
        tokio::time::timeout(self.timeout, answer).await.map_err(|_| {
            let ms = self.timeout.as_millis();
            Error::unavailable(format!("timed out: the store sent nothing for {ms} ms; check the endpoint, or raise iceberg.timeout_ms"))
        })
    }
}
