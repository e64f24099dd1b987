//! Resolves a virtual table's name in a query, for the very session that plans it.
//!
//! A `RelationPlanner` is given the session's options and nothing else, but a table function is given
//! the whole session. So the planner hands the name to a function of ours.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::empty::EmptyTable;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{Ident, TableFactor};

use super::base_table::BaseTable;
use super::catalog_list::scope_of;
use super::names::default_place;
use crate::plan::HistoryTable;
use crate::tables::{self, LISTING};

pub(super) const RESOLVE_FUNCTION: &str = "resolve_iceberg_name";
/// Put among a table's `partitions`, which DataFusion ignores, so that this planner passes it on.
const PLAN_AS_USUAL: &str = "\0plan as usual";

#[derive(Debug)]
pub(super) struct NamePlanner;

impl RelationPlanner for NamePlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        Ok(match plan(&relation, context)? {
            Some(planned) => RelationPlanning::Planned(Box::new(planned)),
            None => RelationPlanning::Original(Box::new(relation)),
        })
    }
}

fn plan(
    relation: &TableFactor,
    context: &mut dyn RelationPlannerContext,
) -> Result<Option<PlannedRelation>> {
    let TableFactor::Table { name, alias, args: None, partitions, .. } = relation else {
        return Ok(None);
    };
    let Ok(name) = context.object_name_to_table_reference(name.clone()) else { return Ok(None) };
    let last = name.table().rsplit('$').next().unwrap_or_default();
    if partitions.iter().any(|part| part.value == PLAN_AS_USUAL)
        || (tables::find(last).is_none() && last != LISTING.name)
        || is_taken(relation.clone(), context)
    {
        return Ok(None);
    }
    let provider = context.context_provider();
    let (catalog, schema) = default_place(provider.options());
    let full = name.clone().resolve(&catalog, &schema);
    let parts = [&*full.catalog, &*full.schema, &*full.table].map(lit).into();
    let source = provider.get_table_function_source(RESOLVE_FUNCTION, parts)?;
    if source.schema().fields().is_empty() {
        return Ok(None);
    }
    let scan = LogicalPlanBuilder::scan(name, source, None)?.build()?;
    Ok(Some(PlannedRelation::new(scan, alias.clone())))
}

/// Whether the name is that of a CTE, or of a table of the host's.
fn is_taken(mut relation: TableFactor, context: &mut dyn RelationPlannerContext) -> bool {
    if let TableFactor::Table { alias, partitions, .. } = &mut relation {
        (*alias, *partitions) = (None, vec![Ident::new(PLAN_AS_USUAL)]);
    }
    match context.plan(relation) {
        Ok(LogicalPlan::TableScan(scan)) => !source_as_provider(&scan.source)
            .is_ok_and(|provider| provider.is::<HistoryTable>() || provider.is::<BaseTable>()),
        planned => planned.is_ok(),
    }
}

/// Takes a catalog, a schema and a table's name. A table without columns says that they name no
/// virtual table.
#[derive(Debug)]
pub(super) struct ResolveName;

impl TableFunctionImpl for ResolveName {
    fn call_with_args(&self, arguments: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let resolve = || {
            let part = |index: usize| arguments.exprs().get(index)?.as_literal()?.try_as_str()?;
            let scope = scope_of(arguments.session())?;
            let relation = scope.relation(&(part(0)?.into(), part(1)?.into()), part(2)?)?;
            Some(Arc::new(HistoryTable::new(relation, scope.env)) as Arc<dyn TableProvider>)
        };
        Ok(resolve().unwrap_or_else(|| Arc::new(EmptyTable::new(Arc::new(Schema::empty())))))
    }
}
