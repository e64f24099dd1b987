//! The catalogs attached to a session. Attaching stores properties; the first use connects.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::sync::Arc;

use futures::stream::{FuturesUnordered, StreamExt};
use parking_lot::{Mutex, RwLock};
use tokio::sync::OnceCell;

use super::warehouse::Warehouse;
use super::{Catalog, ListedTable, TablePointer};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::{Properties, Stores};

/// Ends the descent into a catalog that invents a child for every namespace, or a linked folder.
const MAX_NAMESPACE_LEVELS: usize = 32;
/// Every way to read a namespace with five dots.
const MAX_READINGS: usize = 32;
const LISTINGS_IN_FLIGHT: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Hive,
    Rest,
    Sql,
    Glue,
    Warehouse,
    Custom,
}

#[derive(Debug)]
pub(crate) struct Catalogs {
    stores: Arc<Stores>,
    by_name: RwLock<BTreeMap<String, Arc<Attached>>>,
}

impl Catalogs {
    pub(crate) fn new(stores: &Arc<Stores>) -> Self {
        Self { stores: Arc::clone(stores), by_name: RwLock::default() }
    }

    /// Replaces any catalog of that name.
    pub(crate) fn attach(
        &self,
        name: &str,
        properties: Properties,
        custom: Option<Arc<dyn Catalog>>,
    ) {
        let attached = Attached {
            name: name.to_owned(),
            properties,
            is_custom: custom.is_some(),
            client: OnceCell::new_with(custom),
            stores: Arc::clone(&self.stores),
            names: Mutex::default(),
        };
        self.by_name.write().insert(name.to_owned(), Arc::new(attached));
    }

    /// Sets one property, attaching the catalog if it is new.
    pub(crate) fn set(&self, name: &str, key: &str, value: &str) {
        let old = self.get(name);
        let mut properties = old.as_ref().map(|old| old.properties.clone()).unwrap_or_default();
        properties.set(key, value);
        self.attach(
            name,
            properties,
            old.filter(|old| old.is_custom).and_then(|old| old.client.get().cloned()),
        );
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<Attached>> {
        self.by_name.read().get(name).cloned()
    }

    pub(crate) fn require(&self, name: &str) -> Result<Arc<Attached>> {
        self.get(name).ok_or_else(|| not_attached(name))
    }

    pub(crate) fn all(&self) -> Vec<Arc<Attached>> {
        self.by_name.read().values().cloned().collect()
    }
}

pub(crate) fn not_attached(name: &str) -> Error {
    Error::config(format!("no catalog {name} is attached; SET iceberg.catalog.{name}.uri"))
}

pub(crate) struct Attached {
    pub(crate) name: String,
    pub(crate) properties: Properties,
    is_custom: bool,
    client: OnceCell<Arc<dyn Catalog>>,
    stores: Arc<Stores>,
    /// Tables by dotted namespace, as last fetched for listings, which DataFusion makes without I/O.
    names: Mutex<BTreeMap<String, BTreeSet<String>>>,
}

impl fmt::Debug for Attached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attached").field("name", &self.name).finish_non_exhaustive()
    }
}

/// What a walk over a catalog does in one namespace.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Visit {
    pub(crate) tables: bool,
    pub(crate) children: bool,
}

pub(crate) type NamespaceListing = (Vec<String>, Result<Vec<ListedTable>>);

