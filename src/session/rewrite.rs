//! What must happen to a statement before DataFusion plans it.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::TableReference;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{
    self, Ident, ObjectName, TableAlias, TableFactor, VisitMut, VisitorMut,
};

use crate::tables;

/// Turns every name of four or more parts into one of three.
pub(super) fn shorten_names(statement: &mut Statement, normalize: bool) {
    let mut shortener = Shortener { normalize };
    match statement {
        Statement::Statement(inner) => {
            describe_instead_of_show_columns(inner);
            let ControlFlow::Continue(()) = inner.visit(&mut shortener);
        }
        Statement::Explain(explain) => {
            hide_catalog_property(&mut explain.statement);
            shorten_names(&mut explain.statement, normalize);
        }
        Statement::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Relation(name) => drop(shortener.shorten(name)),
            CopyToSource::Query(query) => {
                let ControlFlow::Continue(()) = query.visit(&mut shortener);
            }
        },
        Statement::CreateExternalTable(_) | Statement::Reset(_) => {}
    }
}

/// `SHOW COLUMNS` looks in `information_schema`, which does not list each table's virtual tables.
fn describe_instead_of_show_columns(statement: &mut ast::Statement) {
    if let ast::Statement::ShowColumns { show_options, .. } = statement
        && let Some(name) =
            show_options.show_in.as_ref().and_then(|show_in| show_in.parent_name.clone())
        && let Some(last) = name.0.last().and_then(|part| part.as_ident())
        && (name.0.len() > 1 || last.value.contains('$'))
        && last.value.rsplit('$').next().and_then(tables::find).is_some()
    {
        *statement = ast::Statement::ExplainTable {
            describe_alias: ast::DescribeAlias::Describe,
            hive_format: None,
            has_table_keyword: false,
            table_name: name,
        };
    }
}

/// `EXPLAIN SET` would print a catalog's secret as part of a plan, under a mistyped name too.
fn hide_catalog_property(statement: &mut Statement) {
    if let Statement::Statement(inner) = statement
        && let ast::Statement::Set(ast::Set::SingleAssignment { variable, values, .. }) =
            &mut **inner
        && !variable.to_string().to_lowercase().starts_with("datafusion.")
        && !setting_name(variable).is_some_and(|name| super::settings::exists(&name))
    {
        values.fill(ast::Expr::value(ast::Value::SingleQuotedString("***".into())));
    }
}

/// What follows `iceberg.` in the name of a variable.
pub(super) fn setting_name(variable: &ObjectName) -> Option<String> {
    variable.to_string().replace('"', "").to_lowercase().strip_prefix("iceberg.").map(str::to_owned)
}

struct Shortener {
    normalize: bool,
}

impl Shortener {
    /// Returns the last part that the name had, if it was changed.
    fn shorten(&self, name: &mut ObjectName) -> Option<Ident> {
        let parts: Vec<&Ident> =
            name.0.iter().map(|part| part.as_ident()).collect::<Option<_>>()?;
        let [catalog, middle @ .., before_last, last] = &parts[..] else { return None };
        if middle.is_empty() {
            return None;
        }
        let text = |ident: &Ident| {
            if self.normalize && ident.quote_style.is_none() {
                ident.value.to_ascii_lowercase()
            } else {
                ident.value.clone()
            }
        };
        let mut namespace: Vec<String> = middle.iter().map(|level| text(level)).collect();
        let table = match tables::find(&text(last)) {
            Some(table) => format!("{}${}", text(before_last), table.name),
            None => {
                namespace.push(text(before_last));
                text(last)
            }
        };
        let last = (*last).clone();
        *name = ObjectName::from(vec![
            (*catalog).clone(),
            Ident::with_quote('"', namespace.join(".")),
            Ident::with_quote('"', table),
        ]);
        Some(last)
    }
}

impl VisitorMut for Shortener {
    type Break = Infallible;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table { name, alias, .. } = factor
            && let Some(last) = self.shorten(name)
        {
            // So that `refs.name` still qualifies a column.
            alias.get_or_insert(TableAlias {
                explicit: true,
                name: last,
                columns: Vec::new(),
                at: None,
            });
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<Infallible> {
        self.shorten(name);
        ControlFlow::Continue(())
    }
}

/// Whether the statement shows tables or schemas, so that attached catalogs must be listed first.
pub(super) fn lists_tables(statement: &Statement, references: &[TableReference]) -> bool {
    let is_listing = |table: &TableReference| {
        table.schema() == Some("information_schema")
            && ["tables", "schemata"].contains(&table.table())
    };
    match statement {
        Statement::Statement(inner) => match **inner {
            ast::Statement::ShowTables { .. } => true,
            ast::Statement::Query(_) => references.iter().any(is_listing),
            _ => false,
        },
        Statement::CopyTo(_) => references.iter().any(is_listing),
        _ => false,
    }
}
