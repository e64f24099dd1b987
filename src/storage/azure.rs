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
    let properties = &with_connection_string(properties)?;
    check_plain("container name", &location.authority)?;
    let (container, host) = location.authority.split_once('@').unwrap_or((&location.authority, ""));
    let account = host.split('.').next().filter(|account| !account.is_empty());
    let account =
        account.or(properties.first(&["adls.account-name", "adls.auth.shared-key.account.name"]));

    let sas_keys = [host, &host.replace(".blob.", ".dfs."), account.unwrap_or_default()]
        .map(|name| format!("adls.sas-token.{name}"));
    let credential =
        |is_sas: bool| properties.get("adls.credential").filter(|it| it.contains("sig=") == is_sas);
    let credentials = [
        (
            AzureConfigKey::SasKey,
            properties
                .first(&[&sas_keys[0], &sas_keys[1], &sas_keys[2], "adls.sas-token"])
                .or(credential(true)),
        ),
        (AzureConfigKey::Token, properties.get("adls.token")),
        (
            AzureConfigKey::AccessKey,
            properties
                .first(&["adls.account-key", "adls.auth.shared-key.account.key"])
                .or(credential(false)),
        ),
        (AzureConfigKey::ClientId, properties.get("adls.client-id")),
        (AzureConfigKey::ClientSecret, properties.get("adls.client-secret")),
        (AzureConfigKey::AuthorityId, properties.get("adls.tenant-id")),
    ];
    let from_env = MicrosoftAzureBuilder::from_env();
    let given = given_endpoint(properties, account.unwrap_or_default());
    let endpoint = given.clone().or(from_env.get_config_value(&AzureConfigKey::Endpoint));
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
    if properties.is_on("adls.anon") && credentials.iter().all(|(_, value)| value.is_none()) {
        builder = builder.with_skip_signature(true);
    }
    if let Some(account) = account {
        builder = builder.with_account(account);
    }
    if let Some(endpoint) = endpoint {
        check_endpoint(&endpoint, properties)?;
        if endpoint.starts_with("http://") && given.is_some() {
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

/// The server that the properties name, in any of their ways.
fn given_endpoint(properties: &Properties, account: &str) -> Option<String> {
    let by_host = properties.get("adls.account-host").map(|host| match host.contains("://") {
        true => host.to_owned(),
        false => format!("https://{}", host.replacen(".dfs.", ".blob.", 1)),
    });
    // PyArrow's form: a suffix for the account's name, or a host with the account in its path.
    let scheme = properties.get("adls.blob-storage-scheme").unwrap_or("https");
    let by_authority =
        properties.get("adls.blob-storage-authority").map(|authority| {
            match authority.starts_with('.') {
                true => format!("{scheme}://{account}{authority}"),
                false => format!("{scheme}://{authority}/{account}"),
            }
        });
    properties.get("adls.endpoint").map(str::to_owned).or(by_host).or(by_authority)
}

/// The properties, with what `adls.connection-string` says under their own keys.
fn with_connection_string(properties: &Properties) -> Result<Properties> {
    let Some(text) = properties.get("adls.connection-string") else {
        return Ok(properties.clone());
    };
    let parts: Properties =
        text.split(';').filter_map(|part| part.trim().split_once('=')).collect();
    let by_suffix =
        parts.get("accountname").zip(parts.get("endpointsuffix")).map(|(account, suffix)| {
            format!(
                "{}://{account}.blob.{suffix}",
                parts.get("defaultendpointsprotocol").unwrap_or("https")
            )
        });
    let said = [
        ("adls.account-name", parts.get("accountname")),
        ("adls.account-key", parts.get("accountkey")),
        ("adls.sas-token", parts.get("sharedaccesssignature")),
        (
            "adls.endpoint",
            parts.get("blobendpoint").or(by_suffix.as_deref()).map(|url| url.trim_end_matches('/')),
        ),
    ];
    if said[1..3].iter().all(|(_, secret)| secret.is_none()) {
        return Err(Error::config(
            "adls.connection-string has no AccountKey and no SharedAccessSignature; copy it whole from the storage account",
        ));
    }
    Ok(properties.with(&said.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()))
}
