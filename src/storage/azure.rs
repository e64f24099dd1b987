//! Azure Blob Storage and Data Lake stores.

use std::sync::Arc;

use object_store::ObjectStore;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};

use super::cloud::{SharedConnector, built, check_endpoint, check_plain, retries};
use super::{Location, Properties};
use crate::error::{Error, Result};

/// A recorded location names its own host. Credentials go only to Microsoft's, or to a set endpoint.
const AZURE_DOMAINS: [&str; 4] = [
    ".core.windows.net",
    ".core.chinacloudapi.cn",
    ".core.usgovcloudapi.net",
    ".fabric.microsoft.com",
];

pub(super) fn store(
    location: &Location,
    properties: &Properties,
    connector: &SharedConnector,
) -> Result<Arc<dyn ObjectStore>> {
    check_plain("container name", &location.authority)?;
    let (container, host) = location.authority.split_once('@').unwrap_or((&location.authority, ""));
    let account = host.split('.').next().filter(|account| !account.is_empty());
    let account =
        account.or(properties.first(&["adls.account-name", "adls.auth.shared-key.account.name"]));

    let sas_keys = [host, &host.replace(".blob.", ".dfs."), account.unwrap_or_default()]
        .map(|name| format!("adls.sas-token.{name}"));
    let credentials = [
        (
            AzureConfigKey::SasKey,
            properties.first(&[&sas_keys[0], &sas_keys[1], &sas_keys[2], "adls.sas-token"]),
        ),
        (AzureConfigKey::Token, properties.get("adls.token")),
        (
            AzureConfigKey::AccessKey,
            properties.first(&["adls.account-key", "adls.auth.shared-key.account.key"]),
        ),
        (AzureConfigKey::ClientId, properties.get("adls.client-id")),
        (AzureConfigKey::ClientSecret, properties.get("adls.client-secret")),
        (AzureConfigKey::AuthorityId, properties.get("adls.tenant-id")),
    ];
    let from_env = MicrosoftAzureBuilder::from_env();
    let endpoint = properties
        .get("adls.endpoint")
        .map(str::to_owned)
        .or(from_env.get_config_value(&AzureConfigKey::Endpoint));
    // The client ranks credentials by kind, so the environment's could outrank the table's own.
    let mut builder = if credentials.iter().any(|(_, value)| value.is_some()) {
        MicrosoftAzureBuilder::new()
    } else {
        from_env
    };
    for (key, value) in credentials {
        if let Some(value) = value {
            check_plain("Azure credential", value)?;
            builder = builder.with_config(key, value);
        }
    }
    if let Some(account) = account {
        builder = builder.with_account(account);
    }
    if let Some(endpoint) = endpoint {
        check_endpoint(&endpoint, properties)?;
        if endpoint.starts_with("http://") && properties.get("adls.endpoint").is_some() {
            builder = builder.with_allow_http(true);
        }
        builder = builder.with_endpoint(endpoint);
    } else if AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain))
        && !host.contains(['?', '#', '@'])
    {
        builder = builder.with_endpoint(format!("https://{}", host.replacen(".dfs.", ".blob.", 1)));
    } else if host.contains('.') {
        return Err(Error::config(format!(
            "{host} is not an Azure storage host; set adls.endpoint or AZURE_STORAGE_ENDPOINT to use it"
        )));
    }
    built(
        builder
            .with_container_name(container)
            .with_retry(retries())
            .with_http_connector(connector.clone())
            .build(),
        properties,
    )
}