impl Attached {
    pub(crate) fn kind(&self) -> Result<Kind> {
        if self.is_custom {
            return Ok(Kind::Custom);
        }
        let uri = self.properties.get("uri").map(str::to_ascii_lowercase);
        let scheme = uri.as_deref().map(|uri| {
            uri.trim_start_matches("jdbc:").split([':', '+']).next().unwrap_or_default()
        });
        match self.properties.get("type").map(str::to_ascii_lowercase).as_deref() {
            Some("hive") => Ok(Kind::Hive),
            Some("rest") => Ok(Kind::Rest),
            Some("sql" | "jdbc") => Ok(Kind::Sql),
            Some("glue") => Ok(Kind::Glue),
            Some("hadoop" | "warehouse") => Ok(Kind::Warehouse),
            Some(other) => Err(Error::config(format!(
                "type {other} is not supported; use hive, rest, sql, glue or hadoop"
            ))),
            None => match scheme {
                Some("thrift") => Ok(Kind::Hive),
                Some("http" | "https") => Ok(Kind::Rest),
                Some("sqlite" | "postgres" | "postgresql" | "mysql") => Ok(Kind::Sql),
                Some("glue") => Ok(Kind::Glue),
                // A database's connection string must not be taken for a folder, whose name errors show.
                Some(text) if text.split('/').next().is_some_and(|first| first.contains('=')) => {
                    Err(Error::config(
                        "its uri is not a URL or a folder; write it as postgresql://user:password@host/database",
                    ))
                }
                Some(_) => Ok(Kind::Warehouse),
                None => Err(Error::config(format!(
                    "it has neither a uri nor a type; SET iceberg.catalog.{}.uri",
                    self.name
                ))),
            },
        }
    }

    async fn connect(&self) -> Result<Arc<dyn Catalog>> {
        let properties = &self.properties;
        match self.kind()? {
            Kind::Warehouse => Ok(Arc::new(Warehouse::new(&self.stores, properties)?)),
            #[cfg(feature = "hive")]
            Kind::Hive => Ok(Arc::new(super::hive::Hive::new(properties)?)),
            #[cfg(feature = "rest")]
            Kind::Rest => Ok(Arc::new(super::rest::Rest::connect(properties).await?)),
            #[cfg(feature = "sql-catalog")]
            Kind::Sql => Ok(Arc::new(super::sql::Sql::connect(&self.name, properties).await?)),
            #[cfg(feature = "glue")]
            Kind::Glue => Ok(Arc::new(super::glue::Glue::new(properties).await?)),
            kind => {
                let feature = if kind == Kind::Sql {
                    "sql-catalog".into()
                } else {
                    format!("{kind:?}").to_lowercase()
                };
                Err(Error::config(format!(
                    "this build lacks that kind of catalog; enable the `{feature}` feature"
                )))
            }
        }
    }

    /// Runs one call as a read in flight, and keeps secrets out of its error.
    async fn call<T, F: Future<Output = Result<T>>>(
        &self,
        call: impl FnOnce(Arc<dyn Catalog>) -> F,
    ) -> Result<T> {
        let outcome = async {
            let client = self.client.get_or_try_init(|| Box::pin(self.connect())).await?;
            // A warehouse's requests go through the store, and are counted there.
            let _request = if self.kind()? == Kind::Warehouse {
                None
            } else {
                self.stores.gate().request().await
            };
            call(Arc::clone(client)).await
        };
        outcome.await.map_err(|error| self.properties.scrub_error(error))
    }

    pub(crate) async fn load(&self, namespace: &[String], name: &str) -> Result<TablePointer> {
        let mut pointer =
            self.call(|client| async move { client.load_table(namespace, name).await }).await?;
        // A REST server's settings count as the catalog's, and it has merged them already.
        if self.kind()? != Kind::Rest {
            pointer.properties = self.properties.with(&pointer.properties);
        }
        Ok(pointer)
    }

    /// What else a name may mean whose dots were all taken to separate `levels`: a level can hold a
    /// dot itself, and Hive keeps the database `sales` in the folder `sales.db`.
    pub(crate) fn other_readings_of(&self, levels: &[String]) -> Vec<Vec<String>> {
        let (Ok(kind @ (Kind::Rest | Kind::Warehouse | Kind::Custom)), [first, rest @ ..]) =
            (self.kind(), levels)
        else {
            return Vec::new();
        };
        let mut readings = vec![vec![first.clone()]];
        for level in rest {
            let mut joined = readings.clone();
            joined
                .iter_mut()
                .filter_map(|reading| reading.last_mut())
                .for_each(|last| *last += &format!(".{level}"));
            readings.iter_mut().for_each(|reading| reading.push(level.clone()));
            readings.extend(joined);
            readings.truncate(MAX_READINGS);
        }
        readings.remove(0);
        if kind == Kind::Warehouse && rest.is_empty() {
            readings.push(vec![format!("{first}.db")]);
        }
        readings
    }

