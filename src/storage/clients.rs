//! The clients of stores and catalogs that a runtime keeps, so that their connections and tokens
//! outlive a statement and a session.

use std::any::Any;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use object_store::ObjectStore;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::location::Location;
use super::properties::Properties;
use super::vended::Vendor;
use crate::error::{Error, Result};

/// Each table of a catalog may come with credentials of its own.
const KEPT_CLIENTS: NonZeroUsize = NonZeroUsize::new(512).unwrap();

pub(crate) struct Clients {
    slots: Mutex<LruCache<(String, Properties), Arc<dyn Any + Send + Sync>>>,
    #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
    connector: super::cloud::SharedConnector,
}

impl Default for Clients {
    fn default() -> Self {
        Self {
            slots: Mutex::new(LruCache::new(KEPT_CLIENTS)),
            #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
            connector: Default::default(),
        }
    }
}

impl std::fmt::Debug for Clients {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Clients")
    }
}

impl Clients {
    /// The place for the client with this name and exactly these properties, credentials included.
    pub(crate) fn slot<T: Send + Sync + 'static>(
        &self,
        name: String,
        properties: &Properties,
    ) -> Arc<OnceCell<T>> {
        let new = || Arc::new(OnceCell::<T>::new()) as _;
        let slot = Arc::clone(self.slots.lock().get_or_insert((name, properties.clone()), new));
        slot.downcast().unwrap_or_default()
    }

    /// Builds a cloud store. Local files are only ever read through the session's own store, so a
    /// host that removes it forbids them.
    pub(super) async fn build_store(
        &self,
        location: &Location,
        properties: &Properties,
        #[cfg_attr(not(feature = "s3"), expect(unused_variables))] signer: Option<Arc<dyn Vendor>>,
    ) -> Result<Arc<dyn ObjectStore>> {
        if location.authority.is_empty() && location.is_in_cloud() {
            return Err(Error::config("the location names no bucket"));
        }
        let build_with = |feature: &str| format!("build with the `{feature}` feature");
        let remedy = match location.family() {
            #[cfg(feature = "s3")]
            "s3" => return super::s3::store(location, properties, &self.connector, signer).await,
            #[cfg(feature = "gcs")]
            "gs" => return super::gcs::store(location, properties, &self.connector),
            #[cfg(feature = "azure")]
            "abfss" => return super::azure::store(location, properties, &self.connector),
            #[cfg(feature = "hdfs")]
            "hdfs" | "viewfs" => return super::hdfs::store(location, properties),
            "file" => "use s3://, gs://, abfss:// or hdfs://".into(),
            other => [
                ("s3", "s3"),
                ("gs", "gcs"),
                ("abfss", "azure"),
                ("hdfs", "hdfs"),
                ("viewfs", "hdfs"),
            ]
            .into_iter()
            .find(|(family, _)| *family == other)
            .map_or_else(
                || "use a path, s3://, gs://, abfss:// or hdfs://".into(),
                |(_, name)| build_with(name),
            ),
        };
        let problem = format!(
            "no object store serves {}://; {remedy}, or register a store on the session",
            location.scheme
        );
        Err(Error::config(properties.scrub(&problem)))
    }
}
