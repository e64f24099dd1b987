//! Wraps the host's catalogs so that a table can stand where a schema is expected (`t.refs`), and a
//! schema where a catalog is (`ns.t.refs`). What is really there always wins. Nothing here does I/O.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use datafusion::catalog::{CatalogProvider, CatalogProviderList, SchemaProvider};
use datafusion::common::{TableReference, not_impl_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use parking_lot::{Mutex, RwLock};

use super::schema::{ALL_TABLES, Schema};
use crate::versions::{Engine, Source};

tokio::task_local! {
    static NO_STAND_INS: ();
}

/// Runs `CREATE SCHEMA t`, or `CREATE TABLE t.refs` in it, without the table `t` taking those names.
pub(super) async fn without_stand_ins<T>(work: impl Future<Output = T>) -> T {
    NO_STAND_INS.scope((), work).await
}

fn stand_ins_allowed() -> bool {
    NO_STAND_INS.try_with(|()| ()).is_err()
}

/// A catalog and a schema.
pub(super) type Place = (String, String);

#[derive(Debug)]
pub(super) struct Names {
    pub(super) engine: Arc<Engine>,
    host: Arc<dyn CatalogProviderList>,
    /// The tables that were given by location.
    pub(super) tables: RwLock<BTreeMap<Place, BTreeMap<String, Source>>>,
    state: Weak<RwLock<SessionState>>,
    defaults: Mutex<Place>,
}

fn defaults_of(config: &ConfigOptions) -> Place {
    (config.catalog.default_catalog.clone(), config.catalog.default_schema.clone())
}

impl Names {
    pub(super) fn new(
        engine: &Arc<Engine>,
        now: &SessionState,
        state: Weak<RwLock<SessionState>>,
    ) -> Self {
        let defaults = Mutex::new(defaults_of(now.config_options()));
        Self {
            engine: Arc::clone(engine),
            host: Arc::clone(now.catalog_list()),
            tables: RwLock::default(),
            state,
            defaults,
        }
    }

    /// The session's default catalog and schema. The caller may hold the session's lock, so
    /// this never waits for it, and falls back on what it saw last.
    pub(super) fn defaults(&self) -> Place {
        let mut defaults = self.defaults.lock();
        if let Some(state) = self.state.upgrade()
            && let Some(state) = state.try_read_recursive()
        {
            *defaults = defaults_of(state.config_options());
        }
        defaults.clone()
    }

    pub(super) fn name_table(&self, name: TableReference, config: &ConfigOptions, source: Source) {
        let name = name.resolve(&config.catalog.default_catalog, &config.catalog.default_schema);
        let place = (name.catalog.to_string(), name.schema.to_string());
        self.tables.write().entry(place).or_default().insert(name.table.to_string(), source);
    }

    pub(super) fn located(&self, place: &Place, table: &str) -> Option<Source> {
        self.tables.read().get(place)?.get(table).cloned()
    }

    /// The table of this name. An attached catalog may have any.
    pub(super) fn source(&self, place: &Place, table: &str) -> Option<Source> {
        self.located(place, table).or_else(|| {
            self.is_attached(&place.0).then(|| Source::named(&place.0, &place.1, table))
        })
    }

    fn is_attached(&self, catalog: &str) -> bool {
        self.engine.catalogs.get(catalog).is_some()
    }
}

#[derive(Debug)]
pub(super) struct CatalogList(pub(super) Arc<Names>);

impl CatalogProviderList for CatalogList {
    fn register_catalog(
        &self,
        name: String,
        catalog: Arc<dyn CatalogProvider>,
    ) -> Option<Arc<dyn CatalogProvider>> {
        self.0.host.register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        let attached = self.0.engine.catalogs.all();
        united(self.0.host.catalog_names(), attached.iter().map(|catalog| catalog.name.clone()))
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        let names = &self.0;
        let host = names.host.catalog(name);
        let is_real = host.is_some() || names.is_attached(name);
        let place = (names.defaults().0, name.to_owned());
        let has_tables =
            || names.tables.read().get(&place).is_some_and(|tables| !tables.is_empty());
        let stands_in = stand_ins_allowed() && (has_tables() || names.is_attached(&place.0));
        (is_real || stands_in).then(|| {
            Arc::new(Catalog { names: Arc::clone(names), name: name.to_owned(), host }) as _
        })
    }
}

pub(super) fn united(
    mut names: Vec<String>,
    more: impl IntoIterator<Item = String>,
) -> Vec<String> {
    let mut seen: std::collections::HashSet<String> = names.iter().cloned().collect();
    names.extend(more.into_iter().filter(|name| seen.insert(name.clone())));
    names
}

/// A host's catalog, an attached one, both at once, or a schema standing in for one.
#[derive(Debug)]
struct Catalog {
    names: Arc<Names>,
    name: String,
    host: Option<Arc<dyn CatalogProvider>>,
}

impl Catalog {
    /// The table that `<this>.<name>.refs` would be about.
    fn table_standing_in(&self, name: &str) -> Option<Source> {
        let names = &self.names;
        let (default_catalog, default_schema) = names.defaults();
        if self.name == default_catalog {
            return names.source(&(default_catalog, default_schema), name);
        }
        let in_default_catalog = (default_catalog, self.name.clone());
        let located = names.located(&(self.name.clone(), default_schema), name);
        names.located(&in_default_catalog, name).or(located).or_else(|| {
            match names.is_attached(&self.name) {
                // A warehouse folder can have tables outside any namespace.
                true => Some(Source::named(&self.name, "", name)),
                false => names.source(&in_default_catalog, name).filter(|_| self.host.is_none()),
            }
        })
    }

    fn writable(&self) -> Result<&Arc<dyn CatalogProvider>> {
        match &self.host {
            Some(host) => Ok(host),
            None => not_impl_err!("catalog {} is read-only", self.name),
        }
    }
}

impl CatalogProvider for Catalog {
    fn schema_names(&self) -> Vec<String> {
        let attached = self.names.engine.catalogs.get(&self.name);
        let ours = attached.into_iter().flat_map(|catalog| {
            catalog.known_namespaces().into_iter().chain([ALL_TABLES.to_owned()])
        });
        united(self.host.as_ref().map(|host| host.schema_names()).unwrap_or_default(), ours)
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let host = self.host.as_ref().and_then(|host| host.schema(name));

        let owner = self.table_standing_in(name).filter(|_| stand_ins_allowed());
        let attached = self.names.engine.catalogs.get(&self.name);
        let exists =
            host.is_some() || owner.is_some() || (attached.is_some() && stand_ins_allowed());
        let place = (self.name.clone(), name.to_owned());
        exists.then(|| {
            Arc::new(Schema { names: Arc::clone(&self.names), place, host, attached, owner }) as _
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
        if !cascade && self.names.tables.read().get(&place).is_some_and(|tables| !tables.is_empty())
        {
            return datafusion::common::exec_err!(
                "Cannot drop schema {name} because Iceberg tables are registered in it"
            );
        }
        let dropped = self.writable()?.deregister_schema(name, cascade)?;
        self.names.tables.write().remove(&place);
        Ok(dropped)
    }
}
