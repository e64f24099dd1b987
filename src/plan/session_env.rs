//! What a session owns: its options, catalogs, policy and listener, and its use of a runtime.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;

use crate::catalog::Catalogs;
use crate::error::{Error, Result};
use crate::runtime::{Listener, QueryEnv, SessionRuntime};
use crate::storage::AccessPolicy;

/// It lives in the session's configuration, so a context that is derived from another starts with a
/// copy, and changes only that. `session/settings.rs` makes it an extension that `SET` can reach.
#[derive(Debug, Clone)]
pub(crate) struct SessionEnv {
    pub(crate) runtime: SessionRuntime,
    pub(crate) catalogs: Catalogs,
    pub(crate) policy: AccessPolicy,
    pub(crate) listener: Listener,
}

impl SessionEnv {
    pub(crate) fn of(config: &ConfigOptions) -> Option<&Self> {
        config.extensions.get()
    }

    pub(crate) fn installed_in(config: &ConfigOptions) -> Result<&Self> {
        let problem = "this session has no iceberg settings, because its configuration was replaced; register the extension again";
        Self::of(config).ok_or_else(|| Error::config(problem))
    }

    /// Whether the session may learn which local files exist.
    pub(crate) fn may_see_local_files(&self, host: &RuntimeEnv) -> bool {
        !self.policy.restricts_locations()
            && host.object_store(ObjectStoreUrl::local_filesystem()).is_ok()
    }

    /// What one statement reads with, when `host` runs it.
    pub(crate) fn for_query(&self, host: &RuntimeEnv) -> Arc<QueryEnv> {
        QueryEnv::new(&self.runtime, &self.policy, &self.listener, host)
    }
}
