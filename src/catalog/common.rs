//! What the catalogs that are servers share.

use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::storage::Properties;

/// How long one request to a catalog may take.
pub(super) fn timeout(properties: &Properties) -> Result<Duration> {
    match properties.get("timeout-ms").map(str::parse::<u32>) {
        None => Ok(Duration::from_secs(30)),
        Some(Ok(ms @ 1..)) => Ok(Duration::from_millis(ms.into())),
        Some(_) => Err(Error::config("timeout-ms must be a positive number of milliseconds")),
    }
}

pub(super) fn no_such_table() -> Error {
    Error::new(
        ErrorKind::NoSuchTable,
        "the catalog has no such table; SHOW TABLES lists those it has",
    )
}

pub(super) fn no_pointer() -> Error {
    Error::invalid(
        "the catalog records no metadata location for it, and the current file is never guessed; repair the entry, or open a metadata file by its path",
    )
}
