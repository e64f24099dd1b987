//! `CREATE EXTERNAL TABLE … STORED AS ICEBERG`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::CreateExternalTable;

use super::names::Names;
use super::provider::BaseTable;
use super::settings::Settings;
use crate::metadata::Fields;
use crate::storage::Properties;
use crate::versions::{Metrics, Source, Statement};

pub(super) const FILE_TYPE: &str = "ICEBERG";

#[derive(Debug)]
pub(super) struct Factory {
    names: Arc<Names>,
    /// The host's own factory for Iceberg tables, which goes on serving their data.
    host: Option<Arc<dyn TableProviderFactory>>,
}

impl Factory {
    pub(super) fn new(names: &Arc<Names>, host: Option<Arc<dyn TableProviderFactory>>) -> Self {
        Self { names: Arc::clone(names), host }
    }
}

/// Takes datafusion-cli's `aws.…` options beside PyIceberg's keys.
fn property_key(option: &str) -> String {
    match option.strip_prefix("aws.") {
        Some("skip_signature") => "s3.anonymous".into(),
        Some("token") => "s3.session-token".into(),
        Some(name) => format!("s3.{}", name.replace('_', "-")),
        None => option.into(),
    }
}

#[async_trait]
impl TableProviderFactory for Factory {
    async fn create(
        &self,
        state: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let [location] = &command.locations[..] else {
            return plan_err!("an Iceberg table has one LOCATION: its folder, or a metadata file");
        };
        let properties: Properties =
            command.options.iter().map(|(option, value)| (property_key(option), value)).collect();
        let source = Source::at(location, properties)?;
        if let Some(host) = &self.host {
            let provider = host.create(state, command).await?;
            self.names.name_table(command.name.clone(), state.config_options(), source);
            return Ok(provider);
        }
        // A wrong location should fail here, and not at the first query.
        let options = Settings::options(state.config_options());
        let statement =
            Statement::new(&self.names.engine, options, &state.runtime_env().memory_pool);
        statement.pin(source.clone(), None).current(Fields::empty(), &Metrics::default()).await?;
        Ok(Arc::new(BaseTable::new(command.name.table(), source)))
    }
}
