//! What the S3, GCS and Azure stores share: HTTP clients and retries.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use parking_lot::Mutex;

use super::Properties;
use crate::error::{Error, Result};

/// Gives stores with the same options one HTTP client. A catalog may vend credentials for each of
/// thousands of tables, and a new client loads the root certificates and has no open connection.
#[derive(Debug, Clone, Default)]
pub(super) struct SharedConnector(Arc<Mutex<HashMap<String, HttpClient>>>);

impl HttpConnector for SharedConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let mut clients = self.0.lock();
        let key = format!("{options:?}");
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        // `Requests` times silence. A limit on the whole request would end large downloads.
        let client =
            ReqwestConnector::default().connect(&options.clone().with_timeout_disabled())?;
        clients.insert(key, client.clone());
        Ok(client)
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
