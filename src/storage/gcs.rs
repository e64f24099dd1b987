//! Google Cloud Storage stores.

use std::sync::Arc;

use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientConfigKey, ObjectStore, StaticCredentialProvider};

use super::cloud::{SharedConnector, built, check_endpoint, check_plain, retries};
use super::{Location, Properties};
use crate::error::Result;

pub(super) fn store(
    location: &Location,
    properties: &Properties,
    connector: &SharedConnector,
) -> Result<Arc<dyn ObjectStore>> {
    check_plain("bucket name", &location.authority)?;
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_bucket_name(&location.authority)
        .with_retry(retries())
        .with_http_connector(connector.clone());
    if let Some(token) = properties.get("gcs.oauth2.token") {
        check_plain("GCS token", token)?;
        builder =
            builder.with_credentials(Arc::new(StaticCredentialProvider::new(GcpCredential {
                bearer: token.into(),
            })));
    }
    if let Some(host) = properties.get("gcs.service.host") {
        check_endpoint(host, properties)?;
        builder = builder.with_base_url(host.trim_end_matches('/')).with_config(
            GoogleConfigKey::Client(ClientConfigKey::AllowHttp),
            host.starts_with("http://").to_string(),
        );
    }
    built(builder.build(), properties)
}
