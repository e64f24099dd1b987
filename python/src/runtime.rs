//! The threads that run queries, how Python waits for them, and what a fork does to them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::errors;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// As much as a main thread has, since planning recurses.
const STACK_BYTES: usize = 8 << 20;

/// The process that started the threads, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Whether this process is a fork of one that had started the threads. It has none of them, and any
/// lock that they held or waited for stays that way. So even a new runtime could hang.
pub fn is_orphaned() -> bool {
    ![0, std::process::id()].contains(&OWNER.load(Ordering::SeqCst))
}

pub fn refuse_if_orphaned() -> Result<()> {
    match is_orphaned() {
        true => exec_err!(
            "this process was forked after its parent ran a query, and the threads that run queries \
             do not survive a fork; use multiprocessing's 'spawn' or 'forkserver' start method, or \
             run no query before the fork"
        ),
        false => Ok(()),
    }
}

/// Starts the threads at the first query, so that a process may fork until then.
pub fn handle() -> Result<&'static Handle> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    refuse_if_orphaned()?;
    OWNER.store(std::process::id(), Ordering::SeqCst);
    let start = || {
        let mut builder = Builder::new_multi_thread();
        builder.thread_name("iceberg-history").thread_stack_size(STACK_BYTES).enable_all().build()
    };
    match RUNTIME.get_or_init(start) {
        Ok(runtime) => Ok(runtime.handle()),
        Err(error) => exec_err!("cannot start the threads that run queries: {error}"),
    }
}

/// Work on the runtime's threads. Dropping it cancels the work.
pub struct Task<T>(&'static Handle, SpawnedTask<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Self> {
        let handle = handle()?;
        let _entered = handle.enter();
        Ok(Self(handle, SpawnedTask::spawn(work)))
    }

    /// The outcome, if it comes soon.
    fn wait_a_moment(&mut self) -> Option<Result<T>> {
        let Self(handle, task) = self;
        let ended = handle.block_on(async { tokio::time::timeout(SIGNAL_INTERVAL, task).await });
        Some(ended.ok()?.unwrap_or_else(|panic| {
            Err(exec_datafusion_err!(
                "the statement ran into a bug ({panic}); write it another way"
            ))
        }))
    }

    /// Waits without touching Python, for a thread that is not Python's.
    pub fn wait(mut self) -> Result<T> {
        loop {
            if let Some(outcome) = self.wait_a_moment() {
                return outcome;
            }
        }
    }
}

/// Runs `work` with the GIL released. Ctrl-C cancels it.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> PyResult<T> {
    let mut task = Task::spawn(work).map_err(errors::raised)?;
    loop {
        match py.detach(|| task.wait_a_moment()) {
            Some(outcome) => return outcome.map_err(errors::raised),
            None => py.check_signals()?,
        }
    }
}

/// A value that an orphaned process can neither use nor drop, since either may take a lock.
#[derive(Debug)]
pub struct ForkSafe<T>(Option<T>);

impl<T> ForkSafe<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn get(&self) -> Result<&T> {
        refuse_if_orphaned()?;
        self.0.as_ref().ok_or_else(|| exec_datafusion_err!("the query has ended"))
    }

    pub fn take(&mut self) -> Result<Option<T>> {
        refuse_if_orphaned().map(|()| self.0.take())
    }
}

impl<T> Drop for ForkSafe<T> {
    fn drop(&mut self) {
        if is_orphaned() {
            std::mem::forget(self.0.take());
        }
    }
}
