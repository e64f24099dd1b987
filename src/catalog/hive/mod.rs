//! A Hive Metastore, 2.3 to 4.x. Only the `_req` calls are used: 4.0.1 removed the older ones.

mod connection;
#[cfg(feature = "kerberos")]
mod gssapi;
#[cfg(feature = "kerberos")]
mod sasl;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use datafusion::common::runtime::SpawnedTask;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use self::connection::{Connection, Dial};
use self::wire::Value;
use super::common::{no_such_table, timeout};
use super::parameters::{TableEntry, database};
use super::{Catalog, ListedTable, TablePointer};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::Properties;

/// A metastore gives each connection a thread.
const CONNECTIONS: usize = 8;
const TABLES_PER_REQUEST: usize = 100;
/// Without this capability, Hive 3 and 4 fail a whole batch that holds one such table.
const INSERT_ONLY_TABLES: i32 = 2;

pub(super) struct Hive {
    servers: Arc<Servers>,
    connections: Semaphore,
    /// A catalog other than `hive`, in Hive 3 and later.
    catalog: Option<String>,
}

struct Servers {
    addresses: Vec<String>,
    dial: Dial,
    /// The address that answered last.
    preferred: AtomicUsize,
    idle: Mutex<Vec<Connection>>,
}

impl Servers {
    /// Blocks. Tries an idle connection, which may have gone stale, then each address in turn.
    fn call(&self, method: &str, arguments: &Value) -> Result<Value> {
        let idle = self.idle.lock().pop();
        if let Some(mut connection) = idle
            && let Ok(reply) = connection.call(method, arguments)
        {
            self.idle.lock().push(connection);
            return reply;
        }
        let first = self.preferred.load(Ordering::Relaxed);
        let mut failures = Vec::new();
        for index in (0..self.addresses.len()).map(|step| (first + step) % self.addresses.len()) {
            let address = &self.addresses[index];
            match self
                .dial
                .connect(address)
                .and_then(|mut connection| Ok((connection.call(method, arguments)?, connection)))
            {
                Ok((reply, connection)) => {
                    self.preferred.store(index, Ordering::Relaxed);
                    self.idle.lock().push(connection);
                    return reply;
                }
                Err(cause) => failures.push(format!("thrift://{address}: {cause}")),
            }
        }
        let is_denied =
            failures.iter().all(|failure| failure.contains(connection::KERBEROS_FAILED));
        let kind = if is_denied { ErrorKind::Denied } else { ErrorKind::Unavailable };
        Err(Error::new(kind, format!("no metastore answered: {}", failures.join(". "))))
    }
}

impl Hive {
    pub(super) fn new(properties: &Properties) -> Result<Self> {
        let wants_kerberos = properties.is_on("hive.kerberos-authentication");
        if wants_kerberos && !cfg!(feature = "kerberos") {
            return Err(Error::config(
                "this build lacks Kerberos for Hive; enable the `kerberos` feature",
            ));
        }
        let framed = match properties.get("hive.transport").map(str::to_ascii_lowercase).as_deref()
        {
            None | Some("buffered") => false,
            Some("framed") => true,
            Some(_) => return Err(Error::config("hive.transport must be buffered or framed")),
        };
        let uris = properties.get("uri").ok_or_else(|| {
            Error::config("a Hive catalog needs a uri, such as thrift://host:9083")
        })?;
        let address = |uri: &str| {
            let url = url::Url::parse(uri.trim()).ok().filter(|url| url.scheme() == "thrift");
            let address = url.and_then(|url| {
                Some(format!("{}:{}", url.host_str()?, url.port().unwrap_or(9083)))
            });
            address.ok_or_else(|| {
                Error::config(format!("{uri} is not of the form thrift://host:port"))
            })
        };
        let servers = Servers {
            addresses: uris.split(',').map(address).collect::<Result<_>>()?,
            dial: Dial {
                framed: framed && !wants_kerberos,
                kerberos_service: wants_kerberos
                    .then(|| properties.get("hive.kerberos-service-name").unwrap_or("hive").into()),
                timeout: timeout(properties)?,
                ugi: properties.get("ugi").map(str::to_owned),
            },
            preferred: AtomicUsize::new(0),
            idle: Mutex::default(),
        };
        let catalog = properties.get("hive.catalog-name").map(str::to_owned);
        Ok(Self { servers: Arc::new(servers), connections: Semaphore::new(CONNECTIONS), catalog })
    }

