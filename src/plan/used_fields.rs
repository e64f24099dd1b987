//! Finds the fields of `entries.data_file` that a plan reads, so that no other is decoded.
//!
//! DataFusion projects whole columns only. The struct is followed through the plan by its type.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;

use super::exec::HistoryExec;

/// Nodes that look at a column only through their expressions. Any other may use all of it.
const KNOWN_NODES: [&str; 12] = [
    "AggregateExec",
    "CoalescePartitionsExec",
    "CooperativeExec",
    "FilterExec",
    "GlobalLimitExec",
    "HashJoinExec",
    "LocalLimitExec",
    "ProjectionExec",
    "RepartitionExec",
    "SortExec",
    "SortExec(TopK)",
    "SortPreservingMergeExec",
];

/// `None` if the plan may use a column of the struct type `whole` otherwise than field by field.
pub(super) fn used_fields(plan: &Arc<dyn ExecutionPlan>, whole: &DataType) -> Option<Vec<String>> {
    let names_in = |schema: &Schema| -> Vec<String> {
        let fields = schema.fields().iter().filter(|field| field.data_type() == whole);
        fields.map(|field| field.name().clone()).collect()
    };
    let mut used = BTreeSet::new();
    let is_used_whole = plan.exists(|node| {
        let names: Vec<String> = match node.downcast_ref::<HistoryExec>() {
            Some(scan) => names_in(&scan.plan.unfiltered),
            None => node.children().iter().flat_map(|child| names_in(&child.schema())).collect(),
        };
        if names.is_empty() {
            return Ok(false);
        }
        let is_projection = node.name() == "ProjectionExec";
        let outcome = node.apply_expressions(&mut |expr| {
            // A projection that only hands the column on leaves its use to the nodes above.
            let is_fine =
                (is_projection && expr.is::<Column>()) || add_fields(expr, &names, &mut used);
            Ok(if is_fine { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
        })?;
        Ok(outcome == TreeNodeRecursion::Stop
            || !(node.is::<HistoryExec>() || KNOWN_NODES.contains(&node.name())))
    });
    (!is_used_whole.ok()? && names_in(&plan.schema()).is_empty())
        .then(|| used.into_iter().collect())
}

/// Adds the fields that `expr` takes from the columns `names`. False if it uses one of them whole.
fn add_fields(expr: &Arc<dyn PhysicalExpr>, names: &[String], used: &mut BTreeSet<String>) -> bool {
    let is_struct = |expr: &Arc<dyn PhysicalExpr>| {
        expr.downcast_ref::<Column>()
            .is_some_and(|column| names.iter().any(|name| name == column.name()))
    };
    if let Some(call) =
        expr.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "get_field")
        && let [base, field, deeper @ ..] = call.args()
        && let Some(Some(field)) =
            field.downcast_ref::<Literal>().and_then(|field| field.value().try_as_str())
        && is_struct(base)
    {
        used.insert(field.to_owned());
        return deeper.iter().all(|key| add_fields(key, names, used));
    }
    !is_struct(expr) && expr.children().into_iter().all(|child| add_fields(child, names, used))
}
