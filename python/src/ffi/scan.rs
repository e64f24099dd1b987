//! A table that the other DataFusion sees as one stream of rows.
//!
//! Its optimizer cannot see what our plan nodes require, nor reset them for another run. So it gets
//! none of them, and each run is planned afresh.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{self, TableProvider};
use datafusion::common::{config_err, project_schema};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt};
use pyo3::Py;

use crate::query::warning_to;
use crate::runtime;
use crate::session::Session;
use crate::warnings::{IssueOnDrop, Warnings};

#[derive(Debug)]
pub struct Table {
    pub session: Arc<Py<Session>>,
    pub table: Arc<dyn TableProvider>,
}

/// A context with some other extension's options takes `SET iceberg.…` too, to no effect.
fn refuse_our_settings(theirs: &dyn catalog::Session) -> Result<()> {
    match theirs.config_options().entries().iter().find(|entry| entry.key.starts_with("iceberg.")) {
        Some(entry) => config_err!(
            "{} was set on the datafusion context, where it has no effect; pass it to iceberg_history.register",
            entry.key
        ),
        None => Ok(()),
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        self.table.table_type()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        self.table.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        theirs: &dyn catalog::Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        refuse_our_settings(theirs)?;
        let scan = Scan {
            state: self.session.get().state()?,
            table: Arc::clone(&self.table),
            schema: project_schema(&self.schema(), projection)?,
            projection: projection.cloned(),
            filters: filters.to_vec(),
            limit,
        };
        let schema = Arc::clone(&scan.schema);
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            vec![Arc::new(scan)],
            None,
            [],
            false,
            None,
        )?))
    }
}

#[derive(Debug, Clone)]
struct Scan {
    state: SessionState,
    table: Arc<dyn TableProvider>,
    schema: SchemaRef,
    projection: Option<Vec<usize>>,
    filters: Vec<Expr>,
    limit: Option<usize>,
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let Self { state, table, schema, projection, filters, limit } = self.clone();
        let start = async move {
            runtime::refuse_if_orphaned()?;
            let warnings = IssueOnDrop(Warnings::default());
            let state = warning_to(&warnings.0, state)?;
            let plan = table.scan(&state, projection.as_ref(), &filters, limit).await?;
            let batches = execute_stream(plan, state.task_ctx())?;
            // The warnings are issued after the last batch, or when the stream is left.
            let end =
                futures::stream::once(async move { drop(warnings) }).filter_map(async |()| None);
            Ok::<_, datafusion::error::DataFusionError>(batches.chain(end))
        };
        Box::pin(RecordBatchStreamAdapter::new(schema, futures::stream::once(start).try_flatten()))
    }
}