    /// Returns a call's success. `absent` is the id of the exception that means "no such thing".
    async fn call(
        &self,
        method: &'static str,
        arguments: Vec<(i16, Value)>,
        absent: Option<i16>,
    ) -> Result<Value> {
        let _connection = self.connections.acquire().await;
        let servers = Arc::clone(&self.servers);
        let reply =
            SpawnedTask::spawn_blocking(move || servers.call(method, &Value::Struct(arguments)))
                .await??;
        match reply.into_fields().into_iter().next() {
            Some((0, success)) => Ok(success),
            Some((id, _)) if Some(id) == absent => Err(no_such_table()),
            Some((_, exception)) => {
                let message = exception.into_field(1).into_text().unwrap_or_default();
                let denied = ["Permission denied", "AccessControlException"]
                    .iter()
                    .any(|words| message.contains(words));
                let kind = if denied { ErrorKind::Denied } else { ErrorKind::Unavailable };
                Err(Error::new(kind, format!("the metastore refused {method}: {message}")))
            }
            None => Err(Error::invalid(format!("the metastore's reply to {method} is empty"))),
        }
    }

    /// The argument of both `_req` calls.
    fn request(&self, database: &str, names: Value) -> Vec<(i16, Value)> {
        let capabilities = Value::Struct(vec![(1, Value::Numbers(vec![INSERT_ONLY_TABLES]))]);
        let mut fields = vec![(1, Value::text(database)), (2, names), (3, capabilities)];
        fields.extend(self.catalog.as_deref().map(|catalog| (4, Value::text(catalog))));
        vec![(1, Value::Struct(fields))]
    }

    /// A database's name for the calls that have no field for the catalog.
    fn qualified(&self, database: &str) -> Value {
        Value::Text(
            self.catalog
                .as_ref()
                .map_or_else(|| database.to_owned(), |catalog| format!("@{catalog}#{database}")),
        )
    }
}

/// A reply of another shape must not pass for an empty listing, or for a table of another format.
fn unexpected(what: &str) -> Error {
    Error::invalid(format!("the metastore's reply is not {what}; check that the uri names one"))
}

fn names(list: Value) -> Result<Vec<String>> {
    let names = list.into_list().and_then(|list| list.into_iter().map(Value::into_text).collect());
    names.ok_or_else(|| unexpected("a list of names"))
}

fn entry(table: Value) -> Result<TableEntry> {
    let (mut name, mut parameters, mut table_type) = (None, None, None);
    for (id, value) in table.into_fields() {
        match id {
            1 => name = value.into_text(),
            9 => parameters = Some(value.into_text_map()),
            12 => table_type = value.into_text(),
            _ => {}
        }
    }
    Ok(TableEntry { name: name.ok_or_else(|| unexpected("a table"))?, table_type, parameters })
}

#[async_trait]
impl Catalog for Hive {
    async fn list_namespaces(&self, parent: &[String]) -> Result<Vec<Vec<String>>> {
        let databases = match (parent, &self.catalog) {
            ([], None) => self.call("get_all_databases", Vec::new(), None).await?,
            ([], Some(_)) => {
                self.call("get_databases", vec![(1, self.qualified(""))], None).await?
            }
            _ => return Ok(Vec::new()),
        };
        Ok(names(databases)?.into_iter().map(|name| vec![name]).collect())
    }

    async fn list_tables(&self, namespace: &[String]) -> Result<Vec<ListedTable>> {
        let database = database(namespace)?;
        let all = self.call("get_all_tables", vec![(1, self.qualified(&database))], None).await?;
        let mut tables = Vec::new();
        for batch in names(all)?.chunks(TABLES_PER_REQUEST) {
            let wanted = Value::List(batch.iter().map(|name| Value::text(name)).collect());
            let request = self.request(&database, wanted);
            let found = self.call("get_table_objects_by_name_req", request, Some(3)).await?;
            let found = found.into_field(1).into_list();
            let found = found.ok_or_else(|| unexpected("a list of tables"))?;
            let found = found.into_iter().map(entry).collect::<Result<Vec<_>>>()?;
            tables.extend(found.iter().filter_map(TableEntry::listed));
            // The metastore leaves out a table without saying why. Loading it alone will tell.
            let is_left_out =
                |name: &&String| !found.iter().any(|table| table.name.eq_ignore_ascii_case(name));
            tables.extend(batch.iter().filter(is_left_out).map(ListedTable::new));
        }
        Ok(tables)
    }

    async fn load_table(&self, namespace: &[String], name: &str) -> Result<TablePointer> {
        let request = self.request(&database(namespace)?, Value::text(name));
        entry(self.call("get_table_req", request, Some(2)).await?.into_field(1))?.pointer()
    }
}
