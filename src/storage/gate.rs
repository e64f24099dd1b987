//! Bounds the requests, the buffered bytes and the parsing in flight, across a whole session.
//!
//! Take bytes before a request, and hold neither while waiting for a consumer: then no scan can
//! starve another, such as the other side of its join.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::utils::get_available_parallelism;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::{Error, Result};

pub(crate) type Permit = Option<OwnedSemaphorePermit>;

#[derive(Debug)]
pub(crate) struct Gate {
    pub(crate) concurrency: usize,
    pub(crate) max_bytes: u32,
    pub(crate) timeout: Duration,
    requests: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
    cores: Arc<Semaphore>,
}

impl Gate {
    pub(crate) fn new(concurrency: usize, max_bytes: u32, timeout: Duration) -> Self {
        let (requests, bytes) = (Semaphore::new(concurrency), Semaphore::new(max_bytes as usize));
        Self {
            concurrency,
            max_bytes,
            timeout,
            requests: Arc::new(requests),
            bytes: Arc::new(bytes),
            cores: Arc::new(Semaphore::new(get_available_parallelism())),
        }
    }

    pub(crate) async fn request(&self) -> Permit {
        Arc::clone(&self.requests).acquire_owned().await.ok()
    }

    /// A buffer larger than the whole allowance waits until it has it all.
    pub(crate) async fn buffer(&self, bytes: u64) -> Permit {
        Arc::clone(&self.bytes)
            .acquire_many_owned(bytes.min(self.max_bytes.into()) as u32)
            .await
            .ok()
    }

    /// More parsers than cores finish no sooner, and each has a thread and a peak of memory.
    pub(crate) async fn core(&self) -> Permit {
        Arc::clone(&self.cores).acquire_owned().await.ok()
    }

    /// Waits for a store's answer, or its next bytes.
    pub(crate) async fn in_time<T>(&self, answer: impl Future<Output = T>) -> Result<T> {
        tokio::time::timeout(self.timeout, answer).await.map_err(|_| {
            let ms = self.timeout.as_millis();
            Error::unavailable(format!("timed out: the store sent nothing for {ms} ms; check the endpoint, or raise iceberg.timeout_ms"))
        })
    }
}
