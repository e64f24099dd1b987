//! The one way to read ahead: in parallel, within the budget, and with results in order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::runtime::SpawnedTask;
use futures::stream::{BoxStream, Fuse, Stream, StreamExt, TryStreamExt};

use super::budget::{Lease, Priority};
use super::env::ScanEnv;
use crate::error::Result;

/// How to read some items ahead of their consumer.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReadAhead {
    /// A first guess at the memory that reading one item takes. The reads themselves correct it.
    pub(crate) expected_bytes: usize,
    pub(crate) most_at_once: usize,
}

impl ReadAhead {
    /// Reads each of `items`, and yields the results in order, each with the lease on its memory.
    ///
    /// `read` must report what it holds to its lease, and may be called again for the same item. Each
    /// read is a task of its own, so it ends and returns its connection even if the stream is not
    /// polled. Dropping the stream cancels the reads.
    pub(crate) fn of<I, T, F>(
        self,
        env: &ScanEnv,
        items: impl IntoIterator<Item = I, IntoIter: Send + 'static>,
        read: impl Fn(I, Lease) -> F + Send + 'static,
    ) -> BoxStream<'static, Result<(T, Lease)>>
    where
        I: Clone + Send + 'static,
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.of_stream(env, futures::stream::iter(items).map(Ok), |_| 1, read)
    }

    /// As [`of`](Self::of), for items that other reads are still finding, and whose sizes are known.
    /// `expected_bytes` is then for each unit of `size_of`.
    pub(crate) fn of_stream<I, T, F>(
        self,
        env: &ScanEnv,
        items: impl Stream<Item = Result<I>> + Send + 'static,
        size_of: fn(&I) -> usize,
        read: impl Fn(I, Lease) -> F + Send + 'static,
    ) -> BoxStream<'static, Result<(T, Lease)>>
    where
        I: Clone + Send + 'static,
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let prefetcher = Prefetcher {
            size_of,
            env: env.clone(),
            limits: self,
            source: items.boxed().fuse(),
            waiting: VecDeque::new(),
            running: VecDeque::new(),
            spawn: Box::new(move |item, lease| SpawnedTask::spawn(read(item, lease))),
        };
        let next = |mut prefetcher: Prefetcher<I, T>| async move {
            Ok(prefetcher.next().await?.map(|result| (result, prefetcher)))
        };
        futures::stream::try_unfold(prefetcher, next).boxed()
    }
}

type Spawn<I, T> = Box<dyn Fn(I, Lease) -> SpawnedTask<Result<T>> + Send>;

struct Running<I, T> {
    item: I,
    lease: Lease,
    task: SpawnedTask<Result<T>>,
}

/// The items are in order: the running ones, then the waiting ones, then the source's.
struct Prefetcher<I, T> {
    env: ScanEnv,
    limits: ReadAhead,
    size_of: fn(&I) -> usize,
    source: Fuse<BoxStream<'static, Result<I>>>,
    waiting: VecDeque<I>,
    running: VecDeque<Running<I, T>>,
    spawn: Spawn<I, T>,
}

impl<I: Clone, T: Send + 'static> Prefetcher<I, T> {
    async fn next(&mut self) -> Result<Option<(T, Lease)>> {
        let mut is_alone = false;
        loop {
            if self.running.is_empty() && !self.start_next().await? {
                return Ok(None);
            }
            self.env.lender().mark_next(self.running[0].lease.priority());
            while !is_alone && self.try_start_ahead() {}
            let wants_item = !is_alone && self.waiting.is_empty() && !self.source.is_done();
            let outcome = tokio::select! {
                biased;
                item = self.source.try_next(), if wants_item => {
                    self.waiting.extend(item?);
                    continue;
                }
                outcome = &mut self.running[0].task => outcome?,
            };
            let (lease, had_company) = (self.running[0].lease.clone(), self.running.len() > 1);
            let units = self.units(&self.running[0].item);
            let expected = &mut self.limits.expected_bytes;
            match (outcome, lease.refused_size()) {
                (Ok(result), None) => {
                    *expected = lease.peak().div_ceil(units).max(*expected / 2);
                    self.running.pop_front();
                    // It is needed now, so this only returns its share of the budget.
                    lease.try_set_aside(0);
                    return Ok(Some((result, lease)));
                }
                (_, Some(size)) => *expected = size.div_ceil(units).max(*expected),
                // The reads ahead may hold the memory that this one lacked.
                (Err(error), _) if error.is_out_of_memory() && had_company => {}
                (Err(error), _) => return Err(error),
            }
            // Its neighbours are likely as large. They start again once its size is known.
            for Running { item, lease, .. } in self.running.drain(..).rev() {
                lease.refuse();
                self.waiting.push_front(item);
            }
            is_alone = true;
        }
    }

    /// Starts the item that the consumer waits for. This waits for the budget only while the scan
    /// itself is read ahead, as a table of `all_tables` can be. Returns false at the end.
    async fn start_next(&mut self) -> Result<bool> {
        if self.waiting.is_empty() {
            let item = self.source.try_next().await?;
            self.waiting.extend(item);
        }
        if let Some(item) = self.waiting.front() {
            let expected = self.expected_bytes(item);
            let lease = self.new_lease(expected);
            self.env.lender().mark_next(lease.priority());
            lease.set_aside(expected).await;
            self.start(lease);
        }
        Ok(!self.running.is_empty())
    }

    fn try_start_ahead(&mut self) -> bool {
        let Some(item) = self.waiting.front() else { return false };
        let running = self.running.iter().map(|running| self.expected_bytes(&running.item));
        // A quarter of the budget is left for other scans.
        let has_room = self.running.len() < self.limits.most_at_once
            && running.fold(0, usize::saturating_add) <= self.env.lender().limit / 4 * 3;
        let expected = self.expected_bytes(item);
        let lease = has_room.then(|| self.new_lease(expected));
        lease.filter(|lease| lease.try_set_aside(expected)).map(|lease| self.start(lease)).is_some()
    }

    fn units(&self, item: &I) -> usize {
        (self.size_of)(item).max(1)
    }

    fn expected_bytes(&self, item: &I) -> usize {
        self.limits.expected_bytes.saturating_mul(self.units(item))
    }

    fn new_lease(&self, expected: usize) -> Lease {
        let priority: Priority = self.env.priority.ahead();
        self.env.lender().lease(&priority, expected)
    }

    fn start(&mut self, lease: Lease) {
        if let Some(item) = self.waiting.pop_front() {
            let task = (self.spawn)(item.clone(), lease.clone());
            self.running.push_back(Running { item, lease, task });
        }
    }
}

/// One read by the same rules, for a caller that cannot go on without it. `expected_bytes` is shared
/// by reads of one kind, and learns from each.
pub(crate) async fn read_one<T, F: Future<Output = Result<T>>>(
    env: &ScanEnv,
    expected_bytes: &AtomicUsize,
    read: impl Fn(Lease) -> F,
) -> Result<T> {
    let mut expected = expected_bytes.load(Relaxed);
    loop {
        let lease = env.lender().lease(&env.priority, expected);
        lease.set_aside(expected).await;
        let outcome = read(lease.clone()).await;
        match lease.refused_size() {
            Some(size) => expected = size,
            None => {
                expected_bytes.store(lease.peak().max(expected_bytes.load(Relaxed) / 2), Relaxed);
                return outcome;
            }
        }
    }
}
