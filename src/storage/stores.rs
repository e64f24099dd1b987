//! Chooses the object store for a location: the host's if it registered one, else our own.

use std::sync::Arc;

use datafusion::execution::object_store::ObjectStoreRegistry;
use object_store::ObjectStore;
use url::Url;

use super::access::{Access, HostStore, StoreId, StoreKind};
use super::vended::{Grant, Renewing, Vendor};
use super::{AccessPolicy, Clients, Location, Object, Properties, Requests};

/// The properties that can send a bucket's name to another server or account.
const ADDRESS_KEYS: [&str; 16] = [
    "s3.proxy-uri",
    "hdfs.host",
    "hdfs.port",
    "adls.account-host",
    "adls.blob-storage-authority",
    "adls.connection-string",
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

/// The stores as one statement sees them. The host's registry is consulted and never written: it
/// holds one store a bucket, and ours differ by credentials too.
#[derive(Debug)]
pub(crate) struct Stores {
    pub(crate) host: Arc<dyn ObjectStoreRegistry>,
    pub(crate) clients: Arc<Clients>,
    pub(crate) requests: Arc<Requests>,
    pub(crate) policy: AccessPolicy,
}

impl Stores {
    fn registered(&self, location: &Location) -> Option<Arc<dyn ObjectStore>> {
        [location.scheme.as_str(), location.family()].into_iter().find_map(|scheme| {
            let url = Url::parse(&format!("{scheme}://{}/", location.authority)).ok()?;
            self.host.get_store(&url).ok()
        })
    }
}

/// The stores as one table sees them, with its catalog's settings and its own credentials.
#[derive(Debug, Clone)]
pub(crate) struct Storage {
    stores: Arc<Stores>,
    /// What the user gave the table or its catalog.
    owner: Arc<Properties>,
    grant: Arc<Renewing>,
}

impl Storage {
    /// `owner` is the properties that the user gave the table or its catalog.
    pub(crate) fn new(stores: &Arc<Stores>, owner: &Arc<Properties>) -> Self {
        let grant = Grant { properties: Properties::clone(owner), scoped: Vec::new() };
        Self::granted(stores, owner, grant, None)
    }

    /// With the properties and credentials that a catalog gave for one table, in place of the owner's.
    pub(crate) fn granted(
        stores: &Arc<Stores>,
        owner: &Arc<Properties>,
        grant: Grant,
        vendor: Option<Arc<dyn Vendor>>,
    ) -> Self {
        Self {
            stores: Arc::clone(stores),
            owner: Arc::clone(owner),
            grant: Renewing::new(grant, vendor),
        }
    }

    /// Chooses the store. It does no I/O.
    pub(crate) fn open(&self, location: Location) -> Object {
        let Stores { clients, requests, policy, .. } = &*self.stores;
        let kind = match self.stores.registered(&location) {
            Some(store) => StoreKind::Host(HostStore(store)),
            None => {
                let properties = self.grant.latest().for_store_at(&location);
                let address =
                    properties.iter().filter(|(key, _)| ADDRESS_KEYS.contains(key)).collect();
                StoreKind::Own { address, owner: Arc::clone(&self.owner) }
            }
        };
        let access = Access {
            id: StoreId { store: kind, policy: policy.clone() },
            requests: Arc::clone(requests),
            opened: location.clone(),
            grant: Arc::clone(&self.grant),
            clients: Arc::clone(clients),
            built: Default::default(),
        };
        Object { access: Arc::new(access), location }
    }
}
