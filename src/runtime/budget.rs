//! The one budget for bytes that are read ahead of need.
//!
//! Every read holds a [`Lease`] on its buffers and on what it has parsed, and each lease is counted
//! in DataFusion's memory pool. A read that is *needed now* answers only to that pool, so a scan can
//! always go on. Any other read must also fit in the budget. If it outgrows that it is *refused*: it
//! fails at once, and the prefetcher repeats it later. A running read never waits for the budget, so
//! it cannot keep a lock or a connection from a read that is needed now.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use datafusion::execution::memory_pool::MemoryReservation;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::error::{Error, ErrorKind, Result};

/// A read ahead may grow to this, or to twice what was expected. Beyond that it is repeated alone,
/// so that a hundred compression bombs are not all inflated at once.
const LEAST_GROWTH: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Budget {
    pub(super) limit: usize,
    used: AtomicUsize,
    /// Signalled when bytes are returned, and when a read becomes needed.
    changed: Notify,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0), changed: Notify::new() }
    }
}

/// Whether a read is needed now: it is the next of its scan, and so is the table that it belongs to.
/// The default is needed now.
#[derive(Debug, Clone, Default)]
pub(crate) struct Priority(Option<Arc<(AtomicBool, Priority)>>);

impl Priority {
    /// A read that is done on this one's behalf, and is not the next yet.
    pub(crate) fn ahead(&self) -> Self {
        Self(Some(Arc::new((AtomicBool::new(false), self.clone()))))
    }

    pub(crate) fn is_needed_now(&self) -> bool {
        self.0
            .as_deref()
            .is_none_or(|(is_next, parent)| is_next.load(SeqCst) && parent.is_needed_now())
    }
}

/// One statement's use of a budget, and of its memory pool.
#[derive(Debug)]
pub(super) struct Lender {
    pub(super) budget: Arc<Budget>,
    /// The budget's limit, or less in a small pool.
    pub(super) limit: usize,
    pub(super) memory: MemoryReservation,
}

impl Lender {
    /// A lease that holds nothing yet.
    pub(super) fn lease(&self, priority: &Priority, expected: usize) -> Lease {
        Lease(Arc::new(Loan {
            budget: Arc::clone(&self.budget),
            budget_limit: self.limit,
            priority: priority.clone(),
            most_ahead: expected.saturating_mul(2).max(LEAST_GROWTH),
            memory: self.memory.new_empty(),
            state: Mutex::default(),
        }))
    }

    pub(super) fn mark_next(&self, priority: &Priority) {
        if priority.0.as_deref().is_some_and(|(is_next, _)| !is_next.swap(true, SeqCst)) {
            self.budget.changed.notify_waiters();
        }
    }
}

/// The memory of one read, and then of its result. Clones share it, and the last one returns it.
#[derive(Debug, Clone)]
pub(crate) struct Lease(Arc<Loan>);

#[derive(Debug)]
struct Loan {
    budget: Arc<Budget>,
    budget_limit: usize,
    priority: Priority,
    most_ahead: usize,
    memory: MemoryReservation,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// Its share of the budget. That includes what was set aside before the read began.
    in_budget: usize,
    /// The most that it has asked for.
    peak: usize,
    was_refused: bool,
}

impl Loan {
    /// Makes its share of the budget at least `bytes`, or nothing once it is needed now.
    fn try_cover(&self, state: &mut State, bytes: usize) -> bool {
        if self.priority.is_needed_now() {
            self.keep_at_most(state, 0);
            return true;
        }
        let more = bytes.saturating_sub(state.in_budget);
        let add = |used: usize| used.checked_add(more).filter(|sum| *sum <= self.budget_limit);
        let fits = more == 0 || self.budget.used.fetch_update(Relaxed, Relaxed, add).is_ok();
        state.in_budget += if fits { more } else { 0 };
        fits
    }

    fn keep_at_most(&self, state: &mut State, bytes: usize) {
        if state.in_budget > bytes {
            self.budget.used.fetch_sub(state.in_budget - bytes, SeqCst);
            state.in_budget = bytes;
            self.budget.changed.notify_waiters();
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.keep_at_most(&mut self.state.lock(), 0);
    }
}

impl Lease {
    pub(crate) fn priority(&self) -> &Priority {
        &self.0.priority
    }

    /// The size beyond which this read would be refused, whatever room the budget has.
    pub(crate) fn limit(&self) -> usize {
        if self.0.priority.is_needed_now() { usize::MAX } else { self.0.most_ahead }
    }

    /// Says what the read holds now. Pass a failure on: the read may have been refused.
    pub(crate) fn resize(&self, bytes: usize) -> Result<()> {
        let (loan, mut state) = (&self.0, self.0.state.lock());
        state.peak = state.peak.max(bytes);
        if !state.was_refused && bytes <= self.limit() && loan.try_cover(&mut state, bytes) {
            match loan.memory.try_resize(bytes) {
                Ok(()) => return Ok(()),
                Err(error) if loan.priority.is_needed_now() => return Err(error.into()),
                Err(_) => {}
            }
        }
        drop(state);
        Err(self.refuse())
    }

    /// Says what the finished read's result holds, and returns the rest to the budget.
    pub(crate) fn settle(&self, bytes: usize) -> Result<()> {
        self.resize(bytes)?;
        self.0.keep_at_most(&mut self.0.state.lock(), bytes);
        Ok(())
    }

    /// Ends a read that has outgrown its [`limit`](Self::limit), and frees all that it held.
    pub(crate) fn refuse(&self) -> Error {
        let mut state = self.0.state.lock();
        state.was_refused = true;
        self.0.memory.free();
        self.0.keep_at_most(&mut state, 0);
        Error::new(ErrorKind::Limit, "it is too large to be read beside other files")
    }

    /// Grows to `bytes`, waiting for room or until it is needed now. The caller must hold no lock
    /// and no request.
    pub(crate) async fn grow_when_possible(&self, bytes: usize) -> Result<()> {
        self.set_aside(bytes).await;
        Ok(self.0.memory.try_resize(bytes)?)
    }

    pub(super) fn try_set_aside(&self, bytes: usize) -> bool {
        self.0.try_cover(&mut self.0.state.lock(), bytes)
    }

    pub(super) async fn set_aside(&self, bytes: usize) {
        loop {
            let changed = self.0.budget.changed.notified();
            if self.try_set_aside(bytes) {
                return;
            }
            changed.await;
        }
    }

    pub(super) fn peak(&self) -> usize {
        self.0.state.lock().peak
    }

    /// What to expect of the next attempt, if this one was refused.
    pub(super) fn refused_size(&self) -> Option<usize> {
        let state = self.0.state.lock();
        state.was_refused.then(|| state.peak.max(self.0.most_ahead))
    }
}
