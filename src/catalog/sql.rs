//! The JDBC and PyIceberg SQL catalog, on SQLite or PostgreSQL, opened read-only.

use std::collections::HashSet;
use std::str::FromStr;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgPool, SqlitePool};

use super::common::{no_pointer, no_such_table, timeout};
use super::{Catalog, ListedTable, TablePointer};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::Properties;

const CONNECTIONS: u32 = 4;

pub(super) struct Sql {
    pool: Pool,
    timeout: Duration,
    /// The `catalog_name` that the writer used.
    name: String,
    /// `iceberg_type`, or NULL in the first layout, which lacks the column.
    type_column: &'static str,
}

enum Pool {
    Sqlite(SqlitePool),
    /// With the schemas to search, if the URI names some.
    Postgres(PgPool, Option<String>),
}

/// Every query gives a name, then a metadata location and a type, or NULLs.
type Row = (String, Option<String>, Option<String>);

const NO_TEXT: &str = "CAST(NULL AS TEXT)";

fn failed(error: sqlx::Error) -> Error {
    let code = error.as_database_error().and_then(|error| error.code());
    match code.as_deref() {
        Some("28000" | "28P01" | "42501") => Error::new(
            ErrorKind::Denied,
            format!("access denied ({error}); check the user and password"),
        ),
        _ => Error::unavailable(format!(
            "the database failed ({error}); check the uri, and that it holds an Iceberg catalog"
        )),
    }
}

async fn in_time<T>(limit: Duration, answer: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let late = |_| {
        Error::unavailable(format!(
            "timed out after {} ms; check the database, or raise the catalog's timeout-ms",
            limit.as_millis()
        ))
    };
    tokio::time::timeout(limit, answer).await.map_err(late)?.map_err(failed)
}

/// Takes SQLAlchemy's URIs and JDBC's.
async fn open(properties: &Properties, timeout: Duration) -> Result<Pool> {
    let uri = properties.get("uri").ok_or_else(|| Error::config("a SQL catalog needs a uri"))?;
    let (scheme, rest) =
        uri.strip_prefix("jdbc:").unwrap_or(uri).split_once(':').unwrap_or_default();
    match scheme.split('+').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "sqlite" => {
            // In SQLAlchemy's form, three slashes precede a relative path, and four an absolute one.
            let path = if uri.starts_with("jdbc:") {
                rest
            } else {
                rest.strip_prefix("///").or(rest.strip_prefix("//")).unwrap_or(rest)
            };
            let path =
                path.strip_prefix("file:").unwrap_or(path).split('?').next().unwrap_or_default();
            if !std::path::Path::new(path).is_file() {
                return Err(Error::config(format!(
                    "there is no SQLite file {path}; write sqlite:///relative/path or sqlite:////absolute/path"
                )));
            }
            let options = SqliteConnectOptions::new()
                .filename(path)
                .read_only(true)
                .disable_statement_logging();
            Ok(Pool::Sqlite(
                SqlitePoolOptions::new().max_connections(CONNECTIONS).connect_lazy_with(options),
            ))
        }
        "postgres" | "postgresql" => {
            let mut options =
                PgConnectOptions::from_str(&format!("postgres:{rest}")).map_err(|_| {
                    Error::config(
                        "the uri is not of the form postgresql://user:password@host:port/database",
                    )
                })?;
            if let Some(user) = properties.get("jdbc.user") {
                options = options.username(user);
            }
            if let Some(password) = properties.get("jdbc.password") {
                options = options.password(password);
            }
            // PgBouncer refuses start-up parameters that it does not know.
            let options = options.extra_float_digits(None).disable_statement_logging();
            let mut parameters =
                url::form_urlencoded::parse(rest.split_once('?').unwrap_or_default().1.as_bytes());
            let schemas = parameters
                .find(|(key, _)| key == "currentSchema")
                .map(|(_, schemas)| schemas.into_owned());
            let schemas = schemas.or(properties.get("jdbc.currentschema").map(str::to_owned));
            // A pool retries a refused connection until it times out, and then hides the cause.
            in_time(timeout, async { options.connect().await?.close().await }).await?;
            Ok(Pool::Postgres(
                PgPoolOptions::new().max_connections(CONNECTIONS).connect_lazy_with(options),
                schemas,
            ))
        }
        _ => Err(Error::config("a SQL catalog's uri must begin with sqlite: or postgresql:")),
    }
}

