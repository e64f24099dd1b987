//! Chooses the object store for a location: the host's if it registered one, else our own.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::object_store::ObjectStoreRegistry;
use lru::LruCache;
use object_store::ObjectStore;
use parking_lot::Mutex;
use url::Url;

use super::{Gate, Location, Object, Properties};
use crate::error::{Error, Result};

/// Each table of a catalog may come with credentials of its own.
const KEPT_STORES: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// The properties that can send a bucket's name to another server or account.
const ADDRESS_KEYS: [&str; 10] = [
    "s3.endpoint",
    "s3.profile-name",
    "s3.region",
    "client.endpoint",
    "client.profile-name",
    "client.region",
    "gcs.service.host",
    "adls.endpoint",
    "adls.account-name",
    "adls.auth.shared-key.account.name",
];

type LazyStore = tokio::sync::OnceCell<Arc<dyn ObjectStore>>;

/// A session's stores. The host's registry is consulted and never written: it holds one store a
/// bucket, and ours differ by credentials too.
#[derive(Debug)]
pub(crate) struct Stores {
    host: Arc<dyn ObjectStoreRegistry>,
    own: Mutex<LruCache<(String, Properties), Arc<LazyStore>>>,
    gate: Mutex<Arc<Gate>>,
    #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
    connector: super::cloud::SharedConnector,
}

/// Tells stores apart for the cache, whatever credentials opened them.
#[derive(Debug, Clone)]
pub(crate) enum StoreId {
    /// Held so that no other store can take its address.
    Host(Arc<dyn ObjectStore>),
    /// One of our own, by its [`ADDRESS_KEYS`].
    Own(Properties),
}

impl StoreId {
    fn parts(&self) -> (usize, Option<&Properties>) {
        match self {
            Self::Host(store) => (Arc::as_ptr(store).cast::<()>().addr(), None),
            Self::Own(address) => (0, Some(address)),
        }
    }
}

impl PartialEq for StoreId {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl Eq for StoreId {}

impl std::hash::Hash for StoreId {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.parts().hash(state);
    }
}

impl Stores {
    pub(crate) fn new(host: Arc<dyn ObjectStoreRegistry>, gate: Gate) -> Self {
        Self {
            host,
            own: Mutex::new(LruCache::new(KEPT_STORES)),
            gate: Mutex::new(Arc::new(gate)),
            #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
            connector: Default::default(),
        }
    }

    pub(crate) fn gate(&self) -> Arc<Gate> {
        Arc::clone(&self.gate.lock())
    }

    /// Applies changed limits to the reads that start from now on.
    pub(crate) fn limit(&self, concurrency: usize, max_bytes: u32, timeout: Duration) {
        let mut gate = self.gate.lock();
        if (gate.concurrency, gate.max_bytes, gate.timeout) != (concurrency, max_bytes, timeout) {
            *gate = Arc::new(Gate::new(concurrency, max_bytes, timeout));
        }
    }

    fn registered(&self, location: &Location) -> Option<Arc<dyn ObjectStore>> {
        [location.scheme.as_str(), location.family()].into_iter().find_map(|scheme| {
            let url = Url::parse(&format!("{scheme}://{}/", location.authority)).ok()?;
            self.host.get_store(&url).ok()
        })
    }

    async fn build(
        &self,
        location: &Location,
        properties: &Properties,
    ) -> Result<Arc<dyn ObjectStore>> {
        if location.authority.is_empty() && matches!(location.family(), "s3" | "gs" | "abfss") {
            return Err(Error::config("the location names no bucket"));
        }
        let feature = match location.family() {
            "file" => return Ok(Arc::new(object_store::local::LocalFileSystem::new())),
            #[cfg(feature = "s3")]
            "s3" => return super::aws::store(location, properties, &self.connector).await,
            #[cfg(feature = "gcs")]
            "gs" => return super::gcs::store(location, properties, &self.connector),
            #[cfg(feature = "azure")]
            "abfss" => return super::azure::store(location, properties, &self.connector),
            other => [("s3", "s3"), ("gs", "gcs"), ("abfss", "azure")]
                .into_iter()
                .find(|(family, _)| *family == other),
        };
        let remedy = match feature {
            Some((_, feature)) => format!("build with the `{feature}` feature"),
            None => "use a path, s3://, gs:// or abfss://".into(),
        };
        let problem = format!(
            "no object store serves {}://; {remedy}, or register a store on the session",
            location.scheme
        );
        Err(Error::config(properties.scrub(&problem)))
    }
}