    /// Lists the namespaces that `visit` asks for, in order of name. One that fails is returned
    /// with its error; one that has gone meanwhile is left out.
    pub(crate) async fn walk(
        &self,
        visit: impl Fn(&[String]) -> Result<Visit>,
    ) -> Result<Vec<NamespaceListing>> {
        let (mut listed, mut seen) = (Vec::new(), HashSet::new());
        let mut waiting = vec![(Vec::new(), Visit { children: true, ..visit(&[])? })];
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < LISTINGS_IN_FLIGHT
                && let Some((namespace, visit)) = waiting.pop()
            {
                running.push(async move { (self.list(&namespace, visit).await, namespace, visit) });
            }
            let Some((outcome, namespace, visited)) = running.next().await else { break };
            match outcome {
                Err(error) if namespace.is_empty() => return Err(error),
                Err(error) if error.kind() == ErrorKind::NoSuchTable => {}
                Err(error) => listed.push((namespace, Err(error))),
                Ok((children, mut tables)) => {
                    for child in children
                        .into_iter()
                        .filter(|child| !child.is_empty() && seen.insert(child.clone()))
                    {
                        let visit = visit(&child)?;
                        waiting.push((child, visit));
                    }
                    if visited.tables && !(namespace.is_empty() && tables.is_empty()) {
                        tables.sort_by(|a, b| a.name.cmp(&b.name));
                        tables.dedup_by(|a, b| a.name == b.name);
                        listed.push((namespace, Ok(tables)));
                    }
                }
            }
        }
        listed.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(listed)
    }

    async fn list(
        &self,
        namespace: &[String],
        visit: Visit,
    ) -> Result<(Vec<Vec<String>>, Vec<ListedTable>)> {
        let listing = self.call(|client| async move {
            if namespace.len() > MAX_NAMESPACE_LEVELS {
                return Err(Error::new(
                    ErrorKind::Limit,
                    format!("namespaces nest deeper than {MAX_NAMESPACE_LEVELS} levels"),
                ));
            }
            match (visit.children, visit.tables) {
                (true, true) => client.list(namespace).await,
                (true, false) => Ok((client.list_namespaces(namespace).await?, Vec::new())),
                (false, true) => Ok((Vec::new(), client.list_tables(namespace).await?)),
                (false, false) => Ok(Default::default()),
            }
        });
        let name = [std::slice::from_ref(&self.name), namespace].concat().join(".");
        listing.await.map_err(|error| error.context(format_args!("cannot list catalog {name}")))
    }

    /// Fetches every name for listings, and returns what could not be listed.
    pub(crate) async fn refresh_names(&self) -> Vec<Error> {
        let listed = self.walk(|_| Ok(Visit { tables: true, children: true })).await;
        let (mut names, mut errors) = (BTreeMap::new(), Vec::new());
        for (namespace, tables) in listed.unwrap_or_else(|error| vec![(Vec::new(), Err(error))]) {
            match tables {
                Ok(tables) => names
                    .entry(namespace.join("."))
                    .or_insert_with(BTreeSet::new)
                    .extend(tables.into_iter().map(|t| t.name)),
                Err(error) => errors.push(error),
            }
        }
        *self.names.lock() = names;
        errors
    }

    pub(crate) fn known_namespaces(&self) -> Vec<String> {
        self.names.lock().keys().cloned().collect()
    }

    pub(crate) fn knows_table(&self, namespace: &str, name: &str) -> bool {
        self.names.lock().get(namespace).is_some_and(|tables| tables.contains(name))
    }

    pub(crate) fn known_tables(&self, namespace: &str) -> Vec<String> {
        self.names.lock().get(namespace).into_iter().flatten().cloned().collect()
    }
}
