//! S3 stores, and the AWS credential chain that Glue shares.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, resolve_bucket_region};
use object_store::{ClientOptions, CredentialProvider, ObjectStore};

use super::cloud::{SharedConnector, built, check_endpoint, check_plain, retries};
use super::{Location, Properties};
use crate::error::{Error, ErrorKind, Result, with_sources};

const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(120);

/// How to reach one AWS service: from its properties, else the environment, else a profile.
#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) region: Option<String>,
    pub(crate) endpoint: Option<String>,
    provider: Option<SharedCredentialsProvider>,
    credentials: tokio::sync::Mutex<Option<Credentials>>,
}

impl Account {
    /// `service` is the prefix of its properties: `s3` or `glue`. This reads files only.
    pub(crate) async fn load(service: &str, properties: &Properties) -> Result<Self> {
        let property = |name: &str| {
            properties
                .first(&[&format!("{service}.{name}"), &format!("client.{name}")])
                .map(str::to_owned)
        };
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let profile = property("profile-name");

        // The default chain would also ask the instance metadata service, and wait for it.
        let in_profile = match &profile {
            Some(name) => ProfileFileRegionProvider::builder().profile_name(name).build(),
            None => ProfileFileRegionProvider::new(),
        };
        let regions = RegionProviderChain::first_try(property("region").map(Region::new));
        let region = regions
            .or_else(EnvironmentVariableRegionProvider::new())
            .or_else(in_profile)
            .region()
            .await;
        let endpoint = property("endpoint")
            .or_else(|| variable(&format!("AWS_ENDPOINT_URL_{}", service.to_uppercase())))
            .or_else(|| variable("AWS_ENDPOINT_URL"));
        let keys = match (property("access-key-id"), property("secret-access-key")) {
            (Some(id), Some(secret)) => Some((id, secret, property("session-token"))),
            (None, None) if profile.is_some() => None,
            (None, None) => variable("AWS_ACCESS_KEY_ID")
                .zip(variable("AWS_SECRET_ACCESS_KEY"))
                .map(|(id, secret)| (id, secret, variable("AWS_SESSION_TOKEN"))),
            _ => {
                return Err(Error::config(format!(
                    "set both {service}.access-key-id and {service}.secret-access-key, or neither"
                )));
            }
        };
        let (provider, endpoint) = match keys {
            Some((id, secret, token)) => (
                Some(SharedCredentialsProvider::new(Credentials::new(
                    id, secret, token, None, "static",
                ))),
                endpoint,
            ),
            None => {
                let mut loader = aws_config::defaults(BehaviorVersion::latest())
                    .region(region.clone().unwrap_or(Region::from_static("us-east-1")));
                if let Some(name) = profile {
                    loader = loader.profile_name(name);
                }
                let config = loader.load().await;
                (
                    config.credentials_provider(),
                    endpoint.or(config.endpoint_url().map(str::to_owned)),
                )
            }
        };
        let region = region.map(|region| region.to_string());
        check_plain("AWS region", region.as_deref().unwrap_or_default())?;
        Ok(Self { region, endpoint, provider, credentials: Default::default() })
    }

    pub(crate) async fn credentials(&self) -> Result<Credentials> {
        let mut held = self.credentials.lock().await;
        let fresh = |held: &&Credentials| {
            held.expiry().is_none_or(|expiry| expiry > SystemTime::now() + RENEW_BEFORE_EXPIRY)
        };
        if let Some(credentials) = held.as_ref().filter(fresh) {
            return Ok(credentials.clone());
        }
        let none = |cause: String| {
            let remedy = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or AWS_SKIP_SIGNATURE=true for a public bucket";
            Error::new(ErrorKind::Denied, format!("no AWS credentials ({cause}); {remedy}"))
        };
        let provider = self.provider.as_ref().ok_or_else(|| none("no provider".into()))?;
        let credentials =
            provider.provide_credentials().await.map_err(|error| none(with_sources(&error)))?;
        check_plain("AWS access key id", credentials.access_key_id())?;
        check_plain("AWS session token", credentials.session_token().unwrap_or_default())?;
        Ok(held.insert(credentials).clone())
    }
}

#[async_trait]
impl CredentialProvider for Account {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let found = self.credentials().await;
        let found = found.map_err(|error| object_store::Error::Unauthenticated {
            path: "S3".into(),
            source: error.into(),
        })?;
        Ok(Arc::new(AwsCredential {
            key_id: found.access_key_id().into(),
            secret_key: found.secret_access_key().into(),
            token: found.session_token().map(Into::into),
        }))
    }
}

pub(super) async fn store(
    location: &Location,
    properties: &Properties,
    connector: &SharedConnector,
) -> Result<Arc<dyn ObjectStore>> {
    let is = |key: &str, value: &str| {
        properties.get(key).is_some_and(|set| set.eq_ignore_ascii_case(value))
    };
    if is("s3.remote-signing-enabled", "true") && properties.get("s3.access-key-id").is_none() {
        return Err(Error::config(
            "the catalog asks for remote signing, which is not supported; have it vend credentials, or set s3.access-key-id and s3.secret-access-key",
        ));
    }
    let bucket = &location.authority;
    check_plain("bucket name", bucket)?;
    let account = Account::load("s3", properties).await?;
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retries())
        .with_http_connector(connector.clone());
    let endpoint =
        account.endpoint.clone().or(builder.get_config_value(&AmazonS3ConfigKey::Endpoint));
    let region = match (&account.region, &endpoint) {
        (Some(region), _) => region.clone(),
        (None, Some(_)) => "us-east-1".into(),
        (None, None) => {
            resolve_bucket_region(bucket, &ClientOptions::new()).await.map_err(|error| {
                Error::config(format!("cannot find the bucket's region ({error}); set AWS_REGION"))
            })?
        }
    };
    let virtual_hosted =
        is("s3.force-virtual-addressing", "true") || is("s3.path-style-access", "false");
    if let Some(endpoint) = endpoint {
        check_endpoint(&endpoint, properties)?;
        let endpoint = match virtual_hosted {
            true => endpoint.replacen("://", &format!("://{bucket}."), 1),
            false => endpoint,
        };
        // Both keys, so that neither variable outranks the property.
        builder =
            builder.with_endpoint(&endpoint).with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
    }
    if virtual_hosted {
        builder = builder.with_virtual_hosted_style_request(true);
    }
    let given = properties.first(&["s3.endpoint", "client.endpoint"]);
    if given.is_some_and(|endpoint| endpoint.starts_with("http://")) {
        builder = builder.with_allow_http(true);
    }
    if is("s3.anonymous", "true") || properties.get("s3.access-key-id").is_some() {
        builder = builder.with_skip_signature(is("s3.anonymous", "true"));
    }
    built(builder.with_region(region).with_credentials(Arc::new(account)).build(), properties)
}
