//! The one `ExecutionPlan`, for every virtual table.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter::batch_filter;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use tokio::sync::mpsc::Sender;

use super::all_tables::{self, Worklist};
use super::provider::{HistoryTable, Subject};
use super::pushdown::{Pushdown, Stage};
use super::settings::Settings;
use crate::versions::{Metrics, Options, Request, Scan, Source, Statement};

#[derive(Debug, Clone)]
pub(super) struct HistoryExec {
    pub(super) provider: HistoryTable,
    pub(super) pushdown: Arc<Pushdown>,
    pub(super) statement: Arc<Statement>,
    pub(super) worklist: Arc<Worklist>,
    /// The columns that are made, as indexes into the provider's schema: the projected ones, then
    /// those that only `predicate` needs.
    columns: Vec<usize>,
    /// Their schema.
    unfiltered: SchemaRef,
    /// All the filters that the scan was given, over those columns.
    predicate: Option<Arc<dyn PhysicalExpr>>,
    request: Request,
    pool: Arc<dyn MemoryPool>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl HistoryExec {
    /// Does no I/O.
    pub(super) fn plan(
        provider: &HistoryTable,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Self> {
        let schema = provider.schema();
        let projection =
            projection.cloned().unwrap_or_else(|| (0..schema.fields().len()).collect());
        let mut columns = projection.clone();
        let predicate = conjunction(filters.iter().cloned().map(unnormalize_col));
        for column in predicate.iter().flat_map(Expr::column_refs) {
            let index = schema.index_of(column.name())?;
            if !columns.contains(&index) {
                columns.push(index);
            }
        }
        let unfiltered = Arc::new(schema.project(&columns)?);
        let input = DFSchema::try_from(Arc::clone(&unfiltered))?;
        let predicate =
            predicate.map(|predicate| state.create_physical_expr(predicate, &input)).transpose()?;
        let pushdown = Pushdown::new(provider, state, filters, limit)?;
        let kinds: Vec<&str> = provider.table.kinds.iter().map(|(kind, _)| *kind).collect();
        let kept = pushdown.passes(Stage::Kind, &[&kinds])?;
        let kinds =
            kinds.into_iter().zip(kept).filter_map(|(kind, kept)| kept.then_some(kind)).collect();
        let request = provider.table.request(&own_columns(provider, &columns), kinds);

        let partitions = match provider.subject {
            Subject::Table(_) => 1,
            Subject::Catalog(_) => state.config().target_partitions(),
        };
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(schema.project(&projection)?)),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let pool = Arc::clone(&state.runtime_env().memory_pool);
        Ok(Self {
            provider: provider.clone(),
            pushdown: Arc::new(pushdown),
            // Replaced by one that the plan's other scans share, once the whole plan is known.
            statement: Arc::new(Statement::new(
                &provider.engine,
                Settings::options(state.config_options()),
                &pool,
            )),
            worklist: Arc::default(),
            columns,
            unfiltered,
            predicate,
            request,
            pool,
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    pub(super) fn options(&self) -> Options {
        self.statement.context.options
    }

    pub(super) fn new_statement(&self) -> Statement {
        Statement::new(&self.provider.engine, self.options(), &self.pool)
    }

    pub(super) fn announce_to(&self, statement: &mut Statement) {
        match &self.provider.subject {
            Subject::Table(source) => statement.expect_table(source, self.request.needs),
            Subject::Catalog(name) => statement.expect_catalog(name, self.request.needs),
        }
    }

    /// Applies the filters, and drops the columns that only they needed.
    fn finish(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(predicate) = &self.predicate else { return Ok(batch) };
        let projected: Vec<usize> = (0..self.schema().fields().len()).collect();
        Ok(batch_filter(&batch, predicate)?.project(&projected)?)
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        let subject = match &self.provider.subject {
            Subject::Table(source) => source.to_string(),
            Subject::Catalog(name) => format!("{name}.all_tables"),
        };
        let list =
            |items: Vec<&str>| (!items.is_empty()).then(|| format!("[{}]", items.join(", ")));
        let schema = self.schema();
        let top = self.pushdown.top.as_ref().map(|top| {
            let order = top.order.iter().map(|(name, options)| {
                format!("{name} {}", if options.descending { "DESC" } else { "ASC" })
            });
            format!("{} by {}", top.count, order.collect::<Vec<_>>().join(", "))
        });
        let details = [
            ("table", Some(self.provider.table.name.to_owned())),
            ("source", Some(subject)),
            (
                "projection",
                list(schema.fields().iter().map(|field| field.name().as_str()).collect()),
            ),
            ("filters", list(self.pushdown.shown.iter().map(String::as_str).collect())),
            ("limit", self.pushdown.limit.map(|limit| limit.to_string())),
            ("top", top),
            ("reads_old_files_for", list(self.request.needs.each.awaited().keys().collect())),
            ("history", self.options().all_history.then(|| "all".into())),
        ];
        details.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}

/// The projected columns that are the virtual table's own, as its indexes.
fn own_columns(provider: &HistoryTable, projection: &[usize]) -> Vec<usize> {
    projection
        .iter()
        .filter_map(|index| index.checked_sub(provider.leading_columns().len()))
        .collect()
}

/// One partition of a running scan.
pub(super) struct Partition {
    pub(super) exec: HistoryExec,
    pub(super) index: usize,
    request: Arc<Request>,
    metrics: Metrics,
    batch_size: usize,
}

impl Partition {
    /// One table's rows. `listed` is its pointer, if a listing gave one.
    pub(super) fn rows(
        self: &Arc<Self>,
        source: Source,
        listed: Option<crate::ListedTable>,
    ) -> BoxStream<'static, crate::error::Result<RecordBatch>> {
        let leading = match (&self.exec.provider.subject, &source) {
            (Subject::Catalog(_), Source::Named { namespace, name, .. }) => {
                vec![namespace.join("."), name.clone()]
            }
            _ => Vec::new(),
        };
        let pin = self.exec.statement.pin(source, listed);
        let scan = Scan::new(Arc::clone(&pin), Arc::clone(&self.request), self.metrics.clone());
        let columns = self.exec.provider.table.run(
            scan,
            own_columns(&self.exec.provider, &self.exec.columns),
            self.batch_size,
        );
        let this = Arc::clone(self);
        let batches = columns.map(move |columns| {
            let (own, rows) = columns.map_err(|error| pin.blame(error))?;
            let mut own = own.into_iter();
            let column = |index: &usize| match leading.get(*index) {
                Some(name) => Some(Arc::new(StringArray::new_repeated(name, rows)) as ArrayRef),
                None => own.next(),
            };
            let arrays = this.exec.columns.iter().filter_map(column).collect();
            let batch = RecordBatch::try_new_with_options(
                Arc::clone(&this.exec.unfiltered),
                arrays,
                &RecordBatchOptions::new().with_row_count(Some(rows)),
            );
            batch.map_err(|error| crate::Error::invalid(error.to_string()))
        });
        batches.boxed()
    }

    async fn produce(self: Arc<Self>, output: Output) -> crate::error::Result<()> {
        match &self.exec.provider.subject {
            _ if self.exec.pushdown.keeps_nothing => Ok(()),
            Subject::Table(source) => send_all(self.rows(source.clone(), None), &output).await,
            Subject::Catalog(name) => all_tables::produce(&self, name, &output).await,
        }
    }
}

pub(super) type Output = Sender<Result<RecordBatch>>;

/// Ends early, and well, if the consumer has gone.
pub(super) async fn send_all(
    mut batches: BoxStream<'static, crate::error::Result<RecordBatch>>,
    output: &Output,
) -> crate::error::Result<()> {
    while let Some(batch) = batches.try_next().await? {
        if output.send(Ok(batch)).await.is_err() {
            break;
        }
    }
    Ok(())
}

impl DisplayAs for HistoryExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<String> =
            self.details().iter().map(|(key, value)| format!("{key}={value}")).collect();
        match format {
            DisplayFormatType::TreeRender => f.write_str(&pairs.join("\n")),
            _ => write!(f, "{}: {}", self.name(), pairs.join(", ")),
        }
    }
}

impl ExecutionPlan for HistoryExec {
    fn name(&self) -> &str {
        "IcebergHistoryExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        for filter in self.pushdown.filters.iter().map(|(_, filter)| filter).chain(&self.predicate)
        {
            if visit(filter)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(
        &self,
        index: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let partition = Arc::new(Partition {
            exec: self.clone(),
            index,
            request: Arc::new(Request {
                selection: Some(Arc::clone(&self.pushdown) as _),
                truncated_tables: matches!(self.provider.subject, Subject::Catalog(_))
                    .then(|| Arc::clone(&self.worklist.truncated)),
                ..self.request.clone()
            }),
            metrics: Metrics::new(&self.metrics, index),
            batch_size: context.session_config().batch_size(),
        });
        let (schema, this) = (self.schema(), self.clone());
        // The task starts at the first poll, and ends when the stream is dropped.
        let start = async move {
            let mut builder =
                RecordBatchReceiverStreamBuilder::new(Arc::clone(&partition.exec.unfiltered), 1);
            let output = builder.tx();
            builder.spawn(async move { Ok(partition.produce(output).await?) });
            builder.build()
        };
        let baseline = BaselineMetrics::new(&self.metrics, index);
        let batches = futures::stream::once(start)
            .flatten()
            .map(move |batch| this.finish(batch?))
            .inspect_ok(move |batch| baseline.record_output(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
