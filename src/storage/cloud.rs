//! What the S3, GCS and Azure stores share: HTTP clients, pacing and retries.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::{HeaderMap, header::RETRY_AFTER};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use parking_lot::Mutex;

use super::pacer::{Pacer, parse_retry_after};
use super::properties::Properties;
use crate::error::{Error, Result};

#[derive(Debug, Default)]
struct Shared {
    clients: HashMap<String, HttpClient>,
    /// By host and port.
    pacers: HashMap<String, Arc<Pacer>>,
}

/// Gives stores with the same options one HTTP client. A catalog may vend credentials for each of
/// thousands of tables, and a new client loads the root certificates and has no open connection.
#[derive(Debug, Clone, Default)]
pub(super) struct SharedConnector {
    shared: Arc<Mutex<Shared>>,
    /// Added to each request.
    pub(super) headers: HeaderMap,
}

impl HttpConnector for SharedConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let (mut shared, key) = (self.shared.lock(), format!("{options:?}"));
        let client = match shared.clients.get(&key) {
            Some(client) => client.clone(),
            // `Requests` times silence. A limit on the whole request would end large downloads.
            None => {
                ReqwestConnector::default().connect(&options.clone().with_timeout_disabled())?
            }
        };
        shared.clients.insert(key, client.clone());
        Ok(HttpClient::new(Paced { client, connector: self.clone() }))
    }
}

/// Sends each request in its turn, and again if the store asks it to slow down.
#[derive(Debug)]
struct Paced {
    client: HttpClient,
    connector: SharedConnector,
}

#[async_trait]
impl HttpService for Paced {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        request.headers_mut().extend(self.connector.headers.clone());
        let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let pacer = Arc::clone(self.connector.shared.lock().pacers.entry(server).or_default());
        let mut attempts = 0;
        loop {
            let turn = pacer.turn().await;
            let response = self.client.execute(request.clone()).await?;
            if !matches!(response.status().as_u16(), 429 | 503) {
                pacer.admitted(turn);
                return Ok(response);
            }
            attempts += 1;
            let retry_after = response
                .headers()
                .get(RETRY_AFTER)
                .and_then(|value| parse_retry_after(value.as_bytes()));
            if !pacer.refused(turn, attempts, retry_after) {
                return Ok(response);
            }
        }
    }
}

/// A person is waiting, so this gives up within seconds where the client's default takes minutes.
pub(super) fn retries() -> RetryConfig {
    RetryConfig {
        backoff: BackoffConfig {
            init_backoff: Duration::from_millis(50),
            max_backoff: Duration::from_secs(2),
            base: 3.0,
        },
        max_retries: 4,
        retry_timeout: Duration::from_secs(20),
    }
}

pub(super) fn built(
    store: object_store::Result<impl ObjectStore>,
    properties: &Properties,
) -> Result<Arc<dyn ObjectStore>> {
    match store {
        Ok(store) => Ok(Arc::new(store)),
        Err(error) => Err(Error::config(properties.scrub(&error.to_string()))),
    }
}

/// Refuses an endpoint that the client would fail on only once it signs a request.
pub(super) fn check_endpoint(endpoint: &str, properties: &Properties) -> Result<()> {
    match url::Url::parse(endpoint) {
        Ok(url)
            if matches!(url.scheme(), "http" | "https")
                && !endpoint.contains(char::is_whitespace) =>
        {
            Ok(())
        }
        _ => Err(Error::config(properties.scrub(&format!(
            "the endpoint {endpoint} is not a URL; begin it with https:// or http://"
        )))),
    }
}

/// Refuses a name or credential that cannot stand in a URL's host or an HTTP header, on which the
/// client would panic.
pub(super) fn check_plain(what: &str, value: &str) -> Result<()> {
    if value.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"<>\\^`{|}".contains(&byte)) {
        return Ok(());
    }
    Err(Error::config(format!(
        "the {what} holds a space, a line break or another character that it cannot have"
    )))
}
