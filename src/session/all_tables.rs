//! Runs a virtual table over every table of a catalog.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::runtime::SpawnedTask;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::OnceCell;

use super::exec::{HistoryExec, Output, Partition, send_all};
use super::pushdown::{NAME_COLUMNS, Pushdown, Stage};
use crate::catalog::{ListedTable, Visit};
use crate::error::{Error, Result};
use crate::versions::{Event, Source, TruncatedTables};

/// The tables that a scan covers. It is listed once, and the partitions take turns.
#[derive(Debug, Default)]
pub(super) struct Worklist {
    namespaces: OnceCell<Vec<(Vec<String>, Vec<ListedTable>)>>,
    done: AtomicUsize,
    pub(super) truncated: Arc<TruncatedTables>,
}

/// Gives the summary of truncated tables if a scan ends early, by a limit or an error.
struct WarnOnEarlyEnd<'a>(Option<&'a HistoryExec>);

impl Drop for WarnOnEarlyEnd<'_> {
    fn drop(&mut self) {
        self.0.into_iter().for_each(warn_of_truncated);
    }
}

fn warn_of_truncated(exec: &HistoryExec) {
    if let Some(summary) = exec.worklist.truncated.take_summary() {
        exec.statement.context.warn(summary);
    }
}

pub(super) async fn produce(
    partition: &Arc<Partition>,
    catalog: &str,
    output: &Output,
) -> Result<()> {
    let exec = &partition.exec;
    let namespaces = exec.worklist.namespaces.get_or_try_init(|| list(exec, catalog)).await?;
    let total = namespaces.iter().map(|(_, tables)| tables.len()).sum();
    let partitions = exec.properties().partitioning.partition_count();
    let all = namespaces.iter().flat_map(with_namespace);

    // Enough tables to keep every permitted read busy, while some wait for their current file.
    let tables_in_flight = exec.options().concurrency.div_ceil(2 * partitions);
    let mut waiting = all.skip(partition.index).step_by(partitions).collect::<Vec<_>>().into_iter();
    let mut running = futures::stream::FuturesUnordered::new();
    let mut early_end = WarnOnEarlyEnd(Some(exec));
    loop {
        while running.len() < tables_in_flight
            && let Some((namespace, table)) = waiting.next()
        {
            let source = Source::Named {
                catalog: catalog.to_owned(),
                namespace: namespace.clone(),
                name: table.name.clone(),
            };
            running.push(SpawnedTask::spawn(one_table(
                Arc::clone(partition),
                source,
                Some(table.clone()),
                output.clone(),
            )));
        }
        let Some(outcome) = running.next().await else {
            early_end.0.take();
            return Ok(());
        };
        match outcome? {
            Err(error) if !error.is_not_a_table() => pass_over(exec, error)?,
            _ => {}
        }
        let done = exec.worklist.done.fetch_add(1, Ordering::Relaxed) + 1;
        exec.provider.engine.emit(&Event::Progress { done: done.min(total), total });
        if done == total {
            warn_of_truncated(exec);
        }
    }
}

fn with_namespace(
    (namespace, tables): &(Vec<String>, Vec<ListedTable>),
) -> impl Iterator<Item = (&Vec<String>, &ListedTable)> {
    std::iter::repeat(namespace).zip(tables)
}

async fn one_table(
    partition: Arc<Partition>,
    source: Source,
    listed: Option<ListedTable>,
    output: Output,
) -> Result<()> {
    let mut batches = partition.rows(source, listed);
    if partition.exec.options().skip_broken_tables {
        // A table that fails half way must give no rows at all.
        let all: Vec<_> = batches.try_collect().await?;
        batches = futures::stream::iter(all).map(Ok).boxed();
    }
    send_all(batches, &output).await
}

fn pass_over(exec: &HistoryExec, error: Error) -> Result<()> {
    if error.is_failure_of_query() {
        return Err(error);
    }
    if !exec.options().skip_broken_tables {
        let message = format!("{error}. SET iceberg.broken_tables = 'skip' goes on past it");
        return Err(error.reworded(message));
    }
    exec.provider.engine.emit(&Event::Skipped(error));
    Ok(())
}

async fn list(exec: &HistoryExec, catalog: &str) -> Result<Vec<(Vec<String>, Vec<ListedTable>)>> {
    let pushdown = &exec.pushdown;
    let only = only_namespaces(pushdown);
    let visit = |namespace: &[String]| {
        let name = namespace.join(".");
        let is_allowed = only.as_ref().is_none_or(|names| names.contains(&name));
        let leads_on =
            |wanted: &String| wanted.strip_prefix(&name).is_some_and(|rest| rest.starts_with('.'));
        Ok(Visit {
            tables: is_allowed && pushdown.passes(Stage::Namespace, &[&[&name]])? == [true],
            children: only.as_ref().is_none_or(|names| names.iter().any(leads_on)),
        })
    };
    let mut namespaces = Vec::new();
    for (namespace, tables) in exec.provider.engine.catalogs.require(catalog)?.walk(visit).await? {
        match tables {
            Err(error) => pass_over(exec, error)?,
            Ok(mut tables) => {
                let names: Vec<&str> = tables.iter().map(|table| table.name.as_str()).collect();
                let mut kept = pushdown
                    .passes(
                        Stage::Table,
                        &[&vec![namespace.join(".").as_str(); names.len()], &names],
                    )?
                    .into_iter();
                tables.retain(|_| kept.next() == Some(true));
                namespaces.push((namespace, tables));
            }
        }
    }
    Ok(namespaces)
}

/// The only namespaces that can pass, if the filters name them. No other branch need be entered.
fn only_namespaces(pushdown: &Pushdown) -> Option<Vec<String>> {
    let mut guarantees = pushdown
        .at(Stage::Namespace)
        .chain(pushdown.at(Stage::Table))
        .flat_map(LiteralGuarantee::analyze);
    let found = guarantees
        .find(|found| found.guarantee == Guarantee::In && found.column.name == NAME_COLUMNS[0])?;
    Some(
        found
            .literals
            .iter()
            .filter_map(|value| value.try_as_str().flatten().map(str::to_owned))
            .collect(),
    )
}
