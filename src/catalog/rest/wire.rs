//! The replies of a REST catalog.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::storage::Properties;

type Settings = Option<HashMap<String, Value>>;

#[derive(Deserialize)]
pub(super) struct Config {
    pub(super) defaults: Settings,
    pub(super) overrides: Settings,
}

/// The reply to a request for credentials has just those.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct LoadedTable<'a> {
    pub(super) metadata_location: Option<String>,
    #[serde(borrow)]
    pub(super) metadata: Option<&'a RawValue>,
    pub(super) config: Settings,
    storage_credentials: Option<Vec<StorageCredential>>,
    pub(super) remote_signing_config: Option<SigningConfig>,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    config: Settings,
}

#[derive(Default, Deserialize)]
pub(super) struct SigningConfig {
    pub(super) properties: Option<Value>,
    pub(super) headers: Option<BTreeMap<String, Vec<String>>>,
}

#[derive(Deserialize)]
pub(super) struct Identifier {
    pub(super) name: String,
}

impl LoadedTable<'_> {
    /// Credentials by the prefix under which they hold.
    pub(super) fn take_scoped(&mut self) -> Vec<(String, Properties)> {
        self.storage_credentials
            .take()
            .into_iter()
            .flatten()
            .map(|it| (it.prefix, properties_of(it.config)))
            .collect()
    }
}

pub(super) fn properties_of(settings: Settings) -> Properties {
    let text = |value: Value| match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    };
    settings.into_iter().flatten().filter_map(|(key, value)| Some((key, text(value)?))).collect()
}
