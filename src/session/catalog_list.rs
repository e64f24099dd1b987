//! Wraps the host's catalogs, so that our names also work where no SQL query is planned: in
//! `ctx.table`, `DESCRIBE`, `COPY` and `SHOW TABLES`. What the host really has always wins.
//!
//! DataFusion does not tell a catalog which session is asking, so this answers for the context that
//! installed it. `planner.rs` answers for the session that plans a query.

use std::sync::Arc;

use datafusion::catalog::{CatalogProvider, CatalogProviderList, SchemaProvider, Session};
use datafusion::common::{exec_err, not_impl_err};
use datafusion::error::Result;

use super::inventing::Inventing;
use super::names::Names;
use super::registration::Registration;
use super::schema::{Schema, united};
use super::scope::{ALL_TABLES, Scope};

#[derive(Debug)]
pub(super) struct CatalogList {
    pub(super) host: Arc<dyn CatalogProviderList>,
    pub(super) names: Arc<Names>,
    pub(super) registration: Arc<Registration>,
}

/// `list` without our wrapper, if it has one.
pub(super) fn unwrapped(list: Arc<dyn CatalogProviderList>) -> Arc<dyn CatalogProviderList> {
    list.downcast_ref::<CatalogList>().map(|ours| Arc::clone(&ours.host)).unwrap_or(list)
}

/// The names of the session that has this state. `None` if the extension is not installed.
pub(super) fn scope_of(state: &dyn Session) -> Option<Scope> {
    Scope::of(state, unwrapped(state.catalog_list()))
}

impl CatalogProviderList for CatalogList {
    fn register_catalog(
        &self,
        name: String,
        catalog: Arc<dyn CatalogProvider>,
    ) -> Option<Arc<dyn CatalogProvider>> {
        self.host.register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        let (_, env) = self.registration.current();
        united(self.host.catalog_names(), env.catalogs.all().map(|catalog| catalog.name.clone()))
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        let (host, (defaults, env)) = (self.host.catalog(name), self.registration.current());
        let is_real = host.is_some() || env.catalogs.get(name).is_some();
        let may_be_schema = || {
            env.catalogs.get(&defaults.0).is_some()
                || self.names.has_any_in(&(defaults.0.clone(), name.to_owned()))
        };
        if !is_real && (Inventing::now() == Inventing::Nothing || !may_be_schema()) {
            return None;
        }
        let scope =
            Scope { host: Arc::clone(&self.host), names: Arc::clone(&self.names), defaults, env };
        let registration = Arc::clone(&self.registration);
        Some(Arc::new(Catalog { scope, registration, name: name.to_owned(), host }))
    }
}

/// A host's catalog, an attached one, both at once, or a schema in the place of a catalog.
#[derive(Debug)]
struct Catalog {
    scope: Scope,
    registration: Arc<Registration>,
    name: String,
    host: Option<Arc<dyn CatalogProvider>>,
}

impl Catalog {
    fn writable(&self) -> Result<&Arc<dyn CatalogProvider>> {
        match &self.host {
            Some(host) => Ok(host),
            None => not_impl_err!("catalog {} is read-only", self.name),
        }
    }
}

impl CatalogProvider for Catalog {
    fn schema_names(&self) -> Vec<String> {
        let ours = self.scope.env.catalogs.get(&self.name).into_iter().flat_map(|catalog| {
            catalog.known_namespaces().into_iter().chain([ALL_TABLES.to_owned()])
        });
        united(self.host.as_ref().map(|host| host.schema_names()).unwrap_or_default(), ours)
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let host = self.host.as_ref().and_then(|host| host.schema(name));
        let place = (self.name.clone(), name.to_owned());
        let invents = || match (Inventing::now(), self.scope.env.catalogs.get(&self.name)) {
            (Inventing::Nothing, _) => false,
            (Inventing::WhatIsHarmless, Some(attached)) if self.host.is_some() => {
                let is_located =
                    self.scope.owner(&place).is_some_and(|table| table.catalog().is_none());
                name == ALL_TABLES || attached.knows_namespace(name) || is_located
            }
            (_, attached) => attached.is_some() || self.scope.owner(&place).is_some(),
        };
        (host.is_some() || invents()).then(|| {
            let (scope, registration) = (self.scope.clone(), Arc::clone(&self.registration));
            Arc::new(Schema { scope, registration, place, host }) as _
        })
    }

    fn register_schema(
        &self,
        name: &str,
        schema: Arc<dyn SchemaProvider>,
    ) -> Result<Option<Arc<dyn SchemaProvider>>> {
        self.writable()?.register_schema(name, schema)
    }

    fn deregister_schema(
        &self,
        name: &str,
        cascade: bool,
    ) -> Result<Option<Arc<dyn SchemaProvider>>> {
        let place = (self.name.clone(), name.to_owned());
        if !cascade && self.scope.names.has_any_in(&place) {
            return exec_err!(
                "Cannot drop schema {name} because Iceberg tables are registered in it"
            );
        }
        let dropped = self.writable()?.deregister_schema(name, cascade)?;
        self.scope.names.remove_place(&place);
        Ok(dropped)
    }
}
