//! The providers behind names. They hold names only, so a view sees the newest version each time.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::exec::HistoryExec;
use super::pushdown::{NAME_COLUMNS, Stage};
use crate::tables::{TABLES, VirtualTable};
use crate::versions::{Engine, Source};

/// Whose history a virtual table shows.
#[derive(Debug, Clone)]
pub(super) enum Subject {
    Table(Source),
    /// Every table of the catalog with this name.
    Catalog(String),
}

/// Any virtual table, of one table or of a whole catalog.
#[derive(Debug, Clone)]
pub(super) struct HistoryTable {
    pub(super) engine: Arc<Engine>,
    pub(super) table: &'static VirtualTable,
    pub(super) subject: Subject,
}

impl HistoryTable {
    pub(super) fn new(
        engine: &Arc<Engine>,
        table: &'static VirtualTable,
        subject: Subject,
    ) -> Self {
        Self { engine: Arc::clone(engine), table, subject }
    }

    /// The columns that come before the virtual table's own.
    pub(super) fn leading_columns(&self) -> &'static [&'static str] {
        match self.subject {
            Subject::Table(_) => &[],
            Subject::Catalog(_) => &NAME_COLUMNS,
        }
    }
}

#[async_trait]
impl TableProvider for HistoryTable {
    fn schema(&self) -> SchemaRef {
        let leading =
            self.leading_columns().iter().map(|name| Field::new(*name, DataType::Utf8, false));
        Arc::new(Schema::new(
            leading
                .chain(self.table.columns.iter().map(|column| column.field.clone()))
                .collect::<Vec<_>>(),
        ))
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match Stage::of_logical(filter, self) {
            Some(_) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(HistoryExec::plan(self, state, projection, filters, limit)?))
    }
}

fn virtual_table_names() -> String {
    TABLES.iter().map(|table| table.name).collect::<Vec<_>>().join(", ")
}

pub(super) fn no_virtual_table(owner: &str, name: &str) -> DataFusionError {
    plan_datafusion_err!("{owner} has no table {name}; it has {}", virtual_table_names())
}

/// An Iceberg table itself. It has a name, and no rows that are ours to read.
#[derive(Debug)]
pub(super) struct BaseTable {
    name: String,
    pub(super) source: Source,
}

impl BaseTable {
    pub(super) fn new(name: &str, source: Source) -> Self {
        Self { name: name.to_owned(), source }
    }

    pub(super) fn refusal(&self) -> DataFusionError {
        let (name, source, tables) = (&self.name, &self.source, virtual_table_names());
        match source.catalog() {
            // The catalog has not been asked, so this may as well be a misspelt history table.
            Some(catalog) => plan_datafusion_err!(
                "{source} is no history table, and this extension does not read a table's data. \
                 Query {catalog}.<namespace>.<table>.<history>, with one of: {tables}"
            ),
            None => plan_datafusion_err!(
                "{name} names an Iceberg table, whose data this extension does not read. \
                 Query its history as {name}.<table>, with one of: {tables}"
            ),
        }
    }
}

#[async_trait]
impl TableProvider for BaseTable {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::empty())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Err(self.refusal())
    }
}
