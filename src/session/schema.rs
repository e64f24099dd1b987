//! Resolves the last part of a name: the host's table, or one of ours.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::TableType;

use super::names::{Names, Place, united};
use super::provider::{BaseTable, HistoryTable, Subject, no_virtual_table};
use crate::catalog::Attached;
use crate::tables::{self, LISTING, TABLES};
use crate::versions::Source;

pub(super) const ALL_TABLES: &str = "all_tables";

/// Any of these at once: a host's schema, a namespace of an attached catalog, a table standing in.
#[derive(Debug)]
pub(super) struct Schema {
    pub(super) names: Arc<Names>,
    pub(super) place: Place,
    pub(super) host: Option<Arc<dyn SchemaProvider>>,
    pub(super) attached: Option<Arc<Attached>>,
    /// The table whose virtual tables this schema holds.
    pub(super) owner: Option<Source>,
}

impl Schema {
    fn is_all_tables(&self) -> bool {
        self.attached.is_some() && self.place.1 == ALL_TABLES
    }

    fn host_with(&self, name: &str) -> Option<&Arc<dyn SchemaProvider>> {
        self.host.as_ref().filter(|host| host.table_exist(name))
    }

    fn is_listed(&self, name: &str) -> bool {
        self.attached.as_ref().is_some_and(|catalog| catalog.knows_table(&self.place.1, name))
    }

    fn ours(&self, name: &str) -> Option<Arc<dyn TableProvider>> {
        let history = |table, subject| {
            Some(Arc::new(HistoryTable::new(&self.names.engine, table, subject)) as _)
        };
        if let Some(source) = self.names.located(&self.place, name) {
            return Some(Arc::new(BaseTable::new(name, source)));
        }
        if self.is_all_tables()
            && let Some(table) = tables::find(name).or((name == LISTING.name).then_some(&*LISTING))
        {
            return history(table, Subject::Catalog(self.place.0.clone()));
        }
        if let Some((owner, table)) = self.owner.clone().zip(tables::find(name)) {
            return history(table, Subject::Table(owner));
        }
        let (base, suffix) = name.rsplit_once('$')?;
        history(tables::find(suffix)?, Subject::Table(self.names.source(&self.place, base)?))
    }

    fn writable(&self) -> Result<&Arc<dyn SchemaProvider>> {
        match &self.host {
            Some(host) => Ok(host),
            None => plan_err!(
                "{}.{} is Iceberg history, which is read-only",
                self.place.0,
                self.place.1
            ),
        }
    }
}

#[async_trait]
impl SchemaProvider for Schema {
    fn owner_name(&self) -> Option<&str> {
        self.host.as_ref()?.owner_name()
    }

    fn table_names(&self) -> Vec<String> {
        let mut ours: Vec<String> = self
            .names
            .tables
            .read()
            .get(&self.place)
            .into_iter()
            .flat_map(|tables| tables.keys().cloned())
            .collect();
        ours.extend(self.attached.iter().flat_map(|catalog| catalog.known_tables(&self.place.1)));
        if self.is_all_tables() {
            ours.extend(
                [&*LISTING].into_iter().chain(TABLES.iter()).map(|table| table.name.to_owned()),
            );
        }
        united(self.host.as_ref().map(|host| host.table_names()).unwrap_or_default(), ours)
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if let Some(host) = self.host_with(name) {
            return host.table(name).await;
        }
        if let Some(table) = self.ours(name) {
            return Ok(Some(table));
        }
        if let Some(host) = &self.host {
            // A host may make tables on demand, as for `SELECT * FROM 'file.parquet'`.
            let made = host.table(name).await?;
            if made.is_some() || !self.is_listed(name) {
                return Ok(made);
            }
        }
        if self.attached.is_some() && (self.is_listed(name) || !self.is_all_tables()) {
            return Ok(Some(Arc::new(BaseTable::new(
                name,
                Source::named(&self.place.0, &self.place.1, name),
            ))));
        }
        Err(no_virtual_table(&self.place.1, name))
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        match self.host_with(name) {
            Some(host) => host.table_type(name).await,
            None if self.is_listed(name) => Ok(Some(TableType::Base)),
            None => Ok(self.table(name).await?.map(|table| table.table_type())),
        }
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        let host = self.writable()?;
        let Some(base) = table.downcast_ref::<BaseTable>() else {
            return host.register_table(name, table);
        };
        self.names
            .tables
            .write()
            .entry(self.place.clone())
            .or_default()
            .insert(name, base.source.clone());
        Ok(None)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let located =
            self.names.tables.write().get_mut(&self.place).and_then(|tables| tables.remove(name));
        match located {
            Some(source) if self.host_with(name).is_none() => {
                Ok(Some(Arc::new(BaseTable::new(name, source))))
            }
            _ => self.writable()?.deregister_table(name),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        // A virtual table does not stop the host from making a real one of its name.
        let is_ours = if self.host.is_some() {
            self.names.located(&self.place, name).is_some()
        } else {
            self.ours(name).is_some()
        };
        is_ours || self.is_listed(name) || self.host_with(name).is_some()
    }
}
