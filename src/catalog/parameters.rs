//! Reads a table's pointer from the parameters that Hive Metastore and Glue both keep.

use std::collections::HashMap;

use super::common::{no_pointer, no_such_table};
use super::{ListedTable, TablePointer};
use crate::error::{Error, ErrorKind, Result};

#[derive(Debug, Default, serde::Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct TableEntry {
    pub(super) name: String,
    pub(super) table_type: Option<String>,
    pub(super) parameters: Option<HashMap<String, String>>,
}

impl TableEntry {
    fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters.as_ref()?.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(super) fn pointer(&self) -> Result<TablePointer> {
        let format = self.parameter("table_type").unwrap_or_default().to_ascii_lowercase();
        let not_iceberg = |what: &str| {
            Err(Error::new(
                ErrorKind::NotIceberg,
                format!("it is {what}, and only Iceberg tables have this history"),
            ))
        };
        if format.ends_with("view") || self.table_type.as_deref() == Some("VIRTUAL_VIEW") {
            return not_iceberg("a view");
        }
        match format.as_str() {
            "iceberg" => {
                self.parameter("metadata_location").map(TablePointer::new).ok_or_else(no_pointer)
            }
            "" => not_iceberg("a plain Hive table, without table_type=ICEBERG"),
            other => not_iceberg(&format!("a {other} table")),
        }
    }

    /// `None` for what is no Iceberg table. One without a pointer is listed, and fails when loaded.
    pub(super) fn listed(&self) -> Option<ListedTable> {
        match self.pointer() {
            Ok(pointer) => {
                Some(ListedTable::new(&self.name).with_metadata_location(pointer.location))
            }
            Err(error) if error.is_not_a_table() => None,
            Err(_) => Some(ListedTable::new(&self.name)),
        }
    }
}

/// These catalogs have databases, and nothing below them, so a dot is part of the name.
pub(super) fn database(namespace: &[String]) -> Result<String> {
    if namespace.is_empty() { Err(no_such_table()) } else { Ok(namespace.join(".")) }
}
