//! Old versions by identity, bounded by their weight in memory.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::metadata::{Fields, Metadata};
use crate::storage::StoreId;

/// A key, its place in the list, and the allocator's overhead.
const ENTRY_WEIGHT: usize = 512;

/// A file's name is not enough: a Hadoop table that is dropped and made again reuses its names.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) store: StoreId,
    /// The folder in which the current file lies.
    pub(super) folder: Arc<str>,
    pub(super) table_uuid: Option<Arc<str>>,
    pub(super) file: Arc<str>,
    pub(super) timestamp_ms: i64,
}

/// What became of a listed version.
#[derive(Debug, Clone)]
pub(super) enum Outcome {
    Found(Arc<Metadata>),
    /// Why it is missing.
    Missing(&'static str),
}

impl Outcome {
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::Found(metadata) => metadata.weight + ENTRY_WEIGHT,
            Self::Missing(_) => ENTRY_WEIGHT,
        }
    }

    /// The fields that it answers for.
    pub(super) fn fields(&self) -> Fields {
        match self {
            Self::Found(metadata) => metadata.asked,
            Self::Missing(_) => Fields::all(),
        }
    }
}

#[derive(Debug)]
pub(super) struct Cache(Mutex<Entries>);

#[derive(Debug)]
struct Entries {
    by_key: LruCache<Key, Outcome>,
    weight: usize,
    capacity: usize,
}

impl Cache {
    pub(super) fn new(capacity: usize) -> Self {
        Self(Mutex::new(Entries { by_key: LruCache::unbounded(), weight: 0, capacity }))
    }

    pub(super) fn resize(&self, capacity: usize) {
        let mut entries = self.0.lock();
        entries.capacity = capacity;
        entries.evict();
    }

    pub(super) fn get(&self, key: &Key) -> Option<Outcome> {
        self.0.lock().by_key.get(key).cloned()
    }

    pub(super) fn put(&self, key: &Key, outcome: &Outcome) {
        let mut entries = self.0.lock();
        if outcome.weight() > entries.capacity {
            return;
        }
        entries.weight += outcome.weight();
        if let Some(old) = entries.by_key.put(key.clone(), outcome.clone()) {
            entries.weight -= old.weight();
        }
        entries.evict();
    }
}

impl Entries {
    fn evict(&mut self) {
        while self.weight > self.capacity
            && let Some((_, oldest)) = self.by_key.pop_lru()
        {
            self.weight -= oldest.weight();
        }
    }
}