impl Sql {
    pub(super) async fn connect(name: &str, properties: &Properties) -> Result<Self> {
        let timeout = timeout(properties)?;
        let name = properties.get("catalog-name").unwrap_or(name).to_owned();
        let mut sql =
            Self { pool: open(properties, timeout).await?, timeout, name, type_column: NO_TEXT };

        let text = format!(
            "SELECT DISTINCT catalog_name, {NO_TEXT}, {NO_TEXT} FROM iceberg_tables ORDER BY 1"
        );
        let writers: Vec<String> =
            sql.query(text, &[]).await?.into_iter().map(|row| row.0).collect();
        if !writers.is_empty()
            && !writers.contains(&sql.name)
            && sql.list_namespaces(&[]).await?.is_empty()
        {
            let (name, writers) = (&sql.name, writers.join(", "));
            return Err(Error::config(format!(
                "the database holds no catalog named {name}, only {writers}; attach it under that name, or set catalog-name"
            )));
        }
        let columns = match sql.pool {
            Pool::Sqlite(_) => "name, NULL, NULL FROM pragma_table_info('iceberg_tables')",
            Pool::Postgres(..) => {
                "attname::text, NULL::text, NULL::text FROM pg_attribute WHERE attrelid = 'iceberg_tables'::regclass"
            }
        };
        if sql
            .query(format!("SELECT {columns}"), &[])
            .await?
            .iter()
            .any(|row| row.0.eq_ignore_ascii_case("iceberg_type"))
        {
            sql.type_column = "iceberg_type";
        }
        Ok(sql)
    }

    /// `text` is made of this file's constants only. Names travel as `arguments`.
    async fn query(&self, text: String, arguments: &[&str]) -> Result<Vec<Row>> {
        let text = AssertSqlSafe(text);
        match &self.pool {
            Pool::Sqlite(pool) => {
                in_time(
                    self.timeout,
                    arguments.iter().fold(sqlx::query_as(text), |q, a| q.bind(*a)).fetch_all(pool),
                )
                .await
            }
            // A pooler may hand the connection to another client after each transaction. So nothing is
            // set for the session, and no statement has a name.
            Pool::Postgres(pool, schemas) => {
                let query = async {
                    let mut transaction = pool.begin_with("BEGIN READ ONLY").await?;
                    if let Some(schemas) = schemas {
                        let set =
                            sqlx::query("SELECT set_config('search_path', $1, true)").bind(schemas);
                        set.persistent(false).execute(&mut *transaction).await?;
                    }
                    let query = arguments.iter().fold(sqlx::query_as(text), |q, a| q.bind(*a));
                    let rows = query.persistent(false).fetch_all(&mut *transaction).await?;
                    transaction.rollback().await.map(|()| rows)
                };
                in_time(self.timeout, query).await
            }
        }
    }

    fn tables_in_namespace(&self) -> String {
        format!(
            "SELECT table_name, metadata_location, {} FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2",
            self.type_column
        )
    }
}

fn is_view(kind: Option<&str>) -> bool {
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case("view"))
}

#[async_trait]
impl Catalog for Sql {
    async fn list_namespaces(&self, parent: &[String]) -> Result<Vec<Vec<String>>> {
        if !parent.is_empty() {
            return Ok(Vec::new());
        }
        let text = format!(
            "SELECT table_namespace, {NO_TEXT}, {NO_TEXT} FROM iceberg_tables WHERE catalog_name = $1 \
             UNION SELECT namespace, NULL, NULL FROM iceberg_namespace_properties WHERE catalog_name = $1"
        );
        let names: HashSet<String> =
            self.query(text, &[&self.name]).await?.into_iter().map(|row| row.0).collect();
        Ok(names.iter().map(|name| name.split('.').map(str::to_owned).collect()).collect())
    }

    async fn list_tables(&self, namespace: &[String]) -> Result<Vec<ListedTable>> {
        let rows =
            self.query(self.tables_in_namespace(), &[&self.name, &namespace.join(".")]).await?;
        let tables = rows.into_iter().filter(|(_, _, kind)| !is_view(kind.as_deref()));
        Ok(tables
            .map(|(name, location, _)| ListedTable {
                name,
                metadata_location: location.filter(|l| !l.is_empty()),
            })
            .collect())
    }

    async fn load_table(&self, namespace: &[String], name: &str) -> Result<TablePointer> {
        let text = format!("{} AND table_name = $3", self.tables_in_namespace());
        let (_, location, kind) = self
            .query(text, &[&self.name, &namespace.join("."), name])
            .await?
            .pop()
            .ok_or_else(no_such_table)?;
        if is_view(kind.as_deref()) {
            return Err(Error::new(
                ErrorKind::NotIceberg,
                "it is a view, and only Iceberg tables have this history",
            ));
        }
        location
            .filter(|location| !location.is_empty())
            .map(TablePointer::new)
            .ok_or_else(no_pointer)
    }
}
