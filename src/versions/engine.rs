//! What a session's scans share, and what one statement's scans share.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::object_store::ObjectStoreRegistry;
use parking_lot::{Mutex, RwLock};

use super::cache::Cache;
use super::pin::{Pin, Plan};
use super::{Event, Needs, Source};
use crate::catalog::{Catalogs, ListedTable};
use crate::storage::{Gate, Properties, Stores};

/// The most that read buffers hold at once, in a session without a smaller memory limit.
const BYTES_IN_FLIGHT: u32 = 48 << 20;

/// The `iceberg.*` settings.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Options {
    pub(crate) all_history: bool,
    pub(crate) verify: bool,
    pub(crate) fail_on_missing: bool,
    pub(crate) skip_unreadable: bool,
    pub(crate) skip_broken_tables: bool,
    pub(crate) guess_latest: bool,
    pub(crate) concurrency: usize,
    pub(crate) cache_bytes: usize,
    pub(crate) max_file_bytes: u64,
    pub(crate) timeout_ms: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            all_history: false,
            verify: false,
            fail_on_missing: false,
            skip_unreadable: false,
            skip_broken_tables: false,
            guess_latest: false,
            concurrency: 128,
            cache_bytes: 64 << 20,
            max_file_bytes: 1 << 30,
            timeout_ms: 30_000,
        }
    }
}

type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

pub(crate) struct Engine {
    pub(crate) catalogs: Catalogs,
    pub(super) stores: Arc<Stores>,
    pub(super) cache: Cache,
    listener: RwLock<Option<Listener>>,
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Engine")
    }
}

impl Engine {
    pub(crate) fn new(host_stores: Arc<dyn ObjectStoreRegistry>) -> Self {
        let defaults = Options::default();
        let gate = Gate::new(
            defaults.concurrency,
            BYTES_IN_FLIGHT,
            Duration::from_millis(defaults.timeout_ms),
        );
        let stores = Arc::new(Stores::new(host_stores, gate));
        Self {
            catalogs: Catalogs::new(&stores),
            stores,
            cache: Cache::new(defaults.cache_bytes),
            listener: RwLock::default(),
        }
    }

    pub(crate) fn listen(&self, listener: Listener) {
        *self.listener.write() = Some(listener);
    }

    pub(crate) fn emit(&self, event: &Event) {
        let listener = self.listener.read().clone();
        match listener {
            Some(listener) => listener(event),
            None if matches!(event, Event::Progress { .. }) => {}
            None => ::log::warn!("{event}"),
        }
    }
}

/// The session as one statement's pins see it.
#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) engine: Arc<Engine>,
    pub(crate) options: Options,
    pub(crate) now_ms: i64,
    /// What this statement has fetched, where two scans may want it.
    pub(super) fetched: Cache,
    memory: MemoryReservation,
    /// The text of each warning given so far.
    warned: Mutex<HashSet<String>>,
}

impl Context {
    pub(super) fn reservation(&self) -> MemoryReservation {
        self.memory.new_empty()
    }

    /// Sends an event, unless another scan of this statement has sent the same.
    pub(crate) fn emit_once(&self, event: &Event) {
        if self.warned.lock().insert(event.to_string()) {
            self.engine.emit(event);
        }
    }

    pub(crate) fn warn(&self, message: String) {
        self.emit_once(&Event::Warning { message });
    }
}

/// Gives every scan of one table in a statement the same [`Pin`].
#[derive(Debug)]
pub(crate) struct Statement {
    pub(crate) context: Arc<Context>,
    /// What is asked of each table by key, and of each catalog's every table by name.
    tables: HashMap<(String, Properties), Plan>,
    catalogs: HashMap<String, Plan>,
    pins: Mutex<HashMap<(String, Properties), Arc<Pin>>>,
}

impl Statement {
    pub(crate) fn new(engine: &Arc<Engine>, options: Options, pool: &Arc<dyn MemoryPool>) -> Self {
        let bytes_in_flight = match pool.memory_limit() {
            MemoryLimit::Finite(limit) => (limit / 4).clamp(1, BYTES_IN_FLIGHT as usize) as u32,
            _ => BYTES_IN_FLIGHT,
        };
        engine.stores.limit(
            options.concurrency,
            bytes_in_flight,
            Duration::from_millis(options.timeout_ms),
        );
        engine.cache.resize(options.cache_bytes);
        let context = Context {
            engine: Arc::clone(engine),
            options,
            now_ms: chrono::Utc::now().timestamp_millis(),
            fetched: Cache::new(Options::default().cache_bytes),
            memory: MemoryConsumer::new("IcebergHistoryExec").register(pool),
            warned: Mutex::default(),
        };
        Self {
            context: Arc::new(context),
            tables: HashMap::new(),
            catalogs: HashMap::new(),
            pins: Mutex::default(),
        }
    }

    /// Announces a scan, so that one read can serve all of them.
    pub(crate) fn expect_table(&mut self, source: &Source, needs: Needs) {
        self.tables.entry(source.key()).or_default().add(Plan::of(needs));
    }

    pub(crate) fn expect_catalog(&mut self, catalog: &str, needs: Needs) {
        self.catalogs.entry(catalog.to_owned()).or_default().add(Plan::of(needs));
    }

    /// `listed` is the table as a catalog's listing gave it.
    pub(crate) fn pin(&self, source: Source, listed: Option<ListedTable>) -> Arc<Pin> {
        let key = source.key();
        let by_name = self.tables.get(&key);
        let mut plan = Plan::default();
        by_name
            .into_iter()
            .chain(source.catalog().and_then(|name| self.catalogs.get(name)))
            .for_each(|more| plan.add(*more));
        let new = || Arc::new(Pin::new(Arc::clone(&self.context), source, listed, plan));
        // A lone scan of a whole catalog forgets each table once it is done.
        if by_name.is_none() && plan.scans <= 1 {
            return new();
        }
        Arc::clone(self.pins.lock().entry(key).or_insert_with(new))
    }
}
