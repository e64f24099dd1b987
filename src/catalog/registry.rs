//! The catalogs attached to a session. A clone is a copy, so a derived session changes only its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Attached, Catalog};
use crate::error::{Error, Result};
use crate::storage::Properties;

/// Each key that says where requests go, and the prefixes of the credentials that are sent there.
const ADDRESSES: [(&str, &[&str]); 16] = [
    ("signer.uri", &[""]),
    ("signer.endpoint", &[""]),
    ("s3.signer.uri", &[""]),
    ("s3.signer.endpoint", &[""]),
    ("s3.proxy-uri", &["client.", "s3."]),
    ("adls.account-host", &["adls."]),
    ("adls.blob-storage-authority", &["adls."]),
    ("adls.connection-string", &["adls."]),
    ("uri", &[""]),
    ("oauth2-server-uri", &["credential", "auth.", "header."]),
    ("auth.oauth2.token_url", &["credential", "auth.", "header."]),
    ("client.endpoint", &["client.", "s3.", "glue."]),
    ("s3.endpoint", &["client.", "s3."]),
    ("glue.endpoint", &["client.", "glue."]),
    ("gcs.service.host", &["gcs."]),
    ("adls.endpoint", &["adls."]),
];

#[derive(Debug, Clone, Default)]
pub(crate) struct Catalogs(Arc<BTreeMap<String, Arc<Attached>>>);

impl Catalogs {
    fn insert(&mut self, attached: Attached) {
        Arc::make_mut(&mut self.0).insert(attached.name.clone(), Arc::new(attached));
    }

    /// Replaces any catalog of that name.
    pub(crate) fn attach_custom(&mut self, name: &str, catalog: Arc<dyn Catalog>) {
        self.insert(Attached::new(name, Properties::default(), BTreeSet::new(), Some(catalog)));
    }

    /// Sets the host's properties, attaching the catalog if it is new.
    pub(crate) fn set(&mut self, name: &str, more: &Properties) {
        self.change(name, |properties, set_by_sql| {
            for (key, value) in more.iter() {
                properties.set(key, value);
                set_by_sql.remove(key);
            }
        });
    }

    /// Sets a property as SQL asks. A credential must not follow a catalog to another server, so this
    /// drops those that would, and returns their keys.
    pub(crate) fn set_from_sql(&mut self, name: &str, key: &str, value: &str) -> Vec<String> {
        let (key, mut dropped) = (key.to_ascii_lowercase(), Vec::new());
        let prefixes =
            ADDRESSES.iter().find(|(address, _)| *address == key).map_or(&[][..], |(_, sent)| sent);
        self.change(name, |properties, set_by_sql| {
            let old = properties.get(&key);
            let is_redirected = |credential: &str| match old {
                // These may be a bare host, or name one anywhere.
                Some(old) if key.starts_with("adls.") && key != "adls.endpoint" => old != value,
                Some(old) => server_of(old) != server_of(value),
                // A script may give its own credentials first, and their address next.
                None => key != "uri" && !set_by_sql.contains(credential),
            };
            let keys = properties.iter().map(|(key, _)| key).filter(|key| is_credential(key));
            let sent = keys.filter(|key| prefixes.iter().any(|prefix| key.starts_with(prefix)));
            dropped.extend(sent.filter(|key| is_redirected(key)).map(str::to_owned));
            *properties =
                properties.iter().filter(|(key, _)| !dropped.iter().any(|it| it == key)).collect();
            properties.set(&key, value);
            set_by_sql.insert(key.clone());
        });
        dropped
    }

    fn change(&mut self, name: &str, change: impl FnOnce(&mut Properties, &mut BTreeSet<String>)) {
        let old = self.get(name);
        let (mut properties, mut set_by_sql, custom) = old
            .map(|old| (old.properties.clone(), old.set_by_sql.clone(), old.custom.clone()))
            .unwrap_or_default();
        change(&mut properties, &mut set_by_sql);
        self.insert(Attached::new(name, properties, set_by_sql, custom));
    }

    /// Returns whether it was attached.
    pub(crate) fn detach(&mut self, name: &str) -> bool {
        Arc::make_mut(&mut self.0).remove(name).is_some()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<Attached>> {
        self.0.get(name)
    }

    pub(crate) fn require(&self, name: &str) -> Result<&Arc<Attached>> {
        self.get(name).ok_or_else(|| not_attached(name))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Attached>> {
        self.0.values()
    }
}

pub(crate) fn not_attached(name: &str) -> Error {
    Error::config(format!("no catalog {name} is attached; SET iceberg.catalog.{name}.uri"))
}

fn is_credential(key: &str) -> bool {
    let words = ["token", "secret", "password", "credential", "key", "header.", "auth."];
    words.iter().any(|word| key.contains(word))
        && !ADDRESSES.iter().any(|(address, _)| *address == key)
        || key == "adls.connection-string"
}

/// A URI's scheme, user, host and port, with its parameters, in which a database's driver takes
/// another host. Empty for a local folder.
fn server_of(uri: &str) -> (&str, &str) {
    let Some(start) = uri.find("://").map(|at| at + "://".len()) else { return ("", "") };
    let path = uri[start..].find('/').map_or(uri.len(), |at| start + at);
    (&uri[..path], uri[path..].split_once('?').map_or("", |(_, parameters)| parameters))
}
