//! The last physical optimizer rule: what can be done only once a statement's whole plan is known.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr, split_conjunction};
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
type Expression = Arc<dyn PhysicalExpr>;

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

/// The scan right below `input`'s projections, and `expr` in terms of that scan's columns.
fn through_projections<'a>(
    mut input: &'a Plan,
    expr: &Expression,
) -> Option<(&'a HistoryExec, Expression)> {
    let mut expr = Arc::clone(expr);
    while let Some(projection) = input.downcast_ref::<ProjectionExec>() {
        expr = projection.projection_expr().unproject_expr(&expr).ok()?;
        input = projection.input();
    }
    Some((input.downcast_ref()?, expr))
}

/// `ORDER BY timestamp DESC LIMIT n` reads only those n versions. The sort stays, to order them.
fn push_top(node: &Plan) -> Option<Plan> {
    let sort = node.downcast_ref::<SortExec>()?;
    let log_column = |key: &PhysicalSortExpr| {
        let (scan, expr) = through_projections(sort.input(), &key.expr)?;
        let name = expr.downcast_ref::<Column>()?.name();
        let is_in_log = Stage::with_columns(&[name], &scan.provider) == Some(Stage::Version);
        (is_in_log && scan.provider.table.shape == Shape::Versions && !scan.pushdown.has_row_filter)
            .then(|| (name.to_owned(), key.options))
    };
    let top = Top {
        count: sort.fetch()?,
        order: sort.expr().iter().map(log_column).collect::<Option<_>>()?,
    };
    with_pushdown(node, |pushdown| pushdown.top = Some(top.clone()))
}

/// A filter such as `timestamp > (SELECT …)` has no value while a scan is planned, but has one by
/// the time that the scan runs.
fn push_subquery_filters(node: &Plan) -> Option<Plan> {
    let filter = node.downcast_ref::<FilterExec>()?;
    let staged = |part: &Expression| {
        let (scan, part) = through_projections(filter.input(), part)?;
        let columns = collect_columns(&part);
        let stage = Stage::with_columns(
            &columns.iter().map(Column::name).collect::<Vec<_>>(),
            &scan.provider,
        )?;
        // A limit below the filter must not start counting only what passes it.
        if stage == Stage::Kind || is_volatile(&part) || scan.pushdown.limit.is_some() {
            return None;
        }
        Some((stage, reassign_expr_columns(part, &stage.schema()).ok()?))
    };
    let pushed: Vec<_> =
        split_conjunction(filter.predicate()).into_iter().filter_map(staged).collect();
    pushed.first()?;
    with_pushdown(node, |pushdown| {
        pushdown.shown.extend(pushed.iter().map(|(_, filter)| filter.to_string()));
        pushdown.filters.extend(pushed.iter().cloned());
    })
}
