//! Chooses the object store for a location: the host's if it registered one, else our own.

use std::sync::Arc;

use datafusion::execution::object_store::ObjectStoreRegistry;
use object_store::ObjectStore;
use tokio::sync::OnceCell;
use url::Url;

use super::access::{Access, HostStore, StoreId, StoreKind};
use super::{AccessPolicy, Clients, Location, Object, Properties, Requests};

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
    properties: Properties,
    /// Credentials that hold under a prefix only.
    scoped: Vec<(String, Properties)>,
}

fn for_stores(properties: &Properties) -> Properties {
    let prefixes = ["s3.", "client.", "gcs.", "adls."];
    properties.iter().filter(|(key, _)| prefixes.iter().any(|p| key.starts_with(p))).collect()
}

impl Storage {
    /// `owner` is the properties that the user gave the table or its catalog.
    pub(crate) fn new(stores: &Arc<Stores>, owner: &Arc<Properties>) -> Self {
        let (stores, properties) = (Arc::clone(stores), for_stores(owner));
        Self { stores, owner: Arc::clone(owner), properties, scoped: Vec::new() }
    }

    /// With the properties and credentials that a catalog gave for one table, in place of the owner's.
    pub(crate) fn with_vended(
        self,
        properties: &Properties,
        scoped: Vec<(String, Properties)>,
    ) -> Self {
        Self { properties: for_stores(properties), scoped, ..self }
    }

    /// Chooses the store. It does no I/O.
    pub(crate) fn open(&self, location: Location) -> Object {
        let Stores { clients, requests, policy, .. } = &*self.stores;
        let (kind, store, properties) = match self.stores.registered(&location) {
            Some(store) => (
                StoreKind::Host(HostStore(Arc::clone(&store))),
                Arc::new(OnceCell::new_with(Some(store))),
                Properties::default(),
            ),
            None => {
                let properties = self.properties_for(&location);
                let address =
                    properties.iter().filter(|(key, _)| ADDRESS_KEYS.contains(key)).collect();
                let kind = StoreKind::Own { address, owner: Arc::clone(&self.owner) };
                (kind, clients.slot(location.root(), &properties), properties)
            }
        };
        let access = Access {
            id: StoreId { store: kind, policy: policy.clone() },
            requests: Arc::clone(requests),
            properties,
            store,
            clients: Arc::clone(clients),
        };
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