/// The way into one bucket or file system.
#[derive(Debug)]
pub(crate) struct Access {
    pub(crate) id: StoreId,
    pub(crate) gate: Arc<Gate>,
    pub(super) properties: Properties,
    store: Arc<LazyStore>,
    stores: Arc<Stores>,
}

impl Access {
    pub(super) fn has_store(&self, location: &Location) -> bool {
        let is_bucket = matches!(location.family(), "s3" | "gs" | "abfss");
        self.store.initialized()
            || location.is_local()
            || (is_bucket && !location.authority.is_empty())
    }

    pub(super) async fn store(&self, location: &Location) -> Result<&dyn ObjectStore> {
        // Boxed, because the cloud builders' futures are large and seldom run.
        let build = || {
            Box::pin(async {
                self.gate.in_time(self.stores.build(location, &self.properties)).await?
            })
        };
        Ok(self.store.get_or_try_init(build).await?.as_ref())
    }
}

/// The stores as one table sees them, with its catalog's settings and its own credentials.
#[derive(Debug, Clone)]
pub(crate) struct Storage {
    stores: Arc<Stores>,
    properties: Properties,
    /// Credentials that hold under a prefix only.
    scoped: Vec<(String, Properties)>,
}

impl Storage {
    pub(crate) fn new(
        stores: &Arc<Stores>,
        properties: &Properties,
        scoped: Vec<(String, Properties)>,
    ) -> Self {
        let for_stores = |(key, _): &(&str, &str)| {
            ["s3.", "client.", "gcs.", "adls."].iter().any(|p| key.starts_with(p))
        };
        Self {
            stores: Arc::clone(stores),
            properties: properties.iter().filter(for_stores).collect(),
            scoped,
        }
    }

    /// Chooses the store. One of our own is not built before its first request, so a query that a
    /// catalog's reply answers needs no access to storage.
    pub(crate) fn open(&self, location: Location) -> Object {
        let stores = &self.stores;
        let (id, store, properties) = match stores.registered(&location) {
            Some(store) => (
                StoreId::Host(Arc::clone(&store)),
                Arc::new(LazyStore::new_with(Some(store))),
                Properties::default(),
            ),
            None => {
                let properties = self.properties_for(&location);
                let key = (location.root(), properties.clone());
                let store = Arc::clone(stores.own.lock().get_or_insert(key, Arc::default));
                (
                    StoreId::Own(
                        properties.iter().filter(|(key, _)| ADDRESS_KEYS.contains(key)).collect(),
                    ),
                    store,
                    properties,
                )
            }
        };
        let access =
            Access { id, gate: stores.gate(), properties, store, stores: Arc::clone(stores) };
        Object { access: Arc::new(access), location }
    }

    fn properties_for(&self, location: &Location) -> Properties {
        let mut spellings = vec![location.to_string(), location.canonical()];
        if let Some((container, host)) = location.authority.split_once('@') {
            // OneLake scopes credentials by https:// URL, and gives locations as abfss://.
            spellings.push(format!("https://{host}/{container}/{}", location.key));
        }
        let covers = |prefix: &str| {
            spellings.iter().any(|spelling| format!("{spelling}/").starts_with(prefix))
        };
        match self
            .scoped
            .iter()
            .filter(|(prefix, _)| covers(prefix))
            .max_by_key(|(prefix, _)| prefix.len())
        {
            Some((_, credentials)) => self.properties.with(credentials),
            None => self.properties.clone(),
        }
    }
}
