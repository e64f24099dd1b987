//! The way into one bucket or file system, with one set of credentials.

use std::sync::Arc;

use object_store::ObjectStore;
use tokio::sync::OnceCell;

use super::clients::Clients;
use super::location::Location;
use super::policy::AccessPolicy;
use super::properties::Properties;
use super::requests::Requests;
use crate::error::Result;

/// Equal only for two readers that see the same files at the same paths, and may share what they read.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct StoreId {
    pub(super) store: StoreKind,
    pub(super) policy: AccessPolicy,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum StoreKind {
    Host(HostStore),
    /// One of ours. Vended credentials change with every load, so `owner` stands for them: it is the
    /// properties that the user gave the table or its catalog.
    Own {
        address: Properties,
        owner: Arc<Properties>,
    },
}

/// A store that the host registered, compared by its address in memory.
#[derive(Debug, Clone)]
pub(super) struct HostStore(pub(super) Arc<dyn ObjectStore>);

impl PartialEq for HostStore {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(Arc::as_ptr(&self.0), Arc::as_ptr(&other.0))
    }
}

impl Eq for HostStore {}

impl std::hash::Hash for HostStore {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).cast::<()>().hash(state);
    }
}

#[derive(Debug)]
pub(crate) struct Access {
    pub(crate) id: StoreId,
    pub(crate) requests: Arc<Requests>,
    pub(super) properties: Properties,
    /// One of ours is built at its first request, so a query that a catalog's reply answers needs no
    /// access to storage.
    pub(super) store: Arc<OnceCell<Arc<dyn ObjectStore>>>,
    pub(super) clients: Arc<Clients>,
}

impl Access {
    pub(super) fn has_store(&self, location: &Location) -> bool {
        self.store.initialized() || (location.is_in_cloud() && !location.authority.is_empty())
    }

    /// Every request gets its store here, so this is where the policy is enforced.
    pub(super) async fn store(&self, location: &Location) -> Result<&dyn ObjectStore> {
        self.id.policy.check(location)?;
        // Boxed, because the cloud builders' futures are large and seldom run.
        let build = || {
            Box::pin(async {
                self.requests.in_time(self.clients.build_store(location, &self.properties)).await?
            })
        };
        Ok(self.store.get_or_try_init(build).await?.as_ref())
    }
}
