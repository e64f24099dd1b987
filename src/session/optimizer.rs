//! The last physical optimizer rule: what can be done only once a statement's whole plan is known.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

use super::exec::HistoryExec;
use super::pushdown::{Pushdown, Stage, Top};
use crate::tables::Shape;
use crate::versions::Statement;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct ShareAndNarrowScans;

impl PhysicalOptimizerRule for ShareAndNarrowScans {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        // Nothing else identifies a statement: views keep their providers, and a DataFrame its state.
        let mut statement: Option<Statement> = None;
        plan.apply(|node| {
            if let Some(scan) = node.downcast_ref::<HistoryExec>() {
                scan.announce_to(statement.get_or_insert_with(|| scan.new_statement()));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let Some(statement) = statement.map(Arc::new) else { return Ok(plan) };
        let improve = |node: Plan| {
            let improved = match node.downcast_ref::<HistoryExec>() {
                Some(scan) => {
                    let mut scan = scan.clone();
                    scan.statement = Arc::clone(&statement);
                    Some(Arc::new(scan) as Plan)
                }
                None => keep_log_order(&node)
                    .or_else(|| push_top(&node))
                    .or_else(|| push_subquery_filters(&node)),
            };
            Ok(improved.map_or_else(|| Transformed::no(node), Transformed::yes))
        };
        plan.transform_up(improve).data()
    }

    fn name(&self) -> &str {
        "IcebergHistoryScans"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Drops a round-robin repartition of a scan, which would shuffle its few rows for no gain.
fn keep_log_order(node: &Plan) -> Option<Plan> {
    let repartition = node
        .downcast_ref::<RepartitionExec>()
        .filter(|r| matches!(r.partitioning(), Partitioning::RoundRobinBatch(_)))?;
    let mut below = repartition.input();
    while below.is::<FilterExec>() || below.is::<ProjectionExec>() {
        below = below.children().first()?;
    }
    below.is::<HistoryExec>().then(|| Arc::clone(repartition.input()))
}

/// `node` with the scan at the end of its chain of only children changed.
fn with_pushdown(node: &Plan, change: impl Fn(&mut Pushdown)) -> Option<Plan> {
    let changed = Arc::clone(node).transform_down(|node| {
        let Some(mut scan) = node.downcast_ref::<HistoryExec>().cloned() else {
            return Ok(Transformed::no(node));
        };
        change(Arc::make_mut(&mut scan.pushdown));
        Ok(Transformed::yes(Arc::new(scan) as Plan))
    });
    changed.data().ok()
}

/// `ORDER BY timestamp DESC LIMIT n` reads only those n versions. The sort stays, to order them.
fn push_top(node: &Plan) -> Option<Plan> {
    let sort = node.downcast_ref::<SortExec>()?;
    let count = sort.fetch()?;
    let mut columns: Vec<&Column> =
        sort.expr().iter().map(|key| key.expr.downcast_ref()).collect::<Option<_>>()?;
    let mut below = sort.input();
    while let Some(projection) = below.downcast_ref::<ProjectionExec>() {
        columns = columns
            .iter()
            .map(|column| projection.expr().get(column.index())?.expr.downcast_ref())
            .collect::<Option<_>>()?;
        below = projection.input();
    }
    let scan = below
        .downcast_ref::<HistoryExec>()
        .filter(|scan| scan.provider.table.shape == Shape::Versions)?;
    let names: Vec<&str> = columns.iter().map(|column| column.name()).collect();
    Stage::with_columns(&names, &scan.provider).filter(|stage| *stage == Stage::Version)?;
    let order: Vec<_> = names
        .iter()
        .zip(sort.expr().iter())
        .map(|(name, key)| ((*name).to_owned(), key.options))
        .collect();
    with_pushdown(node, |pushdown| pushdown.top = Some(Top { order: order.clone(), count }))
}

/// A filter such as `timestamp > (SELECT …)` has no value while a scan is planned, but has one by
/// the time that the scan runs.
fn push_subquery_filters(node: &Plan) -> Option<Plan> {
    let filter = node.downcast_ref::<FilterExec>()?;
    // A limit below the filter must not start counting only what passes it.
    let scan = filter
        .input()
        .downcast_ref::<HistoryExec>()
        .filter(|scan| scan.pushdown.limit.is_none())?;
    let mut pushed = Vec::new();
    for part in split_conjunction(filter.predicate()).into_iter().filter(|part| !is_volatile(part))
    {
        let columns = collect_columns(part);
        let stage = Stage::with_columns(
            &columns.iter().map(Column::name).collect::<Vec<_>>(),
            &scan.provider,
        );
        if let Some(stage) = stage.filter(|stage| *stage != Stage::Kind) {
            pushed.push((stage, reassign_expr_columns(Arc::clone(part), &stage.schema()).ok()?));
        }
    }
    pushed.first()?;
    with_pushdown(node, |pushdown| {
        pushdown.shown.extend(pushed.iter().map(|(_, filter)| filter.to_string()));
        pushdown.filters.extend(pushed.iter().cloned());
    })
}
