//! An Iceberg REST catalog.

mod auth;

use std::collections::HashMap;

use async_trait::async_trait;
use datafusion::common::runtime::SpawnedTask;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use self::auth::{Auth, base_uri};
use super::common::{no_pointer, no_such_table};
use super::http::{Http, PageKeys, Reply, all_pages};
use super::{Catalog, ListedTable, TablePointer};
use crate::error::{Error, Result};
use crate::runtime::Lease;
use crate::storage::Properties;

/// Everything but RFC 3986's unreserved characters.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct Rest {
    http: Http,
    auth: Auth,
    headers: HeaderMap,
    /// The server's defaults, then the client's properties, then the server's overrides.
    properties: Properties,
}

type Settings = Option<HashMap<String, Value>>;

#[derive(Deserialize)]
struct Config {
    defaults: Settings,
    overrides: Settings,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LoadedTable<'a> {
    metadata_location: Option<String>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    config: Settings,
    storage_credentials: Option<Vec<StorageCredential>>,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    config: Settings,
}

#[derive(Deserialize)]
struct Identifier {
    name: String,
}

const NEXT_PAGE: &str = "next-page-token";
/// The error types by which servers say that a namespace, or a table, does not exist, as letters
/// alone. Any other 404 is about something else: a lost metadata file, a warehouse, a proxy's route.
const NO_NAMESPACE: [&str; 3] = ["nosuchnamespace", "namespacenotfound", "entitynotfound"];
const NO_TABLE: [&str; 3] = ["nosuchtable", "nosuchicebergtable", "tablenotfound"];

fn says_absent(reply: &Reply, types: &[&str]) -> bool {
    let Some(mut found) = reply.error_type().filter(|_| reply.status == 404) else { return false };
    found.retain(|c| c.is_ascii_alphabetic());
    types.iter().any(|known| found.to_ascii_lowercase().contains(known))
}

fn properties_of(settings: Settings) -> Properties {
    let text = |value: Value| match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    };
    settings.into_iter().flatten().filter_map(|(key, value)| Some((key, text(value)?))).collect()
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// A name as one part of a path. URL parsers resolve `.` and `..` even when they are escaped.
fn segment(escaped: String) -> Result<String> {
    match escaped.as_str() {
        "" | "." | ".." => {
            Err(Error::invalid(format!("{escaped:?} cannot be a name in a REST catalog")))
        }
        _ => Ok(escaped),
    }
}

