//! The way into one bucket or file system, with one set of credentials.

use std::sync::Arc;

use object_store::ObjectStore;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::clients::Clients;
use super::location::Location;
use super::policy::AccessPolicy;
use super::properties::Properties;
use super::requests::Requests;
use super::vended::{Grant, Renewing};
use crate::error::{Error, ErrorKind, Result};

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

type Slot = Arc<OnceCell<Arc<dyn ObjectStore>>>;

#[derive(Debug)]
pub(crate) struct Access {
    pub(crate) id: StoreId,
    pub(crate) requests: Arc<Requests>,
    /// The place that it was opened for, which decides between scoped credentials.
    pub(super) opened: Location,
    pub(super) grant: Arc<Renewing>,
    pub(super) clients: Arc<Clients>,
    /// One of our stores is built at its first request, so a query that a catalog's reply answers needs
    /// no access to storage. It is built again for a renewed grant.
    pub(super) built: Mutex<Option<(Arc<Grant>, Properties, Slot)>>,
}

/// A store, and the grant that it was built from.
pub(super) struct Connected {
    pub(super) store: Arc<dyn ObjectStore>,
    grant: Arc<Grant>,
}

impl Access {
    pub(super) fn has_store(&self, location: &Location) -> bool {
        matches!(self.id.store, StoreKind::Host(_))
            || (location.is_in_cloud() && !location.authority.is_empty())
            || (location.is_in_hadoop() && cfg!(feature = "hdfs"))
    }

    /// Makes a store's message safe to show.
    pub(super) fn scrub(&self, message: &str) -> String {
        let built = self.built.lock();
        built
            .as_ref()
            .map_or(&Properties::default(), |(_, properties, _)| properties)
            .scrub(message)
    }

    /// Every request gets its store here, so this is where the policy is enforced.
    pub(super) async fn connect(&self, location: &Location) -> Result<Connected> {
        self.id.policy.check(location)?;
        if let StoreKind::Host(HostStore(store)) = &self.id.store {
            return Ok(Connected { store: Arc::clone(store), grant: self.grant.latest() });
        }
        // Boxed, because these futures are large and seldom run.
        let grant = Box::pin(self.grant.fresh()).await;
        let signer = self.grant.vendor.clone().filter(|vendor| vendor.signer_id().is_some());
        let (properties, slot) = {
            let mut built = self.built.lock();
            built.take_if(|(its, ..)| !Arc::ptr_eq(its, &grant));
            let (_, properties, slot) = built.get_or_insert_with(|| {
                let properties = grant.for_store_at(&self.opened);
                let name = format!(
                    "{} {:?}",
                    location.root(),
                    signer.as_ref().and_then(|it| it.signer_id())
                );
                (Arc::clone(&grant), properties.clone(), self.clients.slot(name, &properties))
            });
            (properties.clone(), Arc::clone(slot))
        };
        let build = || {
            Box::pin(async {
                self.requests
                    .in_time(self.clients.build_store(location, &properties, signer))
                    .await?
            })
        };
        Ok(Connected { store: Arc::clone(slot.get_or_try_init(build).await?), grant })
    }

    /// Whether a request that failed with `error` may succeed with renewed credentials.
    pub(super) async fn may_retry(&self, used: &Connected, error: &Error) -> bool {
        error.kind() == ErrorKind::Denied
            && matches!(self.id.store, StoreKind::Own { .. })
            && Box::pin(self.grant.replace(&used.grant)).await
    }
}
