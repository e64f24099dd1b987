//! `all_tables.tables`: one row an Iceberg table of a catalog, broken ones too.

use std::sync::Arc;

use super::declare::{Rows, Shape, Table, VirtualTable, all_at_once};
use crate::error::Error;
use crate::versions::Scan;

struct Row {
    metadata_location: Option<String>,
    error: Option<Error>,
}

pub(super) fn table() -> VirtualTable {
    Table::new(
        "tables",
        "Only under `all_tables`: the catalog's Iceberg tables, broken ones too.",
        Shape::Current,
        rows,
    )
    .nullable("metadata_location", "The table's current metadata file.", |r| {
        r.metadata_location.clone()
    })
    .nullable(
        "error",
        "Why that file cannot be found or read. It is read only when this is selected.",
        |r| r.error.as_ref().map(Error::to_string),
    )
    .finish()
}

fn rows(scan: Arc<Scan>) -> Rows<Row> {
    all_at_once(async move {
        let mut row = Row { metadata_location: None, error: None };
        if scan.wants(&["error"]) {
            row.error = scan.current().await.err();
        }
        if scan.wants(&["metadata_location"]) {
            match scan.pin.target().await {
                Ok(target) => row.metadata_location = Some(target.file.location.to_string()),
                Err(error) => row.error = Some(error),
            }
        }
        Ok(if row.error.as_ref().is_some_and(Error::is_not_a_table) {
            Vec::new()
        } else {
            vec![row]
        })
    })
}