fn headers(properties: &Properties) -> Result<HeaderMap> {
    let delegation = ("header.x-iceberg-access-delegation", "vended-credentials");
    let project = properties.get("gcs.project-id").filter(|_| auth::is_google(properties));
    let defaults = std::iter::once(delegation)
        .chain(project.map(|project| ("header.x-goog-user-project", project)));
    let mut headers = HeaderMap::new();
    for (key, value) in defaults.chain(properties.iter()) {
        let Some(name) = key.strip_prefix("header.") else { continue };
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
        else {
            return Err(Error::config(format!("{key} is not a valid HTTP header")));
        };
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

impl Rest {
    pub(super) async fn connect(client: &Properties) -> Result<Self> {
        let http = Http::new(client)?;
        let mut rest = Self {
            auth: Auth::new(client)?,
            http,
            headers: headers(client)?,
            properties: client.clone(),
        };
        let query =
            client.get("warehouse").map(|warehouse| format!("?warehouse={}", escape(warehouse)));
        let reply = rest
            .get(format!("{}/v1/config{}", base_uri(client)?, query.unwrap_or_default()), None)
            .await;
        let config: Config = reply
            .and_then(Reply::ok)
            .and_then(|reply| reply.json())
            .map_err(|e| e.context("GET /v1/config"))?;
        rest.properties =
            properties_of(config.defaults).with(client).with(&properties_of(config.overrides));
        rest.headers = headers(&rest.properties)?;
        Ok(rest)
    }

    async fn get(&self, url: String, lease: Option<&Lease>) -> Result<Reply> {
        let mut rejected = None;
        loop {
            let authorization = self.auth.header(&self.http, rejected.as_ref()).await?;
            let mut headers = self.headers.clone();
            headers.extend(authorization.clone().map(|value| (AUTHORIZATION, value)));
            let mut reply = self
                .http
                .send_counted(self.http.client.get(&url).headers(headers).build(), lease)
                .await?;
            if matches!(reply.status.as_u16(), 401 | 419)
                && rejected.is_none()
                && self.auth.can_renew()
            {
                rejected = authorization;
                continue;
            }
            if !reply.status.is_success() {
                reply.body = auth::without_token(&reply.body, authorization.as_ref());
            }
            return Ok(reply);
        }
    }

    /// Gets `path` under `/v1/{prefix}/namespaces`.
    async fn resource(&self, path: String, lease: Option<&Lease>) -> Result<Reply> {
        let prefix =
            self.properties.get("prefix").map(|prefix| format!("{}/", prefix.trim_matches('/')));
        let base = base_uri(&self.properties)?;
        self.get(format!("{base}/v1/{}namespaces{path}", prefix.unwrap_or_default()), lease).await
    }

    /// The reply, if it is a success. The server's settings may hold secrets too.
    fn accept(&self, reply: Reply) -> Result<Reply> {
        reply.ok().map_err(|error| self.properties.scrub_error(error))
    }

    fn namespace(&self, levels: &[String]) -> Result<String> {
        let separator = self.properties.get("namespace-separator").unwrap_or("%1F");
        segment(levels.iter().map(|level| escape(level)).collect::<Vec<_>>().join(separator))
    }

    fn page(&self, token: &str) -> String {
        let size =
            self.properties.get("rest-page-size").map(|size| format!("&pageSize={}", escape(size)));
        format!("pageToken={}{}", escape(token), size.unwrap_or_default())
    }
}

#[async_trait]
impl Catalog for Rest {
    async fn list_namespaces(&self, parent: &[String]) -> Result<Vec<Vec<String>>> {
        let filter = &if parent.is_empty() {
            String::new()
        } else {
            format!("parent={}&", self.namespace(parent)?)
        };
        let page = |token: String| async move {
            let reply = self.resource(format!("?{filter}{}", self.page(&token)), None).await?;
            // A server without nesting does not find `parent`, or calls it a bad request. One that
            // has sent a first page has nesting.
            let has_no_children = says_absent(&reply, &NO_NAMESPACE)
                || (reply.status == 400 && reply.has_error_body());
            if !parent.is_empty() && token.is_empty() && has_no_children {
                return Ok(None);
            }
            if parent.is_empty() && reply.status == 404 {
                let remedy = "check the warehouse and the prefix";
                return self.accept(reply).map(Some).map_err(|error| error.with_remedy(remedy));
            }
            self.accept(reply).map(Some)
        };
        let mut found: Vec<Vec<String>> =
            all_pages(PageKeys { items: "namespaces", next: NEXT_PAGE }, page).await?;
        // Such a server may also ignore `parent`.
        found.retain(|child| child.len() > parent.len() && child.starts_with(parent));
        Ok(found)
    }

    async fn list_tables(&self, namespace: &[String]) -> Result<Vec<ListedTable>> {
        let namespace = &self.namespace(namespace)?;
        let page = |token: String| async move {
            let reply =
                self.resource(format!("/{namespace}/tables?{}", self.page(&token)), None).await?;
            if says_absent(&reply, &NO_NAMESPACE) {
                return Err(no_such_table());
            }
            self.accept(reply).map(Some)
        };
        let found: Vec<Identifier> =
            all_pages(PageKeys { items: "identifiers", next: NEXT_PAGE }, page).await?;
        Ok(found.into_iter().map(|table| ListedTable::new(table.name)).collect())
    }

    async fn load_table(&self, namespace: &[String], name: &str) -> Result<TablePointer> {
        self.load(namespace, name, None).await
    }
}

impl Rest {
    pub(super) async fn load(
        &self,
        namespace: &[String],
        name: &str,
        lease: Option<&Lease>,
    ) -> Result<TablePointer> {
        if namespace.is_empty() {
            return Err(no_such_table());
        }
        let path = format!(
            "/{}/tables/{}?snapshots=all",
            self.namespace(namespace)?,
            segment(escape(name))?
        );
        let reply = self.resource(path, lease).await?;
        if says_absent(&reply, &NO_TABLE) || says_absent(&reply, &NO_NAMESPACE) {
            return Err(no_such_table());
        }
        let reply = self.accept(reply)?;
        let properties = self.properties.clone();
        SpawnedTask::spawn_blocking(move || pointer(reply, &properties)).await?
    }
}

fn pointer(reply: Reply, catalog: &Properties) -> Result<TablePointer> {
    let table: LoadedTable = reply.json()?;
    let location = table.metadata_location.unwrap_or_default();
    if location.is_empty() && table.metadata.is_none() {
        return Err(no_pointer());
    }
    let mut pointer = TablePointer::new(location);
    let config = properties_of(table.config);
    pointer.scoped = table
        .storage_credentials
        .into_iter()
        .flatten()
        .map(|c| (c.prefix, properties_of(c.config)))
        .collect();
    pointer.vended = !pointer.scoped.is_empty()
        || config.first(&["gcs.oauth2.token", "s3.access-key-id"]).is_some();
    pointer.properties = catalog.with(&config);
    // The metadata stays where it is in the reply, which may be hundreds of megabytes.
    let span = table
        .metadata
        .map(|json| (json.get().as_ptr().addr() - reply.body.as_ptr().addr(), json.get().len()));
    pointer.metadata =
        span.map(|(start, length)| bytes::Bytes::from(reply.body).slice(start..start + length));
    Ok(pointer)
}
